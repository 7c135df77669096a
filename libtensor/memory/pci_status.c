/* SPDX-License-Identifier: MIT */
/* Learning that the kernel has stopped a device, and why. */
#include <errno.h>
#include <sys/mman.h>
#include <tensormem.h>
#include <unistd.h>

#include "core/error.h"
#include "core/util.h"
#include "memory/pci.h"

#define OPEN_AGAIN " (release it, and open it again)"

static const char *const stop_reasons[] = {
	[TENSORMEM_STOP_REMOVED] = "has been unplugged or unbound",
	[TENSORMEM_STOP_ERROR] = "was stopped by a PCIe error, which `dmesg` describes" OPEN_AGAIN,
	[TENSORMEM_STOP_RESET] = "was stopped because someone else reset it" OPEN_AGAIN,
	[TENSORMEM_STOP_SUSPEND] = "was stopped because the machine went to sleep" OPEN_AGAIN,
	[TENSORMEM_STOP_SHUTDOWN] = "was stopped because the machine is shutting down",
	[TENSORMEM_STOP_REVOKED] =
		"was stopped because memory that was mapped for it has been revoked" OPEN_AGAIN,
	[TENSORMEM_STOP_GROUP] = "was stopped because another device of its IOMMU group was "
				 "unbound (bind them all with `tensorctl bind --group`)",
};

lt_status pci_map_status(const char *op, lt_pci *pci)
{
	void *page = mmap64(NULL, getpagesize(), PROT_READ, MAP_SHARED, pci->fd,
			    TENSORMEM_STATUS_OFFSET);

	/* An older module has no such page, and stops a device only when it is unplugged. */
	if (page == MAP_FAILED)
		return errno == EINVAL ? LT_OK : pci_fail(op, pci, errno);
	pci->status = page;
	return LT_OK;
}

void pci_unmap_status(lt_pci *pci)
{
	if (pci->status)
		munmap((void *)pci->status, getpagesize());
}

lt_status pci_check_running(const char *op, const lt_pci *pci)
{
	uint32_t reason = pci->status ? pci->status->stopped : 0;

	if (!reason)
		return LT_OK;
	return fail(LT_ERR_DEVICE, op, "%s: the device %s", pci->address,
		    reason < ARRAY_SIZE(stop_reasons) ? stop_reasons[reason] :
							"was stopped" OPEN_AGAIN);
}

lt_status lt_pci_check(const lt_pci *pci)
{
	const char *op = "pci_check";
	struct tensormem_device_info device;

	if (INVALID_ARG(op, pci))
		return failed();
	/* What the caller has read from the device must be older than this answer. */
	fence_for_devices();
	return pci->status ? pci_check_running(op, pci) : pci_describe(op, pci, &device);
}

int lt_pci_stop_fd(const lt_pci *pci)
{
	const char *op = "pci_stop_fd";

	if (pci_check_usable(op, pci) || (!pci->status && pci_fail(op, pci, ENOTTY)))
		return -1;
	return pci->fd;
}
