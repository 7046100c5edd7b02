//! A jitdump's debug records: an address and a count, then entries of an address, a line, a column
//! and a file's name.

use std::rc::Rc;

use crate::stacks::files::{split_at_nul, value_at};
use crate::stacks::frame::text;

const HEAD_SIZE: usize = 16;
const ENTRY_SIZE: usize = 16;

pub(super) struct Line {
    /// From the start of the function.
    pub offset: u64,
    pub number: u32,
    pub file: Rc<str>,
}

/// Sorted by offset; `None` unless the record is well formed to its end.
pub(super) fn parse(record: &[u8]) -> Option<Vec<Line>> {
    /// In place of a name: the same as in the entry before.
    const SAME_FILE: &[u8] = b"\xff";
    let mut last: Rc<str> = "".into();
    entries(record, 0, |bytes| {
        let (name, rest) = split_at_nul(bytes)?;
        if name != SAME_FILE && name != last.as_bytes() {
            last = text(str::from_utf8(name).ok()?);
        }
        Some((last.clone(), rest))
    })
}

/// V8's lines for the function called `name`, which begins in `file`.
pub(super) fn of_v8(record: &[u8], name: &[u8], file: &Rc<str>) -> Option<Vec<Line>> {
    /// V8 adds the size of an ELF header to each address, to suit the files that `perf inject` makes.
    const BIAS: u64 = 0x40;
    /// Node 20 writes a script's name after freeing it, and the allocator has by then reused its start.
    const OVERWRITTEN_PREFIX: usize = 16;

    // Code that is not optimised has offsets into its bytecode in place of addresses.
    let tier = name.splitn(2, |&byte| byte == b':').nth(1)?.first()?;
    b"*+".contains(tier).then_some(())?;
    let all_in_file = entries(record, BIAS, |bytes| {
        let (name, rest) = bytes.split_at_checked(file.len())?;
        (name.get(OVERWRITTEN_PREFIX..) == file.as_bytes().get(OVERWRITTEN_PREFIX..))
            .then_some((file.clone(), rest.strip_prefix(b"\0")?))
    });
    all_in_file.or_else(|| {
        let lines = parse(record).filter(|lines| {
            lines
                .iter()
                .all(|line| !line.file.contains(char::is_control))
        })?;
        lines
            .into_iter()
            .map(|line| {
                Some(Line {
                    offset: line.offset.checked_sub(BIAS)?,
                    ..line
                })
            })
            .collect()
    })
}

fn entries<'a>(
    record: &'a [u8],
    bias: u64,
    mut split_name: impl FnMut(&'a [u8]) -> Option<(Rc<str>, &'a [u8])>,
) -> Option<Vec<Line>> {
    let [start, count]: [u64; 2] = value_at(record, 0)?;
    let mut rest = &record[HEAD_SIZE..];
    let mut lines = Vec::new();
    for _ in 0..count {
        let (address, number): (u64, u32) = (value_at(rest, 0)?, value_at(rest, 8)?);
        let file;
        (file, rest) = split_name(rest.get(ENTRY_SIZE..)?)?;
        lines.push(Line {
            offset: address.checked_sub(start)?.checked_sub(bias)?,
            number,
            file,
        });
    }
    lines.sort_by_key(|line| line.offset);
    // Only padding may be left.
    (rest.len() < 8).then_some(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn v8_lines(function: &str, names: [&[u8]; 2]) -> Option<Vec<String>> {
        let mut record = bytemuck::cast_slice(&[0x1000_u64, 2]).to_vec();
        for (entry, name) in [[0x1040_u64, 3], [0x1060, 5]].iter().zip(names) {
            record.extend([bytemuck::cast_slice(entry), name, b"\0"].concat());
        }
        let lines = of_v8(
            &record,
            function.as_bytes(),
            &"/srv/application/main.js".into(),
        )?;
        Some(
            lines
                .iter()
                .map(|line| format!("{} {}:{}", line.offset, line.file, line.number))
                .collect(),
        )
    }

    #[test]
    fn a_name_that_v8_spoiled_is_restored_or_else_its_lines_are_dropped() {
        let spoiled = b"\xe3\x80\x03\0\0\0\0\0spoiled!/main.js";
        assert_eq!(
            v8_lines("JS:*f", [spoiled; 2]).unwrap(),
            [
                "0 /srv/application/main.js:3",
                "32 /srv/application/main.js:5"
            ]
        );
        assert_eq!(
            v8_lines("JS:*f", [b"node:fs", b"node:path"]).unwrap(),
            ["0 node:fs:3", "32 node:path:5"]
        );
        assert_eq!(v8_lines("JS:*f", [spoiled, b"node:fs"]), None);
    }

    #[test]
    fn baseline_code_has_no_usable_lines() {
        assert_eq!(v8_lines("JS:^f", [b"node:fs"; 2]), None);
    }
}
