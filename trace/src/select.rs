//! Which calls the user wants: by name (`-e`), by path and by outcome.

mod events;
mod groups;
mod path_patterns;
pub mod paths;
mod signals;
mod strace_sets;
mod touched;
mod tracepoints;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use globset::Glob;
use regex::RegexBuilder;
use rtrace_beauty::abi::Abi;
use rtrace_beauty::abi::Call;
use rtrace_beauty::{
    Class, Syscall, ipc_operations, multiplexed, operation, syscall, syscalls, x32,
};

pub use events::{Events, HighNumbers, is_separator, unpadded};
pub use path_patterns::Patterns;
pub use signals::Signals;
pub use strace_sets::{Descriptors, StraceSet, strace_signal};
pub use touched::Touched;
pub use tracepoints::TracepointPatterns;

/// Per ABI; the last stands for every number beyond it.
pub const PLAN_SLOTS: usize = 1024;
/// The numbers from here up share the last slot.
pub const FIRST_HIGH_NUMBER: u32 = PLAN_SLOTS as u32 - 1;
/// From here on, i386's slots stand for the operations of `ipc`, some of which have no number, and
/// those of 32-bit Arm for its private calls.
const FIRST_SPECIAL_SLOT: usize = 992;

/// A set of syscall numbers for each ABI. Numbers that no table knows can be members too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// A bit for each plan slot, by `Abi as usize`.
    pub bits: [[u64; PLAN_SLOTS / 64]; Abi::ALL.len()],
}

impl Selection {
    pub const ALL: Selection = Selection {
        bits: [[u64::MAX; PLAN_SLOTS / 64]; Abi::ALL.len()],
    };
    pub const NONE: Selection = Selection {
        bits: [[0; PLAN_SLOTS / 64]; Abi::ALL.len()],
    };

    /// The syscalls that these values of `-e` select.
    pub fn parse(lists: &[String]) -> Result<Selection> {
        Events::parse(lists).map(|events| events.syscalls)
    }

    /// The calls that can change a table of descriptors. The numbers that have no name bring
    /// io_uring's `fixed_fd_install`.
    pub fn changing_fds() -> Selection {
        let mut selection = Selection::NONE;
        for &abi in Abi::ALL {
            selection.add_matches(abi, "", &Syscall::changes_fds);
            selection.set(abi, PLAN_SLOTS - 1);
        }
        selection
    }

    pub fn contains(&self, abi: Abi, nr: i32) -> bool {
        self.has(abi, slot_of(abi, nr))
    }

    fn has(&self, abi: Abi, slot: usize) -> bool {
        self.bits[abi as usize][slot / 64] >> (slot % 64) & 1 != 0
    }

    fn set(&mut self, abi: Abi, slot: usize) {
        self.bits[abi as usize][slot / 64] |= 1 << (slot % 64);
    }

    /// Whether the kernel has to send calls of this number: it is selected, or it can stand for
    /// one that is.
    pub fn needs(&self, abi: Abi, nr: i32) -> bool {
        self.contains(abi, nr)
            || multiplexed(abi, nr).any(|nr| self.contains(abi, nr))
            || (nr as u32 >= FIRST_HIGH_NUMBER && self.has_private_call(abi))
            || ipc_operations(abi, nr)
                .iter()
                .any(|&(operation, _)| self.has(abi, ipc_slot(operation)))
    }

    /// To the kernel, the private calls share the last slot.
    fn has_private_call(&self, abi: Abi) -> bool {
        abi.private_base().is_some()
            && (FIRST_SPECIAL_SLOT..PLAN_SLOTS).any(|slot| self.has(abi, slot))
    }

    /// A request that stands for no syscall goes with the numbers that have no name.
    pub fn selects_operation(&self, abi: Abi, nr: i32) -> bool {
        match operation::selectors(abi, nr) {
            [] => self.has(abi, PLAN_SLOTS - 1),
            syscalls => syscalls.iter().any(|&nr| self.contains(abi, nr)),
        }
    }

    pub fn selects(&self, call: &Call) -> bool {
        if call.nr < 0 && call.snapshot.is_operation() {
            return self.selects_operation(call.abi, call.nr);
        }
        let mut operations = ipc_operations(call.abi, call.nr).iter();
        match operations.find(|(operation, _)| *operation == call.args[0] as u16) {
            Some(&(operation, _)) => self.has(call.abi, ipc_slot(operation)),
            None => self.contains(call.abi, call.nr),
        }
    }

    /// Leaves only what `other` has too.
    pub fn narrow(&mut self, other: &Selection) {
        for (kept, also) in self
            .bits
            .as_flattened_mut()
            .iter_mut()
            .zip(other.bits.as_flattened())
        {
            *kept &= also;
        }
    }

    pub fn widen(&mut self, other: &Selection) {
        let words = self.bits.as_flattened_mut().iter_mut();
        (words.zip(other.bits.as_flattened())).for_each(|(own, more)| *own |= more);
    }

    pub fn remove(&mut self, other: &Selection) {
        self.narrow(&Selection {
            bits: other.bits.map(|words| words.map(|word| !word)),
        });
    }

    pub fn syscalls(&self, abi: Abi) -> impl Iterator<Item = &'static Syscall> {
        syscalls(abi).filter(move |syscall| self.contains(abi, syscall.nr() as i32))
    }

    /// A number is that of a machine's native ABI. If it has a name there, that selects the syscall
    /// in the machine's 32-bit ABI too. All kinds of machine are served, since a recording may come
    /// from any.
    fn add_number(&mut self, nr: u32) {
        for &machine in Abi::ALL.iter().filter(|abi| abi.is_native()) {
            let native = x32::variant(machine, nr as i32).map(|variant| variant.native);
            let Some(named) = native.or(syscall(machine, nr as i32)) else {
                self.set(machine, slot_of(machine, nr as i32));
                continue;
            };
            for abi in machine.on_same_kernel() {
                self.add_matches(abi, named.name(), &|other| other.name() == named.name());
            }
        }
    }

    /// Returns whether any syscall of the ABI matched.
    fn add_matches(&mut self, abi: Abi, word: &str, matches: &dyn Fn(&Syscall) -> bool) -> bool {
        let mut found = false;
        for syscall in syscalls(abi) {
            let nr = syscall.nr() as i32;
            for &(operation, inner) in ipc_operations(abi, nr) {
                if matches(syscall) || matches(inner) {
                    self.set(abi, ipc_slot(operation));
                }
            }
            if matches(syscall) {
                // socketcall's calls show under their own names.
                let inner = multiplexed(abi, nr).filter(|_| word == syscall.name());
                inner
                    .chain([nr])
                    .for_each(|nr| self.set(abi, slot_of(abi, nr)));
                found = true;
            }
        }
        found
    }

    /// The word has to match a syscall of one of the `named` ABIs.
    fn add(&mut self, typed: &str, named: &[Abi]) -> Result<()> {
        // In a regex, case tells `\d` from `\D`.
        let word = if typed.starts_with('/') {
            typed.to_owned()
        } else {
            typed.to_lowercase()
        };
        let word = word.as_str();
        match word {
            "all" => *self = Selection::ALL,
            "none" => {}
            _ => {
                let matches = matcher(word)?;
                let mut found = false;
                for &abi in Abi::ALL {
                    found |= self.add_matches(abi, word, &matches) && named.contains(&abi);
                }
                if !found {
                    return Err(no_match(typed, named));
                }
            }
        }
        Ok(())
    }
}

fn slot_of(abi: Abi, nr: i32) -> usize {
    let (nr, last) = (nr as u32 as usize, PLAN_SLOTS - 1);
    if nr < FIRST_SPECIAL_SLOT {
        return nr;
    }
    if let Some(variant) = x32::variant(abi, nr as i32) {
        return variant.native.nr() as usize;
    }
    match abi.private_base() {
        Some(base) if syscall(abi, nr as i32).is_some() => FIRST_SPECIAL_SLOT + nr - base as usize,
        None if !abi.has_ipc_call() => nr.min(last),
        _ => last,
    }
}

fn ipc_slot(operation: u16) -> usize {
    FIRST_SPECIAL_SLOT + usize::from(operation)
}

type Matcher<'a> = Box<dyn Fn(&Syscall) -> bool + 'a>;

fn matcher(word: &str) -> Result<Matcher<'_>> {
    if let Some(pattern) = word.strip_prefix('/') {
        let regex = RegexBuilder::new(pattern)
            .case_insensitive(true)
            .build()
            .map_err(|error| bad_regex(pattern, &error))?;
        return Ok(Box::new(move |syscall| regex.is_match(syscall.name())));
    }
    if let Some((qualifier, _)) = word.split_once('=') {
        let instead = if qualifier == "status" {
            "; use --failure or --success"
        } else {
            ""
        };
        bail!("-e only selects syscalls and signals, and has no '{qualifier}='{instead}");
    }
    if word.contains(['*', '?', '[', '{']) {
        let glob =
            Glob::new(word).map_err(|error| anyhow!("bad pattern '{word}': {}", error.kind()))?;
        let glob = glob.compile_matcher();
        return Ok(Box::new(move |syscall| glob.is_match(syscall.name())));
    }
    if let Some(members) = groups::members(word) {
        return Ok(Box::new(move |syscall| members.contains(&syscall.name())));
    }
    // As in strace, a class may go without its %.
    let name = word.strip_prefix('%').unwrap_or(word);
    let class = Class::ALL
        .into_iter()
        .find(|class| class.name() == if name == "net" { "network" } else { name });
    if !word.starts_with('%')
        && (class.is_none() || known_names(Abi::ALL).any(|known| known == word))
    {
        return Ok(Box::new(move |syscall| syscall.name() == word));
    }
    let class = class.with_context(|| {
        let names: Vec<String> = Class::ALL
            .iter()
            .map(|class| format!("%{}", class.name()))
            .chain(groups::GROUPS.map(|(name, _)| name.into()))
            .collect();
        format!(
            "no class of syscalls is called '{word}'; there are {}",
            names.join(", ")
        )
    })?;
    Ok(Box::new(move |syscall| syscall.in_class(class)))
}

/// The regex crate explains an error in several lines, of which the last names the cause.
pub fn bad_regex(pattern: &str, error: &regex::Error) -> anyhow::Error {
    let text = error.to_string();
    let cause = text.lines().last().unwrap_or_default();
    anyhow!(
        "bad regex '{pattern}': {}",
        cause.strip_prefix("error: ").unwrap_or(cause)
    )
}

fn known_names(abis: &[Abi]) -> impl Iterator<Item = &'static str> {
    abis.iter()
        .flat_map(|&abi| syscalls(abi))
        .map(Syscall::name)
}

fn no_match(word: &str, named: &[Abi]) -> anyhow::Error {
    let plain = word.trim_matches(['/', '*', '^', '$']).to_lowercase();
    // A slip of one letter comes first, then a name that holds the word.
    let nearest = known_names(named).min_by_key(|name| {
        let distance = strsim::damerau_levenshtein(&plain, name);
        (distance > 1, !name.contains(&plain), distance)
    });
    let mut message = format!(
        "no syscall matches '{word}'; did you mean '{}'?",
        nearest.unwrap_or_default()
    );
    if !word.starts_with('/') && (word.contains('.') || Path::new(word).exists()) {
        message += " It looks like a file name: quote a pattern, as in -e 'open*', so that the shell leaves it alone.";
    }
    anyhow!(message)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Any,
    Failure,
    Success,
    /// Each from 1 to 4095.
    Errnos(Vec<u16>),
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(lists: &[&str]) -> Result<Selection> {
        Selection::parse(
            &lists
                .iter()
                .map(|list| list.to_string())
                .collect::<Vec<_>>(),
        )
    }

    fn names(lists: &[&str]) -> Vec<&'static str> {
        parse(lists)
            .unwrap()
            .syscalls(Abi::X86_64)
            .map(Syscall::name)
            .collect()
    }

    #[test]
    fn every_form_of_word_selects() {
        assert_eq!(names(&["trace=write,read"]), ["read", "write"]);
        assert_eq!(
            names(&["*nanosleep", "connect*"]),
            ["nanosleep", "connect", "clock_nanosleep"]
        );
        assert_eq!(names(&["/^dup[0-9]{1,2}$,pipe"]), ["pipe", "dup2", "dup3"]);
        assert_eq!(names(&["%ipc"]).len(), 12);
    }

    #[test]
    fn case_padding_and_spare_separators_change_nothing() {
        for list in [
            "READ,Write",
            " read , write ,",
            "read write",
            r#""read";"write""#,
            "read\r\nwrite\r\n",
            " TRACE = read,write",
            "/^(READ|write)$",
        ] {
            assert_eq!(names(&[list]), ["read", "write"], "{list}");
        }
        assert_eq!(names(&["%FILE", " ! OPEN*"]), names(&["%file", "!open*"]));
        assert!(parse(&[" ,"]).is_err() && parse(&["!"]).is_err());
    }

    #[test]
    fn a_number_selects_its_syscall_in_every_abi_or_else_itself() {
        let selection = parse(&["56"]).unwrap();
        let selected = Abi::ALL.iter().flat_map(|&abi| selection.syscalls(abi));
        let selected = Vec::from_iter(selected.map(Syscall::name));
        assert_eq!(selected, ["clone", "clone", "openat", "openat"]);
        for unknown in ["999", "0x3e7", "syscall_0x3e7"] {
            let mut expected = Selection::NONE;
            expected.set(Abi::X86_64, 999);
            expected.set(Abi::Aarch64, 999);
            assert_eq!(parse(&[unknown]).unwrap(), expected);
        }
        assert!(parse(&["4294967296"]).is_err());
    }

    #[test]
    fn negation_keeps_unknown_numbers_and_combines() {
        let selection = parse(&["!read,write"]).unwrap();
        assert!(!selection.contains(Abi::X86_64, 0) && !selection.contains(Abi::I386, 3));
        assert!(selection.contains(Abi::X86_64, 3) && selection.contains(Abi::X86_64, 9999));
        assert_eq!(names(&["!dup2", "dup*"]), ["dup", "dup3"]);
    }

    #[test]
    fn socketcall_is_traced_for_the_calls_that_it_stands_for() {
        let (socketcall, connect) = (102, 362);
        let selection = parse(&["connect"]).unwrap();
        assert!(
            selection.needs(Abi::I386, socketcall) && !selection.contains(Abi::I386, socketcall)
        );
        assert!(!selection.needs(Abi::X86_64, socketcall));
        assert!(!parse(&["read"]).unwrap().needs(Abi::I386, socketcall));
        assert!(parse(&["socketcall"]).unwrap().contains(Abi::I386, connect));
    }

    #[test]
    fn the_private_calls_of_arm_are_told_apart() {
        let (cacheflush, set_tls, unknown) = (0xf_0002, 0xf_0005, 0xf_0100);
        let chosen = |list| {
            let selection = parse(&[list]).unwrap();
            let shown =
                [cacheflush, set_tls, unknown, 997].map(|nr| selection.contains(Abi::Arm, nr));
            (shown, selection.needs(Abi::Arm, FIRST_HIGH_NUMBER as i32))
        };
        assert_eq!(chosen("set_tls"), ([false, true, false, false], true));
        assert_eq!(chosen("!set_tls"), ([true, false, true, true], true));
        assert_eq!(chosen("read"), ([false; 4], false));
    }

    #[test]
    fn a_word_that_matches_nothing_gets_advice() {
        let error = |word| parse(&[word]).unwrap_err().to_string();
        assert_eq!(
            error("opnat"),
            "no syscall matches 'opnat'; did you mean 'openat'?"
        );
        assert!(error("sleep").ends_with("'nanosleep'?"));
        assert!(error("status=failed").contains("--failure"));
        assert!(error("syscalls:sys_enter_read").contains("plain names"));
        assert!(error("connect.log").contains("quote"));
        assert_eq!(error("/("), "bad regex '(': unclosed group");
    }
}
