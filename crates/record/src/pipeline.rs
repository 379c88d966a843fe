//! The two threads of a recording: the reader, and the assembler that it feeds.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::UNIX_EPOCH;

use tare_core::model::Profile;
use tare_wire::session::Session;

use crate::assemble::{Assembler, Ending};
use crate::checkpoints::{self, Checkpoint};
use crate::event::Event;
use crate::reader::Reader;
use crate::work::Work;

/// Batches of events that may wait for the assembler. Beyond that the rings fill, and samples count as lost.
const BACKLOG: usize = 64;

pub struct Pipeline {
    stop: Arc<AtomicBool>,
    threads: Option<(JoinHandle<()>, JoinHandle<Assembler>)>,
}

impl Pipeline {
    /// `period_ns` is that of the samples. The calling thread is unparked when the recording ends.
    pub fn start(
        session: Session,
        period_ns: u64,
        checkpoint: Option<Checkpoint>,
        reader: impl FnOnce(SyncSender<Vec<Event>>) -> io::Result<Reader>,
    ) -> io::Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        let reader = reader(sender)?;
        let started_unix_s = UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs_f64());
        let assembler = thread::Builder::new().name("tare-assemble".into()).spawn(move || {
            checkpoints::assemble(Assembler::new(session, period_ns, started_unix_s), &events, checkpoint)
        })?;
        let reader = thread::Builder::new().name("tare-read".into()).spawn({
            let (stop, starter) = (Arc::clone(&stop), thread::current());
            move || {
                reader.run(&stop);
                starter.unpark();
            }
        })?;
        Ok(Self { stop, threads: Some((reader, assembler)) })
    }

    pub fn has_ended(&self) -> bool {
        self.stop.load(Relaxed) || self.threads.as_ref().is_none_or(|(reader, _)| reader.is_finished())
    }

    /// `ending` is called once the threads are gone.
    pub fn finish(mut self, ending: impl FnOnce() -> Ending) -> (Profile, Work) {
        let assembler = self.stop_threads();
        let ending = ending();
        let exit_code = ending.exit_code;
        let failed =
            || Profile { partial: true, exit_code, warnings: vec![crate::failure()], ..Profile::default() };
        let work = assembler.as_ref().map(|assembler| assembler.work(ending.io)).unwrap_or_default();
        (assembler.map_or_else(failed, |assembler| assembler.finish(ending)), work)
    }

    fn stop_threads(&mut self) -> Option<Assembler> {
        let (reader, assembler) = self.threads.take()?;
        self.stop.store(true, Relaxed);
        reader.thread().unpark();
        let has_read_all = reader.join().is_ok();
        let mut assembler = assembler.join().ok()?;
        assembler.is_cut_short = !has_read_all;
        Some(assembler)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.stop_threads();
    }
}
