//! The frames of a thread that is asleep in a call or stopped, read from outside by the rules of
//! `src/bpf/stacks/python.h`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::Interpreter;
use super::interpreter::InterpreterEntry;
use super::layout::NO;
use crate::stacks::copy::{StackEnds, stack_pointer};
use crate::stacks::memory::Memory;
use crate::stacks::records::{
    ANCHOR_NEW_STATE, ANCHOR_UNKNOWN, CodeHead, CodePart, PythonFrame, StackHead, stack_flag,
    state_kind,
};

const MAX_THREAD_SEARCH: usize = 8192;
const MAX_SEARCHES: usize = 8;
const MAX_FRAMES: usize = 1024;
const MAX_TEXT: u64 = 4096;
const MAX_LINE_TABLE: u64 = 64 << 10;
const OWNED_BY_GENERATOR: u8 = 1;
const FIRST_SHIM_OWNER: u8 = 3;
const INSTRUCTION_SIZE: i64 = 2;
const CODE_POINTER_TAGS: u64 = 3;

// The bits of a string's state, from `Layout::string_width_bit` on.
/// These hold the number of bytes in each character.
const STRING_WIDTH: u16 = 7;
const STRING_COMPACT: u16 = 8;
const STRING_ASCII: u16 = 16;

/// The thread whose frames are wanted.
pub(in crate::stacks) struct PythonThread {
    thread_pointer: u64,
    /// The `state` of its last walk, or 0. This saves a search of a list that other threads change.
    known_state: u64,
    /// The part of its stack that is in use, as far as that is known.
    stack: Range<u64>,
    is_stack_whole: bool,
}

impl PythonThread {
    pub(in crate::stacks) fn new(head: &StackHead, ends: StackEnds, known_state: u64) -> Self {
        let (stack, is_stack_whole) = ends.measure(stack_pointer(head));
        Self {
            thread_pointer: ends.thread_pointer,
            known_state,
            stack,
            is_stack_whole,
        }
    }

    /// Whether `id` is what `pthread_self()` gives in this thread.
    fn is_own_thread_id(&self, id: u64) -> bool {
        // On arm64, libc's descriptor of the thread ends at the thread pointer, and its size varies.
        let max_offset = if cfg!(target_arch = "aarch64") {
            4096
        } else {
            0
        };
        self.thread_pointer.wrapping_sub(id) <= max_offset
    }
}

/// A `PyThreadState` that is running code.
#[derive(Clone, Copy)]
struct State {
    address: u64,
    frame: u64,
    cframe: u64,
    /// One of `state_kind`.
    kind: i64,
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
            thread,
            has_subinterpreters: false,
            cframe: 0,
            last_code: None,
            found: Self::default(),
        };
        let first = walk.word(walk.python.runtime, walk.python.layout.runtime_interpreters);
        walk.has_subinterpreters = walk.word(first, walk.python.layout.interpreter_next) != 0;
        // There may be a shim for every frame. Of several states, any may be the innermost.
        let limit = match walk.has_subinterpreters {
            true => MAX_FRAMES,
            false => 2 * max_stack.saturating_add(1).min(MAX_FRAMES / 2),
        };
        let states = walk.find_states();
        for &state in &states {
            walk.add_frames(state, limit);
        }
        // A state that has been freed can still bear this thread's id.
        if walk.last_code.is_some()
            && walk.found.flags != stack_flag::PYTHON_UNREADABLE
            && !walk.has_subinterpreters
        {
            walk.found.state = states.first().map_or(0, |state| state.address);
        }
        walk.found
    }
}

struct Walk<'a> {
    memory: &'a Memory,
    python: InterpreterEntry,
    on_code: &'a mut dyn FnMut(CodeHead, &[u8]),
    thread: PythonThread,
    has_subinterpreters: bool,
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

    /// Other threads change the lists of states meanwhile, so a search that may have missed one counts
    /// only when the next agrees with it.
    fn find_states(&mut self) -> Vec<State> {
        if !self.has_subinterpreters
            && let Some(state) = self.own_state(self.thread.known_state, false)
        {
            return vec![state];
        }
        let mut before = None;
        for _ in 0..MAX_SEARCHES {
            let (own, passed) = self.search();
            if (!own.is_empty() && !self.has_subinterpreters) || before.as_ref() == Some(&passed) {
                return own;
            }
            before = Some(passed);
            self.memory.forget();
        }
        self.found.flags = stack_flag::PYTHON_UNREADABLE;
        Vec::new()
    }

    /// The thread's states, and the addresses of all the states that were passed.
    fn search(&self) -> (Vec<State>, Vec<u64>) {
        let layout = self.python.layout;
        let mut interpreter = self.word(self.python.runtime, layout.runtime_interpreters);
        let (mut state, mut own, mut passed) = (0, Vec::new(), Vec::new());
        while passed.len() < MAX_THREAD_SEARCH && (own.is_empty() || self.has_subinterpreters) {
            if state != 0 {
                state = self.word(state, layout.thread_next);
            } else if interpreter != 0 {
                state = self.word(interpreter, layout.interpreter_threads);
                interpreter = self.word(interpreter, layout.interpreter_next);
            } else {
                break;
            }
            // The main interpreter is the last in its list.
            own.extend(self.own_state(state, interpreter != 0));
            passed.push(state);
        }
        (own, passed)
    }

    /// The state at `address`, if it is running code and this thread may be the one that runs it.
    fn own_state(&self, address: u64, is_of_subinterpreter: bool) -> Option<State> {
        let InterpreterEntry { layout, minor, .. } = self.python;
        (address != 0).then_some(())?;
        let thread = &self.thread;
        let has_id = || thread.is_own_thread_id(self.word(address, layout.thread_id));
        let mut cframe = 0;
        // Up to 3.12 a thread may borrow a state, which then still has the id of its maker.
        let kind = match minor {
            9 if is_of_subinterpreter && self.word(address, layout.thread_next) == 0 => {
                state_kind::UNSURE
            }
            9 => has_id().then_some(state_kind::OWN)?,
            10..=12 => {
                cframe = self.word(address, layout.thread_cframe);
                let is_own = thread.stack.contains(&cframe) || (!thread.is_stack_whole && has_id());
                is_own.then_some(state_kind::ANCHORED)?
            }
            _ => has_id().then_some(state_kind::ANCHORED)?,
        };
        let frame = match minor {
            11 | 12 => self.word(cframe, layout.cframe_frame),
            _ => self.word(address, layout.thread_frame),
        };
        (frame != 0).then_some(State {
            address,
            frame,
            cframe,
            kind,
        })
    }

    fn add_frames(&mut self, state: State, limit: usize) {
        if self.has_subinterpreters && self.found.flags == 0 {
            self.found.frames.push(PythonFrame {
                code: 0,
                anchor: ANCHOR_NEW_STATE,
                offset: state.kind,
            });
        }
        self.cframe = state.cframe;
        let mut frame = state.frame;
        while frame != 0 && self.found.flags == 0 {
            if self.found.frames.len() >= limit {
                self.found.flags = stack_flag::PYTHON_AT_LIMIT;
            } else if let Some(described) = self.describe(frame) {
                self.found.frames.push(described);
                frame = self.word(frame, self.python.layout.frame_previous);
            } else if state.kind == state_kind::UNSURE {
                // Another thread is changing these frames.
                return;
            } else {
                self.found.flags = stack_flag::PYTHON_UNREADABLE;
            }
        }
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
            let bytecode = self.bytecode(frame, code)?;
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

    /// Without the GIL, from 3.14 on, each thread but the first runs its own copy of the bytecode.
    fn bytecode(&self, frame: u64, code: u64) -> Option<u64> {
        let layout = self.python.layout;
        let index: u32 = match layout.frame_copy_index {
            NO => 0,
            offset => self.field(frame, offset)?,
        };
        if index == 0 {
            return Some(code.wrapping_add(layout.code_bytecode.into()));
        }
        // The array starts with its length.
        let copies = self.word(code, layout.code_copies);
        self.field(copies.wrapping_add(8 * (u64::from(index) + 1)), 0)
    }

    fn take_anchor(&mut self, frame: u64) -> u64 {
        let InterpreterEntry { layout, minor, .. } = self.python;
        match minor {
            9 if self.has_subinterpreters => frame,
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
        let type_name = self.word(self.word(code, layout.object_type()), layout.type_name());
        (self.field(type_name, 0) == Some(*b"code\0")).then_some(())?;
        let mut data = Vec::new();
        let parts = [
            self.text(self.word(code, layout.code_name), &mut data)?,
            self.text(self.word(code, layout.code_file), &mut data)?,
            self.part(
                self.word(code, layout.code_lines),
                (layout.after_hash(), 1),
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
        let layout = self.python.layout;
        let state = self.field::<u16>(string, layout.after_hash())? >> layout.string_width_bit;
        (state & STRING_COMPACT != 0).then_some(())?;
        let start = match state & STRING_ASCII {
            0 => layout.unicode_data,
            _ => layout.ascii_data,
        };
        self.part(string, (start, state & STRING_WIDTH), MAX_TEXT, data)
    }

    fn part(
        &self,
        object: u64,
        (start, width): (u16, u16),
        limit: u64,
        data: &mut Vec<u8>,
    ) -> Option<CodePart> {
        let length: u64 = self.field(object, self.python.layout.object_length)?;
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
