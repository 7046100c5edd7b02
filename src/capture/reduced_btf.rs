//! The kernel's BTF, cut down to what one BPF object reads.
//!
//! libbpf scans every kernel type once for each struct that it relocates, which would be the larger
//! part of rtrace's start-up. One scan here leaves it a few hundred types to look through.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use libbpf_rs::btf::types::{Array, Composite, Int, IntEncoding, MemberAttr, Struct};
use libbpf_rs::btf::{Btf, BtfKind, BtfType, HasSize};
use rustc_hash::{FxHashMap, FxHashSet};

/// `peek.h` hands this struct's id to the verifier, where it must name a struct that starts with a
/// 64-bit integer. So it gets the id of the kernel's first such struct, which keeps the result short.
const CAST_TARGET: &str = "timespec64";

const MAGIC_AND_VERSION: u32 = 0x0001_eb9f;
const HEADER_SIZE: u32 = 24;
const HAS_BITFIELD_SIZES: u32 = 1 << 31;
const INT_SIGNED: u32 = 1 << 24;

/// The structs that `object` names, with the members that it names, as raw BTF.
pub fn reduce(kernel: &Btf, object: &Btf) -> Vec<u8> {
    let mut names = FxHashSet::default();
    for of in object.type_by_kind::<Composite>() {
        names.extend(
            of.iter()
                .map(|member| member.name)
                .chain([of.name()])
                .flatten()
                .map(OsStr::to_owned),
        );
    }
    let wanted = |name: Option<&OsStr>| name.is_some_and(|name| names.contains(name));
    let roots: Vec<Struct> = kernel
        .type_by_kind::<Struct>()
        .filter(|of| wanted(of.name()))
        .collect();

    let mut out = Reduced {
        kernel,
        wanted: &wanted,
        types: Vec::new(),
        strings: vec![0],
        ids: FxHashMap::default(),
    };
    if let Some(target) = roots
        .iter()
        .find(|of| of.name() == Some(CAST_TARGET.as_ref()))
    {
        let stand_in = kernel
            .type_by_kind::<Struct>()
            .find(|of| starts_with_word(kernel, of));
        let id = u32::from(stand_in.unwrap_or(*target).type_id());
        out.types.resize(id as usize, pointer());
        out.fill(id, **target);
    }
    for root in roots {
        out.id_of(*root);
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

fn starts_with_word(kernel: &Btf, of: &Struct) -> bool {
    let first = of
        .get(0)
        .filter(|member| matches!(member.attr, MemberAttr::Normal { offset: 0 }));
    let first = first.and_then(|member| kernel.type_by_id::<BtfType>(member.ty));
    first.is_some_and(|first| {
        Int::try_from(first.skip_mods_and_typedefs()).is_ok_and(|int| int.bits == 64)
    })
}

struct Reduced<'a> {
    kernel: &'a Btf<'a>,
    wanted: &'a dyn Fn(Option<&OsStr>) -> bool,
    /// The words of each type; ids count from 1.
    types: Vec<Vec<u32>>,
    strings: Vec<u8>,
    /// From the kernel's ids to these.
    ids: FxHashMap<u32, u32>,
}

fn info(kind: BtfKind) -> u32 {
    (kind as u32) << 24
}

/// To a relocation all pointers are alike.
fn pointer() -> Vec<u32> {
    vec![0, info(BtfKind::Ptr), 0]
}

impl Reduced<'_> {
    fn id_of(&mut self, of: BtfType) -> u32 {
        let of = of.skip_mods_and_typedefs();
        if let Some(&id) = self.ids.get(&of.type_id().into()) {
            return id;
        }
        self.types.push(pointer());
        let id = self.types.len() as u32;
        self.fill(id, of);
        id
    }

    /// Integers, arrays, structs and unions are copied; the programs read no other kind but pointers.
    fn fill(&mut self, id: u32, of: BtfType) {
        self.ids.insert(of.type_id().into(), id);
        let name = self.string(of.name());
        self.types[id as usize - 1] = if let Ok(int) = Int::try_from(of) {
            let sign = if matches!(int.encoding, IntEncoding::Signed) {
                INT_SIGNED
            } else {
                0
            };
            vec![
                name,
                info(BtfKind::Int),
                int.size() as u32,
                sign | u32::from(int.bits),
            ]
        } else if let Ok(array) = Array::try_from(of) {
            let element = self.id_of(array.contained_type());
            vec![
                0,
                info(BtfKind::Array),
                0,
                element,
                element,
                array.capacity() as u32,
            ]
        } else if let Ok(composite) = Composite::try_from(of) {
            let members = self.members(&composite);
            let info = info(of.kind()) | HAS_BITFIELD_SIZES | members.len() as u32;
            [name, info, composite.size() as u32]
                .into_iter()
                .chain(members.into_iter().flatten())
                .collect()
        } else {
            pointer()
        };
    }

    fn members(&mut self, of: &Composite) -> Vec<[u32; 3]> {
        let (kernel, wanted) = (self.kernel, self.wanted);
        let kept = of
            .iter()
            .filter(|member| member.name.is_none_or(OsStr::is_empty) || wanted(member.name));
        kept.filter_map(|member| {
            let place = match member.attr {
                MemberAttr::Normal { offset } => offset,
                MemberAttr::BitField { size, offset } => u32::from(size) << 24 | offset,
            };
            Some([
                self.string(member.name),
                self.id_of(kernel.type_by_id(member.ty)?),
                place,
            ])
        })
        .collect()
    }

    fn string(&mut self, name: Option<&OsStr>) -> u32 {
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            return 0;
        };
        let offset = self.strings.len() as u32;
        self.strings.extend_from_slice(name.as_bytes());
        self.strings.push(0);
        offset
    }
}
