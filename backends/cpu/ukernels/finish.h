/* SPDX-License-Identifier: MIT */
/* The commonest epilogues, which a kernel applies to f32 sums while they are still in registers. */
#ifndef LT_BACKENDS_CPU_UKERNELS_FINISH_H
#define LT_BACKENDS_CPU_UKERNELS_FINISH_H

#include <stdint.h>

enum activation { NO_ACTIVATION, ACTIVATION_RELU, ACTIVATION_CLAMP };

/* Stands for activation(sum + residual). A zeroed one leaves the sums as they are. */
struct finish {
	/* The bytes from each element of the result to its residual, or 0 if there is none. */
	uintptr_t residual;
	enum activation activation;
	float low, high; /* the bounds of a clamp, neither of which is NaN */
};

static inline const char *residual_of(struct finish finish, const void *result)
{
	return (const char *)((uintptr_t)result + finish.residual);
}

#endif
