//! What changes when the output is a terminal.

use crate::support::{Terminal, assert_line, under_both};

const SOCKET: &str = "perl -e 'socket(S, 2, 1, 0); pipe(R, W); listen(S, 7); close(R)'";

fn terminal_of(columns: usize) -> Terminal {
    let mut terminal = Terminal::open();
    terminal.run(&format!("stty rows 24 cols {columns}"));
    terminal
}

/// The rows that a command prints, without the echo of the command itself.
fn rows(terminal: &mut Terminal, command: &str) -> String {
    std::fs::write(terminal.path("script"), command).unwrap();
    let screen = terminal.run("sh script").replace('\r', "");
    screen.split_once('\n').unwrap().1.to_owned()
}

fn widest(text: &str) -> usize {
    text.lines().map(str::len).max().unwrap()
}

under_both!(lines_fit_and_name_sockets_only_on_a_terminal);
fn lines_fit_and_name_sockets_only_on_a_terminal() {
    let mut terminal = terminal_of(80);
    let mut trace = |flags: &str, end: &str| {
        let command = format!(r#""$RTRACE" {flags} -e listen,close,mmap {SOCKET} {end}"#);
        rows(&mut terminal, &command)
    };
    let fitted = trace("", "");
    assert!(widest(&fitted) <= 80, "{fitted}");
    assert!(fitted.contains("fd: 3<TCP:["), "{fitted}");
    assert!(!fitted.contains("pipe:["), "{fitted}");
    let continues = format!(",\n{:24}flags: PRIVATE", "");
    assert!(fitted.contains(&continues), "{fitted}");

    let piped = trace("", "2>&1 | cat");
    assert!(widest(&piped) > 100 && !piped.contains("TCP"), "{piped}");
    for flags in ["--strace", "--format strace"] {
        let text = trace(flags, "");
        assert!(widest(&text) > 80, "{text}");
        assert!(text.contains("listen(3, 7)"), "{text}");
    }
}

#[test]
fn a_summary_by_path_fits_and_keeps_its_paths() {
    let mut terminal = terminal_of(80);
    let command = r#""$RTRACE" --by path -P /dev/zero head -c 1234 /dev/zero >/dev/null"#;
    let fitted = rows(&mut terminal, command);
    assert!(widest(&fitted) <= 80, "{fitted}");
    assert_line(&fitted, "calls errors` +`total` .* `read written  path");
    assert_line(&fitted, "1234` +`0  /dev/zero");
    assert!(!fitted.contains("stddev"), "{fitted}");

    let piped = rows(&mut terminal, &format!("({command}) 2>&1 | cat"));
    assert!(widest(&piped) > 120 && piped.contains("stddev"), "{piped}");
}
