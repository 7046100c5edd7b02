//! Compiling the selected syscalls' plans into the contents of `beauty_map` and `plan_steps`.

use anyhow::{Result, ensure};
use rtrace_beauty::plan::{self, MAX_STEPS, Op, Step};
use rtrace_beauty::{Layouts, syscall};

use crate::arch;
use crate::wire::Content;
use crate::wire::control::{
    PLAN_FORKS, PLAN_SELECTED, PLAN_SLOTS, PLAN_TAKES_STACK, PLAN_WATCHED, PlanSlot,
};

pub struct Plans {
    pub slots: Vec<PlanSlot>,
    pub steps: Vec<Step>,
    pub layouts: Layouts,
}

impl Plans {
    pub fn compile(content: &Content, layouts: Layouts) -> Result<Plans> {
        let mut plans = Plans {
            slots: Vec::new(),
            steps: vec![Step::default()],
            layouts,
        };
        for (&abi, nr) in arch::ABIS
            .iter()
            .flat_map(|abi| (0..PLAN_SLOTS as i32).map(move |nr| (abi, nr)))
        {
            let syscall = syscall(abi, nr);
            let flags = match syscall.map(|syscall| syscall.name()) {
                Some("execve") => PLAN_WATCHED,
                Some("clone" | "clone3" | "fork" | "vfork") => PLAN_FORKS,
                Some("sigreturn" | "rt_sigreturn") => PLAN_TAKES_STACK,
                // A sigreturn exits as number -1.
                _ if nr as usize == PLAN_SLOTS - 1 => PLAN_WATCHED,
                _ => 0,
            };
            let mut slot = PlanSlot {
                flags,
                ..PlanSlot::default()
            };
            if content.selection.needs(abi, nr) {
                slot.flags |= PLAN_SELECTED;
                if let Some(syscall) = syscall {
                    let plan =
                        plan::compile(syscall, &content.plans, &plans.layouts, &mut plans.steps);
                    (slot.entry, slot.exit) = (plan.entry, plan.exit);
                }
            }
            plans.slots.push(slot);
        }
        // Every call with a path describes a descriptor, if only the working directory.
        for step in plans
            .steps
            .iter_mut()
            .filter(|step| step.op == Op::Fd as u8)
        {
            step.limit = content.plans.paths.into();
        }
        ensure!(
            plans.steps.len() <= MAX_STEPS,
            "the capture plans take more than {MAX_STEPS} steps"
        );
        Ok(plans)
    }
}
