//! Taking the layouts of structs that have no decoder from the kernel's BTF.

use std::ffi::OsStr;

use anyhow::Result;
use libbpf_rs::btf::types::{Array, Composite, Enum, Enum64, Int, IntEncoding, MemberAttr, Struct};
use libbpf_rs::btf::{Btf, BtfKind, BtfType, HasSize};
use rtrace_beauty::{EnumLayout, Layouts, Member, MemberKind, StructLayout, wanted_structs};

use super::kernel;

pub fn from_kernel() -> Result<Layouts> {
    let wanted = wanted_structs();
    let btf = kernel::types()?;
    let mut builder = Builder {
        btf: &btf,
        layouts: Layouts::default(),
    };
    for found in btf.type_by_kind::<Struct>() {
        if found
            .name()
            .is_some_and(|name| wanted.iter().any(|wanted| name == *wanted))
        {
            builder.kind_of(*found);
        }
    }
    Ok(builder.layouts)
}

struct Builder<'a> {
    btf: &'a Btf<'a>,
    layouts: Layouts,
}

fn text(name: Option<&OsStr>) -> String {
    name.unwrap_or_default().to_string_lossy().into()
}

impl Builder<'_> {
    /// How to print a value of this type, and its width in bits.
    fn kind_of(&mut self, of: BtfType) -> Option<(MemberKind, u32)> {
        let of = of.skip_mods_and_typedefs();
        let (kind, bytes) = match of.kind() {
            BtfKind::Ptr => (MemberKind::Pointer, size_of::<usize>()),
            BtfKind::Int => {
                let int = Int::try_from(of).ok()?;
                let kind = match int.encoding {
                    _ if int.name().is_some_and(|name| name == "char") => MemberKind::Char,
                    IntEncoding::Signed => MemberKind::Signed,
                    _ => MemberKind::Unsigned,
                };
                (kind, int.size())
            }
            BtfKind::Enum => {
                let of = Enum::try_from(of).ok()?;
                let values = of
                    .iter()
                    .map(|value| (u64::from(value.value as u32), text(value.name)));
                (self.add_enum(values.collect()), of.size())
            }
            BtfKind::Enum64 => {
                let of = Enum64::try_from(of).ok()?;
                (
                    self.add_enum(
                        of.iter()
                            .map(|value| (value.value as u64, text(value.name)))
                            .collect(),
                    ),
                    of.size(),
                )
            }
            _ => {
                let of = Composite::try_from(of).ok()?;
                (self.add_struct(&of), of.size())
            }
        };
        Some((kind, bytes as u32 * 8))
    }

    fn add_enum(&mut self, values: Vec<(u64, String)>) -> MemberKind {
        self.layouts.enums.push(EnumLayout { values });
        MemberKind::Enum(self.layouts.enums.len() as u32 - 1)
    }

    fn add_struct(&mut self, of: &Composite) -> MemberKind {
        let btf = self.btf;
        let members = of.iter().filter_map(|member| {
            self.member(text(member.name), btf.type_by_id(member.ty)?, member.attr)
        });
        let layout = StructLayout {
            name: text(of.name()),
            size: of.size() as u32,
            members: members.collect(),
        };
        self.layouts.structs.push(layout);
        MemberKind::Struct(self.layouts.structs.len() as u32 - 1)
    }

    fn member(&mut self, name: String, of: BtfType, place: MemberAttr) -> Option<Member> {
        let array = Array::try_from(of.skip_mods_and_typedefs()).ok();
        let (kind, width) = self.kind_of(array.as_ref().map_or(of, Array::contained_type))?;
        let (bit_offset, bits) = match place {
            MemberAttr::BitField {
                size: size @ 1..,
                offset,
            } => (offset, size.into()),
            MemberAttr::BitField { offset, .. } | MemberAttr::Normal { offset } => (offset, width),
        };
        Some(Member {
            name,
            bit_offset,
            bits,
            count: array.map(|array| array.capacity() as u32),
            kind,
        })
    }
}
