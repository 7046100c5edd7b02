//! Tests on recordings of real hardware. Those belong to other projects and are not in this one,
//! so these tests run only under `--ignored`, with `RTRACE_PT_DATA` naming the recordings' folder.

use std::collections::BTreeMap;
use std::path::Path;

use libipt::packet::{Packet, PacketDecoder};

use super::call_tree::{BranchKind, TreeBuilder};
use super::decode::{Signature, with_libipt};
use crate::wire::evidence::{Symbol, Symbols};

fn recording(name: &str) -> Vec<u8> {
    let folder = std::env::var_os("RTRACE_PT_DATA").expect("RTRACE_PT_DATA is not set");
    let path = Path::new(&folder).join(name);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The recordings are from Google's perf_data_converter; perf's own decoder gives the same counts.
#[test]
#[ignore = "needs the recordings that RTRACE_PT_DATA names"]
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
        let mut bytes = recording(name);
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
        with_libipt(&mut bytes, CORE_M7_6Y75, count).unwrap();
        assert_eq!(counts, expected, "{name}");
    }
}

/// The branch list is from Jane Street's magic-trace, and so is the tree that it must give.
#[test]
#[ignore = "needs the recordings that RTRACE_PT_DATA names"]
fn the_branches_of_a_real_page_fault_give_its_call_tree() {
    let bytes = recording("kernel-branches/page_fault.perf");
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
