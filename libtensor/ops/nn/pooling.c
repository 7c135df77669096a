/* SPDX-License-Identifier: MIT */
/* Pooling and its gradients. */
#include <inttypes.h>
#include <libtensor/arithmetic.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/nn.h>

#include "core/options.h"
#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/nn/window.h"
#include "ops/shape/view.h"
#include "tape/record.h"

/* A public function's options, and the windows and the shape that infer() finds from them. */
struct call {
	const char *op;
	lt_pool_nd_options options;
	bool is_2d;
	struct windows windows;
	lt_shape y;
};

static lt_status read_2d_options(struct call *call, const lt_max_pool_options *given)
{
	lt_max_pool_options known = { 0 };

	TRY(READ_OPTIONS(call->op, &known, given));
	call->is_2d = true;
	call->options = (lt_pool_nd_options){ .kernel = FROM_PAIR(known.kernel),
					      .stride = FROM_PAIR(known.stride),
					      .padding_before = FROM_PAIR(known.padding),
					      .padding_after = FROM_PAIR(known.padding),
					      .dilation = FROM_PAIR(known.dilation),
					      .ceil_mode = known.ceil_mode };
	return LT_OK;
}

/*
 * Returns true if a window holds only padding. With dilation, a window that starts in the padding
 * can step right over a small image.
 */
static bool misses_image(const struct window *window, int side, int64_t extent, int64_t windows)
{
	int64_t dilation = window->dilation[side], start = -window->padding[side];

	for (int64_t n = 0; dilation > extent && n < windows && start < 0; n++) {
		if ((start % dilation + dilation) % dilation >= extent)
			return true;
		start += window->stride[side];
	}
	return false;
}

static lt_status check_padding(const struct call *call, const struct window_options *options,
			       const lt_shape *x)
{
	const struct window *window = &call->windows.window;

	for (int side = WINDOW_AXES - call->windows.rank; side < WINDOW_AXES; side++) {
		int64_t span = window_span(window, side), before = window->padding[side];
		int axis = axis_of_side(x, side);

		if (before >= span || call->windows.padding_after[side] >= span)
			return fail(LT_ERR_ARGUMENT, call->op,
				    "`%s` must be shorter than the window, which spans %" PRId64,
				    padding_name(options, before < span), span);
		if (misses_image(window, side, x->dims[axis], call->y.dims[axis]))
			return fail(LT_ERR_SHAPE, call->op, "a window over %s holds only padding",
				    SHAPE_TEXT(x));
	}
	return LT_OK;
}

static lt_status infer(struct call *call, const lt_tensor *x)
{
	const lt_pool_nd_options *known = &call->options;
	const struct window_options options = { known->stride,	      known->padding_before,
						known->padding_after, known->dilation,
						known->kernel,	      call->is_2d };
	struct windows *windows = &call->windows;
	const char *op = call->op;

	if (INVALID_ARG(op, x))
		return failed();
	windows->rank = known->kernel[2] ? 3 : call->is_2d || known->kernel[1] ? 2 : 1;
	TRY(WITH_ARG_NAMES("options", read_list(op, "kernel", windows->rank, known->kernel, 1,
						windows->window.kernel)));
	TRY(check_image(op, "x", &x->view->shape, windows->rank));
	TRY(read_windows(op, &options, windows));
	call->y = x->view->shape;
	TRY(WITH_ARG_NAMES("x options", count_windows(op, windows, known->ceil_mode, &call->y)));
	return check_padding(call, &options, &x->view->shape);
}

/* Submits a pooling pass that has one input. A NULL input fails. */
static lt_tensor *pool(const char *op, enum pool_pass pass, const struct windows *windows,
		       const lt_tensor *input, const lt_shape *shape)
{
	if (!input)
		return NULL;
	return submit_windows(new_image(device_of(input), shape, windows->rank,
					pass == POOL_ARGMAX ? LT_I64 : input->view->dtype),
			      (struct command){ COMMAND_POOL, op, 1, .in = { input->view },
						.pool = { pass, windows->window } },
			      windows->rank);
}

/*
 * An image with this few channels, and those first, is taken as a batch of single planes. That
 * saves copying it to have its channels last, where they would not fill a vector.
 */
#define MAX_PLANAR_CHANNELS 4

static lt_tensor *as_planes(const char *op, const lt_tensor *image)
{
	lt_shape shape = image->view->shape;

	shape.dims[0] *= shape.dims[1];
	shape.dims[1] = 1;
	return reshape(op, image, &shape);
}

static lt_tensor *route_gradient(const char *op, const struct windows *windows,
				 const lt_tensor *grad, const lt_tensor *x)
{
	const lt_shape *shape;

	if (!grad || !x)
		return NULL;
	shape = &x->view->shape;
	if (shape->ndim == windows->rank + 2 && shape->dims[1] > 1 &&
	    shape->dims[1] <= MAX_PLANAR_CHANNELS && view_is_contiguous(x->view))
		return reshape(op,
			       route_gradient(op, windows, as_planes(op, grad), as_planes(op, x)),
			       shape);
	return submit_windows(new_image(device_of(x), shape, windows->rank, x->view->dtype),
			      (struct command){ COMMAND_POOL, op, 2, .in = { grad->view, x->view },
						.pool = { POOL_MAX_GRAD, windows->window } },
			      windows->rank);
}

static lt_tensor *max_pool_grad(const char *op, const struct windows *windows,
				const lt_tensor *grad, const lt_tensor *x)
{
	const lt_tensor *operands[] = { grad, x };
	lt_tensor *result;
	struct device *device;
	lt_scope scope;
	lt_dtype dtype;

	if (WITH_ARG_NAMES("grad x", common_dtype(op, operands, 2, &dtype)))
		return NULL;
	if (!is_float(dtype))
		return fail_null_on("grad x", LT_ERR_DTYPE, op, "not defined for %s",
				    dtypes[dtype].name);
	device = common_device(op, operands, 2);
	scope = op_scope_open(op);
	grad = as_operand(op, grad, dtype, device);
	x = as_operand(op, x, dtype, device);
	result = route_gradient(op, windows, grad, x);
	return lt_scope_return(scope, RECORD(result, op, NULL, INPUTS(grad, x)));
}

static void max_pool_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad =
		max_pool_grad("max_pool_grad", node->arguments, grad, saved_tensor(node, 0));
}

static const struct gradient_rule max_pool_rule = { max_pool_backward };

static lt_tensor *max_pool_pass(const struct call *call, enum pool_pass pass, const lt_tensor *x)
{
	const char *op = call->op;
	lt_scope scope = op_scope_open(op);
	lt_tensor *image = as_operand(op, x, x->view->dtype, device_of(x));

	return lt_scope_return(scope, RECORD(pool(op, pass, &call->windows, image, &call->y), op,
					     &max_pool_rule, INPUTS(image), SAVE({ image }),
					     ARGUMENTS(&call->windows)));
}

static lt_status check_max_pool(struct call *call, const lt_tensor *x)
{
	TRY(infer(call, x));
	if (call->options.divisor)
		return fail(LT_ERR_ARGUMENT, call->op, "`divisor` is only for `lt_avg_pool_nd()`");
	if (x->view->dtype == LT_BOOL)
		return fail_on("x", LT_ERR_DTYPE, call->op, "not defined for bool");
	return LT_OK;
}

/* `status` is that of reading the options. */
static lt_tensor *max_pool(struct call *call, lt_status status, const lt_tensor *x,
			   lt_tensor **indices)
{
	lt_tensor *result =
		status || check_max_pool(call, x) ? NULL : max_pool_pass(call, POOL_MAX, x);

	if (!indices)
		return result;
	*indices = result ? max_pool_pass(call, POOL_ARGMAX, x) : NULL;
	return unless_failed(result, *indices ? LT_OK : failed());
}

lt_tensor *lt_max_pool2d(const lt_tensor *x, const lt_max_pool_options *options)
{
	struct call call = { "max_pool2d" };

	return max_pool(&call, read_2d_options(&call, options), x, NULL);
}

lt_tensor *lt_max_pool2d_with_indices(const lt_tensor *x, const lt_max_pool_options *options,
				      lt_tensor **indices)
{
	struct call call = { "max_pool2d_with_indices" };

	return max_pool(&call, read_2d_options(&call, options), x, indices);
}

lt_tensor *lt_max_pool_nd(const lt_tensor *x, const lt_pool_nd_options *options)
{
	struct call call = { "max_pool_nd" };

	return max_pool(&call, READ_OPTIONS(call.op, &call.options, options), x, NULL);
}

lt_tensor *lt_max_pool_nd_with_indices(const lt_tensor *x, const lt_pool_nd_options *options,
				       lt_tensor **indices)
{
	struct call call = { "max_pool_nd_with_indices" };

	return max_pool(&call, READ_OPTIONS(call.op, &call.options, options), x, indices);
}

lt_tensor *lt_max_pool2d_grad(const lt_tensor *grad, const lt_tensor *x,
			      const lt_max_pool_options *options)
{
	struct call call = { "max_pool2d_grad" };

	if (INVALID_ARG(call.op, grad) || read_2d_options(&call, options) || infer(&call, x) ||
	    WITH_ARG_NAMES("x", check_grad_shape(call.op, grad, &call.y)))
		return NULL;
	return max_pool_grad(call.op, &call.windows, grad, x);
}

/* Counts the taps of the window at `start` that lie before `position`. */
static struct reg taps_before(const struct window *window, int side, struct reg start,
			      int64_t position)
{
	struct map *map = start.map;
	struct reg distance = SUB(MAXIMUM(start, map_u64(map, position)), start);

	if (window->dilation[side] > 1)
		distance = FLOOR_DIVIDE(ADD(distance, map_u64(map, window->dilation[side] - 1)),
					map_u64(map, window->dilation[side]));
	return MINIMUM(distance, map_u64(map, window->kernel[side]));
}

/*
 * Returns how many of each window's taps along one side lie from `low` to `high` - 1. Both count
 * from the start of the padding. The result broadcasts along the later sides.
 */
static lt_tensor *taps_between(const struct call *call, struct device *device, int side,
			       int64_t low, int64_t high, lt_dtype dtype)
{
	const struct window *window = &call->windows.window;
	lt_shape shape = LT_SHAPE(call->y.dims[axis_of_side(&call->y, side)], 1, 1);
	struct reg start;
	struct map map;

	shape.ndim -= side;
	map_start(&map, call->op);
	start = MUL(map_position(&map), map_u64(&map, window->stride[side]));
	return map_into(
		new_result(device, &shape, dtype, NULL),
		SUB(taps_before(window, side, start, high), taps_before(window, side, start, low)));
}

/* Returns what each window's sum is divided by. It leaves its temporaries in the scope. */
static lt_tensor *divisors(const struct call *call, const lt_tensor *image)
{
	const struct windows *windows = &call->windows;
	const int64_t *kernel = windows->window.kernel, *before = windows->window.padding;
	const lt_shape *x = &image->view->shape;
	bool excludes = call->options.exclude_padding, varies = call->options.ceil_mode;
	lt_tensor *product = NULL;

	if (call->options.divisor)
		return lt_int(call->options.divisor);
	for (int side = 0; side < WINDOW_AXES; side++)
		varies |= excludes && (before[side] || windows->padding_after[side]);
	if (!varies)
		return lt_float((double)kernel[0] * (double)kernel[1] * (double)kernel[2]);
	for (int first = WINDOW_AXES - windows->rank, side = first; side < WINDOW_AXES; side++) {
		int64_t end = before[side] + x->dims[axis_of_side(x, side)];
		lt_tensor *taps = taps_between(
			call, device_of(image), side, excludes ? before[side] : 0,
			excludes ? end : end + windows->padding_after[side], image->view->dtype);

		product = side == first ? taps : lt_mul(product, taps);
	}
	return product;
}

static void sum_pool_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad =
		pool("backward", POOL_SUM_GRAD, node->arguments, grad, input_shape(node, 0));
}

static const struct gradient_rule sum_pool_rule = { sum_pool_backward };

static lt_tensor *avg_pool(struct call *call, const lt_tensor *x)
{
	const char *op = call->op;
	lt_tensor *image, *sums;
	lt_scope scope;
	lt_dtype dtype;

	if (infer(call, x))
		return NULL;
	dtype = float_dtype(x->view->dtype);
	scope = op_scope_open(op);
	image = as_operand(op, x, compute_dtype(dtype), device_of(x));
	sums = RECORD(pool(op, POOL_SUM, &call->windows, image, &call->y), op, &sum_pool_rule,
		      INPUTS(image), ARGUMENTS(&call->windows));
	return lt_scope_return(scope,
			       sums ? lt_cast(lt_div(sums, divisors(call, image)), dtype) : NULL);
}

lt_tensor *lt_avg_pool2d(const lt_tensor *x, const lt_avg_pool_options *options)
{
	struct call call = { "avg_pool2d", .is_2d = true };
	lt_avg_pool_options known = { 0 };

	if (READ_OPTIONS(call.op, &known, options))
		return NULL;
	call.options = (lt_pool_nd_options){ .kernel = FROM_PAIR(known.kernel),
					     .stride = FROM_PAIR(known.stride),
					     .padding_before = FROM_PAIR(known.padding),
					     .padding_after = FROM_PAIR(known.padding),
					     .divisor = known.divisor,
					     .ceil_mode = known.ceil_mode,
					     .exclude_padding = known.exclude_padding };
	return avg_pool(&call, x);
}

lt_tensor *lt_avg_pool_nd(const lt_tensor *x, const lt_pool_nd_options *options)
{
	struct call call = { "avg_pool_nd" };

	return READ_OPTIONS(call.op, &call.options, options) ? NULL : avg_pool(&call, x);
}
