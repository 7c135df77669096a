/* SPDX-License-Identifier: MIT */
/* Keeping the elements at which a mask is true. */
#ifndef LT_BACKENDS_CPU_UKERNELS_SORT_COMPRESS_H
#define LT_BACKENDS_CPU_UKERNELS_SORT_COMPRESS_H

#include <stdint.h>

#include "cpu/runtime/isa.h"

/* A part of the compress command's work. */
struct compression {
	const char *mask; /* dense bools */
	int64_t first, end;
	const char *elements; /* dense, or NULL if the positions are to be kept */
	char *out;
	int64_t room; /* no more elements than this are written, even if the mask changes */
};

struct compress_kernels {
	void (*compress)(const struct compression *part, int size);
};
DECLARE_KERNELS(compress)

#endif
