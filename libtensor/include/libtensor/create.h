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

/* The same in the shape of `x`. LT_NO_DTYPE is its dtype, and the default place its device. */
LT_API lt_tensor *lt_empty_like(const lt_tensor *x, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_zeros_like(const lt_tensor *x, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_ones_like(const lt_tensor *x, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_full_like(const lt_tensor *value, const lt_tensor *x, lt_dtype dtype,
			       const lt_placement *place);

/*
 * Address space whose pages take memory only once they are written: a cache that grows without
 * moving. It may be larger than the machine's memory. Only host memory that is not pinned can be.
 */
LT_API lt_tensor *lt_empty_reserved(lt_shape shape, lt_dtype dtype, const lt_placement *place);

/*
 * start, start + step and so on, up to but without `end`. All three are 0-d, usually weak scalars,
 * and integers are exact over all 64 bits. LT_NO_DTYPE is i64 for three integers, and else f32.
 */
LT_API lt_tensor *lt_arange(const lt_tensor *start, const lt_tensor *end, const lt_tensor *step,
			    lt_dtype dtype, const lt_placement *place);

/*
 * `count` evenly spaced values from `start`. With `endpoint` the last is `end`; without, the next
 * would be. Both ends are exact, and the rest are computed in f64. LT_NO_DTYPE is f32.
 */
LT_API lt_tensor *lt_linspace(const lt_tensor *start, const lt_tensor *end, int64_t count,
			      bool endpoint, lt_dtype dtype, const lt_placement *place);

/* Ones on one diagonal, which is the main one for 0 and above it for more, and zeros elsewhere. */
LT_API lt_tensor *lt_eye(int64_t rows, int64_t columns, int64_t diagonal, lt_dtype dtype,
			 const lt_placement *place);

/* The matrices in the last two axes, with zeros above that diagonal, or below it. */
LT_API lt_tensor *lt_tril(const lt_tensor *x, int64_t diagonal);
LT_API lt_tensor *lt_triu(const lt_tensor *x, int64_t diagonal);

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
	/*
	 * Other code may use the memory between any two calls. The tape then saves a copy of it,
	 * lt_freeze() takes one, and a call that queues work on it waits for that work.
	 */
	bool shared;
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
