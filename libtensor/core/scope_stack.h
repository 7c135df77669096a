/* SPDX-License-Identifier: MIT */
/* The scope of an op that is composed of other ops. */
#ifndef LT_CORE_SCOPE_STACK_H
#define LT_CORE_SCOPE_STACK_H

#include <libtensor/scope.h>

/*
 * Opens a scope as lt_scope_open() does. Until it is closed, errors name `op`, which the program
 * called, and not the inner op that failed. A plain scope inside it, such as the one around a
 * gradient hook, suspends that: the calls there are the program's own again.
 */
lt_scope op_scope_open(const char *op);

/* Returns the op that errors must name now, or NULL outside any such scope. */
const char *outermost_op(void);

#endif
