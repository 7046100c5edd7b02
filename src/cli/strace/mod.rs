//! The second front end: strace 7.2's command line, with strace's messages.

mod config;
mod getopt;
mod inject;
mod settings;
mod table;
mod values;

use std::ffi::OsString;
use std::fmt::Write;

use anyhow::Result;

use super::{Action, Config};
use crate::notice::{notice, program_name};
use getopt::Getopt;
use settings::Settings;
use table::{Meaning, OPTIONS, Takes};

/// The exit status for every failure of the tracer itself.
pub const FAILURE: u8 = 1;

/// If these words ask for this front end: the name that its messages start with, and its arguments.
pub fn invocation(words: &[OsString]) -> Option<(String, &[OsString])> {
    match words {
        [name, rest @ ..] if name.as_encoded_bytes().ends_with(b"strace") => {
            let rest = rest.strip_prefix(&["--strace".into()]).unwrap_or(rest);
            Some((name.to_string_lossy().into_owned(), rest))
        }
        [_, flag, rest @ ..] if flag == "--strace" => Some(("strace".into(), rest)),
        _ => None,
    }
}

pub fn parse(arguments: &[OsString]) -> Result<Config> {
    let print = |text: String| Config {
        action: Action::Print(text.into_bytes()),
        verbose: false,
    };
    let (mut getopt, mut settings) = (Getopt::new(arguments), Settings::default());
    while let Some(given) = getopt.next_option()? {
        match given.spec.meaning {
            Meaning::Help => return Ok(print(help())),
            Meaning::Version => return Ok(print(version())),
            _ => settings.apply(&given)?,
        }
    }
    Ok(Config {
        action: Action::Trace(Box::new(config::live(settings, getopt.words)?)),
        verbose: false,
    })
}

/// A mistake after which strace points to its help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

/// Prints an error of [`parse`].
pub fn complain(error: &anyhow::Error) {
    use std::io::Write;
    notice(format_args!("{error:#}"));
    if error.is::<Usage>() {
        let advice = format!("Try '{} -h' for more information.\n", program_name());
        // With standard error gone there is nobody left to tell.
        let _ = std::io::stderr().write_all(advice.as_bytes());
    }
}

/// Programs read the first line to learn which options they may pass.
fn version() -> String {
    let own = env!("CARGO_PKG_VERSION");
    format!("strace -- version 7.2\nThis is rtrace {own}, which takes the options of strace 7.2.\n")
}

fn help() -> String {
    let mut text = String::from(
        "Usage: strace [OPTION]... PROG [ARG]...\n   or: strace [OPTION]... -p PID\n\n\
         This is rtrace, which takes the options of strace 7.2. It uses BPF where it can, and\n\
         ptrace otherwise. RTRACE_BACKEND=bpf or RTRACE_BACKEND=ptrace chooses one.\n\n",
    );
    let (refused, working): (Vec<_>, Vec<_>) = OPTIONS
        .iter()
        .partition(|spec| spec.meaning == Meaning::Refused);
    for spec in working {
        let value = match spec.takes {
            Takes::Nothing => String::new(),
            Takes::Value(name) => format!(" {name}"),
            Takes::ValueIfLong(name) => format!("[={name}]"),
        };
        let names = spec.names().join(", ");
        // Writing to a string cannot fail.
        let _ = writeln!(text, "  {names}{value}\n        {}", spec.help);
    }
    text += "\nThese options of strace are refused:\n";
    for spec in refused {
        let _ = writeln!(text, "  {}", spec.names().join(", "));
    }
    text
}
