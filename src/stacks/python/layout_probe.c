/* For the test in layout.rs: prints the offsets that one CPython's headers give. */
#define Py_BUILD_CORE 1
#define NDEBUG
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#if MINOR >= 11
#include <internal/pycore_frame.h>
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe.h>
#endif

#define SHOW(name, type, member) printf(#name " %zu\n", offsetof(type, member))

/* What the walk takes to be the same in every build, counted from an object's length. */
#define LENGTH offsetof(PyVarObject, ob_size)
_Static_assert(offsetof(PyObject, ob_type) == LENGTH - 8, "type");
_Static_assert(offsetof(PyTypeObject, tp_name) == LENGTH + 8, "name");
_Static_assert(offsetof(PyASCIIObject, length) == LENGTH, "length");
_Static_assert(offsetof(PyASCIIObject, state) == LENGTH + 16, "state");
_Static_assert(offsetof(PyBytesObject, ob_sval) == LENGTH + 16, "bytes");
#if defined(Py_GIL_DISABLED) && MINOR >= 14
#define HAS_BYTECODE_COPIES
_Static_assert(offsetof(_PyCodeArray, entries) == 8, "copies");
#endif
#if MINOR >= 11
_Static_assert(FRAME_OWNED_BY_GENERATOR == 1 && FRAME_OWNED_BY_FRAME_OBJECT == 2, "owners");
#endif

int main(void)
{
	SHOW(runtime_interpreters, _PyRuntimeState, interpreters.head);
	SHOW(interpreter_next, PyInterpreterState, next);
#if MINOR <= 10
	SHOW(interpreter_threads, PyInterpreterState, tstate_head);
#else
	SHOW(interpreter_threads, PyInterpreterState, threads.head);
#endif
	SHOW(thread_next, PyThreadState, next);
	SHOW(thread_id, PyThreadState, thread_id);

#if MINOR <= 10
	SHOW(thread_frame, PyThreadState, frame);
#if MINOR == 10
	SHOW(thread_cframe, PyThreadState, cframe);
	SHOW(cframe_previous, CFrame, previous);
#endif
	SHOW(frame_previous, PyFrameObject, f_back);
	SHOW(frame_code, PyFrameObject, f_code);
	SHOW(frame_instruction, PyFrameObject, f_lasti);
	SHOW(code_name, PyCodeObject, co_name);
#else
#if MINOR <= 12
	SHOW(thread_cframe, PyThreadState, cframe);
	SHOW(cframe_frame, _PyCFrame, current_frame);
	SHOW(cframe_previous, _PyCFrame, previous);
	SHOW(frame_previous, _PyInterpreterFrame, previous);
	SHOW(frame_code, _PyInterpreterFrame, f_code);
	SHOW(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
	SHOW(thread_frame, PyThreadState, current_frame);
	SHOW(frame_previous, _PyInterpreterFrame, previous);
	SHOW(frame_code, _PyInterpreterFrame, f_executable);
	SHOW(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
	SHOW(frame_owner, _PyInterpreterFrame, owner);
#if MINOR == 11
	SHOW(frame_is_entry, _PyInterpreterFrame, is_entry);
#endif
	SHOW(code_name, PyCodeObject, co_qualname);
#endif

	SHOW(code_file, PyCodeObject, co_filename);
#if MINOR == 9
	SHOW(code_lines, PyCodeObject, co_lnotab);
#else
	SHOW(code_lines, PyCodeObject, co_linetable);
#endif
	SHOW(code_first_line, PyCodeObject, co_firstlineno);
#if MINOR >= 11
	SHOW(code_first_traceable, PyCodeObject, _co_firsttraceable);
	SHOW(code_bytecode, PyCodeObject, co_code_adaptive);
#endif
	printf("ascii_data %zu\n", sizeof(PyASCIIObject));
	printf("unicode_data %zu\n", sizeof(PyCompactUnicodeObject));
	SHOW(object_length, PyVarObject, ob_size);

	PyASCIIObject text = { .state = { .kind = 1, .compact = 1, .ascii = 1 } };
	unsigned short state;

	memcpy(&state, &text.state, sizeof(state));
	printf("string_width_bit %d\n", __builtin_ctz(state));
#ifdef HAS_BYTECODE_COPIES
	SHOW(frame_copy_index, _PyInterpreterFrame, tlbc_index);
	SHOW(code_copies, PyCodeObject, co_tlbc);
#endif
	return state >> __builtin_ctz(state) != (1 | 8 | 16);
}
