/* SPDX-License-Identifier: MIT */
/* Applying a `struct finish` to vectors, with the same bits as the map that it stands for. */
#ifndef LT_BACKENDS_CPU_UKERNELS_FINISH_VECTOR_H
#define LT_BACKENDS_CPU_UKERNELS_FINISH_VECTOR_H

#include "cpu/ukernels/finish.h"
#include "cpu/ukernels/vector.h"

VECTOR_INLINE void activate(vf32 *sums, int count, struct finish finish)
{
	if (finish.activation == ACTIVATION_RELU) {
		UNROLLED
		for (int i = 0; i < count; i++)
			sums[i] = pick(sums[i] <= 0, (vf32){ 0 }, sums[i]);
	} else if (finish.activation == ACTIVATION_CLAMP) {
		UNROLLED
		for (int i = 0; i < count; i++)
			sums[i] = vmin(vsplat(vf32, finish.high),
				       vmax(vsplat(vf32, finish.low), sums[i]));
	}
}

/* Finishes `sum`, of which at most `lanes` lanes are about to be stored at `result`. */
VECTOR_INLINE vf32 finished(vf32 sum, struct finish finish, const void *result, int64_t lanes)
{
	if (finish.residual)
		sum += lanes >= LANES(vf32) ? vload(vf32, residual_of(finish, result)) :
					      vload_part(vf32, residual_of(finish, result), lanes);
	activate(&sum, 1, finish);
	return sum;
}

#endif
