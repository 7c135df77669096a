/* SPDX-License-Identifier: MIT */
/* The inner loops of running sums and products. */
#ifndef LT_BACKENDS_CPU_UKERNELS_REDUCE_SCAN_H
#define LT_BACKENDS_CPU_UKERNELS_REDUCE_SCAN_H

#include "command/command.h"
#include "cpu/runtime/isa.h"

#define MAX_SCAN_LINES 1024

/* Lines side by side. Strides are in elements: from one line to the next, and along each. */
struct scan_lines {
	int64_t count, length;
	struct scan_side {
		char *data;
		int64_t across, along;
	} in, out; /* apart, or the same */
};

/* Each line is folded in order, and f32 in f64: that alone decides the results. */
typedef void scan_kernel(const struct scan_lines *lines);

/* For the sum and the product, and each compute dtype. */
struct scan_kernels {
	scan_kernel *scan[FOLD_PRODUCT + 1][DTYPE_COUNT];
};

DECLARE_KERNELS(scan)

#endif
