//! The kind that an argument has by its type and its name in the kernel's source.

use crate::call::When;
use crate::context::Context;
use crate::kind::*;
use crate::sink::Sink;
use crate::table::Param;

/// In a row: the argument has its default kind.
pub const AUTO: Arg = &Placeholder;

struct Placeholder;

impl Kind for Placeholder {
    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        HEX_LONG.decode(cx, value, out);
    }

    fn is_auto(&self) -> bool {
        true
    }
}

static PATHS_AT: [Path; 5] = [path_at(0), path_at(1), path_at(2), path_at(3), path_at(4)];

fn is_directory(param: &Param) -> bool {
    param.name.ends_with("dfd") && param.name != "pidfd" && param.name != "oldfd"
}

pub fn is_address(param: &Param) -> bool {
    let Param { c_type, name, .. } = *param;
    c_type.ends_with('*') || c_type == "compat_uptr_t" || name.ends_with("addr") || name == "tls"
}

pub fn kind(params: &[Param], index: usize) -> Arg {
    let Some(param) = params.get(index) else {
        return HEX_LONG;
    };
    let c_type = param.c_type.trim_start_matches("const ");
    let name = param.name;
    if c_type == "char *" && (name.contains("path") || PATH_NAMES.contains(&name)) {
        return match index.checked_sub(1) {
            Some(before) if is_directory(&params[before]) => &PATHS_AT[before],
            _ => PATH,
        };
    }
    if let Some(name) = param.c_type.strip_prefix("const struct ")
        && let Some(name) = name.strip_suffix(" *")
        && !name.contains('*')
    {
        // The syscall tables are built once and never dropped.
        return Box::leak(Box::new(Btf(When::Entry, name)));
    }
    if c_type.ends_with('*') || c_type.starts_with("cap_user") {
        return ADDRESS;
    }
    match c_type {
        _ if is_directory(param) => DIRFD,
        _ if name.ends_with("fd") || name.starts_with("fd") || name == "fildes" => FD,
        "mqd_t" => FD,
        "pid_t" | "compat_pid_t" => PID,
        "uid_t" | "gid_t" | "qid_t" => &Always(ID),
        "old_uid_t" | "old_gid_t" => &Always(OLD_ID),
        "umode_t" | "compat_mode_t" => MODE,
        "int" | "s32" | "__s32" | "clockid_t" | "timer_t" | "key_t" | "key_serial_t" => INT,
        "unsigned" | "unsigned int" | "u32" | "__u32" | "uint32_t" => UINT,
        "long" | "off_t" | "loff_t" | "compat_off_t" | "compat_long_t" | "compat_ssize_t" => LONG,
        "aio_context_t" | "compat_aio_context_t" => HEX_LONG,
        "compat_uptr_t" => ADDRESS,
        _ if name.ends_with("addr") || name == "start" => ADDRESS,
        _ => ULONG,
    }
}

const PATH_NAMES: [&str; 3] = ["filename", "oldname", "newname"];
