//! The cases in `tests/golden`, found by their folders.

use std::path::PathBuf;
use std::{env, fs};

use crate::support::{compile, kernel_version, repository, runs_32_bit_programs};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Perf,
    Strace,
    Json,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::Strace => "strace",
            Self::Json => "json",
        }
    }
}

pub struct Case {
    pub name: String,
    directory: PathBuf,
    source: String,
}

impl Case {
    pub fn all() -> Vec<Self> {
        let mut cases: Vec<_> = fs::read_dir(repository().join("tests/golden"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|directory| directory.is_dir())
            .map(|directory| Self {
                name: directory.file_name().unwrap().to_str().unwrap().to_owned(),
                source: fs::read_to_string(directory.join("case.c"))
                    .unwrap_or_else(|error| panic!("{}/case.c: {error}", directory.display())),
                directory,
            })
            .collect();
        cases.sort_by(|a, b| a.name.cmp(&b.name));
        cases
    }

    /// Those that this machine can run, and whose name starts with a word of `RTRACE_CASES`.
    pub fn selected() -> Vec<Self> {
        let wanted = env::var("RTRACE_CASES").unwrap_or_default();
        let mut cases = Self::all();
        cases.retain(|case| wanted.split(' ').any(|word| case.name.starts_with(word)));
        assert!(!cases.is_empty(), "no case starts with '{wanted}'");
        cases.retain(Self::is_for_this_architecture);
        cases.retain(|case| !case.is_32_bit() || runs_32_bit_programs());
        cases.retain(|case| {
            case.directive("needs")
                .first()
                .is_none_or(|v| kernel_is_at_least(v))
        });
        cases
    }

    /// A case is for every architecture, unless it says `// only: x86_64` or `// only: aarch64`.
    pub fn is_for_this_architecture(&self) -> bool {
        let only = self.directive("only");
        let is_known = |name: &&str| ["x86_64", "aarch64"].contains(name);
        assert!(only.iter().all(is_known), "{}: {only:?}", self.name);
        assert!(
            !(self.is_32_bit() && only.is_empty()),
            "{} is a 32-bit case, so it needs the line '// only: x86_64' or '// only: aarch64'",
            self.name
        );
        only.is_empty() || only.contains(&env::consts::ARCH)
    }

    /// The words of the line `// NAME: …` in the source.
    pub fn directive(&self, name: &str) -> Vec<&str> {
        let prefix = format!("// {name}:");
        let line = self
            .source
            .lines()
            .find_map(|line| line.strip_prefix(&prefix));
        line.unwrap_or_default().split_whitespace().collect()
    }

    /// Whether every line has to equal strace's, even of syscalls that are only partly decoded.
    pub fn is_exact(&self) -> bool {
        self.source.lines().any(|line| line == "// exact")
    }

    pub fn is_32_bit(&self) -> bool {
        self.directive("cc").contains(&"-m32")
    }

    pub fn program(&self) -> PathBuf {
        let flags = [vec!["-Wall", "-Werror", "-pthread"], self.directive("cc")].concat();
        compile(&self.directory.join("case.c"), &flags)
    }

    pub fn expected_file(&self, format: Format) -> PathBuf {
        self.directory.join(format.name()).with_extension("txt")
    }
}

pub fn kernel_is_at_least(version: &str) -> bool {
    let numbers = version
        .split_once('.')
        .and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    kernel_version() >= numbers.unwrap_or_else(|| panic!("'{version}' is no kernel version"))
}
