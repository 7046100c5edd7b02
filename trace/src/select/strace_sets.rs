//! The sets that strace's `-e` takes, such as `!?open,%net,/^pread`.
//!
//! They are stricter than rtrace's own lists: only a comma parts the words, and there are no globs.

use anyhow::{Context, Result, bail};
use regex::Regex;
use rtrace_beauty::Syscall;
use rtrace_beauty::abi::Abi;

use super::signals::number_of;
use super::{Matcher, Selection, Signals, bad_regex, matcher};

/// strace takes a number for a syscall's if it lies within its tables.
const SYSCALL_NUMBERS: u32 = 512;

/// A set as it was typed.
pub struct StraceSet<'a> {
    /// The set holds everything except its words.
    pub is_inverted: bool,
    pub words: Vec<&'a str>,
}

impl<'a> StraceSet<'a> {
    /// `what` names a member, for the error.
    pub fn parse(text: &'a str, what: &str) -> Result<StraceSet<'a>> {
        let list = text.trim_start_matches('!');
        let is_inverted = (text.len() - list.len()) % 2 == 1;
        let words: Vec<_> = list.split(',').filter(|word| !word.is_empty()).collect();
        let (is_inverted, words) = match list {
            "none" => (is_inverted, Vec::new()),
            "all" => (!is_inverted, Vec::new()),
            _ if words.is_empty() => bail!("invalid {what} '{list}'"),
            _ => (is_inverted, words),
        };
        Ok(StraceSet { is_inverted, words })
    }

    /// Each word as `member` reads it.
    pub fn members<T>(&self, what: &str, member: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
        let read = |word: &&str| member(word).with_context(|| format!("invalid {what} '{word}'"));
        self.words.iter().map(read).collect()
    }
}

impl Selection {
    pub fn from_strace(text: &str) -> Result<Selection> {
        let set = StraceSet::parse(text, "system call")?;
        let mut listed = Selection::NONE;
        for word in set.words {
            let name = word.trim_start_matches('?');
            if !listed.add_strace_word(name)? && name == word {
                bail!("invalid system call '{word}'");
            }
        }
        if !set.is_inverted {
            return Ok(listed);
        }
        let mut others = Selection::ALL;
        others.remove(&listed);
        Ok(others)
    }

    /// Returns whether the word names any syscall.
    fn add_strace_word(&mut self, word: &str) -> Result<bool> {
        let (name, pointer_size) = match word.rsplit_once('@') {
            None => (word, None),
            Some((name, "64")) => (name, Some(8)),
            Some((name, "32")) => (name, Some(4)),
            Some((_, "x32")) => bail!("rtrace does not support @x32, as in '{word}'"),
            Some((_, other)) => {
                bail!("incorrect personality designator '{other}' in qualification '{word}'")
            }
        };
        let is_meant = |abi: Abi| pointer_size.is_none_or(|size| abi.word() == size);
        let abis = crate::arch::ABIS.iter().filter(|&&abi| is_meant(abi));
        if let Ok(nr @ 0..SYSCALL_NUMBERS) = name.parse() {
            abis.for_each(|&abi| self.set(abi, nr as usize));
            return Ok(true);
        }
        let Some(matches) = strace_matcher(name)? else {
            return Ok(false);
        };
        Ok(abis.fold(false, |found, &abi| {
            self.add_matches(abi, name, &matches) | found
        }))
    }
}

fn strace_matcher(name: &str) -> Result<Option<Matcher<'_>>> {
    if let Some(pattern) = name.strip_prefix('/') {
        let regex = Regex::new(pattern).map_err(|error| bad_regex(pattern, &error))?;
        let matches = move |syscall: &Syscall| regex.is_match(syscall.name());
        return Ok(Some(Box::new(matches)));
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '%');
    Ok(match name {
        "all" => Some(Box::new(|_| true)),
        _ => matcher(name).ok().filter(|_| name.chars().all(is_plain)),
    })
}

impl Signals {
    pub fn from_strace(text: &str) -> Result<Signals> {
        let set = StraceSet::parse(text, "signal")?;
        // strace takes any number that fits a byte, whether or not it is a signal.
        let number = |word: &str| strace_signal(word).or(word.parse::<u8>().ok().map(|_| 0));
        let numbers = set.members("signal", number)?;
        let listed = Signals::of(&numbers);
        Ok(if set.is_inverted {
            Signals::ALL.without(listed)
        } else {
            listed
        })
    }
}

/// A signal by its name or number.
pub fn strace_signal(word: &str) -> Option<i32> {
    const KERNEL_RTMIN: i32 = 32;
    let upper = word.to_uppercase();
    match upper.strip_prefix("SIG").unwrap_or(&upper) {
        "RTMIN" => Some(KERNEL_RTMIN),
        name => number_of(name),
    }
}

/// A set of descriptors, as in `-e read=3,5`. By default it is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Descriptors {
    is_inverted: bool,
    listed: Vec<i32>,
}

impl Descriptors {
    pub fn from_strace(text: &str) -> Result<Descriptors> {
        let set = StraceSet::parse(text, "descriptor")?;
        let number = |word: &str| word.parse().ok().filter(|&fd: &i32| fd >= 0);
        Ok(Descriptors {
            listed: set.members("descriptor", number)?,
            is_inverted: set.is_inverted,
        })
    }

    pub fn contains(&self, fd: i32) -> bool {
        fd >= 0 && self.listed.contains(&fd) != self.is_inverted
    }

    pub fn is_empty(&self) -> bool {
        *self == Descriptors::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_arch = "x86_64")]
    fn names(text: &str, abi: Abi) -> Vec<&'static str> {
        let selection = Selection::from_strace(text).unwrap();
        selection.syscalls(abi).map(Syscall::name).collect()
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn each_form_of_word_selects() {
        let listed = names("?nope,,?/^zz,/^dup[23]$,%lstat,read@32", Abi::X86_64);
        assert_eq!(listed, ["lstat", "dup2", "dup3"]);
        assert_eq!(names("!!read@32,write@64", Abi::I386), ["read"]);
        assert_eq!(Selection::from_strace("!all").unwrap(), Selection::NONE);
        assert!(!names("!read,write", Abi::X86_64).contains(&"write"));
    }

    #[test]
    fn a_word_that_strace_refuses_is_named() {
        for word in ["", "OPEN", "open*", "%nope", "/zzz", "9999", " brk", "a=b"] {
            let error = Selection::from_strace(word).unwrap_err().to_string();
            assert_eq!(error, format!("invalid system call '{word}'"));
        }
    }

    #[test]
    fn a_set_of_descriptors_may_be_inverted() {
        let set = Descriptors::from_strace("!0,2").unwrap();
        assert_eq!(
            [-1, 0, 1, 2].map(|fd| set.contains(fd)),
            [false, false, true, false]
        );
        assert!(Descriptors::from_strace("none").unwrap().is_empty());
    }
}
