/* SPDX-License-Identifier: MIT */
/* Layer, RMS and batch normalization, against their definitions in f64. */
#include <string.h>

#include "compare.h"
#include "sums.h"

static lt_tensor *wide(const lt_tensor *x)
{
	return x == LT_NONE ? LT_NONE : lt_cast(on_reference(x), LT_F64);
}

static lt_tensor *defined(const lt_tensor *x, lt_axes axes, bool centered, const lt_tensor *weight,
			  const lt_tensor *bias)
{
	lt_tensor *y = centered ? lt_sub(wide(x), lt_mean(wide(x), axes, true)) : wide(x);

	y = lt_div(y, lt_sqrt(lt_add(lt_mean(lt_square(y), axes, true), lt_float(0.01))));
	y = weight == LT_NONE ? y : lt_mul(y, wide(weight));
	return lt_cast(bias == LT_NONE ? y : lt_add(y, wide(bias)), lt_dtype_of(x));
}

static lt_tensor *perhaps(lt_shape shape, lt_dtype dtype)
{
	return random_int(0, 2) ? random_layout(random_tensor(shape, dtype)) : LT_NONE;
}

/* Results reach about 8. Half types are rounded once; the others gather a few roundings. */
static void assert_normalized(const lt_tensor *actual, const lt_tensor *expected)
{
	lt_dtype dtype = lt_dtype_of(expected);

	assert_close(actual, expected, epsilon_of(dtype),
		     32 * epsilon_of(dtype == LT_F64 ? LT_F64 : LT_F32));
}

TEST(layer_and_rms_norm_follow_their_definitions)
{
	for (int round = 0; round < 24; round++) {
		lt_dtype dtype = LT_F16 + round % 4;
		lt_shape last = round % 3 ? LT_SHAPE(awkward_lengths[round / 4]) : LT_SHAPE(3, 5);
		lt_axes axes = round % 3 ? LT_AXES(-1) : LT_AXES(-2, -1);
		lt_tensor *x = random_layout(
			random_tensor(LT_SHAPE(2, 3, last.dims[last.ndim - 1]), dtype));
		lt_tensor *weight = perhaps(last, round % 5 ? dtype : LT_F32),
			  *bias = perhaps(last, dtype);

		assert_normalized(lt_layer_norm(x, last, weight, bias, 0.01),
				  defined(x, axes, true, weight, bias));
		assert_normalized(lt_rms_norm(x, last, weight, 0.01),
				  defined(x, axes, false, weight, LT_NONE));
	}
}

static lt_tensor *normalized(int norm, const lt_tensor *x, const lt_tensor *weight)
{
	if (norm < 2)
		return (norm ? lt_log_softmax : lt_softmax)(x, -1);
	return norm == 2 ? lt_layer_norm(x, lt_shape_of(weight), weight, weight, 0.01) :
			   lt_rms_norm(x, lt_shape_of(weight), weight, 0.01);
}

/* The CPU takes the shortest side by side, and the longest with maps and folds. */
TEST(a_line_is_normalized_alike_in_any_layout_and_among_any_others)
{
	static const int64_t lengths[] = { 3, 15, 16, 21, 77, 384, 2500, 65537 };

	for (int round = 0; round < 4 * (int)ARRAY_SIZE(lengths); round++) {
		int64_t length = lengths[round / 4], count = length > 9999 ? 1 : 19 + 9000 / length;
		lt_dtype dtype = round % 3 ? LT_F32 : LT_F16 + random_int(0, 3);
		lt_tensor *x = random_tensor(LT_SHAPE(count, length), dtype);
		lt_tensor *weight = random_layout(random_tensor(LT_SHAPE(length), dtype));
		lt_tensor *y = normalized(round % 4, x, weight);

		assert_normalized(y, lt_cast(normalized(round % 4, wide(x), wide(weight)), dtype));
		if (strcmp(lt_device_of(x), "cpu") != 0)
			continue;
		assert_same_bits(normalized(round % 4, random_layout(x), weight), y);
		assert_same_bits(normalized(round % 4, lt_slice(x, 0, count - 1, count, 1), weight),
				 lt_slice(y, 0, count - 1, count, 1));
	}
}

/* Returns the gradients of the input and, for a norm, of the weight, which is also the bias. */
static void find_gradients(int norm, const lt_tensor *x, const lt_tensor *weight,
			   const lt_tensor *grad, lt_tensor **grads)
{
	lt_tensor *leaves[] = { as_leaf(lt_detach(x)), as_leaf(lt_detach(weight)) };

	assert_ok(lt_backward_from(normalized(norm, leaves[0], leaves[1]), grad, NULL));
	for (int i = 0; i < (norm < 2 ? 1 : 2); i++)
		grads[i] = lt_cast(lt_grad(leaves[i]), LT_F64);
}

/* A gradient is a difference of sums, so its error is relative to the largest of them. */
static void assert_gradient(const lt_tensor *actual, const lt_tensor *expected, lt_dtype dtype)
{
	double largest;

	assert_ok(lt_item(lt_max(lt_abs(expected), LT_ALL_AXES, false), LT_F64, &largest));
	assert_close(actual, expected, 0, 32 * epsilon_of(dtype) * largest);
}

TEST(gradients_of_many_lines_are_those_of_the_reference)
{
	static const int64_t lengths[] = { 4, 7, 16, 21, 77, 384, 2500 };

	FOR_ROUNDS(round, 4 * (int)ARRAY_SIZE(lengths)) {
		int64_t length = lengths[round / 4], rows = random_int(1, 20 + 3000 / length);
		lt_dtype dtype = round % 3 ? LT_F32 : LT_F64;
		lt_tensor *x = random_tensor(LT_SHAPE(rows, length), dtype);
		lt_tensor *grad = random_tensor(LT_SHAPE(round % 5 ? rows : 1, length), dtype);
		lt_tensor *weight = random_tensor(LT_SHAPE(length), dtype), *actual[2],
			  *expected[2];

		grad = lt_expand(round % 7 ? grad : random_layout(grad), lt_shape_of(x));
		find_gradients(round % 4, round % 6 ? x : random_layout(x), weight, grad, actual);
		find_gradients(round % 4, wide(x), wide(weight), wide(grad), expected);
		for (int i = 0; i < (round % 4 < 2 ? 1 : 2); i++)
			assert_gradient(actual[i], expected[i], dtype);
	}
}

/*
 * Both the tensor's rows and the lines are a power of two long, which the CPU copies in two steps.
 */
TEST(softmax_down_long_columns_is_that_of_the_transpose)
{
	for (lt_dtype dtype = LT_F32; dtype <= LT_F64; dtype++) {
		lt_tensor *x = lt_slice(random_tensor(LT_SHAPE(256, 256), dtype), 1, 0, 43, 1);

		assert_close(lt_transpose(lt_softmax(x, 0), 0, 1),
			     lt_softmax(lt_contiguous(lt_transpose(x, 0, 1)), 1),
			     8 * epsilon_of(dtype), 0);
	}
}

TEST(a_nan_spoils_its_own_line_and_no_other)
{
	for (int round = 0; round < 4 * 40; round += 3) {
		int64_t length = 1 + round / 4;
		lt_tensor *x = random_tensor(LT_SHAPE(3, length), LT_F32);
		lt_tensor *weight = random_tensor(LT_SHAPE(length), LT_F32);
		int64_t at = random_int(0, length - 1);

		assert_ok(lt_add_(lt_slice(lt_slice(x, 0, 1, 2, 1), 1, at, at + 1, 1),
				  lt_float(NAN)));
		assert_values(lt_sum(lt_isnan(normalized(round % 4, x, weight)), LT_AXES(1), false),
			      0, length, 0);
	}
}

TEST(a_large_mean_does_not_swamp_the_variance)
{
	assert_close(lt_layer_norm(TENSOR(LT_F32, LT_SHAPE(2), 1e6 - 1, 1e6 + 1), LT_SHAPE(2),
				   LT_NONE, LT_NONE, 0),
		     TENSOR(LT_F32, LT_SHAPE(2), -1, 1), 1e-6, 0);
	assert_values(
		lt_rms_norm(TENSOR(LT_F16, LT_SHAPE(2), 60000, -60000), LT_SHAPE(2), LT_NONE, 0), 1,
		-1);
}

TEST(equal_elements_normalize_to_zero_however_large)
{
	for (int64_t length = 2; length < 40; length++) {
		lt_tensor *x = lt_full(lt_float(1.1e10), LT_SHAPE(1, 1, length), LT_F32, NULL);
		lt_tensor *zeros = lt_zeros_like(x, LT_NO_DTYPE, NULL);

		assert_same(lt_layer_norm(x, LT_SHAPE(length), LT_NONE, LT_NONE, 1e-5), zeros);
		assert_same(lt_batch_norm(x, LT_NONE, LT_NONE, LT_NONE, LT_NONE, true, 0.1, 1e-5),
			    zeros);
	}
}

TEST(batch_norm_in_training_follows_its_definition)
{
	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		lt_tensor *x = random_layout(random_tensor(LT_SHAPE(4, 3, 5), dtype));
		lt_tensor *weight = random_tensor(LT_SHAPE(3), dtype),
			  *bias = random_tensor(LT_SHAPE(3), dtype);

		assert_normalized(lt_batch_norm(x, LT_NONE, LT_NONE, weight, bias, true, 0.1, 0.01),
				  defined(x, LT_AXES(0, 2), true, lt_unsqueeze(weight, LT_AXES(1)),
					  lt_unsqueeze(bias, LT_AXES(1))));
	}
}

static void find_batch_gradients(lt_tensor *const *operands, const lt_tensor *grad,
				 lt_tensor **grads)
{
	lt_tensor *leaves[3];

	for (int i = 0; i < 3; i++)
		leaves[i] = as_leaf(lt_detach(operands[i]));
	assert_ok(lt_backward_from(
		lt_batch_norm(leaves[0], LT_NONE, LT_NONE, leaves[1], leaves[2], true, 0.1, 0.01),
		grad, NULL));
	for (int i = 0; i < 3; i++)
		grads[i] = lt_cast(lt_grad(leaves[i]), LT_F64);
}

TEST(batch_norm_has_the_gradients_of_the_reference_in_any_layout)
{
	FOR_ROUNDS(round, 18) {
		lt_dtype dtype = round % 2 ? LT_F32 : LT_F64;
		lt_shape shape = LT_SHAPE(random_int(2, 9), random_int(round % 3 == 1 ? 14 : 1, 45),
					  random_int(3, 9), random_int(4, 9));
		lt_tensor *x = random_tensor(shape, dtype), *grad = random_tensor(shape, dtype);
		lt_tensor *weight = random_tensor(LT_SHAPE(shape.dims[1]), dtype);
		lt_tensor *actual[3], *expected[3];

		x = round % 3 == 0 ? x : round % 3 == 1 ? channels_last(x) : random_layout(x);
		find_batch_gradients((lt_tensor *[]){ x, weight, weight },
				     round < 9 ? grad : channels_last(grad), actual);
		find_batch_gradients((lt_tensor *[]){ wide(x), wide(weight), wide(weight) },
				     wide(grad), expected);
		for (int i = 0; i < 3; i++)
			assert_gradient(actual[i], expected[i], dtype);
	}
}

TEST(running_statistics_move_in_training_and_serve_in_inference)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 10, 3, 14);
	lt_tensor *mean = random_layout(TENSOR(LT_F32, LT_SHAPE(2), 0, 4)),
		  *variance = TENSOR(LT_F32, LT_SHAPE(2), 6, 24);

	assert_close(lt_batch_norm(x, mean, variance, LT_NONE, LT_NONE, true, 0.5, 0),
		     TENSOR(LT_F32, LT_SHAPE(2, 2), -1, -1, 1, 1), 0, 0);
	assert_values(mean, 1, 8);
	assert_values(variance, 4, 16);
	for (int recording = 0; recording < 2; recording++) {
		assert_ok(lt_set_requires_grad(x, recording));
		assert_values(lt_batch_norm(x, mean, variance, TENSOR(LT_F32, LT_SHAPE(2), 2, 4),
					    TENSOR(LT_F32, LT_SHAPE(2), 1, 0), false, 0.5, 0),
			      1, 2, 3, 6);
	}
	assert_values(mean, 1, 8);
}

TEST(empty_and_fake_tensors_pass_through)
{
	lt_tensor *fake = lt_empty(LT_SHAPE(2, 3), LT_F32, LT_PLACE(.device = "fake"));
	lt_tensor *mean = lt_ones(LT_SHAPE(3), LT_F32, NULL),
		  *empty = lt_empty(LT_SHAPE(0, 3), LT_F32, NULL);

	assert_shape(lt_layer_norm(fake, LT_SHAPE(3), LT_NONE, LT_NONE, 0), LT_SHAPE(2, 3));
	assert_shape(lt_batch_norm(fake, LT_NONE, LT_NONE, LT_NONE, LT_NONE, true, 0, 0),
		     LT_SHAPE(2, 3));
	assert_shape(lt_rms_norm(empty, LT_SHAPE(3), mean, 0), LT_SHAPE(0, 3));
	assert_shape(lt_layer_norm(empty, LT_SHAPE(0, 3), LT_NONE, LT_NONE, 0), LT_SHAPE(0, 3));
	assert_shape(lt_batch_norm(empty, mean, lt_clone(mean), LT_NONE, LT_NONE, true, 0.5, 0),
		     LT_SHAPE(0, 3));
	assert_values(mean, 1, 1, 1);
}

TEST(bad_operands_are_named)
{
	lt_tensor *x = lt_ones(LT_SHAPE(1, 3), LT_F32, NULL),
		  *row = lt_ones(LT_SHAPE(3), LT_F32, NULL);

	assert_refused(lt_layer_norm(x, LT_SHAPE(2), LT_NONE, LT_NONE, 0), LT_ERR_SHAPE,
		       "`x` [1, 3] does not end in `shape` [2]");
	assert_refused(lt_layer_norm(row, LT_SHAPE(1, 3), LT_NONE, LT_NONE, 0), LT_ERR_SHAPE,
		       "does not end in");
	assert_refused(lt_layer_norm(x, LT_SHAPE(3), row, x, 0), LT_ERR_SHAPE, "`bias` is [1, 3]");
	assert_refused(lt_rms_norm(lt_cast(x, LT_I32), LT_SHAPE(3), row, 0), LT_ERR_DTYPE,
		       "`x` is i32");
	assert_refused(lt_rms_norm(x, LT_SHAPE(3), NULL, 0), LT_ERR_ARGUMENT, "`weight` is NULL");
	assert_refused(lt_rms_norm(x, LT_SHAPE(3), row, NAN), LT_ERR_ARGUMENT, "`epsilon`");
	assert_refused(lt_batch_norm(row, row, row, row, row, false, 0, 0), LT_ERR_SHAPE,
		       "[batch, channels");
	assert_refused(lt_batch_norm(x, row, row, row, row, true, 0, 0), LT_ERR_SHAPE,
		       "one value for each channel");
	assert_refused(lt_batch_norm(x, LT_NONE, LT_NONE, row, row, false, 0, 0), LT_ERR_ARGUMENT,
		       "running statistics");
	assert_refused(lt_batch_norm(x, row, row, row, row, true, 2, 0), LT_ERR_ARGUMENT,
		       "`momentum`");
}
