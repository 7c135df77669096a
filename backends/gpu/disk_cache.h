/* SPDX-License-Identifier: MIT */
/*
 * A cache of compiled kernels on disk, keyed by source. A failure only costs time, so it is no
 * error.
 */
#ifndef LT_BACKENDS_GPU_DISK_CACHE_H
#define LT_BACKENDS_GPU_DISK_CACHE_H

#include "gpu/gpu.h"

bool disk_cache_read(const char *source, struct binary *binary);
void disk_cache_write(const char *source, const struct binary *binary);

#endif
