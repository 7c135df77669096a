/* SPDX-License-Identifier: MIT */
/* Making tensors. */
#ifndef LIBTENSOR_CREATE_H
#define LIBTENSOR_CREATE_H

#include <libtensor/device.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * These make weak scalars: 0-d constants that can be any operand of any op, on any device. A weak
 * scalar does not widen a tensor of its own kind: f16 plus lt_float(0.5) is f16. An integer that
 * does not fit the other operand's dtype is an error, except in a comparison, which uses its true
 * value. An elementwise op on weak scalars alone is computed in 64 bits, and gives a weak scalar.
 */
LT_API lt_tensor *lt_float(double value);
LT_API lt_tensor *lt_int(int64_t value);
LT_API lt_tensor *lt_uint(uint64_t value);
LT_API lt_tensor *lt_bool(bool value);

/* These make row-major tensors. `value`, usually a weak scalar, is broadcast to the shape. */
LT_API lt_tensor *lt_empty(lt_shape shape, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_zeros(lt_shape shape, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_ones(lt_shape shape, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_full(const lt_tensor *value, lt_shape shape, lt_dtype dtype,
			  const lt_placement *place);

/*
 * These make tensors in the shape of `x`. LT_NO_DTYPE stands for the dtype of `x`, and the default
 * place is its device.
 */
LT_API lt_tensor *lt_empty_like(const lt_tensor *x, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_zeros_like(const lt_tensor *x, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_ones_like(const lt_tensor *x, lt_dtype dtype, const lt_placement *place);
LT_API lt_tensor *lt_full_like(const lt_tensor *value, const lt_tensor *x, lt_dtype dtype,
			       const lt_placement *place);

/*
 * Makes a tensor whose pages take memory only once they are written, such as a cache that grows
 * without moving. It may be larger than the machine's memory. The place must be host memory that is
 * not pinned.
 */
LT_API lt_tensor *lt_empty_reserved(lt_shape shape, lt_dtype dtype, const lt_placement *place);

/*
 * Gives start, start + step and so on, up to but not including `end`. All three operands are 0-d,
 * usually weak scalars, and integers are exact over all 64 bits. LT_NO_DTYPE stands for i64 if all
 * three are integers, and else for f32.
 */
LT_API lt_tensor *lt_arange(const lt_tensor *start, const lt_tensor *end, const lt_tensor *step,
			    lt_dtype dtype, const lt_placement *place);

/*
 * Gives `count` evenly spaced values that begin at `start`. With `endpoint`, the last value is
 * `end`; without it, the values stop one step before `end`. Both ends are exact, and the other
 * values are computed in f64. LT_NO_DTYPE stands for f32.
 */
LT_API lt_tensor *lt_linspace(const lt_tensor *start, const lt_tensor *end, int64_t count,
			      bool endpoint, lt_dtype dtype, const lt_placement *place);

/*
 * Makes a matrix with ones on one diagonal and zeros elsewhere. `diagonal` is 0 for the main
 * diagonal, and positive for one above it.
 */
LT_API lt_tensor *lt_eye(int64_t rows, int64_t columns, int64_t diagonal, lt_dtype dtype,
			 const lt_placement *place);

/*
 * These copy the matrices in the last two axes. lt_tril() puts zeros above `diagonal`, and
 * lt_triu() below it.
 */
LT_API lt_tensor *lt_tril(const lt_tensor *x, int64_t diagonal);
LT_API lt_tensor *lt_triu(const lt_tensor *x, int64_t diagonal);

/* Makes a tensor from a copy of row-major host data, which need not be aligned. */
LT_API lt_tensor *lt_from_data(const void *data, lt_shape shape, lt_dtype dtype,
			       const lt_placement *place);

typedef struct lt_wrap_options {
	size_t size;
	size_t offset;		/* bytes from `data` to the first element */
	const int64_t *strides; /* in elements, one for each axis; NULL is row-major */
	/*
	 * The deleter runs exactly once, on the thread that drops the last reference. It does not
	 * run if lt_wrap() fails.
	 */
	void (*deleter)(void *context);
	void *context;
	bool read_only;	    /* writes through the tensor become errors */
	const char *device; /* the device that `data` is on; NULL is cpu */
	/*
	 * Set this if other code may use the memory between any two calls. The tape and lt_freeze()
	 * then copy the memory, and a call that queues work on it waits for that work.
	 */
	bool shared;
} lt_wrap_options;

#define LT_WRAP(...) LT_OPTIONS(lt_wrap_options, __VA_ARGS__)

/*
 * Makes a tensor over the caller's memory, without a copy. Every element must be aligned and lie
 * inside the `bytes` at `data`. Without a deleter the memory must outlive the tensor and its views.
 */
LT_API lt_tensor *lt_wrap(void *data, size_t bytes, lt_shape shape, lt_dtype dtype,
			  const lt_wrap_options *options);

LT_END_DECLS

#endif
