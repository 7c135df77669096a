/* SPDX-License-Identifier: MIT */
/* A matmul of f16 or bf16, as linear commands, which widen no operand as a whole. */
#ifndef LT_BACKENDS_CPU_LINEAR_HALF_MATMUL_H
#define LT_BACKENDS_CPU_LINEAR_HALF_MATMUL_H

#include "device/backend.h"

/* The answer does not depend on the number of rows, so neither do a row's bits. */
bool suits_half_matmul(const struct command *command);
lt_status half_matmul(const struct device *device, const struct command *command);

#endif
