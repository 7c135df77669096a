/* SPDX-License-Identifier: MIT */
/* DLPack's binary interface. Distributions' headers are often older than version 1. */
#ifndef LIBTENSOR_DLPACK_TYPES_H
#define LIBTENSOR_DLPACK_TYPES_H

#include <stdint.h>

/* Later minor versions only add codes. */
#define DL_MAJOR 1
#define DL_MINOR 0

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_ROCM_HOST = 11, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };
enum { DL_READ_ONLY = 1, DL_IS_COPIED = 2 };

struct dl_device {
	int32_t type, number;
};

struct dl_dtype {
	uint8_t code, bits;
	uint16_t lanes;
};

struct dl_tensor {
	void *data;
	struct dl_device device;
	int32_t ndim;
	struct dl_dtype dtype;
	int64_t *shape;
	int64_t *strides; /* in elements; NULL is row-major */
	uint64_t byte_offset;
};

struct DLManagedTensor {
	struct dl_tensor tensor;
	void *context;
	void (*deleter)(struct DLManagedTensor *self); /* may be NULL */
};

struct DLManagedTensorVersioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(struct DLManagedTensorVersioned *self);
	uint64_t flags;
	struct dl_tensor tensor; /* another major version may lay it out otherwise */
};

#endif
