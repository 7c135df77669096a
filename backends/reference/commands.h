/* SPDX-License-Identifier: MIT */
/* The reference back end's commands: the obvious loops, sharing no arithmetic with any other. */
#ifndef LT_BACKENDS_REFERENCE_COMMANDS_H
#define LT_BACKENDS_REFERENCE_COMMANDS_H

#include "device/backend.h"
#include "reference/element.h"

command_runner reference_map, reference_reduce, reference_matmul, reference_conv, reference_pool,
	reference_gather, reference_scatter, reference_sort, reference_scan, reference_search;

/* The op of a table row, before it is rounded or wrapped to `dtype`. */
struct number apply(enum opcode op, lt_dtype dtype, struct number a, struct number b,
		    struct number c);

/* The same, rounded or wrapped, for operands that are exact in `dtype`. */
struct number apply_rounded(enum opcode op, lt_dtype dtype, struct number a, struct number b,
			    struct number c);

/* Whether `a` comes before `b` in ascending order, in which NaN is last. */
bool sorts_before(lt_dtype dtype, struct number a, struct number b);

/* Whether `value` takes over from `best` as the first extreme or the first NaN. */
bool beats(lt_dtype dtype, bool largest, struct number value, struct number best);

#endif
