//! From an offset in a code object's bytecode to a line, in each of CPython's three table formats.

/// `None` for an instruction that has no line, or that lies past the end of a cut table.
pub(super) fn line_at(minor: u8, table: &Table, offset: i32) -> Option<u32> {
    let change = match u32::try_from(offset) {
        // The frame has not run its first instruction.
        Err(_) => 0,
        Ok(offset) => match minor {
            ..=9 => by_starts(table, offset)?,
            10 => by_lengths(&table.bytes, offset)?,
            _ => by_locations(&table.bytes, offset)?,
        },
    };
    i64::from(table.first_line)
        .checked_add(change)?
        .try_into()
        .ok()
}

pub(super) struct Table {
    pub first_line: i32,
    pub bytes: Vec<u8>,
    pub is_whole: bool,
}

/// 3.9: pairs of the distance to the next line's first instruction and the change of line.
fn by_starts(table: &Table, offset: u32) -> Option<i64> {
    let (mut start, mut change) = (0, 0);
    for &[distance, step] in table.bytes.as_chunks().0 {
        start += u32::from(distance);
        if start > offset {
            return Some(change);
        }
        change += i64::from(step as i8);
    }
    table.is_whole.then_some(change)
}

/// 3.10: pairs of the length of a run of instructions and its change of line.
fn by_lengths(table: &[u8], offset: u32) -> Option<i64> {
    let (mut end, mut change) = (0, 0);
    for &[length, step] in table.as_chunks().0 {
        let step = Some(step as i8).filter(|&step| step != i8::MIN);
        end += u32::from(length);
        change += i64::from(step.unwrap_or(0));
        if end > offset {
            return step.and(Some(change));
        }
    }
    None
}

/// 3.11 and later: an entry starts with the only byte that has its top bit set, `1 kkkk nnn`,
/// which gives its kind and covers nnn + 1 two-byte units.
fn by_locations(table: &[u8], offset: u32) -> Option<i64> {
    // The three kinds from `SAME_LINE` on move ahead by 0, 1 and 2 lines.
    const SAME_LINE: u8 = 10;
    const TWO_LINES_ON: u8 = 12;
    const NO_COLUMNS: u8 = 13;
    const LONG_FORM: u8 = 14;
    const NO_LOCATION: u8 = 15;
    let (mut end, mut change) = (0, 0_i64);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let kind = entry[0] >> 3 & 15;
        end += 2 * (u32::from(entry[0] & 7) + 1);
        change += match kind {
            SAME_LINE..=TWO_LINES_ON => i64::from(kind - SAME_LINE),
            NO_COLUMNS | LONG_FORM => signed_varint(&entry[1..])?,
            _ => 0,
        };
        if end > offset {
            return (kind != NO_LOCATION).then_some(change);
        }
    }
    None
}

/// Six bits a byte, lowest first, with bit 6 for "more"; the value's lowest bit is its sign.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let value = bytes[..=last]
        .iter()
        .rev()
        .fold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    Some(if value & 1 == 0 {
        value >> 1
    } else {
        -(value >> 1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(minor: u8, bytes: &[u8], is_whole: bool) -> [Option<u32>; 5] {
        let table = Table {
            first_line: 200,
            bytes: bytes.to_vec(),
            is_whole,
        };
        [-2, 0, 2, 4, 6].map(|offset| line_at(minor, &table, offset))
    }

    #[test]
    fn the_last_line_of_3_9_is_known_only_from_a_whole_table() {
        let table = [0, 1, 2, 127, 0, 3, 2, 0xfe];
        assert_eq!(lines(9, &table, true), [200, 201, 331, 329, 329].map(Some));
        assert_eq!(
            lines(9, &table, false),
            [Some(200), Some(201), Some(331), None, None]
        );
    }

    #[test]
    fn an_instruction_of_3_10_may_have_no_line() {
        let table = [2, 1, 2, 0x80, 0, 127, 2, 0xff];
        assert_eq!(
            lines(10, &table, true),
            [Some(200), Some(201), None, Some(327), None]
        );
    }

    #[test]
    fn locations_move_by_long_and_negative_steps() {
        // Two lines on with columns; no location; 100 lines back (201 = 9 + 3 * 64) for two units.
        let table = [0xe0, 4, 9, 0xf8, 0xe9, 0x49, 3];
        assert_eq!(
            lines(11, &table, true),
            [Some(200), Some(202), None, Some(102), Some(102)]
        );
        assert_eq!(lines(11, &table[..6], false)[3], None);
    }
}
