//! strace's small classes of syscalls, which are lists of names. The large ones come from the rows.

const STAT: &str = "oldstat stat stat64";
const LSTAT: &str = "oldlstat lstat lstat64";
const FSTAT: &str = "oldfstat fstat fstat64 fstatat64 newfstatat statx";
const STATFS: &str = "statfs statfs64";
const FSTATFS: &str = "fstatfs fstatfs64";
const OWN_IDS: &str = "getuid getuid32 geteuid geteuid32 getgid getgid32 getegid getegid32";
const CLOCK: &str = "adjtimex clock_adjtime clock_adjtime64 clock_getres clock_getres_time64 \
    clock_gettime clock_gettime64 clock_settime clock_settime64 gettimeofday settimeofday time";
const CREDENTIALS: &str = "capget capset prctl getgroups getgroups32 setgroups setgroups32 \
    getresuid getresuid32 getresgid getresgid32 setresuid setresuid32 setresgid setresgid32 \
    setuid setuid32 setgid setgid32 setreuid setreuid32 setregid setregid32 \
    setfsuid setfsuid32 setfsgid setfsgid32";

pub const GROUPS: [(&str, &[&str]); 10] = [
    ("%clock", &[CLOCK]),
    ("%creds", &[OWN_IDS, CREDENTIALS]),
    ("%pure", &[OWN_IDS, "getpid getppid getpgrp gettid"]),
    ("%stat", &[STAT]),
    ("%lstat", &[LSTAT]),
    ("%fstat", &[FSTAT]),
    ("%%stat", &[STAT, LSTAT, FSTAT]),
    ("%statfs", &[STATFS]),
    ("%fstatfs", &[FSTATFS]),
    ("%%statfs", &[STATFS, FSTATFS, "ustat"]),
];

/// The names in the class that is typed as `word`.
pub fn members(word: &str) -> Option<Vec<&'static str>> {
    let (_, lists) = GROUPS.iter().find(|(name, _)| *name == word)?;
    Some(lists.iter().flat_map(|list| list.split(' ')).collect())
}
