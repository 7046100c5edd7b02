//! Chooses the calls that `--inject` makes fail, return a value or wait.

mod delays;
mod links;
mod rule;
mod stopped_thread;

use rtrace_beauty::abi::{Abi, Call};
use rtrace_beauty::syscalls;

use super::descriptors::Describer;
use super::registers;
use super::requests::Registers;
use super::task::Task;
use crate::select::paths::Resolver;
use crate::wire::flag;
pub use delays::Delays;
pub use rule::{Occurrences, Rule};
use stopped_thread::StoppedThread;

pub struct Injector {
    /// Each with the number of calls that it has matched.
    rules: Vec<(Rule, u64)>,
    resolver: Resolver,
    pub sends_signals: bool,
}

impl Injector {
    pub fn new(rules: &[Rule]) -> Injector {
        Injector {
            rules: rules.iter().map(|rule| (rule.clone(), 0)).collect(),
            resolver: Resolver::default(),
            sends_signals: rules.iter().any(|rule| rule.signal.is_some()),
        }
    }

    /// No more calls are chosen from now on.
    pub fn disarm(&mut self) {
        self.rules.clear();
    }

    /// Whether a rule may choose calls of this number.
    #[inline]
    pub fn watches(&self, abi: Abi, nr: i32) -> bool {
        self.rules.iter().any(|(rule, _)| rule.calls.needs(abi, nr))
    }

    /// Counts the call that `task` is entering, and returns for how many nanoseconds to hold it. Of the
    /// rules that choose the call, the first with a result gives that, and the delays add up.
    pub fn apply(&mut self, task: &mut Task, describer: &mut Describer) -> Option<u64> {
        let (tid, open) = (task.tid, task.call.as_mut()?);
        let thread = StoppedThread::new(task.pid, tid, describer);
        let Registers { abi, nr, args, .. } = open.registers;
        let call = Call {
            abi,
            nr,
            args,
            ret: None,
            snapshot: &thread,
        }
        .direct();
        let mut total_delay = None;
        for (rule, count) in &mut self.rules {
            let matches = rule.calls.selects(&call)
                && rule.high_numbers.allows(call.abi, call.nr)
                && rule
                    .touched
                    .as_ref()
                    .is_none_or(|touched| touched.matches(&call))
                && rule.paths.as_ref().is_none_or(|patterns| {
                    let named = self.resolver.resolve(&call);
                    named.all().any(|path| patterns.matches(path))
                        || links::would_open(&call, tid, named)
                            .iter()
                            .any(|path| patterns.matches(path))
                });
            let count = if matches && rule.counts_apart {
                task.matched_calls.entry((abi.code(), call.nr)).or_default()
            } else {
                count
            };
            *count += u64::from(matches);
            if matches && rule.when.contains(*count) {
                open.injected_result = open.injected_result.or(rule.result);
                task.injected_signal = rule.signal.unwrap_or(task.injected_signal);
                if rule.exit_delay.is_some() {
                    open.exit_delay = rule.exit_delay;
                    open.flags |= flag::DELAYED;
                }
                if let Some(delay) = rule.delay {
                    total_delay = Some(delay.saturating_add(total_delay.unwrap_or(0)));
                    open.flags |= flag::DELAYED;
                }
            }
        }
        total_delay
    }
}

/// As a thread goes on from an entry: keeps its call from running, if a rule has given it a result.
pub fn skip_if_chosen(task: &mut Task) {
    let Some(call) = &mut task.call else { return };
    let Some(result) = call.injected_result else {
        return;
    };
    // The program's own seccomp filter judges the new number, and may well kill it for -1.
    let harmless = syscalls(call.registers.abi)
        .filter(|_| task.inherited.has_own_filter)
        .find(|syscall| syscall.name() == "getpid");
    let nr = harmless.map_or(-1, |syscall| syscall.nr() as i32);
    // The result is set again at the exit. Setting it here serves if rtrace is killed before that.
    match registers::set_number(task.tid, nr).and_then(|()| registers::set_result(task.tid, result))
    {
        Ok(()) => call.flags |= flag::INJECTED,
        Err(_) => call.injected_result = None,
    }
}
