//! Guesses where a call through a pointer can go.
//!
//! The code shows at which offset the pointer lay, and often at which offset its table did. Among
//! the structs that the caller handles, BTF shows which have such a member, and so its signature.
//! Any function with that signature may be the target.

use rustc_hash::FxHashSet;

use super::disassembly::PointerSource;
use crate::why::kernel::{TypeKey, Types};

/// The signatures that a call through `load` may have, in a function that handles `known` structs.
pub(super) fn signatures(
    types: &Types,
    load: PointerSource,
    known: &FxHashSet<TypeKey>,
) -> Vec<TypeKey> {
    let Some(slots) = load.offset.and_then(|offset| types.callbacks.get(&offset)) else {
        return Vec::new();
    };
    let pointees = |structs: &FxHashSet<TypeKey>, at: Option<u32>| -> FxHashSet<TypeKey> {
        let pointers = structs
            .iter()
            .filter_map(|owner| types.pointers.get(owner))
            .flatten();
        pointers
            .filter(|(offset, _)| at.is_none_or(|at| at == *offset))
            .map(|&(_, to)| to)
            .collect()
    };
    let in_tables = |tables: &FxHashSet<TypeKey>| {
        let found = slots.iter().filter(|(owner, _)| tables.contains(owner));
        Some(found.map(|(_, slot)| slot.signature).collect::<Vec<_>>())
            .filter(|all| !all.is_empty())
    };
    // The nearest tables first: as in file->f_op->f, ops->f, dentry->d_inode->i_op->f.
    let mut found = in_tables(&pointees(known, load.table_offset))
        .or_else(|| in_tables(known))
        .or_else(|| in_tables(&pointees(&pointees(known, None), load.table_offset)))
        .or_else(|| in_tables(&pointees(known, None)))
        .unwrap_or_default();
    // A table found in a global, such as a protocol family's, gives itself away by its arguments.
    let takes_known = slots.iter().map(|(_, slot)| slot).filter(|slot| {
        !slot.structs.is_empty() && slot.structs.iter().all(|name| known.contains(name))
    });
    found.extend(takes_known.map(|slot| slot.signature));
    found
}
