//! Where the trace goes.

mod background;
mod file_id;
mod private_file;
mod whole_lines;

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub use background::write_in_background;
pub use file_id::FileId;
pub use private_file::PRIVATE_MODE;
use whole_lines::WholeLines;

#[derive(Clone, Debug)]
pub enum Destination {
    Stdout,
    Stderr,
    File(PathBuf),
    /// As strace opens it: emptied at once unless it `appends`, and with the usual permissions.
    PlainFile {
        path: PathBuf,
        appends: bool,
    },
    /// The input of this shell command.
    Command(OsString),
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
            Destination::File(_) | Destination::PlainFile { .. } | Destination::Command(_) => false,
        }
    }

    /// For a terminal: a function that asks how many columns it has, if it says.
    pub fn terminal_width(&self) -> Option<fn() -> Option<usize>> {
        fn width_of(stream: impl AsFd) -> Option<usize> {
            terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into())
        }
        self.is_terminal().then_some(match self {
            Destination::Stdout => || width_of(io::stdout()),
            _ => || width_of(io::stderr()),
        })
    }

    /// The regular file that is already there, if any.
    pub fn existing_file(&self) -> Option<FileId> {
        match self {
            Destination::Stdout => FileId::of_stream(io::stdout()),
            Destination::Stderr => FileId::of_stream(io::stderr()),
            Destination::File(path) | Destination::PlainFile { path, .. } => FileId::at(path),
            Destination::Command(_) => None,
        }
    }

    /// What the file holds stays until [`Output::clear`] or the first write, so a run that fails to
    /// start destroys nothing.
    pub fn open(&self) -> Result<Output> {
        let mut reader = None;
        let file = match self {
            Destination::Stdout => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Destination::Stderr => io::stderr().as_fd().try_clone_to_owned().map(File::from),
            // Opening /dev/stdout anew would empty a log that the shell appends to.
            Destination::File(path) | Destination::PlainFile { path, .. }
                if is_stream(path, io::stdout()) =>
            {
                return Destination::Stdout.open();
            }
            Destination::File(path) | Destination::PlainFile { path, .. }
                if is_stream(path, io::stderr()) =>
            {
                return Destination::Stderr.open();
            }
            Destination::File(path) => private_file::open(path),
            Destination::PlainFile { path, appends } => Ok(open_plain_file(path, *appends)?),
            Destination::Command(command) => io::pipe().and_then(|(input, output)| {
                reader = Some(
                    Command::new("/bin/sh")
                        .arg("-c")
                        .arg(command)
                        .stdin(input)
                        .spawn()?,
                );
                Ok(OwnedFd::from(output).into())
            }),
        };
        let file = file.with_context(|| format!("cannot open {self}"))?;
        let stale = matches!(self, Destination::File(_))
            && file
                .metadata()
                .is_ok_and(|file| file.is_file() && file.len() > 0);
        Ok(Output {
            whole_lines: WholeLines::for_file(&file),
            file,
            stale,
            reader,
            name: self.to_string(),
        })
    }
}

fn open_plain_file(path: &Path, appends: bool) -> Result<File> {
    let mut how = File::options();
    how.create(true)
        .write(true)
        .append(appends)
        .truncate(!appends);
    how.open(path).map_err(|error| {
        let cause = Errno::from_raw(error.raw_os_error().unwrap_or(0)).desc();
        anyhow!("Can't fopen '{}': {cause}", path.display())
    })
}

fn is_stream(path: &Path, stream: impl AsFd) -> bool {
    let (Ok(file), Ok(stream)) = (fs::metadata(path), nix::sys::stat::fstat(stream)) else {
        return false;
    };
    !file.file_type().is_char_device() && (file.dev(), file.ino()) == (stream.st_dev, stream.st_ino)
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Destination::Stdout => f.write_str("standard output"),
            Destination::Stderr => f.write_str("standard error"),
            Destination::File(path) | Destination::PlainFile { path, .. } => path.display().fmt(f),
            Destination::Command(command) => write!(f, "|{}", command.display()),
        }
    }
}

pub struct Output {
    file: File,
    stale: bool,
    /// The shell of a [`Destination::Command`].
    reader: Option<Child>,
    /// Only for a pipe or a socket, where the command's writes could land inside a line.
    whole_lines: Option<WholeLines>,
    name: String,
}

impl Output {
    /// The caller should wait for it, once the output is closed.
    pub fn take_reader(&mut self) -> Option<Child> {
        self.reader.take()
    }

    /// Another way to the same open file, which never empties it.
    pub fn duplicate(&self) -> io::Result<Output> {
        Ok(Output {
            file: self.file.try_clone()?,
            stale: false,
            reader: None,
            whole_lines: WholeLines::for_file(&self.file),
            name: self.name.clone(),
        })
    }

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
        if let Some(whole_lines) = &mut self.whole_lines {
            bytes = whole_lines.next_write(self.file.as_fd(), bytes);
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

/// Some shells join a pipeline with sockets.
pub fn is_pipe(output: BorrowedFd) -> bool {
    nix::sys::stat::fstat(output)
        .is_ok_and(|file| matches!(file.st_mode & libc::S_IFMT, libc::S_IFIFO | libc::S_IFSOCK))
}
