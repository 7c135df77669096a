/* SPDX-License-Identifier: MIT */
/* Each row of ops.def as a function on vectors, such as add_vf32(), for each dtype that it allows.
 */
#ifndef LT_BACKENDS_CPU_KERNELS_FORMULAS_H
#define LT_BACKENDS_CPU_KERNELS_FORMULAS_H

#include "cpu/kernels/functions.h"

/* The compute dtypes of each rule, as X(dtype, vector type, ...). */
/* clang-format off */
#define FOR_U64(X, ...) X(LT_U64, vu64, __VA_ARGS__)
#define FOR_FLOAT(X, ...) X(LT_F32, vf32, __VA_ARGS__) X(LT_F64, vf64, __VA_ARGS__)
#define FOR_INTEGER(X, ...)                                         \
	X(LT_I8, vi8, __VA_ARGS__)   X(LT_U8, vu8, __VA_ARGS__)     \
	X(LT_I16, vi16, __VA_ARGS__) X(LT_U16, vu16, __VA_ARGS__)   \
	X(LT_I32, vi32, __VA_ARGS__) X(LT_U32, vu32, __VA_ARGS__)   \
	X(LT_I64, vi64, __VA_ARGS__) X(LT_U64, vu64, __VA_ARGS__)
#define FOR_ANY(X, ...) FOR_INTEGER(X, __VA_ARGS__) FOR_FLOAT(X, __VA_ARGS__)
/* clang-format on */
#define FOR_BITS FOR_INTEGER
#define FOR_NUMBER FOR_ANY
#define FOR_COMPARE FOR_ANY
#define FOR_SELECT FOR_ANY

#define DEFINE_FORMULA(dtype, type, name, formula)                               \
	VECTOR_INLINE type name##_##type(type a, __attribute__((unused)) type b, \
					 __attribute__((unused)) type c)         \
	{                                                                        \
		return formula;                                                  \
	}
#define OP(name, NAME, arity, rule, formula, ...) FOR_##rule(DEFINE_FORMULA, name, formula)
#include "stream/ops.def"

#endif
