//! The code objects that BPF has sent, by the hash of their contents.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Interpreter;
use super::lines::{Table, line_at};
use crate::stacks::frame::{Source, text};
use crate::stacks::records::{CODE_GENERATION_BYTES, CodeHead, CodePart, PythonFrame};

struct Code {
    minor: u8,
    name: Option<Rc<str>>,
    file: Option<Rc<str>>,
    table: Table,
    lines: FxHashMap<i32, Option<u32>>,
}

/// Old code objects are dropped a generation at a time. BPF sends an object again after
/// `CODE_GENERATION_BYTES`, and a generation here is longer, so no stack refers to a dropped one.
#[derive(Default)]
pub(in crate::stacks) struct CodeObjects {
    young: FxHashMap<u64, Code>,
    old: FxHashMap<u64, Code>,
    young_bytes: usize,
}

impl CodeObjects {
    pub(in crate::stacks) fn add(
        &mut self,
        head: &CodeHead,
        data: &[u8],
        interpreter: &Interpreter,
    ) {
        let mut rest = data;
        let mut contents = |part: &CodePart, data_offset| {
            let (sent, after) = rest.split_at_checked((part.size as usize).next_multiple_of(8))?;
            rest = after;
            match part.unread_at {
                0 => Some(sent[..part.size as usize].to_vec()),
                address => interpreter.static_object(address, data_offset),
            }
        };
        let [name, file, lines] = &head.parts;
        let [name, file] = [name, file].map(|part| {
            Some(decode(
                &contents(part, interpreter.build.layout.ascii_data)?,
                part,
            ))
        });
        let bytes = contents(lines, interpreter.build.layout.after_hash());
        let is_whole = bytes.is_some() && lines.is_cut == 0;
        let table = Table {
            first_line: head.first_line,
            bytes: bytes.unwrap_or_default(),
            is_whole,
        };

        self.young_bytes += size_of::<CodeHead>() + data.len();
        if self.young_bytes > 2 * CODE_GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young.insert(
            head.id,
            Code {
                minor: interpreter.build.minor,
                name,
                file,
                table,
                lines: FxHashMap::default(),
            },
        );
    }

    pub(in crate::stacks) fn source(&mut self, frame: &PythonFrame) -> Source {
        let (id, offset) = (frame.code, frame.offset as i32);
        let Some(code) = self.young.get_mut(&id).or_else(|| self.old.get_mut(&id)) else {
            return Source::default();
        };
        let line = *code
            .lines
            .entry(offset)
            .or_insert_with(|| line_at(code.minor, &code.table, offset));
        Source {
            function: code.name.clone(),
            file: code.file.clone(),
            line,
        }
    }
}

/// A Python string is an array of code points, each as wide as the largest needs.
fn decode(bytes: &[u8], part: &CodePart) -> Rc<str> {
    let characters = bytes
        .chunks_exact(part.width.clamp(1, 4).into())
        .map(|unit| {
            let point = unit
                .iter()
                .rev()
                .fold(0, |point, &byte| point << 8 | u32::from(byte));
            char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
        });
    let ellipsis = if part.is_cut == 0 { "" } else { "..." };
    text(&characters.chain(ellipsis.chars()).collect::<String>())
}
