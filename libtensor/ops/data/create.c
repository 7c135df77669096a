/* SPDX-License-Identifier: MIT */
/* Tensors with new storage. */
#include <libtensor/convert.h>
#include <libtensor/create.h>

#include "lower/copy.h"
#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "placement/place.h"
#include "stream/open.h"

lt_tensor *lt_float(double value)
{
	return new_weak(LT_F64, (union scalar){ .f = value });
}

lt_tensor *lt_int(int64_t value)
{
	return new_weak(LT_I64, (union scalar){ .i = value });
}

lt_tensor *lt_uint(uint64_t value)
{
	return new_weak(value > INT64_MAX ? LT_U64 : LT_I64, (union scalar){ .u = value });
}

lt_tensor *lt_bool(bool value)
{
	return new_weak(LT_BOOL, (union scalar){ .u = value });
}

lt_tensor *lt_empty(lt_shape shape, lt_dtype dtype, const lt_placement *place)
{
	return new_checked("empty", &shape, dtype, place);
}

lt_tensor *lt_zeros(lt_shape shape, lt_dtype dtype, const lt_placement *place)
{
	return zero_filled("zeros", new_checked("zeros", &shape, dtype, place));
}

static lt_tensor *one_filled(const char *op, lt_tensor *result)
{
	struct map map;

	map_start(&map, op);
	return result ? map_into(result, map_real(&map, 1, result->view->dtype)) : NULL;
}

lt_tensor *lt_ones(lt_shape shape, lt_dtype dtype, const lt_placement *place)
{
	return one_filled("ones", new_checked("ones", &shape, dtype, place));
}

static lt_status check_filling(const char *op, const char *names, const lt_tensor *value,
			       const lt_shape *shape, lt_dtype dtype)
{
	if (INVALID_ARG(op, value) || check_shape(op, shape) || check_dtype(op, dtype))
		return failed();
	TRY(WITH_ARG_NAMES(names, check_broadcasts_to(op, &value->view->shape, shape)));
	return WITH_ARG_NAMES("value", check_weak_range(op, value->view, dtype));
}

static lt_tensor *filled(const char *op, lt_tensor *result, const lt_tensor *value)
{
	return record_identity(op, copy_into(op, result, value->view), value);
}

lt_tensor *lt_full(const lt_tensor *value, lt_shape shape, lt_dtype dtype,
		   const lt_placement *place)
{
	const char *op = "full";

	if (check_filling(op, "value shape", value, &shape, dtype))
		return NULL;
	return filled(op, new_checked(op, &shape, dtype, place), value);
}

static lt_tensor *new_like(const char *op, const lt_tensor *x, lt_dtype dtype,
			   const lt_placement *given)
{
	struct place place;

	if (INVALID_ARG(op, x) || (dtype && check_dtype(op, dtype)) ||
	    read_placement(op, given, x->view->storage->device, &place))
		return NULL;
	return new_in_place(op, &place, &x->view->shape, dtype ? dtype : x->view->dtype);
}

lt_tensor *lt_empty_like(const lt_tensor *x, lt_dtype dtype, const lt_placement *place)
{
	return new_like("empty_like", x, dtype, place);
}

lt_tensor *lt_zeros_like(const lt_tensor *x, lt_dtype dtype, const lt_placement *place)
{
	return zero_filled("zeros_like", new_like("zeros_like", x, dtype, place));
}

lt_tensor *lt_ones_like(const lt_tensor *x, lt_dtype dtype, const lt_placement *place)
{
	return one_filled("ones_like", new_like("ones_like", x, dtype, place));
}

lt_tensor *lt_full_like(const lt_tensor *value, const lt_tensor *x, lt_dtype dtype,
			const lt_placement *place)
{
	const char *op = "full_like";

	if (INVALID_ARG(op, x) ||
	    check_filling(op, "value x", value, &x->view->shape, dtype ? dtype : x->view->dtype))
		return NULL;
	return filled(op, new_like(op, x, dtype, place), value);
}

lt_tensor *lt_pin_memory(const lt_tensor *x, const char *device)
{
	const char *op = "pin_memory";
	lt_scope scope;

	if (INVALID_ARG(op, x) || !device_named(op, device))
		return NULL;
	scope = op_scope_open(op);
	return lt_scope_return(scope, lt_to(x, x->view->dtype, LT_PLACE(.pinned_for = device)));
}

lt_tensor *lt_from_data(const void *data, lt_shape shape, lt_dtype dtype, const lt_placement *place)
{
	const char *op = "from_data";
	lt_tensor *result;

	if (check_shape(op, &shape) || (shape_numel(&shape) && INVALID_ARG(op, data)))
		return NULL;
	result = new_checked(op, &shape, dtype, place);
	return result ? unless_failed(result, fill_with_bytes(op, result->view, data)) : NULL;
}
