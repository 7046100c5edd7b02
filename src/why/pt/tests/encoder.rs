//! Makes the packets that a CPU would have made for a list of addresses, with libipt's encoder.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use libipt::packet::{
    Compression, Encoder, Exec, Fup, Mode, Payload, Psb, Psbend, Tip, TipPgd, TipPge, Tnt8,
};

use crate::explain::Text;
use crate::explain::pt::decode::{Signature, with_libipt};
use crate::explain::pt::make_snapshot;
use crate::report::write::why::{Form, write_report};
use crate::why::pt::samples;
use crate::wire::evidence::{Body, Evidence, Slices, Symbols};

pub const USER: u64 = 0x40_0000;

#[derive(Default)]
pub struct Synthetic {
    pub bytes: Vec<u8>,
    /// The kernel's instructions that completed.
    pub executed: Vec<u64>,
    /// Offsets that lie inside a packet.
    pub mid_packet: Vec<usize>,
}

struct Packets<'a> {
    encoder: &'a mut Encoder<()>,
    conditions: Vec<bool>,
    last_ip: u64,
}

impl Packets<'_> {
    fn offset(&self) -> usize {
        self.encoder.offset().unwrap() as usize
    }

    fn flush(&mut self) {
        for bits in std::mem::take(&mut self.conditions).chunks(6) {
            let payload = bits.iter().fold(0, |all, &bit| all << 1 | u8::from(bit));
            self.encoder
                .next(Tnt8::new(payload, bits.len() as u8))
                .unwrap();
        }
    }

    fn compress(&mut self, ip: u64) -> Compression {
        self.flush();
        match (std::mem::replace(&mut self.last_ip, ip) ^ ip).leading_zeros() {
            48.. => Compression::Update16,
            32.. => Compression::Update32,
            _ => Compression::Sext48,
        }
    }

    fn fup(&mut self, ip: u64) {
        let packet = Fup::new(ip, self.compress(ip));
        self.encoder.next(packet).unwrap();
    }

    fn tip(&mut self, ip: u64) {
        let packet = Tip::new(ip, self.compress(ip));
        self.encoder.next(packet).unwrap();
    }

    fn enable(&mut self, ip: u64) {
        self.encoder
            .next(Mode::new(Payload::Exec(Exec::CSL)))
            .unwrap();
        let packet = TipPge::new(ip, self.compress(ip));
        self.encoder.next(packet).unwrap();
    }

    fn disable(&mut self) {
        self.flush();
        self.encoder
            .next(TipPgd::new(0, Compression::Suppressed))
            .unwrap();
    }

    fn synchronise(&mut self, ip: Option<u64>) {
        self.flush();
        self.last_ip = 0;
        self.encoder.next(Psb::new()).unwrap();
        if let Some(ip) = ip {
            self.encoder
                .next(Mode::new(Payload::Exec(Exec::CSL)))
                .unwrap();
            self.fup(ip);
        }
        self.encoder.next(Psbend::new()).unwrap();
    }

    /// False if `instruction` cannot lead to `next`, and so was interrupted.
    fn branch(&mut self, instruction: &Instruction, next: u64) -> bool {
        let (falls, jumps) = (
            next == instruction.next_ip(),
            next == instruction.near_branch_target(),
        );
        match instruction.flow_control() {
            FlowControl::Next if falls => {}
            FlowControl::Call | FlowControl::UnconditionalBranch if jumps => {}
            FlowControl::ConditionalBranch if falls || jumps => self.conditions.push(jumps),
            FlowControl::Return if next == USER => self.disable(),
            FlowControl::Return | FlowControl::IndirectCall | FlowControl::IndirectBranch => {
                self.tip(next)
            }
            _ => {
                self.fup(instruction.ip());
                self.tip(next);
                return false;
            }
        }
        true
    }
}

/// The kernel-only trace of `path`, which starts with `USER`, and at whose last address the trace is
/// stopped. It has a synchronisation point every `period` bytes.
pub fn synthesize(path: &[u64], text: &impl Text, period: usize) -> Synthetic {
    let mut made = Synthetic::default();
    let mut buffer = vec![0; 64 * path.len()];
    let len = with_libipt(&mut buffer, Signature::default(), |encoder| {
        let mut packets = Packets {
            encoder,
            conditions: Vec::new(),
            last_ip: 0,
        };
        let mut synchronised = 0;
        packets.synchronise(None);
        for pair in path.windows(2) {
            let (ip, next) = (pair[0], pair[1]);
            if ip == USER {
                packets.enable(next);
                made.mid_packet.push(packets.offset() - 1);
                continue;
            }
            if packets.offset() >= synchronised + period {
                packets.synchronise(Some(ip));
                synchronised = packets.offset();
                made.mid_packet.push(synchronised - 4);
            }
            let mut bytes = [0; 15];
            text.read(ip, &mut bytes).unwrap();
            if packets.branch(
                &Decoder::with_ip(64, &bytes, ip, DecoderOptions::NONE).decode(),
                next,
            ) {
                made.executed.push(ip);
            }
        }
        packets.fup(*path.last().unwrap());
        packets.disable();
        packets.offset()
    });
    buffer.truncate(len.unwrap());
    Synthetic {
        bytes: buffer,
        ..made
    }
}

/// Takes `window` the way of a real one: out of a sample that wraps around a perf ring, into evidence.
pub fn evidence(window: &[u8], slices: Slices, text: &impl Text, symbols: &Symbols) -> Vec<u8> {
    let len = window.len().next_multiple_of(8);
    let header = [9, (24 + len as u32) << 16, 4, 1, len as u32, 0];
    let mut ring = [bytemuck::bytes_of(&header), window].concat();
    ring.resize(1 << 16, 0);
    ring.rotate_left(40);
    let tail = 3 * ring.len() as u64 - 40;
    let sample = samples::read(&ring, tail, tail + 24 + len as u64)
        .unwrap()
        .remove(0);
    let body = Body::Pt(make_snapshot(sample.trace, slices, text, symbols));
    Evidence {
        occurrence: sample.occurrence,
        body,
    }
    .encode()
}

pub fn report(evidence: &[u8], ret: i64, form: Form) -> String {
    let mut out = Vec::new();
    write_report(evidence, ret, &form, &mut out);
    String::from_utf8(out).unwrap()
}
