/* SPDX-License-Identifier: MIT */
#include "autograd/ending.h"

#include <libtensor/scope.h>

#include "core/error.h"
#include "core/recycle.h"

struct ending {
	lt_backward_end *function;
	void *context;
	struct ending *next;
};

static _Thread_local struct endings *current;

void endings_open(struct endings *endings)
{
	*endings = (struct endings){ NULL, &endings->first, current };
	current = endings;
}

lt_status lt_at_backward_end(lt_backward_end *function, void *context)
{
	const char *op = "at_backward_end";
	struct ending *ending;

	if (invalid_arg(op, "function", (void *)function))
		return failed();
	if (!current)
		return fail(LT_ERR_STATE, op, "this thread is not in a backward pass");
	ending = recycled_allocate(sizeof(*ending));
	if (!ending)
		return failed();
	*ending = (struct ending){ function, context };
	*current->end = ending;
	current->end = &ending->next;
	return LT_OK;
}

lt_status endings_run(struct endings *endings, lt_status status)
{
	current = endings->outer;
	for (struct ending *ending = endings->first, *next; ending; ending = next) {
		lt_scope scope = lt_scope_open();
		lt_status own = ending->function(status, ending->context);

		lt_scope_close(scope);
		if (!status && own && own != lt_error_status())
			(void)fail(
				own, "backward",
				"a function failed, and recorded no error (use `lt_error_set()`)");
		status = status ?: own;
		next = ending->next;
		recycled_free(ending, sizeof(*ending));
	}
	return status;
}
