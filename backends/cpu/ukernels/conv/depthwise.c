/* SPDX-License-Identifier: MIT */
/* The depthwise kernels of one instruction set. */
#include "cpu/ukernels/conv/depthwise.h"

#include "cpu/ukernels/conv/lanes.h"

/* This many taps of a row stay in registers, beside the tile's sums. */
enum { WINDOWS = DEPTHWISE_WINDOWS, HELD_TAPS = 4 };

VECTOR_INLINE void prefetch_stream(struct depthwise_stream *stream)
{
	for (uintptr_t end = stream->next + stream->step; stream->next < end;
	     stream->next += 2 * CACHE_LINE) {
		__builtin_prefetch((const char *)stream->next, 0, 2);
		__builtin_prefetch((const char *)stream->next + CACHE_LINE, 0, 2);
	}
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
