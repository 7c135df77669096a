/* SPDX-License-Identifier: MIT */
/* Checking gradients against central differences, in f64 over random layouts. */
#ifndef LT_TESTS_DIFFERENCES_H
#define LT_TESTS_DIFFERENCES_H

#include "support.h"

#define MAX_INPUTS 5
#define STEP 1e-6

typedef lt_tensor *function(lt_tensor **x);

#define FUNCTION(name, expression)            \
	static lt_tensor *name(lt_tensor **x) \
	{                                     \
		return expression;            \
	}

/*
 * Returns the weighted sum of f(x), with one element of one input moved by `step`. `position`
 * counts in row-major order.
 */
static inline double weighted_sum(function *f, lt_tensor **x, int input, int64_t position,
				  double step, const lt_tensor *weights)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *original = x[input];
	double sum = 0;

	x[input] = lt_clone(original);
	assert_ok(lt_add_(lt_select(lt_view(x[input], LT_SHAPE(-1)), 0, position), lt_float(step)));
	assert_ok(lt_item(lt_sum(lt_mul(f(x), weights), LT_ALL_AXES, false), LT_F64, &sum));
	x[input] = original;
	lt_scope_close(scope);
	return sum;
}

static inline lt_tensor *differences(function *f, lt_tensor **x, int input,
				     const lt_tensor *weights)
{
	double *slopes = calloc(lt_numel(x[input]) + 1, sizeof(*slopes));
	lt_tensor *result;

	for (int64_t i = 0; i < lt_numel(x[input]); i++)
		slopes[i] = (weighted_sum(f, x, input, i, STEP, weights) -
			     weighted_sum(f, x, input, i, -STEP, weights)) /
			    (2 * STEP);
	result = lt_from_data(slopes, lt_shape_of(x[input]), LT_F64, NULL);
	free(slopes);
	return result;
}

/* Checks the gradients of `f` at the values in `x`, which become leaves. */
static inline void check_gradients_at(function *f, lt_tensor **x, size_t count)
{
	lt_tensor *y, *weights;

	for (size_t i = 0; i < count; i++)
		assert_ok(lt_set_requires_grad(x[i], true));
	y = f(x);
	assert_made(y);
	weights = random_tensor(lt_shape_of(y), LT_F64);
	assert_ok(lt_backward_from(y, weights, NULL));
	lt_set_grad_enabled(false);
	for (size_t i = 0; i < count; i++)
		assert_close(lt_has_grad(x[i]) ? lt_grad(x[i]) : lt_zeros_like(x[i], LT_F64, NULL),
			     differences(f, x, (int)i, weights), 1e-6, 1e-7);
	lt_set_grad_enabled(true);
}

#define assert_gradients(f, ...) \
	check_gradients(f, (lt_shape[]){ __VA_ARGS__ }, ARRAY_SIZE(((lt_shape[]){ __VA_ARGS__ })))

static inline void check_gradients(function *f, const lt_shape *shapes, size_t count)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *x[MAX_INPUTS];

	for (size_t i = 0; i < count; i++)
		x[i] = random_layout(random_tensor(shapes[i], LT_F64));
	check_gradients_at(f, x, count);
	lt_scope_close(scope);
}

#endif
