/* SPDX-License-Identifier: MIT */
/* What the tests of convolutions of any rank share. */
#ifndef LT_TESTS_CONVOLUTIONS_H
#define LT_TESTS_CONVOLUTIONS_H

#include "sums.h"

typedef lt_tensor *convolution(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
			       const lt_conv_nd_options *options);

struct layer {
	convolution *run; /* lt_conv_nd() or lt_conv_transpose_nd() */
	lt_shape x, weight;
	lt_conv_nd_options options;
};

static inline lt_tensor *random_image(lt_shape shape, lt_dtype dtype)
{
	return random_int(0, 2) ? random_operand(shape, dtype) :
				  channels_last(random_tensor(shape, dtype));
}

/* Returns the result, and replaces each operand with the gradient that `grad` gives it. */
static inline lt_tensor *run_both_ways(const struct layer *layer, lt_tensor **operands,
				       const lt_tensor *grad)
{
	lt_tensor *y;

	for (int i = 0; i < 3; i++)
		operands[i] = as_leaf(lt_detach(operands[i]));
	y = layer->run(operands[0], operands[1], operands[2], &layer->options);
	assert_ok(lt_backward_from(y, grad, NULL));
	for (int i = 0; i < 3; i++)
		operands[i] = lt_grad(operands[i]);
	return y;
}

/* Compares the result and all three gradients with the reference device's. */
static inline void check_layer(const struct layer *layer, lt_dtype dtype)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *ours[3] = { random_image(layer->x, dtype), random_image(layer->weight, dtype) };
	lt_tensor *y = layer->run(ours[0], ours[1], LT_NONE, &layer->options), *grad, *theirs[3];
	int64_t channels = layer->x.dims[1], out, pixels;

	assert_made(y);
	out = lt_dim(y, 1);
	pixels = lt_numel(y) / out;
	grad = random_image(lt_shape_of(y), dtype);
	ours[2] = random_operand(LT_SHAPE(out), dtype);
	for (int i = 0; i < 3; i++)
		theirs[i] = on_reference(ours[i]);
	y = run_both_ways(layer, ours, grad);
	assert_sums_close(y, run_both_ways(layer, theirs, on_reference(grad)),
			  lt_numel(ours[1]) / out);
	assert_sums_close(ours[0], theirs[0], lt_numel(ours[1]) / channels);
	assert_sums_close(ours[1], theirs[1],
			  layer->run == lt_conv_nd ? pixels : lt_numel(ours[0]) / channels);
	assert_sums_close(ours[2], theirs[2], pixels);
	lt_scope_close(scope);
}

/* `in` and `out` count one group's channels. The last side has about `length` windows at most. */
static inline struct layer random_layer(convolution *run, int rank, int64_t groups, int64_t in,
					int64_t out, int64_t length)
{
	bool transposed = run == lt_conv_transpose_nd;
	struct layer layer = { run, LT_SHAPE(random_int(1, 2), groups * in),
			       transposed ? LT_SHAPE(groups * in, out) : LT_SHAPE(groups * out, in),
			       *LT_CONV_ND(.groups = groups) };
	lt_conv_nd_options *options = &layer.options;

	layer.x.ndim = layer.weight.ndim = 2 + rank;
	for (int i = 0; i < rank; i++) {
		int64_t taps = random_int(1, rank == 1 ? 12 : 7 - rank - (i + 1 < rank));
		int64_t windows = random_int(1, i + 1 < rank ? 3 : length), covered;

		options->stride[i] = PICK(1, 1, 1, 2, 2, 3, 5);
		options->dilation[i] = PICK(1, 1, 1, 2, 3, 4);
		covered =
			(windows - 1) * options->stride[i] + (taps - 1) * options->dilation[i] + 1;
		options->padding_before[i] = random_int(0, 1) * random_int(0, (covered - 1) / 2);
		options->padding_after[i] = random_int(0, 1) * random_int(0, (covered - 1) / 2);
		layer.weight.dims[2 + i] = taps;
		layer.x.dims[2 + i] = transposed ? windows :
						   covered - options->padding_before[i] -
							   options->padding_after[i] +
							   random_int(0, options->stride[i] - 1);
		options->output_padding[i] = transposed ? PICK(0, 0, 1, 3) : 0;
	}
	return layer;
}

#endif
