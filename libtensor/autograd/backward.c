/* SPDX-License-Identifier: MIT */
/* The backward pass, which runs each node's gradient rule once its results have their gradients. */
#include <libtensor/autograd.h>
#include <libtensor/create.h>
#include <libtensor/reduce.h>
#include <libtensor/stream.h>

#include "autograd/ending.h"
#include "autograd/leaf.h"
#include "core/options.h"
#include "core/recycle.h"
#include "lower/copy.h"
#include "lower/map.h"
#include "ops/shape/view.h"
#include "tape/record.h"
#include "tape/saved.h"
#include "tape/stretch.h"

/* The longest chain of views through which a pick adds its gradient in place. */
#define MAX_VIEW_CHAIN 8

static const char pass_op[] = "backward";

struct pass {
	/*
	 * The visit of the first result of each node that the pass has claimed, linked by `next`.
	 */
	struct visit *first, *last;
	struct node *ready; /* the nodes whose results have their whole gradients */
	bool keep_tape;
};

static lt_status check_node(const struct node *node)
{
	if (!node->rule)
		return fail(LT_ERR_STATE, "backward", "%s has no gradient", node->op);
	return check_saved(node);
}

/* Returns NULL if the pass has not claimed the variable's node. */
static struct visit *visit_of(const struct pass *pass, struct variable *variable)
{
	struct leaf *leaf;
	struct visit *visit;

	if (variable->node->pass == pass)
		return &variable->visit;
	leaf = as_leaf(variable);
	if (!leaf)
		return NULL;
	pthread_mutex_lock(&leaf->lock);
	for (visit = leaf->other_visits; visit && visit->pass != pass;)
		visit = visit->next_of_leaf;
	pthread_mutex_unlock(&leaf->lock);
	return visit;
}

static struct visit *join_other_passes(struct pass *pass, struct node *node)
{
	struct leaf *leaf = as_leaf(node->results);
	struct visit *visit;

	if (!leaf || leaf->hook)
		return fail_null(LT_ERR_STATE, "backward",
				 "another thread's pass is going through %s",
				 leaf ? "a leaf that has a hook" : node->op);
	visit = recycled_allocate(sizeof(*visit));
	if (!visit)
		return NULL;
	pthread_mutex_lock(&leaf->lock);
	*visit = (struct visit){ node->results, pass, .next_of_leaf = leaf->other_visits };
	leaf->other_visits = visit;
	pthread_mutex_unlock(&leaf->lock);
	return visit;
}

/* Returns the visit of the node's first result. */
static struct visit *begin_visits(struct pass *pass, struct node *node)
{
	struct pass *owner = NULL;

	if (!atomic_compare_exchange_strong(&node->pass, &owner, pass))
		return join_other_passes(pass, node);
	node->reached_results = node->awaited_results = 0;
	for (int i = 0; i < node->result_count; i++)
		node->results[i].visit = (struct visit){ &node->results[i], pass };
	return &node->results[0].visit;
}

static void release_gradients(struct node *node)
{
	for (int i = 0; i < node->result_count; i++) {
		lt_release(node->results[i].visit.grad);
		node->results[i].visit.grad = NULL;
	}
}

static void end_visits(struct visit *first)
{
	struct leaf *leaf = as_leaf(first->variable);
	struct visit **link;

	if (first == &first->variable->visit) {
		release_gradients(first->variable->node);
		first->variable->node->pass = NULL;
		return;
	}
	lt_release(first->grad);
	pthread_mutex_lock(&leaf->lock);
	for (link = &leaf->other_visits; *link != first;)
		link = &(*link)->next_of_leaf;
	*link = first->next_of_leaf;
	pthread_mutex_unlock(&leaf->lock);
	recycled_free(first, sizeof(*first));
}

/* Notes that the variable will get one more gradient, and claims its node for the pass. */
static lt_status expect_gradient(struct pass *pass, struct variable *variable)
{
	struct visit *visit = visit_of(pass, variable);

	if (!visit) {
		struct visit *first = begin_visits(pass, variable->node);

		if (!first)
			return failed();
		*(pass->last ? &pass->last->next : &pass->first) = first;
		pass->last = first;
		visit = visit_of(pass, variable);
	}
	if (!visit->awaited++ && !as_leaf(variable))
		variable->node->awaited_results = ++variable->node->reached_results;
	return LT_OK;
}

/* Finds all that `root` came from, and counts the gradients that each variable will get. */
static lt_status plan(struct pass *pass, struct variable *root)
{
	TRY(expect_gradient(pass, root));
	for (struct visit *visit = pass->first; visit; visit = visit->next) {
		const struct node *node = visit->variable->node;

		TRY(check_node(node));
		for (int i = 0; i < node->input_count; i++)
			if (wants_gradient(node, i))
				TRY(expect_gradient(pass, node->inputs[i].variable));
	}
	return LT_OK;
}

static lt_tensor *converted(const struct variable *variable, const lt_tensor *grad, lt_dtype dtype)
{
	return copy_into(pass_op, new_result_like(variable->device, grad->view, dtype), grad->view);
}

/*
 * Returns `grad` in the variable's shape, dtype and device. That undoes any broadcast, cast or move
 * of the op's input.
 */
static const lt_tensor *fit(const struct variable *variable, const lt_tensor *grad)
{
	lt_dtype dtype;

	if (grad && !shape_equal(&grad->view->shape, &variable->shape)) {
		axis_set summed = broadcast_axes(&variable->shape, &grad->view->shape);
		lt_axes axes = { 0 };

		for (int axis = 0; axis < grad->view->shape.ndim; axis++)
			if (summed >> axis & 1)
				axes.axes[axes.count++] = axis;
		grad = reshape(pass_op, lt_sum(grad, axes, true), &variable->shape);
	}
	if (!grad)
		return NULL;
	dtype = grad->view->dtype == variable->dtype ? variable->dtype :
						       compute_dtype(variable->dtype);
	if (grad->view->dtype != dtype || grad->view->storage->device != variable->device)
		return converted(variable, grad, dtype);
	return grad;
}

/* Makes `sum` the visit's gradient, and takes it out of its scope. A NULL sum fails. */
static lt_status replace_sum(struct visit *visit, lt_tensor *sum)
{
	if (!sum)
		return failed();
	lt_release(visit->grad);
	visit->grad = lt_keep(sum);
	return LT_OK;
}

/*
 * Returns the dtype in which to store the next addition. Only the last addition may be rounded to a
 * half type.
 */
static lt_dtype sum_dtype(const struct visit *visit)
{
	return visit->awaited > 1 || !visit->grad ? compute_dtype(visit->variable->dtype) :
						    visit->grad->view->dtype;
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
	return replace_sum(visit, map_into(new_result_like(visit->variable->device,
							   view_may_repeat(old) ? grad->view : old,
							   sum_dtype(visit)),
					   sum));
}

static lt_status apply_filter(struct visit *visit, struct filter *filter)
{
	const struct variable *variable = visit->variable;
	lt_scope scope = lt_scope_open();
	/* The filter may write to its gradient, so no other variable may share that. */
	lt_tensor *grad = visit->grad->view->dtype == variable->dtype && is_private(visit->grad) ?
				  tensor_new(visit->grad->view) :
				  converted(variable, visit->grad, variable->dtype);
	const lt_tensor *filtered = grad ? fit(variable, filter->apply(filter, grad)) : NULL;
	lt_status status = replace_sum(visit, filtered ? tensor_new(filtered->view) : NULL);

	lt_scope_close(scope);
	return status;
}

static lt_status count_arrival(struct pass *pass, struct visit *visit)
{
	struct node *node = visit->variable->node;

	if (--visit->awaited)
		return LT_OK;
	for (struct filter *filter = visit->variable->filters; filter; filter = filter->next)
		TRY(apply_filter(visit, filter));
	if (as_leaf(visit->variable))
		return complete_leaf(as_leaf(visit->variable), &visit->grad);
	if (!--node->awaited_results) {
		node->next = pass->ready;
		pass->ready = node;
	}
	return LT_OK;
}

/* Adds `grad` to the variable's sum, and takes over the caller's reference to it. */
static lt_status deliver(struct pass *pass, struct variable *variable, lt_tensor *grad)
{
	struct visit *visit = visit_of(pass, variable);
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

static void finish_node(const struct pass *pass, struct node *node)
{
	release_gradients(node);
	if (!pass->keep_tape)
		release_saved(node);
}

static lt_status run_rule(struct pass *pass, struct node *node)
{
	const struct gradient_rule *rule = node->rule;
	lt_status status = LT_OK;
	lt_scope scope;

	for (int i = 0; !rule->only_moves && i < node->result_count; i++) {
		struct variable *result = &node->results[i];

		if (result->visit.grad && result->visit.grad->view->dtype != result->dtype)
			TRY(replace_sum(&result->visit,
					converted(result, result->visit.grad, result->dtype)));
	}
	scope = op_scope_open(pass_op);
	rule->backward(node, result_grad(node, 0));
	for (struct input *input = node->inputs; input < node->inputs + node->input_count; input++)
		input->grad = input->variable ? lt_retain(fit(input->variable, input->grad)) : NULL;
	/* With every other reference gone, a leaf can keep its gradient without a copy. */
	lt_scope_close(scope);
	finish_node(pass, node);
	for (int i = 0; i < node->input_count; i++) {
		struct input *input =
			&node->inputs[rule->last_input_first ? node->input_count - 1 - i : i];

		if (input->variable && !status)
			status = deliver(pass, input->variable, input->grad);
		else
			lt_release(input->grad);
		input->grad = NULL;
	}
	return status;
}

/* Returns true if the variable's whole node gets just one gradient in this pass. */
static bool gets_one_gradient(const struct visit *visit)
{
	const struct node *node = visit->variable->node;

	return visit->awaited == 1 && !visit->grad &&
	       (node->result_count == 1 || node->reached_results == 1);
}

/*
 * Replaces the visit's sum, if need be, with a private tensor that the next gradient can be added
 * to in place.
 */
static lt_status own_sum(struct visit *visit)
{
	const struct variable *variable = visit->variable;
	const struct leaf *leaf = as_leaf(variable);
	lt_tensor *sum;

	if (can_add_to_sum(visit))
		return LT_OK;
	sum = new_result(variable->device, &variable->shape, sum_dtype(visit),
			 leaf ? leaf->axis_order : NULL);
	return replace_sum(visit, visit->grad ? copy_into(pass_op, sum, visit->grad->view) :
						zero_filled(pass_op, sum));
}

/*
 * A node that picks a part of a much used tensor adds its gradient straight to that tensor's sum,
 * so that each pick costs its own size, and not the size of the whole. It reaches through views
 * that nothing else uses, whose rules then never run.
 */
static lt_status run_pick(struct pass *pass, struct node *node)
{
	struct visit *whole = visit_of(pass, node->inputs[0].variable);
	const struct node *views[MAX_VIEW_CHAIN];
	lt_tensor *target;
	lt_status status;
	struct view view;
	int count = 0;

	while (gets_one_gradient(whole) && !whole->variable->filters) {
		const struct node *maker = whole->variable->node;

		if (count == MAX_VIEW_CHAIN || !maker->rule->take_view)
			return run_rule(pass, node);
		views[count++] = maker;
		whole = visit_of(pass, maker->inputs[0].variable);
	}
	TRY(own_sum(whole));
	view = *whole->grad->view;
	while (count--)
		if (!views[count]->rule->take_view(views[count], &view))
			return run_rule(pass, node);
	target = tensor_new(&view);
	status = target ? node->rule->add_gradient(node, result_grad(node, 0), target) : failed();
	lt_release(target);
	finish_node(pass, node);
	return status ?: count_arrival(pass, whole);
}

/*
 * The caller's gradient may have another shape, dtype or device than the result. If not, it needs
 * no copy: the pass writes to no gradient that something else holds.
 */
static lt_tensor *seed_of(const struct variable *root, const struct view *grad)
{
	if (grad->dtype == root->dtype && grad->storage->device == root->device &&
	    shape_equal(&grad->shape, &root->shape))
		return tensor_new(grad);
	return copy_into(pass_op, new_result(root->device, &root->shape, root->dtype, NULL), grad);
}

static lt_status run(struct pass *pass, struct variable *root, const lt_tensor *grad)
{
	TRY(plan(pass, root));
	TRY(deliver(pass, root, lt_keep(seed_of(root, grad->view))));
	while (pass->ready) {
		struct node *node = pass->ready;

		pass->ready = node->next;
		TRY(restore_saved(node));
		TRY(node->rule->add_gradient ? run_pick(pass, node) : run_rule(pass, node));
	}
	for (struct visit *visit = pass->first; visit; visit = visit->next)
		if (visit->grad)
			TRY(add_hooked_to_leaf(as_leaf(visit->variable), visit->grad));
	return LT_OK;
}

static void end_pass(struct pass *pass)
{
	for (struct visit *visit = pass->first, *next; visit; visit = next) {
		next = visit->next;
		end_visits(visit);
	}
}

/* `name` is the public function's name for the parameter `result`. */
static lt_status backward(const char *op, const char *name, const lt_tensor *result,
			  const lt_tensor *grad, const lt_backward_options *options)
{
	lt_backward_options known = { 0 };
	struct pass pass = { 0 };
	struct endings endings;
	lt_interrupt_check *check;
	lt_tensor *one = NULL;
	lt_status status;
	lt_dtype autocast;
	lt_scope scope;
	bool recording;

	if (invalid_arg(op, name, result) || INVALID_OPTIONAL(op, grad) ||
	    READ_OPTIONS(op, &known, options) || check_history(op, result))
		return failed();
	if (!variable_of(result))
		return fail_on(name, LT_ERR_STATE, op,
			       "the tensor was not computed from a leaf that requires a gradient, "
			       "or not while recording");
	if (grad == LT_NONE && view_numel(result->view) != 1)
		return fail_on(name, LT_ERR_SHAPE, op,
			       "shape %s is not one element (give its gradient as `grad` to "
			       "`lt_backward_from()`)",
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
	autocast = replace_autocast(LT_NO_DTYPE);
	/*
	 * The pass cannot be interrupted, since that would leave only some leaves with their
	 * gradients.
	 */
	check = lt_set_interrupt_check(NULL);
	scope = op_scope_open(op);
	endings_open(&endings);
	status = run(&pass, variable_of(result), grad);
	end_pass(&pass);
	status = endings_run(&endings, status);
	lt_scope_close(scope);
	lt_set_interrupt_check(check);
	replace_autocast(autocast);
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
