/* SPDX-License-Identifier: MIT */
/* RNN, GRU and LSTM. The input's share of every step is one product, made before the steps. */
#include <stdlib.h>
#include <strings.h>

#include "onnx/operators/shared.h"

enum { INPUT, WEIGHT, RECURRENCE, BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES };

/* At load, W and R may each be replaced by a matrix for each direction, from these inputs on. */
enum { PACKED_WEIGHTS = 12, PACKED_RECURRENCES = 14 };

static size_t packed_place(size_t input)
{
	return input == WEIGHT ? PACKED_WEIGHTS : PACKED_RECURRENCES;
}

/* DynamicQuantizeLSTM has a weight's scale at this input, and its zero point at the next. */
static size_t scale_place(size_t input)
{
	return input == WEIGHT ? PEEPHOLES + 1 : PEEPHOLES + 3;
}

static int direction_count(const struct node *node)
{
	return same_text(text_attribute(node, "direction", ""), "bidirectional") ? 2 : 1;
}

/* One direction of a layer. Its tensors are f32 or f64. */
struct direction {
	const struct call *call;
	const struct cell_kind *kind;
	int number;
	int64_t width;
	bool is_quantized; /* the left operand of each product is first rounded to 8 bits */
	lt_tensor *recurrence, *recurrence_bias, *peepholes;
	lt_tensor *states[2]; /* the hidden state, and an LSTM's cell */
};

struct cell_kind {
	int gates, state_count;
	const char *activations[3];
	/* Sets the next states, from the input's share of the gates [batch, gates * width]. */
	void (*step)(const struct direction *direction, const lt_tensor *inputs, lt_tensor **next);
};

static lt_tensor *affine(const lt_tensor *x, const lt_tensor *alpha, const lt_tensor *beta)
{
	return lt_add(lt_mul(x, alpha), beta);
}

static lt_tensor *scaled_tanh(const lt_tensor *x, const lt_tensor *alpha, const lt_tensor *beta)
{
	return lt_mul(lt_tanh(lt_mul(x, beta)), alpha);
}

static lt_tensor *thresholded_relu(const lt_tensor *x, const lt_tensor *alpha)
{
	return lt_where(lt_gt(x, alpha), x, lt_int(0));
}

static lt_tensor *softplus(const lt_tensor *x)
{
	return lt_softplus(x, lt_float(1));
}

static const struct activation {
	const char *name;
	lt_tensor *(*plain)(const lt_tensor *x);
	lt_tensor *(*with_alpha)(const lt_tensor *x, const lt_tensor *alpha);
	lt_tensor *(*with_both)(const lt_tensor *x, const lt_tensor *alpha, const lt_tensor *beta);
	float alpha, beta;
} activations[] = {
	{ "Sigmoid", lt_sigmoid },
	{ "Tanh", lt_tanh },
	{ "Relu", lt_relu },
	{ "Softsign", lt_softsign },
	{ "Softplus", softplus },
	{ "LeakyRelu", .with_alpha = lt_leaky_relu, .alpha = 0.01F },
	{ "ThresholdedRelu", .with_alpha = thresholded_relu, .alpha = 1 },
	{ "Elu", .with_alpha = lt_elu, .alpha = 1 },
	{ "HardSigmoid", .with_both = lt_hardsigmoid, 0.2F, 0.5F },
	{ "Affine", .with_both = affine, 1, 0 },
	{ "ScaledTanh", .with_both = scaled_tanh, 1, 1 },
};

static const struct activation *find_activation(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(activations); i++)
		if (!strcasecmp(activations[i].name, name))
			return &activations[i];
	return NULL;
}

static lt_tensor *parameter_at(const struct node *node, const char *name, size_t position,
			       double otherwise)
{
	const struct attribute *list = find_attribute(node, name);

	return lt_float(list && position < list->count ? list->reals[position] : otherwise);
}

/* The lists of alphas and betas have an entry only for each activation that takes one. */
static lt_tensor *activate(const struct direction *direction, size_t role, const lt_tensor *x)
{
	const char *const *defaults = direction->kind->activations;
	size_t roles = 1 + !!defaults[1] + !!defaults[2],
	       position = direction->number * roles + role;
	const struct node *node = direction->call->node;
	const struct attribute *names = find_attribute(node, "activations");
	const struct activation *activation = find_activation(defaults[role]);
	size_t alphas = 0, betas = 0;
	lt_tensor *alpha;

	if (names && position >= names->count)
		return fail_null(LT_ERR_FORMAT, "it has too few activations");
	for (size_t i = 0; names && activation && i <= position; i++) {
		alphas += i && !activation->plain;
		betas += i && activation->with_both;
		activation = find_activation(names->texts[i]);
	}
	if (!activation || activation->plain)
		return activation ? activation->plain(x) : NULL;
	alpha = parameter_at(node, "activation_alpha", alphas, activation->alpha);
	if (activation->with_alpha)
		return activation->with_alpha(x, alpha);
	return activation->with_both(
		x, alpha, parameter_at(node, "activation_beta", betas, activation->beta));
}

static lt_tensor *gate(const struct direction *direction, size_t role, const lt_tensor *x)
{
	double limit = real_attribute(direction->call->node, "clip", 0);

	return activate(direction, role,
			limit > 0 ? lt_clamp(x, lt_float(-limit), lt_float(limit)) : x);
}

/* Returns `count` gates' worth of an axis, from gate `first` on. */
static lt_tensor *gates_of(const struct direction *direction, const lt_tensor *x, int axis,
			   int first, int count)
{
	return x == LT_NONE ? LT_NONE :
			      lt_slice(x, axis, first * direction->width,
				       (first + count) * direction->width, 1);
}

static lt_tensor *project(const struct direction *direction, const lt_tensor *x,
			  const lt_tensor *weight, const lt_tensor *bias)
{
	lt_tensor *scale, *zero_point;

	if (direction->is_quantized && x) {
		x = quantize_dynamically(x, &scale, &zero_point);
		x = dequantized(x, scale, zero_point);
	}
	return lt_linear(x, weight, bias);
}

static lt_tensor *recur(const struct direction *direction, const lt_tensor *hidden, int first,
			int count)
{
	const lt_tensor *weight = direction->recurrence;

	return project(direction, hidden,
		       lt_is_quantized(weight) ? weight :
						 gates_of(direction, weight, 0, first, count),
		       gates_of(direction, direction->recurrence_bias, 0, first, count));
}

static void step_rnn(const struct direction *direction, const lt_tensor *inputs, lt_tensor **next)
{
	next[0] = gate(direction, 0, lt_add(inputs, recur(direction, direction->states[0], 0, 1)));
}

static void step_gru(const struct direction *direction, const lt_tensor *inputs, lt_tensor **next)
{
	const lt_tensor *hidden = direction->states[0];
	lt_tensor *both =
		gate(direction, 0,
		     lt_add(gates_of(direction, inputs, 1, 0, 2), recur(direction, hidden, 0, 2)));
	lt_tensor *reset = gates_of(direction, both, 1, 1, 1), *candidate;

	if (integer_attribute(direction->call->node, "linear_before_reset", 0))
		candidate = lt_mul(reset, recur(direction, hidden, 2, 1));
	else
		candidate = recur(direction, lt_mul(reset, hidden), 2, 1);
	candidate = gate(direction, 1, lt_add(gates_of(direction, inputs, 1, 2, 1), candidate));
	next[0] = lt_lerp(candidate, hidden, gates_of(direction, both, 1, 0, 1));
}

/*
 * The gates are in the order input, output, forget, cell, and so are the first three's peepholes.
 */
static lt_tensor *lstm_gate(const struct direction *direction, const lt_tensor *sums, int number,
			    const lt_tensor *cell)
{
	lt_tensor *x = gates_of(direction, sums, 1, number, 1);

	if (direction->peepholes != LT_NONE)
		x = lt_add(x,
			   lt_mul(gates_of(direction, direction->peepholes, 0, number, 1), cell));
	return gate(direction, 0, x);
}

static void step_lstm(const struct direction *direction, const lt_tensor *inputs, lt_tensor **next)
{
	lt_tensor *sums = lt_add(inputs, recur(direction, direction->states[0], 0, 4));
	lt_tensor *cell = direction->states[1], *input = lstm_gate(direction, sums, 0, cell);
	lt_tensor *forget = integer_attribute(direction->call->node, "input_forget", 0) ?
				    lt_sub(lt_int(1), input) :
				    lstm_gate(direction, sums, 2, cell);

	next[1] = lt_add(lt_mul(forget, cell),
			 lt_mul(input, gate(direction, 1, gates_of(direction, sums, 1, 3, 1))));
	next[0] = lt_mul(lstm_gate(direction, sums, 1, next[1]), activate(direction, 2, next[1]));
}

/* With "layout", the batch is the first axis of the input, the states and the outputs. */
static lt_tensor *with_batch_at(const struct call *call, const lt_tensor *x, int from, int to)
{
	return integer_attribute(call->node, "layout", 0) ?
		       lt_moveaxis(x, LT_AXES(from), LT_AXES(to)) :
		       (lt_tensor *)x;
}

static lt_tensor *own_part(const struct direction *direction, const lt_tensor *x)
{
	return x == LT_NONE ? LT_NONE : lt_select(widened(x), 0, direction->number);
}

static lt_tensor *own_weight(const struct direction *direction, size_t input)
{
	const struct call *call = direction->call;

	return has(call, input) ? own_part(direction, call->in[input]) :
				  call->in[packed_place(input) + direction->number];
}

/* Returns the input's share of the gates [steps, batch, gates * width]. */
static lt_tensor *start_direction(struct direction *direction, const lt_tensor *x)
{
	const struct call *call = direction->call;
	lt_tensor *bias = own_part(direction, call->in[BIAS]);
	int gates = direction->kind->gates;

	direction->recurrence = own_weight(direction, RECURRENCE);
	direction->recurrence_bias = gates_of(direction, bias, 0, gates, gates);
	direction->peepholes = own_part(direction, call->in[PEEPHOLES]);
	if (!direction->recurrence || !direction->recurrence_bias || !direction->peepholes)
		return NULL;
	for (int i = 0; i < direction->kind->state_count; i++) {
		const lt_tensor *given =
			has(call, HIDDEN + i) ?
				own_part(direction,
					 with_batch_at(call, call->in[HIDDEN + i], 0, 1)) :
				lt_int(0);

		direction->states[i] = lt_full(given, LT_SHAPE(lt_dim(x, 1), direction->width),
					       lt_dtype_of(x), NULL);
		if (!direction->states[i])
			return NULL;
	}
	return project(direction, x, own_weight(direction, WEIGHT),
		       gates_of(direction, bias, 0, 0, gates));
}

/* Past the end of its sequence, a row keeps its states and gives zeros. */
static lt_status take_step(struct direction *direction, const lt_tensor *inputs, lt_tensor *y,
			   int64_t step)
{
	const struct call *call = direction->call;
	lt_scope scope = lt_scope_open();
	lt_tensor *next[2] = { NULL }, *output;
	lt_status status;

	direction->kind->step(direction, lt_select(inputs, 0, step), next);
	output = next[0];
	if (has(call, LENGTHS)) {
		lt_tensor *is_live = lt_gt(along(call->in[LENGTHS], 0, 2), lt_int(step));

		output = lt_where(is_live, output, lt_int(0));
		for (int i = 0; i < direction->kind->state_count; i++)
			next[i] = lt_where(is_live, next[i], direction->states[i]);
	}
	status = lt_copy_(lt_select(y, 0, step), output);
	for (int i = 0; !status && i < direction->kind->state_count; i++)
		status = lt_copy_(direction->states[i], next[i]);
	lt_scope_close(scope);
	return status;
}

/* Returns the shape that an input had in the file, even if it has been packed. */
static lt_shape given_shape(const struct call *call, size_t input)
{
	const lt_tensor *matrix;

	if (has(call, input) || input > RECURRENCE)
		return lt_shape_of(call->in[input]);
	matrix = call->in[packed_place(input)];
	return LT_SHAPE(direction_count(call->node), lt_dim(matrix, 0), lt_dim(matrix, 1));
}

/* The steps slice and broadcast, so they would take many wrong shapes without an error. */
static lt_status check_weights(const struct call *call, const struct cell_kind *kind, int64_t width)
{
	int64_t count = direction_count(call->node), rows = kind->gates * width;
	const struct {
		const char *name;
		size_t input;
		lt_shape shape;
	} needs[] = {
		{ "R", RECURRENCE, LT_SHAPE(count, rows, width) },
		{ "W", WEIGHT, LT_SHAPE(count, rows, lt_dim(call->in[INPUT], 2)) },
		{ "B", BIAS, LT_SHAPE(count, 2 * rows) },
		{ "P", PEEPHOLES, LT_SHAPE(count, 3 * width) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		size_t input = needs[i].input;

		if ((input <= RECURRENCE || has(call, input)) &&
		    !lt_shape_equal(given_shape(call, input), needs[i].shape))
			return fail(LT_ERR_SHAPE, "%s is %s, and the layer needs %s", needs[i].name,
				    describe(given_shape(call, input)).text,
				    describe(needs[i].shape).text);
	}
	return LT_OK;
}

static lt_tensor *run_layer(struct call *call, const struct cell_kind *kind, bool is_quantized)
{
	const char *way = text_attribute(call->node, "direction", "forward");
	int count = direction_count(call->node);
	lt_tensor *x, *y, *finals[2][2];
	int64_t steps, width;

	if (check_rank_of(call->in[INPUT], "X", 3, 3) ||
	    (has(call, RECURRENCE) && check_rank_of(call->in[RECURRENCE], "R", 3, 3)))
		return NULL;
	x = with_batch_at(call, widened(call->in[INPUT]), 0, 1);
	width = integer_attribute(call->node, "hidden_size", given_shape(call, RECURRENCE).dims[2]);
	if (!x || check_extent("the hidden size", width, 1) || check_weights(call, kind, width))
		return NULL;
	steps = lt_dim(x, 0);
	y = lt_empty(LT_SHAPE(steps, count, lt_dim(x, 1), width), lt_dtype_of(x), NULL);
	for (int number = 0; number < count; number++) {
		struct direction direction = { call, kind, number, width, is_quantized };
		lt_tensor *inputs = start_direction(&direction, x), *own = lt_select(y, 1, number);
		bool is_reversed = number || same_text(way, "reverse");

		if (!inputs || !own)
			return NULL;
		for (int64_t step = 0; step < steps && lt_numel(y); step++)
			if (take_step(&direction, inputs, own,
				      is_reversed ? steps - 1 - step : step))
				return NULL;
		for (int i = 0; i < kind->state_count; i++)
			finals[i][number] = direction.states[i];
	}
	for (int i = 0; i < kind->state_count; i++)
		call->out[1 + i] = cast_like(
			with_batch_at(call, lt_stack(finals[i], count, 0), 1, 0), call->in[INPUT]);
	return cast_like(with_batch_at(call, y, 2, 0), call->in[INPUT]);
}

static const struct cell_kind lstm_cell = { 4, 2, { "Sigmoid", "Tanh", "Tanh" }, step_lstm };

static lt_tensor *rnn(struct call *call)
{
	return run_layer(call, &(struct cell_kind){ 1, 1, { "Tanh" }, step_rnn }, false);
}

static lt_tensor *gru(struct call *call)
{
	return run_layer(call, &(struct cell_kind){ 3, 1, { "Sigmoid", "Tanh" }, step_gru }, false);
}

static lt_tensor *lstm(struct call *call)
{
	return run_layer(call, &lstm_cell, false);
}

static lt_tensor *quantized_lstm(struct call *call)
{
	return run_layer(call, &lstm_cell, true);
}

static const char *layer_lacks(const struct node *node)
{
	const struct attribute *names = find_attribute(node, "activations");

	for (size_t i = 0; names && i < names->count; i++)
		if (!find_activation(names->texts[i]))
			return "an activation that the standard does not list";
	return NULL;
}

static const char *quantized_lstm_lacks(const struct node *node)
{
	for (size_t i = WEIGHT; i <= RECURRENCE; i++)
		if (may_vary(node, i) || may_vary(node, scale_place(i)) ||
		    may_vary(node, scale_place(i) + 1))
			return VARYING_WEIGHT;
	return layer_lacks(node);
}

static lt_status pack_directions(lt_model *model, struct node *node, size_t input)
{
	const lt_tensor *weight = constant_of(node, input);

	if (!model->is_on_cpu || !weight || lt_dtype_of(weight) != LT_F32 || lt_ndim(weight) != 3 ||
	    lt_dim(weight, 0) != direction_count(node) || node->inputs[input]->uses > 1)
		return LT_OK;
	for (int i = 0; i < direction_count(node); i++)
		TRY(set_input(model, node, packed_place(input) + i,
			      constant_new(model, lt_pack(lt_select(weight, 0, i)))));
	drop_input(node, input);
	return LT_OK;
}

/* A GRU multiplies by parts of its recurrence, which a packed matrix does not have. */
static lt_status prepare_gru(lt_model *model, struct node *node)
{
	return pack_directions(model, node, WEIGHT);
}

static lt_status prepare_layer(lt_model *model, struct node *node)
{
	TRY(pack_directions(model, node, WEIGHT));
	return pack_directions(model, node, RECURRENCE);
}

/*
 * Returns one direction's matrix, still in bytes. The file has [directions, in, out], with a scale
 * and a zero point for each direction, or for each of its outputs.
 */
static lt_tensor *encoded_direction(const struct node *node, size_t input, int number)
{
	lt_tensor *codes = lt_contiguous(lt_t(lt_select(constant_of(node, input), 0, number)));
	lt_tensor *parameters[2];

	for (size_t i = 0; i < 2; i++) {
		lt_tensor *given = lt_reshape(constant_of(node, scale_place(input) + i),
					      LT_SHAPE(direction_count(node), -1));

		parameters[i] = lt_expand(lt_select(given, 0, number), LT_SHAPE(lt_dim(codes, 0)));
	}
	return lt_encoded_from(codes, lt_shape_of(codes),
			       lt_dtype_of(codes) == LT_I8 ? "affine_i8" : "affine_u8",
			       parameters[0], parameters[1], NULL);
}

static lt_status prepare_quantized_lstm(lt_model *model, struct node *node)
{
	for (size_t i = WEIGHT; i <= RECURRENCE; i++) {
		const lt_tensor *weight = constant_of(node, i);

		if (!weight || !constant_of(node, scale_place(i)) ||
		    !constant_of(node, scale_place(i) + 1))
			return fail(LT_ERR_UNAVAILABLE,
				    "its weights, scales and zero points must be constants");
		TRY(check_rank_of(weight, "a weight", 3, 3));
		if (lt_dim(weight, 0) != direction_count(node))
			return fail(LT_ERR_SHAPE, "a weight is %s, for %d directions",
				    describe(lt_shape_of(weight)).text, direction_count(node));
		for (int number = 0; number < direction_count(node); number++) {
			lt_tensor *matrix = encoded_direction(node, i, number);

			TRY(set_input(
				model, node, packed_place(i) + number,
				constant_new(model, model->is_on_cpu ? lt_pack(matrix) : matrix)));
		}
		drop_input(node, i);
	}
	return LT_OK;
}

#define RECURRENT                                                    \
	"activation_alpha:F activation_beta:F activations:S clip:f " \
	"direction:s=forward|reverse|bidirectional hidden_size:i layout:i=0|1"

const struct operator_row recurrent_operators[] = {
	{ "GRU", 7, gru, "TTTttt", RECURRENT " linear_before_reset:i", 2, IS_STEPWISE, prepare_gru,
	  .lacks = layer_lacks },
	{ "LSTM", 7, lstm, "TTTttttt", RECURRENT " input_forget:i", 3, IS_STEPWISE, prepare_layer,
	  .lacks = layer_lacks },
	{ "RNN", 7, rnn, "TTTttt", RECURRENT, 2, IS_STEPWISE, prepare_layer, .lacks = layer_lacks },
	{ NULL },
};

const struct operator_row microsoft_recurrent_operators[] = {
	{ "DynamicQuantizeLSTM", 1, quantized_lstm, "TTTtttttTTTT", RECURRENT " input_forget:i", 3,
	  IS_STEPWISE | NEEDS_PREPARING, prepare_quantized_lstm, .lacks = quantized_lstm_lacks },
	{ NULL },
};
