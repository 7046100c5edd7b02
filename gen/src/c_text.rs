//! Finds names in C source. Values are always left to the compiler.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

pub fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Removes comments and joins continued lines.
pub fn strip(source: &str) -> String {
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"("(?:[^"\\\n]|\\.)*")|(?s:/\*.*?\*/)|//.*|\\\n"#));
    NOISE.replace_all(source, "$1").into_owned()
}

#[derive(Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Macro {
        name: &'a str,
        takes_arguments: bool,
        body: &'a str,
    },
    Enum {
        constants: Vec<&'a str>,
    },
}

/// The macros and enums of stripped source in order, each with its text. An enum's own macros
/// (`#define X X`) are part of it.
pub fn items(source: &str) -> impl Iterator<Item = (Item<'_>, &str)> {
    static ITEM: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?m-u)^[ \t]*#[ \t]*define[ \t]+(\w+)(\([\w, \t.]*\))?(?u:(.*))|\benum\s*\w*\s*\{(?u:([^}]*))\}",
        )
    });
    static CONSTANT: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?m)#.*|([A-Za-z_]\w*)(?:\s*=(?:\([^()]*\)|[^,#])*)?"));
    ITEM.captures_iter(source).map(|found| {
        let group = |index| found.get(index).map_or("", |group| group.as_str());
        let item = match group(1) {
            "" => Item::Enum {
                constants: CONSTANT
                    .captures_iter(group(4))
                    .filter_map(|constant| Some(constant.get(1)?.as_str()))
                    .collect(),
            },
            name => Item::Macro {
                name,
                takes_arguments: !group(2).is_empty(),
                body: group(3).trim(),
            },
        };
        (item, group(0))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_macros_and_enum_constants() {
        let source = strip(
            "#define A \\\n (1) /* #define NO 1 */\nenum e {\n B = F(1, X), // Y\n#define B B\n C\n};\n#define F(a, b) a",
        );
        let found: Vec<_> = items(&source).map(|(item, _)| item).collect();
        let define = |name, takes_arguments, body| Item::Macro {
            name,
            takes_arguments,
            body,
        };
        let constants = vec!["B", "C"];
        assert_eq!(
            found,
            [
                define("A", false, "(1)"),
                Item::Enum { constants },
                define("F", true, "a")
            ]
        );
    }
}
