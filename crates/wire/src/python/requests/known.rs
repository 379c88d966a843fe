//! The functions whose frames tell what a thread or a task is a part of, as data. Each has a test on the real library.
//!
//! A path starts at a variable, or with `$` at the application's first argument. It goes on by `.attribute`, `[key]`,
//! `[index]`, and `>variable` of a generator. Of several paths to one fact, the first that leads to a text or a number counts.

use super::Fact::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is called once for a request, and returns at its end.
    Application,
    /// It calls the application, and goes through the body of a streamed response.
    Server,
    /// Each call runs one statement.
    Driver,
    /// It is a part of a statement's time, and no statement of its own.
    Database,
    /// It runs a job in a pool's thread.
    Pool,
    /// The thread in which a driver has its statements run by another.
    DriversThread,
    /// It runs beside the request's work, or waits for that.
    Aside,
    Other,
}

/// A text without a pointer to it, which the loader would have to relocate in every process that has the agent.
#[derive(Clone, Copy)]
struct Inline {
    length: u8,
    bytes: [u8; 47],
}

impl Inline {
    const EMPTY: Self = Self { length: 0, bytes: [0; _] };

    const fn new(text: &str) -> Self {
        let mut inline = Self { length: text.len() as u8, ..Self::EMPTY };
        inline.bytes.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
        inline
    }

    fn text(&'static self) -> &'static str {
        self.bytes.get(..self.length.into()).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }
}

pub struct Known {
    pub role: Role,
    file: Inline,
    functions: [Inline; 6],
    paths: [(Fact, Inline); 5],
}

impl Known {
    /// The end of its file's path.
    pub(super) fn file(&'static self) -> &'static str {
        self.file.text()
    }

    pub(super) fn functions_of_length(&'static self, length: u64) -> impl Iterator<Item = &'static str> {
        let functions = self.functions.iter().take_while(|it| it.length > 0);
        functions.filter(move |it| u64::from(it.length) == length).map(Inline::text)
    }

    pub(super) fn paths(&'static self) -> impl Iterator<Item = (Fact, &'static str)> {
        self.paths.iter().take_while(|(_, path)| path.length > 0).map(|(fact, path)| (*fact, path.text()))
    }

    pub(super) fn tells(&self, fact: Fact) -> bool {
        self.paths.iter().any(|(told, path)| *told == fact && path.length > 0)
    }
}

const fn row(role: Role, file: &str, functions: &[&str], paths: &[(Fact, &str)]) -> Known {
    let mut known = Known {
        role,
        file: Inline::new(file),
        functions: [Inline::EMPTY; _],
        paths: [(Method, Inline::EMPTY); _],
    };
    let mut index = 0;
    while index < functions.len() {
        known.functions[index] = Inline::new(functions[index]);
        index += 1;
    }
    index = 0;
    while index < paths.len() {
        known.paths[index] = (paths[index].0, Inline::new(paths[index].1));
        index += 1;
    }
    known
}

/// Where a backslash escapes a quote, and double quotes make a string.
pub(super) const MYSQL_FILE: &str = "pymysql/cursors.py";

/// The places of the rows for any function with the arguments of an application.
pub(super) const WSGI: usize = 0;
pub(super) const ASGI: usize = 1;

const QUERY: &[(Fact, &str)] = &[(Statement, "query")];
const OWN_QUERY: &[(Fact, &str)] = &[(Statement, "self._query")];
const PSYCOPG_QUERY: &[(Fact, &str)] =
    &[(Statement, "pgq.query"), (Statement, "query"), (Statement, "self._query.query")];
const ENVIRON: &[(Fact, &str)] = &[(Method, "environ[REQUEST_METHOD]"), (Path, "environ[PATH_INFO]")];
const OWN_ENVIRON: &[(Fact, &str)] =
    &[(Method, "self.environ[REQUEST_METHOD]"), (Path, "self.environ[PATH_INFO]")];
const DJANGO: &[(Fact, &str)] =
    &[(Route, "request.resolver_match.route"), (Method, "request.method"), (Path, "request.path_info")];

#[rustfmt::skip]
#[cfg_attr(panic = "abort", unsafe(link_section = ".known"))]
pub(super) static KNOWN: [Known; 44] = [
    row(Role::Application, "", &[], &[(Method, "$[REQUEST_METHOD]"), (Path, "$[PATH_INFO]")]),
    row(Role::Application, "", &[], &[
        (Method, "$[method]"), (Path, "$[path]"),
        (RouteEnd, "$[fastapi][effective_route_context].path"), (RouteEnd, "$[route].path"),
    ]),
    row(Role::Application, "celery/app/trace.py", &["build_tracer.<locals>.trace_task"], &[(Job, "name")]),

    row(Role::Application, "flask/app.py", &["Flask.wsgi_app"], &[
        (Route, "ctx.request.url_rule.rule"), (Route, "ctx._request.url_rule.rule"),
        (Method, "environ[REQUEST_METHOD]"), (Path, "environ[PATH_INFO]"),
    ]),
    row(Role::Application, "django/core/handlers/wsgi.py", &["WSGIHandler.__call__"], &[
        (Route, "request.resolver_match.route"), (Method, "environ[REQUEST_METHOD]"), (Path, "environ[PATH_INFO]"),
    ]),
    row(Role::Application, "django/core/handlers/asgi.py", &["ASGIHandler.handle"], &[
        (Route, "request.resolver_match.route"), (Method, "scope[method]"), (Path, "scope[path]"),
    ]),
    // Under ASGI these may be all that a task or a thread has of the request.
    row(Role::Other, "django/core/handlers/base.py", &[
        "BaseHandler.get_response_async", "BaseHandler._get_response_async", "BaseHandler._get_response",
    ], DJANGO),

    row(Role::Server, "gunicorn/workers/sync.py", &["SyncWorker.handle_request"], ENVIRON),
    row(Role::Server, "gunicorn/workers/gthread.py", &["ThreadWorker.handle_request"], ENVIRON),
    row(Role::Server, "gunicorn/workers/base_async.py", &["AsyncWorker.handle_request"], ENVIRON),
    row(Role::Server, "werkzeug/serving.py", &["WSGIRequestHandler.run_wsgi.<locals>.execute"], ENVIRON),
    row(Role::Server, "wsgiref/handlers.py", &["BaseHandler.finish_response"], OWN_ENVIRON),
    row(Role::Server, "_impl.py", &["RequestResponseCycle.run_asgi"], &[]),
    row(Role::Aside, "django/core/handlers/asgi.py", &["ASGIHandler.listen_for_disconnect"], &[]),
    row(Role::Aside, "asgiref/current_thread_executor.py", &["CurrentThreadExecutor.run_until_future"], &[]),
    row(Role::Aside, "starlette/responses.py", &["StreamingResponse.listen_for_disconnect"], &[]),

    row(Role::Pool, "concurrent/futures/thread.py", &["_WorkItem.run"], &[(Future, "self.future")]),
    row(Role::Pool, "asgiref/current_thread_executor.py", &["_WorkItem.run"], &[(Future, "self.future")]),
    row(Role::Pool, "anyio/_backends/_asyncio.py", &["WorkerThread.run", "WorkerThread._run_job"], &[(Future, "future")]),
    row(Role::DriversThread, "aiosqlite/core.py", &["Connection.run", "_connection_worker_thread"], &[]),

    row(Role::Driver, "psycopg/cursor.py", &["BaseCursor._execute_gen", "Cursor.executemany"], PSYCOPG_QUERY),
    row(Role::Driver, "psycopg/_cursor_base.py", &["BaseCursor._execute_gen"], PSYCOPG_QUERY),
    row(Role::Driver, "psycopg/cursor_async.py", &["AsyncCursor.executemany"], PSYCOPG_QUERY),
    // While the server works, that generator is suspended.
    row(Role::Database, "psycopg/connection.py", &["Connection.wait"], &[(Statement, "gen>pgq.query")]),
    row(Role::Database, "psycopg/connection_async.py", &["AsyncConnection.wait"], &[(Statement, "gen>pgq.query")]),
    row(Role::Database, "psycopg/connection.py", &["Connection.commit"], &[]),
    row(Role::Database, "psycopg/connection_async.py", &["AsyncConnection.commit"], &[]),
    row(Role::Driver, "asyncpg/connection.py", &[
        "Connection.execute", "Connection.executemany", "Connection.fetch", "Connection.fetchval", "Connection.fetchrow",
        "Connection.fetchmany",
    ], &[(Statement, "query"), (Statement, "command"), (Host, "self._addr[0]"), (Port, "self._addr[1]"), (Host, "self._addr")]),
    row(Role::Driver, "asyncpg/prepared_stmt.py", &["PreparedStatement.__do_execute"], &[
        (Statement, "self._query"), (Host, "self._connection._addr[0]"), (Port, "self._connection._addr[1]"),
        (Host, "self._connection._addr"),
    ]),
    row(Role::Database, "asyncpg/cursor.py", &["BaseCursor._bind_exec", "BaseCursor._exec"], OWN_QUERY),
    row(Role::Driver, MYSQL_FILE, &["Cursor.execute"], QUERY),
    row(Role::Database, "pymysql/connections.py", &["Connection.commit"], &[]),
    row(Role::Driver, "aiosqlite/core.py", &["Connection.execute", "Connection.executemany"], &[(Statement, "sql")]),
    row(Role::Driver, "aiosqlite/cursor.py", &["Cursor.execute", "Cursor.executemany"], &[(Statement, "sql")]),
    // These name the statements of any other driver too.
    row(Role::Database, "django/db/backends/utils.py", &["CursorWrapper._execute", "CursorWrapper._executemany"], &[(Statement, "sql")]),
    row(Role::Database, "sqlalchemy/engine/default.py", &["DefaultDialect.do_execute", "DefaultDialect.do_executemany"], &[(Statement, "statement")]),

    row(Role::Other, "django/template/base.py", &["Node.render_annotated"], &[(TemplateLine, "self.token.lineno"), (Template, "self.origin.name")]),

    // A task's socket is in no system call.
    row(Role::Other, "asyncio/streams.py", &["StreamReader._wait_for_data"], &[(Descriptor, "self._transport._sock_fd")]),
    row(Role::Other, "asyncio/selector_events.py", &["BaseSelectorEventLoop.sock_recv", "BaseSelectorEventLoop.sock_recv_into"], &[(Descriptor, "sock")]),
    row(Role::Other, "psycopg/waiting.py", &["wait_async", "wait_selector", "wait_select", "wait_poll"], &[(Descriptor, "fileno")]),
    row(Role::Other, "gevent/_socketcommon.py", &["SocketMixin.recv", "SocketMixin.recv_into"], &[(Descriptor, "self._sock")]),
    row(Role::Other, "redis/asyncio/connection.py", &["AbstractConnection.read_response"], &[(Host, "self.host"), (Port, "self.port"), (Host, "self.path")]),
    row(Role::Other, "httpcore/_async/http11.py", &["AsyncHTTP11Connection._receive_event"], &[(Host, "self._origin.host"), (Port, "self._origin.port")]),
    row(Role::Other, "aiohttp/client_reqrep.py", &["ClientResponse.start"], &[(Host, "connection._key[0]"), (Port, "connection._key[1]")]),
];
