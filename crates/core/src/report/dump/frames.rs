//! One stack of a dump as rows of text, in which the frames that say little are folded.

use unicode_width::UnicodeWidthStr;

use crate::analysis::{Origin, Place};
use crate::model::{Function, Home, Language, Locals, Profile, SiteId, StackId, Variable};
use crate::report::{Style, safe};
use crate::wording::units::{and_more, counted};
use crate::wording::{function_name, shorten, shorten_middle};

/// A line that calls itself is shown this often in a row.
const MOST_REPEATS: usize = 3;
/// A system call's wrapper, and the function that made the call.
const INNERMOST: usize = 2;
const MOST_LIBRARIES: usize = 4;

/// The frames that are never folded.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    All,
    Yours,
    /// For a process without code of the user's, whose packages are the program.
    Packages,
}

impl Keep {
    fn is_program(self, function: &Function) -> bool {
        match self {
            Self::All => true,
            Self::Yours => function.is_yours(),
            Self::Packages => function.origin() == Origin::User,
        }
    }
}

/// Innermost first.
pub fn rows(
    code: &Profile,
    (stack, locals): (Option<StackId>, &[Locals]),
    keep: Keep,
    style: Style,
) -> Vec<String> {
    let sites: Vec<_> = code.frames(stack).collect();
    let functions: Vec<_> = sites.iter().map(|&site| code.function_of(site)).collect();
    let frames: Vec<_> = sites.iter().copied().zip(kept(&functions, keep)).collect();
    let (mut rows, mut depth) = (Vec::new(), 0);
    for run in frames.chunk_by(|left, right| if left.1 { left == right } else { !right.1 }) {
        let (site, is_kept) = run[0];
        if is_kept || run.len() == 1 {
            for at in depth..depth + run.len().min(MOST_REPEATS) {
                rows.push(frame(code, site, style));
                // A library's would bury the program's.
                let shown = variables(locals, at).filter(|_| keep.is_program(code.function_of(site)));
                rows.extend(shown.into_iter().flatten().map(|it| variable(it, style)));
            }
            let more = run.len().saturating_sub(MOST_REPEATS) as u64;
            rows.extend((more > 0).then(|| format!("    … and {} more", counted(more, "time"))));
        } else {
            rows.push(folded(run.iter().map(|frame| code.function_of(frame.0)), style));
        }
        depth += run.len();
    }
    rows.extend(sites.is_empty().then(|| format!("    {}", Place::UNKNOWN)));
    rows
}

pub fn variables(locals: &[Locals], depth: usize) -> Option<&[Variable]> {
    Some(&locals[locals.binary_search_by_key(&depth, |it| it.depth).ok()?].variables)
}

fn variable(Variable { name, value }: &Variable, style: Style) -> String {
    shorten(&safe::terminal(&format!("        {name} = {value}")), style.width)
}

fn kept(functions: &[&Function], keep: Keep) -> Vec<bool> {
    let is_program = |function: &Function| keep.is_program(function);
    // With each frame of the program goes the one that it called.
    let mut kept: Vec<_> = (0..functions.len())
        .map(|at| {
            at < INNERMOST
                || functions[at].home == Home::Marker
                || functions[at..].iter().take(2).any(|it| is_program(it))
        })
        .collect();
    // What it is blocked in, at each level: the innermost Python line, the built-in that this called, and a package's line.
    let inner = || functions.iter().take_while(|function| !is_program(function));
    let python = inner().position(|function| function.language == Language::Python);
    let is_package = |function: &&Function| function.origin() == Origin::User;
    // Where the program has no frame, the outermost of a package says what the thread is for.
    let purpose = functions.iter().rposition(is_package).filter(|_| inner().count() == functions.len());
    let telling = [python, python.and_then(|at| at.checked_sub(1)), inner().position(is_package), purpose];
    telling.into_iter().flatten().for_each(|at| kept[at] = true);
    kept
}

fn frame(code: &Profile, site: SiteId, style: Style) -> String {
    let (place, width) = (Place::of(code, Some(site)), style.width.saturating_sub(4));
    let mut row = function_name(place.function, style.width * 2 / 3);
    row.extend(place.location().map(|text| format!("  {}", shorten_middle(&text, style.width / 2))));
    let room = width.saturating_sub(safe::terminal(&row).width() + 2);
    row.extend(place.expression_within(room).map(|text| format!("  {text}")));
    let row = shorten(&safe::terminal(&row), width);
    // The mark serves where there is no colour.
    if code.function_of(site).is_yours() { format!("  > {row}") } else { style.dim(&format!("    {row}")) }
}

fn folded<'a>(functions: impl ExactSizeIterator<Item = &'a Function>, style: Style) -> String {
    let (count, mut names) = (counted(functions.len() as u64, "frame"), Vec::new());
    for name in functions.map(library) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let more = and_more(names.split_off(names.len().min(MOST_LIBRARIES)).len());
    style.dim(&shorten(&safe::terminal(&format!("    … {count} in {}{more}", names.join(", "))), style.width))
}

/// `sqlalchemy`, `asyncio`, `libc`.
fn library(function: &Function) -> String {
    let file = function.file.as_deref().unwrap_or_default();
    let location = Place { file: Some(file), ..Place::default() }.location().unwrap_or_default();
    let first = location.trim_start_matches("<frozen ").split(['/', '.', '>']).next().unwrap_or_default();
    match (&function.home, function.language) {
        (Home::Package(name), _) => name.clone(),
        (Home::Generated, _) => "generated code".to_owned(),
        // The names of its source files would say nothing.
        (Home::Standard, Language::Native) => "the runtime".to_owned(),
        _ if first.is_empty() => "unknown code".to_owned(),
        _ => first.to_owned(),
    }
}
