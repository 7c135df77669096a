/* SPDX-License-Identifier: MIT */
/* The op table's gradients, each run as one map. */
#include <math.h>

#include "lower/map.h"
#include "ops/elementwise/elementwise.h"
#include "tape/node.h"

enum { INCOMING = SAVED_COUNT, VALUE_COUNT };

/* Values are loaded when a formula first mentions them. */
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
	const lt_tensor *x = slot == INCOMING ? f->grad : f->node->saved[slot];
	lt_dtype as = is_condition(f->node->arguments.opcode, slot) ? LT_BOOL : f->dtype;

	if (!(f->mentioned >> slot & 1))
		f->values[slot] = map_cast(map_load(&f->map, x->view, as), f->dtype);
	f->mentioned |= 1 << slot;
	return f->values[slot];
}

#define a value(f, 0)
#define b value(f, 1)
#define c value(f, 2)
#define y value(f, SAVED_RESULT)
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

lt_tensor *elementwise_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const struct view *like = grad->view;
	struct formula formula;
	struct reg result;

	map_start(&formula.map, "backward");
	formula.node = node;
	formula.grad = grad;
	formula.dtype = compute_dtype(node->dtype);
	formula.mentioned = 0;
	result = gradients[node->arguments.opcode](&formula, input);
	if (formula.mentioned == 1 << INCOMING && result.index == formula.values[INCOMING].index)
		return (lt_tensor *)grad;
	/* The forward pass's layout, where it shows, is the one that the next gradient wants. */
	for (int slot = 0; slot < SAVED_COUNT; slot++)
		if (node->saved[slot] && shape_equal(&node->saved[slot]->view->shape, &node->shape))
			like = node->saved[slot]->view;
	return map_into(new_result_like(node->device, like, formula.dtype), result);
}
