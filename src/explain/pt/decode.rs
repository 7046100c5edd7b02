//! Turns packets into the instructions that ran, with libipt.

use std::collections::VecDeque;

use iced_x86::{Decoder, DecoderOptions, Instruction};
use libipt::enc_dec_builder::{Cpu, EncoderDecoderBuilder, PtEncoderDecoder};
use libipt::error::{PtError, PtErrorCode};
use libipt::event::{AsyncBranch, Disabled, Event, Overflow};
use libipt::insn::InsnDecoder;
use libipt::status::Status;
use rustc_hash::FxHashMap;

use crate::explain::Text;

/// How many of the latest steps are kept.
const MAX_STEPS: usize = 1 << 22;
/// The work that a trace may ask for. A byte holds six conditions, so this allows 170 instructions
/// between any two. There must be a limit, as a loop without a condition needs no packets at all.
const STEPS_PER_BYTE: u64 = 1024;
const SPARE_STEPS: u64 = 1 << 16;
/// libipt reads a few packets past the instruction that it is at. Its own search for the next
/// synchronisation point starts from there, and so can miss one.
const READ_AHEAD: u64 = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The instruction at this address ran.
    Ran(u64),
    /// An interrupt or an exception came.
    Interrupt,
    /// The CPU went to user space.
    LeftKernel,
    /// The CPU dropped packets.
    Overflow,
    /// The packets did not fit the code.
    Undecodable,
    /// The packets stood for too many instructions, and were skipped up to the next synchronisation point.
    GivenUp,
}

#[derive(Default)]
pub struct Execution {
    pub steps: VecDeque<Step>,
    /// How many steps came before these, and were dropped to make room.
    pub dropped: u64,
    /// The instruction of every `Step::Ran`.
    pub code: FxHashMap<u64, Instruction>,
}

/// The CPU that made a trace, as CPUID's leaf 1 names it. libipt works around its errata.
#[derive(Clone, Copy, Default)]
pub struct Signature(pub u32);

impl Signature {
    pub fn of_this_cpu() -> Self {
        #[cfg(target_arch = "x86_64")]
        return Self(std::arch::x86_64::__cpuid(1).eax);
        #[cfg(not(target_arch = "x86_64"))]
        Self::default()
    }

    fn cpu(self) -> Cpu {
        let field = |shift: u32, mask: u32| (self.0 >> shift & mask) as u8;
        let family = u16::from(field(8, 0xf)) + u16::from(field(20, 0xff));
        Cpu::intel(family, field(16, 0xf) << 4 | field(4, 0xf), field(0, 0xf))
    }
}

/// Makes one of libipt's decoders or its encoder, for `with` to use on `buffer`.
pub fn with_libipt<T: PtEncoderDecoder, R>(
    buffer: &mut [u8],
    signature: Signature,
    with: impl FnOnce(&mut T) -> R,
) -> Result<R, PtError> {
    let builder = EncoderDecoderBuilder::<T>::new().cpu(signature.cpu());
    // SAFETY: `buffer` is borrowed until this function returns, and the coder is dropped by then.
    let builder = unsafe { builder.buffer_from_raw(buffer.as_mut_ptr(), buffer.len()) };
    Ok(with(&mut builder.build()?))
}

/// Decodes from the first synchronisation point on, so `trace` may start anywhere.
pub fn decode(trace: &[u8], signature: Signature, text: &impl Text) -> Execution {
    let mut execution = Execution::default();
    let (mut buffer, mut reached) = (trace.to_vec(), 0);
    for start in sync_points(trace) {
        if start + READ_AHEAD < reached {
            continue;
        }
        let follow = |decoder: &mut InsnDecoder| {
            decoder
                .image()
                .set_callback(Some(|buffer: &mut [u8], address, _| {
                    // The last instruction of a mapping may be shorter than what libipt asks for.
                    let readable = (1..=buffer.len())
                        .rfind(|&len| text.read(address, &mut buffer[..len]).is_some());
                    readable.map_or(-(PtErrorCode::Nomap as i32), |len| len as i32)
                }));
            let stop = decoder
                .sync_forward()
                .and_then(|status| execution.follow(decoder, status, start));
            reached = start + decoder.offset().unwrap_or(0);
            stop
        };
        match with_libipt(&mut buffer[start as usize..], signature, follow).flatten() {
            Ok(Stop::TooMuchWork) => execution.push(Step::GivenUp),
            Err(error) if error.code() != PtErrorCode::Eos => execution.push(Step::Undecodable),
            _ => break,
        }
    }
    execution
}

/// Where each PSB packet starts. The packet before one may end in the same two bytes that it repeats,
/// so it is the end of a longer run that counts.
fn sync_points(trace: &[u8]) -> impl Iterator<Item = u64> {
    const PAIR: [u8; 2] = [0x02, 0x82];
    let windows = trace.windows(8 * PAIR.len()).enumerate();
    windows
        .filter(|&(start, window)| {
            window == [PAIR; 8].as_flattened() && !trace[start + window.len()..].starts_with(&PAIR)
        })
        .map(|(start, _)| start as u64)
}

enum Stop {
    EndOfTrace,
    TooMuchWork,
}

impl Execution {
    /// The failed call is at the end of a trace, so the oldest step is the one to lose.
    fn push(&mut self, step: Step) {
        if self.steps.len() == MAX_STEPS {
            self.steps.pop_front();
            self.dropped += 1;
        }
        self.steps.push_back(step);
    }

    /// `start` is where the decoder's buffer begins in the trace.
    fn follow(
        &mut self,
        decoder: &mut InsnDecoder,
        mut status: Status,
        start: u64,
    ) -> Result<Stop, PtError> {
        while self.dropped + (self.steps.len() as u64)
            < SPARE_STEPS + STEPS_PER_BYTE * (start + decoder.offset()?)
        {
            if status.event_pending() {
                let event;
                (event, status) = decoder.event()?;
                if let Some(step) = step_for(event) {
                    self.push(step);
                }
            } else if status.eos() {
                return Ok(Stop::EndOfTrace);
            } else {
                let insn;
                (insn, status) = decoder.decode_next()?;
                let decode =
                    || Decoder::with_ip(64, insn.raw(), insn.ip(), DecoderOptions::NONE).decode();
                self.code.entry(insn.ip()).or_insert_with(decode);
                self.push(Step::Ran(insn.ip()));
            }
        }
        Ok(Stop::TooMuchWork)
    }
}

/// Converts rather than matching on `event_type`, which panics on kinds newer than the crate.
fn step_for(event: Event) -> Option<Step> {
    if AsyncBranch::try_from(event).is_ok() {
        Some(Step::Interrupt)
    } else if Disabled::try_from(event).is_ok() && !event.status_update() {
        Some(Step::LeftKernel)
    } else {
        Overflow::try_from(event).is_ok().then_some(Step::Overflow)
    }
}
