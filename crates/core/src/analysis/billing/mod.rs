//! Restates a profile in the user's terms, so that every view of it gives the same answer.
//!
//! In the result, the user's code is exactly that with [`Home::Program`](crate::model::Home). Every stack has either a
//! frame of theirs or a heading at its root, work that was done for a line stands under that line, and idle time is
//! [`Metric::Idle`](crate::model::Metric).

mod commands;
mod context;
mod graft;
mod headings;
mod idle;
mod ownership;
mod pools;
mod signs;
mod unnamed;

use std::borrow::Cow;

use super::prepare;
use crate::model::{Function, Home, Language, Profile, TRUNCATED, Wait, waits_of};
use commands::Commands;
pub use commands::{executable, parents};
use context::Contexts;
use graft::Grafter;
pub use idle::judge as judge_waits;
pub(super) use signs::is_wrapper;
pub use signs::{is_unnamed, library};

/// The marker between a line and the work that other threads or processes did for it.
pub const ELSEWHERE: &str = "[on other threads]";
/// The marker above the stacks in which a pool's threads poll for work.
pub const SPINNING: &str = "[spinning]";

/// The heading for what a comparison's call costs outside the user's functions, such as forcing its result.
pub const THE_CALL: &str = "[the call itself]";

impl Function {
    /// In a billed profile.
    pub fn is_yours(&self) -> bool {
        self.home == Home::Program && !self.is_bare_extension
    }

    pub fn is_built_in(&self) -> bool {
        self.home == Home::Standard && self.language == Language::Native
    }

    /// Whether it names, in a billed profile, what no line of the user's accounts for.
    pub fn is_heading(&self) -> bool {
        self.home == Home::Marker && ![TRUNCATED, ELSEWHERE].contains(&self.name.as_str())
    }
}

/// Takes a profile as it was saved or selected, and not one that is prepared or billed already.
pub fn bill(whole: &Profile) -> Profile {
    prepare::without_rare_calls(&with_rare_calls(whole))
}

/// For cutting a part out, in which other calls may be rare than in the whole.
pub(super) fn with_rare_calls(whole: &Profile) -> Profile {
    let mut profile = whole.clone();
    idle::judge(&mut profile);
    idle::set_aside(&mut profile);
    if let Cow::Owned(shown) = prepare::without_hidden(&profile) {
        profile = shown;
    }
    let judged = std::mem::take(&mut profile.waits);
    let waits = waits_of(&profile.activities, &judged);
    let commands = Commands::of(&profile);
    ownership::decide(&mut profile, &commands);
    let mut grafter = Grafter::default();
    graft::drop_inherited_frames(&mut profile);

    let contexts = Contexts::of(&profile, &waits);
    pools::share_out(&mut profile, &contexts, &waits, |profile, worker, host| {
        grafter.for_host(profile, &contexts, worker, host)
    });
    headings::add(&mut profile, &contexts, &commands, &mut grafter);
    // Activities have kept their order, and not their stacks.
    let moved = profile
        .activities
        .iter()
        .zip(waits)
        .filter_map(|(row, wait)| Some(Wait { stack: row.stack?, ..*wait? }));
    profile.waits = moved.collect();
    profile
}

/// Gives the work of pools the labels of the lines that it was done for, so that choosing a label keeps it. Its
/// waits must have been judged.
pub fn with_pools_labelled(mut profile: Profile) -> Profile {
    let (functions, warnings) = (profile.functions.clone(), profile.warnings.clone());
    let commands = Commands::of(&profile);
    ownership::decide(&mut profile, &commands);
    let judged = std::mem::take(&mut profile.waits);
    let waits = waits_of(&profile.activities, &judged);
    let contexts = Contexts::of(&profile, &waits);
    pools::share_out(&mut profile, &contexts, &waits, |_, worker, _| worker);
    Profile { functions, warnings, waits: judged, ..profile }
}
