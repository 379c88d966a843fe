//! The steps of paths. A text becomes one only if it is a name in the program, since any other may be its data.

use rustc_hash::{FxHashMap, FxHashSet};
use tare_wire::python::Text;
use tare_wire::python::layout::STRING_STATE;

use super::Walk;
use crate::graph::Label;

const LONGEST: usize = 200;
/// For an attribute whose name is not shown.
const HIDDEN: &str = ".*";

/// Whose variables they are, which decides how they are written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    /// `module.function().name`, which begins a path.
    Thread,
    /// `task module.function().name`, likewise.
    Task,
    /// `.name`, after the path of a generator or a frame.
    Object,
    /// `.<closure>.name`, after the path of a function.
    Closure,
}

pub struct Names {
    steps: Vec<String>,
    labels: FxHashMap<String, Label>,
    /// By the address of the name, and whether it is an instance's.
    attributes: FxHashMap<(u64, bool), Label>,
    /// The addresses of the names that some code has.
    pub in_code: FxHashSet<u64>,
    /// By the address of their globals.
    pub modules: FxHashMap<u64, String>,
    /// The labels of a code object's variables, by its address and their use.
    pub variables: FxHashMap<(u64, Scope), std::rc::Rc<[Label]>>,
}

impl Names {
    pub fn new() -> Self {
        let (labels, attributes, in_code, modules, variables) = Default::default();
        Self {
            steps: Label::STEPS.map(str::to_owned).into(),
            labels,
            attributes,
            in_code,
            modules,
            variables,
        }
    }

    pub fn label(&mut self, step: String) -> Label {
        *self.labels.entry(step).or_insert_with_key(|step| {
            self.steps.push(step.clone());
            Label::new(self.steps.len() - 1)
        })
    }

    /// `setattr` makes attributes of any text, so an instance's is named only if some code mentions it.
    pub fn into_steps(mut self) -> Vec<String> {
        for ((name, is_of_instance), label) in self.attributes {
            if is_of_instance && !self.in_code.contains(&name) {
                HIDDEN.clone_into(&mut self.steps[label.step()]);
            }
        }
        self.steps
    }
}

impl Walk<'_> {
    pub(super) fn text(&mut self, string: u64) -> Option<String> {
        let Text { width: width @ (1 | 2 | 4), data } = self.python.string(&mut self.memory, string)? else {
            return None;
        };
        let starts = (data.address..data.address.checked_add(data.length as u64)?).step_by(width.into());
        let mut letter = |start: u64| {
            let add = |code, at| Some(code << 8 | u32::from(self.memory.byte(start.wrapping_add(at))?));
            char::from_u32((0..width.into()).rev().try_fold(0, add)?)
        };
        starts.take(LONGEST).map(&mut letter).collect()
    }

    /// Of a string: its state, with the bits where a build with the GIL has them.
    pub(super) fn string_state(&mut self, string: u64) -> Option<u32> {
        let state = self.field(string, STRING_STATE)? as u32;
        Some(if self.is_free_threaded { state >> 6 & !3 | state & 3 } else { state })
    }

    /// The compiler interns names, so a key that is not interned came from data.
    pub(super) fn attribute_label(&mut self, name: u64, is_of_instance: bool) -> Label {
        if let Some(&label) = self.names.attributes.get(&(name, is_of_instance)) {
            return label;
        }
        let is_interned = self.string_state(name).is_some_and(|state| state & 3 != 0);
        let is_identifier = |text: &String| text.chars().all(|it| it.is_alphanumeric() || it == '_');
        let Some(text) = is_interned.then(|| self.text(name)).flatten().filter(is_identifier) else {
            return self.names.label(HIDDEN.to_owned());
        };
        // A step of its own, since it may yet be hidden.
        let label = Label::new(self.names.steps.len());
        let label = if text.starts_with("__") && text.ends_with("__") { label.last_resort() } else { label };
        self.names.steps.push(format!(".{text}"));
        self.names.attributes.insert((name, is_of_instance), label);
        label
    }
}
