//! Opens the file that `-o` or `--record` names.
//!
//! A trace holds whatever the target read and wrote, so only the user who asked for it may read a
//! new one. Under sudo that user gets the file, but only if `O_EXCL` proves that rtrace made it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::fcntl::{self, OFlag, readlinkat};
use nix::sys::stat::{Mode, fstat};
use nix::unistd::{geteuid, getuid};

pub const PRIVATE_MODE: u32 = 0o600;
/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

pub fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    // If the command appends to the same file, neither then overwrites the other's lines.
    options.append(true).mode(PRIVATE_MODE);
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        match options.clone().create_new(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created.inspect(give_to_sudo_user),
        }
        // `O_EXCL` follows no link, not even to a file that is yet to be made.
        match target_of_dangling_link(&path)? {
            Some(target) => path = target,
            None => break,
        }
    }
    options.create(true).open(path)
}

/// `None` leaves `path` to the kernel: it is no dangling link, or the file needs no other owner.
fn target_of_dangling_link(path: &Path) -> io::Result<Option<PathBuf>> {
    let dangles = fs::metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound);
    let Some(user) = sudo_id("SUDO_UID").filter(|_| dangles) else {
        return Ok(None);
    };
    // The descriptor makes sure that the owner and the target are those of one link.
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let link = fcntl::open(path, flags, Mode::empty())?;
    let owner = fstat(&link)?.st_uid;
    // Following it by hand would get around the kernel's `fs.protected_symlinks`.
    if owner != geteuid().as_raw() && owner != user {
        return Err(io::Error::other(
            "it is another user's link to a file that does not exist",
        ));
    }
    Ok(Some(path.with_file_name(readlinkat(&link, "")?)))
}

fn sudo_id(name: &str) -> Option<u32> {
    let id = std::env::var(name).ok()?.parse().ok();
    id.filter(|_| getuid().is_root())
}

fn give_to_sudo_user(file: &File) {
    // Where the filesystem refuses, the file stays root's.
    let _ = fchown(file, sudo_id("SUDO_UID"), sudo_id("SUDO_GID"));
}
