use libbpf_rs::libbpf_sys::*;

use super::{FrozenMap, specialise};

const SETTINGS: i32 = 7;

fn insn(code: u32, destination: u8, source: u32, off: i16, imm: i32) -> bpf_insn {
    let mut it = bpf_insn {
        code: code as u8,
        off,
        imm,
        ..Default::default()
    };
    it.set_dst_reg(destination);
    it.set_src_reg(source as u8);
    it
}

fn set(register: u8, number: i32) -> bpf_insn {
    insn(BPF_ALU64 | BPF_MOV, register, 0, 0, number)
}

fn skip_if(test: u32, register: u8, number: i32, count: i16) -> bpf_insn {
    insn(test, register, 0, count, number)
}

fn call(distance: i32) -> bpf_insn {
    insn(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, distance)
}

fn exit() -> bpf_insn {
    insn(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)
}

/// Loads the second word of the map into register 6, and goes on with `rest`.
fn after_loading(map: i32, rest: &[bpf_insn]) -> Vec<bpf_insn> {
    let load = [
        insn(BPF_LD | BPF_IMM | BPF_DW, 6, BPF_PSEUDO_MAP_VALUE, 0, map),
        insn(0, 0, 0, 0, 1),
        insn(BPF_LDX | BPF_MEM | BPF_W, 6, 6, 3, 0),
    ];
    [&load, rest].concat()
}

/// Each function is given as its start and its type.
#[track_caller]
fn assert_becomes(
    setting: u32,
    before: (&[bpf_insn], &[(u32, u32)]),
    after: (&[bpf_insn], &[(u32, u32)]),
) {
    let mut code = before.0.to_vec();
    let function = |&(insn_off, type_id)| bpf_func_info { insn_off, type_id };
    let mut functions = before.1.iter().map(function).collect();
    let value = [[9; 4], setting.to_ne_bytes()].concat();
    specialise(
        &mut code,
        &mut functions,
        &[FrozenMap {
            fd: SETTINGS,
            value,
        }],
    );

    let fields = |code: &[bpf_insn]| -> Vec<_> {
        code.iter()
            .map(|it| (it.code, it.dst_reg(), it.src_reg(), it.off, it.imm))
            .collect()
    };
    assert_eq!(fields(&code), fields(after.0));
    let functions: Vec<_> = functions
        .iter()
        .map(|it| (it.insn_off, it.type_id))
        .collect();
    assert_eq!(functions, after.1);
}

const ONE_FUNCTION: &[(u32, u32)] = &[(0, 1)];

#[test]
fn a_function_goes_with_the_branch_that_called_it() {
    let main = [
        skip_if(BPF_JMP | BPF_JEQ, 6, 0, 1),
        call(2),
        call(3),
        exit(),
    ];
    let called = [set(0, 1), exit(), set(0, 2), exit()];
    let code = after_loading(SETTINGS, &[main, called].concat());
    let before = (&*code, &[(0, 1), (7, 2), (9, 3)][..]);
    assert_becomes(
        0,
        before,
        (&[call(1), exit(), set(0, 2), exit()], &[(0, 1), (2, 3)]),
    );
    let both = [&main[1..], &called].concat();
    assert_becomes(1, before, (&both, &[(0, 1), (3, 2), (5, 3)]));
}

#[test]
fn a_comparison_has_its_width_and_its_sign() {
    for (test, number, is_taken) in [
        (BPF_JMP32 | BPF_JEQ, -1, true),
        (BPF_JMP | BPF_JEQ, -1, false),
        (BPF_JMP32 | BPF_JSLT, 0, true),
        (BPF_JMP | BPF_JSLT, 0, false),
        (BPF_JMP32 | BPF_JGT, 0, true),
        (BPF_JMP32 | BPF_JSGT, 0, false),
    ] {
        let code = after_loading(
            SETTINGS,
            &[set(0, 1), skip_if(test, 6, number, 1), set(0, 0), exit()],
        );
        let after = [set(0, is_taken.into()), exit()];
        assert_becomes(u32::MAX, (&code, ONE_FUNCTION), (&after, ONE_FUNCTION));
    }
}

#[test]
fn what_can_change_decides_nothing() {
    let choice = |register| {
        [
            skip_if(BPF_JMP | BPF_JEQ, register, 0, 2),
            set(0, 1),
            exit(),
            set(0, 2),
            exit(),
        ]
    };
    let other_map = after_loading(SETTINGS + 1, &choice(6));
    let from_a_helper = [
        &[set(1, 0), insn(BPF_JMP | BPF_CALL, 0, 0, 0, 5)],
        &choice(0)[..],
    ]
    .concat();
    let fetch = insn(BPF_STX | BPF_ATOMIC | BPF_DW, 1, 6, 0, BPF_XCHG as i32);
    let exchanged = [&[set(6, 0), fetch], &choice(6)[..]].concat();
    let two_ways = [
        &[set(6, 0), skip_if(BPF_JMP | BPF_JEQ, 1, 0, 1), set(6, 1)],
        &choice(6)[..],
    ]
    .concat();
    let count = insn(BPF_ALU64 | BPF_ADD, 0, 0, 0, 1);
    let back = insn(BPF_JMP | BPF_JA, 0, 0, -3, 0);
    let a_loop = vec![
        set(0, 0),
        skip_if(BPF_JMP | BPF_JEQ, 0, 3, 2),
        count,
        back,
        exit(),
    ];
    for code in [other_map, from_a_helper, exchanged, two_ways, a_loop] {
        assert_becomes(0, (&code, ONE_FUNCTION), (&code, ONE_FUNCTION));
    }
}

fn copy(to: u8, from: u32) -> bpf_insn {
    insn(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
}

fn load(to: u8, pointer: u32) -> bpf_insn {
    insn(BPF_LDX | BPF_MEM | BPF_DW, to, pointer, 0, 0)
}

fn wide(register: u8, low: i32, high: i32) -> [bpf_insn; 2] {
    [
        insn(BPF_LD | BPF_IMM | BPF_DW, register, 0, 0, low),
        insn(0, 0, 0, 0, high),
    ]
}

#[track_caller]
fn assert_shortens(before: &[bpf_insn], after: &[bpf_insn]) {
    let [before, after] = [before, after].map(|code| [code, &[exit()]].concat());
    assert_becomes(0, (&before, ONE_FUNCTION), (&after, ONE_FUNCTION));
}

#[test]
fn a_number_moves_into_the_instruction_that_uses_it() {
    let add = insn(BPF_ALU64 | BPF_ADD | BPF_X, 0, 2, 0, 0);
    let store = |base| insn(BPF_STX | BPF_MEM | BPF_DW, base, 2, -8, 0);
    assert_shortens(&wide(0, 155, 0), &[set(0, 155)]);
    assert_shortens(&wide(0, -2, -1), &[set(0, -2)]);
    assert_shortens(&[set(2, 0), add], &[]);
    assert_shortens(
        &[set(2, -24), add],
        &[insn(BPF_ALU64 | BPF_ADD, 0, 0, 0, -24)],
    );
    assert_shortens(
        &[set(2, 5), store(1)],
        &[insn(BPF_ST | BPF_MEM | BPF_DW, 1, 0, -8, 5)],
    );

    let low_half = insn(BPF_ALU | BPF_MOV, 2, 0, 0, -1);
    let atomic = insn(BPF_STX | BPF_ATOMIC | BPF_DW, 1, 2, 0, BPF_ADD as i32);
    for code in [
        wide(0, -1, 0),
        wide(0, 1, 1),
        [low_half, add],
        [low_half, store(1)],
        [set(2, 5), store(10)],
        [set(2, 1), atomic],
    ] {
        assert_shortens(&code, &code);
    }
}

#[test]
fn a_load_bypasses_a_copy_only_while_both_are_surely_the_same() {
    assert_shortens(&[copy(7, 1), load(0, 7)], &[load(0, 1)]);

    let helper = insn(BPF_JMP | BPF_CALL, 0, 0, 0, 5);
    let step = |register| insn(BPF_ALU64 | BPF_ADD, register, 0, 0, 8);
    let skip = skip_if(BPF_JMP | BPF_JEQ, 7, 0, 1);
    for code in [
        &[copy(7, 1), step(7), load(3, 7)][..],
        &[copy(7, 1), step(1), load(3, 7)],
        &[copy(7, 1), copy(1, 2), load(3, 7)],
        &[copy(7, 1), helper, load(3, 7)],
        &[copy(7, 1), skip, load(3, 7)],
        &[skip, copy(7, 1), load(3, 7)],
    ] {
        let kept = [code, &[helper]].concat();
        assert_shortens(&kept, &kept);
    }
}
