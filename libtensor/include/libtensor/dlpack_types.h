/* SPDX-License-Identifier: MIT */
/*
 * DLPack's structs and codes, for a program that has no dlpack.h of version 1.
 *
 * Include either this header or DLPack's own, since both define the same two structs. For that
 * reason tensor.h does not include this one.
 */
#ifndef LIBTENSOR_DLPACK_TYPES_H
#define LIBTENSOR_DLPACK_TYPES_H

#include <stdint.h>

/* Later minor versions only add codes. */
#define LT_DL_MAJOR 1
#define LT_DL_MINOR 0

enum {
	LT_DL_CPU = 1,
	LT_DL_CUDA = 2,
	LT_DL_CUDA_HOST = 3,
	LT_DL_ROCM_HOST = 11,
	LT_DL_CUDA_MANAGED = 13
};
enum {
	LT_DL_INT = 0,
	LT_DL_UINT = 1,
	LT_DL_FLOAT = 2,
	LT_DL_BFLOAT = 4,
	LT_DL_COMPLEX = 5,
	LT_DL_BOOL = 6
};
enum { LT_DL_READ_ONLY = 1, LT_DL_IS_COPIED = 2 };

struct lt_dl_device {
	int32_t type, number;
};

struct lt_dl_dtype {
	uint8_t code, bits;
	uint16_t lanes;
};

struct lt_dl_tensor {
	void *data;
	struct lt_dl_device device;
	int32_t ndim;
	struct lt_dl_dtype dtype;
	int64_t *shape;
	int64_t *strides; /* in elements; NULL is row-major */
	uint64_t byte_offset;
};

struct DLManagedTensor {
	struct lt_dl_tensor tensor;
	void *context;
	void (*deleter)(struct DLManagedTensor *self); /* may be NULL */
};

struct DLManagedTensorVersioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(struct DLManagedTensorVersioned *self);
	uint64_t flags;
	struct lt_dl_tensor tensor; /* another major version may have another layout */
};

#endif
