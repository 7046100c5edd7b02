//! Recognising CPython in a mapped file.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::EVALUATION_LOOP;
use super::layout::{DEBUG_OFFSETS_SIZE, Layout};
use crate::stacks::files::elf::{Elf, Segments, Symbols};
use crate::stacks::files::{MappedFile, value_at};

/// The value of BPF's `interpreters` map.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(in crate::stacks) struct InterpreterEntry {
    pub born: u64,
    /// A code object's id is a hash of its contents, which starts from this.
    pub seed: u64,
    pub runtime: u64,
    pub code_type: u64,
    pub minor: u32,
    pub layout: Layout,
}

crate::capture::bpf::twins::same_layout!(
    InterpreterEntry = interpreter {
        born,
        seed,
        runtime,
        code_type,
        minor,
        layout,
    }
);

/// A minor version for which there is no layout.
const UNSUPPORTED: u8 = 0;

/// What was read from a file that holds a supported CPython.
pub(in crate::stacks) struct Build {
    pub(super) minor: u8,
    pub(super) layout: Layout,
    runtime: u64,
    code_type: u64,
    segments: Segments,
    /// Keeps the ids of its code objects apart from those of other builds.
    seed: u64,
}

impl Build {
    /// `None` if `file` holds no CPython; an error, with the reason, if it holds an unsupported one.
    pub(in crate::stacks) fn detect(file: &File) -> Option<Result<Self, &'static str>> {
        let elf = Elf::parse(file)?;
        let is_python = |symbols: &Symbols| {
            [EVALUATION_LOOP, "PyEval_EvalFrameEx"]
                .iter()
                .any(|name| symbols.address_of(name).is_some())
        };
        // An interpreter that loads no extension may export no symbols, so its full table is
        // searched. Searching the full table of every file would take too long.
        let has_runtime = elf.section_address(".PyRuntime").is_some();
        let exported = elf.symbols(".dynsym");
        let may_hide_python = has_runtime || exported.is_none();
        let hidden = || {
            may_hide_python
                .then(|| elf.symbols(".symtab"))?
                .filter(is_python)
        };
        match exported.filter(is_python).or_else(hidden) {
            Some(symbols) => Some(Self::read(file, elf, &symbols)),
            None => has_runtime.then_some(Err("it has no symbols at all")),
        }
    }

    fn read(file: &File, elf: Elf, symbols: &Symbols) -> Result<Self, &'static str> {
        let defines = |name| symbols.address_of(name).is_some();
        if !elf.is_64 {
            return Err("it is a 32-bit build");
        }
        let stated = symbols
            .address_of("Py_Version")
            .and_then(|at| elf.segments.read(file, at, 4));
        // `Py_Version` came with 3.11. Earlier versions are told by the functions that they added.
        let minor = match stated.as_deref() {
            Some(&[_, _, minor, 3]) => minor,
            None if defines("PyFrame_GetLasti") => UNSUPPORTED,
            None if defines("PyGC_Enable") => 10,
            None if defines("PyCMethod_New") => 9,
            _ => UNSUPPORTED,
        };
        if minor < 13 && defines("_Py_ForgetReference") {
            return Err("it was built to trace references");
        }
        let runtime = symbols.address_of("_PyRuntime");
        let initial = runtime.and_then(|at| elf.segments.read(file, at, DEBUG_OFFSETS_SIZE));
        let layout = Layout::of(minor, &initial.unwrap_or_default())?;
        let (runtime, code_type) = runtime
            .zip(symbols.address_of("PyCode_Type"))
            .ok_or("its state has no symbol")?;
        Ok(Self {
            minor,
            layout,
            runtime,
            code_type,
            segments: elf.segments,
            seed: RandomState::new().hash_one(()),
        })
    }
}

/// A build, as one process has it mapped.
#[derive(Clone)]
pub(in crate::stacks) struct Interpreter {
    pub(super) build: Arc<Build>,
    file: Arc<MappedFile>,
    bias: u64,
}

impl Interpreter {
    /// The code of `file` from `offset` on is mapped at `start`.
    pub(in crate::stacks) fn new(
        build: Arc<Build>,
        file: Arc<MappedFile>,
        start: u64,
        offset: u64,
    ) -> Option<Self> {
        let bias = start.wrapping_sub(build.segments.code_address(offset)?);
        Some(Self { build, file, bias })
    }

    pub(in crate::stacks) fn entry(&self, born: u64) -> InterpreterEntry {
        InterpreterEntry {
            born,
            seed: self.build.seed,
            runtime: self.build.runtime.wrapping_add(self.bias),
            code_type: self.build.code_type.wrapping_add(self.bias),
            minor: self.build.minor.into(),
            layout: self.build.layout,
        }
    }

    /// The contents of an ASCII string or a bytes object that is compiled into the interpreter.
    /// The frozen modules' are, and BPF cannot read a page that the process has not yet touched.
    pub(super) fn static_object(&self, address: u64, data_offset: u16) -> Option<Vec<u8>> {
        const MAX_LENGTH: u64 = 1 << 16;
        let read = |offset: u64, size| {
            let address = address.wrapping_sub(self.bias).wrapping_add(offset);
            self.build
                .segments
                .read(self.file.keep_open()?, address, size)
        };
        let length = value_at(&read(self.build.layout.object_length.into(), 8)?, 0)
            .filter(|length| (1..=MAX_LENGTH).contains(length))?;
        read(data_offset.into(), length)
    }
}
