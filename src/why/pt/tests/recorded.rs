//! Recordings of real hardware, which are kept beside the checkout and not in it.

use std::collections::BTreeMap;
use std::path::Path;

use libipt::packet::{Packet, PacketDecoder};

use super::say_skipped;
use crate::why::kernel::{Symbol, Symbols};
use crate::why::pt::calls::{BranchKind, TreeBuilder};
use crate::why::pt::decode::{Signature, over};

fn recording(name: &str) -> Option<Vec<u8>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../shared/pt")
        .join(name);
    std::fs::read(&path)
        .inspect_err(|_| say_skipped(&format!("{} is absent", path.display())))
        .ok()
}

/// The recordings are from Google's perf_data_converter; perf's own decoder gives the same counts.
#[test]
fn the_packets_of_a_hardware_recording_are_counted_right() {
    const CORE_M7_6Y75: Signature = Signature(0x406e3);
    let expected = [
        ("packets/cpu0.pt", [1, 8242, 505, 10, 1, 1, 15, 325, 1]),
        (
            "packets/cpu3.pt",
            [9, 61274, 11534, 139, 9, 9, 426, 2477, 23],
        ),
    ];
    for (name, expected) in expected {
        let Some(mut bytes) = recording(name) else {
            return;
        };
        let mut counts = [0; 9];
        let count = |decoder: &mut PacketDecoder<()>| {
            decoder.sync_forward().unwrap();
            for packet in decoder {
                counts[match packet.unwrap() {
                    Packet::Psb(_) => 0,
                    Packet::Tnt8(_) | Packet::Tnt64(_) => 1,
                    Packet::Tip(_) => 2,
                    Packet::Fup(_) => 3,
                    Packet::TipPge(_) => 4,
                    Packet::TipPgd(_) => 5,
                    Packet::Pip(_) => 6,
                    Packet::Mtc(_) => 7,
                    Packet::Tsc(_) => 8,
                    _ => continue,
                }] += 1;
            }
        };
        over(&mut bytes, CORE_M7_6Y75, count).unwrap();
        assert_eq!(counts, expected, "{name}");
    }
}

/// The branch list is from Jane Street's magic-trace, and so is the tree that it must give.
#[test]
fn the_branches_of_a_real_page_fault_give_its_call_tree() {
    let Some(bytes) = recording("kernel-branches/page_fault.perf") else {
        return;
    };
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
    let mut functions = BTreeMap::new();
    let mut branches = Vec::new();
    for line in String::from_utf8(bytes).unwrap().lines().skip(2) {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [.., target, place, _] = words[..] else {
            unreachable!()
        };
        let (name, offset) = place.split_once('+').unwrap();
        functions.insert(hex(target) - hex(offset), name.to_owned());
        let kind = match words[4] {
            "call" => BranchKind::Call,
            "return" => BranchKind::Return,
            "iret" => break,
            _ => BranchKind::Jump,
        };
        branches.push((kind, hex(target)));
    }
    let symbols = Symbols::new(
        functions
            .into_iter()
            .map(|(address, name)| Symbol {
                address,
                name,
                module: None,
            })
            .collect(),
    );
    let mut builder = TreeBuilder::new(&symbols, branches[0].1);
    branches[1..]
        .iter()
        .for_each(|&(kind, target)| builder.branch(kind, target, drop));
    let (tree, _) = builder.finish();

    let callees = |caller: &str| -> Vec<&str> {
        let call = tree.0.iter().position(|call| call.function == caller);
        tree.children(call)
            .into_iter()
            .map(|callee| tree.0[callee].function)
            .collect()
    };
    assert_eq!(tree.children(None), [0]);
    assert_eq!(
        callees("asm_exc_page_fault"),
        ["error_entry", "exc_page_fault", "error_return"]
    );
    assert_eq!(callees("error_entry"), ["sync_regs"]);
    assert_eq!(
        callees("exc_page_fault"),
        ["irqentry_enter", "do_user_addr_fault", "irqentry_exit"]
    );
    assert_eq!(
        callees("do_user_addr_fault"),
        [
            "down_read_trylock",
            "find_vma",
            "handle_mm_fault",
            "up_read"
        ]
    );
    assert_eq!(tree.0.last().unwrap().function, "native_iret");
}
