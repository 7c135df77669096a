/* SPDX-License-Identifier: MIT */
/* The panels of a frozen b, which are packed once and kept with its storage. */
#ifndef LT_BACKENDS_CPU_GEMM_GEMM_FROZEN_H
#define LT_BACKENDS_CPU_GEMM_GEMM_FROZEN_H

#include "cpu/gemm/gemm_plan.h"

/* Each panel spans the whole depth. */
struct frozen_panels {
	char *data;
	int64_t stride;
};

/* Sets panels->data to NULL if b is not frozen, or is not worth packing. */
lt_status find_frozen_panels(const struct device *device, const struct gemm_plan *plan,
			     struct storage *storage, struct frozen_panels *panels);

#endif
