/* SPDX-License-Identifier: MIT */
/* Making tensors. */
#ifndef LIBTENSOR_CREATE_H
#define LIBTENSOR_CREATE_H

#include <libtensor/device.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * Weak scalars: 0-d constants that are good on any device and on either side of any op. They do not
 * widen a tensor of their own kind: f16 plus lt_float(0.5) is f16. An integer that does not fit the
 * other operand's dtype is an error, but compares by its value. An elementwise op on weak scalars
 * alone is computed in 64 bits and gives another.
 */
LT_API lt_tensor *lt_float(double value);
LT_API lt_tensor *lt_int(int64_t value);
LT_API lt_tensor *lt_uint(uint64_t value);
LT_API lt_tensor *lt_bool(bool value);

/* Row-major tensors. `value` is broadcast to the shape: usually it is a weak scalar. */
LT_API lt_tensor *lt_empty(lt_shape shape, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_zeros(lt_shape shape, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_ones(lt_shape shape, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_full(const lt_tensor *value, lt_shape shape, lt_dtype dtype,
			  const lt_placement *place);

/* A copy of row-major host data, which need not be aligned. */
LT_API lt_tensor *lt_from_data(const void *data, lt_shape shape, lt_dtype dtype,
			       const lt_placement *place);

typedef struct lt_wrap_options {
	size_t size;
	size_t offset;		/* of the first element, in bytes */
	const int64_t *strides; /* in elements, one for each axis; NULL is row-major */
	/* Runs exactly once, on the thread that drops the last use; never if lt_wrap() fails. */
	void (*deleter)(void *context);
	void *context;
	bool read_only;	    /* writes through the tensor become errors */
	const char *device; /* whose memory `data` points into; NULL is cpu */
} lt_wrap_options;

#define LT_WRAP(...) LT_OPTIONS(lt_wrap_options, __VA_ARGS__)

/*
 * A tensor over the caller's memory, without a copy. Every element must be aligned and lie
 * inside the `bytes` at `data`. Without a deleter the memory must outlive the tensor and its views.
 */
LT_API lt_tensor *lt_wrap(void *data, size_t bytes, lt_shape shape, lt_dtype dtype,
			  const lt_wrap_options *options);

LT_END_DECLS

#endif
