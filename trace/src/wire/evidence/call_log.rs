//! The probes' evidence: the kernel calls of one syscall, with what they returned.

use anyhow::{Context, Result, ensure};

use super::codec::{Reader, Writer};

/// More than the kernel ever logs. It bounds the work that a crafted recording can cause.
const MAX_CALLS: usize = 4096;
/// The flags of an encoded call.
const RETURNED: u8 = 1;
const DIRECT: u8 = 2;
/// The flags in a log's last byte. A reader that knows only the first takes any as that one, and so
/// still says that functions are missing.
const OVERFLOWED: u8 = 1;
const SKIPPED: u8 = 2;

/// How to read a function's return register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Nothing,
    Bool,
    Byte,
    Short,
    Int,
    Long,
    Pointer,
    /// BTF does not describe the function.
    Unknown,
}

impl Returns {
    const ALL: [Self; 8] = [
        Self::Nothing,
        Self::Bool,
        Self::Byte,
        Self::Short,
        Self::Int,
        Self::Long,
        Self::Pointer,
        Self::Unknown,
    ];

    pub fn can_be_error(self) -> bool {
        matches!(self, Self::Int | Self::Long | Self::Pointer | Self::Unknown)
    }
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub returns: Returns,
    /// The errnos that stand in its code as constants.
    pub errors: Vec<u16>,
    /// The functions that it calls, that can fail, and that have no probe.
    pub unprobed: Vec<String>,
    pub calls_pointers: bool,
}

pub struct LoggedCall {
    /// An index into the log's functions.
    pub function: usize,
    pub depth: u8,
    /// The return register, if the return was seen.
    pub value: Option<u64>,
    /// Whether the code of its caller in the log names it. If not, it was reached through a pointer
    /// or through a function that has no probe.
    pub direct: bool,
}

#[derive(Default)]
pub struct CallLog {
    pub functions: Vec<Function>,
    /// In the order in which they began.
    pub calls: Vec<LoggedCall>,
    /// Calls that succeeded were dropped to make room.
    pub thinned: bool,
    /// Calls were missed, whatever their outcome.
    pub overflowed: bool,
    /// The kernel may have skipped probes during the call.
    pub skipped: bool,
}

impl Function {
    fn encode(&self, out: &mut Writer) {
        out.bytes(self.name.as_bytes());
        out.u8(self.returns as u8);
        out.list(self.errors.iter(), |out, &errno| out.u32(errno.into()));
        out.list(self.unprobed.iter(), |out, name| out.bytes(name.as_bytes()));
        out.u8(self.calls_pointers.into());
    }

    fn decode(input: &mut Reader) -> Result<Self> {
        Ok(Self {
            name: input.name()?,
            returns: *Returns::ALL
                .get(usize::from(input.u8()?))
                .context("a type is unknown")?,
            errors: input.list(|input| Ok(input.u32()? as u16))?,
            unprobed: input.list(Reader::name)?,
            calls_pointers: input.u8()? != 0,
        })
    }
}

impl CallLog {
    pub(super) fn encode(&self, out: &mut Writer) {
        out.list(self.functions.iter(), |out, function| function.encode(out));
        out.list(self.calls.iter(), |out, call| {
            out.u32(call.function as u32);
            out.u8(call.depth);
            out.u8(call.value.map_or(0, |_| RETURNED) | if call.direct { DIRECT } else { 0 });
            out.u64(call.value.unwrap_or(0));
        });
        out.u8(self.thinned.into());
        out.u8(u8::from(self.overflowed) * OVERFLOWED + u8::from(self.skipped) * SKIPPED);
    }

    pub(super) fn decode(input: &mut Reader) -> Result<Self> {
        let functions = input.list(Function::decode)?;
        let calls = input.list(|input| {
            let (function, depth) = (input.u32()? as usize, input.u8()?);
            ensure!(function < functions.len(), "a call names no function");
            let (flags, value) = (input.u8()?, input.u64()?);
            Ok(LoggedCall {
                function,
                depth,
                value: (flags & RETURNED != 0).then_some(value),
                direct: flags & DIRECT != 0,
            })
        })?;
        ensure!(calls.len() <= MAX_CALLS, "it has too many calls");
        let (thinned, missing) = (input.u8()? != 0, input.u8()?);
        Ok(Self {
            functions,
            calls,
            thinned,
            overflowed: missing & !SKIPPED != 0,
            skipped: missing & SKIPPED != 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_known_of_each_call_survives_encoding() {
        let function = Function {
            name: "check".into(),
            returns: Returns::Int,
            errors: vec![22],
            unprobed: Vec::new(),
            calls_pointers: false,
        };
        let call = |(value, direct)| LoggedCall {
            function: 0,
            depth: 0,
            value,
            direct,
        };
        let expected = [(Some(0xffff_ffea), true), (None, true), (Some(0), false)];
        let log = CallLog {
            functions: vec![function],
            calls: expected.map(call).into(),
            ..CallLog::default()
        };
        let mut out = Writer::default();
        log.encode(&mut out);
        let function: &[u8] = b"\x01\0\0\0\x05\0\0\0check\x04\x01\0\0\0\x16\0\0\0\0\0\0\0\0";
        let calls: [&[u8]; 4] = [
            b"\x03\0\0\0",
            b"\0\0\0\0\0\x03\xea\xff\xff\xff\0\0\0\0",
            b"\0\0\0\0\0\x02\0\0\0\0\0\0\0\0",
            b"\0\0\0\0\0\x01\0\0\0\0\0\0\0\0",
        ];
        assert_eq!(out.0, [function, &calls.concat(), b"\0\0"].concat());
        let calls = CallLog::decode(&mut Reader(&out.0)).unwrap().calls;
        let known: Vec<_> = calls.iter().map(|call| (call.value, call.direct)).collect();
        assert_eq!(known, expected);
    }

    #[test]
    fn the_last_byte_tells_an_overflow_from_skipped_probes() {
        for (byte, flags) in [(1, (true, false)), (2, (false, true)), (3, (true, true))] {
            let bytes = [0, 0, 0, 0, 0, 0, 0, 0, 0, byte];
            let log = CallLog::decode(&mut Reader(&bytes)).unwrap();
            let mut out = Writer::default();
            log.encode(&mut out);
            assert_eq!(
                ((log.overflowed, log.skipped), out.0),
                (flags, bytes.into())
            );
        }
    }
}
