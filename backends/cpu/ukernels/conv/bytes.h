/* SPDX-License-Identifier: MIT */
/* The loops before and after a typed convolution's product. Strides and offsets are in bytes. */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_BYTES_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_BYTES_H

#include "core/dtype.h"
#include "cpu/runtime/isa.h"
#include "cpu/ukernels/conv/requantization.h"

/* Run j of window i starts at data + window_offsets[i] + run_offsets[j]. */
struct window_runs {
	const char *data;
	const int64_t *window_offsets, *run_offsets;
	int64_t windows, runs, run_bytes;
};

/* Dense sums [pixels][channels], and their places in the result. */
struct pixel_sums {
	const int32_t *sums;
	int64_t pixels, channels;
	char *result;
	const int64_t *offsets;
	/* If these are given, each sum first loses its window's total times its filter's zero. */
	const int32_t *window_totals, *filter_zeros;
	struct requantization requantization;
};

struct conv_byte_kernels {
	/* Puts each window's runs end to end in a row of `to`. */
	void (*gather)(char *to, int64_t pitch, const struct window_runs *from);
	/* Finds the sum of each window of i8 or u8. */
	void (*totals)(int32_t *to, const struct window_runs *from, lt_dtype dtype);
	void (*store)(const struct pixel_sums *sums);
};
DECLARE_KERNELS(conv_byte)

#endif
