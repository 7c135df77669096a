/* SPDX-License-Identifier: MIT */
/* The same values in another dtype, layout or place. */
#include "ops/data/convert.h"

#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <string.h>

#include "core/scope_stack.h"
#include "core/util.h"
#include "lower/copy.h"
#include "ops/elementwise/promotion.h"
#include "placement/place.h"
#include "stream/open.h"
#include "tape/record.h"

static void identity_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad = (lt_tensor *)grad;
}

static bool identity_view(const struct node *node, struct view *view)
{
	const struct variable *input = node->inputs[0].variable, *result = &node->results[0];

	return shape_equal(&input->shape, &result->shape) && input->device == result->device &&
	       compute_dtype(input->dtype) == compute_dtype(result->dtype);
}

static const struct gradient_rule identity_rule = { identity_backward, .only_moves = true,
						    .take_view = identity_view };

lt_tensor *record_identity(const char *op, lt_tensor *result, const lt_tensor *x)
{
	return RECORD(result, op, &identity_rule, INPUTS(x));
}

static lt_tensor *same_view(const char *op, const lt_tensor *x)
{
	return record_identity(op, tensor_new(x->view), x);
}

static lt_tensor *recorded_copy(const char *op, lt_tensor *result, const lt_tensor *x)
{
	return record_identity(op, copy_into(op, result, x->view), x);
}

static lt_tensor *convert(const char *op, const lt_tensor *x, lt_dtype dtype, struct device *device)
{
	int order[LT_MAX_RANK];

	if (device && x->view->dtype == dtype && x->view->storage->device == device)
		return same_view(op, x);
	if (!device || device == x->view->storage->device)
		return recorded_copy(op, new_result_like(device, x->view, dtype), x);
	view_axis_order(x->view, order);
	return recorded_copy(op,
			     new_exactly_on(device, &x->view->shape, dtype,
					    view_is_contiguous(x->view) ? NULL : order),
			     x);
}

lt_tensor *as_operand(const char *op, const lt_tensor *x, lt_dtype dtype, struct device *device)
{
	if (!x || !device || check_weak_range(op, x->view, dtype))
		return NULL;
	return convert(op, x, dtype,
		       !view_is_weak(x->view) && devices_mix(device_of(x), device) ? device_of(x) :
										     device);
}

lt_tensor *lt_cast(const lt_tensor *x, lt_dtype dtype)
{
	if (INVALID_ARG("cast", x) || check_dtype("cast", dtype))
		return NULL;
	return convert("cast", x, dtype, device_of(x));
}

/* Moves a quantized tensor's parts. With `clones`, its values are copied even if they stay. */
static lt_tensor *move_quantized(const char *op, const lt_tensor *x, struct device *device,
				 bool clones)
{
	struct quantization parts = *quantization_of(x);
	lt_scope scope = op_scope_open(op);

	if (parts.scale) {
		parts.scale = convert(op, parts.scale, LT_F32, device);
		parts.zero_point =
			convert(op, parts.zero_point, parts.zero_point->view->dtype, device);
		if (!parts.scale || !parts.zero_point)
			return lt_scope_return(scope, NULL);
	}
	parts.values =
		clones ? lt_clone(parts.values) : convert(op, parts.values, x->view->dtype, device);
	return lt_scope_return(scope, quantized_new(&x->view->shape, &parts));
}

lt_tensor *lt_to_device(const lt_tensor *x, const char *device)
{
	const char *op = "to_device";

	if (INVALID_HANDLE(op, x))
		return NULL;
	return x->quantized ? move_quantized(op, x, device_named(op, device), false) :
			      convert(op, x, x->view->dtype, device_named(op, device));
}

lt_tensor *lt_to(const lt_tensor *x, lt_dtype dtype, const lt_placement *place)
{
	const char *op = "to";
	struct place where;

	if (INVALID_HANDLE(op, x) || check_dtype(op, dtype) ||
	    read_placement(op, place, NULL, &where))
		return NULL;
	if (x->quantized && dtype == x->view->dtype && !where.pinned_for)
		return move_quantized(op, x, where.device, false);
	if (INVALID_ARG(op, x))
		return NULL;
	if (where.pinned_for && (!is_pinned_for(x->view->storage, where.pinned_for) ||
				 x->view->dtype != dtype || device_of(x) != where.device))
		return recorded_copy(op, new_in_place(op, &where, &x->view->shape, dtype), x);
	return convert(op, x, dtype, where.device);
}

lt_tensor *lt_clone(const lt_tensor *x)
{
	if (INVALID_HANDLE("clone", x))
		return NULL;
	if (x->quantized)
		return move_quantized("clone", x, device_of(x), true);
	return recorded_copy("clone",
			     new_result(device_of(x), &x->view->shape, x->view->dtype, NULL), x);
}

lt_tensor *lt_contiguous(const lt_tensor *x)
{
	if (INVALID_ARG("contiguous", x))
		return NULL;
	return view_is_contiguous(x->view) ? same_view("contiguous", x) : lt_clone(x);
}

lt_status overwrite(const char *op, lt_tensor *target, const lt_tensor *source)
{
	lt_tensor *future;
	lt_status status;

	if (!tape_follows((const lt_tensor *[]){ target, source }, 2))
		return copy_view(op, target->view, source->view);
	/*
	 * Everything else that can fail is done before the write, so that an error leaves the
	 * target unchanged.
	 */
	TRY(check_recorded_write(op, target));
	future = record_identity(op, tensor_new(target->view), source);
	status = future ? copy_view(op, target->view, source->view) : failed();
	if (!status)
		record_write(target, future);
	lt_release(future);
	return status;
}

lt_status lt_copy_(lt_tensor *x, const lt_tensor *source)
{
	const char *op = "copy_";

	if (INVALID_ARG(op, x) || INVALID_ARG(op, source) || check_writable(op, x->view) ||
	    WITH_ARG_NAMES("source x",
			   check_broadcasts_to(op, &source->view->shape, &x->view->shape)) ||
	    WITH_ARG_NAMES("source x", check_weak_range(op, source->view, x->view->dtype)))
		return failed();
	return overwrite(op, x, source);
}

/* A product within any other op, such as a solver or attention, keeps its precision. */
static bool follows_autocast(const char *op)
{
	static const char *const made_of_products[] = { "einsum", "tensordot", "lstm_cell",
							"gru_cell" };
	const char *called = outermost_op() ?: op;

	for (size_t i = 0; i < ARRAY_SIZE(made_of_products); i++)
		if (!strcmp(called, made_of_products[i]))
			return true;
	return !strcmp(called, op);
}

lt_status autocast_operands(const char *op, const lt_tensor **operands, int count)
{
	lt_dtype dtype = lt_autocast_dtype();

	if (dtype == LT_NO_DTYPE || !follows_autocast(op))
		return LT_OK;
	for (int i = 0; i < count; i++) {
		const lt_tensor *x = operands[i];

		if (x == LT_NONE || x->quantized || view_is_weak(x->view) ||
		    x->view->dtype == dtype || compute_dtype(x->view->dtype) != LT_F32)
			continue;
		operands[i] = as_operand(op, x, dtype, device_of(x));
		if (!operands[i])
			return failed();
	}
	return LT_OK;
}
