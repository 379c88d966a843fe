//! Figures and names as people read them, for the sentences of analyses as for the tables of reports.

mod shorten;
pub mod units;

pub use shorten::{shorten, shorten_middle};
