/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Charging pages to a user's RLIMIT_MEMLOCK. */
#ifndef TENSORMEM_ACCOUNT_H
#define TENSORMEM_ACCOUNT_H

#include <linux/cred.h>
#include <linux/sched/user.h>

/*
 * The charge is on the user, not on the process, and lasts as long as the
 * buffer: neither a fork nor a descriptor given away makes room for more.
 */
struct tm_charge {
	const struct cred *cred;	/* holds the user: not every kernel exports free_uid() */
	unsigned long pages;
};

/* In pages, for the calling task; ULONG_MAX if it has none. */
unsigned long tm_memlock_limit(void);

/* Raises the charge to @pages, on the calling task's user, or fails with -EDQUOT. */
int tm_charge_up_to(struct tm_charge *charge, unsigned long pages, unsigned long limit);
void tm_uncharge(struct tm_charge *charge);

#endif
