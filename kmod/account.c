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

	/* Most callers lack the capability and stay within the limit, so do not audit the check. */
	if (limit == RLIM_INFINITY || ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK))
		return ULONG_MAX;
	return limit >> PAGE_SHIFT;
}

static atomic_long_t *tm_locked_pages_of(const struct tm_charge *charge)
{
	return &charge->cred->user->locked_vm;
}

int tm_charge_up_to(struct tm_charge *charge, unsigned long pages, unsigned long limit)
{
	unsigned long more = pages - charge->pages;
	long locked;

	if (pages <= charge->pages)
		return 0;
	if (!charge->cred)
		charge->cred = get_current_cred();

	locked = atomic_long_read(tm_locked_pages_of(charge));
	do {
		if (more > limit || (unsigned long)locked > limit - more)
			return -EDQUOT;
	} while (!atomic_long_try_cmpxchg(tm_locked_pages_of(charge), &locked, locked + more));
	charge->pages = pages;
	return 0;
}

void tm_uncharge(struct tm_charge *charge)
{
	if (!charge->cred)
		return;
	atomic_long_sub(charge->pages, tm_locked_pages_of(charge));
	put_cred(charge->cred);
	*charge = (struct tm_charge){};
}
