// SPDX-License-Identifier: MIT
/* tensorctl bind: hands an idle device to the module, in a strict IOMMU domain. */
#include <stdio.h>
#include <stdlib.h>

#include "tensorctl.h"

#define STRICT_DOMAIN "DMA"

static bool refuse_unisolated(const char *address, const char *fault)
{
	struct shortfall shortfall = explain_isolation(fault);

	return complain("%s would not be isolated: %s (%s; or pass --allow-unisolated)", address,
			shortfall.problem, shortfall.remedy);
}

/* Only the module can tell for sure whether a device is isolated, and only once it is bound. */
static bool bind_to_module(const struct arguments *arguments, struct changes *changes,
			   struct claims *claims)
{
	const char *address = arguments->address, *fault = predict_isolation_fault(address);
	struct binding to = { { DRIVER }, { DRIVER }, { STRICT_DOMAIN } };
	struct text isolation;

	if (changes->leaves_a_stranger)
		fault = "shared-group";
	if (fault && !arguments->allow_unisolated)
		return refuse_unisolated(address, fault);
	/* Leave the domain alone if there is none, or if other devices share it. */
	if (changes->leaves_a_driver || (fault && !equal(fault, "no-interrupt-remapping")))
		*to.domain.s = '\0';
	for (struct change *each = changes->each; each < changes->each + changes->count; each++) {
		each->to = to;
		if (!claim_device(each->address.s, claims) ||
		    (!is_ours(&each->from) && !save_binding(each->address.s, &each->from)))
			return false;
	}
	if (!rebind(changes, claims))
		return false;

	isolation = isolation_of(address);
	if (equal(isolation.s, "strict") || arguments->allow_unisolated)
		return true;
	undo_rebind(changes, claims);
	return refuse_unisolated(address, isolation.s);
}

static void report(const char *address)
{
	struct text isolation = isolation_of(address);

	printf("%s is " CONTROL_NODE "-%s (isolation: %s)\n", address, address, isolation.s);
	if (!equal(isolation.s, "strict"))
		puts("Opening it takes CAP_SYS_RAWIO and the module's allow_unisolated=1.");
}

bool run_bind(const struct arguments *arguments)
{
	struct claims claims = { 0 };
	struct changes changes;
	bool bound;

	if (!begin_change(arguments->address))
		return false;
	if (!exists(PCI_DRIVER, DRIVER))
		return complain("the module is not loaded (run `modprobe " DRIVER "`)");

	bound = list_changes(arguments, &changes) &&
		(equal(isolation_of(arguments->address).s, "strict") ||
		 bind_to_module(arguments, &changes, &claims));
	release_claims(&claims);
	for (size_t i = 0; i < changes.count; i++) {
		const char *address = changes.each[i].address.s;
		struct binding now = read_binding(address);

		if (bound)
			report(address);
		else if (!is_ours(&now))
			delete_saved_binding(address);
	}
	free(changes.each);
	return bound;
}
