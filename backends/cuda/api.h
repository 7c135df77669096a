/* SPDX-License-Identifier: MIT */
/* NVIDIA's libraries, loaded when they are first needed. */
#ifndef LT_BACKENDS_CUDA_API_H
#define LT_BACKENDS_CUDA_API_H

#include <libtensor/error.h>

#include "cuda/abi.h"

enum library { LIBRARY_DRIVER, LIBRARY_NVRTC, LIBRARY_BLAS, LIBRARY_COUNT };

extern struct api {
#define CALL(library, result, symbol, parameters) __typeof__(result parameters) *symbol;
#include "cuda/api.def"
} api;

/*
 * Load the driver first. The other libraries are looked for in its major version, then in older
 * ones.
 */
lt_status api_load(const char *op, enum library library);

#endif
