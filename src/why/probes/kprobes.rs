//! Plain kprobes, each of which is a perf event.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::{fs, io};

use libbpf_rs::libbpf_sys::{self as sys, bpf_link_create_opts};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};

use crate::raw_fd::own_fd;

const EVENT_TYPE: &str = "/sys/bus/event_source/devices/kprobe/type";

pub(super) struct Kprobes {
    event_type: u32,
}

impl Kprobes {
    pub fn find() -> io::Result<Kprobes> {
        let event_type = fs::read_to_string(EVENT_TYPE)?.trim().parse();
        Ok(Kprobes {
            event_type: event_type.map_err(io::Error::other)?,
        })
    }

    /// The link keeps the event open. A program that is attached to one CPU's event runs on all.
    pub fn link(
        &self,
        program: BorrowedFd,
        (address, cookie): (u64, u64),
        at_return: bool,
    ) -> io::Result<OwnedFd> {
        let mut attr = perf_event_attr {
            type_: self.event_type,
            size: size_of::<perf_event_attr>() as u32,
            config: at_return.into(),
            ..Default::default()
        };
        attr.__bindgen_anon_4.kprobe_addr = address;
        let mut opts = bpf_link_create_opts {
            sz: size_of::<bpf_link_create_opts>() as _,
            ..Default::default()
        };
        opts.__bindgen_anon_1.perf_event.bpf_cookie = cookie;
        // SAFETY: both structs are initialised, state their own sizes, and hold no pointer of ours.
        // Each result is a new descriptor.
        unsafe {
            let flags = PERF_FLAG_FD_CLOEXEC.into();
            let event = own_fd(perf_event_open_sys::perf_event_open(
                &mut attr, -1, 0, -1, flags,
            ))?;
            let (program, event) = (program.as_raw_fd(), event.as_raw_fd());
            own_fd(sys::bpf_link_create(
                program,
                event,
                sys::BPF_PERF_EVENT,
                &opts,
            ))
        }
    }
}
