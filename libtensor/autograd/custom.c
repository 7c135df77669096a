/* SPDX-License-Identifier: MIT */
/* The program's own functions on the tape: filters, gradient rules, and checkpoints. */
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/extension.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/options.h"
#include "core/util.h"
#include "tape/record.h"
#include "tape/stretch.h"

/* What the tape holds for any such function. */
struct closure {
	void *context;
	void (*release)(void *context);
	char name[64];
};

static lt_status open_closure(const char *op, struct closure *closure, const char *name,
			      const void *function, void *context, const lt_tape_options *options)
{
	lt_tape_options known = { 0 };
	lt_status status = READ_OPTIONS(op, &known, options);

	*closure = (struct closure){ context, known.release };
	snprintf(closure->name, sizeof(closure->name), "%s", known.name ?: op);
	return status || invalid_pointer(op, name, function) ? failed() : LT_OK;
}

static void close_closure(const struct closure *closure)
{
	if (closure->release)
		closure->release(closure->context);
}

/* Makes sure that a function that has failed leaves an error, and returns its status. */
static lt_status blame(const struct closure *closure)
{
	return lt_error_status() ?:
				   fail(LT_ERR_STATE, closure->name,
					"failed, and recorded no error (use `lt_error_set()`)");
}

#define CHECK_LIST(op, list, count) (CHECK_LENGTH(op, count) ?: check_list(op, #list, list, count))

static lt_status check_list(const char *op, const char *name, lt_tensor *const *list, size_t count)
{
	if (count && invalid_pointer(op, name, list))
		return failed();
	for (size_t i = 0; i < count; i++)
		if (invalid_arg(op, name, list[i]))
			return failed();
	return LT_OK;
}

static void *allocate(const char *op, size_t bytes)
{
	return calloc(1, bytes ?: 1) ?: fail_null(LT_ERR_MEMORY, op, "out of memory");
}

struct custom_filter {
	struct filter filter;
	struct closure closure;
	lt_grad_filter *function;
};

static lt_tensor *apply_filter(struct filter *filter, lt_tensor *grad)
{
	const struct custom_filter *own = container_of(filter, struct custom_filter, filter);
	lt_tensor *result = own->function(grad, own->closure.context);

	if (!result) {
		(void)blame(&own->closure);
		return NULL;
	}
	if (invalid_arg(own->closure.name, "result", result))
		return NULL;
	if (!shape_equal(&result->view->shape, &grad->view->shape))
		return fail_null(LT_ERR_SHAPE, own->closure.name,
				 "it returned %s for a gradient %s",
				 SHAPE_TEXT(&result->view->shape), SHAPE_TEXT(&grad->view->shape));
	return result;
}

static void destroy_filter(struct filter *filter)
{
	struct custom_filter *own = container_of(filter, struct custom_filter, filter);

	close_closure(&own->closure);
	free(own);
}

static lt_status check_filtered(const char *op, const lt_tensor *x)
{
	if (INVALID_ARG(op, x) || check_history(op, x))
		return failed();
	return variable_of(x) ? LT_OK : fail(LT_ERR_STATE, op, "`x` does not require a gradient");
}

lt_status lt_add_grad_filter(lt_tensor *x, lt_grad_filter *filter, void *context,
			     const lt_tape_options *options)
{
	const char *op = "add_grad_filter";
	struct custom_filter *own = NULL;
	struct closure closure;
	struct filter **link;

	if (!open_closure(op, &closure, "filter", (void *)filter, context, options) &&
	    !check_filtered(op, x))
		own = allocate(op, sizeof(*own));
	if (!own) {
		close_closure(&closure);
		return failed();
	}
	*own = (struct custom_filter){ { NULL, apply_filter, destroy_filter }, closure, filter };
	for (link = &variable_of(x)->filters; *link;)
		link = &(*link)->next;
	*link = &own->filter;
	return LT_OK;
}

/* A node's arguments. Its results are those of the op's values that are floats. */
struct custom_op {
	struct closure closure;
	lt_grad_rule *rule;
	size_t value_count;
	bool is_float[];
};

/* Returns the gradient that the rule has given for an input, once it is known to fit. */
static lt_tensor *given_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const struct variable *variable = node->inputs[input].variable;
	lt_shape shape;

	if (grad == LT_NONE)
		return zero_filled(node->op, new_result(variable->device, &variable->shape,
							variable->dtype, NULL));
	if (invalid_arg(node->op, "input_grads", grad))
		return NULL;
	if (broadcast_shapes(node->op, &variable->shape, &grad->view->shape, &shape) ||
	    !shape_equal(&shape, &grad->view->shape))
		return fail_null(LT_ERR_SHAPE, node->op,
				 "%s gave a gradient %s for input %d, which is %s", node->op,
				 SHAPE_TEXT(&grad->view->shape), input,
				 SHAPE_TEXT(&variable->shape));
	return tensor_new(grad->view);
}

/* `tensors` has room for the three lists of the rule's data, and `wanted` for its flags. */
static lt_status call_rule(struct node *node, lt_tensor **tensors, bool *wanted)
{
	const struct custom_op *own = node->arguments;
	lt_tensor **saved = tensors + own->value_count, **input_grads = saved + node->saved_count;
	const lt_rule_data data = { sizeof(data),     node->input_count,
				    own->value_count, node->saved_count,
				    tensors,	      saved,
				    wanted,	      input_grads };

	for (size_t i = 0, result = 0; i < own->value_count; i++) {
		const lt_tensor *grad = own->is_float[i] ? result_grad(node, (int)result++) : NULL;

		/* The rule may write to a gradient, so no other variable may share that. */
		tensors[i] = !grad	      ? LT_NONE :
			     is_private(grad) ? tensor_new(grad->view) :
						lt_clone(grad);
	}
	for (int i = 0; i < node->saved_count; i++)
		saved[i] = tensor_new(saved_tensor(node, i)->view);
	for (lt_tensor **given = tensors; given < input_grads; given++)
		if (!*given)
			return failed();
	for (int i = 0; i < node->input_count; i++) {
		wanted[i] = wants_gradient(node, i);
		input_grads[i] = LT_NONE;
	}
	if (own->rule(&data, own->closure.context))
		return blame(&own->closure);
	for (int i = 0; i < node->input_count; i++)
		if (wanted[i] &&
		    !(node->inputs[i].grad = lt_keep(given_gradient(node, i, input_grads[i]))))
			return failed();
	return LT_OK;
}

static void custom_backward(struct node *node, const lt_tensor *grad)
{
	const struct custom_op *own = node->arguments;
	size_t count = own->value_count + node->saved_count + node->input_count;
	lt_tensor **tensors = allocate(node->op, count * sizeof(lt_tensor *) + node->input_count);
	/* In a plain scope, the rule's errors name the functions that it has called. */
	lt_scope scope = lt_scope_open();
	lt_status status = tensors ? call_rule(node, tensors, (bool *)(tensors + count)) : failed();

	lt_scope_close(scope);
	free(tensors);
	for (struct input *input = node->inputs; input < node->inputs + node->input_count;
	     input++) {
		lt_tensor *kept = input->grad;

		input->grad = kept && !status ? tensor_new(kept->view) : NULL;
		lt_release(kept);
	}
}

static void destroy_op(struct node *node)
{
	close_closure(&((struct custom_op *)node->arguments)->closure);
}

static const struct gradient_rule custom_rule = { custom_backward, .destroy = destroy_op };

/*
 * Records the floats among the results, if an input has a history. The node then takes over the
 * closure, whether the call fails or not.
 */
static lt_status record_op(struct step *step, struct closure *closure, lt_grad_rule *rule,
			   lt_tensor *const *results, size_t count)
{
	lt_tensor **floats = allocate(step->op, count * sizeof(lt_tensor *));
	int float_count = 0;
	lt_status status;

	if (!floats)
		return failed();
	for (size_t i = 0; i < count; i++)
		if (is_float(results[i]->view->dtype))
			floats[float_count++] = results[i];
	step->arguments.size = sizeof(struct custom_op) + count;
	status = record_results(floats, float_count, step);
	if (float_count && variable_of(floats[0])) {
		struct node *node = variable_of(floats[0])->node;
		struct custom_op *own = node->arguments;

		*own = (struct custom_op){ *closure, rule, count };
		for (size_t i = 0; i < count; i++)
			own->is_float[i] = is_float(results[i]->view->dtype);
		node->op = own->closure.name;
		closure->release = NULL;
	}
	free(floats);
	return status;
}

lt_status lt_record_op(lt_grad_rule *rule, void *context, lt_tensor *const *inputs,
		       size_t input_count, lt_tensor *const *saved, size_t saved_count,
		       lt_tensor *const *values, lt_tensor **results, size_t count,
		       const lt_tape_options *options)
{
	const char *op = "record_op";
	struct closure closure;
	struct save *saves = NULL;
	lt_status status;
	struct step step = { op,
			     &custom_rule,
			     { (const lt_tensor *const *)inputs, (int)input_count },
			     { NULL, (int)saved_count } };
	size_t made = 0;

	if (!open_closure(op, &closure, "rule", (void *)rule, context, options) &&
	    !CHECK_LIST(op, inputs, input_count) && !CHECK_LIST(op, saved, saved_count) &&
	    !CHECK_LIST(op, values, count) && !INVALID_ARG(op, results))
		step.saves.items = saves = allocate(op, saved_count * sizeof(*saves));
	for (size_t i = 0; saves && i < saved_count; i++)
		saves[i].tensor = saved[i];
	while (saves && made < count && (results[made] = tensor_new(values[made]->view)))
		made++;
	status = saves && made == count ? record_op(&step, &closure, rule, results, count) :
					  failed();
	while (made--)
		results[made] = unless_failed(results[made], status);
	close_closure(&closure);
	free(saves);
	return status;
}

struct checkpoint {
	struct stretch stretch;
	struct closure closure;
	lt_forward_function *function;
	lt_dtype autocast;
	size_t count;
	/* These are twins, which keep the histories and the versions that the inputs had. */
	lt_tensor *inputs[];
};

static lt_tensor *call_forward(const struct checkpoint *own, lt_tensor *const *inputs)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *result = own->function(inputs, own->count, own->closure.context);

	if (!result)
		(void)blame(&own->closure);
	return lt_scope_return(scope, result);
}

static lt_status replay_checkpoint(struct stretch *stretch)
{
	const struct checkpoint *own = container_of(stretch, struct checkpoint, stretch);
	lt_tensor *result;
	lt_dtype autocast;

	for (size_t i = 0; i < own->count; i++)
		if (tensor_of(own->inputs[i])->seen_version !=
		    own->inputs[i]->view->storage->version)
			return fail(LT_ERR_STATE, "backward",
				    "input %zu of %s has since been written in place", i,
				    stretch->name);
	autocast = replace_autocast(own->autocast);
	result = call_forward(own, own->inputs);
	replace_autocast(autocast);
	lt_release(result);
	return result ? LT_OK : failed();
}

static void destroy_checkpoint(struct stretch *stretch)
{
	struct checkpoint *own = container_of(stretch, struct checkpoint, stretch);

	for (size_t i = 0; i < own->count; i++)
		lt_release(own->inputs[i]);
	close_closure(&own->closure);
	free(own);
}

static lt_tensor *run_checkpoint(struct checkpoint *own, lt_tensor *const *inputs)
{
	lt_tensor *result;

	/* A checkpoint within another is simply a part of that one. */
	if (thread_stretch || !lt_grad_enabled())
		return call_forward(own, inputs);
	for (size_t i = 0; i < own->count; i++) {
		if (check_history("checkpoint", inputs[i]) ||
		    !(own->inputs[i] = lt_keep(revalidated_twin(inputs[i]))))
			return NULL;
	}
	thread_stretch = &own->stretch;
	result = call_forward(own, inputs);
	thread_stretch = NULL;
	return result;
}

lt_tensor *lt_checkpoint(lt_forward_function *function, void *context, lt_tensor *const *inputs,
			 size_t count, const lt_tape_options *options)
{
	const char *op = "checkpoint";
	struct checkpoint *own = NULL;
	struct closure closure;
	lt_tensor *result;

	if (!open_closure(op, &closure, "function", (void *)function, context, options) &&
	    !CHECK_LIST(op, inputs, count))
		own = allocate(op, sizeof(*own) + count * sizeof(lt_tensor *));
	if (!own) {
		close_closure(&closure);
		return NULL;
	}
	*own = (struct checkpoint){ { 1, own->closure.name, replay_checkpoint, destroy_checkpoint },
				    closure,
				    function,
				    lt_autocast_dtype(),
				    count };
	result = run_checkpoint(own, inputs);
	stretch_release(&own->stretch);
	return result;
}
