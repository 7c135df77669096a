// SPDX-License-Identifier: MIT
/* tensorctl unbind: gives a device back the driver and IOMMU domain that it had. */
#include <stdio.h>
#include <stdlib.h>

#include "tensorctl.h"

static bool plan(const struct arguments *arguments, struct change *change, struct claims *claims)
{
	const char *address = change->address.s;
	struct text *driver = &change->to.driver;

	if (!is_ours(&change->from))
		return complain("%s is not bound to " DRIVER, address);
	if (!load_binding(address, &change->to))
		return false;
	/* Without the override, the old driver will find the device when it is loaded again. */
	if (*driver->s && !exists(PCI_DRIVER, driver->s)) {
		printf("The old driver of %s, %s, is no longer loaded.\n", address, driver->s);
		*driver->s = '\0';
	}
	return arguments->force || claim_device(address, claims) ||
	       complain("stop what uses it, or pass --force");
}

bool run_unbind(const struct arguments *arguments)
{
	struct claims claims = { 0 };
	struct changes changes;
	bool done;

	if (!begin_change(arguments->address))
		return false;
	done = list_changes(arguments, &changes);
	for (size_t i = 0; done && i < changes.count; i++)
		done = plan(arguments, &changes.each[i], &claims);
	/* The domain cannot change under another device's driver. */
	if (done && changes.leaves_a_driver)
		*changes.each->to.domain.s = '\0';
	done = done && rebind(&changes, &claims);
	release_claims(&claims);

	for (size_t i = 0; done && i < changes.count; i++) {
		const char *address = changes.each[i].address.s,
			   *driver = changes.each[i].to.driver.s;

		delete_saved_binding(address);
		printf("%s has %s%s\n", address, *driver ? "the driver " : "no driver", driver);
	}
	free(changes.each);
	return done;
}
