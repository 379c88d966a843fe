//! Finds out from a stack's frames which request and statement it is a part of, inside the program or outside.
//!
//! Applications, frameworks and drivers have all that in their variables. Nothing is called and nothing allocated, and
//! what does not look as expected gives no note.

mod drivers;
mod finder;
mod functions;
mod guide;
mod hints;
mod known;
mod links;
mod notes;
mod paths;
mod sql;

pub use self::finder::Finder;
pub use self::functions::Acquaintance;
pub use self::guide::{Guide, Visit};
pub use self::hints::Hints;
pub use self::known::Role;
pub use self::links::TaskParts;
pub use self::notes::{Fact, Noted, Notes};
pub use self::paths::{Objects, Spot};
