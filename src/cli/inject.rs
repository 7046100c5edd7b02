//! The rules of `--inject`, such as `write:error=ENOSPC:path=/data/*.log:when=3+`.

use std::ffi::OsString;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rtrace_beauty::Class;
use rtrace_beauty::abi::Abi;

use super::values;
use crate::capture::ptrace::{Occurrences, Rule};
use crate::select::{Events, Patterns, Selection, unpadded};

const KEYS: [&str; 5] = ["error", "retval", "delay", "when", "path"];
const EXAMPLE: &str = "as in write:error=ENOSPC";
/// ERESTARTSYS and its kin, which the kernel never lets a program see.
const RESTART_CODES: std::ops::RangeInclusive<u16> = 512..=516;

pub fn rule(text: &str) -> Result<Rule> {
    parse(text).with_context(|| format!("bad --inject '{}'", unpadded(text)))
}

fn parse(text: &str) -> Result<Rule> {
    let (calls, settings) = text.split_once(':').unwrap_or((text, ""));
    let is_setting = split_setting(calls).is_some_and(|(key, _)| KEYS.contains(&&*key));
    ensure!(
        !is_setting && !unpadded(calls).is_empty(),
        "a rule starts with its syscalls, {EXAMPLE}"
    );
    let events = Events::parse_live(&[calls.to_owned()])?;
    ensure!(
        events.signals.is_none(),
        "a rule takes syscalls, and no signals"
    );
    ensure!(
        events.syscalls != Selection::NONE,
        "the rule selects no syscall"
    );

    let (mut result, mut delay, mut when) = (None, None, None);
    let mut paths: Vec<OsString> = Vec::new();
    for (key, value) in split_settings(settings)? {
        let value = unpadded(&value);
        ensure!(!value.is_empty(), "{key}= has no value");
        let in_setting = |cause| anyhow!("{key}={value}: {cause}");
        match &*key {
            "error" | "retval" => {
                let parse = if key == "error" { error } else { return_value };
                let before = result.replace(parse(value).map_err(in_setting)?);
                ensure!(
                    before.is_none(),
                    "a call has one result; give one error= or one retval="
                );
            }
            "delay" => {
                let before = delay.replace(values::duration(value).map_err(in_setting)?);
                ensure!(before.is_none(), "delay= is given twice");
            }
            "when" => {
                let before = when.replace(occurrences(value).map_err(in_setting)?);
                ensure!(
                    before.is_none(),
                    "when= is given twice; use a rule for each"
                );
            }
            "path" => paths.push(value.into()),
            "errno" => bail!("there is no errno=; use error="),
            "delay_enter" | "delay_exit" => {
                bail!("there is no {key}=; use delay=, which waits before the call")
            }
            _ => bail!("there is no {key}=; a rule takes error=, retval=, delay=, when= and path="),
        }
    }
    ensure!(
        result.is_some() || delay.is_some(),
        "a rule needs error=, retval= or delay=, {EXAMPLE}"
    );
    ensure!(
        paths.is_empty() || touches_files(&events.syscalls),
        "path= would never match, since none of these syscalls takes a path or a descriptor"
    );
    Ok(Rule {
        high_numbers: events.high_numbers,
        paths: Patterns::new(&paths)?,
        when: when.unwrap_or(Occurrences::ALL),
        result,
        delay,
        ..Rule::for_calls(events.syscalls)
    })
}

/// The key, in lower case, and the value of `key=value`.
fn split_setting(text: &str) -> Option<(String, &str)> {
    let (key, value) = text.split_once('=')?;
    let key = unpadded(key).to_lowercase();
    let is_word = !key.is_empty() && key.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    is_word.then_some((key, value))
}

/// A colon belongs to a path unless something like a setting follows it.
fn split_settings(text: &str) -> Result<Vec<(String, String)>> {
    let mut settings: Vec<(String, String)> = Vec::new();
    for part in text.trim_end().trim_end_matches(':').split(':') {
        let word = unpadded(part).to_lowercase();
        ensure!(!KEYS.contains(&&*word), "{word} needs = and a value");
        match (split_setting(part), settings.last_mut()) {
            (Some((key, value)), _) => settings.push((key, value.to_owned())),
            (None, Some((key, path))) if key == "path" => *path = format!("{path}:{part}"),
            (None, _) if word.is_empty() => {}
            (None, _) => bail!(
                "'{}' is not of the form KEY=VALUE, {EXAMPLE}",
                unpadded(part)
            ),
        }
    }
    Ok(settings)
}

fn error(text: &str) -> Result<i64, &'static str> {
    match values::joined(&[values::errnos(text)?])[..] {
        [errno] if RESTART_CODES.contains(&errno) => {
            Err("no program ever sees that code; use EINTR")
        }
        [errno] => Ok(-i64::from(errno)),
        _ => Err("give one error; for more, use a rule for each, with when="),
    }
}

fn return_value(text: &str) -> Result<i64, &'static str> {
    let text = text.to_lowercase();
    let (digits, radix) = text
        .strip_prefix("0x")
        .map_or((&*text, 10), |hex| (hex, 16));
    match i64::from_str_radix(digits, radix) {
        Ok(value @ 0..) => Ok(value),
        Ok(_) => Err("to make a call fail, use error= with a name such as EIO"),
        Err(_) => Err("give a whole number below 2^63"),
    }
}

/// Parses `FIRST[..LAST][+[STEP]]`.
pub(super) fn occurrences(text: &str) -> Result<Occurrences, &'static str> {
    let number = |text: &str| match text.trim().parse::<u64>() {
        Ok(0) => Err("calls are counted from 1, and a step is at least 1"),
        Ok(number) => Ok(number),
        Err(_) => Err("give FIRST[..LAST][+[STEP]], such as 3, 3+, 3..5 or 2+2"),
    };
    let (range, step) = text
        .split_once('+')
        .map_or((text, None), |(range, step)| (range, Some(step)));
    let (first, last) = match range.split_once("..") {
        Some((first, last)) => (number(first)?, number(last)?),
        None if step.is_some() => (number(range)?, u64::MAX),
        None => (number(range)?, number(range)?),
    };
    let step = step.filter(|step| !step.is_empty()).map_or(Ok(1), number)?;
    (first <= last)
        .then_some(Occurrences { first, last, step })
        .ok_or("the last comes before the first")
}

fn touches_files(calls: &Selection) -> bool {
    let mut syscalls = Abi::ALL.iter().flat_map(|&abi| calls.syscalls(abi));
    syscalls.any(|syscall| {
        [Class::File, Class::Desc, Class::Network]
            .into_iter()
            .any(|class| syscall.in_class(class))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn when_chooses_calls_by_their_count() {
        for (text, expected) in [
            ("3", &[3][..]),
            ("6+", &[6, 7, 8]),
            ("2+3", &[2, 5, 8]),
            ("3..5", &[3, 4, 5]),
            ("3..5+", &[3, 4, 5]),
            ("1 .. 6 + 2", &[1, 3, 5]),
        ] {
            let when = occurrences(text).unwrap();
            assert_eq!(
                Vec::from_iter((1..=8).filter(|&count| when.contains(count))),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn case_padding_and_order_change_nothing() {
        let parsed = |text| {
            let rule = rule(text).unwrap();
            (rule.calls, rule.result, rule.delay, rule.when)
        };
        let clean = parsed("read,write:error=EIO:delay=1.5s:when=2+");
        assert_eq!((clean.1, clean.2), (Some(-5), Some(1_500_000_000)));
        for text in [
            " READ, Write : Error = eio : DELAY = 1500 : when = 2+ :\r\n",
            "write read:when=2+1:delay=1500ms:error=-5",
        ] {
            assert_eq!(parsed(text), clean, "{text}");
        }
        assert_eq!(parsed("read:retval=0X10").1, Some(16));
    }

    #[test]
    fn a_path_may_hold_colons_and_be_repeated() {
        let rule = rule("read:path=/no/12:30::A.log:error=EIO:path=*.db").unwrap();
        let paths = rule.paths.unwrap();
        assert!(paths.matches(b"/no/12:30::A.log") && paths.matches(b"/a/b.db"));
        assert!(!paths.matches(b"/no/12"));
    }

    #[test]
    fn a_bad_rule_is_refused_with_its_cause() {
        for (text, cause) in [
            ("", "starts with its syscalls"),
            ("error=EIO", "starts with its syscalls"),
            ("wirte:error=EIO", "did you mean 'write'"),
            ("none:error=EIO", "selects no syscall"),
            ("signal=INT:error=EIO", "no signals"),
            ("write", "needs error=, retval= or delay="),
            ("write:when=2", "needs error=, retval= or delay="),
            ("write:EIO", "'EIO' is not of the form"),
            ("write:error=", "error= has no value"),
            ("write:error=ENOPE", "error=ENOPE: not an errno"),
            ("write:error=EIO,EPERM", "give one error"),
            ("write:error=ERESTARTSYS", "use EINTR"),
            ("write:error=EIO:retval=1", "one result"),
            ("write:retval=-1", "use error="),
            ("write:retval=x", "whole number"),
            ("write:delay=soon", "give a time"),
            ("write:delay_enter=1", "use delay="),
            ("write:error=EIO:when=0", "counted from 1"),
            ("write:error=EIO:when=1+0", "a step is at least 1"),
            ("write:error=EIO:when=5..3", "the last comes before"),
            ("write:error=EIO:when=3-5", "FIRST[..LAST]"),
            ("write:error=EIO:when=1:when=2", "given twice"),
            ("write:error=EIO:path=/a:wen=2", "there is no wen="),
            ("write:error=EIO:path=/a:when", "when needs ="),
            ("write:error=EIO:path=/no/[", "bad pattern"),
            ("getpid:retval=1:path=/a", "never match"),
        ] {
            let message = format!("{:#}", rule(text).unwrap_err());
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
