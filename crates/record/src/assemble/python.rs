//! Turns one image's Python frames into sites.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use tare_core::model::{Function, FunctionId, Home, Language, ProfileBuilder, Site, SiteId};

use super::sources::{Source, Sources};
use crate::code::Code;
use crate::launch::command::{PythonTarget, helper_role, python_target};
use crate::native::home;

/// The file name of code that was compiled from a string, `python -c` included.
const FROM_STRING: &str = "<string>";
const MOST_COMPARED: usize = 200;

#[derive(Default)]
pub struct PythonSites {
    /// What relative file names are relative to.
    folder: PathBuf,
    /// The program that the user gave with `-c`.
    inline_program: Option<Source>,
    /// With whether each is a part of that program.
    codes: FxHashMap<u64, (Code, bool)>,
    cells: FxHashMap<String, u32>,
    sites: FxHashMap<(u64, u32), Option<SiteId>>,
}

impl PythonSites {
    pub fn begin(&mut self, folder: &Path, command: &[String]) {
        self.folder = folder.to_owned();
        self.inline_program = match python_target(command).filter(|_| helper_role(command).is_none()) {
            Some(PythonTarget::Program(text)) => Some(Source::new(dedented(text).as_bytes())),
            _ => None,
        };
    }

    pub fn add_code(&mut self, key: u64, code: Code) {
        let is_inline = self.inline_program.as_ref().is_some_and(|program| is_part_of(program, &code));
        self.codes.insert(key, (code, is_inline));
    }

    pub fn add_cell(&mut self, file: &str, number: Option<u32>) {
        self.cells.extend(number.map(|number| (file.to_owned(), number)));
    }

    /// `None` if the code's record was lost.
    pub fn function(&self, builder: &mut ProfileBuilder, key: u64) -> Option<FunctionId> {
        let (code, is_inline) = self.codes.get(&key)?;
        let file = self.path(&code.file);
        Some(builder.function(Function {
            name: code.name.clone(),
            home: if *is_inline { Home::Program } else { home::of_python(&file) },
            cell: self.cells.get(&code.file).copied(),
            file: Some(file),
            line: Some(code.first_line),
            language: Language::Python,
            ..Function::default()
        }))
    }

    pub fn path(&self, file: &str) -> String {
        if file.starts_with('<') {
            return file.to_owned();
        }
        self.folder.join(file).components().collect::<PathBuf>().to_string_lossy().into_owned()
    }

    pub fn call_site(
        &mut self,
        builder: &mut ProfileBuilder,
        sources: &mut Sources,
        key: u64,
        offset: u32,
    ) -> Option<SiteId> {
        self.site(builder, sources, key, offset)
    }

    pub fn site(
        &mut self,
        builder: &mut ProfileBuilder,
        sources: &mut Sources,
        key: u64,
        offset: u32,
    ) -> Option<SiteId> {
        if let Some(&known) = self.sites.get(&(key, offset)) {
            return known;
        }
        let (code, is_inline) = self.codes.get(&key)?;
        let site = self.function(builder, key).map(|function| {
            builder.profile.functions[function as usize].file.iter().for_each(|file| sources.load(file));
            let position = code.position(offset);
            let (line, span) =
                (position.map(|position| position.line), position.and_then(|position| position.span));
            let inline = self.inline_program.as_ref().filter(|_| *is_inline);
            let expression = inline.and_then(|program| program.expression(line?, span?));
            builder.site(Site { function, line, span, expression, calls: None })
        });
        self.sites.insert((key, offset), site);
        site
    }
}

/// From 3.14 on, the interpreter takes a common margin off the program.
fn dedented(text: &str) -> String {
    let margins = text.lines().filter(|line| !line.trim().is_empty());
    let margin = margins.map(|line| line.len() - line.trim_ascii_start().len()).min().unwrap_or(0);
    text.split_inclusive('\n')
        .map(|line| line.get(margin..).filter(|rest| !rest.is_empty()).unwrap_or("\n"))
        .collect()
}

/// Other code has the same file name, such as that which `dataclasses` generates. But its expressions do not start and
/// end where words of the program do.
fn is_part_of(program: &Source, code: &Code) -> bool {
    if code.file != FROM_STRING {
        return false;
    }
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let is_edge = |number: u32, column: u32, is_start: bool| {
        let Some(line) = program.line(number).map(String::into_bytes) else { return false };
        let at = |column: Option<u32>| line.get(column? as usize).copied();
        let (before, after) = (at(column.checked_sub(1)), at(Some(column)));
        let (inside, outside) = if is_start { (after, before) } else { (before, after) };
        inside.is_some_and(|inside| inside != b' ' && !(is_word(inside) && outside.is_some_and(is_word)))
    };
    let spans = code.positions().filter_map(|(_, position)| Some((position.line, position.span?)));
    let fits: Vec<bool> = spans
        .take(MOST_COMPARED)
        .map(|(line, span)| {
            is_edge(line, span.column, true) && is_edge(span.end_line, span.end_column, false)
        })
        .collect();
    // Places inside a formatted string may be off, as may those of instructions that the compiler adds.
    5 * fits.iter().filter(|&&fits| fits).count() > 4 * fits.len()
}
