/* SPDX-License-Identifier: MIT */
/* The functions that a backward pass calls as it ends. */
#ifndef LT_AUTOGRAD_ENDING_H
#define LT_AUTOGRAD_ENDING_H

#include <libtensor/extension.h>

struct endings {
	struct ending *first, **end;
	struct endings *outer; /* A hook may run a pass of its own. */
};

/* Makes these the thread's endings, until endings_run(). */
void endings_open(struct endings *endings);

/* Returns `status`, or else the first failure of a function. */
lt_status endings_run(struct endings *endings, lt_status status);

#endif
