/* SPDX-License-Identifier: MIT */
/* The two steps of a quicksort of signed words, which have 32 or 64 bits. */
#ifndef LT_BACKENDS_CPU_UKERNELS_SORT_WORDS_H
#define LT_BACKENDS_CPU_UKERNELS_SORT_WORDS_H

#include <stdint.h>

#include "cpu/runtime/isa.h"

struct word_kernel {
	int size;
	int network_length; /* at least 32 */
	/* Sorts each of `lines` consecutive lines, whose length is at most `network_length`. */
	void (*sort_short)(char *words, int64_t lines, int64_t length);
	/*
	 * Moves the words that are no larger than `pivot` to the front, and returns their number.
	 * `count` must be more than `network_length`.
	 */
	int64_t (*partition)(char *words, int64_t count, int64_t pivot);
};

struct words_kernels {
	struct word_kernel narrow, wide;
};
DECLARE_KERNELS(words)

#endif
