/* SPDX-License-Identifier: MIT */
/* The public functions that ask about a tensor. */
#include <libtensor/create.h>
#include <libtensor/query.h>

#include "lower/result.h"
#include "stream/notes.h"
#include "stream/open.h"
#include "stream/queue.h"

lt_shape lt_shape_of(const lt_tensor *x)
{
	return INVALID_HANDLE("shape_of", x) ? (lt_shape){ .ndim = -1 } : x->view->shape;
}

lt_dtype lt_dtype_of(const lt_tensor *x)
{
	return INVALID_HANDLE("dtype_of", x) ? LT_NO_DTYPE : x->view->dtype;
}

const char *lt_device_of(const lt_tensor *x)
{
	struct device *device = INVALID_HANDLE("device_of", x) ? NULL : device_of(x);

	return device ? device->name : NULL;
}

lt_stream *lt_stream_of(const lt_tensor *x)
{
	struct device *device = INVALID_HANDLE("stream_of", x) ? NULL : device_of(x);

	if (!device)
		return NULL;
	return fence_stream(stream_notes(x->view->storage)->write ?: stream_notes(x->view->storage)->placed_on) ?:
		       &device->default_stream;
}

int lt_ndim(const lt_tensor *x)
{
	return INVALID_HANDLE("ndim", x) ? -1 : x->view->shape.ndim;
}

int64_t lt_dim(const lt_tensor *x, int axis)
{
	if (INVALID_HANDLE("dim", x) || resolve_axis("dim", x->view->shape.ndim, &axis))
		return INT64_MIN;
	return x->view->shape.dims[axis];
}

int64_t lt_numel(const lt_tensor *x)
{
	return INVALID_HANDLE("numel", x) ? -1 : view_numel(x->view);
}

int64_t lt_nbytes(const lt_tensor *x)
{
	if (INVALID_HANDLE("nbytes", x))
		return -1;
	return (int64_t)view_bytes((x->quantized ? quantization_of(x)->values : x)->view);
}

static lt_tensor *on_host(const int64_t *numbers, lt_shape shape)
{
	return lt_from_data(numbers, shape, LT_I64, LT_PLACE(.device = "cpu"));
}

lt_tensor *lt_shape_tensor(const lt_tensor *x)
{
	if (INVALID_HANDLE("shape_tensor", x))
		return NULL;
	return on_host(x->view->shape.dims, LT_SHAPE(x->view->shape.ndim));
}

lt_tensor *lt_dim_tensor(const lt_tensor *x, int axis)
{
	if (INVALID_HANDLE("dim_tensor", x) ||
	    resolve_axis("dim_tensor", x->view->shape.ndim, &axis))
		return NULL;
	return on_host(&x->view->shape.dims[axis], LT_SHAPE_0D);
}

lt_tensor *lt_ndim_tensor(const lt_tensor *x)
{
	return INVALID_HANDLE("ndim_tensor", x) ? NULL :
						  on_host(&(int64_t){ lt_ndim(x) }, LT_SHAPE_0D);
}

lt_tensor *lt_numel_tensor(const lt_tensor *x)
{
	return INVALID_HANDLE("numel_tensor", x) ? NULL :
						   on_host(&(int64_t){ lt_numel(x) }, LT_SHAPE_0D);
}

bool lt_is_defined(const lt_tensor *x)
{
	return x && x != LT_NONE;
}

bool lt_is_fake(const lt_tensor *x)
{
	return !INVALID_HANDLE("is_fake", x) && !view_is_weak(x->view) && is_fake(device_of(x));
}

const int64_t *lt_strides(const lt_tensor *x)
{
	return INVALID_HANDLE("strides", x) ? NULL : x->view->strides;
}

bool lt_is_contiguous(const lt_tensor *x)
{
	return !INVALID_HANDLE("is_contiguous", x) && view_is_contiguous(x->view);
}

bool lt_is_same(const lt_tensor *a, const lt_tensor *b)
{
	return !INVALID_HANDLE("is_same", a) && !INVALID_HANDLE("is_same", b) && a->view == b->view;
}

bool lt_is_alias_of(const lt_tensor *a, const lt_tensor *b)
{
	return !INVALID_HANDLE("is_alias_of", a) && !INVALID_HANDLE("is_alias_of", b) &&
	       a->view->storage == b->view->storage;
}

bool lt_is_unique(const lt_tensor *x)
{
	return !INVALID_HANDLE("is_unique", x) && tensor_is_unique(x);
}

bool lt_is_pinned(const lt_tensor *x, const char *device)
{
	struct device *peer =
		INVALID_HANDLE("is_pinned", x) ? NULL : device_named("is_pinned", device);

	return peer && is_pinned_for(x->view->storage, peer);
}
