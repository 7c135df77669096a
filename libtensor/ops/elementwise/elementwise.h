/* SPDX-License-Identifier: MIT */
/* Calls of elementwise ops. */
#ifndef LT_OPS_ELEMENTWISE_ELEMENTWISE_H
#define LT_OPS_ELEMENTWISE_ELEMENTWISE_H

#include "lower/map.h"

/* One call of one op. */
struct call {
	const char *op;
	enum opcode opcode;
	int arity;
	const lt_tensor *operands[MAX_ARITY];

	/*
	 * An op that has no row of its own takes the dtype rule of `opcode`, and builds its program
	 * with this.
	 */
	struct reg (*compose)(struct map *map, const struct call *call, lt_dtype common);
	const void *arguments;
};

lt_tensor *elementwise(const struct call *call);
lt_status elementwise_into(lt_tensor *out, const struct call *call);

/* Fails unless `out` may be overwritten with a result of that shape and dtype. */
lt_status check_target(const char *op, const char *name, const lt_tensor *out,
		       const lt_shape *shape, lt_dtype dtype);

#endif
