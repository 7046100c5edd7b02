//! Refuses an output that would destroy a file which this very run needs.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use nix::unistd::{AccessFlags, access};

use crate::capture::Targets;
use crate::output::{Destination, FileId, PRIVATE_MODE};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The kernel reads this much of a `#!` line, and follows no more of them than this.
const SHEBANG_SIZE: u64 = 256;
const MOST_INTERPRETERS: usize = 5;
/// Programs whose first operand is a script, without the version that may end their names.
const INTERPRETERS: [&str; 12] = [
    "sh", "bash", "dash", "ksh", "zsh", "python", "pypy", "perl", "ruby", "node", "php", "lua",
];

pub fn check_replay(destination: &Destination, input: &Path) -> Result<()> {
    let recording = if input == "-" {
        FileId::of_stream(io::stdin())
    } else {
        FileId::at(input)
    };
    ensure!(
        recording.is_none() || recording != destination.existing_file(),
        "writing to {destination} would overwrite the recording that is being read"
    );
    Ok(())
}

/// `argv` is empty if there is no command.
pub fn check_live(destination: &Destination, argv: &[OsString], targets: &Targets) -> Result<()> {
    let Some(output) = destination.existing_file() else {
        return Ok(());
    };
    let mut need = argv.first().and_then(|name| need_of_program(output, name));
    // A stream that the shell opened is not emptied, so the target may read it as well.
    if let Destination::File(path) = destination {
        if let Targets::Attach { processes, threads } = targets {
            let mut ids = processes.iter().chain(threads);
            need = need.or_else(|| ids.find_map(|&id| need_of_process(output, id)));
        }
        if !argv.is_empty() {
            need = need.or_else(|| need_of_command(output, path, argv));
        }
    }
    match need {
        Some(need) => {
            bail!("writing to {destination} would overwrite {need}; choose another file")
        }
        None => Ok(()),
    }
}

/// Says what `file` is to the program of this name, if anything.
fn need_of_program(file: FileId, name: &OsStr) -> Option<String> {
    let mut program = find_program(name)?;
    if FileId::at(&program) == Some(file) {
        return Some("the command's program".into());
    }
    for _ in 0..MOST_INTERPRETERS {
        let words = shebang(&program)?;
        program = words.first()?.into();
        // In `#!/usr/bin/env python3`, a later word names the real interpreter.
        let later = words[1..].iter().filter_map(|word| find_program(word));
        let mut programs = later.chain([program.clone()]);
        if programs.any(|program| FileId::at(&program) == Some(file)) {
            return Some("the command's interpreter".into());
        }
    }
    None
}

/// `file` is at `path`.
fn need_of_command(file: FileId, path: &Path, argv: &[OsString]) -> Option<String> {
    let is_file = |path: &Path| FileId::at(path) == Some(file);
    if FileId::of_stream(io::stdin()) == Some(file) {
        return Some("the command's standard input".into());
    }
    // A wrapper such as `env` or `timeout` has the program among its arguments. A trace is never
    // made executable, so one from an earlier run does not match.
    let names_file = |word: &OsString| {
        is_file(word.as_ref()) || find_program(word).is_some_and(|program| is_file(&program))
    };
    if is_executable(path) && argv[1..].iter().any(names_file) {
        return Some("a program that the command names".into());
    }
    let mut commands = (0..argv.len()).map(|start| &argv[start..]);
    if commands.any(|command| script_of(command).is_some_and(is_file)) {
        return Some("the command's script".into());
    }
    if !may_be_a_trace(path) && argv[1..].iter().flat_map(paths_in).any(is_file) {
        return Some("a file that the command names".into());
    }
    // Which loader and libraries a command needs shows only once it runs.
    start_of(path)?
        .starts_with(b"\x7fELF")
        .then(|| "a program or library, which the command may need".into())
}

/// `rtrace -o test cargo test` must work a second time. A trace is private from its creation, and
/// an empty file has nothing to lose.
fn may_be_a_trace(path: &Path) -> bool {
    fs::metadata(path)
        .is_ok_and(|file| file.len() == 0 || file.permissions().mode() & 0o777 == PRIVATE_MODE)
}

/// The word itself, and the `F` of `--input=F` or `if=F`.
fn paths_in(word: &OsString) -> impl Iterator<Item = &Path> {
    let value = word.as_bytes().splitn(2, |&byte| byte == b'=').nth(1);
    let paths = [word.as_bytes()].into_iter().chain(value);
    paths.map(|path| Path::new(OsStr::from_bytes(path)))
}

fn need_of_process(file: FileId, id: u32) -> Option<String> {
    let process = PathBuf::from(format!("/proc/{id}"));
    let is_file = |path: &Path| FileId::at(path) == Some(file);
    if is_file(&process.join("exe")) {
        return Some(format!("the program that {id} runs"));
    }
    let argv = words(&fs::read(process.join("cmdline")).ok()?, |byte| *byte == 0);
    if script_of(&argv).is_some_and(|script| is_file(&process.join("cwd").join(script))) {
        return Some(format!("the script that {id} runs"));
    }
    // Emptying a mapped file, such as a library, kills the process with SIGBUS.
    let maps = fs::read(process.join("maps")).ok()?;
    let inode = file.inode.to_string();
    let mut mapped = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ').skip(4);
        fields.next().filter(|&field| field == inode.as_bytes())?;
        Some(Path::new(OsStr::from_bytes(
            fields.next()?.trim_ascii_start(),
        )))
    });
    mapped
        .any(is_file)
        .then(|| format!("a file that {id} has mapped"))
}

/// The file that `name` would run.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let path = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    std::env::split_paths(&path)
        .map(|directory| directory.join(name))
        .find(|program| is_executable(program))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

/// As much of a file as the kernel reads to tell how to run it.
fn start_of(program: &Path) -> Option<Vec<u8>> {
    // Opening a FIFO would block.
    FileId::at(program)?;
    let mut start = Vec::new();
    let mut file = File::open(program).ok()?.take(SHEBANG_SIZE);
    file.read_to_end(&mut start).ok()?;
    Some(start)
}

/// The words of a script's `#!` line.
fn shebang(program: &Path) -> Option<Vec<OsString>> {
    let start = start_of(program)?;
    let mut lines = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n');
    Some(words(lines.next()?, u8::is_ascii_whitespace))
}

/// The `x.py` of `python3 -u x.py`.
fn script_of(argv: &[OsString]) -> Option<&Path> {
    let (program, arguments) = argv.split_first()?;
    let name = Path::new(program).file_name()?.to_str()?;
    if !INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
        return None;
    }
    // After these flags comes code or a module's name, and no script.
    let mut arguments = arguments
        .iter()
        .take_while(|word| *word != "-c" && *word != "-m");
    arguments
        .find(|word| !word.as_bytes().starts_with(b"-"))
        .map(Path::new)
}

fn words(text: &[u8], is_separator: fn(&u8) -> bool) -> Vec<OsString> {
    let words = text.split(is_separator).filter(|word| !word.is_empty());
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}
