//! No damaged byte of a file that gives names may cause a panic.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::symbols::Symbolizer;
use crate::stacks::files::elf::Elf;
use crate::stacks::files::limits::Budget;
use crate::stacks::files::{Root, RootId};
use crate::stacks::frame::Source;

const COMPILE: &str = r#"cc -O1 -g -fPIC -c "$0/inlined.c""#;
const LINK: &str = "cc -shared -nostdlib -Wl,-z,noseparate-code,-z,norelro inlined.o -o whole";

/// Runs `script`, which makes `whole` with its symbols, and from that `app`.
fn build(script: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stacks");
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", script, fixtures])
        .current_dir(&directory);
    shell.env("GOCACHE", directory.path().join("cache"));
    assert!(shell.status().unwrap().success(), "{script}");
    directory
}

fn address_of(directory: &TempDir, function: &str) -> u64 {
    let file = File::open(directory.path().join("whole")).unwrap();
    let symbols = Elf::parse(&file).unwrap().symbols(".symtab").unwrap();
    symbols.address_of(function).unwrap()
}

fn look_up(path: &Path, root: &Root, address: u64) -> Option<[Vec<Source>; 4]> {
    let file = File::open(path).unwrap();
    let (elf, mut budget) = (Elf::parse(&file)?, Budget::new(0));
    elf.build_id();
    elf.section(".eh_frame");
    let symbolizer = Symbolizer::load(&elf, path, None, Some(root), &mut budget);
    symbolizer.read_split_units(address, Some(root));
    Some([0, 8, 16, 24].map(|offset| symbolizer.sources(address + offset)))
}

/// Damages each byte of `parts` of the file `damaged` in turn, and looks `function` up in `app`.
/// That must find the function in the intact file, and something else for at least one byte.
fn damage(directory: &TempDir, damaged: &str, parts: &[Range<usize>], function: &str) {
    let task = Path::new("/proc/self");
    let root = Root::of_task(task, RootId::of_task(task).unwrap()).unwrap();
    let address = address_of(directory, function);
    let look_up = || look_up(&directory.path().join("app"), &root, address);
    let right = look_up().unwrap();
    assert_eq!(right[0].last().unwrap().function.as_deref(), Some(function));

    let path = directory.path().join(damaged);
    let intact = fs::read(&path).unwrap();
    let file = File::options().write(true).open(path).unwrap();
    let mut harmful = 0;
    for offset in parts
        .iter()
        .flat_map(|part| part.start..part.end.min(intact.len()))
    {
        file.write_all_at(&[!intact[offset]], offset as u64)
            .unwrap();
        harmful += usize::from(look_up().as_ref() != Some(&right));
        file.write_all_at(&[intact[offset]], offset as u64).unwrap();
    }
    assert!(harmful > 0);
}

const ALL: [Range<usize>; 1] = [Range {
    start: 0,
    end: usize::MAX,
}];

#[test]
fn in_a_file_without_section_headers() {
    let script = format!(
        "{COMPILE}; {LINK}; objcopy -S whole app
        dd if=/dev/zero of=app bs=1 seek=60 count=4 conv=notrunc status=none"
    );
    damage(&build(&script), "app", &ALL, "middle");
}

#[test]
fn in_mini_debug_info() {
    let script = format!(
        "{COMPILE} -fvisibility=hidden; {LINK}; objcopy -g whole mini; xz -0 --check=none mini
        objcopy -S --add-section .gnu_debugdata=mini.xz whole app"
    );
    damage(&build(&script), "app", &ALL, "middle");
}

#[test]
fn in_split_dwarf() {
    let script = format!("{COMPILE} -gsplit-dwarf; {LINK}; cp whole app");
    damage(&build(&script), "inlined.dwo", &ALL, "middle");
}

#[test]
fn in_a_package_of_split_dwarf() {
    let script = format!(
        "{COMPILE} -gdwarf-4 -gsplit-dwarf; {LINK}; cp whole app
        dwp -o app.dwp inlined.dwo; rm inlined.dwo"
    );
    damage(&build(&script), "app.dwp", &ALL, "middle");
}

/// The whole table would take hours, so this damages what the lookup of one function reads.
#[test]
fn in_the_table_of_a_go_program() {
    let directory = build(r#"go build -ldflags=-w -o whole "$0/names.go"; objcopy -S whole app"#);
    let file = File::open(directory.path().join("app")).unwrap();
    let (elf, bytes) = (
        Elf::parse(&file).unwrap(),
        fs::read(directory.path().join("app")).unwrap(),
    );
    let place_of = |part: &[u8]| {
        let start = memchr::memmem::rfind(&bytes, part).unwrap();
        start..start + part.len()
    };
    let at = |symbol, size| {
        place_of(
            &elf.read_up_to(address_of(&directory, symbol), size)
                .unwrap(),
        )
    };
    let table = place_of(&elf.section(".gopclntab").unwrap());
    let parts = [
        at("runtime.firstmoduledata", 384),
        table.start..table.start + 72,
        // The records of `main.outer` and `main.main` come last.
        table.end - 256..table.end,
    ];
    damage(&directory, "app", &parts, "main.outer");
}
