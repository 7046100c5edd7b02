//! The kernel's machine code as it runs, which is not what vmlinux holds: the kernel patches itself.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, anyhow};
use object::elf::{FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as Le, ReadCache};

use crate::explain::Text;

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
