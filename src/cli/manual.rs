//! The man page and the shells' completions.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;

use super::flags::{EXAMPLES, Flags};

const SYNOPSIS: &str = r".SH SYNOPSIS
\fBrtrace\fR [\fIFLAGS\fR] \fICMD\fR [\fIARG\fR]...
.br
\fBrtrace\fR [\fIFLAGS\fR] \fB\-p\fR \fIPID\fR | \fB\-t\fR \fITID\fR | \fB\-a\fR | \fB\-u\fR \fIUSER\fR | \fB\-G\fR \fICGROUP\fR | \fB\-i\fR \fIFILE\fR
.SH DESCRIPTION
Prints each syscall as it returns, with its arguments decoded: to standard error if there is a
command, and else to standard output. Tracing needs Linux 6.1 or later, and root or CAP_BPF and
CAP_PERFMON. The target is never held back; any calls that are lost are counted.
";

const ENDING: &str = r".SH EXIT STATUS
That of the command, or 128+N if signal N killed it; 0 with no command. 2 is a usage error, 125 a
failure of rtrace itself, 126 a command that cannot run, and 127 one that was not found.
.SH ENVIRONMENT
.TP
.B NO_COLOR
Turns colour off, unless under \fB\-\-color always\fR.
.TP
.B RTRACE_ATTACHMENT
The default of \fB\-\-attachment\fR.
.TP
.B TMPDIR
Where unread trace data waits; by default /var/tmp.
.SH SEE ALSO
\fBstrace\fR(1), \fBperf\-trace\fR(1), and the pages under /usr/share/doc/rtrace/docs or docs/ in the source.
";

pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let mut text = Vec::new();
    clap_complete::generate(shell, &mut Flags::command(), "rtrace", &mut text);
    text
}

/// It has the flags that `--help` has no room for.
pub fn man_page() -> Result<Vec<u8>> {
    let man =
        clap_mangen::Man::new(Flags::command().mut_args(|flag| flag.hide(false).hide_env(true)));
    let mut text = Vec::new();
    man.render_title(&mut text)?;
    man.render_name_section(&mut text)?;
    text.extend(SYNOPSIS.bytes());
    man.render_options_section(&mut text)?;
    writeln!(text, ".SH EXAMPLES")?;
    for (command, question) in EXAMPLES
        .lines()
        .filter_map(|line| line.trim().split_once("  "))
    {
        let command = command.replace('-', r"\-").replace('\'', r"\(aq");
        writeln!(text, ".TP\n\\fB{command}\\fR\n{}", question.trim())?;
    }
    text.extend(ENDING.bytes());
    Ok(text)
}
