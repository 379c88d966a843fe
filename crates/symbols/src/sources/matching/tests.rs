//! Holds the matching to what real interpreters compile.

use std::path::Path;
use std::process::Command;

use tare_wire::python::Text;

use super::*;

/// Prints each file's text with its code objects. The argument is a text, or else names modules of the standard library.
const COMPILE: &str = "import importlib.util, json, math, sys, types
def flat(value):
    if isinstance(value, tuple): return [part for item in value for part in flat(item)]
    if isinstance(value, int): return [abs(value) % 2**64]
    if isinstance(value, float): return [abs(value)] * math.isfinite(value)
    return [value.encode(errors='replace').decode()] if isinstance(value, str) else []
def walk(code):
    variables = code.co_varnames + code.co_cellvars + code.co_freevars
    yield code.co_qualname, code.co_firstlineno, [*code.co_linetable], [*code.co_code], code.co_names, variables, flat(code.co_consts)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType): yield from walk(inner)
texts = [sys.argv[1]] if '\\n' in sys.argv[1] else [open(importlib.util.find_spec(name).origin).read() for name in sys.argv[1].split()]
print(json.dumps([sys.version_info.minor, [(text, [*walk(compile(text, 'm', 'exec'))]) for text in texts]]))";

type Compiled = (String, u32, Vec<u8>, Vec<u8>, Vec<String>, Vec<String>, Vec<serde_json::Value>);

/// With each interpreter that `scripts/install-tools` installed, and the one on the path.
fn compiled(what: &str) -> Vec<(Source, Vec<(Code, Contents)>)> {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.test-env");
    let installed =
        (11..=15).map(|minor| tools.join(format!("3.{minor}/bin/python"))).filter(|path| path.exists());
    let compile = |python| {
        let output = Command::new(python).args(["-c", COMPILE, what]).output().unwrap();
        let (minor_version, files): (u8, Vec<(String, Vec<Compiled>)>) =
            serde_json::from_slice(&output.stdout).unwrap();
        let constant = |value: serde_json::Value| match (value.as_u64(), value.as_f64()) {
            (Some(number), _) => Constant::Integer(number),
            (_, Some(number)) => Constant::Float(number),
            _ => Constant::Text(value.as_str().unwrap().to_owned()),
        };
        let code = move |(name, first_line, table, instructions, names, variables, constants): Compiled| {
            let name = Text { width: 1, data: name.as_bytes() };
            let constants = constants.into_iter().map(constant).collect();
            (
                Code::new(first_line, name, name, &table),
                Contents { minor_version, instructions, names, variables, constants },
            )
        };
        files
            .into_iter()
            .map(move |(text, codes)| (Source::new(text.as_bytes()), codes.into_iter().map(code).collect()))
    };
    installed.chain(["python3".into()]).flat_map(compile).collect()
}

#[test]
fn real_modules_are_the_source_of_all_their_code() {
    let mut checked = 0;
    for (source, codes) in compiled("dataclasses asyncio.tasks") {
        for (code, contents) in &codes {
            let holds = resembles(&source, code) && is_source(&source, code, Some(contents));
            assert!(holds, "{} in 3.{}", code.name, contents.minor_version);
            checked += 1;
        }
    }
    assert!(checked > 100);
}

#[test]
fn an_edit_is_seen_however_small() {
    const TEXT: &str = "def work(rows, limit):
    total = sum(range(100_000)) + 10**7
    for row in rows:
        if row.size < limit: total += min(row.cost * 0.5, 7)
    log('done', total)
    return total
";
    let edits = [
        ("def", "\ndef"),
        ("work", "play"),
        ("sum", "max"),
        ("100_000", "200_000"),
        ("10**7", "10**8"),
        (") + ", ") - "),
        ("size", "rank"),
        ("<", ">"),
        ("+=", "-="),
        ("0.5", "0.6"),
        (", 7", ", 8"),
        ("done", "over"),
        ("total)", "total).flush()"),
        ("return total", "return total + 1"),
    ];
    for (_, codes) in compiled(TEXT) {
        let (code, contents) = &codes[1];
        let holds = |text: &str| is_source(&Source::new(text.as_bytes()), code, Some(contents));
        assert!(
            holds(&TEXT.replace("rows:", "rows:  # all").replace('\n', "\r\n"))
                && holds(&format!("{TEXT}more = 1\n"))
        );
        let unseen: Vec<_> = edits.iter().filter(|(old, new)| holds(&TEXT.replacen(old, new, 1))).collect();
        assert_eq!(unseen, Vec::<&(&str, &str)>::new(), "3.{}", contents.minor_version);
    }
}
