//! A call's arguments, indexed for the decoders.

use std::ops::Range;
use std::rc::Rc;

use rtrace_beauty::call::{Captured, Exec, Snapshot, When};
use rtrace_beauty::descriptor::Descriptor;

use super::departed::Departed;
use crate::wire::arguments::{Argument, PidDescription, arguments, source};
use crate::wire::descriptor::{self, FD_SLOTS};
use crate::wire::{split_pod, until_nul};

/// The reader's copy of a thread's slots in the kernel.
pub type FdSlots = [Option<Rc<Descriptor>>; FD_SLOTS];

/// As many as one vector has buffers; bounds the work that a hostile recording can ask for.
const MOST_FAULTS_CHECKED: usize = 1024;

struct Read {
    when: When,
    address: u64,
    /// Into the call's arguments, or into `Index::joined`.
    range: Range<usize>,
    joined: bool,
    cut: bool,
}

impl Read {
    fn overlaps(&self, other: &Read) -> bool {
        let end = |read: &Read| read.address + read.range.len() as u64;
        self.address < end(other) && other.address < end(self)
    }
}

/// Reused from call to call, so that indexing allocates nothing.
#[derive(Default)]
pub struct Index {
    reads: Vec<Read>,
    /// Addresses that could not be read at entry.
    faults: Vec<u64>,
    /// Reads that came in several chunks.
    joined: Vec<u8>,
    descriptors: Vec<(When, i32, Rc<Descriptor>)>,
    names: Vec<(i32, [u8; 16])>,
}

impl Index {
    pub fn rebuild(&mut self, bytes: &[u8], slots: &mut FdSlots, departed: &Departed) {
        self.reads.clear();
        self.faults.clear();
        self.joined.clear();
        self.descriptors.clear();
        self.names.clear();
        for argument in arguments(bytes) {
            match argument.source {
                source::MEMORY if !argument.failed() => self.reads.push(Read {
                    when: argument.when,
                    address: argument.key,
                    range: argument.offset..argument.offset + argument.payload.len(),
                    joined: false,
                    cut: argument.is_cut(),
                }),
                source::MEMORY if argument.when == When::Entry => self.faults.push(argument.key),
                source::MORE if !argument.failed() => self.extend_last_read(bytes, &argument),
                source::FD | source::SAME_FD => self.add_descriptor(&argument, slots),
                source::PID => self.add_name(&argument, departed),
                _ => {}
            }
        }
        self.drop_overwritten_inputs();
    }

    /// An input that faulted was read again after the call, which may have put an output there.
    fn drop_overwritten_inputs(&mut self) {
        for &address in self.faults.iter().take(MOST_FAULTS_CHECKED) {
            let is_input = |read: &Read| read.when == When::Entry && read.address == address;
            if let Some(input) = self.reads.iter().find(|read| is_input(read))
                && self
                    .reads
                    .iter()
                    .any(|read| read.when == When::Exit && read.overlaps(input))
            {
                self.reads.retain(|read| !is_input(read));
            }
        }
    }

    fn extend_last_read(&mut self, bytes: &[u8], more: &Argument) {
        let Some(read) = self.reads.last_mut() else {
            return;
        };
        if !read.joined {
            let start = self.joined.len();
            self.joined.extend_from_slice(&bytes[read.range.clone()]);
            read.range.start = start;
            read.joined = true;
        }
        self.joined.extend_from_slice(more.payload);
        read.range.end = self.joined.len();
        read.cut = more.is_cut();
    }

    fn add_descriptor(&mut self, argument: &Argument, slots: &mut FdSlots) {
        let slot = &mut slots[argument.key as usize % FD_SLOTS];
        if argument.source == source::FD {
            *slot = descriptor::parse(argument.payload, argument.is_cut()).map(Rc::new);
        }
        if let Some(descriptor) = slot {
            self.descriptors
                .push((argument.when, argument.key as i32, Rc::clone(descriptor)));
        }
    }

    fn add_name(&mut self, argument: &Argument, departed: &Departed) {
        let Some((task, _)) = split_pod::<PidDescription>(argument.payload) else {
            return;
        };
        let name = if task.found != 0 {
            Some(task.comm)
        } else {
            departed.name(task.pid_ns, argument.key as u32)
        };
        self.names
            .extend(name.map(|name| (argument.key as i32, name)));
    }
}

pub struct Indexed<'a> {
    pub index: &'a Index,
    /// What `index` was built from.
    pub bytes: &'a [u8],
    pub exec: Option<&'a Exec>,
}

impl Snapshot for Indexed<'_> {
    fn memory(&self, when: When, address: u64) -> Option<Captured<'_>> {
        // Of equals the first wins, since a read repeated at exit may see later contents.
        let reads = self
            .index
            .reads
            .iter()
            .rev()
            .filter(|read| read.address == address && read.when == when);
        let read = reads.max_by_key(|read| read.range.len())?;
        let bytes = if read.joined {
            &self.index.joined
        } else {
            self.bytes
        };
        Some(Captured {
            bytes: bytes.get(read.range.clone())?,
            cut: read.cut,
        })
    }

    fn descriptor(&self, when: When, fd: i32) -> Option<&Descriptor> {
        self.index
            .descriptors
            .iter()
            .find(|entry| entry.0 == when && entry.1 == fd)
            .map(|entry| &*entry.2)
    }

    fn task_name(&self, pid: i32) -> Option<&[u8]> {
        self.index
            .names
            .iter()
            .find(|entry| entry.0 == pid)
            .map(|entry| until_nul(&entry.1))
    }

    fn exec(&self) -> Option<&Exec> {
        self.exec
    }
}
