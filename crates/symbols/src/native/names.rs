//! Symbols as their users know them.

use cpp_demangle::DemangleOptions;

/// A readable name for a symbol.
pub fn readable(symbol: &str) -> String {
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    if is_rust(symbol) {
        return without_suffixes(&format!("{:#}", rustc_demangle::demangle(symbol))).to_owned();
    }
    let symbol = without_suffixes(symbol);
    cpp(symbol).or_else(|| cython(symbol)).unwrap_or_else(|| c(symbol).to_owned())
}

/// C++ names share Rust's old scheme, but lack the hash at the end.
pub fn is_rust(symbol: &str) -> bool {
    rustc_demangle::try_demangle(symbol)
        .is_ok_and(|rust| symbol.starts_with("_R") || format!("{rust:#}") != rust.to_string())
}

/// Compilers and BOLT mark their copies and pieces of a function with suffixes such as `.cold` and `.isra.0`. In Zig's
/// and OCaml's names, other dots are the language's own.
fn without_suffixes(symbol: &str) -> &str {
    const SUFFIXES: &str = "cold warm isra part __part constprop lto_priv llvm localalias _omp_fn omp_outlined __uniq specialized \
        default resolver arch_ avx sse";
    let is_suffix = |rest: &str| {
        let word = rest.split('.').next().unwrap_or_default();
        let is_known = |known: &str| {
            word.strip_prefix(known)
                .is_some_and(|more| known.ends_with('_') || !more.starts_with(char::is_alphabetic))
        };
        word.starts_with(char::is_numeric) || rest.starts_with("org.0") || SUFFIXES.split(' ').any(is_known)
    };
    let mut dots = symbol.match_indices('.').map(|(at, _)| at).filter(|&at| at > 0);
    dots.find(|&at| symbol.starts_with("_Z") || is_suffix(&symbol[at + 1..]))
        .map_or(symbol, |at| &symbol[..at])
}

pub fn go(symbol: &str) -> String {
    symbol.strip_suffix(".abi0").unwrap_or(symbol).replace("%2e", ".")
}

/// numba's `_ZN8__main__6smoothB2v1B38c8tJ…` is `smooth`: the parts of the qualified name, and then tags that start
/// with `B`. The empty name is that of its wrapper for calls from Python.
pub fn numba(symbol: &str) -> Option<&str> {
    let (mut rest, mut name) = (symbol.split_once("_ZN")?.1, "");
    let is_wrapper = rest.starts_with("7cpython");
    while !rest.starts_with("B") {
        let after = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        (name, rest) = after.split_at_checked(rest[..rest.len() - after.len()].parse().ok()?)?;
    }
    let is_numbas = rest[1..].trim_start_matches(|letter: char| letter.is_ascii_digit()).starts_with('v');
    // The body of a parallel loop is named after an address.
    let name = if name.starts_with("__numba_parfor_gufunc") { "[parallel loop]" } else { name };
    is_numbas.then_some(if is_wrapper { "" } else { name })
}

/// Whether Cython made the function from its user's code.
pub fn is_translated(symbol: &str) -> bool {
    ["__pyx_pf_", "__pyx_pw_", "__pyx_f_", "__pyx_gb_", "__pyx_lambda_", "__pyx_pymod_exec_"]
        .iter()
        .any(|kind| symbol.contains(kind))
}

fn demangled(symbol: &str, options: DemangleOptions) -> Option<String> {
    let symbol = cpp_demangle::Symbol::new(symbol.strip_prefix("_Z").map(|_| symbol)?).ok()?;
    symbol.demangle_with_options(&options.no_return_type()).ok()
}

fn cpp(symbol: &str) -> Option<String> {
    let name = demangled(symbol, DemangleOptions::new().no_params())?;
    Some(cython(&name).unwrap_or(name))
}

/// A C++ function's name with its parameters.
pub fn signature(symbol: &str) -> Option<String> {
    demangled(without_suffixes(symbol), DemangleOptions::new())
}

/// `__pyx_pw_5numpy_6random_6mtrand_11RandomState_35choice` is `RandomState.choice`: each scope follows its
/// length, and a `def` function's name follows a serial number.
fn cython(symbol: &str) -> Option<String> {
    let (_, tail) = symbol.starts_with("__pyx_").then(|| symbol.rsplit_once("__pyx_"))??;
    let (kind, mut rest) = tail.split_once('_').filter(|(kind, _)| ["pw", "pf", "f", "gb"].contains(kind))?;
    let is_digit = |letter: char| letter.is_ascii_digit();
    let mut scope = None;
    loop {
        let name = rest.trim_start_matches(is_digit);
        let length = rest[..rest.len() - name.len()].parse().ok();
        let split = length
            .and_then(|length| name.split_at_checked(length))
            .and_then(|(scope, after)| Some((scope, after.strip_prefix('_')?)));
        match split.filter(|(_, after)| !after.is_empty() && (kind != "pw" || after.starts_with(is_digit))) {
            Some((next, after)) => (scope, rest) = (Some(next), after),
            None => {
                let class =
                    scope.filter(|scope| scope.trim_start_matches('_').starts_with(char::is_uppercase));
                return Some(class.map_or_else(|| name.to_owned(), |class| format!("{class}.{name}")));
            }
        }
    }
}

/// glibc has internal aliases, and a variant of each string function for each processor.
fn c(symbol: &str) -> &str {
    const STRING_FUNCTIONS: [&str; 4] = ["__mem", "__str", "__stp", "__wmem"];
    const PROCESSORS: [&str; 5] = ["_avx", "_evex", "_sse", "_ssse", "_erms"];
    let symbol = symbol.strip_prefix("__GI_").unwrap_or(symbol);
    let variant = PROCESSORS.iter().filter_map(|processor| symbol.find(processor)).min();
    match variant.filter(|_| STRING_FUNCTIONS.iter().any(|start| symbol.starts_with(start))) {
        Some(end) => &symbol[2..end],
        None => symbol.strip_prefix("__libc_").filter(|name| !name.starts_with("start")).unwrap_or(symbol),
    }
}

/// What to call a function in an extension or a library, or `None` if it is Cython's or NumPy's glue.
pub fn in_library(name: &str, is_numpy: bool) -> Option<&str> {
    const NUMPY_GLUE: [&str; 6] = [
        "dispatcher_vectorcall",
        "ufunc_generic_",
        "PyUFunc_",
        "try_trivial_",
        "execute_ufunc_",
        "generic_wrapped_",
    ];
    if name.starts_with("__Pyx_") || is_numpy && NUMPY_GLUE.iter().any(|start| name.starts_with(start)) {
        return None;
    }
    Some(name.strip_prefix("array_").filter(|_| is_numpy).unwrap_or(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_users_know_them() {
        for (symbol, name) in [
            ("__pyx_pw_5numpy_6random_6mtrand_11RandomState_35choice", "RandomState.choice"),
            ("__pyx_pf_5numpy_6random_6mtrand_11RandomState_34choice.isra.0", "RandomState.choice"),
            ("__pyx_pw_3pkg_3mod_3get_value", "get_value"),
            ("__pyx_f_5numpy_6random_7_common_kahan_sum", "kahan_sum"),
            ("__pyx_fuse_1__pyx_pw_6pandas_5_libs_5algos_9rank_1d", "rank_1d"),
            ("_ZN5image6Filter5applyERKSt6vectorIfSaIfEE", "image::Filter::apply"),
            ("_ZN5image4blurEv.cold", "image::blur"),
            ("_ZN5image4blur17h0123456789abcdefE", "image::blur"),
            ("_ZN5image4blur17h0123456789abcdefE.llvm.123", "image::blur"),
            ("__memmove_avx_unaligned_erms", "memmove"),
            ("__GI___libc_malloc", "malloc"),
            ("clock_nanosleep@GLIBC_2.2.5", "clock_nanosleep"),
            ("blur.constprop.0.isra.0", "blur"),
            ("_PyEval_EvalFrameDefault.warm", "_PyEval_EvalFrameDefault"),
            ("gc_collect_main.org.0", "gc_collect_main"),
            ("_ZN5image4blur17h0123456789abcdefE.warm", "image::blur"),
            ("_ZN5image4blur17h0123456789abcdefE.cold.0", "image::blur"),
            ("net.org.lookup", "net.org.lookup"),
            ("mem.partition", "mem.partition"),
            ("main", "main"),
            ("i", "i"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }

    #[test]
    fn numbas_symbols_read_as_their_functions() {
        for (symbol, name) in [
            ("_ZN8__main__6smoothB2v1B8c8tJTIeFEx", Some("smooth")),
            ("__ufunc__._ZN3app4math3vecB3v14B8c8tJTIeFEd", Some("vec")),
            ("_ZN7cpython8__main__6smoothB2v1B8c8tJTIeFEx", Some("")),
            ("_ZN5image4nameB5cxx11Ev", None),
        ] {
            assert_eq!(numba(symbol), name);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_symbol_makes_a_panic(symbol in "(__pyx_p[wf]_|__mem|_ZN|)[0-9_a-zé.B]{0,24}") {
            proptest::prop_assert!(readable(&symbol).len() < 1000);
            proptest::prop_assert!(numba(&symbol).is_none_or(|name| symbol.contains(name)));
        }
    }
}
