//! Unwinds Go's frames, also where its runtime has moved between a goroutine's stack and its thread's.
//!
//! The runtime's assembly, such as `src/runtime/asm_amd64.s`, defines those moves.

use super::native::recipe::{Formula, Recipe};
use super::native::registers::{Abi, Registers};
use super::native::stack_memory::StackMemory;
use super::native::{Finding, GoFrame, Visit};

/// The runtime makes a goroutine call these from wherever a signal found it.
pub(super) fn is_forced_call(function: Option<&str>) -> bool {
    matches!(
        function,
        Some("runtime.asyncPreempt" | "runtime.sigpanic" | "runtime.sigpanic0")
    )
}

pub(super) struct Goroutine {
    /// The stack pointer with which the goroutine's stack was left, until the walk gets back to it.
    pub left_at: Option<u64>,
}

impl Goroutine {
    pub(super) fn caller(
        &mut self,
        visit: &Visit,
        frame: GoFrame,
        is_return: bool,
        registers: &Registers,
        stack: &StackMemory,
    ) -> Option<Registers> {
        let abi = registers.abi;
        let function = visit.site.function();
        let recipe = recipe(abi, frame.size.try_into().ok()?, is_forced_call(function))?;
        let from = |sp| {
            let mut moved = *registers;
            moved.set(abi.sp, Some(sp));
            recipe.apply(&moved, stack)
        };
        let by_code = || match visit.finding(is_return)? {
            Finding::Caller(recipe) => recipe.apply(registers, stack),
            Finding::Outermost => None,
        };
        match function? {
            _ if !frame.moves_stack => recipe.apply(registers, stack),
            // C has called back into Go. This function has a frame on each stack, and its frame
            // pointer still points into the one on the thread's.
            "runtime.cgocallback" => {
                let fp_offset = recipe.formula(abi.fp)?.first_offset();
                let on_thread = registers.fp()?.checked_add_signed(-i64::from(fp_offset))?;
                if Some(on_thread) != registers.sp() {
                    self.left_at = recipe.formula(abi.sp)?.value(registers, stack);
                }
                from(on_thread)
            }
            // If one of these was already on the thread's stack, its code shows the way back.
            "runtime.asmcgocall" | "runtime.systemstack" => {
                by_code().or_else(|| from(self.left_at.take()?))
            }
            "runtime.morestack" => None,
            _ => by_code(),
        }
    }
}

/// For a function that has lowered the stack pointer by `size`.
fn recipe(abi: &Abi, size: i32, is_forced: bool) -> Option<Recipe> {
    let word = i32::from(abi.word);
    let saved = |offset| Formula::word_at(abi.sp, offset);
    let same = |register| Formula::new(register, 0);
    let (ip, fp) = match abi.link {
        None if size == 0 => (saved(0), same(abi.fp)),
        None => (saved(size), saved(size - word)),
        Some(link) if size == 0 => (same(link), same(abi.fp)),
        Some(_) => (saved(0), saved(-word)),
    };
    let above = match abi.link {
        None => word,
        // A forced call first pushes the link register, in a frame of its own.
        Some(_) if is_forced => 2 * word,
        Some(_) => 0,
    };
    let sp = Formula::new(abi.sp, size.checked_add(above)?);
    let mut formulas = vec![(abi.ip, ip), (abi.fp, fp), (abi.sp, sp)];
    formulas.extend(
        abi.link
            .filter(|_| is_forced)
            .map(|link| (link, saved(size))),
    );
    Some(Recipe(formulas))
}
