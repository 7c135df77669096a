/* SPDX-License-Identifier: MIT */
/* The sort command: a stable radix sort of each row, by keys whose order is the elements'. */
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/commands.h"
#include "cpu/team.h"
#include "cpu/walk.h"

#define MAX_INSERTION_LENGTH 16
#define MAX_DIGIT_BITS 8
#define MIN_TASK_ELEMENTS 4096

enum { INPUT, OUTPUT };

struct entry {
	uint64_t key;
	int64_t position;
};

struct sorting {
	const struct command *command;
	struct walk rows; /* a tile is a row's first element */
	int64_t length, rows_per_task;
	struct entry *entries; /* two rows' worth for each task */
};

static uint64_t bits_at(const char *element, int size)
{
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;

	switch (size) {
	case 1:
		return *(const uint8_t *)element;
	case 2:
		memcpy(&u16, element, sizeof(u16));
		return u16;
	case 4:
		memcpy(&u32, element, sizeof(u32));
		return u32;
	default:
		memcpy(&u64, element, sizeof(u64));
		return u64;
	}
}

/* As wide as the element. Both zeros have one key, and all NaNs the largest. */
static uint64_t key_of(uint64_t bits, struct dtype_info type)
{
	uint64_t sign = (uint64_t)1 << (8 * type.size - 1), magnitude = bits & (sign - 1), infinity;

	if (type.kind == KIND_BOOL)
		return bits != 0;
	if (type.kind == KIND_INTEGER)
		return type.is_signed ? bits ^ sign : bits;
	infinity = sign - ((uint64_t)1 << (type.precision - 1));
	if (magnitude > infinity)
		return sign + infinity + 1;
	return sign + (bits & sign ? -magnitude : magnitude);
}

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
 * Sorts in place, by the highest bits in which keys differ and then each group by the rest. Groups
 * soon fit the cache, and random keys need few of their bits. Calls nest at most 13 deep.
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

static void sort_row(const struct sorting *sorting, const struct tile *row, struct entry *entries)
{
	const struct command *command = sorting->command;
	struct dtype_info type = dtypes[command->in[0]->dtype];
	int64_t length = sorting->length, in_stride = command->in[0]->strides[command->sort.axis];
	int64_t out_stride = command->out[0]->strides[command->sort.axis];
	uint64_t flip = command->sort.descending ? UINT64_MAX : 0;
	const char *in = tile_data(row, INPUT);
	int64_t *out = (int64_t *)tile_data(row, OUTPUT);

	for (int64_t i = 0; i < length; i++) {
		uint64_t bits = bits_at(in + i * in_stride * type.size, type.size);

		entries[i] = (struct entry){ key_of(bits, type) ^ flip, i };
	}
	radix_sort(entries, entries + length, length);
	for (int64_t i = 0; i < length; i++)
		out[i * out_stride] = entries[i].position;
}

static void sort_rows(void *context, int64_t task, __attribute__((unused)) int worker)
{
	const struct sorting *sorting = context;
	int64_t first = task * sorting->rows_per_task;
	int64_t end = min64(first + sorting->rows_per_task, sorting->rows.tile_count);
	struct tile row;

	for (int64_t number = first; number < end; number++) {
		tile_seek(&row, &sorting->rows, number);
		sort_row(sorting, &row, sorting->entries + task * 2 * sorting->length);
	}
}

lt_status cpu_sort(const struct device *device, const struct command *command)
{
	struct view firsts = *command->in[0];
	struct sorting sorting = { command, .length = firsts.shape.dims[command->sort.axis] };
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

	/* The output exists, so a small multiple of its size cannot overflow. */
	bytes = tasks * 2 * sorting.length * sizeof(struct entry);
	sorting.entries = pool_allocate(device->pool, bytes);
	if (!sorting.entries)
		return failed();
	team_run(device->node, tasks, sort_rows, &sorting);
	pool_free(device->pool, sorting.entries, bytes);
	return LT_OK;
}
