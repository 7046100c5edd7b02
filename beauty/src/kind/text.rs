//! Paths, strings and buffers.

use super::{Arg, Kind, Len, Operand};
use crate::call::When;
use crate::context::Context;
use crate::plan::asm::Asm;
use crate::plan::{MAX_STRING, Reg};
use crate::sink::{AT_FDCWD, Form, Part, Sink};
use crate::style::Hex;

/// A path that is relative to the working directory.
pub const PATH: Arg = &Path(None);
/// A string that is cut to `strsize`.
pub const STRING: Arg = &Str(None);
/// A string that is always whole, such as a link's target.
pub const WHOLE_STRING: Arg = &Str(Some(MAX_STRING));

pub struct Path(Option<u8>);

/// A path that is relative to the directory in the argument of this index.
pub const fn path_at(dirfd: u8) -> Path {
    Path(Some(dirfd))
}

impl Kind for Path {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.at_entry(|asm| {
            asm.for_paths(|asm| asm.string(value, MAX_STRING));
            if self.0.is_none() {
                asm.cwd();
            }
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        WHOLE_STRING.decode(cx, value, out);
    }

    fn operand<'a>(&self, cx: &Context<'a>, value: u64) -> Option<Operand<'a>> {
        let dirfd = self.0.map_or(AT_FDCWD, |index| cx.arg(index) as i32);
        match cx.string(When::Entry, value) {
            // With no path, or none that could be read, the call is about the descriptor.
            None | Some(([], _)) if dirfd >= 0 => Some(Operand::Fd(dirfd)),
            Some((path, _)) => Some(Operand::Path { dirfd, path }),
            None => None,
        }
    }
}

/// A string of up to so many bytes, or else up to `strsize`.
pub struct Str(pub Option<u32>);

impl Kind for Str {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        // One byte more tells a string that just fits from one that does not.
        let most = self.0.unwrap_or(asm.options.strsize).saturating_add(1);
        asm.at_entry(|asm| asm.string(value, most));
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let most = self.0.map_or(cx.text_size, |most| most as usize);
        let Some((text, cut)) = cx.string_start(When::Entry, value, most) else {
            return out.address(value);
        };
        // Of a path that is too long, strace shows as much as would have fitted before a NUL.
        let is_too_long = self.0 == Some(MAX_STRING) && cut && out.shows(Part::Strace);
        let shown = text.len().min(most - usize::from(is_too_long));
        out.string(&text[..shown], cut || shown < text.len());
    }
}

/// Bytes, cut to `strsize`.
pub struct Buffer {
    when: When,
    length: Len,
    form: Form,
    most: Option<u32>,
}

pub const fn buffer_in(length: Len) -> Buffer {
    Buffer {
        when: When::Entry,
        length,
        form: Form::Quoted,
        most: None,
    }
}

pub const fn buffer_out(length: Len) -> Buffer {
    Buffer {
        when: When::Exit,
        ..buffer_in(length)
    }
}

impl Buffer {
    /// Shown as `\xNN` throughout.
    pub const fn binary(mut self) -> Self {
        self.form = Form::Binary;
        self
    }

    /// Kept up to `most` bytes, and cut to `strsize` by strace alone.
    pub const fn whole(mut self, most: u32) -> Self {
        (self.form, self.most) = (Form::Long, Some(most));
        self
    }
}

impl Kind for Buffer {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        let most = self.most.unwrap_or(asm.options.strsize);
        asm.at(self.when, |asm| {
            self.length
                .with_reg(asm, |asm, length| asm.array(value, length, 1, most));
        });
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let text_size = self.most.map_or(cx.text_size, |most| most as usize);
        let cx = &Context { text_size, ..*cx };
        match self.length.get(cx).filter(|_| cx.has(self.when)) {
            Some(length) => write_buffer(cx, self.when, value, length, self.form, out),
            None => out.address(value),
        }
    }
}

/// The `length` bytes that `Asm::buffer` captured, or else their address.
pub fn write_buffer(
    cx: &Context,
    when: When,
    address: u64,
    length: u64,
    form: Form,
    out: &mut dyn Sink,
) {
    let form = match (form, cx.spelling.hex) {
        (Form::Quoted, Hex::Buffers) => Form::Data,
        _ => form,
    };
    // A longer read may have failed beyond what is shown.
    let start = || {
        let readable = cx.before_fault(when, address)?;
        (readable.len() > cx.text_size).then(|| &readable[..cx.text_size.min(length as usize)])
    };
    match (cx.bytes(when, address, length.min(cx.text_size as u64))).or_else(start) {
        Some(bytes) => out.text(form, bytes, (bytes.len() as u64) < length),
        None => out.address(address),
    }
}
