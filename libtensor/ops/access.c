/* SPDX-License-Identifier: MIT */
/* Moving values between tensors and the caller's memory. */
#include <inttypes.h>
#include <libtensor/access.h>
#include <libtensor/create.h>
#include <string.h>

#include "ops/map.h"

const void *lt_data(const lt_tensor *x)
{
	return ABSENT("data", x) || check_has_values("data", x->view) ? NULL : view_data(x->view);
}

void *lt_mutable_data(lt_tensor *x)
{
	const char *op = "mutable_data";

	if (ABSENT(op, x) || check_has_values(op, x->view) || check_writable(op, x->view))
		return NULL;
	x->view->storage->writes++;
	return view_data(x->view);
}

const void *lt_device_data(const lt_tensor *x)
{
	return lt_data(x);
}

void *lt_mutable_device_data(lt_tensor *x)
{
	return lt_mutable_data(x);
}

lt_status lt_synchronize(const lt_tensor *x)
{
	return ABSENT("synchronize", x) ? failed() : LT_OK;
}

lt_status lt_item(const lt_tensor *x, lt_dtype dtype, void *value)
{
	const char *op = "item";

	if (ABSENT(op, x) || ABSENT(op, value) || check_dtype(op, dtype) ||
	    check_has_values(op, x->view))
		return failed();
	if (dtype != x->view->dtype)
		return fail(LT_ERR_DTYPE, "%s: the tensor is %s, not %s (lt_copy_out converts)", op,
			    dtypes[x->view->dtype].name, dtypes[dtype].name);
	if (view_numel(x->view) != 1)
		return fail(LT_ERR_SHAPE, "%s: shape %s is not one element", op,
			    SHAPE_TEXT(&x->view->shape));
	if (dtype == LT_BOOL)
		*(bool *)value = *view_data(x->view);
	else
		memcpy(value, view_data(x->view), dtypes[dtype].size);
	return LT_OK;
}

static bool is_aligned(const void *data, lt_dtype dtype)
{
	return (uintptr_t)data % dtypes[dtype].size == 0;
}

/* The caller's row-major array as a view on `device`, for the length of one call. */
static struct view borrow(struct storage *storage, struct device *device, const void *data,
			  const lt_shape *shape, lt_dtype dtype)
{
	struct view view = { .storage = storage, .dtype = dtype, .shape = *shape };

	*storage = (struct storage){ .base = (char *)data,
				     .bytes = shape_numel(shape) * dtypes[dtype].size,
				     .device = device };
	row_major_strides(shape, view.strides);
	return view;
}

static lt_status copy_out(const char *op, const lt_tensor *x, lt_dtype dtype, void *data)
{
	struct device *device = view_is_weak(x->view) ? cpu_device(ANY_NODE) : device_of(x);
	struct storage storage;
	struct view target;
	lt_tensor *aligned;

	if (!device)
		return failed();
	target = borrow(&storage, device, data, &x->view->shape, dtype);
	if (is_aligned(data, dtype))
		return copy_view(op, &target, x->view);
	aligned = copy_into(op, new_result(device, &target.shape, dtype, NULL), x->view);
	if (!aligned)
		return failed();
	memcpy(data, view_data(aligned->view), storage.bytes);
	lt_release(aligned);
	return LT_OK;
}

lt_status lt_copy_out(const lt_tensor *x, lt_dtype dtype, void *data, size_t *count)
{
	const char *op = "copy_out";
	size_t room;

	if (ABSENT(op, x) || ABSENT(op, count) || check_dtype(op, dtype))
		return failed();
	room = data ? *count : 0;
	*count = view_numel(x->view);
	if (!data)
		return LT_OK;
	if (room < *count)
		return fail(LT_ERR_SHAPE, "%s: `count` is %zu, and the tensor has %zu elements", op,
			    room, *count);
	TRY(check_has_values(op, x->view));
	return copy_out(op, x, dtype, data);
}

lt_status lt_copy_in(lt_tensor *x, lt_dtype dtype, const void *data, size_t count)
{
	const char *op = "copy_in";
	struct storage storage;
	struct view source;
	lt_tensor *aligned;
	lt_status status;

	if (ABSENT(op, x) || (count && ABSENT(op, data)) || check_dtype(op, dtype) ||
	    check_writable(op, x->view))
		return failed();
	if (count != (size_t)view_numel(x->view))
		return fail(LT_ERR_SHAPE,
			    "%s: `count` is %zu, and the tensor has %" PRId64 " elements", op,
			    count, view_numel(x->view));
	if (is_aligned(data, dtype)) {
		source = borrow(&storage, device_of(x), data, &x->view->shape, dtype);
		return copy_view(op, x->view, &source);
	}
	aligned = lt_from_data(data, x->view->shape, dtype, LT_PLACE(.device = device_of(x)->name));
	status = aligned ? copy_view(op, x->view, aligned->view) : failed();
	lt_release(aligned);
	return status;
}
