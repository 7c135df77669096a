/* SPDX-License-Identifier: MIT */
/* Solving linear systems, for the gradient rules of the factorizations. */
#ifndef LT_OPS_LINALG_SOLVE_H
#define LT_OPS_LINALG_SOLVE_H

#include "ops/linalg/lapack.h"

/*
 * Returns the x of a @ x = b in f64, on the host and without a history. The operands may lie on
 * different devices, and `b` has all the axes of the stack. A NULL operand fails.
 */
lt_tensor *solve_on_host(const char *op, const char *name, enum routine routine, const lt_tensor *a,
			 const lt_tensor *b);

#endif
