//! Reads a call's arguments from its thread as they are asked for. So a rule works whatever the
//! trace captures, and also on calls that it leaves out.

use std::cell::{OnceCell, RefCell};

use rtrace_beauty::call::{Captured, Exec, Snapshot};
use rtrace_beauty::{Descriptor, When};

use crate::capture::ptrace::descriptors::Describer;
use crate::capture::ptrace::memory::read_memory;
use crate::wire::descriptor::{ROOT_FD, parse};

/// Enough for one thing behind each argument, the working directory and the root.
const MOST_ANSWERS: usize = 8;

/// Keeps each answer in its place, so that it can be lent while more are added.
struct Answers<K, V>([OnceCell<(K, V)>; MOST_ANSWERS]);

impl<K: Copy + PartialEq, V> Answers<K, V> {
    fn new() -> Self {
        Answers([const { OnceCell::new() }; _])
    }

    fn get(&self, key: K, find: impl Fn() -> V) -> Option<&V> {
        let mut answers = self.0.iter().map(|cell| cell.get_or_init(|| (key, find())));
        answers
            .find(|answer| answer.0 == key)
            .map(|answer| &answer.1)
    }
}

pub struct StoppedThread<'a> {
    pid: u32,
    tid: u32,
    describer: RefCell<&'a mut Describer>,
    memory: Answers<u64, Vec<u8>>,
    /// Each with whether it is outside the thread's root.
    descriptors: Answers<i32, Option<(Descriptor, bool)>>,
}

impl<'a> StoppedThread<'a> {
    pub fn new(pid: u32, tid: u32, describer: &'a mut Describer) -> Self {
        StoppedThread {
            pid,
            tid,
            describer: describer.into(),
            memory: Answers::new(),
            descriptors: Answers::new(),
        }
    }

    fn describe(&self, fd: i32) -> Option<&(Descriptor, bool)> {
        let find = || {
            let (mut describer, mut payload) = (self.describer.borrow_mut(), Vec::new());
            let described = describer.describe(self.pid, self.tid, fd, false, &mut payload)?;
            Some((
                parse(&payload, described.is_cut)?,
                described.is_outside_root,
            ))
        };
        self.descriptors.get(fd, find)?.as_ref()
    }
}

impl Snapshot for StoppedThread<'_> {
    fn memory(&self, _: When, address: u64) -> Option<Captured<'_>> {
        let bytes = self.memory.get(address, || {
            let mut bytes = vec![0; libc::PATH_MAX as usize];
            let length = read_memory(self.tid, address, &mut bytes);
            bytes.truncate(length);
            bytes
        })?;
        (!bytes.is_empty()).then_some(Captured { bytes, cut: false })
    }

    fn descriptor(&self, _: When, fd: i32) -> Option<&Descriptor> {
        Some(&self.describe(fd)?.0)
    }

    fn root(&self) -> Option<&Descriptor> {
        Some(&self.describe(ROOT_FD as i32)?.0)
    }

    fn is_outside_root(&self, _: When, fd: i32) -> bool {
        self.describe(fd).is_some_and(|described| described.1)
    }

    fn task_name(&self, _: i32) -> Option<&[u8]> {
        None
    }

    fn exec(&self) -> Option<&Exec> {
        None
    }
}
