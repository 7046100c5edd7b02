//! Writes one mixed stack: Python's frames take the place of the evaluation loops that run them.

use super::frame::Source;
use super::python::{CodeObjects, EVALUATION_LOOP, in_stack_order};
use super::records::{ANCHOR_UNKNOWN, PythonFrame, RawStack, stack_flag};
use super::unwinder::{Cut, NativeFrame, Place};
use crate::wire::frames::{Frame, FrameKind};

pub(super) struct FrameWriter<'a> {
    blob: &'a mut Vec<u8>,
    codes: &'a mut CodeObjects,
    /// How many more frames `--max-stack` allows.
    room: usize,
    overflowed: bool,
}

impl<'a> FrameWriter<'a> {
    pub(super) fn new(blob: &'a mut Vec<u8>, codes: &'a mut CodeObjects, max_stack: usize) -> Self {
        Self {
            blob,
            codes,
            room: max_stack,
            overflowed: false,
        }
    }

    pub(super) fn write(mut self, natives: &[NativeFrame], stack: &RawStack, cut: Option<Cut>) {
        let python = in_stack_order(stack, natives);
        // A run is the Python frames that one call of the evaluation loop is executing.
        let runs = python.split_inclusive(|frame| frame.anchor != 0);
        let mut runs = runs
            .filter(|run| run.iter().any(|frame| frame.code != 0))
            .peekable();
        let anchor = |run: &[PythonFrame]| {
            run.last()
                .map(|frame| frame.anchor)
                .filter(|&anchor| anchor > ANCHOR_UNKNOWN)
        };
        for (index, native) in natives.iter().enumerate() {
            let is_loop = native
                .function()
                .is_some_and(|name| name.starts_with(EVALUATION_LOOP));
            let end = natives.get(index + 1).map(|caller| caller.sp);
            let mut is_replaced = false;
            while let Some(run) = runs.next_if(|run| match anchor(run).zip(end) {
                Some((anchor, end)) => anchor < end,
                None => is_loop && !is_replaced,
            }) {
                // A stripped interpreter has no name for the parts of the loop that seldom run.
                is_replaced |=
                    is_loop || (native.function().is_none() && anchor(run) >= Some(native.sp));
                self.python(run);
            }
            if !is_replaced {
                self.native(native);
            }
        }
        runs.for_each(|run| self.python(run));

        let cuts = [
            self.overflowed.then_some(Cut::MaxStack),
            stack
                .has(stack_flag::PYTHON_AT_LIMIT)
                .then_some(Cut::PythonLimit),
            stack
                .has(stack_flag::PYTHON_UNREADABLE)
                .then_some(Cut::PythonUnreadable),
            cut,
        ];
        if let Some(cut) = cuts.into_iter().flatten().next() {
            Frame {
                function: cut.reason().as_bytes(),
                ..frame(FrameKind::Cut, &Source::default())
            }
            .push(self.blob);
        }
    }

    fn python(&mut self, run: &[PythonFrame]) {
        for python in run.iter().filter(|frame| frame.code != 0) {
            let source = self.codes.source(python);
            self.push(frame(FrameKind::Python, &source));
        }
    }

    fn native(&mut self, native: &NativeFrame) {
        let unknown = [Source::default()];
        let (kind, sources) = match &native.place {
            Place::Binary(site) => (FrameKind::Native, site.sources.as_slice()),
            Place::Jit(name) => (FrameKind::Jit, std::slice::from_ref(&name.source)),
            Place::Unnamed if native.module.is_none() => (FrameKind::Jit, unknown.as_slice()),
            Place::Unnamed => (FrameKind::Native, unknown.as_slice()),
        };
        let (guessed, late_id) = match &native.place {
            Place::Jit(name) => (name.is_guess, name.late_id),
            _ => (false, 0),
        };
        let module = native.module.unwrap_or_default().as_bytes();
        for (index, source) in sources.iter().enumerate() {
            self.push(Frame {
                module,
                offset: native.offset,
                inlined: index + 1 < sources.len(),
                guessed: guessed || native.is_guessed,
                late_id,
                ..frame(kind, source)
            });
        }
    }

    fn push(&mut self, frame: Frame) {
        match self.room.checked_sub(1) {
            Some(room) => {
                self.room = room;
                frame.push(self.blob);
            }
            None => self.overflowed = true,
        }
    }
}

fn frame(kind: FrameKind, source: &Source) -> Frame<'_> {
    let [function, file] =
        [&source.function, &source.file].map(|name| name.as_deref().unwrap_or_default().as_bytes());
    Frame {
        function,
        file,
        line: source.line.unwrap_or(0),
        ..Frame::unknown(kind)
    }
}
