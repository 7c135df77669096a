/* SPDX-License-Identifier: MIT */
/* Tensors with new storage. */
#include <libtensor/create.h>
#include <string.h>

#include "autograd/record.h"
#include "ops/elementwise.h"
#include "ops/map.h"
#include "ops/place.h"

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

lt_tensor *lt_ones(lt_shape shape, lt_dtype dtype, const lt_placement *place)
{
	lt_tensor *result = new_checked("ones", &shape, dtype, place);
	struct map map;

	map_start(&map, "ones");
	return result ? map_into(result, map_real(&map, 1, dtype)) : NULL;
}

lt_tensor *lt_full(const lt_tensor *value, lt_shape shape, lt_dtype dtype,
		   const lt_placement *place)
{
	const char *op = "full";

	if (ABSENT(op, value) || check_shape(op, &shape) || check_dtype(op, dtype) ||
	    check_broadcasts_to(op, &value->view->shape, &shape) ||
	    check_weak_range(op, value->view, dtype))
		return NULL;
	return RECORD(copy_into(op, new_checked(op, &shape, dtype, place), value->view), op,
		      RULE_IDENTITY, { value });
}

lt_tensor *lt_from_data(const void *data, lt_shape shape, lt_dtype dtype, const lt_placement *place)
{
	const char *op = "from_data";
	lt_tensor *result;

	if (check_shape(op, &shape) || (shape_numel(&shape) && ABSENT(op, data)))
		return NULL;
	result = new_checked(op, &shape, dtype, place);
	if (result && shape_numel(&shape) && !is_fake(device_of(result)))
		memcpy(view_data(result->view), data, shape_numel(&shape) * dtypes[dtype].size);
	return result;
}
