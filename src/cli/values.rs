//! Parsers for the values of flags.

use rtrace_beauty::errno_by_name;

use crate::capture::page_size;
use crate::why::MAX_SNAPSHOT_SIZE;

const LARGEST_RING: u64 = 1 << 30;

pub fn id(text: &str) -> Result<u32, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|id| (1..=i32::MAX as u32).contains(id))
        .ok_or("an id is a positive number")
}

#[derive(Clone, Debug)]
pub struct Ids(pub Vec<u32>);

/// Apart by commas, or by white space as pidof and pgrep print them.
pub fn ids(text: &str) -> Result<Ids, &'static str> {
    let words = text
        .split(',')
        .flat_map(|part| part.trim().split(char::is_whitespace));
    words.map(id).collect::<Result<_, _>>().map(Ids)
}

pub fn errno(text: &str) -> Result<u16, &'static str> {
    let text = text.trim();
    let errno = text
        .parse()
        .ok()
        .or_else(|| errno_by_name(&text.to_uppercase()));
    errno
        .filter(|errno| (1..=4095).contains(errno))
        .ok_or("not an errno; give a name such as ENOENT, or a number")
}

/// In nanoseconds.
pub fn milliseconds(text: &str) -> Result<u64, &'static str> {
    let number = text
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite() && *number >= 0.0);
    number
        .map(|number| (number * 1e6).round() as u64)
        .ok_or("give milliseconds, such as 100 or 0.5")
}

/// A number of `unit`s, or of what its suffix says.
fn size(text: &str, unit: u64) -> Result<u64, &'static str> {
    let (digits, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let unit = match suffix.to_uppercase().as_str() {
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
        assert_eq!(bytes("3k"), Ok(3072));
        assert_eq!(ring_size("100K"), Ok(128 << 10));
        assert_eq!(ring_size("16"), Ok(16 * page_size()));
        for bad in ["", "K", "1.5M", "-1", "99999999999999G", "0", "2G"] {
            assert!(ring_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn errnos_go_by_name_in_any_case_or_by_number() {
        assert_eq!([errno("enoent"), errno("2")], [Ok(2), Ok(2)]);
        assert!(errno("0").is_err() && errno("4096").is_err() && errno("ENOPE").is_err());
    }
}
