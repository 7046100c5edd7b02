//! Where CPython keeps what the walk reads, for each version (x86-64, with the GIL).

use std::ops::RangeInclusive;

use crate::stacks::files::value_at;

pub(super) const MINOR_VERSIONS: RangeInclusive<u8> = 9..=15;

/// From this version on, `_PyRuntime` starts with the interpreter's own account of its offsets.
const FIRST_SELF_DESCRIBED: u8 = 13;
const DEBUG_OFFSETS_COOKIE: &[u8] = b"xdebugpy";
const FREE_THREADED_POSITION: usize = 16;
pub(super) const DEBUG_OFFSETS_SIZE: u64 = 1024;

/// A version has no such field.
const NO: u16 = u16::MAX;

/// Each row gives a field's offset in 3.9 to 3.15, and then the position at which 3.13 to 3.15 state
/// that offset in `_Py_DebugOffsets`.
macro_rules! layout {
    ($($field:ident: $offsets:expr, $positions:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub(in crate::stacks) struct Layout {
            $(pub $field: u16,)*
        }

        crate::capture::bpf::twins::same_layout!(Layout = python_layout { $($field),* });

        impl Layout {
            fn built_in(minor: u8) -> Option<Self> {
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
    runtime_interpreters: [32, 32, 40, 40, 632, 808, 936], [40, 40, 40];
    interpreter_next: [0, 0, 0, 0, 7264, 7272, 7264], [64, 64, 64];
    interpreter_threads: [8, 8, 16, 72, 7344, 7344, 7336], [72, 72, 72];
    thread_next: [8, 8, 8, 8, 8, 8, 8], [168, 192, 192];
    thread_id: [176, 176, 152, 136, 152, 152, 176], [192, 216, 240];
    thread_frame: [24, 24, NO, NO, 72, 72, 72], [184, 208, 208];
    thread_cframe: [NO, 48, 56, 56, NO, NO, NO], [NO, NO, NO];
    cframe_frame: [NO, NO, 8, 0, NO, NO, NO], [NO, NO, NO];
    cframe_previous: [NO, 8, 16, 8, NO, NO, NO], [NO, NO, NO];
    frame_previous: [24, 24, 48, 8, 8, 8, 8], [232, 256, 320];
    frame_code: [32, 32, 32, 0, 0, 0, 0], [240, 264, 328];
    frame_instruction: [104, 96, 56, 56, 56, 56, 56], [248, 272, 336];
    frame_owner: [NO, NO, 69, 70, 70, 74, 74], [264, 288, 352];
    frame_is_entry: [NO, NO, 68, NO, NO, NO, NO], [NO, NO, NO];
    code_name: [112, 112, 128, 128, 128, 128, 128], [296, 336, 400];
    code_file: [104, 104, 112, 112, 112, 112, 112], [280, 320, 384];
    code_lines: [120, 120, 136, 136, 136, 136, 136], [304, 344, 408];
    code_first_line: [40, 40, 72, 68, 68, 68, 68], [312, 352, 416];
    code_first_traceable: [NO, NO, 168, 176, 184, 192, 192], [NO, NO, NO];
    code_bytecode: [NO, NO, 184, 192, 200, 208, 208], [344, 384, 448];
    ascii_data: [48, 48, 48, 40, 40, 40, 40], [NO, NO, NO];
    unicode_data: [72, 72, 72, 56, 56, 56, 56], [NO, NO, NO];
}

impl Layout {
    /// The layout of Python 3.`minor`, whose `_PyRuntime` starts out as `runtime`; or why there is none.
    pub(super) fn of(minor: u8, runtime: &[u8]) -> Result<Self, &'static str> {
        const UNKNOWN: &str = "its layout is not the one known for its version";
        let layout = Self::built_in(minor).ok_or("only versions 3.9 to 3.15 are known")?;
        let Some(column) = minor.checked_sub(FIRST_SELF_DESCRIBED) else {
            return Ok(layout);
        };
        if !runtime.starts_with(DEBUG_OFFSETS_COOKIE) {
            return Err(UNKNOWN);
        }
        if value_at::<u64>(runtime, FREE_THREADED_POSITION) != Some(0) {
            return Err("it is a free-threaded build");
        }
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
}

#[cfg(test)]
mod tests {
    use std::path::Path;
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

    #[test]
    fn each_layout_is_that_of_its_versions_headers() {
        let project = Path::new(env!("CARGO_MANIFEST_DIR"));
        let installed = std::env::var("RTRACE_PYTHONS").unwrap_or_default();
        let directory = tempfile::tempdir().unwrap();
        let probe = directory.path().join("probe");
        for minor in MINOR_VERSIONS {
            let name = format!("python3.{minor}");
            let Some(python) = installed.split(':').find(|path| path.ends_with(&name)) else {
                assert!(
                    std::env::var_os("CI").is_none(),
                    "{name} is missing from RTRACE_PYTHONS"
                );
                eprintln!("SKIPPED: {name} is missing from RTRACE_PYTHONS");
                continue;
            };
            let headers = Path::new(python)
                .ancestors()
                .nth(2)
                .unwrap()
                .join("include")
                .join(&name);
            let source = project.join("src/stacks/python/layout_probe.c");
            output(
                Command::new("cc")
                    .arg("-I")
                    .arg(headers)
                    .arg(source)
                    .arg("-o")
                    .arg(&probe),
            );
            let fields = Layout::built_in(minor)
                .unwrap()
                .fields()
                .into_iter()
                .filter(|&(_, offset)| offset != NO);
            let ours: String = fields
                .map(|(field, offset)| format!("{field} {offset}\n"))
                .collect();
            assert_eq!(ours, output(&mut Command::new(&probe)), "{name}");

            if minor >= FIRST_SELF_DESCRIBED {
                let script = "import ctypes as c; print(*bytes((c.c_char * 1024).in_dll(c.pythonapi, '_PyRuntime')))";
                let runtime = output(Command::new(python).args(["-c", script]));
                let mut runtime: Vec<u8> = runtime
                    .split_whitespace()
                    .map(|byte| byte.parse().unwrap())
                    .collect();
                assert_eq!(
                    Layout::of(minor, &runtime).ok(),
                    Layout::built_in(minor),
                    "{name}"
                );
                runtime[FREE_THREADED_POSITION] = 1;
                assert_eq!(
                    Layout::of(minor, &runtime),
                    Err("it is a free-threaded build")
                );
            }
        }
    }
}
