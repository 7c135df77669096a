/* SPDX-License-Identifier: MIT */
/* Opening the device node for a PCI address, and explaining why that failed. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/error.h"
#include "core/util.h"
#include "memory/control.h"
#include "memory/pci.h"

#define BIND_AGAIN "bind it with `tensorctl bind`, which makes the domain strict"

/* The key is the word in the device's `isolation` attribute in sysfs. */
static const struct {
	const char *word, *reason;
} isolation_faults[] = {
	{ "lazy", "its IOMMU domain is lazy, so it could still write to memory that has been "
		  "unmapped (" BIND_AGAIN ")" },
	{ "passthrough", "its IOMMU domain passes every address through (" BIND_AGAIN ")" },
	{ "shared-group", "it shares its IOMMU group with another device (bind them all with "
			  "`tensorctl bind --group`, or move it to a slot that has ACS)" },
	{ "no-interrupt-remapping",
	  "interrupts are not remapped (turn that on in the firmware, and boot without "
	  "`intremap=off`)" },
	{ "no-iommu", "there is no IOMMU (turn it on in the firmware, and on Intel boot with "
		      "`intel_iommu=on`)" },
};

void pci_format_address(char address[static LT_PCI_ADDRESS_MAX], unsigned domain, unsigned bus,
			unsigned slot, unsigned function)
{
	snprintf(address, LT_PCI_ADDRESS_MAX, "%04x:%02x:%02x.%x", domain, bus & 0xff, slot & 0x1f,
		 function & 7);
}

/* Parses up to `digits` hexadecimal digits, which the character `end` must follow. */
static bool take_field(const char **text, size_t digits, char end, unsigned *value)
{
	size_t length = strspn(*text, "0123456789abcdefABCDEF");

	if (!length || length > digits || (*text)[length] != end)
		return false;
	*value = strtoul(*text, NULL, 16);
	*text += length + 1;
	return true;
}

static bool parse_address(const char *text, char address[static LT_PCI_ADDRESS_MAX])
{
	bool has_domain = strchr(text, ':') != strrchr(text, ':');
	unsigned domain = 0, bus, slot, function;

	if ((has_domain && !take_field(&text, 8, ':', &domain)) ||
	    !take_field(&text, 2, ':', &bus) || !take_field(&text, 2, '.', &slot) ||
	    !take_field(&text, 1, '\0', &function) || slot > 0x1f || function > 7)
		return false;
	pci_format_address(address, domain, bus, slot, function);
	return true;
}

struct path {
	char text[64 + LT_PCI_ADDRESS_MAX];
};

static struct path path_of(const char *before, const char *address, const char *after)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s%s%s", before, address, after);
	return path;
}

static struct path isolation_path(const char *address)
{
	return path_of("/sys/class/tensormem/tensormem-", address, "/isolation");
}

lt_status pci_fail_unisolated(const char *op, const char *address)
{
	int fd = open(isolation_path(address).text, O_RDONLY | O_CLOEXEC);
	char word[32] = "";

	if (fd >= 0) {
		if (read(fd, word, sizeof(word) - 1) > 0)
			word[strcspn(word, "\n")] = '\0';
		close(fd);
	}
	for (size_t i = 0; i < ARRAY_SIZE(isolation_faults); i++)
		if (!strcmp(word, isolation_faults[i].word))
			return fail(LT_ERR_UNAVAILABLE, op, "%s: the device is not isolated: %s",
				    address, isolation_faults[i].reason);
	return fail(LT_ERR_UNAVAILABLE, op,
		    "%s: not permitted (a control group or a security policy forbids the device)",
		    address);
}

static lt_status fail_without_node(const char *op, const char *address)
{
	if (access(path_of("/sys/bus/pci/devices/", address, "").text, F_OK))
		return fail(LT_ERR_UNAVAILABLE, op,
			    "%s: there is no such device (`lspci -D` lists them)", address);
	if (!module_is_loaded())
		return fail(LT_ERR_UNAVAILABLE, op,
			    "%s: the tensormem module is not loaded (" LOAD_THE_MODULE ")",
			    address);
	if (access(isolation_path(address).text, F_OK))
		return fail(LT_ERR_UNAVAILABLE, op,
			    "%s: the device is not bound to tensormem (run `tensorctl bind %s` as "
			    "root)",
			    address, address);
	return fail(LT_ERR_UNAVAILABLE, op,
		    "%s: /dev/tensormem-%s is missing here (" PASS_THE_NODE ")", address, address);
}

static lt_status fail_to_open(const char *op, const char *address, int error)
{
	switch (error) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
		return fail_without_node(op, address);
	case EPERM:
		return pci_fail_unisolated(op, address);
	case EACCES:
		return fail(LT_ERR_UNAVAILABLE, op,
			    "%s: there is no permission to open /dev/tensormem-%s (" JOIN_THE_GROUP
			    ")",
			    address, address);
	case EBUSY:
		return fail(LT_ERR_STATE, op,
			    "%s: the device is busy (its opener, and any child that it forked, "
			    "must release it and its mappings and BARs; and no other user may have "
			    "a device of its IOMMU group)",
			    address);
	case EAGAIN:
		return fail(LT_ERR_DEVICE, op,
			    "%s: the kernel has not recovered the device from a PCIe error (try "
			    "again, or see `dmesg`)",
			    address);
	default:
		return fail_errno(error, op, "%s", address);
	}
}

int pci_open_node(const char *given, char address[static LT_PCI_ADDRESS_MAX])
{
	const char *op = "pci_open";
	int fd;

	if (!parse_address(given, address)) {
		record_error(LT_ERR_ARGUMENT, 0, op,
			     "\"%.64s\" is not a PCI address, such as 0000:00:04.0 or 00:04.0",
			     given);
		return -1;
	}
	fd = open(path_of("/dev/tensormem-", address, "").text, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		fail_to_open(op, address, errno);
	return fd;
}
