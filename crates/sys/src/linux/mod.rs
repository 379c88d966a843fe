pub mod descriptors;
pub mod memory;
pub mod perf;
pub mod proc;
pub mod ptrace;
pub mod sched;
