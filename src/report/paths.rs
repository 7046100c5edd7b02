//! The files that a call touches, by absolute path, and the patterns of `-P`.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use rtrace_beauty::{Call, Descriptor, Operand, When, operands};

/// Finds the paths of one call after another, without allocating.
#[derive(Default)]
pub struct Resolver {
    bytes: Vec<u8>,
    /// Each with the descriptor that gave it. One that is no file has an empty path.
    named: Vec<(Range<usize>, Option<i32>)>,
    /// What the call opened: its path argument with the symbolic links followed.
    opened: Option<Range<usize>>,
}

impl Resolver {
    pub fn resolve(&mut self, call: &Call) -> &Self {
        self.bytes.clear();
        self.named.clear();
        let mut has_path = false;
        operands(call, &mut |operand| {
            let start = self.bytes.len();
            let fd = match operand {
                Operand::Fd(fd) => {
                    self.bytes
                        .extend(file(call, When::Entry, fd).unwrap_or_default());
                    Some(fd)
                }
                Operand::Path { dirfd, path } => {
                    has_path = true;
                    join(file(call, When::Entry, dirfd), path, &mut self.bytes);
                    None
                }
            };
            if self.bytes.len() > start || fd >= Some(0) {
                self.named.push((start..self.bytes.len(), fd));
            }
        });
        let result = call.ret.and_then(|ret| i32::try_from(ret).ok());
        let result = result.filter(|&fd| has_path && fd >= 0);
        self.opened = result
            .and_then(|fd| file(call, When::Exit, fd))
            .map(|path| {
                self.bytes.extend(path);
                self.bytes.len() - path.len()..self.bytes.len()
            });
        self
    }

    /// Every name under which the call's files are known.
    pub fn all(&self) -> impl Iterator<Item = &[u8]> {
        let ranges = self.named.iter().map(|named| &named.0).chain(&self.opened);
        ranges
            .filter(|range| !range.is_empty())
            .map(|range| &self.bytes[range.clone()])
    }

    /// Each file under one name, the one that later reads and writes of it will have.
    pub fn each_once(&self) -> impl Iterator<Item = (&[u8], Option<i32>)> {
        self.named.iter().map(|(range, fd)| {
            (
                &self.bytes[self.opened.as_ref().unwrap_or(range).clone()],
                *fd,
            )
        })
    }
}

pub fn file<'a>(call: &Call<'a>, when: When, fd: i32) -> Option<&'a [u8]> {
    match call.snapshot.descriptor(when, fd)? {
        Descriptor::File(file) => Some(&file.path),
        _ => None,
    }
}

/// Appends `path` as seen from `directory`, with `.` and `..` resolved by name alone.
fn join(directory: Option<&[u8]>, path: &[u8], out: &mut Vec<u8>) {
    let directory = match directory {
        _ if path.starts_with(b"/") => &[],
        Some(directory) => directory,
        None => return out.extend(path),
    };
    let start = out.len();
    for name in [directory, path]
        .into_iter()
        .flat_map(|part| part.split(|&byte| byte == b'/'))
    {
        match name {
            b"" | b"." => {}
            b".." => {
                let parent = out[start..].iter().rposition(|&byte| byte == b'/');
                out.truncate(start + parent.unwrap_or(0));
            }
            _ => {
                out.push(b'/');
                out.extend(name);
            }
        }
    }
    if out.len() == start {
        out.push(b'/');
    }
}

/// Each matches what it names, and all that lies beneath that.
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
            paths.push(absolute(pattern.as_bytes())?);
            // Descriptors are known by their real paths.
            let real = fs::canonicalize(pattern).ok();
            let glob = pattern
                .to_str()
                .filter(|text| text.contains(['*', '?', '[', '{']));
            match (real, glob) {
                (Some(real), _) => paths.push(real.into_os_string().into_vec()),
                (None, Some(glob)) => add_glob(glob, &mut globs)?,
                (None, None) => {}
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

fn absolute(path: &[u8]) -> Result<Vec<u8>> {
    let directory = if path.starts_with(b"/") {
        None
    } else {
        Some(current_directory()?)
    };
    let mut joined = Vec::new();
    join(directory.as_deref(), path, &mut joined);
    Ok(joined)
}

fn current_directory() -> Result<Vec<u8>> {
    let directory = env::current_dir().context("cannot resolve a relative -P")?;
    Ok(directory.into_os_string().into_vec())
}

fn add_glob(pattern: &str, globs: &mut GlobSetBuilder) -> Result<()> {
    let trimmed = pattern.trim_end_matches('/');
    let anchored = if pattern.starts_with('/') {
        trimmed.to_owned()
    } else if pattern.starts_with('*') || !trimmed.contains('/') {
        format!("**/{trimmed}")
    } else {
        let directory = globset::escape(&String::from_utf8_lossy(&current_directory()?));
        let mut joined = Vec::new();
        join(Some(directory.as_bytes()), pattern.as_bytes(), &mut joined);
        String::from_utf8(joined)?
    };
    for glob in [format!("{anchored}/**"), anchored] {
        let glob = GlobBuilder::new(&glob).literal_separator(true).build();
        globs.add(glob.map_err(|error| anyhow!("bad pattern '{pattern}': {}", error.kind()))?);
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
    fn paths_are_joined_by_name() {
        for (directory, path, expected) in [
            (Some("/a/b"), "c//./d/", "/a/b/c/d"),
            (Some("/a/b"), "../../../c", "/c"),
            (Some("/a"), "/b/..", "/"),
            (None, "./c", "./c"),
        ] {
            let mut out = b"kept".to_vec();
            join(directory.map(str::as_bytes), path.as_bytes(), &mut out);
            assert_eq!(out, [b"kept", expected.as_bytes()].concat());
        }
    }

    #[test]
    fn a_pattern_matches_what_it_names_and_what_lies_beneath() {
        assert!(matches("/no/dir/", "/no/dir") && matches("/no/dir", "/no/dir/a/b"));
        assert!(!matches("/no/dir", "/no/directory") && !matches("/no/dir", "/no"));
        assert!(matches("/", "/any"));
        assert!(matches("*.conf", "/etc/ld.so.conf") && !matches("*.conf", "/etc/a.confx"));
        assert!(matches("/no/*", "/no/a/b") && !matches("/no/*.c", "/no/a/b.c"));
        assert!(matches("/no/**/*.c", "/no/a/b.c") && matches("*/.git/*", "/a/b/.git/HEAD"));
        let here = env::current_dir().unwrap();
        assert!(matches("./no/*.c", here.join("no/a.c").to_str().unwrap()));
        assert!(!matches("./no/*.c", "/elsewhere/no/a.c"));
    }
}
