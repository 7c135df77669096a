/* SPDX-License-Identifier: MIT */
/* Sorting dense lines, for their elements or for their positions. */
#ifndef LT_BACKENDS_CPU_SORT_LINES_H
#define LT_BACKENDS_CPU_SORT_LINES_H

#include "core/util.h"
#include "cpu/runtime/team.h"
#include "cpu/ukernels/sort/order.h"
#include "device/backend.h"

#define MIN_SHARED_LENGTH 32768
#define BATCH_ELEMENTS 2048

/* `count` lines of `length` elements, one after another. Each gives `wanted` dense results. */
struct lines {
	const struct device *device;
	struct keyed keyed;
	int64_t count, length, wanted;
	char *out;
};

/* Returns the lines from number `first` on, up to `count` of them, with results of `size` bytes. */
static inline struct lines some_lines(const struct lines *lines, int64_t first, int64_t count,
				      int size)
{
	struct lines part = *lines;

	part.keyed.elements += first * lines->length * lines->keyed.size;
	part.out += first * lines->wanted * size;
	part.count = min64(count, lines->count - first);
	return part;
}

/* Returns true if the lines are so long and so few that all the threads should share each one. */
static inline bool shares_lines(const struct lines *lines)
{
	return lines->length >= MIN_SHARED_LENGTH &&
	       lines->count < 4 * team_size(lines->device->node);
}

/* Short lines go through each step in batches, which stay in the L1 cache. */
static inline int64_t lines_per_batch(const struct lines *lines)
{
	return max64(BATCH_ELEMENTS / lines->length, 1);
}

/* All the elements must be wanted. */
void sort_elements(const struct lines *lines);
lt_status sort_positions(const struct lines *lines);

#endif
