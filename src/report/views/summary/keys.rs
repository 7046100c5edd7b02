//! Which rows a call belongs to. A key is bytes, and a [`Label`] is what they say.

use rtrace_beauty::abi::Call;
use rtrace_beauty::{When, transfer, write_descriptor};

use super::table::Table;
use crate::report::write::call::{errno_word, row_name};
use crate::report::write::kernel_event::stack_of;
use crate::report::write::stack::Stack;
use crate::report::{GroupBy, Options};
use crate::select::paths::{Resolver, file};
use crate::timeline::CallEvent;
use crate::timeline::KernelEvent;
use crate::wire::frames::Frame;
use crate::wire::tally::Tally;
use crate::wire::{split_pod, until_nul};

const NOT_A_FILE: &[u8] = b"(not a file)";

pub enum Label<'a> {
    Thread {
        pid: u32,
        tid: u32,
        name: &'a [u8],
    },
    Cgroup {
        /// Empty if it is not known.
        path: &'a [u8],
        name: &'a [u8],
    },
    Syscall(&'a [u8]),
    Path(&'a [u8]),
    /// Empty for the calls that did not fail.
    Errno(&'a [u8]),
    Stack {
        name: &'a [u8],
        stack: Stack<'a>,
    },
    /// The rows that did not fit.
    Overflow,
}

/// The rows that share a heading.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Section<'a> {
    Thread { tid: u32, pid: u32 },
    Cgroup(&'a [u8]),
    Whole,
}

impl<'a> Label<'a> {
    pub fn section(&self) -> Section<'a> {
        match *self {
            Label::Thread { pid, tid, .. } => Section::Thread { tid, pid },
            Label::Cgroup { path, .. } => Section::Cgroup(path),
            _ => Section::Whole,
        }
    }

    pub fn of(by: GroupBy, key: &'a [u8]) -> Label<'a> {
        match by {
            GroupBy::Thread => {
                let ([pid, tid], name) = split_pod(key).unwrap_or_default();
                Label::Thread { pid, tid, name }
            }
            GroupBy::Cgroup => {
                let path = until_nul(key);
                let name = &key[path.len() + 1..];
                Label::Cgroup { path, name }
            }
            GroupBy::Syscall => Label::Syscall(key),
            GroupBy::Path => Label::Path(key),
            GroupBy::Errno => Label::Errno(key),
            GroupBy::Stack => {
                let name = until_nul(key);
                let stack = Stack {
                    blob: &key[name.len() + 1..],
                    max_frames: usize::MAX,
                };
                Label::Stack { name, stack }
            }
        }
    }
}

pub struct Keys {
    by: GroupBy,
    max_stack: usize,
    describe_fds: bool,
    resolver: Resolver,
    key: Vec<u8>,
    previous_key: Vec<u8>,
}

impl Keys {
    pub fn new(by: GroupBy, options: &Options) -> Keys {
        Keys {
            by,
            max_stack: options.max_stack,
            describe_fds: options.describe_fds,
            resolver: Resolver::default(),
            key: Vec::new(),
            previous_key: Vec::new(),
        }
    }

    /// With a `tally`, `event` stands for all the calls in it.
    pub fn count(&mut self, event: &CallEvent, tally: Option<&Tally>, table: &mut Table) {
        let (call, key) = (&event.call, &mut self.key);
        key.clear();
        match self.by {
            GroupBy::Path => return self.count_by_path(event, table),
            GroupBy::Thread => {
                key.extend_from_slice(bytemuck::bytes_of(&[event.stamp.pid, event.stamp.tid]));
                row_name(event, key);
            }
            GroupBy::Cgroup => {
                call.snapshot.write_cgroup(key);
                key.push(0);
                row_name(event, key);
            }
            GroupBy::Syscall => row_name(event, key),
            GroupBy::Errno => call
                .errno()
                .into_iter()
                .for_each(|errno| errno_word(errno, key)),
            GroupBy::Stack => {
                row_name(event, key);
                key.push(0);
                push_frames(Stack::of(event, Some(self.max_stack)), key);
            }
        }
        match tally {
            Some(tally) => table.add_tally(key, tally),
            None => table.add(key, event),
        }
    }

    /// Returns whether it has a row. It has no path, errno or cgroup.
    pub fn count_kernel_event(&mut self, event: &KernelEvent, table: &mut Table) -> bool {
        let key = &mut self.key;
        key.clear();
        match self.by {
            GroupBy::Path | GroupBy::Errno | GroupBy::Cgroup => return false,
            GroupBy::Thread => key.extend(bytemuck::bytes_of(&[event.stamp.pid, event.stamp.tid])),
            GroupBy::Syscall | GroupBy::Stack => {}
        }
        key.extend(event.name().bytes());
        if self.by == GroupBy::Stack {
            key.push(0);
            push_frames(stack_of(event, Some(self.max_stack)), key);
        }
        table.row(key).calls += 1;
        true
    }

    fn count_by_path(&mut self, event: &CallEvent, table: &mut Table) {
        let call = &event.call;
        self.previous_key.clear();
        for (path, fd) in self.resolver.resolve(call).each_once() {
            match fd {
                Some(fd) => describe(call, fd, self.describe_fds, &mut self.key),
                None => path.clone_into(&mut self.key),
            }
            if self.key != self.previous_key {
                table.add(&self.key, event);
                std::mem::swap(&mut self.key, &mut self.previous_key);
            }
        }
        let Some(moved) = transfer(call) else {
            return;
        };
        for (fd, is_source) in [(moved.from, true), (moved.to, false)] {
            let Some(fd) = fd else { continue };
            describe(call, fd, self.describe_fds, &mut self.key);
            let row = table.row(&self.key);
            let bytes = if is_source {
                &mut row.read
            } else {
                &mut row.written
            };
            *bytes = bytes.saturating_add(moved.bytes);
        }
    }
}

fn describe(call: &Call, fd: i32, describe_all: bool, key: &mut Vec<u8>) {
    key.clear();
    match (
        file(call, When::Entry, fd),
        call.snapshot.descriptor(When::Entry, fd),
    ) {
        (Some(path), _) => key.extend_from_slice(&path),
        (None, Some(other)) if describe_all => write_descriptor(other, key),
        _ => key.extend_from_slice(NOT_A_FILE),
    }
}

fn push_frames(stack: Option<Stack>, key: &mut Vec<u8>) {
    for frame in stack.into_iter().flat_map(Stack::frames) {
        // Two calls on one line are one place to the reader.
        let offset = if frame.file.is_empty() {
            frame.offset
        } else {
            0
        };
        Frame { offset, ..frame }.push(key);
    }
}
