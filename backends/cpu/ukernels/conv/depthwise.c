/* SPDX-License-Identifier: MIT */
/* The depthwise kernels of one instruction set. */
#include "cpu/ukernels/conv/depthwise.h"

#include "cpu/ukernels/conv/lanes.h"

/* This many taps of a row stay in registers, beside the tile's sums. */
enum { WINDOWS = DEPTHWISE_WINDOWS, HELD_TAPS = 4 };

/*
 * Prefetches one cache line of each pixel that a later tile is the first to use. The hardware
 * prefetcher cannot follow a tile, which visits all its pixels for each vector of channels.
 */
VECTOR_INLINE void prefetch_tile(const struct depthwise_tile *tile, int64_t offset, int step)
{
	int64_t length = depthwise_row_length(tile->taps, step);

	for (int64_t row = tile->rows - tile->new_rows; row < tile->rows; row++) {
		const char *const *last = tile->pixels + (row + 1) * length - 1;

		UNROLLED
		for (int i = 0; i < WINDOWS * step; i++)
			__builtin_prefetch(last[-i] + (offset + tile->pixels_ahead), 0, 2);
	}
	UNROLLED
	for (int i = 0; i < WINDOWS; i++)
		__builtin_prefetch(tile->y + (i * tile->y_stride + offset + tile->y_ahead), 0, 2);
}

#define VECTOR vf32
#define TYPED(name) name##_f32
#include "cpu/ukernels/conv/depthwise_typed.h"

#define VECTOR vf64
#define TYPED(name) name##_f64
#include "cpu/ukernels/conv/depthwise_typed.h"

const struct depthwise_kernels KERNELS(depthwise) = {
	.of = { [LT_F32] = &kernel_f32, [LT_F64] = &kernel_f64 },
};
