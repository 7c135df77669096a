/* SPDX-License-Identifier: MIT */
/* An open PCI device. */
#ifndef LT_MEMORY_PCI_H
#define LT_MEMORY_PCI_H

#include <libtensor/pci.h>
#include <stdatomic.h>
#include <sys/types.h>

struct lt_pci {
	atomic_long references; /* one for the opener, and one for each mapping */
	char address[LT_PCI_ADDRESS_MAX];
	int fd;
	const volatile struct tensormem_status *status; /* NULL with a module of ABI version 1 */
	pid_t opener;
	int *eventfds;
	int vector_count;
};

/*
 * A C fence orders accesses only as other processors see them. It does not order them for devices,
 * and does not flush write-combined stores.
 */
static inline void fence_for_devices(void)
{
#if defined(__x86_64__)
	__asm__ volatile("mfence" ::: "memory");
#elif defined(__aarch64__)
	__asm__ volatile("dsb sy" ::: "memory");
#elif defined(__riscv)
	__asm__ volatile("fence iorw, iorw" ::: "memory");
#else
	__sync_synchronize();
#endif
}

/* Writes an address in the form that sysfs uses. */
void pci_format_address(char address[static LT_PCI_ADDRESS_MAX], unsigned domain, unsigned bus,
			unsigned slot, unsigned function);

/*
 * Writes the full form of `given` to `address`, and opens its device node. Returns -1 on failure.
 */
int pci_open_node(const char *given, char address[static LT_PCI_ADDRESS_MAX]);

/* Records an error that says why the device is not isolated. */
lt_status pci_fail_unisolated(const char *op, const char *address);

/* Fails for NULL, and in a forked child: its calls would act on the parent's device. */
lt_status pci_check_usable(const char *op, const lt_pci *pci);
bool pci_is_inherited(const lt_pci *pci);

/*
 * pci_call() makes an ioctl, and returns 0 or an errno value. pci_fail() records the error for an
 * errno value that the caller has no better message for.
 */
int pci_call(const lt_pci *pci, unsigned long request, void *arguments);
lt_status pci_fail(const char *op, const lt_pci *pci, int error);

/* In pci_status.c. pci_check_running() makes no system call. */
lt_status pci_map_status(const char *op, lt_pci *pci);
void pci_unmap_status(lt_pci *pci);
lt_status pci_check_running(const char *op, const lt_pci *pci);

/* In pci_bar.c. Returns a dma-buf that the caller closes, or -1. */
int pci_export(const char *op, const lt_pci *pci, int bar, uint64_t offset, uint64_t bytes,
	       bool read_only);

struct tensormem_device_info;
lt_status pci_describe(const char *op, const lt_pci *pci, struct tensormem_device_info *info);

void pci_close_eventfds(lt_pci *pci);

/* Maps `buffer` for the device. The mapping's segments cover `bytes` from `offset`. */
lt_mapping *pci_map(const char *op, lt_pci *pci, lt_buffer *buffer, size_t offset, size_t bytes,
		    const lt_mapping_options *options);
bool mapping_is_read_only(const lt_mapping *mapping);

#endif
