/* SPDX-License-Identifier: MIT */
/* Scopes: each thread lists the tensors that its scopes own, oldest first. */
#include "core/error.h"
#include "core/tensor.h"
#include "core/thread_exit.h"

/* Tensors and scopes draw serial numbers from one sequence; a scope owns the tensors after its own.
 */
struct scope_stack {
	struct tensor *newest;
	uint64_t last_serial;
	uint64_t innermost; /* the serial of the innermost open scope, or 0 */
	struct exit_hook at_exit;
};

enum { OWN_SERIAL, OUTER_SERIAL }; /* what an lt_scope holds */

static _Thread_local struct scope_stack scopes;

static struct scope_stack *owner_of(struct tensor *tensor)
{
	return atomic_load_explicit(&tensor->scopes, memory_order_acquire);
}

void scope_adopt(struct tensor *tensor)
{
	if (!scopes.innermost)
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
	lt_scope_close((lt_scope){ { [OWN_SERIAL] = 1 } });
}

lt_scope lt_scope_open(void)
{
	lt_scope scope = {
		{ [OWN_SERIAL] = ++scopes.last_serial, [OUTER_SERIAL] = scopes.innermost }
	};

	if (!scopes.at_exit.run)
		arm_exit_hook(&scopes.at_exit, close_all_scopes);
	scopes.innermost = scope.opaque[OWN_SERIAL];
	return scope;
}

void lt_scope_close(lt_scope scope)
{
	uint64_t serial = scope.opaque[OWN_SERIAL];

	if (!serial || serial > scopes.innermost)
		return;
	while (scopes.newest && scopes.newest->serial > serial) {
		struct tensor *tensor = scopes.newest;

		disown(tensor);
		tensor_release(tensor);
	}
	scopes.innermost = scope.opaque[OUTER_SERIAL];
}

lt_tensor *lt_scope_return(lt_scope scope, lt_tensor *result)
{
	struct tensor *tensor = result && result != LT_NONE ? tensor_of(result) : NULL;
	bool passed_on = tensor && result == &tensor->made && owner_of(tensor) == &scopes &&
			 tensor->serial > scope.opaque[OWN_SERIAL];

	if (passed_on)
		disown(tensor);
	lt_scope_close(scope);
	if (passed_on)
		scope_adopt(tensor);
	return result;
}

lt_tensor *lt_keep(lt_tensor *tensor)
{
	struct scope_stack *owner;

	if (tensor == LT_NONE || ABSENT("keep", tensor))
		return tensor;
	/* A retained reference is the caller's already. */
	owner = tensor == &tensor_of(tensor)->made ? owner_of(tensor_of(tensor)) : NULL;
	if (owner && owner != &scopes)
		return fail_null(LT_ERR_STATE,
				 "keep: another thread's scope owns the tensor (retain it)");
	if (owner)
		disown(tensor_of(tensor));
	return tensor;
}

lt_tensor *lt_retain(const lt_tensor *tensor)
{
	struct tensor *body;

	if (tensor == LT_NONE || ABSENT("retain", tensor))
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
		return; /* only its own thread can unlink it, and its scope will */
	tensor_release(body);
}
