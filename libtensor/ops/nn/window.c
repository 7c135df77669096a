/* SPDX-License-Identifier: MIT */
/* Images, and windows that slide over them. */
#include "ops/nn/window.h"

#include <inttypes.h>

#include "core/util.h"
#include "ops/shape/view.h"

lt_status read_pair(const char *op, const char *name, const int64_t *given, const int64_t *fallback,
		    int64_t least, int64_t *pair)
{
	if (fallback && !given[0] && !given[1])
		given = fallback;
	for (int i = 0; i < 2; i++) {
		if (given[i] < least || given[i] > INT32_MAX)
			return fail(LT_ERR_ARGUMENT, op,
				    "`%s` is { %" PRId64 ", %" PRId64
				    " }; each must be from %" PRId64 " to 2^31 - 1",
				    name, given[0], given[1], least);
		pair[i] = given[i];
	}
	return LT_OK;
}

lt_status batched_shape(const char *op, const char *name, const lt_shape *image, lt_shape *batched)
{
	if (image->ndim != 3 && image->ndim != 4)
		return fail(LT_ERR_SHAPE, op, "`%s` %s is not [batch, channels, height, width]",
			    name, SHAPE_TEXT(image));
	*batched = image->ndim == 4 ? *image :
				      LT_SHAPE(1, image->dims[0], image->dims[1], image->dims[2]);
	return LT_OK;
}

lt_status count_windows(const char *op, const struct window *window, bool ceil_mode,
			lt_shape *shape)
{
	for (int i = 0; i < 2; i++) {
		int64_t extent = shape->dims[2 + i], stride = window->stride[i];
		int64_t span = (window->kernel[i] - 1) * window->dilation[i] + 1;
		int64_t slack =
			extent + 2 * window->padding[i] - span + (ceil_mode ? stride - 1 : 0);

		if (slack < 0 || !extent)
			return fail(LT_ERR_SHAPE, op,
				    "a window of %" PRId64 " does not fit the image's %s, %" PRId64,
				    span, i ? "width" : "height", extent);
		/*
		 * In ceil mode the last window may hang over the image's edge, but it must start
		 * before that edge.
		 */
		if (ceil_mode)
			slack = min64(slack, extent + window->padding[i] - 1);
		shape->dims[2 + i] = slack / stride + 1;
	}
	return check_result_shape(op, shape);
}

lt_tensor *with_rank(const char *op, const lt_tensor *batched, int ndim)
{
	lt_shape shape;

	if (!batched || ndim == 4)
		return (lt_tensor *)batched;
	shape = shape_without(&batched->view->shape, 1);
	return reshape(op, batched, &shape);
}

lt_status check_grad_shape(const char *op, const lt_tensor *grad, const lt_shape *batched, int ndim)
{
	lt_shape expected = shape_without(batched, ndim == 3);

	if (!shape_equal(&grad->view->shape, &expected))
		return fail(LT_ERR_SHAPE, op, "`grad` is %s, but the forward op's result is %s",
			    SHAPE_TEXT(&grad->view->shape), SHAPE_TEXT(&expected));
	return LT_OK;
}
