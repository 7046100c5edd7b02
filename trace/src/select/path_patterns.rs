//! The patterns of `-P`, and of `path=` in a rule of `--inject`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::paths::join;

/// Each matches what it names, and all that lies beneath that.
#[derive(Clone, Debug)]
pub struct Patterns {
    paths: Vec<Vec<u8>>,
    globs: GlobSet,
}

impl Patterns {
    /// `None` if there are none.
    pub fn new(typed: &[OsString]) -> Result<Option<Patterns>> {
        let (mut paths, mut globs) = (Vec::new(), GlobSetBuilder::new());
        for pattern in typed {
            ensure!(!pattern.is_empty(), "the path given to -P is empty");
            let (text, typed) = (pattern.to_string_lossy(), Path::new(pattern));
            let is_glob = text.contains(['*', '?', '[', '{']) && !typed.exists();
            if is_glob && (text.starts_with('*') || !text.trim_end_matches('/').contains('/')) {
                add_glob(&text, b"**", typed, &mut globs)?;
            }
            for (directory, rest) in anchors(typed)? {
                paths.push(joined(&directory, rest));
                if is_glob {
                    let directory = globset::escape(&String::from_utf8_lossy(&directory));
                    add_glob(&text, directory.as_bytes(), rest, &mut globs)?;
                }
            }
        }
        let globs = globs.build()?;
        Ok((!paths.is_empty()).then_some(Patterns { paths, globs }))
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        let holds = |top: &Vec<u8>| match path.strip_prefix(top.as_slice()) {
            Some([] | [b'/', ..]) => true,
            Some(_) => top == b"/",
            None => false,
        };
        self.paths.iter().any(holds)
            || (!self.globs.is_empty() && self.globs.is_match(Path::new(OsStr::from_bytes(path))))
    }
}

/// Ways to spell `path` as a directory and a rest: as it was typed and, since descriptors are known
/// by their real paths, with the links followed in as much of it as exists.
fn anchors(path: &Path) -> Result<Vec<(Vec<u8>, &Path)>> {
    let here = if path.is_absolute() {
        "/".into()
    } else {
        env::current_dir().context("cannot resolve a relative path")?
    };
    let real = path.ancestors().find_map(|start| {
        Some((
            fs::canonicalize(start).ok()?,
            path.strip_prefix(start).ok()?,
        ))
    });
    let anchors = [(here, path)].into_iter().chain(real);
    Ok(anchors
        .map(|(directory, rest)| (directory.into_os_string().into_vec(), rest))
        .collect())
}

fn joined(directory: &[u8], rest: &Path) -> Vec<u8> {
    let mut path = Vec::new();
    join(Some(directory), rest.as_os_str().as_bytes(), &mut path);
    path
}

fn add_glob(typed: &str, directory: &[u8], rest: &Path, globs: &mut GlobSetBuilder) -> Result<()> {
    let top = String::from_utf8_lossy(&joined(directory, rest)).into_owned();
    for glob in [format!("{top}/**"), top] {
        let glob = GlobBuilder::new(&glob).literal_separator(true).build();
        globs.add(glob.map_err(|error| anyhow!("bad pattern '{typed}': {}", error.kind()))?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, path: &str) -> bool {
        let patterns = Patterns::new(&[pattern.into()]).unwrap().unwrap();
        patterns.matches(path.as_bytes())
    }

    #[test]
    fn a_pattern_matches_what_it_names_and_what_lies_beneath() {
        assert!(matches("/no/dir/", "/no/dir") && matches("/no/dir", "/no/dir/a/b"));
        assert!(!matches("/no/dir", "/no/directory") && !matches("/no/dir", "/no"));
        assert!(matches("/", "/any"));
        assert!(matches("*.conf", "/etc/ld.so.conf") && !matches("*.conf", "/etc/a.confx"));
        assert!(matches("/no/*", "/no/a/b") && !matches("/no/*.c", "/no/a/b.c"));
        assert!(matches("/no/**/*.c", "/no/a/b.c") && matches("*/.git/*", "/a/b/.git/HEAD"));
        assert!(matches("*.c", "/a.c"));
        let here = env::current_dir().unwrap();
        assert!(matches("./no/*.c", here.join("no/a.c").to_str().unwrap()));
        assert!(!matches("./no/*.c", "/elsewhere/no/a.c"));
    }

    #[test]
    fn links_are_followed_in_the_part_of_a_pattern_that_exists() {
        let directory = tempfile::tempdir().unwrap();
        let link = directory.path().join("link");
        std::os::unix::fs::symlink("/proc", &link).unwrap();
        for rest in ["", "/later", "/l*r"] {
            assert!(matches(&format!("{}{rest}", link.display()), "/proc/later"));
        }
    }
}
