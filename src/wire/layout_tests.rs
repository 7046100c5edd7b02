//! Holds the Rust side of the wire to `src/bpf/wire.h`, by having a C compiler check each claim.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use rtrace_beauty::plan::{self, Op, Step};

use super::arguments::{ArgumentHead, PidDescription, source};
use super::control::{self, Counter, PlanSlot, Settings};
use super::descriptor::{Endpoint, FD_SLOTS, FdDescription, SocketDescription};
use super::*;

/// Pairs of a C expression and its value, for a Rust struct that starts `$skip` bytes into a C one.
macro_rules! layout {
    ($claims:ident, $rust:ty, $c:literal, $skip:expr; $($field:ident)*) => {
        $claims.push((format!("sizeof(struct {})", $c), $skip + size_of::<$rust>()));
        $($claims.push((format!("__builtin_offsetof(struct {}, {})", $c, stringify!($field)), $skip + offset_of!($rust, $field)));)*
    };
}

macro_rules! constants {
    ($claims:ident, $prefix:literal, $module:ident; $($name:ident)*) => {
        $($claims.push((concat!($prefix, stringify!($name)).to_owned(), $module::$name as usize));)*
    };
}

fn claims() -> Vec<(String, usize)> {
    let mut all = vec![("FD_SLOTS".to_owned(), FD_SLOTS)];
    let head = size_of::<Head>();
    layout!(all, Head, "record_head", 0; size kind flags pid tid time lost_calls seq comm);
    layout!(all, CallBody, "call_record", head; entry_time ret args nr abi parts);
    layout!(all, InnerIds, "inner_ids", 0; pid_ns pid tid);
    layout!(all, TaskBody, "task_record", head; inner parent_pid parent_tid);
    layout!(all, ExecBody, "exec_record", head; old_tid argc envc filename_size argv_size);
    layout!(all, ExitBody, "exit_record", head; inner status group_status);
    layout!(all, SignalInfo, "signal_record", head;);
    layout!(all, ArgumentHead, "augmented_arg", 0; source size err);
    layout!(all, PidDescription, "pid_description", 0; pid_ns found comm);
    layout!(all, FdDescription, "fd_description", 0; inode kind deleted);
    layout!(all, Endpoint, "endpoint", 0; port address);
    layout!(all, SocketDescription, "socket_description", 0; peer_inode family protocol protocol_name local peer);
    layout!(all, PlanSlot, "plan", 0; entry exit flags);
    layout!(all, Step, "step", 0; op flags a b scale imm limit target);
    layout!(all, Settings, "settings", 0; min_duration cgroup wake_mark errnos pid_ns uid ring_count
        outcome everyone follow has_steps describe_all can_cast);

    constants!(all, "RECORD_", kind; CALL PART PENDING TASK EXEC EXIT SIGNAL);
    constants!(all, "FLAG_", flag; NO_ENTRY NO_RETURN SNAPSHOT INTERPRETED LAST_THREAD UNSEEN STOPPED);
    constants!(all, "SOURCE_", source; MEMORY MORE FD SAME_FD PID);
    constants!(all, "STEP_", Step; LAST OVERWRITTEN IF_OK);
    constants!(all, "", plan; MAX_STEPS MAX_RUN CALL_BUDGET);
    constants!(all, "", control; PLAN_SLOTS PLAN_SELECTED PLAN_WATCHED PLAN_FORKS PLAN_TAKES_STACK FOLLOW_THREADS
        FOLLOW_PROCESSES OUTCOME_ANY OUTCOME_FAILURE OUTCOME_SUCCESS OUTCOME_ERRNOS ROOT_PROCESS
        ROOT_THREAD ROOT_FOUND FILTER_SELF FILTER_CHILDREN LAST_SWEEP);

    use Op::*;
    let ops = [
        End, Bytes, String, Fd, Pid, Load, Set, Add, Sub, Min, Bits, JumpEq, JumpNe, JumpLt,
    ];
    all.extend(ops.map(|op| (format!("OP_{}", snake_case(op).to_uppercase()), op as usize)));
    use Counter::*;
    let counters = [
        Tracing,
        FirstEntry,
        LostCalls,
        LostTasks,
        LostEvents,
        LiveTasks,
        Adopted,
        Command,
        SweepBefore,
    ];
    all.extend(counters.map(|counter| {
        (
            format!(
                "__builtin_offsetof(struct counters, {})",
                snake_case(counter)
            ),
            counter as usize * 8,
        )
    }));
    all
}

fn snake_case(variant: impl std::fmt::Debug) -> String {
    let camel = format!("{variant:?}");
    regex::Regex::new("(.)([A-Z])")
        .unwrap()
        .replace_all(&camel, "${1}_$2")
        .to_lowercase()
}

#[test]
fn rust_and_c_agree_on_the_wire() {
    let mut source = include_str!("../bpf/wire.h")
        .replace("#include \"kernel.h\"", "#include <linux/types.h>")
        .replace("#pragma once", "");
    for (expression, value) in claims() {
        source += &format!("_Static_assert({expression} == {value}, \"{expression}\");\n");
    }
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-xc", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    compiler
        .stdin
        .take()
        .unwrap()
        .write_all(source.as_bytes())
        .unwrap();
    assert!(compiler.wait().unwrap().success());
}
