//! What the names in an expression mean, given the events that are selected.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Syscall, constants, errno_by_name, errno_name, operation};

use super::syntax::{Comparison, Literal, Test};
use crate::report::Options;
use crate::select::FIRST_HIGH_NUMBER;
use crate::timeline::PageFault;
use crate::wire::kernel_events::KernelEvents;

/// A member of the event itself, as opposed to one of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Own {
    Type,
    Time,
    UnixTime,
    Pid,
    Tid,
    Comm,
    Name,
    Stack,
    Duration,
    Ret,
    Errno,
    Fds,
    Pids,
    Abi,
    Injected,
    Delayed,
    Via,
    UserData,
    RegisteredFile,
    Unfinished,
}

const OF_EVERY_EVENT: [(&str, Own); 10] = [
    ("type", Own::Type),
    ("time_ns", Own::Time),
    ("unix_ns", Own::UnixTime),
    ("pid", Own::Pid),
    ("tid", Own::Tid),
    // This is the kernel's name for it, which perf's filters use.
    ("common_pid", Own::Tid),
    ("comm", Own::Comm),
    ("name", Own::Name),
    ("pids", Own::Pids),
    ("stack", Own::Stack),
];

const OF_CALLS: [(&str, Own); 11] = [
    ("duration_ns", Own::Duration),
    ("ret", Own::Ret),
    ("errno", Own::Errno),
    ("fds", Own::Fds),
    ("abi", Own::Abi),
    ("injected", Own::Injected),
    ("delayed", Own::Delayed),
    ("via", Own::Via),
    ("user_data", Own::UserData),
    ("registered_file", Own::RegisteredFile),
    ("unfinished", Own::Unfinished),
];

/// Words that a trace shows, and that no table has. Each comes with the name that JSON gives it.
const WORDS: [(&str, &str, i128); 7] = [
    ("NULL", "NULL", 0),
    ("true", "true", 1),
    ("false", "false", 0),
    ("AT_FDCWD", "AT_FDCWD", libc::AT_FDCWD as i128),
    ("CWD", "AT_FDCWD", libc::AT_FDCWD as i128),
    ("AF_LOCAL", "AF_UNIX", libc::AF_UNIX as i128),
    ("LOCAL", "AF_UNIX", libc::AF_UNIX as i128),
];

/// A comparison whose names have been looked up.
pub struct Bound {
    pub name: String,
    /// `None` for an argument, whose name is the first of `steps`.
    pub own: Option<Own>,
    pub steps: Vec<String>,
    pub test: Test,
}

/// The names that the selected events have.
pub struct Names {
    machine: Abi,
    own: Vec<(&'static str, Own)>,
    /// The arguments that some of them have, in lower case.
    arguments: BTreeSet<String>,
    /// Those that all of them have. `None` before the first.
    shared: Option<BTreeSet<String>>,
}

impl Names {
    pub fn new(options: &Options, machine: Abi, events: &KernelEvents) -> Names {
        let mut names = Names {
            machine,
            own: OF_EVERY_EVENT.into(),
            arguments: BTreeSet::new(),
            shared: None,
        };
        names.add_calls(options);
        // The stream may also hold events that are not shown, which must not change what a name means.
        for tracepoint in events.tracepoints.iter() {
            if options.events.tracepoints.matches(tracepoint.name()) {
                names.add_event(tracepoint.field_names());
            }
        }
        if options.events.faults.is_some_and(|faults| faults.any()) {
            names.add_event(PageFault::MEMBERS);
        }
        names
    }

    fn add_calls(&mut self, options: &Options) {
        let (selection, machine) = (&options.selection, self.machine);
        for syscall in selection.syscalls(machine) {
            self.add_event(syscall.argument_names());
        }
        let mut numbers = 0..=FIRST_HIGH_NUMBER as i32;
        let is_nameless = |nr| rtrace_beauty::syscall(machine, nr).is_none();
        if numbers.any(|nr| selection.contains(machine, nr) && is_nameless(nr)) {
            self.add_event(Syscall::NAMELESS_ARGUMENTS);
        }
        // These may name their arguments in other ways, which must not change what a name means.
        let of_every_abi = machine.on_same_kernel();
        let calls = of_every_abi.flat_map(|abi| selection.syscalls(abi));
        let operations = (0..)
            .map_while(|place: i32| Some((!place, operation::described(machine, !place)?)))
            .filter(|(nr, _)| {
                options.shows_operations() && selection.selects_operation(machine, *nr)
            });
        let mut has_calls = self.shared.is_some();
        for syscall in calls.chain(operations.map(|(_, described)| described)) {
            has_calls = true;
            self.arguments
                .extend(syscall.argument_names().map(str::to_lowercase));
        }
        if has_calls {
            self.own.extend(OF_CALLS);
        }
    }

    fn add_event<'a>(&mut self, arguments: impl IntoIterator<Item = &'a str>) {
        let arguments: BTreeSet<_> = arguments.into_iter().map(str::to_lowercase).collect();
        let shared = self.shared.get_or_insert_with(|| arguments.clone());
        shared.retain(|name| arguments.contains(name));
        self.arguments.extend(arguments);
    }

    pub fn bind(&self, comparison: &Comparison) -> Result<Bound> {
        let Comparison { name, steps, test } = comparison;
        let (is_argument, steps) = match steps.as_slice() {
            [args, inner @ ..] if args == "args" && !inner.is_empty() => (true, inner),
            steps => (false, steps),
        };
        let first = &steps[0];
        // JSON has the fields of a page fault outside of `args`.
        let only_own =
            name.starts_with('.') && !is_argument && !PageFault::MEMBERS.contains(&&**first);
        // `pid` must not mean the caller in one line and the callee in the next.
        let is_shared = self.shared.as_ref().is_some_and(|all| all.contains(first));
        let own = self.own.iter().find(|own| own.0 == first);
        let own = own.filter(|_| only_own || !(is_argument || is_shared));
        let own = own.map(|own| own.1);
        if own.is_none() && (only_own || !self.arguments.contains(first)) {
            bail!(
                "no selected event has '{first}'{}",
                self.advice(first, only_own, is_argument)
            );
        }
        let mut test = test.clone();
        let takes_bits = matches!(test, Test::Has(_));
        if let Test::Equals(literals) | Test::Differs(literals) | Test::Has(literals) = &mut test {
            for literal in literals {
                match own {
                    Some(Own::Errno) => look_up_errno(literal)?,
                    Some(Own::Comm | Own::Name | Own::Type | Own::Stack | Own::Via | Own::Abi) => {}
                    Some(Own::Ret) if is_an_error(literal) => bail!(
                        "the ret of a call that failed is always -1; compare errno to tell why"
                    ),
                    _ => self.look_up_constant(literal, takes_bits)?,
                }
            }
        }
        Ok(Bound {
            name: name.clone(),
            own,
            steps: steps[usize::from(own.is_some())..].into(),
            test,
        })
    }

    fn advice(&self, typed: &str, only_own: bool, only_arguments: bool) -> String {
        const FEW: usize = 12;
        let arguments = self.arguments.iter().map(String::as_str);
        let arguments: Vec<&str> = arguments.filter(|_| !only_own).collect();
        let own = self.own.iter().map(|own| own.0).filter(|_| !only_arguments);
        let distance = |name: &&str| strsim::damerau_levenshtein(typed, name);
        match own.chain(arguments.clone()).min_by_key(distance) {
            Some(nearest) if distance(&nearest) <= typed.len() / 3 => {
                format!("; did you mean '{nearest}'?")
            }
            _ if (1..=FEW).contains(&arguments.len()) => {
                format!("; the arguments are {}", arguments.join(", "))
            }
            _ => "; --json shows the members of each".into(),
        }
    }

    /// A word in capitals must be a constant, so that a slip does not pass for an empty trace.
    fn look_up_constant(&self, literal: &mut Literal, must_be_one: bool) -> Result<()> {
        let word = String::from_utf8_lossy(&literal.text);
        if literal.number.is_some() {
            return Ok(());
        }
        let mut found =
            Vec::from_iter(constants(self.machine, &word).map(|it| (it.0, it.1.into())));
        let special = WORDS.iter().find(|it| it.0.eq_ignore_ascii_case(&word));
        let in_capitals = |c| matches!(c, 'A'..='Z' | '0'..='9' | '_');
        let is_constant = !literal.is_quoted && (must_be_one || word.chars().all(in_capitals));
        if let Some(&(_, name, number)) = special {
            literal.number = Some(number).filter(|_| !literal.is_quoted);
            found.push((name, number));
        } else if is_constant {
            ensure!(
                !found.is_empty(),
                "no constant is called '{word}'; to compare it as text, put it in quotes"
            );
            let number = found[0].1;
            literal.number = Some(number).filter(|_| found.iter().all(|it| it.1 == number));
        }
        literal.constants = found.into_iter().map(|(name, _)| name).collect();
        Ok(())
    }
}

fn is_an_error(literal: &Literal) -> bool {
    let text = String::from_utf8_lossy(&literal.text);
    matches!(literal.number, Some(-4095..=-2))
        || errno_by_name(text.trim_start_matches('-')).is_some()
}

fn look_up_errno(literal: &mut Literal) -> Result<()> {
    let text = String::from_utf8_lossy(&literal.text);
    let by_name = errno_by_name(text.strip_prefix('-').unwrap_or(&text));
    let by_number = literal.number.and_then(|it| u16::try_from(it.abs()).ok());
    let Some(errno) = by_name.or(by_number).filter(|it| (1..=4095).contains(it)) else {
        bail!("{text:?} is not an errno; give a name such as ENOENT, or a number");
    };
    literal.number = Some(errno.into());
    literal.constants = errno_name(errno).into_iter().collect();
    Ok(())
}
