//! Every plan is one that the interpreter can run.

use rtrace_beauty::abi::Abi;
use rtrace_beauty::plan::{MAX_STEPS, MAX_STRING, Op, Options, Plan, Reg, Step, compile};
use rtrace_beauty::{Layouts, Syscall, syscalls};

const EVERYTHING: Options = Options {
    strsize: 32,
    memory: true,
    paths: true,
    cwd: true,
    fd_arrays: true,
};

fn traced() -> impl Iterator<Item = &'static Syscall> {
    Abi::ALL.iter().copied().flat_map(syscalls)
}

fn plan_of(syscall: &'static Syscall, options: &Options) -> (Plan, Vec<Step>) {
    let mut steps = vec![Step::default()];
    (
        compile(syscall, options, &Layouts::default(), &mut steps),
        steps,
    )
}

fn steps_of(name: &str, options: &Options) -> Vec<Step> {
    let (_, steps) = plan_of(
        traced().find(|syscall| syscall.name() == name).unwrap(),
        options,
    );
    steps[1..].to_vec()
}

fn ops(name: &str, options: &Options) -> Vec<u8> {
    steps_of(name, options).iter().map(|step| step.op).collect()
}

fn check_run(name: &str, start: usize, run: &[Step]) {
    assert!(
        run.last().is_none_or(|step| step.flags & Step::LAST != 0),
        "{name} runs on"
    );
    for step in run {
        let is = |ops: &[Op]| ops.iter().any(|&op| op as u8 == step.op);
        assert!(
            step.op <= Op::JumpLt as u8 && step.a.0 < 16 && step.b.0 < 16,
            "{name}: {step:?}"
        );
        if is(&[Op::JumpEq, Op::JumpNe, Op::JumpLt]) {
            let target = step.target as usize;
            assert!(
                target == 0 || (start..start + run.len()).contains(&target),
                "{name}: {step:?}"
            );
        } else if is(&[Op::Load, Op::Set, Op::Add, Op::Sub, Op::Min, Op::Bits]) {
            assert!(
                step.a.0 >= Reg::temp(0).0,
                "{name} writes an argument: {step:?}"
            );
        }
        assert!(
            !is(&[Op::Load]) || (1..=8).contains(&step.scale),
            "{name}: {step:?}"
        );
        assert!(
            !is(&[Op::String]) || (1..=MAX_STRING).contains(&step.limit),
            "{name}: {step:?}"
        );
        assert!(
            !is(&[Op::Bytes]) || (1..=65536).contains(&step.limit),
            "{name}: {step:?}"
        );
    }
}

#[test]
fn plans_are_well_formed_and_fit() {
    for switches in 0..16 {
        for strsize in [0, 32, 65536] {
            let [memory, paths, cwd, fd_arrays] = [1, 2, 4, 8].map(|bit| switches & bit != 0);
            let options = Options {
                strsize,
                memory,
                paths,
                cwd,
                fd_arrays,
            };
            let mut total = 1;
            for syscall in traced() {
                let (plan, steps) = plan_of(syscall, &options);
                let exit = if plan.exit == 0 {
                    steps.len()
                } else {
                    plan.exit.into()
                };
                assert_eq!(plan.entry, u16::from(exit > 1));
                check_run(syscall.name(), 1, &steps[1..exit]);
                check_run(syscall.name(), exit, &steps[exit..]);
                total += steps.len() - 1;
            }
            assert!(total <= MAX_STEPS, "{total} steps under {options:?}");
        }
    }
}

#[test]
fn no_options_give_empty_plans() {
    let options = Options {
        strsize: 32,
        ..Options::default()
    };
    // Only its memory tells which call a socketcall is to be counted as.
    for syscall in traced().filter(|syscall| syscall.name() != "socketcall") {
        assert_eq!(
            plan_of(syscall, &options).0,
            Plan::default(),
            "{}",
            syscall.name()
        );
    }
}

#[test]
fn hot_calls_have_minimal_plans() {
    for name in ["read", "write"] {
        assert_eq!(ops(name, &EVERYTHING), [Op::Fd as u8, Op::Bytes as u8]);
    }
    assert_eq!(ops("close", &EVERYTHING), [Op::Fd as u8]);
}

/// The kernel takes these steps at once only if no others come before them.
#[test]
fn calls_with_a_directory_begin_with_it_and_their_path() {
    for cwd in [false, true] {
        let options = Options { cwd, ..EVERYTHING };
        for name in ["openat", "newfstatat", "statx"] {
            let first = &ops(name, &options)[..2];
            assert_eq!(first, [Op::Fd as u8, Op::String as u8], "{name}");
            let flags = steps_of(name, &options)[0].flags;
            assert_eq!(flags & Step::UNLESS_CWD != 0, !cwd, "{name}");
        }
    }
}

#[test]
fn paths_alone_copy_no_payload() {
    let options = Options {
        memory: false,
        ..EVERYTHING
    };
    assert_eq!(ops("writev", &options), [Op::Fd as u8]);
    assert_eq!(ops("truncate", &options), [Op::String as u8, Op::Fd as u8]);
}
