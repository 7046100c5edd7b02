//! Holds what is asked of a recording against what it captured.

use rtrace_beauty::{Abi, errno_name, syscall};

use super::needs::Needs;
use super::{Options, WhyOptions};
use crate::arch;
use crate::select::{FIRST_HIGH_NUMBER, Outcome, Selection};
use crate::wire::Content;

/// `asked`, with the recording's own options wherever it is silent. The error says what is lacking.
pub fn options_for_recording(asked: &Options, held: &Content) -> Result<Options, String> {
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
    match lack(&options, held) {
        Some((what, flags)) => Err(format!("{what}; record again {flags}")),
        None => {
            // The kernel also sent the calls that share a number with a selected one.
            options.selection.narrow(&held.selection);
            Ok(options)
        }
    }
}

/// What is missing, and how to record it.
fn lack(options: &Options, held: &Content) -> Option<(String, String)> {
    if let Some(name) = missing_syscall(&options.selection, &held.selection) {
        return Some((format!("calls of {name}"), "with a wider -e".into()));
    }
    if lacks_a_number(&options.selection, &held.selection) {
        return Some(("calls of that number".into(), "with a wider -e".into()));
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
    let needs = Needs::of(options);
    if needs.stacks && !held.stacks {
        return Some(("stacks".into(), "with -k".into()));
    }
    (needs.why && !held.why).then(|| ("the kernel's paths to failures".into(), "with --why".into()))
}

fn missing_syscall(asked: &Selection, held: &Selection) -> Option<&'static str> {
    if *asked == Selection::ALL {
        return None;
    }
    Abi::ALL.iter().find_map(|&abi| {
        let missing = asked
            .syscalls(abi)
            .find(|syscall| !held.contains(abi, syscall.nr() as i32));
        Some(missing?.name())
    })
}

/// Looks at the numbers that have no name. A negated list has them all, without asking for any.
fn lacks_a_number(asked: &Selection, held: &Selection) -> bool {
    let mut nameless =
        (0..=FIRST_HIGH_NUMBER as i32).filter(|&nr| syscall(arch::NATIVE, nr).is_none());
    !nameless.clone().all(|nr| asked.contains(arch::NATIVE, nr))
        && nameless.any(|nr| asked.contains(arch::NATIVE, nr) && !held.contains(arch::NATIVE, nr))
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
        let options = options_for_recording(&asked, &held).unwrap();
        assert!(options.why.is_some() && options.verbose);
    }
}
