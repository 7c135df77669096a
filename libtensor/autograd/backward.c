/* SPDX-License-Identifier: MIT */
/* Playing the tape backwards. */
#include <libtensor/tensor.h>

#include "core/options.h"
#include "core/recycle.h"
#include "lower/map.h"
#include "ops/shape/view.h"
#include "tape/node.h"

/* How many views of views a gradient is added through in place. */
#define MAX_VIEW_CHAIN 8

static const char pass_op[] = "backward";

struct pass {
	struct visit *first, *last; /* of every node claimed, linked by `next` */
	struct visit *ready;	    /* those with their whole gradient, linked by `next_ready` */
	bool keep_tape;
};

static lt_status check_playable(const struct node *node)
{
	if (node->rule == RULE_NONE)
		return fail(LT_ERR_STATE, "backward", "%s has no gradient", node->op);
	if (node->saved_freed)
		return fail(
			LT_ERR_STATE, "backward",
			"an earlier pass freed the values that %s saved (give that pass keep_tape)",
			node->op);
	for (int i = 0; i < SAVED_COUNT; i++)
		if (node->saved[i] && node->saved_from[i]->writes != node->saved_writes[i])
			return fail(LT_ERR_STATE, "backward",
				    "%s of %s has since been written in place",
				    i == SAVED_RESULT ? "the result" : "an operand", node->op);
	return LT_OK;
}

/* Returns NULL if the pass has not claimed the node. */
static struct visit *visit_of(const struct pass *pass, struct node *node)
{
	struct visit *visit;

	if (node->pass == pass)
		return &node->visit;
	pthread_mutex_lock(&node->grad_lock);
	for (visit = node->other_visits; visit && visit->pass != pass;)
		visit = visit->next_of_leaf;
	pthread_mutex_unlock(&node->grad_lock);
	return visit;
}

static struct visit *join_other_passes(struct pass *pass, struct node *node)
{
	struct visit *visit;

	if (node->rule != RULE_LEAF || node->hook)
		return fail_null(LT_ERR_STATE, "backward",
				 "another thread's pass is going through %s",
				 node->rule == RULE_LEAF ? "a leaf that has a hook" : node->op);
	visit = recycled_allocate(sizeof(*visit));
	if (!visit)
		return NULL;
	pthread_mutex_lock(&node->grad_lock);
	*visit = (struct visit){ node, pass, .next_of_leaf = node->other_visits };
	node->other_visits = visit;
	pthread_mutex_unlock(&node->grad_lock);
	return visit;
}

static struct visit *begin_visit(struct pass *pass, struct node *node)
{
	struct pass *owner = NULL;

	if (!atomic_compare_exchange_strong(&node->pass, &owner, pass))
		return join_other_passes(pass, node);
	node->visit = (struct visit){ node, pass };
	return &node->visit;
}

static void end_visit(struct visit *visit)
{
	struct node *node = visit->node;
	struct visit **link = &node->other_visits;

	lt_release(visit->grad);
	if (visit == &node->visit) {
		node->pass = NULL;
		return;
	}
	pthread_mutex_lock(&node->grad_lock);
	while (*link != visit)
		link = &(*link)->next_of_leaf;
	*link = visit->next_of_leaf;
	pthread_mutex_unlock(&node->grad_lock);
	recycled_free(visit, sizeof(*visit));
}

static lt_status claim(struct pass *pass, struct node *node)
{
	struct visit *visit = visit_of(pass, node);

	if (!visit) {
		visit = begin_visit(pass, node);
		if (!visit)
			return failed();
		*(pass->last ? &pass->last->next : &pass->first) = visit;
		pass->last = visit;
	}
	visit->awaited++;
	return LT_OK;
}

/* Finds all that `root` came from, and counts the gradients that each node will get. */
static lt_status plan(struct pass *pass, struct node *root)
{
	TRY(claim(pass, root));
	for (struct visit *visit = pass->first; visit; visit = visit->next) {
		TRY(check_playable(visit->node));
		for (int i = 0; i < MAX_ARITY; i++)
			if (visit->node->inputs[i])
				TRY(claim(pass, visit->node->inputs[i]));
	}
	return LT_OK;
}

static lt_tensor *converted(const struct node *node, const lt_tensor *grad, lt_dtype dtype)
{
	return copy_into(pass_op, new_result_like(node->device, grad->view, dtype), grad->view);
}

/* Undoes what the op did to its input on the way in: a broadcast, a cast, a move. */
static const lt_tensor *fit(const struct node *node, const lt_tensor *grad)
{
	lt_dtype dtype;

	if (grad && !shape_equal(&grad->view->shape, &node->shape)) {
		int added = grad->view->shape.ndim - node->shape.ndim;
		lt_axes axes = { 0 };

		for (int axis = 0; axis < grad->view->shape.ndim; axis++)
			if (axis < added || node->shape.dims[axis - added] == 1)
				axes.axes[axes.count++] = axis;
		grad = reshape(pass_op, lt_sum(grad, axes, true), &node->shape);
	}
	if (!grad)
		return NULL;
	dtype = grad->view->dtype == node->dtype ? node->dtype : compute_dtype(node->dtype);
	if (grad->view->dtype != dtype || grad->view->storage->device != node->device)
		return converted(node, grad, dtype);
	return grad;
}

/* Takes `sum` out of its scope. NULL fails. */
static lt_status replace_sum(struct visit *visit, lt_tensor *sum)
{
	if (!sum)
		return failed();
	lt_release(visit->grad);
	visit->grad = lt_keep(sum);
	return LT_OK;
}

/* The dtype in which to store the next addition. Only the last may be rounded to a half type. */
static lt_dtype sum_dtype(const struct visit *visit)
{
	return visit->awaited > 1 ? compute_dtype(visit->node->dtype) : visit->grad->view->dtype;
}

static bool can_add_to_sum(const struct visit *visit)
{
	return visit->grad && is_private(visit->grad) &&
	       visit->grad->view->dtype == sum_dtype(visit);
}

static lt_status add_to_sum(struct visit *visit, const lt_tensor *grad)
{
	const struct view *old = visit->grad->view;
	lt_dtype dtype = compute_dtype(old->dtype);
	struct map map;
	struct reg sum;

	map_start(&map, pass_op);
	sum = ADD(map_load(&map, old, dtype), map_load(&map, grad->view, dtype));
	if (can_add_to_sum(visit))
		return map_store(sum, old);
	return replace_sum(visit, map_into(new_result_like(visit->node->device,
							   view_may_repeat(old) ? grad->view : old,
							   sum_dtype(visit)),
					   sum));
}

static lt_status count_arrival(struct pass *pass, struct visit *visit)
{
	if (--visit->awaited)
		return LT_OK;
	if (visit->node->rule == RULE_LEAF)
		return complete_leaf(visit->node, &visit->grad);
	visit->next_ready = pass->ready;
	pass->ready = visit;
	return LT_OK;
}

/* Takes over the caller's reference to `grad`. */
static lt_status deliver(struct pass *pass, struct node *node, lt_tensor *grad)
{
	struct visit *visit = visit_of(pass, node);
	lt_status status = LT_OK;

	if (!grad)
		return failed();
	if (visit->grad) {
		status = add_to_sum(visit, grad);
		lt_release(grad);
	} else {
		visit->grad = grad;
	}
	return status ?: count_arrival(pass, visit);
}

static void finish_playing(const struct pass *pass, struct visit *visit)
{
	lt_release(visit->grad);
	visit->grad = NULL;
	if (!pass->keep_tape)
		free_saved(visit->node);
}

static lt_status play(struct pass *pass, struct visit *visit)
{
	const struct node *node = visit->node;
	const struct gradient_rule *rule = &gradient_rules[node->rule];
	lt_tensor *grads[MAX_ARITY] = { 0 };
	lt_status status = LT_OK;
	lt_scope scope;

	if (visit->grad->view->dtype != node->dtype && !rule->only_moves)
		TRY(replace_sum(visit, converted(node, visit->grad, node->dtype)));
	scope = lt_scope_open();
	for (int i = 0; i < MAX_ARITY; i++)
		if (node->inputs[i])
			grads[i] = lt_retain(
				fit(node->inputs[i], rule->gradient(node, i, visit->grad)));
	/* With every other reference gone, a leaf can keep its gradient without a copy. */
	lt_scope_close(scope);
	finish_playing(pass, visit);
	for (int i = 0; i < MAX_ARITY; i++) {
		if (node->inputs[i] && !status)
			status = deliver(pass, node->inputs[i], grads[i]);
		else
			lt_release(grads[i]);
	}
	return status;
}

static bool gets_one_gradient(const struct visit *visit)
{
	return visit->awaited == 1 && !visit->grad;
}

/* Makes the sum so far one that the next gradient can be added to in place. */
static lt_status own_sum(struct visit *visit)
{
	const struct node *node = visit->node;
	lt_tensor *sum;

	if (can_add_to_sum(visit))
		return LT_OK;
	sum = new_result(node->device, &node->shape, sum_dtype(visit),
			 node->rule == RULE_LEAF ? node->axis_order : NULL);
	return replace_sum(visit, visit->grad ? copy_into(pass_op, sum, visit->grad->view) :
						zero_filled(pass_op, sum));
}

/*
 * A node that picks a part of a much used tensor, perhaps through views that serve it alone, adds
 * its gradient straight to that tensor's sum. Many picks then cost their own size, and not each the
 * size of the whole. The views in between are never played.
 */
static lt_status play_pick(struct pass *pass, struct visit *visit)
{
	const struct node *views[MAX_VIEW_CHAIN], *node = visit->node;
	struct visit *whole = visit_of(pass, node->inputs[0]);
	lt_tensor *target;
	lt_status status;
	struct view view;
	int count = 0;

	while (gets_one_gradient(whole)) {
		if (count == MAX_VIEW_CHAIN || !gradient_rules[whole->node->rule].take_view)
			return play(pass, visit);
		views[count++] = whole->node;
		whole = visit_of(pass, whole->node->inputs[0]);
	}
	TRY(own_sum(whole));
	view = *whole->grad->view;
	while (count--)
		if (!gradient_rules[views[count]->rule].take_view(views[count], &view))
			return play(pass, visit);
	target = tensor_new(&view);
	status = target ? gradient_rules[node->rule].add_gradient(node, visit->grad, target) :
			  failed();
	lt_release(target);
	finish_playing(pass, visit);
	return status ?: count_arrival(pass, whole);
}

static lt_status run(struct pass *pass, struct node *root, const lt_tensor *grad)
{
	lt_tensor *seed;

	TRY(plan(pass, root));
	/* In the result's dtype and place, whatever the caller's is in. */
	seed = copy_into(pass_op, new_result(root->device, &root->shape, root->dtype, NULL),
			 grad->view);
	TRY(deliver(pass, root, lt_keep(seed)));
	while (pass->ready) {
		struct visit *visit = pass->ready;

		pass->ready = visit->next_ready;
		TRY(gradient_rules[visit->node->rule].add_gradient ? play_pick(pass, visit) :
								     play(pass, visit));
	}
	for (struct visit *visit = pass->first; visit; visit = visit->next)
		if (visit->grad)
			TRY(add_hooked_to_leaf(visit->node, visit->grad));
	return LT_OK;
}

static void end_visits(struct pass *pass)
{
	for (struct visit *visit = pass->first, *next; visit; visit = next) {
		next = visit->next;
		end_visit(visit);
	}
}

/* `name` is what the caller calls `result`. */
static lt_status backward(const char *op, const char *name, const lt_tensor *result,
			  const lt_tensor *grad, const lt_backward_options *options)
{
	lt_backward_options known = { 0 };
	struct pass pass = { 0 };
	lt_interrupt_check *check;
	lt_tensor *one = NULL;
	lt_status status;
	bool recording;

	if (invalid_arg(op, name, result) || INVALID_OPTIONAL(op, grad) ||
	    READ_OPTIONS(op, &known, options) || check_history(op, result))
		return failed();
	if (!node_of(result))
		return fail_on(name, LT_ERR_STATE, op,
			       "the tensor was not computed from a leaf that requires a gradient, "
			       "or not while recording");
	if (grad == LT_NONE && view_numel(result->view) != 1)
		return fail_on(name, LT_ERR_SHAPE, op,
			       "shape %s is not one element (give lt_backward_from its gradient as "
			       "`grad`)",
			       SHAPE_TEXT(&result->view->shape));
	if (grad == LT_NONE)
		grad = one = lt_float(1);
	else if (!shape_equal(&grad->view->shape, &result->view->shape))
		return fail_on(name, LT_ERR_SHAPE, op, "`grad` is %s, and the result %s",
			       SHAPE_TEXT(&grad->view->shape), SHAPE_TEXT(&result->view->shape));
	if (!grad)
		return failed();

	pass.keep_tape = known.keep_tape;
	recording = lt_set_grad_enabled(false);
	check = lt_set_interrupt_check(NULL); /* half a pass would leave half the gradients */
	status = run(&pass, node_of(result), grad);
	end_visits(&pass);
	lt_set_interrupt_check(check);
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
