/* SPDX-License-Identifier: MIT */
/* Interpolating along an axis, as a weighted sum of lookups. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/index.h>
#include <libtensor/query.h>
#include <libtensor/reduce.h>
#include <libtensor/resample.h>
#include <libtensor/view.h>
#include <math.h>

#include "core/error.h"
#include "core/options.h"
#include "core/tensor.h"

#define MAX_WIDTH 65536

/* Keys's kernel is a cubic up to a distance of 1, another up to 2, and 0 from there on. */
static lt_tensor *cubic_weights(const lt_tensor *distance, double slope)
{
	lt_tensor *d = lt_minimum(distance, lt_int(2)), *from_one = lt_sub(d, lt_int(1));
	lt_tensor *near = lt_sub(lt_mul(d, lt_float(slope + 2)), lt_float(slope + 3));
	lt_tensor *far = lt_mul(lt_mul(from_one, lt_square(lt_sub(d, lt_int(2)))), lt_float(slope));

	return lt_where(lt_le(d, lt_int(1)), lt_add(lt_mul(near, lt_square(d)), lt_int(1)), far);
}

/* Gives the weights [taps, positions] of the elements at `places`. */
static lt_tensor *weigh(const lt_tensor *places, const lt_tensor *positions, int64_t extent,
			const lt_resample_options *options)
{
	lt_tensor *distance = lt_div(lt_abs(lt_sub(places, positions)), lt_float(options->width));
	lt_tensor *weights = options->cubic ? cubic_weights(distance, options->slope) :
					      lt_relu(lt_sub(lt_int(1), distance));

	if (options->exclude_outside)
		weights = lt_mul(weights, lt_logical_and(lt_ge(places, lt_int(0)),
							 lt_lt(places, lt_int(extent))));
	if (options->exclude_outside || options->width != 1)
		weights = lt_div(weights, lt_sum(weights, LT_AXES(0), true));
	return weights;
}

static lt_tensor *resample(const lt_tensor *x, int axis, const lt_tensor *positions,
			   const lt_resample_options *options)
{
	int64_t reach = (int64_t)ceil(options->width * (options->cubic ? 2 : 1)),
		extent = lt_dim(x, axis);
	lt_dtype dtype = is_float(x->view->dtype) ? x->view->dtype : LT_F32;
	lt_shape along_axis = { lt_ndim(x) - axis, { lt_numel(positions) } };
	lt_tensor *places, *weights, *sum = NULL;

	for (int i = 1; i < along_axis.ndim; i++)
		along_axis.dims[i] = 1;
	places = lt_arange(lt_int(1 - reach), lt_int(1 + reach), lt_int(1),
			   compute_dtype(positions->view->dtype),
			   LT_PLACE(.device = lt_device_of(positions)));
	places = lt_add(lt_unsqueeze(places, LT_AXES(1)), lt_floor(positions));
	weights = lt_cast(weigh(places, positions, extent, options), compute_dtype(dtype));
	places = lt_clamp(lt_cast(places, LT_I64), lt_int(0), lt_int(extent - 1));
	for (int64_t tap = 0; tap < 2 * reach && (sum || !tap); tap++) {
		lt_scope scope = op_scope_open("resample");
		lt_tensor *term = lt_mul(lt_take(x, axis, lt_select(places, 0, tap)),
					 lt_reshape(lt_select(weights, 0, tap), along_axis));

		term = lt_scope_return(scope, tap ? lt_add(sum, term) : term);
		lt_release(sum);
		sum = term;
	}
	return lt_cast(sum, dtype);
}

lt_tensor *lt_resample(const lt_tensor *x, int axis, const lt_tensor *positions,
		       const lt_resample_options *options)
{
	const char *op = "resample";
	lt_resample_options known = { 0 };
	lt_scope scope;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, positions) || READ_OPTIONS(op, &known, options) ||
	    WITH_ARG_NAMES("axis", resolve_axis(op, x->view->shape.ndim, &axis)))
		return NULL;
	if (positions->view->shape.ndim != 1 || !is_float(positions->view->dtype))
		return fail_null(
			LT_ERR_ARGUMENT, op, "`positions` is %s %s, not a vector of floats",
			dtypes[positions->view->dtype].name, SHAPE_TEXT(&positions->view->shape));
	if (!x->view->shape.dims[axis] && view_numel(positions->view))
		return fail_null(LT_ERR_SHAPE, op, "`x` %s has no elements along `axis`",
				 SHAPE_TEXT(&x->view->shape));
	known.width = known.width ?: 1;
	if (!(known.width >= 1 && known.width <= MAX_WIDTH))
		return fail_null(LT_ERR_ARGUMENT, op, "`width` is %g, not from 1 to %d",
				 known.width, MAX_WIDTH);
	if (!isfinite(known.slope) || (known.slope && !known.has_slope))
		return fail_null(LT_ERR_ARGUMENT, op,
				 "`slope` must be finite, and needs `has_slope`");
	known.slope = known.has_slope ? known.slope : -0.75;
	scope = op_scope_open(op);
	return lt_scope_return(scope, resample(x, axis, positions, &known));
}
