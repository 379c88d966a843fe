//! An executable or a shared library. All addresses here are those of the file.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use object::LittleEndian as LE;
use object::elf::{PF_X, PT_LOAD, SHF_EXECINSTR};
use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::model::Home;
use tare_sys::memory::Live;
use tare_wire::build;
use tare_wire::python::Extent;
use tare_wire::session::AGENT_PREFIX;

use super::built_ins::{BuiltIns, Subject};
use super::bytes::{Bytes, Part};
use super::debug_info::{self, DebugInfo, Location};
use super::elf::Elf;
use super::file::{BinaryFile, Version};
use super::overloads::Overloads;
use super::symbols::Symbols;
use super::unwind_table::UnwindTable;
use super::{JIT_FILE, home, names};

/// An object whose sections lie further apart would hide the code between them.
const LARGEST_JIT_BYTES: u64 = 64 << 20;
/// What is kept of binaries that no process has loaded any more, in case one runs again.
const MOST_IDLE_BYTES: usize = 64 << 20;
/// Of those that the user has built, which a program may make and load without end.
const MOST_IDLE_OWN: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Agent,
    Interpreter,
    Libc,
    /// Other system libraries, Python's own extensions, and NumPy.
    Runtime,
    #[default]
    User,
    /// An object that a JIT compiler registered.
    Jit,
}

pub struct Binary {
    pub id: u32,
    pub path: PathBuf,
    pub role: Role,
    pub code: Range<u64>,
    pub home: Home,
    pub is_go: bool,
    /// The fingerprint of its build.
    pub build: Option<u64>,
    code_offset: u64,
    elf: Elf,
    /// The procedure linkage tables, each with whether it is the one that starts with the resolver's stub.
    stubs: Vec<(Range<u64>, bool)>,
    // All that is slow to build waits until a sample needs it.
    instructions: OnceLock<Option<Part>>,
    is_started_by_rust: OnceLock<bool>,
    unwind_table: OnceLock<UnwindTable>,
    symbols: OnceLock<Symbols>,
    built_ins: OnceLock<BuiltIns>,
    bytecode_loop: OnceLock<Option<(u64, u64)>>,
    overloads: OnceLock<Mutex<Overloads>>,
    crates: OnceLock<FxHashSet<String>>,
    jit_descriptor: OnceLock<Option<u64>>,
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
}

/// Each binary is opened once, for all processes.
#[derive(Default)]
pub struct Binaries {
    files: FxHashMap<Version, Arc<Binary>>,
    vdso: Option<Arc<Binary>>,
    /// Those that were read from a process's memory, by their name and their build.
    copies: FxHashMap<(PathBuf, u64), Arc<Binary>>,
    /// Those that had changed before tare could read them, or all of them that it needed.
    changed: BTreeSet<PathBuf>,
    last_id: u32,
    /// The ids of those that were let go, for whoever keeps something by id to take.
    pub forgotten: Vec<u32>,
}

impl Binaries {
    /// `name` is the path to show, and to look for debug information beside. `build` is what the process has loaded.
    pub fn open(&mut self, pid: u32, path: &Path, name: &Path, build: Option<u64>) -> Option<Arc<Binary>> {
        let file =
            BinaryFile::find(path).filter(|file| build.is_none_or(|build| build == file.version.build))?;
        let version = file.version;
        if !self.files.contains_key(&version) {
            self.forget_idle();
            let binary = Binary::parse(self.new_id(), name, Elf::of_file(file)?)?;
            // What a user has built is what scripts rebuild and delete as they go.
            if binary.home == Home::Program {
                binary.elf.keep(is_for_names);
            }
            self.files.insert(version, binary);
        }
        let binary = self.files.get(&version)?;
        binary.elf.file()?.add_user(pid, path);
        Some(Arc::clone(binary))
    }

    /// For a file that has changed since it was loaded, but was read before that.
    pub fn recall(&self, name: &Path, build: u64) -> Option<Arc<Binary>> {
        let is_it = |(version, binary): &(&Version, &Arc<Binary>)| {
            version.build == build && binary.elf.build_id.is_some() && binary.path == tidy(name)
        };
        self.files.iter().find(is_it).map(|(_, binary)| Arc::clone(binary))
    }

    /// For a file that is gone, or closed to tare. `start` is the address of its first byte.
    pub fn copy(&mut self, pid: u32, start: u64, name: &Path) -> Option<Arc<Binary>> {
        let key = (name.to_owned(), build_at(pid, start)?);
        if let Some(binary) = self.recall(name, key.1).or_else(|| self.copies.get(&key).cloned()) {
            return Some(binary);
        }
        self.forget_idle();
        let mut binary = Binary::parse(self.new_id(), name, Elf::in_process(pid, start)?)?;
        Arc::get_mut(&mut binary)?.build = Some(key.1);
        Some(Arc::clone(self.copies.entry(key).or_insert(binary)))
    }

    pub fn note_changed(&mut self, name: &Path) {
        self.changed.insert(name.to_owned());
    }

    pub fn changed(&self) -> BTreeSet<&Path> {
        let incomplete = self.files.values().chain(self.copies.values()).filter(|it| it.is_incomplete());
        self.changed.iter().chain(incomplete.map(|binary| &binary.path)).map(PathBuf::as_path).collect()
    }

    fn forget_idle(&mut self) {
        let idle = self.files.values().chain(self.copies.values()).filter(|it| Arc::strong_count(it) == 1);
        let is_full = idle.clone().map(|binary| binary.elf.kept_bytes()).sum::<usize>() > MOST_IDLE_BYTES;
        let mut ids: Vec<u32> =
            idle.filter(|it| is_full || it.home == Home::Program).map(|it| it.id).collect();
        ids.sort_unstable();
        ids.truncate(ids.len().saturating_sub(if is_full { 0 } else { MOST_IDLE_OWN }));
        let files = self.files.extract_if(|_, binary| ids.contains(&binary.id)).map(|(_, binary)| binary);
        let copies = self.copies.extract_if(|_, binary| ids.contains(&binary.id)).map(|(_, binary)| binary);
        self.changed.extend(files.chain(copies).filter(|it| it.is_incomplete()).map(|it| it.path.clone()));
        self.forgotten.extend(ids);
    }

    pub fn vdso(&mut self, name: &Path) -> Option<Arc<Binary>> {
        name.to_string_lossy().starts_with("linux-vdso").then_some(())?;
        if self.vdso.is_none() {
            self.vdso = Binary::parse(self.new_id(), name, Elf::in_memory(own_vdso()?)?);
        }
        self.vdso.clone()
    }

    /// Its addresses are those of the process. `eh_frame` is that section as it was loaded, and its address.
    pub fn jit_object(&mut self, elf: Elf, eh_frame: Option<(Bytes, u64)>) -> Option<Arc<Binary>> {
        let text = elf.sections.iter().filter(|section| section.has_flag(SHF_EXECINSTR));
        let ranges =
            text.map(|section| section.addresses()).filter(|range| range.start != 0 && !range.is_empty());
        let code = ranges.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))?;
        (code.end - code.start < LARGEST_JIT_BYTES).then_some(())?;
        Some(Arc::new(Binary {
            role: Role::Jit,
            home: Home::Generated,
            unwind_table: UnwindTable::of_jit_object(eh_frame, code.clone()).into(),
            // None of its code is read.
            instructions: None.into(),
            jit_descriptor: None.into(),
            ..Binary::new(self.new_id(), JIT_FILE.as_ref(), elf, code, 0)
        }))
    }

    fn new_id(&mut self) -> u32 {
        self.last_id = self.last_id.wrapping_add(1);
        self.last_id
    }
}

/// The fingerprint of the binary that starts at this address of a process.
pub fn build_at(pid: u32, start: u64) -> Option<u64> {
    build::fingerprint(&Live(pid).bytes(Extent { address: start, length: build::HEAD_BYTES })?)
}

/// The vDSO has no file, but tare's is the same as the program's.
fn own_vdso() -> Option<Bytes> {
    // SAFETY: the kernel maps the whole image at this address for good, and its section headers come last.
    unsafe {
        let header = (libc::getauxval(libc::AT_SYSINFO_EHDR) as *const libc::Elf64_Ehdr).as_ref()?;
        let length = header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        Some(Bytes::new(std::slice::from_raw_parts(
            libc::getauxval(libc::AT_SYSINFO_EHDR) as *const u8,
            length,
        )))
    }
}

impl Binary {
    fn parse(id: u32, path: &Path, elf: Elf) -> Option<Arc<Self>> {
        let (code, code_offset) = (elf.segments.iter())
            .filter(|segment| segment.p_type.get(LE) == PT_LOAD && segment.p_flags.get(LE) & PF_X != 0)
            .map(|it| {
                (
                    it.p_vaddr.get(LE)..it.p_vaddr.get(LE).saturating_add(it.p_memsz.get(LE)),
                    it.p_offset.get(LE),
                )
            })
            .reduce(|(first, offset), (later, _)| (first.start..later.end, offset))?;
        Some(Arc::new(Self::new(id, path, elf, code, code_offset)))
    }

    fn new(id: u32, path: &Path, elf: Elf, code: Range<u64>, code_offset: u64) -> Self {
        let (path, role) = (tidy(path), role(path));
        let stubs = [".plt", ".plt.got", ".plt.sec", ".iplt"]
            .into_iter()
            .filter_map(|name| Some((elf.section(name)?.addresses(), name == ".plt")));
        Self {
            id,
            home: home_of_file(&path, role),
            path,
            role,
            code,
            is_go: elf.section(".go.buildinfo").is_some(),
            build: elf.file().map(|file| file.version.build),
            code_offset,
            stubs: stubs.collect(),
            elf,
            instructions: OnceLock::new(),
            is_started_by_rust: OnceLock::new(),
            unwind_table: OnceLock::new(),
            symbols: OnceLock::new(),
            built_ins: OnceLock::new(),
            bytecode_loop: OnceLock::new(),
            overloads: OnceLock::new(),
            crates: OnceLock::new(),
            jit_descriptor: OnceLock::new(),
            debug_info: OnceLock::new(),
        }
    }

    /// Whether a sample needed what its file could no longer give.
    fn is_incomplete(&self) -> bool {
        // The runtime's files have no more to tell than their copies from memory.
        let lacks_its_file = self.role == Role::User && self.symbols.get().is_some();
        self.elf.file().map_or(lacks_its_file, |file| file.was_lost.load(Relaxed))
    }

    /// Of one of its functions, which may have been compiled in from elsewhere.
    pub fn home_of(&self, name: &str, file: Option<&str>) -> Home {
        if self.role != Role::User {
            return self.home.clone();
        }
        let is_standard = match file {
            _ if self.is_go && home::is_standard_go(name) => true,
            Some(_) => false,
            None => home::is_standard_name(name) || name == "main" && self.is_started_by_rust(),
        };
        if is_standard {
            return Home::Standard;
        }
        match (&self.home, file.map(|file| (Path::new(file), home::of_source(file)))) {
            (Home::Package(_), Some((_, Some(Home::Package(_))))) => self.home.clone(),
            (Home::Generated, _) => Home::Generated,
            (_, Some((_, Some(home)))) => home,
            // Whoever has its source built it, and then installed it.
            (Home::System, Some((file, None))) if file.is_absolute() && file.is_file() => Home::Program,
            (Home::Program, None) if self.has_crate(home::namespace(name)) => {
                Home::Package(home::namespace(name).to_owned())
            }
            (home, _) => home.clone(),
        }
    }

    /// Then `main` is the compiler's, and calls the crate's own.
    fn is_started_by_rust(&self) -> bool {
        *self.is_started_by_rust.get_or_init(|| self.elf.mentions(".strtab", "lang_start_internal"))
    }

    /// The address and the size of a variable that it exports, or that an interpreter has at all.
    pub fn variable(&self, name: &str) -> Option<(u64, u64)> {
        let hidden = || (self.role == Role::Interpreter).then(|| self.elf.find_symbol(false, name))?;
        self.elf.find_symbol(true, name).or_else(hidden)
    }

    pub fn section(&self, name: &str) -> Option<Bytes> {
        self.elf.bytes(name)
    }

    fn has_crate(&self, name: &str) -> bool {
        const LONGEST_PATH: u64 = 512;
        let find =
            || self.elf.pieces(".rodata", LONGEST_PATH).flat_map(|piece| home::crates_in(&piece)).collect();
        !name.is_empty() && self.crates.get_or_init(find).contains(name)
    }

    pub fn unwind_table(&self) -> &UnwindTable {
        self.unwind_table.get_or_init(|| UnwindTable::new(&self.elf, self.code.clone()))
    }

    /// Whether an address lies in `_start`.
    pub fn is_entry_point(&self, address: u64) -> bool {
        const LONGEST_START: u64 = 64;
        let entry_point = self.elf.header.e_entry.get(LE);
        entry_point != 0 && address.wrapping_sub(entry_point) < LONGEST_START
    }

    /// For an address in a procedure linkage table, the most words that the stub there may have pushed.
    pub fn stub_pushes(&self, address: u64) -> Option<usize> {
        /// mold's is the longest.
        const RESOLVER_BYTES: u64 = 32;
        let (table, is_lazy) = self.stubs.iter().find(|(table, _)| table.contains(&address))?;
        Some(if *is_lazy { 1 + usize::from(address - table.start < RESOLVER_BYTES) } else { 0 })
    }

    /// For each segment that is loaded from the file, its address and its place in the file.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = (u64, Range<u64>)> {
        let loaded =
            self.elf.segments.iter().filter(|it| it.p_type.get(LE) == PT_LOAD && it.p_filesz.get(LE) > 0);
        loaded.map(|it| {
            (it.p_vaddr.get(LE), it.p_offset.get(LE)..it.p_offset.get(LE).saturating_add(it.p_filesz.get(LE)))
        })
    }

    /// Up to this many bytes of instructions.
    pub fn code_at(&self, address: u64, length: usize) -> Option<Cow<'_, [u8]>> {
        let find = || {
            let end = self.code_offset.saturating_add(self.code.end.checked_sub(self.code.start)?);
            self.elf.lazy(self.code_offset..self.elf.file().map_or(end, |file| end.min(file.version.length)))
        };
        self.instructions
            .get_or_init(find)
            .as_ref()?
            .get(address.checked_sub(self.code.start)? as usize, length)
    }

    /// Where a JIT compiler in it lists its objects for debuggers.
    pub fn jit_descriptor(&self) -> Option<u64> {
        const NAME: &str = "__jit_debug_descriptor";
        *self.jit_descriptor.get_or_init(|| {
            let find = |(names, is_dynamic)| {
                self.elf.mentions(names, NAME).then(|| self.elf.find_symbol(is_dynamic, NAME))?
            };
            // No sample needs these tables, so it is no loss if they are gone.
            let was_lost = self.is_incomplete();
            let found = [(".dynstr", true), (".strtab", false)].into_iter().find_map(find);
            self.elf.file().into_iter().for_each(|file| file.was_lost.store(was_lost, Relaxed));
            found.map(|(address, _)| address)
        })
    }

    /// The functions at an address, innermost first: those inlined there, and then the real one.
    pub fn locate(&self, address: u64) -> Vec<Location> {
        // Lines inside the runtime are never shown, and its debug information is large.
        let debug_info = self.debug_info.get_or_init(|| {
            (self.role == Role::User).then(|| DebugInfo::load(&self.path, &self.elf).map(Mutex::new))?
        });
        let mut locations =
            debug_info.as_ref().and_then(|info| Some(info.lock().ok()?.locate(address))).unwrap_or_default();
        if locations.is_empty() {
            locations.push(Location::default());
        }
        if let Some(outermost) = locations.last_mut() {
            // Debug information may hold only the bare name, where the symbol has the qualified one.
            let symbol = self.symbols().find(address);
            outermost.symbol = symbol.or(outermost.symbol.take());
        }
        locations
    }

    fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::load(&self.path, &self.elf))
    }

    /// A C++ function's name with its parameters, if the name alone is another's too.
    pub fn overload(&self, symbol: &str) -> Option<String> {
        // Rust's older symbols start like those of C++.
        (symbol.starts_with("_Z") && !names::is_rust(symbol)).then_some(())?;
        let overloads = self.overloads.get_or_init(|| Mutex::new(Overloads::of(self.symbols())));
        overloads.lock().ok()?.signature(self.symbols(), symbol)
    }

    /// Whether an address lies in the function that runs Python's bytecode.
    pub fn runs_bytecode(&self, address: u64) -> bool {
        let find = || self.elf.find_function("_PyEval_EvalFrameDefault");
        self.role == Role::Interpreter
            && self
                .bytecode_loop
                .get_or_init(find)
                .is_some_and(|(start, size)| address.wrapping_sub(start) < size)
    }

    /// Whether an address lies in Python's garbage collector. A stripped interpreter does not tell.
    pub fn collects_garbage(&self, address: u64) -> bool {
        let is_collector = |name: String| name.starts_with("gc_collect") || name.starts_with("_PyGC_Collect");
        self.role == Role::Interpreter && self.symbols().find(address).is_some_and(is_collector)
    }

    /// What Python calls the function around an address of the interpreter or of a standard extension, if it has it.
    pub fn python_name(&self, address: u64) -> Option<String> {
        (self.home == Home::Standard).then_some(())?;
        let built_ins = self.built_ins.get_or_init(|| {
            let (is_interpreter, code_at) =
                (self.role == Role::Interpreter, &|at, length| self.code_at(at, length));
            let subject = Subject {
                elf: &self.elf,
                is_interpreter,
                code: &self.code,
                functions: self.unwind_table(),
                code_at,
            };
            BuiltIns::of(&subject).unwrap_or_default()
        });
        built_ins.name(self.unwind_table().function_start(address)?)
    }

    /// For a source file that [`Self::locate`] gave for this address.
    pub fn source_checksums(&self, address: u64, file: &str) -> Vec<[u8; 16]> {
        let find = || self.debug_info.get()?.as_ref()?.lock().ok()?.checksums(address, file);
        find().unwrap_or_default()
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.elf.file().map(|file| file.version.modified)
    }

    /// `library+offset` of the function around an address that has no symbol.
    pub fn offset_name(&self, address: u64) -> String {
        let start = self.unwind_table().function_start(address).unwrap_or(address & !0xfff);
        format!("{}+{start:#x}", self.path.file_name().unwrap_or_default().display())
    }
}

fn is_for_names(section: &str) -> bool {
    const TABLES: [&str; 6] = [".eh_frame", ".eh_frame_hdr", ".symtab", ".strtab", ".dynsym", ".dynstr"];
    TABLES.contains(&section) || section.starts_with(".gnu_debug") || debug_info::is_for_lines(section)
}

fn home_of_file(path: &Path, role: Role) -> Home {
    let text = path.to_string_lossy();
    match (role, Home::package_of(&text)) {
        (Role::User, Some(package)) => package,
        (Role::User, None) if home::is_inductors(path) => Home::Generated,
        (Role::User, None) if !home::is_installed(path) => Home::Program,
        (Role::Interpreter, _) => Home::Standard,
        _ if text.contains("/lib-dynload/") => Home::Standard,
        _ if text.contains("/tare/_native.") => Home::Package("tare".to_owned()),
        (_, Some(Home::Package(name))) if name == "numpy" => Home::Package(name),
        _ => Home::System,
    }
}

/// Without the `..` that run paths leave.
fn tidy(path: &Path) -> PathBuf {
    let is_roundabout = ["/./", "/../"].iter().any(|step| path.to_string_lossy().contains(step));
    is_roundabout.then(|| path.canonicalize().ok()).flatten().unwrap_or_else(|| path.to_owned())
}

fn role(path: &Path) -> Role {
    const RUNTIME_NAMES: [&str; 10] = [
        "libstdc++",
        "libc++",
        "libgcc_s",
        "libgomp",
        "libomp",
        "libffi",
        "libopenblas",
        "libmkl_",
        "libstd-",
        "linux-vdso",
    ];
    const RUNTIME_FOLDERS: [&str; 4] =
        ["/lib-dynload/", "-packages/numpy/", "-packages/numpy.libs/", "/tare/_native."];
    let (whole, name) = (path.to_string_lossy(), path.file_name().unwrap_or_default().to_string_lossy());
    let is_versioned = |prefix| {
        name.strip_prefix(prefix)
            .is_some_and(|rest: &str| rest.starts_with(char::is_numeric) || rest.is_empty())
    };
    // Before 2.34, `libc.so.6` was a link to a file such as `libc-2.31.so`.
    let is_glibcs = |stem| {
        name.strip_prefix(stem).is_some_and(|rest: &str| rest.starts_with(".so") || rest.starts_with("-2."))
    };
    let is_system =
        ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"].iter().any(|folder| whole.starts_with(folder));
    if name.starts_with(AGENT_PREFIX) {
        Role::Agent
    } else if is_versioned("python") || is_versioned("libpython") {
        Role::Interpreter
    } else if ["libc", "libpthread"].into_iter().any(is_glibcs) {
        Role::Libc
    } else if is_system && name.contains(".so")
        || is_glibcs("libm")
        || RUNTIME_NAMES.iter().any(|start| name.starts_with(start))
        || RUNTIME_FOLDERS.iter().any(|folder| whole.contains(folder))
    {
        Role::Runtime
    } else {
        Role::User
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_glibc_is_known_wherever_it_lies() {
        let names = ["libc-2.31.so", "libpthread-2.17.so", "libm-2.28.so", "libc-client.so"];
        assert_eq!(
            names.map(|name| role(&Path::new("/opt/root").join(name))),
            [Role::Libc, Role::Libc, Role::Runtime, Role::User]
        );
    }
}
