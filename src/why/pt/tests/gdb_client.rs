//! A client of QEMU's debug stub, with just enough of GDB's protocol to step a kernel.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use crate::explain::Text;
use crate::explain::testing::from_hex;

const BLOCK: u64 = 1024;

pub struct Debugger {
    stream: RefCell<BufReader<UnixStream>>,
    memory: RefCell<HashMap<u64, Vec<u8>>>,
}

impl Debugger {
    /// Connecting halts the guest.
    pub fn connect(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(120)))
            .unwrap();
        let debugger = Self {
            stream: BufReader::new(stream).into(),
            memory: RefCell::default(),
        };
        debugger.reply();
        debugger
    }

    fn reply(&self) -> String {
        let mut stream = self.stream.borrow_mut();
        let mut packet = Vec::new();
        stream.skip_until(b'$').unwrap();
        stream.read_until(b'#', &mut packet).unwrap();
        stream.read_exact(&mut [0; 2]).unwrap();
        packet.pop();
        String::from_utf8(packet).unwrap()
    }

    fn ask(&self, command: &str) -> String {
        let packet = format!(
            "+${command}#{:02x}",
            command.bytes().fold(0, u8::wrapping_add)
        );
        self.stream
            .borrow_mut()
            .get_mut()
            .write_all(packet.as_bytes())
            .unwrap();
        self.reply()
    }

    pub fn run_to(&self, address: u64) {
        assert_eq!(self.ask(&format!("Z1,{address:x},1")), "OK");
        self.ask("c");
        assert_eq!(self.ask(&format!("z1,{address:x},1")), "OK");
    }

    /// Runs one instruction, with interrupts held back, and gives the address of the next.
    pub fn step(&self) -> u64 {
        self.ask("s");
        u64::from_str_radix(&self.ask("g")[16 * 16..][..16], 16)
            .unwrap()
            .swap_bytes()
    }

    pub fn detach(self) {
        self.ask("D");
    }
}

impl Text for Debugger {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let mut memory = self.memory.borrow_mut();
        for (at, byte) in (address..).zip(buffer) {
            let start = at - at % BLOCK;
            let block = memory.entry(start).or_insert_with(|| {
                let hex = self.ask(&format!("m{start:x},{BLOCK:x}"));
                if hex.starts_with('E') {
                    Vec::new()
                } else {
                    from_hex(&hex)
                }
            });
            *byte = *block.get((at - start) as usize)?;
        }
        Some(())
    }
}
