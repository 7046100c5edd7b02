//! What a call does to the place that it names, and how that ends.

use rtrace_beauty::When;
use rtrace_beauty::abi::Call;

use crate::wire::split_pod;

/// Which of a call's operands a place is, and how the call uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Named,
    /// It is opened in order to change it.
    Written,
    /// It is the new name in a `rename` or a `link`.
    NewName,
    Descriptor,
    /// It is a descriptor that is being locked.
    Lock,
    /// It is the program of a process that has ended.
    Program,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Failed(u16),
    Succeeded,
    /// With a wait status.
    Exited(i32),
}

impl Outcome {
    pub const fn failed(errno: i32) -> Outcome {
        Outcome::Failed(errno as u16)
    }

    /// Such an outcome counts only if no other follows or precedes it.
    pub fn is_provisional(self) -> bool {
        [libc::EAGAIN, libc::EINPROGRESS, libc::EALREADY]
            .map(Outcome::failed)
            .contains(&self)
    }
}

/// One word for the syscalls that do the same, between which C libraries and machines choose.
pub fn verb(name: &'static str) -> &'static str {
    match name {
        "openat" | "openat2" | "creat" => "open",
        "lstat" | "fstat" | "newfstatat" | "statx" | "stat64" | "lstat64" | "fstat64"
        | "fstatat64" => "stat",
        "faccessat" | "faccessat2" => "access",
        "fchmodat" | "fchmodat2" => "chmod",
        "fchownat" | "lchown" => "chown",
        "renameat2" => "rename",
        "rmdir" => "unlink",
        "fcntl64" => "fcntl",
        "sendmsg" => "sendto",
        "readlinkat" | "execveat" | "mkdirat" | "mknodat" | "unlinkat" | "renameat" | "linkat"
        | "symlinkat" => &name[..name.len() - "at".len()],
        _ => name,
    }
}

/// What a call that succeeds does to a path.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    pub creates: bool,
    pub removes: bool,
    /// It insists on a new file for its owner alone, as `mkstemp` and `mkdtemp` do.
    pub is_private: bool,
}

/// For the path that comes at this index among the call's paths.
pub fn use_of_path(call: &Call, name: &'static str, index: usize) -> (Role, Effect) {
    let mut effect = Effect::default();
    let mut role = if index == 0 {
        Role::Named
    } else {
        Role::NewName
    };
    match (verb(name), index) {
        ("open", _) => {
            let (flags, mode) = open_flags_and_mode(call, name);
            let has = |flag: i32| flags & flag as u64 != 0;
            if has(libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT) {
                role = Role::Written;
            }
            effect.creates = has(libc::O_CREAT);
            effect.is_private = effect.creates && has(libc::O_EXCL) && mode & 0o777 == 0o600;
        }
        ("mkdir", _) => {
            effect.creates = true;
            effect.is_private = call.args[1 + usize::from(name == "mkdirat")] & 0o777 == 0o700;
        }
        ("mknod" | "symlink" | "bind", _) | ("link" | "rename", 1) => effect.creates = true,
        ("unlink" | "rename", _) => effect.removes = true,
        _ => {}
    }
    (role, effect)
}

fn open_flags_and_mode(call: &Call, name: &str) -> (u64, u64) {
    match name {
        "open" => (call.args[1], call.args[2]),
        "creat" => ((libc::O_CREAT | libc::O_WRONLY) as u64, call.args[1]),
        "openat2" => {
            let how = memory(call, When::Entry, call.args[2]).and_then(split_pod::<[u64; 2]>);
            how.map_or((0, 0), |(how, _)| how.into())
        }
        _ => (call.args[2], call.args[3]),
    }
}

pub fn role_of_descriptor(call: &Call, name: &'static str) -> Role {
    const F_SETLK64: i32 = 13;
    match (verb(name), call.args[1] as i32) {
        ("flock", operation) if operation & libc::LOCK_UN == 0 => Role::Lock,
        ("fcntl", libc::F_SETLK | libc::F_OFD_SETLK | F_SETLK64) => Role::Lock,
        _ => Role::Descriptor,
    }
}

pub fn memory<'a>(call: &Call<'a>, when: When, pointer: u64) -> Option<&'a [u8]> {
    Some(
        call.snapshot
            .memory(when, call.abi.untagged(pointer))?
            .bytes,
    )
}
