//! Holds the committed tables against the installed headers of every ABI, which needs no kernel
//! tree. Those headers may be older or newer, so only the names that both sides know are compared.

use std::collections::HashMap;
use std::path::Path;

use crate::c_text::{self, regex};
use crate::compiler::Compiler;
use crate::manifest::Table;
use crate::{OUTPUT, abi, constants, modules, read_manifest};

/// The requests whose structs grew, or became x86's alone, between Linux 6.1 and 6.12.
const CHANGED: [&str; 7] = [
    "DRM_IOCTL_SYNCOBJ_WAIT",
    "DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT",
    "KVM_HYPERV_EVENTFD",
    "KVM_XEN_HVM_GET_ATTR",
    "KVM_XEN_HVM_SET_ATTR",
    "KVM_XEN_VCPU_GET_ATTR",
    "KVM_XEN_VCPU_SET_ATTR",
];

type Values = HashMap<String, u64>;

/// The tables of a generated module by name, each with its values under every ABI.
fn committed(family: &str) -> HashMap<String, Vec<Values>> {
    let text = c_text::read(&Path::new(OUTPUT).join(format!("{family}.rs"))).unwrap();
    let entry = regex(r#"\(0x(\w+), "(\w+)"\)"#);
    let mut all = HashMap::new();
    for table in regex(r"static (\w+): Table = ([^;]*);").captures_iter(&text) {
        let values: Values = (entry.captures_iter(&table[2]))
            .map(|found| (found[2].into(), u64::from_str_radix(&found[1], 16).unwrap()))
            .collect();
        all.insert(table[1].to_owned(), vec![values; abi::ALL.len()]);
    }
    for table in regex(r"static (\w+): .*ByAbi\(\[&(.*)\]\);").captures_iter(&text) {
        let variants = table[2].split(", &").map(|name| all[name][0].clone());
        all.insert(table[1].to_owned(), variants.collect());
    }
    all
}

fn is_installed(table: &Table) -> bool {
    let has = |abi: &abi::Abi, header: &String| {
        let is_the_compilers = header == "stddef.h";
        is_the_compilers
            || Path::new(&format!("/usr/{}/include/{header}", abi.clang_target)).exists()
    };
    table.internal.is_empty()
        && (table.abis.iter()).all(|abi| table.headers.iter().all(|header| has(abi, header)))
}

#[test]
fn every_abi_has_the_constants_of_its_own_headers() {
    let (mut tables, mut ours) = (Vec::new(), Vec::new());
    for family in modules().unwrap() {
        if family != "errno" && family != "syscalls" {
            let mut generated = committed(&family);
            for table in read_manifest(&family)
                .unwrap()
                .into_iter()
                .filter(is_installed)
            {
                ours.push(generated.remove(&table.name).expect(&table.name));
                tables.push(table);
            }
        }
    }
    let theirs = constants::evaluate(&tables, &Compiler::WITHOUT_TREE).unwrap();

    let (mut compared, mut differences) = (0, String::new());
    for ((table, ours), theirs) in tables.iter().zip(&ours).zip(&theirs) {
        let is_ours = |name: &str| ours.iter().any(|values| values.contains_key(name));
        for ((abi, ours), theirs) in abi::ALL.iter().zip(ours).zip(theirs) {
            for (value, name) in theirs {
                if !is_ours(name) || CHANGED.contains(&name.as_str()) {
                    continue;
                }
                compared += 1;
                let (table, abi, found) = (&table.name, abi.name, ours.get(name));
                if found != Some(value) {
                    differences +=
                        &format!("{table}: {name} is {value:#x} on {abi}, not {found:x?}\n");
                }
            }
        }
    }
    assert!(differences.is_empty(), "{differences}");
    assert!(
        compared > 10_000,
        "only {compared} constants were compared; gen/README.md names the headers to install"
    );
}

#[test]
fn every_abi_has_the_syscall_numbers_of_its_own_headers() {
    let text = c_text::read(&Path::new(OUTPUT).join("syscalls.rs")).unwrap();
    let signature = regex(r#"nr: (\d+), name: "(\w+)""#);
    let lists: Vec<_> = text.split("pub static").skip(1).collect();
    assert_eq!(lists.len(), abi::ALL.len());
    let manifest = crate::manifest::parse(
        "[NUMBERS]\nheaders: asm/unistd.h\n__NR_* __ARM_NR_* !*_BASE !*_MASK !__NR_syscalls !__NR_arch_specific_syscall",
    );
    let numbers = constants::evaluate(&manifest.unwrap(), &Compiler::WITHOUT_TREE).unwrap();
    for ((abi, list), theirs) in abi::ALL.iter().zip(lists).zip(&numbers[0]) {
        let ours: HashMap<u64, String> = (signature.captures_iter(list))
            .map(|found| (found[1].parse().unwrap(), found[2].to_owned()))
            .collect();
        assert!(theirs.len() > 300);
        for (number, name) in theirs {
            // A number can have two names.
            let mut names = theirs.iter().filter(|other| other.0 == *number);
            let agrees = names.any(|(_, name)| {
                let plain = name.split_once("NR_").unwrap().1.trim_start_matches("arm_");
                ours.get(number).is_some_and(|ours| ours == plain)
            });
            assert!(agrees, "{name} is {number} on {}", abi.name);
        }
    }
}
