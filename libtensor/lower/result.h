/* SPDX-License-Identifier: MIT */
/* What every op does first: find the device, and make room for the result. */
#ifndef LT_LOWER_RESULT_H
#define LT_LOWER_RESULT_H

#include "core/error.h"
#include "core/tensor.h"
#include "stream/stream.h"
#include "stream/submit.h"

/*
 * Returns the device on which an op on these operands runs, which is the current one if all are
 * weak. LT_NONE entries are skipped.
 */
struct device *common_device(const char *op, const lt_tensor *const *operands, int count);

static inline struct device *device_of(const lt_tensor *x)
{
	return view_is_weak(x->view) ? current_device() : x->view->storage->device;
}

/*
 * Makes a dense, uninitialized tensor. order[0] is its outermost axis, and a NULL order means
 * row-major. A NULL device fails.
 */
lt_tensor *new_exactly_on(struct device *device, const lt_shape *shape, lt_dtype dtype,
			  const int *order);

/*
 * Works like new_exactly_on(), but moves to the current stream's NUMA node if that stream will
 * write the tensor.
 */
lt_tensor *new_result(struct device *device, const lt_shape *shape, lt_dtype dtype,
		      const int *order);

/* Works like new_result(), with the shape of `like` and its order of axes in memory. */
lt_tensor *new_result_like(struct device *device, const struct view *like, lt_dtype dtype);

/*
 * Makes an uninitialized tensor with the shape, dtype and strides of `like`, including any gaps and
 * repeats.
 */
lt_tensor *new_with_strides(struct device *device, const struct view *like);

/* Makes a weak scalar. `dtype` is bool, i64, u64 or f64. */
lt_tensor *new_weak(lt_dtype dtype, union scalar value);

/* Returns `result` if `status` is LT_OK. Otherwise it releases `result` and returns NULL. */
static inline lt_tensor *unless_failed(lt_tensor *result, lt_status status)
{
	if (!status)
		return result;
	lt_release(result);
	return NULL;
}

/* Stores an extra result in `*wanted`, or releases it if the caller passed NULL for `wanted`. */
static inline void pass_on(lt_tensor *result, lt_tensor **wanted)
{
	if (wanted)
		*wanted = result;
	else
		lt_release(result);
}

/* Makes `result` the command's only output, and submits it. A NULL result fails. */
lt_tensor *submit_into(lt_tensor *result, struct command *command);

lt_status check_writable(const char *op, const struct view *target);
lt_status check_has_values(const char *op, const struct view *view);

#endif
