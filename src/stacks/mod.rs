//! `-k`: turns the raw stack that comes before each call into named frames.

mod blocked;
mod copy;
mod events;
mod files;
mod frame;
mod frame_writer;
mod go_thread;
mod goroutine;
mod jit;
mod kernel_frames;
mod memory;
mod native;
mod probe;
mod python;
mod ranges;
mod records;
mod sleepers;
mod spaces;
mod stopped;
mod unwinder;

use std::sync::mpsc::{self, Sender};

use anyhow::Result;
use rustc_hash::FxHashSet;

use crate::capture::bpf::Core;
use crate::capture::{Companion, StopObserver};
use crate::notice::notice;
use crate::wire::Content;
use crate::wire::kernel_events::KernelEvents;
use crate::wire::{Head, Record, flag, kind, push_blob};
use blocked::BlockedThreads;
use copy::{StackEnds, copy_stacks};
use events::WaitingFrames;
use files::Unreadable;
use frame_writer::FrameWriter;
use go_thread::GoThread;
use jit::Jvms;
use kernel_frames::KernelNames;
use memory::Memory;
use native::Binaries;
use probe::Probe;
use python::{CodeObjects, PythonStack, PythonThread};
use records::{CodeHead, RawStack, stack_flag};
pub use sleepers::{Sleeper, SleeperStacks, robust_list_of};
use spaces::{Processes, Update};
pub use spaces::{Variables, shares_memory};
use stopped::Observer;
use unwinder::{Cut, Place, Unwinder};

const NODE_ADVICE: &str = "to name JavaScript functions, run node with --perf-prof (or --perf-basic-prof) and --interpreted-frames-native-stack";

/// Even with those flags, some frames of Node's start-up have no names. So the advice is given during
/// the trace only once the unnamed frames outnumber the named ones by this many.
const ADVICE_THRESHOLD: i64 = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwind {
    Dwarf,
    FramePointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub unwind: Unwind,
    pub max_stack: usize,
    /// The stacks of calls have the kernel's frames too.
    pub has_kernel_frames: bool,
}

/// What the trace asks of this companion.
struct Wanted {
    /// False if it only names the code of page faults.
    unwinds: bool,
    events: KernelEvents,
}

pub struct Stacks {
    options: Options,
    wanted: Wanted,
    kernel: KernelNames,
    waiting: WaitingFrames,
    updates: Sender<Update>,
    probe: Option<Probe>,
    processes: Processes,
    binaries: Binaries,
    codes: CodeObjects,
    blocked: BlockedThreads,
    jvms: Jvms,
    /// Each notice is given once.
    told: FxHashSet<String>,
    /// How many more of Node's JavaScript frames have had no name than have had one.
    unnamed_surplus: i64,
    frames: Vec<u8>,
}

impl Stacks {
    pub fn new(options: Options, content: &Content) -> Self {
        Unreadable::forget_reports();
        let (updates, receiver) = mpsc::channel();
        let (binaries, codes, blocked, told, frames) = Default::default();
        Self {
            options,
            wanted: Wanted {
                unwinds: content.stacks,
                events: content.events.clone(),
            },
            kernel: KernelNames::default(),
            waiting: WaitingFrames::default(),
            updates,
            probe: None,
            processes: Processes::new(receiver),
            binaries,
            codes,
            blocked,
            jvms: Jvms::default(),
            told,
            unnamed_surplus: 0,
            frames,
        }
    }

    fn add_code(&mut self, record: &Record) -> Option<()> {
        let (head, data) = record.body::<CodeHead>()?;
        let process = self.processes.as_of(head.process, head.changed)?;
        self.codes.add(&head, data, process.interpreter.as_ref()?);
        Some(())
    }

    /// `None` if the thread has moved on, or its memory may not be read.
    fn name_frames_in_progress(&mut self, call: &Head) -> Option<()> {
        let lister = &self.probe.as_ref()?.blocked_lister;
        let thread = self.blocked.find(call, lister)?;
        let (mut head, memory) = (thread.stack, Memory::of(thread.tid)?);
        // The records that follow this one must not see a later change.
        if head.changed > call.time {
            head.changed = 0;
        }
        let mut codes = CodeObjects::default();
        let ends = StackEnds {
            first_stack: thread.first_stack,
            thread_pointer: thread.thread_pointer,
        };
        let go = GoThread::find(&memory, &head, ends.thread_pointer);
        let bytes = copy_stacks(&mut head, &memory, ends, go.as_ref(), Unwind::Dwarf);
        let python_thread = PythonThread::new(&head, ends, 0);
        let max_stack = self.options.max_stack;
        let python = (head.flags & stack_flag::MAPPINGS_LOST == 0)
            .then(|| self.processes.as_of(head.process, head.changed))
            .flatten()
            .and_then(|process| process.interpreter.as_ref())
            .map(|interpreter| {
                let mut add = |code, data: &[u8]| codes.add(&code, data, interpreter);
                PythonStack::read(&memory, interpreter, python_thread, max_stack, &mut add)
            })
            .unwrap_or_default();
        head.flags |= python.flags;
        let stack = RawStack {
            head,
            python: &python.frames,
            links: &[],
            bytes: &bytes,
        };
        thread.is_still_in_same_call().then(|| {
            self.name_frames(&stack, call.time, Unwind::Dwarf, Some(&mut codes));
        })
    }

    fn push_frames(&mut self, head: Head, out: &mut Vec<u8>) {
        self.jvms.announce(head, out);
        push_blob(out, head, kind::FRAMES, &self.frames);
    }

    /// `own_codes` is for Python frames that did not come in a record.
    fn name_frames(
        &mut self,
        stack: &RawStack,
        time: u64,
        unwind: Unwind,
        own_codes: Option<&mut CodeObjects>,
    ) {
        self.frames.clear();
        let codes = own_codes.unwrap_or(&mut self.codes);
        let writer = FrameWriter::new(&mut self.frames, codes, self.options.max_stack);
        let is_known = !stack.has(stack_flag::MAPPINGS_LOST);
        let Some(process) = is_known
            .then(|| self.processes.as_of(stack.head.process, stack.head.changed))
            .flatten()
        else {
            return writer.write(&[], stack, Some(Cut::MappingsLost));
        };
        let (mut natives, cut) = Unwinder {
            process,
            binaries: &mut self.binaries,
            stack,
            time,
            options: Options {
                unwind,
                ..self.options
            },
        }
        .run();
        self.jvms.number(process, &mut natives);
        writer.write(&natives, stack, cut);
        if process.is_node {
            for frame in &natives {
                if frame.is_unnamed_javascript() {
                    self.unnamed_surplus += 1;
                } else if matches!(frame.place, Place::Jit(_)) {
                    self.unnamed_surplus -= 1;
                }
            }
            if self.unnamed_surplus > ADVICE_THRESHOLD && !self.told.contains(NODE_ADVICE) {
                self.processes.notices.push(NODE_ADVICE.to_owned());
            }
        }
    }
}

impl Companion for Stacks {
    fn attach(&mut self, core: &Core) -> Result<()> {
        self.probe = Some(Probe::attach(
            core,
            self.options,
            &self.wanted,
            self.updates.clone(),
        )?);
        Ok(())
    }

    fn attach_to_ptrace(&mut self) -> Result<Box<dyn StopObserver>> {
        Ok(Box::new(Observer::new(self.options, self.updates.clone())))
    }

    fn rewrite(&mut self, record: &Record, out: &mut Vec<u8>) {
        self.processes.advance(record.head.time);
        if record.head.kind == kind::EXIT {
            self.waiting.forget(record.head.tid);
        }
        if record.head.kind == kind::EXIT && record.head.has(flag::LAST_THREAD) {
            self.jvms.push_names(record.head, out);
            self.processes.forget(record.head.pid);
        }
        match record.head.kind {
            records::PYTHON_CODE => _ = self.add_code(record),
            records::CATCH_UP => {}
            events::KERNEL_STACK => _ = self.take_kernel_stack(record),
            events::RAW_FAULT => _ = self.push_fault(record, out),
            kind::TRACEPOINT => _ = self.push_tracepoint(record, out),
            records::STACK => {
                if let Some(stack) = RawStack::parse(record) {
                    self.name_frames(&stack, record.head.time, self.options.unwind, None);
                    self.pass_frames_on(record.head, &stack, out);
                }
            }
            kind::PENDING if self.wanted.unwinds => {
                if self.name_frames_in_progress(&record.head).is_some() {
                    self.push_frames(record.head, out);
                }
                out.extend_from_slice(record.bytes);
            }
            _ => out.extend_from_slice(record.bytes),
        }
        for text in self.processes.notices.drain(..) {
            if self.told.insert(text.clone()) {
                notice(text);
            }
        }
    }

    fn finish(&mut self) {
        self.jvms.finish();
        self.binaries.finish_downloads();
        if self.unnamed_surplus > 0 && !self.told.contains(NODE_ADVICE) {
            notice(NODE_ADVICE);
        }
    }
}
