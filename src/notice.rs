//! rtrace's own words to the user, on standard error.

use std::fmt::Display;
use std::io::{self, Write};

/// Prints `rtrace: MESSAGE` as one line. It may quote a target, so control characters are escaped.
pub fn notice(message: impl Display) {
    let mut line = String::from("rtrace: ");
    for c in message.to_string().chars() {
        if c.is_control() {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line.push('\n');
    // With standard error gone there is nobody left to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}
