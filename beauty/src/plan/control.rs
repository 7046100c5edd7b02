//! Branches and loops in a plan. Each vanishes when nothing in it captures.

use super::asm::{Asm, Label};
use super::step::{Op, Reg, Step};
use crate::call::When;

fn is_useful(step: &Step) -> bool {
    let captures = [Op::Bytes, Op::String, Op::Fd, Op::Pid].map(|op| op as u8);
    captures.contains(&step.op) || step.a == Asm::KEPT
}

impl Asm<'_> {
    /// Takes back what `build` adds, unless that captures something or uses [`Asm::KEPT`].
    pub fn if_useful(&mut self, build: impl FnOnce(&mut Self)) {
        let start = self.steps.len();
        build(self);
        if !self.steps[start..].iter().any(is_useful) {
            self.steps.truncate(start);
        }
    }

    pub fn at_entry(&mut self, build: impl FnOnce(&mut Self)) {
        if self.when == When::Entry {
            self.if_useful(build);
        }
    }

    /// At entry, for memory that the call overwrites.
    pub fn before_overwrite(&mut self, build: impl FnOnce(&mut Self)) {
        self.at_entry(|asm| asm.flagged(Step::OVERWRITTEN, build));
    }

    /// At exit, whatever the outcome.
    pub fn at_exit(&mut self, build: impl FnOnce(&mut Self)) {
        if self.when == When::Exit {
            self.if_useful(build);
        }
    }

    /// At exit, if the call succeeded.
    pub fn on_success(&mut self, build: impl FnOnce(&mut Self)) {
        // A skipped jump falls through, so flagging each step skips them all.
        self.at_exit(|asm| asm.flagged(Step::IF_OK, build));
    }

    /// At entry for what is passed in; on success for what is passed out.
    pub fn at(&mut self, when: When, build: impl FnOnce(&mut Self)) {
        match when {
            When::Entry => self.at_entry(build),
            When::Exit => self.on_success(build),
        }
    }

    /// Runs `build` unless `a` compares to `value` as `op` says.
    pub fn unless(&mut self, op: Op, a: Reg, value: i64, build: impl FnOnce(&mut Self)) {
        self.if_useful(|asm| {
            let end = asm.label();
            asm.jump_if(op, a, Reg::ZERO, value, end);
            build(asm);
            asm.place(end);
        });
    }

    /// Gives `build` the integer of `size` bytes at `base + offset`.
    pub fn member(
        &mut self,
        base: Reg,
        offset: usize,
        size: u32,
        build: impl FnOnce(&mut Self, Reg),
    ) {
        self.if_useful(|asm| {
            asm.with_temp(|asm, value| {
                asm.load(value, base, offset as u32, size);
                build(asm, value);
            });
        });
    }

    /// Gives `build` the bits `(from >> shift) & mask`.
    pub fn masked(&mut self, from: Reg, shift: u32, mask: u64, build: impl FnOnce(&mut Self, Reg)) {
        self.if_useful(|asm| {
            asm.with_temp(|asm, value| {
                asm.bits(value, from, shift, mask);
                build(asm, value);
            });
        });
    }

    /// Runs `build` with the address of each of `count` elements of `stride` bytes at `base`, but at
    /// most `most` of them. It takes two registers.
    pub fn each(
        &mut self,
        base: Reg,
        count: Reg,
        stride: u32,
        most: u32,
        build: impl FnOnce(&mut Self, Reg),
    ) {
        self.unless(Op::JumpEq, base, 0, |asm| {
            asm.with_temp(|asm, end| {
                asm.with_temp(|asm, element| {
                    let (again, done) = (asm.label(), asm.label());
                    asm.set(end, count, 1, 0);
                    asm.min(end, Reg::ZERO, most.into());
                    asm.jump_if(Op::JumpEq, end, Reg::ZERO, 0, done);
                    asm.set(end, end, stride, 0);
                    asm.add(end, base);
                    asm.set(element, base, 1, 0);
                    asm.place(again);
                    build(asm, element);
                    asm.set(element, element, 1, stride.into());
                    asm.jump_if(Op::JumpNe, element, end, 0, again);
                    asm.place(done);
                });
            });
        });
    }

    /// Runs `build` with the case whose key is in `selector`, or else with `default`. Of equal keys
    /// the first counts. Cases that need the same steps share them.
    pub fn switch<T>(
        &mut self,
        selector: Reg,
        cases: impl IntoIterator<Item = (u64, T)>,
        default: T,
        mut build: impl FnMut(&mut Self, T),
    ) {
        let mut bodies = vec![self.fragment(|asm| build(asm, default))];
        let mut keys = Vec::new();
        for (key, case) in cases {
            let body = self.fragment(|asm| build(asm, case));
            let known = bodies.iter().position(|known| *known == body);
            keys.push((key as i64, known.unwrap_or(bodies.len())));
            bodies.extend(known.is_none().then_some(body));
        }
        keys.sort_by_key(|&(key, _)| key);
        keys.dedup_by_key(|&mut (key, _)| key);
        keys.retain(|&(_, body)| body != 0);

        let end = self.label();
        let labels: Vec<Label> = bodies
            .iter()
            .map(|body| if body.is_empty() { end } else { self.label() })
            .collect();
        self.search(selector, &keys, &labels);
        for (index, (body, &label)) in bodies.iter().zip(&labels).enumerate() {
            self.place(label);
            self.append(body);
            if index + 1 < bodies.len() && (index == 0 || !body.is_empty()) {
                self.jump(end);
            }
        }
        self.place(end);
    }

    /// Jumps to the label of the key in `selector`, or falls through to the default's.
    fn search(&mut self, selector: Reg, keys: &[(i64, usize)], labels: &[Label]) {
        if keys.len() <= 8 {
            for &(key, body) in keys {
                self.jump_if(Op::JumpEq, selector, Reg::ZERO, key, labels[body]);
            }
            return;
        }
        let (low, high) = keys.split_at(keys.len() / 2);
        let lower = self.label();
        self.jump_if(Op::JumpLt, selector, Reg::ZERO, high[0].0, lower);
        self.search(selector, high, labels);
        self.jump(labels[0]);
        self.place(lower);
        self.search(selector, low, labels);
    }
}
