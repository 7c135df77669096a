/* SPDX-License-Identifier: MIT */
/* The gradients that rules.c lists, but that have files of their own. */
#ifndef LT_AUTOGRAD_RULES_H
#define LT_AUTOGRAD_RULES_H

#include "tape/node.h"

typedef lt_tensor *gradient_function(const struct node *node, int input, const lt_tensor *grad);

/* rules_index.c */
gradient_function slice_gradient, join_gradient, put_gradient, scatter_gradient,
	scatter_add_gradient;
lt_status add_slice_gradient(const struct node *node, const lt_tensor *grad, const lt_tensor *sum);

/* rules_fold.c */
gradient_function variance_gradient, logsumexp_gradient, cumsum_gradient, cumprod_gradient,
	dot_gradient;

#endif
