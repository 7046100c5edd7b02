//! The first chunk of version 1, which is read for ever and no longer written.

use bytemuck::{Pod, Zeroable};
use rtrace_beauty::Layouts;
use rtrace_beauty::abi::Abi;

use super::header::Capture;
use crate::select::Selection;
use crate::wire::{StreamInfo, split_pod};

/// Followed by the struct layouts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    clock_offset: i64,
    min_duration: u64,
    strsize: u32,
    native_abi: u8,
    outcome: u8,
    switches: u16,
    selection: [[u64; 16]; 3],
    errnos: [u64; 64],
}

pub fn decode(bytes: &[u8]) -> Option<StreamInfo> {
    let (header, layouts) = split_pod::<Header>(bytes)?;
    let is_listed = |errno: &u16| header.errnos[usize::from(errno / 64)] >> (errno % 64) & 1 != 0;
    let mut selection = Selection::NONE;
    selection.bits[..header.selection.len()].copy_from_slice(&header.selection);
    let capture = Capture {
        min_duration: header.min_duration,
        strsize: header.strsize,
        outcome: header.outcome.into(),
        switches: header.switches,
    };
    Some(StreamInfo {
        content: capture.content(selection, (1..4096).filter(is_listed).collect())?,
        machine: Abi::from_code(header.native_abi.into()),
        clock_offset: header.clock_offset,
        layouts: Layouts::from_bytes(layouts)?,
    })
}
