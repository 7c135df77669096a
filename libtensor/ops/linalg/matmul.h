/* SPDX-License-Identifier: MIT */
/* What other ops need of the matrix product. */
#ifndef LT_OPS_LINALG_MATMUL_H
#define LT_OPS_LINALG_MATMUL_H

#include "tape/record.h"

/* Records that `result` is a by b, plus `bias` unless that is LT_NONE. It works like record(). */
lt_tensor *record_matmul(const char *op, lt_tensor *result, const lt_tensor *a, const lt_tensor *b,
			 const lt_tensor *bias, const bool is_by_columns[2]);

/*
 * Works like lt_linear() on operands whose shapes have been checked, and a weight that is not
 * quantized. It leaves its temporaries in the scope. A NULL `x` or `weight` fails.
 */
lt_tensor *plain_linear(const char *op, const lt_tensor *x, const lt_tensor *weight,
			const lt_tensor *bias, bool has_fixed_order);

#endif
