//! The kernel's BTF, cut down to what one BPF object reads.
//!
//! libbpf scans every kernel type once for each struct that it relocates, which would be the larger
//! part of rtrace's start-up. One scan here leaves it a few hundred types to look through.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use libbpf_rs::btf::types::Composite;
use libbpf_rs::{AsRawLibbpf, ObjectBuilder, OpenObject};
use nix::sys::memfd::{MFdFlags, memfd_create};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::capture::bpf::btf::{Btf, MAGIC, Type, kind};

/// `peek.h` hands this struct's id to the verifier, where it must name a struct that starts with a
/// 64-bit integer. So it gets the id of the kernel's first such struct, which keeps the result short.
const CAST_TARGET: &[u8] = b"timespec64";

const MAGIC_AND_VERSION: u32 = 1 << 16 | MAGIC;
const HEADER_SIZE: u32 = 24;
const HAS_BITFIELD_SIZES: u32 = 1 << 31;

type Names = FxHashSet<Vec<u8>>;

/// libbpf takes this file's name when it opens an object, and reads it when it loads that.
pub struct ReducedBtf(File);

impl ReducedBtf {
    pub fn offer_to(builder: &mut ObjectBuilder) -> Result<ReducedBtf> {
        let file = File::from(memfd_create("btf", MFdFlags::MFD_CLOEXEC)?);
        builder.btf_custom_path(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        Ok(ReducedBtf(file))
    }

    pub fn fill(&mut self, kernel: &Btf, object: &OpenObject) -> Result<()> {
        Ok(self.0.write_all(&reduce(kernel, &names_in(object)?))?)
    }
}

/// Those of the object's structs and of their members.
fn names_in(object: &OpenObject) -> Result<Names> {
    // SAFETY: the pointer is to the open object, which outlives this use.
    let types = libbpf_rs::Btf::from_bpf_object(unsafe { object.as_libbpf_object().as_ref() })?
        .context("the BPF programs have no BTF")?;
    let mut names = Names::default();
    for of in types.type_by_kind::<Composite>() {
        for name in of
            .iter()
            .map(|member| member.name)
            .chain([of.name()])
            .flatten()
        {
            let name = name.to_string_lossy();
            // `inode___6_7` is one kernel's view of `inode`.
            names.insert(
                name.rsplit_once("___")
                    .map_or(&*name, |(plain, _)| plain)
                    .into(),
            );
        }
    }
    names.remove(&b""[..]);
    Ok(names)
}

/// The structs that have one of these names, with the members that do, as raw BTF.
fn reduce(kernel: &Btf, wanted: &Names) -> Vec<u8> {
    let roots: Vec<Type> = kernel.structs_named(|name| wanted.contains(name)).collect();
    let mut out = Reduced {
        kernel,
        wanted,
        types: Vec::new(),
        strings: vec![0],
        ids: FxHashMap::default(),
    };
    if let Some(&target) = roots.iter().find(|of| kernel.name(of.name) == CAST_TARGET) {
        let stand_in = kernel
            .own_structs()
            .find(|&of| starts_with_word(kernel, of));
        let id = stand_in.unwrap_or(target).id;
        out.types.resize(id as usize, pointer());
        out.fill(id, target);
    }
    for root in roots {
        out.id_of(root.id);
    }

    let types = out.types.concat();
    let size = 4 * types.len() as u32;
    let header = [
        MAGIC_AND_VERSION,
        HEADER_SIZE,
        0,
        size,
        size,
        out.strings.len() as u32,
    ];
    [
        bytemuck::cast_slice(&header),
        bytemuck::cast_slice(&types),
        &out.strings[..],
    ]
    .concat()
}

fn starts_with_word(kernel: &Btf, of: Type) -> bool {
    of.members().next().is_some_and(|first| {
        let of = kernel.resolve(first.type_id);
        (first.bit_offset, first.bits, of.kind, of.size_or_type) == (0, 0, kind::INT, 8)
    })
}

struct Reduced<'a> {
    kernel: &'a Btf<'a>,
    wanted: &'a Names,
    /// The words of each type; ids count from 1.
    types: Vec<Vec<u32>>,
    strings: Vec<u8>,
    /// From the kernel's ids to these.
    ids: FxHashMap<u32, u32>,
}

/// To a relocation all pointers are alike.
fn pointer() -> Vec<u32> {
    vec![0, kind::PTR << 24, 0]
}

impl Reduced<'_> {
    fn id_of(&mut self, kernel_id: u32) -> u32 {
        let of = self.kernel.resolve(kernel_id);
        if let Some(&id) = self.ids.get(&of.id) {
            return id;
        }
        self.types.push(pointer());
        let id = self.types.len() as u32;
        self.fill(id, of);
        id
    }

    /// Integers, arrays, structs and unions are copied; the programs read no other kind but pointers.
    fn fill(&mut self, id: u32, of: Type) {
        self.ids.insert(of.id, id);
        let (name, info) = (self.string(of.name), of.kind << 24);
        self.types[id as usize - 1] = if of.kind == kind::INT {
            vec![name, info, of.size_or_type, of.extra[0]]
        } else if let Some((element, length)) = of.array() {
            let element = self.id_of(element);
            vec![0, info, 0, element, element, length]
        } else if matches!(of.kind, kind::STRUCT | kind::UNION) {
            let members = self.members(of);
            let info = info | HAS_BITFIELD_SIZES | members.len() as u32;
            [&[name, info, of.size_or_type], members.as_flattened()].concat()
        } else {
            pointer()
        };
    }

    fn members(&mut self, of: Type) -> Vec<[u32; 3]> {
        let (kernel, wanted) = (self.kernel, self.wanted);
        of.members()
            .filter(|member| member.name == 0 || wanted.contains(kernel.name(member.name)))
            .map(|member| {
                [
                    self.string(member.name),
                    self.id_of(member.type_id),
                    member.bits << 24 | member.bit_offset,
                ]
            })
            .collect()
    }

    fn string(&mut self, kernel_offset: u32) -> u32 {
        if kernel_offset == 0 {
            return 0;
        }
        let offset = self.strings.len() as u32;
        self.strings
            .extend_from_slice(self.kernel.name(kernel_offset));
        self.strings.push(0);
        offset
    }
}
