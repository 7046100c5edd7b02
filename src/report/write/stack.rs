//! A call's stack, as text and as JSON.

use rtrace_beauty::Style;
use rtrace_beauty::json::{Object, Value};

use super::folding::{Entry, Run, fold};
use super::text::Append;
use crate::report::Frames;
use crate::timeline::CallEvent;
use crate::wire::frames::{Frame, FrameKind, frames};

const TOO_DEEP: Frame = Frame {
    function: b"--max-stack reached",
    ..Frame::unknown(FrameKind::Cut)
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

    pub fn entries(self, shown: Frames) -> impl Iterator<Item = Entry<'a>> {
        let (folded, whole) = match shown {
            Frames::Own => (fold(self.frames()), None),
            Frames::All => (Vec::new(), Some(self.frames().map(Entry::Frame))),
        };
        whole.into_iter().flatten().chain(folded)
    }

    pub fn write_lines(self, shown: Frames, indent: &str, style: &Style, out: &mut Vec<u8>) {
        for entry in self.entries(shown) {
            match entry {
                Entry::Frame(frame) => write_frame(&frame, style, out.text(indent)),
                Entry::Folded(run) => {
                    let noun = if run.count == 1 {
                        " frame in "
                    } else {
                        " frames in "
                    };
                    run.write_libraries(
                        style,
                        out.text(indent).text("[").number(run.count).text(noun),
                    );
                    write_guess_mark(run.guessed, out.text("]"));
                }
            }
            out.text("\n");
        }
    }

    /// The member `stack` and, if it is not whole, `stack_cut`.
    pub fn write_members(self, shown: Frames, object: &mut Object) {
        let mut cut = None;
        let entries = self.entries(shown).filter(|entry| match entry {
            Entry::Frame(frame) if frame.kind == FrameKind::Cut => {
                cut.get_or_insert(frame.function);
                false
            }
            _ => true,
        });
        object.member("stack").array(entries, |value, entry| {
            value.object(|object| match &entry {
                Entry::Frame(frame) => write_frame_members(frame, object),
                Entry::Folded(run) => write_run_members(run, object),
            });
        });
        if let Some(reason) = cut {
            object.member("stack_cut").bytes(reason);
        }
    }
}

fn write_run_members(run: &Run, object: &mut Object) {
    object.member("kind").text("folded");
    object.member("count").number(run.count as u64);
    object
        .member("libraries")
        .array(run.libraries(), |value, name| value.bytes(name.as_bytes()));
    if run.guessed {
        object.member("guessed").boolean(true);
    }
}

pub fn kind_name(kind: FrameKind) -> &'static str {
    match kind {
        FrameKind::Python => "python",
        FrameKind::Jit => "jit",
        FrameKind::Native | FrameKind::Cut => "native",
    }
}

fn write_frame_members(frame: &Frame, object: &mut Object) {
    object.member("kind").text(kind_name(frame.kind));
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
    if frame.guessed {
        object.member("guessed").boolean(true);
    }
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
    write_guess_mark(frame.guessed, out);
}

pub fn write_guess_mark(guessed: bool, out: &mut Vec<u8>) {
    if guessed {
        out.text(" (guessed)");
    }
}

fn write_address(frame: &Frame, style: &Style, out: &mut Vec<u8>) {
    if !frame.module.is_empty() {
        out.escaped(frame.module, style).text("+");
    }
    out.hex(frame.offset);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_hides_no_guess() {
        let mut blob = Vec::new();
        for (module, guessed) in [
            ("/lib/libc.so.6", false),
            ("/app", false),
            ("/lib/libc.so.6", true),
            ("/lib/libc.so.6", false),
        ] {
            let frame = Frame {
                module: module.as_bytes(),
                guessed,
                ..Frame::unknown(FrameKind::Native)
            };
            frame.push(&mut blob);
        }
        let stack = Stack {
            blob: &blob,
            max_frames: 9,
        };
        let mut text = Vec::new();
        stack.write_lines(Frames::Own, "", &Style::default(), &mut text);
        assert_eq!(
            String::from_utf8_lossy(&text),
            "[1 frame in libc]\n? /app+0x0\n[2 frames in libc] (guessed)\n"
        );
    }
}
