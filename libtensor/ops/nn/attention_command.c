/* SPDX-License-Identifier: MIT */
/* Attention as one command, and its gradients as another. */
#include <libtensor/convert.h>

#include "command/attention.h"
#include "core/util.h"
#include "ops/nn/attention.h"
#include "tape/record.h"

/* What both passes need beside their operands. */
struct settings {
	lt_shape result;
	int64_t key_heads, keys;
	double scale;
	bool causal, is_paged;
};

/* A command, with room for its broadcast inputs. Operands are added in the order of their enum. */
struct attention_command {
	struct command command;
	struct view views[MAX_INPUTS];
};

/* Returns the shape that the command wants for an operand whose own shape is `own`. */
static lt_shape full_shape(const struct settings *settings, enum attention_operand operand,
			   const lt_shape *own)
{
	lt_shape shape = settings->result;
	int last = shape.ndim - 1;

	if (operand > ATTENTION_LENGTHS)
		return *own;
	shape.dims[last] = operand > ATTENTION_VALUE ? settings->keys : extent_from_last(own, -1);
	if (operand == ATTENTION_KEY || operand == ATTENTION_VALUE) {
		shape.dims[last - 1] = extent_from_last(own, -2);
		if (shape.ndim > 2)
			shape.dims[last - 2] = settings->key_heads;
		if (settings->is_paged)
			shape.dims[0] = own->dims[0];
	}
	return shape;
}

/* NULL and LT_NONE stand for an operand that is not given. */
static void add_input(struct attention_command *built, const struct settings *settings,
		      enum attention_operand operand, const lt_tensor *x)
{
	struct command *command = &built->command;
	struct view *view;
	lt_shape shape;

	if (!x || x == LT_NONE)
		return;
	shape = full_shape(settings, operand, &x->view->shape);
	view = &built->views[command->input_count];
	*view = *x->view;
	view_broadcast(view, &shape);
	command->in[command->input_count++] = view;
	command->attention.inputs |= 1u << operand;
}

/* Makes a tensor for the output, and returns it. */
static lt_tensor *add_output(struct command *command, struct device *device,
			     enum attention_operand operand, const lt_shape *shape, lt_dtype dtype)
{
	lt_tensor *output = check_result_shape(command->op, shape) ?
				    NULL :
				    new_result(device, shape, dtype, NULL);

	if (output) {
		command->out[command->output_count++] = output->view;
		command->attention.outputs |= 1u << operand;
	}
	return output;
}

static void start_command(struct command *command, const char *op, const struct settings *settings)
{
	*command = (struct command){ COMMAND_ATTENTION, op,
				     .attention = { .causal = settings->causal,
						    .scale = settings->scale } };
}

/* The node's saved tensors are numbered as the command's operands are. */
static void attention_backward(struct node *node, const lt_tensor *grad)
{
	const struct settings *settings = node->arguments;
	lt_tensor *grads[ATTENTION_VALUE + 1] = { 0 };
	struct attention_command built;

	/* The command reads each row once for every block of keys, so the rows should be dense. */
	if (grad->view->strides[grad->view->shape.ndim - 1] != 1)
		grad = lt_contiguous(grad);
	if (!grad)
		return;
	start_command(&built.command, "backward", settings);
	for (int i = 0; i < node->saved_count; i++)
		add_input(&built, settings, i, saved_tensor(node, i));
	add_input(&built, settings, ATTENTION_RESULT_GRAD, grad);
	for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++) {
		if (!wants_gradient(node, i))
			continue;
		grads[i] = add_output(&built.command, device_of(grad), ATTENTION_QUERY_GRAD + i,
				      &built.views[i].shape, LT_F32);
		if (!grads[i])
			return;
	}
	if (submit(&built.command))
		return;
	for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++)
		node->inputs[i].grad = grads[i];
}

static const struct gradient_rule attention_rule = { attention_backward };

/* The command has no dropout, no gradient for the mask, and no empty operand. */
static bool suits_command(const struct attention *call)
{
	return call->options.dropout == 0 && !tape_follows(&call->mask, 1) &&
	       shape_numel(&call->scores) && shape_numel(&call->result) &&
	       view_numel(call->query->view);
}

lt_status attend_by_command(const struct attention *call, lt_tensor **result)
{
	const lt_tensor *inputs[] = { call->query,   call->key,	    call->value,     call->mask,
				      call->offsets, call->lengths, call->page_table };
	const struct settings settings = {
		call->result,
		max64(extent_from_last(&call->key->view->shape, -3),
		      extent_from_last(&call->value->view->shape, -3)),
		extent_from_last(&call->scores, -1),
		call->options.scale,
		call->options.causal,
		call->page_table != LT_NONE,
	};
	struct device *device = device_of(call->query);
	lt_tensor *output, *saved = LT_NONE;
	struct attention_command built;
	lt_shape shape = call->result;

	if (!suits_command(call))
		return LT_OK;
	start_command(&built.command, call->op, &settings);
	for (int i = ATTENTION_QUERY; i <= ATTENTION_PAGE_TABLE; i++)
		add_input(&built, &settings, i, inputs[i]);
	if (!device_supports(device, &built.command))
		return LT_OK;
	output = add_output(&built.command, device, ATTENTION_RESULT, &shape, call->dtype);
	shape.dims[shape.ndim - 1] += SAVED_STATISTICS;
	if (output && tape_follows(inputs, ATTENTION_VALUE + 1))
		saved = add_output(&built.command, device, ATTENTION_SAVED, &shape, LT_F32);
	if (!output || !saved || submit(&built.command))
		return failed();
	*result = RECORD(output, call->op, &attention_rule,
			 INPUTS(call->query, call->key, call->value),
			 SAVE({ call->query }, { call->key }, { call->value }, { call->mask },
			      { call->offsets }, { call->lengths }, [ATTENTION_SAVED] = { saved }),
			 ARGUMENTS(&settings));
	return *result ? LT_OK : failed();
}
