//! Joins a stack's parts, gives tracepoints and page faults their stacks, and names the code that faulted.

use bytemuck::{Pod, Zeroable, bytes_of};
use rustc_hash::FxHashMap;

use super::Stacks;
use super::records::{RawStack, stack_flag};
use super::spaces::Code;
use crate::capture::bpf::twins::{c, same_layout};
use crate::wire::frames::{Frame, FrameKind};
use crate::wire::kernel_events::{FaultBody, TracepointBody, fault_flag};
use crate::wire::{Head, Record, kind, push_record, until_nul};

pub(super) const KERNEL_STACK: u16 = c::stack_record_kind::RECORD_KERNEL_STACK.0 as u16;
pub(super) const RAW_FAULT: u16 = c::stack_record_kind::RECORD_RAW_FAULT.0 as u16;

const MISSING: Frame = Frame {
    function: b"a part of the stack could not be captured",
    ..Frame::unknown(FrameKind::Cut)
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KernelStack {
    count: u32,
    is_of_event: u16,
    is_whole: u16,
    addresses: [u64; c::event_number::MAX_KERNEL_FRAMES.0 as usize],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RawFault {
    address: u64,
    ip: u64,
    file_offset: u64,
    changed: u64,
    process: u32,
    names_size: u32,
    flags: u16,
    area: u16,
    reserved: u32,
}

same_layout!(KernelStack = kernel_stack after Head { count, is_of_event, is_whole, addresses });
same_layout!(RawFault = raw_fault after Head {
    address, ip, file_offset, changed, process, names_size, flags, area, reserved
});

/// The frames that wait for the rest of their stack or for their event. A tracepoint can fire between
/// the parts of a call's stack, so the key is a thread and whether they are of an event.
#[derive(Default)]
pub(super) struct WaitingFrames(FxHashMap<(u32, bool), Waiting>);

struct Waiting {
    seq: u32,
    frames: Vec<u8>,
    is_whole: bool,
}

impl WaitingFrames {
    fn keep(&mut self, head: &Head, is_of_event: bool, frames: Vec<u8>, is_whole: bool) {
        let waiting = Waiting {
            seq: head.seq,
            frames,
            is_whole,
        };
        self.0.insert((head.tid, is_of_event), waiting);
    }

    fn take(&mut self, head: &Head, is_of_event: bool) -> Option<Waiting> {
        let waiting = self.0.remove(&(head.tid, is_of_event));
        waiting.filter(|waiting| waiting.seq == head.seq)
    }

    pub(super) fn forget(&mut self, tid: u32) {
        for is_of_event in [false, true] {
            self.0.remove(&(tid, is_of_event));
        }
    }
}

/// As the kernel names it in `/proc/PID/maps`, and as perf names anonymous memory.
fn mapping_name(area: u16, names: &[u8]) -> Vec<u8> {
    match c::area_kind(area.into()) {
        c::area_kind::AREA_FILE => {
            let names = names.rsplit(|&byte| byte == 0).filter(|it| !it.is_empty());
            names
                .flat_map(|name| [b"/", name])
                .flatten()
                .copied()
                .collect()
        }
        c::area_kind::AREA_NAMED => until_nul(names).into(),
        c::area_kind::AREA_HEAP => b"[heap]".into(),
        c::area_kind::AREA_STACK => b"[stack]".into(),
        c::area_kind::AREA_ANONYMOUS => b"//anon".into(),
        _ => Vec::new(),
    }
}

/// Where an instruction is. The names are empty if they are unknown.
#[derive(Default)]
struct CodePlace {
    function: Vec<u8>,
    function_offset: Option<u64>,
    module: Vec<u8>,
    module_offset: u64,
}

impl Stacks {
    pub(super) fn take_kernel_stack(&mut self, record: &Record) -> Option<()> {
        let (stack, _) = record.body::<KernelStack>()?;
        let mut frames = Vec::new();
        let addresses = stack.addresses.get(..stack.count as usize)?;
        self.kernel.push_frames(addresses, &mut frames);
        let (is_of_event, is_whole) = (stack.is_of_event != 0, stack.is_whole != 0);
        self.waiting
            .keep(&record.head, is_of_event, frames, is_whole);
        Some(())
    }

    /// Passes on the frames that have just been named for `stack`, under those of the kernel.
    pub(super) fn pass_frames_on(&mut self, head: Head, stack: &RawStack, out: &mut Vec<u8>) {
        let is_of_event = stack.has(stack_flag::OF_EVENT);
        if stack.has(stack_flag::AFTER_KERNEL) {
            let mut inner = Vec::new();
            match self.waiting.take(&head, is_of_event) {
                Some(waiting) => inner = waiting.frames,
                None => MISSING.push(&mut inner),
            }
            self.frames.splice(..0, inner);
        }
        if is_of_event {
            self.jvms.announce(head, out);
            self.waiting.keep(&head, true, self.frames.clone(), true);
        } else {
            self.push_frames(head, out);
        }
    }

    /// Empty without `-k`.
    fn frames_of_event(&mut self, head: &Head) -> Vec<u8> {
        let waiting = self.waiting.take(head, true);
        let (mut frames, is_whole) =
            waiting.map_or((Vec::new(), false), |it| (it.frames, it.is_whole));
        if self.wanted.unwinds && !is_whole {
            MISSING.push(&mut frames);
        }
        frames
    }

    pub(super) fn push_tracepoint(&mut self, record: &Record, out: &mut Vec<u8>) -> Option<()> {
        let (mut body, rest) = record.body::<TracepointBody>()?;
        let entry = rest.get(..body.entry_size.into())?;
        let frames = self.frames_of_event(&record.head);
        body.frames_size = frames.len() as u32;
        push_record(out, record.head, &[bytes_of(&body), entry, &frames]);
        Some(())
    }

    pub(super) fn push_fault(&mut self, record: &Record, out: &mut Vec<u8>) -> Option<()> {
        let (raw, rest) = record.body::<RawFault>()?;
        let mapping = mapping_name(raw.area, rest.get(..raw.names_size as usize)?);
        let code = self
            .faulting_code(&raw, record.head.time)
            .unwrap_or_default();
        let frames = self.frames_of_event(&record.head);
        let names = [&mapping, &code.function, &code.module];
        let names = names.map(|name| &name[..name.len().min(u16::MAX.into())]);
        let function_offset = code.function_offset.and_then(|it| it.try_into().ok());
        let body = FaultBody {
            address: raw.address,
            ip: raw.ip,
            file_offset: raw.file_offset,
            module_offset: code.module_offset,
            function_offset: function_offset.unwrap_or(u32::MAX),
            frames_size: frames.len() as u32,
            flags: raw.flags,
            name_sizes: names.map(|name| name.len() as u16),
        };
        let head = Head {
            kind: kind::PAGE_FAULT,
            ..record.head
        };
        push_record(out, head, &[bytes_of(&body), &names.concat(), &frames]);
        Some(())
    }

    fn faulting_code(&mut self, fault: &RawFault, time: u64) -> Option<CodePlace> {
        if fault.flags & fault_flag::IN_KERNEL != 0 {
            let (frame, function_offset) = self.kernel.frame(fault.ip, false);
            return Some(CodePlace {
                function: frame.function.into(),
                function_offset,
                module: frame.module.into(),
                module_offset: frame.offset,
            });
        }
        let id = Some(fault.process).filter(|&id| id != 0)?;
        let process = self.processes.as_of(id, fault.changed)?;
        let mut place = CodePlace::default();
        let function = match process.code_at(fault.ip, &mut self.binaries) {
            Some(Code::Binary {
                module,
                binary,
                address,
                ..
            }) => {
                (place.module, place.module_offset) = (module.into(), address);
                let symbol = binary.symbol_at(address);
                place.function_offset = symbol.as_ref().map(|(_, start)| address - start);
                let by_debug_info = || binary.site(address).sources.last()?.function.clone();
                symbol.map(|(name, _)| name).or_else(by_debug_info)
            }
            Some(Code::Unreadable { module, offset }) => {
                (place.module, place.module_offset) = (module.into(), offset);
                None
            }
            Some(Code::Anonymous) | None => {
                let name = process.jit.name(fault.ip, time, process.root.as_deref());
                name.filter(|name| !name.is_guess)
                    .and_then(|name| name.source.function)
            }
        };
        place.function = function.as_deref().unwrap_or_default().into();
        Some(place)
    }
}
