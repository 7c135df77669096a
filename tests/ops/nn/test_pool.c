/* SPDX-License-Identifier: MIT */
/* Pooling, against hand-computed values and the reference device. */
#include <math.h>

#include "sums.h"

/* Draws few distinct values, so that windows hold ties, and now and then an infinity or a NaN. */
static lt_tensor *random_ties(lt_shape shape, lt_dtype dtype)
{
	static const float choices[] = { NAN, INFINITY, -INFINITY, -1, 0, 1 };
	lt_tensor *x = lt_empty(shape, LT_F32, NULL);
	float *values = lt_mutable_data(x);

	for (int64_t i = 0, count = lt_numel(x); i < count; i++)
		values[i] = choices[random_int(random_int(0, 3) ? 2 : 0, 5)];
	return random_layout(lt_cast(x, dtype));
}

/* Returns the means, and replaces `*grad` with the gradient that it gives `x`. */
static lt_tensor *averaged(const lt_tensor *x, const lt_avg_pool_options *options, lt_tensor **grad)
{
	lt_tensor *leaf = as_leaf(lt_detach(x)), *y;

	y = lt_avg_pool2d(leaf, options);
	assert_ok(lt_backward_from(y, *grad, NULL));
	*grad = lt_grad(leaf);
	return y;
}

static void check_average(lt_shape shape, const lt_max_pool_options *windows, lt_dtype dtype)
{
	lt_avg_pool_options options =
		*LT_AVG_POOL(.ceil_mode = windows->ceil_mode, .exclude_padding = random_int(0, 1));
	lt_tensor *x = random_operand(shape, dtype), *grad, *expected;
	int64_t terms = windows->kernel[0] * windows->kernel[1];

	for (int i = 0; i < 2; i++) {
		options.kernel[i] = windows->kernel[i];
		options.stride[i] = windows->stride[i];
		options.padding[i] = windows->padding[i];
	}
	grad = expected = random_operand(lt_shape_of(lt_avg_pool2d(x, &options)), dtype);
	assert_sums_close(averaged(x, &options, &grad),
			  averaged(on_reference(x), &options, &expected), terms);
	assert_sums_close(grad, expected, terms);
}

static void check_passes(lt_shape shape, const lt_max_pool_options *options, lt_dtype dtype)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *x = is_float(dtype) && random_int(0, 1) ? random_ties(shape, dtype) :
							     random_operand(shape, dtype);
	lt_tensor *y = lt_max_pool2d(x, options), *grad, *indices, *expected;

	assert_made(y);
	if (random_int(0, 2)) {
		assert_same(y, lt_max_pool2d(on_reference(x), options));
	} else {
		assert_same(lt_max_pool2d_with_indices(x, options, &indices),
			    lt_max_pool2d_with_indices(on_reference(x), options, &expected));
		assert_same(indices, expected);
	}
	if (is_float(dtype) && !random_int(0, 2)) {
		check_average(shape, options, dtype);
	} else if (is_float(dtype)) {
		grad = random_operand(lt_shape_of(y), dtype);
		assert_sums_close(lt_max_pool2d_grad(grad, x, options),
				  lt_max_pool2d_grad(on_reference(grad), on_reference(x), options),
				  options->kernel[0] * options->kernel[1]);
	}
	lt_scope_close(scope);
}

static void check_random_window(lt_shape shape)
{
	lt_max_pool_options options = *LT_MAX_POOL(.ceil_mode = random_int(0, 1));

	for (int i = 0; i < 2; i++) {
		options.kernel[i] = random_int(1, 4);
		options.stride[i] = random_int(1, 4);
		options.dilation[i] = PICK(1, 1, 2, 3);
		options.padding[i] = random_int(0, options.kernel[i] / 2);
		shape.dims[2 + i] += (options.kernel[i] - 1) * options.dilation[i];
	}
	check_passes(shape, &options,
		     random_int(0, 1) ? LT_F32 : (lt_dtype)random_int(LT_I8, LT_F64));
}

TEST(pools_by_hand)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1, 3, 3), -1, -5, -3, -4, -2, -9, -7, -8, -6);

	assert_values(lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 2, 2 })), -1);
	assert_values(lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 2, 2 }, .ceil_mode = true)), -1, -3,
		      -7, -6);
	assert_values(lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 2, 2 }, .padding = { 1, 1 })), -1,
		      -3, -4, -2);
}

TEST(indices_count_through_the_image)
{
	lt_tensor *x = TENSOR(LT_F16, LT_SHAPE(1, 2, 5), 1, 2, 0, NAN, 7, 2, 0, NAN, 9, 8),
		  *indices;

	assert_values(lt_max_pool2d_with_indices(
			      x, LT_MAX_POOL(.kernel = { 2, 2 }, .ceil_mode = true), &indices),
		      2, NAN, 8);
	assert_same(indices, TENSOR(LT_I64, LT_SHAPE(1, 1, 3), 1, 3, 9));
}

TEST(means_count_the_padding_unless_told_but_never_the_overhang)
{
	lt_tensor *x = TENSOR(LT_I32, LT_SHAPE(1, 1, 4), 6, 12, 18, 24);
	lt_avg_pool_options options =
		*LT_AVG_POOL(.kernel = { 1, 3 }, .stride = { 1, 2 }, .padding = { 0, 1 });

	assert_same(lt_avg_pool2d(x, &options), TENSOR(LT_F32, LT_SHAPE(1, 1, 2), 6, 18));
	options.ceil_mode = true;
	assert_values(lt_avg_pool2d(x, &options), 6, 18, 12);
	options.exclude_padding = true;
	assert_values(lt_avg_pool2d(x, &options), 9, 18, 24);
	options.divisor = -2;
	assert_values(lt_avg_pool2d(x, &options), -9, -27, -12);
	assert_refused(lt_avg_pool2d(x, NULL), LT_ERR_ARGUMENT, "avg_pool2d: `kernel`");
}

TEST(the_gradient_goes_to_the_first_largest_or_the_first_nan)
{
	const lt_max_pool_options *options = LT_MAX_POOL(.kernel = { 1, 3 });
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1, 3, 3), 1, 2, 2, 5, NAN, NAN, -INFINITY, -INFINITY,
			      -INFINITY);
	lt_tensor *grad = TENSOR(LT_F32, LT_SHAPE(1, 3, 1), INFINITY, 20, 30);

	assert_values(lt_max_pool2d(x, options), 2, NAN, -INFINITY);
	assert_values(lt_max_pool2d_grad(grad, x, options), 0, INFINITY, 0, 0, 20, 0, 30, 0, 0);
}

TEST(overlapping_windows_add_their_gradients)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1, 1, 4), 1, 9, 2, 3),
		  *grad = TENSOR(LT_F32, LT_SHAPE(1, 1, 3), 1, 10, 100);

	assert_values(
		lt_max_pool2d_grad(grad, x, LT_MAX_POOL(.kernel = { 1, 2 }, .stride = { 1, 1 })), 0,
		11, 0, 100);
}

TEST(random_windows_match_the_reference)
{
	for (int i = 0; i < 400; i++)
		check_random_window(LT_SHAPE(random_int(1, 2), PICK(1, 3, 7, 8, 9, 17, 32),
					     random_int(1, 6), random_int(1, 14)));
}

TEST(images_that_several_tasks_share_match_the_reference)
{
	for (int i = 0; i < 25; i++)
		check_random_window(LT_SHAPE(random_int(1, 2), random_int(16, 36),
					     random_int(40, 70), random_int(15, 25)));
}

/* Windows that cover each pixel once write its gradient without clearing it; these nearly do. */
TEST(windows_side_by_side_match_the_reference)
{
	for (int i = 0; i < 40; i++) {
		int64_t down = PICK(2, 2, 3), across = PICK(2, 2, 1);

		check_passes(LT_SHAPE(2, PICK(3, 19), random_int(6, 7), random_int(4, 5)),
			     LT_MAX_POOL(.kernel = { down, across },
					 .padding = { PICK(0, 0, 1), 0 },
					 .ceil_mode = random_int(0, 1)),
			     i % 4 ? LT_F32 : LT_F64);
	}
}

TEST(overlapping_windows_over_few_channels_match_the_reference)
{
	for (int i = 0; i < 24; i++)
		check_passes(LT_SHAPE(1, 1 + i % 4, 5, random_int(20, 40)),
			     LT_MAX_POOL(.kernel = { 3, 3 }, .stride = { 2, PICK(1, 2, 2) },
					 .padding = { 1, PICK(0, 1) }),
			     i % 3 ? LT_F32 : LT_F64);
}

TEST(a_few_channels_that_come_first_get_their_own_gradients)
{
	const lt_max_pool_options *options = LT_MAX_POOL(.kernel = { 2, 2 });
	lt_tensor *x = random_tensor(LT_SHAPE(2, 3, 5, 37), LT_F32);
	lt_tensor *grad = random_tensor(LT_SHAPE(2, 3, 2, 18), LT_F32);

	assert_same(lt_max_pool2d_grad(grad, x, options),
		    lt_permute(lt_max_pool2d_grad(lt_transpose(on_reference(grad), 0, 1),
						  lt_transpose(on_reference(x), 0, 1), options),
			       LT_AXES(1, 0, 2, 3)));
}

static lt_tensor *scaled_gradient(const lt_tensor *grad, const lt_tensor *x)
{
	lt_tensor *routed = lt_max_pool2d_grad(grad, x, LT_MAX_POOL(.kernel = { 2, 2 }));

	return lt_clone(lt_flip(lt_mul(routed, x), LT_AXES(0)));
}

TEST(a_map_after_a_captured_gradient_gives_the_eager_bits)
{
	for (int i = 0; i < 2; i++) {
		lt_dtype dtype = i ? LT_F16 : LT_F32;
		lt_tensor *x = channels_last(random_tensor(LT_SHAPE(3, 19, 25, 24), dtype));
		lt_tensor *grad = random_tensor(LT_SHAPE(3, 19, 12, 12), dtype), *y;
		lt_graph *graph;

		assert_ok(lt_capture_begin());
		y = scaled_gradient(lt_capture_input(lt_shape_of(grad), dtype, NULL), x);
		graph = lt_capture_end(&y, 1);
		assert_made(graph);
		assert_ok(lt_graph_run(graph, &grad, 1, &y, 1));
		assert_same(y, scaled_gradient(grad, x));
		lt_graph_free(graph);
	}
}

TEST(bad_operands_are_refused)
{
	lt_tensor *x = lt_ones(LT_SHAPE(1, 1, 4, 4), LT_F32, NULL);

	assert_refused(lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 0, 2 })), LT_ERR_ARGUMENT,
		       "kernel");
	assert_refused(lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 2, 2 }, .padding = { 2, 0 })),
		       LT_ERR_ARGUMENT, "padding");
	assert_refused(lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 5, 5 })), LT_ERR_SHAPE,
		       "a window of 5 does not fit");
	assert_refused(lt_max_pool2d(lt_cast(x, LT_BOOL), LT_MAX_POOL(.kernel = { 2, 2 })),
		       LT_ERR_DTYPE, "bool");
	assert_refused(lt_max_pool2d_grad(x, x, LT_MAX_POOL(.kernel = { 2, 2 })), LT_ERR_SHAPE,
		       "`grad` is [1, 1, 4, 4]");
}
