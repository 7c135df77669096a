/* SPDX-License-Identifier: MIT */
/* The inner loops of running sums and products. */
#ifndef LT_BACKENDS_CPU_UKERNELS_REDUCE_SCAN_H
#define LT_BACKENDS_CPU_UKERNELS_REDUCE_SCAN_H

#include "command/command.h"
#include "cpu/runtime/isa.h"

#define MAX_SCAN_LINES 1024

/*
 * Several lines. `across` is the stride between lines, and `along` is within one, both in elements.
 */
struct scan_lines {
	int64_t count, length;
	struct scan_side {
		char *data;
		int64_t across, along;
	} in, out;	   /* identical, or not overlapping */
	const char *start; /* if there is one line, this may be an element that comes before it */
};

/*
 * Each line is accumulated in order, and f32 is accumulated in f64. Nothing else affects the
 * results.
 */
typedef void scan_kernel(const struct scan_lines *lines);

/* There are kernels for the sum and the product in each compute dtype. */
struct scan_kernels {
	scan_kernel *scan[FOLD_PRODUCT + 1][DTYPE_COUNT];
};

DECLARE_KERNELS(scan)

#endif
