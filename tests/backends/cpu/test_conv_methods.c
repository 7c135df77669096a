/* SPDX-License-Identifier: MIT */
/* The CPU's depthwise kernels, Winograd's methods, and the method for few outputs. */
#include <math.h>
#include <string.h>

#include "convolutions.h"

/* With frozen filters over this many channels, F(2, 3) is chosen on every instruction set. */
enum { MANY_CHANNELS = 45 };

static lt_tensor *frozen(lt_tensor *x)
{
	assert_ok(lt_freeze(x));
	return x;
}

static lt_tensor *run_layer(const struct layer *layer, const lt_tensor *x, const lt_tensor *weight,
			    const lt_tensor *bias)
{
	return layer->run(x, weight, bias, &layer->options);
}

static int64_t outputs_of(const struct layer *layer)
{
	return layer->run == lt_conv_nd ? layer->weight.dims[0] :
					  layer->weight.dims[1] * layer->options.groups;
}

TEST(depthwise_layers_match_the_reference)
{
	for (int i = 0; i < 90; i++) {
		struct layer layer = random_layer(i % 5 ? lt_conv_nd : lt_conv_transpose_nd,
						  (int)PICK(1, 1, 2, 2, 3), random_int(2, 35), 1, 1,
						  i % 2 ? 40 : 10);

		check_layer(&layer, i % 4 ? LT_F32 : LT_F64);
	}
}

/* The images have enough lines to be taken in bands, of which the last is lower. */
static struct layer tall_depthwise_layer(convolution *run, int64_t channels)
{
	struct layer layer = random_layer(run, 2, channels, 1, 1, 30);

	layer.x.dims[0] = 2;
	layer.x.dims[2] = run == lt_conv_nd ? 53 : 27;
	layer.weight.dims[2] = random_int(3, 4);
	layer.options.stride[0] = PICK(1, 1, 2);
	layer.options.dilation[0] = 1;
	layer.options.padding_before[0] = layer.options.padding_after[0] = 1;
	return layer;
}

TEST(bands_of_depthwise_lines_match_the_reference)
{
	for (int i = 0; i < 10; i++) {
		struct layer layer =
			tall_depthwise_layer(i % 5 ? lt_conv_nd : lt_conv_transpose_nd, 5);

		check_layer(&layer, LT_F32);
	}
}

TEST(an_empty_batch_gives_depthwise_filters_no_gradient)
{
	assert_same(lt_conv2d_weight_grad(lt_ones(LT_SHAPE(0, 2, 3, 3), LT_F32, NULL),
					  lt_ones(LT_SHAPE(0, 2, 5, 5), LT_F32, NULL),
					  LT_SHAPE(2, 1, 3, 3), LT_CONV(.groups = 2)),
		    lt_zeros(LT_SHAPE(2, 1, 3, 3), LT_F32, NULL));
}

TEST(channel_multipliers_match_the_reference)
{
	for (int i = 0; i < 24; i++) {
		struct layer layer =
			random_layer(i % 3 ? lt_conv_nd : lt_conv_transpose_nd, 1 + i % 2,
				     random_int(5, 11), 1, random_int(2, 4), 12);

		check_layer(&layer, i % 5 ? LT_F32 : LT_F64);
	}
}

TEST(groups_narrower_than_a_vector_match_the_reference)
{
	for (int i = 0; i < 18; i++) {
		int64_t channels = 2 << i % 3;
		struct layer layer = random_layer(i % 4 ? lt_conv_nd : lt_conv_transpose_nd,
						  1 + i % 2, random_int(2, 40 / channels), channels,
						  channels, i % 2 ? 5 : 30);

		check_layer(&layer, LT_F32);
	}
}

TEST(long_rows_of_few_channels_match_the_reference)
{
	for (int i = 0; i < 40; i++) {
		struct layer layer =
			random_layer(i % 3 ? lt_conv_nd : lt_conv_transpose_nd, 1 + i % 2,
				     random_int(1, 4), 1, 1, i % 4 ? 200 : 900);

		check_layer(&layer, i % 5 ? LT_F32 : LT_F64);
	}
}

TEST(pixels_that_would_alias_are_copied_with_gaps)
{
	check_layer(&(struct layer){ lt_conv_nd, LT_SHAPE(2, 128, 11), LT_SHAPE(128, 1, 3),
				     *LT_CONV_ND(.groups = 128) },
		    LT_F32);
}

TEST(a_long_depthwise_filter_is_packed_and_summed_by_several_tasks)
{
	check_layer(&(struct layer){ lt_conv_nd, LT_SHAPE(1, 150, 150), LT_SHAPE(150, 1, 101),
				     *LT_CONV_ND(.padding_before = { 7 }, .groups = 150) },
		    LT_F32);
}

/* Sums of small integers are exact, so every method must give the reference's values. */
static lt_tensor *small_integers(lt_shape shape)
{
	return lt_round(lt_mul(random_tensor(shape, LT_F32), lt_float(4)));
}

static void set_random_element(lt_tensor *x, double value)
{
	assert_ok(lt_copy_(lt_select(lt_view(x, LT_SHAPE(-1)), 0, random_int(0, lt_numel(x) - 1)),
			   lt_float(value)));
}

/*
 * The tile that has the last windows also reads the last pixel through windows that do not exist.
 */
TEST(a_depthwise_tap_that_reads_no_infinity_has_a_finite_gradient)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2, 1, 4), 1, 2, 3, INFINITY, 1, 1, 1, 1);

	assert_values(lt_conv2d_weight_grad(lt_ones(LT_SHAPE(2, 1, 2), LT_F32, NULL), x,
					    LT_SHAPE(2, 1, 1, 3), LT_CONV(.groups = 2)),
		      3, 5, INFINITY, 2, 2, 2);
}

static void check_exactly(const struct layer *layer, bool with_infinity)
{
	lt_tensor *x = small_integers(layer->x), *weight = frozen(small_integers(layer->weight));
	lt_tensor *bias = random_int(0, 1) ? small_integers(LT_SHAPE(outputs_of(layer))) : LT_NONE;

	if (with_infinity)
		set_random_element(x, INFINITY);
	assert_same(run_layer(layer, random_int(0, 1) ? channels_last(x) : random_layout(x), weight,
			      bias),
		    run_layer(layer, on_reference(x), on_reference(weight), on_reference(bias)));
}

TEST(winograd_pairs_keep_small_integers_and_infinities)
{
	FOR_ROUNDS(round, 30) {
		struct layer layer = random_layer(
			round % 3 ? lt_conv_nd : lt_conv_transpose_nd, round % 5 ? 1 : 2, 1,
			MANY_CHANNELS - random_int(0, 5), MANY_CHANNELS + random_int(0, 5), 70);

		layer.x.dims[0] = 1;
		check_exactly(&layer, round % 7 == 0);
	}
}

TEST(winograd_pairs_take_volumes_and_many_channels_in_blocks)
{
	check_exactly(&(struct layer){ lt_conv_nd, LT_SHAPE(1, 32, 3, 3, 13),
				       LT_SHAPE(33, 32, 2, 2, 3),
				       *LT_CONV_ND(.padding_before = { 1, 1, 1 }) },
		      false);
	check_exactly(&(struct layer){ lt_conv_nd, LT_SHAPE(1, 261, 37), LT_SHAPE(131, 261, 3),
				       *LT_CONV_ND(.dilation = { 2 }) },
		      false);
}

TEST(few_outputs_keep_small_integers_and_infinities)
{
	FOR_ROUNDS(round, 24) {
		struct layer layer = random_layer(round % 3 ? lt_conv_nd : lt_conv_transpose_nd,
						  1 + round % 4 % 3, 1, 37, PICK(1, 1, 2, 3, 6),
						  round % 4 % 3 ? 9 : 40);

		check_exactly(&layer, round % 7 == 0);
	}
}

/* On every instruction set the last panel is at most a vector wide, in the input gradient too. */
TEST(winograd_tiles_take_a_narrow_panel)
{
	check_layer(&(struct layer){ lt_conv_nd, LT_SHAPE(3, 35, 8, 8), LT_SHAPE(35, 35, 3, 3),
				     *LT_CONV_ND(.padding_before = { 1, 1 },
						 .padding_after = { 1, 1 }) },
		    LT_F32);
}

static const struct layer volume = { lt_conv_nd,
				     { 5, { 2, 15, 5, 8, 8 } },
				     { 5, { 16, 15, 2, 3, 3 } },
				     { sizeof(lt_conv_nd_options), .padding_before = { 1, 1, 1 },
				       .padding_after = { 0, 1, 1 }, .dilation = { 2, 1, 1 },
				       .groups = 1 } };

TEST(winograd_tiles_take_volumes)
{
	struct layer strided = volume;

	check_layer(&volume, LT_F32);
	memcpy(strided.options.stride, (int64_t[]){ 2, 1, 1 }, sizeof(strided.options.stride));
	check_exactly(&strided, false);
	check_exactly(&strided, true);
}

/* A model that is causal in exact arithmetic must be so in its bits too. */
TEST(an_output_does_not_depend_on_pixels_outside_its_window)
{
	FOR_ROUNDS(round, 8) {
		int64_t taps = 2 + round, at = random_int(50, 100);
		lt_tensor *weight = frozen(random_tensor(LT_SHAPE(64, 64, taps), LT_F32));
		lt_tensor *x = random_tensor(LT_SHAPE(1, 64, 150), LT_F32);
		lt_tensor *before = lt_conv_nd(x, weight, LT_NONE, NULL), *after;

		assert_ok(lt_copy_(lt_select(x, 2, at), lt_float(1e20)));
		after = lt_conv_nd(x, weight, LT_NONE, NULL);
		assert_same(lt_slice(after, 2, 0, at - taps + 1, 1),
			    lt_slice(before, 2, 0, at - taps + 1, 1));
		assert_same(lt_slice(after, 2, at + 1, 140, 1),
			    lt_slice(before, 2, at + 1, 140, 1));
	}
}

/* Only a batch of several MiB is prefetched. */
TEST(a_large_depthwise_batch_gives_each_image_its_own_result)
{
	const lt_conv_options *options =
		LT_CONV(.stride = { 2, 2 }, .padding = { 1, 1 }, .groups = 20);
	lt_shape shape = LT_SHAPE(1, 20, 61, 59), batch = LT_SHAPE(16, 20, 61, 59);
	lt_tensor *x = channels_last(random_tensor(shape, LT_F32));
	lt_tensor *weight = random_tensor(LT_SHAPE(20, 1, 3, 3), LT_F32);
	lt_tensor *one = lt_conv2d(x, weight, LT_NONE, options);
	lt_tensor *all = lt_conv2d(lt_expand(x, batch), weight, LT_NONE, options);

	assert_same(all, lt_expand(one, lt_shape_of(all)));
	assert_same(lt_conv2d_input_grad(all, weight, batch, options),
		    lt_expand(lt_conv2d_input_grad(one, weight, shape, options), batch));
}

static lt_tensor *activated(const struct layer *layer, const lt_tensor *x, const lt_tensor *weight)
{
	lt_tensor *y = lt_mul(lt_relu(run_layer(layer, x, weight, LT_NONE)), lt_float(3));

	/* This copy lets the layer have an epilogue, which cannot write a graph's output. */
	return lt_clone(lt_flip(y, LT_AXES(1)));
}

TEST(an_epilogue_runs_once_on_every_element)
{
	FOR_ROUNDS(round, 28) {
		int rank = 1 + round % 2;
		struct layer layer =
			round >= 24 ? tall_depthwise_layer(lt_conv_nd, 50) :
			round % 3   ? random_layer(lt_conv_nd, rank, 1, MANY_CHANNELS,
						   PICK(2, 48, 150), 400) :
				      random_layer(lt_conv_nd, rank, PICK(3, 20, 500), 1, 1, 400);
		lt_tensor *x = random_tensor(layer.x, LT_F32), *y;
		lt_tensor *weight = frozen(random_tensor(layer.weight, LT_F32));
		lt_graph *graph;

		assert_ok(lt_capture_begin());
		y = activated(&layer, lt_capture_input(layer.x, LT_F32, NULL), weight);
		graph = lt_capture_end(&y, 1);
		assert_made(graph);
		assert_ok(lt_graph_run(graph, &x, 1, &y, 1));
		assert_same(y, activated(&layer, x, weight));
		lt_graph_free(graph);
	}
}
