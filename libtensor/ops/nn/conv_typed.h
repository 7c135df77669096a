/* SPDX-License-Identifier: MIT */
/* Making a typed command, for a convolution by a narrow weight or one of integers. */
#ifndef LT_LIBTENSOR_OPS_NN_CONV_TYPED_H
#define LT_LIBTENSOR_OPS_NN_CONV_TYPED_H

#include "ops/nn/conv.h"

/* The functions that take a layer leave their temporaries in the scope. */
struct layer {
	const char *op;
	struct convolution conv;
	struct device *device;
	/* These are the command's inputs. One that is LT_NONE stands for zeros. */
	const lt_tensor *operands[CONV_OPERANDS];
	int count;
	lt_shape shape; /* the result's */
	lt_dtype dtype; /* the result's */
};

/* These give the dtype that the command needs an operand in, and the operand in that dtype. */
lt_dtype layer_operand_dtype(const struct layer *layer, enum conv_operand operand);
lt_tensor *layer_operand(const struct layer *layer, enum conv_operand operand);

/* Starts the command, and returns false if the device cannot run it. */
bool plan_layer(const struct layer *layer, struct command *command);
lt_tensor *submit_layer(const struct layer *layer, struct command command);

#endif
