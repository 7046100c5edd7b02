//! The programs that follow operations: which of them run, their plans, and what is left at the end.

use anyhow::Result;
use bytemuck::{Pod, Zeroable, bytes_of};
use libbpf_rs::{MapCore, MapFlags, MapHandle, OpenProgramMut};
use rtrace_beauty::operation::{self, Traits};
use rtrace_beauty::plan;

use super::Attachment;
use super::btf::{Btf, kind};
use super::kernel::Preemption;
use super::skeletons::core::{OpenCoreMaps, OpenCoreProgs};
use super::twins::{c, same_layout, same_values};
use crate::arch;
use crate::capture::clock;
use crate::capture::plans::Plans;
use crate::notice::notice;
use crate::wire::arguments::{ArgumentHead, SOURCE_BITS, source};
use crate::wire::operation::{OperationDescription, operation_flag};
use crate::wire::{self, CallBody, Content, Head, flag, push_record, split_pod};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct OpcodePlan {
    entry: u16,
    exit: u16,
    traits: u32,
    offsets: [u8; 6],
    sizes: [u8; 6],
    or_len: u8,
    file_argument: u8,
    is_selected: u8,
    is_raw: u8,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PendingOperation {
    serial: u32,
    pid: u32,
    tid: u32,
    flags: u32,
}

same_layout!(
    OpcodePlan = opcode_plan {
        entry,
        exit,
        traits,
        offsets,
        sizes,
        or_len,
        file_argument,
        is_selected,
        is_raw
    }
);
same_layout!(
    PendingOperation = pending_operation {
        serial,
        pid,
        tid,
        flags
    }
);
same_layout!(
    OperationDescription = operation_description {
        ring,
        user_data,
        address,
        call,
        flags,
        file_argument,
        reserved
    }
);
same_values!(operation_flag {
    operation_flag::IS_CONNECT => OPERATION_IS_CONNECT,
    operation_flag::IS_RAW => OPERATION_IS_RAW,
    operation_flag::IS_REGISTERED => OPERATION_IS_REGISTERED,
    operation_flag::HAS_NO_FDS => OPERATION_HAS_NO_FDS,
    operation_flag::GOES_ON => OPERATION_GOES_ON,
    operation_flag::FOLLOWS_CALL => OPERATION_FOLLOWS_CALL,
    operation_flag::IS_UNPAIRED => OPERATION_IS_UNPAIRED,
    operation_flag::IS_QUIET => OPERATION_IS_QUIET,
});
same_values!(opcode_trait {
    Traits::FILE => TRAIT_FILE,
    Traits::OPENS => TRAIT_OPENS,
    Traits::CLOSES => TRAIT_CLOSES,
    Traits::TAKES_DATA => TRAIT_TAKES_DATA,
    Traits::VECTOR => TRAIT_VECTOR,
    Traits::MESSAGE => TRAIT_MESSAGE,
    Traits::SENDS_OR_RECEIVES => TRAIT_SENDS_OR_RECEIVES,
    Traits::SPLICES => TRAIT_SPLICES,
    Traits::ACCEPTS => TRAIT_ACCEPTS,
    Traits::MULTISHOT => TRAIT_MULTISHOT,
});

fn selects(content: &Content, code: u8, is_raw: bool) -> bool {
    let numbers = match is_raw {
        true => [operation::number(code, true, &[0; 6]); 2],
        false => operation::numbers(code),
    };
    (numbers.iter()).any(|&nr| content.selection.selects_operation(arch::NATIVE, nr))
}

/// The contents of `opcode_plans`. A 32-bit program lays its structs out otherwise, so its requests stay raw.
pub fn compile(content: &Content, plans: &mut Plans) -> Vec<OpcodePlan> {
    let mut plan_of = |code: u8, is_native: bool| {
        let known = operation::opcode(code).filter(|_| is_native);
        let fields = known.map_or(operation::raw_fields(), |opcode| opcode.fields);
        let is_selected = selects(content, code, known.is_none());
        let described = operation::described(arch::NATIVE, operation::numbers(code)[0]);
        let plan = described.filter(|_| is_selected && known.is_some());
        let plan =
            plan.map(|it| plan::compile(it, &content.plans, &plans.layouts, &mut plans.steps));
        let or_len = fields.iter().enumerate();
        OpcodePlan {
            entry: plan.map_or(0, |plan| plan.entry),
            exit: plan.map_or(0, |plan| plan.exit),
            traits: known.map_or(0, |opcode| opcode.traits),
            offsets: fields.map(|field| field.offset),
            sizes: fields.map(|field| field.size),
            or_len: or_len.map(|(bit, it)| u8::from(it.or_len) << bit).sum(),
            file_argument: known.map_or(0, |opcode| opcode.file_argument()),
            is_selected: is_selected.into(),
            is_raw: known.is_none().into(),
        }
    };
    let places = [true, false].map(|is_native| (0..=u8::MAX).map(move |code| (code, is_native)));
    let places = places.into_iter().flatten();
    places
        .map(|(code, is_native)| plan_of(code, is_native))
        .collect()
}

/// Which operations are wanted, and can be seen on this kernel.
#[derive(Clone, Copy, Default)]
pub struct Hooks {
    pub requests: bool,
    pub connects: bool,
    /// Requests are followed on classic tracepoints, whose programs cannot be preempted.
    is_classic: bool,
    is_preemptible: bool,
}

impl Hooks {
    pub fn choose(content: &Content, types: &Btf) -> Hooks {
        if !content.operations {
            return Hooks::default();
        }
        let has =
            |point: &str| (types.find(kind::TYPEDEF, &format!("btf_trace_{point}"))).is_some();
        // A kernel that was built without the feature has nothing to show.
        let usable = |points: &[&str], feature: &str, what: &str| {
            let missing = points.iter().find(|point| !has(point));
            if let Some(point) = missing
                && types.find(kind::STRUCT, feature).is_some()
            {
                notice(format_args!(
                    "this kernel lacks the tracepoint {point}, so {what} cannot be shown"
                ));
            }
            missing.is_none()
        };
        let wants_requests =
            (0..=u8::MAX).any(|code| selects(content, code, operation::opcode(code).is_none()));
        let mut selected = content.selection.syscalls(arch::NATIVE);
        let requests = [
            submission_point(types),
            "io_uring_complete",
            "io_uring_req_failed",
            "io_uring_cqe_overflow",
        ];
        Hooks {
            requests: wants_requests
                && usable(&requests, "io_ring_ctx", "the requests of io_uring"),
            connects: selected.any(|syscall| syscall.name() == "connect")
                && usable(
                    &["inet_sock_set_state"],
                    "tcp_sock",
                    "the outcomes of connects",
                ),
            ..Hooks::default()
        }
    }

    pub(super) fn guard_against(&mut self, preemption: Preemption) {
        self.is_preemptible = preemption != Preemption::Never;
        self.is_classic =
            self.requests && self.is_preemptible && Attachment::Classic.check().is_ok();
    }

    /// Keeps one form of a program for requests, or neither. A companion's has to have the core's
    /// form, to run before it.
    pub fn choose_form(self, raw: &mut OpenProgramMut, classic: &mut OpenProgramMut) {
        raw.set_autoload(self.requests && !self.is_classic);
        classic.set_autoload(self.is_classic);
    }

    pub(super) fn keep_programs(self, progs: &mut OpenCoreProgs) {
        self.choose_form(&mut progs.submit_raw, &mut progs.submit_classic);
        self.choose_form(&mut progs.complete_raw, &mut progs.complete_classic);
        self.choose_form(&mut progs.refuse_raw, &mut progs.refuse_beside_classic);
        for (program, is_kept) in [
            (&mut progs.on_overflow, self.requests),
            (&mut progs.on_tcp_state, self.connects),
            (
                &mut progs.softirq_on_tcp_state,
                self.connects && !self.is_preemptible,
            ),
            (
                &mut progs.spare_on_tcp_state,
                self.connects && self.is_preemptible,
            ),
        ] {
            program.set_autoload(is_kept);
        }
    }

    /// The form of the programs for requests, if there are any.
    pub(super) fn form(self) -> Option<Attachment> {
        self.requests.then_some(match self.is_classic {
            true => Attachment::Classic,
            false => Attachment::Btf,
        })
    }

    /// A map that no program uses need not be large.
    pub fn size_maps(self, maps: &mut OpenCoreMaps) -> Result<()> {
        for (map, is_used) in [
            (&mut maps.pending_requests, self.requests),
            (&mut maps.multishot_requests, self.requests),
            (&mut maps.traced_rings, self.requests),
            (&mut maps.pending_connects, self.connects),
        ] {
            if !is_used {
                map.set_max_entries(1)?;
            }
        }
        Ok(())
    }
}

/// All copies of the program for connects have this.
pub const CONNECT_SECTION: &str = "raw_tp/inet_sock_set_state";

/// Whether a program with this section follows operations.
pub fn owns(section: &str) -> bool {
    section == CONNECT_SECTION
        || section.starts_with("raw_tp/io_uring_")
        || section.starts_with("tracepoint/io_uring/")
}

/// The programs name this tracepoint as it has been called since Linux 6.4.
pub fn submission_point(types: &Btf) -> &'static str {
    match types.find(kind::TYPEDEF, "btf_trace_io_uring_submit_req") {
        Some(_) => "io_uring_submit_req",
        None => "io_uring_submit_sqe",
    }
}

/// Whether the tracepoint of completions passes a whole entry, and not each of its members.
pub fn completes_by_entry(types: &Btf) -> bool {
    const WITH_ENTRY: usize = 4;
    let typedef = types.find(kind::TYPEDEF, "btf_trace_io_uring_complete");
    let prototype = typedef.map(|id| types.resolve(types.resolve(id).size_or_type));
    prototype.is_some_and(|prototype| prototype.extra.len() == 2 * WITH_ENTRY)
}

/// The last record of each operation in these maps, oldest first, which says that it is still pending.
pub fn list_pending(maps: &[MapHandle]) -> Vec<Vec<u8>> {
    let values = maps.iter().flat_map(|map| {
        let keys = map.keys().take(map.max_entries() as usize);
        keys.filter_map(|key| map.lookup(&key, MapFlags::ANY).ok()?)
    });
    let mut pending: Vec<PendingOperation> = values
        .filter_map(|value| Some(split_pod(&value)?.0))
        .collect();
    pending.retain(|operation| operation.flags & c::pending_flag::PENDING_HAS_ENDED.0 == 0);
    pending.sort_unstable_by_key(|operation| operation.serial);
    let description = OperationDescription::default();
    let argument = ArgumentHead {
        source: u64::from(source::OPERATION) << SOURCE_BITS,
        size: size_of_val(&description) as u32,
        err: 0,
    };
    let (body, time) = (CallBody::default(), clock::now());
    let record = |operation: PendingOperation| {
        let head = Head {
            kind: wire::kind::COMPLETE,
            flags: flag::OPERATION | flag::SNAPSHOT,
            pid: operation.pid,
            tid: operation.tid,
            seq: operation.serial,
            time,
            ..Head::default()
        };
        let (pieces, mut out) = (
            [bytes_of(&body), bytes_of(&argument), bytes_of(&description)],
            Vec::new(),
        );
        push_record(&mut out, head, &pieces);
        out
    };
    pending.into_iter().map(record).collect()
}
