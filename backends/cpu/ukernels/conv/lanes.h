/* SPDX-License-Identifier: MIT */
/* What the kernels of convolution share. */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_LANES_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_LANES_H

#include "cpu/ukernels/vector.h"

VECTOR_INLINE bool all_finite(vf32 x)
{
	return !vany(x * 0 != 0);
}

VECTOR_INLINE vf32 load_lanes(const float *from, int64_t lanes)
{
	return lanes >= LANES(vf32) ? vload(vf32, from) : vload_part(vf32, from, lanes);
}

VECTOR_INLINE void store_lanes(float *to, vf32 value, int64_t lanes)
{
	if (lanes >= LANES(vf32))
		vstore(to, value);
	else
		vstore_part(to, value, lanes);
}

#endif
