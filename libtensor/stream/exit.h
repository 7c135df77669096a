/* SPDX-License-Identifier: MIT */
/* Keeps the streams' threads out of the GPUs' drivers while exit() shuts the drivers down. */
#ifndef LT_STREAM_EXIT_H
#define LT_STREAM_EXIT_H

#include "device/backend.h"

#define MAX_GPUS 64 /* for each back end */

/* Makes exit() wait for the streams from now on. The caller holds the lock for opening devices. */
void exit_watch_gpu(const struct device *device);

#endif
