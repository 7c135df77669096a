/* SPDX-License-Identifier: MIT */
/* Recording a row of the op table, whose gradients are formulas in that row. */
#ifndef LT_OPS_ELEMENTWISE_GRADIENT_H
#define LT_OPS_ELEMENTWISE_GRADIENT_H

#include "command/program.h"
#include "tape/record.h"

/* An elementwise node saves operand n in slot n, and its result after the operands. */
enum { RESULT_SLOT = MAX_ARITY, SLOT_COUNT };

/* Returns a bit for each slot that the gradient of `input` reads, or -1 if it has no gradient. */
int elementwise_needs(enum opcode opcode, int input);

/* Works like record(). Bit n of `conditions` says that the row casts operand n to bool. */
lt_tensor *record_elementwise(const char *op, lt_tensor *result, enum opcode opcode, int conditions,
			      const lt_tensor *const operands[MAX_ARITY]);

#endif
