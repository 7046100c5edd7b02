//! Holds what is asked of a recording against what it captured.

use rtrace_beauty::abi::Abi;
use rtrace_beauty::{errno_name, syscall};

use super::needs::Needs;
use super::{Options, WhyOptions};
use crate::select::{FIRST_HIGH_NUMBER, Outcome, Selection};
use crate::wire::kernel_events::KernelEvents;
use crate::wire::{Content, StreamInfo};

/// `asked`, with the recording's own options wherever it is silent. The error says what is lacking.
pub fn options_for_recording(asked: &Options, info: &StreamInfo) -> Result<Options, String> {
    let held = &info.content;
    let mut options = asked.clone();
    // --why implies --failure, without asking for more failures than were recorded.
    if options.outcome == Outcome::Any || (held.why && options.outcome == Outcome::Failure) {
        options.outcome = held.outcome.clone();
    }
    if options.min_duration == 0 {
        options.min_duration = held.min_duration;
    }
    options.strsize.get_or_insert(held.plans.strsize);
    options.children &= held.children;
    options.stacks |= held.stacks;
    if held.why {
        options.why.get_or_insert(WhyOptions { branches: false });
    }
    if options.can_show_kernel_events() && !options.events.tracepoints.is_narrowed() {
        options.events.faults.get_or_insert(held.events.faults);
    }
    match lack(&options, held, info.machine) {
        Some((what, flags)) => Err(format!("{what}; record again {flags}")),
        None => {
            // The kernel also sent the calls that share a number with a selected one.
            options.selection.narrow(&held_selection(info));
            Ok(options)
        }
    }
}

/// A recorder may not have known the ABIs of other machines, and leaving those out narrowed nothing.
fn held_selection(info: &StreamInfo) -> Selection {
    let mut selection = info.content.selection.clone();
    for &abi in Abi::ALL {
        if info.machine.is_some_and(|machine| machine != abi.kernel()) {
            selection.bits[abi as usize].fill(u64::MAX);
        }
    }
    selection
}

/// What is missing, and how to record it.
fn lack(options: &Options, held: &Content, machine: Option<Abi>) -> Option<(String, String)> {
    if let Some(machine) = machine {
        if let Some(name) = missing_syscall(&options.selection, &held.selection, machine) {
            return Some((format!("calls of {name}"), "with a wider -e".into()));
        }
        if lacks_a_number(&options.selection, &held.selection, machine) {
            return Some(("calls of that number".into(), "with a wider -e".into()));
        }
    }
    if let Some(calls) = options.switching_calls() {
        let missing = machine.and_then(|machine| missing_syscall(&calls, &held.selection, machine));
        if let Some(name) = missing {
            return Some((format!("calls of {name}"), "with a wider -e".into()));
        }
        if held.outcome != Outcome::Any || held.min_duration != 0 {
            let what = "every call that turns a switch";
            return Some((what.into(), "with no filter but -e".into()));
        }
    }
    if let Some(lack) = lacking_events(options, &held.events) {
        return Some(lack);
    }
    if !covers(&held.outcome, &options.outcome) {
        let flag = outcome_flag(&held.outcome);
        return Some(("calls with that outcome".into(), format!("without {flag}")));
    }
    if options.min_duration < held.min_duration {
        let what = format!("calls shorter than {} ms", held.min_duration as f64 / 1e6);
        return Some((what, "with a lower --duration".into()));
    }
    if options.strsize() > held.plans.strsize {
        let what = format!("more than {} bytes of a buffer", held.plans.strsize);
        return Some((what, format!("with --strsize {}", options.strsize())));
    }
    if options.spelling.environment && !held.environment {
        return Some(("the variables of its execs".into(), "with --env".into()));
    }
    if options.wakers && !held.wakers {
        return Some(("wakers".into(), "with --wakers".into()));
    }
    let needs = Needs::of(options);
    if needs.descriptor_tables {
        let calls = Selection::changing_fds();
        let missing = machine.and_then(|machine| missing_syscall(&calls, &held.selection, machine));
        if let Some(name) = missing {
            return Some((format!("calls of {name}"), "with a wider -e".into()));
        }
        if held.outcome != Outcome::Any || held.min_duration != 0 {
            let what = "every call that opens or closes";
            return Some((what.into(), "with no filter".into()));
        }
    }
    if needs.stacks && !held.stacks {
        return Some(("stacks".into(), "with -k".into()));
    }
    if needs.cgroups && !held.cgroups {
        return Some(("cgroups".into(), "with --by cgroup".into()));
    }
    (needs.why && !held.why).then(|| ("the kernel's paths to failures".into(), "with --why".into()))
}

fn lacking_events(options: &Options, held: &KernelEvents) -> Option<(String, String)> {
    let names = held.tracepoints.iter().map(|tracepoint| tracepoint.name());
    let (asked, mut patterns) = (&options.events, options.tracepoint_patterns());
    if let Some(pattern) = patterns.find_map(|it| it.unmatched(names.clone())) {
        let what = format!("any tracepoint that matches '{pattern}'");
        return Some((what, format!("with -e '{pattern}'")));
    }
    if asked.tracepoints.cancel_out(names) {
        let what = "any tracepoint that -e names and does not leave out";
        return Some((what.into(), "with a wider -e".into()));
    }
    let faults = asked.faults.unwrap_or_default();
    let lacks = [
        (
            faults.major && !held.faults.major,
            "major page faults",
            "with -F all",
        ),
        (
            faults.minor && !held.faults.minor,
            "minor page faults",
            "with -F all",
        ),
        (
            asked.run_times && !held.run_times,
            "run times",
            "with --sched",
        ),
    ];
    let (_, what, flags) = lacks.into_iter().find(|lack| lack.0)?;
    Some((what.into(), flags.into()))
}

fn missing_syscall(asked: &Selection, held: &Selection, machine: Abi) -> Option<&'static str> {
    if *asked == Selection::ALL {
        return None;
    }
    // The recorder may not have known the machine's 32-bit ABI.
    let is_known = |&abi: &Abi| abi == machine || held.syscalls(abi).next().is_some();
    machine.on_same_kernel().filter(is_known).find_map(|abi| {
        let missing = asked
            .syscalls(abi)
            .find(|syscall| !held.contains(abi, syscall.nr() as i32));
        Some(missing?.name())
    })
}

/// Looks at the numbers that have no name. A negated list has them all, without asking for any.
fn lacks_a_number(asked: &Selection, held: &Selection, machine: Abi) -> bool {
    let mut nameless = (0..=FIRST_HIGH_NUMBER as i32).filter(|&nr| syscall(machine, nr).is_none());
    !nameless.clone().all(|nr| asked.contains(machine, nr))
        && nameless.any(|nr| asked.contains(machine, nr) && !held.contains(machine, nr))
}

fn covers(held: &Outcome, asked: &Outcome) -> bool {
    match (held, asked) {
        (Outcome::Any, _) | (Outcome::Failure, Outcome::Errnos(_)) => true,
        (Outcome::Errnos(held), Outcome::Errnos(asked)) => {
            asked.iter().all(|errno| held.contains(errno))
        }
        _ => held == asked,
    }
}

fn outcome_flag(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Errnos(errnos) => {
            let name = |&errno: &u16| errno_name(errno).map_or(errno.to_string(), str::to_owned);
            format!(
                "--errno {}",
                errnos.iter().map(name).collect::<Vec<_>>().join(",")
            )
        }
        Outcome::Success => "--success".into(),
        Outcome::Failure | Outcome::Any => "--failure".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::content;

    fn recorded_on(machine: Abi, content: Content) -> StreamInfo {
        StreamInfo {
            content,
            machine: Some(machine),
            clock_offset: 0,
            layouts: Default::default(),
        }
    }

    #[test]
    fn a_number_means_what_it_meant_on_the_machine_that_recorded() {
        let selecting = |word: &str| Options {
            selection: Selection::parse(&[word.into()]).unwrap(),
            ..Options::default()
        };
        let lack = |machine, word| {
            let info = recorded_on(machine, content(&selecting("openat")));
            options_for_recording(&selecting(word), &info).err()
        };
        assert_eq!(
            [lack(Abi::Aarch64, "56"), lack(Abi::X86_64, "257")],
            [None, None]
        );
        assert!(
            lack(Abi::X86_64, "56")
                .unwrap()
                .starts_with("calls of clone")
        );
        assert!(
            lack(Abi::Aarch64, "257")
                .unwrap()
                .starts_with("calls of that number")
        );
    }

    #[test]
    fn recorded_failure_reports_are_shown_whole_under_v_alone() {
        let asked = Options {
            verbose: true,
            ..Options::default()
        };
        let held = Content {
            why: true,
            ..content(&asked)
        };
        let options = options_for_recording(&asked, &recorded_on(Abi::X86_64, held)).unwrap();
        assert!(options.why.is_some() && options.verbose);
    }
}
