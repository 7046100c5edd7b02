//! Joins the kernel's syscall tables with the rows of the families.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::abi::Abi;
use crate::defaults;
use crate::family::FAMILIES;
use crate::kind::Arg;
use crate::row::{Class, Coverage, NO_CLASS, Row, row};
use crate::table::{Param, Signature};
use crate::x32;

/// A syscall under one ABI.
pub struct Syscall {
    pub(crate) abi: Abi,
    pub(crate) row: &'static Row,
    pub(crate) arguments: Vec<Argument>,
    pub(crate) signature: &'static Signature,
}

#[derive(Clone, Copy)]
pub(crate) struct Argument {
    pub index: u8,
    pub name: &'static str,
    pub kind: Arg,
    /// By its declaration, whether or not a call uses it.
    pub is_address: bool,
}

pub(crate) const UNNAMED: [&str; 6] = ["arg0", "arg1", "arg2", "arg3", "arg4", "arg5"];

static UNDESCRIBED: Row =
    row("", NO_CLASS, &[]).partial("arguments are decoded by their C types only");

/// The name of a value, from that of its low half.
fn whole_name(half: &str) -> &str {
    let whole = ["_low", "_lo", "_l", "lo"]
        .iter()
        .find_map(|end| half.strip_suffix(end));
    whole.unwrap_or(half)
}

impl Syscall {
    /// What the arguments of a number that no syscall has are called.
    pub const NAMELESS_ARGUMENTS: [&str; 6] = UNNAMED;

    fn new(abi: Abi, signature: &'static Signature, row: &'static Row) -> Syscall {
        let params = signature.params;
        let count = match row.params.len() {
            0 if signature.entry_point.is_empty() && row.names.is_empty() => UNNAMED.len(),
            0 => params.len().max(row.args.len()),
            named => named,
        };
        let argument = |index: usize| {
            let name = row.params.get(index).copied();
            let name = name.or(params.get(index).map(|param| param.name));
            let kind = row.args.get(index).filter(|&&kind| !kind.is_auto());
            let kind = kind.map_or_else(|| defaults::kind(params, index), |&kind| kind);
            let name = name.unwrap_or(UNNAMED[index]);
            Argument {
                index: index as u8,
                name: if kind.is_split() {
                    whole_name(name)
                } else {
                    name
                },
                kind,
                is_address: params.get(index).is_some_and(defaults::is_address),
            }
        };
        Syscall {
            abi,
            row,
            arguments: (0..count).map(argument).collect(),
            signature,
        }
    }

    /// One that the kernel has no signature for.
    pub(crate) fn of_row(abi: Abi, name: &'static str, row: &'static Row) -> Syscall {
        Syscall::new(abi, signature_of(name, &[]), row)
    }

    /// The same under another name, and with other kinds for some arguments.
    pub(crate) fn renamed(
        &self,
        name: &'static str,
        kinds: impl Iterator<Item = (u8, Arg)>,
    ) -> Syscall {
        let mut arguments = self.arguments.clone();
        kinds.for_each(|(index, kind)| arguments[usize::from(index)].kind = kind);
        Syscall {
            signature: signature_of(name, self.params()),
            arguments,
            ..*self
        }
    }

    pub fn nr(&self) -> u32 {
        self.signature.nr
    }

    pub fn name(&self) -> &'static str {
        self.signature.name
    }

    /// The kernel's function for it, without `sys_`, as in `newstat`. Empty if it has none.
    pub fn entry_point(&self) -> &'static str {
        self.signature.entry_point
    }

    pub fn in_class(&self, class: Class) -> bool {
        self.row.classes & class.bit() != 0
    }

    /// The arguments as the kernel's source declares them.
    pub fn params(&self) -> &'static [Param] {
        self.signature.params
    }

    /// The names under which a [`Visitor`](crate::Visitor) may be given its arguments.
    pub fn argument_names(&self) -> impl Iterator<Item = &'static str> {
        let names = |argument: &Argument| [Some(argument.name), argument.kind.extra_member()];
        self.arguments.iter().flat_map(names).flatten()
    }

    pub fn coverage(&self) -> Coverage {
        self.row.coverage
    }
}

/// The tables that hold these are built once and never dropped.
fn signature_of(name: &'static str, params: &'static [Param]) -> &'static Signature {
    Box::leak(Box::new(Signature {
        nr: u32::MAX,
        name,
        entry_point: "",
        params,
    }))
}

struct Syscalls {
    by_number: Vec<Option<Syscall>>,
    /// Their numbers are too high for an index.
    private: Vec<Syscall>,
}

fn build(abi: Abi) -> Syscalls {
    let mut rows: HashMap<&str, &Row> = HashMap::with_capacity(512);
    for row in FAMILIES.iter().copied().flatten() {
        for name in row.names.split_ascii_whitespace() {
            if row.only_on == 0 {
                rows.entry(name).or_insert(row);
            } else if row.only_on & 1 << abi.code() != 0 {
                rows.insert(name, row);
            }
        }
    }
    let (mut by_number, mut private) = (Vec::new(), Vec::new());
    for signature in abi.facts().signatures {
        let nr = signature.nr as usize;
        let row = rows.get(signature.name).copied().unwrap_or(&UNDESCRIBED);
        let syscall = Syscall::new(abi, signature, row);
        if abi.private_base().is_some_and(|base| nr >= base as usize) {
            private.push(syscall);
        } else {
            by_number.resize_with(by_number.len().max(nr + 1), || None);
            by_number[nr] = Some(syscall);
        }
    }
    Syscalls { by_number, private }
}

#[inline]
fn table(abi: Abi) -> &'static Syscalls {
    const COUNT: usize = Abi::ALL.len();
    static TABLES: [OnceLock<Syscalls>; COUNT] = [const { OnceLock::new() }; COUNT];
    TABLES[abi as usize].get_or_init(|| build(abi))
}

/// In the order of their numbers. Those of x32 are not listed.
pub fn syscalls(abi: impl Into<Abi>) -> impl Iterator<Item = &'static Syscall> {
    let table = table(abi.into());
    table.by_number.iter().flatten().chain(&table.private)
}

#[inline]
pub fn syscall(abi: impl Into<Abi>, nr: i32) -> Option<&'static Syscall> {
    let abi = abi.into();
    let (table, nr) = (table(abi), u32::try_from(nr).ok()?);
    match table.by_number.get(nr as usize) {
        Some(syscall) => syscall.as_ref(),
        None if x32::is_x32(abi, nr as i32) => Some(&x32::variant(abi, nr as i32)?.syscall),
        None => table.private.iter().find(|syscall| syscall.nr() == nr),
    }
}
