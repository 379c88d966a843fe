//! `--rev`: the folders of two revisions, and what differs between them.

mod base;
mod builds;
mod changes;
mod copy;
mod files;
mod filters;
mod git;
mod history;
mod lineage;
mod sharing;
mod trees;

pub(crate) use changes::Changes;
pub(crate) use files::is_compiled_program;
pub(crate) use git::WORKING_TREE;
pub(crate) use lineage::{ChangedFile, Lineage};
pub(crate) use sharing::Loads;
pub(crate) use trees::Revisions;
