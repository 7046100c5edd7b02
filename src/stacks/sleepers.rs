//! The stacks of blocked threads that are neither traced nor stopped, for `--waits`.
//!
//! /proc gives only the stack pointer and the instruction pointer. The unwind tables mostly need no more.
//! Where a frame needs the frame pointer, and no callee has saved that, the stack is searched for it.

use std::rc::Rc;
use std::sync::mpsc;

use bytemuck::Zeroable;

use super::copy::{StackEnds, copy_stacks};
use super::files::allow_many_open_files;
use super::frame_writer::FrameWriter;
use super::memory::Memory;
use super::native::Binaries;
use super::native::registers::{HOST, Machine, Registers};
use super::native::stack_memory::StackMemory;
use super::python::{CodeObjects, PythonStack, PythonThread};
use super::records::{RawStack, StackHead, stack_flag};
use super::spaces::{Code, Process, Processes, StoppedSpaces};
use super::unwinder::{Cut, NativeFrame, Unwinder};
use super::{Options, Unwind};
use crate::capture::clock::now;
use crate::notice::notice;
use crate::wire::Head;

/// How far above a frame's stack pointer its return address is looked for.
const MAX_SEARCHED_FRAME: u64 = 64 << 10;
const MAX_CANDIDATES: usize = 64;

pub struct Sleeper {
    pub pid: u32,
    pub tid: u32,
    pub sp: u64,
    pub pc: u64,
    pub is_in_call: bool,
    pub is_32_bit: bool,
}

pub struct SleeperStacks {
    max_stack: usize,
    spaces: StoppedSpaces,
    processes: Processes,
    binaries: Binaries,
    /// The process whose files are held. Only one is, since a snapshot may have thousands.
    current: Option<Head>,
}

impl SleeperStacks {
    pub fn new(max_stack: usize) -> Self {
        allow_many_open_files();
        let (updates, receiver) = mpsc::channel();
        Self {
            max_stack,
            spaces: StoppedSpaces::new(updates),
            processes: Processes::new(receiver),
            binaries: Binaries::default(),
            current: None,
        }
    }

    /// The frames, as a record has them. `has_not_run` is asked once the thread's memory has been read.
    pub fn frames(&mut self, thread: &Sleeper, has_not_run: impl FnOnce() -> bool) -> Vec<u8> {
        self.enter(thread);
        let (mut blob, mut codes) = (Vec::new(), CodeObjects::default());
        let mut stack = RawStack {
            head: head_of(thread),
            python: &[],
            links: &[],
            bytes: &[],
        };
        let space = self.spaces.last_change(thread.pid);
        let process = space.and_then(|space| self.processes.as_of(thread.pid, space.time));
        let Some(((space, process), memory)) = space.zip(process).zip(Memory::of(thread.tid))
        else {
            FrameWriter::new(&mut blob, &mut codes, 0).write(&[], &stack, Some(Cut::Unreadable));
            return blob;
        };
        let ends = StackEnds {
            first_stack: space.first_stack,
            thread_pointer: thread_pointer(thread.tid, &memory).unwrap_or(0),
        };
        let bytes = copy_stacks(&mut stack.head, &memory, ends, None, Unwind::Dwarf);
        let python = process.interpreter.as_ref().map(|interpreter| {
            let wanted = PythonThread::new(&stack.head, ends, 0);
            let mut add = |code, data: &[u8]| codes.add(&code, data, interpreter);
            PythonStack::read(&memory, interpreter, wanted, self.max_stack, &mut add)
        });
        let python = python.unwrap_or_default();
        let writer = FrameWriter::new(&mut blob, &mut codes, self.max_stack);
        if !has_not_run() {
            writer.write(&[], &stack, Some(Cut::HasRun));
            return blob;
        }
        stack.head.flags |= python.flags;
        (stack.python, stack.bytes) = (&python.frames, &bytes);
        let mut walk = Walk {
            process,
            binaries: &mut self.binaries,
            stack: &stack,
            memory: &memory,
            max_stack: self.max_stack,
        };
        let (natives, cut) = walk.run();
        writer.write(&natives, &stack, cut);
        blob
    }

    pub fn finish(mut self) {
        self.binaries.finish_downloads();
        self.processes.notices.sort();
        self.processes.notices.dedup();
        self.processes.notices.iter().for_each(notice);
    }

    fn enter(&mut self, thread: &Sleeper) {
        if self.current.is_some_and(|head| head.pid == thread.pid) {
            return;
        }
        let head = Head {
            pid: thread.pid,
            tid: thread.tid,
            ..Head::zeroed()
        };
        if let Some(before) = self.current.replace(head) {
            self.spaces.end(&before);
        }
        self.spaces.start(&head, None, true);
        self.processes.advance(now());
    }
}

fn head_of(thread: &Sleeper) -> StackHead {
    let mut head = StackHead::zeroed();
    head.registers[usize::from(HOST.sp)] = thread.sp;
    head.registers[usize::from(HOST.ip)] = thread.pc;
    if thread.is_32_bit {
        head.flags |= stack_flag::IS_32_BIT;
    }
    if !thread.is_in_call {
        head.flags |= stack_flag::INTERRUPTED;
    }
    head
}

/// Where a thread has the head of its list of robust mutexes. glibc keeps that in its descriptor of the thread.
pub fn robust_list_of(tid: u32) -> Option<u64> {
    let (mut head, mut size) = (0u64, 0usize);
    // SAFETY: the kernel writes one word to each of the two.
    let result =
        unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut size) };
    (result == 0 && head != 0).then_some(head)
}

/// On arm64 it is only near enough to tell the thread from all others.
fn thread_pointer(tid: u32, memory: &Memory) -> Option<u64> {
    const MAX_DESCRIPTOR: u64 = 4096;
    let inside = robust_list_of(tid)?;
    if HOST.machine == Machine::Arm64 {
        return Some(inside);
    }
    // The first and third words of the descriptor are its own address.
    let mut places = (0..MAX_DESCRIPTOR)
        .step_by(8)
        .filter_map(|back| inside.checked_sub(back));
    places.find(|&place| {
        matches!(memory.value::<[u64; 3]>(place), Some([first, _, third]) if first == place && third == place)
    })
}

struct Walk<'a, 'stack> {
    process: &'a Process,
    binaries: &'stack mut Binaries,
    stack: &'stack RawStack<'stack>,
    memory: &'stack Memory,
    max_stack: usize,
}

impl<'a> Walk<'a, '_> {
    fn unwinder(&mut self) -> Unwinder<'a, '_> {
        Unwinder {
            process: self.process,
            binaries: self.binaries,
            stack: self.stack,
            time: now(),
            options: Options {
                unwind: Unwind::Dwarf,
                max_stack: self.max_stack,
                has_kernel_frames: false,
            },
        }
    }

    fn run(&mut self) -> (Vec<NativeFrame<'a>>, Option<Cut>) {
        let head = &self.stack.head;
        let given = Registers::captured(&head.registers, self.stack.has(stack_flag::IS_32_BIT));
        let mut known = Registers::unknown(given.abi);
        known.set(given.abi.sp, given.sp());
        known.set(given.abi.ip, given.ip());
        let (mut frames, cut) = self.unwinder().run_from(known);
        let lacks_register = matches!(cut, Some(Cut::Unreadable | Cut::CopyLimit | Cut::NoTable));
        let last = frames.last().filter(|_| lacks_register);
        match last.and_then(|last| self.callers_of(last, known)) {
            Some((callers, cut)) => {
                frames.extend(callers);
                (frames, cut)
            }
            None => (frames, cut),
        }
    }

    /// Tries each place above `frame` as its frame pointer. A stack also holds the return addresses of
    /// calls that are over, so the callers are a guess unless the first is seen to call this very function.
    fn callers_of(
        &mut self,
        frame: &NativeFrame,
        mut registers: Registers,
    ) -> Option<(Vec<NativeFrame<'a>>, Option<Cut>)> {
        let (abi, copy, process) = (registers.abi, StackMemory::of(self.stack), self.process);
        let end = copy
            .piece_at(frame.sp)?
            .end
            .min(frame.sp.saturating_add(MAX_SEARCHED_FRAME));
        registers.set(abi.sp, Some(frame.sp));
        let candidates = (frame.sp..end)
            .step_by(abi.word.into())
            .filter_map(|place| {
                registers.set(abi.fp, Some(place));
                let caller = registers.caller_by_frame_pointer(&copy)?;
                process.has_code_at(caller.ip()?).then_some(caller)
            });
        let mut guess = None;
        for caller in candidates.take(MAX_CANDIDATES) {
            let called = self.function_called_before(&caller);
            let is_sure = called.is_some() && called.as_deref() == frame.function();
            if guess.is_some() && !is_sure {
                continue;
            }
            let Some((mut callers, cut)) = self.unwinder().run_from_caller(caller) else {
                continue;
            };
            if matches!(cut, None | Some(Cut::MaxStack)) {
                callers
                    .iter_mut()
                    .take(1)
                    .for_each(|first| first.is_guessed = !is_sure);
                if is_sure {
                    return Some((callers, cut));
                }
                guess = Some((callers, cut));
            }
        }
        guess
    }

    /// The function that an x86 `call` names, if one ends where `caller` goes on.
    fn function_called_before(&mut self, caller: &Registers) -> Option<Rc<str>> {
        const CALL: u8 = 0xe8;
        let ip = caller.ip().filter(|_| HOST.machine == Machine::X86_64)?;
        let [CALL, distance @ ..] = self.memory.value::<[u8; 5]>(ip.checked_sub(5)?)? else {
            return None;
        };
        let target = ip.wrapping_add_signed(i32::from_le_bytes(distance).into());
        match self.process.code_at(target, self.binaries)? {
            Code::Binary {
                binary, address, ..
            } => Some(binary.symbol_at(address)?.0),
            _ => None,
        }
    }
}
