//! Compiling the selected syscalls' plans into the contents of `beauty_map` and `plan_steps`.

use anyhow::{Result, ensure};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::plan::{self, MAX_STEPS, Op, Step};
use rtrace_beauty::{Layouts, syscall};

use crate::arch;
use crate::select::PLAN_SLOTS;
use crate::wire::Content;

/// Bits of [`PlanSlot::flags`].
pub mod plan_flag {
    pub const SELECTED: u32 = 1;
    /// It matters even when it is not selected, since other calls can exit under this number.
    pub const WATCHED: u32 = 2;
    /// It returns in a child that never entered it.
    pub const FORKS: u32 = 4;
    /// Its argument is the signal frame, so the stack pointer stands as the first.
    pub const TAKES_STACK: u32 = 8;
}

/// What to do for one syscall number: the first step of its plan on each side, or 0 for none.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct PlanSlot {
    pub entry: u16,
    pub exit: u16,
    pub flags: u32,
}

pub struct Plans {
    pub slots: Vec<PlanSlot>,
    pub steps: Vec<Step>,
    pub layouts: Layouts,
}

impl Plans {
    /// The last slot of an ABI stands for every number beyond it.
    #[inline]
    pub fn slot(&self, abi: Abi, nr: i32) -> PlanSlot {
        let first = arch::ABIS.iter().position(|&known| known == abi);
        let index = (nr as u32 as usize).min(PLAN_SLOTS - 1);
        first.map_or_else(PlanSlot::default, |first| {
            self.slots[first * PLAN_SLOTS + index]
        })
    }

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
                Some("execve") => plan_flag::WATCHED,
                Some("clone" | "clone3" | "fork" | "vfork") => plan_flag::FORKS,
                Some("sigreturn" | "rt_sigreturn") => plan_flag::TAKES_STACK,
                // A sigreturn exits as number -1.
                _ if nr as usize == PLAN_SLOTS - 1 => plan_flag::WATCHED,
                _ => 0,
            };
            let mut slot = PlanSlot {
                flags,
                ..PlanSlot::default()
            };
            if content.selection.needs(abi, nr) {
                slot.flags |= plan_flag::SELECTED;
                if let Some(syscall) = syscall {
                    let plan = plan::compile_with_environment(
                        syscall,
                        &content.plans,
                        content.environment,
                        &plans.layouts,
                        &mut plans.steps,
                    );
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
