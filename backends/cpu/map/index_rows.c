/* SPDX-License-Identifier: MIT */
/* The inner loops of gather and scatter. Each checks an index as it uses it. */
#include "cpu/map/index_rows.h"

#include <string.h>

#include "cpu/map/tile.h"

/* A shorter run is added in less time than it takes to call a vector kernel. */
#define MIN_VECTOR_RUN 8

/* The loops fetch this many elements, slices or bytes ahead. */
#define PREFETCH_DISTANCE 32
#define PREFETCHED_SLICES 16
#define PREFETCHED_BYTES 2048

#define MIN_LONG_ROW (1 << 16)

#define ROW_INLINE static inline __attribute__((always_inline))

ROW_INLINE int64_t index_at(const struct rows *rows, int64_t i)
{
	return rows->wide ? ((const int64_t *)rows->data[INDEX])[i * rows->along[INDEX]] :
			    ((const int32_t *)rows->data[INDEX])[i * rows->along[INDEX]];
}

/* Counts a negative index from the end, and returns true if the index is then in range. */
ROW_INLINE bool resolve(const struct rows *rows, int64_t *index)
{
	if (likely((uint64_t)*index < (uint64_t)rows->extent))
		return true;
	if (!rows->from_end || *index >= 0)
		return false;
	*index += rows->extent;
	return *index >= 0;
}

/* element_at() finds element i of a row, and target_at() finds its partner in the table. */
ROW_INLINE char *element_at(const struct rows *rows, int64_t i, int size)
{
	return rows->data[ELEMENTS] + i * rows->along[ELEMENTS] * size;
}

ROW_INLINE char *target_at(const struct rows *rows, int64_t i, int64_t index, int size)
{
	return rows->data[TABLE] + (i * rows->along[TABLE] + index * rows->stride) * size;
}

ROW_INLINE void next_row(struct rows *rows, int size)
{
	rows->data[INDEX] += rows->down[INDEX] * (rows->wide ? 8 : 4);
	rows->data[ELEMENTS] += rows->down[ELEMENTS] * size;
	rows->data[TABLE] += rows->down[TABLE] * size;
}

enum action { GATHER, SCATTER, ADD_INTEGERS, ADD_FLOATS };

/* Integers wrap, so any of them can be added in the low bytes of an unsigned one. */
ROW_INLINE void act(enum action action, char *element, char *target, int size)
{
	uint64_t sum = 0, term = 0;

	if (action == GATHER) {
		memcpy(element, target, size);
	} else if (action == SCATTER) {
		memcpy(target, element, size);
	} else if (action == ADD_FLOATS && size == sizeof(float)) {
		*(float *)target += *(float *)element;
	} else if (action == ADD_FLOATS) {
		*(double *)target += *(double *)element;
	} else {
		memcpy(&sum, target, size);
		memcpy(&term, element, size);
		sum += term;
		memcpy(target, &sum, size);
	}
}

/* A prefetch cannot fault, so its index need not be checked. */
ROW_INLINE void prefetch_target(const struct rows *rows, int64_t i, int size)
{
	uintptr_t offset = (uintptr_t)index_at(rows, i) * rows->stride * size;

	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	__builtin_prefetch((void *)((uintptr_t)target_at(rows, i, 0, size) + offset));
}

ROW_INLINE bool act_on_elements(struct rows rows, enum action action, int size)
{
	for (int64_t row = 0; row < rows.count; row++) {
		if (row)
			next_row(&rows, size);
#pragma GCC unroll 2
		for (int64_t i = 0; i < rows.length; i++) {
			int64_t index = index_at(&rows, i);

			if (rows.prefetches && i + PREFETCH_DISTANCE < rows.length)
				prefetch_target(&rows, i + PREFETCH_DISTANCE, size);
			if (!resolve(&rows, &index))
				return false;
			act(action, element_at(&rows, i, size), target_at(&rows, i, index, size),
			    size);
		}
	}
	return true;
}

/* One thread makes all of a row's additions. If the row comes from memory, it fetches ahead. */
ROW_INLINE bool add_long_row(struct rows rows, enum action action, int size)
{
	const int64_t length = rows.length;

	rows.count = 1;
	rows.length = CACHE_LINE / sizeof(int64_t);
	for (int64_t left = length; left > rows.length; left -= rows.length) {
		__builtin_prefetch(rows.data[INDEX] + PREFETCHED_BYTES);
		__builtin_prefetch(rows.data[ELEMENTS] + PREFETCHED_BYTES);
		if (!act_on_elements(rows, action, size))
			return false;
		rows.data[INDEX] += CACHE_LINE;
		rows.data[ELEMENTS] += rows.length * size;
	}
	rows.length = (length - 1) % rows.length + 1;
	return act_on_elements(rows, action, size);
}

/* The usual rows get loops of their own, in which the strides are constants. */
ROW_INLINE bool act_on_sized(const struct rows *rows, enum action action, int size)
{
	struct rows usual = *rows;

	usual.wide = true;
	usual.along[INDEX] = usual.along[ELEMENTS] = 1;
	usual.along[TABLE] = 0;
	if (!rows->wide || rows->along[INDEX] != 1 || rows->along[ELEMENTS] != 1 ||
	    rows->along[TABLE])
		return act_on_elements(*rows, action, size);
	if (rows->prefetches) {
		usual.prefetches = true;
		return act_on_elements(usual, action, size);
	}
	usual.prefetches = false;
	if (rows->stride != 1)
		return act_on_elements(usual, action, size);
	usual.stride = 1;
	if ((action == ADD_INTEGERS || action == ADD_FLOATS) && rows->count == 1 &&
	    rows->length >= MIN_LONG_ROW)
		return add_long_row(usual, action, size);
	return act_on_elements(usual, action, size);
}

ROW_INLINE bool act_on_rows(const struct rows *rows, enum action action)
{
	int size = dtypes[rows->dtype].size;

	if (size == 1 && action != ADD_FLOATS)
		return act_on_sized(rows, action, 1);
	if (size == 2 && action != ADD_FLOATS)
		return act_on_sized(rows, action, 2);
	return size == 4 ? act_on_sized(rows, action, 4) : act_on_sized(rows, action, 8);
}

/* Fetches the start of a later row's slice. The processor follows a long one by itself. */
ROW_INLINE void prefetch_slice(struct rows rows, int size)
{
	rows.data[INDEX] += PREFETCHED_SLICES * rows.down[INDEX] * (rows.wide ? 8 : 4);
	rows.data[TABLE] += PREFETCHED_SLICES * rows.down[TABLE] * size;
	prefetch_target(&rows, 0, size);
	prefetch_target(&rows, min64(rows.length - 1, CACHE_LINE / size), size);
}

/*
 * Copies `width` to twice `width` bytes with two moves, which is quicker than a call. A width of 0
 * stands for any number of bytes.
 */
ROW_INLINE void copy_slice(char *to, const char *from, size_t bytes, size_t width)
{
	memcpy(to, from, width ?: bytes);
	memcpy(to + bytes - width, from + bytes - width, width);
}

/* Steps from the previous row to `row`, and reads its index. Returns false if that is bad. */
ROW_INLINE bool find_slice(struct rows *rows, int64_t row, int size, int64_t *index)
{
	if (row)
		next_row(rows, size);
	if (rows->prefetches && row + PREFETCHED_SLICES < rows->count)
		prefetch_slice(*rows, size);
	*index = index_at(rows, 0);
	return resolve(rows, index);
}

ROW_INLINE bool gather_slices_of(struct rows rows, size_t width)
{
	const int size = dtypes[rows.dtype].size;

	for (int64_t row = 0; row < rows.count; row++) {
		int64_t index;

		if (!find_slice(&rows, row, size, &index))
			return false;
		copy_slice(rows.data[ELEMENTS], target_at(&rows, 0, index, size),
			   rows.length * size, width);
	}
	return true;
}

static bool gather_dense_slices(const struct rows *rows)
{
	const int64_t bytes = rows->length * dtypes[rows->dtype].size;

	if (bytes < MIN_SLICE_BYTES || bytes > 64)
		return gather_slices_of(*rows, 0);
	return bytes > 32 ? gather_slices_of(*rows, 32) :
	       bytes > 16 ? gather_slices_of(*rows, 16) :
			    gather_slices_of(*rows, MIN_SLICE_BYTES);
}

/* Slices that are added must be dense. */
ROW_INLINE bool act_on_slices(struct rows rows, enum action action)
{
	const int size = dtypes[rows.dtype].size;

	for (int64_t row = 0; row < rows.count; row++) {
		struct plane elements = { NULL, 1, rows.along[ELEMENTS] };
		struct plane slice = { NULL, 1, rows.along[TABLE] };
		const struct plane *to = action == GATHER ? &elements : &slice;
		const struct plane *from = action == GATHER ? &slice : &elements;
		int64_t index;

		if (!find_slice(&rows, row, size, &index))
			return false;
		elements.data = rows.data[ELEMENTS];
		slice.data = target_at(&rows, 0, index, size);
		if (action != GATHER && action != SCATTER)
			elementwise_kernels()->apply(
				OP_ADD, rows.dtype, to->data,
				(struct source[]){ { to->data }, { from->data } }, rows.length);
		else if (are_dense_slices(&rows))
			memcpy(to->data, from->data, rows.length * size);
		else
			copy_kernels()->plane(to, from, 1, rows.length, size);
	}
	return true;
}

bool gather_rows(const struct rows *rows)
{
	if (are_dense_slices(rows))
		return gather_dense_slices(rows);
	return are_slices(rows) ? act_on_slices(*rows, GATHER) : act_on_rows(rows, GATHER);
}

bool scatter_rows(const struct rows *rows)
{
	return are_slices(rows) ? act_on_slices(*rows, SCATTER) : act_on_rows(rows, SCATTER);
}

bool add_rows(const struct rows *rows)
{
	if (are_dense_slices(rows) && rows->length >= MIN_VECTOR_RUN)
		return act_on_slices(*rows, ADD_FLOATS);
	return is_float(rows->dtype) ? act_on_rows(rows, ADD_FLOATS) :
				       act_on_rows(rows, ADD_INTEGERS);
}

bool are_in_range(struct rows rows, int64_t *bad)
{
	for (int64_t row = 0; row < rows.count; row++) {
		if (row)
			rows.data[INDEX] += rows.down[INDEX] * (rows.wide ? 8 : 4);
#pragma GCC unroll 4
		for (int64_t i = 0; i < rows.length; i++) {
			int64_t index = index_at(&rows, i);

			if (!resolve(&rows, &index)) {
				*bad = index_at(&rows, i);
				return false;
			}
		}
	}
	return true;
}

bool check_rows(const struct rows *rows)
{
	return are_in_range(*rows, &(int64_t){ 0 });
}
