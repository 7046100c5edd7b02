//! Turns a table of a manifest into names and values.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::thread;

use anyhow::{Context, Result, bail};

use crate::abi::{self, Abi};
use crate::c_text::{self, Item};
use crate::compiler::Compiler;
use crate::manifest::{Table, Word};

pub type Entries = Vec<(u64, String)>;
/// A table's entries under each ABI, in the order of [`abi::ALL`].
pub type ByAbi = [Entries; abi::ALL.len()];

/// Computes each table for each ABI. A name that an ABI lacks is left out of that ABI's entries.
pub fn evaluate(tables: &[Table], compiler: &Compiler) -> Result<Vec<ByAbi>> {
    let mut all = vec![ByAbi::default(); tables.len()];
    thread::scope(|scope| {
        let threads = abi::ALL.map(|abi| scope.spawn(|| evaluate_on(abi, tables, compiler)));
        for (index, thread) in threads.into_iter().enumerate() {
            let computed = thread.join().expect("the thread does not panic")?;
            for (by_abi, entries) in all.iter_mut().zip(computed) {
                by_abi[index] = entries;
            }
        }
        Ok(all)
    })
}

/// Fails if a word of the table has selected nothing under any ABI.
pub fn check_words(table: &Table, entries: &ByAbi) -> Result<()> {
    for word in &table.words {
        let (Word::Constant { name: glob, .. } | Word::Glob(glob) | Word::Ioctls(glob)) = word
        else {
            continue;
        };
        if !(entries.iter().flatten()).any(|(_, name)| matches(glob, name)) {
            bail!("nothing matches {glob} in table {}", table.name);
        }
    }
    Ok(())
}

/// Tables with the same headers share their runs of clang, which take nearly all the time.
fn evaluate_on(abi: &Abi, tables: &[Table], compiler: &Compiler) -> Result<Vec<Entries>> {
    let mut groups: BTreeMap<String, Vec<(usize, &Table)>> = BTreeMap::new();
    for (index, table) in tables.iter().enumerate() {
        if table.abis.contains(&abi) {
            let group = groups.entry(prelude(table, compiler)?).or_default();
            group.push((index, table));
        }
    }
    let mut all = vec![Entries::new(); tables.len()];
    for (prelude, group) in groups {
        let place = || format!("table {} under {}", group[0].1.name, abi.name);
        let mut words = group.iter().flat_map(|(_, table)| &table.words);
        let preprocessed = if words.any(|word| matches!(word, Word::Glob(_) | Word::Ioctls(_))) {
            compiler.preprocess(abi, &prelude).with_context(place)?
        } else {
            String::new()
        };
        let declarations = Declarations::of(&preprocessed);
        let (mut names, mut expressions) = (Vec::new(), Vec::new());
        for (index, table) in &group {
            for (name, expression) in declarations.select(&table.words) {
                names.push((*index, name));
                expressions.push(expression);
            }
        }
        let values = compiler.evaluate(abi, &prelude, &expressions);
        for ((index, name), value) in names.into_iter().zip(values.with_context(place)?) {
            all[index].extend(value.map(|value| (value, name.to_owned())));
        }
    }
    Ok(all)
}

/// The C that declares a table's names. An internal file would need a configured kernel to
/// compile, so only its macros are taken, and the enums that the table draws on.
fn prelude(table: &Table, compiler: &Compiler) -> Result<String> {
    let mut source = String::new();
    for header in &table.headers {
        source += &format!("#include <{header}>\n");
    }
    let wanted = |constant: &&str| {
        table.words.iter().any(|word| match word {
            Word::Constant { expression, .. } => expression == constant,
            Word::Glob(glob) => matches(glob, constant),
            Word::Ioctls(_) | Word::Exclude(_) => false,
        })
    };
    for path in &table.internal {
        for (item, text) in c_text::items(&compiler.kernel_file(path)?) {
            match item {
                Item::Macro { .. } => source += &format!("{text}\n"),
                Item::Enum { constants } if constants.iter().any(wanted) => {
                    source += &format!("{text};\n");
                }
                Item::Enum { .. } => {}
            }
        }
    }
    Ok(source)
}

#[derive(Default)]
struct Declarations<'a> {
    /// The constants, in the order of their definition.
    names: Vec<&'a str>,
    macro_bodies: HashMap<&'a str, &'a str>,
}

impl<'a> Declarations<'a> {
    fn of(preprocessed: &'a str) -> Self {
        let mut all = Self::default();
        for (item, _) in c_text::items(preprocessed) {
            match item {
                Item::Enum { constants } => all.names.extend(constants),
                Item::Macro {
                    name,
                    takes_arguments,
                    body,
                } => {
                    all.macro_bodies.insert(name, body);
                    if !takes_arguments && !body.is_empty() {
                        all.names.push(name);
                    }
                }
            }
        }
        all
    }

    /// Each name that the words select, once, with the expression of its value.
    fn select(&self, words: &'a [Word]) -> Vec<(&'a str, &'a str)> {
        let excluded = |name: &str| {
            (words.iter()).any(|word| matches!(word, Word::Exclude(glob) if matches(glob, name)))
        };
        let mut selected = Vec::new();
        for word in words {
            match word {
                Word::Constant { name, expression } => selected.push((&**name, &**expression)),
                Word::Glob(glob) | Word::Ioctls(glob) => {
                    let any_kind = matches!(word, Word::Glob(_));
                    let found = (self.names.iter().copied())
                        .filter(|name| matches(glob, name) && !excluded(name))
                        .filter(|name| any_kind || is_ioctl(name, &self.macro_bodies));
                    selected.extend(found.map(|name| (name, name)));
                }
                Word::Exclude(_) => {}
            }
        }
        let mut seen = HashSet::new();
        selected.retain(|(name, _)| seen.insert(*name));
        selected
    }
}

/// Whether a macro is a call of `_IOC`, through any wrappers. A mere alias is not.
fn is_ioctl<'a>(mut name: &'a str, bodies: &HashMap<&str, &'a str>) -> bool {
    const MAX_WRAPPERS: usize = 8;
    for _ in 0..MAX_WRAPPERS {
        let call = bodies.get(name).map(|body| body.trim_start_matches('('));
        match call.and_then(|call| call.split_once('(')) {
            Some(("_IOC", _)) => return true,
            Some((callee, _)) => name = callee.trim(),
            None => break,
        }
    }
    false
}

fn matches(glob: &str, name: &str) -> bool {
    let Some((head, rest)) = glob.split_once('*') else {
        return glob == name;
    };
    name.strip_prefix(head)
        .is_some_and(|tail| (0..=tail.len()).any(|skip| matches(rest, &tail[skip..])))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::manifest;

    fn entries(lines: &str) -> Result<String> {
        Ok(entries_by_abi(lines)?[0].clone())
    }

    fn entries_by_abi(lines: &str) -> Result<[String; 4]> {
        let linux = tempfile::tempdir()?;
        fs::create_dir_all(linux.path().join("include/uapi/asm-generic"))?;
        fs::write(
            linux.path().join("include/uapi/x.h"),
            "#define X_TOP (1 << 31)
             enum { X_A = 4, X_B, X_MAX };
             #define X_WIDE (1ULL << 63)
             #define _IOC(n, t) (n + sizeof(t))
             #define WRAP(n) _IOC(n, long)
             #define Y_GET WRAP(0x100)
             #define Y_ALIAS Y_GET
             #define Y_FLAG 1
             #ifdef __arm__
             #define Y_ARM 2
             #endif",
        )?;
        fs::write(
            linux.path().join("private.h"),
            "#include <missing.h>\nenum { OTHER = UNDEFINED };\nenum { P_A = 7 };\n#define P_B (P_A + 1)",
        )?;
        let tables = manifest::parse(&format!("[T]\nheaders: x.h\n{lines}"))?;
        let by_abi = evaluate(&tables, &Compiler::new(linux.path())?)?.remove(0);
        check_words(&tables[0], &by_abi)?;
        let word = |(value, name): &(u64, String)| format!("{name}={value:#x}");
        Ok(by_abi.map(|entries| Vec::from_iter(entries.iter().map(word)).join(" ")))
    }

    #[test]
    fn globs_keep_the_order_of_definition_after_names_listed_first() {
        assert_eq!(
            entries("X_B X_* !*_MAX X_NEW=X_B*2").unwrap(),
            "X_B=0x5 X_TOP=0x80000000 X_A=0x4 X_WIDE=0x8000000000000000 X_NEW=0xa"
        );
    }

    #[test]
    fn ioctls_are_sized_for_the_abi() {
        assert_eq!(
            entries_by_abi("ioctl:Y_*").unwrap(),
            ["Y_GET=0x108", "Y_GET=0x104", "Y_GET=0x108", "Y_GET=0x104"]
        );
    }

    #[test]
    fn an_abi_has_only_its_own_names() {
        assert_eq!(
            entries_by_abi("abis: i386 arm\nY_ARM Y_FLAG").unwrap(),
            ["", "Y_FLAG=0x1", "", "Y_ARM=0x2 Y_FLAG=0x1"]
        );
    }

    #[test]
    fn internal_files_need_not_compile() {
        assert_eq!(
            entries("internal: private.h\nP_*").unwrap(),
            "P_A=0x7 P_B=0x8"
        );
    }

    #[test]
    fn a_name_that_is_not_there_is_an_error() {
        assert_eq!(
            entries("Z_*").unwrap_err().to_string(),
            "nothing matches Z_* in table T"
        );
        assert!(
            entries("X_TYPO")
                .unwrap_err()
                .to_string()
                .contains("X_TYPO")
        );
    }
}
