/* SPDX-License-Identifier: MIT */
/* A matmul whose matrices are so small that planning and packing would cost more than the sums. */
#ifndef LT_BACKENDS_CPU_GEMM_SMALL_H
#define LT_BACKENDS_CPU_GEMM_SMALL_H

#include "device/backend.h"

/*
 * Runs the matmul without its epilogue, with the bits of a fixed order, and returns true; or does
 * nothing and returns false. The dtype must have 32 or 64 bits.
 */
bool multiply_if_small(const struct device *device, const struct command *command);

#endif
