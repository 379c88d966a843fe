//! Where code comes from, told by its path and its name.

use std::path::Path;

use rustc_hash::FxHashSet;
use tare_core::model::Home;

/// Where Cargo unpacks crates.
const REGISTRY: &str = "/registry/src/";

/// Of a Python file, or of code without one. `<string>` is taken for generated: the caller knows of `python -c`.
pub fn of_python(file: &str) -> Home {
    const TYPED_IN: [&str; 9] = [
        "<stdin",
        "<python-input",
        "<console>",
        "<input>",
        "<ipython-input-",
        "<cell",
        "<timed ",
        "<doctest ",
        "<pyshell#",
    ];
    let path = Path::new(file);
    match Home::of_python_file(file) {
        Home::Program if TYPED_IN.iter().any(|start| file.starts_with(start)) => Home::Program,
        Home::Program if file.starts_with('<') || is_inductors(path) => Home::Generated,
        Home::Program if is_installed_script(path) && is_launcher(path) => Home::Generated,
        Home::Program if is_installed_script(path) => {
            Home::Package(path.file_stem().unwrap_or_default().to_string_lossy().into_owned())
        }
        home => home,
    }
}

/// `torch.compile` names each file that it writes for a hash, in a folder named for the hash's start. The cache may lie anywhere.
pub fn is_inductors(path: &Path) -> bool {
    const KEY_LETTERS: usize = 52;
    let Some(key) = path.file_name().and_then(|name| name.to_str()?.split('.').next()) else { return false };
    key.len() == KEY_LETTERS
        && key.bytes().all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit())
        && path.parent().is_some_and(|folder| folder.ends_with(&key[1..3]))
}

fn is_installed_script(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with("sbin"))
        && (is_installed(path) && !path.starts_with("/usr/local") || is_launcher(path))
}

/// The few lines that an installer writes to call a package's entry point.
fn is_launcher(script: &Path) -> bool {
    const LONGEST_BYTES: u64 = 1200;
    let is_short = script.metadata().is_ok_and(|found| found.is_file() && found.len() <= LONGEST_BYTES);
    is_short
        && crate::foreign::open(script).and_then(|file| std::io::read_to_string(file).ok()).is_some_and(
            |text| {
                text.contains("sys.argv[0] = ") && text.contains("sys.exit(") && !text.contains("def main")
            },
        )
}

/// Whether a package manager put the file there: in the system's folders, or in those of an environment.
pub fn is_installed(path: &Path) -> bool {
    const SYSTEM: [&str; 16] = [
        "/bin",
        "/sbin",
        "/lib",
        "/lib64",
        "/usr/bin",
        "/usr/sbin",
        "/usr/lib",
        "/usr/lib64",
        "/usr/libexec",
        "/usr/include",
        "/usr/local/bin",
        "/usr/local/sbin",
        "/usr/local/lib",
        "/usr/local/include",
        "/nix/store",
        "/snap",
    ];
    const PARTS: [&str; 8] =
        ["bin", "sbin", "lib", "lib64", "libexec", "include", "go", "x86_64-conda-linux-gnu"];
    const TOOLS: [&str; 4] = ["rustup/toolchains/", "/.cargo/bin/", "/.nvm/versions/", "/Cellar/"];
    // A project may be its own virtual environment, so only the environment's usual parts count.
    let is_part_of_environment = |folder: &Path| {
        PARTS.iter().any(|part| folder.ends_with(part))
            && ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.with_file_name(mark).exists())
    };
    SYSTEM.iter().any(|folder| path.starts_with(folder))
        || TOOLS.iter().any(|folder| path.to_string_lossy().contains(folder))
        || path.is_absolute() && path.ancestors().skip(1).any(is_part_of_environment)
}

/// Of a native source file that is not the program's own.
pub fn of_source(file: &str) -> Option<Home> {
    const STANDARD_ROOTS: [&str; 2] = ["/rustc/", "/rust/deps/"];
    const STANDARD_FOLDERS: [&str; 7] = [
        "/include/python3",
        "/include/c++/",
        "/c++/v1/",
        "/rustlib/src/",
        "/lib/gcc/",
        "/lib/clang/",
        "/libstdc++-v3/",
    ];
    if STANDARD_ROOTS.iter().any(|root| file.starts_with(root))
        || STANDARD_FOLDERS.iter().any(|folder| file.contains(folder))
    {
        return Some(Home::Standard);
    }
    dependency(file)
        .map(Home::Package)
        .or_else(|| Home::package_of(file))
        .or_else(|| is_installed(Path::new(file)).then_some(Home::System))
}

/// The crate, module or project in whose download the file lies.
fn dependency(file: &str) -> Option<String> {
    let after = |mark: &str| file.rsplit_once(mark).map(|(_, rest)| rest);
    let folder = |mark: &str, index: usize| after(mark)?.split('/').nth(index);
    let checkout = || Some(folder("/git/checkouts/", 0)?.rsplit_once('-')?.0);
    // Go's `-trimpath` leaves a module's path and version.
    let module = || {
        let inside = after("/pkg/mod/").unwrap_or(file);
        Some(inside.split_once("@v").filter(|_| !inside.starts_with('/'))?.0)
    };
    let npm = || {
        let inside = after("/node_modules/")?;
        inside.get(..inside.match_indices('/').nth(usize::from(inside.starts_with('@')))?.0)
    };
    let in_cargo = folder(REGISTRY, 1).and_then(without_version).or_else(checkout);
    let other = || module().or_else(|| folder("/_deps/", 0)?.strip_suffix("-src")).or_else(npm);
    in_cargo.map(|name| name.replace('-', "_")).or_else(|| other().map(str::to_owned))
}

/// `sha-1-0.10.0-rc.1` is a version of the crate `sha-1`.
fn without_version(folder: &str) -> Option<&str> {
    Some(folder.split_once('.')?.0.rsplit_once('-')?.0)
}

/// The downloaded crates in a Rust program without line information, whose panic messages still name their files.
pub fn crates_in(constants: &[u8]) -> FxHashSet<String> {
    const LONGEST_FOLDERS: usize = 160;
    let name = |at: usize| {
        let path = String::from_utf8_lossy(&constants[at..constants.len().min(at + LONGEST_FOLDERS)]);
        Some(without_version(path.get(REGISTRY.len()..)?.split('/').nth(1)?)?.replace('-', "_"))
    };
    memchr::memmem::find_iter(constants, REGISTRY).filter_map(name).collect()
}

/// The crate or the outermost namespace of a function's name.
pub fn namespace(name: &str) -> &str {
    // A trait's method on a type without a path, such as a slice, is known by the trait.
    let owner =
        name.split_once(" as ").filter(|(kind, _)| !kind.contains("::")).map_or(name, |(_, rest)| rest);
    let owner = owner.trim_start_matches(['<', '&']);
    let owner = owner.strip_prefix("mut ").or(owner.strip_prefix("dyn ")).unwrap_or(owner);
    owner.split_once("::").map_or("", |(first, _)| first)
}

/// For C, C++ and Rust without line information.
pub fn is_standard_name(name: &str) -> bool {
    name == "_start"
        || name.starts_with("__rust")
        || ["std", "core", "alloc", "hashbrown", "__gnu_cxx"].contains(&namespace(name))
}

pub fn is_standard_go(name: &str) -> bool {
    const PACKAGES: &str = "archive bufio bytes cmp compress container context crypto database debug embed encoding errors \
        expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect regexp \
        runtime slices sort strconv strings sync syscall testing text time unicode unique unsafe vendor weak";
    let first = name.split(['/', '.']).next().unwrap_or_default();
    // A first element with a dot, as in `go.uber.org/zap`, is a host.
    let is_hosted = name.split(['[', '(']).next().and_then(|path| path.split_once('/'));
    !is_hosted.is_some_and(|(host, _)| host.contains('.')) && PACKAGES.split(' ').any(|name| name == first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn package(name: &str) -> Option<Home> {
        Some(Home::Package(name.to_owned()))
    }

    #[test]
    fn sources_are_known_by_their_folders() {
        for (file, home) in [
            ("/h/.cargo/registry/src/index-1949cf/rayon-core-1.13.0/src/lib.rs", package("rayon_core")),
            ("/h/.cargo/registry/src/index-1949cf/sha-1-0.10.0-rc.1/src/lib.rs", package("sha_1")),
            ("/h/.cargo/git/checkouts/serde-json-5d1f/a1b2c3/src/de.rs", package("serde_json")),
            ("/h/go/pkg/mod/example.org/a/b@v1.2.0/b.go", package("example.org/a/b")),
            ("example.org/a/b@v1.2.0/b.go", package("example.org/a/b")),
            ("/p/build/_deps/fmt-src/src/format.cc", package("fmt")),
            ("/p/node_modules/a/node_modules/@b/c/index.js", package("@b/c")),
            ("/v/lib/python3.12/site-packages/pybind11/include/cast.h", package("pybind11")),
            ("/rustc/0123/library/core/src/slice/mod.rs", Some(Home::Standard)),
            ("/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/map", Some(Home::Standard)),
            ("/usr/include/eigen3/Eigen/Core", Some(Home::System)),
            ("/usr/src/app/main.c", None),
            ("/h/me@very/registry/src/main.rs", None),
        ] {
            assert_eq!(of_source(file), home, "{file}");
        }
    }

    #[test]
    fn inductors_files_are_generated() {
        let key = "cq7xk2mzv4t6hj3w5nrb2dyfa6le4ugoc3ips7vx2kq5mzt4hjwn";
        assert_eq!(of_python(&format!("/cache/q7/{key}.py")), Home::Generated);
        assert_eq!(of_python(&format!("/cache/app/{key}.py")), Home::Program);
    }

    #[test]
    fn standard_libraries_are_known_by_name() {
        let names =
            ["std::sort<int*>", "<[T] as core::fmt::Debug>::fmt", "<app::A as core::ops::Drop>::drop"];
        assert_eq!(names.map(is_standard_name), [true, true, false]);
        let names =
            ["runtime.mallocgc", "net/http.(*conn).serve", "main.work", "go.uber.org/zap.New", "app/io.F"];
        assert_eq!(names.map(is_standard_go), [true, true, false, false, false]);
    }
}
