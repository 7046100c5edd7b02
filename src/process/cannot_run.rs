//! Why a command cannot be executed. The kernel gives the same error for a missing program as for
//! its missing interpreter, so the file is looked into.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use object::elf::{FileHeader32, FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};

/// How much of a `#!` line the kernel reads.
const FIRST_LINE: u64 = 256;
/// An interpreter may be a script itself, and the kernel gives up at about this depth.
const DEEPEST_NESTING: usize = 6;

#[derive(Debug, thiserror::Error)]
#[error("cannot run '{}': {cause}", .name.display())]
pub struct CannotRun {
    name: PathBuf,
    errno: Errno,
    cause: String,
}

impl CannotRun {
    /// For a command that the search for it turned down.
    pub(super) fn at_search(name: &OsStr, errno: Errno) -> CannotRun {
        let cause = match errno {
            Errno::ENOENT => "command not found",
            _ => errno.desc(),
        };
        CannotRun {
            name: name.into(),
            errno,
            cause: cause.into(),
        }
    }

    /// For a program that was found, and that `execve` refused.
    pub(super) fn at_exec(path: &Path, errno: Errno) -> CannotRun {
        CannotRun {
            name: path.into(),
            errno,
            cause: fault_of_interpreter(path, errno).unwrap_or_else(|| errno.desc().into()),
        }
    }

    pub fn status(&self) -> u8 {
        status_for(self.errno)
    }
}

/// The exit status that a shell would give.
pub(super) fn status_for(errno: Errno) -> u8 {
    if errno == Errno::ENOENT { 127 } else { 126 }
}

pub(super) fn runnable(path: &Path) -> Result<(), Errno> {
    access(path, AccessFlags::X_OK)?;
    if path.is_dir() {
        Err(Errno::EISDIR)
    } else {
        Ok(())
    }
}

/// Follows the interpreters of `program` to the one that explains `errno`, if there is one.
fn fault_of_interpreter(program: &Path, errno: Errno) -> Option<String> {
    let mut current = program.to_owned();
    for _ in 0..DEEPEST_NESTING {
        // Opening a FIFO would block.
        let file = File::open(current.is_file().then_some(&current)?).ok()?;
        let (role, next) = match script_interpreter(&file) {
            Some(interpreter) => ("#! interpreter", interpreter),
            None => ("ELF loader", elf_loader(file)?),
        };
        let Err(fault) = runnable(&next) else {
            current = next;
            continue;
        };
        let subject = if current == program {
            format!("its {role} '{}'", next.display())
        } else {
            format!("the {role} '{}' of '{}'", next.display(), current.display())
        };
        return match (fault, errno) {
            (Errno::ENOENT, Errno::ENOENT) if next.as_os_str().as_bytes().ends_with(b"\r") => {
                Some(format!(
                    "{subject} is missing, because the script has Windows (CRLF) line endings; convert it with dos2unix"
                ))
            }
            (Errno::ENOENT, Errno::ENOENT) => Some(format!("{subject} is missing")),
            _ if fault == errno || (fault, errno) == (Errno::EISDIR, Errno::EACCES) => {
                Some(format!("{subject} cannot run: {}", fault.desc()))
            }
            _ => None,
        };
    }
    None
}

fn script_interpreter(file: &File) -> Option<PathBuf> {
    let mut start = Vec::new();
    file.take(FIRST_LINE).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&b| b == b'\n').next()?;
    line.split(|byte| b" \t\0".contains(byte))
        .find(|word| !word.is_empty())
        .map(|word| OsStr::from_bytes(word).into())
}

fn elf_loader(file: File) -> Option<PathBuf> {
    let data = ReadCache::new(file);
    loader_in::<FileHeader64<Endianness>>(&data)
        .or_else(|| loader_in::<FileHeader32<Endianness>>(&data))
}

fn loader_in<Header: FileHeader>(data: &ReadCache<File>) -> Option<PathBuf> {
    let header = Header::parse(data).ok()?;
    let endian = header.endian().ok()?;
    // The kernel has the same two limits, and they keep a damaged file from costing much.
    if usize::from(header.e_phnum(endian)) * size_of::<Header::ProgramHeader>() > 64 << 10 {
        return None;
    }
    let segments = header.program_headers(endian, data).ok()?;
    let segment = segments
        .iter()
        .find(|segment| segment.p_type(endian) == PT_INTERP)
        .filter(|segment| segment.p_filesz(endian).into() <= libc::PATH_MAX as u64)?;
    Some(OsStr::from_bytes(segment.interpreter(endian, data).ok()??).into())
}
