//! Variables: those of frames, of generators and coroutines, and of closures.

use std::rc::Rc;

use tare_wire::memory::Memory;
use tare_wire::python::layout::{
    CODE_NAME, CODE_NAMES, CODE_VARIABLES, FUNCTION_CLOSURE, FUNCTION_CODE, OBJECT_TYPE,
};

use super::Walk;
use super::names::Scope;
use crate::graph::Label;

const FRAME_OBJECT_BACK: u16 = 16;
const FRAME_OBJECT_FRAME: u16 = 24;
/// How many of its words are in use, or from 3.14 on where they end.
const FRAME_TOP: u16 = 64;
/// A frame that has returned is moved into its object, to within so many bytes of the start.
const FRAME_OBJECT_BYTES: u64 = 128;
const MOST_VARIABLES: u64 = 1 << 12;

impl Walk<'_> {
    fn variables(&mut self, code: u64, scope: Scope, globals: u64) -> Option<Rc<[Label]>> {
        if let Some(labels) = self.names.variables.get(&(code, scope)) {
            return Some(labels.clone());
        }
        (self.field(code, OBJECT_TYPE)? == self.python.symbols().code_type).then_some(())?;
        let prefix = match scope {
            Scope::Object => String::new(),
            Scope::Closure => ".<closure>".to_owned(),
            Scope::Thread | Scope::Task => {
                let function = self.field(code, CODE_NAME).and_then(|name| self.text(name))?;
                let module = self.names.modules.get(&globals).map(|name| format!("{name}."));
                format!(
                    "{}{}{function}()",
                    if scope == Scope::Task { "task " } else { "" },
                    module.unwrap_or_default()
                )
            }
        };
        let (first, count) = self.field(code, CODE_VARIABLES).and_then(|names| self.tuple_items(names))?;
        let name = |index| self.memory.word(first + 8 * index).and_then(|name| self.text(name));
        let names: Vec<String> = (0..count.min(MOST_VARIABLES)).map(name).collect::<Option<_>>()?;
        // The last stands for the values that an expression is working with.
        let labels = names.iter().map(String::as_str).chain(["<stack>"]).map(|name| {
            let label = self.names.label(format!("{prefix}.{name}"));
            if matches!(scope, Scope::Thread | Scope::Task) { label.beginning() } else { label }
        });
        let labels: Rc<[Label]> = labels.collect();
        self.names.variables.insert((code, scope), labels.clone());
        Some(labels)
    }

    /// Notes the names that a code object has for attributes and variables.
    pub(super) fn note_names(&mut self, code: u64) -> Option<()> {
        for field in [CODE_NAMES, CODE_VARIABLES] {
            let (first, count) = self.field(code, field).and_then(|names| self.tuple_items(names))?;
            for index in 0..count.min(MOST_VARIABLES) {
                self.names.in_code.insert(self.memory.word(first + 8 * index)?);
            }
        }
        Some(())
    }

    /// The free variables are a code object's last.
    pub(super) fn closure(&mut self, function: u64) -> Option<()> {
        let (first, count) =
            self.field(function, FUNCTION_CLOSURE).and_then(|cells| self.tuple_items(cells))?;
        let labels =
            self.field(function, FUNCTION_CODE).and_then(|code| self.variables(code, Scope::Closure, 0))?;
        let skipped = (labels.len() - 1).checked_sub(count as usize)?;
        for (index, &label) in (0..count).zip(&labels[skipped..]) {
            let cell = self.memory.word(first + 8 * index)?;
            self.link(cell, label);
        }
        Some(())
    }

    /// Returns how many words it has room for. The thread may have left the frame, so each of them is checked.
    pub(super) fn frame(&mut self, frame: u64, scope: Scope) -> Option<u64> {
        let code = self.python.code_of(&mut self.memory, frame)?;
        let globals = self.memory.field(frame, self.layout.frame_globals)?;
        let labels = self.variables(code, scope, globals)?;
        let (&stack, variables) = labels.split_last()?;
        // The size of the stack comes right before the first line.
        let depth = self.memory.narrow_field(self.python.shifted(code), self.layout.code_first_line - 4)?;
        let room = variables.len() as u64 + u64::from(depth).min(MOST_VARIABLES);
        let (first, top) =
            (frame + if self.minor >= 14 { 80 } else { 72 }, self.memory.field(frame, FRAME_TOP)?);
        // A frame that runs does not say where its stack ends, and what lies beyond is stale.
        let used = if self.minor >= 14 { top.wrapping_sub(first) / 8 } else { top & 0xffff_ffff };
        for index in 0..if used <= room { used } else { variables.len() as u64 } {
            let word = self.memory.word(first + 8 * index)?;
            // From 3.14 on, the lowest bit marks a reference that is not counted.
            self.link_if_object(word & !1, variables.get(index as usize).copied().unwrap_or(stack));
        }
        // The function, and the namespace of a class's body or of `exec`.
        let others = if self.minor == 11 { [0, 24] } else { [16, 40] };
        let [function, namespace] = others.map(|offset| self.memory.field(frame, offset).unwrap_or(0) & !1);
        for word in [code, function, namespace] {
            self.link_if_object(word, stack.last_resort());
        }
        Some(room)
    }

    /// Returns how many words its frame has room for, as does the next.
    pub(super) fn generator(&mut self, object: u64, scope: Scope) -> Option<u64> {
        let (state, frame) = if self.minor == 11 { (75, 80) } else { (67, 72) };
        let fields = self.python.shifted(object);
        // Its names, and the exception that it is handling.
        self.link_objects_in(fields + 24, if self.minor == 11 { 4 } else { 3 });
        let state = self.memory.byte(fields + state)? as i8;
        let has_ended = if self.minor >= 15 { state == 5 } else { state > 0 };
        Some(if has_ended { 0 } else { self.frame(fields + frame, scope).unwrap_or(0) })
    }

    pub(super) fn frame_object(&mut self, object: u64) -> Option<u64> {
        let back = self.field(object, FRAME_OBJECT_BACK)?;
        self.link(back, Label::UNKNOWN);
        let frame = self.field(object, FRAME_OBJECT_FRAME)?;
        let is_own = frame.wrapping_sub(object) < FRAME_OBJECT_BYTES;
        Some(is_own.then(|| self.frame(frame, Scope::Object)).flatten().unwrap_or(0))
    }
}
