//! The frames of a thread that is asleep in a call or stopped, read from outside by the rules of
//! `src/bpf/stacks/python.h`.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::Interpreter;
use super::interpreter::InterpreterEntry;
use crate::stacks::memory::Memory;
use crate::stacks::records::{ANCHOR_UNKNOWN, CodeHead, CodePart, PythonFrame, stack_flag};

const MAX_THREAD_SEARCH: usize = 8192;
const MAX_SEARCHES: usize = 8;
const MAX_FRAMES: usize = 1024;
const MAX_TEXT: u64 = 4096;
const MAX_LINE_TABLE: u64 = 64 << 10;
const OWNED_BY_GENERATOR: u8 = 1;
const FIRST_SHIM_OWNER: u8 = 3;
const INSTRUCTION_SIZE: i64 = 2;
const CODE_POINTER_TAGS: u64 = 3;

// Offsets and bits that are the same in every supported version.
const OBJECT_TYPE: u16 = 8;
const OBJECT_LENGTH: u16 = 16;
const TYPE_NAME: u16 = 24;
const BYTES_DATA: u16 = 32;
const STRING_STATE: u16 = 32;
/// These bits hold the number of bytes in each character.
const STRING_WIDTH: u8 = 0x1c;
const STRING_COMPACT: u8 = 0x20;
const STRING_ASCII: u8 = 0x40;

/// The thread whose frames are wanted.
#[derive(Clone, Copy)]
pub(in crate::stacks) struct PythonThread {
    pub thread_pointer: u64,
    /// The `state` of its last walk, or 0. This saves a search of a list that other threads change.
    pub known_state: u64,
}

#[derive(Default)]
pub(in crate::stacks) struct PythonStack {
    pub frames: Vec<PythonFrame>,
    /// These are bits of `stack_flag`.
    pub flags: u32,
    /// The address of the thread's `PyThreadState` if that led to code, or else 0.
    pub state: u64,
}

impl PythonStack {
    /// `on_code` gets the code objects that the frames refer to, in the form that BPF sends.
    pub(in crate::stacks) fn read(
        memory: &Memory,
        interpreter: &Interpreter,
        thread: PythonThread,
        max_stack: usize,
        on_code: &mut dyn FnMut(CodeHead, &[u8]),
    ) -> Self {
        let mut walk = Walk {
            memory,
            python: interpreter.entry(0),
            on_code,
            frame: 0,
            cframe: 0,
            last_code: None,
            found: Self::default(),
        };
        let state = walk.find_thread(thread);
        // There may be a shim for every frame.
        let limit = 2 * max_stack.saturating_add(1).min(MAX_FRAMES / 2);
        while walk.frame != 0 && walk.found.flags == 0 {
            if walk.found.frames.len() == limit {
                walk.found.flags = stack_flag::PYTHON_AT_LIMIT;
            } else if walk.step().is_none() {
                walk.found.flags = stack_flag::PYTHON_UNREADABLE;
            }
        }
        // A state that has been freed can still bear this thread's id.
        if walk.last_code.is_some() && walk.found.flags != stack_flag::PYTHON_UNREADABLE {
            walk.found.state = state.unwrap_or(0);
        }
        walk.found
    }
}

struct Walk<'a> {
    memory: &'a Memory,
    python: InterpreterEntry,
    on_code: &'a mut dyn FnMut(CodeHead, &[u8]),
    frame: u64,
    cframe: u64,
    /// The address and the id of the last code object, which a recursion meets again.
    last_code: Option<(u64, u64)>,
    found: PythonStack,
}

impl Walk<'_> {
    fn field<T: bytemuck::Pod>(&self, object: u64, offset: u16) -> Option<T> {
        self.memory.value(object.checked_add(offset.into())?)
    }

    /// 0 if it cannot be read.
    fn word(&self, object: u64, offset: u16) -> u64 {
        self.field(object, offset).unwrap_or(0)
    }

    /// Starts the walk, and returns the thread's state. Other threads change the list of states
    /// meanwhile, so the thread counts as having none only when two searches agree.
    fn find_thread(&mut self, thread: PythonThread) -> Option<u64> {
        if self.start_at(thread.known_state, thread) {
            return Some(thread.known_state);
        }
        let mut before = None;
        for _ in 0..MAX_SEARCHES {
            match self.search(thread) {
                Ok(state) => return Some(state),
                Err(others) if before.as_ref() == Some(&others) => return None,
                Err(others) => before = Some(others),
            }
            self.memory.forget();
        }
        self.found.flags = stack_flag::PYTHON_UNREADABLE;
        None
    }

    /// The thread's state, or else all the states that were passed.
    fn search(&mut self, thread: PythonThread) -> Result<u64, Vec<u64>> {
        let layout = self.python.layout;
        let mut interpreter = self.word(self.python.runtime, layout.runtime_interpreters);
        let (mut state, mut others) = (0, Vec::new());
        while others.len() < MAX_THREAD_SEARCH {
            if state != 0 {
                state = self.word(state, layout.thread_next);
            } else if interpreter != 0 {
                state = self.word(interpreter, layout.interpreter_threads);
                interpreter = self.word(interpreter, layout.interpreter_next);
            } else {
                break;
            }
            if self.start_at(state, thread) {
                return Ok(state);
            }
            others.push(state);
        }
        Err(others)
    }

    /// Whether `state` belongs to `thread` and is running code.
    fn start_at(&mut self, state: u64, thread: PythonThread) -> bool {
        let InterpreterEntry { layout, minor, .. } = self.python;
        if state == 0 || self.word(state, layout.thread_id) != thread.thread_pointer {
            return false;
        }
        if (10..=12).contains(&minor) {
            self.cframe = self.word(state, layout.thread_cframe);
        }
        self.frame = match minor {
            11 | 12 => self.word(self.cframe, layout.cframe_frame),
            _ => self.word(state, layout.thread_frame),
        };
        self.frame != 0
    }

    fn step(&mut self) -> Option<()> {
        let described = self.describe(self.frame)?;
        self.found.frames.push(described);
        self.frame = self.field(self.frame, self.python.layout.frame_previous)?;
        Some(())
    }

    fn describe(&mut self, frame: u64) -> Option<PythonFrame> {
        let InterpreterEntry { layout, minor, .. } = self.python;
        let owner: u8 = match minor {
            ..=10 => 0,
            _ => self.field(frame, layout.frame_owner)?,
        };
        if minor >= 12 && owner >= FIRST_SHIM_OWNER {
            return Some(PythonFrame {
                code: 0,
                anchor: frame,
                offset: 0,
            });
        }
        let code = self.word(frame, layout.frame_code) & !CODE_POINTER_TAGS;
        let id = self.load_code(code)?;
        let anchor = self.take_anchor(frame);
        let (offset, is_set_up) = if minor <= 10 {
            let index: i32 = self.field(frame, layout.frame_instruction)?;
            // 3.9 counts bytes, and 3.10 counts instructions.
            let unit = if minor == 9 { 1 } else { INSTRUCTION_SIZE };
            (i64::from(index) * unit, true)
        } else {
            let bytecode = code.wrapping_add(layout.code_bytecode.into());
            let instruction: u64 = self.field(frame, layout.frame_instruction)?;
            let offset = instruction.wrapping_sub(bytecode) as i64;
            let first: i32 = self.field(code, layout.code_first_traceable)?;
            let has_begun = offset >= INSTRUCTION_SIZE * i64::from(first);
            (offset, has_begun || owner == OWNED_BY_GENERATOR)
        };
        Some(PythonFrame {
            code: if is_set_up { id } else { 0 },
            anchor,
            offset,
        })
    }

    fn take_anchor(&mut self, frame: u64) -> u64 {
        let InterpreterEntry { layout, minor, .. } = self.python;
        match minor {
            9 => ANCHOR_UNKNOWN,
            11 if self.field(frame, layout.frame_is_entry) == Some(0u8) => 0,
            10 | 11 => {
                let previous = self.word(self.cframe, layout.cframe_previous);
                std::mem::replace(&mut self.cframe, previous)
            }
            _ => 0,
        }
    }

    /// Returns the object's id. That is a hash of its contents, because addresses are reused.
    fn load_code(&mut self, code: u64) -> Option<u64> {
        if let Some((_, id)) = self.last_code.filter(|&(address, _)| address == code) {
            return Some(id);
        }
        let layout = self.python.layout;
        let type_name = self.word(self.word(code, OBJECT_TYPE), TYPE_NAME);
        (self.field(type_name, 0) == Some(*b"code\0")).then_some(())?;
        let mut data = Vec::new();
        let parts = [
            self.text(self.word(code, layout.code_name), &mut data)?,
            self.text(self.word(code, layout.code_file), &mut data)?,
            self.part(
                self.word(code, layout.code_lines),
                (BYTES_DATA, 1),
                MAX_LINE_TABLE,
                &mut data,
            )?,
        ];
        let mut head = CodeHead {
            id: 0,
            changed: 0,
            process: 0,
            first_line: self.field(code, layout.code_first_line)?,
            parts,
        };
        let mut hasher = DefaultHasher::new();
        (self.python.seed, bytemuck::bytes_of(&head), &data).hash(&mut hasher);
        head.id = hasher.finish() | 1;
        self.last_code = Some((code, head.id));
        (self.on_code)(head, &data);
        Some(head.id)
    }

    fn text(&self, string: u64, data: &mut Vec<u8>) -> Option<CodePart> {
        let state: u8 = self.field(string, STRING_STATE)?;
        (state & STRING_COMPACT != 0).then_some(())?;
        let start = match state & STRING_ASCII {
            0 => self.python.layout.unicode_data,
            _ => self.python.layout.ascii_data,
        };
        let width = (state & STRING_WIDTH) >> STRING_WIDTH.trailing_zeros();
        self.part(string, (start, width.into()), MAX_TEXT, data)
    }

    fn part(
        &self,
        object: u64,
        (start, width): (u16, u16),
        limit: u64,
        data: &mut Vec<u8>,
    ) -> Option<CodePart> {
        let length: u64 = self.field(object, OBJECT_LENGTH)?;
        let whole = length.saturating_mul(width.into());
        let size = whole.min(limit);
        let address = object.checked_add(start.into())?;
        let end = data.len();
        data.resize(end + size as usize, 0);
        self.memory.fill(address, &mut data[end..])?;
        data.resize(data.len().next_multiple_of(8), 0);
        Some(CodePart {
            unread_at: 0,
            size: size as u32,
            width,
            is_cut: (whole > limit).into(),
        })
    }
}
