/* SPDX-License-Identifier: MIT */
/* This file replaces uring.c in a build that lacks liburing. Threads then do the work. */
#include "disk/engine/engine.h"

struct engine *uring_engine_new(void)
{
	return NULL;
}
