/* SPDX-License-Identifier: MIT */
/* The one matrix product behind matmul and convolution. */
#ifndef LT_BACKENDS_CPU_GEMM_GEMM_H
#define LT_BACKENDS_CPU_GEMM_GEMM_H

#include "cpu/gemm/gemm_plan.h"

lt_status cpu_gemm(const struct device *device, const struct gemm *gemm);

#endif
