//! The agent inside each process, which samples it and writes to memory that it shares with tare.

pub mod decode;
pub mod file;
mod inbox;
mod mapping;
mod rings;
pub mod trial;

pub use inbox::Inbox;
pub use mapping::Mapping;
pub use rings::Rings;
