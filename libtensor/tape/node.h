/* SPDX-License-Identifier: MIT */
/*
 * The tape is a graph of nodes, one for each recorded op. A node owns a variable for each of its
 * results, and points at the variables of its inputs. The tape knows no op: each op brings its own
 * gradient rule.
 */
#ifndef LT_TAPE_NODE_H
#define LT_TAPE_NODE_H

#include "core/tensor.h"

/* What one backward pass knows about one variable. */
struct visit {
	struct variable *variable;
	const struct pass *pass;
	/* The sum so far. For a half type it may be in f32, so that it is rounded only once. */
	lt_tensor *grad;
	int64_t awaited; /* how many gradients have yet to arrive */
	struct visit *next, *next_of_leaf;
};

/* A function that a variable's whole gradient goes through. */
struct filter {
	struct filter *next;
	lt_tensor *(*apply)(struct filter *filter, lt_tensor *grad);
	void (*destroy)(struct filter *filter);
};

/* One result of a node. A tensor's `history` points at its variable. */
struct variable {
	struct history history;
	struct node *node;

	/* The result's gradient must have this shape and device, and normally this dtype. */
	lt_shape shape;
	lt_dtype dtype;
	struct device *device;

	bool shares_leaf_storage;
	bool is_write; /* The result is the target of an op in place. */
	struct filter *filters;
	struct visit visit;
};

struct input {
	struct variable *variable; /* NULL if the input needs no gradient */
	lt_tensor *grad;	   /* The gradient rule leaves its answer here. */
};

/* A value that a node keeps for its gradient rule. */
struct saved {
	lt_tensor *tensor;	/* NULL if no wanted gradient needs the value */
	struct storage *origin; /* where the value lay, even if `tensor` is a copy */
	uint64_t version;	/* the origin's version when the value was saved */
	bool is_result;
	/*
	 * If this is set, the value has been dropped, and is that stretch's value number `place`.
	 */
	int place;
	struct stretch *stretch;
};

/* A node is one allocation of `bytes`: its arrays and its arguments follow its results. */
struct node {
	const char *op;
	const struct gradient_rule *rule; /* NULL if the op has no gradient */
	int input_count, result_count, saved_count;
	bool saved_freed;
	struct input *inputs;
	struct saved *saved;
	void *arguments;
	size_t bytes;
	atomic_long live_results;

	struct pass *_Atomic pass; /* the backward pass that owns the results' visits */
	/* How many results that pass reaches, and how many of those still await gradients. */
	int reached_results, awaited_results;
	/* The next node that is ready in that pass, or that is being destroyed. */
	struct node *next;

	struct variable results[];
};

struct gradient_rule {
	/*
	 * Sets `grad` in each input that wants a gradient; leaving NULL there fails the pass.
	 * `grad` is the first result's gradient, and result_grad() gives the others. With several
	 * results, any of those may be NULL, `grad` included. The function runs in a scope. The
	 * pass itself undoes any broadcast, cast or move of an input.
	 */
	void (*backward)(struct node *node, const lt_tensor *grad);

	/* The op only moves elements, so a half type's gradient may pass through it in f32. */
	bool only_moves;

	/*
	 * The inputs get their gradients from last to first. That order decides how later sums are
	 * rounded.
	 */
	bool last_input_first;

	/*
	 * Optional, for an op that returns a view. Turns a view of the input's gradient into a view
	 * of the result's gradient, or returns false if no strides can express that.
	 */
	bool (*take_view)(const struct node *node, struct view *view);

	/*
	 * Optional, for an op that picks elements from its only input. Adds the input's gradient to
	 * `sum`, which costs less than making a gradient that is mostly zeros.
	 */
	lt_status (*add_gradient)(const struct node *node, const lt_tensor *grad, lt_tensor *sum);

	/* Optional. Releases whatever the node's arguments hold. */
	void (*destroy)(struct node *node);
};

/* Returns NULL if the tensor has no history. */
static inline struct variable *variable_of(const lt_tensor *x)
{
	return (struct variable *)tensor_of(x)->history;
}

static inline bool wants_gradient(const struct node *node, int input)
{
	return node->inputs[input].variable;
}

/* Only an input that wants a gradient has its shape on the tape. */
static inline const lt_shape *input_shape(const struct node *node, int input)
{
	return &node->inputs[input].variable->shape;
}

static inline const lt_tensor *saved_tensor(const struct node *node, int slot)
{
	return node->saved[slot].tensor;
}

/* Returns NULL if nothing that the pass has reached depends on that result. */
static inline const lt_tensor *result_grad(const struct node *node, int result)
{
	return node->results[result].visit.grad;
}

/* What the tape notes about a storage. */
struct tape_notes {
	/* The storage's version after the last two writes that brought a history with them. */
	_Atomic uint64_t last_recorded_write, previous_recorded_write;
	/* How many values have been saved from the storage, and the latest copy made for one. */
	atomic_long saves;
	struct storage *_Atomic snapshot;
};

DEFINE_STORAGE_NOTES(tape_notes)

#endif
