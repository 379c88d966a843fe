//! Where Python code comes from when PyInstaller has bundled it, and left only its place in a package for a file name.

use std::path::Path;

use tare_core::model::Home;

/// Those of `sys.stdlib_module_names` that are written in Python, in any supported version.
const STANDARD: &str = "abc aifc annotationlib antigravity argparse ast asynchat asyncio asyncore base64 bdb bisect bz2 cProfile \
    calendar cgi cgitb chunk cmd code codecs codeop collections colorsys compileall compression concurrent \
    configparser contextlib contextvars copy copyreg crypt csv ctypes curses dataclasses datetime dbm \
    decimal difflib dis distutils doctest email encodings ensurepip enum filecmp fileinput fnmatch fractions \
    ftplib functools genericpath getopt getpass gettext glob graphlib gzip hashlib heapq hmac html http \
    idlelib imaplib imghdr imp importlib inspect io ipaddress json keyword lib2to3 linecache locale logging \
    lzma mailbox mailcap mimetypes modulefinder multiprocessing netrc nntplib ntpath nturl2path numbers \
    opcode operator optparse os pathlib pdb pickle pickletools pipes pkgutil platform plistlib poplib \
    posixpath pprint profile profiling pstats pty py_compile pyclbr pydoc pydoc_data queue quopri random re \
    reprlib rlcompleter runpy sched secrets selectors shelve shlex shutil signal site smtpd smtplib sndhdr \
    socket socketserver sqlite3 sre_compile sre_constants sre_parse ssl stat statistics string stringprep \
    struct subprocess sunau symtable sysconfig tabnanny tarfile telnetlib tempfile textwrap this threading \
    timeit tkinter token tokenize tomllib trace traceback tracemalloc tty turtle turtledemo types typing \
    unittest urllib uu uuid venv warnings wave weakref webbrowser wsgiref xdrlib xml xmlrpc zipapp zipfile \
    zipimport zoneinfo";

/// `None` unless the name is relative and leads nowhere. The scripts at the top are the program's; nothing tells its
/// packages from those that it uses.
pub fn home(name: &str, path: &str) -> Option<Home> {
    let module = name
        .strip_suffix(".py")
        .filter(|_| !name.starts_with(['/', '.', '<']) && !Path::new(path).exists())?;
    let top = module.split('/').next()?;
    match top {
        _ if top.starts_with("pyimod0") || top.starts_with("pyi_rth") || top == "pyiboot01_bootstrap" => {
            Some(Home::Package("PyInstaller".to_owned()))
        }
        _ if top == module && top.starts_with('_') && top != "__main__" => Some(Home::Standard),
        _ if STANDARD.split(' ').any(|standard| standard == top) => Some(Home::Standard),
        _ => (top != module).then(|| Home::Package(top.to_owned())),
    }
}
