//! Puts the probes in place, and reads the log that they keep of a failed call.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};
use libbpf_rs::libbpf_sys::{BPF_TRACE_FENTRY, BPF_TRACE_FEXIT};
use rustc_hash::{FxHashMap, FxHashSet};

use super::attach::{self, BtfTarget, Mechanism, TracingLink};
use super::call_graph::{CallGraph, Candidate, Kernel};
use super::kprobes::Kprobes;
use crate::capture::bpf::Program;
use crate::capture::bpf::twins::{c, same_layout};
use crate::notice::notice;
use crate::why::kernel::{Kcore, Types, read_symbols};
use crate::why::trigger::{Failure, RunningEngine, Trigger, Variant, Wanted, flag};
use crate::wire::evidence::{Body, CallLog, Function, LoggedCall};

const COOKIE_ENTRY_POINT: u64 = c::why_number::COOKIE_ENTRY_POINT.0 as u64;
/// kprobe.multi attaches to all functions at once, but each then costs every task that runs it.
const MULTI_BUDGET: usize = 6000;
const MULTI_BUDGET_PER_SYSCALL: usize = 20;
/// fentry and plain kprobes take two descriptors for each function, and attach one at a time.
const SINGLE_BUDGET: usize = 150;
const SINGLE_EXPLORED: usize = 2500;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RawCall {
    value: u64,
    function: u32,
    depth: u16,
    returned: u16,
}

same_layout!(
    RawCall = logged_call {
        value,
        function,
        depth,
        returned
    }
);

pub(in crate::why) fn check() -> Result<String> {
    let mechanism = Mechanism::detect()?;
    Kcore::open()?;
    read_symbols()?;
    Ok(mechanism.name().into())
}

pub(in crate::why) struct Probes {
    /// By the number in their cookies.
    functions: FxHashMap<u32, Function>,
    /// The numbers of each caller and callee with a direct call between them.
    direct_calls: FxHashSet<(u32, u32)>,
    /// Whether the kernel can skip these probes for a whole time slice.
    skips_slices: bool,
    _kprobe_links: Vec<OwnedFd>,
    /// For each function, the links at its return and its entry.
    fentry_links: Vec<[TracingLink; 2]>,
}

impl Probes {
    /// Probes what `syscalls` can reach.
    pub fn attach(
        wanted: Wanted,
        syscalls: &[&str],
        errnos: &[u16],
        verbose: bool,
    ) -> Result<(Self, Trigger)> {
        let began = Instant::now();
        let mechanism = Mechanism::detect()?;
        let (text, symbols, types) = (Kcore::open()?, read_symbols()?, Types::of_running_kernel()?);
        let (variant, explored) = match mechanism {
            Mechanism::KprobeMulti => (
                Variant::KprobeMulti,
                MULTI_BUDGET + MULTI_BUDGET_PER_SYSCALL * syscalls.len(),
            ),
            Mechanism::Fentry => (Variant::Fentry, SINGLE_EXPLORED),
            Mechanism::Kprobe => (Variant::Kprobe, SINGLE_EXPLORED),
        };
        let graph = CallGraph::explore(
            Kernel {
                symbols: &symbols,
                types: &types,
                text: &text,
            },
            syscalls,
            explored,
        );
        let candidates = graph.candidates(errnos);
        ensure!(
            !candidates.is_empty(),
            "this kernel has no traceable entry point for the selected syscalls"
        );
        let chosen = began.elapsed();

        // fentry loads copies of its programs, whose instructions name the skeleton's own descriptors.
        let (trigger, attacher) = Trigger::load(wanted, variant, |skeleton, programs| {
            let progs = &skeleton.progs;
            let (at_entry, at_return) = match mechanism {
                Mechanism::KprobeMulti => (&progs.multi_entry, &progs.multi_return),
                Mechanism::Fentry => (&progs.fentry_entry, &progs.fentry_return),
                Mechanism::Kprobe => (&progs.kprobe_entry, &progs.kprobe_return),
            };
            let mut attacher = Attacher {
                at_entry: programs.take(at_entry)?,
                at_return: programs.take(at_return)?,
                graph: &graph,
                candidates: &candidates,
                kprobe_links: Vec::new(),
                fentry_links: Vec::new(),
                probed: Vec::new(),
            };
            match mechanism {
                Mechanism::KprobeMulti => attacher.multi(0..candidates.len())?,
                Mechanism::Fentry => attacher.fentry()?,
                Mechanism::Kprobe => attacher.kprobes()?,
            }
            Ok(attacher)
        })?;
        let Attacher {
            kprobe_links,
            fentry_links,
            probed,
            ..
        } = attacher;
        ensure!(!probed.is_empty(), "the kernel refused every probe");
        if verbose {
            let (count, name, attached) =
                (probed.len(), mechanism.name(), began.elapsed() - chosen);
            notice(format_args!(
                "probing {count} functions with {name}: {chosen:.2?} to choose, {attached:.2?} to attach"
            ));
        }
        let numbers: FxHashMap<usize, u32> = probed
            .iter()
            .map(|&number| (candidates[number].symbol, number as u32))
            .collect();
        let mut direct_calls = FxHashSet::default();
        for (&symbol, &caller) in &numbers {
            let callees = graph.callees(symbol).iter();
            direct_calls.extend(callees.filter_map(|callee| Some((caller, *numbers.get(callee)?))));
        }
        let symbols: FxHashSet<usize> = numbers.into_keys().collect();
        let describe = |number: usize| {
            (
                number as u32,
                graph.describe(candidates[number].symbol, &symbols, errnos),
            )
        };
        Ok((
            Self {
                functions: probed.into_iter().map(describe).collect(),
                direct_calls,
                skips_slices: wanted.core.is_preemptible() && mechanism != Mechanism::Fentry,
                _kprobe_links: kprobe_links,
                fentry_links,
            },
            trigger,
        ))
    }

    /// The log itself shows a skipped entry or return. It cannot show a call that lost both.
    fn may_have_been_skipped(&self, failure: &Failure) -> bool {
        let lost_both = |links: &[TracingLink; 2]| links.iter().all(TracingLink::was_skipped);
        failure.has(flag::ENTRY_SKIPPED)
            || self.skips_slices && failure.has(flag::UNWATCHED_SLICE)
            || self.fentry_links.iter().any(lost_both)
    }
}

struct Attacher<'a> {
    at_entry: Program,
    at_return: Program,
    graph: &'a CallGraph<'a, Kcore>,
    candidates: &'a [Candidate],
    kprobe_links: Vec<OwnedFd>,
    fentry_links: Vec<[TracingLink; 2]>,
    /// Indices into `candidates`.
    probed: Vec<usize>,
}

impl Attacher<'_> {
    fn cookie(&self, number: usize) -> u64 {
        number as u64
            | if self.candidates[number].is_entry {
                COOKIE_ENTRY_POINT
            } else {
                0
            }
    }

    /// The address and the cookie.
    fn probe(&self, number: usize) -> (u64, u64) {
        let symbol = self.graph.symbol(self.candidates[number].symbol);
        (symbol.address, self.cookie(number))
    }

    /// One function that ftrace does not know spoils a whole set, so that is split until it is out.
    fn multi(&mut self, numbers: std::ops::Range<usize>) -> Result<()> {
        let probes: Vec<(u64, u64)> = numbers.clone().map(|number| self.probe(number)).collect();
        match attach::link_multi(self.at_return.as_fd(), &probes, true) {
            Ok(link) => {
                let entry = attach::link_multi(self.at_entry.as_fd(), &probes, false);
                self.kprobe_links
                    .extend([link, entry.context("cannot attach kprobe.multi")?]);
                self.probed.extend(numbers);
            }
            // Linux 6.14 changed the error for such a function.
            Err(error) if !matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOENT)) => {
                return Err(error).context("cannot attach kprobe.multi");
            }
            Err(_) if numbers.len() == 1 => {}
            Err(_) => {
                let middle = numbers.start.midpoint(numbers.end);
                self.multi(numbers.start..middle)?;
                self.multi(middle..numbers.end)?;
            }
        }
        Ok(())
    }

    /// Skips the functions that the kernel keeps kprobes out of.
    fn kprobes(&mut self) -> Result<()> {
        let kprobes = Kprobes::find()?;
        for number in 0..self.candidates.len() {
            let probe = self.probe(number);
            let links = (kprobes.link(self.at_return.as_fd(), probe, true))
                .and_then(|first| Ok([first, kprobes.link(self.at_entry.as_fd(), probe, false)?]));
            if let Ok(links) = links {
                self.kprobe_links.extend(links);
                self.probed.push(number);
            }
            if self.probed.len() == SINGLE_BUDGET {
                break;
            }
        }
        Ok(())
    }

    /// Skips the functions that fentry cannot take, such as those with variable arguments.
    fn fentry(&mut self) -> Result<()> {
        let (entry, exit) = (&self.at_entry, &self.at_return);
        let modules = attach::module_btf();
        for (number, candidate) in self.candidates.iter().enumerate() {
            let Some(id) = self.graph.btf_id(candidate.symbol) else {
                continue;
            };
            let module = self
                .graph
                .symbol(candidate.symbol)
                .module
                .as_ref()
                .and_then(|name| modules.get(name));
            let link = |code, at| {
                attach::link_tracing(code, at, &BtfTarget { module, id }, self.cookie(number))
            };
            let links = link(&exit.code, BPF_TRACE_FEXIT)
                .and_then(|first| Ok([first, link(&entry.code, BPF_TRACE_FENTRY)?]));
            if let Ok(links) = links {
                self.fentry_links.push(links);
                self.probed.push(number);
            }
            if self.probed.len() == SINGLE_BUDGET {
                break;
            }
        }
        Ok(())
    }
}

impl RunningEngine for Probes {
    fn evidence(&mut self, failure: &Failure, rest: &[u8]) -> Result<Body> {
        ensure!(
            !failure.has(flag::NO_LOG),
            "no probe saw the call: seccomp refused it, the kernel lacks it, it began before tracing \
             did, -e selects more than can be probed, or the kernel skipped the probe"
        );
        let mut log = CallLog {
            thinned: failure.has(flag::THINNED),
            overflowed: failure.has(flag::OVERFLOWED),
            skipped: self.may_have_been_skipped(failure),
            ..CallLog::default()
        };
        let mut indices = FxHashMap::default();
        let mut callers = Vec::new();
        for bytes in rest.chunks_exact(size_of::<RawCall>()) {
            let call: RawCall = bytemuck::pod_read_unaligned(bytes);
            let described = self
                .functions
                .get(&call.function)
                .context("the log names an unknown function")?;
            let function = *indices.entry(call.function).or_insert_with(|| {
                log.functions.push(described.clone());
                log.functions.len() - 1
            });
            callers.truncate(call.depth.into());
            let direct = callers
                .last()
                .is_some_and(|&caller| self.direct_calls.contains(&(caller, call.function)));
            callers.push(call.function);
            log.calls.push(LoggedCall {
                function,
                depth: call.depth as u8,
                value: (call.returned != 0).then_some(call.value),
                direct,
            });
        }
        Ok(Body::Probes(log))
    }
}
