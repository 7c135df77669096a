// SPDX-License-Identifier: MIT
/* tensorctl bind: hands an idle device to the module, in a strict IOMMU domain. */
#include <stdio.h>

#include "tensorctl.h"

#define STRICT_DOMAIN "DMA"

static bool refuse_unisolated(const char *address, const char *fault)
{
	struct shortfall shortfall = explain_isolation(fault);

	return complain("%s would not be isolated: %s (%s; or pass --allow-unisolated)", address,
			shortfall.problem, shortfall.remedy);
}

/* Only the module can tell for sure whether a device is isolated, and only once it is bound. */
static bool bind_to_module(const struct arguments *arguments, const struct binding *from,
			   struct claims *claims)
{
	const char *address = arguments->address, *fault = predict_isolation_fault(address);
	struct binding to = { { DRIVER }, { DRIVER }, { STRICT_DOMAIN } };
	struct text isolation;

	if (fault && !arguments->allow_unisolated)
		return refuse_unisolated(address, fault);
	/* Leave the domain alone if there is none, or if other devices share it. */
	if (fault && !equal(fault, "no-interrupt-remapping"))
		*to.domain.s = '\0';
	if (!claim_device(address, claims) || (!is_ours(from) && !save_binding(address, from)) ||
	    !rebind(address, &to, claims))
		return false;

	isolation = isolation_of(address);
	if (equal(isolation.s, "strict") || arguments->allow_unisolated)
		return true;
	rebind(address, from, claims);
	return refuse_unisolated(address, isolation.s);
}

bool run_bind(const struct arguments *arguments)
{
	const char *address = arguments->address;
	struct claims claims = { 0 };
	struct binding binding;
	struct text isolation;
	bool bound;

	if (!begin_change(address))
		return false;
	if (!exists(PCI_DRIVER, DRIVER))
		return complain("the module is not loaded (run `modprobe " DRIVER "`)");

	binding = read_binding(address);
	bound = equal(isolation_of(address).s, "strict") ||
		bind_to_module(arguments, &binding, &claims);
	release_claims(&claims);
	if (!bound) {
		binding = read_binding(address);
		if (!is_ours(&binding))
			delete_saved_binding(address);
		return false;
	}

	isolation = isolation_of(address);
	printf("%s is " CONTROL_NODE "-%s (isolation: %s)\n", address, address, isolation.s);
	if (!equal(isolation.s, "strict"))
		puts("Opening it takes CAP_SYS_RAWIO and the module's allow_unisolated=1.");
	return true;
}
