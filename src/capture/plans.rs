//! Compiling the selected syscalls' plans into the contents of `beauty_map` and `plan_steps`.

use anyhow::{Result, ensure};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::plan::{self, MAX_STEPS, Op, Step};
use rtrace_beauty::{Layouts, Syscall, syscall, x32};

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
    /// If it succeeds it exits as `execve`, so its return is probed even when it is not selected.
    pub const EXITS_AS_EXECVE: u32 = 16;
    /// It may start a connection whose outcome comes later.
    pub const CONNECTS: u32 = 256;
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
    /// The last slot of an ABI stands for every number beyond it. Those of x32 follow both ABIs.
    #[inline]
    pub fn slot(&self, abi: Abi, nr: i32) -> PlanSlot {
        if x32::is_x32(abi, nr)
            && let Some(&slot) = self
                .slots
                .get(2 * PLAN_SLOTS + (nr - x32::FIRST_NUMBER) as usize)
        {
            return slot;
        }
        let first = arch::ABIS.iter().position(|&known| known == abi);
        let index = (nr as u32 as usize).min(PLAN_SLOTS - 1);
        first.map_or_else(PlanSlot::default, |first| {
            self.slots[first * PLAN_SLOTS + index]
        })
    }

    pub fn compile(content: &Content, layouts: Layouts) -> Result<Plans> {
        Plans::compile_with(content, layouts, |_| ()).map(|(plans, ())| plans)
    }

    /// `more` may add the steps of plans that are no syscall's.
    pub fn compile_with<More>(
        content: &Content,
        layouts: Layouts,
        more: impl FnOnce(&mut Plans) -> More,
    ) -> Result<(Plans, More)> {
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
                Some("execveat") => plan_flag::EXITS_AS_EXECVE,
                Some("connect" | "socketcall") if content.operations => plan_flag::CONNECTS,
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
                    (slot.entry, slot.exit) = plans.add_steps(syscall, content);
                }
            }
            plans.slots.push(slot);
        }
        if arch::NATIVE == Abi::X86_64 {
            for nr in (x32::FIRST_NUMBER..).take(x32::NUMBERS) {
                let slot = plans.x32_slot(nr, content);
                plans.slots.push(slot);
            }
        }
        let more = more(&mut plans);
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
        Ok((plans, more))
    }

    /// Returns the first step of each side.
    fn add_steps(&mut self, syscall: &'static Syscall, content: &Content) -> (u16, u16) {
        let plan = plan::compile_with_environment(
            syscall,
            &content.plans,
            content.environment,
            &self.layouts,
            &mut self.steps,
        );
        (plan.entry, plan.exit)
    }

    /// It shares the steps of its model, if that is selected too.
    fn x32_slot(&mut self, nr: i32, content: &Content) -> PlanSlot {
        let Some(variant) = x32::variant(Abi::X86_64, nr) else {
            return self.slot(Abi::X86_64, -1);
        };
        let native = self.slot(Abi::X86_64, variant.native.nr() as i32);
        let (entry, exit) = match variant.model {
            Some((abi, model)) if native.flags & plan_flag::SELECTED != 0 => {
                match self.slot(abi, model.nr() as i32) {
                    slot if slot.flags & plan_flag::SELECTED != 0 => (slot.entry, slot.exit),
                    _ => self.add_steps(model, content),
                }
            }
            _ => (0, 0),
        };
        let flags = native.flags & !plan_flag::TAKES_STACK;
        PlanSlot { entry, exit, flags }
    }
}
