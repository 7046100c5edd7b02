/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Counting calls for a summary, instead of sending them. No arguments are captured then, so each
 * task keeps its tallies in its stage. Only the task writes them, which needs no lock. They are sent
 * when the sheet is full, when the task ends, and when tracing does.
 */
#pragma once

#include "../ring.h"

#define TALLY_SLOTS 1024
#define MAX_TALLIES ((STAGE_SIZE - TALLY_SLOTS - sizeof(struct tallies_record) - 8) / sizeof(struct tally))
/* Longer calls are sent. A square thus has at most 62 bits. */
#define LONGEST_TALLIED ((1ULL << 31) - 1)

/* The sweep at the end of tracing may meet a task that is sending its sheet, and only one of them may. */
enum { SHEET_OPEN, SHEET_BUSY, SHEET_CLOSED };

struct tally_sheet {
	__u64 use;
	struct tallies_record record;
	struct tally tallies[MAX_TALLIES];
	/* By hash, where a tally may be. A wrong guess costs a second tally, which the reader merges. */
	__u8 places[TALLY_SLOTS];
};
_Static_assert(sizeof(struct tally_sheet) <= STAGE_SIZE && MAX_TALLIES <= 256, "the sheet must fit");

static __always_inline struct tally_sheet *sheet_of(struct task_state *state)
{
	return (struct tally_sheet *)state->stage;
}

/* Returns its use before, so SHEET_OPEN if the caller now has it. */
static __always_inline __u64 take_sheet(struct tally_sheet *sheet)
{
	return __sync_val_compare_and_swap(&sheet->use, SHEET_OPEN, SHEET_BUSY);
}

static __always_inline void release_sheet(struct tally_sheet *sheet, __u64 use)
{
	__sync_lock_test_and_set(&sheet->use, use);
}

static __always_inline __u64 tallies_size(const struct tally_sheet *sheet)
{
	__u64 count = sheet->record.count;

	barrier_var(count);
	return sizeof(sheet->record) + (count < MAX_TALLIES ? count : MAX_TALLIES) * sizeof(struct tally);
}

/* Empties the sheet. If the ring is full, it stays as it is, unless this was its last chance. */
GLOBAL int send_tallies(struct task_state *state, bool is_last)
{
	struct tally_sheet *sheet;
	bool sent;

	if (!settings.counts_calls || !state)
		return false;
	sheet = sheet_of(state);
	if (!sheet->record.count || take_sheet(sheet) != SHEET_OPEN)
		return false;
	sent = send_record(&sheet->record.head, tallies_size(sheet), false);
	if (sent)
		sheet->record.count = sheet->record.calls = 0;
	else if (is_last)
		__sync_fetch_and_add(&totals.lost_calls, sheet->record.calls);
	release_sheet(sheet, is_last ? SHEET_CLOSED : SHEET_OPEN);
	return sent;
}

static __always_inline void close_tallies(struct task_state *state)
{
	if (settings.counts_calls)
		send_tallies(state, true);
}

struct bpf_iter_meta___output {
	struct seq_file *seq;
} __attribute__((preserve_access_index));

struct bpf_iter__task___output {
	struct bpf_iter_meta___output *meta;
} __attribute__((preserve_access_index));

/*
 * For the last sweep, whose output takes the record: nobody reads the ring meanwhile, and the sheets
 * of many tasks would fill it. False if the sweep must come to this task again.
 */
static __always_inline bool collect_tallies(struct task_state *state, struct bpf_iter__task___output *sweep)
{
	struct tally_sheet *sheet = sheet_of(state);
	__u64 use, size;
	bool written;

	if (!settings.counts_calls || (!sheet->record.count && sheet->use != SHEET_BUSY))
		return true;
	if ((use = take_sheet(sheet)) != SHEET_OPEN)
		return use == SHEET_CLOSED;
	size = tallies_size(sheet);
	sheet->record.head.size = size;
	written = !bpf_seq_write(sweep->meta->seq, &sheet->record, size);
	release_sheet(sheet, written ? SHEET_CLOSED : SHEET_OPEN);
	return written;
}

/* How many bits a number below 2^32 has. It does not branch, so the verifier has only one path to check. */
static __always_inline __u64 bit_length(__u64 number)
{
	__u64 length = 0;

#pragma unroll
	for (int bits = 16; bits; bits /= 2) {
		__u64 step = ((1ULL << bits) - 1) - number;

		barrier_var(step);
		step = (__s64)step >> 63;
		barrier_var(step);
		step &= bits;
		number >>= step;
		length += step;
	}
	return length + number;
}

/* The reader must see these calls one by one, or has more to decide about them. */
static __always_inline bool must_be_sent(const struct task_state *state)
{
	const struct call_record *call = &state->call;

	/* It lacks an entry or a return, or it may have to end a call that was shown in progress. */
	if (call->head.flags || !call->head.seq || state->shown)
		return true;
	/* Here a number does not always say which syscall it is, or whether that is selected. */
	if (call->abi != call_abi(false) || (__u32)call->nr >= PLAN_SLOTS - 1)
		return true;
	/* The outcome of a connect waits for its call. */
	return state->connected_at == call->entry_time;
}

/* Takes a call whose record is ready. False if it has not been counted, and must be sent. */
static __always_inline bool tally_call(struct task_state *state)
{
	__u64 nanos, errno, shift, place;
	const struct call_record *call;
	struct tally_sheet *sheet;
	struct tally *tally;
	__u8 *guess;

	if (!settings.counts_calls || must_be_sent(state))
		return false;
	call = &state->call;
	sheet = sheet_of(state);
	nanos = call->head.time - call->entry_time;
	if (nanos > LONGEST_TALLIED)
		return false;
	/* An exec has given the thread its leader's id. */
	if (sheet->record.count && sheet->record.head.tid != call->head.tid && !send_tallies(state, false))
		return false;

	errno = (__u64)call->ret >= (__u64)-MAX_ERRNO ? -call->ret : 0;
	shift = bit_length(nanos >> TALLY_BITS);
	/* The durations of one syscall take neighbouring slots, so they never meet. */
	place = call->nr * 633 + errno * 237 + (shift << (TALLY_BITS - 1)) + (nanos >> shift);
	guess = &sheet->places[place % TALLY_SLOTS];
	place = *guess;
	barrier_var(place);
	if (place >= MAX_TALLIES)
		return false;
	tally = &sheet->tallies[place];
	if (place < sheet->record.count && tally->nr == call->nr && tally->errno == errno &&
	    !((tally->min ^ nanos) >> shift) && !(tally->squares >> 63) && !(tally->calls >> 31)) {
		tally->calls++;
		tally->total += nanos;
		tally->squares += nanos * nanos;
		if (nanos < tally->min)
			tally->min = nanos;
		if (nanos > tally->max)
			tally->max = nanos;
	} else {
		if (sheet->record.count >= MAX_TALLIES)
			send_tallies(state, false);
		place = sheet->record.count;
		barrier_var(place);
		if (place >= MAX_TALLIES)
			return false;
		sheet->tallies[place] = (struct tally){
			.nr = call->nr, .errno = errno, .calls = 1, .min = nanos, .max = nanos,
			.total = nanos, .squares = nanos * nanos,
		};
		*guess = place;
		sheet->record.head.kind = RECORD_TALLIES;
		sheet->record.head.pid = call->head.pid;
		sheet->record.head.tid = call->head.tid;
		sheet->record.abi = call->abi;
		barrier();
		sheet->record.count = place + 1;
	}
	sheet->record.calls++;
	sheet->record.head.time = call->head.time;
	((__u64 *)sheet->record.head.comm)[0] = ((const __u64 *)call->head.comm)[0];
	((__u64 *)sheet->record.head.comm)[1] = ((const __u64 *)call->head.comm)[1];
	return true;
}
