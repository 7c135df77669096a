/* SPDX-License-Identifier: MIT */
/* What the programs that run in the virtual machine share, whatever their test framework. */
#ifndef LT_TESTS_KERNEL_SUPPORT_H
#define LT_TESTS_KERNEL_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The devices of tools/vm.sh. */
#define EDU "0000:00:04.0"
#define IVSHMEM "0000:00:05.0"
#define NVME "0000:00:06.0"
#define EDU_IN_SLOT "0000:01:00.0"
#define PEER_NVME "0000:02:00.0"
#define CARD_EDU "0000:03:00.0"
#define CARD_NVME "0000:03:00.1"

/* The root ports above the last four. */
#define SLOT_PORT "0000:00:07.0"
#define PEER_PORT "0000:00:0a.0"
#define CARD_PORT "0000:00:0b.0"

#define CMB_BAR 2 /* PEER_NVME's controller memory */
#define CMB_BYTES (1 << 20)

#define IVSHMEM_BAR 2
#define IVSHMEM_BYTES (4 << 20)

#define PCI_DEVICE "/sys/bus/pci/devices/%s"
#define ISOLATION "/sys/class/tensormem/tensormem-%s/isolation"
#define ALLOW_UNISOLATED "/sys/module/tensormem/parameters/allow_unisolated"
#define ALLOW_ANY_PEER "/sys/module/tensormem/parameters/allow_any_peer"
#define HUGE_PAGES "/proc/sys/vm/nr_hugepages"

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

/* Unless it says otherwise, a function here returns 0, or -1 with errno set. Paths are formats. */

int write_text(const char *text, const char *path, ...) PRINTF_LIKE(2);

/*
 * Returns the file's text without its last newline, or "" on failure. The text lasts until the
 * thread's next call.
 */
const char *read_text(const char *path, ...) PRINTF_LIKE(1);

/* Returns the number that follows `key` in the file, or -1. The key "" gives the first number. */
long long read_number(const char *key, const char *path, ...) PRINTF_LIKE(2);

/* Types of IOMMU domain, as sysfs spells them. */
#define DOMAIN_STRICT "DMA"
#define DOMAIN_LAZY "DMA-FQ"
#define DOMAIN_PASSTHROUGH "identity"

/* Takes the device from any driver that has it. A NULL `domain` leaves its domain alone. */
int bind_device(const char *address, const char *domain);

/* Leaves the device as it was at boot: without a driver, in the default domain. */
int unbind_device(const char *address);

/* Returns a descriptor of the bound device's node, or -1. */
int open_device(const char *address);

/* Returns whether the bit that lets the device do DMA is set in its configuration space. */
bool is_bus_master(const char *address);

/* Has a root port report an uncorrectable error. The kernel then recovers in the background. */
int inject_pcie_error(const char *port, bool fatal);

/* Takes every device through a whole suspend and resume. The processors do not sleep. */
int suspend_and_resume(void);

/* These two return what the module holds, for all users. */
long long module_buffers(void);
long long module_bytes(void);

/* Returns how many pages anything in the kernel has pinned and not yet released. */
long long kernel_pins(void);

/* Polls, and is false if the condition stays false for so long that something must be wrong. */
bool eventually(bool (*condition)(const void *context), const void *context);

/* The kernel may finish closing a file a little after its last user has gone. */
bool module_becomes_empty(void);

/* Waits for an eventfd and returns its count, or 0 if it is never signalled. */
uint64_t wait_for_event(int eventfd);

/* These three abort on failure. physical_address() needs the page to be resident and mapped. */
int node_of(const void *address);
uint64_t physical_address(const void *byte);
void drop_capability(int capability);

/*
 * The socket must be a SOCK_DGRAM, on which a message needs no data. receive_descriptor() waits for
 * a message, and returns its descriptor or -1.
 */
int send_descriptor(int socket, int fd);
int receive_descriptor(int socket);

/* QEMU's edu device copies between the bus and a buffer of its own. `bar` is its BAR 0, mapped. */
#define EDU_VENDOR_ID 0x1234
#define EDU_DEVICE_ID 0x11e8
#define EDU_IDENTIFICATION 0x010000ed /* the first register */
#define EDU_BAR_BYTES (1 << 20)
#define EDU_DMA_BITS 28

enum edu_direction { EDU_FROM_MEMORY, EDU_TO_MEMORY };

/*
 * A transfer takes 100 ms, and ends with an interrupt if MSI is on and `interrupt` is set. The
 * buffer has 4096 bytes, but QEMU 7.2 aborts if a transfer reaches the last one.
 */
void edu_start(volatile void *bar, enum edu_direction direction, uint64_t bus_address,
	       size_t length, bool interrupt);

/*
 * Waits until the device is idle. It has no reset, so whoever opens it calls this before mapping a
 * buffer, which a transfer left by the last opener could otherwise reach.
 */
int edu_drain(volatile void *bar);

/* Makes one whole transfer, without an interrupt. */
int edu_transfer(volatile void *bar, enum edu_direction direction, uint64_t bus_address,
		 size_t length);

void edu_raise_interrupt(volatile void *bar);

#endif
