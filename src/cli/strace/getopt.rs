//! Splits a command line as glibc's `getopt_long` does, with the same messages. Options end at the
//! first word that is none.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;

use super::table::{OPTIONS, Spec, Takes};
use super::usage;

/// One use of an option.
pub struct Given<'a> {
    pub spec: &'static Spec,
    /// With its dashes, and in full if it was shortened.
    pub name: String,
    pub value: Option<&'a OsStr>,
}

impl Given<'_> {
    pub fn is_short(&self) -> bool {
        !self.name.starts_with("--")
    }
}

pub struct Getopt<'a> {
    /// Those that have not been begun.
    pub words: &'a [OsString],
    /// What is left of a word such as `-ffo`.
    letters: &'a [u8],
}

impl<'a> Getopt<'a> {
    pub fn new(words: &'a [OsString]) -> Getopt<'a> {
        let letters = &[];
        Getopt { words, letters }
    }

    pub fn next_option(&mut self) -> Result<Option<Given<'a>>> {
        if self.letters.is_empty() {
            let Some([b'-', rest @ ..]) = self.words.first().map(|word| word.as_bytes()) else {
                return Ok(None);
            };
            if rest.is_empty() {
                return Ok(None);
            }
            self.next_word();
            match rest {
                b"-" => return Ok(None),
                [b'-', long @ ..] => return self.long(long).map(Some),
                letters => self.letters = letters,
            }
        }
        self.short().map(Some)
    }

    fn next_word(&mut self) -> Option<&'a OsStr> {
        self.words.split_off_first().map(OsString::as_os_str)
    }

    fn short(&mut self) -> Result<Given<'a>> {
        let letter = self
            .letters
            .split_off_first()
            .map_or('-', |&byte| byte.into());
        let spec = OPTIONS.iter().find(|spec| spec.short == Some(letter));
        let spec = spec.ok_or_else(|| usage(format!("invalid option -- '{letter}'")))?;
        let value = match spec.takes {
            Takes::Value(_) if self.letters.is_empty() => {
                let missing = || usage(format!("option requires an argument -- '{letter}'"));
                Some(self.next_word().ok_or_else(missing)?)
            }
            Takes::Value(_) => Some(OsStr::from_bytes(std::mem::take(&mut self.letters))),
            Takes::Nothing | Takes::ValueIfLong(_) => None,
        };
        let name = format!("-{letter}");
        Ok(Given { spec, name, value })
    }

    fn long(&mut self, word: &'a [u8]) -> Result<Given<'a>> {
        let mut halves = word.splitn(2, |&byte| byte == b'=');
        let start = halves.next().unwrap_or_default();
        let (spec, name) = find_long(start, &String::from_utf8_lossy(word))?;
        let name = format!("--{name}");
        let value = match (spec.takes, halves.next().map(OsStr::from_bytes)) {
            (Takes::Nothing, Some(_)) => {
                return Err(usage(format!("option '{name}' doesn't allow an argument")));
            }
            (Takes::Value(_), None) => {
                let missing = || usage(format!("option '{name}' requires an argument"));
                Some(self.next_word().ok_or_else(missing)?)
            }
            (_, value) => value,
        };
        Ok(Given { spec, name, value })
    }
}

/// The option that is called `start`, or else the only one with a name that begins so.
fn find_long(start: &[u8], word: &str) -> Result<(&'static Spec, &'static str)> {
    let mut found: Vec<(&Spec, &str)> = OPTIONS
        .iter()
        .flat_map(|spec| spec.long.iter().map(move |&name| (spec, name)))
        .filter(|(_, name)| name.as_bytes().starts_with(start))
        .collect();
    if let Some(&exact) = found.iter().find(|(_, name)| name.len() == start.len()) {
        return Ok(exact);
    }
    let Some(&(first, first_name)) = found.first() else {
        return Err(usage(format!("unrecognized option '--{word}'")));
    };
    found.retain(|&(spec, name)| name == first_name || !std::ptr::eq(spec, first));
    if let [only] = found[..] {
        return Ok(only);
    }
    let names: String = found
        .iter()
        .map(|(_, name)| format!(" '--{name}'"))
        .collect();
    Err(usage(format!(
        "option '--{word}' is ambiguous; possibilities:{names}"
    )))
}
