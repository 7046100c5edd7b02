//! Loading a skeleton, the core's or a companion's, and filling its maps.

use std::io::{self, Write};
use std::mem::MaybeUninit;

use anyhow::{Context, Result};
use bytemuck::Pod;
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use libbpf_rs::{MapCore, MapFlags, OpenObject, PrintLevel, ProgramMut};

use super::btf::Btf;
use super::parallel_load::load_programs;
use super::program::Program;
use super::reduced_btf::ReducedBtf;

/// libbpf's messages, the verifier's log among them, are shown only on request.
pub fn set_verbose(verbose: bool) {
    let print: fn(PrintLevel, String) =
        |_, message| drop(io::stderr().write_all(message.as_bytes()));
    libbpf_rs::set_print(verbose.then_some((PrintLevel::Info, print)));
}

/// The loaded programs of one skeleton. They are loaded side by side, so libbpf does not have them.
pub struct Programs(pub Vec<Program>);

impl Programs {
    /// Takes out the program that a member of the skeleton's `progs` stands for.
    pub fn take(&mut self, member: &ProgramMut) -> Result<Program> {
        let name = member.name();
        let place = self.0.iter().position(|program| *program.name == *name);
        let place = place.with_context(|| format!("{} is not loaded", name.display()))?;
        Ok(self.0.remove(place))
    }
}

/// The skeleton that a builder leads to, once it is loaded.
pub type Skeleton<'obj, Builder> =
    <<Builder as SkelBuilder<'obj>>::Output as OpenSkel<'obj>>::Output;

/// Opens a skeleton, lets `adjust` choose its programs and size its maps, and loads it. The programs
/// keep their maps alive, so the skeleton can go once the handles that are needed have been taken.
pub(super) fn load<'obj, Builder: SkelBuilder<'obj>>(
    mut builder: Builder,
    storage: &'obj mut MaybeUninit<OpenObject>,
    kernel: &Btf,
    adjust: impl FnOnce(&mut Builder::Output) -> Result<()>,
) -> Result<(Skeleton<'obj, Builder>, Programs)> {
    let mut types = ReducedBtf::offer_to(builder.object_builder_mut())?;
    let mut open = builder.open(storage)?;
    types.fill(kernel, open.open_object())?;
    adjust(&mut open)?;
    let programs = load_programs(open.open_object_mut(), kernel)?;
    for mut program in open.open_object_mut().progs_mut() {
        program.set_autoload(false);
    }
    Ok((open.load()?, Programs(programs)))
}

pub fn set_word(map: &impl MapCore, key: u32, value: u32) -> Result<()> {
    map.update(&key.to_ne_bytes(), &value.to_ne_bytes(), MapFlags::ANY)
        .with_context(|| {
            let (name, size) = (map.name().display(), map.max_entries());
            format!("cannot add to {name}, which holds {size}")
        })
}

pub fn get_value<T: Pod>(map: &impl MapCore, key: u32) -> Option<T> {
    let value = map.lookup(&key.to_ne_bytes(), MapFlags::ANY).ok()??;
    bytemuck::try_pod_read_unaligned(&value).ok()
}

pub(super) fn fill_array<T: Pod>(map: &impl MapCore, values: &[T]) -> Result<()> {
    let count = values.len() as u32;
    let keys: Vec<u32> = (0..count).collect();
    let (keys, bytes) = (bytemuck::cast_slice(&keys), bytemuck::cast_slice(values));
    map.update_batch(keys, bytes, count, MapFlags::ANY, MapFlags::ANY)
        .with_context(|| format!("cannot fill the map {}", map.name().display()))
}
