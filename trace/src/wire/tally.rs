//! Calls that a source has counted instead of sending them. A recording never holds these.

use bytemuck::{Pod, Zeroable};

/// The durations in one [`Tally`] differ only below this many leading bits.
pub const TALLY_BITS: u32 = 5;

/// Followed by the tallies. The head has the time and the thread's name of the last call among them.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TalliesBody {
    /// In all the tallies together.
    pub calls: u64,
    pub count: u32,
    pub abi: u16,
    pub reserved: u16,
}

/// Calls of one syscall that ended alike, and took nearly the same time. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tally {
    pub nr: u16,
    /// 0 for success.
    pub errno: u16,
    pub calls: u32,
    pub min: u32,
    pub max: u32,
    pub total: u64,
    /// The sum of the squares of the durations.
    pub squares: u64,
}
