/* SPDX-License-Identifier: MIT */
/* The op table's gradients, each run as one map. */
#include "autograd/tape.h"
#include "ops/map.h"

enum { INCOMING = SAVED_COUNT, VALUE_COUNT };

/* Values are loaded when a formula first mentions them. Without a node, it only notes which. */
struct formula {
	struct map map;
	const struct node *node;
	const lt_tensor *grad;
	lt_dtype dtype;
	int mentioned;
	struct reg values[VALUE_COUNT];
};

static struct reg load(struct formula *f, int slot)
{
	const lt_tensor *x = slot == INCOMING ? f->grad : f->node->saved[slot];
	bool is_condition = slot == 0 && f->node->arguments.opcode == OP_WHERE;

	return map_cast(map_load(&f->map, x->view, is_condition ? LT_BOOL : f->dtype), f->dtype);
}

static struct reg value(struct formula *f, int slot)
{
	if (!(f->mentioned >> slot & 1))
		f->values[slot] = f->node ? load(f, slot) : map_real(&f->map, 0, f->dtype);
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

/* What one of two contenders gets: nothing if it lost, half on a tie. */
#define SHARE(grad, lost, tied) WHERE(lost, K(0), WHERE(tied, MUL(grad, K(0.5)), grad))

#define CHOOSE(...) CHOOSE_OF_THREE(__VA_ARGS__, NO_GRAD, NO_GRAD)
#define CHOOSE_OF_THREE(first, second, third, ...) \
	(input == 0 ? (first) : input == 1 ? (second) : (third))

static struct reg express(struct formula *f, enum opcode opcode, int input)
{
	switch (opcode) {
#define OP(name, NAME, arity, rule, formula, gradients) \
	case OP_##NAME:                                 \
		return CHOOSE gradients;
#include "stream/ops.def"
	default:
		return NO_GRAD;
	}
}

static void start(struct formula *formula, const struct node *node, const lt_tensor *grad)
{
	map_start(&formula->map, "backward");
	formula->node = node;
	formula->grad = grad;
	formula->dtype = node ? compute_dtype(node->dtype) : LT_F32;
	formula->mentioned = 0;
}

int elementwise_needs(enum opcode opcode, int input)
{
	struct formula formula;

	start(&formula, NULL, NULL);
	return express(&formula, opcode, input).map ? formula.mentioned & ~(1 << INCOMING) : -1;
}

lt_tensor *elementwise_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const struct view *like = grad->view;
	struct formula formula;
	struct reg result;

	start(&formula, node, grad);
	result = express(&formula, node->arguments.opcode, input);
	if (formula.mentioned == 1 << INCOMING && result.index == formula.values[INCOMING].index)
		return (lt_tensor *)grad;
	/* The forward pass's layout, where it shows, is the one that the next gradient wants. */
	for (int slot = 0; slot < SAVED_COUNT; slot++)
		if (node->saved[slot] && shape_equal(&node->saved[slot]->view->shape, &node->shape))
			like = node->saved[slot]->view;
	return map_into(new_result_like(node->device, like, formula.dtype), result);
}
