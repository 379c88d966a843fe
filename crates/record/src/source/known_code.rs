//! Reads a thread's Python frames from outside, and sends each code object before the first frame that has it.

use rustc_hash::FxHashMap;
use tare_sys::memory::Still;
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
}

impl KnownCode {
    /// Innermost first. `None` if they make no sense.
    pub fn walk(
        &mut self,
        python: Interpreter,
        memory: &mut Still,
        state: u64,
        send: &mut impl FnMut(ImageEvent),
    ) -> Option<Vec<Frame>> {
        let (mut frames, mut codes) = (Box::<Excerpt>::default(), Vec::new());
        python.touch_frames(memory, state, |code| codes.push(code))?;
        memory.fetch(codes, CODE_HEAD_WORDS);
        let (nesting, mut entry) = (self.nesting_threads, None);
        let mut visit = |memory: &mut Still, frame, address| {
            frames.push(frame);
            self.has_met_jit |= address != 0 && python.is_jitted(memory, address);
            self.announce_in(python, memory, Some(state), (frame, address), send);
        };
        python.walk(memory, state, |memory, frame, address| {
            entry = frame.stack_address();
            visit(memory, frame, address);
        })?;
        if let Some(entry) = entry {
            python
                .walk_parents(memory, &nesting, entry, |memory, frame, (_, code)| visit(memory, frame, code));
        }
        Some(frames.take().iter().collect())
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
