/* SPDX-License-Identifier: MIT */
/* Convolutions of 8-bit integers, and those whose weights are quantized or narrow. */
#include <string.h>

#include "convolutions.h"
#include "encodings.h"

static bool is_on_cpu(void)
{
	return !strncmp(tested_device(), "cpu", 3);
}

/* Other devices compose the same ops as the reference does, so one round of each rank serves. */
static int integer_rounds(void)
{
	return is_on_cpu() ? 18 : 3;
}

static lt_dtype random_byte_dtype(void)
{
	return random_int(0, 1) ? LT_I8 : LT_U8;
}

/* The parameter is left out, is 0-d, or has an element for each of `count` channels. */
static lt_tensor *random_parameter(int64_t count, lt_dtype dtype)
{
	if (!random_int(0, 2))
		return LT_NONE;
	return count && random_int(0, 1) ? random_operand(LT_SHAPE(count), dtype) :
					   random_tensor(LT_SHAPE_0D, dtype);
}

static void check_packed(struct layer layer)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *x = random_image(layer.x, LT_F32), *weight = random_image(layer.weight, LT_F32);
	lt_tensor *packed = lt_pack(weight), *bias = LT_NONE, *y;

	assert_same(lt_dequantize(packed), weight);
	y = layer.run(x, packed, LT_NONE, &layer.options);
	assert_made(y);
	if (random_int(0, 1)) {
		bias = random_operand(LT_SHAPE(lt_dim(y, 1)), LT_F32);
		y = layer.run(x, lt_clone(packed), bias, &layer.options);
	}
	assert_sums_close(y,
			  layer.run(on_reference(x), on_reference(packed), on_reference(bias),
				    &layer.options),
			  lt_numel(weight) / lt_dim(y, 1));
	lt_scope_close(scope);
}

TEST(a_packed_weight_serves_every_method)
{
	const lt_conv_nd_options *same =
		LT_CONV_ND(.padding_before = { 1, 1 }, .padding_after = { 1, 1 });

	FOR_ROUNDS(round, integer_rounds())
		check_packed(random_layer(round % 6 == 5 ? lt_conv_transpose_nd : lt_conv_nd,
					  1 + round % 3, PICK(1, 1, 1, 2), PICK(1, 3, 19),
					  PICK(1, 3, 16, 50, 101), 9));
	/* These take Winograd's tiles and pairs, with transforms that are kept and that are not. */
	check_packed((struct layer){ lt_conv_nd, LT_SHAPE(1, 29, 7, 9),
				     LT_SHAPE(PICK(40, 70, 97), 29, 3, 3), *same });
	check_packed((struct layer){ lt_conv_nd, LT_SHAPE(1, 16, 32, 33), LT_SHAPE(18, 16, 3, 3),
				     *same });
	check_packed((struct layer){ lt_conv_nd, LT_SHAPE(1, 45, PICK(50, 520)),
				     LT_SHAPE(59, 45, 3), *LT_CONV_ND() });
	assert_refused(lt_pack(lt_ones(LT_SHAPE(2, 3, 4), LT_F16, NULL)), LT_ERR_DTYPE,
		       "plain f32");
}

TEST(a_scale_that_is_not_finite_is_refused_or_saturates)
{
	lt_tensor *x = TENSOR(LT_I8, LT_SHAPE(1, 1, 2), 0, 3),
		  *weight = lt_ones(LT_SHAPE(3, 1, 1), LT_I8, NULL);
	lt_tensor *scales = TENSOR(LT_F32, LT_SHAPE(3), INFINITY, -INFINITY, NAN);

	assert_refused(lt_requantized_conv_nd(x, weight, LT_NONE, LT_NONE, LT_NONE, lt_float(NAN),
					      LT_NONE, NULL),
		       LT_ERR_ARGUMENT, "not finite");
	assert_values(lt_requantized_conv_nd(x, weight, LT_NONE, LT_NONE, LT_NONE, scales,
					     lt_int(5), NULL),
		      -128, 127, -128, -128, -128, -128);
	assert_values(lt_requantized_conv_nd(lt_expand(x, LT_SHAPE(1, 3, 2)), weight, LT_NONE,
					     LT_NONE, LT_NONE, scales, lt_int(5),
					     LT_CONV_ND(.groups = 3)),
		      -128, 127, -128, -128, -128, -128);
}

TEST(a_packed_weight_keeps_no_second_copy)
{
	lt_tensor *x = random_tensor(LT_SHAPE(1, 64, 4, 4), LT_F32);
	lt_tensor *packed = lt_pack(random_tensor(LT_SHAPE(100, 64, 1, 1), LT_F32));
	uint64_t before = stats_of(tested_device()).used_bytes;
	lt_scope scope = lt_scope_open();

	assert_ok(lt_synchronize(lt_conv_nd(x, packed, LT_NONE, NULL)));
	lt_scope_close(scope);
	assert_true(!is_on_cpu() || stats_of(tested_device()).used_bytes == before);
}

TEST(a_packed_weight_of_bytes_keeps_only_its_sums)
{
	lt_tensor *x = random_tensor(LT_SHAPE(1, 256, 4), LT_U8);
	lt_tensor *packed = lt_pack(random_tensor(LT_SHAPE(64, 256, 3), LT_I8));
	uint64_t before = stats_of(tested_device()).used_bytes;
	lt_scope scope = lt_scope_open();

	assert_ok(lt_synchronize(lt_integer_conv_nd(x, packed, LT_NONE, LT_NONE, LT_NONE, NULL)));
	lt_scope_close(scope);
	assert_true(!is_on_cpu() || stats_of(tested_device()).used_bytes < before + 4096);
	assert_refused(lt_integer_conv_nd(x,
					  lt_encode(lt_ones(LT_SHAPE(64, 256, 3), LT_F32, NULL),
						    "affine_i8", NULL),
					  LT_NONE, LT_NONE, LT_NONE, NULL),
		       LT_ERR_DTYPE, "affine_i8");
}

/* Compares the sums and their requantized bytes with those of the reference device. */
static void check_integers(struct layer layer)
{
	int64_t out = layer.weight.dims[0];
	lt_tensor *x = random_image(layer.x, random_byte_dtype());
	lt_tensor *weight = random_image(layer.weight, random_byte_dtype());
	lt_tensor *bias = random_int(0, 2) ? random_operand(LT_SHAPE(out), LT_I32) : LT_NONE;
	lt_tensor *x_zero = random_parameter(0, lt_dtype_of(x));
	lt_tensor *weight_zero = random_parameter(out, lt_dtype_of(weight));
	lt_tensor *zero = random_parameter(0, random_byte_dtype());
	lt_tensor *scale = random_tensor(random_int(0, 1) ? LT_SHAPE(out) : LT_SHAPE_0D, LT_F32);
	lt_tensor *packed = lt_pack(weight), *sums;

	if (random_int(0, 1))
		weight = frozen(weight);
	sums = lt_integer_conv_nd(on_reference(x), on_reference(weight), on_reference(bias),
				  on_reference(x_zero), on_reference(weight_zero), &layer.options);
	assert_same(lt_integer_conv_nd(x, weight, bias, x_zero, weight_zero, &layer.options), sums);
	assert_same(lt_integer_conv_nd(x, packed, bias, x_zero, weight_zero, &layer.options), sums);
	assert_same(lt_quantized_values(packed), weight);
	/* With these, some of the results saturate and most do not. */
	scale = lt_mul(scale, lt_float(0x1p-7 / sqrt((double)lt_numel(weight) / (double)out)));
	bias = bias == LT_NONE ? bias : lt_right_shift(bias, lt_int(18));
	assert_same(lt_requantized_conv_nd(x, random_int(0, 1) ? weight : packed, bias, x_zero,
					   weight_zero, scale, zero, &layer.options),
		    lt_requantized_conv_nd(on_reference(x), on_reference(weight),
					   on_reference(bias), on_reference(x_zero),
					   on_reference(weight_zero), on_reference(scale),
					   on_reference(zero), &layer.options));
}

TEST(integer_layers_are_exact)
{
	FOR_ROUNDS(round, integer_rounds())
		check_integers(random_layer(lt_conv_nd, 1 + round % 3, PICK(1, 1, 2, 3),
					    PICK(1, 3, 8, 17), PICK(1, 5, 19), 5));
	check_integers((struct layer){ lt_conv_nd, LT_SHAPE(1, 67, 2, 3), LT_SHAPE(35, 67, 3, 3),
				       *LT_CONV_ND(.padding_before = { 1, 1 }) });
	check_integers((struct layer){ lt_conv_nd, LT_SHAPE(2, 70, 3, 2), LT_SHAPE(33, 70, 1, 1),
				       *LT_CONV_ND() });
	/* These have tiles of every size, and runs of whole words. */
	FOR_ROUNDS(round, 4)
		check_integers((struct layer){ lt_conv_nd, LT_SHAPE(1, 4, 11 + round),
					       LT_SHAPE(115, 4, 2),
					       *LT_CONV_ND(.dilation = { 1 + round % 2 }) });
}

TEST(depthwise_integer_layers_are_exact)
{
	FOR_ROUNDS(round, integer_rounds())
		check_integers(random_layer(lt_conv_nd, 1 + round % 3, PICK(2, 7, 16, 37), 1,
					    PICK(1, 1, 2), round % 3 ? 9 : 40));
}

TEST(an_integer_image_of_many_blocks_is_exact)
{
	FOR_ROUNDS(round, 2)
		check_integers((struct layer){
			lt_conv_nd, LT_SHAPE(2, 2, 45, 41), LT_SHAPE(2, 2 - round, 2, 2),
			*LT_CONV_ND(.padding_after = { 1, 1 }, .groups = 1 + round) });
}

TEST(the_padding_stands_for_the_zero_point)
{
	lt_tensor *x = TENSOR(LT_U8, LT_SHAPE(1, 1, 3), 2, 3, 255);
	lt_tensor *weight = TENSOR(LT_I8, LT_SHAPE(1, 1, 2), -128, 127);
	const lt_conv_nd_options *options =
		LT_CONV_ND(.padding_before = { 1 }, .padding_after = { 1 });

	assert_values(lt_integer_conv_nd(x, weight, LT_NONE, lt_int(1), LT_NONE, options), 127, 126,
		      32002, -32512);
	assert_values(lt_integer_conv_nd(x, weight, LT_NONE, lt_int(1), lt_int(127), options), 0,
		      -255, -510, -64770);
}

TEST(integer_sums_wrap)
{
	FOR_ROUNDS(round, 2) {
		int64_t groups = 1 + round;
		lt_shape shape = LT_SHAPE(groups, 1, 70000);
		lt_tensor *x = lt_cast(lt_expand(TENSOR(LT_U8, LT_SHAPE(1), 255), shape), LT_U8);
		lt_tensor *weight = lt_expand(TENSOR(LT_I8, LT_SHAPE(1), -128), shape);
		lt_tensor *sums =
			lt_integer_conv_nd(lt_transpose(x, 0, 1), weight, LT_NONE, LT_NONE, LT_NONE,
					   LT_CONV_ND(.groups = groups));

		assert_values(lt_select(sums, 1, round), 2010167296);
	}
}

TEST(requantizing_rounds_ties_to_even_and_saturates)
{
	lt_tensor *x = TENSOR(LT_I8, LT_SHAPE(1, 1, 6), 1, 3, -1, -3, 127, -128);
	lt_tensor *weight = TENSOR(LT_I8, LT_SHAPE(1, 1, 1), 5);

	assert_values(lt_requantized_conv_nd(x, weight, LT_NONE, LT_NONE, LT_NONE, lt_float(0.5),
					     lt_int(1), NULL),
		      3, 9, -1, -7, 127, -128);
	assert_values(lt_requantized_conv_nd(x, weight, LT_NONE, LT_NONE, LT_NONE, lt_float(0.5),
					     TENSOR(LT_U8, LT_SHAPE_0D, 7), NULL),
		      9, 15, 5, 0, 255, 0);
}

TEST(an_integer_layer_without_channels_gives_its_bias)
{
	assert_values(lt_integer_conv_nd(lt_zeros(LT_SHAPE(1, 0, 2), LT_U8, NULL),
					 lt_zeros(LT_SHAPE(1, 0, 1), LT_I8, NULL),
					 TENSOR(LT_I32, LT_SHAPE(1), 7), lt_int(3), LT_NONE, NULL),
		      7, 7);
}

TEST(integer_layers_name_a_bad_parameter)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(1, 2, 4), LT_U8, NULL), *none = LT_NONE;
	lt_tensor *weight = lt_zeros(LT_SHAPE(3, 2, 2), LT_I8, NULL);
	lt_tensor *two = lt_zeros(LT_SHAPE(2), LT_I8, NULL);

	assert_refused(lt_integer_conv_nd(lt_cast(x, LT_F32), weight, none, none, none, NULL),
		       LT_ERR_DTYPE, "`x` is f32");
	assert_refused(lt_integer_conv_nd(x, weight, lt_zeros(LT_SHAPE(3), LT_I64, NULL), none,
					  none, NULL),
		       LT_ERR_DTYPE, "`bias` is i64, not i32");
	assert_refused(lt_integer_conv_nd(x, weight, none, lt_select(two, 0, 0), none, NULL),
		       LT_ERR_DTYPE, "`x_zero_point` is i8, not u8");
	assert_refused(lt_integer_conv_nd(x, weight, none, lt_float(1), none, NULL), LT_ERR_DTYPE,
		       "`x_zero_point`");
	assert_refused(lt_integer_conv_nd(x, weight, none, lt_int(256), none, NULL), LT_ERR_DTYPE,
		       "256 does not fit u8");
	assert_refused(lt_integer_conv_nd(x, weight, none, none, two, NULL), LT_ERR_SHAPE,
		       "`weight_zero_point` is [2], not 0-d or [3]");
	assert_refused(lt_requantized_conv_nd(x, weight, none, none, none, lt_float(1),
					      lt_zeros(LT_SHAPE_0D, LT_I32, NULL), NULL),
		       LT_ERR_DTYPE, "`zero_point` is i32, not i8 or u8");
}

static lt_tensor *widened(const lt_tensor *x)
{
	return x == LT_NONE ? LT_NONE : lt_cast(lt_to_device(x, "cpu"), LT_F64);
}

/* `numbers` are what the weight stands for. */
static void check_floats(const struct layer *layer, const lt_tensor *weight,
			 const lt_tensor *numbers, lt_dtype dtype)
{
	bool is_transposed = layer->run == lt_conv_transpose_nd;
	int64_t out = lt_dim(weight, is_transposed) * (is_transposed ? layer->options.groups : 1);
	lt_tensor *x = random_image(layer->x, dtype);
	lt_tensor *bias = random_int(0, 1) ? random_operand(LT_SHAPE(out), dtype) : LT_NONE;

	assert_sums_close(
		layer->run(x, weight, bias, &layer->options),
		lt_cast(layer->run(widened(x), widened(numbers), widened(bias), &layer->options),
			dtype),
		lt_numel(weight) / out);
}

TEST(a_weight_of_any_encoding_gives_the_layer_of_its_numbers)
{
	skip_on_lavapipe();
	FOR_EACH_ENCODING(encoding)
	{
		int64_t taps = encoding->elements ?: 5;
		struct layer layer = { random_int(0, 1) ? lt_conv_nd : lt_conv_transpose_nd,
				       LT_SHAPE(2, 4, taps + 3), LT_SHAPE(4, 2, taps),
				       *LT_CONV_ND(.groups = 2) };
		lt_tensor *weight =
			lt_encode(random_tensor(layer.weight, LT_F32), encoding->name, NULL);

		check_floats(&layer, weight, lt_dequantize(weight), PICK(LT_F32, LT_F32, LT_BF16));
	}
}

TEST(gradients_pass_a_quantized_weight)
{
	lt_tensor *weight = lt_quantize(TENSOR(LT_F32, LT_SHAPE(1, 1, 2), 1.5, -2), lt_float(0.5),
					lt_int(3), 0);
	lt_tensor *x = as_leaf(lt_ones(LT_SHAPE(1, 1, 3), LT_F32, NULL));

	assert_ok(lt_backward(lt_sum(lt_conv_nd(x, weight, LT_NONE, NULL), LT_ALL_AXES, false)));
	assert_values(lt_grad(x), 1.5, -0.5, -2);
}

/* Each has just too many weights to be widened. Some phases of the third have no taps. */
static struct layer large_layer(int number)
{
	const struct layer layers[] = {
		{ lt_conv_nd, LT_SHAPE(2, 171, 2, 3), LT_SHAPE(173, 171, 3, 3),
		  *LT_CONV_ND(.padding_before = { 1, 1 }, .groups = 1) },
		{ lt_conv_nd, LT_SHAPE(1, 2 * 259, 9), LT_SHAPE(2 * 257, 259, 2),
		  *LT_CONV_ND(.stride = { 3 }, .dilation = { 2 }, .groups = 2) },
		{ lt_conv_transpose_nd, LT_SHAPE(1, 365, 3), LT_SHAPE(365, 361, 2),
		  *LT_CONV_ND(.stride = { 3 }, .groups = 1) },
	};

	return layers[number % ARRAY_SIZE(layers)];
}

static void skip_off_the_cpu(void)
{
	if (!is_on_cpu())
		SKIP("other devices widen the weight for each call");
}

TEST(a_large_weight_is_read_in_its_own_type)
{
	skip_off_the_cpu();
	skip_when_emulated();
	FOR_ROUNDS(round, 6) {
		struct layer layer = large_layer(round);
		lt_dtype half = round % 2 ? LT_F16 : LT_BF16;
		lt_tensor *weight = random_tensor(layer.weight, round < 3 ? half : LT_F32),
			  *numbers;
		uint64_t before;
		lt_scope scope;

		weight =
			frozen(round < 3 ? weight :
					   lt_encode(weight, round % 2 ? "affine_i8" : "affine_u8",
						     LT_ENCODING(.axis = layer.run != lt_conv_nd)));
		before = stats_of(tested_device()).used_bytes;
		scope = lt_scope_open();
		numbers = round < 3 ? weight : lt_dequantize(weight);
		check_floats(&layer, weight, numbers, LT_F32);
		check_floats(&layer, weight, numbers, half);
		lt_scope_close(scope);
		/* What the weight now keeps is its own bytes, in strips of whole rows. */
		assert_in_range(stats_of(tested_device()).used_bytes - before, lt_nbytes(weight),
				lt_nbytes(weight) * 3 / 2);
	}
}

/* The first suits Winograd's method, and the others have no kernel. Each has a short last slab. */
TEST(a_large_weight_is_widened_in_slabs)
{
	static const char *const encodings[] = { "affine_u4", "Q8_0" };

	skip_off_the_cpu();
	skip_when_emulated();
	FOR_ROUNDS(round, 3) {
		struct layer layer = { lt_conv_nd, LT_SHAPE(2, 60, 33), LT_SHAPE(140, 60, 32),
				       *LT_CONV_ND() };
		lt_tensor *weight;

		if (!round) {
			layer = large_layer(0);
			layer.x = LT_SHAPE(171, 12, 12);
			layer.options = *LT_CONV_ND();
		}
		weight = random_tensor(layer.weight, LT_F16);
		weight = round ? lt_encode(weight, encodings[round - 1], NULL) : frozen(weight);
		check_floats(&layer, weight, round ? lt_dequantize(weight) : weight,
			     round == 1 ? LT_BF16 : LT_F32);
	}
}

TEST(gradients_pass_a_large_narrow_weight)
{
	struct layer layer = large_layer(1);
	lt_tensor *weight, *x[2], *grad;

	skip_off_the_cpu();
	skip_when_emulated();
	weight = frozen(random_tensor(layer.weight, LT_BF16));
	x[0] = as_leaf(random_tensor(layer.x, LT_F32));
	x[1] = as_leaf(widened(lt_detach(x[0])));
	grad = random_tensor(LT_SHAPE(1, layer.weight.dims[0], 3), LT_F32);
	for (int i = 0; i < 2; i++)
		assert_ok(lt_backward_from(lt_conv_nd(x[i], weight, LT_NONE, &layer.options),
					   lt_cast(grad, lt_dtype_of(x[i])), NULL));
	assert_sums_close(lt_grad(x[0]), lt_cast(lt_grad(x[1]), LT_F32), layer.weight.dims[0]);
}

/* The copy lets the layer have an epilogue, which cannot write a graph's output. */
static lt_tensor *with_epilogue(const lt_tensor *x, const lt_tensor *zero, const lt_tensor *weight,
				int64_t groups)
{
	const lt_conv_nd_options *options = LT_CONV_ND(.padding_before = { 1 }, .groups = groups);
	lt_tensor *y = lt_integer_conv_nd(x, weight, LT_NONE, zero, LT_NONE, options);

	return lt_clone(lt_flip(lt_add(y, lt_int(3)), LT_AXES(1)));
}

TEST(a_graph_takes_a_zero_point_as_an_input)
{
	FOR_ROUNDS(round, 3) {
		int64_t groups = round == 2 ? 8 : 1 + round;
		lt_tensor *weight = frozen(random_tensor(LT_SHAPE(8, 8 / groups, 3), LT_I8));
		lt_tensor *inputs[] = { random_tensor(LT_SHAPE(2, 8, 700), LT_U8),
					random_tensor(LT_SHAPE_0D, LT_U8) };
		lt_tensor *x, *y;
		lt_graph *graph;

		assert_ok(lt_capture_begin());
		x = lt_capture_input(lt_shape_of(inputs[0]), LT_U8, NULL);
		y = with_epilogue(x, lt_capture_input(LT_SHAPE_0D, LT_U8, NULL), weight, groups);
		graph = lt_capture_end(&y, 1);
		assert_made(graph);
		assert_ok(lt_graph_run(graph, inputs, 2, &y, 1));
		assert_same(y, with_epilogue(inputs[0], inputs[1], weight, groups));
		lt_graph_free(graph);
	}
}

TEST(an_image_has_the_same_bits_in_any_batch)
{
	skip_off_the_cpu();
	skip_when_emulated();
	FOR_ROUNDS(round, 4) {
		struct layer layer = large_layer(0);
		lt_tensor *weight, *x;

		layer.x.dims[0] = 9;
		layer.weight.dims[0] = round < 2 ? 20 : layer.weight.dims[0];
		weight = random_tensor(layer.weight, LT_BF16);
		weight = round % 2 ? lt_encode(weight, "affine_i8", NULL) : frozen(weight);
		x = random_tensor(layer.x, LT_F32);
		assert_same(lt_slice(lt_conv_nd(x, weight, LT_NONE, &layer.options), 0, 4, 5, 1),
			    lt_conv_nd(lt_slice(x, 0, 4, 5, 1), weight, LT_NONE, &layer.options));
	}
}
