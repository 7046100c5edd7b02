//! A call's stack, as text and as JSON.

use rtrace_beauty::Style;
use rtrace_beauty::json::{Object, Value};

use super::text::Append;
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

    /// The member `stack` and, if it is not whole, `stack_cut`.
    pub fn write_members(self, object: &mut Object) {
        let mut cut = None;
        let frames = self.frames().filter_map(|frame| match frame.kind {
            FrameKind::Native => Some(("native", frame)),
            FrameKind::Python => Some(("python", frame)),
            FrameKind::Jit => Some(("jit", frame)),
            FrameKind::Cut => {
                cut.get_or_insert(frame.function);
                None
            }
        });
        object
            .member("stack")
            .array(frames, |value, (kind, frame)| {
                value.object(|object| write_frame_members(kind, &frame, object));
            });
        if let Some(reason) = cut {
            object.member("stack_cut").bytes(reason);
        }
    }
}

fn write_frame_members(kind: &str, frame: &Frame, object: &mut Object) {
    object.member("kind").text(kind);
    for (member, name) in [
        ("function", frame.function),
        ("file", frame.file),
        ("module", frame.module),
    ] {
        object
            .member(member)
            .nullable((!name.is_empty()).then_some(name), Value::bytes);
    }
    object
        .member("line")
        .nullable((frame.line != 0).then_some(frame.line), Value::number);
    match frame.offset {
        0 => object.member("offset").null(),
        offset => object.member("offset").word(|out| _ = out.hex(offset)),
    }
    object.member("inlined").boolean(frame.inlined);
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
