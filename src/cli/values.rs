//! Parsers for the values of flags. They take values as people type and paste them.

use std::ffi::OsStr;
use std::ops::RangeInclusive;

use clap::builder::{EnumValueParser, PossibleValue, TypedValueParser};
use rtrace_beauty::errno_by_name;

use crate::capture::bpf::page_size;
use crate::select::{is_separator, unpadded};
use crate::why::MAX_SNAPSHOT_SIZE;

const LARGEST_RING: u64 = 1 << 30;

/// Gives another parser its value in lower case, without padding.
#[derive(Clone)]
pub struct Tidy<P>(pub P);

impl<P: TypedValueParser> TypedValueParser for Tidy<P> {
    type Value = P::Value;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<P::Value, clap::Error> {
        let tidy = unpadded(&value.to_string_lossy()).to_lowercase();
        self.0.parse_ref(command, flag, tidy.as_ref())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        self.0.possible_values()
    }
}

pub fn choice<E: clap::ValueEnum + Clone + Send + Sync + 'static>() -> Tidy<EnumValueParser<E>> {
    Tidy(EnumValueParser::new())
}

pub fn user(text: &str) -> Result<String, &'static str> {
    Some(unpadded(text).to_owned())
        .filter(|name| !name.is_empty())
        .ok_or("give a user's name or number")
}

/// What one use of a flag listed.
#[derive(Clone, Debug)]
pub struct List<T>(Vec<T>);

/// All that the uses of a flag listed.
pub fn joined<T: Clone>(lists: &[List<T>]) -> Vec<T> {
    lists.iter().flat_map(|list| list.0.clone()).collect()
}

/// An empty list is an error: it usually comes of a `pgrep` that found nothing.
fn list<T>(text: &str, item: fn(&str) -> Result<T, &'static str>) -> Result<List<T>, &'static str> {
    let words = text.split(is_separator).filter(|word| !word.is_empty());
    let items: Vec<T> = words.map(item).collect::<Result<_, _>>()?;
    if items.is_empty() {
        Err("the list is empty")
    } else {
        Ok(List(items))
    }
}

pub fn ids(text: &str) -> Result<List<u32>, &'static str> {
    list(text, |word| {
        word.parse()
            .ok()
            .filter(|id| (1..=i32::MAX as u32).contains(id))
            .ok_or("an id is a positive number")
    })
}

pub fn cpus(text: &str) -> Result<List<RangeInclusive<u32>>, &'static str> {
    let closed_up: Vec<&str> = text.split('-').map(unpadded).collect();
    list(&closed_up.join("-"), |word| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let number = |text: &str| text.parse::<u16>().ok().map(u32::from);
        let range = number(first)
            .zip(number(last))
            .map(|(first, last)| first..=last);
        range
            .filter(|range| !range.is_empty())
            .ok_or("give CPUs as in 0,2-3")
    })
}

pub fn occurrences(text: &str) -> Result<List<u32>, &'static str> {
    list(text, |word| {
        word.parse()
            .ok()
            .filter(|&number| number > 0)
            .ok_or("failures are numbered from 1")
    })
}

pub fn errnos(text: &str) -> Result<List<u16>, &'static str> {
    list(text, |word| {
        // The kernel returns an error negated, and logs often show it so.
        let word = word.strip_prefix('-').unwrap_or(word);
        word.parse()
            .ok()
            .or_else(|| errno_by_name(word))
            .filter(|errno| (1..=4095).contains(errno))
            .ok_or("not an errno; give a name such as ENOENT, or a number")
    })
}

/// In nanoseconds. A bare number is of milliseconds.
pub fn duration(text: &str) -> Result<u64, &'static str> {
    // humantime reads `2M` as months, and wants a digit before a point.
    let mut text = unpadded(text).to_lowercase().replace('μ', "µ");
    if text.starts_with('.') {
        text.insert(0, '0');
    }
    let nanos = match text.parse::<f64>() {
        Ok(millis) => (millis.is_finite() && millis >= 0.0).then(|| (millis * 1e6).round() as u64),
        Err(_) => humantime::parse_duration(&text)
            .ok()
            .and_then(|duration| duration.as_nanos().try_into().ok()),
    };
    nanos.ok_or("give a time such as 250us, 1.5s or 2m; a bare number is of milliseconds")
}

/// A number of `unit`s, or of what its suffix says.
fn size(text: &str, unit: u64) -> Result<u64, &'static str> {
    let text = unpadded(text);
    let (digits, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let unit = match suffix.trim_start().to_uppercase().as_str() {
        "" => Some(unit),
        "B" => Some(1),
        "K" | "KB" | "KIB" => Some(1 << 10),
        "M" | "MB" | "MIB" => Some(1 << 20),
        "G" | "GB" | "GIB" => Some(1 << 30),
        _ => None,
    };
    let bytes = digits
        .parse::<u64>()
        .ok()
        .zip(unit)
        .and_then(|(number, unit)| number.checked_mul(unit));
    bytes.ok_or("give a whole number, with K, M or G if you like")
}

pub fn bytes(text: &str) -> Result<u64, &'static str> {
    size(text, 1)
}

pub fn ring_size(text: &str) -> Result<usize, &'static str> {
    match size(text, page_size() as u64)? {
        size @ 1..=LARGEST_RING => Ok((size as usize).next_power_of_two().max(page_size())),
        _ => Err("a ring takes from one page to 1G"),
    }
}

pub fn snapshot_size(text: &str) -> Result<u32, &'static str> {
    match bytes(text)? {
        size @ 1..65536 => Ok((size as u32).min(MAX_SNAPSHOT_SIZE)),
        _ => Err("a snapshot must be under 64K, and not empty"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_units_and_rings_round_up() {
        assert_eq!([bytes("3k"), bytes(" 3 KiB\r\n")], [Ok(3072); 2]);
        assert_eq!(ring_size("100K"), Ok(128 << 10));
        assert_eq!(ring_size("16"), Ok(16 * page_size()));
        for bad in ["", "K", "1.5M", "-1", "99999999999999G", "0", "2G"] {
            assert!(ring_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn errnos_go_by_name_in_any_case_or_by_number_with_or_without_a_sign() {
        let found = errnos("2,-2 ENOENT, -ENOENT\r\nenoent,").unwrap();
        assert_eq!(found.0, [2; 5]);
        for bad in ["0", "4096", "ENOPE", "--2", "-", ""] {
            assert!(errnos(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn ids_are_parted_by_commas_and_any_white_space() {
        let found = ids("\u{feff}  1, 22 ,3\r\n 4\t5,\n").unwrap();
        assert_eq!(found.0, [1, 22, 3, 4, 5]);
        for bad in ["", " ,\n", "0", "1,x", "-1", "2147483648"] {
            assert!(ids(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn durations_take_a_unit_or_are_milliseconds() {
        for (text, nanos) in [
            ("100", 100_000_000),
            (" 0.5\r\n", 500_000),
            ("7ns", 7),
            ("250us", 250_000),
            ("250µs", 250_000),
            ("250μs", 250_000),
            ("0.25 MS", 250_000),
            ("1.5s", 1_500_000_000),
            (".5s", 500_000_000),
            ("2m", 120_000_000_000),
            ("2M", 120_000_000_000),
            ("1m30s", 90_000_000_000),
        ] {
            assert_eq!(duration(text), Ok(nanos), "{text}");
        }
        for bad in ["", "s", "-1", "-1s", "1,5s", "inf", "nan", "5x", "999y"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
