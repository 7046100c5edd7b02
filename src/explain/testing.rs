//! Small kernels and call logs for tests.

use super::Text;
use crate::wire::evidence::{CallLog, Function, LoggedCall, Returns, Symbol, Symbols};

const BASE: u64 = 0xffff_ffff_8100_0000;

/// Machine code with symbols, written in hex.
#[derive(Default)]
pub struct Program {
    code: Vec<u8>,
    symbols: Vec<Symbol>,
}

pub fn from_hex(hex: &str) -> Vec<u8> {
    let digits = hex.replace(' ', "");
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
        .collect()
}

impl Program {
    pub fn here(&self) -> u64 {
        BASE + self.code.len() as u64
    }

    pub fn function(&mut self, name: &str, hex: &str) -> u64 {
        self.symbols.push(Symbol {
            address: self.here(),
            name: name.into(),
            module: None,
        });
        self.bytes(hex)
    }

    pub fn bytes(&mut self, hex: &str) -> u64 {
        let start = self.here();
        self.code.extend(from_hex(hex));
        start
    }

    /// Appends a call or jump with a 32-bit displacement.
    pub fn branch(&mut self, opcode: &str, target: u64) {
        self.bytes(opcode);
        self.code
            .extend((target.wrapping_sub(self.here() + 4) as u32).to_le_bytes());
    }

    pub fn symbols(&self) -> Symbols {
        Symbols::new(self.symbols.clone())
    }
}

impl Text for Program {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let code = self.code.get(address.checked_sub(BASE)? as usize..)?;
        buffer.fill(0xcc);
        buffer
            .iter_mut()
            .zip(code)
            .for_each(|(to, from)| *to = *from);
        Some(())
    }
}

/// Calls to functions that return `int`, indented by depth. Those marked `*` hold -EINVAL.
pub fn call_log(calls: &[(&str, i32)]) -> CallLog {
    let mut log = CallLog::default();
    for (function, &(name, value)) in calls.iter().enumerate() {
        let depth = (name.len() - name.trim_start().len()) as u8;
        log.calls.push(LoggedCall {
            function,
            depth,
            value: Some(u64::from(value as u32)),
            direct: true,
        });
        log.functions.push(Function {
            name: name.trim_matches([' ', '*']).into(),
            returns: Returns::Int,
            errors: if name.ends_with('*') {
                vec![22]
            } else {
                Vec::new()
            },
            unprobed: Vec::new(),
            calls_pointers: false,
        });
    }
    log
}
