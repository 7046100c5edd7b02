//! What one recording did: the distinct outcomes at each place, in the order in which they first came.

use std::rc::Rc;

use rtrace_beauty::abi::Call;
use rtrace_beauty::{Operand, When, operands};
use rustc_hash::{FxHashMap, FxHashSet};

use super::action::{Outcome, Role, memory, role_of_descriptor, use_of_path, verb};
use super::address::{learnt_port, reached};
use super::places::{ADDRESSES, PlaceId, Places};
use crate::select::Selection;
use crate::select::paths::{file, join};
use crate::timeline::{CallEvent, Event, Stamp, Via};
use crate::wire::{Loss, split_pod};

/// What may be kept of one recording.
pub const MOST_BYTES: usize = 4 << 30;
/// An id in a name is looked for among this many generations of processes.
const GENERATIONS: usize = 8;
/// The kernel's own codes for a call that will be restarted.
const RESTARTS: std::ops::RangeInclusive<i32> = 512..=516;

pub struct Fact {
    pub place: PlaceId,
    pub name: &'static str,
    pub role: Role,
    pub outcome: Outcome,
    /// The run had already created the place, so this tells nothing of what it started with.
    pub is_after_creation: bool,
    /// Of the first task that had this outcome.
    pub comm: Rc<[u8]>,
    /// The place's fact before this one.
    earlier: Option<u32>,
}

#[derive(Default)]
struct Process {
    parent_pid: u32,
    /// What it last executed.
    program: Option<PlaceId>,
    /// The connections that are on their way, by descriptor.
    connecting: FxHashMap<i32, PlaceId>,
}

pub struct Run {
    pub(super) places: Places,
    pub(super) facts: Vec<Fact>,
    /// The working directory of its first call that had one.
    pub(super) start_directory: Option<PlaceId>,
    /// The last process to end had the status 0.
    pub(super) has_succeeded: bool,
    pub loss: Loss,
    pub has_used_io_uring: bool,
    selection: Selection,
    takes_requests: bool,
    processes: FxHashMap<u32, Process>,
    /// How many connections were begun and not seen to end.
    connecting: usize,
    learnt_ports: FxHashSet<u16>,
    comm: Rc<[u8]>,
    path: Vec<u8>,
    /// The file of the last descriptor, which is often that of the next.
    last_file: (Vec<u8>, PlaceId),
}

impl Run {
    /// It looks only at the calls of `selection`, and at io_uring's only if it `takes_requests`.
    pub fn new(selection: Selection, takes_requests: bool) -> Run {
        Run {
            places: Places::new(),
            facts: Vec::new(),
            start_directory: None,
            has_succeeded: false,
            loss: Loss::default(),
            has_used_io_uring: false,
            selection,
            takes_requests,
            processes: FxHashMap::default(),
            connecting: 0,
            learnt_ports: FxHashSet::default(),
            comm: Rc::default(),
            path: Vec::new(),
            last_file: Default::default(),
        }
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        self.places.bytes
            + self.facts.len() * size_of::<Fact>()
            + self.processes.capacity() * size_of::<Process>()
            + self.connecting * 2 * size_of::<(i32, PlaceId)>()
    }

    pub fn take(&mut self, event: &Event) {
        match *event {
            Event::Call(ref call) => self.call(call),
            Event::Task {
                ref stamp,
                parent_pid,
                ..
            } if stamp.tid == stamp.pid => {
                let process = Process {
                    parent_pid,
                    ..Process::default()
                };
                self.processes.insert(stamp.pid, process);
            }
            Event::Exit {
                ref stamp,
                status,
                whole_process: true,
            } => self.exit(stamp, status),
            Event::Lost(loss) => self.loss = self.loss.combine(loss, u64::saturating_add),
            _ => {}
        }
    }

    fn exit(&mut self, stamp: &Stamp, status: i32) {
        self.has_succeeded = status == 0;
        // Whether a writer outlasts its reader is a race.
        let is_by_broken_pipe =
            libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGPIPE;
        let program = self.processes.remove(&stamp.pid).and_then(|it| it.program);
        if let Some(program) = program.filter(|_| !is_by_broken_pipe) {
            self.note(
                stamp,
                program,
                "exit",
                Role::Program,
                Outcome::Exited(status),
            );
        }
    }

    fn call(&mut self, event: &CallEvent) {
        let call = &event.call;
        let (Some(syscall), Some(_)) = (call.syscall(), call.ret) else {
            return;
        };
        let (name, via) = (syscall.name(), event.operation.map(|it| it.via));
        self.has_used_io_uring |= name.starts_with("io_uring_");
        if !self.selection.selects(call) || (via == Some(Via::IoUring) && !self.takes_requests) {
            return;
        }
        let outcome = match call.errno().map(i32::from) {
            Some(errno) if errno == libc::EINTR || RESTARTS.contains(&errno) => return,
            Some(errno) => Outcome::failed(errno),
            None => Outcome::Succeeded,
        };
        let mut paths = 0;
        operands(call, &mut |operand| match operand {
            Operand::Path { path: [], .. } => {}
            Operand::Path { dirfd, path } => {
                self.path(event, name, (dirfd, path, paths), outcome);
                paths += 1;
            }
            Operand::Fd(fd) => self.descriptor(event, name, fd, outcome),
        });
        self.socket(event, name, outcome);
    }

    fn place_of_file(&mut self, stamp: &Stamp, path: &[u8]) -> PlaceId {
        let parent = |pid: &u32| Some(self.processes.get(pid)?.parent_pid);
        let is_id = |number| {
            let mut lineage = std::iter::successors(Some(stamp.pid), parent).take(GENERATIONS);
            // Small numbers are common in names, and few processes have them.
            number > 2 && (number == stamp.tid || lineage.any(|pid| pid == number))
        };
        self.places.file(path, is_id)
    }

    fn path(
        &mut self,
        event: &CallEvent,
        name: &'static str,
        (dirfd, path, index): (i32, &[u8], usize),
        outcome: Outcome,
    ) {
        let (call, stamp) = (&event.call, &event.stamp);
        let directory = file(call, When::Entry, dirfd);
        if self.start_directory.is_none() && dirfd == libc::AT_FDCWD {
            self.start_directory = directory
                .as_ref()
                .map(|path| self.places.file(path, |_| false));
        }
        let mut whole = std::mem::take(&mut self.path);
        whole.clear();
        join(directory.as_deref(), path, &mut whole);
        let id = self.place_of_file(stamp, &whole);
        self.path = whole;

        let (role, effect) = use_of_path(call, name, index);
        self.note(stamp, id, name, role, outcome);
        let place = self.places.get_mut(id);
        place.has_chosen_name |= effect.is_private && outcome != Outcome::failed(libc::EEXIST);
        if outcome == Outcome::Succeeded || outcome == Outcome::failed(libc::EEXIST) {
            place.note_presence(stamp.time);
        }
        if outcome == Outcome::Succeeded {
            place.is_removed |= effect.removes;
            if effect.creates {
                place.note_creation(event.entry_time.unwrap_or(0));
            }
            if verb(name) == "execve" {
                self.processes.entry(stamp.pid).or_default().program = Some(id);
            }
        }
    }

    fn descriptor(&mut self, event: &CallEvent, name: &'static str, fd: i32, outcome: Outcome) {
        let Some(path) = file(&event.call, When::Entry, fd) else {
            return;
        };
        let role = role_of_descriptor(&event.call, name);
        // Whether the other end of a FIFO or a terminal is ready is a race.
        if role == Role::Descriptor && outcome.is_provisional() {
            return;
        }
        if *path != self.last_file.0 {
            self.last_file.1 = self.place_of_file(&event.stamp, &path);
            (*path).clone_into(&mut self.last_file.0);
        }
        self.note(&event.stamp, self.last_file.1, name, role, outcome);
    }

    fn socket(&mut self, event: &CallEvent, name: &'static str, outcome: Outcome) {
        let (call, stamp) = (&event.call, &event.stamp);
        let fd = call.args[0] as i32;
        self.learnt_ports.extend(learnt_port(call, name));
        if let Some(address) = reached(call, name) {
            let is_id = |number| address.port.is_none() && number == stamp.pid;
            let mut id = self.places.child(ADDRESSES, &address.host, is_id);
            if let Some(port) = address.port {
                let known = self.places.all.len();
                let digits = &mut itoa::Buffer::new();
                id = self
                    .places
                    .child(id, digits.format(port).as_bytes(), |_| false);
                if id as usize >= known {
                    self.places.get_mut(id).has_chosen_name = self.learnt_ports.contains(&port);
                }
            }
            // Asking again about a connection that was made is no new outcome.
            let is_made = outcome == Outcome::failed(libc::EISCONN);
            let outcome = if is_made { Outcome::Succeeded } else { outcome };
            self.note(stamp, id, name, Role::Named, outcome);
            if outcome == Outcome::failed(libc::EINPROGRESS) {
                let process = self.processes.entry(stamp.pid).or_default();
                self.connecting += usize::from(process.connecting.insert(fd, id).is_none());
            }
        } else if let Some(process) = self.processes.get_mut(&stamp.pid)
            && !process.connecting.is_empty()
            && let Some(end) = end_of_connecting(call, name)
            && let Some(id) = process.connecting.remove(&fd)
        {
            self.connecting -= 1;
            if let Some(outcome) = end {
                self.note(stamp, id, "connect", Role::Named, outcome);
            }
        }
    }

    fn note(
        &mut self,
        stamp: &Stamp,
        id: PlaceId,
        name: &'static str,
        role: Role,
        outcome: Outcome,
    ) {
        let place = self.places.get_mut(id);
        let mut next = place.last_fact;
        while let Some(fact) = next.map(|index| &self.facts[index as usize]) {
            if (fact.role, fact.outcome, fact.name) == (role, outcome, name) {
                return;
            }
            next = fact.earlier;
        }
        if *self.comm != *stamp.comm {
            self.comm = stamp.comm.into();
        }
        self.facts.push(Fact {
            place: id,
            name,
            role,
            outcome,
            is_after_creation: place.was_created(),
            comm: self.comm.clone(),
            earlier: place.last_fact.replace(self.facts.len() as u32),
        });
    }
}

/// For a call after which a non-blocking `connect` is over: its outcome, if the call tells that.
fn end_of_connecting(call: &Call, name: &str) -> Option<Option<Outcome>> {
    match (name, call.args[1] as i32, call.args[2] as i32) {
        ("close", ..) => Some(None),
        ("getsockopt", libc::SOL_SOCKET, libc::SO_ERROR) => Some(Some(
            match split_pod(memory(call, When::Exit, call.args[3])?)?.0 {
                0 => Outcome::Succeeded,
                errno => Outcome::failed(errno),
            },
        )),
        _ => None,
    }
}
