//! rtrace's own words to the user, on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

static PROGRAM_NAME: OnceLock<String> = OnceLock::new();

/// Makes every message start with `name`, in place of `rtrace`.
pub fn speak_as(name: String) {
    PROGRAM_NAME.get_or_init(|| name);
}

pub fn program_name() -> &'static str {
    PROGRAM_NAME.get().map_or("rtrace", String::as_str)
}

/// Prints `rtrace: MESSAGE` as one line.
pub fn notice(message: impl Display) {
    // With standard error gone there is nobody left to tell.
    let _ = io::stderr().write_all(notice_line(message).as_bytes());
}

/// The line that [`notice`] prints. It may quote a target, so control characters are escaped.
pub fn notice_line(message: impl Display) -> String {
    let mut line = format!("{}: ", program_name());
    for c in message.to_string().chars() {
        if c.is_control() {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line + "\n"
}
