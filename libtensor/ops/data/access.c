/* SPDX-License-Identifier: MIT */
/* Moving values between tensors and the caller's memory. */
#include <inttypes.h>
#include <libtensor/access.h>
#include <libtensor/create.h>
#include <stdlib.h>
#include <string.h>

#include "lower/copy.h"
#include "stream/allocate.h"
#include "stream/completion.h"
#include "stream/mirror.h"
#include "stream/open.h"
#include "stream/order.h"
#include "stream/recorder.h"
#include "stream/stream.h"
#include "stream/work.h"

static void *host_data(const char *op, const struct view *view, bool will_write)
{
	char *base = view->storage->base;

	if (check_has_values(op, view) || (will_write && check_writable(op, view)) ||
	    storage_await(op, view->storage, will_write ? WRITES : READS))
		return NULL;
	if (device_memory_of(view->storage->device)) {
		if (will_write && view->storage->is_exposed)
			return fail_null(LT_ERR_STATE, op,
					 "the tensor's address on the GPU has been handed out, and "
					 "its holder would not see a write to the host's copy (use "
					 "`lt_copy_in()`)");
		if (!mirror_is_current(view->storage) &&
		    interruptibly_await_gpu(op, view->storage->device))
			return NULL;
		base = mirror_read(op, view->storage, will_write);
	}
	if (base && will_write)
		view->storage->version++;
	return base ? base + view->offset : NULL;
}

const void *lt_data(const lt_tensor *x)
{
	return INVALID_ARG("data", x) ? NULL : host_data("data", x->view, false);
}

void *lt_mutable_data(lt_tensor *x)
{
	return INVALID_ARG("mutable_data", x) ? NULL : host_data("mutable_data", x->view, true);
}

bool lt_is_lazy(const lt_tensor *x)
{
	return !INVALID_ARG("is_lazy", x) && device_memory_of(x->view->storage->device) &&
	       !mirror_is_current(x->view->storage);
}

lt_status lt_realize(const lt_tensor *x)
{
	return INVALID_ARG("realize", x) || !host_data("realize", x->view, false) ? failed() :
										    LT_OK;
}

static void *device_data(const char *op, const struct view *view, bool will_write)
{
	if (!device_memory_of(view->storage->device))
		return host_data(op, view, will_write);
	if ((will_write && check_writable(op, view)) ||
	    storage_await(op, view->storage, will_write ? WRITES : READS))
		return NULL;
	if (mirror_is_lent(view->storage))
		return fail_null(
			LT_ERR_STATE, op,
			"`lt_mutable_data()` has lent the tensor to the host (clone it first)");
	view->storage->is_exposed = true;
	view->storage->version += will_write;
	return view_data(view);
}

const void *lt_device_data(const lt_tensor *x)
{
	return INVALID_ARG("device_data", x) ? NULL : device_data("device_data", x->view, false);
}

void *lt_mutable_device_data(lt_tensor *x)
{
	const char *op = "mutable_device_data";

	return INVALID_ARG(op, x) ? NULL : device_data(op, x->view, true);
}

/*
 * A storage's move to private memory. It keeps the old memory alive, since another library still
 * uses that.
 */
struct move {
	struct derived derived;
	struct storage *from, *to;
};

static void end_move(struct derived *derived)
{
	struct move *move = (struct move *)derived;

	if (move->from)
		storage_release(move->from);
	if (move->to)
		storage_release(move->to);
	free(move);
}

/*
 * Moves the storage's contents to memory of our own, so that another library's writes reach neither
 * the tensor nor its packed copies.
 */
static lt_status move_to_private_memory(const char *op, struct storage *storage)
{
	size_t misalignment = (uintptr_t)storage->base % sizeof(union scalar);
	struct move *move = malloc(sizeof(*move));

	if (!move)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	*move = (struct move){ { end_move },
			       storage_new(storage->device),
			       device_allocate_now(storage->device,
						   misalignment + storage->bytes) };
	if (!move->from || !move->to) {
		end_move(&move->derived);
		return failed();
	}
	move->from->base = storage->base;
	move->from->bytes = storage->bytes;
	move->from->release = storage->release;
	move->from->owner = storage->owner;
	move->from->deleter = storage->deleter;
	storage->base = memcpy(move->to->base + misalignment, storage->base, storage->bytes);
	storage->release = NULL;
	storage->pinned = false;
	storage_add_derived(storage, &move->derived);
	return LT_OK;
}

lt_status lt_freeze(lt_tensor *x)
{
	struct storage *storage;

	if (INVALID_HANDLE("freeze", x) || storage_await("freeze", x->view->storage, WRITES))
		return failed();
	storage = x->view->storage;
	if (storage_may_change_unseen(storage) && !device_memory_of(storage->device))
		TRY(move_to_private_memory("freeze", storage));
	if (storage->device && !storage->frozen_version)
		storage_freeze(storage);
	return LT_OK;
}

lt_status lt_item(const lt_tensor *x, lt_dtype dtype, void *value)
{
	const char *op = "item";
	const struct device *device;
	char bytes[sizeof(union scalar)];
	const char *element;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, value) || check_dtype(op, dtype) ||
	    check_has_values(op, x->view))
		return failed();
	if (dtype != x->view->dtype)
		return fail_on("x dtype", LT_ERR_DTYPE, op,
			       "the tensor is %s, not %s (`lt_copy_out()` converts)",
			       dtypes[x->view->dtype].name, dtypes[dtype].name);
	if (view_numel(x->view) != 1)
		return fail_on("x", LT_ERR_SHAPE, op, "shape %s is not one element",
			       SHAPE_TEXT(&x->view->shape));
	TRY(storage_await(op, x->view->storage, READS));
	device = x->view->storage->device;
	element = view_data(x->view);
	if (device_memory_of(device)) {
		TRY(interruptibly_await_gpu(op, x->view->storage->device));
		TRY(mirror_before_use(op, x->view->storage));
		TRY(device_memory_of(device)->download(op, device, bytes, element,
						       dtypes[dtype].size));
		element = bytes;
	}
	if (dtype == LT_BOOL)
		*(bool *)value = *element;
	else
		memcpy(value, element, dtypes[dtype].size);
	return LT_OK;
}

static bool is_aligned(const void *data, lt_dtype dtype)
{
	return (uintptr_t)data % dtypes[dtype].size == 0;
}

/* Returns a view of the caller's row-major array, as if on `device`. It is valid for one call. */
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
	struct device *device = host_for(x->view->storage->device);
	struct storage storage;
	struct view target;
	lt_tensor *aligned;
	lt_status status;

	if (!device || storage_await(op, x->view->storage, READS))
		return failed();
	target = borrow(&storage, device, data, &x->view->shape, dtype);
	if (is_aligned(data, dtype))
		return copy_view(op, &target, x->view);
	aligned = copy_into(op, new_result(device, &target.shape, dtype, NULL), x->view);
	status = aligned ? storage_await(op, aligned->view->storage, READS) : failed();
	if (!status)
		memcpy(data, view_data(aligned->view), storage.bytes);
	lt_release(aligned);
	return status;
}

lt_status lt_copy_out(const lt_tensor *x, lt_dtype dtype, void *data, size_t *count)
{
	const char *op = "copy_out";
	lt_stream *stream;
	lt_status status;
	size_t room;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, count) || check_dtype(op, dtype))
		return failed();
	room = data ? *count : 0;
	*count = view_numel(x->view);
	if (!data)
		return LT_OK;
	if (room < *count)
		return fail(LT_ERR_SHAPE, op, "`count` is %zu, and `x` has %zu elements", room,
			    *count);
	TRY(check_has_values(op, x->view));
	/* The default stream is used, so that a conversion does not queue behind unrelated work. */
	stream = swap_current_stream(NULL);
	status = copy_out(op, x, dtype, data);
	swap_current_stream(stream);
	return status;
}

lt_status lt_copy_in(lt_tensor *x, lt_dtype dtype, const void *data, size_t count)
{
	const char *op = "copy_in";
	struct device *device;
	struct storage storage;
	struct view source;
	lt_tensor *aligned;
	lt_status status;

	if (INVALID_ARG(op, x) || (count && INVALID_ARG(op, data)) || check_dtype(op, dtype) ||
	    check_writable(op, x->view))
		return failed();
	if (count != (size_t)view_numel(x->view))
		return fail(LT_ERR_SHAPE, op, "`count` is %zu, and `x` has %" PRId64 " elements",
			    count, view_numel(x->view));
	device = host_for(device_of(x));
	if (!device)
		return failed();
	if (is_aligned(data, dtype) && !thread_recorder) {
		source = borrow(&storage, device, data, &x->view->shape, dtype);
		return copy_view(op, x->view, &source);
	}
	aligned = lt_from_data(data, x->view->shape, dtype, LT_PLACE(.device = device_of(x)->name));
	status = aligned ? copy_view(op, x->view, aligned->view) : failed();
	lt_release(aligned);
	return status;
}
