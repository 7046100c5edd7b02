//! The time that is left when a call with a timeout returns early.

use std::marker::PhantomData;

use crate::prelude::*;

/// A timeout of type `T` in the argument of this index, which the call counts down.
pub struct TimeLeft<T>(u8, PhantomData<T>);

/// A result that is followed by the time left.
pub const fn count_and_time_left<T: Struct>(timeout: u8) -> TimeLeft<T> {
    TimeLeft(timeout, PhantomData)
}

impl<T: Struct> TimeLeft<T> {
    fn read(&self, cx: &Context) -> Option<T> {
        T::read(cx, When::Exit, cx.arg(self.0))
    }

    /// Inside a [`Group::Aside`]: `left {…}`, if the call had a timeout.
    pub fn write(&self, cx: &Context, out: &mut dyn Sink) {
        if let Some(left) = self.read(cx) {
            out.group(Group::Phrase, |out| {
                out.word(format_args!("left"));
                left.decode(cx, When::Exit, out);
            });
        }
    }
}

impl<T: Struct> Kind for TimeLeft<T> {
    fn capture(&self, asm: &mut Asm, _: Reg) {
        output::<T>().capture(asm, Reg::arg(self.0));
    }

    fn decode(&self, cx: &Context, count: u64, out: &mut dyn Sink) {
        out.uint(count);
        if self.read(cx).is_some() {
            out.group(Group::Aside, |out| self.write(cx, out));
        }
    }
}

/// Inside a [`Group::Aside`]: nothing became ready.
pub fn write_timeout(out: &mut (dyn Sink + '_)) {
    out.word(format_args!("Timeout"));
}

/// The timeout itself. JSON has no remarks on a result, so it gives the time left here.
pub struct CountedDown<T>(PhantomData<T>);

pub const fn counted_down<T: Struct>() -> CountedDown<T> {
    CountedDown(PhantomData)
}

impl<T: Struct> Kind for CountedDown<T> {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        input::<T>().overwritten().capture(asm, value);
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        let given = input::<T>().overwritten();
        let has_left = out.shows(Part::Detail) && cx.result().is_some();
        match has_left.then(|| T::read(cx, When::Exit, value)).flatten() {
            Some(left) => out.group(Group::Change, |out| {
                given.decode(cx, value, out);
                left.decode(cx, When::Exit, out);
            }),
            None => given.decode(cx, value, out),
        }
    }
}
