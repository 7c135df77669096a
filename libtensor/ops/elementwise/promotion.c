/* SPDX-License-Identifier: MIT */
/* The dtype in which an op's operands meet. */
#include "ops/elementwise/promotion.h"

#include <inttypes.h>

#include "lower/map.h"

lt_status promotion_add(const char *op, struct promotion *promotion, const struct view *view)
{
	/* Weak scalars are bool, i64, u64 or f64, which are numbered in that order. */
	if (view_is_weak(view))
		promotion->weak = view->dtype > promotion->weak ? view->dtype : promotion->weak;
	else if (!promotion->strong)
		promotion->strong = view->dtype;
	else if (view->dtype != promotion->strong)
		return promote(op, promotion->strong, view->dtype, &promotion->strong);
	return LT_OK;
}

lt_dtype promotion_result(const struct promotion *promotion)
{
	lt_dtype strong = promotion->strong, weak = promotion->weak ? promotion->weak : LT_BOOL;

	if (strong && dtypes[strong].kind >= dtypes[weak].kind)
		return strong;
	return is_float(weak) ? LT_F32 : weak;
}

lt_status common_dtype(const char *op, const lt_tensor *const *operands, int count, lt_dtype *dtype)
{
	struct promotion promotion = { 0 };

	for (int i = 0; i < count; i++)
		if (operands[i] != LT_NONE)
			TRY(promotion_add(op, &promotion, operands[i]->view));
	*dtype = promotion_result(&promotion);
	return LT_OK;
}

bool is_out_of_range(const struct view *view, lt_dtype dtype)
{
	return view_is_weak(view) && is_integer(view->dtype) && is_integer(dtype) &&
	       !weak_integer_fits(view, dtype);
}

lt_status check_weak_range(const char *op, const struct view *view, lt_dtype dtype)
{
	union scalar value = view->storage->scalar;
	bool negative = view->dtype == LT_I64 && value.i < 0;

	if (!is_out_of_range(view, dtype))
		return LT_OK;
	return fail(LT_ERR_DTYPE, op, "%s%" PRIu64 " does not fit %s", negative ? "-" : "",
		    negative ? -value.u : value.u, dtypes[dtype].name);
}
