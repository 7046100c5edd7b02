//! The direction of imports, which `docs/internals/architecture.md` explains.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// What any module may use: the crate `rtrace-trace`, and three small helpers that use nothing.
const COMMON: [&str; 7] = [
    "arch", "select", "timeline", "wire", "notice", "raw_fd", "worker",
];

/// Each module of `src/`, with all the others that it may use. Those stand above it, so there is no cycle.
const MAY_USE: [(&str, &[&str]); 12] = [
    ("notice", &[]),
    ("raw_fd", &[]),
    ("worker", &[]),
    ("explain", &[]),
    ("output", &[]),
    ("process", &[]),
    ("report", &["explain"]),
    ("capture", &["process"]),
    ("stacks", &["capture"]),
    ("why", &["capture", "explain"]),
    (
        "cli",
        &["capture", "output", "process", "report", "stacks", "why"],
    ),
    (
        "command",
        &[
            "capture", "cli", "output", "process", "report", "stacks", "why",
        ],
    ),
];

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| files_under(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The module of `src/` that each Rust file is in, and its code less its tests.
fn sources() -> Vec<(String, PathBuf, String)> {
    let root = repository().join("src");
    let source = |path: PathBuf| {
        let inside = path
            .strip_prefix(&root)
            .unwrap()
            .to_str()
            .unwrap()
            .strip_suffix(".rs")?;
        let module = inside.split('/').next()?.to_owned();
        if inside.contains("tests") || ["lib", "main"].contains(&inside) {
            return None;
        }
        let text = fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next()?.to_owned();
        Some((module, path, code))
    };
    files_under(&root).into_iter().filter_map(source).collect()
}

#[test]
fn each_module_uses_only_those_that_it_may() {
    let (import, word) = (
        Regex::new(r"crate::(\w+|\{[^;]*)").unwrap(),
        Regex::new(r"(?:^|[{,]\s*)([a-z_]+)").unwrap(),
    );
    let mut modules = BTreeSet::new();
    for (module, path, code) in sources() {
        let place = MAY_USE.iter().position(|(name, _)| *name == module);
        let place = place.unwrap_or_else(|| panic!("add {module} to MAY_USE"));
        let allowed = MAY_USE[place].1;
        assert!(
            allowed
                .iter()
                .all(|used| MAY_USE[..place].iter().any(|(name, _)| name == used))
        );
        for found in import.captures_iter(&code) {
            for used in word.captures_iter(&found[1]) {
                let used = &used[1];
                let is_allowed =
                    used == module || COMMON.contains(&used) || allowed.contains(&used);
                assert!(is_allowed, "{} uses {used}", path.display());
            }
        }
        // This would get round the check above.
        let depth = path
            .strip_prefix(repository().join("src"))
            .unwrap()
            .iter()
            .count()
            - usize::from(path.ends_with("mod.rs"));
        assert!(
            !code.contains(&"super::".repeat(depth)),
            "{} reaches the root by `super`",
            path.display()
        );
        modules.insert(module);
    }
    assert_eq!(modules.len(), MAY_USE.len());
}

#[test]
fn reports_and_the_library_crates_need_no_libbpf() {
    for (module, path, code) in sources() {
        let captures = ["capture", "stacks", "why"].contains(&&*module);
        assert!(
            captures || !code.contains("libbpf_rs"),
            "{}",
            path.display()
        );
    }
    let lock = fs::read_to_string(repository().join("Cargo.lock")).unwrap();
    let quoted = Regex::new(r#"(?m)^ "([\w-]+)"#).unwrap();
    let (mut reached, mut next) = (BTreeSet::new(), vec!["rtrace-trace".to_owned()]);
    while let Some(name) = next.pop() {
        let entries = lock
            .split("[[package]]\n")
            .filter(|entry| entry.starts_with(&format!("name = \"{name}\"")));
        let needed =
            entries.flat_map(|entry| quoted.captures_iter(entry).map(|found| found[1].to_owned()));
        next.extend(needed.filter(|needed| reached.insert(needed.clone())));
    }
    assert!(reached.contains("rtrace-beauty") && reached.contains("zstd-sys"));
    let needs_clang = |name: &&String| {
        ["libbpf", "bindgen", "clang"]
            .iter()
            .any(|part| name.contains(part))
    };
    assert_eq!(reached.iter().find(needs_clang), None);
}

/// The compiler checks each twin that is declared. This finds one that nobody has declared.
#[test]
fn every_struct_that_c_shares_is_held_to_its_twin() {
    let rust: String = sources().into_iter().map(|(.., code)| code).collect();
    let declaration = Regex::new(r"(?m)^struct (\w+) \{").unwrap();
    let mut count = 0;
    for header in [
        "wire.h",
        "events/records.h",
        "operations/records.h",
        "stacks/records.h",
        "wakers/records.h",
        "why/records.h",
    ] {
        let text = fs::read_to_string(repository().join("src/bpf").join(header)).unwrap();
        for found in declaration.captures_iter(&text) {
            let name = &found[1];
            let check =
                Regex::new(&format!(r"same_layout!\(\s*\w+ = {name}\b|\bc::{name}\b")).unwrap();
            assert!(
                check.is_match(&rust),
                "nothing holds struct {name} of {header} to its twin"
            );
            count += 1;
        }
    }
    assert!(count > 30);
}
