//! Where CPython keeps what the walk reads, for each version of its 64-bit builds.

use std::ops::RangeInclusive;

use crate::stacks::files::value_at;

pub(super) const MINOR_VERSIONS: RangeInclusive<u8> = 9..=15;

/// From this version on, `_PyRuntime` starts with the interpreter's own account of its offsets.
const FIRST_SELF_DESCRIBED: u8 = 13;
const DEBUG_OFFSETS_COOKIE: &[u8] = b"xdebugpy";
const FREE_THREADED_POSITION: usize = 16;
pub(super) const DEBUG_OFFSETS_SIZE: u64 = 1024;

/// A version has no such field.
pub(super) const NO: u16 = u16::MAX;

/// Each row gives a field's offset in 3.9 to 3.15, then in the free-threaded builds of 3.13 to 3.15, and
/// then the position at which 3.13 to 3.15 state that offset in `_Py_DebugOffsets`.
macro_rules! layout {
    ($($field:ident: $offsets:expr, $free_threaded:expr, $positions:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub(in crate::stacks) struct Layout {
            $(pub $field: u16,)*
        }

        crate::capture::bpf::twins::same_layout!(Layout = python_layout { $($field),* });

        impl Layout {
            fn built_in(minor: u8, is_free_threaded: bool) -> Option<Self> {
                if is_free_threaded {
                    let column = usize::from(minor.checked_sub(FIRST_SELF_DESCRIBED)?);
                    return Some(Self { $($field: *$free_threaded.get(column)?,)* });
                }
                let column = usize::from(minor.checked_sub(*MINOR_VERSIONS.start())?);
                Some(Self { $($field: *$offsets.get(column)?,)* })
            }

            /// A patch release may move a field, so what the interpreter says of itself wins.
            fn corrected(mut self, column: usize, stated: impl Fn(u16) -> Option<u16>) -> Option<Self> {
                $(if $positions[column] != NO {
                    self.$field = stated($positions[column])?;
                })*
                Some(self)
            }

            #[cfg(test)]
            fn fields(&self) -> Vec<(&'static str, u16)> {
                vec![$((stringify!($field), self.$field),)*]
            }
        }
    };
}

layout! {
    runtime_interpreters: [32, 32, 40, 40, 632, 808, 936], [632, 808, 936], [40, 40, 40];
    interpreter_next: [0, 0, 0, 0, 7264, 7272, 7264], [7264, 7272, 7264], [64, 64, 64];
    interpreter_threads: [8, 8, 16, 72, 7344, 7344, 7336], [7344, 7344, 7336], [72, 72, 72];
    thread_next: [8, 8, 8, 8, 8, 8, 8], [8, 8, 8], [168, 192, 192];
    thread_id: [176, 176, 152, 136, 152, 152, 176], [152, 152, 176], [192, 216, 240];
    thread_frame: [24, 24, NO, NO, 72, 72, 72], [72, 72, 72], [184, 208, 208];
    thread_cframe: [NO, 48, 56, 56, NO, NO, NO], [NO, NO, NO], [NO, NO, NO];
    cframe_frame: [NO, NO, 8, 0, NO, NO, NO], [NO, NO, NO], [NO, NO, NO];
    cframe_previous: [NO, 8, 16, 8, NO, NO, NO], [NO, NO, NO], [NO, NO, NO];
    frame_previous: [24, 24, 48, 8, 8, 8, 8], [8, 8, 8], [232, 256, 320];
    frame_code: [32, 32, 32, 0, 0, 0, 0], [0, 0, 0], [240, 264, 328];
    frame_instruction: [104, 96, 56, 56, 56, 56, 56], [56, 56, 56], [248, 272, 336];
    frame_owner: [NO, NO, 69, 70, 70, 74, 74], [70, 78, 78], [264, 288, 352];
    frame_is_entry: [NO, NO, 68, NO, NO, NO, NO], [NO, NO, NO], [NO, NO, NO];
    code_name: [112, 112, 128, 128, 128, 128, 128], [144, 144, 144], [296, 336, 400];
    code_file: [104, 104, 112, 112, 112, 112, 112], [128, 128, 128], [280, 320, 384];
    code_lines: [120, 120, 136, 136, 136, 136, 136], [152, 152, 152], [304, 344, 408];
    code_first_line: [40, 40, 72, 68, 68, 68, 68], [84, 84, 84], [312, 352, 416];
    code_first_traceable: [NO, NO, 168, 176, 184, 192, 192], [200, 208, 208], [NO, NO, NO];
    code_bytecode: [NO, NO, 184, 192, 200, 208, 208], [216, 232, 232], [344, 384, 448];
    ascii_data: [48, 48, 48, 40, 40, 40, 40], [56, 56, 56], [NO, NO, NO];
    unicode_data: [72, 72, 72, 56, 56, 56, 56], [72, 72, 72], [NO, NO, NO];
    object_length: [16; 7], [32, 32, 32], [NO, NO, NO];
    string_width_bit: [2; 7], [2, 8, 8], [NO, NO, NO];
    frame_copy_index: [NO; 7], [NO, 72, 72], [NO, NO, NO];
    code_copies: [NO; 7], [NO, 224, 224], [NO, NO, NO];
}

impl Layout {
    /// The layout of Python 3.`minor`, whose `_PyRuntime` starts out as `runtime`; or why there is none.
    pub(super) fn of(minor: u8, runtime: &[u8]) -> Result<Self, &'static str> {
        const UNKNOWN: &str = "its layout is not the one known for its version";
        let layout = Self::built_in(minor, false).ok_or("only versions 3.9 to 3.15 are known")?;
        let Some(column) = minor.checked_sub(FIRST_SELF_DESCRIBED) else {
            return Ok(layout);
        };
        if !runtime.starts_with(DEBUG_OFFSETS_COOKIE) {
            return Err(UNKNOWN);
        }
        let is_free_threaded = value_at::<u64>(runtime, FREE_THREADED_POSITION) != Some(0);
        let layout = Self::built_in(minor, is_free_threaded).ok_or(UNKNOWN)?;
        let stated = |position: u16| value_at::<u64>(runtime, position.into())?.try_into().ok();
        let corrected = layout.corrected(column.into(), stated).ok_or(UNKNOWN)?;
        // These have not moved within a version. If they seem to, `_Py_DebugOffsets` itself has changed.
        let settled = |layout: Self| {
            (
                layout.frame_previous,
                layout.frame_code,
                layout.code_name,
                layout.code_bytecode,
            )
        };
        (settled(corrected) == settled(layout))
            .then_some(corrected)
            .ok_or(UNKNOWN)
    }

    /// An object's type is the last word of its header, and any length is the first word after it.
    pub(super) fn object_type(&self) -> u16 {
        self.object_length - 8
    }

    pub(super) fn type_name(&self) -> u16 {
        self.object_length + 8
    }

    /// The contents of a bytes object, and the state of a string, follow the length and the hash.
    pub(super) fn after_hash(&self) -> u16 {
        self.object_length + 16
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};
    use std::process::Command;

    use super::*;

    fn output(command: &mut Command) -> String {
        let output = command.output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    fn installed(name: &str) -> Option<PathBuf> {
        let all = std::env::var_os("RTRACE_PYTHONS").unwrap_or_default();
        let found = std::env::split_paths(&all).find(|path| path.ends_with(name));
        if found.is_none() {
            assert!(
                std::env::var_os("CI").is_none(),
                "{name} is missing from RTRACE_PYTHONS"
            );
            eprintln!("SKIPPED: {name} is missing from RTRACE_PYTHONS");
        }
        found
    }

    /// Both builds of a version have the same headers, apart from one definition.
    #[test]
    fn each_layout_is_that_of_its_versions_headers() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/stacks/python/layout_probe.c");
        let directory = tempfile::tempdir().unwrap();
        let probe = directory.path().join("probe");
        for minor in MINOR_VERSIONS {
            let name = format!("python3.{minor}");
            let Some(python) = installed(&name) else {
                continue;
            };
            let prefix = python.ancestors().nth(2).unwrap();
            for is_free_threaded in [false, true] {
                let Some(layout) = Layout::built_in(minor, is_free_threaded) else {
                    continue;
                };
                let mut cc = Command::new("cc");
                cc.args(is_free_threaded.then_some("-DPy_GIL_DISABLED"));
                cc.arg("-I").arg(prefix.join("include").join(&name));
                output(cc.arg(&source).arg("-o").arg(&probe));
                let fields = layout.fields().into_iter();
                let ours: String = fields
                    .filter(|&(_, offset)| offset != NO)
                    .map(|(field, offset)| format!("{field} {offset}\n"))
                    .collect();
                let theirs = output(&mut Command::new(&probe));
                assert_eq!(ours, theirs, "{name}, free-threaded: {is_free_threaded}");
            }
        }
    }

    #[test]
    fn each_layout_is_the_one_that_its_interpreter_states() {
        let script = "import ctypes as c; print(*bytes((c.c_char * 1024).in_dll(c.pythonapi, '_PyRuntime')))";
        for (minor, build) in [(13, ""), (14, ""), (15, ""), (13, "t"), (14, "t")] {
            let Some(python) = installed(&format!("python3.{minor}{build}")) else {
                continue;
            };
            let runtime = output(Command::new(&python).args(["-c", script]));
            let bytes = runtime.split_whitespace().map(|byte| byte.parse().unwrap());
            let mut runtime: Vec<u8> = bytes.collect();
            let expected = Layout::built_in(minor, build == "t").unwrap();
            assert_eq!(Layout::of(minor, &runtime), Ok(expected), "{python:?}");
            runtime[FREE_THREADED_POSITION] ^= 1;
            assert!(Layout::of(minor, &runtime).is_err(), "{python:?}");
        }
    }
}
