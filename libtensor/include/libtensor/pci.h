/* SPDX-License-Identifier: MIT */
/* Driving a PCI device from user space, through the tensormem module. */
#ifndef LIBTENSOR_PCI_H
#define LIBTENSOR_PCI_H

#include <libtensor/buffer.h>

LT_BEGIN_DECLS

/*
 * Mappings and BARs keep their device open, so a device, its mappings and its BARs may be released
 * in any order. After the last release the kernel stops and resets the device. Any number of
 * threads may use these objects at once, except as noted. A forked child may only release them, and
 * keeps the device busy until it does so, exits or execs.
 *
 * The kernel stops the device on an unplug, a PCIe error, a reset by someone else, a suspend or a
 * shutdown, and when memory that is mapped for it is revoked. From then on the device does no DMA,
 * calls fail with LT_ERR_DEVICE, and touching a BAR raises SIGBUS. To go on, release the device,
 * its mappings and its BARs, and open it again.
 */
typedef struct lt_pci lt_pci;
typedef struct lt_mapping lt_mapping;

#define LT_PCI_ADDRESS_MAX 20 /* the room that any address needs */
#define LT_PCI_BARS 6

typedef struct lt_pci_options {
	size_t size;
	int dma_bits; /* how wide the device's bus addresses are: 24 to 64, by default 32 */
} lt_pci_options;

#define LT_PCI(...) LT_OPTIONS(lt_pci_options, __VA_ARGS__)

/*
 * Opens the device at an address such as "0000:00:04.0" or "00:04.0". The device must be bound to
 * the module, with `tensorctl bind`, and isolated by an IOMMU. It can be open only once at a time.
 */
LT_API lt_pci *lt_pci_open(const char *address, const lt_pci_options *options);
LT_API void lt_pci_close(lt_pci *pci);

typedef struct lt_pci_bar_info {
	uint64_t bytes;	   /* 0 if there is none */
	bool mappable;	   /* memory, in whole pages */
	bool prefetchable; /* it may be write-combined */
} lt_pci_bar_info;

typedef struct lt_pci_info {
	size_t size; /* set by the caller, to sizeof(lt_pci_info) */
	char address[LT_PCI_ADDRESS_MAX];
	uint16_t vendor_id, device_id;
	uint32_t class_code; /* class, subclass and programming interface */
	int node;	     /* its NUMA node, or -1 */
	int vectors;	     /* the most interrupt vectors that it offers */
	bool isolated;	     /* it can reach only what is mapped for it */
	bool resettable;
	lt_pci_bar_info bars[LT_PCI_BARS];
} lt_pci_info;

LT_API lt_status lt_pci_get_info(const lt_pci *pci, lt_pci_info *info);

/*
 * Fails with LT_ERR_DEVICE, and says why, if the device has been stopped. It makes no system call,
 * so a loop that polls the device can call it.
 */
LT_API lt_status lt_pci_check(const lt_pci *pci);

/*
 * Returns a descriptor that poll() finds readable once the device has been stopped, or -1 on
 * failure. It is borrowed.
 */
LT_API int lt_pci_stop_fd(const lt_pci *pci);

/*
 * Resets the device. Its mappings, BARs and interrupt vectors stay valid. Other devices that have
 * its BARs mapped are stopped.
 */
LT_API lt_status lt_pci_reset(lt_pci *pci);

typedef struct lt_bar_options {
	size_t size;
	bool write_combined; /* for memory that is prefetchable; otherwise uncached */
} lt_bar_options;

#define LT_BAR(...) LT_OPTIONS(lt_bar_options, __VA_ARGS__)

/*
 * Maps the whole of a BAR as a buffer, which the caller releases. Access registers through a
 * volatile pointer to lt_buffer_data(). lt_from_buffer() makes tensors over the device's memory,
 * but ops on such tensors use loads and stores of any width, in any order.
 */
LT_API lt_buffer *lt_pci_map_bar(lt_pci *pci, int bar, const lt_bar_options *options);

/*
 * Lets a BAR of registers be touched after the device has been stopped: reads then give meaningless
 * values, and writes reach nothing. Call lt_pci_check() before you trust what you have read.
 */
LT_API lt_status lt_pci_disable_sigbus(lt_pci *pci, int bar);

typedef struct lt_mapping_options {
	size_t size;
	bool read_only; /* the device cannot write; always so for read-only memory */
} lt_mapping_options;

#define LT_MAPPING(...) LT_OPTIONS(lt_mapping_options, __VA_ARGS__)

/*
 * These give the device bus addresses for a buffer, or for a tensor that lies in a buffer. A
 * tensor's mapping runs from its lowest byte to its highest, but either way the device can reach
 * the whole buffer. The mapping keeps the memory alive. The tape counts a writable mapping as one
 * write, made by this call. The buffer may be a BAR of another device, which this one then reaches
 * directly, peer to peer; of a BAR it can reach only the pages that the mapping covers.
 */
LT_API lt_mapping *lt_pci_map_buffer(lt_pci *pci, lt_buffer *buffer,
				     const lt_mapping_options *options);
LT_API lt_mapping *lt_pci_map_tensor(lt_pci *pci, lt_tensor *x, const lt_mapping_options *options);

/*
 * Maps the whole of any driver's dma-buf, which need not be one that the CPU can map: it may be a
 * GPU's memory, or come from lt_pci_export_bar(). The caller keeps `fd`.
 */
LT_API lt_mapping *lt_pci_map_dmabuf(lt_pci *pci, int fd, const lt_mapping_options *options);

/*
 * Returns a dma-buf of whole pages of a BAR, for another device, driver or process, or -1 on
 * failure. The caller closes it. It is revoked by lt_pci_revoke(), and when this device is reset,
 * stopped or closed. That stops any device of the module that has it mapped.
 */
LT_API int lt_pci_export_bar(lt_pci *pci, int bar, uint64_t offset, uint64_t bytes,
			     const lt_mapping_options *options);
LT_API lt_status lt_pci_revoke(lt_pci *pci, int fd);

/*
 * Unmaps and frees the mapping. When this returns, an isolated device can no longer use its
 * addresses. The memory keeps the contents that the CPU sees in it.
 */
LT_API void lt_mapping_free(lt_mapping *mapping);

typedef struct lt_segment {
	uint64_t bus_address;
	uint64_t bytes;
} lt_segment;

/*
 * lt_mapping_segments() returns the ranges of bus addresses, in the order of the mapped bytes. The
 * array lasts as long as the mapping. With an IOMMU there is usually one range.
 */
LT_API const lt_segment *lt_mapping_segments(const lt_mapping *mapping, size_t *count);
LT_API size_t lt_mapping_size(const lt_mapping *mapping);

#define LT_NO_BUS_ADDRESS UINT64_MAX

/*
 * Returns the bus address of the byte at `offset` in the mapping, or LT_NO_BUS_ADDRESS on failure.
 */
LT_API uint64_t lt_mapping_bus_address(const lt_mapping *mapping, size_t offset);

/*
 * Call lt_mapping_sync_for_device() before the device reads or writes the memory, and
 * lt_mapping_sync_for_cpu() after it has written. They order the CPU's accesses, and make a system
 * call only where DMA is not coherent. That call acts on the whole buffer, so give each transfer in
 * flight its own buffer. Both fail if the device has been stopped.
 */
LT_API lt_status lt_mapping_sync_for_device(lt_mapping *mapping);
LT_API lt_status lt_mapping_sync_for_cpu(lt_mapping *mapping);

/*
 * Replaces the device's MSI-X or MSI vectors with `count` new ones; 0 turns interrupts off. No
 * other thread may be in this call, lt_pci_interrupt_fd() or lt_pci_wait_interrupt() for the device
 * meanwhile. After a failure there are no vectors.
 */
LT_API lt_status lt_pci_set_interrupts(lt_pci *pci, int count);

/* Returns a vector's non-blocking eventfd, for poll(), or -1 on failure. It is borrowed. */
LT_API int lt_pci_interrupt_fd(const lt_pci *pci, int vector);

/*
 * Returns once the vector has fired since the last wait, or fails with LT_ERR_TIMEOUT, or with
 * LT_ERR_DEVICE as soon as the device is stopped. A negative time-out waits forever.
 */
LT_API lt_status lt_pci_wait_interrupt(lt_pci *pci, int vector, int timeout_ms);

LT_END_DECLS

#endif
