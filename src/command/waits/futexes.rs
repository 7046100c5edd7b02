//! Waits for a mutex, or for a thread to end.
//!
//! The kernel knows the owner only of a futex with priority inheritance. For the others the answer is
//! in glibc's structs, so the memory around the word must fit one of those before an owner is named.

use super::model::{Blocked, Holder, Object, Place, Wait};
use super::procfs::Task;
use super::survey::Survey;
use crate::stacks::{robust_list_of, shares_memory};

const FUTEX_LOCK_PI2: i32 = 13;
const TID_MASK: u32 = 0x3fff_ffff;
const WAITERS: u32 = 1 << 31;
/// No kernel gives out a greater id.
const MAX_TID: u32 = 1 << 22;
/// The word of a locked mutex that has waiters.
const CONTENDED: u32 = 2;
/// In glibc's descriptor of a thread, the head of the robust list is within this many bytes after the id.
const ID_TO_ROBUST_LIST: u64 = 32;

/// The bits of a mutex's kind.
const TYPE: u32 = 3;
const RECURSIVE: u32 = 1;
const ROBUST: u32 = 16;
const SHARED: u32 = 128;
const ELISION: u32 = 256 | 512;

struct Futex {
    address: u64,
    command: i32,
    is_private: bool,
    expected: u32,
    has_timeout: bool,
}

impl Survey {
    pub fn futex_wait(&mut self, task: Task, args: [u64; 6]) -> Option<Blocked> {
        let operation = args[1] as i32;
        let futex = Futex {
            address: args[0],
            command: operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME),
            is_private: operation & libc::FUTEX_PRIVATE_FLAG != 0,
            expected: args[2] as u32,
            has_timeout: args[3] != 0,
        };
        let call = u64::from(operation.cast_unsigned()) << 1 | u64::from(futex.has_timeout);
        let key = [futex.address, call, futex.expected.into()];
        self.once(task, ("futex", key), |survey| {
            let known = survey
                .mutex_wait(task, &futex)
                .or_else(|| survey.join_wait(task, &futex));
            let other = || Wait::on(Object::Futex(survey.place(task, futex.address)));
            Some(known.unwrap_or_else(other).into())
        })
    }

    fn place(&mut self, task: Task, address: u64) -> Place {
        Place {
            address,
            symbol: self.variables.name_at(task.pid, task.tid, address),
        }
    }

    fn mutex_wait(&mut self, task: Task, futex: &Futex) -> Option<Wait> {
        let (inner, is_guess) = if matches!(futex.command, libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2) {
            let word: u32 = self.processes.value(task, futex.address)?;
            (Some(word & TID_MASK).filter(|&id| id != 0)?, false)
        } else {
            let mut words: [u32; 5] = self.processes.value(task, futex.address)?;
            if !self.processes.abi(task).is_native() {
                words.swap(3, 4);
            }
            let owner = glibc_owner(words, futex)?;
            (owner, !self.variables.has_glibc(task.pid, task.tid))
        };
        let owner = self.processes.sibling(task, inner).or_else(|| {
            let other = (!futex.is_private).then(|| self.processes.neighbour(task, inner))??;
            // The id may be of another PID namespace, or may have been given out again.
            shares_memory(task.tid, futex.address, other.tid).then_some(other)
        });
        let object = Object::Mutex {
            place: self.place(task, futex.address),
            lost_owner: owner.is_none().then_some(inner),
        };
        let holder = owner.map(|owner| Holder::thread(owner).guessed_if(is_guess));
        Some(Wait::held_by(object, Vec::from_iter(holder)))
    }

    /// `pthread_join` waits on the word that holds the thread's id, which the kernel clears at its exit.
    fn join_wait(&mut self, task: Task, futex: &Futex) -> Option<Wait> {
        let is_plain = matches!(futex.command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
        (is_plain && !futex.is_private && futex.expected != 0).then_some(())?;
        let joined = self.processes.sibling(task, futex.expected)?;
        let word: u32 = self.processes.value(task, futex.address)?;
        (word == futex.expected && joined != task).then_some(())?;
        let distance = robust_list_of(joined.tid).map(|head| head.wrapping_sub(futex.address));
        distance
            .is_none_or(|it| it <= ID_TO_ROBUST_LIST)
            .then_some(())?;
        let holder = Holder::thread(joined).guessed_if(distance.is_none());
        Some(Wait::held_by(Object::Thread, [holder]))
    }
}

/// The owner, if the words are those of a locked `pthread_mutex_t`, and the call is glibc's for that.
fn glibc_owner([word, count, owner, users, kind]: [u32; 5], futex: &Futex) -> Option<u32> {
    let is_glibcs_call = match futex.command {
        libc::FUTEX_WAIT => true,
        libc::FUTEX_WAIT_BITSET => futex.has_timeout,
        _ => false,
    };
    let fits_kind = if kind & ROBUST != 0 {
        word == owner | WAITERS && count >= 1
    } else {
        word == CONTENDED
            && (count >= 1) == (kind & TYPE == RECURSIVE)
            && futex.is_private == (kind & SHARED == 0)
    };
    let fits = word == futex.expected
        && kind & !(TYPE | ROBUST | SHARED | ELISION) == 0
        && (1..=MAX_TID).contains(&users)
        && (1..=MAX_TID).contains(&owner);
    (is_glibcs_call && fits_kind && fits).then_some(owner)
}
