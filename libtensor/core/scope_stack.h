/* SPDX-License-Identifier: MIT */
/* A thread's open scopes. Errors read them to learn which op the program called. */
#ifndef LT_CORE_SCOPE_STACK_H
#define LT_CORE_SCOPE_STACK_H

#include <stddef.h>
#include <stdint.h>

#include "core/thread_exit.h"

/*
 * Scopes may nest without limit. Only to this depth do we note which are open, and so ignore a
 * second close of one.
 */
#define CHECKED_DEPTH 256

/*
 * Tensors and scopes take serial numbers from one sequence. A scope owns the tensors whose numbers
 * are higher than its own.
 */
struct scope_stack {
	struct tensor *newest;
	uint64_t last_serial;
	uint64_t depth;
	uint64_t open[CHECKED_DEPTH];	/* the serials of the open scopes, outermost first */
	const char *ops[CHECKED_DEPTH]; /* the name given to op_scope_open() for each, or NULL */
	struct exit_hook at_exit;
};

extern _Thread_local struct scope_stack scopes;

/* Returns the op that errors must name now, or NULL outside any scope of op_scope_open(). */
static inline const char *outermost_op(void)
{
	const char *op = NULL;

	for (uint64_t depth = scopes.depth;
	     depth && depth <= CHECKED_DEPTH && scopes.ops[depth - 1]; depth--)
		op = scopes.ops[depth - 1];
	return op;
}

#endif
