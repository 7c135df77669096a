/* SPDX-License-Identifier: MIT */
/* The generator of kernel source. */
#ifndef LT_BACKENDS_GPU_SOURCE_H
#define LT_BACKENDS_GPU_SOURCE_H

#include "gpu/kernel.h"

/* For the caller to free; NULL, with no error recorded, if memory runs out. */
char *write_source(const struct gpu *gpu, const struct kernel *kernel);

#endif
