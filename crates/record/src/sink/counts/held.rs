//! What one image's stacks hold, step by step.

use rustc_hash::FxHashMap;
use tare_core::model::{Holding, Holdings, ProcessId, StackId};
use tare_wire::ledger::SAMPLE_BYTES;

const FIRST_STEP_NS: u64 = 16_000_000;
const MOST_STEPS: u64 = 1024;
/// The points that may come between two shrinkings.
const MOST_NEW_POINTS: usize = 50_000;

pub fn no_holdings() -> Holdings {
    Holdings { step_ns: FIRST_STEP_NS, sample_bytes: SAMPLE_BYTES, rows: Vec::new() }
}

#[derive(Clone)]
pub struct Held {
    holdings: Holdings,
    rows: FxHashMap<Option<StackId>, usize>,
    step: u32,
    new_points: usize,
}

impl Default for Held {
    fn default() -> Self {
        Self { holdings: no_holdings(), rows: FxHashMap::default(), step: 0, new_points: 0 }
    }
}

impl Held {
    /// Later changes are at this time.
    pub fn advance_to(&mut self, time_ns: u64) {
        let time_ns = time_ns.max(u64::from(self.step) * self.holdings.step_ns);
        let factor = (time_ns / self.holdings.step_ns / MOST_STEPS + 1).next_power_of_two();
        self.holdings.widen_to(self.holdings.step_ns.saturating_mul(factor));
        self.step = (time_ns / self.holdings.step_ns) as u32;
        if self.new_points > MOST_NEW_POINTS {
            self.shrink();
        }
    }

    fn shrink(&mut self) {
        self.holdings.shrink();
        self.rows = self.holdings.rows.iter().enumerate().map(|(index, row)| (row.stack, index)).collect();
        self.new_points = 0;
    }

    fn row(&mut self, stack: Option<StackId>) -> &mut Holding {
        let rows = &mut self.holdings.rows;
        let index = *self.rows.entry(stack).or_insert_with(|| {
            rows.push(Holding { stack, ..Holding::default() });
            rows.len() - 1
        });
        &mut rows[index]
    }

    pub fn change(&mut self, stack: Option<StackId>, bytes: i64) {
        let step = self.step;
        let held = &mut self.row(stack).held;
        let now = held.last().map_or(0, |last| last.1).saturating_add_signed(bytes);
        let is_new = held.pop_if(|last| last.0 == step).is_none();
        held.extend((held.last().map_or(0, |last| last.1) != now).then_some((step, now)));
        self.new_points += usize::from(is_new);
    }

    /// For an image that is gone while the program runs on. Its last step keeps what it held at its end.
    pub fn release(&mut self) {
        let holding =
            self.holdings.rows.iter_mut().filter(|row| row.held.last().is_some_and(|last| last.1 > 0));
        holding.for_each(|row| row.held.push((self.step + 1, 0)));
    }

    /// `survivors` are the stack, the birth and the bytes of all that is held at the end.
    pub fn finish(
        mut self,
        process: ProcessId,
        survivors: impl Iterator<Item = (Option<StackId>, u64, u64)>,
    ) -> Holdings {
        let mut by_step = FxHashMap::<_, u64>::default();
        for (stack, born_ns, bytes) in survivors {
            *by_step
                .entry((stack, (born_ns / self.holdings.step_ns).min(self.step.into()) as u32))
                .or_default() += bytes;
        }
        by_step.into_iter().for_each(|((stack, step), bytes)| self.row(stack).survivors.push((step, bytes)));
        for row in &mut self.holdings.rows {
            row.process = Some(process);
            row.survivors.sort_unstable();
        }
        self.holdings
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.holdings.rows.iter().filter_map(|row| row.stack)
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        self.holdings
            .rows
            .iter_mut()
            .for_each(|row| row.stack = row.stack.map(|stack| stacks[stack as usize]));
        self.shrink();
    }
}
