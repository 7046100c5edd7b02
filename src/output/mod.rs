//! Where the trace goes.

mod background;

use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub use background::write_in_background;

#[derive(Clone, Debug)]
pub enum Destination {
    Stdout,
    Stderr,
    File(PathBuf),
}

impl Destination {
    /// By default a launched command has standard output to itself.
    pub fn new(path: Option<&Path>, launching: bool) -> Destination {
        match path {
            Some(path) if path != "-" => Destination::File(path.into()),
            None if launching => Destination::Stderr,
            _ => Destination::Stdout,
        }
    }

    pub fn is_terminal(&self) -> bool {
        match self {
            Destination::Stdout => io::stdout().is_terminal(),
            Destination::Stderr => io::stderr().is_terminal(),
            Destination::File(_) => false,
        }
    }

    pub fn is_same_file(&self, other: &Path) -> bool {
        let identity = |path: &Path| {
            fs::metadata(path)
                .ok()
                .filter(|file| file.is_file())
                .map(|file| (file.dev(), file.ino()))
        };
        matches!(self, Destination::File(path) if identity(path).is_some() && identity(path) == identity(other))
    }

    /// What the file holds stays until [`Output::clear`] or the first write, so a run that fails to
    /// start destroys nothing.
    pub fn open(&self) -> Result<Output> {
        let file = match self {
            Destination::Stdout => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Destination::Stderr => io::stderr().as_fd().try_clone_to_owned().map(File::from),
            // Opening /dev/stdout anew would empty a log that the shell appends to.
            Destination::File(path) if is_stream(path, io::stdout()) => {
                return Destination::Stdout.open();
            }
            Destination::File(path) if is_stream(path, io::stderr()) => {
                return Destination::Stderr.open();
            }
            Destination::File(path) => open_private(path),
        };
        let file = file.with_context(|| format!("cannot open {self}"))?;
        let stale = matches!(self, Destination::File(_))
            && file
                .metadata()
                .is_ok_and(|file| file.is_file() && file.len() > 0);
        let is_stream = !matches!(self, Destination::File(_));
        let shared_pipe = is_stream
            && file
                .metadata()
                .is_ok_and(|file| file.file_type().is_fifo() || file.file_type().is_socket());
        Ok(Output {
            file,
            stale,
            shared_pipe,
            name: self.to_string(),
        })
    }
}

fn is_stream(path: &Path, stream: impl AsFd) -> bool {
    let (Ok(file), Ok(stream)) = (fs::metadata(path), nix::sys::stat::fstat(stream)) else {
        return false;
    };
    !file.file_type().is_char_device() && (file.dev(), file.ino()) == (stream.st_dev, stream.st_ino)
}

/// A trace holds whatever the target read and wrote, so only the user who asked for it may read it.
fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    match options.clone().create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            options.create(true).open(path)
        }
        created => created.inspect(give_to_sudo_user),
    }
}

fn give_to_sudo_user(file: &File) {
    let id = |name: &str| std::env::var(name).ok()?.parse().ok();
    if nix::unistd::getuid().is_root() {
        // Where the filesystem refuses, the file stays root's.
        let _ = fchown(file, id("SUDO_UID"), id("SUDO_GID"));
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Destination::Stdout => f.write_str("standard output"),
            Destination::Stderr => f.write_str("standard error"),
            Destination::File(path) => path.display().fmt(f),
        }
    }
}

pub struct Output {
    file: File,
    stale: bool,
    /// Others may write to it too, and only a write of up to `PIPE_BUF` bytes stays in one piece.
    shared_pipe: bool,
    name: String,
}

impl Output {
    pub fn is_regular_file(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.is_file())
    }

    pub fn clear(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.stale) {
            self.file.set_len(0).map_err(|error| self.named(error))
        } else {
            Ok(())
        }
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(
            error.kind(),
            format!("cannot write to {}: {error}", self.name),
        )
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Write for Output {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        self.clear()?;
        if self.shared_pipe
            && let Some(end) = bytes
                .get(..libc::PIPE_BUF)
                .and_then(|front| front.iter().rposition(|&byte| byte == b'\n'))
        {
            bytes = &bytes[..=end];
        }
        loop {
            match self.file.write(bytes) {
                // The command shares the stream, and may have made it non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = poll(
                        &mut [PollFd::new(self.as_fd(), PollFlags::POLLOUT)],
                        PollTimeout::NONE,
                    );
                }
                result => return result.map_err(|error| self.named(error)),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.clear()
    }
}

/// Whether nobody reads `output` any more; a quiet trace would not find out by writing.
pub fn reader_has_gone(output: BorrowedFd) -> bool {
    let mut watched = [PollFd::new(output, PollFlags::empty())];
    poll(&mut watched, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}

pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
