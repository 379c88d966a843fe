//! Takes in what parked threads wait for.

use tare_core::model::{Blocker, Wait};

use super::Image;
use crate::assemble::Common;

impl Image {
    pub(super) fn blocked(&mut self, common: &mut Common, tid: u32, on: Blocker) {
        if let Some(stack) = self.threads.get(&tid).and_then(|thread| thread.parked_at) {
            let thread = self.thread_row(tid, common);
            common.stacks.builder.add_wait(Wait { track: thread, stack, on, visits: 1, role: None });
        }
    }
}
