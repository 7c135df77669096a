/* SPDX-License-Identifier: MIT */
/* Playing the tape backwards. */
#include <libtensor/tensor.h>

#include "autograd/tape.h"
#include "core/options.h"
#include "ops/map.h"
#include "ops/view.h"

struct pass {
	struct node *first, *last; /* every node claimed, linked by `next` */
	struct node *ready;	   /* those with their whole gradient, linked by `next_ready` */
	bool keep_tape;
};

static lt_status check_playable(const struct node *node)
{
	if (node->rule == RULE_NONE)
		return fail(LT_ERR_STATE, "backward: %s has no gradient", node->op);
	if (node->saved_freed)
		return fail(LT_ERR_STATE,
			    "backward: an earlier pass freed the values that %s saved (give that "
			    "pass keep_tape)",
			    node->op);
	for (int i = 0; i < SAVED_COUNT; i++)
		if (node->saved[i] &&
		    node->saved[i]->view->storage->writes != node->saved_writes[i])
			return fail(LT_ERR_STATE,
				    "backward: %s of %s has since been written in place",
				    i == SAVED_RESULT ? "the result" : "an operand", node->op);
	return LT_OK;
}

static lt_status claim(struct pass *pass, struct node *node)
{
	void *owner = NULL;

	if (!node || (node->rule == RULE_LEAF && !node->hook))
		return LT_OK;
	if (atomic_compare_exchange_strong(&node->pass, &owner, pass)) {
		node->awaited = 0;
		node->next = NULL;
		*(pass->last ? &pass->last->next : &pass->first) = node;
		pass->last = node;
	} else if (owner != pass) {
		return fail(LT_ERR_STATE, "backward: another thread's pass is going through %s",
			    node->rule == RULE_LEAF ? "a leaf that has a hook" : node->op);
	}
	node->awaited++;
	return LT_OK;
}

/* Finds all that `root` came from, and counts the gradients that each node will get. */
static lt_status plan(struct pass *pass, struct node *root)
{
	TRY(claim(pass, root));
	for (struct node *node = pass->first; node; node = node->next) {
		TRY(check_playable(node));
		for (int i = 0; i < MAX_ARITY; i++)
			TRY(claim(pass, node->inputs[i]));
	}
	return LT_OK;
}

/* Undoes what the op did to its input on the way in: a broadcast, a cast, a move. */
static const lt_tensor *fit(const struct node *node, const lt_tensor *grad)
{
	if (grad && !shape_equal(&grad->view->shape, &node->shape)) {
		int added = grad->view->shape.ndim - node->shape.ndim;
		lt_axes axes = { 0 };

		for (int axis = 0; axis < grad->view->shape.ndim; axis++)
			if (axis < added || node->shape.dims[axis - added] == 1)
				axes.axes[axes.count++] = axis;
		grad = reshape("backward", lt_sum(grad, axes, true), &node->shape);
	}
	if (grad &&
	    (grad->view->dtype != node->dtype || grad->view->storage->device != node->device))
		grad = copy_into("backward", new_result_like(node->device, grad->view, node->dtype),
				 grad->view);
	return grad;
}

static void count_arrival(struct pass *pass, struct node *node)
{
	if (--node->awaited == 0) {
		node->next_ready = pass->ready;
		pass->ready = node;
	}
}

/* Takes over the caller's reference to `grad`. */
static lt_status deliver(struct pass *pass, struct node *node, lt_tensor *grad)
{
	lt_status status = LT_OK;

	if (!grad)
		return failed();
	if (node->rule == RULE_LEAF) {
		status = add_to_leaf(node, grad);
		lt_release(grad);
		return !status && node->pass == pass && --node->awaited == 0 ? call_hook(node) :
									       status;
	}
	if (node->grad) {
		lt_tensor *sum = lt_keep(lt_add(node->grad, grad));

		lt_release(node->grad);
		lt_release(grad);
		grad = sum;
	}
	node->grad = grad;
	count_arrival(pass, node);
	return grad ? LT_OK : failed();
}

static bool can_add_in_place(const struct node *node)
{
	const struct node *input = node->inputs[0];

	return gradient_rules[node->rule].add_gradient && input->rule != RULE_LEAF && input->grad &&
	       is_private(input->grad);
}

/* So that the gradients of many slices cost their own size, and not each the size of the whole. */
static lt_status play_in_place(struct pass *pass, struct node *node)
{
	TRY(gradient_rules[node->rule].add_gradient(node, node->grad, node->inputs[0]->grad));
	lt_release(node->grad);
	node->grad = NULL;
	count_arrival(pass, node->inputs[0]);
	return LT_OK;
}

static lt_status play(struct pass *pass, struct node *node)
{
	lt_tensor *grads[MAX_ARITY] = { 0 };
	lt_scope scope = lt_scope_open();
	lt_status status = LT_OK;

	for (int i = 0; i < MAX_ARITY; i++)
		if (node->inputs[i])
			grads[i] = lt_retain(
				fit(node->inputs[i],
				    gradient_rules[node->rule].gradient(node, i, node->grad)));
	/* With every other reference gone, a leaf can keep its gradient without a copy. */
	lt_scope_close(scope);
	lt_release(node->grad);
	node->grad = NULL;
	if (!pass->keep_tape)
		free_saved(node);
	for (int i = 0; i < MAX_ARITY; i++) {
		if (node->inputs[i] && !status)
			status = deliver(pass, node->inputs[i], grads[i]);
		else
			lt_release(grads[i]);
	}
	return status;
}

static lt_status run(struct pass *pass, struct node *root, const lt_tensor *grad)
{
	lt_tensor *seed;

	TRY(plan(pass, root));
	/* In the result's dtype and place, whatever the caller's is in. */
	seed = copy_into("backward", new_result(root->device, &root->shape, root->dtype, NULL),
			 grad->view);
	TRY(deliver(pass, root, lt_keep(seed)));
	while (pass->ready) {
		struct node *node = pass->ready;

		pass->ready = node->next_ready;
		TRY(can_add_in_place(node) ? play_in_place(pass, node) : play(pass, node));
	}
	return LT_OK;
}

static void let_go(struct pass *pass)
{
	for (struct node *node = pass->first, *next; node; node = next) {
		next = node->next;
		if (node->rule != RULE_LEAF) {
			lt_release(node->grad);
			node->grad = NULL;
		}
		node->pass = NULL;
	}
}

/* `name` is what the caller calls `result`. */
static lt_status backward(const char *op, const char *name, const lt_tensor *result,
			  const lt_tensor *grad, const lt_backward_options *options)
{
	lt_backward_options known = { 0 };
	struct pass pass = { 0 };
	lt_tensor *one = NULL;
	lt_status status;
	bool recording;

	if (absent(op, name, result) || FAILED_OPTIONAL(op, grad) ||
	    READ_OPTIONS(op, &known, options) || check_history(op, result))
		return failed();
	if (!node_of(result))
		return fail_on(
			name, LT_ERR_STATE,
			"%s: the tensor was not computed from a leaf that requires a gradient, "
			"or not while recording",
			op);
	if (grad == LT_NONE && view_numel(result->view) != 1)
		return fail_on(name, LT_ERR_SHAPE,
			       "%s: shape %s is not one element (give lt_backward_from its "
			       "gradient as `grad`)",
			       op, SHAPE_TEXT(&result->view->shape));
	if (grad == LT_NONE)
		grad = one = lt_float(1);
	else if (!shape_equal(&grad->view->shape, &result->view->shape))
		return fail_on(name, LT_ERR_SHAPE, "%s: `grad` is %s, and the result %s", op,
			       SHAPE_TEXT(&grad->view->shape), SHAPE_TEXT(&result->view->shape));
	if (!grad)
		return failed();

	pass.keep_tape = known.keep_tape;
	recording = lt_set_grad_enabled(false);
	status = run(&pass, node_of(result), grad);
	let_go(&pass);
	lt_set_grad_enabled(recording);
	lt_release(one);
	return status;
}

lt_status lt_backward(const lt_tensor *loss)
{
	return backward("backward", "loss", loss, LT_NONE, NULL);
}

lt_status lt_backward_from(const lt_tensor *result, const lt_tensor *grad,
			   const lt_backward_options *options)
{
	return backward("backward_from", "result", result, grad, options);
}
