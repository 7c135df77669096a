/* SPDX-License-Identifier: MIT */
/* Clipping the leaves' gradients. */
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/optim.h>
#include <math.h>

#include "lower/map.h"
#include "ops/shape/view.h"

/* PyTorch adds this to the norm that it divides by. */
#define NORM_EPSILON 1e-6

static lt_status check_clip(const char *op, lt_tensor *const *parameters, size_t count,
			    const char *name, double limit)
{
	if (CHECK_LENGTH(op, count) || (count && INVALID_ARG(op, parameters)))
		return failed();
	for (size_t i = 0; i < count; i++)
		if (invalid_arg(op, "parameters", parameters[i]))
			return failed();
	return limit >= 0 ? LT_OK :
			    fail(LT_ERR_ARGUMENT, op, "`%s` is %g, not at least 0", name, limit);
}

/* Returns the sum of the magnitudes to the power `order`, or for INFINITY their maximum, as 0-d. */
static lt_tensor *fold_magnitudes(const char *op, const lt_tensor *grad, double order)
{
	const struct view *view = grad->view;
	lt_dtype dtype = compute_dtype(view->dtype);
	struct reg term;
	struct map map;

	map_start(&map, op);
	term = map_load(&map, view, dtype);
	term = order == 2 ? SQUARE(term) : ABS(term);
	if (order != 1 && order != 2 && order < INFINITY)
		term = POW(term, map_real(&map, order, dtype));
	return reshape(op,
		       map_fold(device_of(grad), order < INFINITY ? FOLD_SUM : FOLD_MAX, term,
				&view->shape, (1u << view->shape.ndim) - 1),
		       &LT_SHAPE_0D);
}

static lt_tensor *beside(const lt_tensor *x, const lt_tensor *other)
{
	return !x || devices_mix(device_of(x), device_of(other)) ?
		       (lt_tensor *)x :
		       lt_to_device(x, device_of(other)->name);
}

static lt_tensor *total_norm(const char *op, lt_tensor *const *parameters, size_t count,
			     double order)
{
	lt_tensor *total = LT_NONE;

	for (size_t i = 0; total && i < count; i++) {
		lt_tensor *part;

		if (!lt_has_grad(parameters[i]) || !view_numel(parameters[i]->view))
			continue;
		part = lt_grad(parameters[i]);
		part = part ? fold_magnitudes(op, part, order) : NULL;
		total = total == LT_NONE ? part :
					   (order < INFINITY ? lt_add : lt_maximum)(
						   total, beside(part, total));
	}
	if (total == LT_NONE)
		return lt_zeros(LT_SHAPE_0D, LT_F32, NULL);
	if (order == 1 || order == INFINITY)
		return total;
	return order == 2 ? lt_sqrt(total) : lt_pow(total, lt_float(1 / order));
}

lt_tensor *lt_clip_grad_norm(lt_tensor *const *parameters, size_t count, double max_norm,
			     double order)
{
	const char *op = "clip_grad_norm";
	lt_tensor *norm, *factor;
	lt_scope scope;

	if (check_clip(op, parameters, count, "max_norm", max_norm))
		return NULL;
	if (!(order > 0))
		return fail_null(LT_ERR_ARGUMENT, op, "`order` is %g, not above 0", order);
	scope = op_scope_open(op);
	norm = total_norm(op, parameters, count, order);
	factor = lt_clamp_max(lt_div(lt_float(max_norm), lt_add(norm, lt_float(NORM_EPSILON))),
			      lt_int(1));
	for (size_t i = 0; factor && i < count; i++)
		if (lt_has_grad(parameters[i]) &&
		    lt_mul_(lt_grad(parameters[i]), beside(factor, parameters[i])))
			factor = NULL;
	return lt_scope_return(scope, factor ? norm : NULL);
}

lt_status lt_clip_grad_value(lt_tensor *const *parameters, size_t count, double limit)
{
	const char *op = "clip_grad_value";
	lt_status status = LT_OK;
	lt_scope scope;

	TRY(check_clip(op, parameters, count, "limit", limit));
	scope = op_scope_open(op);
	for (size_t i = 0; !status && i < count; i++)
		if (lt_has_grad(parameters[i]))
			status = lt_clamp_(lt_grad(parameters[i]), lt_float(-limit),
					   lt_float(limit));
	lt_scope_close(scope);
	return status;
}
