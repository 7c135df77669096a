/* SPDX-License-Identifier: MIT */
/* Choosing between the elements of two rows by a row of bool. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_SELECT_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_SELECT_H

#include "cpu/map/tile.h"

#define SELECT_GROUP 64

struct select_kernels {
	/*
	 * Takes sides[1] where the mask is true, and sides[0] elsewhere. A uniform side has
	 * SELECT_GROUP elements. `out` may be one of the sides.
	 */
	void (*select)(char *out, const char *mask, const struct source *sides, int64_t count,
		       int size);
};
DECLARE_KERNELS(select)

#endif
