//! Tracepoints and page faults. Each is whole in one record, so nothing is kept of them.

use rtrace_beauty::tracepoint::{Hit, Tracepoint};
use rtrace_beauty::{Value, Visitor};

use super::{Emit, Event, Stamp};
use crate::wire::kernel_events::{FaultBody, TracepointBody, fault_flag};
use crate::wire::{Malformed, Record};

/// Something that happened in the kernel while a target was running. It takes no time.
#[derive(Clone, Copy)]
pub struct KernelEvent<'a> {
    pub stamp: Stamp<'a>,
    pub kind: KernelEventKind<'a>,
    /// See [`crate::wire::frames`].
    pub frames: Option<&'a [u8]>,
}

#[derive(Clone, Copy)]
pub enum KernelEventKind<'a> {
    /// With its place in the stream's list of tracepoints.
    Tracepoint(usize, Hit<'a>),
    PageFault(PageFault<'a>),
}

/// The names are untrusted bytes, and empty where they are unknown.
#[derive(Clone, Copy, Debug)]
pub struct PageFault<'a> {
    pub is_major: bool,
    /// The kernel touched the address, on the task's behalf.
    pub is_in_kernel: bool,
    pub address: u64,
    /// A file's path, or a name such as `[heap]` or `//anon`.
    pub mapping: &'a [u8],
    pub is_executable: bool,
    /// Of `address`, if the mapping is of a file.
    pub file_offset: Option<u64>,
    /// The instruction that faulted.
    pub ip: u64,
    pub function: &'a [u8],
    pub function_offset: Option<u32>,
    pub module: &'a [u8],
    pub module_offset: u64,
}

impl<'a> PageFault<'a> {
    /// The names of a minor and a major one.
    pub const NAMES: [&'static str; 2] = ["minfault", "majfault"];
    /// Those of [`PageFault::members`].
    pub const MEMBERS: [&'static str; 11] = [
        "major",
        "address",
        "mapping",
        "file_offset",
        "executable",
        "kernel",
        "ip",
        "function",
        "function_offset",
        "module",
        "module_offset",
    ];

    pub fn name(&self) -> &'static str {
        Self::NAMES[usize::from(self.is_major)]
    }

    /// As JSON has them, with `None` for what is unknown.
    pub fn members(&self) -> impl Iterator<Item = (&'static str, Option<Value<'a>>)> {
        let name =
            |bytes: &'a [u8]| (!bytes.is_empty()).then_some(Value::Bytes { bytes, cut: false });
        Self::MEMBERS.into_iter().zip([
            Some(Value::Bool(self.is_major)),
            Some(Value::Address(self.address)),
            name(self.mapping),
            self.file_offset.map(Value::Uint),
            name(self.mapping).and(Some(Value::Bool(self.is_executable))),
            Some(Value::Bool(self.is_in_kernel)),
            Some(Value::Address(self.ip)),
            name(self.function),
            self.function_offset
                .map(|offset| Value::Uint(offset.into())),
            name(self.module),
            name(self.module).and(Some(Value::Uint(self.module_offset))),
        ])
    }
}

impl<'a> KernelEvent<'a> {
    /// `SUBSYSTEM:NAME`, `minfault` or `majfault`. It needs no escaping.
    pub fn name(&self) -> &'a str {
        match &self.kind {
            KernelEventKind::Tracepoint(_, hit) => hit.tracepoint.name(),
            KernelEventKind::PageFault(fault) => fault.name(),
        }
    }

    /// Visits a tracepoint's fields, or the known members of a page fault.
    pub fn visit_fields(&self, visitor: &mut dyn Visitor) {
        match &self.kind {
            KernelEventKind::Tracepoint(_, hit) => hit.visit_fields(visitor),
            KernelEventKind::PageFault(fault) => {
                for (name, value) in fault.members() {
                    if let Some(value) = value {
                        visitor.value(Some(name), value);
                    }
                }
            }
        }
    }
}

fn take<'a>(bytes: &mut &'a [u8], size: impl Into<u64>) -> Result<&'a [u8], Malformed> {
    let size = usize::try_from(size.into()).map_err(|_| Malformed)?;
    bytes.split_off(..size).ok_or(Malformed)
}

fn emit_event(
    record: &Record,
    kind: KernelEventKind,
    frames: &[u8],
    emit: &mut impl Emit,
) -> anyhow::Result<()> {
    emit(&Event::Kernel(KernelEvent {
        stamp: (&record.head).into(),
        kind,
        frames: Some(frames).filter(|frames| !frames.is_empty()),
    }))
}

pub(super) fn tracepoint(
    record: &Record,
    tracepoints: &[Tracepoint],
    emit: &mut impl Emit,
) -> anyhow::Result<()> {
    let (body, mut rest) = record.body::<TracepointBody>().ok_or(Malformed)?;
    let index = usize::from(body.index);
    let hit = Hit {
        tracepoint: tracepoints.get(index).ok_or(Malformed)?,
        data: take(&mut rest, body.entry_size)?,
        task_names: &body.task_names,
    };
    let frames = take(&mut rest, body.frames_size)?;
    emit_event(
        record,
        KernelEventKind::Tracepoint(index, hit),
        frames,
        emit,
    )
}

pub(super) fn page_fault(record: &Record, emit: &mut impl Emit) -> anyhow::Result<()> {
    let (body, mut rest) = record.body::<FaultBody>().ok_or(Malformed)?;
    let [mapping, function, module] = body.name_sizes.map(|size| take(&mut rest, size));
    let has = |flag| body.flags & flag != 0;
    let fault = PageFault {
        is_major: has(fault_flag::MAJOR),
        is_in_kernel: has(fault_flag::IN_KERNEL),
        address: body.address,
        mapping: mapping?,
        is_executable: has(fault_flag::OF_CODE),
        file_offset: has(fault_flag::OF_FILE).then_some(body.file_offset),
        ip: body.ip,
        function: function?,
        function_offset: Some(body.function_offset).filter(|&offset| offset != u32::MAX),
        module: module?,
        module_offset: body.module_offset,
    };
    let frames = take(&mut rest, body.frames_size)?;
    emit_event(record, KernelEventKind::PageFault(fault), frames, emit)
}
