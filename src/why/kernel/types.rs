//! What BTF says of the kernel's functions, and of the structs that hold pointers to them.

use std::hash::{BuildHasher, Hash};

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::capture::bpf::btf::{Btf, BtfFile, DIRECTORY, KERNEL, Type, kind};
use crate::wire::evidence::{Returns, Symbol};

/// Stands for a struct or a signature, alike in the kernel and in every module.
pub(in crate::why) type TypeKey = u64;

fn key(parts: impl Hash) -> TypeKey {
    FxBuildHasher.hash_one(parts)
}

#[derive(Clone)]
pub(in crate::why) struct Prototype {
    pub returns: Returns,
    pub signature: TypeKey,
    /// The structs that it takes or returns pointers to.
    pub structs: Vec<TypeKey>,
}

pub(in crate::why) struct Function {
    pub prototype: Prototype,
    pub btf_id: u32,
}

#[derive(Default)]
pub(in crate::why) struct Types {
    functions: FxHashMap<u64, Function>,
    /// For a struct: the offsets of its pointers to structs, and which.
    pub pointers: FxHashMap<TypeKey, Vec<(u32, TypeKey)>>,
    /// For an offset: the structs that have a pointer to a function there, and its prototype.
    pub callbacks: FxHashMap<u32, Vec<(TypeKey, Prototype)>>,
}

impl Types {
    /// Reads the kernel's BTF, and that of the modules that are loaded now.
    pub fn of_running_kernel() -> Result<Self> {
        let file = BtfFile::open(KERNEL)?;
        let kernel = file.parse(None)?;
        let mut types = Self::default();
        types.add(&kernel, None);
        for entry in std::fs::read_dir(DIRECTORY)?.flatten() {
            // A module that has just gone, or whose BTF is beyond us, is one without types.
            if let Some(module) = entry.file_name().to_str().filter(|&name| name != KERNEL)
                && let Ok(file) = BtfFile::open(module)
                && let Ok(btf) = file.parse(Some(&kernel))
            {
                types.add(&btf, Some(module));
            }
        }
        Ok(types)
    }

    /// The function of exactly this name.
    pub fn function(&self, symbol: &Symbol) -> Option<&Function> {
        self.functions
            .get(&key((symbol.module.as_deref(), symbol.name.as_bytes())))
    }

    /// The prototype of the symbol, or of the function that the compiler derived it from.
    pub fn prototype(&self, symbol: &Symbol) -> Option<&Prototype> {
        let name = (symbol.module.as_deref(), symbol.source_name().as_bytes());
        self.functions
            .get(&key(name))
            .map(|function| &function.prototype)
    }

    fn add(&mut self, btf: &Btf, module: Option<&str>) {
        for found in btf.own_types() {
            match found.kind {
                kind::FUNC => {
                    let prototype = prototype(btf, &btf.get(found.size_or_type));
                    let name = key((module, btf.name(found.name)));
                    self.functions.entry(name).or_insert(Function {
                        prototype,
                        btf_id: found.id,
                    });
                }
                kind::STRUCT if found.name != 0 => {
                    self.add_members(btf, key(btf.name(found.name)), &found, 0);
                }
                _ => {}
            }
        }
    }

    fn add_members(&mut self, btf: &Btf, owner: TypeKey, part: &Type, part_offset: u32) {
        for member in part.members() {
            let offset = part_offset + member.bit_offset / 8;
            let member = btf.resolve(member.type_id);
            match member.kind {
                kind::STRUCT | kind::UNION => self.add_members(btf, owner, &member, offset),
                kind::PTR => {
                    let target = btf.resolve(member.size_or_type);
                    if target.kind == kind::FUNC_PROTO {
                        let callback = (owner, prototype(btf, &target));
                        self.callbacks.entry(offset).or_default().push(callback);
                    } else if matches!(target.kind, kind::STRUCT | kind::FWD) {
                        let pointer = (offset, key(btf.name(target.name)));
                        self.pointers.entry(owner).or_default().push(pointer);
                    }
                }
                _ => {}
            }
        }
    }
}

fn prototype(btf: &Btf, proto: &Type) -> Prototype {
    let parameters = proto.extra.as_chunks::<2>().0.iter().map(|&[_, id]| id);
    let mut signature = 0;
    let mut structs = Vec::new();
    for id in parameters.chain([proto.size_or_type]) {
        let found = btf.resolve(id);
        let part = if found.kind == kind::PTR {
            let target = btf.resolve(found.size_or_type);
            let name = key(btf.name(target.name));
            if matches!(target.kind, kind::STRUCT | kind::FWD) {
                structs.push(name);
            }
            name
        } else {
            found.size_or_type.into()
        };
        signature = key((signature, found.kind, part));
    }
    Prototype {
        returns: returns(&btf.resolve(proto.size_or_type)),
        signature,
        structs,
    }
}

fn returns(found: &Type) -> Returns {
    match (found.kind, found.size_or_type) {
        (kind::PTR, _) => Returns::Pointer,
        _ if found.is_bool() => Returns::Bool,
        (kind::INT | kind::ENUM, 1) => Returns::Byte,
        (kind::INT | kind::ENUM, 2) => Returns::Short,
        (kind::INT | kind::ENUM, 4) => Returns::Int,
        (kind::INT, 8) => Returns::Long,
        _ => Returns::Nothing,
    }
}
