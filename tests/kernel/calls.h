/* SPDX-License-Identifier: MIT */
/* The module's ioctls as functions. Each returns what the ioctl does, or minus its errno. */
#ifndef LT_TESTS_KERNEL_CALLS_H
#define LT_TESTS_KERNEL_CALLS_H

#include <errno.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include <tensormem.h>

#define CONTROL_NODE "/dev/tensormem"
#define PAGE ((size_t)4096)
#define MIB ((size_t)1 << 20)
#define HUGE_PAGE (2 * MIB)

#define ARGS(type, ...) (&(struct type){ .size = sizeof(struct type), __VA_ARGS__ })

/* A descriptor of CONTROL_NODE, which the fixture opens for each test. */
static int control = -1;

static inline int or_errno(long result)
{
	return result < 0 ? -errno : (int)result;
}

static inline int call(int fd, unsigned long request, void *args)
{
	return or_errno(ioctl(fd, request, args));
}

static inline long long locked_bytes(void)
{
	struct tensormem_info info = { .size = sizeof(info) };

	return call(control, TENSORMEM_INFO, &info) ?: (long long)info.locked_bytes;
}

static inline int pin(const volatile void *address, uint64_t length, uint32_t flags)
{
	return call(control, TENSORMEM_PIN,
		    ARGS(tensormem_pin, .flags = flags, .address = (uintptr_t)address,
			 .length = length));
}

static inline int allocate_on(int node, uint64_t length, uint32_t flags)
{
	return call(control, TENSORMEM_ALLOCATE,
		    ARGS(tensormem_allocate, .flags = flags, .length = length, .node = node));
}

static inline int allocate(uint64_t length)
{
	return allocate_on(TENSORMEM_ANY_NODE, length, 0);
}

static inline int query(int buffer, struct tensormem_query *answer)
{
	*answer = *ARGS(tensormem_query, .fd = buffer);
	return call(control, TENSORMEM_QUERY, answer);
}

static inline int device_info(int device, struct tensormem_device_info *answer)
{
	*answer = *ARGS(tensormem_device_info);
	return call(device, TENSORMEM_DEVICE_INFO, answer);
}

static inline int set_dma_mask(int device, uint32_t bits)
{
	return call(device, TENSORMEM_SET_DMA_MASK, ARGS(tensormem_dma_mask, .bits = bits));
}

/* Behind an IOMMU, one segment is enough. */
struct mapping {
	uint32_t id;
	uint32_t properties;
	struct tensormem_segment segment;
};

static inline int map(int device, int buffer, uint32_t flags, struct mapping *mapping)
{
	struct tensormem_map *args =
		ARGS(tensormem_map, .flags = flags, .fd = buffer, .segment_count = 1,
		     .segments = (uintptr_t)&mapping->segment);
	int result;

	*mapping = (struct mapping){ 0 };
	result = call(device, TENSORMEM_MAP, args);
	mapping->id = args->id;
	mapping->properties = args->properties;
	return result;
}

static inline int unmap(int device, uint32_t id)
{
	return call(device, TENSORMEM_UNMAP, ARGS(tensormem_mapping, .id = id));
}

static inline int sync_mapping(int device, uint32_t id, uint32_t flags)
{
	return call(device, TENSORMEM_SYNC, ARGS(tensormem_mapping, .flags = flags, .id = id));
}

static inline int set_irqs(int device, uint32_t flags, const int *eventfds, uint32_t count)
{
	return call(device, TENSORMEM_SET_IRQS,
		    ARGS(tensormem_irqs, .flags = flags, .eventfds = (uintptr_t)eventfds,
			 .count = count));
}

static inline int reset(int device)
{
	return call(device, TENSORMEM_RESET, ARGS(tensormem_reset));
}

static inline int export_bar(int device, uint32_t bar, uint64_t offset, uint64_t length,
			     uint32_t flags)
{
	return call(device, TENSORMEM_EXPORT,
		    ARGS(tensormem_export, .flags = flags, .bar = bar, .offset = offset,
			 .length = length));
}

static inline int revoke_export(int device, int dmabuf)
{
	return call(device, TENSORMEM_REVOKE, ARGS(tensormem_revoke, .fd = dmabuf));
}

static inline int no_sigbus(int device, uint32_t bar)
{
	return call(device, TENSORMEM_NO_SIGBUS, ARGS(tensormem_no_sigbus, .bar = bar));
}

/* Returns the count. */
static inline int count_openers(int fd)
{
	struct tensormem_openers *args = ARGS(tensormem_openers, .fd = fd);

	return call(control, TENSORMEM_COUNT_OPENERS, args) ?: (int)args->count;
}

#endif
