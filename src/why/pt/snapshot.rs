//! Intel PT's evidence: the raw trace, with the kernel text and the symbols that it touches.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::calls::{TreeBuilder, UNKNOWN_FUNCTION};
use super::cut::{self, Slices};
use super::decode::{self, Execution, Signature};
use super::flow::{self, Executed};
use super::infer::Machine;
use crate::why::codec::{Reader, Writer};
use crate::why::kernel::{Symbol, Symbols, Text};
use crate::why::tree::{Explanation, NamedBranch, Place, Returned};

/// Text is kept in aligned pieces of this size.
const CHUNK: usize = 128;
/// A perf record's size has 16 bits.
const MAX_TRACE: usize = 1 << 16;

#[derive(Default)]
struct Chunks(BTreeMap<u64, [u8; CHUNK]>);

/// Fills `buffer` from the chunks that `chunk` gives for aligned addresses.
fn read_chunks(
    address: u64,
    buffer: &mut [u8],
    mut chunk: impl FnMut(u64) -> Option<[u8; CHUNK]>,
) -> Option<()> {
    let mut done = 0;
    while done < buffer.len() {
        let at = address.checked_add(done as u64)?;
        let skip = at as usize % CHUNK;
        let len = (CHUNK - skip).min(buffer.len() - done);
        buffer[done..done + len].copy_from_slice(&chunk(at - skip as u64)?[skip..skip + len]);
        done += len;
    }
    Some(())
}

impl Text for Chunks {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        read_chunks(address, buffer, |start| self.0.get(&start).copied())
    }
}

/// Keeps whatever is read through it.
struct Copier<'a, T> {
    original: &'a T,
    copy: RefCell<Chunks>,
}

impl<T: Text> Text for Copier<'_, T> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let copy = &mut self.copy.borrow_mut().0;
        read_chunks(address, buffer, |start| {
            copy.get(&start).copied().or_else(|| {
                let mut chunk = [0; CHUNK];
                self.original.read(start, &mut chunk)?;
                Some(*copy.entry(start).or_insert(chunk))
            })
        })
    }
}

pub(in crate::why) struct Snapshot {
    trace: Vec<u8>,
    signature: Signature,
    slices: Slices,
    text: Chunks,
    symbols: Symbols,
}

impl Snapshot {
    /// Decodes `trace` once, to learn what of the kernel it needs.
    pub fn capture(trace: Vec<u8>, slices: Slices, text: &impl Text, symbols: &Symbols) -> Self {
        let signature = Signature::of_this_cpu();
        let copier = Copier {
            original: text,
            copy: RefCell::default(),
        };
        let execution = decode::decode(&trace, signature, &copier);
        let touched: BTreeSet<usize> = execution
            .code
            .keys()
            .filter_map(|&at| symbols.index_at(at))
            .collect();
        let symbols = Symbols::new(
            touched
                .into_iter()
                .map(|index| symbols.all()[index].clone())
                .collect(),
        );
        Self {
            trace,
            signature,
            slices,
            text: copier.copy.into_inner(),
            symbols,
        }
    }

    pub fn encode(&self, out: &mut Writer) {
        out.bytes(&self.trace);
        out.u32(self.signature.0);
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

    pub fn decode(input: &mut Reader) -> Result<Self> {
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
            signature: Signature(input.u32()?),
            slices: Slices {
                earlier: input.list(Reader::u32)?,
                migrated: input.u8()? != 0,
            },
            text: Chunks(input.list(chunk)?.into_iter().collect()),
            symbols: Symbols::new(input.list(symbol)?),
        })
    }

    pub(super) fn execution(&self) -> Execution {
        decode::decode(&self.trace, self.signature, &self.text)
    }

    pub fn explain(&self, errno: u16, with_branches: bool) -> Explanation<'_> {
        let execution = self.execution();
        let cut = cut::cut(&execution, &self.symbols, &self.slices);
        let mut found = self.replay(
            &flow::straighten(&cut.steps, &execution, &self.symbols),
            errno,
        );
        if cut.steps.is_empty() {
            found.notes.push(
                "the trace does not show the call returning: seccomp may have refused it".into(),
            );
        }
        found.partial = cut.partial;
        if with_branches {
            let named = |(from, to)| NamedBranch {
                from: self.place(from),
                to: self.place(to),
            };
            found.branches = flow::taken_branches(&cut.steps, &execution)
                .into_iter()
                .map(named)
                .collect();
        }
        found
    }

    fn place(&self, address: u64) -> Place<'_> {
        match self.symbols.at(address) {
            Some(symbol) => Place {
                address,
                function: &symbol.name,
                offset: address - symbol.address,
            },
            None => Place {
                address,
                function: UNKNOWN_FUNCTION,
                offset: 0,
            },
        }
    }

    fn replay(&self, flow: &[Executed], errno: u16) -> Explanation<'_> {
        let Some(first) = flow.first() else {
            return Explanation::default();
        };
        let mut builder = TreeBuilder::new(&self.symbols, first.instruction.ip());
        let mut machine = Machine::new(-i64::from(errno));
        let mut results = Vec::new();
        for step in flow {
            machine.execute(
                step.instruction,
                step.branch.map(|(kind, _)| kind),
                builder.current(),
            );
            if let Some((kind, target)) = step.branch {
                builder.branch(kind, target, |call| results.push((call, machine.result())));
            }
        }
        let (tree, index_of) = builder.finish();
        let mut found = Explanation {
            tree,
            ..Explanation::default()
        };
        let Some(source) = machine.result() else {
            return found;
        };
        let origin = index_of[source.call];
        // Any other function may have left the register alone, and returned nothing.
        let path: BTreeSet<usize> = found.tree.ancestry(origin).collect();
        for (call, result) in results {
            if result == Some(source) && path.contains(&index_of[call]) {
                found.tree.0[index_of[call]].returned = Returned::Error(errno);
            }
        }
        if !source.is_constant {
            let name = found.tree.0[origin].function;
            found.deeper = Some(format!(
                "{name} computed the error, or loaded it from memory written elsewhere"
            ));
        }
        found.origin = Some(origin);
        found
    }
}
