/* SPDX-License-Identifier: MIT */
/* Sorting signed words of 4 or 8 bytes, in place. */
#ifndef LT_BACKENDS_CPU_SORT_QUICKSORT_H
#define LT_BACKENDS_CPU_SORT_QUICKSORT_H

#include <stdint.h>

/*
 * Puts the `wanted` smallest words of each of `lines` consecutive lines at its front, in order. The
 * time is O(length * (log(length) + the bits in a word)) for a line, whatever it holds.
 */
void quicksort(void *words, int size, int64_t lines, int64_t length, int64_t wanted);

/* Does the same for one long line, on the threads of `node`. */
void parallel_quicksort(int node, void *words, int size, int64_t length, int64_t wanted);

#endif
