//! The files that a call touches, by absolute path, and the patterns of `-P`.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use rtrace_beauty::{Call, Descriptor, Operand, When, operands};

/// Stands for the directories that a path too long to capture has lost from its start.
const UNKNOWN_START: &[u8] = b"/...";

/// Finds the paths of one call after another, without allocating.
#[derive(Default)]
pub struct Resolver {
    bytes: Vec<u8>,
    /// Each with the descriptor that gave it. One that is no file has an empty path.
    named: Vec<(Range<usize>, Option<i32>)>,
    /// What the call opened: its path argument with the symbolic links followed.
    opened: Option<Range<usize>>,
    /// For a caller in a chroot: the same files, by their paths outside it.
    real: Vec<Range<usize>>,
}

impl Resolver {
    pub fn resolve(&mut self, call: &Call) -> &Self {
        self.bytes.clear();
        self.named.clear();
        self.real.clear();
        let root = call.snapshot.root().and_then(path_of);
        let root_above = |when, fd| {
            root.as_deref()
                .filter(|_| !call.snapshot.is_outside_root(when, fd))
        };
        let mut has_path = false;
        operands(call, &mut |operand| {
            let start = self.bytes.len();
            let (fd, root) = match operand {
                // An empty path is missing; the working directory is not.
                Operand::Path { path: [], .. } if call.errno() == Some(libc::ENOENT as u16) => {
                    return;
                }
                Operand::Fd(fd) => {
                    self.bytes
                        .extend_from_slice(&file(call, When::Entry, fd).unwrap_or_default());
                    (Some(fd), root_above(When::Entry, fd))
                }
                Operand::Path { dirfd, path } => {
                    has_path = true;
                    let directory = file(call, When::Entry, dirfd);
                    join(directory.as_deref(), path, &mut self.bytes);
                    match path {
                        [b'/', ..] => (None, root.as_deref()),
                        _ => (None, root_above(When::Entry, dirfd)),
                    }
                }
            };
            if self.bytes.len() > start || fd >= Some(0) {
                self.named.push((start..self.bytes.len(), fd));
                self.add_real(root, start..self.bytes.len());
            }
        });
        let result = call.ret.and_then(|ret| i32::try_from(ret).ok());
        let result = result.filter(|&fd| has_path && fd >= 0);
        self.opened = result
            .and_then(|fd| file(call, When::Exit, fd))
            .map(|path| {
                self.bytes.extend_from_slice(&path);
                self.bytes.len() - path.len()..self.bytes.len()
            });
        if let (Some(opened), Some(fd)) = (self.opened.clone(), result) {
            self.add_real(root_above(When::Exit, fd), opened);
        }
        self
    }

    /// Adds the path at `inside` with `root` before it.
    fn add_real(&mut self, root: Option<&[u8]>, inside: Range<usize>) {
        let Some(root) = root.filter(|_| self.bytes[inside.clone()].starts_with(b"/")) else {
            return;
        };
        let start = self.bytes.len();
        self.bytes.extend_from_slice(root);
        if inside.len() > 1 {
            self.bytes.extend_from_within(inside);
        }
        self.real.push(start..self.bytes.len());
    }

    /// Every name under which the call's files are known.
    pub fn all(&self) -> impl Iterator<Item = &[u8]> {
        let ranges = self.named.iter().map(|named| &named.0).chain(&self.opened);
        ranges
            .chain(&self.real)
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

pub fn file<'a>(call: &Call<'a>, when: When, fd: i32) -> Option<Cow<'a, [u8]>> {
    path_of(call.snapshot.descriptor(when, fd)?)
}

fn path_of(descriptor: &Descriptor) -> Option<Cow<'_, [u8]>> {
    match descriptor {
        Descriptor::File(file) if file.cut => Some([UNKNOWN_START, &file.path].concat().into()),
        Descriptor::File(file) => Some(Cow::Borrowed(&file.path)),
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
        env::current_dir().context("cannot resolve a relative -P")?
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
