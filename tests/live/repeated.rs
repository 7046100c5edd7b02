//! Calls on a descriptor that has been described already, which take the way of `short_steps.h`.

use crate::support::{shell, under_both};

fn trace_perl(flags: &str, program: &str) -> String {
    let rtrace = "RTRACE_ATTACHMENT=tracepoints rtrace";
    let script = format!("{rtrace} {flags} -o - perl -e '{program}' | sed \"s|$PWD||\"");
    shell(&script).success().stdout
}

/// What follows `name(` on each line that has it.
fn calls<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    let start = format!(" {name}(");
    let each = text.lines().filter_map(|line| line.split_once(&start));
    each.map(|(_, rest)| rest).collect()
}

under_both!(the_renaming_of_the_top_directory_shows_at_every_depth);
fn the_renaming_of_the_top_directory_shows_at_every_depth() {
    let text = trace_perl(
        "-e write",
        r#"for $depth (0..19) {
            mkdir $path = "old"; mkdir $path .= "/d" for 1..$depth;
            open F, ">$path/f"; syswrite F, "a"; syswrite F, "b";
            rename "old", "new$depth"; syswrite F, "c"; syswrite F, "d"; close F
        }"#,
    );
    let paths: Vec<_> = (calls(&text, "write").iter())
        .map(|call| call.split(['<', '>']).nth(1).unwrap())
        .collect();
    let expected: Vec<_> = (0..20)
        .flat_map(|depth| {
            let below = "/d".repeat(depth);
            let (old, new) = (format!("/old{below}/f"), format!("/new{depth}{below}/f"));
            [old.clone(), old, new.clone(), new]
        })
        .collect();
    assert_eq!(paths, expected);
}

under_both!(buffers_of_every_size_are_shown_up_to_the_limit);
fn buffers_of_every_size_are_shown_up_to_the_limit() {
    const SIZES: [usize; 10] = [1, 8, 31, 32, 33, 400, 4095, 4096, 4097, 9000];
    let program = format!(
        r#"open F, "+>f"; syswrite F, "first";
        for $size (@{{{SIZES:?}}}) {{
            $data = substr "0123456789$size" x 900, 0, $size;
            sysseek F, 0, 0; syswrite F, $data; sysseek F, 0, 0; sysread F, $back, $size
        }}"#
    );
    for limit in [32, 4096, 8192] {
        let text = trace_perl(&format!("-e read,write -P f --strsize {limit}"), &program);
        let expected = SIZES.map(|size| {
            let data = &format!("0123456789{size}").repeat(900)[..size.min(limit)];
            let cut = if size > limit { "..." } else { "" };
            format!(r#"fd: 3</f>, buf: "{data}"{cut}, count: {size}) = {size}"#)
        });
        let unpadded = |call: &&str| call.split_whitespace().collect::<Vec<_>>().join(" ");
        let shown = |name| calls(&text, name).iter().map(unpadded).collect::<Vec<_>>();
        assert_eq!(shown("write")[1..], expected);
        assert_eq!(shown("read"), expected);
    }
}

under_both!(every_call_in_a_chroot_goes_by_both_names, PtraceAsRoot);
fn every_call_in_a_chroot_goes_by_both_names() {
    let program =
        r#"mkdir "jail"; chroot "jail" or die; open F, ">/inside"; syswrite F, $_ for 1..3"#;
    for path in ["jail/inside", "/inside"] {
        let text = trace_perl(&format!("-e write -P {path}"), program);
        assert_eq!(calls(&text, "write").len(), 3, "{path}: {text}");
    }
}
