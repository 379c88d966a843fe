//! Austin's text: folded stacks under a header, with microseconds or bytes in place of counts.

use super::folded::{Stacks, lines};
use super::frames::Owner;
use super::{Fault, damaged, wall_clock_note};
use crate::model::{Cost, Metric, Profile};

pub fn recognises(text: &str) -> bool {
    lines(text).next().is_some_and(|(_, line)| owner(line.rsplit_once(' ').unwrap_or_default().0).is_some())
}

pub fn read(text: &str) -> Result<Profile, Fault> {
    let mut modes = text.split(['\n', '\r']).filter_map(|line| Some(line.strip_prefix("# mode:")?.trim()));
    let mode = match modes.next().filter(|&first| modes.all(|mode| mode == first)) {
        Some("memory") => return Err(Fault::Unusable("holds bytes and no times. Record without --memory")),
        Some(mode @ ("wall" | "cpu" | "full")) => mode,
        _ => {
            return Err(Fault::Unusable(
                "does not say whether it holds times or bytes. Keep the `# mode:` line of one recording",
            ));
        }
    };
    let (mut stacks, mut total_ns) = (Stacks::default(), 0u64);
    for (number, line) in lines(text) {
        let (names, figures) = line.rsplit_once(char::is_whitespace).unwrap_or_default();
        // In full mode they are the time, whether the thread was idle, and the change in memory.
        let mut figures = figures.split(',').map(|figure| figure.parse::<u64>().ok());
        let time_ns = figures.next().flatten().and_then(|time_us| time_us.checked_mul(1000));
        let time_ns = time_ns.filter(|&time_ns| total_ns.checked_add(time_ns).is_some_and(|ns| ns < 1 << 62));
        let Some(((owner, names), time_ns)) = owner(names).zip(time_ns) else {
            return damaged(format!("line {number} is not a process, a thread, a stack and a time"));
        };
        total_ns += time_ns;
        let metric =
            if mode == "full" && figures.next() == Some(Some(1)) { Metric::Wait } else { Metric::Cpu };
        stacks.add(owner, names, Cost::of(metric, time_ns))?;
    }
    let profile = &mut stacks.tables.builder.profile;
    profile.measured.set([Metric::Cpu], true);
    profile.measured.set([Metric::Wait], mode == "full");
    profile.warnings.extend((mode == "wall").then(|| wall_clock_note("Austin")));
    Ok(stacks.tables.finish())
}

/// Splits off `P12;T0:13`, where the thread's id may follow its interpreter's.
fn owner(names: &str) -> Option<(Owner, &str)> {
    let (pid, rest) = names.strip_prefix('P')?.split_once(";T")?;
    let (thread, rest) = rest.split_once(';').unwrap_or((rest, ""));
    let id = thread.rsplit(':').next().filter(|id| u64::from_str_radix(id, 16).is_ok())?;
    let tid = id.parse().ok();
    let thread = if tid.is_some() { "" } else { id }.to_owned();
    Some((Owner { pid: Some(pid.parse().ok()?), tid, thread, ..Owner::default() }, rest))
}
