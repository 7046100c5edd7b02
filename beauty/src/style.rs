//! How calls are to be printed.

use crate::layouts::Layouts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Perf,
    Strace,
    Json,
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
