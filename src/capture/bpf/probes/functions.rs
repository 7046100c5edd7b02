//! Which of the kernel's functions the selected calls of x86-64, i386 and x32 pass through.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Syscall, syscall, x32};

use super::symbols::{Lookup, with_lookup};
use crate::capture::bpf::twins::c::probe_kind;
use crate::select::{PLAN_SLOTS, Selection};

/// Seccomp's check, under the names that it has had. Each has its own way to say no.
const SECCOMP_CHECKS: [(&str, probe_kind); 2] = [
    ("__seccomp_permit_syscall", probe_kind::PROBE_SECCOMP_PERMIT),
    ("__secure_computing", probe_kind::PROBE_SECCOMP_ERROR),
];
/// It answers ENOSYS for the gaps in the tables of all three ABIs. Numbers beyond them may pass it by.
const UNIMPLEMENTED: &str = "__x64_sys_ni_syscall";
/// These start a launched command, and show whether an exec was missed.
const ALWAYS_PROBED: [&str; 2] = ["execve", "execveat"];

#[derive(Default)]
pub struct Functions {
    /// By address, since a function can have several names and must be probed once.
    pub(super) kinds: BTreeMap<u64, u32>,
    /// The kernel follows the returns with a pool of a fixed size, as Linux did before 6.14.
    pub has_pool: bool,
    /// The address of `UNIMPLEMENTED`, if that is among the functions.
    unimplemented: Option<u64>,
    needs_unimplemented: bool,
    /// The selected calls that may pass no probe.
    unseen: Vec<String>,
}

impl Functions {
    pub fn find(selection: &Selection, has_pool: bool) -> Result<Functions> {
        with_lookup(|lookup| {
            let mut functions = Functions {
                has_pool,
                ..Functions::default()
            };
            // The kernels with a pool compile it so that it cannot be probed, and so does Linux 6.14.
            if let Some(address) = lookup(UNIMPLEMENTED)?.filter(|_| !has_pool) {
                functions.unimplemented = Some(address);
                functions.kinds.insert(address, probe_kind::PROBE_SYSCALL.0);
            }
            functions.add_seccomp(lookup)?;
            functions.add_selection(selection, lookup)?;
            Ok(functions)
        })
    }

    /// A function that the kernel may refuse, and that no selected call relies on.
    pub(super) fn dispensable(&self) -> Option<u64> {
        self.unimplemented.filter(|_| !self.needs_unimplemented)
    }

    pub fn check_complete(&self) -> Result<()> {
        match &self.unseen[..] {
            [] => Ok(()),
            [call] => bail!("probes may miss {call}, for which no function was found"),
            [call, others @ ..] => bail!(
                "probes may miss {call} and {} more, for which no function was found",
                others.len()
            ),
        }
    }

    fn add_seccomp(&mut self, lookup: Lookup) -> Result<()> {
        let found = (SECCOMP_CHECKS.iter())
            .find_map(|(name, kind)| Some(lookup(name).transpose()?.map(|at| (at, kind.0))));
        let (address, kind) = found.context("seccomp's check was not found in this kernel")??;
        self.kinds.insert(address, kind);
        Ok(())
    }

    fn add_selection(&mut self, selection: &Selection, lookup: Lookup) -> Result<()> {
        let is_wanted = |call: &Syscall, abi| {
            selection.needs(abi, call.nr() as i32) || ALWAYS_PROBED.contains(&call.name())
        };
        let has_i386 = lookup("__ia32_sys_read")?.is_some();
        for abi in [Abi::X86_64, Abi::I386] {
            for nr in (0..PLAN_SLOTS as i32).filter(|_| abi == Abi::X86_64 || has_i386) {
                match syscall(abi, nr) {
                    Some(call) if !is_wanted(call, abi) => {}
                    Some(call) if call.entry_point().is_empty() && self.unimplemented.is_some() => {
                        self.needs_unimplemented = true
                    }
                    Some(call) => self.add_call(call.name(), &names_of(call, abi), lookup)?,
                    // A newer kernel may have a call there.
                    None if selection.contains(abi, nr) => {
                        self.unseen.push(format!("syscall {nr}"))
                    }
                    None => {}
                }
            }
        }
        if lookup("__x64_compat_sys_execve")?.is_none() {
            return Ok(());
        }
        for nr in (x32::FIRST_NUMBER..).take(x32::NUMBERS) {
            if let Some(&x32::Variant { native, .. }) = x32::variant(Abi::X86_64, nr)
                && native.nr() as i32 != nr - x32::FIRST_NUMBER
                && is_wanted(native, Abi::X86_64)
            {
                self.add_call(native.name(), &names_in_x32(native.name()), lookup)?;
            }
        }
        Ok(())
    }

    /// Takes every one of `names` that the kernel has. A needless probe shows nothing.
    fn add_call(&mut self, call: &str, names: &[String], lookup: Lookup) -> Result<()> {
        let mut is_found = false;
        for name in names {
            if let Some(address) = lookup(name)? {
                self.kinds.insert(address, probe_kind::PROBE_SYSCALL.0);
                is_found = true;
            }
        }
        if !is_found && !self.unseen.iter().any(|known| known == call) {
            self.unseen.push(call.into());
        }
        Ok(())
    }
}

/// Kernels add and remove the `compat` forms of i386's calls, so both forms are named.
fn names_of(call: &Syscall, abi: Abi) -> Vec<String> {
    let stem = call.entry_point().trim_start_matches("compat_");
    match abi {
        _ if stem.is_empty() => Vec::new(),
        Abi::I386 => vec![
            format!("__ia32_sys_{stem}"),
            format!("__ia32_compat_sys_{stem}"),
        ],
        _ => vec![format!("__x64_sys_{stem}")],
    }
}

/// For a call that has a number of its own in x32, as in the kernel's `syscall_64.tbl`.
fn names_in_x32(call: &str) -> Vec<String> {
    let stem = match call {
        "rt_sigreturn" => "x32_rt_sigreturn".into(),
        "rt_sigtimedwait" | "recvmmsg" => format!("{call}_time64"),
        "preadv" | "pwritev" => format!("{call}64"),
        "preadv2" | "pwritev2" => call.replace('2', "64v2"),
        _ => call.into(),
    };
    vec![
        format!("__x64_compat_sys_{stem}"),
        format!("__x64_sys_{stem}"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The functions found in a kernel that has these symbols, each with its address.
    fn find_among(list: &str, symbols: &[(&str, u64)]) -> Functions {
        let execs = [("__x64_sys_execve", 1), ("__x64_sys_execveat", 2)];
        let lookup = |name: &str| {
            let found = symbols.iter().chain(&execs).find(|symbol| symbol.0 == name);
            Ok(found.map(|symbol| symbol.1))
        };
        let mut functions = Functions::default();
        let selection = Selection::parse(&[list.into()]).unwrap();
        functions.add_selection(&selection, &lookup).unwrap();
        functions
    }

    const I386: [(&str, u64); 3] = [
        ("__ia32_sys_read", 100),
        ("__ia32_compat_sys_execve", 3),
        ("__ia32_compat_sys_execveat", 4),
    ];

    #[test]
    fn a_call_is_probed_in_each_abi_and_in_socketcall_and_an_alias_once() {
        let symbols = [
            ("__x64_sys_connect", 10),
            ("__ia32_sys_connect", 11),
            ("__ia32_compat_sys_socketcall", 12),
            ("__x64_sys_getppid", 13),
            ("__ia32_sys_getppid", 13),
            ("__x64_sys_bind", 101),
        ];
        let functions = find_among("connect,getppid", &[&symbols[..], &I386].concat());
        let addresses: Vec<_> = functions.kinds.keys().copied().collect();
        assert_eq!(addresses, [1, 2, 3, 4, 10, 11, 12, 13]);
        functions.check_complete().unwrap();
    }

    #[test]
    fn a_call_that_lacks_a_function_in_any_abi_is_named() {
        let symbols = [&[("__x64_sys_chdir", 10)][..], &I386].concat();
        for (list, name) in [
            ("chdir", "chdir"),
            ("tuxcall", "tuxcall"),
            ("700", "syscall 700"),
        ] {
            let error = find_among(list, &symbols).check_complete().unwrap_err();
            assert!(
                error.to_string().contains(&format!("miss {name},")),
                "{error}"
            );
        }
    }
}
