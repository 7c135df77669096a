/* SPDX-License-Identifier: MIT */
/* The tape: a node for each recorded result, pointing at its inputs' nodes. */
#ifndef LT_TAPE_NODE_H
#define LT_TAPE_NODE_H

#include <libtensor/extension.h>
#include <pthread.h>

#include "tape/record.h"

/* A node may save each input, and its result. */
#define SAVED_RESULT MAX_ARITY
#define SAVED_COUNT (MAX_ARITY + 1)

/* What one backward pass knows of one node. */
struct visit {
	struct node *node;
	const struct pass *pass;
	/* The sum so far. A half type's may be in f32, so that it is rounded only once. */
	lt_tensor *grad;
	int64_t awaited; /* how many gradients are still to come */
	struct visit *next, *next_ready, *next_of_leaf;
};

struct node {
	struct history history;
	const char *op;
	enum rule rule;
	union step_arguments arguments;
	struct node *inputs[MAX_ARITY]; /* NULL where no gradient is wanted */

	/* Of the result, and so of its gradient. */
	lt_shape shape;
	lt_dtype dtype;
	struct device *device;

	lt_tensor *saved[SAVED_COUNT];
	struct storage *saved_from[SAVED_COUNT]; /* where each value lay, even if it was copied */
	uint64_t saved_writes[SAVED_COUNT];	 /* that storage's count at the time */
	bool saved_freed;
	bool shares_leaf_storage;
	bool is_write; /* the result is the target of an op in place */

	/* Only a leaf has these. It may get gradients from several threads, hence the lock. */
	lt_tensor *grad;
	pthread_mutex_t grad_lock;
	int axis_order[LT_MAX_RANK]; /* of a leaf's memory, which its gradient follows */
	lt_grad_hook *hook;
	void *hook_context;
	/* A hook has been given all of `grad`; or, before later passes added to it, this part. */
	bool is_all_hooked;
	lt_tensor *hooked_part;

	/* The pass that owns `visit`. Only a leaf without a hook admits others at the same time. */
	struct pass *_Atomic pass;
	struct visit visit, *other_visits;

	struct node *next; /* in the list of nodes that are being destroyed */
};

static inline struct node *node_of(const lt_tensor *x)
{
	return (struct node *)tensor_of(x)->history;
}

struct gradient_rule {
	/* It runs in a scope, and may give the gradient of a broadcast or converted input. */
	lt_tensor *(*gradient)(const struct node *node, int input, const lt_tensor *grad);
	/* For each input's gradient, the values that it needs: bit n is saved[n]. */
	uint8_t needs[MAX_ARITY];
	/* The op only moves elements, so a half type's gradient may pass through it in f32. */
	bool only_moves;
	/*
	 * Optional, for a view: turns a view of the input's gradient into one of the result's. It
	 * returns false if no strides can say that.
	 */
	bool (*take_view)(const struct node *node, struct view *view);
	/* Optional: adds the only input's gradient to `sum`, at less cost than making it. */
	lt_status (*add_gradient)(const struct node *node, const lt_tensor *grad,
				  const lt_tensor *sum);
};

extern const struct gradient_rule gradient_rules[RULE_COUNT];

/* The elementwise rule's needs come from the op table; -1 if that input has no gradient. */
int elementwise_needs(enum opcode opcode, int input);
lt_tensor *elementwise_gradient(const struct node *node, int input, const lt_tensor *grad);
lt_tensor *norm_gradient(const struct node *node, int input, const lt_tensor *grad);

/* Gives a tensor without history a node that has no inputs yet. */
struct node *attach_node(lt_tensor *result, const struct step *step);

lt_status save_value(struct node *node, int slot, const lt_tensor *x);
void free_saved(struct node *node);

/* Fails if a write has left the tensor's history, or its lack of one, behind. */
lt_status check_history(const char *op, const lt_tensor *x);

/* Whether a gradient may be written in place, since nothing else can see it. */
bool is_private(const lt_tensor *grad);

/* The leaf's node, or an error that says why `x` is no leaf. */
struct node *leaf_of(const char *op, const lt_tensor *x);

/* The leaf's gradient, for the caller to release; NULL if it has none. */
lt_tensor *retain_grad(struct node *leaf);

/*
 * Gives the leaf a pass's whole gradient, and calls its hook. It takes over `*grad`, which has the
 * leaf's shape and device. It may leave a tensor there, for add_hooked_to_leaf() to add when the
 * pass ends, so that the pass does not wait for the work that the hook has queued.
 */
lt_status complete_leaf(struct node *leaf, lt_tensor **grad);
lt_status add_hooked_to_leaf(struct node *leaf, const lt_tensor *grad);

#endif
