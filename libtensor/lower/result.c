/* SPDX-License-Identifier: MIT */
/* Finding an op's device, and making room for its result. */
#include "lower/result.h"

#include "core/util.h"
#include "stream/allocate.h"

struct device *common_device(const char *op, const lt_tensor *const *operands, int count)
{
	struct device *common = NULL;

	for (int i = 0; i < count; i++) {
		struct device *device =
			operands[i] == LT_NONE ? NULL : operands[i]->view->storage->device;

		if (!common)
			common = device;
		else if (device && !devices_mix(common, device))
			return fail_null(
				LT_ERR_DEVICE, op,
				"the operands are on %s and %s (move one with `lt_to_device()`)",
				common->name, device->name);
	}
	return common ? common : current_device();
}

lt_tensor *new_exactly_on(struct device *device, const lt_shape *shape, lt_dtype dtype,
			  const int *order)
{
	struct storage *storage =
		device ? device_allocate(device, shape_numel(shape) * dtypes[dtype].size) : NULL;

	return storage ? tensor_filling(storage, shape, dtype, order) : NULL;
}

lt_tensor *new_result(struct device *device, const lt_shape *shape, lt_dtype dtype,
		      const int *order)
{
	const lt_stream *stream = device ? queued_stream_for(device) : NULL;

	if (unlikely(stream) && stream->device->node != ANY_NODE)
		device = stream->device;
	return new_exactly_on(device, shape, dtype, order);
}

lt_tensor *new_result_like(struct device *device, const struct view *like, lt_dtype dtype)
{
	int order[LT_MAX_RANK];

	if (view_is_contiguous(like))
		return new_result(device, &like->shape, dtype, NULL);
	view_axis_order(like, order);
	return new_result(device, &like->shape, dtype, order);
}

lt_tensor *new_with_strides(struct device *device, const struct view *like)
{
	struct view view = *like;
	int64_t low = 0, high = 0;

	if (view_numel(like))
		view_span(like, &low, &high);
	view.offset = -low;
	view.storage = device ? device_allocate(device, high - low) : NULL;
	return view.storage ? tensor_adopting(&view) : NULL;
}

lt_tensor *new_weak(lt_dtype dtype, union scalar value)
{
	struct storage *storage = storage_new(NULL);

	if (!storage)
		return NULL;
	storage->scalar = value;
	storage->base = (char *)&storage->scalar;
	storage->bytes = dtypes[dtype].size;
	storage->read_only = true;
	return tensor_adopting(&(struct view){ .storage = storage, .dtype = dtype });
}

lt_tensor *submit_into(lt_tensor *result, struct command *command)
{
	if (!result)
		return failed_in(command->op);
	command->out[0] = result->view;
	command->output_count = 1;
	return unless_failed(result, submit(command));
}

lt_status check_writable(const char *op, const struct view *target)
{
	if (view_is_weak(target))
		return fail(LT_ERR_STATE, op, "the target is a weak scalar, which is a constant");
	if (target->storage->read_only)
		return fail(LT_ERR_STATE, op, "the target is read-only (clone it first)");
	if (view_may_repeat(target))
		return fail(
			LT_ERR_SHAPE, op,
			"the target's elements overlap, as in an expanded view (clone it first)");
	return LT_OK;
}

lt_status check_has_values(const char *op, const struct view *view)
{
	if (!view_is_weak(view) && is_fake(view->storage->device))
		return fail(LT_ERR_DEVICE, op, "a fake tensor has no values");
	return LT_OK;
}
