//! Taking the layouts of structs that have no decoder from the kernel's BTF.

use rtrace_beauty::{EnumLayout, Layouts, Member, MemberKind, StructLayout, wanted_structs};

use crate::capture::bpf::btf::{self, Btf, BtfFile, KERNEL, Type, kind};

/// A kernel without BTF gives none, and its structs then show as addresses.
pub fn layouts_of_running_kernel() -> Layouts {
    let read = || anyhow::Ok(from_kernel(&BtfFile::open(KERNEL)?.parse(None)?));
    read().unwrap_or_else(|_| with_page_size(Layouts::default()))
}

pub fn from_kernel(btf: &Btf) -> Layouts {
    let wanted = wanted_structs();
    let mut builder = Builder {
        btf,
        layouts: Layouts::default(),
    };
    for found in btf.structs_named(|name| wanted.iter().any(|wanted| name == wanted.as_bytes())) {
        builder.add_struct(found);
    }
    with_page_size(builder.layouts)
}

fn with_page_size(layouts: Layouts) -> Layouts {
    layouts.with_page_size(super::page_size() as u64)
}

struct Builder<'a> {
    btf: &'a Btf<'a>,
    layouts: Layouts,
}

impl Builder<'_> {
    fn text(&self, name: u32) -> String {
        String::from_utf8_lossy(self.btf.name(name)).into()
    }

    /// How to print a value of this type, and its width in bits.
    fn kind_of(&mut self, of: Type) -> Option<(MemberKind, u32)> {
        let kind = match of.kind {
            kind::PTR => return Some((MemberKind::Pointer, usize::BITS)),
            kind::INT if self.btf.name(of.name) == b"char" => MemberKind::Char,
            kind::INT if of.is_signed() => MemberKind::Signed,
            kind::INT => MemberKind::Unsigned,
            kind::ENUM | kind::ENUM64 => self.add_enum(of),
            kind::STRUCT | kind::UNION => self.add_struct(of),
            _ => return None,
        };
        Some((kind, of.size_or_type * 8))
    }

    fn add_enum(&mut self, of: Type) -> MemberKind {
        // A name, the value's low word and, in 64 bits, its high word.
        let values = of
            .extra
            .chunks_exact(if of.kind == kind::ENUM { 2 } else { 3 })
            .map(|words| {
                let high = words.get(2).copied().unwrap_or(0);
                (
                    u64::from(high) << 32 | u64::from(words[1]),
                    self.text(words[0]),
                )
            });
        let values = values.collect();
        self.layouts.enums.push(EnumLayout { values });
        MemberKind::Enum(self.layouts.enums.len() as u32 - 1)
    }

    fn add_struct(&mut self, of: Type) -> MemberKind {
        let layout = StructLayout {
            name: self.text(of.name),
            size: of.size_or_type,
            members: of
                .members()
                .filter_map(|member| self.member(member))
                .collect(),
        };
        self.layouts.structs.push(layout);
        MemberKind::Struct(self.layouts.structs.len() as u32 - 1)
    }

    fn member(&mut self, member: btf::Member) -> Option<Member> {
        let of = self.btf.resolve(member.type_id);
        let array = of.array();
        let (kind, width) =
            self.kind_of(array.map_or(of, |(element, _)| self.btf.resolve(element)))?;
        Some(Member {
            name: self.text(member.name),
            bit_offset: member.bit_offset,
            bits: if member.bits == 0 { width } else { member.bits },
            count: array.map(|(_, length)| length),
            kind,
        })
    }
}
