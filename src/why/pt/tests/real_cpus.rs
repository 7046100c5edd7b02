//! What real CPUs run and an emulator does not: mitigations, and loops of millions of instructions.

use super::encoder::{USER, evidence, report, synthesize};
use crate::explain::testing::Program;
use crate::report::write::why::Form;
use crate::wire::evidence::Slices;

const RETURN_EINVAL: &str = "b8eaffffff c3"; // mov $-EINVAL, %eax; ret
const WHOLE: &str = "  origin: check (inferred)
    do_syscall_64
      __x64_sys_try = -EINVAL
        check = -EINVAL  <- origin
";
/// A packet which says that six conditional branches were taken.
const SIX_TAKEN: u8 = 0xfe;

/// Appends the dispatcher, and gives the packets of a call that runs `path` from its entry point on.
fn trace_of_call(code: &mut Program, path: &[u64]) -> Vec<u8> {
    let dispatch = code.function("do_syscall_64", "");
    code.branch("e8", path[0]);
    let store = code.bytes("48894550 90 90"); // mov %rax, 0x50(%rbp)
    let path = [&[USER, dispatch], path, &[store, store + 4, store + 5]].concat();
    synthesize(&path, code, usize::MAX / 2).bytes
}

/// The report with every call, of a thread that was switched out at most once.
fn explain(code: &Program, trace: &[u8], branches: bool) -> String {
    let slices = Slices {
        earlier: vec![1],
        migrated: false,
    };
    let form = Form {
        json: false,
        verbose: true,
        branches,
    };
    report(&evidence(trace, slices, code, &code.symbols()), -22, form)
}

/// The report of a call that gets its error from `check`, keeps it in rbx, and then calls `schedule`,
/// which calls the function that runs `inner`.
fn explain_sleep(mut code: Program, inner: &[u64]) -> String {
    let check = code.function("check", RETURN_EINVAL);
    let schedule = code.function("schedule", "");
    code.branch("e8", inner[0]);
    let wake = code.bytes("31c0 c3"); // xor %eax, %eax; ret
    let sys = code.function("__x64_sys_try", "");
    code.branch("e8", check);
    let keep = code.bytes("89c3"); // mov %eax, %ebx
    code.branch("e8", schedule);
    let end = code.bytes("89d8 c3"); // mov %ebx, %eax; ret
    let before = [sys, check, check + 5, keep, keep + 2, schedule];
    let path = [&before, inner, &[wake, wake + 2, end, end + 2]].concat();
    let trace = trace_of_call(&mut code, &path);
    explain(&code, &trace, false)
}

#[test]
fn calls_that_refill_the_return_stack_buffer_are_not_frames() {
    let mut code = Program::default();
    let switch = code.function("__switch_to_asm", "53 bb10000000"); // push %rbx; mov $16, %ebx
    // Twice `call 1f; int3; 1:`, then add $16, %rsp; dec %ebx; jnz to the first call.
    let refill = code.bytes("e801000000cc e801000000cc 4883c410 ffcb 75ec");
    let end = code.bytes("5b c3"); // pop %rbx; ret
    let refills = [0, 6, 12, 16, 18].map(|offset| refill + offset).repeat(16);
    let path = [&[switch, switch + 1], &refills[..], &[end, end + 1]].concat();
    assert_eq!(
        explain_sleep(code, &path),
        format!("{WHOLE}        schedule\n          __switch_to_asm\n")
    );
}

#[test]
fn a_call_within_a_function_may_also_return() {
    let mut code = Program::default();
    let clear = code.function("clear_bhb_loop", "e801000000 c3 c3"); // call 1f; ret; 1: ret
    assert_eq!(
        explain_sleep(code, &[clear, clear + 6, clear + 5]),
        format!("{WHOLE}        schedule\n          clear_bhb_loop\n")
    );
}

/// The report of a call whose entry point reaches `check` by way of the addresses `thunk`.
fn explain_indirect_call(mut code: Program, thunk: &[u64], check: u64, branches: bool) -> String {
    let sys = code.function("__x64_sys_try", "");
    code.branch("e8", thunk[0]);
    let end = code.bytes("c3");
    let path = [&[sys], thunk, &[check, check + 5, end]].concat();
    let trace = trace_of_call(&mut code, &path);
    explain(&code, &trace, branches)
}

#[test]
fn a_thunk_without_a_symbol_is_not_a_frame() {
    // `jmp *%r11`, and the form that FineIBT's paranoid mode uses, which starts with `jne`.
    for (thunk, offsets) in [("41ffe3", &[0][..]), ("75fd 41ffe3", &[0, 2])] {
        for symbol_before in ["_einittext", "last_function_of_a_module"] {
            let mut code = Program::default();
            let check = code.function("check", RETURN_EINVAL);
            code.function(symbol_before, "cccccccc");
            let start = code.bytes(thunk);
            let path: Vec<u64> = offsets.iter().map(|offset| start + offset).collect();
            assert_eq!(explain_indirect_call(code, &path, check, false), WHOLE);
        }
    }
}

#[test]
fn code_past_the_end_of_the_kernel_has_no_name_among_the_branches() {
    let mut code = Program::default();
    let check = code.function("check", RETURN_EINVAL);
    code.function("_einittext", "cccccccc");
    let thunk = code.bytes("ffe0");
    let text = explain_indirect_call(code, &[thunk], check, true);
    assert!(
        text.contains("[unknown]+0x0 => ffffffff81000000 check+0x0"),
        "{text}"
    );
}

#[test]
fn the_preamble_of_fineibt_is_not_a_frame() {
    let mut code = Program::default();
    let thunk = code.function("__x86_indirect_thunk_r11", "41ffe3");
    // endbr64; sub $hash, %r10d; je check; ud2; nop
    let preamble = code.function("__cfi_check", "f30f1efa 4181ea78563412 7403 0f0b 90");
    let check = code.function("check", RETURN_EINVAL);
    let path = [thunk, preamble, preamble + 4, preamble + 11];
    assert_eq!(explain_indirect_call(code, &path, check, false), WHOLE);
}

/// A call that goes round a loop of `length` instructions for `bytes` of trace, and then fails.
fn explain_loop(length: u64, bytes: usize) -> String {
    let mut code = Program::default();
    let check = code.function("check", RETURN_EINVAL);
    let sys = code.function("__x64_sys_try", &"90".repeat(length as usize - 1));
    code.branch("0f85", sys);
    let after = code.here();
    code.branch("e8", check);
    let end = code.bytes("c3");
    let mut path = Vec::from_iter(sys..sys + length).repeat(7);
    path.extend([after, check, check + 5, end]);
    let mut trace = trace_of_call(&mut code, &path);
    let taken = trace.iter().position(|&byte| byte == SIX_TAKEN).unwrap();
    trace.splice(taken..taken, vec![SIX_TAKEN; bytes]);
    explain(&code, &trace, false)
}

#[test]
fn a_call_of_too_many_instructions_loses_its_start_and_not_its_end() {
    assert_eq!(
        explain_loop(100, 8192),
        format!("{WHOLE}  partial: the call ran too many instructions, so its start is left out\n")
    );
}

#[test]
fn a_trace_that_asks_for_far_more_work_than_its_size_is_given_up_without_blaming_seccomp() {
    let text = explain_loop(20_000, 60);
    assert!(
        text.starts_with("  origin: unknown\n")
            && text.contains("too many instructions")
            && !text.contains("seccomp"),
        "{text}"
    );
}

#[test]
fn decoding_goes_on_after_a_loop_that_needs_no_packets() {
    let mut code = Program::default();
    let spin = code.function("spin", "ebfe"); // jmp spin
    let check = code.function("check", RETURN_EINVAL);
    let sys = code.function("__x64_sys_try", "");
    code.branch("e8", check);
    let end = code.bytes("c3");
    let call = trace_of_call(&mut code, &[sys, check, check + 5, end]);
    // The packet that would end the loop names an address that the loop never reaches.
    let mut endless = synthesize(&[USER, spin, spin], &code, 4096).bytes;
    let stop = endless.len() - 3;
    endless[stop] = check as u8;
    assert_eq!(explain(&code, &[endless, call].concat(), false), WHOLE);
}
