/* SPDX-License-Identifier: MIT */
/* Elementwise calls, and the dtype rules that other ops share with them. */
#ifndef LT_OPS_ELEMENTWISE_ELEMENTWISE_H
#define LT_OPS_ELEMENTWISE_ELEMENTWISE_H

#include "lower/map.h"

/* One call of one op. */
struct call {
	const char *op;
	enum opcode opcode;
	int arity;
	const lt_tensor *operands[MAX_ARITY];

	/* An op that is no row has the rule of `opcode`, but builds its own program. */
	struct reg (*compose)(struct map *map, const struct call *call, lt_dtype common);
	const void *arguments;
};

lt_tensor *elementwise(const struct call *call);
lt_status elementwise_into(lt_tensor *out, const struct call *call);

/* Fails unless `out` may be overwritten with a result of that shape and dtype. */
lt_status check_target(const char *op, const char *name, const lt_tensor *out,
		       const lt_shape *shape, lt_dtype dtype);

#endif
