/* SPDX-License-Identifier: MIT */
/* An error that is kept for later, on the storage that it left unwritten. */
#ifndef LT_CORE_FAILURE_H
#define LT_CORE_FAILURE_H

#include <libtensor/error.h>

#include "core/count.h"

struct failure {
	atomic_long references;
	lt_error error; /* its strings and names follow the struct, in the same allocation */
};

/* Never NULL. */
struct failure *failure_of_last_error(void);

/* Both take NULL. */
struct failure *failure_retain(struct failure *failure);
void failure_release(struct failure *failure);

#endif
