/* SPDX-License-Identifier: MIT */
/* Leaves and their gradients. */
#include "autograd/leaf.h"

#include <libtensor/autograd.h>
#include <libtensor/query.h>

#include "lower/copy.h"
#include "lower/map.h"
#include "stream/allocate.h"
#include "stream/notes.h"
#include "stream/recorder.h"
#include "tape/record.h"

static void destroy_leaf(struct node *node)
{
	struct leaf *leaf = node->arguments;

	lt_release(leaf->grad);
	lt_release(leaf->hooked_part);
}

static const struct gradient_rule leaf_rule = { .destroy = destroy_leaf };

struct leaf *as_leaf(const struct variable *variable)
{
	return variable && variable->node->rule == &leaf_rule ? variable->node->arguments : NULL;
}

struct leaf *leaf_of(const char *op, const lt_tensor *x)
{
	if (INVALID_ARG(op, x))
		return NULL;
	if (!variable_of(x))
		return fail_null_on(
			"x", LT_ERR_STATE, op,
			"the tensor does not require a gradient (see `lt_set_requires_grad()`)");
	if (!as_leaf(variable_of(x)))
		return fail_null_on("x", LT_ERR_STATE, op,
				    "the tensor is not a leaf, but the result of %s (detach it)",
				    variable_of(x)->node->op);
	return as_leaf(variable_of(x));
}

/*
 * Replaces the leaf's gradient with `grad`, which it takes over. Only a NULL `grad` makes the leaf
 * forget what its hook has been given.
 */
static void store_grad(struct leaf *leaf, lt_tensor *grad)
{
	lt_tensor *old, *old_part = NULL;

	pthread_mutex_lock(&leaf->lock);
	old = leaf->grad;
	leaf->grad = grad;
	if (!grad) {
		old_part = leaf->hooked_part;
		leaf->hooked_part = NULL;
		leaf->is_all_hooked = false;
	}
	pthread_mutex_unlock(&leaf->lock);
	lt_release(old);
	lt_release(old_part);
}

/*
 * Stops `x` requiring a gradient. Its node is kept for later, because that holds the hook, and
 * existing views and tapes point at it.
 */
static lt_status suspend_leaf(const char *op, lt_tensor *x)
{
	struct leaf *leaf = leaf_of(op, x);

	if (!leaf)
		return failed();
	store_grad(leaf, NULL);
	count_up(&tensor_of(x)->history->references);
	tensor_of(x)->suspended_leaf = tensor_of(x)->history;
	set_history(x, NULL);
	return LT_OK;
}

static lt_status resume_leaf(lt_tensor *x)
{
	set_history(x, tensor_of(x)->suspended_leaf);
	tensor_of(x)->suspended_leaf = NULL;
	/*
	 * While the leaf was suspended, a backward pass may have given it a gradient through an
	 * older view.
	 */
	store_grad(as_leaf(variable_of(x)), NULL);
	return LT_OK;
}

static lt_status make_leaf(const char *op, lt_tensor *x)
{
	struct leaf leaf = { .lock = PTHREAD_MUTEX_INITIALIZER };
	struct node *node;

	view_axis_order(x->view, leaf.axis_order);
	node = attach_node(&x, 1, &(struct step){ op, &leaf_rule, ARGUMENTS(&leaf) });
	if (!node)
		return failed();
	node->results[0].shares_leaf_storage = true;
	as_leaf(node->results)->variable = node->results;
	return LT_OK;
}

lt_status lt_set_requires_grad(lt_tensor *x, bool required)
{
	const char *op = "set_requires_grad";

	if (INVALID_ARG(op, x))
		return failed();
	if (required == (variable_of(x) != NULL))
		return LT_OK;
	if (!required)
		return suspend_leaf(op, x);
	if (tensor_of(x)->suspended_leaf)
		return resume_leaf(x);
	if (!is_float(x->view->dtype))
		return fail_on("x", LT_ERR_DTYPE, op, "%s has no gradients",
			       dtypes[x->view->dtype].name);
	if (view_is_weak(x->view))
		return fail(LT_ERR_STATE, op,
			    "a weak scalar is a constant, and has no gradient (cast it)");
	return make_leaf(op, x);
}

/* The gradient is laid out like the leaf, so that an optimizer walks both in step. */
static lt_tensor *new_gradient(const struct leaf *leaf)
{
	const struct variable *variable = leaf->variable;

	return new_result(variable->device, &variable->shape, variable->dtype, leaf->axis_order);
}

static lt_tensor *own_copy(const char *op, const struct leaf *leaf, const lt_tensor *grad)
{
	return lt_keep(copy_into(op, new_gradient(leaf), grad->view));
}

/* Returns true if the leaf can keep its gradient in that memory, and later add to it there. */
static bool can_hold(const struct leaf *leaf, const struct view *grad)
{
	struct view wanted = *grad;

	view_set_dense(&wanted, leaf->axis_order);
	return grad->dtype == leaf->variable->dtype &&
	       devices_mix(grad->storage->device, leaf->variable->device) &&
	       storage_is_pooled(grad->storage) && !grad->storage->read_only &&
	       views_coincide(grad, &wanted);
}

static bool can_take_over(const struct leaf *leaf, const lt_tensor *grad)
{
	return lt_is_unique(grad) && can_hold(leaf, grad->view);
}

static lt_status accumulate(struct leaf *leaf, const lt_tensor *grad)
{
	lt_dtype dtype = compute_dtype(leaf->variable->dtype);
	lt_tensor *sum = leaf->grad;
	struct map map;

	if (!sum) {
		leaf->grad = can_take_over(leaf, grad) ? lt_retain(grad) :
							 own_copy("backward", leaf, grad);
		return leaf->grad ? LT_OK : failed();
	}
	/*
	 * A graph would go on adding to the old gradient's memory after the leaf had released it.
	 */
	if (thread_recorder && !stream_notes(sum->view->storage)->is_captured &&
	    !is_fake(leaf->variable->device))
		return fail(LT_ERR_STATE, "backward",
			    "a leaf has a gradient from before the capture (clear it first)");
	/*
	 * Anything else that holds the old gradient, even this tape, must keep seeing the old
	 * values.
	 */
	if (!lt_is_unique(sum)) {
		sum = own_copy("backward", leaf, sum);
		if (!sum)
			return failed();
		lt_release(leaf->grad);
		leaf->grad = sum;
	}
	map_start(&map, "backward");
	return map_store(ADD(map_load(&map, sum->view, dtype), map_load(&map, grad->view, dtype)),
			 sum->view);
}

/* Adds a gradient that no hook has been given. */
static lt_status add_unhooked(struct leaf *leaf, const lt_tensor *grad)
{
	if (leaf->is_all_hooked)
		leaf->hooked_part = lt_retain(leaf->grad);
	leaf->is_all_hooked = false;
	return accumulate(leaf, grad);
}

/*
 * Removes from the leaf's gradient the part that its hook has not been given, and returns that
 * part.
 */
static lt_tensor *split_off_unhooked(struct leaf *leaf)
{
	lt_dtype dtype = compute_dtype(leaf->variable->dtype);
	lt_tensor *rest;
	struct map map;

	map_start(&map, "backward");
	rest = map_into(new_gradient(leaf), SUB(map_load(&map, leaf->grad->view, dtype),
						map_load(&map, leaf->hooked_part->view, dtype)));
	if (!rest)
		return NULL;
	lt_release(leaf->grad);
	leaf->grad = leaf->hooked_part;
	leaf->hooked_part = NULL;
	return lt_keep(rest);
}

/*
 * Takes `*grad` into the leaf. It leaves in `*grad` what the hook must be given, or NULL if that is
 * the leaf's whole gradient.
 */
static lt_status take_gradient(struct leaf *leaf, lt_tensor **grad)
{
	lt_tensor *given = *grad, *apart = NULL;

	if (leaf->hook && leaf->is_all_hooked) {
		apart = can_take_over(leaf, given) ? lt_retain(given) :
						     own_copy("backward", leaf, given);
		if (!apart)
			return failed();
	} else {
		TRY(add_unhooked(leaf, given));
		if (leaf->hook && leaf->hooked_part && !(apart = split_off_unhooked(leaf)))
			return failed();
		leaf->is_all_hooked = leaf->hook;
	}
	lt_release(given);
	*grad = apart;
	return LT_OK;
}

lt_status add_hooked_to_leaf(struct leaf *leaf, const lt_tensor *grad)
{
	lt_status status;

	pthread_mutex_lock(&leaf->lock);
	status = accumulate(leaf, grad);
	leaf->is_all_hooked = leaf->grad;
	pthread_mutex_unlock(&leaf->lock);
	return status;
}

bool lt_is_leaf(const lt_tensor *x)
{
	return !INVALID_HANDLE("is_leaf", x) && (!lt_requires_grad(x) || as_leaf(variable_of(x)));
}

bool lt_has_grad(const lt_tensor *x)
{
	return !INVALID_HANDLE("has_grad", x) && as_leaf(variable_of(x)) &&
	       as_leaf(variable_of(x))->grad;
}

lt_tensor *retain_grad(struct leaf *leaf)
{
	lt_tensor *grad;

	/* Another thread's backward pass may be replacing the gradient. */
	pthread_mutex_lock(&leaf->lock);
	grad = leaf->grad ? lt_retain(leaf->grad) : NULL;
	pthread_mutex_unlock(&leaf->lock);
	return grad;
}

static lt_tensor *view_of_grad(struct leaf *leaf)
{
	lt_tensor *grad = retain_grad(leaf), *view;

	if (!grad)
		return fail_null(LT_ERR_STATE, "grad", "no backward pass has reached `x`");
	view = tensor_new(grad->view);
	lt_release(grad);
	return view;
}

lt_tensor *lt_grad(const lt_tensor *x)
{
	struct leaf *leaf = leaf_of("grad", x);

	return leaf ? view_of_grad(leaf) : NULL;
}

static lt_status call_hook(struct leaf *leaf, const lt_tensor *apart)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *grad = apart ? tensor_new(apart->view) : view_of_grad(leaf);
	lt_status status = grad ? LT_OK : failed();

	if (grad)
		status = leaf->hook(grad, leaf->hook_context);
	if (status && status != lt_error_status())
		(void)fail(status, "backward",
			   "a hook failed, and recorded no error (use `lt_error_set()`)");
	lt_scope_close(scope);
	return status;
}

lt_status complete_leaf(struct leaf *leaf, lt_tensor **grad)
{
	lt_status status;

	pthread_mutex_lock(&leaf->lock);
	status = take_gradient(leaf, grad);
	pthread_mutex_unlock(&leaf->lock);
	return status || !leaf->hook ? status : call_hook(leaf, *grad);
}

lt_status lt_set_grad_hook(lt_tensor *x, lt_grad_hook *hook, void *context)
{
	struct leaf *leaf = leaf_of("set_grad_hook", x);

	if (!leaf)
		return failed();
	leaf->hook = hook;
	leaf->hook_context = context;
	return LT_OK;
}

static lt_status replace_grad(const char *op, lt_tensor *x, const lt_tensor *grad, bool may_share)
{
	struct leaf *leaf = leaf_of(op, x);
	lt_tensor *kept = NULL;

	if (!leaf || INVALID_OPTIONAL(op, grad))
		return failed();
	if (grad != LT_NONE) {
		if (!shape_equal(&grad->view->shape, &leaf->variable->shape))
			return fail(LT_ERR_SHAPE, op, "`grad` is %s, and the leaf `x` %s",
				    SHAPE_TEXT(&grad->view->shape),
				    SHAPE_TEXT(&leaf->variable->shape));
		kept = may_share && can_hold(leaf, grad->view) ? lt_keep(tensor_new(grad->view)) :
								 own_copy(op, leaf, grad);
		if (!kept)
			return failed();
	}
	store_grad(leaf, kept);
	return LT_OK;
}

lt_status lt_set_grad(lt_tensor *x, const lt_tensor *grad)
{
	return replace_grad("set_grad", x, grad, false);
}

lt_status lt_zero_grad(lt_tensor *x)
{
	const char *op = "zero_grad";
	struct leaf *leaf;
	lt_tensor *zeros;

	if (INVALID_ARG(op, x))
		return failed();
	if (!lt_has_grad(x))
		return LT_OK;
	leaf = as_leaf(variable_of(x));
	zeros = zero_filled(op, new_gradient(leaf));
	if (!zeros)
		return failed();
	store_grad(leaf, NULL);
	store_grad(leaf, lt_keep(zeros));
	return LT_OK;
}

lt_status lt_share_grad(lt_tensor *x, const lt_tensor *grad)
{
	return replace_grad("share_grad", x, grad, true);
}
