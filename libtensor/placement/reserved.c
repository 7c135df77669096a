/* SPDX-License-Identifier: MIT */
/* Tensors over address space that has no memory yet. */
#include <errno.h>
#include <libtensor/create.h>
#include <sys/mman.h>

#include "memory/pages.h"
#include "placement/place.h"
#include "stream/recorder.h"

static lt_status reserve(const char *op, struct storage *storage, size_t bytes)
{
	void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int error;

	if (start == MAP_FAILED)
		return fail_errno(errno, op, "%s of address space", bytes_text(bytes).text);
	storage->base = start;
	storage->bytes = bytes;
	storage->release = storage_unmap;
	/*
	 * With huge pages, touching one element would take 2 MiB. A kernel without them refuses
	 * this advice, which does no harm.
	 */
	madvise(start, bytes, MADV_NOHUGEPAGE);
	error = pages_bind(start, bytes, storage->device->node);
	return error ? fail_errno(error, op, "on %s", storage->device->name) : LT_OK;
}

lt_tensor *lt_empty_reserved(lt_shape shape, lt_dtype dtype, const lt_placement *place)
{
	const char *op = "empty_reserved";
	struct view view = { .dtype = dtype, .shape = shape };
	struct place where;
	lt_tensor *result;

	if (check_shape(op, &shape) || check_dtype(op, dtype) ||
	    read_placement(op, place, NULL, &where))
		return NULL;
	if (where.pinned_for)
		return fail_null(LT_ERR_ARGUMENT, op, "pinned memory has all its pages at once");
	if (is_fake(where.device) || !shape_numel(&shape) || thread_recorder)
		return new_in_place(op, &where, &shape, dtype);
	if (!is_cpu(where.device) && where.device->backend != &reference_backend)
		return fail_null(LT_ERR_DEVICE, op, "only host memory can be reserved, not %s's",
				 where.device->name);
	row_major_strides(&shape, view.strides);
	view.storage = storage_new(where.device);
	result = view.storage ? tensor_adopting(&view) : NULL;
	if (!result)
		return NULL;
	return unless_failed(result,
			     reserve(op, view.storage, shape_numel(&shape) * dtypes[dtype].size));
}
