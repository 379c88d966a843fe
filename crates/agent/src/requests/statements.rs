//! Counts one run of a statement. Its text and its stack are sent only the first time.

use tare_wire::mix;
use tare_wire::python::requests::{Fact, Finder, Guide, Noted, Notes, Role, Spot};
use tare_wire::python::{Frame, NestingThreads};
use tare_wire::record::Record;

use super::{Hook, give_up};
use crate::peek::Sure;
use crate::python;
use crate::workspace::{self, Workspace};

impl Hook {
    /// `note` takes down the statement.
    pub(super) fn count_statement(&mut self, note: impl FnOnce(&mut Finder, &mut Sure)) -> Option<()> {
        let (objects, header) = (self.objects, &self.view.shared.header);
        let (mut notes, mut key, mut is_in_pool, mut is_counted) = (Notes::default(), 0, false, false);
        let mut finder = Finder::new(objects, Guide::load(&header.guide), &mut notes);
        note(&mut finder, &mut self.memory);
        objects.python.walk(&mut self.memory, self.state, |memory, frame, (address, code)| {
            let Frame::Code { key: code_key, offset } = frame else { return };
            key = mix(mix(key, code_key), offset.into());
            let known = objects.acquaintance(memory, code, code_key);
            is_in_pool |= known.is_some_and(|it| it.role() == Role::Pool);
            is_counted |= known.is_some_and(|it| it.role() == Role::DriversThread);
            if let Some(it) = known.filter(|it| it.is_template()) {
                finder.read(memory, Spot { frame: address, code, key: code_key }, it);
            }
            finder.pass();
        })?;
        (!is_counted).then_some(())?;
        let mut serial = self.visit().map(|visit| visit.serial);
        // These lead through memory that only the kernel can read safely.
        if NestingThreads::load(&header.nesting_threads).is_some()
            || serial.is_none() && is_in_pool && Guide::load(&header.guide).tasks != 0
        {
            (key, serial) = workspace::with(|workspace| self.look_further(workspace, serial))??;
        }
        let words = notes
            .bytes()
            .chunks(8)
            .map(|word| word.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)));
        let key = words.fold(key, mix) | 4;
        if !python::is_announced(key) {
            let is_sent = workspace::with(|workspace| self.describe(workspace, key, &notes)).flatten();
            (is_sent != Some(true)).then(give_up);
        }
        let tid = self.tid();
        self.send(&Record::Executed { key, tid, serial: serial.unwrap_or(0) });
        Some(())
    }

    /// The key of a stack that goes on in a greenlet's parents, and the request of a pool that has not been given its context.
    fn look_further(&self, workspace: &mut Workspace, serial: Option<u64>) -> Option<(u64, Option<u64>)> {
        workspace.peek.fetch_again();
        python::walk(self.view, workspace, self.state)?;
        let key = workspace.frames.take().iter().fold(0, |hash, frame| match frame {
            Frame::Code { key, offset } => mix(mix(hash, key), offset.into()),
            _ => hash,
        });
        Some((key, serial.or(Noted(workspace.notes.bytes()).number(Fact::Serial))))
    }

    fn describe(&self, workspace: &mut Workspace, key: u64, notes: &Notes) -> Option<bool> {
        python::walk(self.view, workspace, self.state)?;
        python::announce_with(key, || {
            Some(Record::Statement { key, frames: workspace.frames.take(), notes: notes.bytes() })
        })
    }
}
