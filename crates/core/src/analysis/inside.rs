//! Looks below one line of the user's, for the place in a library that says most about its cost.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::billing::{ELSEWHERE, is_unnamed, library};
use super::calls::{Call, Key, key};
use super::imports::{is_importer, module_name};
use super::libraries::Kind;
use super::tree::{self, Cost, Preorder, Tree};
use super::{Origin, Place};
use crate::model::{Function, FunctionId, Home, Language, Profile, SiteId, StackId};

/// A place must have this part of the line's cost to be named: one in so many.
const MUCH: u64 = 4;
const MOST_CALLERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Line,
    /// Where no one line stands out.
    Function,
    /// Its body, which ran as it was imported.
    Module,
}

#[derive(Clone, Debug)]
pub struct Inside {
    pub extent: Extent,
    /// Its heaviest.
    pub site: SiteId,
    /// What it cost under the user's line.
    pub cost: Cost,
    /// The same, of what it was chosen by.
    pub amount: u64,
    pub callee: Option<FunctionId>,
    pub leaf: Option<FunctionId>,
    /// The library's functions through which most of that came, nearest first. For a module, those that import it.
    pub callers: Vec<FunctionId>,
}

impl Inside {
    pub fn place<'a>(&self, profile: &'a Profile) -> Place<'a> {
        let place = Place::of(profile, Some(self.site));
        match self.extent {
            Extent::Function => {
                Place { line: profile.function_of(self.site).line.or(place.line), expression: None, ..place }
            }
            Extent::Line | Extent::Module => place,
        }
    }

    pub fn module(&self, profile: &Profile) -> Option<String> {
        module_name(profile.function_of(self.site)).filter(|_| self.extent == Extent::Module)
    }
}

/// What a function can be named as. Worked out once, for all lines.
#[derive(Clone)]
pub struct Facts {
    is_library: bool,
    is_module: bool,
    library: Option<String>,
}

impl Facts {
    pub fn of(function: &Function) -> Self {
        // A comprehension or a lambda is a part of the function around it.
        let has_name =
            !is_unnamed(function) && (function.language == Language::Native || !function.name.ends_with('>'));
        Self {
            is_library: matches!(function.home, Home::Package(_)) && has_name && !Kind::Runtime.has(function),
            is_module: module_name(function).is_some(),
            library: library(function),
        }
    }
}

#[derive(Clone, Copy)]
struct Node {
    stack: StackId,
    site: SiteId,
    function: FunctionId,
    /// Missing for the user's line itself.
    parent: Option<u32>,
    depth: u32,
    /// The innermost line of a library.
    line: Option<Call>,
    /// The node of the innermost function of a library.
    owner: Option<u32>,
    is_importing: bool,
    /// How many bodies of modules lead here.
    modules: u32,
    /// Whether a user could look its name up: it is the runtime's, and no helper of another native function there.
    is_leaf: bool,
    /// Whether no caller is of the same function.
    is_outermost: bool,
}

/// The stacks that one line pays for, each with an amount of some cost.
pub struct Below<'a> {
    profile: &'a Profile,
    tree: &'a Tree,
    facts: &'a [Facts],
    language: Language,
    nodes: Vec<Node>,
    amounts: Vec<u64>,
    /// With all that each called.
    totals: Vec<u64>,
    all: u64,
}

impl<'a> Below<'a> {
    /// `stacks` are in the table's order, and `line` is a site on the line.
    pub fn new(
        (profile, tree, facts): (&'a Profile, &'a Tree, &'a [Facts]),
        line: SiteId,
        stacks: &[StackId],
        amount: impl Fn(StackId) -> u64,
    ) -> Self {
        let (language, line) = (profile.function_of(line).language, key(profile, line));
        let mut below = Self {
            profile,
            tree,
            facts,
            language,
            nodes: Vec::with_capacity(stacks.len()),
            amounts: stacks.iter().map(|&stack| amount(stack)).collect(),
            totals: Vec::new(),
            all: 0,
        };
        for &stack in stacks {
            let (caller, site) = (profile.stacks[stack as usize].0, profile.stacks[stack as usize].1);
            let parent = caller.and_then(|caller| stacks.binary_search(&caller).ok());
            below.add(stack, site, parent.filter(|_| key(profile, site) != line));
        }
        let parents = || below.nodes.iter().map(|node| node.parent);
        let (order, totals) =
            (Preorder::of(parents()), tree::with_descendants(parents(), below.amounts.clone()));
        let mut covered_until = FxHashMap::default();
        for (position, &id) in order.rows.iter().enumerate() {
            let end = covered_until.entry(below.nodes[id].function).or_insert(0);
            if position >= *end {
                (below.nodes[id].is_outermost, *end) = (true, position + order.sizes[id]);
            }
        }
        Self { all: below.amounts.iter().sum(), totals, ..below }
    }

    fn add(&mut self, stack: StackId, site: SiteId, parent: Option<usize>) {
        let (profile, id) = (self.profile, self.profile.function_id(site));
        let mut node = Node {
            stack,
            site,
            function: id,
            parent: parent.map(|parent| parent as u32),
            depth: 0,
            line: None,
            owner: None,
            is_importing: false,
            modules: 0,
            is_leaf: false,
            is_outermost: false,
        };
        if let Some(caller) = parent.map(|parent| self.nodes[parent]) {
            let (function, facts) = (profile.function_of(site), &self.facts[id as usize]);
            let is_line = matches!(function.home, Home::Package(_))
                && function.origin() == Origin::User
                && profile.sites[site as usize].line.is_some()
                && function.language == self.language;
            // A line that only hands over to its own library's compiled code says no more than the call of that library.
            let hands_over = |call: &Call| {
                let is_its_own =
                    || facts.library == self.facts[profile.function_id(call.site) as usize].library;
                function.name == ELSEWHERE
                    || call.is_open && function.language != self.language && is_its_own()
            };
            let line = caller.line.filter(|call| !hands_over(call)).map(|call| call.then(id, function));
            node.line = if is_line { Some(Call::at(site)) } else { line };
            node.owner = if facts.is_library { Some(self.nodes.len() as u32) } else { caller.owner };
            node.is_importing = caller.is_importing || is_importer(function);
            node.modules = caller.modules + u32::from(node.is_importing && facts.is_module);
            node.is_leaf = self.is_leaf(&caller, function);
            node.depth = caller.depth + 1;
        }
        self.nodes.push(node);
    }

    fn is_leaf(&self, caller: &Node, function: &Function) -> bool {
        let outer = self.profile.function_of(caller.site);
        match self.language {
            Language::Python => {
                let is_helper = function.file.as_deref().is_some_and(|file| file.contains("/lib-dynload/"));
                function.is_built_in() && !(is_helper && outer.file == function.file)
            }
            Language::Native => {
                function.origin() == Origin::Runtime && !is_unnamed(function) && !Kind::System.has(outer)
            }
        }
    }

    /// The part that went to importing modules.
    pub fn importing(&self) -> u64 {
        self.sum(|node| node.is_importing)
    }

    fn sum(&self, is_counted: impl Fn(&Node) -> bool) -> u64 {
        self.nodes
            .iter()
            .zip(&self.amounts)
            .filter(|(node, _)| is_counted(node))
            .map(|(_, amount)| amount)
            .sum()
    }

    /// The key with the largest amount. A tie goes to the larger key, so that reports do not vary.
    fn heaviest<K: Ord + std::hash::Hash + Copy>(
        amounts: impl Iterator<Item = (Option<K>, u64)>,
    ) -> Option<(K, u64)> {
        let mut sums = FxHashMap::default();
        amounts.filter_map(|(key, amount)| Some((key?, amount))).for_each(|(key, amount)| {
            *sums.entry(key).or_insert(0) += amount;
        });
        sums.into_iter().max_by_key(|&(key, amount)| (amount, key))
    }

    fn by<K: Ord + std::hash::Hash + Copy>(&self, key: impl Fn(&Node) -> Option<K>) -> Option<(K, u64)> {
        Self::heaviest(self.nodes.iter().map(key).zip(self.amounts.iter().copied()))
    }

    /// Of the functions that have more than `least` with all that they call, the one furthest from the line.
    fn deepest(&self, least: u64, is_eligible: impl Fn(&Node) -> bool) -> Option<FunctionId> {
        let mut sums = FxHashMap::<FunctionId, (u64, f64)>::default();
        for (node, &total) in self.nodes.iter().zip(&self.totals) {
            if node.is_outermost && is_eligible(node) {
                let (amount, depths) = sums.entry(node.function).or_default();
                (*amount, *depths) = (*amount + total, *depths + total as f64 * f64::from(node.depth));
            }
        }
        let depths =
            sums.into_iter().filter(|(_, sum)| sum.0 > least).map(|(id, sum)| (sum.1 / sum.0 as f64, id));
        depths.max_by(|left, right| left.0.total_cmp(&right.0).then(left.1.cmp(&right.1))).map(|(_, id)| id)
    }

    /// The runtime's function in which most of it ends, as with `free` under a destructor.
    pub fn leaf(&self) -> Option<FunctionId> {
        self.deepest(self.all / 2, |node| node.is_leaf)
    }

    /// `callee` is named beside the line already.
    pub fn inside(&self, callee: Option<FunctionId>) -> Option<Inside> {
        let inside = self.module().or_else(|| self.line(true)).or_else(|| self.function(callee))?;
        Some(Inside {
            callers: inside.callers.into_iter().filter(|&id| Some(id) != callee).collect(),
            ..inside
        })
    }

    fn module(&self) -> Option<Inside> {
        (self.importing() > self.all / 2).then_some(())?;
        let is_module = |node: &Node| node.is_importing && self.facts[node.function as usize].is_module;
        // The module that the line names is no news.
        let is_further = |node: &Node| is_module(node) && node.modules > 1;
        let module = [2, MUCH].into_iter().find_map(|parts| self.deepest(self.all / parts, is_further))?;
        let inside = self.whole(module, Extent::Module)?;
        let heaviest = |is_it: &dyn Fn(&Node) -> bool| {
            (0..self.nodes.len()).filter(|&id| is_it(&self.nodes[id])).max_by_key(|&id| self.totals[id])
        };
        let called_by = |id: usize| {
            heaviest(&|node| node.parent == Some(id as u32))
                .filter(|&id| self.totals[id] > inside.amount / MUCH)
        };
        let body = heaviest(&|node| node.site == inside.site)?;
        let function = |id: usize| &self.profile.functions[self.nodes[id].function as usize];
        // A built-in such as `list` only drives the code that it is given.
        let callee = std::iter::successors(called_by(body), |&id| called_by(id))
            .find(|&id| !function(id).is_built_in());
        // The way into each package is where an import can be put off.
        let above = std::iter::successors(Some(body), |&id| self.nodes[id].parent.map(|id| id as usize));
        let modules: Vec<_> = above.filter(|&id| is_module(&self.nodes[id])).collect();
        let entries = modules
            .windows(2)
            .filter(|pair| pair[0] != body && function(pair[0]).home != function(pair[1]).home);
        Some(Inside {
            callee: callee.map(|id| self.nodes[id].function),
            callers: entries.map(|pair| self.nodes[pair[0]].function).take(MOST_CALLERS).collect(),
            ..inside
        })
    }

    /// The heaviest line of a library, if it has much; and with `must_stand_out`, half of what its function has.
    pub fn line(&self, must_stand_out: bool) -> Option<Inside> {
        let line_of = |node: &Node| node.line.map(|call| key(self.profile, call.site));
        let (line, amount): (Key, _) = self.by(line_of).filter(|line| line.1 > self.all / MUCH)?;
        let on_line = |node: &Node| node.line.filter(|_| line_of(node) == Some(line));
        let (site, _) = self.by(|node| Some(on_line(node)?.site))?;
        let function = self.profile.function_id(site);
        let of_function =
            self.sum(|node| node.line.is_some_and(|call| self.profile.function_id(call.site) == function));
        (!must_stand_out || 2 * amount >= of_function).then_some(())?;

        let callee = self.by(|node| on_line(node)?.callee).filter(|callee| callee.1 > amount / 2);
        let places = (0..).zip(&self.nodes).filter(|(_, node)| key(self.profile, node.site) == line);
        Some(Inside {
            extent: Extent::Line,
            site,
            cost: self.cost(|id| on_line(&self.nodes[id]).is_some()),
            amount,
            callee: callee.map(|callee| callee.0),
            leaf: self.deepest(amount / 2, |node| node.is_leaf && on_line(node).is_some()),
            callers: self.callers(function, places.map(|(id, _)| id).collect()),
        })
    }

    /// A site of each line of a library that has any amount, with that. The heaviest comes first.
    pub fn lines(&self) -> Vec<(SiteId, u64)> {
        let mut lines = FxHashMap::<Key, (SiteId, u64)>::default();
        for (call, &amount) in
            self.nodes.iter().map(|node| node.line).zip(&self.amounts).filter(|it| *it.1 > 0)
        {
            call.into_iter().for_each(|call| {
                lines.entry(key(self.profile, call.site)).or_insert((call.site, 0)).1 += amount
            });
        }
        let mut lines = Vec::from_iter(lines.into_values());
        lines.sort_by_key(|&(site, amount)| (Reverse(amount), site));
        lines
    }

    fn function(&self, callee: Option<FunctionId>) -> Option<Inside> {
        let owner = |node: &Node| Some(self.nodes[node.owner? as usize]);
        let is_library = |node: &Node| node.parent.is_some() && self.facts[node.function as usize].is_library;
        let is_news = |&id: &FunctionId| Some(id) != callee;
        match self.by(|node| Some(owner(node)?.function)).filter(|own| own.1 > self.all / MUCH) {
            Some((id, amount)) => {
                let is_its = |node: &Node| owner(node).filter(|owner| owner.function == id);
                let (site, _) = self.by(|node| Some(is_its(node)?.site)).filter(|_| is_news(&id))?;
                let cost = self.cost(|at| is_its(&self.nodes[at]).is_some());
                Some(Inside { site, cost, amount, ..self.whole(id, Extent::Function)? })
            }
            None => {
                let deepest = |parts| self.deepest(self.all / parts, is_library).filter(is_news);
                self.whole([2, MUCH].into_iter().find_map(deepest)?, Extent::Function)
            }
        }
    }

    /// A function with all that it called.
    fn whole(&self, function: FunctionId, extent: Extent) -> Option<Inside> {
        let is_it = |node: &Node| node.function == function && node.is_outermost;
        let sites = self
            .nodes
            .iter()
            .zip(&self.totals)
            .map(|(node, &total)| (is_it(node).then_some(node.site), total));
        let mut is_under = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            is_under.push(is_it(node) || node.parent.is_some_and(|parent| is_under[parent as usize]));
        }
        let places = (0..).zip(&self.nodes).filter(|(_, node)| is_it(node)).map(|(id, _)| id);
        Some(Inside {
            extent,
            site: Self::heaviest(sites)?.0,
            cost: self.cost(|id| is_under[id]),
            amount: self
                .amounts
                .iter()
                .zip(&is_under)
                .filter(|(_, is_under)| **is_under)
                .map(|(amount, _)| amount)
                .sum(),
            callee: None,
            leaf: None,
            callers: self.callers(function, places.collect()),
        })
    }

    fn cost(&self, is_counted: impl Fn(usize) -> bool) -> Cost {
        let nodes = self.nodes.iter().enumerate().filter(|&(id, _)| is_counted(id));
        nodes.map(|(_, node)| &self.tree.own[node.stack as usize]).sum()
    }

    /// `nodes` are of the function.
    fn callers(&self, function: FunctionId, nodes: Vec<u32>) -> Vec<FunctionId> {
        let mut ways: Vec<(u32, u64)> = nodes.into_iter().map(|id| (id, self.totals[id as usize])).collect();
        let mut named = vec![function];
        while named.len() <= MOST_CALLERS {
            let all: u64 = ways.iter().map(|way| way.1).sum();
            let above = |&id: &u32| self.nodes[self.nodes[id as usize].parent? as usize].owner;
            let is_next = |&id: &u32| {
                let function = self.nodes[id as usize].function;
                !named.contains(&function)
                    && self.profile.functions[function as usize].language == self.language
            };
            let step = |(id, amount)| Some((std::iter::successors(above(&id), above).find(is_next)?, amount));
            ways = ways.into_iter().filter_map(step).collect();
            let function = |id: u32| self.nodes[id as usize].function;
            let heaviest = Self::heaviest(ways.iter().map(|&(id, amount)| (Some(function(id)), amount)));
            let Some((caller, _)) = heaviest.filter(|caller| caller.1 > all / 2) else { break };
            ways.retain(|way| function(way.0) == caller);
            named.push(caller);
        }
        named.split_off(1)
    }
}
