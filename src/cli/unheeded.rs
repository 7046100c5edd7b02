//! Finds a flag that would silently do nothing, for the actions that heed only a few.

use std::ffi::OsString;

use anyhow::Result;
use clap::CommandFactory;
use clap::parser::ValueSource;

use super::flags::Flags;

/// The name of a flag in `words` that is none of the `heeded` fields of [`Flags`], or `a command`.
pub(super) fn unheeded_flag(words: &[OsString], heeded: &[&str]) -> Result<Option<String>> {
    let mut command = Flags::command();
    let given = command.try_get_matches_from_mut(words)?;
    let flag = command.get_arguments().find(|flag| {
        let id = flag.get_id().as_str();
        given.value_source(id) == Some(ValueSource::CommandLine) && !heeded.contains(&id)
    });
    Ok(flag.map(|flag| match (flag.get_long(), flag.get_short()) {
        (Some(long), _) => format!("--{long}"),
        (None, Some(short)) => format!("-{short}"),
        (None, None) => "a command".into(),
    }))
}
