/* SPDX-License-Identifier: MIT */
/* Which values the op table's gradient formulas mention. */
#ifndef LT_OPS_ELEMENTWISE_GRADIENT_NEEDS_H
#define LT_OPS_ELEMENTWISE_GRADIENT_NEEDS_H

#include "command/program.h"

/* An elementwise node saves operand n in slot n, and its result after the operands. */
enum { RESULT_SLOT = MAX_ARITY, SLOT_COUNT };

/* Returns a bit for each slot that the gradient of `input` reads, or -1 if it has no gradient. */
int elementwise_needs(enum opcode opcode, int input);

#endif
