/* SPDX-License-Identifier: MIT */
/*
 * Windows of rank 1 to 3, uneven padding and transposed convolution, by hand and against the
 * reference.
 */
#include "convolutions.h"

#define LINE(...) \
	TENSOR(LT_F32, LT_SHAPE(1, 1, ARRAY_SIZE(((double[]){ __VA_ARGS__ }))), __VA_ARGS__)

TEST(convolves_a_line_by_hand)
{
	lt_tensor *x = LINE(1, 2, 3, 4), *weight = LINE(1, 10);

	assert_values(lt_conv_nd(x, weight, LT_NONE, NULL), 21, 32, 43);
	assert_values(lt_conv_nd(x, weight, LT_NONE,
				 LT_CONV_ND(.padding_before = { 2 }, .dilation = { 2 })),
		      10, 20, 31, 42);
	assert_values(
		lt_conv_nd(x, weight, LT_NONE, LT_CONV_ND(.stride = { 3 }, .padding_after = { 4 })),
		21, 4, 0);
	assert_same(lt_conv_nd(lt_select(x, 0, 0), weight, TENSOR(LT_F32, LT_SHAPE(1), 100), NULL),
		    TENSOR(LT_F32, LT_SHAPE(1, 3), 121, 132, 143));
}

TEST(convolves_a_volume_by_hand)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1, 1, 2, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8);
	lt_tensor *weight = TENSOR(LT_F32, LT_SHAPE(1, 1, 2, 1, 2), 1, 10, 100, 1000);

	assert_same(lt_conv_nd(x, weight, LT_NONE, LT_CONV_ND(.padding_after = { 1, 0, 0 })),
		    TENSOR(LT_F32, LT_SHAPE(1, 1, 2, 2, 1), 6521, 8743, 65, 87));
}

TEST(transposes_by_hand)
{
	lt_tensor *x = LINE(1, 2), *weight = LINE(1, 10, 100),
		  *bias = TENSOR(LT_F32, LT_SHAPE(1), 0.5);

	assert_values(lt_conv_transpose_nd(x, weight, LT_NONE, NULL), 1, 12, 120, 200);
	assert_values(lt_conv_transpose_nd(x, weight, LT_NONE, LT_CONV_ND(.stride = { 2 })), 1, 10,
		      102, 20, 200);
	assert_values(lt_conv_transpose_nd(x, weight, bias,
					   LT_CONV_ND(.stride = { 4 }, .padding_before = { 1 },
						      .output_padding = { 2 })),
		      10.5, 100.5, 0.5, 2.5, 20.5, 200.5, 0.5, 0.5);
	assert_values(lt_conv_transpose_nd(x, weight, LT_NONE,
					   LT_CONV_ND(.padding_after = { 2 }, .dilation = { 2 })),
		      1, 2, 10, 20);
}

static void check_random_layers(convolution *run)
{
	for (int i = 0; i < 90; i++) {
		struct layer layer = random_layer(run, 1 + i % 3, PICK(1, 1, 1, 2, 3),
						  PICK(1, 2, 3, 9), PICK(1, 1, 2, 7), 7);

		check_layer(&layer, random_int(0, 3) ? LT_F32 : random_float_dtype());
	}
}

TEST(random_convolutions_match_the_reference)
{
	check_random_layers(lt_conv_nd);
}

TEST(random_transposed_convolutions_match_the_reference)
{
	check_random_layers(lt_conv_transpose_nd);
}

TEST(an_empty_batch_gives_an_empty_result)
{
	lt_tensor *x = lt_empty(LT_SHAPE(0, 2, 5), LT_F32, NULL);
	lt_tensor *weight = lt_ones(LT_SHAPE(2, 2, 3), LT_F32, NULL);

	assert_shape(lt_conv_nd(x, weight, LT_NONE, NULL), LT_SHAPE(0, 2, 3));
	assert_shape(lt_conv_transpose_nd(x, weight, LT_NONE, NULL), LT_SHAPE(0, 2, 7));
	assert_shape(lt_avg_pool_nd(x, LT_POOL_ND(.kernel = { 2 })), LT_SHAPE(0, 2, 2));
}

TEST(pools_a_line_by_hand)
{
	lt_pool_nd_options options = *LT_POOL_ND(.kernel = { 3 }, .stride = { 1 },
						 .padding_before = { 4 }, .dilation = { 2 });
	lt_tensor *x = LINE(6, 12, 3, 24, 9), *indices;

	assert_values(lt_max_pool_nd_with_indices(x, &options, &indices), 6, 12, 6, 24, 9);
	assert_values(indices, 0, 1, 0, 3, 4);
	assert_values(lt_avg_pool_nd(x, &options), 2, 4, 3, 12, 6);
	options.exclude_padding = true;
	assert_values(lt_avg_pool_nd(x, &options), 6, 12, 4.5, 18, 6);
	/* The last window has one element, one of padding, and one that hangs over the edge. */
	assert_values(lt_avg_pool_nd(x, LT_POOL_ND(.kernel = { 3 }, .stride = { 4 },
						   .padding_after = { 1 }, .ceil_mode = true)),
		      7, 4.5);
}

TEST(indices_count_through_a_volume)
{
	lt_tensor *x = TENSOR(LT_I16, LT_SHAPE(1, 2, 2, 3), 1, 2, 9, 4, 5, 6, 0, 0, 0, 7, 7, 8),
		  *indices;

	assert_values(lt_max_pool_nd_with_indices(
			      x, LT_POOL_ND(.kernel = { 2, 2, 2 }, .padding_after = { 0, 0, 1 }),
			      &indices),
		      7, 9);
	assert_same(indices, TENSOR(LT_I64, LT_SHAPE(1, 1, 1, 2), 9, 2));
}

typedef lt_tensor *pooling(const lt_tensor *x, const lt_pool_nd_options *options);

/* Returns the result, and replaces `*grad` with the gradient that it gives `x`. */
static lt_tensor *pool_both_ways(pooling *pool, const lt_tensor *x,
				 const lt_pool_nd_options *options, lt_tensor **grad)
{
	lt_tensor *leaf = as_leaf(lt_detach(x)), *y = pool(leaf, options);

	assert_ok(lt_backward_from(y, *grad, NULL));
	*grad = lt_grad(leaf);
	return y;
}

static void check_random_pool(lt_shape shape)
{
	lt_pool_nd_options options =
		*LT_POOL_ND(.ceil_mode = random_int(0, 1), .exclude_padding = random_int(0, 1));
	pooling *pool = random_int(0, 1) ? lt_max_pool_nd : lt_avg_pool_nd;
	lt_tensor *x, *grad, *expected, *indices;
	int64_t terms = 1;

	for (int i = 0; i < shape.ndim - 2; i++) {
		int64_t gaps;

		terms *= options.kernel[i] = random_int(1, 3);
		options.stride[i] = PICK(options.kernel[i], 1, 2, 3);
		options.dilation[i] = PICK(1, 1, 2);
		gaps = (options.kernel[i] - 1) * options.dilation[i];
		options.padding_before[i] = random_int(0, gaps);
		options.padding_after[i] = random_int(0, gaps);
		shape.dims[2 + i] += gaps;
	}
	/* Whole numbers make ties. */
	x = lt_round(random_image(shape, random_int(0, 3) ? LT_F32 : random_float_dtype()));
	assert_same(lt_max_pool_nd_with_indices(x, &options, &indices),
		    lt_max_pool_nd_with_indices(on_reference(x), &options, &expected));
	assert_same(indices, expected);
	grad = expected = random_image(lt_shape_of(indices), lt_dtype_of(x));
	assert_sums_close(pool_both_ways(pool, x, &options, &grad),
			  pool_both_ways(pool, on_reference(x), &options, &expected), terms);
	assert_sums_close(grad, expected, terms);
}

TEST(random_pools_match_the_reference)
{
	FOR_ROUNDS(round, 120) {
		lt_shape shape = LT_SHAPE(random_int(1, 2), PICK(1, 3, 8, 17), random_int(1, 7),
					  random_int(1, 4), random_int(1, 7));

		shape.ndim = 3 + round % 3;
		check_random_pool(shape);
	}
}

TEST(volumes_that_several_tasks_share_match_the_reference)
{
	FOR_ROUNDS(round, 4)
		check_random_pool(LT_SHAPE(1, 19, random_int(25, 30), 5, 7));
}

TEST(bad_convolutions_are_refused)
{
	lt_tensor *x = lt_ones(LT_SHAPE(1, 4, 3), LT_F32, NULL);
	lt_tensor *weight = lt_ones(LT_SHAPE(2, 4, 3), LT_F32, NULL);
	lt_tensor *transposed = lt_transpose(weight, 0, 1);

	assert_refused(lt_conv_nd(x, lt_select(weight, 2, 0), LT_NONE, NULL), LT_ERR_SHAPE,
		       "`weight` [2, 4] is not [out, channels / groups, 1 to 3 more axes]");
	assert_refused(lt_conv_nd(lt_unsqueeze(x, LT_AXES(0)), weight, LT_NONE, NULL), LT_ERR_SHAPE,
		       "is not [batch, channels, length]");
	assert_refused(lt_conv_nd(x, weight, LT_NONE, LT_CONV_ND(.stride = { 1, 1 })),
		       LT_ERR_ARGUMENT, "`stride` has more numbers than the window has axes");
	assert_refused(lt_conv_nd(x, weight, LT_NONE, LT_CONV_ND(.padding_after = { -1 })),
		       LT_ERR_ARGUMENT, "`padding_after` holds -1");
	assert_refused(lt_conv_nd(x, weight, LT_NONE, LT_CONV_ND(.dilation = { 2 })), LT_ERR_SHAPE,
		       "a window of 5 does not fit the image's length, 3");
	assert_refused(lt_conv_nd(x, weight, LT_NONE, LT_CONV_ND(.output_padding = { 1 })),
		       LT_ERR_ARGUMENT, "`output_padding` is only for");
	assert_refused(lt_conv_transpose_nd(x, weight, LT_NONE, NULL), LT_ERR_SHAPE,
		       "the channels differ: 4 != 2");
	assert_refused(lt_conv_transpose_nd(x, transposed, lt_ones(LT_SHAPE(2), LT_F32, NULL),
					    LT_CONV_ND(.groups = 2)),
		       LT_ERR_SHAPE, "`bias` [2] does not match");
	assert_refused(
		lt_conv_transpose_nd(x, transposed, LT_NONE,
				     LT_CONV_ND(.padding_before = { 2 }, .padding_after = { 3 })),
		LT_ERR_SHAPE, "a padding of 5 in all leaves nothing of the result's length, 5");
	assert_refused(
		lt_conv_transpose_nd(lt_expand(lt_slice(x, 2, 0, 1, 1), LT_SHAPE(1, 4, 1LL << 40)),
				     transposed, LT_NONE, LT_CONV_ND(.stride = { INT32_MAX })),
		LT_ERR_LIMIT, "2^59 - 1");
}

TEST(bad_pools_are_refused)
{
	lt_tensor *x = lt_ones(LT_SHAPE(1, 4, 3), LT_F32, NULL);

	assert_refused(lt_max_pool_nd(x, NULL), LT_ERR_ARGUMENT, "`kernel` holds 0");
	assert_refused(lt_max_pool_nd(x, LT_POOL_ND(.kernel = { 1, 1, 1 })), LT_ERR_SHAPE,
		       "is not [batch, channels, depth, height, width]");
	assert_refused(lt_avg_pool_nd(x, LT_POOL_ND(.kernel = { 2 }, .padding_after = { 2 })),
		       LT_ERR_ARGUMENT, "`padding_after` must be shorter than the window");
	assert_refused(lt_max_pool_nd(x, LT_POOL_ND(.kernel = { 2 }, .padding_before = { 1 },
						    .padding_after = { 2 }, .dilation = { 4 })),
		       LT_ERR_SHAPE, "holds only padding");
	assert_refused(lt_max_pool_nd(x, LT_POOL_ND(.kernel = { 2 }, .divisor = 2)),
		       LT_ERR_ARGUMENT, "`divisor` is only for");
}
