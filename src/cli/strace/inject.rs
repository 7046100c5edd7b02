//! The rules of strace's `-e inject=` and `-e fault=`, such as `write:error=ENOSPC:when=3+`.

use anyhow::{Context, Result, bail};
use rtrace_beauty::errno_by_name;

use super::values::duration;
use crate::capture::ptrace::Rule;
use crate::cli::inject::occurrences;
use crate::select::{Selection, strace_signal};

/// A fault is an injection that can only be an error, which is ENOSYS by default.
pub fn rule(text: &str, is_fault: bool) -> Result<Rule> {
    let qualifier = if is_fault { "fault" } else { "inject" };
    let invalid = || format!("invalid {qualifier} argument '{text}'");
    let mut parts = text.split(':').filter(|part| !part.is_empty());
    let mut rule = Rule {
        counts_apart: true,
        ..Rule::for_calls(Selection::from_strace(parts.next().unwrap_or_default())?)
    };
    for part in parts {
        let (key, value) = part.split_once('=').with_context(invalid)?;
        match key {
            _ if is_fault && !matches!(key, "error" | "when") => bail!(invalid()),
            "syscall" | "poke_enter" | "poke_exit" => {
                bail!("rtrace does not support {key}= in -e inject")
            }
            _ => set(&mut rule, key, value).with_context(invalid)?,
        }
    }
    if is_fault {
        rule.result.get_or_insert(-i64::from(libc::ENOSYS));
    }
    let has_delay = rule.delay.or(rule.exit_delay).is_some();
    if rule.result.is_none() && rule.signal.is_none() && !has_delay {
        bail!(invalid());
    }
    Ok(rule)
}

fn set(rule: &mut Rule, key: &str, value: &str) -> Option<()> {
    let is_repeated = match key {
        "error" => rule.result.replace(-i64::from(errno(value)?)).is_some(),
        "retval" => rule.result.replace(return_value(value)?).is_some(),
        "signal" => rule.signal.replace(strace_signal(value)?).is_some(),
        "delay_enter" => rule.delay.replace(duration(value)?).is_some(),
        "delay_exit" => rule.exit_delay.replace(duration(value)?).is_some(),
        "when" => {
            rule.when = occurrences(value).ok()?;
            false
        }
        _ => return None,
    };
    (!is_repeated).then_some(())
}

fn errno(text: &str) -> Option<u16> {
    let number = text.parse().ok().or_else(|| errno_by_name(text));
    number.filter(|number| (1..=4095).contains(number))
}

/// A number as C writes it.
fn return_value(text: &str) -> Option<i64> {
    let (digits, radix) = match text.strip_prefix("0x") {
        Some(hex) => (hex, 16),
        None if text.starts_with('0') => (text, 8),
        None => (text, 10),
    };
    let number = i128::from_str_radix(digits, radix).ok()?;
    let fits = (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&number);
    fits.then_some(number as i64)
}
