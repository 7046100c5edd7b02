//! Chooses the functions to probe: those that the selected syscalls can reach, nearest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::disassembly::{self, Code};
use super::pointer_calls;
use crate::explain::Text;
use crate::why::kernel::{TypeKey, Types};
use crate::wire::evidence::{Function, Returns, Symbol, Symbols};

/// Prefixes of what is never probed or entered.
#[rustfmt::skip]
const INFRASTRUCTURE: &[&str] = &[
    // BPF programs and probes run on these.
    "rcu_", "srcu_", "migrate_", "preempt_", "bpf_prog_enter", "bpf_prog_exit", "bpf_tramp",
    "bpf_task_storage", "bpf_local_storage", "bpf_selem_", "bpf_get_", "bpf_probe_read", "ftrace_",
    "fprobe_", "rethook_", "trace_", "traceiter_", "perf_trace_", "raw_", "copy_from_kernel_nofault",
    // These are hot, lead to most of the kernel, and make no errno but for EINTR.
    "schedule", "io_schedule", "cond_resched", "try_to_wake_up", "wake_up", "mutex_", "down_",
    "wait_for_completion", "kmalloc", "kvmalloc", "krealloc", "kmem_cache_", "vmalloc", "vzalloc",
    "alloc_pages", "folio_alloc", "get_free_pages", "get_zeroed_page", "pcpu_alloc", "alloc_percpu",
    "printk", "vprintk", "ratelimit", "snprintf", "vsnprintf", "scnprintf", "sprintf", "memcpy",
    "memset", "memcmp", "memmove", "strlen", "strnlen", "strcmp", "strncmp", "strchr", "audit_log",
];

/// What a direct call adds to a function's distance from the syscall.
const CALL_COST: u32 = 2;
/// The same for the 32-bit entry points, and for a function passed by address.
const DETOUR_COST: u32 = 4;
/// How the entry points of syscalls start, each with its distance.
const ENTRY_PREFIXES: [(&str, u32); 3] = if cfg!(target_arch = "aarch64") {
    [
        ("__arm64_sys_", 0),
        ("__arm64_compat_sys_", DETOUR_COST),
        ("__arm64_compat_sys_aarch32_", DETOUR_COST),
    ]
} else {
    [
        ("__x64_sys_", 0),
        ("__ia32_sys_", DETOUR_COST),
        ("__ia32_compat_sys_", DETOUR_COST),
    ]
};
/// How many functions on paths to errors are taken for each one that is merely near.
const NEARNESS_WEIGHT: usize = 4;
/// How many functions are searched to show that an unprobed one cannot fail.
const MAX_HARMLESS_CLOSURE: usize = 48;

pub(super) struct Kernel<'a, T> {
    pub symbols: &'a Symbols,
    pub types: &'a Types,
    pub text: &'a T,
}

/// A function that can be probed.
pub(super) struct Candidate {
    pub symbol: usize,
    /// Whether a syscall starts here.
    pub is_entry: bool,
}

/// The explored part of the kernel's call graph.
pub(super) struct CallGraph<'a, T> {
    kernel: Kernel<'a, T>,
    by_name: FxHashMap<&'a str, usize>,
    by_signature: FxHashMap<TypeKey, Vec<usize>>,
    entries: FxHashSet<usize>,
    code: FxHashMap<usize, Code>,
    /// For each function, the one before it on the shortest path; for an entry point, itself.
    caller: FxHashMap<usize, usize>,
    /// With their distances, nearest first.
    order: Vec<(u32, usize)>,
}

fn is_infrastructure(symbol: &Symbol) -> bool {
    let name = symbol.name.trim_start_matches('_');
    // `_raw_spin_lock` is infrastructure, and `raw_sendmsg` is not.
    !symbol.name.starts_with("raw_")
        && INFRASTRUCTURE
            .iter()
            .any(|&prefix| name.starts_with(prefix))
}

/// The names that the entry points of a syscall may have, each with its distance.
fn entry_names(syscall: &str) -> impl Iterator<Item = (String, u32)> {
    let stem = if syscall == "umount2" {
        "umount"
    } else {
        syscall.trim_start_matches('_')
    };
    let spellings = [
        stem.into(),
        format!("new{stem}"),
        format!("{stem}64"),
        format!("ia32_{stem}"),
        format!("arm64_{stem}"),
    ];
    spellings.into_iter().flat_map(|name: String| {
        ENTRY_PREFIXES.map(|(prefix, distance)| (format!("{prefix}{name}"), distance))
    })
}

impl<'a, T: Text> CallGraph<'a, T> {
    /// Reads the `limit` functions nearest to `syscalls`, and every entry point.
    pub fn explore(kernel: Kernel<'a, T>, syscalls: &[&str], limit: usize) -> Self {
        let mut graph = Self::index(kernel);
        // Each item is a distance, a function, and the caller that it was found from.
        let mut queue = BinaryHeap::new();
        // These never return, so nothing would end their logs.
        let returning = syscalls
            .iter()
            .filter(|&&name| name != "exit" && name != "exit_group");
        for (name, distance) in returning.flat_map(|syscall| entry_names(syscall)) {
            let symbols = graph.kernel.symbols;
            let named = graph
                .by_name
                .get(name.as_str())
                .map(|&alias| symbols.all()[alias].address);
            if let Some(entry) = named.and_then(|address| symbols.index_at(address)) {
                graph.entries.insert(entry);
                queue.push(Reverse((distance, entry, entry)));
            }
        }
        let mut nearest: FxHashMap<usize, u32> = FxHashMap::default();
        while let Some(Reverse((distance, function, caller))) = queue.pop() {
            if graph.code.len() >= limit && distance > DETOUR_COST {
                break;
            }
            if graph.code.contains_key(&function) {
                continue;
            }
            let code = disassembly::scan(function, graph.kernel.symbols, graph.kernel.text);
            for (callee, cost) in graph.edges(function, caller, &code) {
                let known = nearest.entry(callee).or_insert(u32::MAX);
                if distance + cost < *known {
                    *known = distance + cost;
                    queue.push(Reverse((*known, callee, function)));
                }
            }
            graph.code.insert(function, code);
            graph.caller.insert(function, caller);
            graph.order.push((distance, function));
        }
        graph
    }

    fn index(kernel: Kernel<'a, T>) -> Self {
        let mut by_name = FxHashMap::default();
        let mut by_signature: FxHashMap<TypeKey, Vec<usize>> = FxHashMap::default();
        for (index, symbol) in kernel.symbols.all().iter().enumerate() {
            if symbol.is_padding() {
                continue;
            }
            by_name.entry(symbol.name.as_str()).or_insert(index);
            let prototype = kernel
                .types
                .function(symbol)
                .map(|function| &function.prototype);
            // A signature without a struct is shared by too many to say anything.
            if let Some(prototype) = prototype
                && prototype.returns.can_be_error()
                && !prototype.structs.is_empty()
            {
                by_signature
                    .entry(prototype.signature)
                    .or_default()
                    .push(index);
            }
        }
        let (entries, code, caller, order) = Default::default();
        Self {
            kernel,
            by_name,
            by_signature,
            entries,
            code,
            caller,
            order,
        }
    }

    pub fn symbol(&self, function: usize) -> &'a Symbol {
        &self.kernel.symbols.all()[function]
    }

    /// The function's id in BTF, if fentry would find this very function by it: it goes by name.
    pub fn btf_id(&self, function: usize) -> Option<u32> {
        let symbol = self.symbol(function);
        let is_first = self.by_name.get(symbol.name.as_str()) == Some(&function);
        Some(
            self.kernel
                .types
                .function(symbol)
                .filter(|_| is_first)?
                .btf_id,
        )
    }

    fn returns(&self, function: usize) -> Returns {
        let prototype = self.kernel.types.prototype(self.symbol(function));
        prototype.map_or(Returns::Unknown, |prototype| prototype.returns)
    }

    /// The functions that can hand `function` a result, each with what it adds to the distance.
    fn edges(&self, function: usize, caller: usize, code: &Code) -> Vec<(usize, u32)> {
        if !self.returns(function).can_be_error() {
            return Vec::new();
        }
        let direct = code.callees.iter().map(|&callee| (callee, CALL_COST));
        let passed = code
            .callbacks
            .iter()
            .map(|&callback| (callback, DETOUR_COST));
        let mut edges: Vec<(usize, u32)> = direct
            .chain(passed)
            .filter(|&(to, _)| {
                self.returns(to) != Returns::Nothing && !is_infrastructure(self.symbol(to))
            })
            .collect();
        for signature in self.indirect_signatures(function, caller, code) {
            let targets = self
                .by_signature
                .get(&signature)
                .map_or(&[][..], Vec::as_slice);
            // The more targets there are, the less likely is each.
            let cost = CALL_COST + (targets.len() + 1).ilog2();
            let allowed = targets
                .iter()
                .filter(|&&target| !is_infrastructure(self.symbol(target)));
            edges.extend(allowed.map(|&target| (target, cost)));
        }
        edges
    }

    fn indirect_signatures(
        &self,
        function: usize,
        caller: usize,
        code: &Code,
    ) -> FxHashSet<TypeKey> {
        if code.indirect_calls.is_empty() {
            return FxHashSet::default();
        }
        let prototype = |function: usize| self.kernel.types.prototype(self.symbol(function));
        let neighbours = code.callees.iter().copied().chain([function, caller]);
        let known = neighbours
            .filter_map(prototype)
            .flat_map(|found| &found.structs)
            .copied()
            .collect();
        let slots = code.indirect_calls.iter();
        let mut found: FxHashSet<TypeKey> = slots
            .flat_map(|&load| pointer_calls::signatures(self.kernel.types, load, &known))
            .collect();
        // Dispatchers, such as the security hooks, pass their own arguments on.
        found.extend(prototype(function).map(|own| own.signature));
        found
    }

    /// The functions that ftrace can probe, most telling first. After the entry points, most places
    /// go to the paths to wanted errors, and the rest to whatever is nearest.
    pub fn candidates(&self, errnos: &[u16]) -> Vec<Candidate> {
        let on_paths: FxHashMap<usize, usize> =
            self.paths_to(errnos).into_iter().zip(0..).collect();
        let mut ranked: Vec<(usize, usize)> = Vec::new();
        for (nearness, &(distance, function)) in self.order.iter().enumerate() {
            let on_path = on_paths.get(&function).copied().unwrap_or(usize::MAX);
            let rank = if distance == 0 {
                0
            } else {
                1 + on_path.min(NEARNESS_WEIGHT * nearness)
            };
            ranked.extend(self.code[&function].traceable.then_some((rank, function)));
        }
        ranked.sort_unstable();
        let candidate = |(_, symbol)| Candidate {
            symbol,
            is_entry: self.entries.contains(&symbol),
        };
        ranked.into_iter().map(candidate).collect()
    }

    /// The functions that have one of `errnos` as a constant (or any, if there are none), each with
    /// its callers. The errnos take turns, so that a common one does not crowd out a rare one.
    fn paths_to(&self, errnos: &[u16]) -> Vec<usize> {
        let classes = errnos.chunks(1).chain(errnos.is_empty().then_some(errnos));
        let mut makers: Vec<(usize, usize)> = Vec::new();
        for class in classes {
            let nearest_first = self.order.iter().map(|&(_, function)| function);
            let of_class = nearest_first.filter(|function| self.code[function].makes_any(class));
            makers.extend(
                of_class
                    .filter(|&function| self.returns(function).can_be_error())
                    .enumerate(),
            );
        }
        makers.sort_unstable();
        let (mut paths, mut seen) = (Vec::new(), FxHashSet::default());
        for (_, mut function) in makers {
            while seen.insert(function) {
                paths.push(function);
                function = self.caller[&function];
            }
        }
        paths
    }

    /// False only if all that `function` can call was read, and none of it has one of `errnos`.
    fn may_make(&self, function: usize, errnos: &[u16]) -> bool {
        let mut found = vec![function];
        for next in 0..MAX_HARMLESS_CLOSURE {
            let Some(&function) = found.get(next) else {
                return false;
            };
            if !self.returns(function).can_be_error() || is_infrastructure(self.symbol(function)) {
                continue;
            }
            match self.code.get(&function) {
                Some(code) if code.indirect_calls.is_empty() && !code.makes_any(errnos) => {
                    for &callee in &code.callees {
                        if !found.contains(&callee) {
                            found.push(callee);
                        }
                    }
                }
                _ => return true,
            }
        }
        true
    }

    /// The functions that the code of `function` calls or jumps to.
    pub fn callees(&self, function: usize) -> &[usize] {
        &self.code[&function].callees
    }

    /// What a report needs to know of `function`, given which functions are probed.
    pub fn describe(&self, function: usize, probed: &FxHashSet<usize>, errnos: &[u16]) -> Function {
        let code = &self.code[&function];
        let unprobed = code
            .callees
            .iter()
            .filter(|&callee| !probed.contains(callee) && self.may_make(*callee, errnos));
        Function {
            name: self.symbol(function).name.clone(),
            returns: self.returns(function),
            errors: code.errors.clone(),
            unprobed: unprobed
                .map(|&callee| self.symbol(callee).name.clone())
                .collect(),
            calls_pointers: !code.indirect_calls.is_empty(),
        }
    }
}
