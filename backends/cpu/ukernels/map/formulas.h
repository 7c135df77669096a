/* SPDX-License-Identifier: MIT */
/* Each row of ops.def as a function on vectors, such as add_vf32(), for each of its dtypes. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_FORMULAS_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_FORMULAS_H

#include "cpu/ukernels/map/functions.h"

/* The compute dtypes, as X(dtype, vector type, ...). */
/* clang-format off */
#define FOR_NONE(X, ...)
#define FOR_U8(X, ...) X(LT_U8, vu8, __VA_ARGS__)
#define FOR_U64(X, ...) X(LT_U64, vu64, __VA_ARGS__)
#define FOR_F64(X, ...) X(LT_F64, vf64, __VA_ARGS__)
#define FOR_FLOAT(X, ...) X(LT_F32, vf32, __VA_ARGS__) X(LT_F64, vf64, __VA_ARGS__)
#define FOR_INTEGER(X, ...)                                         \
	X(LT_I8, vi8, __VA_ARGS__)   X(LT_U8, vu8, __VA_ARGS__)     \
	X(LT_I16, vi16, __VA_ARGS__) X(LT_U16, vu16, __VA_ARGS__)   \
	X(LT_I32, vi32, __VA_ARGS__) X(LT_U32, vu32, __VA_ARGS__)   \
	X(LT_I64, vi64, __VA_ARGS__) X(LT_U64, vu64, __VA_ARGS__)
#define FOR_ANY(X, ...) FOR_INTEGER(X, __VA_ARGS__) FOR_FLOAT(X, __VA_ARGS__)

/* The compute dtypes that each dtype rule of ops.def allows. */
#define DTYPES_ANY     by_kind(FOR_INTEGER, FOR_FLOAT)
#define DTYPES_NUMBER  DTYPES_ANY
#define DTYPES_COMPARE DTYPES_ANY
#define DTYPES_SELECT  DTYPES_ANY
#define DTYPES_MASKED  DTYPES_ANY
#define DTYPES_INTEGER by_kind(FOR_INTEGER, FOR_NONE)
#define DTYPES_BITS    DTYPES_INTEGER
#define DTYPES_LOGICAL by_kind(FOR_U8, FOR_NONE)
#define DTYPES_U64     by_kind(FOR_U64, FOR_NONE)
#define DTYPES_FLOAT   by_kind(FOR_NONE, FOR_FLOAT)
#define DTYPES_ROUNDED by_kind(FOR_NONE, FOR_F64)

/* The dtypes in which each rule's ops also have a kernel that gives bool. */
#define TESTED_COMPARE FOR_ANY
#define TESTED_ANY     FOR_NONE
#define TESTED_NUMBER  FOR_NONE
#define TESTED_SELECT  FOR_NONE
#define TESTED_MASKED  FOR_NONE
#define TESTED_INTEGER FOR_NONE
#define TESTED_BITS    FOR_NONE
#define TESTED_LOGICAL FOR_NONE
#define TESTED_U64     FOR_NONE
#define TESTED_FLOAT   FOR_NONE
#define TESTED_ROUNDED FOR_NONE
/* clang-format on */

#define DEFINE_FORMULA(dtype, type, name, formula)               \
	VECTOR_INLINE type name##_##type(type a, type b, type c) \
	{                                                        \
		return formula;                                  \
	}
#define ROW(name, NAME, arity, FOR_DTYPES, formula) FOR_DTYPES(DEFINE_FORMULA, name, formula)
#include "cpu/ukernels/map/rows.def"

#endif
