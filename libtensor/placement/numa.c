/* SPDX-License-Identifier: MIT */
/* Spreading, copying and moving a tensor's pages among the NUMA nodes. */
#include <errno.h>
#include <libtensor/numa.h>
#include <stdlib.h>

#include "lower/copy.h"
#include "lower/map.h"
#include "memory/pages.h"
#include "stream/allocate.h"
#include "stream/notes.h"
#include "stream/open.h"
#include "stream/order.h"
#include "stream/recorder.h"
#include "stream/stream.h"
#include "stream/work.h"

const char *lt_numa_device(int index)
{
	if (!cpu_device(ANY_NODE))
		return NULL;
	for (int node = 0, seen = 0; node < MAX_NODES; node++) {
		if (topology_is_default_node(node) && seen++ == index) {
			const struct device *device = cpu_device(node);

			return device ? device->name : NULL;
		}
	}
	return fail_null(LT_ERR_INDEX, "numa_device", "`index` %d is out of range for %d node(s)",
			 index, topology_node_count());
}

static lt_status check_source(const char *op, const lt_tensor *x)
{
	if (INVALID_ARG(op, x) || check_has_values(op, x->view) ||
	    check_outside_capture(op, x->view->storage))
		return failed();
	return cpu_device(ANY_NODE) ? LT_OK : failed();
}

/* Returns a dense view of `storage` with the shape of `x` and its order of axes in memory. */
static struct view view_like(const lt_tensor *x, struct storage *storage)
{
	struct view view = { storage, .dtype = x->view->dtype, .shape = x->view->shape };
	int order[LT_MAX_RANK];

	view_axis_order(x->view, order);
	view_set_dense(&view, order);
	return view;
}

static lt_status fill_now(const char *op, struct storage *storage, const lt_tensor *x)
{
	const struct view target = view_like(x, storage);
	lt_stream *stream = swap_current_stream(NULL);
	lt_status status = copy_view(op, &target, x->view);

	swap_current_stream(stream);
	return status;
}

/*
 * Makes a tensor that takes over `storage`. If `status` is a failure, it releases the storage
 * instead.
 */
static lt_tensor *tensor_like(const lt_tensor *x, struct storage *storage, lt_status status)
{
	const struct view view = view_like(x, storage);

	if (!status)
		return tensor_adopting(&view);
	storage_release(storage);
	return NULL;
}

/* A machine with one node needs only a copy, which works even where mbind() is forbidden. */
static lt_tensor *plain_copy(const char *op, const lt_tensor *x, bool freezes)
{
	struct storage *storage = device_allocate_now(cpu_device(ANY_NODE), view_bytes(x->view));
	lt_status status;

	if (!storage)
		return NULL;
	status = fill_now(op, storage, x);
	if (freezes)
		storage_freeze(storage);
	return tensor_like(x, storage, status);
}

static lt_status map_interleaved(const char *op, struct storage *storage, size_t bytes)
{
	int error;

	if (bytes > pages_memory_limit(ANY_NODE))
		return fail(LT_ERR_MEMORY, op, "out of memory for %s", bytes_text(bytes).text);
	storage->base = pages_map(bytes, 1);
	if (!storage->base)
		return fail_errno(errno, op, "map %s", bytes_text(bytes).text);
	storage->bytes = bytes;
	storage->release = storage_unmap;
	error = pages_interleave(storage->base, bytes);
	return error ? fail_errno(error, op, "mbind") : LT_OK;
}

lt_tensor *lt_numa_interleave(const lt_tensor *x)
{
	const char *op = "numa_interleave";
	struct storage *storage;

	if (check_source(op, x))
		return NULL;
	if (topology_node_count() == 1 || !view_bytes(x->view))
		return plain_copy(op, x, false);
	storage = storage_new(cpu_device(ANY_NODE));
	if (!storage)
		return NULL;
	return tensor_like(x, storage,
			   map_interleaved(op, storage, view_bytes(x->view)) ?:
				   fill_now(op, storage, x));
}

static void release_replicas(struct storage *storage)
{
	for (int node = 0; node < MAX_NODES; node++)
		if (stream_notes(storage)->replicas[node])
			storage_release(stream_notes(storage)->replicas[node]);
	free((void *)stream_notes(storage)->replicas);
}

/* Gives the storage a frozen copy of `x` on each node. Its own `base` points at the first copy. */
static lt_status make_replicas(const char *op, struct storage *storage, const lt_tensor *x)
{
	stream_notes(storage)->replicas =
		(struct storage **)calloc(MAX_NODES, sizeof(struct storage *));
	if (!stream_notes(storage)->replicas)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	storage->release = release_replicas;
	storage_freeze(storage);
	storage->bytes = view_bytes(x->view);
	for (int node = 0; node < MAX_NODES; node++) {
		struct device *device;
		struct storage *replica;

		if (!topology_is_default_node(node))
			continue;
		device = cpu_device(node);
		replica = device ? device_allocate_now(device, storage->bytes) : NULL;
		stream_notes(storage)->replicas[node] = replica;
		if (!replica || fill_now(op, replica, x))
			return failed();
		storage_freeze(replica);
		storage->base = storage->base ?: replica->base;
	}
	return LT_OK;
}

lt_tensor *lt_numa_replicate(const lt_tensor *x)
{
	const char *op = "numa_replicate";
	struct storage *storage;

	if (check_source(op, x))
		return NULL;
	if (topology_node_count() == 1)
		return plain_copy(op, x, true);
	storage = storage_new(cpu_device(ANY_NODE));
	return storage ? tensor_like(x, storage, make_replicas(op, storage, x)) : NULL;
}

/* Returns the named device, after checking that both it and `x` are on the CPU. */
static struct device *check_on_host(const char *op, const lt_tensor *x, const char *name)
{
	struct device *device = INVALID_ARG(op, x) ? NULL : device_named(op, name);

	if (!device)
		return NULL;
	if (!is_cpu(device))
		return fail_null(LT_ERR_DEVICE, op, "%s is not cpu or cpu:N", device->name);
	if (view_is_weak(x->view) || !is_cpu(x->view->storage->device))
		return fail_null(LT_ERR_DEVICE, op, "the tensor is not on cpu or cpu:N");
	return device;
}

lt_status lt_numa_migrate(lt_tensor *x, const char *device)
{
	const char *op = "numa_migrate";
	struct device *target = check_on_host(op, x, device);
	struct storage *storage;

	if (!target)
		return failed();
	storage = x->view->storage;
	TRY(storage_await(op, storage, WRITES));
	if (!storage_is_pooled(storage))
		return fail(LT_ERR_STATE, op,
			    "wrapped, mapped, pinned, interleaved or replicated memory cannot move "
			    "(copy it with `lt_to_device()`)");
	if (target == storage->device || !pool_gives_own_pages(storage->bytes))
		return LT_OK;
	TRY(pool_move(op, storage->device->pool, target->pool, storage->base, storage->bytes));
	storage->device = target;
	return LT_OK;
}

static int count_pages(const struct storage *storage, int node, int64_t *bytes)
{
	int error = 0;

	if (!stream_notes(storage)->replicas)
		return pages_count_on(storage->base, storage->bytes, node, bytes);
	for (int home = 0; !error && home < MAX_NODES; home++)
		if (stream_notes(storage)->replicas[home])
			error = count_pages(stream_notes(storage)->replicas[home], node, bytes);
	return error;
}

int64_t lt_numa_bytes_on(const lt_tensor *x, const char *device)
{
	const char *op = "numa_bytes_on";
	const struct device *asked = check_on_host(op, x, device);
	int64_t bytes = 0;
	int error;

	if (!asked || storage_await(op, x->view->storage, READS))
		return -1;
	error = count_pages(x->view->storage, asked->node, &bytes);
	if (error)
		record_error(error == EPERM || error == ENOSYS ? LT_ERR_UNAVAILABLE : LT_ERR_SYSTEM,
			     error, op, "move_pages");
	return error ? -1 : bytes;
}
