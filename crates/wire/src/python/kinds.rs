//! Tells the few classes apart whose objects tare looks into.

use super::Interpreter;
use super::objects::MOST_BASES;
use crate::memory::Memory;

const LONGEST_NAME: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// It has a frame: a coroutine, or a generator of either sort.
    Generator,
    Wrapper,
    NativeTask,
    NativeFuture,
    Gathering,
    Function,
    BuiltIn,
    /// A built-in method that is not bound.
    Descriptor,
    Method,
    Partial,
    CythonFunction,
    Cell,
    Socket,
    SqliteCursor,
    /// Any other cursor or connection of a database driver that is written in C.
    NativeDriver,
    Other,
}

impl Kind {
    pub(super) const ALL: [Self; 16] = {
        use Kind::*;
        [
            Generator,
            Wrapper,
            NativeTask,
            NativeFuture,
            Gathering,
            Function,
            BuiltIn,
            Descriptor,
            Method,
            Partial,
            CythonFunction,
            Cell,
            Socket,
            SqliteCursor,
            NativeDriver,
            Other,
        ]
    };

    fn named(name: &[u8]) -> Self {
        match name {
            b"coroutine" | b"generator" | b"async_generator" => Self::Generator,
            b"async_generator_asend"
            | b"async_generator_athrow"
            | b"coroutine_wrapper"
            | b"anext_awaitable" => Self::Wrapper,
            b"_asyncio.Task" => Self::NativeTask,
            b"_asyncio.Future" => Self::NativeFuture,
            b"_GatheringFuture" => Self::Gathering,
            b"function" => Self::Function,
            b"builtin_function_or_method" => Self::BuiltIn,
            b"method_descriptor" => Self::Descriptor,
            b"method" => Self::Method,
            b"functools.partial" => Self::Partial,
            b"cell" => Self::Cell,
            b"_socket.socket" => Self::Socket,
            b"sqlite3.Cursor" => Self::SqliteCursor,
            b"sqlite3.Connection" | b"psycopg2.extensions.cursor" | b"psycopg2.extensions.connection" => {
                Self::NativeDriver
            }
            _ if name.windows(15).any(|part| part == b"cython_function") => Self::CythonFunction,
            _ => Self::Other,
        }
    }

    pub fn is_future(self) -> bool {
        matches!(self, Self::NativeFuture | Self::NativeTask | Self::Gathering)
    }
}

impl Interpreter {
    /// Whether an object is a class of a driver that is written in C, and none that Python code has derived from one.
    pub fn is_native_driver(&self, memory: &mut impl Memory, class: u64) -> bool {
        const IS_CLASS: u64 = 1 << 31;
        let is_class = self.flags(memory, class).is_some_and(|flags| flags & IS_CLASS != 0);
        let name = is_class.then(|| self.type_parts(memory, class)).flatten();
        let kind = name.map(|(name, _)| Kind::named(memory.c_text(name, &mut [0; LONGEST_NAME])));
        matches!(kind, Some(Kind::SqliteCursor | Kind::NativeDriver))
    }

    /// That of the class, or of the nearest base that has one.
    pub fn kind_of_class(&self, memory: &mut impl Memory, mut class: u64) -> Option<Kind> {
        for _ in 0..MOST_BASES {
            let (name, base) = self.type_parts(memory, class)?;
            let kind = Kind::named(memory.c_text(name, &mut [0; LONGEST_NAME]));
            if kind != Kind::Other || base == 0 {
                return Some(kind);
            }
            class = base;
        }
        Some(Kind::Other)
    }
}
