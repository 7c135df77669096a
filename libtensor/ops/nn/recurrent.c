/* SPDX-License-Identifier: MIT */
/* One step of an LSTM or a GRU. */
#include <libtensor/elementwise.h>
#include <libtensor/linalg.h>
#include <libtensor/recurrent.h>
#include <libtensor/view.h>

#include "core/error.h"
#include "core/tensor.h"
#include "lower/result.h"
#include "lower/results.h"

#define MAX_GATES 4

struct cell {
	const char *op;
	int gates;
	const lt_tensor *inputs, *hidden, *weight, *bias;
};

static lt_status check_operand(const char *op, const char *name, const lt_tensor *x,
			       const lt_shape *shape)
{
	if (!shape_equal(&x->view->shape, shape))
		return fail(LT_ERR_SHAPE, op, "`%s` is %s, and `hidden` needs it to be %s", name,
			    SHAPE_TEXT(&x->view->shape), SHAPE_TEXT(shape));
	if (!x->quantized && !is_float(x->view->dtype))
		return fail(LT_ERR_DTYPE, op, "`%s` is %s, not a float", name,
			    dtypes[x->view->dtype].name);
	return LT_OK;
}

static lt_status check_cell(const struct cell *cell)
{
	const lt_tensor *inputs = cell->inputs, *hidden = cell->hidden, *weight = cell->weight,
			*bias = cell->bias;
	const char *op = cell->op;
	int64_t batch, width, outputs;

	if (INVALID_ARG(op, inputs) || INVALID_ARG(op, hidden) || INVALID_HANDLE(op, weight) ||
	    INVALID_OPTIONAL(op, bias))
		return failed();
	batch = hidden->view->shape.dims[0];
	width = hidden->view->shape.dims[1];
	if (hidden->view->shape.ndim != 2 || __builtin_mul_overflow(width, cell->gates, &outputs))
		return fail(LT_ERR_SHAPE, op, "`hidden` %s is not [batch, width]",
			    SHAPE_TEXT(&hidden->view->shape));
	TRY(check_operand(op, "hidden", hidden, &hidden->view->shape));
	TRY(check_operand(op, "inputs", inputs, &LT_SHAPE(batch, outputs)));
	TRY(check_operand(op, "weight", weight, &LT_SHAPE(outputs, width)));
	return bias == LT_NONE ? LT_OK : check_operand(op, "bias", bias, &LT_SHAPE(outputs));
}

static lt_status split_gates(const struct cell *cell, const lt_tensor *x, lt_tensor **gates)
{
	int64_t width = cell->hidden->view->shape.dims[1];

	return lt_split(x, 1, (int64_t[MAX_GATES]){ width, width, width, width }, gates,
			cell->gates);
}

lt_tensor *lt_lstm_cell(const lt_tensor *inputs, const lt_tensor *hidden, const lt_tensor *cell,
			const lt_tensor *weight, const lt_tensor *bias, lt_tensor **next_cell)
{
	const struct cell lstm = { "lstm_cell", 4, inputs, hidden, weight, bias };
	lt_tensor *gates[MAX_GATES], *states[2] = { NULL }, *result = NULL;
	lt_scope scope;

	if (INVALID_ARG(lstm.op, next_cell))
		return NULL;
	*next_cell = NULL;
	if (check_cell(&lstm) || INVALID_ARG(lstm.op, cell) ||
	    check_operand(lstm.op, "cell", cell, &hidden->view->shape))
		return NULL;
	scope = op_scope_open(lstm.op);
	if (!split_gates(&lstm, lt_add(inputs, lt_linear(hidden, weight, bias)), gates)) {
		states[1] = lt_add(lt_mul(lt_sigmoid(gates[1]), cell),
				   lt_mul(lt_sigmoid(gates[0]), lt_tanh(gates[2])));
		states[0] = lt_mul(lt_sigmoid(gates[3]), lt_tanh(states[1]));
	}
	scope_return_all(scope, states, (lt_tensor * *[]){ &result, next_cell }, 2);
	return result;
}

lt_tensor *lt_gru_cell(const lt_tensor *inputs, const lt_tensor *hidden, const lt_tensor *weight,
		       const lt_tensor *bias)
{
	const struct cell gru = { "gru_cell", 3, inputs, hidden, weight, bias };
	lt_tensor *given[MAX_GATES], *recurrent[MAX_GATES], *reset, *candidate;
	lt_scope scope;

	if (check_cell(&gru))
		return NULL;
	scope = op_scope_open(gru.op);
	if (split_gates(&gru, inputs, given) ||
	    split_gates(&gru, lt_linear(hidden, weight, bias), recurrent))
		return lt_scope_return(scope, NULL);
	reset = lt_sigmoid(lt_add(given[0], recurrent[0]));
	candidate = lt_tanh(lt_add(given[2], lt_mul(reset, recurrent[2])));
	return lt_scope_return(
		scope, lt_lerp(candidate, hidden, lt_sigmoid(lt_add(given[1], recurrent[1]))));
}
