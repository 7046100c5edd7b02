//! The `SYSCALL_DEFINE`s of a kernel tree: argument names and types by entry point.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use crate::abi::Abi;
use crate::c_text;

const FOLDERS: &str = "block drivers/char drivers/pci fs io_uring ipc kernel mm net security";
/// Files that replace others in kernels that rtrace does not run on.
const SKIPPED: [&str; 3] = ["nommu.c", "posix-stubs.c", "process_32.c"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    pub name: String,
    pub c_type: String,
}

struct Definition {
    /// The folder under `arch/` that holds it, if any.
    arch: Option<&'static str>,
    /// The last conditional directive before it.
    guard: String,
    arguments: String,
}

#[derive(Default)]
pub struct Definitions(HashMap<String, Vec<Definition>>);

impl Definitions {
    pub fn scan(linux: &Path) -> Result<Self> {
        let mut all = Self::default();
        for folder in FOLDERS.split(' ') {
            all.scan_folder(&linux.join(folder), None)?;
        }
        for arch in ["x86", "arm64"] {
            all.scan_folder(&linux.join("arch").join(arch).join("kernel"), Some(arch))?;
        }
        Ok(all)
    }

    fn scan_folder(&mut self, folder: &Path, arch: Option<&'static str>) -> Result<()> {
        let listing = fs::read_dir(folder);
        for entry in listing.with_context(|| format!("cannot list {}", folder.display()))? {
            let path = entry?.path();
            if path.is_dir() {
                self.scan_folder(&path, arch)?;
            } else if path.extension().is_some_and(|extension| extension == "c")
                && !SKIPPED.iter().any(|name| path.ends_with(name))
            {
                let source = c_text::read(&path)?;
                if source.contains("SYSCALL_DEFINE") || source.contains("SYSCALL32_DEFINE") {
                    self.add(&source, arch);
                }
            }
        }
        Ok(())
    }

    pub fn add(&mut self, source: &str, arch: Option<&'static str>) {
        static DEFINE: LazyLock<Regex> = LazyLock::new(|| {
            c_text::regex(
                r"(?m)^(#\s*(?:if|el).*)|^(COMPAT_SYSCALL|SYSCALL32|SYSCALL)_DEFINE\d\((\w+)((?:[^()]|\([^()]*\))*)\)",
            )
        });
        let mut guard = String::new();
        for found in DEFINE.captures_iter(&c_text::strip(source)) {
            if let Some(directive) = found.get(1) {
                guard = directive.as_str().to_owned();
                continue;
            }
            let compat = if &found[2] == "SYSCALL" {
                ""
            } else {
                "compat_"
            };
            let entry_point = format!("{compat}{}", &found[3]);
            self.0.entry(entry_point).or_default().push(Definition {
                arch,
                guard: guard.clone(),
                arguments: found[4].to_owned(),
            });
        }
    }

    pub fn params(&self, entry_point: &str, abi: &Abi) -> Result<Vec<Param>> {
        let mut candidates: Vec<_> = (self.0.get(entry_point).into_iter().flatten())
            .filter(|definition| definition.arch.is_none_or(|arch| arch == abi.arch))
            .collect();
        let enabled = |definition: &&Definition| {
            let mut words = definition.guard.split([' ', '\t', '(', ')']);
            words.any(|word| abi.options.contains(&word))
        };
        if candidates.len() > 1 && candidates.iter().any(enabled) {
            candidates.retain(|found| enabled(found) && !found.guard.starts_with("#else"));
        } else if candidates.len() > 1 {
            candidates.retain(|found| found.guard.starts_with("#else"));
        }
        match candidates[..] {
            [only] => parse_params(&only.arguments),
            _ => bail!("{} definitions apply to {}", candidates.len(), abi.name),
        }
    }
}

/// Parses `, int, fd, const char __user *, buf`.
fn parse_params(arguments: &str) -> Result<Vec<Param>> {
    static SPLIT_U64: LazyLock<Regex> =
        LazyLock::new(|| c_text::regex(r"(?:SC_ARG64|arg_u32p)\((\w+)\)"));
    let arguments = SPLIT_U64.replace_all(arguments, "u32, ${1}_lo, u32, ${1}_hi");
    let words: Vec<_> = arguments.split(',').skip(1).collect();
    let (pairs, odd) = words.as_chunks();
    ensure!(odd.is_empty(), "cannot parse ({arguments})");
    let param = |[c_type, name]: &[&str; 2]| Param {
        name: name.trim().to_owned(),
        c_type: tidy(c_type),
    };
    Ok(pairs.iter().map(param).collect())
}

fn tidy(c_type: &str) -> String {
    let spaced = c_type.replace('*', " * ");
    let words: Vec<_> = (spaced.split_whitespace())
        .filter(|word| *word != "__user")
        .collect();
    words.join(" ").replace("* ", "*")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi;

    #[test]
    fn each_abi_gets_its_own_variant() {
        let mut definitions = Definitions::default();
        definitions.add(
            "#ifdef CONFIG_CLONE_BACKWARDS
SYSCALL_DEFINE1(clone, const char __user *const __user *, backwards)
#elif defined(CONFIG_CLONE_BACKWARDS2)
SYSCALL_DEFINE1(clone, int, other)
#else
SYSCALL_DEFINE1(clone, /* why */ void __user*,
\tplain)
#endif
SYSCALL32_DEFINE2(mark, SC_ARG64(mask))",
            None,
        );
        let [x86_64, i386, aarch64, _] = abi::ALL;
        let params = |name, abi| -> Vec<String> {
            let params = definitions.params(name, abi).unwrap().into_iter();
            params
                .map(|p| format!("{}: {}", p.name, p.c_type))
                .collect()
        };
        assert_eq!(params("clone", x86_64), ["plain: void *"]);
        assert_eq!(params("clone", aarch64), ["backwards: const char *const *"]);
        assert_eq!(
            params("compat_mark", i386),
            ["mask_lo: u32", "mask_hi: u32"]
        );
        assert!(definitions.params("absent", x86_64).is_err());
    }
}
