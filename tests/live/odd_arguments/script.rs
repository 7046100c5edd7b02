//! Chooses odd arguments, and writes them as a script for `tests/fixtures/odd_calls.c`.

use fastrand::Rng;

use super::shapes::{Choice, Shape};

/// The runner maps these slots, each with a hole of the same size after it.
const SLOTS_START: u64 = 0x1000_0000_0000;
const SLOTS: u64 = 64;
const SLOT_SIZE: u64 = 0x10000;
/// Memory that calls may unmap or protect. No size reaches from it to any other mapping.
const SPARE_START: u64 = 0x2000_0000_0000;
const BATCH_PID: i64 = 100;

/// The runner interrupts a blocked call with this signal.
const INTERRUPT: u64 = 1 << (libc::SIGUSR1 - 1);

#[rustfmt::skip]
const PATHS: [&[u8]; 12] = [
    b"file", b"file", b"file", b"dir", b"dir/new", b"link", b"new", b"", b".", b"/", b"/batch/file",
    b"odd \"name\"\n\xff\xc3\xa9<1>",
];
#[rustfmt::skip]
const NAMES: [&[u8]; 7] = [
    b"user.name", b"user.name", b"name", b"", b"fifteen letters", b"\t\x01\x017\x80",
    b"exactly thirty-two letters long.",
];

/// The start of the line that comes before the calls of a batch. The syscall's name follows.
pub const MARK: &str = "batch of ";

pub struct Script {
    pub bytes: Vec<u8>,
    random: Rng,
    /// What the current call needs in memory.
    pieces: Vec<(u64, Vec<u8>)>,
    /// The length of the current call's arrays and buffers.
    count: usize,
}

impl Script {
    pub fn new(seed: u64) -> Script {
        Script {
            bytes: Vec::new(),
            random: Rng::with_seed(seed),
            pieces: Vec::new(),
            count: 0,
        }
    }

    pub fn add_batch(
        &mut self,
        name: &str,
        number: u32,
        may_block: bool,
        forms: &[Vec<Shape>],
        calls: usize,
    ) {
        let calls: Vec<u8> = (0..calls).flat_map(|_| self.call(forms)).collect();
        self.bytes
            .extend(format!("{MARK}{name:\0<0$}", 48 - MARK.len()).bytes());
        push_words(
            &mut self.bytes,
            &[number.into(), may_block.into(), calls.len() as u64],
        );
        self.bytes.extend(calls);
    }

    fn call(&mut self, forms: &[Vec<Shape>]) -> Vec<u8> {
        self.count = self.pick(&[0, 1, 1, 2, 2, 3, 3, 5, 32, 33]);
        let mut args = [0; 6];
        for (arg, shape) in args
            .iter_mut()
            .zip(&forms[self.random.usize(..forms.len())])
        {
            let (value, size) = self.value(shape);
            *arg = match self.random.u8(..8) {
                _ if size == 8 => value,
                0 => value & 0xffff_ffff | self.random.u64(..) << 32,
                1..4 => value & 0xffff_ffff,
                _ => value as i32 as u64,
            };
        }
        let mut bytes = Vec::new();
        push_words(&mut bytes, &args);
        push_words(&mut bytes, &[self.pieces.len() as u64]);
        for (address, piece) in self.pieces.drain(..) {
            push_words(&mut bytes, &[address, piece.len() as u64]);
            bytes.extend(piece);
            bytes.resize(bytes.len().next_multiple_of(8), 0);
        }
        bytes
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// A value, and its size in bytes.
    fn value(&mut self, shape: &Shape) -> (u64, usize) {
        let (members, count) = match shape {
            Shape::Struct(members) => (members, 1),
            Shape::Array(members) => (members, self.count),
            Shape::Number {
                choices,
                always,
                size,
            } => {
                let value = match &choices[self.random.usize(..choices.len())] {
                    Choice::Named(name) => self.named(name),
                    &Choice::Range(low, high) => {
                        let usual = self.random.i64(low..=high) as u64;
                        if *always { usual } else { self.usually(usual) }
                    }
                };
                return (value, *size);
            }
        };
        let mut bytes = Vec::new();
        for member in members.iter().cycle().take(count * members.len()) {
            let (value, size) = self.value(member);
            bytes.extend(&value.to_le_bytes()[..size]);
        }
        (self.pointer_to(bytes), 8)
    }

    fn usually(&mut self, usual: u64) -> u64 {
        match self.random.u8(..20) {
            0 => usual.wrapping_add(1),
            1 => usual.wrapping_sub(1),
            2 => usual | 1 << self.random.u8(..64),
            3 | 4 => self.any_number(),
            _ => usual,
        }
    }

    fn any_number(&mut self) -> u64 {
        match self.random.u8(..10) {
            0 | 1 => 0,
            2..5 => self.random.u64(..70),
            5 => 1 << self.random.u8(..32),
            6 => self.random.u32(..).into(),
            7 => self.random.u64(..),
            _ => self.pick(&[
                -1,
                -2,
                i32::MAX.into(),
                1 << 31,
                u32::MAX.into(),
                1 << 32,
                i64::MAX,
                i64::MIN,
            ]) as u64,
        }
    }

    fn bits(&mut self, width: u8) -> u64 {
        match self.random.u8(..10) {
            0 | 1 => 0,
            2..5 => 1 << self.random.u8(..8) | 1 << self.random.u8(..4),
            5 | 6 => 1 << self.random.u8(..32),
            7 => 1 << self.random.u8(..width) | 1 << self.random.u8(..12),
            8 => self.random.u64(..),
            _ => u64::MAX,
        }
    }

    fn named(&mut self, name: &str) -> u64 {
        match name {
            "int" | "long" => self.any_number(),
            "bits" => self.bits(32),
            "lbits" => self.bits(64),
            "sigset" => self.bits(64) & !INTERRUPT,
            "count" => self.usually(self.count as u64),
            "size" => self.pick(&[
                0,
                1,
                7,
                32,
                33,
                100,
                4096,
                4096,
                8192,
                65537,
                1 << 31,
                1 << 32,
                1 << 63,
                u64::MAX,
            ]),
            "fd" => match self.random.u8(..5) {
                0 => self.pick(&[-1, -2, -100, 99, i32::MAX, i32::MIN]) as u64,
                1 => 0,
                _ => self.random.u64(..17),
            },
            "pid" => self.pick(&[
                0,
                0,
                BATCH_PID,
                BATCH_PID,
                BATCH_PID,
                -1,
                -BATCH_PID,
                999,
                1 << 31,
            ]) as u64,
            "id" => self.pick(&[0, 1, 1, -1, -2, 65534, 65535, 65536, 1 << 31]) as u64,
            // None of these stops or ends the batch.
            "signal" => {
                self.pick(&[0, 1, 2, 5, 8, 12, 15, 17, 29, 32, 34, 64, 65, 128, 256, -1]) as u64
            }
            "region" => self.pick(&[
                0,
                1,
                SPARE_START,
                SPARE_START,
                SPARE_START,
                SPARE_START + 1,
                SPARE_START + SLOT_SIZE - 4096,
                u64::MAX << 12,
            ]),
            "path" => self.string(&PATHS),
            "name" => self.string(&NAMES),
            "buffer" => {
                let length = self.pick(&[self.count, self.count, 8, 300]);
                let highest = self.pick(&[0, b'~', u8::MAX]);
                let bytes = (0..length).map(|_| self.random.u8(..=highest)).collect();
                self.pointer_to(bytes)
            }
            _ => panic!("calls.txt has an unknown word, '{name}'"),
        }
    }

    fn string(&mut self, usual: &[&[u8]]) -> u64 {
        let mut text = match self.random.u8(..6) {
            0 => vec![b'x'; self.pick(&[16, 31, 33, 34, 255, 256, 300, 4095, 4096, 4097])],
            _ => self.pick(usual).to_vec(),
        };
        text.push(0);
        self.pointer_to(text)
    }

    /// Puts the bytes in memory, whole or in part, or points somewhere else.
    fn pointer_to(&mut self, mut bytes: Vec<u8>) -> u64 {
        let end = SLOTS_START + (self.pieces.len() as u64 % SLOTS * 2 + 1) * SLOT_SIZE;
        match self.random.u8(..20) {
            0 | 1 => return 0,
            2 | 3 => return self.pick(&[1, 0xbad0, end, end + 1, 1 << 63, u64::MAX]),
            4 => drop(bytes.pop()),
            5 | 6 => bytes.truncate(self.random.usize(..=bytes.len())),
            7..10 => {}
            // What follows the value counts where a size is too large.
            tail => {
                let (start, length) = (bytes.len(), (bytes.len() + 512).next_multiple_of(64));
                bytes.resize(length, 0);
                if tail < 13 {
                    self.random.fill(&mut bytes[start..]);
                }
            }
        }
        let address = end - bytes.len() as u64;
        self.pieces.push((address, bytes));
        address
    }
}

fn push_words(bytes: &mut Vec<u8>, words: &[u64]) {
    bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}
