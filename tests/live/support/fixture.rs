//! C programs for tests to trace, compiled once and then found by their content.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::compiler::build;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The program built from `tests/fixtures/NAME.c`.
pub fn fixture(name: &str) -> PathBuf {
    let source = repository().join(format!("tests/fixtures/{name}.c"));
    compile(&source, &["-O1", "-Wall", "-Werror", "-pthread"])
}

/// Builds `source` with gcc. The program is named after the source, and so is its task.
///
/// A guest finds what the host has built, and builds the rest itself, slowly. An arm64 guest on
/// x86-64 has the host's cross compilers build for it.
pub fn compile(source: &Path, flags: &[&str]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (std::env::consts::ARCH, flags).hash(&mut hasher);
    hash_with_includes(source, &mut hasher);
    let relative = Path::new(&format!("rtrace-fixtures/{:016x}", hasher.finish()))
        .join(source.file_stem().unwrap());
    let places = [env!("CARGO_TARGET_TMPDIR").into(), std::env::temp_dir()]
        .map(|cache: PathBuf| cache.join(&relative));
    if let Some(built) = places.iter().find(|place| place.exists()) {
        return built.clone();
    }

    let (program, draft) = places
        .iter()
        .find_map(|place| {
            let directory = place.parent()?;
            fs::create_dir_all(directory).ok()?;
            Some((place, tempfile::tempdir_in(directory).ok()?))
        })
        .expect("nowhere to build fixtures");
    let built = build(source, flags, draft.path());
    // Another test may be running its own copy by now, which must not be replaced.
    let _ = fs::hard_link(built, program);
    program.clone()
}

fn hash_with_includes(source: &Path, hasher: &mut DefaultHasher) {
    let text = fs::read_to_string(source).unwrap_or_else(|e| panic!("{}: {e}", source.display()));
    text.hash(hasher);
    for line in text.lines() {
        if let Some((header, _)) = line
            .strip_prefix("#include \"")
            .and_then(|r| r.split_once('"'))
        {
            hash_with_includes(&source.with_file_name(header), hasher);
        }
    }
}
