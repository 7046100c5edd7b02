//! The files that a call touches, by absolute path.

use std::borrow::Cow;
use std::ops::Range;

use rtrace_beauty::abi::Call;
use rtrace_beauty::{Descriptor, Operand, When, operands};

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
pub fn join(directory: Option<&[u8]>, path: &[u8], out: &mut Vec<u8>) {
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

#[cfg(test)]
mod tests {
    use super::join;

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
}
