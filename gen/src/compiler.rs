//! Runs clang against the headers of an unconfigured, unbuilt kernel tree.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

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

pub struct Compiler {
    linux: PathBuf,
    /// Holds the headers that a kernel build would generate.
    scratch: TempDir,
}

impl Compiler {
    pub fn new(linux: &Path) -> Result<Self> {
        let scratch = TempDir::new()?;
        let root = scratch.path();
        fs::create_dir(root.join("linux"))?;
        fs::write(root.join("linux/compiler.h"), "")?;
        fs::write(root.join("linux/compiler_types.h"), "")?;
        fs::create_dir(root.join("asm"))?;
        for entry in fs::read_dir(linux.join("include/uapi/asm-generic"))? {
            let name = entry?.file_name();
            let wrapper = format!("#include <asm-generic/{}>\n", name.display());
            fs::write(root.join("asm").join(name), wrapper)?;
        }
        Ok(Self {
            linux: linux.to_owned(),
            scratch,
        })
    }

    /// A file of the kernel's tree, without its comments.
    pub fn kernel_file(&self, path: &str) -> Result<String> {
        Ok(c_text::strip(&c_text::read(&self.linux.join(path))?))
    }

    /// The preprocessed source, with macro definitions kept in place.
    pub fn preprocess(&self, abi: &Abi, source: &str) -> Result<String> {
        self.run(abi, source, &["-E", "-dD", "-P"])
    }

    /// The values of constant expressions. One of a 32-bit type is zero-extended.
    pub fn evaluate(&self, abi: &Abi, prelude: &str, expressions: &[&str]) -> Result<Vec<u64>> {
        let mut source = format!(
            "{prelude}\n#define VALUE(e) sizeof(e) > 4 ? (unsigned long long)(e) : (unsigned)(e)\n"
        );
        for (index, expression) in expressions.iter().enumerate() {
            source += &format!("unsigned long long value_{index} = VALUE({expression});\n");
        }
        let listing = self.run(abi, &source, &["-S", "-emit-llvm"])?;
        let values = listing
            .lines()
            .filter(|line| line.starts_with("@value_"))
            .map(|line| parse_global(line).with_context(|| format!("not a number: {line}")))
            .collect::<Result<Vec<_>>>()?;
        ensure!(values.len() == expressions.len(), "clang left out values");
        Ok(values)
    }

    fn run(&self, abi: &Abi, source: &str, mode: &[&str]) -> Result<String> {
        let input = self.scratch.path().join("table.c");
        fs::write(&input, format!("{ANNOTATIONS}{source}"))?;
        let includes = [
            self.linux.join(format!("arch/{}/include/uapi", abi.arch)),
            self.linux.join("include/uapi"),
            self.scratch.path().to_owned(),
        ];
        let output = Command::new("clang")
            .args(["-w", "-ferror-limit=0", "-fmacro-backtrace-limit=1"])
            .args(["-D_GNU_SOURCE", "-target", abi.clang_target, "-o", "-"])
            .args(includes.iter().flat_map(|dir| [Path::new("-I"), dir]))
            .args(mode)
            .arg(input)
            .output()
            .context("cannot run clang")?;
        ensure!(
            output.status.success(),
            "clang failed:\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Reads `@value_0 = dso_local global i64 -5, align 8`.
fn parse_global(line: &str) -> Option<u64> {
    let (number, _) = line.split_once(" i64 ")?.1.split_once(',')?;
    number.parse().ok().map(i64::cast_unsigned)
}
