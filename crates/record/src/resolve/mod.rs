//! Turns what was copied of a thread into a stack of named sites. It asks the live process and its files, and no clock.

mod forgetting;
mod jit;
mod native;
mod outside;
mod python;
mod stacks;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tare_core::model::{FunctionId, ProfileBuilder, SiteId, StackId};
use tare_symbols::native::perf_map::PerfMap;
use tare_symbols::native::{
    AddressSpace, Binaries, Binary, GdbJit, MOST_FRAMES, Mappings, NativeFrame, Role, Unwinder,
};
use tare_symbols::sources::Sources;
use tare_wire::python::Frame;

use self::jit::JitSites;
use self::native::NativeSites;
use self::outside::Callees;
use self::python::PythonSites;
use self::stacks::Frames;
use crate::event::{CodeEvent, Description, Place};

/// A program may make up names without end. Further functions are left out of the stacks, so their callers pay.
pub const MOST_FUNCTIONS: usize = if cfg!(test) { 1000 } else { 200_000 };

/// What all images share: the profile that their code goes into, and what has been read of files.
#[derive(Default)]
pub struct Tables {
    pub builder: ProfileBuilder,
    pub sources: Sources,
    pub binaries: Binaries,
    native_sites: NativeSites,
    unwinder: Unwinder,
}

impl Tables {
    /// Lets go of what was learnt from the binaries that have been evicted.
    pub fn tidy(&mut self) {
        for binary in self.binaries.forgotten.drain(..) {
            self.native_sites.forget(binary);
            self.sources.forget(binary);
        }
    }
}

#[derive(Default)]
pub struct Resolved {
    pub stack: Option<StackId>,
    /// How many native frames lie inside the agent's innermost one, if it has any of those.
    pub agent_depth: Option<usize>,
    /// The thread ran Python code, whose frames were not found.
    pub lacks_python: bool,
}

/// The code of one image.
#[derive(Default)]
pub struct Resolver {
    pub has_python_frames: bool,
    pid: u32,
    python: PythonSites,
    space: AddressSpace,
    mappings: Mappings,
    gdb_jit: GdbJit,
    jit: JitSites,
    callees: Callees,
    /// The path that leads to its root folder, if that is not tare's, for as long as the folder is kept open.
    root: (Arc<str>, Option<Arc<File>>),
    started: Option<SystemTime>,
    /// The time of its latest sample, if no agent tells of the libraries that it loads.
    attached_at_ns: Option<u64>,
}

impl Resolver {
    pub fn new(pid: u32) -> Self {
        Self { pid, mappings: Mappings::new(pid), gdb_jit: GdbJit::new(pid), ..Self::default() }
    }

    /// Makes the names of source files mean what they mean to this process. It must come before any other call, whenever
    /// another image has used the tables.
    pub fn take_turn(&self, tables: &mut Tables) {
        tables.sources.root.clone_from(&self.root.0);
        tables.sources.started = self.started;
    }

    pub fn describe(&mut self, tables: &mut Tables, description: &Description) {
        let Description { command, folder, python, earlier_cpu_ns, root, inner_pid, .. } = description;
        self.python.begin(folder, command, &mut tables.sources);
        // Files get their times from a coarse clock.
        let started_s = tables.builder.profile.started_unix_s.filter(|_| earlier_cpu_ns.is_none());
        let not_before =
            started_s.map(|seconds| UNIX_EPOCH + Duration::from_secs_f64((seconds - 0.02).max(0.0)));
        // For a process that is gone before the reader learns of its start.
        self.started = not_before.filter(|_| !description.is_descendant);
        self.python.process = (self.pid, *python);
        let path = root.as_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
        self.root = (path.unwrap_or_default().into(), root.clone());
        self.jit = JitSites::new(PerfMap::new(&self.root.0, inner_pid.unwrap_or(self.pid), not_before));
        self.has_python_frames = python.is_supported;
    }

    pub fn learn(&mut self, tables: &mut Tables, event: CodeEvent) {
        match event {
            CodeEvent::Module { bias, end, build, path } => {
                self.mappings.load(bias..end, build, &path, &mut tables.binaries, &mut self.space)
            }
            CodeEvent::Mapped => {
                self.attached_at_ns.get_or_insert(0);
                self.mappings.read(&mut tables.binaries, &mut self.space);
            }
            CodeEvent::Object { key, code } => self.python.add_code(key, code, &tables.sources),
            CodeEvent::Freed { key } => self.python.free_code(key),
            CodeEvent::Cell { file, number, text } => {
                self.python.add_cell(&file, number);
                text.into_iter().for_each(|text| tables.sources.supply(file.clone(), &text));
            }
            CodeEvent::Started(moment) => self.started = Some(moment),
        }
    }

    pub fn advance_to(&mut self, time_ns: u64) {
        self.attached_at_ns = self.attached_at_ns.map(|latest_ns| latest_ns.max(time_ns));
    }

    /// For when the image has ended.
    pub fn settle(&mut self, tables: &mut Tables) {
        self.jit.settle(tables);
    }

    /// Of a Python file, as the process names it.
    pub fn path(&self, file: &str) -> String {
        self.python.path(file)
    }

    pub fn binary_at(&self, address: u64) -> Option<&Binary> {
        Some(self.space.find(address)?.0)
    }

    /// Nothing if the record of its code was lost, here and for a site.
    pub fn function(&self, tables: &mut Tables, code: u64) -> Option<FunctionId> {
        self.python.function(&mut tables.builder, code)
    }

    pub fn site(&mut self, tables: &mut Tables, code: u64, offset: u32) -> Option<SiteId> {
        self.python.site(&mut tables.builder, &mut tables.sources, code, offset)
    }

    /// Of Python frames or return addresses that need no unwinding, innermost first.
    pub fn frames(&mut self, tables: &mut Tables, python: &[Frame], addresses: &[u64]) -> Option<StackId> {
        let known = addresses.iter().filter_map(|address| self.space.find(address.wrapping_sub(1)));
        let native: &Vec<_> = &known.map(|code| NativeFrame { code: Some(code), end: None }).collect();
        let frames = Frames { in_python: self.has_python_frames, python, native, is_cut: false };
        frames.intern(tables, &mut self.python, Vec::new())
    }

    pub fn place(&mut self, tables: &mut Tables, place: &Place) -> Resolved {
        let Place { registers, stack, .. } = place;
        let mut native = tables.unwinder.unwind(&self.space, *registers, stack);
        let swapped =
            self.attached_at_ns.map(|time_ns| self.mappings.swapped(&native.frames, &self.space, time_ns));
        if let Some(swapped) = swapped.filter(|swapped| !swapped.is_empty()) {
            swapped.into_iter().for_each(|place| self.space.unload(place));
            self.mappings.read(&mut tables.binaries, &mut self.space);
            native = tables.unwinder.unwind(&self.space, *registers, stack);
        }
        let is_jit = |frame: &NativeFrame| frame.code.is_some_and(|(binary, _)| binary.role == Role::Jit);
        let may_be_code = |&address: &u64| {
            address == registers.ip
                || self.jit.map.exists()
                || !self.mappings.is_unmapped(address, registers.sp)
        };
        let has_jit = native.frames.iter().any(is_jit);
        if has_jit || native.strays.iter().any(may_be_code) {
            let strays = native.strays;
            // The first search for a compiler's objects reads the names of every binary.
            if self.mappings.explain(&strays, &mut tables.binaries, &mut self.space) || has_jit {
                self.gdb_jit.poll(&mut tables.binaries, &mut self.space);
            }
            self.jit.map.poll();
            self.jit.is_java = self.space.has_jvm();
            native = tables.unwinder.unwind(&self.space, *registers, stack);
        }
        if native.frames.first().is_some_and(|frame| frame.code.is_none()) {
            self.mappings.blame_change(registers.ip, &mut tables.binaries);
        }
        let is_code = |address| {
            address == registers.ip
                || self.mappings.is_executable(address)
                || self.jit.map.find(address).is_some()
        };
        native.cut_at_garbage(is_code);
        if matches!(native.frames[..], [NativeFrame { code: None, .. }]) {
            native = tables.unwinder.unwind_by_search(&self.space, *registers, stack).unwrap_or(native);
        }
        let is_cut = place.stack_bytes > 8 * stack.len() as u64 + 8 || native.frames.len() == MOST_FRAMES;

        // Where no map is to be expected, one unknown frame says as much as a run of them.
        let expects_map = self.jit.map.exists() || self.jit.is_java;
        let strays = native.stray_frames().map(|(index, address)| {
            let is_repeat = index > 0 && native.frames[index - 1].code.is_none() && !expects_map;
            if is_repeat { None } else { self.jit.site(tables, address) }
        });
        let strays = strays.collect();
        let frames = Frames {
            in_python: self.has_python_frames,
            python: &place.frames,
            native: &native.frames,
            is_cut,
        };
        let is_agent = |frame: &NativeFrame| frame.code.is_some_and(|(binary, _)| binary.role == Role::Agent);
        Resolved {
            stack: frames.intern(tables, &mut self.python, strays),
            agent_depth: native.frames.iter().position(is_agent),
            lacks_python: frames.lacks_python(),
        }
    }
}
