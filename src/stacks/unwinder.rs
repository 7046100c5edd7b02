//! Unwinds one stack: by tables where there are any, else by the machine code, else by frame pointers.

use std::rc::Rc;

use super::goroutine::{Goroutine, is_forced_call};
use super::jit::Name;
use super::native::registers::{Abi, Machine, Registers};
use super::native::stack_memory::StackMemory;
use super::native::{Binaries, Finding, Site, Visit, signal_frame};
use super::records::{RawStack, stack_flag};
use super::spaces::{Code, Process};
use super::{Options, Unwind};

/// No more of a frame than this is searched for the return address of a frame that was missed.
const MAX_SEARCHED_FRAME: u64 = 16 << 10;
/// What a program's first instructions push.
const MAX_ENTRY_FRAME: u64 = 16;
/// All other frames have a return address on the stack. A walk that finds more goes in a circle.
const MAX_FRAMES_IN_REGISTERS: usize = 8;

/// Why a stack ends before its outermost frame.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    MaxStack,
    CopyLimit,
    RingPressure,
    Unreadable,
    HasRun,
    NoTable,
    NoFramePointer,
    OtherStack,
    Arm32,
    FileGone,
    MappingsLost,
    PythonLimit,
    PythonUnreadable,
}

impl Cut {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Cut::MaxStack => "--max-stack reached",
            Cut::CopyLimit => "the rest of the native stack was not copied",
            Cut::RingPressure => "the ring was filling up; raise -m",
            Cut::Unreadable => "the stack could not be read",
            Cut::HasRun => "the thread has run since it was seen",
            Cut::NoTable => "no unwind table or frame pointer",
            Cut::NoFramePointer => "no frame pointer; try --call-graph dwarf",
            Cut::OtherStack => "the rest is on another stack",
            Cut::Arm32 => "32-bit Arm code is not unwound",
            Cut::FileGone => "the mapped file could not be read",
            Cut::MappingsLost => "the process's mappings are unknown",
            Cut::PythonLimit => "too many Python frames",
            Cut::PythonUnreadable => "a Python frame could not be read",
        }
    }
}

pub(super) enum Place {
    Binary(Rc<Site>),
    Jit(Name),
    /// Anonymous memory that no JIT file describes, or a file that cannot be read.
    Unnamed,
}

/// A frame of machine code.
pub(super) struct NativeFrame<'a> {
    pub place: Place,
    pub module: Option<&'a str>,
    /// The return address, as the module numbers it, or as the process does if there is no module.
    pub offset: u64,
    /// The frame occupies the stack from here up to the next frame's `sp`.
    pub sp: u64,
    /// It was found by a frame pointer that its callee may not have kept, so frames may be missing
    /// between the two.
    pub is_guessed: bool,
}

impl NativeFrame<'_> {
    pub(super) fn function(&self) -> Option<&str> {
        match &self.place {
            Place::Binary(site) => site.function(),
            Place::Jit(name) => name.source.function.as_deref(),
            Place::Unnamed => None,
        }
    }

    /// Whether V8 gave this frame no name, or only that of the entry to its interpreter.
    pub(super) fn is_unnamed_javascript(&self) -> bool {
        match self.function() {
            Some(name) => {
                name.starts_with("Builtin") && name.ends_with("InterpreterEntryTrampoline")
            }
            None => self.module.is_none(),
        }
    }
}

/// Why a frame is at its instruction.
#[derive(Clone, Copy, PartialEq)]
enum Pause {
    Syscall,
    Call,
    /// A call of Go code that does not handle signals, which saves a look for a trampoline.
    GoCall,
    Signal,
}

impl Pause {
    fn is_call(self) -> bool {
        matches!(self, Pause::Call | Pause::GoCall)
    }
}

/// A frame that has been found, but not yet named.
struct Position {
    registers: Registers,
    pause: Pause,
    is_guessed: bool,
}

impl Position {
    fn new(registers: Registers, pause: Pause) -> Self {
        Self {
            registers,
            pause,
            is_guessed: false,
        }
    }
}

pub(super) struct Unwinder<'a, 'stack> {
    pub process: &'a Process,
    pub binaries: &'stack mut Binaries,
    pub stack: &'stack RawStack<'stack>,
    pub time: u64,
    pub options: Options,
}

impl<'a> Unwinder<'a, '_> {
    /// Innermost first.
    pub(super) fn run(self) -> (Vec<NativeFrame<'a>>, Option<Cut>) {
        let is_32_bit = self.stack.has(stack_flag::IS_32_BIT);
        let registers = Registers::captured(&self.stack.head.registers, is_32_bit);
        self.run_from(registers)
    }

    /// The same, for a thread of which only some registers are known.
    pub(super) fn run_from(self, registers: Registers) -> (Vec<NativeFrame<'a>>, Option<Cut>) {
        let pause = match self.stack.has(stack_flag::INTERRUPTED) {
            true => Pause::Signal,
            false => Pause::Syscall,
        };
        self.run_at(Position::new(registers, pause))
    }

    /// The frames from a caller outwards. `None` if no function could return to there.
    pub(super) fn run_from_caller(
        mut self,
        caller: Registers,
    ) -> Option<(Vec<NativeFrame<'a>>, Option<Cut>)> {
        self.is_return_address(&caller)
            .then(|| self.run_at(Position::new(caller, Pause::Call)))
    }

    fn run_at(mut self, start: Position) -> (Vec<NativeFrame<'a>>, Option<Cut>) {
        let mut frames = Vec::new();
        let cut = self.collect(start, &mut frames).err();
        (frames, cut)
    }

    fn collect(&mut self, mut at: Position, frames: &mut Vec<NativeFrame<'a>>) -> Result<(), Cut> {
        let head = &self.stack.head;
        let memory = StackMemory::of(self.stack);
        let abi = at.registers.abi;
        let mut goroutine = Goroutine {
            left_at: Some(head.goroutine_sp).filter(|&sp| sp != 0),
        };
        // This is the reason to give if the last step turns out to have led outside any code.
        let mut cut_if_lost = Cut::MappingsLost;
        loop {
            let (ip, sp) = at
                .registers
                .ip()
                .zip(at.registers.sp())
                .ok_or(Cut::Unreadable)?;
            // A return address is past its call, perhaps on another line or in another function.
            let mut rewind = u64::from(at.pause != Pause::Signal);
            let (mut code, mut visit) = self.locate(ip, rewind, abi);
            let is_trampoline = at.pause != Pause::GoCall
                && visit.as_ref().is_some_and(Visit::is_signal_trampoline);
            if is_trampoline && at.pause.is_call() {
                rewind = 0;
                (code, visit) = self.locate(ip, rewind, abi);
            }
            let mut frame = self.describe(code.as_ref(), ip.wrapping_sub(rewind), rewind, sp);
            if let (None, Place::Unnamed) = (&code, &frame.place) {
                return Err(cut_if_lost);
            }
            frame.is_guessed = at.is_guessed;
            frames.push(frame);
            if abi.machine == Machine::Arm32 {
                return Err(Cut::Arm32);
            }
            let visit = visit.as_ref();
            if !is_trampoline && visit.is_some_and(|visit| self.is_outermost(visit, &at, &memory)) {
                return Ok(());
            }
            if frames.len() >= self.options.max_stack {
                return Err(Cut::MaxStack);
            }
            if frames.len() > memory.word_count(abi.word) + MAX_FRAMES_IN_REGISTERS {
                return Err(Cut::Unreadable);
            }

            let go = visit.and_then(|visit| visit.site.go);
            let moves_stack = go.is_some_and(|go| go.moves_stack);
            let (caller, has_rule) = match (visit, go) {
                _ if is_trampoline => {
                    let interrupted = signal_frame::recipe(abi).apply(&at.registers, &memory);
                    (
                        interrupted.map(|found| Position::new(found, Pause::Signal)),
                        true,
                    )
                }
                (Some(visit), Some(go)) => {
                    let caller = goroutine
                        .caller(visit, go, at.pause.is_call(), &at.registers, &memory)
                        .filter(|caller| !moves_stack || self.is_return_address(caller));
                    let pause = match visit.site.function() {
                        name if is_forced_call(name) => Pause::Signal,
                        Some("runtime.sigtramp") => Pause::Call,
                        _ => Pause::GoCall,
                    };
                    (caller.map(|found| Position::new(found, pause)), true)
                }
                _ => self.caller_by_rule(visit, &at, &memory),
            };
            let may_guess = !has_rule || self.options.unwind == Unwind::FramePointer;
            let guess = || self.guess_caller(code.as_ref(), &at, has_rule, &memory);
            let caller = caller.or_else(|| may_guess.then(guess)?);
            cut_if_lost = match moves_stack {
                true => Cut::OtherStack,
                false => self.likely_cut(code.as_ref(), has_rule, &at.registers, &memory),
            };
            // A caller lies further up the stack, unless it is on another one. The innermost function
            // may also have its return address in a register, as vfork does.
            let is_exempt = moves_stack || !at.pause.is_call();
            at = caller
                .filter(|caller| {
                    is_exempt || caller.pause == Pause::Signal || caller.registers.sp() > Some(sp)
                })
                .ok_or(cut_if_lost)?;
        }
    }

    /// What lies `rewind` bytes before `ip`.
    fn locate(
        &mut self,
        ip: u64,
        rewind: u64,
        abi: &'static Abi,
    ) -> (Option<Code<'a>>, Option<Visit<'a>>) {
        let code = self.process.code_at(ip.wrapping_sub(rewind), self.binaries);
        let visit = match code {
            Some(Code::Binary {
                binary,
                file,
                address,
                ..
            }) => Some(Visit {
                binary,
                file,
                site: binary.site(address),
                ip: address.wrapping_add(rewind),
                abi,
            }),
            _ => None,
        };
        (code, visit)
    }

    fn is_outermost(&self, visit: &Visit, at: &Position, memory: &StackMemory) -> bool {
        let site = &visit.site;
        site.is_outermost()
            || (!site.has_rule()
                && site.go.is_none()
                && (self.is_at_end_of_stack(&at.registers, memory)
                    || visit.finding(at.pause.is_call()) == Some(&Finding::Outermost)))
    }

    /// The caller by the unwind table or by the machine code, and whether either has a rule.
    fn caller_by_rule(
        &mut self,
        visit: Option<&Visit>,
        at: &Position,
        memory: &StackMemory,
    ) -> (Option<Position>, bool) {
        let Some(visit) = visit else {
            return (None, false);
        };
        if visit.site.has_rule() {
            let pause = if visit.site.is_signal_frame() {
                Pause::Signal
            } else {
                Pause::Call
            };
            let caller = visit.caller_by_table(&at.registers, memory);
            return (caller.map(|found| Position::new(found, pause)), true);
        }
        let Some(Finding::Caller(recipe)) = visit.finding(at.pause.is_call()) else {
            return (None, false);
        };
        match recipe.apply(&at.registers, memory) {
            // The code does not keep to the usual conventions, as V8's does not.
            Some(caller) if !self.is_return_address(&caller) => (None, false),
            caller => (caller.map(|found| Position::new(found, Pause::Call)), true),
        }
    }

    /// The caller by convention alone.
    fn guess_caller(
        &mut self,
        code: Option<&Code>,
        at: &Position,
        has_rule: bool,
        memory: &StackMemory,
    ) -> Option<Position> {
        let registers = at.registers;
        let linked = registers.caller_by_frame_pointer(memory);
        // A stub that makes a syscall has most likely pushed nothing.
        if at.pause == Pause::Syscall
            && !has_rule
            && let Some(caller) = registers.caller_of_leaf(memory)
            && linked.is_none_or(|linked| linked.ip() != caller.ip())
            && self.is_return_address(&caller)
        {
            return Some(Position {
                is_guessed: true,
                ..Position::new(caller, Pause::Call)
            });
        }
        let caller = linked?;
        // V8 keeps frame pointers in all its code.
        if self.process.is_of_v8(code) {
            return Some(Position::new(caller, Pause::Call));
        }
        let is_in_binary = matches!(self.locate(caller.ip()?, 1, caller.abi), (_, Some(_)));
        (!is_in_binary || self.is_return_address(&caller)).then(|| Position {
            is_guessed: self.options.unwind == Unwind::Dwarf
                && self.may_skip_a_frame(&registers, &caller, memory),
            ..Position::new(caller, Pause::Call)
        })
    }

    /// Whether a function could return to where `registers` are.
    fn is_return_address(&mut self, registers: &Registers) -> bool {
        let Some(ip) = registers.ip() else {
            return false;
        };
        match self.locate(ip, 1, registers.abi) {
            (_, Some(visit)) => {
                visit.site.is_outermost()
                    || visit.site.is_signal_frame()
                    || visit.is_after_call()
                    || visit.is_signal_trampoline()
            }
            (code, None) => code.is_some(),
        }
    }

    /// If a function keeps no frame pointer, the register leads past its caller. Its own return
    /// address then lies somewhere on the way.
    fn may_skip_a_frame(&self, from: &Registers, caller: &Registers, memory: &StackMemory) -> bool {
        let Some((sp, fp)) = from.sp().zip(from.fp()) else {
            return true;
        };
        let is_code = |word| self.process.has_code_at(from.without_signature(word));
        let link = from.link().map(|link| from.without_signature(link));
        let word = from.abi.word;
        fp - sp > MAX_SEARCHED_FRAME
            || link.is_some_and(|link| Some(link) != caller.ip())
            || (sp..fp)
                .step_by(word.into())
                .any(|at| memory.word(at, word).is_none_or(is_code))
    }

    fn describe(
        &self,
        code: Option<&Code<'a>>,
        address: u64,
        rewind: u64,
        sp: u64,
    ) -> NativeFrame<'a> {
        let compiled = || {
            self.process
                .jit
                .name(address, self.time, self.process.root.as_deref())
                .map(Place::Jit)
        };
        let (place, module, offset) = match code {
            Some(&Code::Binary {
                module,
                binary,
                address,
                ..
            }) => (Place::Binary(binary.site(address)), Some(module), address),
            _ if let Some(place) = compiled() => (place, None, address),
            Some(&Code::Unreadable { module, offset }) => (Place::Unnamed, Some(module), offset),
            _ => (Place::Unnamed, None, address),
        };
        NativeFrame {
            place,
            module,
            offset: offset.wrapping_add(rewind),
            sp,
            is_guessed: false,
        }
    }

    /// Whether the stack has no room above the frame for a caller. Only this shows that the dynamic
    /// loader's entry point is outermost, because it has neither an unwind table nor a name.
    fn is_at_end_of_stack(&self, registers: &Registers, memory: &StackMemory) -> bool {
        let is_whole = !self
            .stack
            .has(stack_flag::COPY_AT_LIMIT | stack_flag::COPY_SPARED_RING);
        let left = |sp| Some(memory.piece_at(sp)?.end - sp);
        is_whole
            && self.options.unwind == Unwind::Dwarf
            && registers.link().is_none()
            && registers
                .sp()
                .and_then(left)
                .is_some_and(|left| left <= MAX_ENTRY_FRAME)
    }

    /// Why the caller of a frame in `code` would not be found.
    fn likely_cut(
        &self,
        code: Option<&Code>,
        has_rule: bool,
        registers: &Registers,
        memory: &StackMemory,
    ) -> Cut {
        let stack = self.stack;
        let piece = registers.sp().and_then(|sp| memory.piece_at(sp));
        let ran_out = has_rule
            || registers
                .fp()
                .zip(piece.as_ref())
                .is_some_and(|(fp, piece)| fp.saturating_add(16) > piece.end);
        match code {
            Some(Code::Unreadable { .. }) => Cut::FileGone,
            _ if self.options.unwind == Unwind::FramePointer => Cut::NoFramePointer,
            _ if ran_out && stack.has(stack_flag::COPY_SPARED_RING) => Cut::RingPressure,
            _ if ran_out && stack.has(stack_flag::COPY_AT_LIMIT) => Cut::CopyLimit,
            _ if piece.is_none() && !stack.bytes.is_empty() => Cut::OtherStack,
            _ if has_rule => Cut::Unreadable,
            _ => Cut::NoTable,
        }
    }
}
