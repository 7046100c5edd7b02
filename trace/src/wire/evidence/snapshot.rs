//! Intel PT's evidence: the raw trace, with the kernel text and the symbols that it touches.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::codec::{Reader, Writer};
use super::{Symbol, Symbols};

/// Text is kept in aligned pieces of this size.
pub const TEXT_CHUNK: usize = 128;
/// A perf record's size has 16 bits.
const MAX_TRACE: usize = 1 << 16;

/// Pieces of the kernel's machine code, by address.
#[derive(Default)]
pub struct TextChunks(pub BTreeMap<u64, [u8; TEXT_CHUNK]>);

/// When the thread ran on this CPU. A slice is the time between two context switches; the last one
/// is number 0, the one before it 1, and so on.
#[derive(Clone, Default)]
pub struct Slices {
    /// The thread's earlier slices, latest first.
    pub earlier: Vec<u32>,
    /// Whether it ran on another CPU before those.
    pub migrated: bool,
}

pub struct Snapshot {
    pub trace: Vec<u8>,
    /// The CPU that made the trace, as CPUID's leaf 1 names it.
    pub cpu_signature: u32,
    pub slices: Slices,
    pub text: TextChunks,
    pub symbols: Symbols,
}

impl Snapshot {
    pub(super) fn encode(&self, out: &mut Writer) {
        out.bytes(&self.trace);
        out.u32(self.cpu_signature);
        out.list(self.slices.earlier.iter(), |out, &slice| out.u32(slice));
        out.u8(self.slices.migrated.into());
        out.list(self.text.0.iter(), |out, (&address, chunk)| {
            out.u64(address);
            out.0.extend(chunk);
        });
        out.list(self.symbols.all().iter(), |out, symbol| {
            out.u64(symbol.address);
            out.bytes(symbol.name.as_bytes());
        });
    }

    pub(super) fn decode(input: &mut Reader) -> Result<Self> {
        let trace = input.bytes()?.to_vec();
        ensure!(trace.len() <= MAX_TRACE, "its trace is too long");
        let chunk = |input: &mut Reader| Ok((input.u64()?, input.pod()?));
        let symbol = |input: &mut Reader| {
            Ok(Symbol {
                address: input.u64()?,
                name: input.name()?,
                module: None,
            })
        };
        Ok(Self {
            trace,
            cpu_signature: input.u32()?,
            slices: Slices {
                earlier: input.list(Reader::u32)?,
                migrated: input.u8()? != 0,
            },
            text: TextChunks(input.list(chunk)?.into_iter().collect()),
            symbols: Symbols::new(input.list(symbol)?),
        })
    }
}
