//! How calls are to be printed.

use std::borrow::Borrow;
use std::ops::Deref;

use crate::layouts::Layouts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Perf,
    Strace,
    Json,
}

/// Which bytes of a string are written as `\xNN`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hex {
    #[default]
    Never,
    /// All those of a buffer of data, but none of a path or a name.
    Buffers,
    /// Those that would be written in octal. This and the next two are for the strace dialect.
    Escapes,
    /// All those of a string that is not plain ASCII.
    UnlessAscii,
    Always,
}

/// How the strace dialect writes constants and flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Constants {
    #[default]
    Names,
    Numbers,
    /// The number, with its name in a comment.
    Both,
}

type InterfaceName = fn(u32) -> Option<Vec<u8>>;

/// What is said of a descriptor that is described.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FdWording {
    /// The text of its link in /proc, as in `strace -y`.
    Links,
    /// The same, but a socket has its protocol and its endpoints.
    #[default]
    Usual,
    /// With its [`Detail`](crate::descriptor::Detail) too, as in `strace -yy`.
    Details,
}

/// Departures from a dialect's usual text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spelling {
    pub hex: Hex,
    pub constants: Constants,
    /// The strace dialect shows whole structs, and long arrays.
    pub unabridged: bool,
    /// Show the variables of an exec, and not only their number.
    pub environment: bool,
    /// Gives the strace dialect the name of the network interface with this index.
    pub interface_name: Option<InterfaceName>,
    pub fd_wording: FdWording,
    /// The perf dialect describes sockets, even without [`Style::describe_fds`].
    pub describes_sockets: bool,
}

impl Spelling {
    /// How many elements of an array are shown, if `strsize` bytes of a buffer are.
    pub fn elements(self, strsize: u32) -> u32 {
        const UNABRIDGED: u32 = 1024;
        if self.unabridged {
            strsize.max(UNABRIDGED)
        } else {
            strsize
        }
    }
}

#[derive(Clone, Debug)]
pub struct Style {
    pub dialect: Dialect,
    /// Colour the perf dialect.
    pub color: bool,
    /// Bytes shown of a buffer, and elements shown of an array.
    pub strsize: u32,
    /// Keep arguments that are zero in the perf dialect.
    pub show_zeros: bool,
    /// Keep the prefix of a constant's name in the perf dialect.
    pub show_prefix: bool,
    /// Describe every descriptor, not only those that the dialect describes anyway.
    pub describe_fds: bool,
    pub layouts: Layouts,
}

impl Default for Style {
    fn default() -> Self {
        Style {
            dialect: Dialect::Perf,
            color: false,
            strsize: 32,
            show_zeros: false,
            show_prefix: false,
            describe_fds: false,
            layouts: Layouts::default(),
        }
    }
}

/// A style with a spelling. Programs build a [`Style`] from all its members, so it cannot gain more.
#[derive(Clone, Debug, Default)]
pub struct SpelledStyle<S = Style> {
    pub style: S,
    pub spelling: Spelling,
}

pub(crate) type StyleRef<'a> = SpelledStyle<&'a Style>;

impl<S: Borrow<Style>> Deref for SpelledStyle<S> {
    type Target = Style;

    #[inline]
    fn deref(&self) -> &Style {
        self.style.borrow()
    }
}

/// A [`Style`] or a [`SpelledStyle`].
pub trait AnyStyle {
    fn spelled(&self) -> SpelledStyle<&Style>;
}

impl AnyStyle for Style {
    fn spelled(&self) -> StyleRef<'_> {
        SpelledStyle {
            style: self,
            spelling: Spelling::default(),
        }
    }
}

impl AnyStyle for SpelledStyle {
    #[inline]
    fn spelled(&self) -> StyleRef<'_> {
        SpelledStyle {
            style: &self.style,
            spelling: self.spelling,
        }
    }
}

impl<S: AnyStyle> AnyStyle for &S {
    #[inline]
    fn spelled(&self) -> StyleRef<'_> {
        S::spelled(self)
    }
}
