//! A loaded BPF object: the core's, or a companion's.

use std::io::{self, Write};

use anyhow::{Context, Result};
use bytemuck::Pod;
use libbpf_rs::{Map, MapCore, MapFlags, Object, ObjectBuilder, OpenObject, PrintLevel};

use super::program::Program;
use super::reduced_btf::ReducedBtf;
use super::verify::load_programs;
use crate::btf::Btf;

/// libbpf's messages, the verifier's log among them, are shown only on request.
pub fn set_verbose(verbose: bool) {
    let print: fn(PrintLevel, String) =
        |_, message| drop(io::stderr().write_all(message.as_bytes()));
    libbpf_rs::set_print(verbose.then_some((PrintLevel::Info, print)));
}

pub struct BpfObject {
    maps: Object,
    pub programs: Vec<Program>,
}

impl BpfObject {
    /// Loads `elf`, once `adjust` has chosen its programs and sized its maps.
    pub(super) fn load(
        elf: &[u8],
        kernel: &Btf,
        adjust: impl FnOnce(&mut OpenObject) -> Result<()>,
    ) -> Result<BpfObject> {
        let mut builder = ObjectBuilder::default();
        let mut types = ReducedBtf::offer_to(&mut builder)?;
        let mut object = builder.open_memory(elf)?;
        types.fill(kernel, &object)?;
        adjust(&mut object)?;
        match load_programs(&mut object, kernel) {
            Ok(programs) => {
                object
                    .progs_mut()
                    .for_each(|mut program| program.set_autoload(false));
                Ok(BpfObject {
                    maps: object.load()?,
                    programs,
                })
            }
            Err(error) => {
                // libbpf then fails in the same way, and prints the verifier's log with its source lines.
                if libbpf_rs::get_print().is_some() {
                    drop(object.load());
                }
                Err(error)
            }
        }
    }

    pub fn program(&self, name: &str) -> Result<&Program> {
        let found = self.programs.iter().find(|program| program.name == name);
        found.with_context(|| format!("no program {name}"))
    }

    pub fn map(&self, name: &str) -> Result<Map<'_>> {
        let found = self.maps.maps().find(|map| map.name() == name);
        found.with_context(|| format!("no map {name}"))
    }

    pub fn set_word(&self, map: &str, key: u32, value: u32) -> Result<()> {
        let map = self.map(map)?;
        map.update(&key.to_ne_bytes(), &value.to_ne_bytes(), MapFlags::ANY)
            .with_context(|| {
                format!(
                    "cannot add to {}, which holds {}",
                    map.name().display(),
                    map.max_entries()
                )
            })
    }

    pub fn get<T: Pod>(&self, map: &str, key: u32) -> Option<T> {
        let value = self
            .map(map)
            .ok()?
            .lookup(&key.to_ne_bytes(), MapFlags::ANY)
            .ok()??;
        bytemuck::try_pod_read_unaligned(&value).ok()
    }

    pub(super) fn fill_array<T: Pod>(&self, map: &str, values: &[T]) -> Result<()> {
        let keys: Vec<u32> = (0..values.len() as u32).collect();
        let (keys, bytes) = (bytemuck::cast_slice(&keys), bytemuck::cast_slice(values));
        self.map(map)?
            .update_batch(
                keys,
                bytes,
                values.len() as u32,
                MapFlags::ANY,
                MapFlags::ANY,
            )
            .with_context(|| format!("cannot fill the map {map}"))
    }
}
