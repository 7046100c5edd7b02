//! The first chunk: how the stream was captured.

use bytemuck::{Pod, Zeroable};
use rtrace_beauty::{Layouts, plan};

use crate::arch;
use crate::select::{Outcome, Selection};
use crate::wire::{Content, StreamInfo, split_pod};

const MAX_STRSIZE: u32 = 65536;

const OUTCOME_ANY: u8 = 0;
const OUTCOME_FAILURE: u8 = 1;
const OUTCOME_SUCCESS: u8 = 2;
const OUTCOME_ERRNOS: u8 = 3;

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

/// In the order of their bits.
fn switches(content: &mut Content) -> [&mut bool; 8] {
    [
        &mut content.plans.memory,
        &mut content.plans.paths,
        &mut content.plans.cwd,
        &mut content.plans.fd_arrays,
        &mut content.describe_all,
        &mut content.stacks,
        &mut content.why,
        &mut content.children,
    ]
}

pub fn encode(info: &StreamInfo) -> Vec<u8> {
    let mut content = info.content.clone();
    let mut header = Header {
        clock_offset: info.clock_offset,
        min_duration: content.min_duration,
        strsize: content.plans.strsize,
        native_abi: arch::NATIVE as u8,
        selection: content.selection.bits,
        ..Header::zeroed()
    };
    header.outcome = match &content.outcome {
        Outcome::Any => OUTCOME_ANY,
        Outcome::Failure => OUTCOME_FAILURE,
        Outcome::Success => OUTCOME_SUCCESS,
        Outcome::Errnos(errnos) => {
            for &errno in errnos {
                header.errnos[usize::from(errno / 64)] |= 1 << (errno % 64);
            }
            OUTCOME_ERRNOS
        }
    };
    for (bit, switch) in switches(&mut content).into_iter().enumerate() {
        header.switches |= u16::from(*switch) << bit;
    }
    [bytemuck::bytes_of(&header), &info.layouts.to_bytes()].concat()
}

pub fn decode(bytes: &[u8]) -> Option<StreamInfo> {
    let (header, layouts) = split_pod::<Header>(bytes)?;
    let is_listed = |errno: &u16| header.errnos[usize::from(errno / 64)] >> (errno % 64) & 1 != 0;
    let mut content = Content {
        selection: Selection {
            bits: header.selection,
        },
        outcome: match header.outcome {
            OUTCOME_ANY => Outcome::Any,
            OUTCOME_FAILURE => Outcome::Failure,
            OUTCOME_SUCCESS => Outcome::Success,
            OUTCOME_ERRNOS => Outcome::Errnos((1..4096).filter(is_listed).collect()),
            _ => return None,
        },
        min_duration: header.min_duration,
        plans: plan::Options {
            strsize: Some(header.strsize).filter(|&size| size <= MAX_STRSIZE)?,
            ..Default::default()
        },
        describe_all: false,
        stacks: false,
        why: false,
        children: false,
    };
    for (bit, switch) in switches(&mut content).into_iter().enumerate() {
        *switch = header.switches >> bit & 1 != 0;
    }
    Some(StreamInfo {
        content,
        clock_offset: header.clock_offset,
        layouts: Layouts::from_bytes(layouts)?,
    })
}
