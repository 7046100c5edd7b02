//! Makes each harmless syscall with odd arguments, while two tracers watch the same run.

mod script;
mod shapes;

use std::collections::BTreeMap;
use std::{env, fs};

use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Syscall, syscalls};

use crate::support::{
    Tasks, compile, fixture, repository, rtrace, rtrace_path, run, scratch, strace, trace,
    under_both,
};
use script::{MARK, Script};
use shapes::Calls;

const ABI: Abi = if cfg!(target_arch = "aarch64") {
    Abi::Aarch64
} else {
    Abi::X86_64
};

/// The tracer that runs under rtrace's BPF backend, and is compared with it.
#[derive(Clone, Copy, PartialEq)]
enum Other {
    Strace,
    Ptrace,
}

struct Comparison {
    other: Other,
    /// Both tracers get these.
    flags: Vec<String>,
    calls_each: usize,
    /// The syscalls to make, or none for all.
    only: Vec<String>,
    by_syscall: BTreeMap<&'static str, Tally>,
}

#[derive(Default)]
struct Tally {
    lines: usize,
    /// The other tracer's line, and ours.
    differences: Vec<[String; 2]>,
}

impl Comparison {
    fn new(other: Other, calls_each: usize) -> Self {
        Comparison {
            other,
            calls_each,
            flags: Vec::new(),
            only: Vec::new(),
            by_syscall: BTreeMap::new(),
        }
    }

    fn add_run(&mut self, seed: u64) -> Option<()> {
        let (calls, mut script) = (Calls::read(), Script::new(seed));
        let is_made = |name: &str| {
            calls.made.contains_key(name)
                && (self.only.is_empty() || self.only.iter().any(|only| only == name))
        };
        let made = Vec::from_iter(syscalls(ABI).filter(|syscall| is_made(syscall.name())));
        for syscall in &made {
            let (name, forms) = (syscall.name(), &calls.made[syscall.name()]);
            // Repeating a call that has no arguments would only flatter the result.
            let count = if forms[0].is_empty() {
                1
            } else {
                self.calls_each
            };
            script.add_batch(
                name,
                syscall.nr(),
                calls.may_block.contains(name),
                forms,
                count,
            );
        }
        let [theirs, ours] = self.trace(&script)?.map(|tasks| batches(&tasks));
        for name in made.into_iter().map(Syscall::name) {
            let [theirs, ours] = [&theirs, &ours].map(|batches| {
                batches
                    .get(name)
                    .unwrap_or_else(|| panic!("the batch of {name} did not start"))
            });
            let tally = self.by_syscall.entry(name).or_default();
            for index in 0..theirs.len().max(ours.len()) {
                let pair =
                    [theirs, ours].map(|lines| lines.get(index).map_or("(nothing)", |line| line));
                tally.lines += 1;
                if pair[0] != pair[1] {
                    tally.differences.push(pair.map(str::to_owned));
                }
            }
        }
        Some(())
    }

    fn trace(&self, script: &Script) -> Option<[Tasks; 2]> {
        let directory = scratch();
        let [input, ours, theirs] =
            ["script", "ours", "theirs"].map(|name| directory.path().join(name));
        fs::write(&input, &script.bytes).unwrap();
        let mut both = rtrace();
        both.args(["--format", "strace", "-o"])
            .arg(&ours)
            .args(&self.flags);
        match self.other {
            // A length that makes strace loop must not fill the disk.
            Other::Strace => both
                .args(["prlimit", "--fsize=100000000"])
                .arg(strace()?)
                .arg("-ff"),
            Other::Ptrace => {
                both.arg(rtrace_path())
                    .args(["--backend", "ptrace", "--format", "strace"])
            }
        };
        both.args(&self.flags).arg("-o").arg(&theirs);
        run(both.arg(fixture("odd_calls")).arg(input).env("TZ", "UTC")).success();
        let read = |path| Tasks::from_rtrace(&fs::read_to_string(path).unwrap());
        let theirs = match self.other {
            Other::Strace => Tasks::from_strace(&theirs),
            Other::Ptrace => read(theirs),
        };
        Some([theirs, read(ours)])
    }

    /// Prints the first few differences of each syscall, and requires 99% of the lines to be identical.
    fn judge(&self, examples: usize) {
        let (mut lines, mut different) = (0, 0);
        for (name, tally) in &self.by_syscall {
            lines += tally.lines;
            different += tally.differences.len();
            if !tally.differences.is_empty() {
                println!(
                    "{name}: {} of {} differ",
                    tally.differences.len(),
                    tally.lines
                );
            }
            let other = if self.other == Other::Strace {
                "strace"
            } else {
                "ptrace"
            };
            for [theirs, ours] in tally.differences.iter().take(examples) {
                println!("  {other} {theirs}\n  rtrace {ours}");
            }
        }
        let percent = 100.0 * (lines - different) as f64 / lines as f64;
        println!(
            "{percent:.2}% of {lines} lines of {} syscalls are identical",
            self.by_syscall.len()
        );
        assert!(percent >= 99.0, "too many lines differ");
    }
}

/// The lines of each batch's own syscall. The runner's other calls would only flatter the result.
fn batches(tasks: &Tasks) -> BTreeMap<String, Vec<String>> {
    let start = format!("chdir(\"{MARK}");
    let batches = tasks.0.values().filter_map(|lines| {
        let mut lines = lines.iter();
        let mark = lines.find_map(|line| line.text.strip_prefix(&start))?;
        let name = mark.split('"').next()?;
        let own = lines.filter(|line| line.name() == name);
        Some((name.to_owned(), own.map(|line| line.text.clone()).collect()))
    });
    batches.collect()
}

#[test]
fn every_syscall_is_made_or_left_out_on_purpose() {
    let calls = Calls::read();
    for name in syscalls(ABI).map(Syscall::name) {
        let (is_made, is_left_out) = (calls.made.contains_key(name), calls.left_out.contains(name));
        assert!(is_made != is_left_out, "calls.txt must list {name} once");
    }
}

#[test]
fn lines_are_those_of_strace() {
    let mut comparison = Comparison::new(Other::Strace, 20);
    if comparison.add_run(1).is_some() {
        comparison.judge(2);
    }
}

#[test]
fn the_backends_agree() {
    let mut comparison = Comparison::new(Other::Ptrace, 10);
    comparison.flags.push("-yy".into());
    comparison.add_run(2).unwrap();
    comparison.judge(2);
}

#[test]
#[ignore = "a tool: scripts/compare-odd"]
fn given_seeds() {
    let words = |name: &str| {
        Vec::from_iter(
            env::var(name)
                .unwrap_or_default()
                .split_whitespace()
                .map(str::to_owned),
        )
    };
    let other = if words("RTRACE_ODD_PTRACE").is_empty() {
        Other::Strace
    } else {
        Other::Ptrace
    };
    let mut comparison = Comparison::new(other, 50);
    (comparison.flags, comparison.only) = (words("RTRACE_ODD_FLAGS"), words("RTRACE_ODD_SYSCALLS"));
    for seed in words("RTRACE_ODD_SEEDS") {
        comparison
            .add_run(seed.parse().expect("a seed is a number"))
            .expect("strace is needed");
    }
    if let [examples] = &words("RTRACE_ODD_EXAMPLES")[..] {
        comparison.judge(examples.parse().expect("-n takes a number"));
    }
}

under_both!(vmsplice_counts_as_a_read_on_the_read_end);
fn vmsplice_counts_as_a_read_on_the_read_end() {
    let case = repository().join("tests/golden/reversed/case.c");
    let program = compile(&case, &[]);
    let flags = ["-e", "vmsplice", "-s", "--by", "path", "--json"];
    let summary = trace(&flags, &[program]).text;
    assert!(
        summary.contains(r#""bytes_read":3,"bytes_written":3"#),
        "{summary}"
    );
}
