//! `perf_event_open`.

use crate::generated::perf::*;
use crate::generated::time::CLOCKS;
use crate::prelude::*;

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("perf_event_open", DESC, &[ATTRIBUTES, PID, INT, FD, &flags(&OPEN_FLAGS).long()]).opens(ClosesIf(4, value!(OPEN_FLAGS: PERF_FLAG_FD_CLOEXEC))),
];

const WHOLE: Extensible<Attr> = Extensible {
    when: When::Entry,
    size: SizeOf::Member(4),
    least: 64,
    decode: |attr, _, cx, out| out.group(Group::Attributes, |out| attr.write(cx, out)),
};

/// The kernel answers E2BIG with the size that it knows, in place of the caller's.
const ATTRIBUTES: Arg = &Custom {
    capture: |asm, address| {
        WHOLE.capture(asm, address);
        asm.at_exit(|asm| asm.fixed(address, 8));
    },
    decode: |cx, address, out| match cx.before_fault(When::Entry, address) {
        // strace's short form needs no more than the members up to the switches.
        Some(start)
            if start.len() >= std::mem::offset_of!(Attr, wakeup)
                && out.shows(Part::Strace)
                && !cx.spelling.unabridged =>
        {
            (WHOLE.decode)(&padded(start), 0, cx, out);
        }
        _ => WHOLE.decode(cx, address, out),
    },
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Attr {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    switches: u64,
    wakeup: u32,
    bp_type: u32,
    config1: u64,
    config2: u64,
    branch_sample_type: u64,
    sample_regs_user: u64,
    sample_stack_user: u32,
    clockid: u32,
    sample_regs_intr: u64,
    aux_watermark: u32,
    sample_max_stack: u16,
    reserved: u16,
    aux_sample_size: u32,
    aux_action: u32,
    sig_data: u64,
    config3: u64,
    config4: u64,
}

/// The bit fields, from the lowest. `precise_ip` has two bits.
#[rustfmt::skip]
const SWITCHES: [&str; 38] = [
    "disabled", "inherit", "pinned", "exclusive", "exclude_user", "exclude_kernel", "exclude_hv",
    "exclude_idle", "mmap", "comm", "freq", "inherit_stat", "enable_on_exec", "task", "watermark",
    "precise_ip", "", "mmap_data", "sample_id_all", "exclude_host", "exclude_guest",
    "exclude_callchain_kernel", "exclude_callchain_user", "mmap2", "comm_exec", "use_clockid",
    "context_switch", "write_backward", "namespaces", "ksymbol", "bpf_event", "aux_output",
    "cgroup", "text_poke", "build_id", "inherit_thread", "remove_on_exec", "sigtrap",
];
const FREQ: u64 = 1 << 10;
const WATERMARK: u64 = 1 << 14;
const USE_CLOCKID: u64 = 1 << 25;

#[rustfmt::skip]
const SKIDS: [&str; 4] = ["arbitrary skid", "constant skid", "requested to have 0 skid", "must have 0 skid"];
#[rustfmt::skip]
const TYPE_WORDS: [&str; 6] = ["hardware", "software", "tracepoint", "hw-cache", "raw", "breakpoint"];

const HARDWARE: u32 = value!(TYPES: PERF_TYPE_HARDWARE) as u32;
const SOFTWARE: u32 = value!(TYPES: PERF_TYPE_SOFTWARE) as u32;
const TRACEPOINT: u32 = value!(TYPES: PERF_TYPE_TRACEPOINT) as u32;
const CACHE: u32 = value!(TYPES: PERF_TYPE_HW_CACHE) as u32;
const BREAKPOINT: u32 = value!(TYPES: PERF_TYPE_BREAKPOINT) as u32;
const E2BIG: u16 = 7;

impl Attr {
    fn write(&self, cx: &Context, out: &mut dyn Sink) {
        let answer = cx.pod::<[u32; 2]>(When::Exit, cx.arg(0));
        let answer = answer.filter(|_| cx.call.errno() == Some(E2BIG));
        let answer = answer.map(|[_, size]| size);
        if out.shows(Part::Strace) {
            out.field("type").named(&TYPES, self.kind);
            out.field("size")
                .changed(self.size, answer, |out, size| out.named(&ATTR_SIZES, size));
            self.write_event(out.field("config"));
        } else {
            self.write_type(out.field("type"));
            out.field("size")
                .changed(self.size, answer, |out, size| out.uint(size));
            self.write_config(out.field("config"));
        }
        let period = self.either(FREQ, "sample_freq", "sample_period");
        out.sparse_field(period, self.sample_period, |out, value| out.uint(value));
        out.sparse_field("sample_type", self.sample_type, |out, value| {
            out.flags(&SAMPLE_TYPES, value);
        });
        out.sparse_field("read_format", self.read_format, |out, value| {
            out.flags(&READ_FORMATS, value);
        });
        self.write_switches(out);
        if out.shows(Part::Strace) {
            out.more();
        } else {
            self.write_rest(out);
        }
    }

    fn either(&self, switch: u64, set: &'static str, clear: &'static str) -> &'static str {
        match self.switches & switch {
            0 => clear,
            _ => set,
        }
    }

    fn write_type(&self, out: &mut dyn Sink) {
        out.uint(self.kind);
        if let Some(word) = TYPE_WORDS.get(self.kind as usize) {
            out.group(Group::Aside, |out| out.symbol(word));
        }
    }

    /// The number, and after it the event's name.
    fn write_config(&self, out: &mut dyn Sink) {
        match self.kind {
            TRACEPOINT => out.uint(self.config),
            _ => out.hex(self.config),
        }
        match self.kind {
            HARDWARE => out.name_aside(&HARDWARE_EVENTS, self.config & 0xffff_ffff),
            SOFTWARE => out.name_aside(&SOFTWARE_EVENTS, self.config),
            CACHE => out.group(Group::Aside, |out| self.write_event(out)),
            _ => {}
        }
    }

    /// The config as a C expression. Hardware events have their PMU's type in the upper half.
    fn write_event(&self, out: &mut dyn Sink) {
        let byte = |index: u32| self.config >> (8 * index) & 0xff;
        match self.kind {
            SOFTWARE => out.named_or(&SOFTWARE_EVENTS, self.config, "PERF_COUNT_SW_"),
            TRACEPOINT => out.uint(self.config),
            HARDWARE | CACHE => out.group(Group::Flags, |out| {
                if self.config >> 32 != 0 {
                    out.shifted(32, |out| out.hex(self.config >> 32));
                }
                if self.kind == HARDWARE {
                    let event = self.config & 0xffff_ffff;
                    return out.named_or(&HARDWARE_EVENTS, event, "PERF_COUNT_HW_");
                }
                if byte(3) != 0 {
                    out.shifted(24, |out| out.hex(byte(3)));
                }
                out.shifted(16, |out| {
                    out.named_or(&CACHE_RESULTS, byte(2), "PERF_COUNT_HW_CACHE_RESULT_");
                });
                out.shifted(8, |out| {
                    out.named_or(&CACHE_OPS, byte(1), "PERF_COUNT_HW_CACHE_OP_");
                });
                out.named_or(&CACHES, byte(0), "PERF_COUNT_HW_CACHE_");
            }),
            _ => out.hex(self.config),
        }
    }

    fn write_switches(&self, out: &mut dyn Sink) {
        let strace = out.shows(Part::Strace);
        for (bit, name) in SWITCHES.into_iter().enumerate() {
            let value = self.switches >> bit;
            match name {
                "" => {}
                "precise_ip" => out.sparse_field(name, value & 3, |out, skid| {
                    out.uint(skid);
                    if strace {
                        out.comment(format_args!("{}", SKIDS[skid as usize]));
                    }
                }),
                _ if strace && value & 1 == 0 => {}
                _ => out.sparse_field(name, value & 1, |out, on| out.uint(on)),
            }
        }
        let unknown = self.switches >> SWITCHES.len();
        if unknown != 0 {
            out.field("__reserved_1").hex(unknown);
            out.comment(format_args!("Bits 63..{}", SWITCHES.len()));
        }
    }

    fn write_rest(&self, out: &mut dyn Sink) {
        let uint = |out: &mut dyn Sink, name: &str, value: u32| {
            out.sparse_field(name, value.into(), |out, value| out.uint(value));
        };
        let hex = |out: &mut dyn Sink, name: &str, value: u64| {
            out.sparse_field(name, value, |out, value| out.hex(value));
        };
        let wakeup = self.either(WATERMARK, "wakeup_watermark", "wakeup_events");
        uint(out, wakeup, self.wakeup);
        out.sparse_field("bp_type", self.bp_type.into(), |out, value| {
            out.named(&BREAKPOINT_TYPES, value);
        });
        if self.kind == BREAKPOINT {
            out.field("bp_addr").address(self.config1);
            out.field("bp_len").uint(self.config2);
        } else {
            hex(out, "config1", self.config1);
            hex(out, "config2", self.config2);
        }
        let branches = self.branch_sample_type;
        out.sparse_field("branch_sample_type", branches, |out, value| {
            out.flags(&BRANCH_SAMPLE_TYPES, value);
        });
        hex(out, "sample_regs_user", self.sample_regs_user);
        uint(out, "sample_stack_user", self.sample_stack_user);
        if self.switches & USE_CLOCKID != 0 || self.clockid != 0 {
            out.field("clockid").named(&CLOCKS, self.clockid);
        }
        hex(out, "sample_regs_intr", self.sample_regs_intr);
        uint(out, "aux_watermark", self.aux_watermark);
        uint(out, "sample_max_stack", self.sample_max_stack.into());
        uint(out, "aux_sample_size", self.aux_sample_size);
        hex(out, "aux_action", self.aux_action.into());
        hex(out, "sig_data", self.sig_data);
        hex(out, "config3", self.config3);
        hex(out, "config4", self.config4);
    }
}
