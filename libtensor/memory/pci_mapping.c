/* SPDX-License-Identifier: MIT */
/* Mapping buffers for a device's DMA. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <tensormem.h>
#include <unistd.h>

#include "core/error.h"
#include "core/options.h"
#include "core/util.h"
#include "memory/buffer.h"
#include "memory/pci.h"

struct lt_mapping {
	lt_pci *pci;
	lt_buffer *buffer; /* NULL if only a dma-buf was given */
	uint32_t id;	   /* 0 until the module has made the mapping */
	bool read_only;
	bool needs_sync;
	size_t bytes;
	size_t count;
	lt_segment *segments;
	size_t *starts; /* each segment's offset in the mapping */
};

/* The module fills in the array that the caller later gets. */
_Static_assert(sizeof(lt_segment) == sizeof(struct tensormem_segment) &&
		       offsetof(lt_segment, bytes) == offsetof(struct tensormem_segment, length),
	       "the two segments are one layout");

/* Returns 0 or an errno value. */
static int map_whole(lt_mapping *mapping, int dmabuf)
{
	struct tensormem_map map = {
		.size = sizeof(map),
		.flags = mapping->read_only ? TENSORMEM_MAP_READ_ONLY : 0,
		.fd = dmabuf,
		.segment_count = 8,
	};
	int error;

	do {
		free(mapping->segments);
		free(mapping->starts);
		mapping->segments = calloc(map.segment_count, sizeof(*mapping->segments));
		mapping->starts = calloc(map.segment_count, sizeof(*mapping->starts));
		if (!mapping->segments || !mapping->starts)
			return ENOMEM;
		map.segments = (uintptr_t)mapping->segments;
		error = pci_call(mapping->pci, TENSORMEM_MAP, &map);
	} while (error == EMSGSIZE);
	if (error)
		return error;
	mapping->id = map.id;
	mapping->count = map.segment_count;
	mapping->needs_sync = map.properties & TENSORMEM_MAPPING_NEEDS_SYNC;
	return 0;
}

/* Cuts the segments down to `bytes` from `offset`. */
static void narrow(lt_mapping *mapping, size_t offset, size_t bytes)
{
	size_t kept = 0;

	for (size_t i = 0; i < mapping->count && mapping->bytes < bytes; i++) {
		lt_segment whole = mapping->segments[i];
		size_t skipped = min64(offset, whole.bytes);
		size_t taken = min64(whole.bytes - skipped, bytes - mapping->bytes);

		offset -= skipped;
		if (!taken)
			continue;
		mapping->segments[kept] = (lt_segment){ whole.bus_address + skipped, taken };
		mapping->starts[kept++] = mapping->bytes;
		mapping->bytes += taken;
	}
	mapping->count = kept;
}

static lt_status fail_to_map(const char *op, const lt_mapping *mapping, int dmabuf, int error)
{
	const char *address = mapping->pci->address;

	switch (error) {
	case EPERM:
		return pci_fail_unisolated(op, address);
	case EACCES:
		return fail(LT_ERR_ARGUMENT, op,
			    "%s: the memory cannot be written (set `read_only`)", address);
	case ENOSPC:
		return fail(LT_ERR_LIMIT, op, "%s: the device has %d mappings already", address,
			    TENSORMEM_MAX_MAPPINGS);
	case ENOMEM:
		return fail(LT_ERR_MEMORY, op,
			    "%s: out of memory or of bus addresses for %s (release a mapping, or "
			    "raise `dma_bits` if the device has more)",
			    address, bytes_text(lseek(dmabuf, 0, SEEK_END)).text);
	case EBADF:
	case EINVAL:
		return fail(LT_ERR_ARGUMENT, op,
			    "%s: descriptor %d is not a dma-buf that it can use", address, dmabuf);
	case EOPNOTSUPP:
		return fail(LT_ERR_UNAVAILABLE, op,
			    "%s: the kernel knows of no route from it to the other device's memory "
			    "(if this machine has one, set the module's allow_any_peer=1)",
			    address);
	case ESTALE:
		return fail(LT_ERR_STATE, op, "%s: the dma-buf has been revoked", address);
	default:
		return pci_fail(op, mapping->pci, error);
	}
}

/* The mapping keeps `buffer` alive, unless that is NULL. */
static lt_mapping *map_dmabuf(const char *op, lt_pci *pci, int dmabuf, lt_buffer *buffer,
			      size_t offset, size_t bytes, bool read_only)
{
	lt_mapping *mapping = malloc(sizeof(*mapping));
	int error;

	if (!mapping)
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	pci->references++;
	*mapping = (lt_mapping){
		.pci = pci,
		.buffer = buffer ? lt_buffer_retain(buffer) : NULL,
		.read_only = read_only,
	};
	error = map_whole(mapping, dmabuf);
	if (error) {
		fail_to_map(op, mapping, dmabuf, error);
		lt_mapping_free(mapping);
		return NULL;
	}
	narrow(mapping, offset, bytes);
	return mapping;
}

/* A reset revokes a BAR's exports, so the buffer keeps none: each mapping gets its own. */
static lt_mapping *map_peer(const char *op, lt_pci *pci, lt_buffer *bar, size_t offset,
			    size_t bytes, bool read_only)
{
	size_t page = getpagesize(), start = min64(offset, bar->bytes - 1) / page * page;
	size_t end = round_up(max64(offset + bytes, start + 1), page);
	int dmabuf = pci_export(op, bar->pci, bar->bar, start, end - start, read_only);
	lt_mapping *mapping;

	if (dmabuf < 0)
		return NULL;
	mapping = map_dmabuf(op, pci, dmabuf, bar, offset - start, bytes, read_only);
	close(dmabuf);
	return mapping;
}

lt_mapping *pci_map(const char *op, lt_pci *pci, lt_buffer *buffer, size_t offset, size_t bytes,
		    const lt_mapping_options *options)
{
	lt_mapping_options known = { 0 };
	int dmabuf;

	if (pci_check_usable(op, pci) || READ_OPTIONS(op, &known, options))
		return NULL;
	if (buffer->kind == BUFFER_BAR)
		return map_peer(op, pci, buffer, offset, bytes, known.read_only);
	dmabuf = buffer_dmabuf(op, buffer);
	if (dmabuf < 0)
		return NULL;
	return map_dmabuf(op, pci, dmabuf, buffer, offset, bytes,
			  known.read_only || buffer->read_only);
}

lt_mapping *lt_pci_map_dmabuf(lt_pci *pci, int fd, const lt_mapping_options *options)
{
	const char *op = "pci_map_dmabuf";
	lt_mapping_options known = { 0 };

	if (pci_check_usable(op, pci) || READ_OPTIONS(op, &known, options))
		return NULL;
	return map_dmabuf(op, pci, fd, NULL, 0, SSIZE_MAX, known.read_only);
}

lt_mapping *lt_pci_map_buffer(lt_pci *pci, lt_buffer *buffer, const lt_mapping_options *options)
{
	const char *op = "pci_map_buffer";

	if (INVALID_ARG(op, pci) || INVALID_ARG(op, buffer))
		return NULL;
	return pci_map(op, pci, buffer, 0, lt_buffer_size(buffer), options);
}

static int call(const lt_mapping *mapping, unsigned long request, uint32_t flags)
{
	struct tensormem_mapping named = { .size = sizeof(named),
					   .flags = flags,
					   .id = mapping->id };

	return pci_call(mapping->pci, request, &named);
}

void lt_mapping_free(lt_mapping *mapping)
{
	if (!mapping)
		return;
	/* The ioctl fails only if the device has been stopped, and then its mappings have gone. */
	if (mapping->id && !pci_is_inherited(mapping->pci))
		call(mapping, TENSORMEM_UNMAP, 0);
	lt_pci_close(mapping->pci);
	lt_buffer_release(mapping->buffer);
	free(mapping->segments);
	free(mapping->starts);
	free(mapping);
}

bool mapping_is_read_only(const lt_mapping *mapping)
{
	return mapping->read_only;
}

const lt_segment *lt_mapping_segments(const lt_mapping *mapping, size_t *count)
{
	if (count)
		*count = 0;
	if (INVALID_ARG("mapping_segments", mapping) || INVALID_ARG("mapping_segments", count))
		return NULL;
	*count = mapping->count;
	return mapping->segments;
}

size_t lt_mapping_size(const lt_mapping *mapping)
{
	return INVALID_ARG("mapping_size", mapping) ? 0 : mapping->bytes;
}

uint64_t lt_mapping_bus_address(const lt_mapping *mapping, size_t offset)
{
	const char *op = "mapping_bus_address";
	size_t low = 0;

	if (INVALID_ARG(op, mapping))
		return LT_NO_BUS_ADDRESS;
	if (offset >= mapping->bytes) {
		record_error(LT_ERR_INDEX, 0, op, "offset %zu is outside the %zu bytes mapped",
			     offset, mapping->bytes);
		return LT_NO_BUS_ADDRESS;
	}
	for (size_t high = mapping->count; high - low > 1;) {
		size_t middle = low + (high - low) / 2;

		if (mapping->starts[middle] <= offset)
			low = middle;
		else
			high = middle;
	}
	return mapping->segments[low].bus_address + (offset - mapping->starts[low]);
}

static lt_status sync_mapping(const char *op, const lt_mapping *mapping, uint32_t side)
{
	int error;

	if (INVALID_ARG(op, mapping))
		return failed();
	fence_for_devices();
	if (!mapping->needs_sync)
		return pci_check_running(op, mapping->pci);
	TRY(pci_check_usable(op, mapping->pci));
	error = call(mapping, TENSORMEM_SYNC, side);
	return error ? pci_fail(op, mapping->pci, error) : LT_OK;
}

lt_status lt_mapping_sync_for_device(lt_mapping *mapping)
{
	return sync_mapping("mapping_sync_for_device", mapping, TENSORMEM_SYNC_FOR_DEVICE);
}

lt_status lt_mapping_sync_for_cpu(lt_mapping *mapping)
{
	return sync_mapping("mapping_sync_for_cpu", mapping, TENSORMEM_SYNC_FOR_CPU);
}
