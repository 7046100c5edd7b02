//! Fitting the line of an event to a terminal's width.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::text::Append;

/// Asks how many columns the terminal has now. `None` if it does not say.
pub type TerminalWidth = fn() -> Option<usize>;

/// Where a task's name stands in the perf format, so that the times have their columns to themselves.
const INDENT: usize = 24;
/// Results of up to this width stay under each other.
const SHORT_RESULT: usize = 8;

/// Offsets in a buffer that ends with the text of one line.
pub struct Parts {
    pub line: usize,
    /// Of the event's name.
    pub name: usize,
    /// If it has a result: where the padding before that starts, and how many columns after the
    /// start of the name the result stands on a wide screen.
    pub result: Option<(usize, usize)>,
}

/// The places at which a line may break, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Joint {
    Argument,
    Member,
    Flag,
}

pub struct Screen {
    ask: TerminalWidth,
    width: Option<usize>,
}

impl Screen {
    pub fn new(ask: TerminalWidth) -> Screen {
        Screen { ask, width: ask() }
    }

    /// The window may have been resized.
    pub fn measure_again(&mut self) {
        self.width = (self.ask)();
    }

    /// Rewrites the line at the end of `out`, if it is too wide. A string is never broken.
    #[inline(never)]
    pub fn fit(&self, parts: Parts, out: &mut Vec<u8>) {
        let Some(width) = self.width.filter(|&it| columns(&out[parts.line..]) > it) else {
            return;
        };
        let text = out.split_off(parts.line);
        let name = parts.name - parts.line;
        let end = parts.result.map_or(text.len(), |(end, _)| end - parts.line);
        let mut rows = Rows {
            text: &text,
            joints: joints(&text[..end], name),
            width,
            indent: INDENT.min(width / 3),
            column: 0,
            out,
        };
        rows.place(0..end, &[Joint::Argument, Joint::Member, Joint::Flag]);
        if let Some((_, column)) = parts.result {
            let usual = columns(&text[..name]) + column;
            rows.place_result(text[end..].trim_ascii_start(), usual);
        }
    }
}

struct Rows<'a> {
    text: &'a [u8],
    /// By the offset at which the next row would begin.
    joints: Vec<(usize, Joint)>,
    width: usize,
    indent: usize,
    column: usize,
    out: &'a mut Vec<u8>,
}

impl Rows<'_> {
    fn start_row(&mut self) {
        self.out.text("\n").spaces(self.indent);
        self.column = self.indent;
    }

    /// Keeps a piece whole if any row has room for it. Otherwise breaks it at the first of `kinds`.
    fn place(&mut self, range: Range<usize>, kinds: &[Joint]) {
        let piece = &self.text[range.clone()];
        let unspaced = piece.strip_prefix(b" ").unwrap_or(piece);
        let fits_here = self.column + columns(piece) <= self.width;
        let fits_below = range.start > 0 && self.indent + columns(unspaced) <= self.width;
        if let ([kind, worse @ ..], false) = (kinds, fits_here || fits_below) {
            let first = self.joints.partition_point(|it| it.0 <= range.start);
            let inside = self.joints[first..]
                .iter()
                .take_while(|it| it.0 < range.end);
            let ends = Vec::from_iter(inside.filter(|it| it.1 == *kind).map(|it| it.0));
            let mut start = range.start;
            for end in ends.into_iter().chain([range.end]) {
                self.place(start..end, worse);
                start = end;
            }
            return;
        }
        let piece = if fits_here || range.start == 0 {
            piece
        } else {
            self.start_row();
            unspaced
        };
        self.out.extend_from_slice(piece);
        self.column += columns(piece);
    }

    fn place_result(&mut self, result: &[u8], usual: usize) {
        if self.column + 1 + columns(result) > self.width {
            self.start_row();
        } else {
            self.out.text(" ");
            self.column += 1;
        }
        let last = self.width.saturating_sub(columns(result).max(SHORT_RESULT));
        self.out.spaces(usual.min(last).saturating_sub(self.column));
        self.out.extend_from_slice(result);
    }
}

/// The joints from `start` on. Quotes inside a string are always escaped, so strings can be skipped.
fn joints(text: &[u8], start: usize) -> Vec<(usize, Joint)> {
    let (mut joints, mut bytes) = (Vec::new(), (start..).zip(&text[start..]));
    let (mut in_string, mut has_opened, mut depth) = (false, false, 0_usize);
    while let Some((offset, byte)) = bytes.next() {
        let rest = &text[offset + 1..];
        match (byte, rest) {
            (b'\\', _) => _ = bytes.next(),
            (0x1b, _) => _ = bytes.find(|(_, byte)| **byte == b'm'),
            (b'"', _) => in_string = !in_string,
            _ if in_string => {}
            (b'(', _) if !has_opened => {
                has_opened = true;
                joints.extend(starts_argument(rest).then_some((offset + 1, Joint::Argument)));
            }
            (b'{' | b'[', _) => depth += 1,
            (b'}' | b']', _) => depth = depth.saturating_sub(1),
            (b',', [b' ', ..]) if depth > 0 => joints.push((offset + 1, Joint::Member)),
            (b',', [b' ', next @ ..]) if starts_argument(next) => {
                joints.push((offset + 1, Joint::Argument))
            }
            (b'|', [b'A'..=b'Z' | b'0' | 0x1b, ..]) => joints.push((offset + 1, Joint::Flag)),
            _ => {}
        }
    }
    joints
}

/// Tells the comma before `name: ` from one in a path.
fn starts_argument(text: &[u8]) -> bool {
    let is_of_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let name = text.iter().take_while(is_of_name).count();
    name > 0 && text[name..].starts_with(b": ")
}

/// How much of a row `text` takes. Colour codes take none, and some characters take two columns.
pub fn columns(text: &[u8]) -> usize {
    let width = |text: &[u8]| String::from_utf8_lossy(text).width();
    let mut pieces = text.split(|&byte| byte == 0x1b);
    let first = pieces.next().map_or(0, width);
    let after_codes = pieces.filter_map(|piece| piece.splitn(2, |&byte| byte == b'm').nth(1));
    first + after_codes.map(width).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(width: usize, call: &str, result: &str) -> Vec<String> {
        let mut out = format!("before\na/7 {call:69}").into_bytes();
        let parts = Parts {
            line: 7,
            name: 11,
            result: Some((11 + call.len(), 70)),
        };
        out.text(" = ").text(result);
        let screen = Screen {
            width: Some(width),
            ask: || None,
        };
        screen.fit(parts, &mut out);
        let text = String::from_utf8(out).unwrap();
        text.lines().skip(1).map(str::to_owned).collect()
    }

    #[test]
    fn padding_gives_way_before_anything_breaks() {
        let close = |width, result| fitted(width, "close(fd: 3)", result);
        assert_eq!(close(77, "0"), [format!("{:74}= 0", "a/7 close(fd: 3)")]);
        assert_eq!(close(30, "0"), ["a/7 close(fd: 3)      = 0"]);
        assert_eq!(close(30, "-1 EBADF"), ["a/7 close(fd: 3)    = -1 EBADF"]);
        assert_eq!(close(27, "-1 EBADF"), ["a/7 close(fd: 3) = -1 EBADF"]);
        assert_eq!(
            close(26, "-1 EBADF"),
            ["a/7 close(fd: 3)", "                = -1 EBADF"]
        );
    }

    #[test]
    fn arguments_stay_whole_if_a_row_can_hold_them() {
        assert_eq!(
            fitted(36, "f(fd: 3, at: { .a: 1, .b: 2 }, len: 16)", "0"),
            [
                "a/7 f(fd: 3, at: { .a: 1, .b: 2 },",
                "            len: 16)        = 0"
            ]
        );
        assert_eq!(
            fitted(33, "f(fd: 3, at: { .a: 1, .b: 2 }, len: 16)", "0"),
            [
                "a/7 f(fd: 3,",
                "           at: { .a: 1, .b: 2 },",
                "           len: 16)      = 0"
            ]
        );
    }

    #[test]
    fn a_wider_argument_breaks_between_members_and_then_flags() {
        assert_eq!(
            fitted(27, "f(at: { .a: 1, .b: FIRST|SECOND|THIRD })", "0"),
            [
                "a/7 f(at: { .a: 1,",
                "         .b: FIRST|SECOND|",
                "         THIRD })  = 0"
            ]
        );
    }

    #[test]
    fn strings_and_paths_are_never_broken() {
        assert_eq!(
            fitted(21, r#"f(a: "x\", b: [y, z]|A", p: /one, two/three)"#, "0"),
            [
                "a/7 f(",
                r#"       a: "x\", b: [y, z]|A","#,
                "       p: /one, two/three)",
                "             = 0"
            ]
        );
    }

    #[test]
    fn width_is_what_the_screen_shows() {
        assert_eq!(columns("a\x1b[33m日本\x1b[39mé".as_bytes()), 6);
    }

    #[test]
    fn at_any_width_only_spaces_change() {
        let call = "\x1b[33mf\x1b[39m(a: [1, 2], b: \x1b[36mX\x1b[39m|Y, c: \"日本\")";
        let squeezed = |rows: Vec<String>| rows.concat().replace(' ', "");
        for width in 0..100 {
            let rows = fitted(width, call, "0");
            let fits = |row: &String| columns(row.as_bytes()) <= width;
            assert!(width < 15 || rows.iter().all(fits), "{rows:?}");
            assert_eq!(squeezed(rows), squeezed(fitted(200, call, "0")));
        }
    }
}
