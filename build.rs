//! Compiles each `src/bpf/NAME.bpf.c` and generates its skeleton, `NAME.skel.rs`.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs};

use libbpf_cargo::SkeletonBuilder;

const SOURCES: &str = "src/bpf";
const FLAGS: [&str; 4] = ["-Wall", "-Wextra", "-Werror", "-mcpu=v3"];

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), String> {
    println!("cargo::rerun-if-changed={SOURCES}");
    println!("cargo::rerun-if-env-changed=CLANG");
    let clang = env::var("CLANG").unwrap_or_else(|_| "clang".into());
    if Command::new(&clang).arg("--version").output().is_err() {
        return Err(format!(
            "rtrace needs clang 14 or later to compile its BPF programs, and cannot run '{clang}'.\n\
             Install it (Debian: apt-get install clang; Fedora: dnf install clang), or name it in CLANG."
        ));
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    for entry in fs::read_dir(SOURCES).map_err(|error| format!("{SOURCES}: {error}"))? {
        let source = entry.map_err(|error| format!("{SOURCES}: {error}"))?.path();
        let Some(name) = source
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".bpf.c"))
        else {
            continue;
        };
        SkeletonBuilder::new()
            .source(&source)
            .obj(out.join(format!("{name}.bpf.o")))
            .clang(&clang)
            .clang_args(FLAGS)
            .reference_obj(true)
            .build_and_generate(out.join(format!("{name}.skel.rs")))
            .map_err(|error| format!("{}: {error:#}", source.display()))?;
    }
    Ok(())
}
