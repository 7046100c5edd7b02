//! Directories and links.

use super::stat::{AT, DEVICE_TYPES, TYPE_BITS, write_file_mode};
use crate::generated::files::{ENTRY_TYPES, RENAME_FLAGS};
use crate::plan::MAX_STRING;
use crate::plan::asm::MAX_READ;
use crate::prelude::*;

const FILE_MODE: Arg = &Scalar(|_, mode, out| write_file_mode((mode as u16).into(), out));
const LINK_TARGET: Arg = &buffer_out(Len::Ret).whole(MAX_STRING);

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("mkdir rmdir link unlink rename chdir chroot", FILE, &[]),
    row("mkdirat renameat", DESC | FILE, &[]),
    row("fchdir", DESC, &[]),
    row("fchroot", DESC, &[FD, HEX]).partial("strace 7.2 does not know its name"),
    row("mknod", FILE, &[PATH, FILE_MODE, &device_if_special(1)]),
    row("mknodat", DESC | FILE, &[DIRFD, AUTO, FILE_MODE, &device_if_special(2)]),
    row("linkat", DESC | FILE, &[DIRFD, AUTO, DIRFD, AUTO, AT]),
    row("unlinkat", DESC | FILE, &[DIRFD, AUTO, AT]),
    row("renameat2", DESC | FILE, &[DIRFD, AUTO, DIRFD, AUTO, &flags(&RENAME_FLAGS)]),
    row("symlink", FILE, &[WHOLE_STRING]),
    row("symlinkat", DESC | FILE, &[WHOLE_STRING]),
    row("readlink", FILE, &[PATH, LINK_TARGET, ULONG]),
    row("readlinkat", DESC | FILE, &[DIRFD, AUTO, LINK_TARGET, ULONG]),
    row("getcwd", FILE, &[WORKING_DIRECTORY]),
    row("getdents", DESC, &[FD, &Entries { large: false }]),
    row("getdents64", DESC, &[FD, &Entries { large: true }]),
    row("readdir", DESC, &[]).partial("the entry is an address"),
];

const fn device_if_special(mode: u8) -> Switch {
    switch(mode, &[(DEVICE_TYPES, DEVICE)], UNUSED).mask(TYPE_BITS)
}

const WORKING_DIRECTORY: Arg = &Custom {
    capture: |asm, address| asm.on_success(|asm| asm.array(address, Reg::RET, 1, MAX_STRING)),
    decode: |cx, address, out| match cx
        .result()
        .and_then(|length| cx.bytes(When::Exit, address, length))
    {
        Some(path) => out.chars(path),
        None => out.address(address),
    },
};

/// Records of `struct linux_dirent`, or of `struct linux_dirent64` if `large`.
struct Entries {
    large: bool,
}

struct Entry<'a> {
    inode: u64,
    offset: u64,
    length: u16,
    kind: u8,
    name: &'a [u8],
}

impl Entries {
    fn parse<'a>(&self, abi: Abi, mut bytes: &'a [u8]) -> impl Iterator<Item = Entry<'a>> {
        let word = if self.large { 8 } else { abi.word() as usize };
        std::iter::from_fn(move || {
            let length = pod::<u16>(bytes.get(2 * word..)?)?;
            let record = bytes.split_off(..usize::from(length))?;
            let tail = record.get(2 * word + 2..)?;
            let (&kind, name) = if self.large {
                tail.split_first()?
            } else {
                tail.split_last()?
            };
            Some(Entry {
                inode: unsigned(&record[..word]),
                offset: unsigned(&record[word..2 * word]),
                length,
                kind,
                name: until_nul(name),
            })
        })
    }
}

impl Entry<'_> {
    fn write(&self, out: &mut dyn Sink) {
        if !out.shows(Part::Detail) && !out.shows(Part::Unabridged) {
            return out.string(self.name, false);
        }
        out.record(|out| {
            out.field("d_ino").uint(self.inode);
            out.field("d_off").uint(self.offset);
            out.only(Part::Strace, |out| out.field("d_reclen").uint(self.length));
            out.field("d_type").named(&ENTRY_TYPES, self.kind);
            out.field("d_name").string(self.name, false);
        });
    }
}

impl Kind for Entries {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        asm.on_success(|asm| asm.array(value, Reg::RET, 1, MAX_READ));
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let Some(bytes) = cx.result().and_then(|length| {
            if length == 0 {
                Some(&[][..])
            } else {
                cx.bytes(When::Exit, value, length)
            }
        }) else {
            return out.address(value);
        };
        let count = self.parse(cx.abi(), bytes).count() as u64;
        let cut = cx.result() > Some(bytes.len() as u64);
        if out.shows(Part::Unabridged) {
            let entries = self.parse(cx.abi(), bytes);
            out.list_of(entries, count + u64::from(cut), |out, entry| {
                entry.write(out)
            });
        } else if out.shows(Part::Strace) {
            out.address(value);
            out.comment(format_args!(
                "{count}{} entries",
                if cut { "+" } else { "" }
            ));
        } else {
            let entries = self.parse(cx.abi(), bytes).take(cx.strsize);
            out.list_of(entries, count + u64::from(cut), |out, entry| {
                entry.write(out)
            });
        }
    }
}
