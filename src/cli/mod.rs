//! From the command line to one validated [`Config`].

mod backend;
mod config;
mod diff;
mod excerpt;
mod flags;
mod inject;
mod kernel_events;
mod leaks;
mod manual;
mod overwrite;
mod perf_flags;
mod recordable;
mod report_options;
pub mod strace;
mod strace_hints;
mod targets;
mod unheeded;
mod values;
mod waits;
mod window;

use std::ffi::OsString;

use anyhow::{Result, anyhow};
use clap::Parser;
use clap::error::ErrorKind;

pub use config::{Action, AsStrace, Config, Live};
pub use diff::Diff;
pub use excerpt::LiveExcerpt;
use flags::Flags;
pub use waits::Waits;

/// Every error is a usage error.
pub fn parse(words: &[OsString]) -> Result<Config> {
    match Flags::try_parse_from(words) {
        Ok(flags) => {
            if !flags.report.diff.is_empty() {
                diff::check_companions(words)?;
            }
            if flags.report.waits {
                waits::check_flags(words)?;
            }
            Config::try_from(flags)
        }
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::DisplayHelp | ErrorKind::DisplayVersion
            ) =>
        {
            Ok(Config {
                action: Action::Print(error.to_string().into_bytes()),
                verbose: false,
            })
        }
        Err(error) => Err(anyhow!(
            strace_hints::hint(&error, words).unwrap_or_else(|| one_line(&error))
        )),
    }
}

fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let lines: Vec<&str> = lines
        .filter(|line| !line.is_empty() && !line.contains("as a value, use"))
        .collect();
    let message = lines.join(" ").replace(" tip:", ";");
    message
        .strip_prefix("error: ")
        .unwrap_or(&message)
        .to_owned()
}
