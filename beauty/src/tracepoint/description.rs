//! Reads a tracepoint's `format` file, which has a line for each field:
//!
//! ```text
//! field:pid_t pid; offset:12; size:4; signed:1;
//! ```

use super::print_format::pointer_conversions;

/// The tasks of this many pid fields get names.
pub const NAMED_TASKS: usize = 4;
const MAX_FIELDS: usize = 256;
const MAX_NAME: usize = 128;

#[derive(Clone, Debug)]
pub struct Tracepoint {
    name: String,
    description: String,
    fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: String,
    pub form: Form,
    place: Place,
    offset: u16,
    size: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Fixed,
    /// The field holds the 16-bit offset of its value, and then its 16-bit size.
    Absolute,
    /// The same, with an offset that counts from the field's end.
    Relative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Text,
    One(Number),
    /// With the size of an element.
    Many(Number, u8),
    Ipv4,
    Ipv6,
    SocketAddress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Number {
    Signed,
    Unsigned,
    Bool,
    Address,
    Pid,
}

impl Tracepoint {
    /// `name` is `SUBSYSTEM:NAME`. Both texts are untrusted, and give `None` if they make no sense.
    pub fn parse(name: &str, description: &str) -> Option<Tracepoint> {
        let (subsystem, event) = name.split_once(':')?;
        let (layout, printing) =
            (description.split_once("\nprint fmt:")).unwrap_or((description, ""));
        let mut conversions = pointer_conversions(printing);
        // Each line of a field searches them.
        conversions.truncate(MAX_FIELDS);
        let mut fields: Vec<Field> = Vec::new();
        for line in layout.lines() {
            let Some(line) = line.trim().strip_prefix("field:") else {
                continue;
            };
            let field = Field::parse(line, &conversions)?;
            // Those that all tracepoints share are not filled in for BPF.
            let is_own = !field.name.starts_with("common_") && field.size > 0;
            if is_own && fields.iter().all(|other| other.name != field.name) {
                fields.push(field);
            }
            if fields.len() > MAX_FIELDS {
                return None;
            }
        }
        (is_plain(subsystem) && is_plain(event)).then(|| Tracepoint {
            name: name.into(),
            description: description.into(),
            fields,
        })
    }

    /// `SUBSYSTEM:NAME`, which needs no escaping.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text that it was read from.
    pub fn description(&self) -> &str {
        &self.description
    }

    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| &*field.name)
    }

    /// Where the last field ends. The values of varying size follow.
    pub fn fixed_size(&self) -> u16 {
        self.fields.iter().map(Field::end).max().unwrap_or(0)
    }

    /// The offset of the field that locates the last value of varying size, and the offset from
    /// which that field counts.
    pub fn last_locator(&self) -> Option<(u16, u16)> {
        let field = self.fields.iter().rfind(|it| it.place != Place::Fixed)?;
        Some((field.offset, field.base()))
    }

    /// Those of the first [`NAMED_TASKS`] fields that are ids of tasks.
    pub fn pid_offsets(&self) -> impl Iterator<Item = u16> {
        let pids = self
            .fields
            .iter()
            .filter(|it| it.form == Form::One(Number::Pid));
        pids.map(|field| field.offset).take(NAMED_TASKS)
    }

    pub(super) fn fields(&self) -> &[Field] {
        &self.fields
    }
}

fn is_plain(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(is_allowed)
}

impl Field {
    fn parse(line: &str, conversions: &[(&str, &str)]) -> Option<Field> {
        let (declaration, facts) = line.split_once(';')?;
        let fact = |key: &str| {
            let value = facts.split(';').find_map(|it| it.trim().strip_prefix(key));
            value?.parse::<u16>().ok()
        };
        let (offset, size) = (fact("offset:")?, fact("size:")?);
        offset.checked_add(size)?;
        // The length of an array may be an expression, or have several dimensions.
        let (declaration, length) = match declaration.strip_suffix(']') {
            Some(rest) => rest
                .split_once('[')
                .map(|(it, length)| (it, Some(length)))?,
            None => (declaration, None),
        };
        let (c_type, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let (place, c_type) = match c_type.split_once(' ') {
            Some(("__data_loc", rest)) => (Place::Absolute, rest),
            Some(("__rel_loc", rest)) => (Place::Relative, rest),
            _ => (Place::Fixed, c_type),
        };
        let c_type = c_type
            .trim()
            .trim_end_matches("[]")
            .trim_start_matches("const ");
        let conversion = conversions.iter().find(|it| it.0 == name).map(|it| it.1);
        let is_single = place == Place::Fixed && length.is_none() && is_word_size(size);
        let number = match c_type {
            _ if c_type.ends_with('*') || (is_single && conversion.is_some()) => Number::Address,
            "pid_t" if is_single && size == 4 => Number::Pid,
            "bool" => Number::Bool,
            _ if fact("signed:") == Some(1) => Number::Signed,
            _ => Number::Unsigned,
        };
        let form = match conversion.and_then(|letters| letters.get(..2)) {
            Some("I4") if !c_type.ends_with('*') => Form::Ipv4,
            _ if is_single => Form::One(number),
            Some("I6") => Form::Ipv6,
            Some("IS") => Form::SocketAddress,
            _ if c_type == "char" => Form::Text,
            _ => Form::Many(number, element_size(c_type, size, length)),
        };
        (is_plain(name) && (place == Place::Fixed || size == 4)).then(|| Field {
            name: name.into(),
            form,
            place,
            offset,
            size,
        })
    }

    fn end(&self) -> u16 {
        self.offset + self.size
    }

    fn base(&self) -> u16 {
        match self.place {
            Place::Relative => self.end(),
            Place::Fixed | Place::Absolute => 0,
        }
    }

    /// Its value in an entry, or `None` if the entry is too short.
    pub fn bytes_in<'a>(&self, entry: &'a [u8]) -> Option<&'a [u8]> {
        let own = entry.get(self.offset.into()..self.end().into())?;
        if self.place == Place::Fixed {
            return Some(own);
        }
        let [offset, size] = bytemuck::pod_read_unaligned::<[u16; 2]>(own).map(usize::from);
        entry.get(usize::from(self.base()) + offset..)?.get(..size)
    }
}

fn is_word_size(size: u16) -> bool {
    matches!(size, 1 | 2 | 4 | 8)
}

/// An array of a type whose size cannot be told is shown as its bytes.
fn element_size(c_type: &str, size: u16, length: Option<&str>) -> u8 {
    let by_length = length.and_then(|length| size.checked_div(length.parse().ok()?));
    if let Some(size) = by_length.filter(|&size| is_word_size(size)) {
        return size as u8;
    }
    let c_type = c_type
        .trim_start_matches("unsigned ")
        .trim_start_matches('_');
    match c_type {
        "u64" | "s64" | "uint64_t" | "long" | "long long" | "cpumask_t" => 8,
        "u32" | "s32" | "uint32_t" | "int" => 4,
        "u16" | "s16" | "uint16_t" | "short" => 2,
        _ if c_type.ends_with('*') => 8,
        _ => 1,
    }
}
