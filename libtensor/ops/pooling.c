/* SPDX-License-Identifier: MIT */
/* Pooling and its gradient. */
#include "autograd/record.h"
#include "core/options.h"
#include "ops/convert.h"
#include "ops/elementwise.h"
#include "ops/view.h"
#include "ops/window.h"

struct geometry {
	lt_pool_options options;
	struct window window;
	lt_shape x, y; /* batched */
};

/* Dilation can carry a window that starts in the padding right across a small image. */
static bool misses_image(const struct geometry *geometry, int i)
{
	const struct window *window = &geometry->window;
	int64_t dilation = window->dilation[i], extent = geometry->x.dims[2 + i],
		start = -window->padding[i];

	for (int64_t n = 0; dilation > extent && n < geometry->y.dims[2 + i] && start < 0; n++) {
		if ((start % dilation + dilation) % dilation >= extent)
			return true;
		start += window->stride[i];
	}
	return false;
}

static lt_status infer(const char *op, const lt_tensor *x, const lt_pool_options *given,
		       struct geometry *geometry)
{
	lt_pool_options *options = &geometry->options;
	struct window *window = &geometry->window;

	*geometry = (struct geometry){ 0 };
	if (ABSENT(op, x) || READ_OPTIONS(op, options, given) ||
	    batched_shape(op, "x", &x->view->shape, &geometry->x))
		return failed();
	options->size = sizeof(*options);
	TRY(read_pair(op, "kernel", options->kernel, NULL, 1, window->kernel));
	TRY(read_pair(op, "stride", options->stride, window->kernel, 1, window->stride));
	TRY(read_pair(op, "padding", options->padding, NULL, 0, window->padding));
	TRY(read_pair(op, "dilation", options->dilation, (int64_t[]){ 1, 1 }, 1, window->dilation));
	geometry->y = geometry->x;
	TRY(count_windows(op, window, options->ceil_mode, &geometry->y));
	for (int i = 0; i < 2; i++) {
		if (window->padding[i] > window->kernel[i] / 2)
			return fail(LT_ERR_ARGUMENT, "%s: `padding` is more than half the kernel",
				    op);
		if (misses_image(geometry, i))
			return fail(LT_ERR_SHAPE, "%s: a window over %s holds only padding", op,
				    SHAPE_TEXT(&x->view->shape));
	}
	return LT_OK;
}

lt_tensor *lt_max_pool2d(const lt_tensor *x, const lt_pool_options *options)
{
	const char *op = "max_pool2d";
	lt_tensor *image, *result = NULL;
	struct geometry geometry;
	lt_scope scope;

	if (infer(op, x, options, &geometry))
		return NULL;
	if (x->view->dtype == LT_BOOL)
		return fail_null(LT_ERR_DTYPE, "%s: not defined for bool", op);
	scope = lt_scope_open();
	image = reshape(op, as_operand(op, x, x->view->dtype, device_of(x)), &geometry.x);
	if (image)
		result = submit_into(
			new_result(device_of(image), &geometry.y, x->view->dtype, channels_last),
			&(struct command){ COMMAND_POOL, op, 1, .in = { image->view },
					   .pool = { POOL_MAX, geometry.window } });
	result = RECORD(result, op, RULE_MAX_POOL, { image }, { .pool = geometry.options });
	return lt_scope_return(scope, with_rank(op, result, x->view->shape.ndim));
}

lt_tensor *lt_max_pool2d_grad(const lt_tensor *grad, const lt_tensor *x,
			      const lt_pool_options *options)
{
	const char *op = "max_pool2d_grad";
	const lt_tensor *operands[] = { grad, x };
	lt_tensor *image, *result = NULL;
	struct geometry geometry;
	struct device *device;
	lt_scope scope;
	lt_dtype dtype;

	if (ABSENT(op, grad) || infer(op, x, options, &geometry) ||
	    check_grad_shape(op, grad, &geometry.y, x->view->shape.ndim) ||
	    common_dtype(op, operands, 2, &dtype))
		return NULL;
	if (!is_float(dtype))
		return fail_null(LT_ERR_DTYPE, "%s: not defined for %s", op, dtypes[dtype].name);
	device = common_device(op, operands, 2);
	scope = lt_scope_open();
	grad = reshape(op, as_operand(op, grad, dtype, device), &geometry.y);
	image = reshape(op, as_operand(op, x, dtype, device), &geometry.x);
	if (grad && image)
		result = submit_into(
			new_result(device, &geometry.x, dtype, channels_last),
			&(struct command){ COMMAND_POOL, op, 2, .in = { grad->view, image->view },
					   .pool = { POOL_MAX_GRAD, geometry.window } });
	result = RECORD(result, op, RULE_NONE, { grad, image });
	return lt_scope_return(scope, with_rank(op, result, x->view->shape.ndim));
}
