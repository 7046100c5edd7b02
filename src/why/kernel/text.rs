//! The kernel's machine code as it runs, which is not what vmlinux holds: the kernel patches itself.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, anyhow};
use iced_x86::{Instruction, Mnemonic, OpKind};
use object::elf::{FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as Le, ReadCache};

pub(in crate::why) trait Text {
    /// Fills `buffer` with the bytes at `address`, if they are all there.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()>;
}

struct Segment {
    address: u64,
    size: u64,
    offset: u64,
}

pub(in crate::why) struct Kcore {
    file: File,
    segments: Vec<Segment>,
}

impl Kcore {
    pub fn open() -> Result<Self> {
        let file = File::open("/proc/kcore").map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!("this kernel has no /proc/kcore (CONFIG_PROC_KCORE)"),
            _ => anyhow!("cannot read /proc/kcore, which needs root and no lockdown: {error}"),
        })?;
        let segments = Self::segments(&file).context("cannot parse /proc/kcore")?;
        Ok(Self { file, segments })
    }

    fn segments(file: &File) -> object::Result<Vec<Segment>> {
        let data = &ReadCache::new(file);
        let headers = FileHeader64::<Le>::parse(data)?.program_headers(Le, data)?;
        let loads = headers.iter().filter(|header| header.p_type(Le) == PT_LOAD);
        Ok(loads
            .map(|load| Segment {
                address: load.p_vaddr(Le),
                size: load.p_filesz(Le),
                offset: load.p_offset(Le),
            })
            .collect())
    }
}

impl Text for Kcore {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let within = |segment: &&Segment| address.wrapping_sub(segment.address) < segment.size;
        let segment = self.segments.iter().find(within)?;
        self.file
            .read_exact_at(buffer, segment.offset + (address - segment.address))
            .ok()
    }
}

/// The signed number that an instruction brings to its result: negated for `sub`, and the
/// displacement for `lea`.
pub(in crate::why) fn constant(instruction: &Instruction) -> Option<i64> {
    if instruction.mnemonic() == Mnemonic::Lea {
        return Some((instruction.memory_displacement32() as i32).into());
    }
    if instruction.op_count() != 2 {
        return None;
    }
    let value = match instruction.op1_kind() {
        OpKind::Immediate32 => (instruction.immediate32() as i32).into(),
        OpKind::Immediate8to32
        | OpKind::Immediate8to64
        | OpKind::Immediate32to64
        | OpKind::Immediate64 => instruction.immediate(1) as i64,
        _ => return None,
    };
    Some(if instruction.mnemonic() == Mnemonic::Sub {
        value.wrapping_neg()
    } else {
        value
    })
}
