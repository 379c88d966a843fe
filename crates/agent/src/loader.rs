//! Finds symbols in the loaded binaries.
//!
//! The agent links to no library, so that one build loads under any glibc and under musl. `dlsym` would not do:
//! before glibc 2.34 it is missing from many programs, and it allocates, takes a lock and changes `dlerror`.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{Elf64_Sym, dl_phdr_info};

use crate::arch;

const DT_HASH: u64 = 4;
pub const DT_STRTAB: u64 = 5;
pub const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const STT_GNU_IFUNC: u8 = 10;

pub type Visit = unsafe extern "C" fn(*mut dl_phdr_info, usize, *mut c_void) -> c_int;

// SAFETY: this is the function's signature.
pub static ITERATE: Real<unsafe extern "C" fn(Visit, *mut c_void) -> c_int> =
    unsafe { Real::new(c"dl_iterate_phdr") };

/// Until the agent has started, no other thread changes the loader's list: either there is none, or `dlopen` is
/// loading the agent and holds the lock.
static IS_STARTING: AtomicBool = AtomicBool::new(true);

/// The public part of the loader's entry for a binary.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
    dynamic: *const [u64; 2],
    next: *const LinkMap,
}

/// A binary that stays loaded for as long as this is used.
#[derive(Clone, Copy)]
pub struct Binary {
    pub bias: u64,
    dynamic: *const [u64; 2],
}

#[derive(Clone, Copy)]
pub struct Symbol {
    pub address: usize,
    pub size: u64,
}

/// A way to look symbols up.
pub type Find<'a> = &'a dyn Fn(&CStr) -> Option<Symbol>;

impl Binary {
    /// # Safety
    /// Both must be from the loader's entry for a binary that stays loaded.
    pub unsafe fn at(bias: u64, dynamic: u64) -> Self {
        Self { bias, dynamic: dynamic as *const _ }
    }

    /// # Safety
    /// `info` must come from `dl_iterate_phdr`.
    pub unsafe fn of(info: &dl_phdr_info) -> Option<Self> {
        // SAFETY: the caller vouches for it.
        let dynamic = unsafe { segments(info) }.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        Some(Self { bias: info.dlpi_addr, dynamic: info.dlpi_addr.wrapping_add(dynamic.p_vaddr) as *const _ })
    }

    /// The address of its dynamic section, which follows its code.
    pub fn end(self) -> u64 {
        self.dynamic as u64
    }

    pub fn is_agent(self) -> bool {
        self.end() == arch::own_image().end
    }

    pub fn value(self, tag: u64) -> Option<u64> {
        // SAFETY: the loader has mapped the section, which ends in a zero tag.
        let entries = (0..).map(|index| unsafe { self.dynamic.add(index).read() });
        entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// glibc adds the bias in place, unless the section is read-only; musl never does.
    pub fn table<T>(self, tag: u64) -> Option<*const T> {
        let is_biased = |value: u64| value >= self.bias || self.bias > i64::MAX as u64 && value < 1 << 47;
        self.value(tag)
            .map(|value| if is_biased(value) { value } else { self.bias.wrapping_add(value) } as *const T)
    }

    /// The default version of a symbol that this binary defines.
    pub fn find(self, name: &CStr) -> Option<Symbol> {
        const HIDDEN_VERSION: u16 = 0x8000;
        let (symbols, names) = (self.table::<Elf64_Sym>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        // SAFETY: the loader has mapped these tables and reads them in the same way. An indirect function's value
        // is a function that gives the real address.
        unsafe {
            let is_it = |&index: &usize| {
                let symbol = &*symbols.add(index);
                symbol.st_shndx != 0
                    && CStr::from_ptr(names.add(symbol.st_name as usize)) == name
                    && self
                        .table::<u16>(DT_VERSYM)
                        .is_none_or(|versions| *versions.add(index) & HIDDEN_VERSION == 0)
            };
            let index = match self.table::<u32>(DT_GNU_HASH) {
                Some(table) => gnu_bucket(table, name)?.find(is_it),
                None => (0..*self.table::<u32>(DT_HASH)?.add(1) as usize).find(is_it),
            };
            let symbol = &*symbols.add(index?);
            let mut address = self.bias.wrapping_add(symbol.st_value) as usize;
            if symbol.st_info & 15 == STT_GNU_IFUNC {
                address = core::mem::transmute::<usize, extern "C" fn() -> usize>(address)();
            }
            Some(Symbol { address, size: symbol.st_size })
        }
    }
}

/// The symbols whose names have this one's hash.
///
/// # Safety
/// `table` must be a loaded `.gnu.hash`.
unsafe fn gnu_bucket(table: *const u32, name: &CStr) -> Option<impl Iterator<Item = usize>> {
    let hash =
        name.to_bytes().iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
    // SAFETY: the caller vouches for the table, in which each chain ends in an odd word.
    let word = move |index: usize| unsafe { *table.add(index) } as usize;
    let (buckets, first_symbol, buckets_at) = (word(0), word(1), 4 + 2 * word(2));
    let first = Some(word(buckets_at + (hash as usize).checked_rem(buckets)?)).filter(|&first| first != 0)?;
    let link = move |symbol: usize| word(buckets_at + buckets + symbol - first_symbol);
    let chain =
        core::iter::successors(Some(first), move |&symbol| (link(symbol) & 1 == 0).then_some(symbol + 1));
    Some(chain.filter(move |&symbol| link(symbol) | 1 == hash as usize | 1))
}

/// # Safety
/// `info` must come from `dl_iterate_phdr`.
pub unsafe fn segments(info: &dl_phdr_info) -> &[libc::Elf64_Phdr] {
    // SAFETY: the caller vouches for it.
    unsafe { core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) }
}

/// The program's is empty.
pub fn name(info: &dl_phdr_info) -> &[u8] {
    // SAFETY: only `iterate` gives out such entries, whose names end in NUL.
    unsafe { info.dlpi_name.as_ref().map_or(&[], |first| CStr::from_ptr(first).to_bytes()) }
}

pub fn is_program(info: &dl_phdr_info) -> bool {
    name(info).is_empty()
}

/// The first bytes of a binary's file, up to a page, if they are loaded.
pub fn head(info: &dl_phdr_info) -> Option<&[u8]> {
    let is_first = |segment: &&libc::Elf64_Phdr| {
        (segment.p_type, segment.p_offset, segment.p_flags & libc::PF_R) == (libc::PT_LOAD, 0, libc::PF_R)
            && segment.p_filesz > 0
    };
    // SAFETY: only `iterate` gives out such entries. The loader has mapped the segment in whole pages.
    unsafe {
        let start = info.dlpi_addr.wrapping_add(segments(info).iter().find(is_first)?.p_vaddr);
        Some(core::slice::from_raw_parts(start as *const u8, (arch::PAGE - start % arch::PAGE) as usize))
    }
}

pub fn has_address(info: &dl_phdr_info, address: u64) -> bool {
    // SAFETY: only `iterate` gives out such entries.
    unsafe { segments(info) }.iter().any(|segment| {
        segment.p_type == libc::PT_LOAD
            && address.wrapping_sub(info.dlpi_addr.wrapping_add(segment.p_vaddr)) < segment.p_memsz
    })
}

/// Visits the binaries under the loader's lock, until `visit` gives something.
pub fn iterate<T>(mut visit: impl FnMut(&dl_phdr_info) -> Option<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(&dl_phdr_info) -> bool;
    unsafe extern "C" fn call(info: *mut dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live binary, and `step` is the one below.
        unsafe { (*step.cast::<Step>())(&*info).into() }
    }
    let mut found = None;
    let mut step: Step = &mut |info| {
        found = visit(info);
        found.is_some()
    };
    // SAFETY: `step` outlives the call.
    unsafe { ITERATE.known()?(call, (&raw mut step).cast()) };
    found
}

fn search(mut visit: impl FnMut(Binary) -> Option<Symbol>) -> Option<Symbol> {
    if !IS_STARTING.load(Relaxed) {
        // SAFETY: it comes from `dl_iterate_phdr`.
        return iterate(|info| visit(unsafe { Binary::of(info) }?));
    }
    // SAFETY: the second word of `r_debug` heads the list, which holds still while the agent starts.
    unsafe {
        let [_, first] = (arch::loader_state() as *const [*const LinkMap; 2]).as_ref()?;
        core::iter::successors(first.as_ref(), |entry| entry.next.as_ref())
            .filter(|entry| !entry.dynamic.is_null())
            .find_map(|entry| visit(Binary { bias: entry.bias, dynamic: entry.dynamic }))
    }
}

/// The first definition in the process that is not the agent's.
pub fn symbol(name: &CStr) -> Option<Symbol> {
    search(|binary| if binary.is_agent() { None } else { binary.find(name) })
}

/// The definition that the agent's hides, or the first one if the agent was loaded late.
fn next_symbol(name: &CStr) -> Option<Symbol> {
    let mut is_past = false;
    let next = search(|binary| {
        let found = is_past.then(|| binary.find(name));
        is_past |= binary.is_agent();
        found?
    });
    next.or_else(|| symbol(name))
}

/// Whether the definition that the agent's hides is glibc's own.
#[cfg(feature = "counting")]
pub fn is_glibcs(name: &CStr) -> bool {
    let glibcs = search(|binary| binary.find(c"gnu_get_libc_version").and_then(|_| binary.find(name)));
    glibcs.zip(next_symbol(name)).is_some_and(|(glibcs, next)| glibcs.address == next.address)
}

/// Later look-ups wait for the loader's lock, so all that a hook may need in a signal handler comes before this.
pub fn end_start() {
    ITERATE.get();
    IS_STARTING.store(false, Relaxed);
}

pub fn find_environment() {
    ENVIRONMENT.store(symbol(c"__environ").map_or(0, |symbol| symbol.address), Relaxed);
}

static ENVIRONMENT: AtomicUsize = AtomicUsize::new(0);

/// The value of a variable in the environment. It must be used at once, before the environment can change.
pub fn variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: `__environ` is null or a list of strings that ends in null. A name has no NUL, so no comparison with one
    // goes past a string's end.
    unsafe {
        let list = *(ENVIRONMENT.load(Relaxed) as *const *const *const c_char)
            .as_ref()
            .filter(|list| !list.is_null())?;
        let mut entries = (0..).map(|index| *list.add(index)).take_while(|entry| !entry.is_null());
        let is_it = |entry: &*const c_char| {
            (0..).zip(name.to_bytes().iter().chain(b"=")).all(|(at, &byte)| *entry.add(at) as u8 == byte)
        };
        Some(CStr::from_ptr(entries.find(is_it)?.add(name.count_bytes() + 1)).to_bytes())
    }
}

/// A function of the process, such as the one that a hook stands in for.
pub struct Real<F> {
    name: &'static CStr,
    address: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Real<F> {
    /// # Safety
    /// `F` must be the function pointer type of the symbol, or `usize`.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0), signature: PhantomData }
    }

    #[cfg(feature = "interpreter")]
    pub fn find_with(&self, find: Find) {
        self.address.store(find(self.name).map_or(0, |symbol| symbol.address), Relaxed);
    }

    /// The function, if it has been looked up before.
    #[inline(always)]
    pub fn known(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: whoever called `new` vouched for the type.
        (address != 0).then(|| unsafe { core::mem::transmute_copy(&address) })
    }

    #[inline(always)]
    pub fn get(&self) -> Option<F> {
        self.known().or_else(|| {
            look_up(self.name, &self.address);
            self.known()
        })
    }
}

#[cold]
#[inline(never)]
fn look_up(name: &CStr, address: &AtomicUsize) {
    next_symbol(name).into_iter().for_each(|symbol| address.store(symbol.address, Relaxed));
}

/// Declares functions of the process, and `prepare` to look them all up. After `with_find:`, it takes the way to do so.
macro_rules! real_functions {
    (@declare $($visibility:vis $name:ident = $symbol:literal: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        $($visibility static $name: $crate::loader::Real<unsafe extern "C" fn($($argument),*) $(-> $result)?> =
            // SAFETY: each is declared with its signature.
            unsafe { $crate::loader::Real::new($symbol) };)*
    };
    (with_find: $($visibility:vis $name:ident = $symbol:literal: fn $arguments:tt $(-> $result:ty)?;)*) => {
        $crate::loader::real_functions!(@declare $($visibility $name = $symbol: fn $arguments $(-> $result)?;)*);

        fn prepare_declared(find: $crate::loader::Find) {
            $($name.find_with(find);)*
        }
    };
    ($($visibility:vis $name:ident = $symbol:literal: fn $arguments:tt $(-> $result:ty)?;)*) => {
        $crate::loader::real_functions!(@declare $($visibility $name = $symbol: fn $arguments $(-> $result)?;)*);

        pub fn prepare() {
            $($name.get();)*
        }
    };
}
pub(crate) use real_functions;
