//! The command line of a process that was found running, which it may have rewritten.

use rtrace_beauty::call::Exec;

/// `first_argc` is the number of arguments that the program began with, or 0 if that is not known,
/// as in older recordings.
///
/// A title is padded with NULs to the end of the arguments that it replaced. Those are no empty
/// arguments, and the sign of it is that the words no longer come to the first number.
pub fn found_running(mut argv: &[u8], first_argc: u32) -> Exec {
    let words = |argv: &[u8]| argv.iter().filter(|&&byte| byte == 0).count() as u32;
    if first_argc != 0 && words(argv) != first_argc {
        while argv.ends_with(&[0, 0]) {
            argv = &argv[..argv.len() - 1];
        }
    }
    Exec {
        argv: argv.to_vec(),
        argc: words(argv),
        ..Exec::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_words_are_dropped_only_where_they_are_known_to_be_padding() {
        for (first_argc, expected) in [(2, &b"a\0"[..]), (3, b"a\0\0\0"), (0, b"a\0\0\0")] {
            assert_eq!(found_running(b"a\0\0\0", first_argc).argv, expected);
        }
    }
}
