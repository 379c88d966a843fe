//! The two threads of a recording: the reader, and the sink that it feeds.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::UNIX_EPOCH;

use tare_core::model::Profile;
use tare_wire::session::Session;

use crate::checkpoints::{self, Checkpoint};
use crate::event::Event;
use crate::reader::{Cuts, Reader};
use crate::sink::{Ending, Sink};
use crate::work::Work;

/// Batches of events that may wait for the sink. Beyond that the rings fill, and samples count as lost.
const BACKLOG: usize = 64;

pub struct Pipeline {
    stop: Arc<AtomicBool>,
    threads: Option<(JoinHandle<()>, JoinHandle<Sink>)>,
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
        let mut reader = reader(sender)?;
        let started_unix_s = UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs_f64());
        let period = checkpoint.as_ref().and_then(Checkpoint::period);
        reader.cuts = period.map(|period| Cuts::new(period, started_unix_s.unwrap_or(0.0)));
        let sink = thread::Builder::new().name("tare-sink".into()).spawn(move || {
            checkpoints::feed(Sink::new(session, period_ns, started_unix_s), &events, checkpoint)
        })?;
        let reader = thread::Builder::new().name("tare-read".into()).spawn({
            let (stop, starter) = (Arc::clone(&stop), thread::current());
            move || {
                reader.run(&stop);
                starter.unpark();
            }
        })?;
        Ok(Self { stop, threads: Some((reader, sink)) })
    }

    pub fn has_ended(&self) -> bool {
        self.stop.load(Relaxed) || self.threads.as_ref().is_none_or(|(reader, _)| reader.is_finished())
    }

    /// `ending` is called once the threads are gone.
    pub fn finish(mut self, ending: impl FnOnce() -> Ending) -> (Profile, Work) {
        let sink = self.stop_threads();
        let ending = ending();
        let exit_code = ending.exit_code;
        let failed =
            || Profile { partial: true, exit_code, warnings: vec![crate::failure()], ..Profile::default() };
        let work = sink.as_ref().map(|sink| sink.work(ending.io)).unwrap_or_default();
        (sink.map_or_else(failed, |sink| sink.finish(ending)), work)
    }

    fn stop_threads(&mut self) -> Option<Sink> {
        let (reader, sink) = self.threads.take()?;
        self.stop.store(true, Relaxed);
        reader.thread().unpark();
        let has_read_all = reader.join().is_ok();
        let mut sink = sink.join().ok()?;
        sink.is_cut_short = !has_read_all;
        Some(sink)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.stop_threads();
    }
}
