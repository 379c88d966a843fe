//! Follows one benchmark along the anchors, as far as what is known allows.

use super::levels::{Link, Logarithm, points};
use super::readings::{Reading, Readings};
use super::{Known, Pair, Purpose, Search, State};
use crate::model::history::{Doubt, Gap, Shift, Track};

/// Every so many anchors, and at the last, a point is tied to the first.
const TIE_EVERY: usize = 8;
/// Unless it hangs on no more links than this.
const SHORT_CHAIN: usize = 3;

/// The pair that must be measured before it can go on.
type Needing<T> = Result<T, Pair>;

struct Tracer<'a> {
    search: &'a Search,
    known: &'a Known,
    track: Track,
    links: Vec<Link>,
    /// The last commit that was visited, and the last at which the benchmark ran.
    previous: Option<usize>,
    base: Option<usize>,
}

impl Search {
    pub(super) fn trace(&self, known: &Known) -> (Track, Option<Pair>) {
        let (track, links) = Default::default();
        let mut tracer = Tracer { search: self, known, track, links, previous: None, base: None };
        let need = tracer.follow().err();
        (Track { points: points(&tracer.links), ..tracer.track }, need)
    }
}

impl<'a> Tracer<'a> {
    fn follow(&mut self) -> Needing<()> {
        for (number, &anchor) in self.search.anchors.iter().enumerate() {
            let mut pending = vec![anchor];
            while let Some(&at) = pending.last() {
                match self.halfway_to(at)? {
                    Some(middle) => pending.push(middle),
                    None => pending.pop().into_iter().try_for_each(|at| self.visit(at))?,
                }
            }
            let is_last = anchor == self.search.last;
            if self.base == Some(anchor) && (is_last || number % TIE_EVERY == 0) {
                self.tie()?;
                if is_last {
                    self.link(anchor, Logarithm::default());
                }
            }
        }
        Ok(())
    }

    fn state(&self, commit: usize) -> Option<State> {
        if let Some(Err(failure)) = self.search.builds.get(&commit) {
            return Some(Err(Some(failure.clone())));
        }
        // A survey lists all that is there.
        let is_anchor = || self.search.anchors.binary_search(&commit).is_ok();
        self.known.states.get(&commit).cloned().or_else(|| is_anchor().then_some(Err(None)))
    }

    /// The commits since the previous one that may have changed something. Something did, if none is known to.
    fn suspects(&self, at: usize) -> Vec<usize> {
        let span = self.previous.map_or(at, |previous| previous + 1)..=at;
        let reaching: Vec<_> = self.known.reaching.range(span.clone()).map(|it| *it.0).collect();
        if reaching.is_empty() { span.collect() } else { reaching }
    }

    /// A commit to visit before this one.
    fn halfway_to(&self, at: usize) -> Needing<Option<usize>> {
        let pair = Pair { base: self.base.unwrap_or(at), head: at, purpose: Purpose::Search, attempt: 0 };
        let runs = self.state(at).ok_or(pair)?.is_ok();
        let Some(previous) = self.previous else { return Ok(None) };
        let is_long = self.known.reaching.range(previous + 1..=at).nth(self.search.span).is_some();
        let halves = match (self.base == Some(previous), runs) {
            (true, true) => is_long || self.read(previous, at, Purpose::Search)?.0 == Reading::Moved,
            (false, false) => false,
            _ => true,
        };
        // The last suspect has the code of `at` itself.
        let suspects = self.suspects(at);
        Ok((halves && suspects.len() > 1).then(|| suspects[suspects.len() / 2 - 1]))
    }

    fn read(&self, base: usize, head: usize, purpose: Purpose) -> Needing<(Reading, &'a Readings)> {
        let readings = self.known.readings.get(&(base, head, purpose));
        let need = Pair { base, head, purpose, attempt: readings.map_or(0, |readings| readings.attempts) };
        let (readings, scale) = (readings.ok_or(need)?, self.search.scale);
        let reading =
            if purpose == Purpose::Confirm { scale.confirm(readings) } else { scale.search(readings) };
        Ok((reading.ok_or(need)?, readings))
    }

    fn visit(&mut self, at: usize) -> Needing<()> {
        let cause = self.suspects(at).pop().unwrap_or(at);
        let is_in_gap = self.previous.is_some() && self.previous != self.base;
        let state = self.state(at).unwrap_or(Ok(()));
        if let Some(gap) = self.track.gaps.last_mut().filter(|_| is_in_gap) {
            gap.last = if state.is_ok() { cause - 1 } else { at };
        }
        match (state, self.base) {
            (Err(failure), _) => {
                match self.track.gaps.last_mut().filter(|_| is_in_gap) {
                    Some(gap) => gap.failure = gap.failure.take().or(failure),
                    None => self.track.gaps.push(Gap { first: cause, last: at, failure }),
                }
                self.previous = Some(at);
                return Ok(());
            }
            (Ok(()), None) => self.link(at, Logarithm::default()),
            (Ok(()), Some(base)) => match self.read(base, at, Purpose::Search)? {
                (_, Readings { change: None, .. }) => {}
                (Reading::Moved, &Readings { change: Some(change), .. }) => {
                    let parent = if is_in_gap { base } else { cause - 1 };
                    let or = |commit, other| {
                        if matches!(self.state(commit), Some(Err(_))) { other } else { commit }
                    };
                    self.confirm([or(parent, base), or(cause, at)], at, change)?
                }
                (reading, &Readings { change: Some(change), .. }) => {
                    let doubt = Doubt { base, commit: at, ratio: change.estimate() };
                    self.track.doubts.extend((reading == Reading::Unsettled).then_some(doubt));
                    self.link(at, change);
                }
            },
        }
        (self.previous, self.base) = (Some(at), Some(at));
        Ok(())
    }

    /// `seen` is the change on the way to `at`, which has the code of `commit`.
    fn confirm(&mut self, [base, commit]: [usize; 2], at: usize, seen: Logarithm) -> Needing<()> {
        let is_up = seen.value > 0.0;
        let (fast, slow) = if is_up { (base, commit) } else { (commit, base) };
        let (reading, readings) = self.read(fast, slow, Purpose::Confirm)?;
        let change = readings.change.map_or(seen, |change| if is_up { change } else { change.inverse() });
        let ratio = change.estimate();
        match reading {
            Reading::Moved => {
                let ([mut old_s, mut new_s], mut lines) = (readings.times_s, readings.timing.lines.clone());
                if !is_up {
                    (old_s, new_s) = (new_s, old_s);
                    for line in lines.iter_mut().flatten() {
                        (line.old_cpu_s, line.new_cpu_s) = (line.new_cpu_s, line.old_cpu_s);
                    }
                }
                let edits_benchmark = self.known.reaching.range(base + 1..=commit).any(|it| *it.1);
                let lines = lines.unwrap_or_default();
                self.track.steps.push(Shift { commit, base, ratio, old_s, new_s, edits_benchmark, lines });
            }
            Reading::Unsettled => self.track.doubts.push(Doubt { base, commit, ratio }),
            Reading::Level => {}
        }
        self.link(base, Logarithm::default());
        self.link(commit, change);
        self.link(at, Logarithm::default());
        Ok(())
    }

    fn link(&mut self, commit: usize, change: Logarithm) {
        if self.links.last().is_none_or(|last| last.commit < commit) {
            self.links.push(Link { commit, change, tie: None });
        }
    }

    fn tie(&mut self) -> Needing<()> {
        let loose = self.links.iter().rev().take_while(|link| link.tie.is_none());
        if loose.filter(|link| link.change.error > 0.0).count() <= SHORT_CHAIN {
            return Ok(());
        }
        let (base, head, purpose) =
            (self.links[0].commit, self.links[self.links.len() - 1].commit, Purpose::Search);
        if [base, head].iter().any(|&commit| matches!(self.state(commit), Some(Err(_)))) {
            return Ok(());
        }
        let readings = self.known.readings.get(&(base, head, purpose));
        let tie = readings.ok_or(Pair { base, head, purpose, attempt: 0 })?.change.unwrap_or_default();
        self.links.last_mut().into_iter().for_each(|last| last.tie = Some(tie));
        Ok(())
    }
}
