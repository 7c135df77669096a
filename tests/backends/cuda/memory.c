/* SPDX-License-Identifier: MIT */
/* The stand-in's memory. An address names an allocation, and the host cannot follow it. */
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

#define OFFSET_BITS 36
#define ALLOCATIONS (1 << 20)
#define TAG ((CUdeviceptr)1 << 60)
#define MOST_DIRTIED ((size_t)1 << 24)

static struct allocation {
	char *data;
	size_t bytes;
	CUcontext context; /* NULL for mapped host memory */
} allocations[ALLOCATIONS];
static size_t allocation_count;

static struct range {
	char *data;
	size_t bytes;
	struct range *next;
} * registered;

static struct allocation *allocation_at(CUdeviceptr address)
{
	CUdeviceptr number = (address ^ TAG) >> OFFSET_BITS;

	return number < allocation_count && allocations[number].data ? &allocations[number] : NULL;
}

void *reach(CUdeviceptr address, size_t bytes)
{
	const struct allocation *allocation = allocation_at(address);
	size_t offset = address & (((CUdeviceptr)1 << OFFSET_BITS) - 1);

	return allocation && offset + bytes <= allocation->bytes ? allocation->data + offset : NULL;
}

/* No address is given twice, so a use after free always shows. */
static CUresult allocate(CUdeviceptr *address, size_t bytes, CUcontext context)
{
	char *data = allocation_count < ALLOCATIONS ? malloc(bytes) : NULL;

	if (!data)
		return CUDA_ERROR_OUT_OF_MEMORY;
	memset(data, 0xff, bytes < MOST_DIRTIED ? bytes : 0);
	*address = TAG | (CUdeviceptr)allocation_count << OFFSET_BITS;
	allocations[allocation_count++] = (struct allocation){ data, bytes, context };
	return 0;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
	ENTER();
	if (!bytes)
		return CUDA_ERROR_INVALID_VALUE;
	if (bytes > GPU_BYTES - context->used_bytes || allocate(address, bytes, context))
		return CUDA_ERROR_OUT_OF_MEMORY;
	context->used_bytes += bytes;
	return 0;
}

/* The real one may wait for queued work, but does not promise to. */
CUresult cuMemFree_v2(CUdeviceptr address)
{
	struct allocation *allocation;

	ENTER();
	allocation = allocation_at(address);
	if (!allocation || !allocation->context || reach(address, 0) != allocation->data)
		return CUDA_ERROR_INVALID_VALUE;
	allocation->context->used_bytes -= allocation->bytes;
	free(allocation->data);
	allocation->data = NULL;
	return 0;
}

CUresult cuMemHostAlloc(void **data, size_t bytes, unsigned flags)
{
	CUdeviceptr address;

	ENTER();
	if (allocate(&address, bytes, NULL))
		return CUDA_ERROR_OUT_OF_MEMORY;
	*data = reach(address, bytes);
	stand_in.objects++;
	return 0;
}

CUresult cuMemFreeHost(void *data)
{
	ENTER();
	for (size_t i = 0; data && i < allocation_count; i++) {
		if (allocations[i].data != data || allocations[i].context)
			continue;
		free(data);
		allocations[i].data = NULL;
		stand_in.objects--;
		return 0;
	}
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *data, unsigned flags)
{
	ENTER();
	for (size_t i = 0; !flags && i < allocation_count; i++) {
		*address = TAG | (CUdeviceptr)i << OFFSET_BITS;
		if (allocations[i].data == data && !allocations[i].context)
			return 0;
	}
	return CUDA_ERROR_INVALID_VALUE;
}

/* A range that was unmapped while registered clashes with whatever is mapped there next. */
CUresult cuMemHostRegister_v2(void *data, size_t bytes, unsigned flags)
{
	struct range *range;

	ENTER();
	if (!data || !bytes || flags > 0xf)
		return CUDA_ERROR_INVALID_VALUE;
	for (range = registered; range; range = range->next)
		if (range->data < (char *)data + bytes && (char *)data < range->data + range->bytes)
			return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	range = malloc(sizeof(*range));
	if (!range)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*range = (struct range){ data, bytes, registered };
	registered = range;
	return 0;
}

CUresult cuMemHostUnregister(void *data)
{
	ENTER();
	for (struct range **link = &registered; *link; link = &(*link)->next) {
		struct range *range = *link;

		if (range->data == data) {
			*link = range->next;
			free(range);
			return 0;
		}
	}
	return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
	const struct allocation *allocation;

	ENTER();
	allocation = allocation_at(address);
	if (!reach(address, 1) || !allocation->context)
		return CUDA_ERROR_INVALID_VALUE;
	if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
		*(unsigned *)value = CU_MEMORYTYPE_DEVICE;
	else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
		*(int *)value = allocation->context->ordinal;
	else
		return CUDA_ERROR_INVALID_VALUE;
	return 0;
}

/* Each end is a host pointer, or else an address. */
struct copy {
	void *to;
	const void *from;
	CUdeviceptr to_address, from_address;
	size_t bytes;
};

static bool find_ends(struct copy *copy)
{
	copy->to = copy->to ?: reach(copy->to_address, copy->bytes);
	copy->from = copy->from ?: reach(copy->from_address, copy->bytes);
	return copy->to && copy->from;
}

static CUresult run_copy(const void *arguments)
{
	struct copy copy = *(const struct copy *)arguments;

	if (!find_ends(&copy))
		return CUDA_ERROR_ILLEGAL_ADDRESS;
	memcpy(copy.to, copy.from, copy.bytes);
	return 0;
}

static CUresult start_copy(struct copy copy, CUstream stream)
{
	struct copy found = copy;

	ENTER();
	return find_ends(&found) ? enqueue(stream, run_copy, &copy, sizeof(copy)) :
				   CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
	return start_copy((struct copy){ NULL, from, to, 0, bytes }, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
	return start_copy((struct copy){ to, NULL, 0, from, bytes }, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
	return start_copy((struct copy){ NULL, NULL, to, from, bytes }, stream);
}
