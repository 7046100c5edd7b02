//! Walks the kernel's BTF. Through libbpf-rs that takes several times as long, and a module's cannot
//! be opened.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memchr::{memchr, memmem};
use memmap2::{Mmap, MmapOptions};

pub const DIRECTORY: &str = "/sys/kernel/btf";
/// The file of the kernel itself; the others are named after modules.
pub const KERNEL: &str = "vmlinux";

pub mod kind {
    pub const INT: u32 = 1;
    pub const PTR: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FWD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const RESTRICT: u32 = 11;
    pub const FUNC: u32 = 12;
    pub const FUNC_PROTO: u32 = 13;
    pub const VAR: u32 = 14;
    pub const DATASEC: u32 = 15;
    pub const DECL_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

pub const MAGIC: u32 = 0xeb9f;

/// The contents of a file of [`DIRECTORY`].
pub enum BtfFile {
    Mapped(Mmap),
    Copied(Vec<u32>),
}

impl BtfFile {
    pub fn open(name: &str) -> Result<BtfFile> {
        let read = || {
            let mut file = File::open(Path::new(DIRECTORY).join(name))?;
            // SAFETY: the kernel's BTF never changes. From Linux 6.16 it can be mapped.
            if let Ok(mapped) = unsafe { MmapOptions::new().map_copy_read_only(&file) } {
                return io::Result::Ok(BtfFile::Mapped(mapped));
            }
            let size = file.metadata()?.len() as usize;
            let mut words = vec![0; size.div_ceil(4)];
            file.read_exact(&mut bytemuck::cast_slice_mut(&mut words)[..size])?;
            Ok(BtfFile::Copied(words))
        };
        read().with_context(|| format!("cannot read {DIRECTORY}/{name}"))
    }

    /// A module's types continue those of `base`, the kernel.
    pub fn parse<'a>(&'a self, base: Option<&'a Btf<'a>>) -> Result<Btf<'a>> {
        let bytes = match self {
            BtfFile::Mapped(bytes) => bytes,
            BtfFile::Copied(words) => bytemuck::cast_slice(words),
        };
        Btf::parse(bytes, base).context("cannot understand the kernel's BTF")
    }
}

#[derive(Clone, Copy, Default)]
pub struct Type<'a> {
    pub id: u32,
    pub name: u32,
    /// 0 for void.
    pub kind: u32,
    /// Whether members' offsets also hold a bit field's size.
    has_bit_fields: bool,
    /// A size or another type, by kind.
    pub size_or_type: u32,
    /// Members, parameters or an integer's encoding.
    pub extra: &'a [u32],
}

pub struct Member {
    pub name: u32,
    pub type_id: u32,
    pub bit_offset: u32,
    /// 0 unless it is a bit field.
    pub bits: u32,
}

/// For each kind that is known, the words that follow a type: so many, and so many for each member.
const EXTRA_WORDS: [(u8, u8); kind::ENUM64 as usize + 1] = {
    let mut words = [(0, 0); _];
    words[kind::INT as usize] = (1, 0);
    words[kind::VAR as usize] = (1, 0);
    words[kind::DECL_TAG as usize] = (1, 0);
    words[kind::ARRAY as usize] = (3, 0);
    words[kind::ENUM as usize] = (0, 2);
    words[kind::FUNC_PROTO as usize] = (0, 2);
    words[kind::STRUCT as usize] = (0, 3);
    words[kind::UNION as usize] = (0, 3);
    words[kind::DATASEC as usize] = (0, 3);
    words[kind::ENUM64 as usize] = (0, 3);
    words
};

impl<'a> Type<'a> {
    /// Takes the first type off `words`. A kernel has over 100,000, so this does not branch by kind.
    #[inline(always)]
    fn split_off(id: u32, words: &mut &'a [u32]) -> Option<Self> {
        let (&[name, info, size_or_type], after) = words.split_first_chunk()?;
        let (kind, count) = (info >> 24 & 0x1f, info as usize & 0xffff);
        let &(fixed, each) = EXTRA_WORDS.get(kind as usize)?;
        let (extra, after) =
            after.split_at_checked(usize::from(fixed) + usize::from(each) * count)?;
        *words = after;
        Some(Type {
            id,
            name,
            kind,
            has_bit_fields: info >> 31 == 1,
            size_or_type,
            extra,
        })
    }

    /// Of a struct or a union.
    pub fn members(self) -> impl Iterator<Item = Member> + 'a {
        let split = move |place: u32| {
            if self.has_bit_fields {
                (place & 0xff_ffff, place >> 24)
            } else {
                (place, 0)
            }
        };
        self.extra
            .as_chunks()
            .0
            .iter()
            .map(move |&[name, type_id, place]| {
                let (bit_offset, bits) = split(place);
                Member {
                    name,
                    type_id,
                    bit_offset,
                    bits,
                }
            })
    }

    /// The id of an array's element type, and its length.
    pub fn array(self) -> Option<(u32, u32)> {
        match (self.kind, self.extra) {
            (kind::ARRAY, &[element, _, length]) => Some((element, length)),
            _ => None,
        }
    }

    pub fn is_signed(self) -> bool {
        self.kind == kind::INT && self.extra[0] & 1 << 24 != 0
    }

    pub fn is_bool(self) -> bool {
        self.kind == kind::INT && self.extra[0] & 4 << 24 != 0
    }
}

#[derive(Clone, Copy)]
struct Named {
    name: u32,
    id: u32,
}

pub struct Btf<'a> {
    base: Option<&'a Btf<'a>>,
    first_id: u32,
    first_string: usize,
    words: &'a [u32],
    /// Where each type is in `words`.
    starts: Vec<u32>,
    structs: Vec<Named>,
    typedefs: Vec<Named>,
    strings: &'a [u8],
}

impl<'a> Btf<'a> {
    fn parse(bytes: &'a [u8], base: Option<&'a Btf<'a>>) -> Result<Self> {
        let header: [u32; 6] =
            bytemuck::pod_read_unaligned(bytes.get(..24).context("it is cut short")?);
        ensure!(header[0] & 0xffff == MAGIC, "it is not BTF");
        let [_, start, types_at, types_len, strings_at, strings_len] = header.map(|n| n as usize);
        let section = |at: usize, len: usize| {
            bytes
                .get(start + at..start + at + len)
                .context("it is cut short")
        };
        let words = bytemuck::try_cast_slice(section(types_at, types_len)?)
            .ok()
            .context("it is misaligned")?;
        let first_id = base.map_or(1, |base| base.first_id + base.starts.len() as u32);

        let (mut structs, mut typedefs) = (Vec::new(), Vec::new());
        // A type takes at least three words, and pages that stay untouched cost nothing.
        let (mut starts, mut rest) = (Vec::with_capacity(types_len / 12), words);
        while !rest.is_empty() {
            let id = first_id + starts.len() as u32;
            starts.push((words.len() - rest.len()) as u32);
            let Type { name, kind, .. } = Type::split_off(id, &mut rest)
                .context("a type is cut short, or of an unknown kind")?;
            match kind {
                kind::STRUCT => structs.push(Named { name, id }),
                kind::TYPEDEF => typedefs.push(Named { name, id }),
                _ => {}
            }
        }
        Ok(Self {
            base,
            first_id,
            first_string: base.map_or(0, |base| base.strings.len()),
            words,
            starts,
            structs,
            typedefs,
            strings: section(strings_at, strings_len)?,
        })
    }

    /// The types that this file adds.
    pub fn own_types(&self) -> impl Iterator<Item = Type<'a>> {
        (self.first_id..)
            .take(self.starts.len())
            .map(|id| self.get(id))
    }

    /// The structs among them.
    pub fn own_structs(&self) -> impl Iterator<Item = Type<'a>> {
        self.structs.iter().map(|it| self.get(it.id))
    }

    /// Those of them whose names are wanted.
    pub fn structs_named(
        &self,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = Type<'a>> {
        let wanted = (self.structs.iter()).filter(move |it| is_wanted(self.name(it.name)));
        wanted.map(|it| self.get(it.id))
    }

    /// Among the types that this file adds. It compares offsets, since reading every name is slow.
    pub fn find(&self, kind: u32, name: &str) -> Option<u32> {
        memmem::find_iter(self.strings, &format!("{name}\0")).find_map(|place| {
            let offset = (self.first_string + place) as u32;
            let is_it = |&id: &u32| {
                let start = self.starts[(id - self.first_id) as usize];
                self.words[start as usize] == offset && self.get(id).kind == kind
            };
            let among = |all: &[Named]| all.iter().find(|it| it.name == offset).map(|it| it.id);
            match kind {
                kind::STRUCT => among(&self.structs),
                kind::TYPEDEF => among(&self.typedefs),
                _ => (self.first_id..).take(self.starts.len()).find(is_it),
            }
        })
    }

    pub fn get(&self, id: u32) -> Type<'a> {
        let found = match id.checked_sub(self.first_id) {
            Some(index) => self
                .starts
                .get(index as usize)
                .and_then(|&start| Type::split_off(id, &mut &self.words[start as usize..])),
            None => self.base.map(|base| base.get(id)),
        };
        found.unwrap_or_default()
    }

    /// The type behind typedefs and qualifiers. The kernel has checked that they form no loop.
    pub fn resolve(&self, id: u32) -> Type<'a> {
        let mut found = self.get(id);
        while matches!(found.kind, kind::TYPEDEF..=kind::RESTRICT | kind::TYPE_TAG) {
            found = self.get(found.size_or_type);
        }
        found
    }

    pub fn name(&self, offset: u32) -> &'a [u8] {
        match (offset as usize).checked_sub(self.first_string) {
            Some(start) => {
                let rest = self.strings.get(start..).unwrap_or_default();
                &rest[..memchr(0, rest).unwrap_or(0)]
            }
            None => self.base.map(|base| base.name(offset)).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use libbpf_rs::btf::types::{Composite, Func, MemberAttr, Typedef};

    use super::*;

    #[test]
    fn ids_and_members_are_those_that_libbpf_finds() {
        let file = BtfFile::open(KERNEL).unwrap();
        let (ours, theirs) = (
            file.parse(None).unwrap(),
            libbpf_rs::Btf::from_vmlinux().unwrap(),
        );
        assert_eq!(ours.own_types().count() + 1, theirs.len());

        let function: Func = theirs
            .type_by_kind()
            .find(|of: &Func| of.name() == Some("bpf_iter_task".as_ref()))
            .unwrap();
        assert_eq!(
            ours.find(kind::FUNC, "bpf_iter_task"),
            Some(function.type_id().into())
        );
        let typedef: Typedef = theirs.type_by_name("btf_trace_sys_exit").unwrap();
        assert_eq!(
            ours.find(kind::TYPEDEF, "btf_trace_sys_exit"),
            Some(typedef.type_id().into())
        );
        assert_eq!(ours.find(kind::FUNC, "btf_trace_sys_exit"), None);
        assert_eq!(ours.find(kind::TYPEDEF, "trace_sys_exit"), None);

        for of in ours.own_structs() {
            let other: Composite = theirs.type_by_id(of.id.into()).unwrap();
            let places = other.iter().map(|member| match member.attr {
                MemberAttr::Normal { offset } => (offset, 0),
                MemberAttr::BitField { offset, size } => (offset, size.into()),
            });
            assert!(
                of.members()
                    .map(|member| (member.bit_offset, member.bits))
                    .eq(places)
            );
        }
    }
}
