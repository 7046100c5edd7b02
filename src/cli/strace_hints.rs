//! What to use in place of strace's and perf's flags.

use clap::error::{ContextKind, ErrorKind};

use super::perf_flags;
use crate::select::is_separator;

pub const STRSIZE_HINT: &str =
    "-s asks for a summary and takes no number; to see more of each buffer, use --strsize N";

const UNKNOWN_FLAGS: [(&str, &str); 8] = [
    ("-E", "to set a variable, trace `env NAME=VALUE CMD`"),
    ("-r", "times already count from the first call"),
    ("-w", "summaries already use wall time"),
    ("-x", "for buffers in hex, use --hex"),
    ("-X", "put --strace first, to use strace's options"),
    ("--seccomp-bpf", "calls are always selected in the kernel"),
    ("--string-limit", "use --strsize N"),
    ("--syscall-limit", "use --max-events N"),
];

pub fn is_number(word: &str) -> bool {
    word.parse::<u64>().is_ok()
}

fn is_meant_as_ids(value: &str) -> bool {
    let first = value.chars().find(|&c| !is_separator(c));
    first.is_none_or(|c| c.is_ascii_digit())
}

/// A better message, if `error` comes of such a flag.
pub fn hint(error: &clap::Error, words: &[std::ffi::OsString]) -> Option<String> {
    let part = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let (flag, value) = (
        part(ContextKind::InvalidArg),
        part(ContextKind::InvalidValue),
    );
    let is_strsize = |word: &str| word.strip_prefix("-s").is_some_and(is_number);
    match error.kind() {
        ErrorKind::ValueValidation if flag.starts_with("--tid") && !is_meant_as_ids(&value) => {
            Some("-t takes the ids of threads; for wall-clock times, use -T".into())
        }
        ErrorKind::ValueValidation | ErrorKind::InvalidValue
            if flag.starts_with("--cpu") && (value.is_empty() || !is_meant_as_ids(&value)) =>
        {
            Some("-C takes CPUs, as in 0,2-3; for the calls and then a summary, use -S".into())
        }
        ErrorKind::UnknownArgument
            if words
                .iter()
                .filter_map(|word| word.to_str())
                .any(is_strsize)
                && flag.strip_prefix('-').is_some_and(is_number) =>
        {
            Some(STRSIZE_HINT.into())
        }
        ErrorKind::UnknownArgument => {
            let mut lacking = UNKNOWN_FLAGS.iter().chain(perf_flags::LACKING);
            let (_, advice) = lacking.find(|(known, _)| *known == flag)?;
            Some(format!("there is no {flag}; {advice}"))
        }
        _ => None,
    }
}
