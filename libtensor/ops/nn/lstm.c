/* SPDX-License-Identifier: MIT */
/*
 * An LSTM over a whole sequence, as one node of the tape. Each step is a product and a map. The
 * tape keeps the gates before their activations, and the backward pass applies those again.
 */
#include <libtensor/convert.h>
#include <libtensor/linalg.h>
#include <libtensor/recurrent.h>
#include <libtensor/view.h>

#include "lower/copy.h"
#include "lower/map.h"
#include "lower/results.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/shape/view.h"
#include "tape/record.h"

enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE, GATE_COUNT };
enum { GIVEN, HIDDEN, CELL, WEIGHT, OPERAND_COUNT };

static const char op[] = "lstm";

/* `hiddens` and `cells` start with the state before the first step. */
struct sequence {
	const lt_tensor *gates, *hiddens, *cells, *weight;
};

static struct view step_of(const lt_tensor *x, int64_t step)
{
	return view_selected(*x->view, 0, step);
}

static lt_tensor *steps_of(const lt_tensor *x, int64_t first, int64_t count)
{
	struct view view = *x->view;

	view_narrow(&view, 0, first, count, 1);
	return tensor_new(&view);
}

static void split_gates(const lt_tensor *gates, int64_t step, struct view *views)
{
	int64_t width = gates->view->shape.dims[2] / GATE_COUNT;

	for (int i = 0; i < GATE_COUNT; i++) {
		views[i] = step_of(gates, step);
		view_narrow(&views[i], 1, i * width, width, 1);
	}
}

/* Sets `out` to a by b, plus `addend` unless that is NULL. */
static lt_status multiply_into(const struct view *out, const struct view *a, const struct view *b,
			       const struct view *addend)
{
	if (!view_numel(out))
		return LT_OK;
	return submit(&(struct command){
		COMMAND_MATMUL, op, addend ? 3 : 2, 1, { a, b, addend }, { out } });
}

#define LOAD(view) map_load(&map, view, (view)->dtype)
#define ONE_LESS(value) SUB(map_real(&map, 1, reg_dtype(value)), value)

static lt_status step_forward(const struct sequence *sequence, const lt_tensor *inputs,
			      const lt_tensor *transposed, int64_t step)
{
	struct view given = step_of(inputs, step), all_gates = step_of(sequence->gates, step);
	struct view hidden = step_of(sequence->hiddens, step),
		    next_hidden = step_of(sequence->hiddens, step + 1);
	struct view cell = step_of(sequence->cells, step),
		    next_cell = step_of(sequence->cells, step + 1);
	struct view gates[GATE_COUNT];
	struct reg kept, taken;
	struct map map;

	TRY(multiply_into(&all_gates, &hidden, transposed->view, &given));
	split_gates(sequence->gates, step, gates);
	map_start(&map, op);
	kept = SIGMOID(LOAD(&gates[FORGET_GATE]));
	kept = MUL(kept, LOAD(&cell));
	taken = SIGMOID(LOAD(&gates[INPUT_GATE]));
	kept = ADD(kept, MUL(taken, TANH(LOAD(&gates[CANDIDATE]))));
	taken = SIGMOID(LOAD(&gates[OUTPUT_GATE]));
	return map_store_all((struct reg[]){ kept, MUL(taken, TANH(kept)) },
			     (const struct view *[]){ &next_cell, &next_hidden }, 2);
}

/*
 * Stores the gradients of a step's gates, from that of its hidden state. `cell_grad` is that of the
 * cell after the step, and becomes that of the cell before it.
 */
static lt_status gates_backward(const struct sequence *sequence, int64_t step,
				const struct view *hidden_grad, const struct view *cell_grad,
				const lt_tensor *gate_grads)
{
	struct view cell = step_of(sequence->cells, step),
		    next_cell = step_of(sequence->cells, step + 1);
	struct view gates[GATE_COUNT], grads[GATE_COUNT];
	struct reg output, squashed, input, forget, candidate, g, results[4];
	struct map map;

	split_gates(sequence->gates, step, gates);
	split_gates(gate_grads, step, grads);
	map_start(&map, op);
	output = SIGMOID(LOAD(&gates[OUTPUT_GATE]));
	squashed = TANH(LOAD(&next_cell));
	g = MUL(LOAD(hidden_grad), output);
	results[0] = MUL(MUL(g, squashed), ONE_LESS(output));
	squashed = SQUARE(squashed);
	results[1] = ADD(LOAD(cell_grad), MUL(g, ONE_LESS(squashed)));
	TRY(map_store_all(results, (const struct view *[]){ &grads[OUTPUT_GATE], cell_grad }, 2));

	map_start(&map, op);
	input = SIGMOID(LOAD(&gates[INPUT_GATE]));
	forget = SIGMOID(LOAD(&gates[FORGET_GATE]));
	candidate = TANH(LOAD(&gates[CANDIDATE]));
	results[3] = MUL(LOAD(cell_grad), forget);
	g = MUL(LOAD(cell_grad), input);
	results[INPUT_GATE] = MUL(MUL(g, candidate), ONE_LESS(input));
	results[FORGET_GATE] = MUL(MUL(results[3], LOAD(&cell)), ONE_LESS(forget));
	candidate = SQUARE(candidate);
	results[CANDIDATE] = MUL(g, ONE_LESS(candidate));
	return map_store_all(
		results, (const struct view *[]){ &grads[0], &grads[1], &grads[2], cell_grad }, 4);
}

static lt_tensor *as_matrix(const lt_tensor *x)
{
	const int64_t *dims = x ? x->view->shape.dims : NULL;

	return x ? reshape(op, x, &LT_SHAPE(dims[0] * dims[1], dims[2])) : NULL;
}

static lt_status run_backward(struct node *node, const lt_tensor *grad,
			      const lt_tensor *last_cell_grad)
{
	const struct sequence sequence = { saved_tensor(node, 0), saved_tensor(node, 1),
					   saved_tensor(node, 2), saved_tensor(node, 3) };
	const struct view *all_gates = sequence.gates->view, state = step_of(sequence.cells, 0);
	const int64_t steps = all_gates->shape.dims[0];
	struct device *device = device_of(sequence.gates);
	lt_tensor *gate_grads = new_result_like(device, all_gates, state.dtype);
	lt_tensor *hidden_grad = new_result_like(device, &state, state.dtype);
	lt_tensor *cell_grad = new_result_like(device, &state, state.dtype);
	struct view given = grad ? step_of(grad, steps - 1) : state;

	hidden_grad = grad ? copy_into(op, hidden_grad, &given) : zero_filled(op, hidden_grad);
	cell_grad = last_cell_grad ? copy_into(op, cell_grad, last_cell_grad->view) :
				     zero_filled(op, cell_grad);
	if (!gate_grads || !hidden_grad || !cell_grad)
		return failed();
	for (int64_t step = steps; step--;) {
		struct view step_grads = step_of(gate_grads, step);

		TRY(gates_backward(&sequence, step, hidden_grad->view, cell_grad->view,
				   gate_grads));
		if (grad && step)
			given = step_of(grad, step - 1);
		if (step || wants_gradient(node, HIDDEN))
			TRY(multiply_into(hidden_grad->view, &step_grads, sequence.weight->view,
					  grad && step ? &given : NULL));
	}
	node->inputs[GIVEN].grad = gate_grads;
	node->inputs[HIDDEN].grad = hidden_grad;
	node->inputs[CELL].grad = cell_grad;
	if (wants_gradient(node, WEIGHT))
		node->inputs[WEIGHT].grad =
			lt_matmul(lt_t(as_matrix(gate_grads)),
				  as_matrix(steps_of(sequence.hiddens, 0, steps)));
	return LT_OK;
}

static void lstm_backward(struct node *node, const lt_tensor *grad)
{
	(void)run_backward(node, grad, result_grad(node, 1));
}

static const struct gradient_rule lstm_rule = { lstm_backward };

/* Returns room for a state after each step, with `first` before those. */
static lt_tensor *new_states(const lt_tensor *first, int64_t steps)
{
	const struct view *view = first->view;
	lt_tensor *states = new_result(
		device_of(first), &LT_SHAPE(steps + 1, view->shape.dims[0], view->shape.dims[1]),
		view->dtype, NULL);
	struct view start;

	if (!states)
		return NULL;
	start = step_of(states, 0);
	return copy_view(op, &start, view) ? NULL : states;
}

/* The operands have one compute dtype. This leaves its temporaries and results in the scope. */
static lt_status run_forward(const lt_tensor *const *operands, lt_tensor **results)
{
	const struct view *inputs = operands[GIVEN]->view;
	const int64_t steps = inputs->shape.dims[0];
	struct device *device = device_of(operands[GIVEN]);
	const struct sequence sequence = { new_result(device, &inputs->shape, inputs->dtype, NULL),
					   new_states(operands[HIDDEN], steps),
					   new_states(operands[CELL], steps), operands[WEIGHT] };
	/* A few rows are multiplied fastest by a matrix that they can read row by row. */
	const lt_tensor *transposed = lt_t(tensor_new(operands[WEIGHT]->view));
	struct view last;

	if (steps > 1)
		transposed = lt_contiguous(transposed);
	if (!sequence.gates || !sequence.hiddens || !sequence.cells || !transposed)
		return failed();
	for (int64_t step = 0; step < steps; step++)
		TRY(step_forward(&sequence, operands[GIVEN], transposed, step));
	last = step_of(sequence.cells, steps);
	results[0] = steps_of(sequence.hiddens, 1, steps);
	results[1] = copy_into(op, new_result_like(device, &last, last.dtype), &last);
	if (!results[0] || !results[1])
		return failed();
	return record_results(
		results, 2,
		&(struct step){ op,
				&lstm_rule,
				{ operands, OPERAND_COUNT },
				SAVE({ sequence.gates }, { sequence.hiddens, FOR_INPUT(WEIGHT) },
				     { sequence.cells }, { sequence.weight }) });
}

static lt_status check_shapes(const lt_tensor *const *operands, const char *const *names)
{
	const lt_shape *inputs = &operands[GIVEN]->view->shape;
	const int64_t batch = inputs->dims[1], gates = inputs->dims[2];

	if (inputs->ndim != 3 || !inputs->dims[0] || gates % GATE_COUNT)
		return fail(LT_ERR_SHAPE, op,
			    "`inputs` %s is not [steps, batch, 4 * width], with a step",
			    SHAPE_TEXT(inputs));
	for (int i = HIDDEN; i < OPERAND_COUNT; i++) {
		const lt_shape wanted = LT_SHAPE(i == WEIGHT ? gates : batch, gates / GATE_COUNT);

		if (!shape_equal(&operands[i]->view->shape, &wanted))
			return fail(LT_ERR_SHAPE, op, "`%s` is %s, and `inputs` needs it to be %s",
				    names[i], SHAPE_TEXT(&operands[i]->view->shape),
				    SHAPE_TEXT(&wanted));
	}
	return LT_OK;
}

lt_tensor *lt_lstm(const lt_tensor *inputs, const lt_tensor *hidden, const lt_tensor *cell,
		   const lt_tensor *weight, lt_tensor **last_cell)
{
	static const char *const names[] = { "inputs", "hidden", "cell", "weight" };
	const lt_tensor *operands[] = { inputs, hidden, cell, weight };
	lt_tensor *results[2] = { NULL }, *narrowed[2] = { NULL }, *result = NULL;
	struct device *device;
	bool is_ready = true;
	lt_dtype dtype;
	lt_scope scope;

	if (INVALID_ARG(op, last_cell))
		return NULL;
	*last_cell = NULL;
	for (int i = 0; i < OPERAND_COUNT; i++) {
		if (invalid_arg(op, names[i], operands[i]))
			return NULL;
		if (!is_float(operands[i]->view->dtype))
			return fail_null(LT_ERR_DTYPE, op, "`%s` is %s, not a float", names[i],
					 dtypes[operands[i]->view->dtype].name);
	}
	device = common_device(op, operands, OPERAND_COUNT);
	if (!device || check_shapes(operands, names) ||
	    common_dtype(op, operands, OPERAND_COUNT, &dtype))
		return NULL;
	scope = op_scope_open(op);
	for (int i = 0; is_ready && i < OPERAND_COUNT; i++)
		is_ready =
			(operands[i] = as_operand(op, operands[i], compute_dtype(dtype), device));
	if (is_ready && !run_forward(operands, results))
		for (int i = 0; i < 2; i++)
			narrowed[i] = lt_cast(results[i], dtype);
	scope_return_all(scope, narrowed, (lt_tensor * *[]){ &result, last_cell }, 2);
	return result;
}
