/* SPDX-License-Identifier: MIT */
/* A micro-kernel that takes windows of bytes where they lie, and finishes each sum in registers. */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_INTEGER_TILES_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_INTEGER_TILES_H

#include "cpu/ukernels/conv/bytes.h"

/* The instruction multiplies this many bytes of a window at once, so a run has whole words. */
enum { DOT_WORD = 4 };

/* Some windows, and the filters of some outputs, which start a strip. */
struct integer_block {
	struct window_runs windows;
	const char *strips;
	int64_t strip_bytes;
	const int32_t *bias;
	struct pixel_sums result; /* Its `sums` are not used. */
};

struct integer_tile_kernels {
	unsigned features; /* those that the kernels need */
	/* This is NULL where there is no kernel. If the image is u8 the filters are i8, else u8. */
	void (*multiply[DTYPE_COUNT])(const struct integer_block *block);
};
DECLARE_KERNELS(integer_tile)

#endif
