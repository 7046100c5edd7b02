//! The addresses of a few of the kernel's functions, by name.

use std::io;
use std::mem::MaybeUninit;

use anyhow::{Context, Result, bail, ensure};
use libbpf_rs::ProgramInput;
use libbpf_rs::skel::{OpenSkel, SkelBuilder};

use crate::capture::bpf::skeletons::symbols::SymbolsSkelBuilder;

/// As `symbols.bpf.c` takes it.
const NAME_SIZE: usize = 64;

/// Gives `None` for a name that the kernel does not have.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Result<Option<u64>>;

pub fn with_lookup<T>(work: impl FnOnce(Lookup) -> Result<T>) -> Result<T> {
    let mut storage = MaybeUninit::uninit();
    let open = SymbolsSkelBuilder::default().open(&mut storage)?;
    let skeleton = open.load().context("cannot look up the kernel's symbols")?;
    work(&|name| {
        ensure!(name.len() < NAME_SIZE, "the name {name} is too long");
        let mut buffer = [0; NAME_SIZE];
        buffer[..name.len()].copy_from_slice(name.as_bytes());
        let input = ProgramInput {
            context_in: Some(&mut buffer),
            ..Default::default()
        };
        match skeleton.progs.find_symbol.test_run(input)?.return_value as i32 {
            0 => Ok(Some(bytemuck::pod_read_unaligned(&buffer[..8]))),
            libc::ENOENT => Ok(None),
            libc::EPERM => bail!(
                "the kernel hides its addresses; they need CAP_SYSLOG, and kernel.kptr_restrict below 2"
            ),
            errno => Err(io::Error::from_raw_os_error(errno).into()),
        }
    })
}
