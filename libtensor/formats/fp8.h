/* SPDX-License-Identifier: MIT */
/* Floats of 8 bits, which are widened as they load. bf16 holds each of their values exactly. */
#ifndef LT_FORMATS_FP8_H
#define LT_FORMATS_FP8_H

#include <libtensor/device.h>

struct fp8_format;

/* Takes a dtype's name in safetensors, and returns NULL unless it is a float of 8 bits. */
const struct fp8_format *find_fp8_format(const char *name);

/* Returns the numbers for which the u8 `codes` stand. */
lt_tensor *widen_fp8(const struct fp8_format *format, const lt_tensor *codes,
		     const lt_placement *place);

#endif
