/* SPDX-License-Identifier: MIT */
/* Dividing many integers by one positive divisor. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_DIVIDE_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_DIVIDE_H

#include "cpu/map/tile.h"

static inline bool is_division(enum opcode op)
{
	return op == OP_FLOOR_DIVIDE || op == OP_REMAINDER || op == OP_TRUNC_DIVIDE ||
	       op == OP_FMOD;
}

struct divide_kernels {
	/*
	 * Works like apply() of the elementwise kernels, for an op that is_division(). It only
	 * returns false unless the dtype is an integer, and the divisor is uniform and positive.
	 */
	bool (*try_apply)(enum opcode op, lt_dtype dtype, char *out, const struct source *sources,
			  int64_t count);
};
DECLARE_KERNELS(divide)

#endif
