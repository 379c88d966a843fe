//! Turns one image's Python frames into sites.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tare_core::model::{Function, FunctionId, Home, Language, ProfileBuilder, Site, SiteId};

use super::sources::{Source, Sources};
use crate::code::Code;
use crate::launch::command::{PythonTarget, helper_role, python_target};
use crate::native::{bundled, home};

/// The file name of code that was compiled from a string, `python -c` included.
const FROM_STRING: &str = "<string>";
/// What cloudpickle, and so joblib and Dask, give a function for a file name when they send it to a worker.
const PICKLED: &str = "<dynamic-code>";
const MOST_COMPARED: usize = 200;

#[derive(Default)]
pub struct PythonSites {
    /// What relative file names are relative to.
    folder: PathBuf,
    /// The program that the user gave with `-c`.
    inline_program: Option<Arc<Source>>,
    is_helper: bool,
    /// With the `-c` program that each is a part of.
    codes: FxHashMap<u64, (Code, Option<Arc<Source>>)>,
    cells: FxHashMap<String, u32>,
    sites: FxHashMap<(u64, u32), Option<SiteId>>,
}

impl PythonSites {
    pub fn begin(&mut self, folder: &Path, command: &[String], sources: &mut Sources) {
        (self.folder, self.is_helper) = (folder.to_owned(), helper_role(command).is_some());
        self.inline_program = match python_target(command) {
            Some(PythonTarget::Program(text)) if !self.is_helper => {
                Some(sources.add_program(&dedented(text)))
            }
            _ => None,
        };
    }

    pub fn add_code(&mut self, key: u64, mut code: Code, sources: &Sources) {
        let has_it = |source: &Source| is_defined_in(source, &code) && fits(source, &code);
        let is_sent = code.file == PICKLED || code.file == FROM_STRING && self.is_helper;
        let program = match is_sent {
            true => sources.programs().find(|program| has_it(program)),
            false => self
                .inline_program
                .as_ref()
                .filter(|program| code.file == FROM_STRING && fits(program, &code)),
        };
        if program.is_some() {
            FROM_STRING.clone_into(&mut code.file);
        } else if code.file == PICKLED {
            let files: Vec<_> = sources.files().filter(|(_, source)| has_it(source)).collect();
            if let [(only, _)] = files[..] {
                only.clone_into(&mut code.file);
            }
        }
        self.codes.insert(key, (code, program.cloned()));
    }

    pub fn add_cell(&mut self, file: &str, number: Option<u32>) {
        self.cells.extend(number.map(|number| (file.to_owned(), number)));
    }

    /// `None` if the code's record was lost.
    pub fn function(&self, builder: &mut ProfileBuilder, key: u64) -> Option<FunctionId> {
        let (code, program) = self.codes.get(&key)?;
        let file = self.path(&code.file);
        let home = match program.is_some() || file == PICKLED {
            true => Home::Program,
            false => bundled::home(&code.file, &file).unwrap_or_else(|| home::of_python(&file)),
        };
        Some(builder.function(Function {
            name: code.name.clone(),
            home,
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
        let (code, program) = self.codes.get(&key)?;
        let site = self.function(builder, key).map(|function| {
            builder.profile.functions[function as usize].file.iter().for_each(|file| sources.load(file));
            let position = code.position(offset);
            let (line, span) =
                (position.map(|position| position.line), position.and_then(|position| position.span));
            let expression = program.as_ref().and_then(|program| program.expression(line?, span?));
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

/// A function's first line is that of its first decorator.
fn is_defined_in(source: &Source, code: &Code) -> bool {
    let sign = match code.name.rsplit('.').next().unwrap_or_default() {
        "<lambda>" => "lambda".to_owned(),
        "<genexpr>" | "<listcomp>" | "<dictcomp>" | "<setcomp>" => {
            return source.line(code.first_line).is_some();
        }
        name => format!("def {name}"),
    };
    source
        .line(code.first_line)
        .is_some_and(|line| line.contains(&sign) || line.trim_start().starts_with('@'))
}

/// Whether its expressions start and end where words of this text do. A file name may not tell: what `dataclasses`
/// generates has the same as a `-c` program.
fn fits(program: &Source, code: &Code) -> bool {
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
