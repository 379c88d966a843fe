//! Finds the same code in two profiles, though it was edited or lies in another folder.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::analysis::Origin;
use crate::model::{Function, Profile};

/// Paths are matched on at most this many of their last parts, unless they are equal.
const PATH_PARTS: usize = 12;

/// Gives the items of the old and the new side ids, which are equal where they are the same thing.
pub struct Pairing<'a, T> {
    items: [&'a [T]; 2],
    ids: [Vec<Option<u32>>; 2],
    next: u32,
}

impl<'a, T> Pairing<'a, T> {
    pub fn new(items: [&'a [T]; 2]) -> Self {
        Self { items, ids: items.map(|side| vec![None; side.len()]), next: 0 }
    }

    /// Pairs items in order, where both sides have equally many left with a key.
    pub fn pair<K: Hash + Eq>(&mut self, key: impl Fn(&'a T) -> Option<K>) {
        for [old, new] in self.groups(key).into_iter().filter(|[old, new]| old.len() == new.len()) {
            old.into_iter().zip(new).for_each(|(old, new)| self.assign([&[old], &[new]]));
        }
    }

    /// Gives one id to all that are left with a key, where both sides have any.
    pub fn join<K: Hash + Eq>(&mut self, key: impl Fn(&'a T) -> Option<K>) {
        for [old, new] in self.groups(key).iter().filter(|sides| sides.iter().all(|side| !side.is_empty())) {
            self.assign([old, new]);
        }
    }

    /// Those that are left get ids of their own.
    pub fn finish(self) -> [Vec<u32>; 2] {
        let mut unused = self.next..;
        self.ids.map(|side| side.into_iter().filter_map(|id| id.or_else(|| unused.next())).collect())
    }

    fn groups<K: Hash + Eq>(&self, key: impl Fn(&'a T) -> Option<K>) -> Vec<[Vec<usize>; 2]> {
        let mut groups: FxHashMap<K, [Vec<usize>; 2]> = FxHashMap::default();
        for side in 0..2 {
            for (index, item) in self.items[side].iter().enumerate() {
                if let Some(key) = self.ids[side][index].is_none().then(|| key(item)).flatten() {
                    groups.entry(key).or_default()[side].push(index);
                }
            }
        }
        groups.into_values().collect()
    }

    fn assign(&mut self, indices: [&[usize]; 2]) {
        for (ids, indices) in self.ids.iter_mut().zip(indices) {
            indices.iter().for_each(|&index| ids[index] = Some(self.next));
        }
        self.next += 1;
    }
}

/// An id for each function of the old and of the new profile. The same function has the same id.
pub fn functions(old: &Profile, new: &Profile) -> [Vec<u32>; 2] {
    let paths = [old, new].map(|profile| {
        let mut paths: Vec<&str> = profile.functions.iter().map(path_of).collect();
        paths.sort_unstable();
        paths.dedup();
        paths
    });
    let mut files = Pairing::new([&paths[0], &paths[1]]);
    files.pair(|path| Some(*path));
    for parts in (1..=PATH_PARTS).rev() {
        files.pair(|path| Some(path.rsplit('/').take(parts).collect::<Vec<_>>()));
    }
    let shared_files = files.next;
    let files = files.finish();

    let [old_rows, new_rows] = [0, 1].map(|side| {
        let file = |function| files[side][paths[side].partition_point(|&path| path < path_of(function))];
        [old, new][side].functions.iter().map(|function| (function, file(function))).collect::<Vec<_>>()
    });
    let mut functions = Pairing::new([&old_rows, &new_rows]);
    functions.join(|(function, file)| Some((*file, &function.name)));
    if old.imported_from != new.imported_from {
        // Other profilers leave the class out.
        functions.join(|(function, file)| Some((*file, function.name.rsplit('.').next())));
    }
    // The two versions may be two files, such as `before.py` and `after.py`.
    // The user's go first, since a package's file that only one side sampled has a `<module>` too.
    for is_paired in [Function::is_yours, |function: &Function| function.origin() == Origin::User] {
        functions.pair(|(function, file)| {
            (*file >= shared_files && is_paired(function)).then_some((&function.name, function.language))
        });
    }
    functions.finish()
}

fn path_of(function: &Function) -> &str {
    function.file.as_deref().unwrap_or_default()
}
