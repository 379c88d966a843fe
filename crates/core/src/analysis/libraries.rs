//! The libraries that tare knows by name. To add one, add a row.

use self::Sign::*;
use crate::model::{Function, Home};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Every program and every other library calls it.
    System,
    /// A package that is shown under the line that called it, and not by its own lines.
    Runtime,
    /// A pool that polls for work, and runs code which lies in another binary.
    OpenMp,
    /// A pool that polls for work before it sleeps.
    Polling,
    /// Ranks wait for each other in it, and spin meanwhile.
    Communication,
    /// It compiles nameless kernels, which the function that calls them names well enough.
    Kernels,
    /// It runs tasks that tare cannot follow.
    Tasks,
    /// It switches between greenlets in an event loop.
    Hub,
    /// It compiles or matches regular expressions.
    Regex,
    /// Its calls take whole arrays or many rows, at little more than the cost of one element.
    Batches,
    /// It hands requests on to the application, so whatever called it is on the stack of them all.
    Dispatch,
    /// A web server or framework, whose lines say less about a request than an application's do.
    Framework,
    /// A database's driver, or a layer above one.
    Database,
    /// It loads related rows one by one, unless it is told otherwise.
    Orm,
    /// It lends connections or threads, and makes callers wait when all are taken.
    Pool,
}

/// What shows that a function belongs to a library.
#[derive(Clone, Copy)]
enum Sign {
    FileStart(&'static str),
    FilePart(&'static str),
    PathPart(&'static str),
    NameStart(&'static str),
    Package(&'static str),
    /// A package with its parts, such as `rayon` and `rayon_core`.
    Family(&'static str),
    /// Packages by their folders, which still tell once billing has made one the user's.
    Installed(&'static [&'static str]),
    /// A module of Python's standard library, by a part of its path; and a built-in, by the start of its name.
    Standard(&'static str),
    BuiltIn(&'static str),
}

pub struct Library {
    pub name: &'static str,
    kind: Kind,
    signs: &'static [Sign],
    /// What stops its threads from spinning, or a call from blocking its hub.
    pub remedy: Option<&'static str>,
}

const fn row(name: &'static str, kind: Kind, signs: &'static [Sign]) -> Library {
    Library { name, kind, signs, remedy: None }
}

#[rustfmt::skip]
const LIBRARIES: &[Library] = &[
    row("libc", Kind::System, &[FileStart("libc."), FileStart("libc-"), FileStart("libpthread"), FileStart("ld-")]),
    row("libm", Kind::System, &[FileStart("libm."), FileStart("libm-")]),
    row("GCC's runtime", Kind::System, &[FileStart("libstdc++"), FileStart("libgcc_s")]),
    row("CPython", Kind::System, &[FileStart("libpython")]),
    row("vDSO", Kind::System, &[FilePart("vdso")]),

    row("NumPy", Kind::Runtime, &[Family("numpy")]),
    row("tare", Kind::Runtime, &[Family("tare")]),
    row("Rayon", Kind::Runtime, &[Family("rayon")]),
    row("Crossbeam", Kind::Runtime, &[Family("crossbeam")]),

    row("OpenBLAS", Kind::Polling, &[FilePart("openblas")])
        .stopped_by("Set OPENBLAS_NUM_THREADS=1 if the matrices are small"),
    row("OpenMP", Kind::OpenMp, &[FileStart("libgomp")])
        .stopped_by("Set OMP_WAIT_POLICY=passive, or a lower OMP_NUM_THREADS"),
    row("OpenMP", Kind::OpenMp, &[FileStart("libomp"), FileStart("libiomp")])
        .stopped_by("Set KMP_BLOCKTIME=0, or a lower OMP_NUM_THREADS"),
    row("ONNX Runtime", Kind::Polling, &[FilePart("onnxruntime")])
        .stopped_by("Set the option session.intra_op.allow_spinning to 0"),
    row("TBB", Kind::Polling, &[FilePart("libtbb")]),

    row("MPI", Kind::Communication, &[NameStart("MPI_"), NameStart("PMPI_"), PathPart("/libmpi")]),
    row("Open MPI", Kind::Communication, &[NameStart("ompi_"), NameStart("opal_"), PathPart("/libopen-pal")]),
    row("PMIx", Kind::Communication, &[NameStart("PMIx_"), PathPart("/libpmix")]),
    row("mpi4py", Kind::Communication, &[PathPart("/mpi4py/MPI.")]),
    row("NCCL", Kind::Communication, &[NameStart("nccl"), PathPart("/libnccl")]),
    row("Gloo", Kind::Communication, &[NameStart("gloo::")]),
    row("torch.distributed", Kind::Communication, &[NameStart("c10d::"), PathPart("/distributed_c10d.py")]),

    row("PyTorch", Kind::Kernels, &[PathPart("/libtorch")]),
    row("oneDNN", Kind::Kernels, &[PathPart("/libdnnl")]),
    row("MKL", Kind::Kernels, &[PathPart("/libmkl")]),

    row("tokio", Kind::Tasks, &[Package("tokio")]),
    row("trio", Kind::Tasks, &[Package("trio")]),

    row("gevent", Kind::Hub, &[Package("gevent")])
        .stopped_by("call gevent.monkey.patch_all() first, or use the hub's threadpool"),
    row("eventlet", Kind::Hub, &[Package("eventlet")])
        .stopped_by("call eventlet.monkey_patch() first, or use eventlet.tpool"),

    row("re", Kind::Regex, &[Standard("/re/"), BuiltIn("Pattern.")]),
    row("regex", Kind::Regex, &[Family("regex")]),
    row("std::regex", Kind::Regex, &[NameStart("std::__detail::_Executor<"), NameStart("std::__detail::_Compiler<")]),
    row("POSIX", Kind::Regex, &[NameStart("regexec"), NameStart("regcomp")]),

    row("NumPy", Kind::Batches, &[Family("numpy")]),
    row("SciPy", Kind::Batches, &[Family("scipy")]),
    row("pandas", Kind::Batches, &[Family("pandas")]),
    row("Polars", Kind::Batches, &[Package("polars")]),
    row("PyTorch", Kind::Batches, &[Package("torch")]),
    row("DuckDB", Kind::Batches, &[Package("duckdb"), Package("_duckdb")]),

    row("gunicorn", Kind::Dispatch, &[PathPart("/gunicorn/workers/")]),
    row("uvicorn", Kind::Dispatch, &[PathPart("/uvicorn/server.py"), NameStart("RequestResponseCycle.run_asgi")]),
    row("socketserver", Kind::Dispatch, &[NameStart("BaseServer.finish_request")]),
    row("asyncio", Kind::Dispatch, &[NameStart("BaseEventLoop._run_once")]),
    row("Django", Kind::Dispatch, &[PathPart("/django/core/handlers/base.py"), PathPart("/django/core/handlers/exception.py")]),
    row("Flask", Kind::Dispatch, &[NameStart("Flask.wsgi_app")]),
    row("Starlette", Kind::Dispatch, &[PathPart("/starlette/middleware/exceptions.py")]),
    row("Celery", Kind::Dispatch, &[PathPart("/celery/app/trace.py")]),

    row("WSGI", Kind::Framework, &[Installed(&["django", "rest_framework", "flask", "werkzeug", "gunicorn", "gevent"])]),
    row("ASGI", Kind::Framework, &[Installed(&["fastapi", "starlette", "uvicorn", "asgiref", "anyio"])]),
    row("Celery", Kind::Framework, &[Installed(&["celery", "billiard"])]),

    row("drivers", Kind::Database, &[Installed(&["psycopg", "psycopg2", "psycopg_pool", "asyncpg", "pymysql", "aiosqlite"])]),
    row("ORMs", Kind::Database, &[Installed(&["sqlalchemy"]), PathPart("/django/db/")]),
    row("Django", Kind::Orm, &[PathPart("/django/db/models/")]),
    row("SQLAlchemy", Kind::Orm, &[PathPart("/sqlalchemy/orm/")]),

    row("SQLAlchemy", Kind::Pool, &[PathPart("/sqlalchemy/util/queue.py")]),
    row("psycopg", Kind::Pool, &[Installed(&["psycopg_pool"])]),
    row("asyncpg", Kind::Pool, &[NameStart("Pool._acquire")]),
    row("Redis", Kind::Pool, &[NameStart("BlockingConnectionPool.get_connection")]),
    row("urllib3", Kind::Pool, &[NameStart("HTTPConnectionPool._get_conn")]),
    row("HTTPX", Kind::Pool, &[NameStart("PoolRequest.wait_for_connection"), NameStart("AsyncPoolRequest.wait_for_connection")]),
    row("AnyIO", Kind::Pool, &[NameStart("CapacityLimiter.acquire")]),
];

impl Library {
    const fn stopped_by(self, remedy: &'static str) -> Self {
        Self { remedy: Some(remedy), ..self }
    }
}

impl Sign {
    fn marks(self, function: &Function) -> bool {
        let package = if let Home::Package(name) = &function.home { name.as_str() } else { "" };
        match self {
            FileStart(start) => function.file_name().is_some_and(|name| name.starts_with(start)),
            FilePart(part) => function.file_name().is_some_and(|name| name.contains(part)),
            PathPart(part) => function.file.as_ref().is_some_and(|path| path.contains(part)),
            NameStart(start) => function.name.starts_with(start),
            Standard(part) => function.home == Home::Standard && PathPart(part).marks(function),
            BuiltIn(start) => function.is_built_in() && function.name.starts_with(start),
            Installed(names) => {
                let home = function.file.as_deref().and_then(Home::package_of);
                matches!(home, Some(Home::Package(name)) if names.contains(&&*name))
            }
            Package(name) => package == name,
            Family(name) => package.split('_').next() == Some(name),
        }
    }
}

impl Kind {
    /// The library of this kind that a function belongs to.
    pub fn library_of(self, function: &Function) -> Option<&'static Library> {
        let mut rows = LIBRARIES.iter().filter(|library| library.kind == self);
        rows.find(|library| library.signs.iter().any(|sign| sign.marks(function)))
    }

    pub fn has(self, function: &Function) -> bool {
        self.library_of(function).is_some()
    }
}

/// The name of a function's pool, and what stops its spinning. With debug information, only a folder may name the pool.
pub fn remedy_for_spinning(function: &Function) -> Option<(&'static str, &'static str)> {
    let path = function.file.as_deref()?;
    let is_in_path = |sign: &Sign| matches!(sign, FileStart(word) | FilePart(word) if path.contains(word));
    let mut named = LIBRARIES.iter().filter(|library| library.signs.iter().any(is_in_path));
    named.find_map(|library| Some((library.name, library.remedy?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(name: &str, file: &str) -> Function {
        let home = Home::package_of(file).unwrap_or_default();
        Function { name: name.into(), file: Some(file.into()), home, ..Function::default() }
    }

    #[test]
    fn libraries_are_told_from_what_only_resembles_them() {
        for (kind, name, file, library) in [
            (Kind::System, "read", "/usr/lib/libc.so.6", Some("libc")),
            (Kind::System, "MD5", "/usr/lib/libcrypto.so.3", None),
            (Kind::System, "MPI_Send", "/usr/lib/libmpi.so.40", None),
            (Kind::Communication, "f", "/usr/lib/libmpi.so.40", Some("MPI")),
            (Kind::Communication, "ncclAllReduce", "/src/train", Some("NCCL")),
            (Kind::Runtime, "dot", "/env/site-packages/numpy/core.py", Some("NumPy")),
            (Kind::Runtime, "fit", "/env/site-packages/numpyro/infer.py", None),
            (Kind::Polling, "f", "/env/numpy.libs/libscipy_openblas64_.so", Some("OpenBLAS")),
            (Kind::Polling, "main", "/src/openblas/bench.c", None),
            (Kind::Tasks, "run", "/env/site-packages/trio/_run.py", Some("trio")),
            (Kind::Tasks, "run", "/env/site-packages/trio_util/run.py", None),
        ] {
            assert_eq!(kind.library_of(&function(name, file)).map(|it| it.name), library, "{file}");
        }
    }

    #[test]
    fn a_pool_with_debug_information_still_has_its_remedy() {
        let pool = |file| remedy_for_spinning(&function("do_spin", file)).map(|(pool, _)| pool);
        assert_eq!(pool("/src/libgomp/config/linux/wait.h"), Some("OpenMP"));
        assert_eq!(pool("/usr/lib/libtbb.so.12"), None);
    }
}
