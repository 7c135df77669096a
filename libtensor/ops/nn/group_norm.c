/* SPDX-License-Identifier: MIT */
/* Group normalization, as a layer norm of each group. */
#include <inttypes.h>
#include <libtensor/convert.h>
#include <libtensor/elementwise.h>
#include <libtensor/norm.h>
#include <libtensor/view.h>

#include "core/error.h"
#include "core/tensor.h"
#include "ops/shape/view.h"

static lt_status check_parameter(const char *op, const char *name, const lt_tensor *parameter,
				 int64_t channels)
{
	if (invalid_optional(op, name, parameter))
		return failed();
	if (parameter != LT_NONE && !shape_equal(&parameter->view->shape, &LT_SHAPE(channels)))
		return fail(LT_ERR_SHAPE, op, "`%s` is %s, and `x` has %" PRId64 " channels", name,
			    SHAPE_TEXT(&parameter->view->shape), channels);
	return LT_OK;
}

static lt_status check_groups(const char *op, const lt_tensor *x, int64_t groups, double epsilon)
{
	if (INVALID_ARG(op, x))
		return failed();
	if (x->view->shape.ndim < 2)
		return fail(LT_ERR_SHAPE, op, "`x` %s is not [batch, channels, ...]",
			    SHAPE_TEXT(&x->view->shape));
	if (!is_float(x->view->dtype))
		return fail(LT_ERR_DTYPE, op, "`x` is %s, not a float",
			    dtypes[x->view->dtype].name);
	if (groups < 1 || x->view->shape.dims[1] % groups)
		return fail(LT_ERR_SHAPE, op,
			    "`groups` is %" PRId64 ", which does not divide the channels of `x` %s",
			    groups, SHAPE_TEXT(&x->view->shape));
	if (!(epsilon >= 0))
		return fail(LT_ERR_ARGUMENT, op, "`epsilon` is %g, and must not be negative",
			    epsilon);
	return LT_OK;
}

lt_tensor *lt_group_norm(const lt_tensor *x, int64_t groups, const lt_tensor *weight,
			 const lt_tensor *bias, double epsilon)
{
	const char *op = "group_norm";
	lt_shape shape, pixels, by_channel;
	int64_t size;
	lt_scope scope;
	lt_tensor *y;

	if (check_groups(op, x, groups, epsilon))
		return NULL;
	shape = x->view->shape;
	if (check_parameter(op, "weight", weight, shape.dims[1]) ||
	    check_parameter(op, "bias", bias, shape.dims[1]))
		return NULL;
	pixels = shape_without(&shape, 3);
	size = shape.dims[1] / groups * shape_numel(&pixels);
	by_channel = (lt_shape){ shape.ndim - 1, { shape.dims[1] } };
	for (int i = 1; i < by_channel.ndim; i++)
		by_channel.dims[i] = 1;
	scope = op_scope_open(op);
	y = lt_reshape(lt_cast(x, compute_dtype(x->view->dtype)),
		       LT_SHAPE(shape.dims[0], groups, size));
	y = lt_reshape(lt_layer_norm(y, LT_SHAPE(size), LT_NONE, LT_NONE, epsilon), shape);
	if (weight != LT_NONE)
		y = lt_mul(y, lt_reshape(weight, by_channel));
	if (bias != LT_NONE)
		y = lt_add(y, lt_reshape(bias, by_channel));
	return lt_scope_return(scope, lt_cast(y, x->view->dtype));
}
