pub mod descriptors;
pub mod limits;
pub mod memory;
pub mod pages;
pub mod perf;
pub mod proc;
pub mod ptrace;
pub mod sched;
