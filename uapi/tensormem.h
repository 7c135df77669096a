/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR MIT) */
/*
 * tensormem: pinned DMA buffers, and PCI devices driven from user space.
 *
 * A buffer is a dma-buf descriptor: close it to free it, pass it to share it.
 *
 * Every struct begins with its size and its flags, and has the same layout for
 * 32-bit and 64-bit callers. The request numbers leave the size out, so that a
 * struct can grow. These errors are common to all calls:
 *
 * EFAULT	a pointer is bad
 * EINVAL	@size is too small, a flag is unknown, or @reserved is not zero
 * E2BIG	@size is more than a page, or more than this driver knows and the
 *		rest is not zero
 * ENOMEM	the kernel is out of memory
 * ENOTTY	the request is unknown on this node
 */
#ifndef _UAPI_TENSORMEM_H
#define _UAPI_TENSORMEM_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* The version grows when something is added. Nothing is ever removed. */
#define TENSORMEM_ABI_VERSION	1

#define TENSORMEM_IOCTL_TYPE	0xBD

/* In a request this means no preference; in an answer, an unknown node or several nodes. */
#define TENSORMEM_ANY_NODE	(-1)

/* /dev/tensormem */

/**
 * struct tensormem_info - describe the driver, and the caller's memlock limit
 * @size: sizeof(struct tensormem_info)
 * @flags: 0
 * @abi_version: out: the driver's TENSORMEM_ABI_VERSION
 * @reserved: 0
 * @locked_bytes: out: what the caller's user has pinned, in all its processes,
 *	through this driver and others such as io_uring
 * @limit_bytes: out: the most that the user may pin, or all ones for no limit
 * @max_contiguous_bytes: out: the largest TENSORMEM_ALLOCATE_CONTIGUOUS
 */
struct tensormem_info {
	__u32 size;
	__u32 flags;
	__u32 abi_version;
	__u32 reserved;
	__aligned_u64 locked_bytes;
	__aligned_u64 limit_bytes;
	__aligned_u64 max_contiguous_bytes;
};

#define TENSORMEM_INFO		_IO(TENSORMEM_IOCTL_TYPE, 0x00)

/* Neither the CPU nor a device can write through the buffer. */
#define TENSORMEM_PIN_READ_ONLY		0x1U

/**
 * struct tensormem_pin - make a buffer of the caller's memory
 * @size: sizeof(struct tensormem_pin)
 * @flags: TENSORMEM_PIN_*
 * @address: page-aligned
 * @length: a multiple of the page size
 *
 * The pages stay pinned until the buffer is freed, even if they are unmapped. A huge
 * page that the range touches is charged whole.
 *
 * Return: a close-on-exec dma-buf descriptor, or
 * EINVAL	the range is empty, is not aligned, wraps around, or is over LONG_MAX
 * EFAULT	part of it is unmapped or is device memory; or, for a writable
 *		buffer, is read-only or a shared mapping of a file on a disk
 * EDQUOT	the user would be over RLIMIT_MEMLOCK
 * EMFILE	the caller has no descriptor to spare
 */
struct tensormem_pin {
	__u32 size;
	__u32 flags;
	__aligned_u64 address;
	__aligned_u64 length;
};

#define TENSORMEM_PIN		_IO(TENSORMEM_IOCTL_TYPE, 0x01)

/* The buffer is one range of physical memory. */
#define TENSORMEM_ALLOCATE_CONTIGUOUS	0x1U

/**
 * struct tensormem_allocate - make a buffer of new, zeroed pages
 * @size: sizeof(struct tensormem_allocate)
 * @flags: TENSORMEM_ALLOCATE_*
 * @length: a multiple of the page size
 * @node: the NUMA node of every page, or TENSORMEM_ANY_NODE
 * @reserved: 0
 *
 * The pages are also charged to the caller's memory cgroup.
 *
 * Return: a close-on-exec dma-buf descriptor, or
 * EINVAL	@length is zero, unaligned, over LONG_MAX, or too much to be contiguous
 * ENODEV	@node has no memory that the caller may use
 * ENOMEM	the node or the cgroup has too little
 * EDQUOT	the user would be over RLIMIT_MEMLOCK
 * EMFILE	the caller has no descriptor to spare
 */
struct tensormem_allocate {
	__u32 size;
	__u32 flags;
	__aligned_u64 length;
	__s32 node;
	__u32 reserved;
};

#define TENSORMEM_ALLOCATE	_IO(TENSORMEM_IOCTL_TYPE, 0x02)

#define TENSORMEM_BUFFER_ALLOCATED	0x1U	/* otherwise pinned */
#define TENSORMEM_BUFFER_READ_ONLY	0x2U
#define TENSORMEM_BUFFER_CONTIGUOUS	0x4U
/* mmap(MAP_SHARED) works: the pages are allocated, or a memfd's or hugetlbfs's. */
#define TENSORMEM_BUFFER_MAPPABLE	0x8U

/**
 * struct tensormem_query - describe a buffer
 * @size: sizeof(struct tensormem_query)
 * @flags: 0
 * @fd: the buffer
 * @node: out: the NUMA node of every page, or TENSORMEM_ANY_NODE
 * @length: out
 * @properties: out: TENSORMEM_BUFFER_*
 * @reserved: 0
 *
 * Return: 0, or
 * EBADF	@fd is not open
 * EINVAL	it is not one of this driver's buffers
 */
struct tensormem_query {
	__u32 size;
	__u32 flags;
	__s32 fd;
	__s32 node;
	__aligned_u64 length;
	__u32 properties;
	__u32 reserved;
};

#define TENSORMEM_QUERY		_IO(TENSORMEM_IOCTL_TYPE, 0x03)

/*
 * /dev/tensormem-<pci address>
 *
 * open() resets the device, and fails with EAGAIN or EIO if the reset fails. It fails
 * with EBUSY while the device is open already, and with EPERM unless its `isolation`
 * attribute in /sys/class/tensormem reads "strict" or the allow_unisolated
 * parameter applies. Once the device is unplugged or unbound, every call fails
 * with ENODEV, and an access to a mapped BAR raises SIGBUS.
 */

#define TENSORMEM_BAR_COUNT	6

#define TENSORMEM_BAR_MAPPABLE		0x1U	/* memory, in whole pages */
#define TENSORMEM_BAR_PREFETCHABLE	0x2U	/* it may be write-combined */

/*
 * Offsets for mmap(MAP_SHARED); add the offset within the BAR. It fails with
 * EINVAL outside a mappable BAR, or for write-combining on one that is not
 * prefetchable, and with EBUSY while the BAR is mapped the other way.
 */
#define TENSORMEM_BAR_SHIFT		40
#define TENSORMEM_BAR_UNCACHED(bar)	((__u64)(bar) << TENSORMEM_BAR_SHIFT)
#define TENSORMEM_BAR_COMBINED(bar)	TENSORMEM_BAR_UNCACHED(8 + (bar))

struct tensormem_bar {
	__aligned_u64 length;	/* 0 if there is none */
	__u32 properties;	/* TENSORMEM_BAR_* */
	__u32 reserved;
};

#define TENSORMEM_DEVICE_ISOLATED	0x1U	/* by a strict IOMMU domain */
#define TENSORMEM_DEVICE_RESETTABLE	0x2U

/**
 * struct tensormem_device_info - describe the device
 * @size: sizeof(struct tensormem_device_info)
 * @flags: 0
 * @vendor_id: out
 * @device_id: out
 * @class_code: out: class, subclass and programming interface
 * @node: out: its NUMA node, or TENSORMEM_ANY_NODE
 * @properties: out: TENSORMEM_DEVICE_*
 * @msi_vectors: out: how many it offers
 * @msix_vectors: out
 * @bars: out
 */
struct tensormem_device_info {
	__u32 size;
	__u32 flags;
	__u16 vendor_id;
	__u16 device_id;
	__u32 class_code;
	__s32 node;
	__u32 properties;
	__u32 msi_vectors;
	__u32 msix_vectors;
	struct tensormem_bar bars[TENSORMEM_BAR_COUNT];
};

#define TENSORMEM_DEVICE_INFO	_IO(TENSORMEM_IOCTL_TYPE, 0x10)

/**
 * struct tensormem_dma_mask - say how wide the device's bus addresses are
 * @size: sizeof(struct tensormem_dma_mask)
 * @flags: 0
 * @bits: 24 to 64; it is 32 after open()
 * @reserved: 0
 *
 * Return: 0, or
 * EINVAL	@bits is out of range
 * EBUSY	a buffer is mapped
 * EIO		the machine cannot keep addresses that narrow
 */
struct tensormem_dma_mask {
	__u32 size;
	__u32 flags;
	__u32 bits;
	__u32 reserved;
};

#define TENSORMEM_SET_DMA_MASK	_IO(TENSORMEM_IOCTL_TYPE, 0x11)

struct tensormem_segment {
	__aligned_u64 bus_address;
	__aligned_u64 length;
};

/* The device can only read the buffer. */
#define TENSORMEM_MAP_READ_ONLY		0x1U

/* out: caches or bounce buffers are in the way, so TENSORMEM_SYNC is needed. */
#define TENSORMEM_MAPPING_NEEDS_SYNC	0x1U

#define TENSORMEM_MAX_MAPPINGS	4096

/**
 * struct tensormem_map - let the device reach the whole of any dma-buf
 * @size: sizeof(struct tensormem_map)
 * @flags: TENSORMEM_MAP_*
 * @fd: the dma-buf, which the mapping keeps alive
 * @segment_count: the room at @segments; out: how many there are
 * @segments: the address of an array of struct tensormem_segment, which gets
 *	the buffer's bus addresses in order. Behind an IOMMU one is usually enough.
 * @id: out: names the mapping, and is never 0
 * @properties: out: TENSORMEM_MAPPING_*
 *
 * Return: 0, or with nothing mapped
 * EBADF	@fd is not open
 * EINVAL	it is not a dma-buf
 * EACCES	it is read-only, and TENSORMEM_MAP_READ_ONLY is not set
 * EMSGSIZE	there is too little room; @segment_count says how much is needed
 * ENOSPC	the device has TENSORMEM_MAX_MAPPINGS already
 * ENOMEM	no bus addresses are left under the DMA mask
 * EPERM	the device is no longer isolated
 * or any error that another driver gives for its own buffer.
 */
struct tensormem_map {
	__u32 size;
	__u32 flags;
	__s32 fd;
	__u32 segment_count;
	__aligned_u64 segments;
	__u32 id;
	__u32 properties;
};

#define TENSORMEM_MAP		_IO(TENSORMEM_IOCTL_TYPE, 0x12)

#define TENSORMEM_SYNC_FOR_CPU		0x1U	/* after the device wrote */
#define TENSORMEM_SYNC_FOR_DEVICE	0x2U	/* before it reads or writes */

/**
 * struct tensormem_mapping - unmap a buffer, or sync it for the CPU or the device
 * @size: sizeof(struct tensormem_mapping)
 * @flags: 0 for TENSORMEM_UNMAP; one TENSORMEM_SYNC_* for TENSORMEM_SYNC
 * @id: from TENSORMEM_MAP
 * @reserved: 0
 *
 * When TENSORMEM_UNMAP returns, an isolated device can no longer reach the
 * buffer. A later mapping may get the same bus addresses. Unmapping does not sync:
 * the buffer keeps what the CPU sees in it.
 *
 * Return: 0, or
 * ENOENT	there is no such mapping
 */
struct tensormem_mapping {
	__u32 size;
	__u32 flags;
	__u32 id;
	__u32 reserved;
};

#define TENSORMEM_UNMAP		_IO(TENSORMEM_IOCTL_TYPE, 0x13)
#define TENSORMEM_SYNC		_IO(TENSORMEM_IOCTL_TYPE, 0x14)

#define TENSORMEM_IRQS_MSI		0x1U
#define TENSORMEM_IRQS_MSIX		0x2U

#define TENSORMEM_MAX_VECTORS	2048

/**
 * struct tensormem_irqs - have interrupts signal eventfds
 * @size: sizeof(struct tensormem_irqs)
 * @flags: the kinds that are acceptable; 0 is both. MSI-X is tried first.
 * @eventfds: the address of @count descriptors (__s32), one for each vector
 * @count: 0 turns interrupts off
 * @reserved: 0
 *
 * This replaces the earlier setting. After ENOSPC or ENOMEM interrupts may be
 * off; any other failure changes nothing.
 *
 * Return: 0, or
 * EBADF	a descriptor is not open
 * EINVAL	one is not an eventfd, or the device has fewer vectors of that kind
 * ENOSPC	the machine cannot give it that many
 */
struct tensormem_irqs {
	__u32 size;
	__u32 flags;
	__aligned_u64 eventfds;
	__u32 count;
	__u32 reserved;
};

#define TENSORMEM_SET_IRQS	_IO(TENSORMEM_IOCTL_TYPE, 0x15)

/**
 * struct tensormem_reset - reset the device
 * @size: sizeof(struct tensormem_reset)
 * @flags: 0
 *
 * Mappings, mapped BARs and interrupts stay. An access to a BAR waits meanwhile.
 *
 * Return: 0, or
 * EOPNOTSUPP	the device cannot be reset
 * EAGAIN	the kernel is busy with it
 * EIO		it did not answer after the reset
 */
struct tensormem_reset {
	__u32 size;
	__u32 flags;
};

#define TENSORMEM_RESET		_IO(TENSORMEM_IOCTL_TYPE, 0x16)

#endif /* _UAPI_TENSORMEM_H */
