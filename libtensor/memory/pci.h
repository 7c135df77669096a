/* SPDX-License-Identifier: MIT */
/* An open PCI device. */
#ifndef LT_MEMORY_PCI_H
#define LT_MEMORY_PCI_H

#include <libtensor/pci.h>
#include <stdatomic.h>
#include <sys/types.h>

struct lt_pci {
	atomic_long references; /* the opener's, and each mapping's */
	char address[LT_PCI_ADDRESS_MAX];
	int fd;
	pid_t opener;
	int *eventfds;
	int vector_count;
};

/* Spells an address as sysfs does. */
void pci_format_address(char address[static LT_PCI_ADDRESS_MAX], unsigned domain, unsigned bus,
			unsigned slot, unsigned function);

/* Spells `given` out in `address`, and returns a descriptor of its node; or -1. */
int pci_open_node(const char *given, char address[static LT_PCI_ADDRESS_MAX]);

/* Records what keeps the device from being isolated. */
lt_status pci_fail_unisolated(const char *op, const char *address);

/* Fails for NULL, and in a forked child: its calls would act on the parent's device. */
lt_status pci_check_usable(const char *op, const lt_pci *pci);
bool pci_is_inherited(const lt_pci *pci);

/* The first gives 0 or an errno value; the second records one that has no meaning of its own. */
int pci_call(const lt_pci *pci, unsigned long request, void *arguments);
lt_status pci_fail(const char *op, const lt_pci *pci, int error);

struct tensormem_device_info;
lt_status pci_describe(const char *op, const lt_pci *pci, struct tensormem_device_info *info);

void pci_close_eventfds(lt_pci *pci);

/* A mapping of `buffer` whose segments cover `bytes` from `offset`. */
lt_mapping *pci_map(const char *op, lt_pci *pci, lt_buffer *buffer, size_t offset, size_t bytes,
		    const lt_mapping_options *options);
bool mapping_is_read_only(const lt_mapping *mapping);

#endif
