/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * This object is never loaded. Naming a type here puts it in the generated skeleton, against which
 * the Rust side is checked when it compiles: see src/capture/bpf/twins.rs.
 */

#include "events/records.h"
#include "operations/records.h"
#include "stacks/records.h"
#include "wakers/records.h"
#include "why/records.h"
#include "wire.h"

#define TWIN(kind, name) kind name *twin_##name

TWIN(enum, abi);
TWIN(enum, record_kind);
TWIN(enum, record_flag);
TWIN(enum, wire_number);
TWIN(enum, source_tag);
TWIN(enum, fd_kind);
TWIN(enum, detail_kind);
TWIN(enum, pseudo_fd);
TWIN(enum, plan_flag);
TWIN(enum, step_op);
TWIN(enum, step_flag);
TWIN(enum, follow);
TWIN(enum, outcome);
TWIN(enum, probe_kind);
TWIN(enum, root_flag);
TWIN(enum, filter_flag);
TWIN(struct, call_record);
TWIN(struct, augmented_arg);
TWIN(struct, fd_description);
TWIN(struct, fd_detail);
TWIN(struct, socket_description);
TWIN(struct, pid_description);
TWIN(struct, task_record);
TWIN(struct, exec_record);
TWIN(struct, exit_record);
TWIN(struct, tallies_record);
TWIN(struct, tally);
TWIN(struct, signal_record);
TWIN(struct, plan);
TWIN(struct, step);
TWIN(struct, settings);
TWIN(struct, cpu_ring);
TWIN(struct, counters);

TWIN(enum, operation_flag);
TWIN(enum, pending_flag);
TWIN(enum, opcode_trait);
TWIN(struct, operation_description);
TWIN(struct, opcode_plan);
TWIN(struct, pending_operation);

TWIN(enum, event_number);
TWIN(enum, fault_flag);
TWIN(enum, area_kind);
TWIN(struct, entry_layout);
TWIN(struct, tracepoint_record);
TWIN(struct, raw_fault);
TWIN(struct, kernel_stack);

TWIN(enum, stack_record_kind);
TWIN(enum, change_kind);
TWIN(enum, stack_flag);
TWIN(enum, stack_number);
TWIN(enum, state_kind);
TWIN(struct, space_change);
TWIN(struct, blocked_thread);
TWIN(struct, frame_link);
TWIN(struct, python_frame);
TWIN(struct, code_head);
TWIN(struct, interpreter);
TWIN(struct, stack_settings);

TWIN(enum, waker_kind);
TWIN(struct, waker_description);
TWIN(struct, waker_settings);

TWIN(enum, why_flag);
TWIN(enum, why_number);
TWIN(struct, failure_record);
TWIN(struct, logged_call);
TWIN(struct, past_slices);
