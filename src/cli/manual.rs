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
rtrace prints each syscall as it returns, with its arguments decoded. The trace goes to standard
error if there is a command, and otherwise to standard output.
.PP
rtrace uses BPF if it can. That needs Linux 6.1 or later, and root or CAP_BPF and CAP_PERFMON. BPF
never holds a target back. If calls are lost, rtrace says how many.
.PP
Otherwise rtrace traces a command with ptrace, which needs Linux 5.3 or later and no privilege.
ptrace stops the target at each call, so it is much slower, and \fB\-p\fR and \fB\-t\fR use it only
if you give \fB\-\-backend ptrace\fR. \fB\-\-inject\fR always uses it. It cannot do \fB\-a\fR,
\fB\-u\fR, \fB\-G\fR or \fB\-\-why\fR, and without root a setuid program loses its privilege.
\fB\-\-check\fR says which backend would run, and what is missing.
.PP
The filter of \fB\-\-seccomp\-bpf\fR cannot be removed. If a process that has it outlives rtrace, the
calls that the filter chose fail with ENOSYS.
";

const ENDING: &str = r".SH EXIT STATUS
rtrace exits with the status of the command, or with 128+N if signal N killed it. If the command
dies by SIGINT, so does rtrace. With no command, the status is 0.
.PP
The status is 2 for a usage error, 125 if rtrace itself failed, 126 if the command cannot be
executed, and 127 if it was not found.
.SH SIGNALS
A command gets each signal once, whether it was sent to rtrace or to the process group. With no
command, or once the command has ended, Ctrl\-C ends the trace, and a second Ctrl\-C ends rtrace
without waiting for the output.
.SH ENVIRONMENT
.TP
.B NO_COLOR
If this is set, there is no colour unless you give \fB\-\-color always\fR.
.TP
.B RTRACE_ATTACHMENT
This sets the default of \fB\-\-attachment\fR.
.TP
.B RTRACE_BACKEND
This sets the default of \fB\-\-backend\fR.
.TP
.B TMPDIR
Trace data that has not been printed yet waits in this directory. The default is /var/tmp.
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
