/* SPDX-License-Identifier: MIT */
/* The sort command: a stable radix sort of each row, by the keys of keys.h. */
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/walk.h"
#include "cpu/sort/keys.h"

#define MAX_INSERTION_LENGTH 16
#define MAX_DIGIT_BITS 8
#define MIN_TASK_ELEMENTS 4096
#define MIN_CANDIDATES 32

enum { INPUT, OUTPUT };

struct entry {
	uint64_t key;
	int64_t position;
};

struct sorting {
	const struct command *command;
	struct walk rows; /* each tile is one row's first element */
	int64_t length, wanted, rows_per_task;
	int64_t capacity;      /* how many entries are sorted at once */
	struct entry *entries; /* 2 * capacity entries for each task */
};

/* One row of the input, and the row of the output that gets its positions. */
struct row {
	const char *in;
	int64_t *out;
	int64_t in_stride, out_stride;
	uint64_t flip; /* XORed into each key: all ones for a descending sort */
};

static void insertion_sort(struct entry *entries, int64_t count)
{
	for (int64_t i = 1; i < count; i++) {
		struct entry entry = entries[i];
		int64_t hole = i;

		for (; hole && entries[hole - 1].key > entry.key; hole--)
			entries[hole] = entries[hole - 1];
		entries[hole] = entry;
	}
}

/*
 * A most-significant-digit radix sort, in place. It groups the entries by the highest bits in which
 * their keys differ, and then sorts each group by the other bits. The groups soon fit the cache,
 * and random keys need few passes. Calls nest at most 13 deep.
 */
static void radix_sort(struct entry *entries, struct entry *spare, int64_t count)
{
	int64_t ends[1 << MAX_DIGIT_BITS], start = 0;
	uint64_t differing = 0;
	int bits, shift, digits;

	if (count <= MAX_INSERTION_LENGTH) {
		insertion_sort(entries, count);
		return;
	}
	for (int64_t i = 1; i < count; i++)
		differing |= entries[i].key ^ entries[0].key;
	if (!differing)
		return;
	bits = min64(64 - __builtin_clzll(count), MAX_DIGIT_BITS);
	shift = max64(64 - __builtin_clzll(differing) - bits, 0);
	digits = 1 << bits;

	memset(ends, 0, digits * sizeof(*ends));
	for (int64_t i = 0; i < count; i++)
		ends[entries[i].key >> shift & (digits - 1)]++;
	for (int64_t digit = 0, total = 0; digit < digits; digit++) {
		total += ends[digit];
		ends[digit] = total - ends[digit];
	}
	for (int64_t i = 0; i < count; i++)
		spare[ends[entries[i].key >> shift & (digits - 1)]++] = entries[i];
	memcpy(entries, spare, count * sizeof(*entries));
	if (!shift)
		return;

	for (int digit = 0; digit < digits; start = ends[digit++])
		if (ends[digit] - start > MAX_INSERTION_LENGTH)
			radix_sort(entries + start, spare, ends[digit] - start);
	/* This finishes the small groups, and moves nothing out of its group. */
	insertion_sort(entries, count);
}

/*
 * Collects the row's keys, and returns their count. When `entries` is full, it sorts them and keeps
 * only the wanted number. From then on it takes only keys that sort before the last one kept.
 */
KEY_INLINE int64_t collect(const struct sorting *sorting, struct row row, struct entry *entries,
			   struct key_type type)
{
	const int64_t length = sorting->length, capacity = sorting->capacity;
	int64_t count, i;

	for (i = 0; i < capacity; i++)
		entries[i] =
			(struct entry){ key_at(row.in, i * row.in_stride, type) ^ row.flip, i };
	for (count = capacity; i < length;) {
		uint64_t threshold;

		radix_sort(entries, entries + capacity, count);
		count = sorting->wanted;
		threshold = entries[count - 1].key;
		for (; i < length; i++) {
			uint64_t key = key_at(row.in, i * row.in_stride, type) ^ row.flip;

			if (likely(key >= threshold))
				continue;
			if (count == capacity)
				break;
			entries[count++] = (struct entry){ key, i };
		}
	}
	return count;
}

/*
 * Booleans need only a pass for each value. To avoid a branch, every position is written, but the
 * count advances only if the element has that value.
 */
static void partition_bools(const struct sorting *sorting, struct row row)
{
	const int64_t length = sorting->length, wanted = sorting->wanted;
	int64_t count = 0;

	for (bool value = row.flip; count < wanted; value = !value) {
		for (int64_t i = 0; i < length && count < wanted; i++) {
			row.out[count * row.out_stride] = i;
			count += (row.in[i * row.in_stride] != 0) == value;
		}
	}
}

static void sort_row(const struct sorting *sorting, const struct tile *first, int64_t task)
{
	const struct command *command = sorting->command;
	struct row row = { tile_data(first, INPUT), (int64_t *)tile_data(first, OUTPUT),
			   command->in[0]->strides[command->sort.axis],
			   command->out[0]->strides[command->sort.axis],
			   command->sort.descending ? UINT64_MAX : 0 };
	lt_dtype dtype = command->in[0]->dtype;
	struct entry *entries = sorting->entries + task * 2 * sorting->capacity;

	if (dtype == LT_BOOL) {
		partition_bools(sorting, row);
		return;
	}
	radix_sort(entries, entries + sorting->capacity,
		   WITH_KEY_TYPE(dtype, collect, sorting, row, entries));
	for (int64_t i = 0, wanted = sorting->wanted; i < wanted; i++)
		row.out[i * row.out_stride] = entries[i].position;
}

static void sort_rows(void *context, int64_t task, int worker)
{
	const struct sorting *sorting = context;
	int64_t first = task * sorting->rows_per_task;
	int64_t end = min64(first + sorting->rows_per_task, sorting->rows.tile_count);
	struct tile row;

	for (int64_t number = first; number < end; number++) {
		tile_seek(&row, &sorting->rows, number);
		sort_row(sorting, &row, task);
	}
}

lt_status cpu_sort(const struct device *device, const struct command *command)
{
	struct view firsts = *command->in[0];
	struct sorting sorting = { command, .length = firsts.shape.dims[command->sort.axis],
				   .wanted = command->out[0]->shape.dims[command->sort.axis] };
	int64_t tasks =
		min64(team_size(device->node), ceil_div(view_numel(&firsts), MIN_TASK_ELEMENTS));
	size_t bytes;

	firsts.shape.dims[command->sort.axis] = 1;
	walk_add_view(&sorting.rows, &firsts);
	walk_add_view(&sorting.rows, command->out[0]);
	walk_add_axes_of(&sorting.rows, &firsts);
	walk_merge_axes(&sorting.rows);
	walk_cut(&sorting.rows, 1);
	sorting.rows_per_task = ceil_div(sorting.rows.tile_count, tasks);
	tasks = ceil_div(sorting.rows.tile_count, sorting.rows_per_task);

	sorting.capacity = firsts.dtype == LT_BOOL ?
				   1 :
				   min64(sorting.length, max64(2 * sorting.wanted, MIN_CANDIDATES));
	/* The output exists, so a small multiple of its size cannot overflow. */
	bytes = tasks * 2 * sorting.capacity * sizeof(struct entry);
	sorting.entries = pool_allocate(device->pool, bytes);
	if (!sorting.entries)
		return failed();
	team_run(device->node, tasks, sort_rows, &sorting);
	pool_free(device->pool, sorting.entries, bytes);
	return LT_OK;
}
