/* SPDX-License-Identifier: MIT */
/* Convolution on the CPU, against hand-computed values and the reference device. */
#include <math.h>

#include "sums.h"

/* Checks the forward pass and both gradients. */
static void check_passes(lt_shape x_shape, lt_shape weight_shape, const lt_conv_options *options,
			 lt_dtype dtype)
{
	lt_scope scope = lt_scope_open();
	int64_t out = weight_shape.dims[0], taps = weight_shape.dims[2] * weight_shape.dims[3];
	lt_tensor *x = random_operand(x_shape, dtype),
		  *weight = random_operand(weight_shape, dtype);
	lt_tensor *bias = random_int(0, 1) ? random_operand(LT_SHAPE(out), dtype) : LT_NONE;
	lt_tensor *y = lt_conv2d(x, weight, bias, options), *grad;

	assert_made(y);
	grad = random_operand(lt_shape_of(y), dtype);
	assert_sums_close(
		y, lt_conv2d(on_reference(x), on_reference(weight), on_reference(bias), options),
		weight_shape.dims[1] * taps);
	assert_sums_close(
		lt_conv2d_input_grad(grad, weight, x_shape, options),
		lt_conv2d_input_grad(on_reference(grad), on_reference(weight), x_shape, options),
		out / options->groups * taps);
	assert_sums_close(
		lt_conv2d_weight_grad(grad, x, weight_shape, options),
		lt_conv2d_weight_grad(on_reference(grad), on_reference(x), weight_shape, options),
		lt_numel(y) / out);
	lt_scope_close(scope);
}

/* `in` and `out` count one group's channels. */
static void check_random_window(int64_t groups, int64_t in, int64_t out)
{
	lt_conv_options options = *LT_CONV(.groups = groups);
	lt_shape x = LT_SHAPE(random_int(1, 3), groups * in, 0, 0),
		 weight = LT_SHAPE(groups * out, in, 0, 0);

	for (int i = 0; i < 2; i++) {
		int64_t taps = random_int(1, 4), least;

		options.stride[i] = PICK(1, 1, 2, 3, 4);
		options.dilation[i] = PICK(1, 1, 1, 2, 3, 6);
		options.padding[i] = PICK(0, 0, 1, 2, 5);
		least = (taps - 1) * options.dilation[i] + 1 - 2 * options.padding[i];
		weight.dims[2 + i] = taps;
		x.dims[2 + i] = (least > 1 ? least : 1) + random_int(0, 6);
	}
	check_passes(x, weight, &options, random_int(0, 1) ? LT_F32 : random_float_dtype());
}

TEST(convolves_by_hand)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1, 1, 3, 3), 1, 2, 3, 4, 5, 6, 7, 8, 9);
	lt_tensor *weight = TENSOR(LT_F32, LT_SHAPE(1, 1, 2, 2), 1, 2, 3, 4);
	lt_tensor *grad = TENSOR(LT_F32, LT_SHAPE(1, 1, 2, 2), 1, 0, 0, 10);

	assert_values(lt_conv2d(x, weight, TENSOR(LT_F32, LT_SHAPE(1), 100), NULL), 137, 147, 167,
		      177);
	assert_values(
		lt_conv2d(x, weight, LT_NONE, LT_CONV(.stride = { 2, 2 }, .padding = { 1, 1 })), 4,
		18, 36, 77);
	assert_values(lt_conv2d(x, weight, LT_NONE, LT_CONV(.dilation = { 2, 2 })), 64);
	assert_values(lt_conv2d_input_grad(grad, weight, lt_shape_of(x), NULL), 1, 2, 0, 3, 14, 20,
		      0, 30, 40);
	assert_values(lt_conv2d_weight_grad(grad, x, lt_shape_of(weight), NULL), 51, 62, 84, 95);
}

TEST(random_windows_match_the_reference)
{
	for (int i = 0; i < 150; i++)
		check_random_window(1, PICK(1, 2, 3, 5, 9), PICK(1, 2, 7, 8, 17));
}

TEST(groups_match_the_reference)
{
	for (int i = 0; i < 50; i++)
		check_random_window(random_int(2, 4), PICK(1, 2, 5), PICK(1, 2, 9));
}

TEST(depthwise_matches_the_reference)
{
	for (int i = 0; i < 50; i++)
		check_random_window(random_int(2, 52), 1, 1);
}

TEST(large_layers_match_the_reference)
{
	const lt_conv_options *same = LT_CONV(.padding = { 1, 1 }, .groups = 1);

	for (lt_dtype dtype = LT_F32; dtype <= LT_F64; dtype++) {
		check_passes(LT_SHAPE(5, 1, 27, 29), LT_SHAPE(17, 1, 3, 3), same, dtype);
		check_passes(LT_SHAPE(1, 128, 4, 4), LT_SHAPE(50, 128, 3, 3), same, dtype);
		check_passes(LT_SHAPE(2, 100, 5, 5), LT_SHAPE(130, 100, 1, 1), LT_CONV(.groups = 1),
			     dtype);
		check_passes(LT_SHAPE(1, 3, 24, 21), LT_SHAPE(20, 3, 7, 7),
			     LT_CONV(.stride = { 2, 2 }, .padding = { 3, 3 }, .groups = 1), dtype);
		check_passes(LT_SHAPE(2, 27, 30, 28), LT_SHAPE(27, 1, 3, 3),
			     LT_CONV(.padding = { 1, 1 }, .groups = 27), dtype);
		check_passes(LT_SHAPE(1, 700, 4, 4), LT_SHAPE(700, 1, 3, 3),
			     LT_CONV(.padding = { 1, 1 }, .groups = 700), dtype);
		check_passes(LT_SHAPE(2, 6, 30, 30), LT_SHAPE(4, 3, 3, 3), LT_CONV(.groups = 2),
			     dtype);
	}
}

/* 3x3 filters over this many channels take Winograd's method on every instruction set. */
enum { MANY_CHANNELS = 29 };

TEST(winograd_layers_match_the_reference)
{
	for (int i = 0; i < 4; i++) {
		int64_t in = MANY_CHANNELS + random_int(0, 3), out = PICK(MANY_CHANNELS, 32, 61);

		check_passes(LT_SHAPE(random_int(1, 2), in, PICK(9, 10), PICK(9, 10, 13)),
			     LT_SHAPE(out, in, 3, 3),
			     LT_CONV(.padding = { PICK(0, 1, 1), PICK(0, 1, 3) }, .groups = 1),
			     i ? LT_F32 : LT_F16);
	}
	/* The weight's gradient is summed in two parts. */
	check_passes(LT_SHAPE(2, 17, 29, 27), LT_SHAPE(30, 17, 3, 3),
		     LT_CONV(.padding = { 1, 1 }, .groups = 1), LT_F32);
	/* Each phase of the input's gradient is 3x3. */
	check_passes(LT_SHAPE(1, 32, 16, 16), LT_SHAPE(32, 32, 6, 6),
		     LT_CONV(.stride = { 2, 2 }, .padding = { 2, 2 }, .groups = 1), LT_F32);
}

static lt_tensor *small_integers(lt_shape shape)
{
	return lt_round(lt_mul(random_tensor(shape, LT_F32), lt_float(8)));
}

static void assert_passes_are_exact(const lt_tensor *x, const lt_tensor *weight,
				    const lt_tensor *grad)
{
	const lt_shape x_shape = lt_shape_of(x), weight_shape = lt_shape_of(weight);

	assert_same(lt_conv2d(x, weight, LT_NONE, NULL),
		    lt_conv2d(on_reference(x), on_reference(weight), LT_NONE, NULL));
	assert_same(lt_conv2d_weight_grad(grad, x, weight_shape, NULL),
		    lt_conv2d_weight_grad(on_reference(grad), on_reference(x), weight_shape, NULL));
	assert_same(lt_conv2d_input_grad(grad, weight, x_shape, NULL),
		    lt_conv2d_input_grad(on_reference(grad), on_reference(weight), x_shape, NULL));
}

static lt_status set_element(lt_tensor *x, int64_t position, double value)
{
	return lt_copy_(lt_select(lt_view(x, LT_SHAPE(-1)), 0, position), lt_float(value));
}

TEST(winograd_keeps_small_integers_infinities_and_nans)
{
	lt_tensor *x = small_integers(LT_SHAPE(5, MANY_CHANNELS, 10, 10));
	lt_tensor *weight = small_integers(LT_SHAPE(32, MANY_CHANNELS, 3, 3));
	lt_tensor *grad = small_integers(LT_SHAPE(5, 32, 8, 8));

	assert_passes_are_exact(x, weight, grad);
	assert_ok(set_element(x, 3055, INFINITY) || set_element(x, lt_numel(x) - 1, NAN) ||
		  set_element(grad, 2075, -INFINITY));
	assert_passes_are_exact(x, weight, grad);
	assert_ok(set_element(weight, 300, INFINITY));
	assert_same(lt_conv2d(x, weight, LT_NONE, NULL),
		    lt_conv2d(on_reference(x), on_reference(weight), LT_NONE, NULL));
}

TEST(a_nan_in_one_image_leaves_the_bits_of_the_others)
{
	lt_tensor *x = random_tensor(LT_SHAPE(2, MANY_CHANNELS, 8, 8), LT_F32);
	lt_tensor *weight = random_tensor(LT_SHAPE(32, MANY_CHANNELS, 3, 3), LT_F32);
	lt_tensor *before = lt_conv2d(x, weight, LT_NONE, NULL);

	assert_ok(set_element(x, 20, NAN));
	assert_same(lt_select(lt_conv2d(x, weight, LT_NONE, NULL), 0, 1), lt_select(before, 0, 1));
}

static lt_tensor *residual_layer(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias)
{
	return lt_relu(lt_add(lt_conv2d(x, weight, bias, LT_CONV(.padding = { 1, 1 })), x));
}

/* The blocks of tiles start and end inside rows and images, and one image is done again. */
TEST(a_captured_layer_with_frozen_filters_gives_the_eager_bits)
{
	lt_tensor *x = random_tensor(LT_SHAPE(3, 15, 13, 61), LT_F32), *y, *eager;
	lt_tensor *weight = random_tensor(LT_SHAPE(61, 61, 3, 3), LT_F32);
	lt_tensor *bias = random_tensor(LT_SHAPE(61), LT_F32);
	lt_graph *graph;

	assert_ok(set_element(x, 15000, INFINITY) || lt_freeze(weight));
	eager = residual_layer(lt_permute(x, LT_AXES(0, 3, 1, 2)), weight, bias);
	assert_ok(lt_capture_begin());
	y = lt_permute(lt_capture_input(lt_shape_of(x), LT_F32, NULL), LT_AXES(0, 3, 1, 2));
	y = lt_permute(residual_layer(y, weight, bias), LT_AXES(0, 2, 3, 1));
	/* This copy lets the layer have an epilogue, which cannot write a graph's output. */
	y = lt_clone(lt_flip(y, LT_AXES(0)));
	graph = lt_capture_end(&y, 1);
	assert_made(graph);
	for (int i = 0; i < 2; i++) {
		assert_ok(lt_graph_run(graph, &x, 1, &y, 1));
		assert_same(lt_permute(lt_flip(y, LT_AXES(0)), LT_AXES(0, 3, 1, 2)), eager);
	}
	lt_graph_free(graph);
}

TEST(a_batch_that_is_padded_in_chunks_matches_the_reference)
{
	check_passes(LT_SHAPE(9, 2, 256, 256), LT_SHAPE(1, 2, 2, 1),
		     LT_CONV(.stride = { 2, 64 }, .padding = { 1, 1 }, .groups = 1), LT_F32);
}

TEST(vast_padding_takes_no_memory)
{
	int64_t far = 1 << 28;
	lt_shape x = LT_SHAPE(1, 2, 3, 3), weight = LT_SHAPE(2, 2, 3, 3);

	check_passes(x, weight,
		     LT_CONV(.padding = { far, far }, .dilation = { far, far }, .groups = 1),
		     LT_F32);
	check_passes(x, weight,
		     LT_CONV(.stride = { far, far }, .padding = { far, far }, .groups = 1), LT_F32);
}

TEST(an_empty_batch_has_a_zero_weight_gradient)
{
	lt_tensor *x = lt_empty(LT_SHAPE(0, 2, 3, 3), LT_F32, NULL);

	assert_values(lt_conv2d_weight_grad(x, x, LT_SHAPE(2, 2, 1, 1), NULL), 0, 0, 0, 0);
	assert_values(lt_conv2d_weight_grad(x, x, LT_SHAPE(2, 1, 1, 1), LT_CONV(.groups = 2)), 0,
		      0);
}

TEST(padding_is_zeros_that_an_infinite_weight_makes_nan)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1, 1, 1, 2), 1, 2);
	lt_tensor *weight = TENSOR(LT_F32, LT_SHAPE(1, 1, 1, 3), INFINITY, 1, 1);

	assert_values(lt_conv2d(x, weight, LT_NONE, LT_CONV(.padding = { 0, 1 })), NAN, INFINITY);
}

TEST(bad_operands_are_refused)
{
	lt_tensor *x = lt_ones(LT_SHAPE(1, 4, 3, 3), LT_F32, NULL),
		  *weight = lt_ones(LT_SHAPE(2, 4, 3, 3), LT_F32, NULL);

	assert_refused(lt_conv2d(x, weight, LT_NONE, LT_CONV(.groups = 2)), LT_ERR_SHAPE,
		       "differ: ");
	assert_refused(lt_conv2d(x, weight, LT_NONE, LT_CONV(.dilation = { 2, 2 })), LT_ERR_SHAPE,
		       "a window of 5 does not fit");
	assert_refused(lt_conv2d(x, weight, lt_ones(LT_SHAPE(3), LT_F32, NULL), NULL), LT_ERR_SHAPE,
		       "bias");
	assert_refused(lt_conv2d(x, weight, LT_NONE, LT_CONV(.stride = { -1, 1 })), LT_ERR_ARGUMENT,
		       "stride");
	assert_refused(lt_conv2d(lt_cast(x, LT_I32), lt_cast(weight, LT_I32), LT_NONE, NULL),
		       LT_ERR_DTYPE, "i32");
	assert_refused(lt_conv2d_input_grad(x, weight, lt_shape_of(x), NULL), LT_ERR_SHAPE,
		       "conv2d_input_grad: `grad` is");
	assert_refused(lt_conv2d_weight_grad(x, x, lt_shape_of(weight), NULL), LT_ERR_SHAPE,
		       "conv2d_weight_grad: `grad` is");
}
