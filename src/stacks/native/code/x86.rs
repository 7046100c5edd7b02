//! The instructions of x86-64 and i386.

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

use super::instruction::{Effect, Flow, Instruction};
use crate::stacks::native::registers::{Abi, Machine};

type Decoded = iced_x86::Instruction;

pub(super) fn decode(
    abi: &Abi,
    bytes: &[u8],
    address: u64,
    effects: Option<&mut Vec<Effect>>,
) -> Instruction {
    let bits = u32::from(abi.word) * 8;
    let decoded = Decoder::with_ip(bits, bytes, address, DecoderOptions::NONE).decode();
    let flow = flow(&decoded);
    if let (Some(effects), Flow::Next) = (effects, flow)
        && add_tracked_effects(abi, &decoded, effects).is_none()
    {
        forget_written(abi, &decoded, effects);
    }
    let is_address = decoded.mnemonic() == Mnemonic::Lea && decoded.is_ip_rel_memory_operand();
    Instruction {
        length: decoded.len().max(1) as u64,
        flow,
        mentions: is_address.then(|| decoded.ip_rel_memory_address()),
    }
}

fn flow(decoded: &Decoded) -> Flow {
    let target = decoded.near_branch_target();
    match (decoded.mnemonic(), decoded.flow_control()) {
        (Mnemonic::INVALID, _) => Flow::Invalid,
        (Mnemonic::Nop, _) => Flow::Padding,
        (Mnemonic::Syscall | Mnemonic::Int, _) => Flow::Next,
        (Mnemonic::Hlt, _) => Flow::Trap,
        (Mnemonic::Call, FlowControl::Call) => Flow::Call(Some(target)),
        (Mnemonic::Call, _) => Flow::Call(None),
        (Mnemonic::Ret, _) if decoded.op_count() > 0 => Flow::Leave,
        (Mnemonic::Ret, _) => Flow::Return,
        (_, FlowControl::UnconditionalBranch) => Flow::Jump(target),
        (_, FlowControl::ConditionalBranch) => Flow::Branch(target),
        (_, FlowControl::IndirectBranch) if decoded.is_ip_rel_memory_operand() => Flow::Leave,
        (_, FlowControl::Exception | FlowControl::Interrupt) => Flow::Trap,
        (_, FlowControl::Next) => Flow::Next,
        _ => Flow::Computed,
    }
}

/// The DWARF number of the register that `register` is, or is a part of.
fn number(abi: &Abi, register: Register) -> Option<u8> {
    const X86_64_ORDER: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    let encoding = register
        .is_gpr()
        .then(|| register.full_register().number())?;
    Some(match abi.machine {
        Machine::I386 => encoding as u8,
        _ => X86_64_ORDER[encoding],
    })
}

/// Returns `None`, having added nothing, unless this is one of the moves that build or undo a frame.
fn add_tracked_effects(abi: &Abi, decoded: &Decoded, effects: &mut Vec<Effect>) -> Option<()> {
    let (sp, word) = (abi.sp, i64::from(abi.word));
    let whole =
        |register: Register| number(abi, register).filter(|_| register.size() as i64 == word);
    let register = |operand| whole(decoded.op_register(operand));
    let signed = |value: u64| match abi.machine {
        Machine::I386 => i64::from(value as i32),
        _ => value as i64,
    };
    let amount = || decoded.try_immediate(1).ok().map(signed);
    let place = || {
        let is_plain = decoded.memory_index() == Register::None && !decoded.has_segment_prefix();
        let base = whole(decoded.memory_base()).filter(|_| is_plain)?;
        Some((base, signed(decoded.memory_displacement64())))
    };
    let add = |to, from, amount| Effect::Add { to, from, amount };
    let pop = |to| {
        [
            Effect::Load {
                to,
                base: sp,
                offset: 0,
            },
            add(sp, sp, word),
        ]
    };
    let pushed = i64::from(decoded.stack_pointer_increment());

    match (decoded.mnemonic(), decoded.op0_kind(), decoded.op1_kind()) {
        (Mnemonic::Push, ..) => {
            let (from, offset) = (register(0), pushed);
            effects.extend([
                Effect::Store {
                    from,
                    base: sp,
                    offset,
                },
                add(sp, sp, pushed),
            ]);
        }
        (Mnemonic::Pushfd | Mnemonic::Pushfq | Mnemonic::Popfd | Mnemonic::Popfq, ..) => {
            effects.push(add(sp, sp, pushed));
        }
        (Mnemonic::Pop, ..) => effects.extend(pop(register(0).filter(|&to| to != sp)?)),
        (Mnemonic::Leave, ..) => {
            effects.push(add(sp, abi.fp, 0));
            effects.extend(pop(abi.fp));
        }
        (Mnemonic::Add, OpKind::Register, _) => {
            effects.push(add(register(0)?, register(0)?, amount()?));
        }
        (Mnemonic::Sub, OpKind::Register, _) => {
            effects.push(add(register(0)?, register(0)?, amount()?.checked_neg()?));
        }
        (Mnemonic::Lea, ..) => {
            let (from, amount) = place()?;
            effects.push(add(register(0)?, from, amount));
        }
        (Mnemonic::Mov, OpKind::Register, OpKind::Register) => {
            effects.push(add(register(0)?, register(1)?, 0));
        }
        (Mnemonic::Mov, OpKind::Register, OpKind::Memory) => {
            let (to, (base, offset)) = (register(0)?, place()?);
            effects.push(Effect::Load { to, base, offset });
        }
        (Mnemonic::Mov, OpKind::Memory, _) => {
            let (from, (base, offset)) = (register(1), place()?);
            effects.push(Effect::Store { from, base, offset });
        }
        (Mnemonic::Xor, OpKind::Register, OpKind::Register)
            if decoded.op0_register() == decoded.op1_register()
                && decoded.op0_register().size() >= 4 =>
        {
            let to = number(abi, decoded.op0_register())?;
            effects.push(Effect::SetNumber { to, number: 0 });
        }
        _ => return None,
    }
    Some(())
}

fn forget_written(abi: &Abi, decoded: &Decoded, effects: &mut Vec<Effect>) {
    // The kernel restores every register but the result, and those that the instruction itself uses.
    match decoded.code() {
        Code::Syscall => return effects.extend([0, 2, 11].map(Effect::Forget)),
        Code::Int_imm8 => return effects.push(Effect::Forget(0)),
        _ => {}
    }
    let mut factory = InstructionInfoFactory::new();
    let written = factory
        .info(decoded)
        .used_registers()
        .iter()
        .filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
    effects.extend(written.filter_map(|used| number(abi, used.register()).map(Effect::Forget)));
}
