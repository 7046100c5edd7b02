//! A call's arguments, indexed for the decoders.

use std::cell::Cell;
use std::cmp::Reverse;
use std::ops::Range;
use std::rc::Rc;

use rtrace_beauty::call::{Captured, Exec, Snapshot, When};
use rtrace_beauty::descriptor::{Descriptor, Detail};

use super::exited_names::ExitedNames;
use crate::wire::arguments::{Argument, PidDescription, arguments, source};
use crate::wire::descriptor::{self, FD_SLOTS, OUTSIDE_ROOT, ROOT_FD};
use crate::wire::{split_pod, until_nul};

/// The reader's copy of a thread's slots in the kernel.
#[derive(Clone, Default)]
pub struct FdSlots {
    slots: [Option<Rc<Described>>; FD_SLOTS],
    size: usize,
}

impl FdSlots {
    /// About how much memory the descriptions take.
    pub fn size(&self) -> usize {
        self.size
    }

    fn add_detail(&self, argument: &Argument) {
        if let Some(described) = &self.slots[argument.key as usize % FD_SLOTS] {
            described
                .detail
                .set(descriptor::parse_detail(argument.payload));
        }
    }

    fn fill(&mut self, slot: usize, argument: &Argument) {
        let described = descriptor::parse(argument.payload, argument.is_cut()).map(|descriptor| {
            Rc::new(Described {
                descriptor,
                detail: Cell::default(),
                is_outside_root: argument.key & OUTSIDE_ROOT != 0,
                size: size_of::<Described>() + argument.payload.len(),
            })
        });
        self.size += described.as_ref().map_or(0, |new| new.size);
        self.size -= std::mem::replace(&mut self.slots[slot], described).map_or(0, |old| old.size);
    }
}

struct Described {
    descriptor: Descriptor,
    /// It comes in an argument of its own, once the description is shared.
    detail: Cell<Option<Detail>>,
    is_outside_root: bool,
    size: usize,
}

#[derive(Clone)]
struct Read {
    when: When,
    address: u64,
    /// Into the call's arguments, or into `Index::joined`.
    range: Range<usize>,
    joined: bool,
    cut: bool,
}

impl Read {
    #[inline]
    fn of(argument: &Argument) -> Read {
        Read {
            when: argument.when,
            address: argument.key,
            range: argument.offset..argument.offset + argument.payload.len(),
            joined: false,
            cut: argument.is_cut(),
        }
    }

    fn key(&self) -> (bool, u64) {
        key(self.when, self.address)
    }

    fn end(&self) -> u64 {
        self.address + self.range.len() as u64
    }
}

/// Orders all that was captured at entry before all that was captured at exit.
fn key<T>(when: When, source: T) -> (bool, T) {
    (when == When::Exit, source)
}

/// The first of `sorted` that has the key `wanted`.
#[inline]
fn first<T, K: Ord>(sorted: &[T], wanted: K, key: impl Fn(&T) -> K) -> Option<&T> {
    // Most calls have one of a kind.
    if let [only] = sorted {
        return (key(only) == wanted).then_some(only);
    }
    let place = sorted.partition_point(|item| key(item) < wanted);
    sorted.get(place).filter(|item| key(item) == wanted)
}

/// Reused from call to call, so that indexing allocates nothing. The lists are sorted, since one
/// call can have ten thousand reads and look each up many times.
#[derive(Default)]
pub struct Index {
    reads: Vec<Read>,
    /// Addresses that could not be read at entry.
    faults: Vec<u64>,
    /// The readable starts of the reads that failed.
    remains: Vec<Read>,
    read_only_fd: Option<i32>,
    /// Reads that came in several chunks.
    joined: Vec<u8>,
    descriptors: Vec<((bool, i32), Rc<Described>)>,
    root: Option<Rc<Described>>,
    names: Vec<(i32, [u8; 16])>,
    /// Something besides `reads` and `descriptors` may have been filled.
    has_more: bool,
}

impl Index {
    #[inline]
    pub fn rebuild(&mut self, bytes: &[u8], slots: &mut FdSlots, exited_names: &ExitedNames) {
        self.reads.clear();
        self.descriptors.clear();
        if self.has_more {
            self.clear_the_rest();
        }
        if !bytes.is_empty() {
            self.fill(bytes, slots, exited_names);
        }
    }

    #[cold]
    fn clear_the_rest(&mut self) {
        self.faults.clear();
        self.remains.clear();
        self.read_only_fd = None;
        self.joined.clear();
        self.root = None;
        self.names.clear();
        self.has_more = false;
    }

    #[inline(never)]
    fn fill(&mut self, bytes: &[u8], slots: &mut FdSlots, exited_names: &ExitedNames) {
        for argument in arguments(bytes) {
            match argument.source {
                source::MEMORY if !argument.failed() => self.reads.push(Read::of(&argument)),
                source::SAME_FD => self.add_descriptor(argument.when, argument.key, slots),
                _ => self.add_other(bytes, argument, slots, exited_names),
            }
        }
        if self.has_more || self.reads.len() > 1 || self.descriptors.len() > 1 {
            self.settle();
        }
    }

    /// Apart, so that the two commonest arguments stay in registers.
    #[inline(never)]
    fn add_other(
        &mut self,
        bytes: &[u8],
        argument: Argument,
        slots: &mut FdSlots,
        exited_names: &ExitedNames,
    ) {
        self.has_more = true;
        match argument.source {
            source::MEMORY => self.add_fault(&argument),
            source::MORE if !argument.failed() => self.extend_last_read(bytes, &argument),
            source::FD => {
                slots.fill(argument.key as usize % FD_SLOTS, &argument);
                self.add_descriptor(argument.when, argument.key, slots);
            }
            source::MORE => self.add_late_fault(bytes, &argument),
            source::DETAIL => slots.add_detail(&argument),
            source::READ_ONLY => self.read_only_fd = Some(argument.key as i32),
            source::PID => self.add_name(&argument, exited_names),
            _ => {}
        }
    }

    #[inline(never)]
    fn settle(&mut self) {
        // Of equals the first stays first, since a read repeated at exit may see later contents.
        self.reads
            .sort_by_key(|read| (read.key(), Reverse(read.range.len())));
        self.descriptors.sort_by_key(|entry| entry.0);
        self.names.sort_by_key(|entry| entry.0);
        self.remains
            .sort_by_key(|read| (read.key(), Reverse(read.range.len())));
        if !self.faults.is_empty() {
            self.drop_overwritten_inputs();
        }
    }

    #[cold]
    fn add_fault(&mut self, argument: &Argument) {
        if argument.when == When::Entry {
            self.faults.push(argument.key);
        }
        self.remains.push(Read::of(argument));
    }

    /// A later chunk of the last read has failed. That read keeps the chunks before it.
    #[cold]
    fn add_late_fault(&mut self, bytes: &[u8], more: &Argument) {
        let Some(before) = self.reads.last().map(|read| read.range.len()) else {
            return;
        };
        self.extend_last_read(bytes, more);
        if let Some(read) = self.reads.last_mut() {
            self.remains.push(read.clone());
            (read.range.end, read.cut) = (read.range.start + before, true);
        }
    }

    /// An input that faulted was read again after the call, which may have put an output there.
    #[cold]
    fn drop_overwritten_inputs(&mut self) {
        // Each output's address, and the furthest end of it and of those that start before it.
        let outputs = self.reads.iter().filter(|read| read.when == When::Exit);
        let reaches: Vec<(u64, u64)> = outputs
            .scan(0, |reach, read| {
                *reach = read.end().max(*reach);
                Some((read.address, *reach))
            })
            .collect();
        self.faults.retain(|&address| {
            first(&self.reads, key(When::Entry, address), Read::key).is_some_and(|input| {
                let before_its_end = reaches.partition_point(|output| output.0 < input.end());
                let last = reaches[..before_its_end].last();
                last.is_some_and(|output| output.1 > address)
            })
        });
        self.faults.sort_unstable();
        self.reads.retain(|read| {
            read.when == When::Exit || self.faults.binary_search(&read.address).is_err()
        });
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

    #[inline(always)]
    fn add_descriptor(&mut self, when: When, fd: u64, slots: &FdSlots) {
        let Some(described) = slots.slots[fd as usize % FD_SLOTS].clone() else {
            return;
        };
        if fd as u32 != ROOT_FD {
            self.descriptors.push((key(when, fd as i32), described));
        } else if matches!(&described.descriptor, Descriptor::File(root) if root.path != b"/") {
            self.has_more = true;
            self.root.get_or_insert(described);
        }
    }

    fn described(&self, when: When, fd: i32) -> Option<&Described> {
        first(&self.descriptors, key(when, fd), |entry| entry.0).map(|entry| &*entry.1)
    }

    fn add_name(&mut self, argument: &Argument, exited_names: &ExitedNames) {
        let Some((task, _)) = split_pod::<PidDescription>(argument.payload) else {
            return;
        };
        let name = if task.found != 0 {
            Some(task.comm)
        } else {
            exited_names.name(task.pid_ns, argument.key as u32)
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

impl Indexed<'_> {
    #[inline]
    fn find(&self, reads: &[Read], when: When, address: u64) -> Option<Captured<'_>> {
        let read = first(reads, key(when, address), Read::key)?;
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
}

impl Snapshot for Indexed<'_> {
    fn memory(&self, when: When, address: u64) -> Option<Captured<'_>> {
        self.find(&self.index.reads, when, address)
    }

    fn before_fault(&self, when: When, address: u64) -> Option<&[u8]> {
        let remains = self.find(&self.index.remains, when, address)?.bytes;
        // The call itself may have brought the missing page in.
        let whole = self.memory(when, address);
        whole
            .is_none_or(|whole| whole.bytes.len() <= remains.len())
            .then_some(remains)
    }

    fn detail(&self, when: When, fd: i32) -> Option<Detail> {
        self.index.described(when, fd)?.detail.get()
    }

    fn is_read_only(&self, fd: i32) -> bool {
        self.index.read_only_fd == Some(fd)
    }

    fn descriptor(&self, when: When, fd: i32) -> Option<&Descriptor> {
        Some(&self.index.described(when, fd)?.descriptor)
    }

    fn root(&self) -> Option<&Descriptor> {
        Some(&self.index.root.as_ref()?.descriptor)
    }

    fn is_outside_root(&self, when: When, fd: i32) -> bool {
        let described = self.index.described(when, fd);
        described.is_some_and(|described| described.is_outside_root)
    }

    fn write_cgroup(&self, path: &mut Vec<u8>) {
        let names = arguments(self.bytes).filter(|argument| argument.source == source::CGROUP);
        let names: Vec<&[u8]> = names.map(|name| until_nul(name.payload)).collect();
        let (start, below): (&[u8], _) = match names.as_slice() {
            [[]] => (b"/", &[][..]),
            [below @ .., []] => (b"", below),
            [] => return,
            // It lies too deep for its root to be reached.
            end => (b"/...", end),
        };
        path.extend(start);
        for name in below.iter().rev() {
            path.push(b'/');
            path.extend(*name);
        }
    }

    fn task_name(&self, pid: i32) -> Option<&[u8]> {
        first(&self.index.names, pid, |entry| entry.0).map(|entry| until_nul(&entry.1))
    }

    fn exec(&self) -> Option<&Exec> {
        self.exec
    }
}
