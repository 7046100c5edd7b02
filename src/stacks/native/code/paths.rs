//! Follows the paths through a function, to learn where its caller's registers are.
//!
//! There are two ways. One goes on from an instruction to a return, and sees what is restored. The
//! other comes from the function's entry, and sees what was saved; only it serves for a function that
//! never returns. Where both give an answer, they must agree.
//!
//! The danger is a call that never returns, since the code after it may have another frame. So a path
//! that passes fewer doubtful calls is preferred.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;

use super::callees::{Callees, Returns};
use super::instruction::{Effect, Flow, Text};
use super::outline::Outline;
use super::state::{State, Value};
use crate::stacks::native::recipe::{Formula, Recipe};

/// The instructions that one search decodes.
const MAX_STEPS: usize = 20_000;
const MAX_ENTRIES_TRIED: usize = 4;
/// No more instructions than this pad the gap between two functions.
const MAX_PADDING: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::stacks) enum Finding {
    Caller(Recipe),
    /// The function has let go of its return address, or has cleared the frame pointer, as the code
    /// that begins a stack does.
    Outermost,
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Return,
    Instruction(u64),
    /// The call that returns to this address.
    CallBefore(u64),
}

/// How many calls a path has passed that may never return.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Doubts {
    /// What follows these has a reason of its own to be there: it is padding, or a jump leads to it.
    strong: u32,
    weak: u32,
}

#[derive(Clone)]
struct Path {
    address: u64,
    state: State,
    doubts: Doubts,
}

/// The state of one search.
struct Search {
    goal: Goal,
    waiting: BTreeMap<Doubts, Vec<Path>>,
    /// The stack pointer with which each instruction was first reached.
    seen: FxHashMap<u64, Value>,
}

impl Search {
    fn add(&mut self, path: Path) {
        self.waiting.entry(path.doubts).or_default().push(path);
    }

    fn take(&mut self) -> Option<Path> {
        let mut least = self.waiting.first_entry()?;
        let path = least.get_mut().pop();
        if least.get().is_empty() {
            least.remove();
        }
        path.filter(|_| self.seen.len() < MAX_STEPS)
    }
}

pub(super) struct Paths<'a> {
    text: &'a Text,
    outline: &'a Outline,
    callees: Callees<'a>,
    effects: Vec<Effect>,
}

impl<'a> Paths<'a> {
    pub(super) fn new(text: &'a Text, outline: &'a Outline) -> Self {
        Self {
            text,
            outline,
            callees: Callees::new(text, outline),
            effects: Vec::new(),
        }
    }

    /// `is_return` says that `address` is a return address, and not where a thread was stopped.
    pub(super) fn find(&mut self, address: u64, is_return: bool) -> Option<Finding> {
        let sp = self.text.abi.sp;
        let size = |recipe: &Recipe| recipe.formula(sp)?.offset_from(sp);
        let Some((restored, doubts_ahead)) = self.by_return(address, is_return) else {
            return Some(self.by_entry(address, is_return)?.0);
        };
        let Some((Finding::Caller(saved), doubts_behind)) = self.by_entry(address, is_return)
        else {
            return Some(Finding::Caller(restored));
        };
        let chosen = match (size(&restored), size(&saved)) {
            (Some(one), Some(other)) if one != other => {
                match (doubts_ahead.strong, doubts_behind.strong) {
                    (0, 1..) => restored,
                    (1.., 0) => saved,
                    _ => return None,
                }
            }
            // A frame pointer holds even if a callee has taken its arguments off the stack.
            (_, None) => saved,
            _ => restored,
        };
        Some(Finding::Caller(chosen))
    }

    fn by_return(&mut self, address: u64, is_return: bool) -> Option<(Recipe, Doubts)> {
        let mut path = self.start(address);
        if is_return {
            let Flow::Call(callee) = self.text.call_before(address)? else {
                return None;
            };
            self.pass_call(&mut path, callee)?;
        }
        self.search(path, Goal::Return, restored)
    }

    fn by_entry(&mut self, address: u64, is_return: bool) -> Option<(Finding, Doubts)> {
        let (goal, within) = match is_return {
            true => (Goal::CallBefore(address), address.checked_sub(1)?),
            false => (Goal::Instruction(address), address),
        };
        let mut entries = self
            .outline
            .entries_leading_to(within)
            .take(MAX_ENTRIES_TRIED);
        entries.find_map(|entry| {
            let path = Path {
                state: State::at_entry(self.text.abi),
                ..self.start(entry)
            };
            let is_sure = !is_return || self.outline.is_sure_entry(entry);
            self.search(path, goal, if is_sure { saved } else { saved_if_aligned })
        })
    }

    fn start(&self, address: u64) -> Path {
        Path {
            address,
            state: State::new(self.text.abi),
            doubts: Doubts::default(),
        }
    }

    /// The first conclusion that a path to `goal` allows.
    fn search<T>(
        &mut self,
        first: Path,
        goal: Goal,
        conclude: fn(&State) -> Option<T>,
    ) -> Option<(T, Doubts)> {
        let mut search = Search {
            goal,
            waiting: BTreeMap::new(),
            seen: FxHashMap::default(),
        };
        search.add(first);
        while let Some(mut path) = search.take() {
            let doubts = path.doubts;
            loop {
                match self.step(&mut path, &mut search) {
                    Some(ControlFlow::Continue(())) if path.doubts == doubts => continue,
                    Some(ControlFlow::Continue(())) => search.add(path),
                    Some(ControlFlow::Break(())) if let Some(found) = conclude(&path.state) => {
                        return Some((found, doubts));
                    }
                    _ => {}
                }
                break;
            }
        }
        None
    }

    /// Takes `path` past one instruction. It breaks at the goal, and gives `None` at a dead end.
    fn step(&mut self, path: &mut Path, search: &mut Search) -> Option<ControlFlow<()>> {
        let (address, sp) = (path.address, self.text.abi.sp);
        if search.goal == Goal::Instruction(address) {
            return Some(ControlFlow::Break(()));
        }
        (search.seen.len() < MAX_STEPS && !search.seen.contains_key(&address)).then_some(())?;
        search.seen.insert(address, path.state.get(sp));
        self.effects.clear();
        let instruction = self.text.decode(address, Some(&mut self.effects))?;
        self.effects
            .iter()
            .try_for_each(|&effect| path.state.apply(effect))?;
        path.address = address.wrapping_add(instruction.length);
        let wants_return = search.goal == Goal::Return;
        match instruction.flow {
            Flow::Next | Flow::Padding => {}
            Flow::Call(callee) if search.goal == Goal::CallBefore(path.address) => {
                path.state
                    .pass_call(self.callees.returns(callee) == Returns::Surely)?;
                return Some(ControlFlow::Break(()));
            }
            Flow::Call(callee) => self.pass_call(path, callee)?,
            // The function that is jumped to returns in this one's place.
            Flow::Jump(target) if wants_return && self.outline.is_entry(target) => {
                return Some(ControlFlow::Break(()));
            }
            Flow::Jump(target) => path.address = target,
            Flow::Branch(target) => {
                // A loop that moves the stack pointer, as one that probes a large frame does, leaves
                // it at an unknown place.
                let has_moved = |before| before != &path.state.get(sp);
                if target <= address && search.seen.get(&target).is_some_and(has_moved) {
                    path.state.apply(Effect::Forget(sp))?;
                }
                search.add(Path {
                    address: target,
                    ..path.clone()
                });
            }
            Flow::Return | Flow::Leave if wants_return => return Some(ControlFlow::Break(())),
            Flow::Return | Flow::Leave | Flow::Computed | Flow::Trap | Flow::Invalid => {
                return None;
            }
        }
        Some(ControlFlow::Continue(()))
    }

    /// `path` is at the call's return address. Gives `None` if the call does not return.
    fn pass_call(&mut self, path: &mut Path, callee: Option<u64>) -> Option<()> {
        let returns = self.callees.returns(callee);
        let is_sure = returns == Returns::Surely;
        (returns != Returns::Never).then_some(())?;
        path.state.pass_call(is_sure)?;
        // Even a function that can return may never do so with the arguments of this call.
        let mut next = path.address;
        for _ in 0..MAX_PADDING {
            let is_doubtful = !is_sure || next != path.address;
            if self.outline.is_entry(next) || (is_doubtful && self.outline.is_far_target(next)) {
                return None;
            }
            match self.text.decode(next, None)? {
                padding if padding.flow == Flow::Padding => {
                    next = next.wrapping_add(padding.length)
                }
                _ => break,
            }
        }
        if next != path.address || (!is_sure && self.outline.is_jump_target(next)) {
            path.doubts.strong += 1;
        } else {
            path.doubts.weak += u32::from(!is_sure);
        }
        Some(())
    }
}

/// The caller's registers, given the state at a return.
fn restored(state: &State) -> Option<Recipe> {
    let abi = state.abi;
    let sp = state.get(abi.sp);
    let (ip, caller_sp) = match abi.link {
        Some(link) => (state.get(link), sp.formula()?),
        None => (state.load(sp), sp.formula()?.plus(abi.word.into())?),
    };
    let size = caller_sp.offset_from(abi.sp);
    if size.is_some_and(|size| size < 0) || !state.is_aligned_with_calls(size) {
        return None;
    }
    let mut recipe = vec![(abi.ip, ip.formula()?), (abi.sp, caller_sp)];
    let preserved = abi.preserved.iter();
    recipe.extend(preserved.filter_map(|&number| Some((number, state.get(number).formula()?))));
    Some(Recipe(recipe))
}

/// A compiler may leave the stack unaligned to call a function that it knows. But a path from a false
/// entry gives the same picture.
fn saved_if_aligned(state: &State) -> Option<Finding> {
    state
        .is_aligned_with_calls(state.offset_of(state.abi.sp))
        .then(|| saved(state))?
}

/// The caller's registers, given the state at the end of a path from the function's entry.
fn saved(state: &State) -> Option<Finding> {
    let abi = state.abi;
    let saved_fp = state.slot_of(abi.fp);
    if (state.get(abi.fp) == Value::Number(0) && saved_fp.is_none())
        || (state.is_in_doubt && state.offset_of(abi.sp).is_some_and(|offset| offset > 0))
    {
        return Some(Finding::Outermost);
    }
    let keeps_fp = saved_fp.is_some() && saved_fp == state.offset_of(abi.fp);
    let base = if keeps_fp { abi.fp } else { abi.sp };
    let base_offset = state.offset_of(base)?;
    // The place of whatever lies at `offset` from the stack pointer at the entry.
    let place = |offset: i32| Some(Formula::new(base, offset.checked_sub(base_offset)?));
    let original = |number| {
        let unchanged = Formula::new(number, 0);
        match state.slot_of(number) {
            _ if state.get(number) == Value::Formula(unchanged) => Some(unchanged),
            slot => place(slot?)?.loaded(),
        }
    };
    let (ip, sp) = match abi.link {
        Some(link) => (original(link)?, place(0)?),
        None => (place(0)?.loaded()?, place(abi.word.into())?),
    };
    let mut recipe = vec![(abi.ip, ip), (abi.sp, sp)];
    let preserved = abi.preserved.iter();
    recipe.extend(preserved.filter_map(|&number| Some((number, original(number)?))));
    Some(Finding::Caller(Recipe(recipe)))
}
