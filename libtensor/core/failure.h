/* SPDX-License-Identifier: MIT */
/* A failure is an error of queued work. It is kept on the storage that the work left unwritten. */
#ifndef LT_CORE_FAILURE_H
#define LT_CORE_FAILURE_H

#include <libtensor/error.h>

#include "core/count.h"

struct failure {
	atomic_long references;
	lt_error error; /* its strings and names follow the struct, in the same allocation */
};

/* Copies the thread's latest error. If memory has run out, it returns a failure that says so. */
struct failure *failure_of_last_error(void);

/* Both of these accept NULL. */
struct failure *failure_retain(struct failure *failure);
void failure_release(struct failure *failure);

#endif
