//! Turns one image's Python frames into sites.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use tare_core::model::{Function, FunctionId, Home, Language, ProfileBuilder, Site, SiteId};

use super::sources::{Source, Sources};
use crate::code::Code;

/// The file name of code that was compiled from a string, `python -c` included.
const FROM_STRING: &str = "<string>";

#[derive(Default)]
pub struct PythonSites {
    /// What relative file names are relative to.
    folder: PathBuf,
    /// The program that was given with `-c`.
    inline_program: Option<Source>,
    codes: FxHashMap<u64, Code>,
    sites: FxHashMap<(u64, u32), Option<SiteId>>,
}

impl PythonSites {
    pub fn begin(&mut self, folder: &Path, command: &[String]) {
        let options = command.iter().skip(1).take_while(|word| word.starts_with('-')).count();
        let inline = command
            .get(options)
            .filter(|option| options > 0 && option.ends_with('c'))
            .and(command.get(options + 1));
        (self.folder, self.inline_program) =
            (folder.to_owned(), inline.map(|program| Source::new(program.as_bytes())));
    }

    pub fn add_code(&mut self, key: u64, code: Code) {
        self.codes.insert(key, code);
    }

    /// `None` if the code's record was lost.
    pub fn function(&self, builder: &mut ProfileBuilder, key: u64) -> Option<FunctionId> {
        let code = self.codes.get(&key)?;
        let file = self.path(&code.file);
        Some(builder.function(Function {
            name: code.name.clone(),
            home: Home::of_python_file(&file),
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

    /// A counted call comes without a stack, so top-level code passes for `-c`'s if it has a call at that place.
    pub fn call_site(
        &mut self,
        builder: &mut ProfileBuilder,
        sources: &mut Sources,
        key: u64,
        offset: u32,
    ) -> Option<SiteId> {
        let inline_text = || {
            let position = self.codes.get(&key).filter(|code| code.name == "<module>")?.position(offset)?;
            self.inline_program.as_ref()?.expression(position.line, position.span?)
        };
        let is_call =
            |text: String| text.ends_with(')') && text.matches('(').count() == text.matches(')').count();
        self.site(builder, sources, key, offset, inline_text().is_some_and(is_call))
    }

    pub fn site(
        &mut self,
        builder: &mut ProfileBuilder,
        sources: &mut Sources,
        key: u64,
        offset: u32,
        is_outermost: bool,
    ) -> Option<SiteId> {
        if let Some(&known) = self.sites.get(&(key, offset)) {
            return known;
        }
        let code = self.codes.get(&key)?;
        let site = self.function(builder, key).map(|function| {
            builder.profile.functions[function as usize].file.iter().for_each(|file| sources.load(file));
            let position = code.position(offset);
            let (line, span) =
                (position.map(|position| position.line), position.and_then(|position| position.span));
            let inline =
                self.inline_program.as_ref().filter(|program| is_part_of(program, code, is_outermost));
            let expression = inline.and_then(|program| program.expression(line?, span?));
            builder.site(Site { function, line, span, expression, calls: None })
        });
        self.sites.insert((key, offset), site);
        site
    }
}

/// Other code has the same file name, such as that which `dataclasses` generates.
fn is_part_of(program: &Source, code: &Code, is_outermost: bool) -> bool {
    let definition = format!("def {}(", code.name.rsplit('.').next().unwrap_or_default());
    code.file == FROM_STRING
        && (is_outermost || program.line(code.first_line).is_some_and(|line| line.contains(&definition)))
}
