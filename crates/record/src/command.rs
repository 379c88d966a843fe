//! What a process's command line says of it.

use crate::text;

/// A fork inherits a title that was written over the command, with zeros for the rest of its room.
pub fn words(command: &[u8]) -> Vec<String> {
    let mut words: Vec<_> =
        command.strip_suffix(b"\0").unwrap_or(command).split(|&byte| byte == 0).map(text).collect();
    if (words[0].contains(' ') || words.len() > 4) && words[1..].iter().all(String::is_empty) {
        words.truncate(1);
    }
    words
}

/// What an interpreter was asked to run.
#[derive(Debug, PartialEq, Eq)]
pub enum PythonTarget<'a> {
    Program(&'a str),
    Module(&'a str),
}

/// The text after `-c` or `-m`, if the command has one before any script.
pub fn python_target(command: &[String]) -> Option<PythonTarget<'_>> {
    let mut words = command.iter().skip(1);
    loop {
        let options = words.next()?.strip_prefix('-').filter(|options| !options.is_empty())?;
        let Some(at) = options.find(['c', 'm', 'W', 'X']).filter(|_| !options.starts_with('-')) else {
            continue;
        };
        let value = match &options[at + 1..] {
            "" => words.next()?,
            joined => joined,
        };
        match options.as_bytes()[at] {
            b'c' => return Some(PythonTarget::Program(value)),
            b'm' => return Some(PythonTarget::Module(value)),
            _ => {}
        }
    }
}

pub const WORKER: &str = "worker";
pub const RESOURCE_TRACKER: &str = "resource tracker";
pub const FORK_SERVER: &str = "fork server";

/// The role of a Python process that a library started with a command of its own making.
pub fn helper_role(command: &[String]) -> Option<&'static str> {
    const MARKS: [(&str, &str); 6] = [
        (".resource_tracker import main", RESOURCE_TRACKER),
        ("multiprocessing.forkserver import main", FORK_SERVER),
        (".spawn import spawn_main", WORKER),
        ("loky.backend.popen_loky_posix", WORKER),
        // pytest-xdist's, through execnet.
        ("exec(eval(sys.stdin.readline()))", WORKER),
        ("multiprocess.forkserver import main", FORK_SERVER),
    ];
    let (PythonTarget::Program(text) | PythonTarget::Module(text)) = python_target(command)?;
    MARKS.iter().find(|(mark, _)| text.contains(mark) && !text.contains('\n')).map(|&(_, role)| role)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_is_found_behind_other_options() {
        for (line, target) in [
            ("python -c f()", Some(PythonTarget::Program("f()"))),
            ("python -X dev -Wignore::mod -uc f() -m", Some(PythonTarget::Program("f()"))),
            ("python -Bmhttp.server", Some(PythonTarget::Module("http.server"))),
            ("python -u job.py -c 3", None),
            ("python - -c 3", None),
            ("python -c", None),
        ] {
            let command: Vec<_> = line.split(' ').map(str::to_owned).collect();
            assert_eq!(python_target(&command), target, "{line}");
        }
    }
}
