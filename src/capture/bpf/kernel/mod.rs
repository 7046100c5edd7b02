//! What the running kernel, and this user, can do. Distributions backport features and kernels ignore
//! boot options, so nothing here looks at the version or at the command line.

mod preemption;
mod privilege;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use crate::capture::bpf::btf::{self, Btf, kind};
pub use preemption::{Preemption, Trial};
pub use privilege::{
    can_raise_priority, check_capabilities, check_lockdown, check_privilege, has_capability,
};

/// Returns where the kernel's types are.
pub fn check_btf() -> Result<String> {
    let path = format!("{}/{}", btf::DIRECTORY, btf::KERNEL);
    ensure!(
        Path::new(&path).exists(),
        "this kernel has no BTF at {path}: rtrace needs one built with CONFIG_DEBUG_INFO_BTF, and /sys mounted"
    );
    Ok(path)
}

/// BPF's own allocator is the newest feature that the programs need. It is looked for in advance,
/// because a kernel without it may load them and then allocate memory where that is not safe.
pub fn check_features(types: &Btf) -> Result<()> {
    ensure!(
        types.find(kind::STRUCT, "bpf_mem_alloc").is_some(),
        "this kernel's BPF is too old: it has no memory allocator of its own, which came with Linux 6.1"
    );
    Ok(())
}

/// The id of the function that lets programs read kernel memory without calling a helper. It came
/// with Linux 6.2.
pub fn cast_function(kernel: &Btf) -> Option<u32> {
    static FOUND: OnceLock<Option<u32>> = OnceLock::new();
    *FOUND.get_or_init(|| kernel.find(kind::FUNC, "bpf_rdonly_cast"))
}

/// The inode number of rtrace's PID namespace.
pub fn pid_namespace() -> Result<u32> {
    let path = "/proc/self/ns/pid";
    Ok(fs::metadata(path)
        .with_context(|| format!("cannot read {path}; is /proc mounted?"))?
        .ino() as u32)
}
