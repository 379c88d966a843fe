//! An executable or a shared library. All addresses here are those of the file.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind, SegmentFlags, SymbolKind};
use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::model::Home;
use tare_wire::session::AGENT_PREFIX;

use super::bytes::{Bytes, Elf};
use super::debug_info::{DebugInfo, Location};
use super::symbols::Symbols;
use super::unwind::UnwindTable;
use super::{JIT_FILE, home};

/// An object whose sections lie further apart would hide the code between them.
const LARGEST_JIT_BYTES: u64 = 64 << 20;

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

#[derive(Default)]
pub struct Binary {
    pub id: u32,
    pub path: PathBuf,
    pub role: Role,
    pub code: Range<u64>,
    pub home: Home,
    pub is_go: bool,
    code_offset: u64,
    entry_point: u64,
    bytes: Bytes,
    // All that is slow to build waits until a sample needs it.
    unwind_table: OnceLock<UnwindTable>,
    symbols: OnceLock<Symbols>,
    crates: OnceLock<FxHashSet<String>>,
    jit_descriptor: OnceLock<Option<u64>>,
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
}

/// Each binary is opened once, for all processes.
#[derive(Default)]
pub struct Binaries {
    files: FxHashMap<[u64; 4], Option<Arc<Binary>>>,
    last_id: u32,
}

impl Binaries {
    /// `name` is the path to show, and to look for debug information beside.
    pub fn open(&mut self, path: &Path, name: &Path) -> Option<Arc<Binary>> {
        let (id, file) = (self.new_id(), path.metadata().ok()?);
        let identity = [file.dev(), file.ino(), file.mtime() as u64, file.mtime_nsec() as u64];
        self.files.entry(identity).or_insert_with(|| Binary::parse(id, name, Bytes::map(path)?)).clone()
    }

    pub fn vdso(&mut self, name: &Path) -> Option<Arc<Binary>> {
        let id = self.new_id();
        let is_vdso = name.to_string_lossy().starts_with("linux-vdso");
        is_vdso.then(|| {
            self.files.entry([0; 4]).or_insert_with(|| Binary::parse(id, name, own_vdso()?)).clone()
        })?
    }

    /// Its addresses are those of the process. `eh_frame` is that section as it was loaded, and its address.
    pub fn jit_object(&mut self, bytes: Bytes, eh_frame: Option<(Bytes, u64)>) -> Option<Arc<Binary>> {
        let elf = Elf::parse(&bytes).ok()?;
        let text =
            elf.sections().filter(|it| it.kind() == SectionKind::Text && it.address() != 0 && it.size() > 0);
        let ranges = text.map(|section| section.address()..section.address().saturating_add(section.size()));
        let code = ranges.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))?;
        (code.end - code.start < LARGEST_JIT_BYTES).then_some(())?;
        Some(Arc::new(Binary {
            id: self.new_id(),
            path: JIT_FILE.into(),
            role: Role::Jit,
            home: Home::Generated,
            unwind_table: UnwindTable::of_jit_object(eh_frame, code.clone()).into(),
            code,
            // None of its code is read.
            code_offset: u64::MAX,
            jit_descriptor: None.into(),
            bytes,
            ..Binary::default()
        }))
    }

    fn new_id(&mut self) -> u32 {
        self.last_id = self.last_id.wrapping_add(1);
        self.last_id
    }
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
    fn parse(id: u32, path: &Path, bytes: Bytes) -> Option<Arc<Self>> {
        let elf = Elf::parse(&bytes).ok()?;
        let (code, code_offset) = elf
            .segments()
            .filter(|segment| matches!(segment.flags(), SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0))
            .map(|segment| (segment.address()..segment.address().saturating_add(segment.size()), segment.file_range().0))
            .reduce(|(first, offset), (later, _)| (first.start..later.end, offset))?;
        let (entry_point, is_go) = (elf.entry(), elf.section_by_name(".go.buildinfo").is_some());
        let (path, role) = (tidy(path), role(path));
        Some(Arc::new(Self {
            id,
            home: home_of_file(&path, role),
            path,
            role,
            code,
            is_go,
            code_offset,
            entry_point,
            bytes,
            ..Self::default()
        }))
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
        let has_start = |names: Bytes| memchr::memmem::find(&names, b"lang_start_internal").is_some();
        self.section(".strtab").is_some_and(has_start)
    }

    /// The address and the size of a variable that it exports, or that an interpreter has at all.
    pub fn variable(&self, name: &str) -> Option<(u64, u64)> {
        let elf = Elf::parse(&self.bytes).ok()?;
        let all = elf.dynamic_symbols().chain(elf.symbols().take_while(|_| self.role == Role::Interpreter));
        let mut variables = all.filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.is_definition());
        variables.find(|symbol| symbol.name() == Ok(name)).map(|symbol| (symbol.address(), symbol.size()))
    }

    pub fn section(&self, name: &str) -> Option<Bytes> {
        Some(self.bytes.section(&Elf::parse(&self.bytes).ok()?, name)?.0)
    }

    fn has_crate(&self, name: &str) -> bool {
        let find = || home::crates_in(&self.section(".rodata").unwrap_or_default());
        !name.is_empty() && self.crates.get_or_init(find).contains(name)
    }

    pub fn unwind_table(&self) -> &UnwindTable {
        self.unwind_table.get_or_init(|| UnwindTable::new(&self.bytes, self.code.clone()))
    }

    /// Whether an address lies in `_start`.
    pub fn is_entry_point(&self, address: u64) -> bool {
        const LONGEST_START: u64 = 64;
        self.entry_point != 0 && address.wrapping_sub(self.entry_point) < LONGEST_START
    }

    /// How far above the file's addresses it lies, if this offset of its code is mapped at this address.
    pub fn bias(&self, address: u64, offset: u64) -> u64 {
        address.wrapping_sub(offset).wrapping_add(self.code_offset).wrapping_sub(self.code.start)
    }

    /// Up to this many bytes of instructions.
    pub fn code_at(&self, address: u64, length: usize) -> Option<&[u8]> {
        let offset = address.checked_sub(self.code.start)?.checked_add(self.code_offset)? as usize;
        self.bytes.get(offset..).map(|rest| &rest[..length.min(rest.len())])
    }

    /// Where a JIT compiler in it lists its objects for debuggers.
    pub fn jit_descriptor(&self) -> Option<u64> {
        const NAME: &str = "__jit_debug_descriptor";
        *self.jit_descriptor.get_or_init(|| {
            let mentions = |table| {
                self.section(table).is_some_and(|it| memchr::memmem::find(&it, NAME.as_bytes()).is_some())
            };
            let elf = Elf::parse(&self.bytes).ok().filter(|_| mentions(".dynstr") || mentions(".strtab"))?;
            let mut defined =
                elf.dynamic_symbols().chain(elf.symbols()).filter(|symbol| symbol.is_definition());
            Some(defined.find(|symbol| symbol.name() == Ok(NAME))?.address())
        })
    }

    /// The functions at an address, innermost first: those inlined there, and then the real one.
    pub fn locate(&self, address: u64) -> Vec<Location> {
        // Lines inside the runtime are never shown, and its debug information is large.
        let debug_info = self.debug_info.get_or_init(|| {
            (self.role == Role::User).then(|| DebugInfo::load(&self.path, &self.bytes).map(Mutex::new))?
        });
        let mut locations =
            debug_info.as_ref().and_then(|info| Some(info.lock().ok()?.locate(address))).unwrap_or_default();
        if locations.is_empty() {
            locations.push(Location::default());
        }
        if let Some(outermost) = locations.last_mut() {
            // Debug information may hold only the bare name, where the symbol has the qualified one.
            let symbol = self.symbols.get_or_init(|| Symbols::load(&self.path, &self.bytes)).find(address);
            outermost.symbol = symbol.or(outermost.symbol.take());
        }
        locations
    }

    /// `library+offset` of the function around an address that has no symbol.
    pub fn offset_name(&self, address: u64) -> String {
        let start = self.unwind_table().function_start(address).unwrap_or(address & !0xfff);
        format!("{}+{start:#x}", self.path.file_name().unwrap_or_default().display())
    }
}

fn home_of_file(path: &Path, role: Role) -> Home {
    let text = path.to_string_lossy();
    match (role, Home::package_of(&text)) {
        (Role::User, Some(package)) => package,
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
    let is_roundabout = path.to_string_lossy().contains("/.");
    is_roundabout.then(|| path.canonicalize().ok()).flatten().unwrap_or_else(|| path.to_owned())
}

fn role(path: &Path) -> Role {
    const RUNTIME_NAMES: [&str; 11] = [
        "libm.so",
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
    let is_system =
        ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"].iter().any(|folder| whole.starts_with(folder));
    if name.starts_with(AGENT_PREFIX) {
        Role::Agent
    } else if is_versioned("python") || is_versioned("libpython") {
        Role::Interpreter
    } else if name.starts_with("libc.so") || name.starts_with("libpthread.so") {
        Role::Libc
    } else if is_system && name.contains(".so")
        || RUNTIME_NAMES.iter().any(|start| name.starts_with(start))
        || RUNTIME_FOLDERS.iter().any(|folder| whole.contains(folder))
    {
        Role::Runtime
    } else {
        Role::User
    }
}
