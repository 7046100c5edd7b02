//! Turns a Linux source tree into the files of `beauty/src/generated`. See README.md.

mod abi;
mod c_text;
mod compiler;
mod constants;
mod definitions;
mod errno;
#[cfg(test)]
mod installed_headers;
mod manifest;
mod render;
mod syscalls;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::compiler::Compiler;

const USAGE: &str = "usage: rtrace-gen [--check] LINUX_SRC [FAMILY...]";
const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tables");
const OUTPUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../beauty/src/generated");
const WITHOUT_MANIFEST: [&str; 2] = ["errno", "syscalls"];

fn main() -> Result<()> {
    let mut args: Vec<String> = std::env::args().skip(1).collect();
    let check = args.extract_if(.., |arg| arg == "--check").count() > 0;
    let (linux, chosen) = args.split_first().context(USAGE)?;
    let linux = PathBuf::from(linux);
    ensure!(
        linux.join("include/uapi").is_dir(),
        "{} is not a Linux source tree\n{USAGE}",
        linux.display()
    );

    let all = modules()?;
    if let Some(unknown) = chosen.iter().find(|name| !all.contains(name)) {
        bail!("no family '{unknown}'; there are: {}", all.join(", "));
    }
    let compiler = Compiler::new(&linux)?;
    let mut files = vec![("mod", render::index(&all, &table_paths(&all)?))];
    for name in if chosen.is_empty() { &all } else { chosen } {
        let text = generate(name, &linux, &compiler).with_context(|| format!("family {name}"))?;
        files.push((name, text));
    }

    let mut stale = Vec::new();
    for (name, text) in files {
        let path = Path::new(OUTPUT).join(format!("{name}.rs"));
        if fs::read_to_string(&path).is_ok_and(|old| old == text) {
            continue;
        }
        if check {
            stale.push(name);
        } else {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    ensure!(stale.is_empty(), "out of date: {}", stale.join(", "));
    Ok(())
}

/// Every generated module, sorted: one for each manifest, and two that have none.
fn modules() -> Result<Vec<String>> {
    let mut names = Vec::from(WITHOUT_MANIFEST.map(String::from));
    for entry in fs::read_dir(MANIFESTS).with_context(|| format!("cannot list {MANIFESTS}"))? {
        let file = entry?.file_name();
        names.extend(file.to_string_lossy().strip_suffix(".txt").map(From::from));
    }
    names.sort();
    Ok(names)
}

fn table_paths(modules: &[String]) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for family in modules
        .iter()
        .filter(|name| !WITHOUT_MANIFEST.contains(&name.as_str()))
    {
        let tables = read_manifest(family)?.into_iter();
        paths.extend(tables.map(|table| format!("{family}::{}", table.name)));
    }
    Ok(paths)
}

fn generate(module: &str, linux: &Path, compiler: &Compiler) -> Result<String> {
    match module {
        "errno" => Ok(render::errors(&errno::all(compiler)?)),
        "syscalls" => Ok(render::signatures(&syscalls::all(linux)?)),
        family => {
            let tables = read_manifest(family)?;
            let computed = constants::evaluate(&tables, compiler)?;
            for (table, entries) in tables.iter().zip(&computed) {
                constants::check_words(table, entries)?;
            }
            Ok(render::tables(family, &tables, &computed))
        }
    }
}

fn read_manifest(family: &str) -> Result<Vec<manifest::Table>> {
    manifest::parse(&c_text::read(
        &Path::new(MANIFESTS).join(format!("{family}.txt")),
    )?)
}
