/* SPDX-License-Identifier: MIT */
/* Writing the tape. */
#include "tape/node.h"

#include <libtensor/autograd.h>

#include "core/error.h"
#include "core/recycle.h"

_Static_assert(sizeof(struct node) <= MAX_RECYCLED_SIZE, "nodes are recycled");

static _Thread_local bool paused;

bool lt_set_grad_enabled(bool enabled)
{
	bool was = !paused;

	paused = !enabled;
	return was;
}

bool lt_grad_enabled(void)
{
	return !paused;
}

/* With a list rather than by recursion: a tape can be millions of nodes long. */
static void destroy_nodes(struct history *history)
{
	struct node *doomed = (struct node *)history;

	doomed->next = NULL;
	while (doomed) {
		struct node *node = doomed;

		doomed = node->next;
		for (int i = 0; i < MAX_ARITY; i++) {
			struct node *input = node->inputs[i];

			if (input && count_down(&input->history.references)) {
				input->next = doomed;
				doomed = input;
			}
		}
		free_saved(node);
		lt_release(node->grad);
		lt_release(node->hooked_part);
		recycled_free(node, sizeof(*node));
	}
}

struct node *attach_node(lt_tensor *result, const struct step *step)
{
	struct node *node = recycled_allocate(sizeof(*node));

	if (!node)
		return NULL;
	*node = (struct node){
		.history = { 1, destroy_nodes },
		.op = step->op,
		.rule = step->rule,
		.arguments = step->arguments,
		.shape = result->view->shape,
		.dtype = result->view->dtype,
		.device = result->view->storage->device,
		.shares_leaf_storage = step->rule == RULE_LEAF,
		.grad_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	set_history(result, &node->history);
	return node;
}

static bool is_given(const lt_tensor *x)
{
	return x && x != LT_NONE;
}

/* A leaf has no past for a write to falsify. */
static bool is_outdated(const lt_tensor *x)
{
	const struct storage *storage = x->view->storage;
	const struct node *node = node_of(x);

	if (!node)
		return tensor_of(x)->seen_writes != storage->recorded_writes;
	return tensor_of(x)->seen_writes != storage->writes && !node->shares_leaf_storage;
}

lt_status check_history(const char *op, const lt_tensor *x)
{
	if (is_outdated(x))
		return fail(LT_ERR_STATE, op,
			    "an operand was written through another view, or without recording, so "
			    "the tape does not know its values (write out of place, or detach it)");
	return LT_OK;
}

bool tape_follows(const lt_tensor *const *operands, int count)
{
	for (int i = 0; i < count; i++)
		if (is_given(operands[i]) && (node_of(operands[i]) || is_outdated(operands[i])))
			return !paused;
	return false;
}

static lt_status link_inputs(lt_tensor *result, const struct step *step)
{
	struct node *node = NULL;
	int needed = 0;

	for (int i = 0; i < MAX_ARITY && is_given(step->inputs[i]); i++) {
		struct node *input = node_of(step->inputs[i]);
		int needs = step->rule == RULE_ELEMENTWISE ?
				    elementwise_needs(step->arguments.opcode, i) :
				    gradient_rules[step->rule].needs[i];

		TRY(check_history(step->op, step->inputs[i]));
		if (!input || needs < 0)
			continue;
		if (!node)
			node = attach_node(result, step);
		if (!node)
			return failed();
		count_up(&input->history.references);
		node->inputs[i] = input;
		node->shares_leaf_storage |=
			input->shares_leaf_storage &&
			step->inputs[i]->view->storage == result->view->storage;
		needed |= needs;
	}
	for (int slot = 0; slot < SAVED_COUNT; slot++)
		if (needed >> slot & 1)
			TRY(save_value(node, slot,
				       slot == SAVED_RESULT ? result : step->inputs[slot]));
	return LT_OK;
}

lt_tensor *record(lt_tensor *result, const struct step *step)
{
	if (!result || !is_float(result->view->dtype) || !tape_follows(step->inputs, MAX_ARITY) ||
	    !link_inputs(result, step))
		return result;
	lt_release(result);
	return NULL;
}

lt_status check_recorded_write(const char *op, const lt_tensor *target)
{
	struct node *node = node_of(target);

	if (node && node->shares_leaf_storage)
		return fail(LT_ERR_STATE, op,
			    "the target is a leaf that requires a gradient, or a view of one (turn "
			    "recording off with lt_set_grad_enabled)");
	return LT_OK;
}

void record_write(lt_tensor *target, const lt_tensor *source)
{
	struct history *history = tensor_of(source)->history;

	if (history) {
		count_up(&history->references);
		target->view->storage->recorded_writes++;
		node_of(source)->is_write = true;
	}
	set_history(target, history);
}

bool only_write_since(const lt_tensor *x, const lt_tensor *view)
{
	const struct storage *storage = x->view->storage;

	return node_of(view) && node_of(view)->is_write &&
	       tensor_of(view)->seen_writes == storage->writes &&
	       tensor_of(x)->seen_writes + 1 ==
		       (node_of(x) ? storage->writes : storage->recorded_writes);
}

lt_tensor *excused_twin(const lt_tensor *x)
{
	lt_tensor *twin = tensor_twin(x);

	if (twin)
		tensor_of(twin)->seen_writes++;
	return twin;
}

bool lt_requires_grad(const lt_tensor *x)
{
	return !INVALID_HANDLE("requires_grad", x) && node_of(x);
}

lt_tensor *lt_detach(const lt_tensor *x)
{
	return INVALID_ARG("detach", x) ? NULL : tensor_new(x->view);
}
