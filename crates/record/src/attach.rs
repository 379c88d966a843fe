//! Records a process that is running already, and its descendants. For the `tare` command only: with stops it takes over
//! SIGCHLD, and must be called before that starts a thread.

use std::io;
use std::sync::mpsc;

use tare_core::model::{Dump, Profile};
use tare_wire::session::Session;

use crate::Checkpoint;
use crate::pipeline::Pipeline;
use crate::reader::{LONG_POLL_NS, Reader, dump};
use crate::sink::{Ending, Sink};
use crate::source::attach::access;
pub use crate::source::attach::access::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot inspect process {0}: {1}")]
    Refused(u32, Refusal),
    #[error("cannot set up recording: {0}")]
    Setup(#[from] io::Error),
}

/// A process that tare may inspect.
#[derive(Clone, Copy)]
pub struct Process {
    pid: u32,
    may_stop: bool,
}

impl Process {
    /// `id` may be that of any of its threads. `may_stop` allows stops where the kernel will not sample.
    pub fn open(id: u32, may_stop: bool) -> Result<Self, Error> {
        let pid = access::check(id, may_stop).map_err(|refusal| Error::Refused(id, refusal))?;
        crate::allow_many_files();
        may_stop.then(tare_sys::ptrace::prepare);
        Ok(Self { pid, may_stop })
    }

    pub fn pid(self) -> u32 {
        self.pid
    }

    pub fn record(self, checkpoint: Option<Checkpoint>) -> Result<Attachment, Error> {
        let reader = |sender| Ok(Reader::attach(self.pid, self.may_stop, sender));
        Ok(Attachment(Pipeline::start(Session::default(), LONG_POLL_NS, checkpoint, reader)?))
    }

    pub fn dump(self, with_locals: bool) -> Result<Dump, Error> {
        const MOST_BATCHES: usize = 4096;
        let (sender, batches) = mpsc::sync_channel(MOST_BATCHES);
        // The kernel lets go of whatever a thread still traces when it ends.
        let reader =
            std::thread::Builder::new().spawn(move || dump(self.pid, self.may_stop, with_locals, sender))?;
        let events: Vec<_> = batches.iter().flatten().collect();
        let (images, deadlocks, outside) =
            reader.join().map_err(|_| io::Error::other("a fault in tare; please report it"))?;
        let dump = Sink::new(Session::default(), LONG_POLL_NS, None).dump(
            events.into_iter(),
            (images, deadlocks),
            outside,
        );
        if dump.processes.is_empty() { Err(Error::Refused(self.pid, Refusal::Ended)) } else { Ok(dump) }
    }
}

pub struct Attachment(Pipeline);

impl Attachment {
    /// Whether the process has. The thread that began the recording is unparked then.
    pub fn has_ended(&self) -> bool {
        self.0.has_ended()
    }

    pub fn finish(self) -> Profile {
        self.0.finish(Ending::default).0
    }
}
