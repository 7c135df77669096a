/* SPDX-License-Identifier: MIT */
/* Bringing an integer convolution's zero points and scales into the form that its methods read. */
#include "cpu/conv/conv_integers.h"

#include "command/conv.h"
#include "core/error.h"
#include "cpu/conv/correlate.h"
#include "cpu/conv/depthwise.h"
#include "cpu/conv/depthwise_forms.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/temporary.h"

/* These are dense copies, with an element or a filter for each output. */
struct copies {
	struct temporary zeros, scales, filters, bias;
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

/*
 * The depthwise kernels take i32 filters that have lost their zero points, and a bias that allows
 * for the image's zero point. Such filters are few, so they are made for each call.
 */
static lt_status center_filters(struct correlation *job, struct copies *copies,
				const struct device *device)
{
	const struct typed_operands *typed = job->typed;
	int64_t outputs = job->bias.shape.dims[0];
	struct view *filters = &copies->filters.view;
	uint32_t *taps, *bias, *end, image_zero = typed->image_zero;

	*filters = (struct view){ .dtype = LT_I32, .shape = job->filters.shape };
	view_set_dense(filters, (const int[]){ 1, 2, 3, 4, 0, 5 });
	TRY(temporary_allocate(&copies->filters, device));
	TRY(cpu_copy(device, filters, &job->filters));
	TRY(copy_vector(&copies->bias, device, &job->bias, LT_I32));
	job->filters = *filters;
	job->bias = copies->bias.view;
	bias = (uint32_t *)view_data(&job->bias);
	taps = (uint32_t *)view_data(filters);
	for (end = taps + view_numel(filters); taps < end; taps += outputs) {
		for (int64_t i = 0; typed->filter_zeros && i < outputs; i++)
			taps[i] -= typed->filter_zeros[i];
		for (int64_t i = 0; i < outputs; i++)
			bias[i] -= image_zero * taps[i];
	}
	return LT_OK;
}

lt_status correlate_integers(const struct device *device, struct correlation job,
			     const struct command *command)
{
	struct typed_operands typed = { 0 };
	struct copies copies = { 0 };
	lt_status status = read_operands(&typed, &copies, device, command);

	job.typed = &typed;
	if (!status && (is_depthwise(&job.filters) || has_channel_multiplier(&job.filters)))
		status = center_filters(&job, &copies, device);
	if (!status)
		status = correlate(device, &job);
	temporary_free(&copies.zeros, device);
	temporary_free(&copies.scales, device);
	temporary_free(&copies.filters, device);
	temporary_free(&copies.bias, device);
	return status;
}
