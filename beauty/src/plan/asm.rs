//! The assembler of plans: one method a step, and labels in place of indexes.

pub use super::step::MAX_READ;
use super::step::{MAX_STRING, Op, Reg, Step};
use crate::abi::Abi;
use crate::call::When;
use crate::layouts::Layouts;

/// What the output needs. With every switch off, plans are empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Bytes to keep of a buffer, and elements to keep of an array.
    pub strsize: u32,
    /// All that the decoders print.
    pub memory: bool,
    /// Path arguments, descriptors and the sizes of transfers, even without `memory`.
    pub paths: bool,
    /// The working directory, for every call with a path that may be relative to it.
    pub cwd: bool,
    /// Descriptors in arrays and control messages too.
    pub fd_arrays: bool,
}

#[derive(Clone, Copy)]
pub struct Label(usize);

/// The number of bytes to capture: `count * scale + extra`.
#[derive(Clone, Copy)]
pub struct Size {
    pub count: Reg,
    pub scale: u32,
    pub extra: i64,
}

/// Assembles one run of a plan. Steps that the options do not ask for are left out.
pub struct Asm<'a> {
    pub abi: Abi,
    pub when: When,
    pub options: Options,
    /// Capture the variables of an exec.
    pub(crate) environment: bool,
    layouts: &'a Layouts,
    pub(super) wanted: Vec<&'static str>,
    /// Until `finish`, the target of a jump is a label.
    pub(super) steps: Vec<Step>,
    labels: Vec<u32>,
    temps: u8,
    flags: u8,
}

pub(super) fn is_jump(step: &Step) -> bool {
    [Op::JumpEq, Op::JumpNe, Op::JumpLt]
        .iter()
        .any(|&op| op as u8 == step.op)
}

impl<'a> Asm<'a> {
    /// The one register that a plan may set at entry to use at exit.
    pub const KEPT: Reg = Reg::temp(7);

    pub(super) fn new(abi: Abi, when: When, options: Options, layouts: &'a Layouts) -> Self {
        Asm {
            abi,
            when,
            options,
            environment: false,
            layouts,
            wanted: Vec::new(),
            steps: Vec::new(),
            labels: Vec::new(),
            temps: 0,
            flags: 0,
        }
    }

    /// The steps, with targets counted from the first.
    pub(super) fn finish(mut self) -> Vec<Step> {
        for step in self.steps.iter_mut().filter(|step| is_jump(step)) {
            step.target = self.labels[step.target as usize];
        }
        self.steps
    }

    /// What `build` would add here, kept apart. It cannot jump to a label from outside.
    pub(super) fn fragment(&mut self, build: impl FnOnce(&mut Self)) -> Vec<Step> {
        let mut inner = Asm::new(self.abi, self.when, self.options, self.layouts);
        (inner.temps, inner.flags) = (self.temps, self.flags);
        inner.environment = self.environment;
        inner.if_useful(build);
        self.wanted.append(&mut inner.wanted);
        inner.finish()
    }

    pub(super) fn append(&mut self, fragment: &[Step]) {
        let base = self.steps.len() as u32;
        for mut step in fragment.iter().copied() {
            if is_jump(&step) {
                self.labels.push(base + step.target);
                step.target = self.labels.len() as u32 - 1;
            }
            self.steps.push(step);
        }
    }

    /// The size of a pointer.
    pub fn word(&self) -> u32 {
        self.abi.word()
    }

    pub fn page_size(&self) -> u64 {
        self.layouts.page_size()
    }

    /// The size of a struct that is printed from BTF, if its layout is known.
    pub fn struct_size(&mut self, name: &'static str) -> Option<u32> {
        self.wanted.push(name);
        Some(self.layouts.find(name)?.size)
    }

    /// Lends `build` a register of its own.
    pub fn with_temp(&mut self, build: impl FnOnce(&mut Self, Reg)) {
        self.with_temps(|asm, [temp]| build(asm, temp));
    }

    /// Lends `build` several registers.
    pub fn with_temps<const N: usize>(&mut self, build: impl FnOnce(&mut Self, [Reg; N])) {
        let first = self.temps;
        self.temps += N as u8;
        assert!(
            Reg::temp(self.temps).0 <= Self::KEPT.0,
            "a plan needs too many registers"
        );
        build(
            self,
            std::array::from_fn(|index| Reg::temp(first + index as u8)),
        );
        self.temps = first;
    }

    /// Runs `build` as if the call's arguments were the `count` words at `array`, and then zeros.
    pub fn with_arguments_at(&mut self, array: Reg, count: u8, build: impl Fn(&mut Self)) {
        let draft = self.fragment(&build);
        let is_used = |reg: Reg| draft.iter().any(|step| step.a == reg || step.b == reg);
        let (first, word) = (self.temps, self.word());
        let mut stand_ins = [Reg::ZERO; 6];
        for index in (0..count).filter(|&index| is_used(Reg::arg(index))) {
            let temp = Reg::temp(self.temps);
            self.temps += 1;
            self.load(temp, array, u32::from(index) * word, word);
            stand_ins[usize::from(index)] = temp;
        }
        let mut steps = self.fragment(build);
        for reg in steps.iter_mut().flat_map(|step| [&mut step.a, &mut step.b]) {
            *reg = stand_ins.get(usize::from(reg.0)).copied().unwrap_or(*reg);
        }
        self.append(&steps);
        self.temps = first;
    }

    /// Sets `flags` on every step that `build` adds.
    pub fn flagged(&mut self, flags: u8, build: impl FnOnce(&mut Self)) {
        let outer = self.flags;
        self.flags |= flags;
        build(self);
        self.flags = outer;
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(u32::MAX);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.steps.len() as u32;
    }

    fn push(&mut self, op: Op, a: Reg, b: Reg, scale: u32, imm: i64) -> &mut Step {
        self.steps.push_mut(Step {
            op: op as u8,
            flags: self.flags,
            a,
            b,
            scale,
            imm,
            ..Step::default()
        })
    }

    pub fn sized(&mut self, address: Reg, size: Size, limit: u32) {
        if self.options.memory && limit > 0 {
            self.push(Op::Bytes, address, size.count, size.scale, size.extra)
                .limit = limit.min(MAX_READ);
        }
    }

    /// Captures `size` bytes.
    pub fn fixed(&mut self, address: Reg, size: u32) {
        let (count, scale, extra) = (Reg::ZERO, 0, size.into());
        self.sized(
            address,
            Size {
                count,
                scale,
                extra,
            },
            size,
        );
    }

    /// Captures `count` elements of `scale` bytes, but at most `most` of them.
    pub fn array(&mut self, address: Reg, count: Reg, scale: u32, most: u32) {
        let (extra, limit) = (0, most.saturating_mul(scale));
        self.sized(
            address,
            Size {
                count,
                scale,
                extra,
            },
            limit,
        );
    }

    /// Captures `length` bytes, but at most `strsize`.
    pub fn buffer(&mut self, address: Reg, length: Reg) {
        self.array(address, length, 1, self.options.strsize);
    }

    /// Captures a string of up to `most` bytes, and its NUL.
    pub fn string(&mut self, address: Reg, most: u32) {
        if self.options.memory {
            self.push(Op::String, address, Reg::ZERO, 0, 0).limit = most.min(MAX_STRING - 1) + 1;
        }
    }

    fn wants_paths(&self) -> bool {
        self.options.memory || self.options.paths
    }

    /// Captures what `build` asks for under `paths` too.
    pub fn for_paths(&mut self, build: impl FnOnce(&mut Self)) {
        let memory = self.options.memory;
        self.options.memory = self.wants_paths();
        build(self);
        self.options.memory = memory;
    }

    pub fn fd(&mut self, fd: Reg) {
        if self.wants_paths() {
            self.push(Op::Fd, fd, Reg::ZERO, 0, 0);
        }
    }

    /// Notes whether `fd` is closed to writing, and sets [`Asm::KEPT`] to that.
    pub fn access(&mut self, fd: Reg) {
        if self.wants_paths() {
            self.push(Op::Fd, Self::KEPT, fd, 1, 0);
        }
    }

    /// Describes one of many descriptors, under `fd_arrays` only.
    pub fn listed_fd(&mut self, fd: Reg) {
        if self.options.fd_arrays {
            self.fd(fd);
        }
    }

    pub fn cwd(&mut self) {
        if self.options.cwd {
            self.push(Op::Fd, Reg::ZERO, Reg::ZERO, 0, -100);
        }
    }

    pub fn pid(&mut self, pid: Reg) {
        if self.options.memory {
            self.push(Op::Pid, pid, Reg::ZERO, 0, 0);
        }
    }

    /// `to` = the unsigned integer of `size` bytes at `base + offset`, or 0.
    pub fn load(&mut self, to: Reg, base: Reg, offset: u32, size: u32) {
        self.push(Op::Load, to, base, size, offset.into());
    }

    /// `to = from * scale + extra`.
    pub fn set(&mut self, to: Reg, from: Reg, scale: u32, extra: i64) {
        self.push(Op::Set, to, from, scale, extra);
    }

    pub fn add(&mut self, to: Reg, other: Reg) {
        self.push(Op::Add, to, other, 0, 0);
    }

    pub fn sub(&mut self, to: Reg, other: Reg) {
        self.push(Op::Sub, to, other, 0, 0);
    }

    /// `to = min(to, other + extra)`, unsigned.
    pub fn min(&mut self, to: Reg, other: Reg, extra: i64) {
        self.push(Op::Min, to, other, 0, extra);
    }

    /// `to = (from >> shift) & mask`.
    pub fn bits(&mut self, to: Reg, from: Reg, shift: u32, mask: u64) {
        self.push(Op::Bits, to, from, shift, mask as i64);
    }

    /// Jumps if `a` compares to `b + extra` as `op` says.
    pub fn jump_if(&mut self, op: Op, a: Reg, b: Reg, extra: i64, to: Label) {
        self.push(op, a, b, 0, extra).target = to.0 as u32;
    }

    pub fn jump(&mut self, to: Label) {
        self.jump_if(Op::JumpEq, Reg::ZERO, Reg::ZERO, 0, to);
    }
}
