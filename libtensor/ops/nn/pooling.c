/* SPDX-License-Identifier: MIT */
/* Pooling and its gradients. */
#include <libtensor/arithmetic.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/nn.h>
#include <string.h>

#include "core/options.h"
#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/nn/window.h"
#include "ops/shape/view.h"
#include "tape/record.h"

struct geometry {
	lt_max_pool_options options;
	struct window window;
	lt_shape x, y; /* both with a batch axis */
};

/*
 * Returns true if a window holds only padding. With dilation, a window that starts in the padding
 * can step right over a small image.
 */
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

static lt_status infer(const char *op, const lt_tensor *x, const lt_max_pool_options *given,
		       struct geometry *geometry)
{
	lt_max_pool_options *options = &geometry->options;
	struct window *window = &geometry->window;

	*geometry = (struct geometry){ 0 };
	if (INVALID_ARG(op, x) || READ_OPTIONS(op, options, given) ||
	    batched_shape(op, "x", &x->view->shape, &geometry->x))
		return failed();
	options->size = sizeof(*options);
	TRY(WITH_ARG_NAMES("options",
			   read_pair(op, "kernel", options->kernel, NULL, 1, window->kernel)));
	TRY(read_pair(op, "stride", options->stride, window->kernel, 1, window->stride));
	TRY(read_pair(op, "padding", options->padding, NULL, 0, window->padding));
	TRY(read_pair(op, "dilation", options->dilation, (int64_t[]){ 1, 1 }, 1, window->dilation));
	geometry->y = geometry->x;
	TRY(WITH_ARG_NAMES("x options",
			   count_windows(op, window, options->ceil_mode, &geometry->y)));
	for (int i = 0; i < 2; i++) {
		if (window->padding[i] > window->kernel[i] / 2)
			return fail(LT_ERR_ARGUMENT, op, "`padding` is more than half the kernel");
		if (misses_image(geometry, i))
			return fail(LT_ERR_SHAPE, op, "a window over %s holds only padding",
				    SHAPE_TEXT(&x->view->shape));
	}
	return LT_OK;
}

/* Submits a pooling pass that has one input. A NULL input fails. */
static lt_tensor *pool(const char *op, enum pool_pass pass, const struct window *window,
		       const lt_tensor *input, const lt_shape *shape)
{
	if (!input)
		return NULL;
	return submit_into(new_result(device_of(input), shape,
				      pass == POOL_ARGMAX ? LT_I64 : input->view->dtype,
				      channels_last),
			   &(struct command){ COMMAND_POOL, op, 1, .in = { input->view },
					      .pool = { pass, *window } });
}

static void max_pool_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad = lt_max_pool2d_grad(grad, saved_tensor(node, 0), node->arguments);
}

static const struct gradient_rule max_pool_rule = { max_pool_backward };

static lt_tensor *max_pool(const char *op, enum pool_pass pass, const lt_tensor *x,
			   const lt_max_pool_options *options)
{
	lt_tensor *image, *result;
	struct geometry geometry;
	lt_scope scope;

	if (infer(op, x, options, &geometry))
		return NULL;
	if (x->view->dtype == LT_BOOL)
		return fail_null_on("x", LT_ERR_DTYPE, op, "not defined for bool");
	scope = op_scope_open(op);
	image = reshape(op, as_operand(op, x, x->view->dtype, device_of(x)), &geometry.x);
	result = RECORD(pool(op, pass, &geometry.window, image, &geometry.y), op, &max_pool_rule,
			INPUTS(image), SAVE({ image }), ARGUMENTS(&geometry.options));
	return lt_scope_return(scope, with_rank(op, result, x->view->shape.ndim));
}

lt_tensor *lt_max_pool2d(const lt_tensor *x, const lt_max_pool_options *options)
{
	return max_pool("max_pool2d", POOL_MAX, x, options);
}

lt_tensor *lt_max_pool2d_with_indices(const lt_tensor *x, const lt_max_pool_options *options,
				      lt_tensor **indices)
{
	const char *op = "max_pool2d_with_indices";
	lt_tensor *result = max_pool(op, POOL_MAX, x, options);

	if (!indices)
		return result;
	*indices = result ? max_pool(op, POOL_ARGMAX, x, options) : NULL;
	return unless_failed(result, *indices ? LT_OK : failed());
}

lt_tensor *lt_max_pool2d_grad(const lt_tensor *grad, const lt_tensor *x,
			      const lt_max_pool_options *options)
{
	const char *op = "max_pool2d_grad";
	const lt_tensor *operands[] = { grad, x };
	lt_tensor *image, *result = NULL;
	struct geometry geometry;
	struct device *device;
	lt_scope scope;
	lt_dtype dtype;

	if (INVALID_ARG(op, grad) || infer(op, x, options, &geometry) ||
	    WITH_ARG_NAMES("x", check_grad_shape(op, grad, &geometry.y, x->view->shape.ndim)) ||
	    WITH_ARG_NAMES("grad x", common_dtype(op, operands, 2, &dtype)))
		return NULL;
	if (!is_float(dtype))
		return fail_null_on("grad x", LT_ERR_DTYPE, op, "not defined for %s",
				    dtypes[dtype].name);
	device = common_device(op, operands, 2);
	scope = op_scope_open(op);
	grad = reshape(op, as_operand(op, grad, dtype, device), &geometry.y);
	image = reshape(op, as_operand(op, x, dtype, device), &geometry.x);
	if (grad && image)
		result = submit_into(
			new_result(device, &geometry.x, dtype, channels_last),
			&(struct command){ COMMAND_POOL, op, 2, .in = { grad->view, image->view },
					   .pool = { POOL_MAX_GRAD, geometry.window } });
	result = RECORD(result, op, NULL, INPUTS(grad, image));
	return lt_scope_return(scope, with_rank(op, result, x->view->shape.ndim));
}

/*
 * Returns how many rows (i = 0) or columns (i = 1) each window covers, of the image and a `margin`
 * around it.
 */
static lt_tensor *window_sizes(const char *op, struct device *device,
			       const struct geometry *geometry, int i, int64_t margin,
			       lt_dtype dtype)
{
	const struct window *window = &geometry->window;
	lt_shape shape = LT_SHAPE(1, 1);
	struct reg start, end;
	struct map map;

	shape.dims[i] = geometry->y.dims[2 + i];
	map_start(&map, op);
	/* `start` and `end` count from the start of the padding. */
	start = MUL(map_position(&map), map_u64(&map, window->stride[i]));
	end = MINIMUM(ADD(start, map_u64(&map, window->kernel[i])),
		      map_u64(&map, window->padding[i] + geometry->x.dims[2 + i] + margin));
	return map_into(new_result(device, &shape, dtype, NULL),
			SUB(end, MAXIMUM(start, map_u64(&map, window->padding[i] - margin))));
}

/* Returns what each window's sum is divided by. It leaves its temporaries in the scope. */
static lt_tensor *divisors(const char *op, struct device *device, const struct geometry *geometry,
			   const lt_avg_pool_options *options, lt_dtype dtype)
{
	const struct window *window = &geometry->window;
	bool excludes = options->exclude_padding && (window->padding[0] || window->padding[1]);
	lt_tensor *sizes[2];

	if (options->divisor)
		return lt_int(options->divisor);
	if (!excludes && !options->ceil_mode)
		return lt_int(window->kernel[0] * window->kernel[1]);
	for (int i = 0; i < 2; i++)
		sizes[i] = window_sizes(op, device, geometry, i, excludes ? 0 : window->padding[i],
					dtype);
	return lt_mul(sizes[0], sizes[1]);
}

static void sum_pool_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad =
		pool("backward", POOL_SUM_GRAD, node->arguments, grad, input_shape(node, 0));
}

static const struct gradient_rule sum_pool_rule = { sum_pool_backward };

lt_tensor *lt_avg_pool2d(const lt_tensor *x, const lt_avg_pool_options *options)
{
	const char *op = "avg_pool2d";
	lt_max_pool_options windows = { sizeof(windows) };
	lt_avg_pool_options known = { 0 };
	lt_tensor *image, *result;
	struct geometry geometry;
	lt_dtype dtype, wide;
	lt_scope scope;

	if (INVALID_ARG(op, x) || READ_OPTIONS(op, &known, options))
		return NULL;
	memcpy(windows.kernel, known.kernel, sizeof(known.kernel));
	memcpy(windows.stride, known.stride, sizeof(known.stride));
	memcpy(windows.padding, known.padding, sizeof(known.padding));
	windows.ceil_mode = known.ceil_mode;
	if (infer(op, x, &windows, &geometry))
		return NULL;
	dtype = float_dtype(x->view->dtype);
	wide = compute_dtype(dtype);
	scope = op_scope_open(op);
	image = reshape(op, as_operand(op, x, wide, device_of(x)), &geometry.x);
	result = RECORD(pool(op, POOL_SUM, &geometry.window, image, &geometry.y), op,
			&sum_pool_rule, INPUTS(image), ARGUMENTS(&geometry.window));
	if (result)
		result = lt_div(result, divisors(op, device_of(result), &geometry, &known, wide));
	return lt_scope_return(scope, with_rank(op, lt_cast(result, dtype), x->view->shape.ndim));
}
