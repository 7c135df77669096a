// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Charging pages to a user's RLIMIT_MEMLOCK. */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/sched/signal.h>
#include <linux/user_namespace.h>

#include "account.h"

unsigned long tm_memlock_limit(void)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK);

	/* Most callers lack the capability and stay within the limit: that is no denial to log. */
	if (limit == RLIM_INFINITY || ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		return ULONG_MAX;
	return limit >> PAGE_SHIFT;
}

int tm_charge_up_to(struct tm_charge *charge, unsigned long pages, unsigned long limit)
{
	unsigned long more = pages - charge->pages;
	long locked;

	if (pages <= charge->pages)
		return 0;
	if (!charge->user)
		charge->user = get_current_user();

	locked = atomic_long_read(&charge->user->locked_vm);
	do {
		if (more > limit || (unsigned long)locked > limit - more)
			return -EDQUOT;
	} while (!atomic_long_try_cmpxchg(&charge->user->locked_vm, &locked, locked + more));
	charge->pages = pages;
	return 0;
}

void tm_uncharge(struct tm_charge *charge)
{
	if (!charge->user)
		return;
	atomic_long_sub(charge->pages, &charge->user->locked_vm);
	free_uid(charge->user);
	*charge = (struct tm_charge){};
}
