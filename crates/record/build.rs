//! Builds the agents, so that the library can embed them and every install is one self-contained file.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    for input in ["../agent", "../wire/src"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let target = env::var("TARGET").expect("cargo sets TARGET");
    let layout = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR"))
        .join("../agent/layout.ld");
    for (name, features) in
        [("sampling", ""), ("requests", "requests"), ("counting", "counting"), ("copies", "copies")]
    {
        let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"));
        cargo.args(["rustc", "--manifest-path", "../agent/Cargo.toml", "--profile", "agent", "--locked"]);
        cargo.args(["--features", features, "--target", &target, "--target-dir"]).arg(out.join("target"));
        // The agent links to nothing, so that one build loads under every libc, and binds its own symbols to itself.
        cargo.args(["--", "-Clink-args=-nostartfiles -Wl,-Bsymbolic -Wl,-z,norelro"]);
        cargo.arg(format!("-Clink-arg=-T{}", layout.display()));
        // The outer build's lints and instrumentation must not end up in other people's processes.
        for variable in ["RUSTC_WORKSPACE_WRAPPER", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"] {
            cargo.env_remove(variable);
        }
        cargo.env("CARGO_BUILD_BUILD_DIR", out.join("target"));
        assert!(cargo.status().expect("cargo should start").success(), "the {name} agent did not build");
        let built = out.join("target").join(&target).join("agent/libtare_agent.so");
        fs::copy(built, out.join(format!("{name}.so"))).expect("the agent should have been built");
    }
}
