//! The manual's table of partly decoded syscalls is the one in the rows. `BLESS=1` rewrites it.

use std::collections::BTreeMap;

use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Coverage, Syscall, syscalls};

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/syscalls.md");
const START: &str = "<!-- beauty/tests/docs.rs writes this table. -->\n";
const END: &str = "<!-- End of the table. -->";

fn table() -> String {
    let is_new = |old: &&Syscall| {
        !syscalls(Abi::X86_64)
            .any(|new| (new.name(), new.coverage()) == (old.name(), old.coverage()))
    };
    let native = syscalls(Abi::X86_64).map(|syscall| ("", syscall));
    let compat = syscalls(Abi::I386)
        .filter(is_new)
        .map(|syscall| ("i386: ", syscall));
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (abi, syscall) in native.chain(compat) {
        if let Coverage::Partial(missing) = syscall.coverage() {
            groups
                .entry((abi, missing))
                .or_default()
                .push(format!("`{}`", syscall.name()));
        }
    }
    let mut rows: Vec<_> = groups
        .iter()
        .map(|((abi, missing), names)| format!("| {abi}{} | {missing} |\n", names.join(", ")))
        .collect();
    rows.sort();
    format!(
        "\n| Syscalls | What is missing |\n| --- | --- |\n{}\n",
        rows.concat()
    )
}

#[test]
fn the_manual_lists_what_is_partly_decoded() {
    let manual = std::fs::read_to_string(MANUAL).unwrap();
    let (before, rest) = manual.split_once(START).unwrap();
    let (listed, after) = rest.split_once(END).unwrap();
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(MANUAL, [before, START, &table(), END, after].concat()).unwrap();
    } else {
        assert_eq!(
            listed,
            table(),
            "run: BLESS=1 cargo test -p rtrace-beauty --test docs"
        );
    }
}
