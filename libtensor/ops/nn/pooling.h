/* SPDX-License-Identifier: MIT */
/* Pooling that the tape builds on. */
#ifndef LT_OPS_NN_POOLING_H
#define LT_OPS_NN_POOLING_H

#include "lower/result.h"

/* The gradient of a batched image of that shape, from the gradient of its windows' sums. */
lt_tensor *sum_pool_grad(const char *op, const lt_tensor *grad, const lt_shape *image,
			 const struct window *window);

#endif
