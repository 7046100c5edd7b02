//! Parsers for the values of strace's options.

use anyhow::{Context, Result, anyhow};
use nix::unistd::{Gid, Uid, User};

use super::usage;
use crate::process::Identity;
use crate::report::strace::{Column, Precision, Quiet, Statuses, TimeFormat, Timestamps};
use crate::select::StraceSet;

pub fn precision(word: &str) -> Option<Precision> {
    let digits = match &*word.to_lowercase() {
        "s" => 0,
        "ms" => 3,
        "us" => 6,
        "ns" => 9,
        _ => return None,
    };
    Some(Precision { digits })
}

/// Reads `[format:]FORMAT,[precision:]PRECISION`. The inner `None` is the format `none`.
pub fn timestamps(text: &str) -> Option<Option<Timestamps>> {
    let (mut format, mut digits) = (Some(TimeFormat::TimeOfDay), Precision::SECONDS);
    for word in text
        .to_lowercase()
        .split(',')
        .filter(|word| !word.is_empty())
    {
        match word.strip_prefix("format:").unwrap_or(word) {
            "none" => format = None,
            "time" => format = Some(TimeFormat::TimeOfDay),
            "unix" => format = Some(TimeFormat::Unix),
            _ => digits = precision(word.strip_prefix("precision:").unwrap_or(word))?,
        }
    }
    Some(format.map(|format| Timestamps {
        format,
        precision: digits,
    }))
}

/// In nanoseconds. A bare number is of microseconds.
pub fn duration(text: &str) -> Option<u64> {
    let units = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9), ("", 1e3)];
    let (number, unit) = units
        .iter()
        .find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))?;
    let number: f64 = number.trim_start().parse().ok()?;
    (number.is_finite() && number >= 0.0).then(|| (number * unit).round() as u64)
}

/// For each of `names`, whether the set has it. A name may have several spellings, parted by spaces.
fn named_set<const N: usize>(text: &str, what: &str, names: [&str; N]) -> Result<[bool; N]> {
    let set = StraceSet::parse(text, what)?;
    let listed = set.members(what, |word| {
        let is_spelling = |name: &str| name.eq_ignore_ascii_case(word);
        names
            .iter()
            .position(|name| name.split(' ').any(is_spelling))
    })?;
    Ok(std::array::from_fn(|index| {
        listed.contains(&index) != set.is_inverted
    }))
}

pub fn statuses(text: &str) -> Result<Statuses> {
    // rtrace always knows the result of a call that returned, so none is ever unavailable.
    let names = [
        "successful",
        "failed",
        "unfinished",
        "detached",
        "unavailable",
    ];
    let [successful, failed, unfinished, detached, _] = named_set(text, "status", names)?;
    Ok(Statuses {
        successful,
        failed,
        unfinished,
        detached,
    })
}

pub fn quiet(text: &str) -> Result<Quiet> {
    let names = [
        "attach",
        "personality",
        "exit exits",
        "path-resolution",
        "thread-execve superseded",
    ];
    let [attach, personality, exit, path_resolution, superseded] = named_set(text, "quiet", names)?;
    Ok(Quiet {
        attach,
        personality,
        exit,
        path_resolution,
        superseded,
    })
}

/// What `count` times `-q` leaves out.
pub fn quiet_level(count: u8) -> Quiet {
    Quiet {
        attach: count >= 1,
        personality: count >= 1,
        exit: count >= 2,
        path_resolution: count >= 3,
        superseded: count >= 3,
    }
}

/// Whether the set of `--decode-fds` is `none`, `path` or `all`, as a count of `-y`.
pub fn descriptor_level(text: &str) -> Result<Option<u8>> {
    let names = ["path", "socket", "dev", "eventfd", "pidfd", "signalfd"];
    Ok(match named_set(text, "decode-fds", names)? {
        [path, false, false, false, false, false] => Some(path.into()),
        [true, true, true, true, true, true] => Some(2),
        _ => None,
    })
}

/// A column of the table, and whether its name asks for wall-clock time.
pub fn column(word: &str) -> Option<(Column, bool)> {
    let column = match word.replace('_', "-").as_str() {
        "time" | "time-percent" => (Column::Percent, false),
        "total-time" | "time-total" => (Column::Total, false),
        "min-time" | "time-min" | "shortest" => (Column::Shortest, false),
        "max-time" | "time-max" | "longest" => (Column::Longest, false),
        "avg-time" | "time-avg" => (Column::Average, false),
        "wall-total" | "total-wall" => (Column::Total, true),
        "wall-min" | "min-wall" => (Column::Shortest, true),
        "wall-max" | "max-wall" => (Column::Longest, true),
        "wall-avg" | "avg-wall" => (Column::Average, true),
        "calls" | "count" => (Column::Calls, false),
        "errors" | "error" => (Column::Errors, false),
        "name" | "syscall" | "syscall-name" => (Column::Name, false),
        _ => return None,
    };
    Some(column)
}

pub fn columns(text: &str) -> Result<Vec<(Column, bool)>> {
    let mut columns = Vec::new();
    for word in text.split(',') {
        let known = column(word).ok_or_else(|| usage(format!("unknown column name: '{word}'")))?;
        if columns.contains(&known) {
            let message = format!("call summary column has been provided more than once: '{word}'");
            return Err(usage(message));
        }
        columns.push(known);
    }
    if !columns.contains(&(Column::Name, false)) {
        columns.push((Column::Name, false));
    }
    Ok(columns)
}

pub fn process_ids(text: &str) -> Result<Vec<u32>> {
    let words = text
        .split([',', ' ', '\t', '\n'])
        .filter(|word| !word.is_empty());
    words
        .map(|word| match word.parse::<i32>() {
            Ok(id @ 1..) => Ok(id as u32),
            _ => Err(anyhow!("Invalid process id: '{word}'")),
        })
        .collect()
}

pub fn identity(text: &str) -> Result<Identity> {
    let Some((uid, gid)) = text.split_once(':') else {
        let user = User::from_name(text).ok().flatten();
        let user = user.with_context(|| format!("Cannot find user '{text}'"))?;
        return Ok(Identity {
            uid: user.uid,
            gid: user.gid,
            name: Some(user.name),
        });
    };
    // To the kernel, all ones is no id.
    let id = |text: &str| text.parse().ok().filter(|&id| id != u32::MAX);
    let ids = id(uid).zip(id(gid));
    let (uid, gid) = ids.with_context(|| format!("Invalid UID:GID pair '{text}'"))?;
    Ok(Identity {
        uid: Uid::from_raw(uid),
        gid: Gid::from_raw(gid),
        name: None,
    })
}
