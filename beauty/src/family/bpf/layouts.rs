//! The members of `union bpf_attr`.

use super::members::*;
use super::{Variant, links};
use crate::generated::bpf::*;
use crate::prelude::*;

const OBJECT: Arg = &flags(&OBJECT_FLAGS);
const ELEMENT: Arg = &flags(&ELEMENT_FLAGS).long();

const ACCESS: u64 = value!(OBJECT_FLAGS: BPF_F_RDONLY) | value!(OBJECT_FLAGS: BPF_F_WRONLY);
const OPEN: Arg = &SomeFlags(&OBJECT_FLAGS, ACCESS);
const FILE_FLAGS: Arg = &SomeFlags(
    &OBJECT_FLAGS,
    ACCESS | !(value!(OBJECT_FLAGS: BPF_F_PATH_FD) - 1),
);
const LOOKUP: Arg = &SomeFlags(
    &ELEMENT_FLAGS,
    !(value!(ELEMENT_FLAGS: BPF_EXIST) | value!(ELEMENT_FLAGS: BPF_NOEXIST)),
);

const NUMA_NODE: Choice = Choice {
    offset: 16,
    mask: value!(OBJECT_FLAGS: BPF_F_NUMA_NODE) as u32,
    cases: &[(&[0], &[gap(4)])],
    default: &[field("numa_node", 4, UINT)],
};

const REPLACED: Choice = Choice {
    offset: 8,
    mask: value!(ATTACH_FLAGS: BPF_F_REPLACE) as u32,
    cases: &[(&[0], &[gap(4)])],
    default: &[field("old_prog_fd", 4, OPTIONAL_FD)],
};

const TARGET_FD: &[Field] = &[field("target_fd", 4, FD)];
const LINK_TARGET_FD: &[Field] = &[field("target_fd", 4, OPTIONAL_FD)];

const KERNEL_VERSION: Arg = &Scalar(|_, version, out| {
    out.group(Group::Macro("KERNEL_VERSION"), |out| {
        for part in [version >> 16, version >> 8 & 0xff, version & 0xff] {
            out.uint(part);
        }
    });
});

const fn variant(
    commands: &'static [u64],
    name: &'static str,
    fields: &'static [Field],
) -> Variant {
    Variant {
        commands,
        name,
        fields,
        answers: false,
    }
}

impl Variant {
    const fn answered(mut self) -> Self {
        self.answers = true;
        self
    }
}

#[rustfmt::skip]
pub static VARIANTS: &[Variant] = &[
    variant(values!(COMMANDS: BPF_MAP_CREATE), "", &[
        field("map_type", 4, &one_of(&MAP_TYPES)), field("key_size", 4, UINT), field("value_size", 4, UINT),
        field("max_entries", 4, UINT), field("map_flags", 4, OBJECT).added(),
        field("inner_map_fd", 4, OPTIONAL_FD).added(), union(&NUMA_NODE).added(),
        chars_field("map_name", 16).added(), field("map_ifindex", 4, INTERFACE).added(),
        field("btf_fd", 4, OPTIONAL_FD).added(), field("btf_key_type_id", 4, UINT),
        field("btf_value_type_id", 4, UINT), field("btf_vmlinux_value_type_id", 4, UINT).added(),
        field("map_extra", 8, ULONG).added(), field("value_type_btf_obj_fd", 4, OPTIONAL_FD).added(),
        field("map_token_fd", 4, OPTIONAL_FD), field("excl_prog_hash", 8, ADDRESS).added(),
        field("excl_prog_hash_size", 4, UINT),
    ]),
    variant(values!(COMMANDS: BPF_MAP_LOOKUP_ELEM BPF_MAP_LOOKUP_AND_DELETE_ELEM), "", &[
        field("map_fd", 4, FD), gap(4), field("key", 8, ADDRESS), field("value", 8, ADDRESS),
        field("flags", 8, LOOKUP),
    ]),
    variant(values!(COMMANDS: BPF_MAP_UPDATE_ELEM), "", &[
        field("map_fd", 4, FD), gap(4), field("key", 8, ADDRESS), field("value", 8, ADDRESS),
        field("flags", 8, ELEMENT),
    ]),
    variant(values!(COMMANDS: BPF_MAP_DELETE_ELEM), "", &[
        field("map_fd", 4, FD), gap(4), field("key", 8, ADDRESS),
    ]),
    variant(values!(COMMANDS: BPF_MAP_GET_NEXT_KEY), "", &[
        field("map_fd", 4, FD), gap(4), field("key", 8, ADDRESS), field("next_key", 8, ADDRESS),
    ]),
    variant(values!(COMMANDS: BPF_MAP_FREEZE), "", &[
        field("map_fd", 4, FD),
    ]),
    variant(values!(COMMANDS: BPF_MAP_LOOKUP_BATCH BPF_MAP_LOOKUP_AND_DELETE_BATCH), "batch", &[
        field("in_batch", 8, ADDRESS), field("out_batch", 8, ADDRESS), field("keys", 8, ADDRESS),
        field("values", 8, ADDRESS), field("count", 4, UINT), field("map_fd", 4, FD),
        field("elem_flags", 8, LOOKUP), field("flags", 8, HEX_LONG),
    ]).answered(),
    variant(values!(COMMANDS: BPF_MAP_UPDATE_BATCH), "batch", &[
        gap(16), field("keys", 8, ADDRESS), field("values", 8, ADDRESS), field("count", 4, UINT),
        field("map_fd", 4, FD), field("elem_flags", 8, ELEMENT), field("flags", 8, HEX_LONG),
    ]).answered(),
    variant(values!(COMMANDS: BPF_MAP_DELETE_BATCH), "batch", &[
        gap(16), field("keys", 8, ADDRESS), gap(8), field("count", 4, UINT), field("map_fd", 4, FD),
        field("elem_flags", 8, ELEMENT), field("flags", 8, HEX_LONG),
    ]).answered(),
    variant(values!(COMMANDS: BPF_PROG_LOAD), "", &[
        field("prog_type", 4, &one_of(&PROGRAM_TYPES)), field("insn_cnt", 4, UINT),
        field("insns", 8, ADDRESS), field("license", 8, STRING), field("log_level", 4, UINT).added(),
        field("log_size", 4, UINT), field("log_buf", 8, LOG),
        field("kern_version", 4, KERNEL_VERSION).added(),
        field("prog_flags", 4, &flags(&PROGRAM_FLAGS)).added(), chars_field("prog_name", 16).added(),
        field("prog_ifindex", 4, INTERFACE).added(), field("expected_attach_type", 4, ATTACH_TYPE).added(),
        field("prog_btf_fd", 4, OPTIONAL_FD).added(), field("func_info_rec_size", 4, UINT),
        field("func_info", 8, ADDRESS), field("func_info_cnt", 4, UINT), field("line_info_rec_size", 4, UINT),
        field("line_info", 8, ADDRESS), field("line_info_cnt", 4, UINT),
        field("attach_btf_id", 4, UINT).added(), field("attach_prog_fd", 4, OPTIONAL_FD),
        field("core_relo_cnt", 4, UINT).added(), field("fd_array", 8, ADDRESS),
        field("core_relos", 8, ADDRESS).added(), field("core_relo_rec_size", 4, UINT),
        field("log_true_size", 4, UINT).added(), field("prog_token_fd", 4, OPTIONAL_FD).added(),
        field("fd_array_cnt", 4, UINT).added(), counted("signature", 160, &BINARY).added(),
        field("signature_size", 4, UINT), field("keyring_id", 4, INT),
    ]),
    variant(values!(COMMANDS: BPF_OBJ_PIN BPF_OBJ_GET), "", &[
        field("pathname", 8, WHOLE_STRING), field("bpf_fd", 4, OPTIONAL_FD), field("file_flags", 4, FILE_FLAGS).added(),
        field("path_fd", 4, DIRECTORY).added(),
    ]),
    variant(values!(COMMANDS: BPF_PROG_ATTACH BPF_PROG_DETACH), "", &[
        union(&target(8, TARGET_FD)), field("attach_bpf_fd", 4, FD), field("attach_type", 4, ATTACH_TYPE),
        field("attach_flags", 4, ATTACH), field("replace_bpf_fd", 4, OPTIONAL_FD).added(),
        union(&RELATIVE).added(), field("expected_revision", 8, ULONG),
    ]),
    variant(values!(COMMANDS: BPF_PROG_TEST_RUN), "test", &[
        field("prog_fd", 4, FD), answer("retval", 4, UINT), field("data_size_in", 4, UINT),
        field("data_size_out", 4, UINT), field("data_in", 8, ADDRESS), field("data_out", 8, ADDRESS),
        field("repeat", 4, UINT), answer("duration", 4, UINT), field("ctx_size_in", 4, UINT).added(),
        field("ctx_size_out", 4, UINT), field("ctx_in", 8, ADDRESS), field("ctx_out", 8, ADDRESS),
        field("flags", 4, &flags(&TEST_FLAGS)).added(), field("cpu", 4, UINT),
        field("batch_size", 4, UINT).added(),
    ]).answered(),
    variant(values!(COMMANDS: BPF_PROG_GET_NEXT_ID BPF_MAP_GET_NEXT_ID BPF_BTF_GET_NEXT_ID BPF_LINK_GET_NEXT_ID), "", &[
        field("start_id", 4, UINT), answer("next_id", 4, UINT),
    ]).answered(),
    variant(values!(COMMANDS: BPF_PROG_GET_FD_BY_ID), "", &[
        field("prog_id", 4, UINT),
    ]),
    variant(values!(COMMANDS: BPF_MAP_GET_FD_BY_ID), "", &[
        field("map_id", 4, UINT), gap(4), field("open_flags", 4, OPEN).added(),
    ]),
    variant(values!(COMMANDS: BPF_BTF_GET_FD_BY_ID), "", &[
        field("btf_id", 4, UINT), gap(4), field("open_flags", 4, OPEN).added(),
        field("fd_by_id_token_fd", 4, OPTIONAL_FD).added(),
    ]),
    variant(values!(COMMANDS: BPF_LINK_GET_FD_BY_ID), "", &[
        field("link_id", 4, UINT),
    ]),
    variant(values!(COMMANDS: BPF_OBJ_GET_INFO_BY_FD), "info", &[
        field("bpf_fd", 4, FD), field("info_len", 4, UINT), field("info", 8, ADDRESS),
    ]).answered(),
    variant(values!(COMMANDS: BPF_PROG_QUERY), "query", &[
        union(&target(4, TARGET_FD)), field("attach_type", 4, ATTACH_TYPE),
        field("query_flags", 4, &flags(&QUERY_FLAGS)), field("attach_flags", 4, ATTACH),
        counted("prog_ids", 24, &IDS), field("prog_cnt", 4, UINT), gap(4),
        counted("prog_attach_flags", 24, &ATTACH_WORDS).added(), counted("link_ids", 24, &IDS).added(),
        counted("link_attach_flags", 24, &ATTACH_WORDS), answer("revision", 8, HEX_LONG),
    ]).answered(),
    variant(values!(COMMANDS: BPF_RAW_TRACEPOINT_OPEN), "raw_tracepoint", &[
        field("name", 8, STRING), field("prog_fd", 4, FD), gap(4), field("cookie", 8, HEX_LONG).added(),
    ]),
    variant(values!(COMMANDS: BPF_BTF_LOAD), "", &[
        counted("btf", 16, &TEXT), field("btf_log_buf", 8, BTF_LOG), field("btf_size", 4, UINT),
        field("btf_log_size", 4, UINT), field("btf_log_level", 4, UINT),
        answer("btf_log_true_size", 4, UINT).added(), field("btf_flags", 4, FILE_FLAGS).added(),
        field("btf_token_fd", 4, OPTIONAL_FD),
    ]).answered(),
    variant(values!(COMMANDS: BPF_TASK_FD_QUERY), "task_fd_query", &[
        field("pid", 4, PID), field("fd", 4, OPTIONAL_FD), field("flags", 4, UINT), field("buf_len", 4, UINT),
        field("buf", 8, PROBE_NAME), answer("prog_id", 4, UINT), answer("fd_type", 4, &one_of(&PROBE_TYPES)),
        answer("probe_offset", 8, HEX_LONG), answer("probe_addr", 8, HEX_LONG),
    ]).answered(),
    variant(values!(COMMANDS: BPF_LINK_CREATE), "link_create", &[
        field("prog_fd", 4, FD), union(&target(8, LINK_TARGET_FD)), field("attach_type", 4, ATTACH_TYPE),
        field("flags", 4, ATTACH), union(&links::OPTIONS).added(),
    ]),
    variant(values!(COMMANDS: BPF_LINK_UPDATE), "link_update", &[
        field("link_fd", 4, FD), field("new_prog_fd", 4, FD), field("flags", 4, ATTACH),
        union(&REPLACED),
    ]),
    variant(values!(COMMANDS: BPF_LINK_DETACH), "link_detach", &[
        field("link_fd", 4, FD),
    ]),
    variant(values!(COMMANDS: BPF_ENABLE_STATS), "enable_stats", &[
        field("type", 4, &one_of(&STATISTICS)),
    ]),
    variant(values!(COMMANDS: BPF_ITER_CREATE), "iter_create", &[
        field("link_fd", 4, FD), field("flags", 4, HEX),
    ]),
    variant(values!(COMMANDS: BPF_PROG_BIND_MAP), "prog_bind_map", &[
        field("prog_fd", 4, FD), field("map_fd", 4, FD), field("flags", 4, HEX),
    ]),
    variant(values!(COMMANDS: BPF_TOKEN_CREATE), "token_create", &[
        field("flags", 4, HEX), field("bpffs_fd", 4, FD),
    ]),
    variant(values!(COMMANDS: BPF_PROG_STREAM_READ_BY_FD), "prog_stream_read", &[
        field("stream_buf", 8, &buffer_out(Len::Ret)), field("stream_buf_len", 4, UINT), field("stream_id", 4, UINT),
        field("prog_fd", 4, FD),
    ]),
    variant(values!(COMMANDS: BPF_PROG_ASSOC_STRUCT_OPS), "prog_assoc_struct_ops", &[
        field("map_fd", 4, FD), field("prog_fd", 4, FD), field("flags", 4, HEX),
    ]),
];
