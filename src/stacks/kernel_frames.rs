//! Names for addresses in the kernel's code.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use crate::capture::kallsyms::read_symbols;
use crate::notice::notice;
use crate::wire::evidence::Symbols;
use crate::wire::frames::{Frame, FrameKind};

const KERNEL: &str = "kernel";
/// These call a tracepoint's programs, and are no part of the work that hit it.
const TRACING_FUNCTIONS: [&str; 7] = [
    "bpf_prog_",
    "bpf_trace_run",
    "bpf_get_stack",
    "__bpf_trace_",
    "__traceiter_",
    "perf_trace_",
    "do_perf_trace_",
];

/// The symbols are read when they are first needed, which takes a tenth of a second.
#[derive(Default)]
pub(super) struct KernelNames(OnceCell<Table>);

struct Table {
    symbols: Symbols,
    /// For the kernel and each of its modules: its name in brackets, and its first function.
    modules: FxHashMap<String, (String, u64)>,
}

impl Table {
    fn read() -> Table {
        let symbols = read_symbols().unwrap_or_else(|error| {
            notice(format_args!(
                "the kernel's functions have no names: {error:#}"
            ));
            Symbols::new(Vec::new())
        });
        let mut modules = FxHashMap::default();
        // Some kernels list their per-CPU variables at small addresses.
        for symbol in symbols.all().iter().filter(|it| it.address >> 63 != 0) {
            let name = symbol.module.as_deref().unwrap_or(KERNEL);
            if !modules.contains_key(name) {
                modules.insert(name.to_owned(), (format!("[{name}]"), symbol.address));
            }
        }
        Table { symbols, modules }
    }
}

impl KernelNames {
    /// The frame at `address`, and how far that is into its function.
    pub(super) fn frame(&self, address: u64, is_return: bool) -> (Frame<'_>, Option<u64>) {
        let table = self.0.get_or_init(Table::read);
        let symbol = table.symbols.at(address.saturating_sub(is_return.into()));
        let module =
            symbol.and_then(|it| table.modules.get(it.module.as_deref().unwrap_or(KERNEL)));
        let frame = Frame {
            function: symbol.map_or(b"", |symbol| symbol.name.as_bytes()),
            module: module.map_or(b"", |module| module.0.as_bytes()),
            offset: address.wrapping_sub(module.map_or(0, |module| module.1)),
            ..Frame::unknown(FrameKind::Native)
        };
        (frame, symbol.map(|symbol| address - symbol.address))
    }

    /// `addresses` are innermost first.
    pub(super) fn push_frames(&self, addresses: &[u64], blob: &mut Vec<u8>) {
        let frames = addresses.iter().enumerate();
        let frames = frames.map(|(depth, &address)| self.frame(address, depth > 0).0);
        let is_tracing = |frame: &Frame| {
            let mut prefixes = TRACING_FUNCTIONS.iter();
            prefixes.any(|prefix| frame.function.starts_with(prefix.as_bytes()))
        };
        for frame in frames.skip_while(is_tracing) {
            frame.push(blob);
        }
    }
}
