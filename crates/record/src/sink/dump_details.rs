//! Names the places in a dump's waits, and gives each frame of a stack its variables.

use tare_core::model::{Home, Language, Locals, SiteId, StackId, WaitsFor};
use tare_wire::python::Frame;

use super::Common;
use crate::event::{FrameLocals, SeenWait};
use crate::resolve::Resolver;

fn site(resolver: &mut Resolver, common: &mut Common, frame: Frame) -> Option<SiteId> {
    let stack = resolver.frames(&mut common.tables, &[frame], &[]);
    common.tables.builder.profile.frames(stack).next()
}

pub fn waits_for(resolver: &mut Resolver, common: &mut Common, seen: SeenWait) -> WaitsFor {
    WaitsFor { taken_at: seen.taken_at.and_then(|frame| site(resolver, common, frame)), ..seen.waits_for }
}

/// The stack was read a moment earlier, and may have been cut in the middle. So frames are paired from the outside for
/// as long as their functions agree, and from the inside for as long as their lines do.
pub fn locals(
    resolver: &mut Resolver,
    common: &mut Common,
    stack: Option<StackId>,
    seen: Vec<FrameLocals>,
) -> Vec<Locals> {
    let mut seen: Vec<_> =
        seen.into_iter().filter_map(|it| Some((site(resolver, common, it.frame)?, it.variables))).collect();
    let profile = &common.tables.builder.profile;
    let is_python = |site| profile.function_of(site).language == Language::Python;
    seen.retain(|it| is_python(it.0));
    let is_marker = |site| profile.function_of(site).home == Home::Marker;
    let mut shown: Vec<_> =
        profile.frames(stack).enumerate().filter(|it| is_python(it.1) || is_marker(it.1)).collect();
    if shown.iter().filter(|it| !is_marker(it.1)).count() == seen.len() {
        shown.retain(|it| !is_marker(it.1));
    }
    let mut paired = Vec::new();
    while let Some(((depth, _), (_, variables))) = (shown.last().zip(seen.last()))
        .filter(|(shown, seen)| profile.function_id(shown.1) == profile.function_id(seen.0))
        .map(|_| ())
        .and_then(|()| shown.pop().zip(seen.pop()))
    {
        paired.push((depth, variables));
    }
    let inner = shown.into_iter().zip(seen).take_while(|(shown, seen)| shown.1 == seen.0);
    paired.extend(inner.map(|(shown, seen)| (shown.0, seen.1)));
    let mut all: Vec<_> =
        paired.into_iter().filter_map(|(depth, it)| Some(Locals { depth, variables: it? })).collect();
    all.sort_by_key(|it| it.depth);
    all
}
