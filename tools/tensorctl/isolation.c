// SPDX-License-Identifier: MIT
/* Whether an IOMMU confines a device, and what to do if it does not. */
#include "tensorctl.h"

static const struct {
	const char *word;
	struct shortfall shortfall;
} faults[] = {
	{ "no-iommu",
	  { "no IOMMU is in use", "turn on VT-d or AMD-Vi in the firmware, and on Intel boot with "
				  "intel_iommu=on" } },
	{ "no-interrupt-remapping",
	  { "the IOMMU does not remap interrupts",
	    "turn on interrupt remapping in the firmware, and boot without intremap=off" } },
	{ "shared-group",
	  { "other devices share its IOMMU group",
	    "move it to a slot that has ACS, or give them all to the module with `tensorctl bind "
	    "--group`" } },
	{ "lazy",
	  { "its IOMMU domain is lazy, so it can reach pages for a while after they are unmapped",
	    "run `tensorctl bind` on it" } },
	{ "passthrough",
	  { "its IOMMU domain lets it reach all memory", "run `tensorctl bind` on it" } },
};

struct shortfall explain_isolation(const char *word)
{
	for (size_t i = 0; i < sizeof(faults) / sizeof(*faults); i++)
		if (equal(faults[i].word, word))
			return faults[i].shortfall;
	return (struct shortfall){ "the module does not report it as isolated", "see `dmesg`" };
}

struct text isolation_of(const char *address)
{
	return read_line("/sys/class/" DRIVER "/" DRIVER "-%s/isolation", address);
}

static size_t count_paths(glob_t paths)
{
	size_t count = paths.gl_pathc;

	globfree(&paths);
	return count;
}

/* On x86, remapped interrupt chips have names with "IR-". Elsewhere only the module can tell. */
static bool may_remap_interrupts(void)
{
#if defined(__x86_64__) || defined(__i386__)
	return *read_after(" IR-", "/proc/interrupts").s || !*read_line("/proc/interrupts").s;
#else
	return true;
#endif
}

const char *predict_isolation_fault(const char *address)
{
	if (!count_paths(find_paths(PCI_DEVICE "/iommu_group", address ? address : "*")))
		return "no-iommu";
	return may_remap_interrupts() ? NULL : "no-interrupt-remapping";
}
