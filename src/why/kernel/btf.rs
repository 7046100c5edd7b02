//! Walks raw BTF. libbpf-rs cannot open a module's, which continues the kernel's ids and strings.

use anyhow::{Context, Result, bail, ensure};

use crate::why::codec::Reader;

pub(super) mod kind {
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
    pub const FLOAT: u32 = 16;
    pub const DECL_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

#[derive(Clone, Copy, Default)]
pub(super) struct Type<'a> {
    pub name: u32,
    /// 0 for void.
    pub kind: u32,
    /// Whether members' offsets also hold a bit field's size.
    pub has_bit_fields: bool,
    /// A size or another type, by kind.
    pub size_or_type: u32,
    /// Members, parameters or an integer's encoding.
    pub extra: &'a [u32],
}

pub(super) struct Btf<'a> {
    base: Option<&'a Btf<'a>>,
    first_id: u32,
    first_string: usize,
    types: Vec<Type<'a>>,
    strings: &'a [u8],
}

impl<'a> Btf<'a> {
    pub fn parse(words: &'a [u32], base: Option<&'a Btf<'a>>) -> Result<Self> {
        let bytes: &[u8] = bytemuck::cast_slice(words);
        let header: [u32; 6] = Reader(bytes).pod()?;
        ensure!(header[0] & 0xffff == 0xeb9f, "it is not BTF");
        let [_, start, types_at, types_len, strings_at, strings_len] = header.map(|n| n as usize);
        let section = |at: usize, len: usize| start + at..start + at + len;
        let strings = bytes
            .get(section(strings_at, strings_len))
            .context("it is cut short")?;
        let range = section(types_at, types_len);
        let mut rest = words
            .get(range.start / 4..range.end / 4)
            .context("it is cut short")?;

        let mut types = Vec::new();
        while let &[name, info, size_or_type, ref after @ ..] = rest {
            let (kind, count) = (info >> 24 & 0x1f, info as usize & 0xffff);
            let len = match kind {
                kind::INT | kind::VAR | kind::DECL_TAG => 1,
                kind::ARRAY => 3,
                kind::STRUCT | kind::UNION | kind::DATASEC | kind::ENUM64 => 3 * count,
                kind::ENUM | kind::FUNC_PROTO => 2 * count,
                kind::PTR | kind::FWD..=kind::FUNC | kind::FLOAT | kind::TYPE_TAG => 0,
                _ => bail!("it has a type of the unknown kind {kind}"),
            };
            let (extra, after) = after.split_at_checked(len).context("it is cut short")?;
            types.push(Type {
                name,
                kind,
                has_bit_fields: info >> 31 == 1,
                size_or_type,
                extra,
            });
            rest = after;
        }
        Ok(Self {
            base,
            first_id: base.map_or(1, |base| base.first_id + base.types.len() as u32),
            first_string: base.map_or(0, |base| base.strings.len()),
            types,
            strings,
        })
    }

    /// The types that this file adds, with their ids.
    pub fn own_types(&self) -> impl Iterator<Item = (u32, &Type<'a>)> {
        (self.first_id..).zip(&self.types)
    }

    pub fn get(&self, id: u32) -> Type<'a> {
        match id.checked_sub(self.first_id) {
            Some(index) => self.types.get(index as usize).copied().unwrap_or_default(),
            None => self.base.map(|base| base.get(id)).unwrap_or_default(),
        }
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
                std::ffi::CStr::from_bytes_until_nul(rest)
                    .unwrap_or_default()
                    .to_bytes()
            }
            None => self.base.map(|base| base.name(offset)).unwrap_or_default(),
        }
    }
}
