//! Reads a thread's Python frames from outside, and sends each code object before the first frame that has it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tare_sys::memory::Still;
use tare_wire::python::requests::{Finder, Guide, Hints, Notes, Objects};
use tare_wire::python::{CODE_HEAD_WORDS, CodeAddresses, Excerpt, Frame, Interpreter, NestingThreads, Text};

use crate::event::{Code, CodeEvent, ImageEvent};

/// The key of the code object that one source last saw at each address. Two sources do not see them in one order.
#[derive(Default)]
pub struct Addresses(FxHashMap<u64, u64>);

impl Addresses {
    pub fn take(&mut self, address: u64, key: u64) -> Option<ImageEvent> {
        self.0
            .insert(address, key)
            .filter(|&earlier| earlier != key)
            .map(|key| ImageEvent::Code(CodeEvent::Freed { key }))
    }
}

#[derive(Default)]
pub struct KnownCode {
    addresses: Addresses,
    /// Whether a stack has had code that CPython's JIT compiled.
    pub has_met_jit: bool,
    /// Where a stack goes on into the parents of a greenlet.
    pub nesting_threads: NestingThreads,
    pub guide: Guide,
    hints: Option<Arc<Hints>>,
}

/// Frames, innermost first, and the notes on them.
#[derive(Clone, Default)]
pub struct Walked {
    pub frames: Vec<Frame>,
    pub notes: Vec<u8>,
}

impl KnownCode {
    pub fn hints(&mut self) -> Arc<Hints> {
        Arc::clone(self.hints.get_or_insert_with(|| Arc::new(Hints::new())))
    }

    /// `None` if the frames make no sense. `is_in_call` says that the thread has let go of the GIL for a call into C.
    pub fn walk(
        &mut self,
        python: Interpreter,
        memory: &mut Still,
        (state, is_in_call): (u64, bool),
        send: &mut impl FnMut(ImageEvent),
    ) -> Option<Walked> {
        let (mut frames, mut codes) = (Box::<Excerpt>::default(), Vec::new());
        python.touch_frames(memory, state, |code| codes.push(code))?;
        memory.fetch(codes, CODE_HEAD_WORDS);
        let (nesting, hints, mut notes) = (self.nesting_threads, self.hints(), Notes::default());
        let mut finder =
            Finder::new(Objects { python: &python, hints: &hints }, self.guide, &mut notes).thorough();
        python.walk_nested(memory, state, Some(&nesting), |memory, frame, addresses @ (_, code)| {
            frames.push(frame);
            self.has_met_jit |= code != 0 && python.is_jitted(memory, code);
            self.announce_in(python, memory, Some(state), (frame, code), send);
            finder.see(memory, frame, addresses);
        })?;
        finder.finish_thread(memory, state, is_in_call);
        Some(Walked { frames: frames.take().iter().collect(), notes: notes.bytes().to_vec() })
    }

    pub fn announce(
        &mut self,
        python: Interpreter,
        memory: &mut Still,
        frame: Frame,
        address: u64,
        send: &mut impl FnMut(ImageEvent),
    ) {
        self.announce_in(python, memory, None, (frame, address), send)
    }

    /// `state` is that of the thread which runs it.
    fn announce_in(
        &mut self,
        python: Interpreter,
        memory: &mut Still,
        state: Option<u64>,
        (frame, address): (Frame, u64),
        send: &mut impl FnMut(ImageEvent),
    ) {
        if let Frame::Code { key, .. } = frame
            && self.addresses.0.get(&address) != Some(&key)
            && let Some(code) = read_code(python, memory, state, address)
        {
            self.addresses.take(address, key).into_iter().for_each(&mut *send);
            send(ImageEvent::Code(CodeEvent::Object { key, code }));
        }
    }
}

fn read_code(python: Interpreter, memory: &mut Still, state: Option<u64>, address: u64) -> Option<Code> {
    let parts = python.code_parts(memory, address)?;
    let (name, file) = (memory.live.bytes(parts.name.data)?, memory.live.bytes(parts.file.data)?);
    let (name, file) = (
        Text { width: parts.name.width, data: &name[..] },
        Text { width: parts.file.width, data: &file[..] },
    );
    let globals =
        state.filter(|_| file.may_name_template()).and_then(|state| python.globals(memory, state, address));
    let code = Code::new(parts.first_line, name, file, &memory.live.bytes(parts.positions)?);
    Some(code.at(CodeAddresses { code: address, globals: globals.unwrap_or(0) }))
}
