//! Decoding takes longer than merging, so a few threads take turns to do it ahead.

use std::sync::mpsc;
use std::thread;

use super::Error;

/// Each holds up to two decoded files.
const MOST_READERS: usize = 3;

/// Hands the files over in order.
pub fn open_each<File: Sync, Opened: Send>(
    files: &[File],
    open: impl Fn(&File) -> Opened + Sync,
    mut take: impl FnMut(&File, Opened) -> Result<(), Error>,
) -> Result<(), Error> {
    let (readers, open) = (thread::available_parallelism().map_or(1, usize::from).min(MOST_READERS), &open);
    thread::scope(|scope| {
        let start = |first: usize| {
            let (sender, receiver) = mpsc::sync_channel(1);
            let turns = files.iter().skip(first).step_by(readers);
            let read = move || turns.map(open).try_for_each(|file| sender.send(file));
            _ = thread::Builder::new().spawn_scoped(scope, read);
            receiver
        };
        let receivers: Vec<_> = (0..readers).map(start).collect();
        for (file, receiver) in files.iter().zip(receivers.iter().cycle()) {
            // A limit on processes may have kept its thread from starting.
            take(file, receiver.recv().unwrap_or_else(|_| open(file)))?;
        }
        Ok(())
    })
}
