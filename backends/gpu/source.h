/* SPDX-License-Identifier: MIT */
/* The generator of kernel source. */
#ifndef LT_BACKENDS_GPU_SOURCE_H
#define LT_BACKENDS_GPU_SOURCE_H

#include "gpu/kernel.h"

/* The caller frees the source. If memory runs out, this returns NULL and records no error. */
char *write_source(const struct gpu *gpu, const struct kernel *kernel);

#endif
