/* SPDX-License-Identifier: MIT */
/* The tape: a node for each recorded result, pointing at its inputs' nodes. */
#ifndef LT_AUTOGRAD_TAPE_H
#define LT_AUTOGRAD_TAPE_H

#include <libtensor/extension.h>
#include <pthread.h>

#include "autograd/record.h"

/* A node may save each input, and its result. */
#define SAVED_RESULT MAX_ARITY
#define SAVED_COUNT (MAX_ARITY + 1)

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
	uint64_t saved_writes[SAVED_COUNT]; /* each storage's count at the time */
	bool saved_freed;
	bool shares_leaf_storage;
	bool is_write; /* the result is the target of an op in place */

	lt_tensor *grad; /* a leaf's for good; another's during a backward pass */

	/* A leaf may get gradients from several threads. */
	pthread_mutex_t grad_lock;
	int axis_order[LT_MAX_RANK]; /* of a leaf's memory, which its gradient follows */
	lt_grad_hook *hook;
	void *hook_context;

	/* Any other node, and a leaf with a hook, belongs to one backward pass at a time. */
	void *_Atomic pass;
	int64_t awaited; /* gradients still to come */
	struct node *next, *next_ready;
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
void free_saved(struct node *node);

/* Fails if a write has left the tensor's history, or its lack of one, behind. */
lt_status check_history(const char *op, const lt_tensor *x);

/* Whether a gradient may be written in place, since nothing else can see it. */
bool is_private(const lt_tensor *grad);

/* The leaf's node, or an error that says why `x` is no leaf. */
struct node *leaf_of(const char *op, const lt_tensor *x);

/* Adds `grad`, which has the leaf's shape, dtype and device; it may keep the tensor itself. */
lt_status add_to_leaf(struct node *leaf, const lt_tensor *grad);

/* For a pass that has nothing more to add to the leaf. */
lt_status call_hook(struct node *leaf);

#endif
