//! Struct layouts from the kernel's BTF, for structs that have no decoder of their own.

/// Types refer to one another by their index in these vectors. An index that is out of range, or a
/// member that lies outside its struct, is harmless: it prints as nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layouts {
    pub structs: Vec<StructLayout>,
    pub enums: Vec<EnumLayout>,
}

/// A struct or a union.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StructLayout {
    /// Without `struct`; empty if it has none.
    pub name: String,
    pub size: u32,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Empty for an anonymous struct or union, whose members then count as the parent's.
    pub name: String,
    pub bit_offset: u32,
    /// The width of the member, or of one element of an array.
    pub bits: u32,
    /// The number of elements, if the member is an array.
    pub count: Option<u32>,
    pub kind: MemberKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberKind {
    Signed,
    Unsigned,
    /// An array of these is a string.
    Char,
    Pointer,
    Enum(u32),
    Struct(u32),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EnumLayout {
    pub values: Vec<(u64, String)>,
}

/// The size of a page, unless the last enum states another. arm64 also has 16 and 64 KiB.
const USUAL_PAGE_SIZE: u64 = 4096;
const PAGE_SIZE: &str = "PAGE_SIZE";

impl Layouts {
    /// Notes the size of the kernel's pages, which a recording thus keeps too.
    #[must_use]
    pub fn with_page_size(mut self, size: u64) -> Layouts {
        if size != USUAL_PAGE_SIZE {
            let values = vec![(size, PAGE_SIZE.to_owned())];
            self.enums.push(EnumLayout { values });
        }
        self
    }

    pub(crate) fn page_size(&self) -> u64 {
        match self.enums.last().map(|last| &last.values[..]) {
            Some([(size, name)]) if name == PAGE_SIZE && size.is_power_of_two() => *size,
            _ => USUAL_PAGE_SIZE,
        }
    }

    pub(crate) fn find(&self, name: &str) -> Option<&StructLayout> {
        self.structs.iter().find(|layout| layout.name == name)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer(Vec::new());
        out.list(&self.structs, |out, layout| {
            out.name(&layout.name);
            out.number(layout.size);
            out.list(&layout.members, Writer::member);
        });
        out.list(&self.enums, |out, layout| {
            out.list(&layout.values, |out, (value, name)| {
                out.0.extend(value.to_le_bytes());
                out.name(name);
            });
        });
        out.0
    }

    /// `None` if `bytes` are not what [`Layouts::to_bytes`] gives for names that are C identifiers,
    /// or are more than 256 KiB.
    pub fn from_bytes(bytes: &[u8]) -> Option<Layouts> {
        let mut input = Reader(Some(bytes).filter(|bytes| bytes.len() <= MAX_BYTES)?);
        let structs = input.list(|input| {
            Some(StructLayout {
                name: input.name()?,
                size: input.number()?,
                members: input.list(Reader::member)?,
            })
        })?;
        let enums = input.list(|input| {
            let values =
                input.list(|input| Some((u64::from_le_bytes(input.take()?), input.name()?)))?;
            Some(EnumLayout { values })
        })?;
        input.0.is_empty().then_some(Layouts { structs, enums })
    }
}

/// Layouts are searched for each call that is printed from them, so a file may not make them vast.
const MAX_BYTES: usize = 256 << 10;
const NOT_AN_ARRAY: u32 = u32::MAX;

struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, number: u32) {
        self.0.extend(number.to_le_bytes());
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.number(items.len() as u32);
        items.iter().for_each(|item| write(self, item));
    }

    fn name(&mut self, name: &str) {
        self.list(name.as_bytes(), |out, &byte| out.0.push(byte));
    }

    fn member(&mut self, member: &Member) {
        let (tag, index) = match member.kind {
            MemberKind::Signed => (0, 0),
            MemberKind::Unsigned => (1, 0),
            MemberKind::Char => (2, 0),
            MemberKind::Pointer => (3, 0),
            MemberKind::Enum(index) => (4, index),
            MemberKind::Struct(index) => (5, index),
        };
        self.name(&member.name);
        let count = member.count.unwrap_or(NOT_AN_ARRAY);
        for number in [member.bit_offset, member.bits, count, tag, index] {
            self.number(number);
        }
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    fn number(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    /// Grows as items arrive, so that a false count allocates nothing.
    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| read(self)).collect()
    }

    fn name(&mut self) -> Option<String> {
        let letters = self.list(|input| {
            let [byte] = input.take()?;
            (byte.is_ascii_alphanumeric() || byte == b'_').then_some(byte)
        })?;
        String::from_utf8(letters).ok()
    }

    fn member(&mut self) -> Option<Member> {
        Some(Member {
            name: self.name()?,
            bit_offset: self.number()?,
            bits: self.number()?,
            count: Some(self.number()?).filter(|&count| count != NOT_AN_ARRAY),
            kind: match (self.number()?, self.number()?) {
                (0, 0) => MemberKind::Signed,
                (1, 0) => MemberKind::Unsigned,
                (2, 0) => MemberKind::Char,
                (3, 0) => MemberKind::Pointer,
                (4, index) => MemberKind::Enum(index),
                (5, index) => MemberKind::Struct(index),
                _ => return None,
            },
        })
    }
}
