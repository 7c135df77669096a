/* SPDX-License-Identifier: MIT */
/* Tensors over memory that exists already: the caller's, or a buffer's. */
#include <libtensor/create.h>

#include "core/options.h"
#include "lower/result.h"
#include "memory/buffer.h"
#include "memory/pci.h"
#include "stream/mirror.h"
#include "stream/open.h"
#include "stream/order.h"
#include "stream/work.h"

static void give_back(struct storage *storage)
{
	const struct device_memory *memory = device_memory_of(storage->device);

	/* The GPU must have finished with the memory before its owner gets it back. */
	if (memory) {

		mirror_free(storage);
		memory->try_synchronize(storage->device, OUR_WORK);
	}
	if (storage->deleter)
		storage->deleter(storage->owner);
}

static lt_status check_inside(const char *op, const struct view *view, const char *data,
			      size_t bytes, size_t offset)
{
	size_t size = dtypes[view->dtype].size;
	int64_t low = 0, high = 0;

	if (bytes > INT64_MAX / 2 || (uintptr_t)data + bytes < bytes)
		return fail(LT_ERR_LIMIT, op, "`bytes` is %zu, past the end of the address space",
			    bytes);
	if (offset > bytes)
		return fail(LT_ERR_SHAPE, op, "`offset` %zu reaches outside the %zu bytes given",
			    offset, bytes);
	if ((view_numel(view) && !view_span(view, &low, &high)) || low < -(int64_t)offset ||
	    (size_t)high > bytes - offset)
		return fail_on("shape dtype", LT_ERR_SHAPE, op,
			       "%s %s at offset %zu reaches outside the %zu bytes given",
			       dtypes[view->dtype].name, SHAPE_TEXT(&view->shape), offset, bytes);
	if (view_numel(view) && ((uintptr_t)data + offset) % size)
		return fail(LT_ERR_ARGUMENT, op,
			    "%s data must be aligned to %zu bytes (copy it with `lt_from_data()`)",
			    dtypes[view->dtype].name, size);
	return LT_OK;
}

static lt_tensor *wrap(const char *op, struct device *device, void *data, size_t bytes,
		       const lt_shape *shape, lt_dtype dtype, const lt_wrap_options *options)
{
	struct view view = { .dtype = dtype, .shape = *shape, .offset = (int64_t)options->offset };
	lt_tensor *result;

	if (!device || (bytes && INVALID_ARG(op, data)) || check_shape(op, shape) ||
	    check_dtype(op, dtype))
		return NULL;
	/*
	 * The strides of an empty view, and of an axis of extent 1, stay row-major. Arbitrary
	 * values there could overflow later arithmetic.
	 */
	row_major_strides(shape, view.strides);
	for (int i = 0; options->strides && view_numel(&view) && i < shape->ndim; i++)
		if (shape->dims[i] > 1)
			view.strides[i] = options->strides[i];
	if (check_inside(op, &view, data, bytes, options->offset))
		return NULL;

	if (is_fake(device))
		return fail_null(LT_ERR_DEVICE, op, "the fake device has no memory");
	if (device_memory_of(device) &&
	    device_memory_of(device)->check_range(op, device, data, bytes))
		return NULL;

	view.storage = storage_new(device);
	result = view.storage ? tensor_adopting(&view) : NULL;
	if (!result)
		return NULL;
	view.storage->base =
		/*
		 * An empty tensor gets a non-NULL address too, because lt_data() returns NULL only
		 * on failure.
		 */
		data ? data : (char *)view.storage;
	view.storage->bytes = bytes;
	view.storage->read_only = options->read_only;
	view.storage->is_exposed = true;
	view.storage->foreign_writers = options->shared;
	view.storage->release = give_back;
	view.storage->deleter = options->deleter;
	view.storage->owner = options->context;
	return result;
}

lt_tensor *lt_wrap(void *data, size_t bytes, lt_shape shape, lt_dtype dtype,
		   const lt_wrap_options *options)
{
	lt_wrap_options known = { 0 };

	if (READ_OPTIONS("wrap", &known, options))
		return NULL;
	return wrap("wrap",
		    known.device ? device_named("wrap", known.device) : cpu_device(ANY_NODE), data,
		    bytes, &shape, dtype, &known);
}

static void release_buffer(void *context)
{
	lt_buffer *buffer = context;

	buffer->storages--;
	lt_buffer_release(buffer);
}

lt_tensor *lt_from_buffer(lt_buffer *buffer, size_t offset, lt_shape shape, lt_dtype dtype)
{
	lt_tensor *result;

	if (INVALID_ARG("from_buffer", buffer))
		return NULL;
	result = wrap("from_buffer", cpu_device(buffer->node), lt_buffer_data(buffer),
		      lt_buffer_size(buffer), &shape, dtype,
		      LT_WRAP(.offset = offset, .deleter = release_buffer, .context = buffer,
			      .read_only = buffer->read_only));
	if (!result)
		return NULL;
	lt_buffer_retain(buffer);
	buffer->storages++;
	result->view->storage->pinned = buffer_is_pinned(buffer);
	return result;
}

bool lt_buffer_has_tensors(const lt_buffer *buffer)
{
	return !INVALID_ARG("buffer_has_tensors", buffer) && buffer->storages;
}

/* Returns the buffer that lt_from_buffer() made the storage from, or NULL. */
static lt_buffer *buffer_under(const struct storage *storage)
{
	return storage->release == give_back && storage->deleter == release_buffer ?
		       storage->owner :
		       NULL;
}

lt_mapping *lt_pci_map_tensor(lt_pci *pci, lt_tensor *x, const lt_mapping_options *options)
{
	const char *op = "pci_map_tensor";
	int64_t low = 0, high = 0;
	lt_mapping *mapping;
	lt_buffer *buffer;

	if (INVALID_ARG(op, pci) || INVALID_ARG(op, x))
		return NULL;
	buffer = buffer_under(x->view->storage);
	if (!buffer)
		return fail_null(LT_ERR_ARGUMENT, op,
				 "the tensor does not lie in a buffer (make it with "
				 "`lt_from_buffer()` or `pinned_for`)");
	if (storage_await(op, x->view->storage, WRITES))
		return NULL;
	if (view_numel(x->view))
		view_span(x->view, &low, &high);
	mapping = pci_map(op, pci, buffer, x->view->offset + low, high - low, options);
	if (mapping && !mapping_is_read_only(mapping))
		x->view->storage->version++;
	return mapping;
}
