//! Turns a syscall's description into its plan.

use super::asm::{Asm, Options, is_jump};
use super::step::{Plan, Reg, Step};
use crate::abi::Abi;
use crate::call::When;
use crate::layouts::Layouts;
use crate::registry::{Syscall, syscalls};
use crate::socketcall;

/// Appends the plan of `syscall` to `steps`, which must already hold step 0.
pub fn compile(
    syscall: &'static Syscall,
    options: &Options,
    layouts: &Layouts,
    steps: &mut Vec<Step>,
) -> Plan {
    compile_with_environment(syscall, options, false, layouts, steps)
}

/// The same, and with `environment` the plan of an exec also captures its variables.
pub fn compile_with_environment(
    syscall: &'static Syscall,
    options: &Options,
    environment: bool,
    layouts: &Layouts,
    steps: &mut Vec<Step>,
) -> Plan {
    let [entry, exit] = [When::Entry, When::Exit].map(|when| {
        let run = assemble(syscall, when, *options, environment, layouts);
        link(run.finish(), steps)
    });
    Plan { entry, exit }
}

/// The names of the structs that are printed from BTF, without `struct`.
pub fn wanted_structs() -> Vec<&'static str> {
    let (options, layouts) = (Options::default(), Layouts::default());
    let mut names: Vec<_> = syscalls(Abi::X86_64)
        .flat_map(|syscall| [When::Entry, When::Exit].map(|when| (syscall, when)))
        .flat_map(|(syscall, when)| assemble(syscall, when, options, false, &layouts).wanted)
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

fn assemble<'a>(
    syscall: &Syscall,
    when: When,
    options: Options,
    environment: bool,
    layouts: &'a Layouts,
) -> Asm<'a> {
    let mut asm = Asm::new(syscall.abi, when, options, layouts);
    asm.environment = environment;
    for argument in &syscall.arguments {
        asm.if_useful(|asm| argument.kind.capture(asm, Reg::arg(argument.index)));
    }
    asm.at_exit(|asm| syscall.row.ret.capture(asm, Reg::RET));
    if let Some(flow) = syscall.row.flow {
        flow.capture(&mut asm);
    }
    socketcall::capture(syscall, &mut asm);
    asm
}

/// Places one run among the others, and returns where it starts.
fn link(mut run: Vec<Step>, steps: &mut Vec<Step>) -> u16 {
    let (base, length) = (steps.len() as u32, run.len() as u32);
    let Some(last) = run.last_mut() else {
        return 0;
    };
    last.flags |= Step::LAST;
    for step in run.iter_mut().filter(|step| is_jump(step)) {
        // Step 0 ends every run that jumps past its own end.
        step.target = if step.target < length {
            base + step.target
        } else {
            0
        };
    }
    steps.append(&mut run);
    base as u16
}
