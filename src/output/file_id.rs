//! What stays the same of a regular file under all its names.

use std::os::fd::AsFd;
use std::path::Path;

use nix::sys::stat::{FileStat, fstat, stat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    /// `None` unless `path` leads to a regular file.
    pub fn at(path: &Path) -> Option<FileId> {
        FileId::of(stat(path).ok()?)
    }

    pub fn of_stream(stream: impl AsFd) -> Option<FileId> {
        FileId::of(fstat(stream).ok()?)
    }

    fn of(file: FileStat) -> Option<FileId> {
        (file.st_mode & libc::S_IFMT == libc::S_IFREG).then_some(FileId {
            device: file.st_dev,
            inode: file.st_ino,
        })
    }
}
