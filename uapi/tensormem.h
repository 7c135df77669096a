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
#define TENSORMEM_ABI_VERSION	2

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
/*
 * Pinned pages have left their file, which was truncated or had a hole punched in it.
 * The buffer keeps those pages, but the file's mappings no longer show them.
 */
#define TENSORMEM_BUFFER_DETACHED	0x10U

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
 * EINVAL	it is not from TENSORMEM_PIN or TENSORMEM_ALLOCATE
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

/**
 * struct tensormem_openers - count who else has a device file open, in any namespace
 * @size: sizeof(struct tensormem_openers)
 * @flags: 0
 * @fd: an open disk, or a character device, which may be opened with O_PATH
 * @count: out: for a disk, its other opens, the kernel's included, and its open
 *	partitions. For a character device, the other processes that have a descriptor.
 *
 * This is for a program that is about to take a device from its driver.
 *
 * Return: 0, or
 * EPERM	the caller lacks CAP_SYS_ADMIN
 * EBADF	@fd is not open
 * EINVAL	it is not such a file
 */
struct tensormem_openers {
	__u32 size;
	__u32 flags;
	__s32 fd;
	__u32 count;
};

#define TENSORMEM_COUNT_OPENERS	_IO(TENSORMEM_IOCTL_TYPE, 0x04)

/*
 * /dev/tensormem-<pci address>
 *
 * open() resets the device, and fails with EIO if the reset fails, or with EAGAIN while
 * the kernel recovers the device from an error. It fails with EBUSY while the device
 * is open already or another user has a device of its IOMMU group, and with EPERM
 * unless its `isolation` attribute in /sys/class/tensormem reads "strict" or the
 * allow_unisolated parameter applies.
 *
 * The driver stops the device for the reasons below. From then on the device does no
 * DMA, its mappings, exports and interrupts are gone, every call fails with ENODEV,
 * poll() gives POLLHUP, and an access to a mapped BAR raises SIGBUS. To go on, close
 * the file, unmap it, and open the device again.
 */

#define TENSORMEM_STOP_REMOVED		1	/* it was unplugged or unbound */
#define TENSORMEM_STOP_ERROR		2	/* a PCIe error that was not corrected */
#define TENSORMEM_STOP_RESET		3	/* someone else reset it */
#define TENSORMEM_STOP_SUSPEND		4	/* the machine went to sleep */
#define TENSORMEM_STOP_SHUTDOWN		5
#define TENSORMEM_STOP_REVOKED		6	/* a dma-buf that was mapped for it was revoked */
#define TENSORMEM_STOP_GROUP		7	/* a device of its IOMMU group left this driver */

/**
 * struct tensormem_status - the page that mmap() gives at TENSORMEM_STATUS_OFFSET
 * @stopped: 0, or the first TENSORMEM_STOP_* that befell the device
 * @reserved: 0
 *
 * Map one page, with PROT_READ and MAP_SHARED. A program that polls its device can
 * poll this too, with no system call.
 */
struct tensormem_status {
	__u32 stopped;
	__u32 reserved;
};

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
#define TENSORMEM_STATUS_OFFSET		((__u64)15 << TENSORMEM_BAR_SHIFT)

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
 * EOPNOTSUPP	it is a BAR, to which the kernel knows no route from this device
 * ESTALE	it is a BAR that has been revoked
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
 * Exports of its BARs are revoked.
 *
 * Return: 0, or
 * EOPNOTSUPP	the device cannot be reset
 * EIO		it did not answer after the reset
 */
struct tensormem_reset {
	__u32 size;
	__u32 flags;
};

#define TENSORMEM_RESET		_IO(TENSORMEM_IOCTL_TYPE, 0x16)

/* Other devices can only read the range. */
#define TENSORMEM_EXPORT_READ_ONLY	0x1U

/**
 * struct tensormem_export - make a dma-buf of a range of a BAR, for other devices
 * @size: sizeof(struct tensormem_export)
 * @flags: TENSORMEM_EXPORT_*
 * @bar: a mappable BAR
 * @reserved: 0
 * @offset: into the BAR; page-aligned
 * @length: a multiple of the page size
 *
 * The dma-buf cannot be mapped for the CPU, and does not keep the device open. It is
 * revoked for good when the device is reset, stopped or closed.
 *
 * Return: a close-on-exec dma-buf descriptor, or
 * EINVAL	the range is empty, is not aligned, or is not within a mappable BAR
 * EMFILE	the caller has no descriptor to spare
 */
struct tensormem_export {
	__u32 size;
	__u32 flags;
	__u32 bar;
	__u32 reserved;
	__aligned_u64 offset;
	__aligned_u64 length;
};

#define TENSORMEM_EXPORT	_IO(TENSORMEM_IOCTL_TYPE, 0x17)

/**
 * struct tensormem_revoke - take an exported range back from all who hold it
 * @size: sizeof(struct tensormem_revoke)
 * @flags: 0
 * @fd: from TENSORMEM_EXPORT on this device
 * @reserved: 0
 *
 * When this returns, no device writes to the range through the dma-buf. A device of
 * this driver that had it mapped is stopped.
 *
 * Return: 0, or
 * EBADF	@fd is not open
 * EINVAL	it is not a dma-buf
 * ENOENT	this device did not export it, or it has been revoked already
 */
struct tensormem_revoke {
	__u32 size;
	__u32 flags;
	__s32 fd;
	__u32 reserved;
};

#define TENSORMEM_REVOKE	_IO(TENSORMEM_IOCTL_TYPE, 0x18)

/**
 * struct tensormem_no_sigbus - let a BAR be touched after the device has stopped
 * @size: sizeof(struct tensormem_no_sigbus)
 * @flags: 0
 * @bar: a mappable BAR
 * @reserved: 0
 *
 * Once the device stops, every page of the BAR's mappings is one page of scratch
 * memory, which starts as all ones. This suits registers: the program goes on until it
 * next looks at the status. It lasts until the file is closed.
 *
 * Return: 0, or
 * EINVAL	there is no such mappable BAR
 */
struct tensormem_no_sigbus {
	__u32 size;
	__u32 flags;
	__u32 bar;
	__u32 reserved;
};

#define TENSORMEM_NO_SIGBUS	_IO(TENSORMEM_IOCTL_TYPE, 0x19)

#endif /* _UAPI_TENSORMEM_H */
