//! The globs of `--name`, in a form that a BPF program can match, and the running processes that they name.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};

/// The kernel cuts a task's name to this many bytes.
const LONGEST_COMM: usize = 15;

/// An automaton with one bit for each state. Each glob has a state for its start, and one more for
/// each byte, `?` or class. `src/bpf/core/names.h` runs it as [`Names::matches`] does.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Names {
    pub first: u64,
    pub last: u64,
    /// The states that a `*` follows, which last through any byte.
    pub stars: u64,
    /// For each byte, the states that it leads to, each from the one before.
    pub steps: [u64; 256],
}

/// Splits off one byte, escape, `?` or class, and gives the bytes that it stands for.
fn split_element(glob: &[u8]) -> Result<(Vec<u8>, &[u8])> {
    Ok(match glob {
        [b'?', rest @ ..] => ((0..=u8::MAX).collect(), rest),
        [b'[', rest @ ..] => {
            let is_negated = matches!(rest.first(), Some(b'!' | b'^'));
            let rest = &rest[usize::from(is_negated)..];
            // A bracket that comes first is a member.
            let end = rest.iter().skip(1).position(|&byte| byte == b']');
            let end = 1 + end.context("a [ has no ]; write \\[ for the character itself")?;
            let (mut class, mut members) = (&rest[..end], Vec::new());
            while let [low, b'-', high, more @ ..] | [low @ high, more @ ..] = class {
                members.extend(*low..=*high);
                class = more;
            }
            let bytes = (0..=u8::MAX).filter(|byte| members.contains(byte) != is_negated);
            (bytes.collect(), &rest[end + 1..])
        }
        [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (vec![*byte], rest),
        [] => (Vec::new(), glob),
    })
}

impl Names {
    pub fn new(globs: &[&str]) -> Result<Names> {
        let mut names = Names::zeroed();
        let mut states = (0..u64::BITS).map(|bit| 1u64 << bit);
        let mut next_state = || {
            (states.next())
                .context("the names are longer than 63 bytes together; shorten them with *")
        };
        for glob in globs {
            ensure!(!glob.is_empty(), "a name is empty");
            ensure!(
                !glob.contains(['{', '}']),
                "there are no braces in these globs; list the names, as in nginx,redis*"
            );
            ensure!(
                !glob.contains('/'),
                "give the program's name without its directory; ? matches a slash in a name"
            );
            let (mut state, mut rest) = (next_state()?, glob.as_bytes());
            names.first |= state;
            while !rest.is_empty() {
                if let Some(after) = rest.strip_prefix(b"*") {
                    names.stars |= state;
                    rest = after;
                    continue;
                }
                let bytes;
                (bytes, rest) = split_element(rest)?;
                state = next_state()?;
                for byte in bytes {
                    names.steps[usize::from(byte)] |= state;
                }
            }
            names.last |= state;
        }
        Ok(names)
    }

    fn matches(&self, name: &[u8]) -> bool {
        let step = |states: u64, &byte: &u8| {
            (states << 1 & self.steps[usize::from(byte)]) | (states & self.stars)
        };
        name.iter().fold(self.first, step) & self.last != 0
    }

    /// The ids of the processes that have one of the names now.
    pub fn running(&self) -> Result<BTreeSet<u32>> {
        let own_id = std::process::id().to_string();
        ensure!(
            fs::read_link("/proc/self").is_ok_and(|link| link == Path::new(&own_id)),
            "--name needs the /proc of rtrace's own PID namespace; mount it, as `unshare --mount-proc` does"
        );
        let entries = fs::read_dir("/proc").context("cannot read /proc")?;
        let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(ids.filter(|&pid| self.names_process(pid)).collect())
    }

    /// A name that may have been cut is completed from the program's file, or from the words that
    /// name a program or a script.
    fn names_process(&self, pid: u32) -> bool {
        let read = |file| fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let comm = read("comm");
        let Some(comm) = comm.strip_suffix(b"\n") else {
            return false;
        };
        if self.matches(comm) || comm.len() < LONGEST_COMM {
            return self.matches(comm);
        }
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        let (program, words) = (program.into_os_string().into_vec(), read("cmdline"));
        let program = program.strip_suffix(b" (deleted)").unwrap_or(&program);
        // A script comes after its interpreter, and one option at most.
        let paths = words.split(|&byte| byte == 0).take(3).chain([program]);
        let mut files = paths.filter_map(|path| path.rsplit(|&byte| byte == b'/').next());
        files.any(|file| file.starts_with(comm) && self.matches(file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_as_those_of_globset_do() {
        let globs = [
            "ab", "a*", "*b", "*", "a?", "a*b*a", "[a-b]]", "[!a]*", "[]a]b", "\\*", "[a-]",
        ];
        let mut names = vec![String::new()];
        for index in 0..156 {
            names.extend(['a', 'b', ']', '*', '-'].map(|last| format!("{}{last}", names[index])));
        }
        let theirs = globs.map(|glob| globset::Glob::new(glob).unwrap().compile_matcher());
        for (pair, theirs) in globs.windows(2).zip(theirs.windows(2)) {
            let ours = Names::new(pair).unwrap();
            for name in &names {
                let expected = theirs.iter().any(|glob| glob.is_match(name));
                assert_eq!(ours.matches(name.as_bytes()), expected, "{pair:?} {name}");
            }
        }
    }

    #[test]
    fn the_longest_name_has_63_bytes() {
        let name = "x".repeat(64);
        assert!(
            Names::new(&[&name[1..]])
                .unwrap()
                .matches(&name.as_bytes()[1..])
        );
        assert!(Names::new(&[&name]).is_err());
    }
}
