//! The manual's table of partly decoded syscalls is the one in the rows. `BLESS=1` rewrites it.

use std::collections::BTreeMap;

use rtrace_beauty::abi::Abi;
use rtrace_beauty::{Coverage, Syscall, syscalls};

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/syscalls.md");
const START: &str = "<!-- beauty/tests/docs.rs writes this table. -->\n";
const END: &str = "<!-- End of the table. -->";

fn table() -> String {
    let labels = ["", "i386: ", "arm64: ", "32-bit Arm: "];
    let mut seen = Vec::new();
    let is_new = |&(_, syscall): &(&str, &Syscall)| {
        let key = (syscall.name(), syscall.coverage());
        let is_new = !seen.contains(&key);
        seen.push(key);
        is_new
    };
    let all = (labels.into_iter().zip(Abi::ALL))
        .flat_map(|(label, &abi)| syscalls(abi).map(move |syscall| (label, syscall)));
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (abi, syscall) in all.filter(is_new) {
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
