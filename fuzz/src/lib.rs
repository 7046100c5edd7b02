//! What every fuzz target requires of the output.

/// UTF-8 with no control character but the ends of lines, and valid JSON where that is promised.
pub fn assert_printable(lines: &[u8], is_json: bool) {
    for line in str::from_utf8(lines).unwrap().split_terminator('\n') {
        assert!(!line.contains(char::is_control), "{line:?}");
        if is_json && let Err(error) = serde_json::from_str::<serde_json::Value>(line) {
            panic!("{error}: {line}");
        }
    }
}
