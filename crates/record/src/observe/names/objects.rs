//! Asks a Python process what it calls its threads, itself and its notebook cells, by reading its objects.

use rustc_hash::{FxHashMap, FxHashSet};
use tare_sys::memory::Still;
use tare_wire::python::{Interpreter, Text};

use tare_symbols::code;

const MODULES: [&str; 7] = [
    "asyncio.tasks",
    "greenlet._greenlet",
    "threading",
    "multiprocessing.process",
    "linecache",
    "_sqlite3",
    "psycopg2",
];
const MOST_CELL_LINES: u64 = 10_000;

#[derive(Default)]
pub struct Objects {
    modules: FxHashMap<&'static str, u64>,
    /// The keys of `sys.modules` that were looked at, and its size when the search last came to its end.
    searched: FxHashSet<u64>,
    searched_size: u64,
    /// The `Thread` of each thread id.
    threads: FxHashMap<u32, u64>,
}

/// One round of questions, in which each page is read once.
pub struct Inquiry<'a> {
    objects: &'a mut Objects,
    python: Interpreter,
    memory: Still,
    has_listed_threads: bool,
}

impl Objects {
    pub fn inquire(&mut self, python: Interpreter, pid: u32) -> Inquiry<'_> {
        Inquiry { objects: self, python, memory: Still::new(pid), has_listed_threads: false }
    }

    /// As far as the modules have been searched, which the search for asyncio and greenlet keeps doing.
    pub fn has_native_drivers(&self) -> bool {
        ["_sqlite3", "psycopg2"].iter().any(|name| self.modules.contains_key(name))
    }

    pub fn forget_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }
}

impl Inquiry<'_> {
    /// `Thread.name`, unless `threading` only made one up for a thread that it did not start.
    pub fn thread_name(&mut self, tid: u32) -> Option<String> {
        if !self.objects.threads.contains_key(&tid) && !std::mem::replace(&mut self.has_listed_threads, true)
        {
            self.list_threads();
        }
        let thread = *self.objects.threads.get(&tid)?;
        // The object may have been freed as its thread ended.
        let name = self.attribute(thread, "_name").filter(|_| self.native_id(thread) == Some(tid))?;
        self.text(name).filter(|name| !name.starts_with("Dummy-"))
    }

    fn list_threads(&mut self) -> Option<()> {
        let active = self.global("threading", "_active")?;
        let active = self.python.dict(&mut self.memory, active)?;
        let known: FxHashSet<u64> = self.objects.threads.values().copied().collect();
        for index in 0..active.length {
            if let Some((_, thread)) = active.entry(&mut self.memory, index)
                && !known.contains(&thread)
                && let Some(tid) = self.native_id(thread)
            {
                self.objects.threads.insert(tid, thread);
            }
        }
        Some(())
    }

    fn native_id(&mut self, thread: u64) -> Option<u32> {
        let id = self.attribute(thread, "_native_id")?;
        self.python.small_number(&mut self.memory, id)
    }

    /// The name that `multiprocessing` has for this process, if it started it.
    pub fn process_name(&mut self) -> Option<String> {
        let process = self.global("multiprocessing.process", "_current_process")?;
        let name = self.attribute(process, "_name")?;
        self.text(name).filter(|name| name != "MainProcess")
    }

    /// IPython's number for the cell that was compiled under this file name.
    pub fn cell_number(&mut self, file: &str) -> Option<u32> {
        let get_ipython = self.global("__main__", "get_ipython")?;
        let shell = self.python.receiver(&mut self.memory, get_ipython)?;
        let compiler = self.attribute(shell, "compile")?;
        let numbers = self.attribute(compiler, "_filename_map")?;
        let number = self.item(numbers, file)?;
        self.python.small_number(&mut self.memory, number)
    }

    /// The text that tracebacks would show for a file that is not on disk.
    pub fn cached_source(&mut self, file: &str) -> Option<String> {
        let cache = self.global("linecache", "cache")?;
        let entry = self.item(cache, file)?;
        let lines = self.python.element(&mut self.memory, entry, 2)?;
        let line = |index| {
            let line = self.python.element(&mut self.memory, lines, index)?;
            Some(self.text(line)?.trim_end_matches(['\r', '\n']).to_owned() + "\n")
        };
        Some((0..MOST_CELL_LINES).map_while(line).collect())
    }

    pub fn global(&mut self, module: &'static str, name: &str) -> Option<u64> {
        // IPython replaces `__main__`.
        if module == "__main__" {
            let (modules, _) = self.python.modules(&mut self.memory)?;
            let main = self.python.item(&mut self.memory, modules, module)?;
            return self.attribute(main, name);
        }
        let module = self.module(module)?;
        self.attribute(module, name)
    }

    pub fn search_modules(&mut self) {
        self.module("");
    }

    /// A program has thousands of modules, so each name is read only once.
    fn module(&mut self, name: &'static str) -> Option<u64> {
        let Self { objects, python, memory, .. } = self;
        if let Some(&module) = objects.modules.get(name) {
            return Some(module);
        }
        let (table, size) = python.modules(memory).filter(|&(_, size)| size != objects.searched_size)?;
        for index in 0..table.length {
            let Some((key, module)) = table.entry(memory, index) else { continue };
            if objects.searched.insert(key)
                && let Some(found) =
                    MODULES.into_iter().find(|name| python.is_text(memory, key, name) == Some(true))
            {
                objects.modules.insert(found, module);
                if found == name {
                    return Some(module);
                }
            }
        }
        objects.searched_size = size;
        None
    }

    pub fn attribute(&mut self, object: u64, name: &str) -> Option<u64> {
        self.python.attribute(&mut self.memory, object, name)
    }

    fn item(&mut self, dict: u64, key: &str) -> Option<u64> {
        let table = self.python.dict(&mut self.memory, dict)?;
        self.python.item(&mut self.memory, table, key)
    }

    fn text(&mut self, string: u64) -> Option<String> {
        text(self.python, &mut self.memory, string)
    }
}

pub fn text(python: Interpreter, memory: &mut Still, string: u64) -> Option<String> {
    let Text { width, data } = python.string(memory, string)?;
    let bytes = (0..data.length as u64).map(|index| memory.byte(data.address.checked_add(index)?));
    Some(code::decode(Text { width, data: &bytes.collect::<Option<Vec<_>>>()? }))
}
