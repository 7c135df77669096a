/* SPDX-License-Identifier: MIT */
/* What layer, RMS and batch normalization share. */
#ifndef LT_LIBTENSOR_OPS_NN_NORM_H
#define LT_LIBTENSOR_OPS_NN_NORM_H

#include "lower/map.h"
#include "ops/reduce/reduce.h"

/*
 * Describes standardizing `x`: scaling it to a variance of 1 over some axes and, if `centered`,
 * shifting it to a mean of 0.
 */
struct standard {
	const char *op;
	const lt_tensor *x;
	axis_set axes;
	bool centered;
	double epsilon;

	/* These have the compute dtype of `x`, and extent 1 along the axes. */
	const lt_tensor *mean, *variance, *scale;
};

/* The operands of a layer, shaped so that they broadcast to `x`. */
struct layer {
	struct standard standard;
	const lt_tensor *weight, *bias;
};

static inline lt_dtype working_dtype(const struct standard *standard)
{
	return compute_dtype(standard->x->view->dtype);
}

static inline int64_t count_over(const struct standard *standard)
{
	return folded_count(&standard->x->view->shape, standard->axes);
}

/* Returns the mean over the axes of `value`, which has the shape of `x`. */
lt_tensor *mean_over(const struct standard *standard, struct reg value);

struct reg deviation(struct map *map, const struct standard *standard);

struct reg standardized(struct map *map, const struct standard *standard);

lt_status find_scale(struct standard *standard);

/*
 * Finds the mean, the variance and the scale, and leaves them in the scope. The variance takes a
 * pass of its own, because in a sum of squares a large mean would swamp it.
 */
lt_status measure_standard(struct standard *standard);

lt_tensor *apply_layer(const struct layer *layer);

/* Starts a map with the gradient of the standardized values. */
struct reg start_weighted(struct map *map, const lt_tensor *grad, const lt_tensor *weight);

lt_status check_norm_operand(const char *op, const char *name, const lt_tensor *operand,
			     const lt_tensor *x, const lt_shape *shape, const char *source);

/*
 * `shape` is the shape that the weight and the bias must have. `source` names the argument that it
 * comes from.
 */
lt_status check_layer(const struct layer *layer, const lt_shape *shape, const char *source);

/*
 * Moves the operands to the device of `x`, and gives them these shapes. The new tensors stay in the
 * scope.
 */
lt_status arrange_layer(struct layer *layer, const lt_shape *x_shape, const lt_shape *shape);

#endif
