//! From the command line to one validated [`Config`].

mod config;
mod flags;
mod values;

use std::ffi::OsString;

use anyhow::{Result, anyhow};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

pub use config::{Action, Config, Live};
use flags::Flags;

const STRSIZE_HINT: &str =
    "-s asks for a summary and takes no number; to see more of each buffer, use --strsize N";

/// Every error is a usage error.
pub fn parse(words: &[OsString]) -> Result<Config> {
    match Flags::try_parse_from(words) {
        Ok(flags) => Config::try_from(flags),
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
        Err(_)
            if words.iter().any(|word| {
                word.to_str()
                    .and_then(|word| word.strip_prefix("-s"))
                    .is_some_and(is_number)
            }) =>
        {
            Err(anyhow!(STRSIZE_HINT))
        }
        Err(error) => Err(anyhow!(one_line(&error))),
    }
}

fn is_number(word: &str) -> bool {
    word.parse::<u64>().is_ok()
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

fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let mut text = Vec::new();
    clap_complete::generate(shell, &mut Flags::command(), "rtrace", &mut text);
    text
}

fn man_page() -> Result<Vec<u8>> {
    let mut text = Vec::new();
    clap_mangen::Man::new(Flags::command()).render(&mut text)?;
    Ok(text)
}
