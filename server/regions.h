/* SPDX-License-Identifier: MIT */
/* The regions of shared memory that clients have registered. */
#ifndef SERVER_REGIONS_H
#define SERVER_REGIONS_H

#include <sys/types.h>

#include "inference.h"

/* These need the server's lock. A name of "" stands for all the regions. */
bool region_register(const char *name, const json_t *request, uid_t owner, struct failure *failure);
void regions_unregister(const char *name);
json_t *regions_describe(const char *name);

/*
 * These need the lock too. An attached region stays open, even if it is unregistered. An input that
 * can be used where it lies gets its `data`.
 */
bool regions_attach(struct inference *inference, struct failure *failure);
void regions_detach(struct inference *inference);

/* These need no lock. */
bool window_read(const struct window *window, void *data, struct failure *failure);
bool window_write(const struct window *window, const void *data, size_t bytes,
		  struct failure *failure);

#endif
