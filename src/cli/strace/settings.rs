//! What each option of strace's sets, before they are held against each other.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, anyhow, bail};
use rtrace_beauty::{Constants, Hex, Spelling};

use super::getopt::Given;
use super::table::{Meaning, qualifier};
use super::{inject, usage, values};
use crate::capture::ptrace::Rule;
use crate::report::strace::{Column, Precision, Quiet, Statuses, Timestamps};
use crate::select::{Descriptors, Selection, Signals};

/// strace's own limit for `-s`.
const LONGEST_STRING: u32 = u32::MAX / 4;

/// An option whose letter can be repeated, and whose long form takes a value.
#[derive(Default)]
pub struct Counted<T> {
    pub letters: u8,
    pub long: Option<T>,
}

#[derive(Default)]
pub struct Settings {
    /// The meanings of the options that were given, in their order.
    given: Vec<Meaning>,
    pub pids: Vec<u32>,
    pub environment: Vec<OsString>,
    pub user: Option<String>,
    pub argv0: Option<OsString>,
    pub follow_letters: u8,
    pub syscall_limit: Option<u64>,
    pub rules: Vec<Rule>,

    pub selection: Option<Selection>,
    pub signals: Option<Signals>,
    pub statuses: Option<Statuses>,
    pub paths: Vec<OsString>,
    pub fds: Option<Descriptors>,

    pub output: Option<OsString>,
    pub column: Option<u32>,
    pub strsize: Option<u32>,
    pub frame_limit: Option<u32>,
    pub spelling: Spelling,
    pub quiet: Counted<Quiet>,
    pub absolute: Counted<Option<Timestamps>>,
    pub descriptors: Counted<u8>,
    pub relative: Option<Precision>,
    pub durations: Option<Precision>,
    pub reads: Descriptors,
    pub writes: Descriptors,

    pub columns: Option<Vec<(Column, bool)>>,
    /// The inner `None` leaves the rows in the order of their numbers.
    pub sort_by: Option<Option<(Column, bool)>>,
    pub overhead: u64,
}

impl Settings {
    pub fn has(&self, meaning: Meaning) -> bool {
        self.given.contains(&meaning)
    }

    pub fn apply(&mut self, given: &Given) -> Result<()> {
        let raw = given.value.unwrap_or_default();
        let text = &*raw.to_string_lossy();
        let invalid = || usage(format!("invalid {} argument: '{text}'", given.name));
        let unsupported = |instead: &str| {
            let name = given.name.trim_end_matches('=');
            anyhow!("rtrace does not support {name}={text}; it takes {instead}")
        };
        let precision = || match given.value {
            None => Ok(Precision::MICROSECONDS),
            Some(_) => values::precision(text).ok_or_else(invalid),
        };
        let number = |least: u32, most: u32| {
            let number = text.trim_start().parse().ok();
            number
                .filter(|number| (least..=most).contains(number))
                .ok_or_else(invalid)
        };
        let value_or = |default| if given.value.is_some() { text } else { default };
        let count = |letters: &mut u8| *letters = letters.saturating_add(1);
        self.given.push(given.spec.meaning);
        match given.spec.meaning {
            Meaning::Refused => match given.spec.help {
                "" => bail!("rtrace does not support {}", given.name),
                instead => bail!("rtrace does not support {}; {instead}", given.name),
            },
            Meaning::Expression => self.apply_expression(text)?,

            Meaning::Attach => self.pids.extend(values::process_ids(text)?),
            Meaning::Environment => self.environment.push(raw.into()),
            Meaning::User => self.user = Some(text.into()),
            Meaning::Argv0 => self.argv0 = Some(raw.into()),
            Meaning::Follow if given.is_short() => count(&mut self.follow_letters),
            Meaning::SyscallLimit => {
                let limit = text.parse().ok().filter(|&limit| limit > 0);
                self.syscall_limit = Some(limit.ok_or_else(invalid)?);
            }
            Meaning::Inject => self.add_rule(inject::rule(text, false)?),
            Meaning::Fault => self.add_rule(inject::rule(text, true)?),

            Meaning::Trace => self.selection = Some(Selection::from_strace(text)?),
            Meaning::Signals => self.signals = Some(Signals::from_strace(text)?),
            Meaning::Status => self.statuses = Some(values::statuses(text)?),
            Meaning::Successful => self.statuses = Some(Statuses::SUCCESSFUL),
            Meaning::Failed => self.statuses = Some(Statuses::FAILED),
            Meaning::Path => self.paths.push(raw.into()),
            Meaning::TraceFds => self.fds = Some(Descriptors::from_strace(text)?),

            Meaning::Output => self.output = Some(raw.into()),
            Meaning::Column => self.column = Some(number(0, u16::MAX.into())?),
            Meaning::StringLimit => self.strsize = Some(number(0, LONGEST_STRING)?),
            Meaning::FrameLimit => self.frame_limit = Some(number(1, i32::MAX as u32)?),
            Meaning::Stacks if !matches!(value_or("symbol"), "symbol" | "source") => {
                return Err(invalid());
            }
            Meaning::Quiet if given.is_short() && given.value.is_none() => {
                count(&mut self.quiet.letters)
            }
            Meaning::Quiet => {
                self.quiet.long = Some(values::quiet(value_or("attach,personality"))?)
            }
            Meaning::Absolute if given.is_short() => count(&mut self.absolute.letters),
            Meaning::Absolute => {
                self.absolute.long = Some(values::timestamps(text).ok_or_else(invalid)?)
            }
            Meaning::DecodeFds if given.is_short() && given.value.is_none() => {
                count(&mut self.descriptors.letters)
            }
            Meaning::DecodeFds => {
                let level = values::descriptor_level(value_or("path"))?;
                self.descriptors.long =
                    Some(level.ok_or_else(|| unsupported("none, path or all"))?);
            }
            Meaning::Relative => self.relative = Some(precision()?),
            Meaning::Durations => self.durations = Some(precision()?),
            Meaning::Read => self.reads = Descriptors::from_strace(text)?,
            Meaning::Write => self.writes = Descriptors::from_strace(text)?,
            Meaning::Unabridged => self.set_unabridged(true),
            Meaning::Abbrev => match Selection::from_strace(text)? {
                Selection::NONE => self.set_unabridged(true),
                Selection::ALL => self.set_unabridged(false),
                _ => return Err(unsupported("none or all")),
            },
            // Scripts spell these defaults out.
            Meaning::Verbose if Selection::from_strace(text)? == Selection::ALL => {}
            Meaning::Verbose => return Err(unsupported("only all")),
            Meaning::Raw if Selection::from_strace(text)? == Selection::NONE => {}
            Meaning::Raw => {
                return Err(unsupported(
                    "only none, and -X raw prints constants as numbers",
                ));
            }
            Meaning::Hex => {
                self.spelling.hex = match (&*value_or("all").to_lowercase(), self.spelling.hex) {
                    (_, Hex::Never) if given.is_short() => Hex::UnlessAscii,
                    ("all", _) => Hex::Always,
                    ("non-ascii", _) => Hex::UnlessAscii,
                    ("non-ascii-chars", _) => Hex::Escapes,
                    ("none", _) => Hex::Never,
                    _ => return Err(invalid()),
                };
            }
            Meaning::Constants => {
                self.spelling.constants = match text {
                    "raw" => Constants::Numbers,
                    "abbrev" => Constants::Names,
                    "verbose" => Constants::Both,
                    _ => return Err(invalid()),
                };
            }
            Meaning::Color => match &*text.to_lowercase() {
                "never" | "auto" => {}
                "always" => return Err(unsupported("never or auto, and prints no colour")),
                _ => return Err(invalid()),
            },

            Meaning::Columns => self.columns = Some(values::columns(text)?),
            Meaning::SortBy if matches!(text, "nothing" | "none") => self.sort_by = Some(None),
            Meaning::SortBy => {
                let unknown = || usage(format!("invalid sortby: '{text}'"));
                self.sort_by = Some(Some(values::column(text).ok_or_else(unknown)?));
            }
            Meaning::Overhead => self.overhead = values::duration(text).ok_or_else(invalid)?,

            // Of these it matters only whether they were given.
            Meaning::AlwaysPid
            | Meaning::Append
            | Meaning::Follow
            | Meaning::Help
            | Meaning::KillOnExit
            | Meaning::Numbers
            | Meaning::OldFollow
            | Meaning::Seccomp
            | Meaning::Separately
            | Meaning::Stacks
            | Meaning::Summary
            | Meaning::SummaryOnly
            | Meaning::Version
            | Meaning::WallClock => {}
        }
        Ok(())
    }

    fn apply_expression(&mut self, text: &str) -> Result<()> {
        let qualified = text.split_once('=').and_then(|(name, set)| {
            Some(Given {
                spec: qualifier(name)?,
                name: format!("-e {name}="),
                value: Some(OsStr::new(set)),
            })
        });
        match qualified {
            Some(given) => self.apply(&given)?,
            None => self.selection = Some(Selection::from_strace(text)?),
        }
        Ok(())
    }

    /// A syscall has one rule, which is the last that names it.
    fn add_rule(&mut self, rule: Rule) {
        for earlier in &mut self.rules {
            earlier.calls.remove(&rule.calls);
        }
        self.rules.push(rule);
    }

    fn set_unabridged(&mut self, on: bool) {
        (self.spelling.unabridged, self.spelling.environment) = (on, on);
    }
}
