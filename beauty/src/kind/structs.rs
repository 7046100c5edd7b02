//! Data with a C layout.

use bytemuck::{Pod, Zeroable};

use crate::abi::Abi;
use crate::call::When;
use crate::context::{Context, padded, pod, unsigned};
use crate::plan::Reg;
use crate::plan::asm::Asm;
use crate::sink::Sink;

/// A type with its x86-64 layout. Under another ABI it is decoded only if it states that layout,
/// as [`layouts`] does for all of them.
pub trait Struct: Pod + Sync {
    const I386: Layout<Self> = Layout::Unknown;
    const AARCH64: Layout<Self> = Layout::Unknown;
    /// Unlike i386, 32-bit Arm aligns 64-bit members to 8 bytes.
    const ARM: Layout<Self> = Layout::Unknown;
    /// A lone value, which strace puts in brackets when a pointer leads to it.
    const SCALAR: bool = false;

    /// Captures what the members of the struct at `address` refer to.
    fn capture_members(_asm: &mut Asm, _address: Reg) {}

    /// Gives `out` exactly one value. `when` is the side on which the struct was read.
    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink);

    /// `None` if the layout under `abi` is unknown.
    fn size(abi: Abi) -> Option<u32> {
        let size = match layout::<Self>(abi) {
            Layout::Unknown => return None,
            Layout::Same => size_of::<Self>(),
            Layout::Longs | Layout::UnsignedLongs => size_of::<Self>() / 2,
            Layout::Other(size, _) => size,
        };
        Some(size as u32)
    }

    /// The struct that `bytes` start with.
    fn parse(abi: Abi, bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..Self::size(abi)? as usize)?;
        match layout::<Self>(abi) {
            Layout::Unknown | Layout::Same => pod(bytes),
            Layout::Longs => Some(widen(bytes, |long| long as i32 as u64)),
            Layout::UnsignedLongs => Some(widen(bytes, |long| long)),
            Layout::Other(_, convert) => Some(convert(bytes)),
        }
    }

    fn read(cx: &Context, when: When, address: u64) -> Option<Self> {
        Self::parse(cx.abi(), cx.bytes(when, address, u64::MAX)?)
    }
}

/// How another ABI lays a struct out.
pub enum Layout<T> {
    /// It shows as an address.
    Unknown,
    Same,
    /// Every member is a `long`, of half the size.
    Longs,
    /// Every member is a pointer or an `unsigned long`, of half the size.
    UnsignedLongs,
    Other(usize, fn(&[u8]) -> T),
}

impl<T> Layout<T> {
    /// That of the type `U`.
    pub const fn of<U: Pod + Into<T>>() -> Self {
        Layout::Other(size_of::<U>(), |bytes| padded::<U>(bytes).into())
    }

    /// That of a type that is made of nothing but several `T`.
    pub const fn repeated<U>(&self) -> Layout<U> {
        match self {
            Layout::Same => Layout::Same,
            Layout::Longs => Layout::Longs,
            Layout::UnsignedLongs => Layout::UnsignedLongs,
            Layout::Unknown | Layout::Other(..) => Layout::Unknown,
        }
    }
}

/// In an `impl Struct`: arm64 lays the struct out as x86-64 does, and both 32-bit ABIs in this way.
/// `layouts!(made of T)` is for a type that is made of nothing but several `T`.
macro_rules! layouts {
    (made of $element:ty) => {
        const I386: $crate::kind::Layout<Self> = <$element>::I386.repeated();
        const AARCH64: $crate::kind::Layout<Self> = <$element>::AARCH64.repeated();
        const ARM: $crate::kind::Layout<Self> = <$element>::ARM.repeated();
    };
    ($($narrow:tt)+) => {
        const I386: $crate::kind::Layout<Self> = $crate::kind::Layout::$($narrow)+;
        const AARCH64: $crate::kind::Layout<Self> = $crate::kind::Layout::Same;
        const ARM: $crate::kind::Layout<Self> = Self::I386;
    };
}
pub(crate) use layouts;

fn layout<T: Struct>(abi: Abi) -> Layout<T> {
    match abi {
        Abi::X86_64 => Layout::Same,
        Abi::I386 => T::I386,
        Abi::Aarch64 => T::AARCH64,
        Abi::Arm => T::ARM,
    }
}

fn widen<T: Pod>(bytes: &[u8], extend: fn(u64) -> u64) -> T {
    let mut value = T::zeroed();
    let longs = bytemuck::bytes_of_mut(&mut value).chunks_exact_mut(8);
    for (long, narrow) in longs.zip(bytes.chunks_exact(4)) {
        long.copy_from_slice(&extend(unsigned(narrow)).to_le_bytes());
    }
    value
}

/// `T` with its 64-bit layout under every ABI, as in the `_time64` calls.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Wide<T>(pub T);

impl<T: Struct> Struct for Wide<T> {
    layouts!(Same);
    const SCALAR: bool = T::SCALAR;

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        self.0.decode(cx, when, out);
    }
}

/// Defines a lone value in memory: `scalar!(Name(u32), Same, |value, out| out.hex(value))`.
macro_rules! scalar {
    ($(#[$doc:meta])* $name:ident($int:ty), $narrow:ident, |$value:ident, $out:ident| $decode:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        pub struct $name(pub $int);

        impl $crate::kind::Struct for $name {
            $crate::kind::layouts!($narrow);
            const SCALAR: bool = true;

            fn decode(
                &self,
                _: &$crate::context::Context,
                _: $crate::call::When,
                $out: &mut dyn $crate::sink::Sink,
            ) {
                let $value = self.0;
                $decode
            }
        }
    };
}
pub(crate) use scalar;

scalar!(Int(i32), Same, |value, out| out.int(value));
scalar!(Uint(u32), Same, |value, out| out.uint(value));
scalar!(Int64(i64), Same, |value, out| out.int(value));
scalar!(Uint64(u64), Same, |value, out| out.uint(value));
scalar!(Long(i64), Longs, |value, out| out.int(value));
scalar!(Ulong(u64), UnsignedLongs, |value, out| out.uint(value));
scalar!(Address(u64), UnsignedLongs, |value, out| out.address(value));

/// A descriptor that the call made and stored.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct NewFd(pub i32);

impl Struct for NewFd {
    layouts!(Same);
    const SCALAR: bool = true;

    fn capture_members(asm: &mut Asm, address: Reg) {
        asm.member(address, 0, 4, |asm, fd| asm.fd(fd));
    }

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.new_fd(self.0);
    }
}

impl<T: Struct, const N: usize> Struct for [T; N] {
    layouts!(made of T);

    fn capture_members(asm: &mut Asm, address: Reg) {
        let size = T::size(asm.abi).unwrap_or(0);
        asm.with_temp(|asm, element| {
            for index in 0..N as i64 {
                asm.if_useful(|asm| {
                    asm.set(element, address, 1, index * i64::from(size));
                    T::capture_members(asm, element);
                });
            }
        });
    }

    fn decode(&self, cx: &Context, when: When, out: &mut dyn Sink) {
        out.list(|out| self.iter().for_each(|item| item.decode(cx, when, out)));
    }
}
