/* SPDX-License-Identifier: MIT */
/* Calls on /dev/tensormem. */
#ifndef LT_MEMORY_CONTROL_H
#define LT_MEMORY_CONTROL_H

#include <libtensor/error.h>
#include <tensormem.h>

#define LOAD_THE_MODULE "load it with `modprobe tensormem`"
#define JOIN_THE_GROUP "join the group `tensormem` and log in again"
#define PASS_THE_NODE "give the container that device"

bool module_is_loaded(void);

/* Returns the ioctl's result, or a negative errno value. It records no error. */
int control_call(unsigned long request, void *arguments);

/* Returns whether `error` means that the module cannot be used, rather than that it refused. */
bool control_is_unavailable(int error);

/* Records why the module could not provide `what`, which `op` needs. */
lt_status control_fail(const char *op, const char *what, int error);

#endif
