/* SPDX-License-Identifier: MIT */
/* Element types. */
#ifndef LIBTENSOR_DTYPE_H
#define LIBTENSOR_DTYPE_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

typedef enum lt_dtype {
	LT_NO_DTYPE = 0, /* what a failed query gives */
	LT_BOOL = 1,	 /* one byte; any value but 0 is true */
	LT_I8 = 2,
	LT_I16 = 3,
	LT_I32 = 4,
	LT_I64 = 5,
	LT_U8 = 6,
	LT_U16 = 7,
	LT_U32 = 8,
	LT_U64 = 9,
	LT_F16 = 10, /* f16 and bf16 are computed and summed in f32 */
	LT_BF16 = 11,
	LT_F32 = 12,
	LT_F64 = 13
} lt_dtype;

/*
 * These return the bytes per element, and a name such as "f32". For a number that is not a dtype
 * they return 0 and "invalid".
 */
LT_API size_t lt_dtype_size(lt_dtype dtype);
LT_API const char *lt_dtype_name(lt_dtype dtype);

/*
 * Returns the dtype to which operands of dtypes `a` and `b` are converted. The kinds rank as bool,
 * integer, float, and the higher kind wins. Within a kind, the result is the smallest dtype that
 * holds both. No dtype holds both u64 and a signed integer.
 */
LT_API lt_dtype lt_promote(lt_dtype a, lt_dtype b);

LT_END_DECLS

#endif
