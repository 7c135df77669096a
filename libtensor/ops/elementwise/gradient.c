/* SPDX-License-Identifier: MIT */
/* The op table's gradients, each run as one map. */
#include "ops/elementwise/gradient.h"

#include <math.h>

#include "lower/map.h"

enum { INCOMING = SLOT_COUNT, VALUE_COUNT };

struct row_arguments {
	enum opcode opcode;
	int conditions;
};

/* A gradient formula as it is turned into a map. It loads each value at its first mention. */
struct formula {
	struct map map;
	const struct node *node;
	const lt_tensor *grad;
	lt_dtype dtype;
	int mentioned;
	struct reg values[VALUE_COUNT];
};

static struct reg value(struct formula *f, int slot)
{
	const lt_tensor *x = slot == INCOMING ? f->grad : saved_tensor(f->node, slot);
	const struct row_arguments *row = f->node->arguments;
	lt_dtype as = row->conditions >> slot & 1 ? LT_BOOL : f->dtype;

	if (!(f->mentioned >> slot & 1))
		f->values[slot] = map_cast(map_load(&f->map, x->view, as), f->dtype);
	f->mentioned |= 1 << slot;
	return f->values[slot];
}

#define a value(f, 0)
#define b value(f, 1)
#define c value(f, 2)
#define y value(f, RESULT_SLOT)
#define g value(f, INCOMING)
#define K(number) map_real(&f->map, number, f->dtype)
#define NO_GRAD ((struct reg){ NULL })

#define CHOOSE(...) CHOOSE_OF_THREE(__VA_ARGS__, NO_GRAD, NO_GRAD)
#define CHOOSE_OF_THREE(first, second, third, ...) \
	(input == 0 ? (first) : input == 1 ? (second) : (third))

#define OP(name, NAME, arity, rule, formula_, gradients, ...)           \
	static struct reg name##_gradient(struct formula *f, int input) \
	{                                                               \
		return CHOOSE gradients;                                \
	}
#include "command/ops.def"

static struct reg (*const gradients[OPCODE_COUNT])(struct formula *f, int input) = {
#define OP(name, NAME, ...) [OP_##NAME] = name##_gradient,
#include "command/ops.def"
};

/*
 * A gradient that only one input needs, and that nothing else can see, is replaced where it lies.
 */
static bool can_overwrite(const struct node *node, const lt_tensor *grad, const struct view *like,
			  lt_dtype dtype)
{
	int wanted = 0;

	for (int i = 0; i < node->input_count; i++)
		wanted += wants_gradient(node, i);
	for (int axis = 0; axis < like->shape.ndim; axis++)
		if (like->shape.dims[axis] > 1 && like->strides[axis] != grad->view->strides[axis])
			return false;
	return wanted == 1 && grad->view->dtype == dtype && view_is_dense(grad->view) &&
	       is_private(grad);
}

static lt_tensor *input_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const struct row_arguments *row = node->arguments;
	const struct view *like = grad->view;
	struct formula formula;
	struct reg result;

	map_start(&formula.map, "backward");
	formula.node = node;
	formula.grad = grad;
	formula.dtype = compute_dtype(grad->view->dtype);
	formula.mentioned = 0;
	result = gradients[row->opcode](&formula, input);
	if (formula.mentioned == 1 << INCOMING && result.index == formula.values[INCOMING].index)
		return (lt_tensor *)grad;
	/* The next gradient rule will want the forward pass's layout, which a saved value shows. */
	for (int slot = 0; slot < SLOT_COUNT; slot++) {
		const lt_tensor *saved = saved_tensor(node, slot);

		if (saved && shape_equal(&saved->view->shape, &grad->view->shape))
			like = saved->view;
	}
	if (can_overwrite(node, grad, like, formula.dtype))
		return map_store(result, grad->view) ? NULL : (lt_tensor *)grad;
	return map_into(new_result_like(device_of(grad), like, formula.dtype), result);
}

static void elementwise_backward(struct node *node, const lt_tensor *grad)
{
	for (int i = 0; i < node->input_count; i++)
		if (wants_gradient(node, i))
			node->inputs[i].grad = input_gradient(node, i, grad);
}

static const struct gradient_rule elementwise_rule = { elementwise_backward };

lt_tensor *record_elementwise(const char *op, lt_tensor *result, enum opcode opcode, int conditions,
			      const lt_tensor *const operands[MAX_ARITY])
{
	struct row_arguments row = { opcode, conditions };
	struct save saves[SLOT_COUNT] = { 0 };
	struct step step = { op,
			     &elementwise_rule,
			     { operands, opcode_arity(opcode) },
			     { saves, SLOT_COUNT },
			     ARGUMENTS(&row) };

	for (int input = 0; input < step.inputs.count; input++) {
		int needs = elementwise_needs(opcode, input);

		if (needs < 0)
			step.constant_inputs |= FOR_INPUT(input);
		for (int slot = 0; needs > 0 && slot < SLOT_COUNT; slot++) {
			if (!(needs >> slot & 1))
				continue;
			saves[slot].tensor = slot == RESULT_SLOT ? result : operands[slot];
			saves[slot].needed_by |= FOR_INPUT(input);
		}
	}
	return record(result, &step);
}
