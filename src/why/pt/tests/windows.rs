//! What can go wrong with a window, on a kernel small enough to read.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::encoder::{Synthetic, USER, evidence, report, synthesize};
use crate::explain::testing::{Program, call_log};
use crate::report::write::why::Form;
use crate::wire::evidence::{Body, Evidence, Slices};

const WHOLE: &str = "  origin: check (inferred)
    do_syscall_64
      __x64_sys_try = -EINVAL
        check = -EINVAL  <- origin
";

/// A syscall that calls `check` through a retpoline, keeps its error in a struct, and sleeps.
struct Kernel {
    program: Program,
    /// The call's addresses before it sleeps, and after.
    before: Vec<u64>,
    after: Vec<u64>,
    /// Another task's time slice, in which it makes the same error.
    other: Vec<u64>,
    handler: u64,
}

impl Kernel {
    fn new() -> Self {
        let mut code = Program::default();
        let thunk = code.function("__x86_indirect_thunk_rax", "ffe0"); // jmp *%rax
        let ret = code.function("__x86_return_thunk", "c3");
        let switch = code.function("__switch_to_asm", "c3");
        let handler = code.function("asm_sysvec", "b8eaffffff 48cf"); // mov $-EINVAL, %eax; iretq
        let check = code.function("check", "b8eaffffff");
        code.branch("e9", ret);
        let sys = code.function("__x64_sys_try", "90");
        code.branch("e8", thunk);
        let store = code.bytes("894308 31c0"); // mov %eax, 8(%rbx); xor %eax, %eax
        code.branch("e8", switch);
        let load = code.bytes("48634308 c3"); // movslq 8(%rbx), %rax; ret
        let other = code.function("other_task", "c74308eaffffff"); // movl $-EINVAL, 8(%rbx)
        code.branch("e8", switch);
        let dispatch = code.function("do_syscall_64", "");
        code.branch("e8", sys);
        let result = code.bytes("48894550 90 90"); // mov %rax, 0x50(%rbp)
        Self {
            program: code,
            before: vec![
                USER,
                dispatch,
                sys,
                sys + 1,
                thunk,
                check,
                check + 5,
                ret,
                store,
                store + 3,
                store + 5,
                switch,
            ],
            after: vec![load, load + 4, result, result + 4, result + 5],
            other: vec![other, other + 7, switch],
            handler,
        }
    }

    fn trace(&self, between: &[u64], period: usize) -> Synthetic {
        synthesize(
            &[&self.before, between, &self.after].concat(),
            &self.program,
            period,
        )
    }

    fn evidence(&self, window: &[u8], earlier: &[u32], migrated: bool) -> Vec<u8> {
        evidence(
            window,
            Slices {
                earlier: earlier.to_vec(),
                migrated,
            },
            &self.program,
            &self.program.symbols(),
        )
    }

    fn report(&self, window: &[u8], earlier: &[u32], migrated: bool) -> String {
        report(
            &self.evidence(window, earlier, migrated),
            -22,
            Form::default(),
        )
    }
}

#[test]
fn other_tasks_interrupts_and_thunks_are_set_aside() {
    let mut kernel = Kernel::new();
    let (interrupted, handler) = (kernel.before[8], kernel.handler);
    kernel
        .before
        .splice(8..8, [interrupted, handler, handler + 5]);
    let evidence = kernel.evidence(&kernel.trace(&kernel.other, 4096).bytes, &[2], false);
    assert_eq!(report(&evidence, -22, Form::default()), WHOLE);
    assert_eq!(
        report(
            &evidence,
            -22,
            Form {
                verbose: true,
                ..Form::default()
            }
        ),
        format!("{WHOLE}        __switch_to_asm\n")
    );

    let branches = report(
        &evidence,
        -22,
        Form {
            branches: true,
            ..Form::default()
        },
    );
    assert!(
        branches.contains(
            "\n    ffffffff81000010 check+0x5 => ffffffff81000002 __x86_return_thunk+0x0\n"
        ),
        "{branches}"
    );
    assert!(!branches.contains("other_task"));

    let json = report(
        &evidence,
        -22,
        Form {
            json: true,
            branches: true,
            verbose: false,
        },
    );
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (&json["origin"], &json["inferred"], &json["engine"]),
        (&"check".into(), &true.into(), &"pt".into())
    );
    assert_eq!(
        json["calls"][2],
        serde_json::json!({"depth": 2, "function": "check", "ret": -22, "errno": "EINVAL", "origin": true})
    );
    assert_eq!(
        json["branches"].as_array().unwrap().len(),
        branches.matches("=>").count()
    );
}

#[test]
fn a_migration_makes_the_report_partial() {
    let kernel = Kernel::new();
    let text = kernel.report(&kernel.trace(&kernel.other, 4096).bytes, &[], true);
    assert!(
        text.contains("partial: the thread migrated") && text.contains("may lie deeper"),
        "{text}"
    );
    assert!(
        !text.contains("check") && !text.contains("other_task"),
        "{text}"
    );
}

#[test]
fn a_window_that_starts_within_the_call_is_partial_and_still_finds_the_origin() {
    let kernel = Kernel::new();
    let trace = kernel.trace(&[], 1);
    let text = kernel.report(&trace.bytes[trace.mid_packet[1]..], &[1], false);
    assert_eq!(
        text,
        format!("{WHOLE}  partial: the call began before the window, which --snapshot-size sets\n")
    );
}

#[test]
fn an_overflow_makes_the_report_partial() {
    let kernel = Kernel::new();
    let trace = kernel.trace(&[], 4096);
    // Up to the TIP.PGE; then OVF, and a FUP with the address at which tracing resumed.
    let mut window = trace.bytes[..=trace.mid_packet[0]].to_vec();
    window.extend([0x02, 0xf3, 0x7d]);
    window.extend(&kernel.before[5].to_le_bytes()[..6]);
    window.extend(&trace.bytes[trace.mid_packet[0] + 4..]);
    let text = kernel.report(&window, &[1], false);
    assert_eq!(
        text,
        format!("{WHOLE}  partial: the CPU's trace overflowed during the call\n")
    );
}

#[test]
fn an_earlier_call_is_not_taken_for_one_that_never_ran() {
    let mut kernel = Kernel::new();
    let (leave, last) = (kernel.handler + 5, *kernel.after.last().unwrap());
    kernel.after.extend([leave, USER, last - 1, last]);
    let text = kernel.report(&kernel.trace(&[], 4096).bytes, &[1], false);
    assert!(
        text.starts_with("  origin: unknown\n  note: the trace does not show"),
        "{text}"
    );
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_evidence_gives_a_well_formed_report(
        of_pt: bool,
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..6),
        ret in prop_oneof![Just(-22), any::<i64>()],
    ) {
        let kernel = Kernel::new();
        let mut bytes = if of_pt {
            kernel.evidence(&kernel.trace(&kernel.other, 16).bytes, &[2], false)
        } else {
            let log = call_log(&[("sys", -22), (" submit", 0), ("  check*", -22), (" finish", -22)]);
            Evidence { occurrence: 1, body: Body::Probes(log) }.encode()
        };
        for (index, byte) in edits {
            *index.get_mut(&mut bytes) = byte;
        }
        let text = report(&bytes, ret, Form { json: false, branches: true, verbose: true });
        prop_assert!(text.starts_with("  origin: ") && text.bytes().all(|byte| byte == b'\n' || byte >= b' '));
        let json = report(&bytes, ret, Form { json: true, branches: true, verbose: false });
        prop_assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{json}");
    }
}
