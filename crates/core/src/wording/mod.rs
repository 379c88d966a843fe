//! Figures and names as people read them, for the sentences of analyses as for the tables of reports.

mod apart;
pub mod clock;
mod command;
mod function;
mod shorten;
mod statement;
pub mod units;

pub use apart::shorten_apart;
pub use command::{command_line, without_folders};
pub use function::function_name;
pub use shorten::{shorten, shorten_middle, shorten_start};
pub use statement::brief_statement;
