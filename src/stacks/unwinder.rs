//! Unwinds one stack: by unwind tables where there are any, else by frame pointers.

use std::rc::Rc;

use super::jit::Name;
use super::native::registers::{Registers, StackMemory};
use super::native::{Binaries, Site};
use super::records::{RawStack, stack_flag};
use super::spaces::{Code, Process};
use super::{Options, Unwind};

/// Why a stack ends before its outermost frame.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    MaxStack,
    CopyLimit,
    RingPressure,
    Unreadable,
    NoTable,
    NoFramePointer,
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
            Cut::NoTable => "no unwind table or frame pointer",
            Cut::NoFramePointer => "no frame pointer; try --call-graph dwarf",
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

pub(super) struct Unwinder<'a, 'stack> {
    pub process: &'a Process,
    pub binaries: &'stack mut Binaries,
    pub stack: &'stack RawStack<'stack>,
    pub time: u64,
    pub options: Options,
}

impl<'a> Unwinder<'a, '_> {
    /// Innermost first.
    pub(super) fn run(mut self) -> (Vec<NativeFrame<'a>>, Option<Cut>) {
        let mut frames = Vec::new();
        let cut = self.collect(&mut frames).err();
        (frames, cut)
    }

    fn collect(&mut self, frames: &mut Vec<NativeFrame<'a>>) -> Result<(), Cut> {
        let stack = self.stack;
        let memory = StackMemory {
            start: stack.head.start,
            bytes: stack.bytes,
            links: stack.links,
        };
        let mut registers = Registers::new(stack.head.registers, stack.has(stack_flag::IS_32_BIT));
        let mut was_interrupted = false;
        // This is the reason to give if the last step turns out to have led outside any code.
        let mut cut_if_lost = Cut::MappingsLost;
        loop {
            let (ip, sp) = registers.ip().zip(registers.sp()).ok_or(Cut::Unreadable)?;
            // A return address is past its call, perhaps on another line or in another function.
            let rewind = u64::from(!was_interrupted);
            let address = ip.wrapping_sub(rewind);
            let code = self.process.code_at(address, self.binaries);
            let frame = self.describe(code.as_ref(), address, rewind, sp);
            if let (None, Place::Unnamed) = (&code, &frame.place) {
                return Err(cut_if_lost);
            }
            let site = if let Place::Binary(site) = &frame.place {
                Some(site.clone())
            } else {
                None
            };
            frames.push(frame);
            if site.as_ref().is_some_and(|site| {
                site.is_outermost() || (!site.has_rule() && self.is_at_end_of_stack(sp))
            }) {
                return Ok(());
            }
            if frames.len() >= self.options.max_stack {
                return Err(Cut::MaxStack);
            }

            let is_first = frames.len() == 1;
            let table = match (&code, &site) {
                (Some(Code::Binary { binary, .. }), Some(site)) if site.has_rule() => {
                    Some((binary, site))
                }
                _ => None,
            };
            let caller = match table {
                Some((binary, site)) => binary.caller(site, &registers, &memory),
                // A syscall stub with no table, as in glibc's clone, has pushed nothing.
                None if is_first => registers
                    .caller_by_return_address(&memory)
                    .filter(|caller| caller.ip().is_some_and(|ip| self.process.has_code_at(ip))),
                None => None,
            };
            let may_guess = table.is_none() || self.options.unwind == Unwind::FramePointer;
            let caller =
                caller.or_else(|| may_guess.then(|| registers.caller_by_frame_pointer(&memory))?);
            cut_if_lost = self.likely_cut(code.as_ref(), table.is_some(), &registers);
            was_interrupted = site.is_some_and(|site| site.is_signal_frame());
            // A caller lies further up the stack, with two exceptions. A signal's handler may run on
            // another stack, and vfork keeps its return address in a register.
            registers = caller
                .filter(|caller| was_interrupted || is_first || caller.sp() > Some(sp))
                .ok_or(cut_if_lost)?;
        }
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
        }
    }

    /// Whether the stack has no room above `sp` for a caller. Only this shows that the dynamic loader's
    /// entry point is outermost, because it has neither an unwind table nor a name.
    fn is_at_end_of_stack(&self, sp: u64) -> bool {
        let is_whole = !self
            .stack
            .has(stack_flag::COPY_AT_LIMIT | stack_flag::COPY_SPARED_RING);
        is_whole
            && self.options.unwind == Unwind::Dwarf
            && self
                .copy_end()
                .checked_sub(sp)
                .is_some_and(|left| left <= 16)
    }

    fn copy_end(&self) -> u64 {
        self.stack
            .head
            .start
            .saturating_add(self.stack.bytes.len() as u64)
    }

    /// Why the caller of a frame in `code` would not be found.
    fn likely_cut(&self, code: Option<&Code>, has_table: bool, registers: &Registers) -> Cut {
        let stack = self.stack;
        let ran_out = has_table
            || registers
                .get(registers.abi.bp)
                .is_some_and(|bp| bp.saturating_add(16) > self.copy_end());
        match code {
            Some(Code::Unreadable { .. }) => Cut::FileGone,
            _ if self.options.unwind == Unwind::FramePointer => Cut::NoFramePointer,
            _ if ran_out && stack.has(stack_flag::COPY_SPARED_RING) => Cut::RingPressure,
            _ if ran_out && stack.has(stack_flag::COPY_AT_LIMIT) => Cut::CopyLimit,
            _ if has_table => Cut::Unreadable,
            _ => Cut::NoTable,
        }
    }
}
