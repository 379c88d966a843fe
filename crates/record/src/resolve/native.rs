//! Turns native addresses into sites.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tare_core::model::{Function, Home, Language, ProfileBuilder, Site, SiteId};

use tare_symbols::native::{Binary, Location, Role, names};
use tare_symbols::sources::Sources;

use super::MOST_FUNCTIONS;

/// The flag in each key says whether the process has Python.
#[derive(Default)]
struct BinarySites {
    by_address: FxHashMap<(u64, bool), Arc<[SiteId]>>,
    /// By the symbol, the file, and whether there is a line. Many addresses share one, and names are slow to demangle.
    functions: FxHashMap<(String, Option<String>, bool, bool), Option<Function>>,
}

#[derive(Default)]
pub struct NativeSites(FxHashMap<u32, BinarySites>);

impl NativeSites {
    pub fn forget(&mut self, binary: u32) {
        self.0.remove(&binary);
    }

    /// The sites at an address, outermost first. There are several where functions were inlined, and none in glue.
    pub fn sites(
        &mut self,
        builder: &mut ProfileBuilder,
        sources: &mut Sources,
        (binary, address): (&Binary, u64),
        in_python: bool,
    ) -> Arc<[SiteId]> {
        let BinarySites { by_address, functions } = self.0.entry(binary.id).or_default();
        let make = || {
            if let Some(function) = in_python.then(|| built_in(binary, address)).flatten() {
                let function = builder.function_within(MOST_FUNCTIONS, function);
                return function
                    .map(|function| builder.site(Site { function, ..Site::default() }))
                    .into_iter()
                    .collect();
            }
            let is_hidden = binary.role == Role::Agent || in_python && binary.role == Role::Interpreter;
            let locations = if is_hidden { Vec::new() } else { binary.locate(address) };
            let site = |mut location: Location| {
                let is_cythons = sources.undo_cython(&mut location);
                let name = || function(binary, address, &location, in_python);
                let mut function = match location.symbol.clone() {
                    Some(symbol) => {
                        let key = (symbol, location.file.clone(), location.line.is_some(), in_python);
                        functions.entry(key).or_insert_with(name).clone()
                    }
                    None => name(),
                }?;
                if is_cythons {
                    (function.home, location.line) = (Home::Generated, None);
                }
                // One row for each of the runtime's functions is enough, and keeps the number of stacks down.
                let is_runtime = function.home == Home::Standard
                    || function.home == Home::System && binary.home != Home::System;
                let line = location.line.filter(|_| !is_runtime);
                let function = builder.function_within(MOST_FUNCTIONS, function)?;
                if let Some((file, line)) = location.file.as_deref().zip(line) {
                    let quote = sources.of_native(file, (binary, address));
                    sources.quote(file, line, line, &quote);
                }
                Some(builder.site(Site { function, line, ..Site::default() }))
            };
            locations.into_iter().rev().filter_map(site).collect()
        };
        Arc::clone(by_address.entry((address, in_python)).or_insert_with(make))
    }
}

fn built_in(binary: &Binary, address: u64) -> Option<Function> {
    Some(Function {
        name: binary.python_name(address)?,
        file: Some(binary.path.to_string_lossy().into_owned()),
        home: Home::Standard,
        ..Function::default()
    })
}

fn function(binary: &Binary, address: u64, location: &Location, in_python: bool) -> Option<Function> {
    let name = location.symbol.as_deref().map(|symbol| match binary.role {
        _ if binary.is_go => names::go(symbol),
        Role::Jit => names::numba(symbol).map_or_else(|| names::readable(symbol), str::to_owned),
        _ => names::readable(symbol),
    });
    let name = match name {
        // CPython's own JIT runs the frames that are on the stack already.
        Some(name) if binary.role == Role::Jit && (name.is_empty() || name.starts_with("py::")) => {
            return None;
        }
        Some(name) => names::in_library(&name, binary.path.to_string_lossy().contains("/numpy/"))?.to_owned(),
        None => binary.offset_name(address),
    };
    let home = binary.home_of(&name, location.file.as_deref());
    let overload = location
        .symbol
        .as_deref()
        .filter(|_| home == Home::Program)
        .and_then(|symbol| binary.overload(symbol));
    Some(Function {
        name: overload.unwrap_or(name),
        file: Some(location.file.clone().unwrap_or_else(|| binary.path.to_string_lossy().into_owned())),
        language: Language::Native,
        is_bare_extension: in_python
            && binary.role == Role::User
            && home != Home::Standard
            && location.line.is_none(),
        home,
        ..Function::default()
    })
}
