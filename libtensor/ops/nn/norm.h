/* SPDX-License-Identifier: MIT */
/* What the normalization layers share with their gradient. */
#ifndef LT_OPS_NN_NORM_H
#define LT_OPS_NN_NORM_H

#include "lower/map.h"

/* `x` brought to a variance of 1 over some axes and, if it is centered, to a mean of 0. */
struct standard {
	const char *op;
	const lt_tensor *x;
	axis_set axes;
	bool centered;
	double epsilon;

	/* In the compute dtype of `x`, with extent 1 along the axes. */
	const lt_tensor *mean, *variance, *scale;
};

/* Finds the mean if it is centered, the variance and the scale, and leaves them in the scope. */
lt_status measure(struct standard *standard);

/* (x - mean) * scale. */
struct reg standardized(struct map *map, const struct standard *standard);

/* The mean of `value`, which has the shape of `x`, over the axes. */
lt_tensor *mean_over(const struct standard *standard, struct reg value);

#endif
