/* SPDX-License-Identifier: MIT */
/* Every gradient against central differences, in f64 over random layouts. */
#include <stdio.h>

#include "differences.h"
#include "op_checks.h"

static const struct op *row;

/* Operands from [-2, 2) are moved to where the row is defined, and far from a pole. */
static lt_tensor *in_domain(lt_tensor *x, int operand)
{
	char name[32];

	snprintf(name, sizeof(name), " %s ", row->name);
	if (strstr(" asin acos atanh tan ", name))
		return lt_mul(x, lt_float(0.4));
	if (strstr(" sqrt rsqrt log log2 log10 log1p acosh reciprocal ", name) ||
	    (!operand && !strcmp(name, " pow ")) ||
	    (operand &&
	     strstr(" div remainder fmod floor_divide trunc_divide celu softplus ", name)))
		return lt_add(lt_mul(x, lt_float(0.5)), lt_float(2.25));
	/* The factor takes the operands past the bends of the piecewise activations. */
	return operand || !strstr(" relu6 hardswish remainder fmod ", name) ? x :
									      lt_mul(x, lt_int(4));
}

static lt_tensor *apply_row(lt_tensor **x)
{
	lt_tensor *operands[MAX_INPUTS];

	for (int i = 0; i < row->arity && i < MAX_INPUTS; i++)
		operands[i] = in_domain(x[i], i);
	return row->make(operands);
}

static lt_shape broadcastable(lt_shape shape)
{
	lt_shape part = { .ndim = (int)random_int(0, shape.ndim) };

	for (int i = 0; i < part.ndim; i++)
		part.dims[i] = random_int(0, 2) ? shape.dims[shape.ndim - part.ndim + i] : 1;
	return part;
}

static void check_row(const struct op *op)
{
	row = op;
	if (!strstr("ANY NUMBER FLOAT SELECT MASKED", op->rule))
		return;
	for (int round = 0; round < 3; round++) {
		lt_shape shape = round ? random_shape(0, 3, 1, 3) : LT_SHAPE(12);

		check_gradients(apply_row,
				(lt_shape[]){ round ? broadcastable(shape) : shape,
					      broadcastable(shape), shape },
				op->arity);
	}
}

TEST_ROWS(every_float_row_of_the_op_table, check_row)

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
FUNCTION(moved,
	 lt_to_device(lt_exp(lt_to_device(lt_contiguous(x[0]), "reference")), tested_device()))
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
FUNCTION(pooled, lt_max_pool2d(x[0], LT_MAX_POOL(.kernel = { 3, 2 }, .stride = { 2, 1 },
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

#define SOME_IGNORED TENSOR(LT_I64, LT_SHAPE(2, 2), 0, 2, -100, 1)
#define SMOOTHED LT_LOSS(.label_smoothing = 0.25, .has_ignore_index = true, .ignore_index = -100)

FUNCTION(weighted_loss, lt_weighted_cross_entropy(x[0], SOME_IGNORED, lt_exp(x[1]), SMOOTHED))
FUNCTION(soft_loss, lt_weighted_cross_entropy(x[0], x[1], x[2], SMOOTHED))
FUNCTION(squared_error, lt_mse_loss(x[0], x[1], NULL))

TEST(softmax_and_losses)
{
	assert_gradients(weighted_loss, LT_SHAPE(2, 3, 2), LT_SHAPE(3));
	assert_gradients(soft_loss, LT_SHAPE(2, 3), LT_SHAPE(2, 3), LT_SHAPE(3));
	assert_gradients(squared_error, LT_SHAPE(2, 3), LT_SHAPE(3));
	assert_gradients(softmax, LT_SHAPE(2, 3, 4));
	assert_gradients(log_softmax, LT_SHAPE(2, 3, 4));
	assert_gradients(mean_loss, LT_SHAPE(2, 3, 2));
}

FUNCTION(list_sum, lt_add_n((lt_tensor *[]){ x[0], x[1], lt_int(2), x[0] }, 4))
FUNCTION(squared_by_pow, lt_pow(x[0], lt_int(2)))

static lt_tensor *list_product_in_place(lt_tensor **x)
{
	lt_tensor *y = lt_clone(x[0]);

	assert_ok(lt_mul_n_(y, (lt_tensor *[]){ x[1], y }, 2));
	return y;
}

static lt_tensor *dropped(lt_tensor **x)
{
	lt_generator *generator = lt_generator_new(3);
	lt_tensor *y = lt_dropout(generator, x[0], 0.25);

	assert_ok(lt_dropout_(generator, y, 0.5));
	lt_generator_free(generator);
	return y;
}

TEST(lists_and_dropout)
{
	assert_gradients(list_sum, LT_SHAPE(2, 3), LT_SHAPE(3));
	assert_gradients(list_product_in_place, LT_SHAPE(2, 3), LT_SHAPE(3));
	assert_gradients(squared_by_pow, LT_SHAPE(5));
	assert_gradients(dropped, LT_SHAPE(4, 5));
}

FUNCTION(layer_norm, lt_layer_norm(x[0], LT_SHAPE(2, 3), x[1], x[2], 0.01))
FUNCTION(shifted_norm, lt_layer_norm(x[0], LT_SHAPE(4), LT_NONE, x[1], 0.01))
FUNCTION(rms_norm, lt_rms_norm(x[0], LT_SHAPE(4), x[1], 0.01))
FUNCTION(by_batch, lt_batch_norm(x[0], LT_NONE, LT_NONE, x[1], x[2], true, 0.1, 0.01))
FUNCTION(by_running, lt_batch_norm(x[0], TENSOR(LT_F64, LT_SHAPE(2), 1, -1),
				   TENSOR(LT_F64, LT_SHAPE(2), 2, 3), x[1], x[2], false, 0.1, 0.01))

TEST(norms)
{
	assert_gradients(layer_norm, LT_SHAPE(2, 2, 3), LT_SHAPE(2, 3), LT_SHAPE(2, 3));
	assert_gradients(shifted_norm, LT_SHAPE(3, 4), LT_SHAPE(4));
	assert_gradients(rms_norm, LT_SHAPE(4), LT_SHAPE(4));
	assert_gradients(rms_norm, LT_SHAPE(2, 2, 4), LT_SHAPE(4));
	assert_gradients(by_batch, LT_SHAPE(3, 2, 2), LT_SHAPE(2), LT_SHAPE(2));
	assert_gradients(by_running, LT_SHAPE(3, 2, 2), LT_SHAPE(2), LT_SHAPE(2));
}

#define ONE_ROW_BLIND TENSOR(LT_BOOL, LT_SHAPE(2, 3), 0, 0, 0, 1, 0, 1)

FUNCTION(masked, lt_scaled_dot_product_attention(x[0], x[1], x[2], ONE_ROW_BLIND, NULL))
FUNCTION(biased, lt_scaled_dot_product_attention(x[0], x[1], x[1], x[2],
						 LT_ATTENTION(.causal = true, .grouped = true)))

TEST(attention)
{
	assert_gradients(masked, LT_SHAPE(2, 2, 2), LT_SHAPE(3, 2), LT_SHAPE(2, 3, 1));
	assert_gradients(biased, LT_SHAPE(4, 2, 2), LT_SHAPE(2, 3, 2), LT_SHAPE(2, 3));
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
