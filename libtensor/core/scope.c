/* SPDX-License-Identifier: MIT */
/* Scopes: each thread lists the tensors that its scopes own, oldest first. */
#include "core/error.h"
#include "core/scope_stack.h"
#include "core/tensor.h"

enum { SERIAL, OUTER_DEPTH }; /* the words of an lt_scope */

_Thread_local struct scope_stack scopes;

static struct scope_stack *owner_of(struct tensor *tensor)
{
	return atomic_load_explicit(&tensor->scopes, memory_order_acquire);
}

void scope_adopt(struct tensor *tensor)
{
	if (!scopes.depth)
		return;
	tensor->serial = ++scopes.last_serial;
	tensor->older = scopes.newest;
	tensor->newer = NULL;
	if (scopes.newest)
		scopes.newest->newer = tensor;
	scopes.newest = tensor;
	atomic_store_explicit(&tensor->scopes, &scopes, memory_order_release);
}

static void disown(struct tensor *tensor)
{
	if (tensor->older)
		tensor->older->newer = tensor->newer;
	if (tensor->newer)
		tensor->newer->older = tensor->older;
	else
		scopes.newest = tensor->older;
	atomic_store_explicit(&tensor->scopes, NULL, memory_order_release);
}

static void close_all_scopes(void)
{
	lt_scope_close((lt_scope){ { [SERIAL] = scopes.open[0] } });
}

lt_scope op_scope_open(const char *op)
{
	lt_scope scope = { { [SERIAL] = ++scopes.last_serial, [OUTER_DEPTH] = scopes.depth } };

	if (!scopes.at_exit.run)
		arm_exit_hook(&scopes.at_exit, close_all_scopes);
	if (scopes.depth < CHECKED_DEPTH) {
		scopes.open[scopes.depth] = scope.opaque[SERIAL];
		scopes.ops[scopes.depth] = op;
	}
	scopes.depth++;
	return scope;
}

lt_scope lt_scope_open(void)
{
	return op_scope_open(NULL);
}

void lt_scope_close(lt_scope scope)
{
	uint64_t serial = scope.opaque[SERIAL], depth = scope.opaque[OUTER_DEPTH];

	if (depth >= scopes.depth || (depth < CHECKED_DEPTH && scopes.open[depth] != serial))
		return;
	while (scopes.newest && scopes.newest->serial > serial) {
		struct tensor *tensor = scopes.newest;

		disown(tensor);
		tensor_release(tensor);
	}
	scopes.depth = depth;
}

static bool was_made_in(lt_scope scope, const lt_tensor *handle)
{
	struct tensor *tensor = tensor_of(handle);

	return handle == &tensor->made && owner_of(tensor) == &scopes &&
	       tensor->serial > scope.opaque[SERIAL];
}

lt_tensor *lt_scope_return(lt_scope scope, const lt_tensor *result)
{
	bool is_tensor = result && result != LT_NONE;
	lt_tensor *passed = (lt_tensor *)result;

	if (is_tensor)
		passed = lt_keep(was_made_in(scope, result) ? passed : tensor_twin(result));
	lt_scope_close(scope);
	if (is_tensor && passed)
		scope_adopt(tensor_of(passed));
	return passed;
}

lt_tensor *lt_keep(lt_tensor *tensor)
{
	struct scope_stack *owner;

	if (tensor == LT_NONE || INVALID_HANDLE("keep", tensor))
		return tensor;
	/* No scope owns a reference from lt_retain(), so there is nothing to do for one. */
	owner = tensor == &tensor_of(tensor)->made ? owner_of(tensor_of(tensor)) : NULL;
	if (owner && owner != &scopes)
		return fail_null(LT_ERR_STATE, "keep",
				 "another thread's scope owns the tensor (retain it)");
	if (owner)
		disown(tensor_of(tensor));
	return tensor;
}

lt_tensor *lt_retain(const lt_tensor *tensor)
{
	struct tensor *body;

	if (tensor == LT_NONE || INVALID_HANDLE("retain", tensor))
		return (lt_tensor *)tensor;
	body = tensor_of(tensor);
	count_up(&body->references);
	return owner_of(body) ? &body->retained : (lt_tensor *)tensor;
}

void lt_release(lt_tensor *tensor)
{
	struct scope_stack *owner;
	struct tensor *body;

	if (!tensor || tensor == LT_NONE)
		return;
	body = tensor_of(tensor);
	owner = tensor == &body->made ? owner_of(body) : NULL;
	if (owner == &scopes)
		disown(body);
	else if (owner)
		/* Only the owning thread can unlink the tensor, as its scope closes. */
		return;
	tensor_release(body);
}
