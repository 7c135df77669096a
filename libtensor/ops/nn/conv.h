/* SPDX-License-Identifier: MIT */
/* What the convolutions of floats, of quantized weights and of integers share. */
#ifndef LT_LIBTENSOR_OPS_NN_CONV_H
#define LT_LIBTENSOR_OPS_NN_CONV_H

#include <libtensor/nn.h>

#include "command/conv.h"
#include "ops/nn/window.h"

/* One pass, apart from its operands. A transposed convolution is the input's gradient. */
struct convolution {
	enum conv_pass pass;
	struct windows windows;
	int64_t groups;
	bool has_fixed_order; /* as in the command */
};

/* A public function's arguments, apart from the tensors' values. */
struct conv_call {
	const char *op;
	const struct conv_names *names;
	const lt_shape *x, *weight;
	lt_conv_nd_options options;
	bool is_2d, is_transposed;
};

static inline int64_t channels_of(const lt_shape *image, const struct convolution *conv)
{
	return image->dims[channel_axis(image, conv->windows.rank)];
}

/* Checks a call whose name and options are set, and fills in `conv` and the result's shape. */
lt_status check_layer_shapes(struct conv_call *call, const lt_tensor *x, const lt_tensor *weight,
			     const lt_tensor *bias, struct convolution *conv, lt_shape *result);

/* Returns the command without its operands. */
struct command conv_command(const char *op, const struct convolution *conv);

/* Makes the command a typed one and returns true, if the device runs that on these operands. */
bool takes_typed_filters(const struct device *device, struct command *command,
			 const struct view *image, const struct view *filters);

/* These take operands whose shapes have been checked. `shape` is the result's. */
lt_tensor *plain_conv(const char *op, const struct convolution *conv, const lt_tensor *x,
		      const lt_tensor *weight, const lt_tensor *bias, const lt_shape *shape);
/* This is for a weight that is quantized or packed, or frozen and of a half type. */
lt_tensor *narrow_conv(const char *op, const struct convolution *conv, const lt_tensor *x,
		       const lt_tensor *weight, const lt_tensor *bias, const lt_shape *shape);

#endif
