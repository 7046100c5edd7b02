//! Scans x86-64 code.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::{CONDITION_LIFETIME, Code, Findings, PointerSource};
use crate::explain::{Text, constant, errno_in};
use crate::wire::evidence::Symbols;

const REGISTER_NAMES: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

pub(super) fn scan(function: usize, symbols: &Symbols, text: &impl Text) -> Code {
    let mut scan = Scan {
        found: Findings::new(function, symbols),
        text,
        loads: [PointerSource::default(); 16],
        condition_age: u8::MAX,
        mask: 0,
    };
    while let Some((start, bytes)) = scan.found.next_part(text) {
        scan.found.code.traceable |=
            scan.found.is_in_first_part() && has_ftrace_site(&bytes, start, symbols);
        for instruction in &mut Decoder::with_ip(64, &bytes, start, DecoderOptions::NONE) {
            scan.visit(&instruction);
        }
    }
    scan.found.finish()
}

/// The site is five bytes, after the four of an `endbr64` or of the no-op that replaced it. It is a
/// no-op too, unless another tracer has made it a call.
fn has_ftrace_site(bytes: &[u8], start: u64, symbols: &Symbols) -> bool {
    let mut decoder = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
    let mut site = decoder.decode();
    if site.len() == 4 && matches!(site.mnemonic(), Mnemonic::Endbr64 | Mnemonic::Nop) {
        site = decoder.decode();
    }
    let calls_tracer = || {
        symbols.at(site.near_branch_target()).is_some_and(|target| {
            target.name.starts_with("ftrace_") || target.name.starts_with("bpf_trampoline")
        })
    };
    site.len() == 5 && (site.mnemonic() == Mnemonic::Nop || site.is_call_near() && calls_tracer())
}

struct Scan<'a, T> {
    found: Findings<'a>,
    text: &'a T,
    /// What each register was last loaded from, in address order: a guess, blind to control flow.
    loads: [PointerSource; 16],
    condition_age: u8,
    /// What the last condition was masked with.
    mask: i64,
}

impl<T: Text> Scan<'_, T> {
    fn visit(&mut self, instruction: &Instruction) {
        self.note_constants(instruction);
        match instruction.flow_control() {
            FlowControl::Call
            | FlowControl::UnconditionalBranch
            | FlowControl::ConditionalBranch => {
                self.note_branch(instruction.near_branch_target());
            }
            FlowControl::IndirectCall | FlowControl::IndirectBranch => {
                self.found
                    .code
                    .indirect_calls
                    .push(self.source(instruction, 0));
            }
            _ if instruction.mnemonic() == Mnemonic::Mov
                && instruction.op0_register().is_gpr64() =>
            {
                self.loads[instruction.op0_register().number()] = self.source(instruction, 1);
            }
            _ => {}
        }
    }

    fn load_in(&self, register: Register) -> PointerSource {
        if register.is_gpr64() {
            self.loads[register.number()]
        } else {
            PointerSource::default()
        }
    }

    fn source(&self, instruction: &Instruction, operand: u32) -> PointerSource {
        let base = instruction.memory_base();
        match instruction.op_kind(operand) {
            OpKind::Register => self.load_in(instruction.op_register(operand)),
            OpKind::Memory if base.is_gpr64() && base != Register::RSP => PointerSource {
                offset: instruction.memory_displacement64().try_into().ok(),
                table_offset: self.load_in(base).offset,
            },
            _ => PointerSource::default(),
        }
    }

    fn note_branch(&mut self, target: u64) {
        let Some(index) = self.found.branch_out(target) else {
            return;
        };
        let symbol = &self.found.symbols.all()[index];
        if symbol.name.contains("return_thunk") {
            return;
        }
        if symbol.is_padding() {
            let function = self
                .found
                .symbols
                .after(index)
                .and_then(|next| self.found.function_at(next.address));
            self.found.code.callees.extend(function);
        } else if symbol.name.starts_with("__x86_indirect_") {
            // The first thunk shares its address with the name of their array.
            let register = REGISTER_NAMES
                .iter()
                .position(|name| symbol.name.ends_with(name));
            self.found
                .code
                .indirect_calls
                .push(self.loads[register.unwrap_or(0)]);
        } else if symbol.address == target && !symbol.name.starts_with("__SCT__") {
            self.found.code.callees.push(index);
        } else {
            self.follow_trampoline(target);
        }
    }

    /// A static call's trampoline, or a thunk that the kernel made at boot, is one jump.
    fn follow_trampoline(&mut self, address: u64) {
        let mut bytes = [0; 8];
        if self.text.read(address, &mut bytes).is_some() {
            let jump = Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode();
            if jump.is_jmp_near_indirect() {
                self.found.code.indirect_calls.push(self.source(&jump, 0));
            } else if jump.is_jmp_near() {
                self.found
                    .code
                    .callees
                    .extend(self.found.function_at(jump.near_branch_target()));
            }
        }
    }

    /// An errno is moved into place, or computed from a condition, as in `sbb; and $-EINVAL`.
    fn note_constants(&mut self, instruction: &Instruction) {
        use Mnemonic::*;
        self.condition_age = self.condition_age.saturating_add(1);
        let mnemonic = instruction.mnemonic();
        if matches!(
            mnemonic,
            Sbb | Neg | Sar | Sete | Setne | Seta | Setae | Setb | Setbe
        ) {
            (self.condition_age, self.mask) = (0, 0);
            self.found
                .code
                .errors
                .extend((mnemonic == Sbb).then_some(libc::EPERM as u16));
        }
        let Some(value) = constant(instruction) else {
            return;
        };
        let after_condition = self.condition_age <= CONDITION_LIFETIME;
        match mnemonic {
            Mov => {
                self.found.code.errors.extend(errno_in(value));
                if instruction.op1_kind() == OpKind::Immediate32to64 && value < 0 {
                    self.found
                        .code
                        .callbacks
                        .extend(self.found.function_at(value as u64));
                }
            }
            And | Or if after_condition => {
                self.found.code.errors.extend(errno_in(value));
                self.mask = value;
            }
            Add | Sub | Lea if after_condition => {
                self.found.code.errors.extend(errno_in(value));
                self.found
                    .code
                    .errors
                    .extend(errno_in(value.wrapping_add(self.mask)));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::testing::Program;

    #[test]
    fn finds_callees_slots_and_errors_in_both_parts_of_a_function() {
        let mut program = Program::default();
        let thunk = program.function("__x86_indirect_thunk_r11", "41ffe3");
        let callee = program.function("callee", "c3");
        let cold = program.function("f.cold", "b8 f3ffffff c3"); // mov $-EACCES, %eax
        // endbr64; the ftrace site; and $-16, %rsp; cmp $-2, %eax
        let start = program.function("f", "f30f1efa 0f1f440000 4883e4f0 83f8fe");
        program.bytes("488b4728 4c8b5820"); // mov 0x28(%rdi), %rax; mov 0x20(%rax), %r11
        program.branch("e8", thunk);
        program.branch("e8", callee);
        program.branch("0f84", cold);
        program.bytes("19c0 83e0ea c3"); // sbb %eax, %eax; and $-EINVAL, %eax
        program.function("end", "c3");

        let symbols = program.symbols();
        let code = scan(symbols.index_at(start).unwrap(), &symbols, &program);
        assert!(code.traceable);
        assert_eq!(code.callees, [symbols.index_at(callee).unwrap()]);
        assert_eq!(
            code.indirect_calls,
            [PointerSource {
                offset: Some(0x20),
                table_offset: Some(0x28)
            }]
        );
        assert_eq!(code.errors, [1, 13, 22]);
        assert!(!scan(code.callees[0], &symbols, &program).traceable);
    }
}
