//! `-k` under ptrace. The tracer makes the same raw records as BPF does, and the reader names their
//! frames. So the target waits for a copy of its stack, but never for debug information to be read.

mod codes;
mod registers;

use std::sync::mpsc::Sender;

use bytemuck::{Zeroable, bytes_of, cast_slice};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::syscall;
use rustc_hash::FxHashMap;

use super::copy::{StackEnds, copy_stacks, follow_links};
use super::files::allow_many_open_files;
use super::go_thread::GoThread;
use super::memory::Memory;
use super::python::{PythonStack, PythonThread};
use super::records::{self, StackHead, stack_flag};
use super::spaces::{StoppedSpaces, Update, changes_space};
use super::{Options, Unwind};
use crate::capture::StopObserver;
use crate::capture::clock::now;
use crate::wire::{Head, push_record};
use codes::SentCodes;
use registers::ThreadRegisters;

/// The reader applies updates only when it gets a record. A target can map code without end and
/// make no selected call, so the reader gets a record after this many changes.
const CHANGES_BETWEEN_RECORDS: u64 = 1024;

/// What was seen at a thread's last stop.
struct Thread {
    seq: u32,
    registers: ThreadRegisters,
    /// As in `PythonThread`.
    python_state: u64,
    go: GoSearch,
}

/// Whether a thread is one of Go's.
#[derive(Clone, Copy)]
enum GoSearch {
    Due,
    Found(u64),
    Failed,
}

impl Thread {
    fn find_go(&mut self, memory: &Memory, stack: &StackHead) -> Option<GoThread> {
        let known = match self.go {
            GoSearch::Failed => return None,
            GoSearch::Found(address) => GoThread::read(memory, address),
            GoSearch::Due => None,
        };
        let go = known.or_else(|| GoThread::find(memory, stack, self.registers.thread_pointer));
        self.go = go
            .as_ref()
            .map_or(GoSearch::Failed, |go| GoSearch::Found(go.address));
        go
    }
}

/// Go makes this call in each of its threads, once the thread is set up.
fn sets_signal_stack(abi: Abi, nr: i32) -> bool {
    syscall(abi, nr).is_some_and(|call| call.name() == "sigaltstack")
}

pub(super) struct Observer {
    options: Options,
    spaces: StoppedSpaces,
    codes: SentCodes,
    threads: FxHashMap<u32, Thread>,
    changes: u64,
}

impl Observer {
    pub(super) fn new(options: Options, updates: Sender<Update>) -> Self {
        Self {
            options,
            spaces: StoppedSpaces::new(updates),
            codes: SentCodes::default(),
            threads: FxHashMap::default(),
            changes: 0,
        }
    }

    /// Does nothing unless the thread is stopped.
    fn note_registers(&mut self, head: &Head) {
        if let Some(registers) = ThreadRegisters::of(head.tid) {
            let known = self.threads.get(&head.tid);
            let thread = Thread {
                seq: head.seq,
                registers,
                python_state: known.map_or(0, |thread| thread.python_state),
                go: known.map_or(GoSearch::Due, |thread| thread.go),
            };
            self.threads.insert(head.tid, thread);
        }
    }

    fn push_stack(&mut self, head: &Head, out: &mut Vec<u8>) {
        let Some(thread) = self
            .threads
            .get_mut(&head.tid)
            .filter(|thread| thread.seq == head.seq)
        else {
            return;
        };
        let registers = thread.registers;
        let mut stack = StackHead {
            registers: registers.values,
            process: head.pid,
            flags: if registers.is_32_bit {
                stack_flag::IS_32_BIT
            } else {
                0
            },
            ..StackHead::zeroed()
        };
        let (mut frames, mut links, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
        let space = self.spaces.last_change(head.pid);
        match space {
            Some(space) => stack.changed = space.time,
            None => stack.flags |= stack_flag::MAPPINGS_LOST,
        }
        if let Some((space, memory)) = space.zip(Memory::of(head.tid)) {
            let Options {
                unwind, max_stack, ..
            } = self.options;
            let ends = StackEnds {
                first_stack: space.first_stack,
                thread_pointer: registers.thread_pointer,
            };
            let go = thread.find_go(&memory, &stack);
            bytes = copy_stacks(&mut stack, &memory, ends, go.as_ref(), unwind);
            if unwind == Unwind::FramePointer {
                links = follow_links(&stack, &memory, max_stack);
            }
            if let Some(interpreter) = self.spaces.interpreter(head.pid) {
                let wanted = PythonThread::new(&stack, ends, thread.python_state);
                let mut send = |code, data: &[u8]| self.codes.send(head, &stack, code, data, out);
                let python = PythonStack::read(&memory, interpreter, wanted, max_stack, &mut send);
                thread.python_state = python.state;
                stack.flags |= python.flags;
                frames = python.frames;
            }
        }
        (stack.python_frames, stack.links) = (frames.len() as u32, links.len() as u32);
        let head = Head {
            kind: records::STACK,
            ..*head
        };
        let pieces = [
            bytes_of(&stack),
            cast_slice(&frames),
            cast_slice(&links),
            &bytes,
        ];
        push_record(out, head, &pieces);
    }
}

impl StopObserver for Observer {
    fn watches(&self, abi: Abi, nr: i32) -> bool {
        changes_space(abi, nr) || sets_signal_stack(abi, nr)
    }

    fn call_entered(&mut self, head: &Head) {
        self.note_registers(head);
    }

    fn after_call(
        &mut self,
        head: &Head,
        call: (Abi, i32, &[u64; 6]),
        ret: i64,
        out: &mut Vec<u8>,
    ) {
        if sets_signal_stack(call.0, call.1)
            && let Some(thread) = self.threads.get_mut(&head.tid)
        {
            thread.go = GoSearch::Due;
        }
        let renewed = self.spaces.follow_new_memory(head, call, ret);
        if self
            .spaces
            .follow_call(head, call, ret)
            .or(renewed)
            .is_none()
        {
            return;
        }
        self.changes += 1;
        if self.changes.is_multiple_of(CHANGES_BETWEEN_RECORDS) {
            let (kind, time) = (records::CATCH_UP, now());
            push_record(
                out,
                Head {
                    kind,
                    time,
                    ..*head
                },
                &[],
            );
        }
    }

    fn before_record(&mut self, head: &Head, out: &mut Vec<u8>) {
        self.note_registers(head);
        self.spaces.find_unseen_changes(head);
        self.push_stack(head, out);
    }

    fn forget_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }

    fn process_started(&mut self, head: &Head, parent: Option<u32>, is_whole: bool) {
        if parent.is_none() {
            allow_many_open_files();
        }
        self.spaces.start(head, parent, is_whole);
    }

    fn process_execed(&mut self, head: &Head) {
        self.spaces.exec(head);
    }

    fn process_ended(&mut self, head: &Head) {
        self.spaces.end(head);
    }
}
