// SPDX-License-Identifier: MIT
/* tensorctl unbind: gives a device back the driver and IOMMU domain that it had. */
#include <stdio.h>

#include "tensorctl.h"

bool run_unbind(const struct arguments *arguments)
{
	const char *address = arguments->address;
	struct binding now, old = { 0 };
	struct claims claims = { 0 };
	bool done;

	if (!begin_change(address))
		return false;
	now = read_binding(address);
	if (!is_ours(&now))
		return complain("%s is not bound to " DRIVER, address);
	if (!load_binding(address, &old))
		return false;
	/* Without the override, the old driver will find the device when it is loaded again. */
	if (*old.driver.s && !exists(PCI_DRIVER, old.driver.s)) {
		printf("Its old driver, %s, is no longer loaded.\n", old.driver.s);
		*old.driver.s = '\0';
	}

	if (arguments->force || claim_device(address, &claims))
		done = rebind(address, &old, &claims);
	else
		done = complain("stop what uses it, or pass --force");
	release_claims(&claims);
	if (!done)
		return false;
	delete_saved_binding(address);
	printf("%s has %s%s\n", address, *old.driver.s ? "the driver " : "no driver", old.driver.s);
	return true;
}
