//! The manifests in `tables/`, whose format README.md describes.

use anyhow::{Context, Result, bail};

use crate::abi::{self, Abi};

#[derive(Debug)]
pub struct Table {
    pub name: String,
    /// The ABIs that have its headers.
    pub abis: Vec<&'static Abi>,
    pub headers: Vec<String>,
    /// Files of the kernel's tree that user space cannot include.
    pub internal: Vec<String>,
    pub prefix: String,
    pub words: Vec<Word>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Word {
    Constant {
        name: String,
        expression: String,
    },
    Glob(String),
    /// A glob that matches only macros built with `_IOC`.
    Ioctls(String),
    Exclude(String),
}

impl Word {
    fn parse(word: &str) -> Self {
        if let Some(glob) = word.strip_prefix('!') {
            return Self::Exclude(glob.to_owned());
        }
        if let Some(glob) = word.strip_prefix("ioctl:") {
            return Self::Ioctls(glob.to_owned());
        }
        let (name, expression) = word.split_once('=').unwrap_or((word, word));
        if name.contains('*') {
            return Self::Glob(word.to_owned());
        }
        Self::Constant {
            name: name.to_owned(),
            expression: expression.to_owned(),
        }
    }
}

impl Table {
    fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            abis: abi::ALL.into(),
            headers: Vec::new(),
            internal: Vec::new(),
            prefix: String::new(),
            words: Vec::new(),
        }
    }

    fn add_line(&mut self, line: &str) -> Result<()> {
        let Some((key, value)) = line.split_once(": ") else {
            self.words.extend(line.split_whitespace().map(Word::parse));
            return Ok(());
        };
        let value = value.trim();
        let words = value.split_whitespace().map(String::from);
        match key {
            "headers" => self.headers.extend(words),
            "internal" => self.internal.extend(words),
            "prefix" => self.prefix = value.to_owned(),
            "abis" => {
                let find = |name: String| {
                    let found = abi::ALL.into_iter().find(|abi| abi.name == name);
                    found.with_context(|| format!("no ABI '{name}'"))
                };
                self.abis = words.map(find).collect::<Result<_>>()?;
            }
            _ => bail!("no key '{key}'"),
        }
        Ok(())
    }
}

pub fn parse(text: &str) -> Result<Vec<Table>> {
    let mut tables: Vec<Table> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split_once('#').map_or(line, |(code, _)| code).trim();
        if let Some(name) = line
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            tables.push(Table::new(name));
        } else if !line.is_empty() {
            tables
                .last_mut()
                .context("expected [TABLE]")
                .and_then(|table| table.add_line(line))
                .with_context(|| format!("line {number}"))?;
        }
    }
    Ok(tables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_line_is_named() {
        let error = parse("# comment\n[A]\nheader: x.h").unwrap_err();
        assert_eq!(format!("{error:#}"), "line 3: no key 'header'");
        let error = parse("O_RDONLY").unwrap_err();
        assert_eq!(format!("{error:#}"), "line 1: expected [TABLE]");
    }
}
