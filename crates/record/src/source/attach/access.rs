//! Finds out whether tare may inspect a process, and if not, why. The kernel gives one error for every cause.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use tare_sys::memory::Live;
use tare_sys::proc::{stat, status};
use tare_sys::ptrace;

const CAP_SYS_PTRACE: u64 = 1 << 19;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "there is no such process. Find its id with `pgrep -af NAME`; from outside a container, use the id that the host shows"
    )]
    Missing,
    #[error("it has ended. If it was restarted, find its new id with `pgrep -af NAME`")]
    Ended,
    #[error("that is tare itself. Give the id of the program to look at")]
    Itself,
    #[error("it is a thread of the kernel, and has no program. Use `perf` for those")]
    Kernel,
    #[error(
        "it is already traced by process {0} ({1}), and can have only one tracer. Detach that first, or leave `--stop` out"
    )]
    Traced(i32, String),
    #[error("it belongs to another user (uid {0}). Run tare as that user, or with sudo")]
    OtherUser(u32),
    #[error(
        "Yama lets only a process's ancestors inspect it (kernel.yama.ptrace_scope is 1). Run tare with sudo, or start the program \
         with `tare run`"
    )]
    YamaRelatives,
    #[error(
        "Yama lets only administrators inspect processes (kernel.yama.ptrace_scope is 2). Run tare with sudo"
    )]
    YamaAdministrators,
    #[error(
        "Yama forbids all inspection until the next boot (kernel.yama.ptrace_scope is 3). Start the program with `tare run`"
    )]
    YamaNobody,
    #[error(
        "that needs the capability CAP_SYS_PTRACE, since {0}. Run tare with sudo; in a container, add it with `--cap-add SYS_PTRACE`"
    )]
    Capability(&'static str),
    #[error(
        "a security policy, such as seccomp, SELinux or AppArmor, forbids ptrace here. In a container, add `--cap-add SYS_PTRACE`, \
         or run tare on the host"
    )]
    Policy,
}

/// What is known of a process that tare may not read.
#[derive(Clone, Copy, Default)]
struct Facts {
    other_user: Option<u32>,
    is_root: bool,
    has_capability: bool,
    has_more_privilege: bool,
    yama_scope: u8,
}

impl Facts {
    fn cause(self) -> Refusal {
        match self {
            Self { yama_scope: 3.., .. } => Refusal::YamaNobody,
            Self { has_capability: true, .. } => Refusal::Policy,
            Self { other_user: Some(user), is_root: false, .. } => Refusal::OtherUser(user),
            Self { other_user: Some(_), .. } => Refusal::Capability("it belongs to another user"),
            Self { has_more_privilege: true, .. } => {
                Refusal::Capability("it has or had privileges that tare lacks")
            }
            Self { yama_scope: 1.., is_root: true, .. } => Refusal::Capability("Yama restricts inspection"),
            Self { yama_scope: 1, .. } => Refusal::YamaRelatives,
            Self { yama_scope: 2, .. } => Refusal::YamaAdministrators,
            _ => Refusal::Policy,
        }
    }
}

/// Returns the id of the process that has this thread.
pub fn check(id: u32, may_stop: bool) -> Result<u32, Refusal> {
    let (theirs, own) = (status(id).ok_or(Refusal::Missing)?, status("self").ok_or(Refusal::Policy)?);
    let pid = theirs.tgid as u32;
    let stat = stat(pid).ok_or(Refusal::Ended)?;
    match stat.state {
        _ if pid == std::process::id() => return Err(Refusal::Itself),
        _ if stat.flags & libc::PF_KTHREAD as u32 != 0 => return Err(Refusal::Kernel),
        'Z' | 'X' if theirs.threads <= 1 => return Err(Refusal::Ended),
        _ => {}
    }
    if Live(pid).is_denied() {
        // The kernel gives root the files of a process that may not be dumped.
        let is_guarded =
            std::fs::metadata(format!("/proc/{pid}/mem")).is_ok_and(|file| file.uid() != theirs.euid);
        let has_other_group = [theirs.rgid, theirs.egid, theirs.sgid] != [own.rgid; 3];
        let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let facts = Facts {
            other_user: [theirs.euid, theirs.ruid, theirs.suid].into_iter().find(|&user| user != own.ruid),
            is_root: own.euid == 0,
            has_capability: own.capeff & CAP_SYS_PTRACE != 0,
            has_more_privilege: is_guarded || has_other_group || theirs.capprm & !own.capprm != 0,
            yama_scope: yama.trim().parse().unwrap_or(0),
        };
        return Err(facts.cause());
    }
    if !may_stop {
        return Ok(pid);
    }
    if ptrace::is_filtered(pid) {
        return Err(Refusal::Policy);
    }
    // Another tare traces it only for moments.
    let is_still_traced = |_| {
        std::thread::sleep(Duration::from_millis(3));
        status(id).is_some_and(|later| later.tracerpid != 0)
    };
    if theirs.tracerpid != 0 && (0..5).all(is_still_traced) {
        let name = status(theirs.tracerpid).map(|tracer| tracer.name).unwrap_or_default();
        return Err(Refusal::Traced(theirs.tracerpid, name));
    }
    Ok(pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_blamed_only_where_lifting_it_would_help() {
        let under = |yama_scope| Facts { yama_scope, ..Facts::default() };
        let causes =
            [Refusal::Policy, Refusal::YamaRelatives, Refusal::YamaAdministrators, Refusal::YamaNobody];
        assert_eq!([0, 1, 2, 3].map(|scope| under(scope).cause()), causes);
        assert_eq!(Facts { other_user: Some(33), ..under(1) }.cause(), Refusal::OtherUser(33));
        assert_eq!(Facts { has_capability: true, ..under(2) }.cause(), Refusal::Policy);
        assert_eq!(Facts { has_capability: true, ..under(3) }.cause(), Refusal::YamaNobody);
        assert!(matches!(Facts { is_root: true, ..under(1) }.cause(), Refusal::Capability(_)));
    }
}
