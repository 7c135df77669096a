/* SPDX-License-Identifier: MIT */
/* Dtypes and their promotion. */
#include "core/dtype.h"

#include "core/error.h"

const struct dtype_info dtypes[DTYPE_COUNT] = {
	[LT_NO_DTYPE] = { "invalid", 0, KIND_BOOL, 0, false },
	[LT_BOOL] = { "bool", 1, KIND_BOOL, 1, false },
	[LT_I8] = { "i8", 1, KIND_INTEGER, 7, true },
	[LT_I16] = { "i16", 2, KIND_INTEGER, 15, true },
	[LT_I32] = { "i32", 4, KIND_INTEGER, 31, true },
	[LT_I64] = { "i64", 8, KIND_INTEGER, 63, true },
	[LT_U8] = { "u8", 1, KIND_INTEGER, 8, false },
	[LT_U16] = { "u16", 2, KIND_INTEGER, 16, false },
	[LT_U32] = { "u32", 4, KIND_INTEGER, 32, false },
	[LT_U64] = { "u64", 8, KIND_INTEGER, 64, false },
	[LT_F16] = { "f16", 2, KIND_FLOAT, 11, true },
	[LT_BF16] = { "bf16", 2, KIND_FLOAT, 8, true },
	[LT_F32] = { "f32", 4, KIND_FLOAT, 24, true },
	[LT_F64] = { "f64", 8, KIND_FLOAT, 53, true },
};

static bool is_dtype(lt_dtype dtype)
{
	return dtype > LT_NO_DTYPE && dtype < DTYPE_COUNT;
}

size_t lt_dtype_size(lt_dtype dtype)
{
	return dtypes[is_dtype(dtype) ? dtype : LT_NO_DTYPE].size;
}

const char *lt_dtype_name(lt_dtype dtype)
{
	return dtypes[is_dtype(dtype) ? dtype : LT_NO_DTYPE].name;
}

lt_status check_dtype(const char *op, lt_dtype dtype)
{
	if (is_dtype(dtype))
		return LT_OK;
	/* lt_dtype_of() returns LT_NO_DTYPE when it fails, and that earlier error is kept. */
	if (dtype == LT_NO_DTYPE && lt_error_status())
		return failed();
	return fail_on("dtype", LT_ERR_DTYPE, op, "%d is not a dtype", (int)dtype);
}

/* Returns true if promotion may turn `narrow` into `wide`. */
static bool holds(lt_dtype wide, lt_dtype narrow)
{
	if (wide == narrow || dtypes[wide].kind != dtypes[narrow].kind)
		return dtypes[wide].kind >= dtypes[narrow].kind;
	return dtypes[wide].size > dtypes[narrow].size &&
	       dtypes[wide].is_signed >= dtypes[narrow].is_signed;
}

lt_status promote(const char *op, lt_dtype a, lt_dtype b, lt_dtype *result)
{
	*result = holds(a, b) ? a : b;
	if (holds(*result, a))
		return LT_OK;
	for (*result = LT_I8; *result < DTYPE_COUNT; ++*result)
		if (dtypes[*result].kind == dtypes[a].kind && holds(*result, a) &&
		    holds(*result, b))
			return LT_OK;
	*result = LT_NO_DTYPE;
	return fail(LT_ERR_DTYPE, op, "no dtype holds both %s and %s (cast one)", dtypes[a].name,
		    dtypes[b].name);
}

lt_dtype lt_promote(lt_dtype a, lt_dtype b)
{
	lt_dtype result;

	if (WITH_ARG_NAMES("a", check_dtype("promote", a)) ||
	    WITH_ARG_NAMES("b", check_dtype("promote", b)) ||
	    WITH_ARG_NAMES("a b", promote("promote", a, b, &result)))
		return LT_NO_DTYPE;
	return result;
}
