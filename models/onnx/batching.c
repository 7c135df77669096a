/* SPDX-License-Identifier: MIT */
/*
 * Whether a model keeps the rows of a batch apart. Two walks go through the nodes side by side, in
 * a capture that is never run: one with a single row, and one with the batch. A value that follows
 * from shapes is computed in both, and compared. Any other must be the single rows' values joined
 * along one axis, which its shapes suggest and its operator's rule confirms.
 */
#include <stdlib.h>

#include "onnx/batch_rules.h"
#include "onnx/model.h"
#include "onnx/operators/table.h"
#include "onnx/walk.h"

struct comparison {
	struct run runs[2];
	int *roles; /* of the value in each slot */
	int64_t rows;
};

/* The operand has references of its own, since a walk releases a value after its last use. */
static struct operand operand_of(const struct comparison *walks, const struct value *value)
{
	struct operand x = { { LT_NONE, LT_NONE }, SAME, true };

	for (int i = ALONE; value && i <= BATCH; i++) {
		struct slot slot = slot_of(&walks->runs[i], value);

		x.tensors[i] = lt_retain(slot.tensor);
		x.is_known &= slot.state == IS_KNOWN;
		x.role = value->constant ? SAME : walks->roles[value->slot];
	}
	return x;
}

static lt_status take_step(struct comparison *walks, struct step *step)
{
	const struct node *node = step->node;
	const struct graph single = { .nodes = { &node, 1, 1 } };
	bool is_known = true, was_paused;
	lt_status status;

	for (size_t i = 0; i < node->input_count; i++)
		step->in[i] = operand_of(walks, node->inputs[i]);
	if (node->op->control || node->op->traits & IS_RANDOM)
		return blame_for_rows(node, NOT_KNOWN);
	if (walk_graph(&walks->runs[ALONE], &single) || walk_graph(&walks->runs[BATCH], &single))
		return failed() == LT_ERR_STATE ?
			       blame_for_rows(node, "needs the values of the whole batch") :
			       failed();
	lt_use_stream(walks->runs[ALONE].host);
	was_paused = lt_set_capture_paused(true);
	for (size_t i = 0; i < node->output_count; i++) {
		struct operand *result = &step->out[i];

		*result = operand_of(walks, node->outputs[i]);
		if (node->outputs[i])
			result->role = walks->roles[node->outputs[i]->slot] =
				role_of(result, walks->rows);
		is_known &= result->is_known;
	}
	status = is_known ? LT_OK : judge_step(step);
	lt_set_capture_paused(was_paused);
	return status;
}

static lt_status compare_node(struct comparison *walks, const struct node *node)
{
	size_t count = node->input_count + node->output_count;
	struct operand *operands = calloc(count + 1, sizeof(*operands));
	lt_status status;
	lt_scope scope;

	if (!operands)
		return fail(LT_ERR_MEMORY, "out of memory");
	scope = lt_scope_open();
	status = take_step(
		walks, &(struct step){ node, operands, operands + node->input_count, walks->rows });
	lt_scope_close(scope);
	for (size_t i = 0; i < count; i++) {
		lt_release(operands[i].tensors[ALONE]);
		lt_release(operands[i].tensors[BATCH]);
	}
	free(operands);
	return status;
}

static lt_status bind_input(struct comparison *walks, const struct value *value, const lt_tensor *x)
{
	const lt_placement *place = LT_PLACE(.device = walks->runs->model->info.device);

	walks->roles[value->slot] = x == LT_NONE ? SAME : 0;
	for (int i = ALONE; i <= BATCH; i++) {
		struct slot slot = { value->fallback, IS_KNOWN };

		if (x != LT_NONE) {
			lt_shape shape = lt_shape_of(x);

			shape.dims[0] = i == ALONE ? 1 : walks->rows;
			slot = (struct slot){ lt_capture_input(shape, lt_dtype_of(x), place),
					      IS_PENDING };
		}
		if (!slot.tensor)
			return failed();
		assign(&walks->runs[i], value, slot);
	}
	return LT_OK;
}

static lt_status compare_walks(struct comparison *walks, lt_tensor *const *inputs, size_t count)
{
	const struct graph *graph = walks->runs->model->graph;

	for (size_t i = 0; i < graph->inputs.count; i++)
		TRY(bind_input(walks, list_at(&graph->inputs, i), i < count ? inputs[i] : LT_NONE));
	for (size_t i = 0; i < graph->nodes.count; i++)
		TRY(compare_node(walks, list_at(&graph->nodes, i)));
	for (size_t i = 0; i < graph->outputs.count; i++) {
		const struct value *output = list_at(&graph->outputs, i);

		if (output->constant || walks->roles[output->slot] ||
		    lt_dim(slot_of(walks->runs, output).tensor, 0) != 1)
			return fail(LT_ERR_UNAVAILABLE,
				    "the output \"%s\" does not have a row for each row of a batch",
				    graph->output_ports[i].name);
	}
	return LT_OK;
}

static lt_status compare(lt_model *model, lt_tensor *const *inputs, size_t count, int64_t rows)
{
	size_t size = model->value_count + 1;
	struct slot *slots = calloc(2 * size, sizeof(*slots));
	struct comparison walks = { .roles = calloc(size, sizeof(int)), .rows = rows };
	lt_stream *caller = lt_current_stream();
	lt_scope scope = lt_scope_open();
	lt_status status =
		slots && walks.roles ? lt_capture_begin() : fail(LT_ERR_MEMORY, "out of memory");

	if (!status) {
		for (int i = ALONE; i <= BATCH; i++)
			walks.runs[i] = (struct run){ .model = model,
						      .mode = RUN_IN_CAPTURE,
						      .slots = slots + i * size,
						      .caller = caller,
						      .host = lt_default_stream("cpu") };
		status = compare_walks(&walks, inputs, count);
		lt_capture_cancel();
		lt_use_stream(caller);
	}
	for (size_t i = 0; slots && i < 2 * size; i++)
		lt_release(slots[i].tensor);
	lt_scope_close(scope);
	free(walks.roles);
	free(slots);
	return status;
}

lt_status lt_model_check_batch(lt_model *model, lt_tensor *const *inputs, size_t input_count)
{
	const char *function = "model_check_batch";
	int64_t rows = -1;

	TRY(check_model_inputs(function, model, inputs, input_count));
	if (model->options.observer)
		return lt_error_set_in(LT_ERR_STATE, function, "`model` has an observer");
	for (size_t i = 0; i < input_count; i++) {
		if (inputs[i] == LT_NONE)
			continue;
		if (!lt_ndim(inputs[i]) || (rows >= 0 && lt_dim(inputs[i], 0) != rows))
			return lt_error_set_in(
				LT_ERR_SHAPE, function,
				"\"%s\" in `inputs` is %s, and all need one first extent",
				model->graph->input_ports[i].name,
				describe(lt_shape_of(inputs[i])).text);
		rows = lt_dim(inputs[i], 0);
	}
	return rows > 1 && compare(model, inputs, input_count, rows) ? error_of(function) : LT_OK;
}
