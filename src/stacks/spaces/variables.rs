//! What a running process has at an address of data, for `--waits`.

use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::proc_maps::{Backing, path_in_root, ranges, shown_path};
use crate::stacks::files::elf::{Elf, Segments, Symbols};
use crate::stacks::files::limits::Budget;
use crate::stacks::files::{Located, Root, RootId};
use crate::stacks::native::{demangle, find_debug_file};

/// A device and an inode.
type FileKey = (u64, u64);

/// A mapping of a file's code.
struct Module {
    range: Range<u64>,
    offset: u64,
    file: FileKey,
    path: PathBuf,
}

/// The variables of a binary, sorted by address.
struct Table {
    segments: Segments,
    symbols: Symbols,
}

#[derive(Default)]
pub struct Variables {
    /// For each process, in the order of their addresses.
    modules: FxHashMap<u32, Rc<[Module]>>,
    tables: FxHashMap<FileKey, Option<Table>>,
}

fn directory(tid: u32) -> PathBuf {
    format!("/proc/{tid}").into()
}

fn maps(tid: u32) -> Vec<u8> {
    fs::read(directory(tid).join("maps")).unwrap_or_default()
}

impl Variables {
    fn modules(&mut self, pid: u32, tid: u32) -> Rc<[Module]> {
        let list = || {
            let module = |(range, is_code, backing)| match backing {
                Backing::File(file) if is_code => Some(Module {
                    range,
                    offset: file.offset,
                    file: (file.device, file.inode),
                    path: file.path.to_owned(),
                }),
                _ => None,
            };
            let maps = maps(tid);
            ranges(&maps).filter_map(module).collect()
        };
        self.modules.entry(pid).or_insert_with(list).clone()
    }

    /// As in `ledger`, or `bank+0x28` for a part of a variable.
    pub fn name_at(&mut self, pid: u32, tid: u32, address: u64) -> Option<Rc<str>> {
        // A binary's data follows its code.
        let modules = self.modules(pid, tid);
        let module = modules[..modules.partition_point(|it| it.range.start <= address)].last()?;
        let table = self
            .tables
            .entry(module.file)
            .or_insert_with(|| Table::read(tid, module));
        let Table { segments, symbols } = table.as_ref()?;
        let address = segments
            .code_address(module.offset)?
            .checked_add(address - module.range.start)?;
        let symbol =
            symbols.all[..symbols.all.partition_point(|it| it.address <= address)].last()?;
        let name = str::from_utf8(symbols.names.of(symbol))
            .ok()?
            .split('@')
            .next()?;
        match address - symbol.address {
            offset if offset >= symbol.size => None,
            0 => Some(demangle(name)),
            offset => Some(format!("{}+{offset:#x}", demangle(name)).into()),
        }
    }

    pub fn has_glibc(&mut self, pid: u32, tid: u32) -> bool {
        let is_glibc = |name: &[u8]| name == b"libc.so.6" || name.starts_with(b"libc-2.");
        let modules = self.modules(pid, tid);
        let mut names = modules.iter().filter_map(|module| module.path.file_name());
        names.any(|name| is_glibc(name.as_bytes()))
    }
}

/// Whether the thread `other` maps the file or shared memory that the thread `tid` has at `address`.
pub fn shares_memory(tid: u32, address: u64, other: u32) -> bool {
    let objects = |tid| {
        let text = String::from_utf8_lossy(&maps(tid)).into_owned();
        let object = |line: &str| {
            let [range, _, _, device, inode] = line.split(' ').take(5).collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let (start, end) = range.split_once('-')?;
            let hex = |digits| u64::from_str_radix(digits, 16).ok();
            (device != "00:00").then_some((hex(start)?..hex(end)?, format!("{device} {inode}")))
        };
        Vec::from_iter(text.lines().filter_map(object))
    };
    let own = objects(tid)
        .into_iter()
        .find(|(range, _)| range.contains(&address));
    own.is_some_and(|(_, own)| objects(other).iter().any(|(_, object)| *object == own))
}

impl Table {
    fn read(tid: u32, module: &Module) -> Option<Self> {
        let task = directory(tid);
        let root = RootId::of_task(&task)
            .ok()
            .and_then(|id| Root::of_task(&task, id).ok());
        let path = path_in_root(&task, &module.path);
        let file = locate(&task, module, root.as_ref(), &path)?.open().ok()?;
        let elf = Elf::parse(&file)?;
        let mut budget = Budget::new(0);
        let mut read = |elf: &Elf, table| {
            budget
                .admits(elf, elf.symbols_size(table))
                .then(|| elf.symbols(table))?
        };
        let mut symbols = read(&elf, ".symtab")
            .or_else(|| {
                read(
                    &Elf::parse(&find_debug_file(&elf, &path, root.as_ref())?.0)?,
                    ".symtab",
                )
            })
            .or_else(|| read(&elf, ".dynsym"))?;
        symbols
            .all
            .retain(|symbol| !symbol.is_function && symbol.size > 0);
        symbols
            .all
            .sort_unstable_by_key(|symbol| (symbol.address, symbol.is_global));
        Some(Self {
            segments: elf.segments,
            symbols,
        })
    }
}

/// The very file that is mapped, which may have been replaced under its path.
fn locate(task: &Path, module: &Module, root: Option<&Root>, path: &Path) -> Option<Located> {
    let (program, Range { start, end }) = (task.join("exe"), &module.range);
    if fs::read_link(&program).is_ok_and(|it| shown_path(it.as_os_str().as_bytes()) == module.path)
    {
        return Located::at(&program).ok();
    }
    // Only root may follow this link.
    Located::at(&task.join(format!("map_files/{start:x}-{end:x}")))
        .ok()
        .or_else(|| {
            let found = root?.locate(path).ok()?;
            (found.metadata().ok()?.ino() == module.file.1).then_some(found)
        })
}
