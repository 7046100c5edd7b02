//! What `--diff` is asked to do.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::flags::Flags;
use super::overwrite;
use super::unheeded::unheeded_flag;
use crate::output::Destination;
use crate::report::Format;
use crate::report::diff::PrintOptions;

const COMPANIONS: [&str; 6] = ["diff", "output", "format", "json", "color", "verbose"];
const LINES_ON_A_TERMINAL: usize = 20;

pub struct Diff {
    pub inputs: [PathBuf; 2],
    pub destination: Destination,
    pub print: PrintOptions,
}

/// Any other flag would silently do nothing.
pub fn check_companions(words: &[OsString]) -> Result<()> {
    if let Some(name) = unheeded_flag(words, &COMPANIONS)? {
        bail!("--diff compares two whole recordings, so {name} has no effect");
    }
    Ok(())
}

pub fn of(flags: &Flags, inputs: [&PathBuf; 2]) -> Result<Diff> {
    ensure!(
        inputs.iter().any(|&path| path != "-"),
        "only one of the recordings can come from standard input"
    );
    let json = match flags.output.format {
        None | Some(Format::Perf) => flags.output.json,
        Some(Format::Json) => true,
        Some(_) => bail!("--diff comes as text or with --json, and in no other format"),
    };
    let destination = Destination::new(flags.output.output.as_deref(), false);
    for input in inputs {
        overwrite::check_replay(&destination, input)?;
    }
    let is_short = destination.is_terminal() && !json && !flags.other.verbose;
    let most_lines = if is_short {
        LINES_ON_A_TERMINAL
    } else {
        usize::MAX
    };
    Ok(Diff {
        inputs: inputs.map(PathBuf::clone),
        destination,
        print: PrintOptions { json, most_lines },
    })
}
