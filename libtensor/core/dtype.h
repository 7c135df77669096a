/* SPDX-License-Identifier: MIT */
/* What the library knows about each dtype. */
#ifndef LT_CORE_DTYPE_H
#define LT_CORE_DTYPE_H

#include <libtensor/dtype.h>

#define DTYPE_COUNT (LT_F64 + 1)

/* An operand is promoted from an earlier kind to a later one. */
enum dtype_kind { KIND_BOOL, KIND_INTEGER, KIND_FLOAT };

struct dtype_info {
	const char *name;
	uint8_t size;
	uint8_t kind;
	uint8_t precision; /* significant bits */
	bool is_signed;
};

extern const struct dtype_info dtypes[DTYPE_COUNT];

lt_status check_dtype(const char *op, lt_dtype dtype);
lt_status promote(const char *op, lt_dtype a, lt_dtype b, lt_dtype *result);

static inline bool is_float(lt_dtype dtype)
{
	return dtypes[dtype].kind == KIND_FLOAT;
}

static inline bool is_integer(lt_dtype dtype)
{
	return dtypes[dtype].kind == KIND_INTEGER;
}

/* Returns the result's dtype for an op that always gives a float, such as exp(). */
static inline lt_dtype float_dtype(lt_dtype dtype)
{
	return is_float(dtype) ? dtype : LT_F32;
}

/* Returns the dtype in which arithmetic is done, since bool, f16 and bf16 are only stored. */
static inline lt_dtype compute_dtype(lt_dtype dtype)
{
	if (dtype == LT_F16 || dtype == LT_BF16)
		return LT_F32;
	return dtype == LT_BOOL ? LT_U8 : dtype;
}

#endif
