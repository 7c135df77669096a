/* SPDX-License-Identifier: MIT */
/* Convolution of 8-bit integers. */
#ifndef LT_BACKENDS_CPU_CONV_CONV_INTEGERS_H
#define LT_BACKENDS_CPU_CONV_CONV_INTEGERS_H

#include "cpu/conv/correlation.h"

/* Runs a job that has the command's image, filters and bias, with the command's other operands. */
lt_status correlate_integers(const struct device *device, struct correlation job,
			     const struct command *command);

#endif
