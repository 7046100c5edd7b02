//! Joins each ABI's syscall table with the definitions of its entry points.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};

use crate::abi::{self, Abi};
use crate::c_text;
use crate::definitions::{Definitions, Param};

const NEWER_ROWS: &str = include_str!("../supplement/syscall.tbl");
const NEWER_DEFINITIONS: &str = include_str!("../supplement/syscalls.def");

/// The calls of 32-bit Arm that strace knows by their usual names.
const USUAL_NAMES: [(&str, &str); 2] = [
    ("arm_fadvise64_64", "fadvise64_64"),
    ("arm_sync_file_range", "sync_file_range2"),
];

pub struct Signature {
    pub name: String,
    pub entry_point: String,
    pub params: Vec<Param>,
}

pub type Signatures = BTreeMap<u32, Signature>;

pub fn all(linux: &Path) -> Result<Vec<(&'static Abi, Signatures)>> {
    let definitions = Definitions::scan(linux)?;
    let mut newer = Definitions::default();
    newer.add(NEWER_DEFINITIONS, None);

    let mut all = Vec::new();
    for abi in abi::ALL {
        let rows = c_text::read(&linux.join(abi.syscall_table))?;
        let params = |entry_point: &str| {
            let found = definitions.params(entry_point, abi);
            found.or_else(|error| newer.params(entry_point, abi).map_err(|_| error))
        };
        let mut signatures = parse(NEWER_ROWS, &["all", abi.name], abi, params)?;
        signatures.extend(parse(&rows, abi.row_kinds, abi, params)?);
        all.push((abi, signatures));
    }
    Ok(all)
}

/// A row is `NUMBER KIND NAME [ENTRY [COMPAT_ENTRY]]`.
fn parse(
    rows: &str,
    kinds: &[&str],
    abi: &Abi,
    params: impl Fn(&str) -> Result<Vec<Param>>,
) -> Result<Signatures> {
    let mut signatures = Signatures::new();
    for row in rows.lines().filter(|row| !row.starts_with('#')) {
        let columns: Vec<_> = row.split_whitespace().collect();
        let [nr, kind, name, ref entries @ ..] = columns[..] else {
            continue;
        };
        if !kinds.contains(&kind) {
            continue;
        }
        let entry_point = match *entries {
            [_, compat, ..] if abi.is_compat && compat != "-" => compat,
            [native, ..] => native,
            [] => "sys_ni_syscall",
        };
        let (entry_point, params) = match entry_point.replacen("sys_", "", 1) {
            missing if missing == "ni_syscall" => Default::default(),
            entry_point => {
                let params = params(&entry_point);
                (entry_point, params.with_context(|| row.to_owned())?)
            }
        };
        let usual = USUAL_NAMES.iter().find(|names| names.0 == name);
        let signature = Signature {
            name: usual.map_or(name, |names| names.1).to_owned(),
            entry_point,
            params,
        };
        signatures.insert(nr.parse().with_context(|| row.to_owned())?, signature);
    }
    Ok(signatures)
}
