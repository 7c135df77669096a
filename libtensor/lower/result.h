/* SPDX-License-Identifier: MIT */
/* What every op does first: find the device, and make room for the result. */
#ifndef LT_LOWER_RESULT_H
#define LT_LOWER_RESULT_H

#include "core/error.h"
#include "core/tensor.h"
#include "stream/stream.h"
#include "stream/submit.h"

/* Where an op on these runs; the current device if all are weak. LT_NONE entries are skipped. */
struct device *common_device(const char *op, const lt_tensor *const *operands, int count);

static inline struct device *device_of(const lt_tensor *x)
{
	return view_is_weak(x->view) ? current_device() : x->view->storage->device;
}

/* Dense and not initialised, with order[0] outermost; NULL is row-major. A NULL device fails. */
lt_tensor *new_exactly_on(struct device *device, const lt_shape *shape, lt_dtype dtype,
			  const int *order);

/* The same, but on the node of the current stream if that will write it. */
lt_tensor *new_result(struct device *device, const lt_shape *shape, lt_dtype dtype,
		      const int *order);

/* The same, with the shape and the order of axes of `like`. */
lt_tensor *new_result_like(struct device *device, const struct view *like, lt_dtype dtype);

/* Not initialised, with the shape, dtype and strides of `like`, and so with its gaps and repeats.
 */
lt_tensor *new_with_strides(struct device *device, const struct view *like);

/* `dtype` is bool, i64, u64 or f64. */
lt_tensor *new_weak(lt_dtype dtype, union scalar value);

/* `result` if the work that fills it succeeded; otherwise it is released. */
static inline lt_tensor *unless_failed(lt_tensor *result, lt_status status)
{
	if (!status)
		return result;
	lt_release(result);
	return NULL;
}

/* Gives a further result to a caller that has asked for it, and otherwise releases it. */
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
