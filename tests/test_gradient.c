/* SPDX-License-Identifier: MIT */
/* Every gradient against central differences, in f64 over random layouts. */
#include <math.h>

#include "support.h"

#define MAX_INPUTS 3
#define STEP 1e-6

typedef lt_tensor *function(lt_tensor **x);

static double weighted_sum(function *f, lt_tensor **x, const lt_tensor *weights)
{
	lt_scope scope = lt_scope_open();
	double sum = 0;

	assert_ok(lt_item(lt_sum(lt_mul(f(x), weights), LT_ALL_AXES, false), LT_F64, &sum));
	lt_scope_close(scope);
	return sum;
}

static lt_tensor *differences(function *f, lt_tensor **x, int input, const lt_tensor *weights)
{
	lt_tensor *original = x[input], *slopes = lt_empty(lt_shape_of(original), LT_F64, NULL);
	double *slope = lt_mutable_data(slopes), *values;

	x[input] = lt_clone(original);
	values = lt_mutable_data(x[input]);
	for (int64_t i = 0; i < lt_numel(original); i++) {
		double middle = values[i], above;

		values[i] = middle + STEP;
		above = weighted_sum(f, x, weights);
		values[i] = middle - STEP;
		slope[i] = (above - weighted_sum(f, x, weights)) / (2 * STEP);
		values[i] = middle;
	}
	x[input] = original;
	return slopes;
}

#define assert_gradients(f, ...) \
	check_gradients(f, (lt_shape[]){ __VA_ARGS__ }, ARRAY_SIZE(((lt_shape[]){ __VA_ARGS__ })))

static void check_gradients(function *f, const lt_shape *shapes, size_t count)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *x[MAX_INPUTS], *y, *weights;

	for (size_t i = 0; i < count; i++) {
		x[i] = random_layout(random_tensor(shapes[i], LT_F64));
		assert_ok(lt_set_requires_grad(x[i], true));
	}
	y = f(x);
	assert_made(y);
	weights = random_tensor(lt_shape_of(y), LT_F64);
	assert_ok(lt_backward_from(y, weights, NULL));
	lt_set_grad_enabled(false);
	for (size_t i = 0; i < count; i++) {
		lt_tensor *grad =
			lt_has_grad(x[i]) ? lt_grad(x[i]) : lt_zeros(shapes[i], LT_F64, NULL);

		assert_close(grad, differences(f, x, (int)i, weights), 1e-6, 1e-7);
	}
	lt_set_grad_enabled(true);
	lt_scope_close(scope);
}

#define FUNCTION(name, expression)            \
	static lt_tensor *name(lt_tensor **x) \
	{                                     \
		return expression;            \
	}

/* Away from zero, where a quotient, root or logarithm would swamp the differences. */
static lt_tensor *positive(const lt_tensor *x)
{
	return lt_add(x, lt_float(2.5));
}

#define OPERANDS_1(f) f(x[0])
#define OPERANDS_2(f) f(x[0]), f(x[1])
#define OPERANDS_3(f) f(x[0]), f(x[1]), f(x[2])
#define DOMAIN_ANY
#define DOMAIN_NUMBER
#define DOMAIN_SELECT
#define DOMAIN_MASKED
#define DOMAIN_LOGICAL
#define DOMAIN_ROUNDED
#define DOMAIN_COMPARE
#define DOMAIN_BITS
#define DOMAIN_INTEGER
#define DOMAIN_U64
#define DOMAIN_FLOAT positive
#define INTERNAL_OP(...)
#define OP(name, NAME, arity, rule, ...) \
	FUNCTION(row_##name, lt_##name(OPERANDS_##arity(DOMAIN_##rule)))
#include "../libtensor/stream/ops.def"

static lt_shape broadcastable(lt_shape shape)
{
	lt_shape part = { .ndim = (int)random_int(0, shape.ndim) };

	for (int i = 0; i < part.ndim; i++)
		part.dims[i] = random_int(0, 2) ? shape.dims[shape.ndim - part.ndim + i] : 1;
	return part;
}

TEST(every_float_row_of_the_op_table)
{
	static const struct {
		function *f;
		size_t arity;
	} rows[] = {
#define INTERNAL_OP(...)
#define OP(name, NAME, arity, ...) { row_##name, arity },
#include "../libtensor/stream/ops.def"
	};
	lt_tensor *one = lt_ones(LT_SHAPE(1), LT_F64, NULL);
	size_t checked = 0;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (lt_dtype_of(rows[i].f((lt_tensor *[]){ one, one, one })) != LT_F64)
			continue;
		for (int round = 0; round < 8; round++) {
			lt_shape shape = random_shape(0, 3, 1, 4);

			check_gradients(
				rows[i].f,
				(lt_shape[]){ broadcastable(shape), broadcastable(shape), shape },
				rows[i].arity);
		}
		checked++;
	}
	assert_true(checked >= 16);
}

FUNCTION(selected, lt_where(lt_gt(x[0], x[1]), lt_square(x[0]), x[1]))
FUNCTION(used_thrice, lt_mul(lt_add(x[0], x[0]), lt_sub(lt_float(1), x[0])))

TEST(shared_inputs_add_their_gradients)
{
	assert_gradients(selected, LT_SHAPE(4, 1), LT_SHAPE(5));
	assert_gradients(used_thrice, LT_SHAPE(3, 2));
}

FUNCTION(reshaped, lt_reshape(lt_permute(x[0], LT_AXES(1, 2, 0)), LT_SHAPE(6, -1)))
FUNCTION(sliced, lt_slice(lt_slice(x[0], 2, -1, 0, -2), 0, 1, 2, 1))
FUNCTION(expanded, lt_expand(lt_unsqueeze(x[0], LT_AXES(1)), LT_SHAPE(2, 2, 3, 3, 4)))
FUNCTION(moved, lt_to_device(lt_exp(lt_to_device(lt_contiguous(x[0]), "reference")), "cpu"))
FUNCTION(filled, lt_full(x[0], LT_SHAPE(2, 2, 3, 4), LT_F64, NULL))
FUNCTION(taken, lt_take(x[0], 1, TENSOR(LT_I32, LT_SHAPE(2, 2), 2, 0, -1, 2)))
FUNCTION(gathered, lt_gather(x[0], -1, TENSOR(LT_I64, LT_SHAPE(1, 2, 3), 3, 3, 0, 1, -4, 0)))

TEST(views_copies_and_indexing)
{
	function *all[] = { reshaped, sliced, expanded, moved, filled, taken, gathered };

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		assert_gradients(all[i], LT_SHAPE(2, 3, 4));
}

static lt_tensor *(*fold)(const lt_tensor *, lt_axes, bool);
static lt_axes fold_axes;

FUNCTION(folded, fold(x[0], fold_axes, fold_axes.count == 1))

TEST(reductions)
{
	lt_tensor *(*folds[])(const lt_tensor *, lt_axes, bool) = { lt_sum, lt_mean, lt_prod,
								    lt_min, lt_max };
	const lt_axes axes[] = { LT_ALL_AXES, LT_AXES(1), LT_AXES(0, -1), { 0 } };

	for (size_t i = 0; i < ARRAY_SIZE(folds) * ARRAY_SIZE(axes); i++) {
		fold = folds[i / ARRAY_SIZE(axes)];
		fold_axes = axes[i % ARRAY_SIZE(axes)];
		assert_gradients(folded, LT_SHAPE(2, 3, 2));
	}
}

FUNCTION(product, lt_matmul(x[0], x[1]))
FUNCTION(linear, lt_linear(x[0], x[1], x[2]))

TEST(matrix_products)
{
	for (int round = 0; round < 4; round++) {
		assert_gradients(product, LT_SHAPE(3, 4), LT_SHAPE(4, 2));
		assert_gradients(product, LT_SHAPE(4), LT_SHAPE(4));
		assert_gradients(product, LT_SHAPE(4), LT_SHAPE(2, 4, 3));
		assert_gradients(product, LT_SHAPE(2, 3, 4), LT_SHAPE(4));
		assert_gradients(product, LT_SHAPE(2, 1, 3, 4), LT_SHAPE(3, 4, 2));
		assert_gradients(linear, LT_SHAPE(2, 3, 4), LT_SHAPE(5, 4), LT_SHAPE(5));
	}
}

#define ODD_CONV LT_CONV(.stride = { 2, 1 }, .padding = { 1, 2 }, .dilation = { 1, 2 }, .groups = 2)
#define X_SHAPE LT_SHAPE(2, 4, 5, 4)
#define WEIGHT_SHAPE LT_SHAPE(6, 2, 3, 2)
#define Y_SHAPE LT_SHAPE(2, 6, 3, 6)

FUNCTION(conv, lt_conv2d(x[0], x[1], x[2], ODD_CONV))
FUNCTION(conv_input, lt_conv2d_input_grad(x[0], x[1], X_SHAPE, ODD_CONV))
FUNCTION(conv_weight, lt_conv2d_weight_grad(x[0], x[1], WEIGHT_SHAPE, ODD_CONV))
FUNCTION(pooled, lt_max_pool2d(x[0], LT_POOL(.kernel = { 3, 2 }, .stride = { 2, 1 },
					     .padding = { 1, 0 }, .ceil_mode = true)))

TEST(convolution_and_pooling)
{
	assert_gradients(conv, X_SHAPE, WEIGHT_SHAPE, LT_SHAPE(6));
	assert_gradients(conv, LT_SHAPE(4, 3, 3), WEIGHT_SHAPE, LT_SHAPE(6));
	assert_gradients(conv_input, Y_SHAPE, WEIGHT_SHAPE);
	assert_gradients(conv_weight, Y_SHAPE, X_SHAPE);
	assert_gradients(pooled, LT_SHAPE(2, 3, 6, 4));
	assert_gradients(pooled, LT_SHAPE(3, 5, 4));
}

FUNCTION(softmax, lt_softmax(x[0], 1))
FUNCTION(log_softmax, lt_log_softmax(x[0], -1))
FUNCTION(mean_loss, lt_cross_entropy(x[0], TENSOR(LT_U8, LT_SHAPE(2, 2), 0, 2, 1, 1), NULL))

TEST(softmax_and_losses)
{
	assert_gradients(softmax, LT_SHAPE(2, 3, 4));
	assert_gradients(log_softmax, LT_SHAPE(2, 3, 4));
	assert_gradients(mean_loss, LT_SHAPE(2, 3, 2));
}

static lt_tensor *written_in_place(lt_tensor **x)
{
	lt_tensor *y = lt_zeros(LT_SHAPE(3, 3), LT_F64, NULL), *z = lt_clone(x[0]);

	assert_ok(lt_copy_(y, x[1]));
	assert_ok(lt_mul_(z, y));
	assert_ok(lt_add_(z, lt_transpose(z, 0, 1)));
	assert_ok(lt_tanh_(z));
	return z;
}

TEST(writes_in_place)
{
	assert_gradients(written_in_place, LT_SHAPE(3, 3), LT_SHAPE(3));
}

RUN_TESTS(CASE(every_float_row_of_the_op_table), CASE(shared_inputs_add_their_gradients),
	  CASE(views_copies_and_indexing), CASE(reductions), CASE(matrix_products),
	  CASE(convolution_and_pooling), CASE(softmax_and_losses), CASE(writes_in_place))
