/* SPDX-License-Identifier: MIT */
/* Regions of a tensor: evenly spaced positions along each axis. */
#include "ops/shape/slice.h"

#include <inttypes.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/view.h>

#include "core/util.h"
#include "lower/copy.h"
#include "lower/map.h"
#include "ops/shape/view.h"
#include "tape/record.h"

/* Clamps a slice's bound as Python does: to 0..extent, or to -1..extent - 1 for a negative step. */
static int64_t clamp_position(int64_t position, int64_t extent, bool backwards)
{
	return min64(max64(position < 0 ? position + extent : position, -backwards),
		     extent - backwards);
}

lt_status region_slice(const char *op, struct region *region, int axis, int64_t start, int64_t end,
		       int64_t step)
{
	int64_t extent = region->shape.dims[axis], distance, count = 0;

	if (!step)
		return fail(LT_ERR_ARGUMENT, op, "`step` is 0, and must be above or below that");
	start = clamp_position(start, extent, step < 0);
	distance = clamp_position(end, extent, step < 0) - start;
	if (distance && (distance < 0) == (step < 0))
		count = distance / step + (distance % step != 0);
	region_narrow(region, axis, start, count, step);
	return LT_OK;
}

lt_status region_select(const char *op, struct region *region, int axis, int64_t position)
{
	int64_t extent = region->shape.dims[axis];

	if (position < -extent || position >= extent)
		return fail_index(&(struct command){ .op = op, .index.axis = axis }, position,
				  extent);
	region_narrow(region, axis, position < 0 ? position + extent : position, 1, 1);
	return LT_OK;
}

static void crop_backward(struct node *node, const lt_tensor *grad)
{
	lt_tensor *whole =
		new_result(device_of(grad), input_shape(node, 0), grad->view->dtype, NULL);

	if (!shape_equal(input_shape(node, 0), &grad->view->shape))
		whole = zero_filled("backward", whole);
	if (!write_region("backward", whole, node->arguments, grad, false))
		node->inputs[0].grad = whole;
}

static bool crop_view(const struct node *node, struct view *view)
{
	*view = view_of_region(view, node->arguments);
	return true;
}

static lt_status add_crop_gradient(const struct node *node, const lt_tensor *grad, lt_tensor *sum)
{
	return write_region("backward", sum, node->arguments, grad, true);
}

static const struct gradient_rule crop_rule = { crop_backward, .only_moves = true,
						.take_view = crop_view,
						.add_gradient = add_crop_gradient };

lt_tensor *crop(const char *op, const lt_tensor *x, const struct region *region)
{
	struct view view;

	if (!x)
		return NULL;
	view = view_of_region(x->view, region);
	return RECORD(tensor_new(&view), op, &crop_rule, INPUTS(x), ARGUMENTS(region));
}

lt_tensor *narrow(const char *op, const lt_tensor *x, int axis, int64_t start, int64_t count,
		  int64_t step)
{
	struct region region;

	if (!x)
		return NULL;
	region_start(&region, &x->view->shape);
	region_narrow(&region, axis, start, count, step);
	return crop(op, x, &region);
}

static lt_status add_view(const char *op, const struct view *target, const struct view *term)
{
	lt_dtype dtype = compute_dtype(target->dtype);
	struct map map;

	map_start(&map, op);
	return map_store(ADD(map_load(&map, target, dtype), map_load(&map, term, dtype)), target);
}

/* The inputs of a write to a region. */
enum { PART, WHOLE };

static void add_to_region_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[PART].grad = crop("backward", grad, node->arguments);
	node->inputs[WHOLE].grad = (lt_tensor *)grad;
}

/*
 * The part's gradient is a copy. The whole's gradient can then have its region cleared in place, so
 * a run of writes shares one tensor.
 */
static void put_in_region_backward(struct node *node, const lt_tensor *grad)
{
	const struct region *region = node->arguments;
	lt_tensor *rest;

	if (wants_gradient(node, PART)) {
		lt_tensor *part = crop("backward", grad, region);

		node->inputs[PART].grad = lt_clone(part);
		lt_release(part);
	}
	if (!wants_gradient(node, WHOLE))
		return;
	rest = is_private(grad) ? (lt_tensor *)grad : lt_clone(grad);
	if (!write_region("backward", rest, region, lt_expand(lt_int(0), region->shape), false))
		node->inputs[WHOLE].grad = rest;
}

static const struct gradient_rule add_to_region_rule = { add_to_region_backward,
							 .only_moves = true };
static const struct gradient_rule put_in_region_rule = { put_in_region_backward,
							 .only_moves = true };

lt_status write_region(const char *op, lt_tensor *x, const struct region *region,
		       const lt_tensor *value, bool accumulate)
{
	lt_tensor *future = NULL;
	struct view part;
	lt_status status;

	if (!x || !value)
		return failed();
	/*
	 * Everything else that can fail is done before the write, so that an error leaves `x`
	 * unchanged.
	 */
	if (tape_follows((const lt_tensor *[]){ x, value }, 2)) {
		TRY(check_recorded_write(op, x));
		future = RECORD(tensor_new(x->view), op,
				accumulate ? &add_to_region_rule : &put_in_region_rule,
				INPUTS(value, x), ARGUMENTS(region));
		if (!future)
			return failed();
	}
	part = view_of_region(x->view, region);
	status = accumulate ? add_view(op, &part, value->view) : copy_view(op, &part, value->view);
	if (future && !status)
		record_write(x, future);
	lt_release(future);
	return status;
}

lt_status check_listed(const char *op, const lt_axes *axes)
{
	if (axes->count < 0 || axes->count > LT_MAX_RANK)
		return fail_on("axes", LT_ERR_ARGUMENT, op, "`axes` must list from 0 to %d axes",
			       LT_MAX_RANK);
	return LT_OK;
}

static lt_tensor *slice_axes(const char *op, const lt_tensor *x, const lt_axes *axes,
			     const int64_t *starts, const int64_t *ends, const int64_t *steps)
{
	struct region region;
	axis_set set;

	if (INVALID_ARG(op, x) || check_listed(op, axes) ||
	    resolve_axes(op, x->view->shape.ndim, axes, &set) ||
	    (axes->count && (INVALID_ARG(op, starts) || INVALID_ARG(op, ends))))
		return NULL;
	region_start(&region, &x->view->shape);
	for (int i = 0; i < axes->count; i++)
		if (region_slice(op, &region, listed_axis(axes, i, region.shape.ndim), starts[i],
				 ends[i], steps ? steps[i] : 1))
			return NULL;
	return crop(op, x, &region);
}

lt_tensor *lt_slice(const lt_tensor *x, int axis, int64_t start, int64_t end, int64_t step)
{
	if (INVALID_ARG("slice", x) || resolve_axis("slice", x->view->shape.ndim, &axis))
		return NULL;
	return slice_axes("slice", x, &LT_AXES(axis), &start, &end, &step);
}

lt_tensor *lt_slice_axes(const lt_tensor *x, lt_axes axes, const int64_t *starts,
			 const int64_t *ends, const int64_t *steps)
{
	return slice_axes("slice_axes", x, &axes, starts, ends, steps);
}

lt_tensor *lt_select(const lt_tensor *x, int axis, int64_t position)
{
	const char *op = "select";
	lt_tensor *slice, *result;
	struct region region;
	lt_shape shape;

	if (INVALID_ARG(op, x) || resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	region_start(&region, &x->view->shape);
	if (WITH_ARG_NAMES("position", region_select(op, &region, axis, position)))
		return NULL;
	shape = shape_without(&x->view->shape, 1u << axis);
	slice = crop(op, x, &region);
	result = reshape(op, slice, &shape);
	lt_release(slice);
	return result;
}

lt_tensor *lt_flip(const lt_tensor *x, lt_axes axes)
{
	const char *op = "flip";
	struct region region;
	axis_set set;

	if (INVALID_ARG(op, x) || resolve_axes(op, x->view->shape.ndim, &axes, &set))
		return NULL;
	region_start(&region, &x->view->shape);
	for (int axis = 0; axis < region.shape.ndim; axis++)
		if (set >> axis & 1)
			region_slice(op, &region, axis, -1, INT64_MIN, -1);
	return crop(op, x, &region);
}

/* The parts are consecutive along `axis`. Each lacks that axis if they are unstacked. */
struct cut {
	int axis;
	bool unstacks;
};

static struct view part_of(const struct view *whole, const struct cut *cut, int64_t start,
			   int64_t length)
{
	struct view part = *whole;

	view_narrow(&part, cut->axis, start, length, 1);
	if (cut->unstacks)
		view_remove_axis(&part, cut->axis);
	return part;
}

static lt_status write_part_gradients(const struct node *node, lt_tensor *sum, bool accumulate)
{
	const struct cut *cut = node->arguments;
	int64_t start = 0;

	for (int i = 0; i < node->result_count; i++) {
		int64_t length = cut->unstacks ? 1 : node->results[i].shape.dims[cut->axis];
		struct view part = part_of(sum->view, cut, start, length);

		if (result_grad(node, i))
			TRY((accumulate ? add_view : copy_view)("backward", &part,
								result_grad(node, i)->view));
		start += length;
	}
	return LT_OK;
}

static lt_status add_part_gradients(const struct node *node, const lt_tensor *first, lt_tensor *sum)
{
	return write_part_gradients(node, sum, true);
}

static void cut_backward(struct node *node, const lt_tensor *first)
{
	const struct variable *whole = node->inputs[0].variable;
	lt_dtype dtype = 0;
	lt_tensor *sum;

	/*
	 * A lone part's gradient keeps its dtype. Several may differ, so they meet in the widest.
	 */
	for (int i = 0; i < node->result_count; i++)
		if (result_grad(node, i))
			dtype = dtype ? compute_dtype(dtype) : result_grad(node, i)->view->dtype;
	sum = zero_filled("backward", new_result(whole->device, &whole->shape, dtype, NULL));
	/* A lone part's gradient is copied, as a slice's is, since adding would turn -0 into 0. */
	if (sum && !write_part_gradients(node, sum, node->reached_results > 1))
		node->inputs[0].grad = sum;
}

static const struct gradient_rule cut_rule = { cut_backward, .only_moves = true,
					       .add_gradient = add_part_gradients };

/* Part i has the length sizes[i]. Without `sizes`, each has the length `size`, or what is left. */
static lt_status cut_into(const char *op, const lt_tensor *x, struct cut cut, const int64_t *sizes,
			  int64_t size, lt_tensor **parts, size_t count)
{
	int64_t extent = x->view->shape.dims[cut.axis], start = 0;
	size_t made;

	if (count && INVALID_ARG(op, parts))
		return failed();
	for (made = 0; made < count; made++) {
		int64_t length = sizes ? sizes[made] : min64(size, extent - start);
		struct view part = part_of(x->view, &cut, start, length);

		parts[made] = tensor_new(&part);
		if (!parts[made])
			break;
		start += length;
	}
	if (made == count &&
	    !record_results(parts, (int)count,
			    &(struct step){ op, &cut_rule, INPUTS(x), ARGUMENTS(&cut) }))
		return LT_OK;
	while (made--) {
		lt_release(parts[made]);
		parts[made] = NULL;
	}
	return failed();
}

lt_status lt_split(const lt_tensor *x, int axis, const int64_t *sizes, lt_tensor **parts,
		   size_t count)
{
	const char *op = "split";
	int64_t left;

	if (INVALID_ARG(op, x) || resolve_axis(op, x->view->shape.ndim, &axis) ||
	    CHECK_LENGTH(op, count) || (count && INVALID_ARG(op, sizes)))
		return failed();
	left = x->view->shape.dims[axis];
	for (size_t i = 0; i < count && left >= 0; i++) {
		if (sizes[i] < 0)
			return fail_on("sizes", LT_ERR_SHAPE, op, "size %" PRId64 " is negative",
				       sizes[i]);
		left -= sizes[i];
	}
	if (left)
		return fail_on("sizes x", LT_ERR_SHAPE, op,
			       "the sizes do not add up to axis %d of %s", axis,
			       SHAPE_TEXT(&x->view->shape));
	return cut_into(op, x, (struct cut){ axis }, sizes, 0, parts, count);
}

lt_status lt_chunk(const lt_tensor *x, int axis, lt_tensor **parts, size_t *count)
{
	const char *op = "chunk";
	int64_t extent, size;
	size_t needed;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, count) ||
	    resolve_axis(op, x->view->shape.ndim, &axis))
		return failed();
	if (!*count)
		return fail(LT_ERR_ARGUMENT, op, "`count` is 0, and must be at least 1");
	TRY(check_length(op, "count", *count));
	extent = x->view->shape.dims[axis];
	size = ceil_div(extent, *count);
	needed = size ? (size_t)ceil_div(extent, size) : *count;
	TRY(cut_into(op, x, (struct cut){ axis }, NULL, size, parts, needed));
	*count = needed;
	return LT_OK;
}

lt_status lt_unstack(const lt_tensor *x, int axis, lt_tensor **parts, size_t count)
{
	const char *op = "unstack";

	if (INVALID_ARG(op, x) || resolve_axis(op, x->view->shape.ndim, &axis))
		return failed();
	if (count != (size_t)x->view->shape.dims[axis])
		return fail(LT_ERR_SHAPE, op, "`count` is %zu, not the extent of axis %d of `x` %s",
			    count, axis, SHAPE_TEXT(&x->view->shape));
	TRY(CHECK_LENGTH(op, count));
	return cut_into(op, x, (struct cut){ axis, true }, NULL, 1, parts, count);
}
