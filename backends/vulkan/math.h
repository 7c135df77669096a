/* SPDX-License-Identifier: MIT */
/* C's maths functions for kernels. GLSL's own are too inaccurate, and few of them take a double. */
#ifndef LT_BACKENDS_VULKAN_MATH_H
#define LT_BACKENDS_VULKAN_MATH_H

#include <stdio.h>

/* Writes those files of math/ that `kernel` calls into, for each float type that it computes in. */
void vulkan_write_math(FILE *out, const char *kernel);

#endif
