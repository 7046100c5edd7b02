//! Any call, with any registers and any memory, through every dialect.

#![no_main]

use rtrace_beauty::abi::{Abi, Call};
use rtrace_beauty::{
    Captured, Descriptor, Dialect, Exec, Snapshot, Style, When, operands, transfer, write_call,
    write_result, write_signal,
};

/// Every address is readable, and leads to some place in the same bytes.
struct Memory<'a> {
    bytes: &'a [u8],
    cut: bool,
}

impl Snapshot for Memory<'_> {
    fn memory(&self, _: When, address: u64) -> Option<Captured<'_>> {
        let bytes = self.bytes.get(address as u8 as usize..)?;
        Some(Captured {
            bytes,
            cut: self.cut,
        })
    }

    fn descriptor(&self, _: When, _: i32) -> Option<&Descriptor> {
        None
    }

    fn task_name(&self, _: i32) -> Option<&[u8]> {
        self.bytes.get(..15)
    }

    fn exec(&self) -> Option<&Exec> {
        None
    }
}

libfuzzer_sys::fuzz_target!(|input: (u16, [u64; 6], Option<i64>, bool, &[u8])| {
    let (number, args, ret, cut, bytes) = input;
    let abi = Abi::ALL[usize::from(number >> 9) % Abi::ALL.len()];
    let call = Call {
        abi,
        nr: i32::from(number % 512),
        args,
        ret,
        snapshot: &Memory { bytes, cut },
    };
    operands(&call, &mut |_| {});
    transfer(&call);
    for dialect in [Dialect::Perf, Dialect::Strace, Dialect::Json] {
        let style = Style {
            dialect,
            strsize: 8,
            ..Style::default()
        };
        let mut out = b"{".to_vec();
        write_call(&call, &style, &mut out);
        out.push(b',');
        write_result(&call, &style, &mut out);
        if let Some(siginfo) = bytes.first_chunk() {
            out.push(b',');
            write_signal(siginfo, &style, &mut out);
        }
        out.push(b'}');
        assert!(!out.contains(&b'\n'));
        rtrace_fuzz::assert_printable(&out, dialect == Dialect::Json);
    }
});
