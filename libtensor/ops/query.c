/* SPDX-License-Identifier: MIT */
/* What a tensor is. */
#include <libtensor/query.h>

#include "ops/result.h"

lt_shape lt_shape_of(const lt_tensor *x)
{
	return ABSENT("shape_of", x) ? (lt_shape){ .ndim = -1 } : x->view->shape;
}

lt_dtype lt_dtype_of(const lt_tensor *x)
{
	return ABSENT("dtype_of", x) ? LT_NO_DTYPE : x->view->dtype;
}

const char *lt_device_of(const lt_tensor *x)
{
	struct device *device = ABSENT("device_of", x) ? NULL : device_of(x);

	return device ? device->name : NULL;
}

int lt_ndim(const lt_tensor *x)
{
	return ABSENT("ndim", x) ? -1 : x->view->shape.ndim;
}

int64_t lt_dim(const lt_tensor *x, int axis)
{
	if (ABSENT("dim", x) || resolve_axis("dim", x->view->shape.ndim, &axis))
		return INT64_MIN;
	return x->view->shape.dims[axis];
}

int64_t lt_numel(const lt_tensor *x)
{
	return ABSENT("numel", x) ? -1 : view_numel(x->view);
}

int64_t lt_nbytes(const lt_tensor *x)
{
	return ABSENT("nbytes", x) ? -1 : view_numel(x->view) * dtypes[x->view->dtype].size;
}

const int64_t *lt_strides(const lt_tensor *x)
{
	return ABSENT("strides", x) ? NULL : x->view->strides;
}

bool lt_is_contiguous(const lt_tensor *x)
{
	return !ABSENT("is_contiguous", x) && view_is_contiguous(x->view);
}

bool lt_is_same(const lt_tensor *a, const lt_tensor *b)
{
	return !ABSENT("is_same", a) && !ABSENT("is_same", b) && a->view == b->view;
}

bool lt_is_alias_of(const lt_tensor *a, const lt_tensor *b)
{
	return !ABSENT("is_alias_of", a) && !ABSENT("is_alias_of", b) &&
	       a->view->storage == b->view->storage;
}

bool lt_is_unique(const lt_tensor *x)
{
	return !ABSENT("is_unique", x) && tensor_of(x)->references == 1 &&
	       x->view->storage->references == 1;
}

bool lt_is_pinned(const lt_tensor *x, const char *device)
{
	return !ABSENT("is_pinned", x) && device_named("is_pinned", device) &&
	       x->view->storage->pinned;
}
