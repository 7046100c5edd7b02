//! A call's stack, as text and as JSON.

use rtrace_beauty::Style;

use super::spell::{Spell, boolean};
use crate::timeline::CallEvent;
use crate::wire::frames::{Frame, FrameKind, frames};

const TOO_DEEP: Frame = Frame {
    kind: FrameKind::Cut,
    function: b"--max-stack reached",
    file: b"",
    line: 0,
    module: b"",
    offset: 0,
    inlined: false,
};

#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub blob: &'a [u8],
    pub max_frames: usize,
}

impl<'a> Stack<'a> {
    pub fn of(event: &CallEvent<'a>, max_frames: Option<usize>) -> Option<Stack<'a>> {
        Some(Stack {
            max_frames: max_frames?,
            blob: event.frames?,
        })
    }

    /// Innermost first, with the marks of where frames are missing.
    pub fn frames(self) -> impl Iterator<Item = Frame<'a>> {
        frames(self.blob).scan(Some(self.max_frames), |room, frame| {
            let left = (*room)?;
            if frame.kind != FrameKind::Cut {
                *room = left.checked_sub(1);
            }
            Some(if room.is_some() { frame } else { TOO_DEEP })
        })
    }

    pub fn write_lines(self, indent: &str, style: &Style, out: &mut Vec<u8>) {
        for frame in self.frames() {
            write_frame(&frame, style, out.text(indent));
            out.text("\n");
        }
    }

    /// The member `stack` and, if it is not whole, `stack_cut`, each after a comma.
    pub fn write_json(self, style: &Style, out: &mut Vec<u8>) {
        let (mut cut, mut separator) = (None, "");
        out.text(",\"stack\":[");
        for frame in self.frames() {
            let kind = match frame.kind {
                FrameKind::Native => "native",
                FrameKind::Python => "python",
                FrameKind::Jit => "jit",
                FrameKind::Cut => {
                    cut.get_or_insert(frame.function);
                    continue;
                }
            };
            out.text(separator)
                .text("{\"kind\":\"")
                .text(kind)
                .text("\"");
            write_json_members(&frame, style, out);
            out.text("}");
            separator = ",";
        }
        out.text("]");
        if let Some(reason) = cut {
            out.text(",\"stack_cut\":").escaped(reason, style);
        }
    }
}

fn write_json_members(frame: &Frame, style: &Style, out: &mut Vec<u8>) {
    for (member, name) in [
        ("function", frame.function),
        ("file", frame.file),
        ("module", frame.module),
    ] {
        out.text(",\"").text(member).text("\":");
        match name {
            [] => out.text("null"),
            name => out.escaped(name, style),
        };
    }
    out.text(",\"line\":")
        .nullable((frame.line != 0).then_some(frame.line));
    match frame.offset {
        0 => out.text(",\"offset\":null"),
        offset => out.text(",\"offset\":\"").hex(offset).text("\""),
    };
    out.text(",\"inlined\":").text(boolean(frame.inlined));
}

/// `function file:line`, or `function module+offset` where the file is not known.
fn write_frame(frame: &Frame, style: &Style, out: &mut Vec<u8>) {
    if frame.kind == FrameKind::Cut {
        out.text("[stack cut: ")
            .escaped(frame.function, style)
            .text("]");
        return;
    }
    match frame.function {
        [] => out.text("? "),
        function => out.escaped(function, style).text(" "),
    };
    match (frame.file, frame.line) {
        ([], _) => write_address(frame, style, out),
        (file, 0) => _ = out.escaped(file, style),
        (file, line) => _ = out.escaped(file, style).text(":").number(line),
    }
    if frame.inlined {
        out.text(" (inlined)");
    }
}

fn write_address(frame: &Frame, style: &Style, out: &mut Vec<u8>) {
    if !frame.module.is_empty() {
        out.escaped(frame.module, style).text("+");
    }
    out.hex(frame.offset);
}
