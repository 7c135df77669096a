/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Charging pages to a user's RLIMIT_MEMLOCK. */
#ifndef TENSORMEM_ACCOUNT_H
#define TENSORMEM_ACCOUNT_H

#include <linux/cred.h>
#include <linux/sched/user.h>

/*
 * Pages are charged to the user, not to the process, for as long as the buffer lasts. So neither
 * forking nor giving the descriptor away lets a user pin more.
 */
struct tm_charge {
	/* The cred keeps the user alive, because not every kernel exports free_uid(). */
	const struct cred *cred;
	unsigned long pages;
};

/* Returns the calling task's limit in pages, or ULONG_MAX if it has no limit. */
unsigned long tm_memlock_limit(void);

/* Raises the charge to @pages, on the calling task's user, or fails with -EDQUOT. */
int tm_charge_up_to(struct tm_charge *charge, unsigned long pages, unsigned long limit);
void tm_uncharge(struct tm_charge *charge);

#endif
