/* SPDX-License-Identifier: MIT */
/* Leaves: the tensors whose gradients a backward pass keeps. */
#ifndef LT_AUTOGRAD_LEAF_H
#define LT_AUTOGRAD_LEAF_H

#include <libtensor/extension.h>
#include <pthread.h>

#include "tape/node.h"

/* A leaf is a node without inputs, and these are its arguments. */
struct leaf {
	const struct variable *variable;
	/* The order of the leaf's axes in memory. Its gradient is laid out alike. */
	int axis_order[LT_MAX_RANK];

	/* Several threads' passes may reach a leaf at once, unless it has a hook. */
	pthread_mutex_t lock;
	/* The visits of the passes that have reached the leaf while another pass owns its node. */
	struct visit *other_visits;
	lt_tensor *grad;

	lt_grad_hook *hook;
	void *hook_context;
	bool is_all_hooked; /* The hook has been given all of `grad`. */
	/* If later passes have added to `grad`, this is the part that the hook was given. */
	lt_tensor *hooked_part;
};

/* Returns NULL if the variable is NULL, or the result of an op. */
struct leaf *as_leaf(const struct variable *variable);

/* Returns the leaf, or fails with an error that says why `x` is none. */
struct leaf *leaf_of(const char *op, const lt_tensor *x);

/* Returns the leaf's gradient, for the caller to release, or NULL if it has none. */
lt_tensor *retain_grad(struct leaf *leaf);

/*
 * Gives the leaf a pass's whole gradient, and calls its hook. It takes over `*grad`, which has the
 * leaf's shape and device. It may leave a tensor there, for add_hooked_to_leaf() to add when the
 * pass ends, so that the pass does not wait for the work that the hook has queued.
 */
lt_status complete_leaf(struct leaf *leaf, lt_tensor **grad);
lt_status add_hooked_to_leaf(struct leaf *leaf, const lt_tensor *grad);

#endif
