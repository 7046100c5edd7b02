//! Finds write leases. Opening a file breaks its write lease, even with `O_NONBLOCK`, and the
//! kernel then sends the holder SIGIO, which kills it by default. A read lease allows readers.

use std::{fs, io};

/// This can take some milliseconds, because the kernel waits for an RCU grace period first.
///
/// Only the inode is compared, since `stat` gives another device on btrfs and overlays.
pub(super) fn has_write_lease(inode: u64) -> io::Result<bool> {
    match fs::read_to_string("/proc/locks") {
        Ok(locks) => Ok(write_leases(&locks).any(|leased| leased == inode)),
        // A kernel without this file has no leases.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// A lease that is being broken shows the type that it will have, so it may still be for writing.
/// An NFS delegation is left out, because the server recalls it from its client without harm.
fn write_leases(locks: &str) -> impl Iterator<Item = u64> {
    locks.lines().filter_map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            [_, "LEASE", "ACTIVE", "WRITE", _, file, ..]
            | [_, "LEASE", "BREAKING", _, _, file, ..] => file.rsplit(':').next()?.parse().ok(),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_leases_that_a_reader_would_break_are_found() {
        let locks = "\
            1: POSIX  ADVISORY  WRITE 10 fe:00:1 0 EOF\n\
            2: LEASE  ACTIVE    READ 10 fe:00:2 0 EOF\n\
            3: LEASE  ACTIVE    WRITE 10 fe:00:3 0 EOF\n\
            4: LEASE  BREAKING  READ 10 00:1c:4 0 EOF\n\
            4: -> LEASE  BREAKER   READ 11 <none>:0 0 EOF\n";
        assert_eq!(write_leases(locks).collect::<Vec<_>>(), [3, 4]);
    }
}
