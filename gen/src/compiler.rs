//! Runs clang against the headers of an unconfigured, unbuilt kernel tree.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, TempDir};

use crate::abi::Abi;
use crate::c_text;

/// Stands in for the annotations that `make headers_install` would have removed.
const ANNOTATIONS: &str = "#define __EXPORTED_HEADERS__
#define __user
#define __force
#define __iomem
#define __attribute_const__
#define __packed __attribute__((packed))
";

/// After this, the expressions stand one on each line, and clang's errors count those lines.
const BEFORE_VALUES: &str =
    "#define VALUE(e) sizeof(e) > 4 ? (unsigned long long)(e) : (unsigned)(e)
#line 1 \"values\"
";

pub struct Compiler {
    /// Without a tree, only the installed headers are seen.
    tree: Option<Tree>,
}

struct Tree {
    linux: PathBuf,
    /// Holds the headers that a kernel build would generate.
    scratch: TempDir,
}

impl Compiler {
    #[cfg(test)]
    pub const WITHOUT_TREE: Self = Self { tree: None };

    pub fn new(linux: &Path) -> Result<Self> {
        let scratch = TempDir::new()?;
        let root = scratch.path();
        fs::create_dir(root.join("linux"))?;
        fs::write(root.join("linux/compiler.h"), "")?;
        fs::write(root.join("linux/compiler_types.h"), "")?;
        fs::create_dir(root.join("asm"))?;
        fs::write(root.join("asm/unistd_64.h"), "")?;
        for entry in fs::read_dir(linux.join("include/uapi/asm-generic"))? {
            let name = entry?.file_name();
            let wrapper = format!("#include <asm-generic/{}>\n", name.display());
            fs::write(root.join("asm").join(name), wrapper)?;
        }
        let linux = linux.to_owned();
        Ok(Self {
            tree: Some(Tree { linux, scratch }),
        })
    }

    /// A file of the kernel's tree, without its comments.
    pub fn kernel_file(&self, path: &str) -> Result<String> {
        let tree = self.tree.as_ref().context("no kernel tree")?;
        Ok(c_text::strip(&c_text::read(&tree.linux.join(path))?))
    }

    /// The preprocessed source, with macro definitions kept in place.
    pub fn preprocess(&self, abi: &Abi, source: &str) -> Result<String> {
        standard_output(self.run(abi, source, &["-E", "-dD", "-P"])?)
    }

    /// The values of constant expressions, with `None` for each that does not compile under this
    /// ABI. A value of a 32-bit type is zero-extended.
    pub fn evaluate(
        &self,
        abi: &Abi,
        prelude: &str,
        expressions: &[&str],
    ) -> Result<Vec<Option<u64>>> {
        let compile = |left_out: &HashSet<usize>| {
            let mut source = format!("{prelude}\n{BEFORE_VALUES}");
            for (line, expression) in (1..).zip(expressions) {
                let expression = if left_out.contains(&line) {
                    "0"
                } else {
                    expression
                };
                source += &format!("unsigned long long value_{line} = VALUE({expression});\n");
            }
            self.run(abi, &source, &["-S", "-emit-llvm"])
        };
        let mut output = compile(&HashSet::new())?;
        let failed = failed_lines(&output);
        if !failed.is_empty() {
            output = compile(&failed)?;
        }
        let listing = standard_output(output)?;
        let values = (1..)
            .zip(listing.lines().filter(|line| line.starts_with("@value_")))
            .map(|(line, text)| {
                let value = parse_global(text).with_context(|| format!("not a number: {text}"))?;
                Ok((!failed.contains(&line)).then_some(value))
            })
            .collect::<Result<Vec<_>>>()?;
        ensure!(values.len() == expressions.len(), "clang left out values");
        Ok(values)
    }

    fn run(&self, abi: &Abi, source: &str, mode: &[&str]) -> Result<Output> {
        let mut input = NamedTempFile::with_suffix(".c")?;
        write!(input, "{ANNOTATIONS}{source}")?;
        let mut clang = Command::new("clang");
        clang
            .args(["-w", "-ferror-limit=0", "-fmacro-backtrace-limit=1"])
            .args(["-fno-spell-checking", "-D_GNU_SOURCE", "-o", "-"])
            .args(["-target", abi.clang_target]);
        if let Some(Tree { linux, scratch }) = &self.tree {
            let own = linux.join(format!("arch/{}/include/uapi", abi.header_arch));
            for folder in [&own, &linux.join("include/uapi"), scratch.path()] {
                clang.arg("-I").arg(folder);
            }
        }
        // The machine's own headers must never stand in for another ABI's.
        let installed = Path::new("/usr").join(abi.clang_target).join("include");
        ensure!(
            installed.join("stdlib.h").exists(),
            "{} lacks the C library's headers for {}; install {}",
            installed.display(),
            abi.name,
            abi.headers_package
        );
        clang.args(["-nostdlibinc", "-idirafter"]).arg(installed);
        let output = clang.args(mode).arg(input.path()).output();
        output.context("cannot run clang")
    }
}

fn standard_output(output: Output) -> Result<String> {
    ensure!(
        output.status.success(),
        "clang failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Reads `values:7:36: error: use of undeclared identifier`.
fn failed_lines(output: &Output) -> HashSet<usize> {
    let line_number = |error: &str| {
        error
            .strip_prefix("values:")?
            .split_once(':')?
            .0
            .parse()
            .ok()
    };
    let errors = String::from_utf8_lossy(&output.stderr);
    errors.lines().filter_map(line_number).collect()
}

/// Reads `@value_0 = dso_local global i64 -5, align 8`.
fn parse_global(line: &str) -> Option<u64> {
    let (number, _) = line.split_once(" i64 ")?.1.split_once(',')?;
    number.parse().ok().map(i64::cast_unsigned)
}
