/* SPDX-License-Identifier: MIT */
/*
 * The reference back end's commands. They are plain loops, and share no arithmetic with the others.
 */
#ifndef LT_BACKENDS_REFERENCE_COMMANDS_H
#define LT_BACKENDS_REFERENCE_COMMANDS_H

#include "device/backend.h"
#include "reference/element.h"

command_runner reference_map, reference_reduce, reference_matmul, reference_conv, reference_pool,
	reference_gather, reference_scatter, reference_sort, reference_scan, reference_search;

/* Computes an op of the op table. A float result is not yet rounded to `dtype`. */
struct number apply(enum opcode op, lt_dtype dtype, struct number a, struct number b,
		    struct number c);

/*
 * Computes an op and rounds or wraps the result to `dtype`. The operands must be exact in `dtype`.
 */
struct number apply_rounded(enum opcode op, lt_dtype dtype, struct number a, struct number b,
			    struct number c);

/* Returns true if `a` comes before `b` in ascending order, in which NaN is last. */
bool sorts_before(lt_dtype dtype, struct number a, struct number b);

/* Returns true if `value` replaces `best` in a search for the first extreme, or the first NaN. */
bool beats(lt_dtype dtype, bool largest, struct number value, struct number best);

#endif
