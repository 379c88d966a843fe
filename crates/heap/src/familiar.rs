//! The paths of an earlier reading. An object keeps its name from there even if it now has a shorter one, since a new name
//! would read as growth.

use rustc_hash::FxHashMap;
use tare_core::model::heap::Reading;

use crate::graph::Label;

pub type PathId = u32;
pub const EMPTY_PATH: PathId = 0;

pub struct Familiar {
    /// For each step of the graph, the number of its text.
    steps: Vec<Option<u32>>,
    longer: FxHashMap<(PathId, u32), PathId>,
}

impl Familiar {
    pub fn new(earlier: &Reading, steps: &[String]) -> Self {
        let (mut texts, mut longer, mut of_place) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
        for place in &earlier.places {
            let parent = place.parent.map_or(EMPTY_PATH, |parent| of_place[parent as usize]);
            let (next_text, next_path) = (texts.len() as u32, longer.len() as PathId + 1);
            let text = *texts.entry(place.step.as_str()).or_insert(next_text);
            of_place.push(*longer.entry((parent, text)).or_insert(next_path));
        }
        Self { steps: steps.iter().map(|step| texts.get(step.as_str()).copied()).collect(), longer }
    }

    /// The path that this reference makes of that one, if both were there.
    #[inline]
    pub fn follow(&self, path: Option<PathId>, label: Label) -> Option<PathId> {
        self.longer
            .get(&(if label.is_beginning() { EMPTY_PATH } else { path? }, self.steps[label.step()]?))
            .copied()
    }
}
