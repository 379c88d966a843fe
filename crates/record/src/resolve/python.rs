//! Turns one image's Python frames into sites.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tare_core::model::{Function, FunctionId, Home, Language, Profile, ProfileBuilder, Site, SiteId};
use tare_sys::memory::Live;
use tare_wire::python::{Interpreter, Symbols};

use super::MOST_FUNCTIONS;
use crate::command::{PythonTarget, helper_role, python_target};
use tare_symbols::code::{Code, Contents, Position};
use tare_symbols::native::{bundled, home};
use tare_symbols::sources::matching::{fits, is_defined_in};
use tare_symbols::sources::{Quote, Source, Sources};

/// The file name of code that was compiled from a string, `python -c` included.
const FROM_STRING: &str = "<string>";
/// What cloudpickle, and so joblib and Dask, give a function for a file name when they send it to a worker.
const PICKLED: &str = "<dynamic-code>";

#[derive(Default)]
pub struct PythonSites {
    /// What relative file names are relative to.
    folder: PathBuf,
    /// The program that the user gave with `-c`.
    inline_program: Option<Arc<Source>>,
    is_helper: bool,
    codes: FxHashMap<u64, Known>,
    /// Oldest first.
    freed: VecDeque<u64>,
    /// The process's id, and its interpreter.
    pub process: (u32, Symbols),
    cells: FxHashMap<String, u32>,
}

struct Known {
    code: Code,
    /// The `-c` program that it is a part of.
    program: Option<Arc<Source>>,
    quote: Option<Quote>,
    /// By offset.
    sites: FxHashMap<u32, SiteId>,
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
        // One that is sent again keeps the text that it was matched with.
        let (quote, sites) =
            self.codes.remove(&key).map(|known| (known.quote, known.sites)).unwrap_or_default();
        self.codes.insert(key, Known { code, program: program.cloned(), quote, sites });
    }

    /// Before 3.12 a key can come back, and the agent would not send its code again.
    pub fn free_code(&mut self, key: u64) {
        /// Samples of freed code may still be on their way.
        const MOST_FREED: usize = 4096;
        self.freed.extend((self.process.1.minor_version() >= 12).then_some(key));
        for key in self.freed.drain(..self.freed.len().saturating_sub(MOST_FREED)) {
            self.codes.remove(&key);
        }
    }

    /// Keeps the sites that have a new id, and says again where their text is.
    pub fn keep_sites(&mut self, ids: &[Option<SiteId>], profile: &Profile, sources: &mut Sources) {
        for Known { quote, sites, .. } in self.codes.values_mut() {
            sites.retain(|_, site| ids[*site as usize].map(|id| *site = id).is_some());
            for (&id, quote) in sites.values().filter_map(|id| Some((id, quote.as_ref()?))) {
                let Site { line, span, .. } = profile.sites[id as usize];
                if let Some((file, line)) = profile.function_of(id).file.as_ref().zip(line) {
                    sources.quote(file, line, span.map_or(line, |span| span.end_line), quote);
                }
            }
        }
    }

    pub fn add_cell(&mut self, file: &str, number: Option<u32>) {
        self.cells.extend(number.map(|number| (file.to_owned(), number)));
    }

    /// `None` if the code's record was lost, or the profile is full.
    pub fn function(&self, builder: &mut ProfileBuilder, key: u64) -> Option<FunctionId> {
        let Known { code, program, .. } = self.codes.get(&key)?;
        let file = self.path(&code.file);
        let home = match program.is_some() || file == PICKLED {
            true => Home::Program,
            false if is_made_up(code, &file) => Home::Generated,
            false => bundled::home(&code.file, &file).unwrap_or_else(|| home::of_python(&file)),
        };
        builder.function_within(
            MOST_FUNCTIONS,
            Function {
                name: code.name.clone(),
                home,
                cell: self.cells.get(&code.file).copied(),
                file: Some(file),
                line: Some(
                    code.template.as_ref().map_or(code.first_line, |template| template.line(code.first_line)),
                ),
                language: Language::Python,
                ..Function::default()
            },
        )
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
        let known = self.codes.get(&key)?;
        if let Some(&site) = known.sites.get(&offset) {
            return Some(site);
        }
        let (file, (pid, symbols)) = (self.path(&known.code.file), self.process);
        let function = self.function(builder, key)?;
        let Known { code, program, quote, sites } = self.codes.get_mut(&key)?;
        let contents =
            || Contents::read(Interpreter::inspect(symbols, &mut Live(pid))?, pid, code.addresses.code, key);
        let quote = quote.get_or_insert_with(|| sources.of_python(&file, code, contents));
        let position = code.position(offset).filter(|_| !matches!(quote, Quote::Translated));
        let (line, span) = match (position, &code.template) {
            (Some(Position { line, .. }), Some(template)) => (Some(template.line(line)), None),
            (Some(Position { line, span }), None) => (Some(line), span),
            (None, _) => (None, None),
        };
        line.into_iter()
            .for_each(|line| sources.quote(&file, line, span.map_or(line, |span| span.end_line), quote));
        let expression = program.as_ref().and_then(|program| program.expression(line?, span?));
        Some(*sites.entry(offset).or_insert(builder.site(Site {
            function,
            line,
            span,
            expression,
            ..Site::default()
        })))
    }
}

/// Whether the code's file name is none, as with Mako's templates, which are named for a module.
fn is_made_up(code: &Code, path: &str) -> bool {
    !code.file.starts_with(['/', '<'])
        && !code.file.contains('.')
        && code.template.is_none()
        && !Path::new(path).exists()
}

/// From 3.14 on, the interpreter takes a common margin off the program.
fn dedented(text: &str) -> String {
    let margins = text.lines().filter(|line| !line.trim().is_empty());
    let margin = margins.map(|line| line.len() - line.trim_ascii_start().len()).min().unwrap_or(0);
    text.split_inclusive('\n')
        .map(|line| line.get(margin..).filter(|rest| !rest.is_empty()).unwrap_or("\n"))
        .collect()
}
