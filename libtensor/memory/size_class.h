/* SPDX-License-Identifier: MIT */
/* The sizes that the caching allocators round requests up to. */
#ifndef LT_MEMORY_SIZE_CLASS_H
#define LT_MEMORY_SIZE_CLASS_H

#include "core/util.h"

/*
 * There are eight classes to each doubling, so at most an eighth of a block is wasted. No step
 * between classes is finer than a cache line.
 */
#define STEP_BITS 3
#define LINE_BITS 6
#define MAX_BLOCK_BITS 47
#define CLASS_COUNT ((MAX_BLOCK_BITS - LINE_BITS - STEP_BITS + 2) << STEP_BITS)

struct size_class {
	size_t index, bytes;
};

static inline struct size_class class_of(size_t bytes)
{
	uint64_t last = bytes ? bytes - 1 : 0;
	int shift = 63 - __builtin_clzll(last | CACHE_LINE << STEP_BITS) - STEP_BITS;

	return (struct size_class){
		.index = ((size_t)(shift - LINE_BITS) << STEP_BITS) + (last >> shift),
		.bytes = ((last >> shift) + 1) << shift,
	};
}

#endif
