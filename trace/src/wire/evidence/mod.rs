//! What `--why` captures of a failed call, and the bytes that carry it in the stream and in recordings.

mod call_log;
pub mod codec;
mod snapshot;
mod symbols;

use anyhow::{Result, bail, ensure};

pub use call_log::{CallLog, Function, LoggedCall, Returns};
use codec::{Reader, Writer};
pub use snapshot::{Slices, Snapshot, TEXT_CHUNK, TextChunks};
pub use symbols::{Symbol, Symbols};

const VERSION: u8 = 1;

pub struct Evidence {
    /// Which of the selected failures this is, from 1.
    pub occurrence: u32,
    pub body: Body,
}

pub enum Body {
    Probes(CallLog),
    Pt(Snapshot),
    /// The failure came, but its capture went wrong, for this reason.
    Missing(String),
}

impl Evidence {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::default();
        out.u8(VERSION);
        out.u32(self.occurrence);
        match &self.body {
            Body::Probes(log) => {
                out.u8(0);
                log.encode(&mut out);
            }
            Body::Pt(snapshot) => {
                out.u8(1);
                snapshot.encode(&mut out);
            }
            Body::Missing(reason) => {
                out.u8(2);
                out.bytes(reason.as_bytes());
            }
        }
        out.0
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let input = &mut Reader(bytes);
        let version = input.u8()?;
        ensure!(
            version == VERSION,
            "its version is {version}, not {VERSION}"
        );
        let occurrence = input.u32()?;
        let body = match input.u8()? {
            0 => Body::Probes(CallLog::decode(input)?),
            1 => Body::Pt(Snapshot::decode(input)?),
            2 => Body::Missing(input.name()?),
            other => bail!("its engine is unknown ({other})"),
        };
        Ok(Self { occurrence, body })
    }
}
