//! pstats files, as cProfile, profile, pyinstrument and Python's own sampler write them.

mod forest;
mod graph;
mod marshal;
mod unfold;

use rustc_hash::FxHashMap;

use self::graph::{Edge, Row};
use self::marshal::{Value, ValueId};
use super::frames::{self, Owner, Tables};
use super::{Fault, MAX_BYTES, MAX_NAMES, damaged, within};
use crate::model::{Activity, Cost, Function, Metric, Note, Profile};
use crate::report::export::{PSTATS_ROOT, PSTATS_ROOT_SAMPLED};

const MAX_EDGES: usize = 1_000_000;

/// A marshalled dict that is empty or whose first key is a tuple.
pub fn recognises(bytes: &[u8]) -> bool {
    match bytes {
        [b'{' | 0xfb, b'0'] => true,
        [b'{' | 0xfb, key, length, ..] => matches!(key & 0x7f, b'(' | b')') && matches!(length, 1 | 3),
        _ => false,
    }
}

pub fn read(bytes: &[u8]) -> Result<Profile, Fault> {
    let values = marshal::parse(bytes)?;
    let Stats { functions, rows, counted, timed_edges } =
        Reader { values: &values, text_bytes: 0 }.stats()?;
    if rows.is_empty() {
        return Err(Fault::Unusable("lists no functions. Enable the profiler before the work starts"));
    }
    let forest = unfold::unfold(rows, timed_edges)?;

    let mut tables = Tables::default();
    let thread = tables.thread(Owner::default())?;
    let mut sites = Vec::new();
    for function in functions {
        let is_own_root = [PSTATS_ROOT, PSTATS_ROOT_SAMPLED].contains(&function.name.as_str());
        let function = Function { calls: function.calls.filter(|_| counted), ..function };
        sites.push(if is_own_root { None } else { Some(tables.whole_function(function)?) });
    }
    let mut pending: Vec<_> = forest.roots.iter().map(|&node| (None, node)).collect();
    while let Some((caller, node)) = pending.pop() {
        let node = &forest.nodes[node as usize];
        let site = match node.frame {
            forest::Frame::Function(index) => sites[index as usize],
            forest::Frame::Indirect => Some(tables.site(frames::function("[indirect]", None, None), None)?),
            forest::Frame::Unlisted => Some(tables.site(frames::function("[unlisted]", None, None), None)?),
        };
        let stack = site.map(|site| tables.push(caller, site)).transpose()?.or(caller);
        if node.own > 0 {
            let cost = Cost::of(Metric::Cpu, node.own);
            tables.builder.add(Activity { track: thread, stack, labels: None, cost });
        }
        pending.extend(node.children.iter().map(|&child| (stack, child)));
    }

    let profile = &mut tables.builder.profile;
    profile.measured.set([Metric::Cpu], true);
    if sites.iter().all(Option::is_some) {
        profile.warnings.push(super::wall_clock_note("The profiler that wrote this file"));
    }
    profile.warnings.push(Note::new(
        "stacks_estimated",
        "pstats holds callers but no stacks. Each function's times are the file's; the stacks between them \
         are estimates. Record with `tare run` for real stacks.",
    ));
    Ok(tables.finish())
}

struct Stats {
    functions: Vec<Function>,
    rows: Vec<Row>,
    /// The call counts are calls, and not samples standing in for them.
    counted: bool,
    /// The callers come with times, and not only with counts.
    timed_edges: bool,
}

struct Reader<'a> {
    values: &'a [Value<'a>],
    text_bytes: usize,
}

/// File, first line and name.
type Key<'a> = (&'a [u8], u32, &'a [u8]);

impl<'a> Reader<'a> {
    fn stats(&mut self) -> Result<Stats, Fault> {
        let mut stats = Stats { functions: Vec::new(), rows: Vec::new(), counted: true, timed_edges: true };
        let mut indices: FxHashMap<Key, u32> = FxHashMap::default();
        let mut callers = Vec::new();
        for entry in self.dict(0)?.chunks_exact(2) {
            // Python's sampler marks its files with the key ("__sampled__",).
            if self.tuple(entry[0])?.len() == 1 {
                stats.counted = false;
                continue;
            }
            let key = self.key(entry[0])?;
            let &[_, calls, own, total, called_by] = self.tuple(entry[1])? else {
                return damaged("an entry does not have five fields");
            };
            if indices.insert(key, stats.rows.len() as u32).is_some() {
                return damaged("a function is listed twice");
            }
            within(indices.len(), MAX_NAMES, "functions")?;
            let function = function(key);
            stats.counted &= function.name != PSTATS_ROOT_SAMPLED;
            // pyinstrument writes −1 for the counts that it does not have.
            let calls = Some(self.number(calls)?).filter(|&calls| calls >= 0.0).map(|calls| calls as u64);
            stats.functions.push(Function { calls, ..function });
            let (own, total) = (self.nanoseconds(own)?, self.nanoseconds(total)?);
            stats.rows.push(Row { own, total: total.max(own), callees: Vec::new() });
            callers.push(self.dict(called_by)?);
        }
        if stats.rows.iter().map(|row| u128::from(row.total)).sum::<u128>() > 1 << 62 {
            return damaged("its times add up to more than a century");
        }
        within(callers.iter().map(|items| items.len() / 2).sum(), MAX_EDGES, "pairs of caller and callee")?;
        for (callee, items) in (0..).zip(callers) {
            for item in items.chunks_exact(2) {
                let weight = match &self.values[item[1] as usize] {
                    Value::Tuple(fields) if fields.len() == 4 => self.nanoseconds(fields[3])?,
                    _ => {
                        stats.timed_edges = false;
                        self.number(item[1])? as u64
                    }
                };
                // A caller that was already running when profiling began has no entry.
                if let Some(&caller) = indices.get(&self.key(item[0])?).filter(|&&caller| caller != callee) {
                    stats.rows[caller as usize].callees.push(Edge { callee, weight });
                }
            }
        }
        Ok(stats)
    }

    fn key(&mut self, id: ValueId) -> Result<Key<'a>, Fault> {
        if let &[file, line, name] = self.tuple(id)?
            && let (Value::Text(file), Value::Text(name)) =
                (&self.values[file as usize], &self.values[name as usize])
        {
            // References let a small file repeat a long name without end.
            self.text_bytes += file.len() + name.len();
            within(self.text_bytes >> 20, MAX_BYTES >> 20, "MiB of names")?;
            return Ok((file, self.number(line).map_or(0, |line| line as u32), name));
        }
        damaged("a key is not (file, line, name)")
    }

    fn tuple(&self, id: ValueId) -> Result<&'a [ValueId], Fault> {
        match &self.values[id as usize] {
            Value::Tuple(items) => Ok(items),
            _ => damaged("a key or an entry is not a tuple"),
        }
    }

    fn dict(&self, id: ValueId) -> Result<&'a [ValueId], Fault> {
        match &self.values[id as usize] {
            Value::Dict(items) => Ok(items),
            _ => damaged("the callers of a function are not a dict"),
        }
    }

    fn number(&self, id: ValueId) -> Result<f64, Fault> {
        match self.values[id as usize] {
            Value::Number(number) if number.is_finite() => Ok(number),
            _ => damaged("a count or a time is not a finite number"),
        }
    }

    /// A calibrated `profile` can subtract its way to slightly negative times, which read as zero.
    fn nanoseconds(&self, id: ValueId) -> Result<u64, Fault> {
        Ok((self.number(id)? * 1e9).round() as u64)
    }
}

fn function((file, line, name): Key) -> Function {
    let (file, name) = (String::from_utf8_lossy(file), String::from_utf8_lossy(name));
    // The pure-Python profiler gives builtins no file, and its own frames the file "profile".
    let file = if line == 0 && matches!(&*file, "" | "profile") { "~" } else { &file };
    let mut function = frames::function(&name, Some(file), Some(line));
    if file == "~" {
        function.name = builtin_name(&name);
    }
    function
}

/// `<built-in method time.sleep>` is `time.sleep`, and `<method 'sort' of 'list' objects>` is `list.sort`.
fn builtin_name(name: &str) -> String {
    let between = |start, end| name.strip_prefix(start)?.strip_suffix(end);
    if let Some(function) = between("<built-in method ", ">") {
        function.strip_prefix("builtins.").unwrap_or(function).to_owned()
    } else if let Some((method, class)) =
        between("<method '", "' objects>").and_then(|s| s.split_once("' of '"))
    {
        format!("{class}.{method}")
    } else {
        name.to_owned()
    }
}
