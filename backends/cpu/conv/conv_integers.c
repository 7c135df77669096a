/* SPDX-License-Identifier: MIT */
/* Bringing an integer convolution's zero points and scales into the form that its methods read. */
#include "cpu/conv/conv_integers.h"

#include "command/conv.h"
#include "core/error.h"
#include "cpu/conv/correlate.h"
#include "cpu/runtime/temporary.h"

/* These are dense copies, with an element for each output. */
struct copies {
	struct temporary zeros, scales;
};

static int byte_at(const struct view *scalar)
{
	const char *data = view_data(scalar);

	return scalar->dtype == LT_I8 ? *(const int8_t *)data : *(const uint8_t *)data;
}

static lt_status copy_vector(struct temporary *copy, const struct device *device,
			     const struct view *vector, lt_dtype dtype)
{
	return temporary_copy(copy, device, vector, dtype, (const int[]){ 0 });
}

static lt_status read_operands(struct typed_operands *typed, struct copies *copies,
			       const struct device *device, const struct command *command)
{
	const int32_t *zeros;

	typed->encoding = plain_encoding(command->in[CONV_FILTERS]->dtype);
	typed->image_zero = byte_at(command->in[CONV_IMAGE_ZERO_POINT]);
	TRY(copy_vector(&copies->zeros, device, command->in[CONV_FILTER_ZERO_POINT], LT_I32));
	zeros = (const int32_t *)view_data(&copies->zeros.view);
	for (int64_t i = 0; i < copies->zeros.view.shape.dims[0] && !typed->filter_zeros; i++)
		typed->filter_zeros = zeros[i] ? zeros : NULL;
	if (command->input_count <= CONV_RESULT_ZERO_POINT)
		return LT_OK;
	TRY(copy_vector(&copies->scales, device, command->in[CONV_SCALE], LT_F32));
	typed->requantization =
		(struct requantization){ (const float *)view_data(&copies->scales.view),
					 byte_at(command->in[CONV_RESULT_ZERO_POINT]),
					 command->out[0]->dtype == LT_I8 ? INT8_MIN : 0 };
	return LT_OK;
}

lt_status correlate_integers(const struct device *device, struct correlation job,
			     const struct command *command)
{
	struct typed_operands typed = { 0 };
	struct copies copies = { 0 };
	lt_status status = read_operands(&typed, &copies, device, command);

	job.typed = &typed;
	if (!status)
		status = correlate(device, &job);
	temporary_free(&copies.zeros, device);
	temporary_free(&copies.scales, device);
	return status;
}
