/* SPDX-License-Identifier: MIT */
/* Quantized tensors. */
#include "compare.h"

TEST(values_round_to_even_and_saturate)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(7), 0.25, 0.75, -1.3, 100, -INFINITY, NAN, 0);
	lt_tensor *q = lt_quantize(x, lt_float(0.5), lt_int(3), 99);

	assert_true(lt_is_quantized(q));
	assert_false(lt_is_quantized(x) || lt_is_quantized(lt_quantized_values(q)));
	assert_int_equal(lt_dtype_of(q), LT_I8);
	assert_int_equal(lt_quantized_axis(q), -1);
	assert_values(lt_quantized_values(q), 3, 5, 0, 127, -128, 3, 3);
	assert_same(lt_dequantize(q), TENSOR(LT_F32, LT_SHAPE(7), 0, 1, -1.5, 62, -65.5, 0, 0));
	assert_same(lt_quantized_scale(q), TENSOR(LT_F32, LT_SHAPE_0D, 0.5));
}

TEST(each_channel_has_its_own_parameters_which_are_copies)
{
	lt_tensor *values = random_layout(TENSOR(LT_I8, LT_SHAPE(2, 2, 1), 1, 2, 3, 4));
	lt_tensor *scale = TENSOR(LT_F64, LT_SHAPE(2), 1, 10),
		  *zero = TENSOR(LT_I64, LT_SHAPE(2), -1, 1);
	lt_tensor *q = lt_quantized_from(values, scale, zero, -2);

	assert_true(lt_is_alias_of(q, values));
	assert_int_equal(lt_quantized_axis(q), 1);
	assert_values(lt_quantized_values(lt_quantize(lt_dequantize(q), scale, zero, 1)), 1, 2, 3,
		      4);
	assert_values(lt_dequantize(lt_quantized_from(values, lt_int(2), zero, 0)), 4, 6, 4, 6);
	assert_ok(lt_mul_(scale, lt_int(0)) || lt_mul_(lt_quantized_scale(q), lt_int(0)));
	assert_values(lt_dequantize(q), 2, 10, 4, 30);
	assert_same(lt_quantized_zero_point(q), TENSOR(LT_I8, LT_SHAPE(2), -1, 1));
}

TEST(parameters_outlive_their_scope)
{
	lt_scope outer = lt_scope_open(), inner = lt_scope_open();
	lt_tensor *held = lt_retain(lt_quantize(lt_float(6), lt_float(2), LT_NONE, 0)), *twin;

	lt_scope_close(inner);
	twin = lt_scope_return(outer, held);
	lt_release(held);
	assert_values(lt_dequantize(twin), 6);
}

TEST(linear_takes_quantized_weights)
{
	lt_tensor *weight = lt_quantize(random_tensor(LT_SHAPE(5, 9), LT_F32),
					TENSOR(LT_F32, LT_SHAPE(5), 0.02, 0.03, 0.04, 0.05, 0.06),
					lt_int(-7), 0);

	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		lt_tensor *x = as_leaf(random_tensor(LT_SHAPE(2, 3, 9), dtype)),
			  *bias = random_tensor(LT_SHAPE(5), dtype);

		assert_same(lt_linear(x, weight, bias),
			    lt_cast(lt_linear(x, lt_dequantize(weight), bias), dtype));
		assert_ok(lt_backward(lt_sum(lt_linear(x, weight, LT_NONE), LT_ALL_AXES, false)));
		assert_close(lt_grad(x),
			     lt_cast(lt_expand(lt_sum(lt_dequantize(weight), LT_AXES(0), false),
					       lt_shape_of(x)),
				     dtype),
			     epsilon_of(dtype), 2e-6);
	}
	assert_refused(lt_linear(lt_ones(LT_SHAPE(9), LT_I8, NULL), weight, LT_NONE), LT_ERR_DTYPE,
		       "needs a float");
}

/* Each case has a count of rows, of inputs and of outputs. */
static const int64_t cases[][3] = { { 1, 203, 37 },   { 1, 700, 300 }, { 2, 64, 5 },
				    { 11, 77, 18 },   { 3, 9, 20 },    { 29, 141, 150 },
				    { 14, 1700, 19 }, { 2, 4300, 7 },  { 30, 90, 3 },
				    { 5, 70, 1 },     { 5, 1, 20 },    { 0, 8, 8 } };

/* With inputs below 8 and scales of 1 or 2, every partial sum is a whole number that f32 holds. */
TEST(linear_gives_the_sums_of_its_definition)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int64_t rows = cases[i][0], in = cases[i][1], out = cases[i][2];
		lt_tensor *x = lt_bitwise_and(random_tensor(LT_SHAPE(rows, in), LT_I8), lt_int(7));
		lt_tensor *values = random_tensor(LT_SHAPE(out, in), LT_I8);
		lt_tensor *zero = random_tensor(LT_SHAPE(out), LT_I8),
			  *bias = random_tensor(LT_SHAPE(out), LT_I8);
		lt_tensor *scale = lt_add(lt_bitwise_and(bias, lt_int(1)), lt_int(1));
		lt_tensor *expected =
			lt_empty(LT_SHAPE(rows, out), LT_F32, LT_PLACE(.device = "cpu"));
		const int8_t *a = lt_data(x), *w = lt_data(values), *z = lt_data(zero),
			     *s = lt_data(scale), *b = lt_data(bias);
		float *sums = lt_mutable_data(expected);

		for (int64_t n = 0; n < rows * out; n++) {
			int64_t row = n / out, column = n % out, sum = 0;

			for (int64_t k = 0; k < in; k++)
				sum += (int64_t)a[row * in + k] * (w[column * in + k] - z[column]);
			sums[n] = (float)(sum * s[column] + b[column]);
		}
		assert_same(lt_linear(lt_cast(x, LT_F32),
				      lt_quantized_from(values, lt_cast(scale, LT_F32), zero, 0),
				      lt_cast(bias, LT_F32)),
			    expected);
	}
}

TEST(a_graph_keeps_its_quantized_weight)
{
	lt_tensor *x = random_tensor(LT_SHAPE(2, 3, 80), LT_F32), *y, *expected, *result;
	lt_scope scope = lt_scope_open();
	lt_tensor *weight = lt_encode(random_tensor(LT_SHAPE(21, 80), LT_F32), "affine_u8", NULL);
	lt_tensor *bias = random_tensor(LT_SHAPE(21), LT_F32);
	lt_graph *graph;

	expected = lt_relu(lt_linear(x, weight, bias));
	assert_ok(lt_capture_begin());
	y = lt_relu(lt_linear(lt_capture_input(lt_shape_of(x), LT_F32, NULL), weight, bias));
	graph = lt_capture_end(&y, 1);
	expected = lt_scope_return(scope, expected);
	assert_ok(lt_graph_run(graph, &x, 1, &result, 1));
	assert_same(result, expected);
	lt_graph_free(graph);
}

TEST(nothing_else_reads_or_writes_it_as_plain_numbers)
{
	lt_tensor *plain = lt_ones(LT_SHAPE(2, 2), LT_I8, NULL),
		  *q = lt_quantized_from(plain, lt_float(0.5), LT_NONE, 0);

	assert_refused(lt_add(plain, q), LT_ERR_DTYPE, "add: `b` is quantized");
	assert_refused(lt_add_n((lt_tensor *[]){ plain, q }, 2), LT_ERR_DTYPE, "is quantized");
	assert_refused(lt_cat((lt_tensor *[]){ plain, q }, 2, 0), LT_ERR_DTYPE, "is quantized");
	assert_refused(lt_matmul(plain, q), LT_ERR_DTYPE, "is quantized");
	assert_refused(lt_linear(q, plain, LT_NONE), LT_ERR_DTYPE, "is quantized");
	assert_refused(lt_sum(q, LT_ALL_AXES, false), LT_ERR_DTYPE, "is quantized");
	assert_refused(lt_transpose(q, 0, 1), LT_ERR_DTYPE, "is quantized");
	assert_refused(lt_cast(q, LT_F32), LT_ERR_DTYPE, "is quantized");
	assert_refused(lt_detach(q), LT_ERR_DTYPE, "is quantized");
	assert_refused(lt_data(q), LT_ERR_DTYPE, "is quantized");
	assert_fails(lt_neg_into(q, plain), LT_ERR_DTYPE, "is quantized");
	assert_fails(lt_copy_(plain, q), LT_ERR_DTYPE, "is quantized");
}

TEST(bad_parameters_are_named)
{
	lt_tensor *x = lt_ones(LT_SHAPE(2, 3), LT_F32, NULL),
		  *pair = TENSOR(LT_F32, LT_SHAPE(2), 1, 1);
	const double scales[] = { 0, -1, NAN, INFINITY, 1e-60 };

	for (size_t i = 0; i < ARRAY_SIZE(scales); i++)
		assert_refused(lt_quantize(x, lt_float(scales[i]), LT_NONE, 0), LT_ERR_ARGUMENT,
			       "`scale`");
	assert_refused(lt_quantize(x, pair, lt_int(128), 0), LT_ERR_ARGUMENT,
		       "`zero_point` is outside");
	assert_refused(lt_quantize(x, pair, pair, 0), LT_ERR_DTYPE, "`zero_point` is f32");
	assert_refused(lt_quantize(x, pair, LT_NONE, 1), LT_ERR_SHAPE, "does not match axis 1");
	assert_refused(lt_quantized_from(x, pair, LT_NONE, 0), LT_ERR_DTYPE, "not i8");
	assert_refused(lt_dequantize(x), LT_ERR_DTYPE, "not quantized");
	assert_shape(lt_dequantize(lt_quantize(lt_to_device(x, "fake"), lt_float(1), LT_NONE, 0)),
		     LT_SHAPE(2, 3));
}
