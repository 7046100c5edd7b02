//! Holds each Rust struct and constant that crosses to the BPF programs to its twin in C, at compile
//! time. Those of the record stream are held here, and the others beside their definitions.

use rtrace_beauty::abi::Abi;
use rtrace_beauty::plan::{self, Op, Step};

pub use super::skeletons::twins::types as c;
use crate::wire::arguments::{self, ArgumentHead, PidDescription, source};
use crate::wire::descriptor::{
    self, Endpoint, FdDescription, FdDetail, SocketDescription, detail_kind, fd_kind,
};
use crate::wire::tally::{TALLY_BITS, TalliesBody, Tally};
use crate::wire::{CallBody, ExecBody, ExitBody, Head, InnerIds, SignalInfo, TaskBody, flag, kind};

/// The size of the field that `field` selects.
pub const fn size_of_field<Struct, Field>(_field: fn(&Struct) -> *const Field) -> usize {
    size_of::<Field>()
}

/// `same_layout!(Rust = c_name { a, b = c_b })` fails the build unless both structs have the same size,
/// and each field has the same offset and size in both. It must list every field of the Rust struct.
/// `Rust = c_name after Head` is for a Rust struct that leaves out the start of the C one.
macro_rules! same_layout {
    ($rust:ident = $c:ident $(after $skipped:ty)? { $($field:ident $(= $c_field:ident)?),* $(,)? }) => {
        const _: () = {
            use $crate::capture::bpf::twins::{c, size_of_field};
            const SKIPPED: usize = 0 $(+ size_of::<$skipped>())?;
            assert!(SKIPPED + size_of::<$rust>() == size_of::<c::$c>());
            let _lists_every_field = |$rust { $($field: _),* }: $rust| ();
            $($crate::capture::bpf::twins::same_layout!(@field $rust, $c, $field, $($c_field)? $field);)*
        };
    };
    (@field $rust:ident, $c:ident, $field:ident, $c_field:ident $($_unused:ident)?) => {
        assert!(SKIPPED + std::mem::offset_of!($rust, $field) == std::mem::offset_of!(c::$c, $c_field));
        assert!(
            size_of_field(|value: &$rust| &raw const value.$field)
                == size_of_field(|value: &c::$c| &raw const value.$c_field)
        );
    };
}

/// `same_values!(c_enum { RUST => C_NAME })` fails the build unless each pair is equal.
macro_rules! same_values {
    ($c:ident { $($rust:expr => $name:ident),* $(,)? }) => {
        const _: () = {
            $(assert!($rust as u64 == $crate::capture::bpf::twins::c::$c::$name.0 as u64);)*
        };
    };
}

pub(crate) use {same_layout, same_values};

same_layout!(
    Head = record_head {
        size,
        kind,
        flags,
        pid,
        tid,
        time,
        lost_calls,
        seq,
        comm
    }
);
same_layout!(CallBody = call_record after Head { entry_time, ret, args, nr, abi, parts });
same_layout!(
    InnerIds = inner_ids {
        pid_ns,
        pid,
        tid,
        reserved
    }
);
same_layout!(TaskBody = task_record after Head { inner, parent_pid, parent_tid });
same_layout!(ExecBody = exec_record after Head { old_tid, argc, envc, filename_size, argv_size });
same_layout!(ExitBody = exit_record after Head { inner, status, group_status });
const _: () = assert!(size_of::<Head>() + size_of::<SignalInfo>() == size_of::<c::signal_record>());
same_layout!(TalliesBody = tallies_record after Head { calls, count, abi, reserved });
same_layout!(
    Tally = tally {
        nr,
        errno,
        calls,
        min,
        max,
        total,
        squares
    }
);
same_layout!(ArgumentHead = augmented_arg { source, size, err });
same_layout!(
    PidDescription = pid_description {
        pid_ns,
        found,
        comm
    }
);
same_layout!(
    FdDescription = fd_description {
        inode,
        kind,
        deleted
    }
);
same_layout!(Endpoint = endpoint { port, address });
same_layout!(
    SocketDescription = socket_description {
        peer_inode,
        family,
        kind,
        protocol,
        reserved,
        protocol_name,
        local,
        peer,
    }
);
same_layout!(
    Step = step {
        op,
        flags,
        a,
        b,
        scale,
        imm,
        limit,
        target
    }
);

same_values!(abi {
    Abi::X86_64.code() => ABI_X86_64,
    Abi::I386.code() => ABI_I386,
    Abi::Aarch64.code() => ABI_AARCH64,
    Abi::Arm.code() => ABI_ARM,
});
same_values!(record_kind {
    kind::CALL => RECORD_CALL,
    kind::SUBMIT => RECORD_SUBMIT,
    kind::COMPLETE => RECORD_COMPLETE,
    kind::PART => RECORD_PART,
    kind::TALLIES => RECORD_TALLIES,
    kind::PENDING => RECORD_PENDING,
    kind::TASK => RECORD_TASK,
    kind::EXEC => RECORD_EXEC,
    kind::EXIT => RECORD_EXIT,
    kind::SIGNAL => RECORD_SIGNAL,
});
same_values!(record_flag {
    flag::NO_ENTRY => FLAG_NO_ENTRY,
    flag::OPERATION => FLAG_OPERATION,
    flag::NO_RETURN => FLAG_NO_RETURN,
    flag::SNAPSHOT => FLAG_SNAPSHOT,
    flag::INTERPRETED => FLAG_INTERPRETED,
    flag::LAST_THREAD => FLAG_LAST_THREAD,
    flag::UNSEEN => FLAG_UNSEEN,
    flag::STOPPED => FLAG_STOPPED,
});
same_values!(source_tag {
    source::MEMORY => SOURCE_MEMORY,
    source::MORE => SOURCE_MORE,
    source::FD => SOURCE_FD,
    source::SAME_FD => SOURCE_SAME_FD,
    source::PID => SOURCE_PID,
    source::DETAIL => SOURCE_DETAIL,
    source::READ_ONLY => SOURCE_READ_ONLY,
    source::CGROUP => SOURCE_CGROUP,
    source::OPERATION => SOURCE_OPERATION,
    arguments::AT_EXIT => SOURCE_AT_EXIT,
});
same_layout!(
    FdDetail = fd_detail {
        kind,
        id,
        value,
        extra
    }
);
same_values!(detail_kind {
    detail_kind::CHAR_DEVICE => DETAIL_CHAR_DEVICE,
    detail_kind::BLOCK_DEVICE => DETAIL_BLOCK_DEVICE,
    detail_kind::PID => DETAIL_PID,
    detail_kind::EVENTFD => DETAIL_EVENTFD,
    detail_kind::SIGNALFD => DETAIL_SIGNALFD,
});
same_values!(fd_kind {
    fd_kind::FILE => FD_FILE,
    fd_kind::PIPE => FD_PIPE,
    fd_kind::ANONYMOUS => FD_ANONYMOUS,
    fd_kind::UNNAMED => FD_UNNAMED,
    fd_kind::SOCKET => FD_SOCKET,
    fd_kind::PIDFD => FD_PIDFD,
});
same_values!(wire_number {
    arguments::SOURCE_BITS => SOURCE_BITS,
    descriptor::FD_SLOTS => FD_SLOTS,
    descriptor::OUTSIDE_ROOT.ilog2() => OUTSIDE_ROOT_BIT,
    crate::select::PLAN_SLOTS => PLAN_SLOTS,
    rtrace_beauty::x32::FIRST_NUMBER => X32_FIRST_NUMBER,
    rtrace_beauty::x32::NUMBERS => X32_SLOTS,
    TALLY_BITS => TALLY_BITS,
    plan::MAX_STEPS => MAX_STEPS,
    plan::MAX_RUN => MAX_RUN,
    plan::MAX_READ => MAX_READ,
    plan::CALL_BUDGET => CALL_BUDGET,
});
// Whether the skeleton has this enum as signed depends on the version of clang.
const _: () =
    assert!(descriptor::ROOT_FD == u32::from_ne_bytes(c::pseudo_fd::ROOT_FD.0.to_ne_bytes()));
same_values!(step_op {
    Op::End => OP_END,
    Op::Bytes => OP_BYTES,
    Op::String => OP_STRING,
    Op::Fd => OP_FD,
    Op::Pid => OP_PID,
    Op::Load => OP_LOAD,
    Op::Set => OP_SET,
    Op::Add => OP_ADD,
    Op::Sub => OP_SUB,
    Op::Min => OP_MIN,
    Op::Bits => OP_BITS,
    Op::JumpEq => OP_JUMP_EQ,
    Op::JumpNe => OP_JUMP_NE,
    Op::JumpLt => OP_JUMP_LT,
});
same_values!(step_flag {
    Step::LAST => STEP_LAST,
    Step::OVERWRITTEN => STEP_OVERWRITTEN,
    Step::IF_OK => STEP_IF_OK,
    Step::WHOLE_ON_NETLINK => STEP_WHOLE_ON_NETLINK,
    Step::UNLESS_CWD => STEP_UNLESS_CWD,
});
