/* SPDX-License-Identifier: MIT */
/* A device's BARs: mapping them for the CPU, and exporting them to other devices. */
#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <tensormem.h>
#include <unistd.h>

#include "core/error.h"
#include "core/options.h"
#include "memory/buffer.h"
#include "memory/pci.h"

/* Returns why the BAR cannot be mapped in this way, or NULL if it can. */
static const char *bar_fault(const struct tensormem_bar *bar, bool write_combined)
{
	if (!bar->length)
		return "does not exist";
	if (!(bar->properties & TENSORMEM_BAR_MAPPABLE))
		return "is not memory in whole pages";
	if (write_combined && !(bar->properties & TENSORMEM_BAR_PREFETCHABLE))
		return "is not prefetchable, so it cannot be write-combined";
	return NULL;
}

/* Fails unless the BAR can be mapped in this way. */
static lt_status measure_bar(const char *op, const lt_pci *pci, int bar, bool write_combined,
			     uint64_t *bytes)
{
	struct tensormem_device_info device;
	const char *fault;

	TRY(pci_describe(op, pci, &device));
	if (bar < 0 || bar >= LT_PCI_BARS)
		return fail(LT_ERR_INDEX, op, "%s: `bar` is %d, not 0 to %d", pci->address, bar,
			    LT_PCI_BARS - 1);
	fault = bar_fault(&device.bars[bar], write_combined);
	if (fault)
		return fail(LT_ERR_ARGUMENT, op, "%s: BAR %d %s", pci->address, bar, fault);
	*bytes = device.bars[bar].length;
	return LT_OK;
}

lt_buffer *lt_pci_map_bar(lt_pci *pci, int bar, const lt_bar_options *options)
{
	const char *op = "pci_map_bar";
	lt_bar_options known = { 0 };
	uint64_t bytes = 0;
	void *data;

	if (READ_OPTIONS(op, &known, options) ||
	    measure_bar(op, pci, bar, known.write_combined, &bytes))
		return NULL;
	data = mmap64(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, pci->fd,
		      known.write_combined ? TENSORMEM_BAR_COMBINED(bar) :
					     TENSORMEM_BAR_UNCACHED(bar));
	if (data != MAP_FAILED)
		return buffer_adopting_bar(data, bytes, pci, bar);
	if (errno == EBUSY)
		return fail_null(LT_ERR_STATE, op,
				 "%s: BAR %d is mapped %s already (release that buffer first)",
				 pci->address, bar,
				 known.write_combined ? "uncached" : "write-combined");
	pci_fail(op, pci, errno);
	return NULL;
}

lt_status lt_pci_disable_sigbus(lt_pci *pci, int bar)
{
	const char *op = "pci_disable_sigbus";
	struct tensormem_no_sigbus request = { .size = sizeof(request), .bar = bar };
	uint64_t bytes;
	int error;

	TRY(measure_bar(op, pci, bar, false, &bytes));
	error = pci_call(pci, TENSORMEM_NO_SIGBUS, &request);
	return error ? pci_fail(op, pci, error) : LT_OK;
}

int pci_export(const char *op, const lt_pci *pci, int bar, uint64_t offset, uint64_t bytes,
	       bool read_only)
{
	struct tensormem_export request = {
		.size = sizeof(request),
		.flags = read_only ? TENSORMEM_EXPORT_READ_ONLY : 0,
		.bar = bar,
		.offset = offset,
		.length = bytes,
	};
	uint64_t bar_bytes = 0;
	int dmabuf;

	if (measure_bar(op, pci, bar, false, &bar_bytes))
		return -1;
	dmabuf = ioctl(pci->fd, TENSORMEM_EXPORT, &request);
	if (dmabuf < 0 && errno == EINVAL)
		record_error(LT_ERR_ARGUMENT, 0, op,
			     "%s: %" PRIu64 " bytes at offset %" PRIu64
			     " are not whole pages within the %" PRIu64 " bytes of BAR %d",
			     pci->address, bytes, offset, bar_bytes, bar);
	else if (dmabuf < 0)
		pci_fail(op, pci, errno);
	return dmabuf;
}

int lt_pci_export_bar(lt_pci *pci, int bar, uint64_t offset, uint64_t bytes,
		      const lt_mapping_options *options)
{
	const char *op = "pci_export_bar";
	lt_mapping_options known = { 0 };

	if (READ_OPTIONS(op, &known, options))
		return -1;
	return pci_export(op, pci, bar, offset, bytes, known.read_only);
}

lt_status lt_pci_revoke(lt_pci *pci, int fd)
{
	const char *op = "pci_revoke";
	struct tensormem_revoke request = { .size = sizeof(request), .fd = fd };
	int error;

	TRY(pci_check_usable(op, pci));
	error = pci_call(pci, TENSORMEM_REVOKE, &request);
	if (error == EBADF || error == EINVAL || error == ENOENT)
		return fail(
			LT_ERR_ARGUMENT, op,
			"%s: descriptor %d is not from `lt_pci_export_bar()` on this device, or "
			"has been revoked already",
			pci->address, fd);
	return error ? pci_fail(op, pci, error) : LT_OK;
}
