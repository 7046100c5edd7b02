//! The values of `-e`: lists of syscalls and tracepoints, and lists of signals.

use anyhow::{Context, Result, bail, ensure};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::syscall;

use super::{FIRST_HIGH_NUMBER, Selection, Signals, TracepointPatterns};

pub struct Events {
    pub syscalls: Selection,
    pub high_numbers: HighNumbers,
    pub tracepoints: TracepointPatterns,
    /// `None` if no list was of signals.
    pub signals: Option<Signals>,
}

impl Events {
    /// Plain lists add up (to everything, if there is none), and negated ones are taken away.
    /// Syscalls and signals are added up apart.
    pub fn parse(values: &[String]) -> Result<Events> {
        Events::parse_naming(values, Abi::ALL)
    }

    /// The same for a trace on this machine, as opposed to a recording from any.
    pub fn parse_live(values: &[String]) -> Result<Events> {
        Events::parse_naming(values, crate::arch::NAMED_ABIS)
    }

    fn parse_naming(values: &[String], named: &[Abi]) -> Result<Events> {
        let (mut added, mut removed) = (None, Selection::NONE);
        let (mut added_signals, mut removed_signals) = (None, None);
        let (mut listed_numbers, mut removed_numbers) = (Vec::new(), Vec::new());
        let (mut has_all, mut tracepoints) = (false, TracepointPatterns::default());
        for value in values {
            let list = List::parse(value)?;
            if list.of_signals {
                let set = if list.negated {
                    &mut removed_signals
                } else {
                    &mut added_signals
                };
                for word in list.words {
                    set.get_or_insert(Signals::NONE).add(word)?;
                }
                continue;
            }
            let (set, numbers) = if list.negated {
                (&mut removed, &mut removed_numbers)
            } else {
                tracepoints.narrow();
                (added.get_or_insert(Selection::NONE), &mut listed_numbers)
            };
            for word in list.words {
                has_all |= word.eq_ignore_ascii_case("all");
                match number(word)? {
                    None if TracepointPatterns::is_meant(word) => {
                        tracepoints.add(word, list.negated)?
                    }
                    None => set.add(word, named)?,
                    Some(nr) if nr < FIRST_HIGH_NUMBER => set.add_number(nr),
                    Some(nr) => {
                        numbers.push(nr);
                        // The slot must stay for the other numbers that share it.
                        if !list.negated {
                            set.add_number(nr);
                        }
                    }
                }
            }
        }
        let high_numbers = HighNumbers {
            only: Some(listed_numbers).filter(|numbers| !numbers.is_empty() && !has_all),
            except: removed_numbers,
        };
        let mut syscalls = added.unwrap_or(Selection::ALL);
        syscalls.remove(&removed);
        Ok(Events {
            syscalls,
            high_numbers,
            tracepoints,
            signals: match removed_signals {
                Some(removed) => Some(added_signals.unwrap_or(Signals::ALL).without(removed)),
                None => added_signals,
            },
        })
    }
}

/// Tells apart the syscall numbers that share the last slot of a [`Selection`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HighNumbers {
    only: Option<Vec<u32>>,
    except: Vec<u32>,
}

impl HighNumbers {
    #[inline]
    pub fn allows(&self, abi: Abi, nr: i32) -> bool {
        let nr = nr as u32;
        nr < FIRST_HIGH_NUMBER
            || (self.only.as_ref().is_none_or(|only| only.contains(&nr))
                && !self.except.contains(&nr))
            || (syscall(abi, nr as i32).is_some()
                && !(rtrace_beauty::x32::is_x32(abi, nr as i32) && self.except.contains(&nr)))
    }
}

/// One value of `-e`, such as `signal=!CHLD,INT`.
struct List<'a> {
    of_signals: bool,
    negated: bool,
    words: Vec<&'a str>,
}

impl<'a> List<'a> {
    fn parse(value: &'a str) -> Result<List<'a>> {
        let (negated, rest) = strip_negation(value);
        let (qualifier, after) = rest.split_once('=').unwrap_or_default();
        let (of_signals, rest) = match unpadded(qualifier).to_lowercase().as_str() {
            "trace" => (false, after),
            "signal" | "signals" => (true, after),
            _ => (false, rest),
        };
        let (negated_again, rest) = strip_negation(rest);
        let words: Vec<&str> = split_words(rest).filter(|word| !word.is_empty()).collect();
        let kind = if of_signals { "signals" } else { "syscalls" };
        ensure!(!words.is_empty(), "the list of {kind} is empty");
        for word in &words {
            ensure!(
                !word.starts_with('!'),
                "'!' negates a whole list, so it must come first; give '{word}' an -e of its own"
            );
            if word.to_lowercase().starts_with("signal=") {
                bail!("give '{word}' an -e of its own");
            }
        }
        Ok(List {
            of_signals,
            negated: negated != negated_again,
            words,
        })
    }
}

fn strip_negation(text: &str) -> (bool, &str) {
    let text = unpadded(text);
    text.strip_prefix('!')
        .map_or((false, text), |rest| (true, rest))
}

/// Splits a list, but not inside a pattern's braces or brackets.
fn split_words(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    list.split(move |c| {
        match c {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_separator(c) && depth == 0
    })
}

/// Takes `999`, `0x3e7`, and `syscall_0x3e7`, which is how a trace shows an unknown number.
fn number(word: &str) -> Result<Option<u32>> {
    let lower = word.to_lowercase();
    let bare = lower.strip_prefix("syscall_").unwrap_or(&lower);
    let (digits, radix) = bare.strip_prefix("0x").map_or((bare, 10), |hex| (hex, 16));
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        return Ok(None);
    }
    u32::from_str_radix(digits, radix)
        .ok()
        .with_context(|| format!("{word} is too large for a syscall's number"))
        .map(Some)
}

/// A file that was saved on Windows may start with a byte order mark.
fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

pub fn unpadded(text: &str) -> &str {
    text.trim_matches(is_padding)
}

/// Whether `c` parts the items of a typed list. Spreadsheets save semicolons and quotes.
pub fn is_separator(c: char) -> bool {
    matches!(c, ',' | ';' | '"') || is_padding(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(values: &[&str]) -> Result<Events> {
        Events::parse(&Vec::from_iter(values.iter().map(ToString::to_string)))
    }

    fn signals(values: &[&str]) -> Vec<i32> {
        let events = parse(values).unwrap();
        assert_eq!(events.syscalls, Selection::ALL);
        (1..=64)
            .filter(|&number| events.signals.unwrap().contains(number))
            .collect()
    }

    #[test]
    fn signals_go_by_any_of_their_names() {
        assert_eq!(signals(&["signal=INT,sigint, SIGINT 2,\r\n"]), [2]);
        assert_eq!(signals(&[" SIGNAL = iot", "signals=cld,poll"]), [6, 17, 29]);
        assert_eq!(signals(&["signal=SIGRT_3,rtmin+3,RTMAX-1"]), [35, 37, 63]);
        assert_eq!(signals(&["signal=RTMIN,rtmax"]), [32, 34, 64]);
        assert!(signals(&["signal=None"]).is_empty());
        for bad in ["", "0", "65", "NOPE", "SIG", "RTMIN+31", "RTMAX-31", "1,!2"] {
            assert!(parse(&[&format!("signal={bad}")]).is_err(), "{bad}");
        }
    }

    #[test]
    fn negated_signals_are_taken_away() {
        let others = Vec::from_iter((1..=64).filter(|&number| number != libc::SIGCHLD));
        assert_eq!(signals(&["signal=!CHLD"]), others);
        assert_eq!(signals(&["!signal=CHLD", "signal=all"]), others);
        assert_eq!(signals(&["signal=HUP,INT", "signal=!1"]), [2]);
        assert!(parse(&["signal"]).unwrap().signals.is_none());
    }

    #[test]
    fn numbers_that_share_a_slot_are_told_apart() {
        let shown = |values: &[&str]| {
            let events = parse(values).unwrap();
            [5000, 5001].map(|nr| {
                events.syscalls.contains(Abi::X86_64, nr)
                    && events.high_numbers.allows(Abi::X86_64, nr)
            })
        };
        assert_eq!(shown(&["5000"]), [true, false]);
        assert_eq!(shown(&["!5000"]), [false, true]);
        assert_eq!(shown(&["5000,all"]), [true, true]);
        assert_eq!(shown(&["read"]), [false, false]);
    }
}
