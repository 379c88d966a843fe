//! Turns the notes on a stack into labels: its request, its statement and the peer that it waits for.
//!
//! `tare_wire::python::requests` takes the notes, wherever the stack is read.

mod counts;
mod names;
mod peers;

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tare_core::model::{LabelId, OTHER_VALUES, PEER, STATEMENT};
use tare_sys::sockets::Peer;
use tare_wire::python::Frame;
use tare_wire::python::requests::{Fact, Noted};
use tare_wire::record::Record;

use self::counts::Counts;
use self::names::Names;
use self::peers::Peers;
use crate::clock::Clock;
use crate::event::{Code, CodeEvent, ImageEvent, ImageId, Place};
use crate::outbox::{Outbox, Quota};

const STATEMENTS: Quota = Quota { key: STATEMENT, of: "statements", most: 4096 };
const PEERS: Quota = Quota { key: PEER, of: "peers", most: 256 };
const CLIENTS: &str = "[clients]";
const MOST_TEMPLATE_LINES: usize = 1 << 14;
/// From here on a wait is worth the search for its own peer.
const LONG_WAIT_NS: u64 = 100_000_000;
/// What a statement can begin with. Any other text was read after it had been freed.
const VERBS: &str = "abort alter analyze attach begin call checkpoint close cluster comment commit copy create deallocate \
    declare delete describe detach discard do drop end execute explain fetch grant insert listen load lock merge move notify \
    pragma prepare refresh reindex release replace reset revoke rollback savepoint select set show start table truncate \
    unlisten unlock update use vacuum values with composed";

/// What a sample is a part of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tags {
    pub request: Option<LabelId>,
    pub statement: Option<LabelId>,
    pub peer: Option<LabelId>,
    /// That of the request, where requests are counted.
    pub serial: Option<u64>,
}

impl Tags {
    pub fn labels(&self) -> impl Iterator<Item = LabelId> + use<> {
        [self.request, self.statement, self.peer].into_iter().flatten()
    }
}

/// A thread, as it was last seen.
#[derive(Default)]
struct Thread {
    tags: Tags,
    /// The tasks that it works for.
    waiters: Vec<u64>,
    place: u64,
    /// The descriptor that it waits for, since when, and whether its peer has been asked for.
    socket: Option<(i32, u64, bool)>,
    /// Its request has ended since. A thread that inherits a request's context may wait on for hours.
    has_outlived: bool,
}

/// Of one image.
#[derive(Default)]
pub struct Requests {
    image: ImageId,
    pid: u32,
    clock: Clock,
    pub has_served: bool,
    names: Names,
    peers: Peers,
    counts: Counts,
    threads: FxHashMap<u32, Thread>,
    /// The keys of the lines of templates that the sink has.
    templates: FxHashSet<u64>,
}

impl Requests {
    pub fn new(image: ImageId, pid: u32, clock: Clock) -> Self {
        Self { image, pid, clock, ..Self::default() }
    }

    /// It also gives a template's line a frame.
    pub fn tags(&mut self, frames: &mut Vec<Frame>, notes: &[u8], outbox: &mut Outbox) -> Tags {
        if notes.is_empty() {
            return Tags::default();
        }
        let notes = Noted(notes);
        self.add_template(frames, notes, outbox);
        let request = self.names.label(notes, outbox);
        self.has_served |= request.is_some();
        let statement = notes.get(Fact::Statement).map(String::from_utf8_lossy).filter(|it| is_statement(it));
        Tags {
            request,
            statement: statement.map(|text| outbox.label_within(STATEMENTS, text.into_owned())),
            peer: None,
            serial: notes.number(Fact::Serial),
        }
    }

    pub fn tags_of_task(&mut self, frames: &mut Vec<Frame>, notes: &[u8], outbox: &mut Outbox) -> Tags {
        let (tags, notes) = (self.tags(frames, notes, outbox), Noted(notes));
        let peer = match (notes.number(Fact::Descriptor), notes.get(Fact::Host).map(String::from_utf8_lossy))
        {
            (Some(descriptor), _) => {
                let place = (FxBuildHasher.hash_one(&frames), false);
                self.peers.of(self.pid, descriptor as i32, place, self.clock.now_ns())
            }
            (_, Some(host)) => Some(Peer::Named(match notes.number(Fact::Port) {
                Some(port) if host.contains(':') => format!("[{host}]:{port}"),
                Some(port) => format!("{host}:{port}"),
                None => host.into_owned(),
            })),
            _ => None,
        };
        Tags { peer: peer.and_then(|peer| peer_label(peer, outbox)), ..tags }
    }

    fn add_template(&mut self, frames: &mut Vec<Frame>, notes: Noted, outbox: &mut Outbox) -> Option<()> {
        let (file, line) = (notes.get(Fact::Template)?, notes.number(Fact::TemplateLine)?.try_into().ok()?);
        let inner = frames.iter().enumerate().take_while(|(_, frame)| **frame != Frame::Gap);
        let mut called = inner.filter(|(_, frame)| matches!(frame, Frame::Code { .. }));
        let (at, _) = called.nth(notes.number(Fact::TemplateDepth)? as usize)?;
        // Small keys are tags.
        let key = FxBuildHasher.hash_one((file, line)) | 4;
        if !self.templates.contains(&key) {
            (self.templates.len() < MOST_TEMPLATE_LINES).then(|| self.templates.insert(key))?;
            let code = Code::of_template(String::from_utf8_lossy(file).into_owned(), line);
            outbox.send(self.image, ImageEvent::Code(CodeEvent::Object { key, code }));
        }
        frames.insert(at, Frame::Code { key, offset: 0 });
        Some(())
    }

    /// For a thread that was sampled, or has begun to wait. Its peer follows from [`Self::find_peer`].
    pub fn see_thread(&mut self, tid: u32, place: &mut Place, is_parked: bool, outbox: &mut Outbox) -> Tags {
        let tags = self.tags(&mut place.frames, &place.notes, outbox);
        let thread = self.threads.entry(tid).or_default();
        (thread.tags, thread.has_outlived) = (tags.clone(), false);
        if is_parked {
            let place_key = FxBuildHasher.hash_one((&place.frames, place.registers.ip, place.stack_bytes));
            (thread.waiters, thread.place, thread.socket) =
                (Noted(&place.notes).numbers(Fact::Waiter).collect(), place_key, None);
        }
        tags
    }

    pub fn forget_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }

    pub fn tags_of_thread(&self, tid: u32) -> Tags {
        self.threads.get(&tid).map(|thread| thread.tags.clone()).unwrap_or_default()
    }

    /// Of a thread that is parked.
    pub fn waiters_of(&self, tid: u32) -> Option<Vec<u64>> {
        Some(self.threads.get(&tid)?.waiters.clone())
    }

    /// Says once whether the request that a thread was last seen in has ended.
    pub fn has_outlived(&mut self, tid: u32) -> bool {
        self.threads.get_mut(&tid).is_some_and(|thread| std::mem::take(&mut thread.has_outlived))
    }

    /// For each poll of a thread that is parked. `descriptor` is given once. Returns a label that its wait has gained.
    pub fn find_peer(
        &mut self,
        tid: u32,
        descriptor: Option<i32>,
        now_ns: u64,
        outbox: &mut Outbox,
    ) -> Option<LabelId> {
        let thread = self.threads.get_mut(&tid)?;
        thread.socket = descriptor.map(|descriptor| (descriptor, now_ns, false)).or(thread.socket);
        let (descriptor, since_ns, was_asked) = thread.socket?;
        let is_long = now_ns > since_ns + LONG_WAIT_NS;
        (!was_asked || is_long).then_some(())?;
        let peer = self.peers.of(self.pid, descriptor, (thread.place, is_long), now_ns);
        thread.socket = match peer {
            Some(_) if is_long => None,
            None if is_long => Some((descriptor, now_ns, true)),
            _ => Some((descriptor, since_ns, true)),
        };
        peer_label(peer?, outbox)
    }

    /// Says whether it is one of the agent's counts.
    pub fn takes(&mut self, record: &Record, outbox: &mut Outbox) -> bool {
        match *record {
            Record::Statement { .. } if !self.counts.has_room() => {}
            Record::Statement { key, frames, notes } => {
                let mut frames = frames.iter().collect();
                let statement = self.tags(&mut frames, notes, outbox).statement;
                self.counts.describe(key, frames, statement.unwrap_or_else(|| other_statements(outbox)));
            }
            Record::Executed { key, tid, serial } => self.counts.executed(key, tid, serial),
            Record::Request { serial, end_ns: 0, notes, .. } => self.counts.note(serial, notes),
            Record::Request { serial, tid, start_ns, end_ns, notes } => {
                let when = self.clock.recent(start_ns.min(end_ns))..self.clock.recent(end_ns);
                self.counts.end((serial, tid, when), notes, |notes| self.names.label(Noted(notes), outbox));
                self.has_served = true;
                let threads = self.threads.values_mut().filter(|thread| thread.tags.serial == Some(serial));
                threads.for_each(|thread| thread.has_outlived = true);
            }
            _ => return false,
        }
        true
    }

    /// Unless `is_all`, the requests whose samples may still be on their way are held back.
    pub fn flush(&mut self, is_all: bool, outbox: &mut Outbox) {
        let events = self.counts.flush(self.clock.now_ns(), is_all, || other_statements(outbox));
        events.into_iter().for_each(|event| outbox.send(self.image, event));
    }

    pub fn close(&mut self, outbox: &mut Outbox) {
        self.counts.abandon();
        self.flush(true, outbox);
    }
}

fn is_statement(text: &str) -> bool {
    let verb =
        text.trim_start_matches(['(', '[', ' ']).split(|letter: char| !letter.is_ascii_alphabetic()).next();
    verb.is_some_and(|verb| VERBS.split(' ').any(|known| known.eq_ignore_ascii_case(verb)))
}

fn other_statements(outbox: &mut Outbox) -> LabelId {
    outbox.label(STATEMENT, OTHER_VALUES.into(), None)
}

fn peer_label(peer: Peer, outbox: &mut Outbox) -> Option<LabelId> {
    match peer {
        Peer::Named(address) => Some(outbox.label_within(PEERS, address)),
        Peer::Client => Some(outbox.label_within(PEERS, CLIENTS.into())),
        Peer::None => None,
    }
}
