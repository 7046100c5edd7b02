//! Kernel tracepoints, decoded from the description that the kernel gives of each in tracefs.

mod description;
mod print_format;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::call::{Captured, Exec, Snapshot, When};
use crate::context::until_nul;
use crate::descriptor::Descriptor;
use crate::json::Object;
use crate::sink::json::{JsonSink, Mentioned};
use crate::sink::perf::{NAME_COLOR, PerfSink, paint};
use crate::sink::visitor::VisitorSink;
use crate::sink::{Group, Leaf, Part, Sink};
use crate::style::{AnyStyle, Dialect};
use crate::visit::Visitor;
use description::{Field, Form, Number};
pub use description::{NAMED_TASKS, Tracepoint};

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

/// One hit of a tracepoint. Its bytes are untrusted.
#[derive(Clone, Copy)]
pub struct Hit<'a> {
    pub tracepoint: &'a Tracepoint,
    /// The kernel's entry, from which the description counts its offsets.
    pub data: &'a [u8],
    /// The names of the tasks in [`Tracepoint::pid_offsets`], padded with NULs. Empty where unknown.
    pub task_names: &'a [[u8; 16]; NAMED_TASKS],
}

impl Hit<'_> {
    /// `name(fields)`; in JSON, the members `name`, `args` and, if it names a task, `pids`.
    pub fn write(&self, style: &impl AnyStyle, out: &mut Vec<u8>) {
        let style = &style.spelled();
        let name = |out: &mut Vec<u8>| out.extend_from_slice(self.tracepoint.name().as_bytes());
        if style.dialect != Dialect::Json {
            paint(out, style.color, NAME_COLOR, name);
            return self.decode(&mut PerfSink::new(self, style, out));
        }
        let (mut object, mut mentioned) = (Object::bare(out), Mentioned::new());
        object.member("name").word(name);
        object
            .member("args")
            .with(|out| self.decode(&mut JsonSink::new(self, style, &mut mentioned, out)));
        mentioned.write_without_fds(&mut object);
    }

    pub fn visit_fields(&self, visitor: &mut dyn Visitor) {
        self.decode(&mut VisitorSink::new(self, visitor));
    }

    fn decode(&self, out: &mut dyn Sink) {
        out.group(Group::Arguments, |out| {
            for field in self.tracepoint.fields() {
                if out.cut_if_full() {
                    return;
                }
                match field.bytes_in(self.data) {
                    Some(bytes) => decode_field(field, bytes, out),
                    None => return out.more(),
                }
            }
        });
    }
}

fn decode_field(field: &Field, bytes: &[u8], out: &mut dyn Sink) {
    let is_zero = field.form != Form::Text && bytes.iter().all(|&byte| byte == 0);
    if is_zero && !out.shows(Part::Zero) {
        return;
    }
    let out = out.field(&*field.name);
    match field.form {
        Form::Text => out.string(until_nul(bytes), false),
        Form::One(number) => decode_number(number, bytes, out),
        Form::Many(number, size) => decode_list(number, size.into(), bytes, out),
        Form::Ipv4 | Form::Ipv6 | Form::SocketAddress => match network_address(field.form, bytes) {
            Some(text) => out.word(format_args!("{text}")),
            None => decode_list(Number::Unsigned, 1, bytes, out),
        },
    }
}

fn decode_list(number: Number, size: usize, bytes: &[u8], out: &mut dyn Sink) {
    let items = bytes.chunks_exact(size);
    let total = items.len() as u64;
    out.list_of(items, total, |out, item| decode_number(number, item, out));
}

/// `bytes` are 1, 2, 4 or 8.
fn decode_number(number: Number, bytes: &[u8], out: &mut dyn Sink) {
    let unsigned = (bytes.iter().rev()).fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let spare_bits = 64 - 8 * bytes.len();
    let signed = (unsigned << spare_bits) as i64 >> spare_bits;
    match number {
        Number::Signed => out.int(signed),
        Number::Unsigned => out.uint(unsigned),
        Number::Bool => out.leaf(Leaf::Bool(unsigned != 0)),
        Number::Address => out.address(unsigned),
        Number::Pid => out.pid(signed as i32),
    }
}

fn network_address(form: Form, bytes: &[u8]) -> Option<String> {
    let v4 = |at: usize| Some(Ipv4Addr::from(*bytes.get(at..)?.first_chunk::<4>()?));
    let v6 = |at: usize| Some(Ipv6Addr::from(*bytes.get(at..)?.first_chunk::<16>()?));
    match form {
        Form::Ipv4 => return Some(v4(0)?.to_string()),
        Form::Ipv6 => return Some(v6(0)?.to_string()),
        _ => {}
    }
    let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
    let address = match u16::from_le_bytes(*bytes.first_chunk()?) {
        AF_INET => v4(4)?.into(),
        AF_INET6 => v6(8)?.into(),
        _ => return None,
    };
    Some(SocketAddr::new(address, port).to_string())
}

impl Snapshot for Hit<'_> {
    fn memory(&self, _: When, _: u64) -> Option<Captured<'_>> {
        None
    }

    fn descriptor(&self, _: When, _: i32) -> Option<&Descriptor> {
        None
    }

    fn task_name(&self, pid: i32) -> Option<&[u8]> {
        let holds_pid = |offset: u16| {
            let bytes = self.data.get(offset.into()..);
            bytes.is_some_and(|bytes| bytes.starts_with(&pid.to_le_bytes()))
        };
        let place = self.tracepoint.pid_offsets().position(holds_pid)?;
        Some(until_nul(&self.task_names[place])).filter(|name| !name.is_empty())
    }

    fn exec(&self) -> Option<&Exec> {
        None
    }
}
