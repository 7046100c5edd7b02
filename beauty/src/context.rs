//! What a decoder may know about the call that it decodes.

use bytemuck::Pod;

use crate::abi::{Abi, Call};
use crate::call::When;
use crate::layouts::Layouts;
use crate::style::Spelling;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub call: Call<'a>,
    /// Elements to show of an array.
    pub strsize: usize,
    /// Bytes to show of a buffer or a string. It is less than `strsize` only in unabridged text.
    pub text_size: usize,
    pub layouts: &'a Layouts,
    pub spelling: Spelling,
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(call: Call<'a>, strsize: u32, layouts: &'a Layouts, spelling: Spelling) -> Self {
        Context {
            call: call.laid_out(),
            strsize: spelling.elements(strsize) as usize,
            text_size: strsize as usize,
            layouts,
            spelling,
        }
    }

    pub fn abi(&self) -> Abi {
        self.call.abi
    }

    /// The ABI whose layout of a time applies. Among its 32-bit structs, x32 has 64-bit times.
    pub fn time_abi(&self) -> Abi {
        match self.call.nr {
            crate::x32::FIRST_NUMBER.. => Abi::X86_64,
            _ => self.abi(),
        }
    }

    pub fn arg(&self, index: u8) -> u64 {
        self.call.args[usize::from(index)]
    }

    /// The return value, if the call succeeded.
    pub fn result(&self) -> Option<u64> {
        self.call.result()
    }

    /// Whether that side has something to show: inputs always do, and outputs after a success.
    pub fn has(&self, when: When) -> bool {
        when == When::Entry || self.result().is_some()
    }

    /// A `long` of the call's ABI, with its sign.
    pub fn long(&self, value: u64) -> i64 {
        match self.abi().word() {
            4 => i64::from(value as i32),
            _ => value as i64,
        }
    }

    /// What was captured at `address`, but at most `length` bytes.
    pub fn bytes(&self, when: When, address: u64, length: u64) -> Option<&'a [u8]> {
        if address == 0 {
            return None;
        }
        if length == 0 {
            return Some(&[]);
        }
        let bytes = self.call.memory(when, address)?;
        Some(&bytes[..length.min(bytes.len() as u64) as usize])
    }

    /// If a read at `address` met memory that it could not read: the bytes before that.
    pub fn before_fault(&self, when: When, address: u64) -> Option<&'a [u8]> {
        self.call
            .snapshot
            .before_fault(when, self.abi().untagged(address))
    }

    /// As [`Context::bytes`], but of memory that is only partly readable it gives that part.
    pub fn readable(&self, when: When, address: u64, length: u64) -> Option<&'a [u8]> {
        match self.before_fault(when, address) {
            Some(bytes @ [_, ..]) => Some(&bytes[..length.min(bytes.len() as u64) as usize]),
            _ => self.bytes(when, address, length),
        }
    }

    /// As [`Context::string`], for one of which `shown` bytes are shown. A longer one need not end.
    pub fn string_start(&self, when: When, address: u64, shown: usize) -> Option<(&'a [u8], bool)> {
        self.string(when, address).or_else(|| {
            let start = self.before_fault(when, address)?;
            (until_nul(start).len() > shown).then(|| (until_nul(start), true))
        })
    }

    /// The string at `address` without its NUL, and whether it was cut.
    pub fn string(&self, when: When, address: u64) -> Option<(&'a [u8], bool)> {
        let bytes = self.bytes(when, address, u64::MAX)?;
        let text = until_nul(bytes);
        Some((text, text.len() == bytes.len()))
    }

    /// The `T` at `address`, whatever the ABI; see `Struct::read` for one that minds it.
    pub fn pod<T: Pod>(&self, when: When, address: u64) -> Option<T> {
        pod(self.bytes(when, address, u64::MAX)?)
    }

    /// The pointers or unsigned longs in `bytes`.
    pub fn words<'b>(&self, bytes: &'b [u8]) -> impl ExactSizeIterator<Item = u64> + use<'b> {
        bytes.chunks_exact(self.abi().word() as usize).map(unsigned)
    }
}

impl Call<'_> {
    pub(crate) fn result(&self) -> Option<u64> {
        let ret = self.ret.filter(|_| self.errno().is_none())?;
        Some(ret as u64)
    }
}

/// The `T` that `bytes` start with.
pub fn pod<T: Pod>(bytes: &[u8]) -> Option<T> {
    bytes
        .get(..size_of::<T>())
        .map(bytemuck::pod_read_unaligned)
}

/// The `T` that `bytes` start with, with zeros for what they lack.
pub fn padded<T: Pod>(bytes: &[u8]) -> T {
    let mut value = T::zeroed();
    let length = bytes.len().min(size_of::<T>());
    bytemuck::bytes_of_mut(&mut value)[..length].copy_from_slice(&bytes[..length]);
    value
}

/// The little-endian integer in up to eight bytes.
pub fn unsigned(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(padded(bytes))
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    let end = bytes.iter().position(|&byte| byte == 0);
    &bytes[..end.unwrap_or(bytes.len())]
}
