/* SPDX-License-Identifier: MIT */
/* Opening, describing and resetting a PCI device. */
#include "memory/pci.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <tensormem.h>
#include <unistd.h>

#include "core/error.h"
#include "core/options.h"
#include "core/util.h"

#define MIN_DMA_BITS 24

_Static_assert(LT_PCI_BARS == TENSORMEM_BAR_COUNT, "the module describes each BAR");

bool pci_is_inherited(const lt_pci *pci)
{
	return pci->opener != getpid();
}

lt_status pci_check_usable(const char *op, const lt_pci *pci)
{
	if (INVALID_ARG(op, pci))
		return failed();
	if (pci_is_inherited(pci))
		return fail(LT_ERR_STATE, op,
			    "%s: the device is the parent process's (open it after the fork)",
			    pci->address);
	return LT_OK;
}

int pci_call(const lt_pci *pci, unsigned long request, void *arguments)
{
	return TEMP_FAILURE_RETRY(ioctl(pci->fd, request, arguments)) ? errno : 0;
}

lt_status pci_fail(const char *op, const lt_pci *pci, int error)
{
	if (error == ENODEV)
		TRY(pci_check_running(op, pci));
	if (error == ENODEV && !pci->status)
		return fail(LT_ERR_DEVICE, op, "%s: the device has been unplugged or unbound",
			    pci->address);
	if (error == ENOTTY)
		return fail(
			LT_ERR_UNAVAILABLE, op,
			"%s: the loaded module is too old for this (load the one that came with "
			"the library)",
			pci->address);
	return fail_errno(error, op, "%s", pci->address);
}

lt_status pci_describe(const char *op, const lt_pci *pci, struct tensormem_device_info *info)
{
	int error;

	TRY(pci_check_usable(op, pci));
	*info = (struct tensormem_device_info){ .size = sizeof(*info) };
	error = pci_call(pci, TENSORMEM_DEVICE_INFO, info);
	return error ? pci_fail(op, pci, error) : LT_OK;
}

static lt_status set_dma_bits(const char *op, const lt_pci *pci, int bits)
{
	struct tensormem_dma_mask mask = { .size = sizeof(mask), .bits = bits };
	int error = pci_call(pci, TENSORMEM_SET_DMA_MASK, &mask);

	if (error == EIO)
		return fail(LT_ERR_UNAVAILABLE, op,
			    "%s: this machine cannot keep bus addresses within %d bits",
			    pci->address, bits);
	return error ? pci_fail(op, pci, error) : LT_OK;
}

lt_pci *lt_pci_open(const char *address, const lt_pci_options *options)
{
	const char *op = "pci_open";
	lt_pci_options known = { 0 };
	lt_pci *pci;

	if (INVALID_ARG(op, address) || READ_OPTIONS(op, &known, options))
		return NULL;
	if (known.dma_bits && (known.dma_bits < MIN_DMA_BITS || known.dma_bits > 64))
		return fail_null(LT_ERR_ARGUMENT, op, "`dma_bits` is %d, not %d to 64",
				 known.dma_bits, MIN_DMA_BITS);
	pci = malloc(sizeof(*pci));
	if (!pci)
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	*pci = (lt_pci){ .references = 1, .opener = getpid() };
	pci->fd = pci_open_node(address, pci->address);
	if (pci->fd >= 0 && !pci_map_status(op, pci) &&
	    !(known.dma_bits && set_dma_bits(op, pci, known.dma_bits)))
		return pci;
	lt_pci_close(pci);
	return NULL;
}

void lt_pci_close(lt_pci *pci)
{
	if (!pci || atomic_fetch_sub(&pci->references, 1) > 1)
		return;
	pci_unmap_status(pci);
	if (pci->fd >= 0)
		close(pci->fd);
	pci_close_eventfds(pci);
	free(pci);
}

lt_status lt_pci_get_info(const lt_pci *pci, lt_pci_info *info)
{
	const char *op = "pci_get_info";
	struct tensormem_device_info device;
	lt_pci_info known;

	TRY(pci_describe(op, pci, &device));
	known = (lt_pci_info){
		.vendor_id = device.vendor_id,
		.device_id = device.device_id,
		.class_code = device.class_code,
		.node = device.node,
		.vectors = max64(device.msi_vectors, device.msix_vectors),
		.isolated = device.properties & TENSORMEM_DEVICE_ISOLATED,
		.resettable = device.properties & TENSORMEM_DEVICE_RESETTABLE,
	};
	memcpy(known.address, pci->address, sizeof(known.address));
	for (int i = 0; i < LT_PCI_BARS; i++)
		known.bars[i] = (lt_pci_bar_info){
			.bytes = device.bars[i].length,
			.mappable = device.bars[i].properties & TENSORMEM_BAR_MAPPABLE,
			.prefetchable = device.bars[i].properties & TENSORMEM_BAR_PREFETCHABLE,
		};
	return WRITE_ANSWER(op, info, &known);
}

lt_status lt_pci_reset(lt_pci *pci)
{
	const char *op = "pci_reset";
	struct tensormem_reset reset = { .size = sizeof(reset) };
	int error;

	TRY(pci_check_usable(op, pci));
	error = pci_call(pci, TENSORMEM_RESET, &reset);
	switch (error) {
	case 0:
		return LT_OK;
	case EOPNOTSUPP:
		return fail(LT_ERR_UNAVAILABLE, op, "%s: the device has no way to be reset",
			    pci->address);
	case EIO:
		return fail(LT_ERR_DEVICE, op, "%s: the device did not answer after the reset",
			    pci->address);
	default:
		return pci_fail(op, pci, error);
	}
}
