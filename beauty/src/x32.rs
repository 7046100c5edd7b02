//! The numbers of x32: x86-64's own with one more bit set, and others for calls that take 32-bit structs.

use std::sync::OnceLock;

use crate::abi::{Abi, Call};
use crate::kind::{ADDRESS, Arg, HEX_LONG, Scalar};
use crate::registry::{Syscall, syscalls};
use crate::row::{NO_CLASS, Row, row};
use crate::table::Signature;

/// `__X32_SYSCALL_BIT`.
pub const FIRST_NUMBER: i32 = 0x4000_0000;
/// How many numbers from the first one on may have a name.
pub const NUMBERS: usize = FIRST_OWN + OWN.len();

const FIRST_OWN: usize = 512;

/// The calls that have numbers of their own, in the order of the kernel's `syscall_64.tbl`.
#[rustfmt::skip]
const OWN: [&str; 36] = [
    "rt_sigaction", "rt_sigreturn", "ioctl", "readv", "writev", "recvfrom", "sendmsg", "recvmsg", "execve", "ptrace",
    "rt_sigpending", "rt_sigtimedwait", "rt_sigqueueinfo", "sigaltstack", "timer_create", "mq_notify", "kexec_load",
    "waitid", "set_robust_list", "get_robust_list", "vmsplice", "move_pages", "preadv", "pwritev", "rt_tgsigqueueinfo",
    "recvmmsg", "sendmmsg", "process_vm_readv", "process_vm_writev", "setsockopt", "getsockopt", "io_setup",
    "io_submit", "execveat", "preadv2", "pwritev2",
];

/// The calls that x32 has under no number.
#[rustfmt::skip]
const MISSING: [&str; 11] = [
    "uselib", "_sysctl", "create_module", "get_kernel_syms", "query_module", "nfsservctl", "set_thread_area",
    "get_thread_area", "epoll_ctl_old", "epoll_wait_old", "vserver",
];

static UNDECODED: Row = row("", NO_CLASS, &[]);
const OFFSET: Arg = &Scalar(|_, offset, out| out.int(offset as i64));

/// A number of x32, and the calls of other ABIs that it resembles.
pub struct Variant {
    pub syscall: Syscall,
    /// The x86-64 call whose name selects it.
    pub native: &'static Syscall,
    /// The call whose plan captures all that it shows, if it shows any memory.
    pub model: Option<(Abi, &'static Syscall)>,
}

/// Whether a call of this number is one of x32, with a name or without.
#[inline]
pub fn is_x32(abi: Abi, nr: i32) -> bool {
    nr >= FIRST_NUMBER && abi == Abi::X86_64
}

#[cold]
pub fn variant(abi: Abi, nr: i32) -> Option<&'static Variant> {
    static VARIANTS: OnceLock<Vec<Option<Variant>>> = OnceLock::new();
    let index = is_x32(abi, nr).then(|| (nr - FIRST_NUMBER) as usize)?;
    VARIANTS.get_or_init(build).get(index)?.as_ref()
}

fn build() -> Vec<Option<Variant>> {
    let mut variants = Vec::from_iter((0..NUMBERS).map(|_| None));
    for native in syscalls(Abi::X86_64) {
        let (index, name) = (native.nr() as usize, native.name());
        let own = OWN.iter().position(|&own| own == name);
        variants[index] = Some(match own.is_some() || MISSING.contains(&name) {
            true => refused(native),
            false => Variant {
                syscall: renumbered(native, index, name),
                native,
                model: Some((Abi::X86_64, native)),
            },
        });
        if let Some(index) = own.map(|own| FIRST_OWN + own) {
            variants[index] = with_32_bit_structs(native, index);
        }
    }
    variants
}

fn renumbered(model: &Syscall, index: usize, name: &'static str) -> Syscall {
    let signature = Signature {
        nr: FIRST_NUMBER as u32 + index as u32,
        name,
        ..*model.signature
    };
    Syscall {
        signature: Box::leak(Box::new(signature)),
        arguments: model.arguments.clone(),
        ..*model
    }
}

/// The kernel has no such call, so its arguments mean nothing.
fn refused(native: &'static Syscall) -> Variant {
    let name = format!("{}#64", native.name()).leak();
    let mut syscall = renumbered(native, native.nr() as usize, name);
    syscall.row = &UNDECODED;
    match native.name() {
        "rt_sigreturn" => syscall.arguments.clear(),
        // Their offset takes one register.
        "preadv" | "pwritev" => syscall.arguments.truncate(4),
        _ => {}
    }
    for argument in &mut syscall.arguments {
        argument.kind = HEX_LONG;
    }
    Variant {
        syscall,
        native,
        model: None,
    }
}

/// Such a call is like that of i386, but its times and offsets have 64 bits.
fn with_32_bit_structs(native: &'static Syscall, index: usize) -> Option<Variant> {
    let name = native.name();
    let named = |name: &str| syscalls(Abi::I386).find(|syscall| syscall.name() == name);
    let model = named(&format!("{name}_time64")).or_else(|| named(name))?;
    let mut syscall = renumbered(model, index, name);
    let arguments = &mut syscall.arguments;
    match name {
        // The structs of these are like those of neither ABI.
        "rt_sigreturn" => arguments.clear(),
        "ptrace" => (arguments[2].kind, arguments[3].kind) = (ADDRESS, ADDRESS),
        "waitid" => (arguments[2].kind, arguments[4].kind) = (ADDRESS, ADDRESS),
        "preadv" | "pwritev" | "preadv2" | "pwritev2" => {
            // The offset takes one register, and the flags follow it.
            arguments[3].kind = OFFSET;
            arguments.remove(4);
            arguments
                .iter_mut()
                .skip(4)
                .for_each(|flags| flags.index = 4);
        }
        _ => {}
    }
    Some(Variant {
        syscall,
        native,
        model: Some((Abi::I386, model)),
    })
}

/// The ABI whose layouts the structs of this call have.
#[inline]
pub fn layout_abi(abi: Abi, nr: i32) -> Abi {
    match nr >= FIRST_NUMBER + FIRST_OWN as i32 && abi == Abi::X86_64 {
        true => Abi::I386,
        false => abi,
    }
}

impl Call<'_> {
    /// The call under the ABI whose layouts its structs have.
    #[inline]
    pub(crate) fn laid_out(mut self) -> Self {
        self.abi = layout_abi(self.abi, self.nr);
        self
    }
}
