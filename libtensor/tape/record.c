/* SPDX-License-Identifier: MIT */
/* Making and destroying the tape's nodes, and following writes to the tensors on it. */
#include "tape/record.h"

#include <libtensor/autograd.h>
#include <string.h>

#include "core/error.h"
#include "core/recycle.h"
#include "memory/pool.h"
#include "stream/allocate.h"
#include "tape/saved.h"
#include "tape/stretch.h"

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

static _Thread_local lt_dtype autocast;

lt_status lt_set_autocast(lt_dtype dtype)
{
	if (dtype != LT_NO_DTYPE && dtype != LT_BF16 && dtype != LT_F16)
		return fail(LT_ERR_DTYPE, "set_autocast", "`dtype` must be bf16 or f16");
	autocast = dtype;
	return LT_OK;
}

lt_dtype lt_autocast_dtype(void)
{
	return autocast;
}

lt_dtype replace_autocast(lt_dtype dtype)
{
	lt_dtype old = autocast;

	autocast = dtype;
	return old;
}

void release_saved(struct node *node)
{
	for (struct saved *saved = node->saved; saved < node->saved + node->saved_count; saved++) {
		node->saved_freed |= saved->origin || saved->stretch;
		stretch_release(saved->stretch);
		free_value(saved);
	}
}

/* A node with many inputs or results is too large to recycle, and comes from the host's pool. */
static struct node *allocate_node(size_t bytes)
{
	struct pool *pool;

	if (bytes <= MAX_RECYCLED_SIZE)
		return recycled_allocate(bytes);
	pool = pool_of_node(ANY_NODE);
	return pool ? pool_allocate(pool, bytes) : NULL;
}

static void free_node(struct node *node)
{
	release_saved(node);
	for (int i = 0; i < node->result_count; i++) {
		for (struct filter *filter = node->results[i].filters, *next; filter;
		     filter = next) {
			next = filter->next;
			filter->destroy(filter);
		}
	}
	if (node->rule && node->rule->destroy)
		node->rule->destroy(node);
	if (node->bytes <= MAX_RECYCLED_SIZE)
		recycled_free(node, node->bytes);
	else
		pool_free(pool_of_node(ANY_NODE), node, node->bytes);
}

/*
 * Unused nodes are kept in a list, since a tape can be too long to destroy by recursion. A node may
 * itself release tensors that have a history, as a checkpoint's does, and theirs join the same
 * list.
 */
static void destroy_variable(struct history *history)
{
	static _Thread_local struct node *unused;
	static _Thread_local bool is_destroying;
	struct node *node = ((struct variable *)history)->node;

	if (!count_down(&node->live_results))
		return;
	node->next = unused;
	unused = node;
	if (is_destroying)
		return;
	is_destroying = true;
	while ((node = unused)) {
		unused = node->next;
		for (int i = 0; i < node->input_count; i++) {
			struct variable *input = node->inputs[i].variable;

			if (input && count_down(&input->history.references) &&
			    count_down(&input->node->live_results)) {
				input->node->next = unused;
				unused = input->node;
			}
		}
		free_node(node);
	}
	is_destroying = false;
}

struct node *attach_node(lt_tensor *const *results, int count, const struct step *step)
{
	size_t array_bytes = step->inputs.count * sizeof(struct input) +
			     step->saves.count * sizeof(struct saved);
	size_t bytes = sizeof(struct node) + count * sizeof(struct variable) + array_bytes +
		       step->arguments.size;
	struct node *node = allocate_node(bytes);

	if (!node)
		return NULL;
	*node = (struct node){
		.op = step->op,
		.rule = step->rule,
		.input_count = step->inputs.count,
		.result_count = count,
		.saved_count = step->saves.count,
		.bytes = bytes,
		.live_results = count,
	};
	node->inputs = memset(node->results + count, 0, array_bytes);
	node->saved = (struct saved *)(node->inputs + node->input_count);
	node->arguments = node->saved + node->saved_count;
	if (step->arguments.data)
		memcpy(node->arguments, step->arguments.data, step->arguments.size);
	for (int i = 0; i < count; i++) {
		const struct view *view = results[i]->view;

		node->results[i] = (struct variable){ { 1, destroy_variable },
						      node,
						      view->shape,
						      view->dtype,
						      view->storage->device };
		set_history(results[i], &node->results[i].history);
	}
	return node;
}

static bool is_given(const lt_tensor *x)
{
	return x && x != LT_NONE;
}

/*
 * Any write outdates a history, unless it is a leaf's: a leaf's gradient does not depend on how it
 * got its values. A tensor without a history is outdated by a write that brought one.
 */
static bool is_outdated(const lt_tensor *x)
{
	const struct storage *storage = x->view->storage;
	const struct variable *variable = variable_of(x);

	if (!variable)
		return tensor_of(x)->seen_version < tape_notes(storage)->last_recorded_write;
	return tensor_of(x)->seen_version != storage->version && !variable->shares_leaf_storage;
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
		if (is_given(operands[i]) && (variable_of(operands[i]) || is_outdated(operands[i])))
			return !paused;
	return false;
}

static bool is_listed(uint64_t inputs, int input)
{
	return input < 64 && inputs >> input & 1;
}

static struct variable *differentiable_input(const struct step *step, int input)
{
	const lt_tensor *x = step->inputs.items[input];

	return is_given(x) && !is_listed(step->constant_inputs, input) ? variable_of(x) : NULL;
}

static void link_input(struct node *node, int index, const lt_tensor *x, lt_tensor *const *results)
{
	struct variable *input = node->inputs[index].variable = variable_of(x);

	count_up(&input->history.references);
	for (int i = 0; input->shares_leaf_storage && i < node->result_count; i++)
		node->results[i].shares_leaf_storage |=
			x->view->storage == results[i]->view->storage;
}

static bool is_needed(const struct node *node, const struct save *save)
{
	bool needed = !save->needed_by;

	for (int i = 0; !needed && i < node->input_count; i++)
		needed = wants_gradient(node, i) && is_listed(save->needed_by, i);
	return needed && is_given(save->tensor);
}

lt_status record_results(lt_tensor *const *results, int count, const struct step *step)
{
	struct node *node = NULL;

	if (!count || !is_float(results[0]->view->dtype) ||
	    !tape_follows(step->inputs.items, step->inputs.count))
		return LT_OK;
	for (int i = 0; i < step->inputs.count; i++) {
		if (is_given(step->inputs.items[i]))
			TRY(check_history(step->op, step->inputs.items[i]));
		if (!differentiable_input(step, i))
			continue;
		node = node ?: attach_node(results, count, step);
		if (!node)
			return failed();
		link_input(node, i, step->inputs.items[i], results);
	}
	for (int slot = 0; node && slot < step->saves.count; slot++) {
		const struct save *save = &step->saves.items[slot];

		if (!is_needed(node, save))
			continue;
		node->saved[slot].is_result =
			variable_of(save->tensor) && variable_of(save->tensor)->node == node;
		TRY((thread_stretch ? save_in_stretch : save_value)(step->op, &node->saved[slot],
								    save->tensor));
	}
	return LT_OK;
}

lt_tensor *record(lt_tensor *result, const struct step *step)
{
	if (result && !record_results(&result, 1, step))
		return result;
	lt_release(result);
	return failed_in(step->op);
}

lt_status check_recorded_write(const char *op, const lt_tensor *target)
{
	if (variable_of(target) && variable_of(target)->shares_leaf_storage)
		return fail(LT_ERR_STATE, op,
			    "the target is a leaf that requires a gradient, or a view of one (turn "
			    "recording off with `lt_set_grad_enabled()`)");
	return LT_OK;
}

/* An op in place is recorded before its write, and has then saved the result that was to come. */
static void renew_saved_result(struct node *node, const struct storage *storage)
{
	for (struct saved *saved = node->saved; saved < node->saved + node->saved_count; saved++)
		if (saved->is_result && saved->origin == storage)
			saved->version = storage->version;
}

void record_write(lt_tensor *target, const lt_tensor *source)
{
	const struct storage *storage = target->view->storage;
	struct tape_notes *notes = tape_notes(storage);
	struct variable *variable = variable_of(source);

	if (variable) {
		count_up(&variable->history.references);
		variable->is_write = true;
		notes->previous_recorded_write = notes->last_recorded_write;
		notes->last_recorded_write = storage->version;
		renew_saved_result(variable->node, storage);
	}
	set_history(target, tensor_of(source)->history);
}

bool only_write_since(const lt_tensor *x, const lt_tensor *view)
{
	const struct storage *storage = x->view->storage;
	uint64_t seen = tensor_of(x)->seen_version;

	if (!variable_of(view) || !variable_of(view)->is_write ||
	    tensor_of(view)->seen_version != storage->version)
		return false;
	if (variable_of(x))
		return seen + 1 == storage->version;
	return is_outdated(x) && seen >= tape_notes(storage)->previous_recorded_write;
}

lt_tensor *revalidated_twin(const lt_tensor *x)
{
	lt_tensor *twin = tensor_twin(x);

	if (twin)
		tensor_of(twin)->seen_version = x->view->storage->version;
	return twin;
}

bool is_private(const lt_tensor *grad)
{
	return tensor_is_unique(grad) && storage_is_pooled(grad->view->storage) &&
	       !view_may_repeat(grad->view);
}

bool lt_requires_grad(const lt_tensor *x)
{
	return !INVALID_HANDLE("requires_grad", x) && variable_of(x);
}

lt_tensor *lt_detach(const lt_tensor *x)
{
	return INVALID_ARG("detach", x) ? NULL : tensor_new(x->view);
}
