//! Turns packets into the instructions that ran, with libipt.

use iced_x86::{Decoder, DecoderOptions, Instruction};
use libipt::enc_dec_builder::{Cpu, EncoderDecoderBuilder, PtEncoderDecoder};
use libipt::error::{PtError, PtErrorCode};
use libipt::event::{AsyncBranch, Disabled, Event, Overflow};
use libipt::insn::InsnDecoder;
use libipt::status::Status;
use rustc_hash::FxHashMap;

use crate::explain::Text;

/// Well above what 64 KiB of trace holds. A loop without a condition needs no packets at all.
const MAX_STEPS: usize = 1 << 22;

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
}

#[derive(Default)]
pub struct Execution {
    pub steps: Vec<Step>,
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
    let outcome = with_libipt(
        &mut trace.to_vec(),
        signature,
        |decoder: &mut InsnDecoder| {
            decoder
                .image()
                .set_callback(Some(|buffer: &mut [u8], address, _| {
                    // The last instruction of a mapping may be shorter than what libipt asks for.
                    let readable = (1..=buffer.len())
                        .rfind(|&len| text.read(address, &mut buffer[..len]).is_some());
                    readable.map_or(-(PtErrorCode::Nomap as i32), |len| len as i32)
                }));
            // Each round starts at a later synchronisation point, so there are fewer than bytes.
            for _ in 0..trace.len() {
                match decoder
                    .sync_forward()
                    .and_then(|status| execution.follow(decoder, status))
                {
                    Err(error) if error.code() != PtErrorCode::Eos => {
                        execution.steps.push(Step::Undecodable)
                    }
                    _ => break,
                }
            }
        },
    );
    if outcome.is_err() || execution.steps.len() >= MAX_STEPS {
        execution.steps.push(Step::Undecodable);
    }
    execution
}

impl Execution {
    fn follow(&mut self, decoder: &mut InsnDecoder, mut status: Status) -> Result<(), PtError> {
        while self.steps.len() < MAX_STEPS {
            if status.event_pending() {
                let event;
                (event, status) = decoder.event()?;
                self.steps.extend(step_for(event));
            } else if status.eos() {
                break;
            } else {
                let insn;
                (insn, status) = decoder.decode_next()?;
                let decode =
                    || Decoder::with_ip(64, insn.raw(), insn.ip(), DecoderOptions::NONE).decode();
                self.code.entry(insn.ip()).or_insert_with(decode);
                self.steps.push(Step::Ran(insn.ip()));
            }
        }
        Ok(())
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
