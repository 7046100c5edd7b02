//! A tracepoint or a page fault, as text and as members in JSON.

use rtrace_beauty::json::{self, Object};
use rtrace_beauty::{SpelledStyle, Value};

use super::stack::Stack;
use super::text::Append;
use crate::report::Options;
use crate::timeline::{KernelEvent, KernelEventKind, PageFault};

/// Its `type` in JSON.
pub fn type_of(event: &KernelEvent) -> &'static str {
    match event.kind {
        KernelEventKind::Tracepoint(..) => "tracepoint",
        KernelEventKind::PageFault(_) => "page_fault",
    }
}

pub fn stack_of<'a>(event: &KernelEvent<'a>, max_frames: Option<usize>) -> Option<Stack<'a>> {
    Some(Stack {
        max_frames: max_frames?,
        blob: event.frames?,
    })
}

pub fn write_event(event: &KernelEvent, style: &SpelledStyle, out: &mut Vec<u8>) {
    match &event.kind {
        KernelEventKind::Tracepoint(_, hit) => hit.write(style, out),
        KernelEventKind::PageFault(fault) => write_fault(fault, style, out),
    }
}

/// `minfault [function+0x3d] => /lib/file@0x33e06 (d.)`
fn write_fault(fault: &PageFault, style: &SpelledStyle, out: &mut Vec<u8>) {
    out.text(fault.name()).text(" [");
    match (fault.function, fault.function_offset, fault.module) {
        ([], _, []) => out.hex(fault.ip),
        ([], _, module) => out
            .escaped(module, style)
            .text("+")
            .hex(fault.module_offset),
        (function, None, _) => out.escaped(function, style),
        (function, Some(offset), _) => out.escaped(function, style).text("+").hex(offset.into()),
    };
    out.text("] => ");
    if !fault.mapping.is_empty() {
        out.escaped(fault.mapping, style).text("@");
    }
    out.hex(fault.file_offset.unwrap_or(fault.address));
    out.text(match (fault.mapping, fault.is_executable) {
        ([], _) => " (?",
        (_, true) => " (x",
        (_, false) => " (d",
    });
    out.text(if fault.is_in_kernel { "k)" } else { ".)" });
}

/// All that is known of it but its time and its task.
pub fn write_event_members(
    event: &KernelEvent,
    options: &Options,
    style: &SpelledStyle,
    object: &mut Object,
) {
    match &event.kind {
        KernelEventKind::Tracepoint(_, hit) => object.members(|out| hit.write(style, out)),
        KernelEventKind::PageFault(fault) => {
            for (name, value) in fault.members() {
                write_value(object.member(name), value);
            }
        }
    }
    if let Some(stack) = stack_of(event, options.stack_limit()) {
        stack.write_members(options.frames, object);
    }
}

fn write_value(place: json::Value, value: Option<Value>) {
    match value {
        Some(Value::Bool(is_so)) => place.boolean(is_so),
        Some(Value::Uint(number)) => place.number(number),
        Some(Value::Address(address)) => place.word(|out| _ = out.hex(address)),
        Some(Value::Bytes { bytes, .. }) => place.bytes(bytes),
        _ => place.null(),
    }
}
