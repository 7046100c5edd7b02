//! Named frames, innermost first: the blob of a `FRAMES` record.

use bytemuck::{Pod, Zeroable};

use super::split_pod;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Native,
    Python,
    Jit,
    /// Not a frame: the stack was cut short here, and `function` says why.
    Cut,
}

/// Names are untrusted bytes, and empty where unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: FrameKind,
    pub function: &'a [u8],
    pub file: &'a [u8],
    /// 0 where unknown.
    pub line: u32,
    pub module: &'a [u8],
    /// Into the module; with no module, the address.
    pub offset: u64,
    /// Inlined into the frame that follows.
    pub inlined: bool,
    /// rtrace could not prove it, and says so wherever it is shown.
    pub guessed: bool,
    /// If it is not 0, a `LATE_NAMES` record may name this frame later, under the same number.
    pub late_id: u32,
}

pub const MAX_LATE_ID: u32 = GUESSED - 1;
const GUESSED: u32 = 1 << 31;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FrameHead {
    offset: u64,
    line: u32,
    kind: u8,
    inlined: u8,
    name_sizes: [u16; 3],
    /// The `late_id`, and the bit `GUESSED`.
    marks: u32,
}

impl Frame<'_> {
    pub const fn unknown(kind: FrameKind) -> Self {
        Frame {
            kind,
            function: b"",
            file: b"",
            line: 0,
            module: b"",
            offset: 0,
            inlined: false,
            guessed: false,
            late_id: 0,
        }
    }

    pub fn push(&self, blob: &mut Vec<u8>) {
        let names = [self.function, self.file, self.module]
            .map(|name| &name[..name.len().min(u16::MAX.into())]);
        blob.extend_from_slice(bytemuck::bytes_of(&FrameHead {
            offset: self.offset,
            line: self.line,
            kind: self.kind as u8,
            inlined: self.inlined.into(),
            name_sizes: names.map(|name| name.len() as u16),
            marks: self.late_id | if self.guessed { GUESSED } else { 0 },
        }));
        names.iter().for_each(|name| blob.extend_from_slice(name));
    }
}

/// The frames of a blob, up to the first that is malformed.
pub fn frames(mut blob: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        let (head, rest) = split_pod::<FrameHead>(blob)?;
        let (function, rest) = rest.split_at_checked(head.name_sizes[0].into())?;
        let (file, rest) = rest.split_at_checked(head.name_sizes[1].into())?;
        let (module, rest) = rest.split_at_checked(head.name_sizes[2].into())?;
        let kinds = [
            FrameKind::Native,
            FrameKind::Python,
            FrameKind::Jit,
            FrameKind::Cut,
        ];
        let kind = *kinds.get(usize::from(head.kind))?;
        blob = rest;
        Some(Frame {
            kind,
            function,
            file,
            line: head.line,
            module,
            offset: head.offset,
            inlined: head.inlined != 0,
            guessed: head.marks & GUESSED != 0,
            late_id: head.marks & MAX_LATE_ID,
        })
    })
}
