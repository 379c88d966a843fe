//! `--rev`: the folders of two revisions, and what differs between them.

mod changes;
mod git;
mod trees;

pub(crate) use changes::Changes;
pub(crate) use trees::Revisions;
