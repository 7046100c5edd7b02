//! Turns a table of a manifest into names and values.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use crate::c_text::{self, Item};
use crate::compiler::Compiler;
use crate::manifest::{Table, Word};

pub type Entries = Vec<(u64, String)>;

pub fn evaluate(table: &Table, compiler: &Compiler) -> Result<Entries> {
    let prelude = prelude(table, compiler)?;
    let has_globs =
        (table.words.iter()).any(|word| matches!(word, Word::Glob(_) | Word::Ioctls(_)));
    let preprocessed = if has_globs {
        compiler.preprocess(table.abi, &prelude)?
    } else {
        String::new()
    };
    let (names, expressions): (Vec<_>, Vec<_>) = select(&table.words, &preprocessed)?
        .into_iter()
        .map(|(name, expression)| (name.to_owned(), expression))
        .unzip();
    let values = compiler.evaluate(table.abi, &prelude, &expressions)?;
    Ok(values.into_iter().zip(names).collect())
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

/// Each name that the words select, once, with the expression of its value.
fn select<'a>(words: &'a [Word], preprocessed: &'a str) -> Result<Vec<(&'a str, &'a str)>> {
    let mut declared = Vec::new();
    let mut bodies = HashMap::new();
    for (item, _) in c_text::items(preprocessed) {
        match item {
            Item::Enum { constants } => declared.extend(constants),
            Item::Macro {
                name,
                takes_arguments,
                body,
            } => {
                bodies.insert(name, body);
                if !takes_arguments && !body.is_empty() {
                    declared.push(name);
                }
            }
        }
    }
    let excluded = |name: &str| {
        (words.iter()).any(|word| matches!(word, Word::Exclude(glob) if matches(glob, name)))
    };

    let mut selected = Vec::new();
    for word in words {
        match word {
            Word::Constant { name, expression } => selected.push((&**name, &**expression)),
            Word::Glob(glob) | Word::Ioctls(glob) => {
                let before = selected.len();
                let found = (declared.iter().copied())
                    .filter(|name| matches(glob, name) && !excluded(name))
                    .filter(|name| matches!(word, Word::Glob(_)) || is_ioctl(name, &bodies));
                selected.extend(found.map(|name| (name, name)));
                ensure!(selected.len() > before, "nothing matches {glob}");
            }
            Word::Exclude(_) => {}
        }
    }
    let mut seen = HashSet::new();
    selected.retain(|(name, _)| seen.insert(*name));
    Ok(selected)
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
             #define Y_FLAG 1",
        )?;
        fs::write(
            linux.path().join("private.h"),
            "#include <missing.h>\nenum { OTHER = UNDEFINED };\nenum { P_A = 7 };\n#define P_B (P_A + 1)",
        )?;
        let tables = manifest::parse(&format!("[T]\nheaders: x.h\n{lines}"))?;
        let entries = evaluate(&tables[0], &Compiler::new(linux.path())?)?;
        let words = entries
            .iter()
            .map(|(value, name)| format!("{name}={value:#x}"));
        Ok(words.collect::<Vec<_>>().join(" "))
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
        assert_eq!(entries("ioctl:Y_*").unwrap(), "Y_GET=0x108");
        assert_eq!(entries("abi: i386\nioctl:Y_*").unwrap(), "Y_GET=0x104");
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
            "nothing matches Z_*"
        );
        assert!(
            entries("X_TYPO")
                .unwrap_err()
                .to_string()
                .contains("X_TYPO")
        );
    }
}
