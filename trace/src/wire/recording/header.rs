//! The first chunk of version 2: tagged sections that say how the stream was captured.
//!
//! A section may grow at its end, since a reader ignores the bytes that it does not expect.

use bytemuck::{Pod, Zeroable, bytes_of};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::tracepoint::Tracepoint;
use rtrace_beauty::{Layouts, plan};

use super::HIDES_NOTHING;
use crate::select::{Outcome, Selection};
use crate::wire::kernel_events::{Faults, KernelEvents, MAX_TRACEPOINTS};
use crate::wire::{Content, StreamInfo, split_pod};

const CLOCK: u32 = 1;
const MACHINE: u32 = 2;
const CAPTURE: u32 = 3;
const ERRNOS: u32 = 4;
/// There is one of these for each ABI.
const SELECTION: u32 = 5;
const LAYOUTS: u32 = 6;
/// There is one of these for each tracepoint.
const TRACEPOINT: u32 = 7;
/// A byte each for major faults, minor faults and run times.
const OTHER_EVENTS: u32 = 8;

const MAX_STRSIZE: u32 = 65536;
const MAX_ERRNO: u16 = 4095;

const OUTCOME_ANY: u16 = 0;
const OUTCOME_FAILURE: u16 = 1;
const OUTCOME_SUCCESS: u16 = 2;
const OUTCOME_ERRNOS: u16 = 3;

/// The section [`CAPTURE`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Capture {
    pub min_duration: u64,
    pub strsize: u32,
    pub outcome: u16,
    pub switches: u16,
}

/// In the order of their bits.
fn switches(content: &mut Content) -> [&mut bool; 13] {
    [
        &mut content.plans.memory,
        &mut content.plans.paths,
        &mut content.plans.cwd,
        &mut content.plans.fd_arrays,
        &mut content.describe_all,
        &mut content.stacks,
        &mut content.why,
        &mut content.children,
        &mut content.environment,
        &mut content.operations,
        &mut content.cgroups,
        &mut content.wakers,
        &mut content.total_times,
    ]
}

impl Capture {
    fn of(mut content: Content) -> Capture {
        let bits = switches(&mut content).into_iter().enumerate();
        Capture {
            switches: bits.map(|(bit, switch)| u16::from(*switch) << bit).sum(),
            min_duration: content.min_duration,
            strsize: content.plans.strsize,
            outcome: match content.outcome {
                Outcome::Any => OUTCOME_ANY,
                Outcome::Failure => OUTCOME_FAILURE,
                Outcome::Success => OUTCOME_SUCCESS,
                Outcome::Errnos(_) => OUTCOME_ERRNOS,
            },
        }
    }

    pub fn content(self, selection: Selection, errnos: Vec<u16>) -> Option<Content> {
        let mut content = Content {
            selection: with_later_abis(selection),
            outcome: match self.outcome {
                OUTCOME_ANY => Outcome::Any,
                OUTCOME_FAILURE => Outcome::Failure,
                OUTCOME_SUCCESS => Outcome::Success,
                OUTCOME_ERRNOS => Outcome::Errnos(errnos),
                _ => return None,
            },
            min_duration: self.min_duration,
            plans: plan::Options {
                strsize: Some(self.strsize).filter(|&size| size <= MAX_STRSIZE)?,
                ..Default::default()
            },
            describe_all: false,
            environment: false,
            stacks: false,
            why: false,
            operations: false,
            events: KernelEvents::default(),
            cgroups: false,
            wakers: false,
            total_times: false,
            children: false,
        };
        for (bit, switch) in switches(&mut content).into_iter().enumerate() {
            *switch = self.switches >> bit & 1 != 0;
        }
        Some(content)
    }
}

/// A recorder that selected every call says nothing of the ABIs that were added after its time.
fn with_later_abis(selection: Selection) -> Selection {
    let [all, none] = [Selection::ALL.bits[0], Selection::NONE.bits[0]];
    let mut stated = selection.bits.iter().filter(|&&words| words != none);
    if selection != Selection::NONE && stated.all(|&words| words == all) {
        Selection::ALL
    } else {
        selection
    }
}

pub fn push_section(out: &mut Vec<u8>, tag: u32, bytes: &[u8]) {
    out.extend(bytes_of(&[tag, bytes.len() as u32]));
    out.extend(bytes);
}

pub fn encode(info: &StreamInfo) -> Vec<u8> {
    let (mut out, content) = (Vec::new(), &info.content);
    push_section(&mut out, CLOCK, bytes_of(&info.clock_offset));
    if let Some(machine) = info.machine {
        push_section(&mut out, MACHINE, bytes_of(&machine.code()));
    }
    push_section(&mut out, CAPTURE, bytes_of(&Capture::of(content.clone())));
    if let Outcome::Errnos(errnos) = &content.outcome {
        push_section(&mut out, ERRNOS, bytemuck::cast_slice(errnos));
    }
    for (abi, bits) in Abi::ALL.iter().zip(&content.selection.bits) {
        push_section(
            &mut out,
            SELECTION,
            &[bytes_of(&abi.code()), bytes_of(bits)].concat(),
        );
    }
    push_section(&mut out, LAYOUTS, &info.layouts.to_bytes());
    let events = &content.events;
    for tracepoint in events.tracepoints.iter() {
        let text = [tracepoint.name(), tracepoint.description()].join("\n");
        push_section(&mut out, TRACEPOINT, text.as_bytes());
    }
    let others = [events.faults.major, events.faults.minor, events.run_times];
    if others.contains(&true) {
        push_section(&mut out, OTHER_EVENTS, &others.map(u8::from));
    }
    out
}

/// Also returns how many unknown sections hid something.
pub fn decode(mut bytes: &[u8]) -> Option<(StreamInfo, u64)> {
    let (mut clock_offset, mut machine, mut capture) = (None, None, None);
    let (mut selection, mut errnos, mut layouts) =
        (Selection::NONE, Vec::new(), Layouts::default());
    let mut left_out = 0;
    let (mut tracepoints, mut other_events) = (Vec::new(), [0u8; 3]);
    while !bytes.is_empty() {
        let ([tag, size], rest) = split_pod::<[u32; 2]>(bytes)?;
        let section;
        (section, bytes) = rest.split_at_checked(size as usize)?;
        match tag {
            CLOCK => clock_offset = Some(split_pod(section)?.0),
            MACHINE => machine = Some(split_pod(section)?.0),
            CAPTURE => capture = Some(split_pod::<Capture>(section)?.0),
            ERRNOS => errnos = decode_errnos(section)?,
            SELECTION => {
                let (code, bits) = split_pod::<u16>(section)?;
                // The calls of an unknown ABI are counted when they come.
                if let Some(words) = selection.bits.get_mut(usize::from(code)) {
                    *words = split_pod(bits)?.0;
                }
            }
            LAYOUTS => layouts = Layouts::from_bytes(section)?,
            TRACEPOINT if tracepoints.len() == MAX_TRACEPOINTS => return None,
            TRACEPOINT => {
                let (name, description) = str::from_utf8(section).ok()?.split_once('\n')?;
                tracepoints.push(Tracepoint::parse(name, description)?);
            }
            OTHER_EVENTS => other_events = split_pod(section)?.0,
            _ => left_out += u64::from(tag & u32::from(HIDES_NOTHING) == 0),
        }
    }
    let [major, minor, run_times] = other_events.map(|byte| byte != 0);
    let info = StreamInfo {
        content: Content {
            events: KernelEvents {
                tracepoints: tracepoints.into(),
                faults: Faults { major, minor },
                run_times,
            },
            ..capture?.content(selection, errnos)?
        },
        machine: machine.and_then(Abi::from_code),
        clock_offset: clock_offset?,
        layouts,
    };
    Some((info, left_out))
}

fn decode_errnos(section: &[u8]) -> Option<Vec<u16>> {
    let mut errnos: Vec<u16> = section
        .chunks_exact(2)
        .map(bytemuck::pod_read_unaligned)
        .collect();
    errnos.sort_unstable();
    errnos.dedup();
    errnos
        .iter()
        .all(|&errno| errno <= MAX_ERRNO)
        .then_some(errnos)
}
