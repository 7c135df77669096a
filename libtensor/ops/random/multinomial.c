/* SPDX-License-Identifier: MIT */
/* Drawing positions by their weights. No value is read on the host, so a graph can hold it. */
#include <inttypes.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/random.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "lower/map.h"
#include "ops/index/index.h"

static const char op[] = "multinomial";

static lt_tensor *uniform(lt_generator *generator, const lt_tensor *weights, int64_t count)
{
	lt_shape shape = weights->view->shape;

	shape.dims[shape.ndim - 1] = count;
	return WITH_ARG_NAMES("count", lt_rand(generator, shape, weights->view->dtype,
					       LT_PLACE(.device = device_of(weights)->name)));
}

/*
 * Finds the first running sum that reaches a point in (0, total]. A weight of 0 adds nothing to the
 * sum before it, and so is never the first.
 */
static lt_tensor *with_replacement(lt_generator *generator, const lt_tensor *weights, int64_t count)
{
	lt_tensor *sums = lt_cumsum(weights, -1, false);
	lt_tensor *shares = lt_sub(lt_int(1), uniform(generator, weights, count));

	return lt_searchsorted(sums, lt_mul(shares, lt_max(sums, LT_AXES(-1), true)), false,
			       LT_NONE);
}

/* Each position waits for an exponential time, at the rate of its weight, and the first win. */
static lt_tensor *without_replacement(lt_generator *generator, const lt_tensor *weights,
				      int64_t count)
{
	const lt_shape *shape = &weights->view->shape;
	lt_tensor *times =
		lt_neg(lt_log1p(lt_neg(uniform(generator, weights, shape->dims[shape->ndim - 1]))));
	lt_tensor *speeds =
		lt_masked_fill(lt_div(weights, times), lt_eq(weights, lt_int(0)), lt_int(-1));
	lt_tensor *positions = NULL;

	return lt_topk(speeds, -1, count, true, &positions) ? positions : NULL;
}

/* Returns true for each row that has no distribution, or under `needed` weights above 0. */
static lt_tensor *find_bad_rows(const lt_tensor *weights, int64_t needed)
{
	lt_tensor *is_bad =
		lt_logical_or(lt_lt(weights, lt_int(0)), lt_logical_not(lt_isfinite(weights)));

	return lt_logical_or(lt_any(is_bad, LT_AXES(-1), true),
			     lt_lt(lt_count_nonzero(weights, LT_AXES(-1), true), lt_int(needed)));
}

static lt_tensor *draw_positions(lt_generator *generator, const lt_tensor *weights, int64_t count,
				 bool replacement)
{
	const lt_shape *shape = &weights->view->shape;
	lt_tensor *is_bad = find_bad_rows(weights, replacement ? 1 : count), *positions;

	/* With the largest weight at 1, no sum overflows. */
	weights = lt_div(weights, lt_max(weights, LT_AXES(-1), true));
	if (!weights)
		return NULL;
	positions =
		(replacement ? with_replacement : without_replacement)(generator, weights, count);
	/*
	 * A bad row gets a position that is out of range, which fails even in a queue or a graph.
	 */
	positions = lt_masked_fill(positions, is_bad, lt_int(shape->dims[shape->ndim - 1]));
	if (!positions)
		return NULL;
	positions = checked_index(op, positions, shape->ndim - 1, shape->dims[shape->ndim - 1]);
	if (!positions && lt_error_status() == LT_ERR_INDEX)
		return fail_null(LT_ERR_INDEX, op,
				 "a row of `weights` has one that is negative or not finite, or "
				 "too few above 0");
	return positions;
}

lt_tensor *lt_multinomial(lt_generator *generator, const lt_tensor *weights, int64_t count,
			  bool replacement)
{
	const struct view *view;
	int64_t length;
	lt_scope scope;

	if (INVALID_ARG(op, generator) || INVALID_ARG(op, weights))
		return NULL;
	view = weights->view;
	length = view->shape.ndim ? view->shape.dims[view->shape.ndim - 1] : 0;
	if (!is_float(view->dtype))
		return fail_null(LT_ERR_DTYPE, op, "`weights` is %s, not a float",
				 dtypes[view->dtype].name);
	if (!length)
		return fail_null(LT_ERR_SHAPE, op, "`weights` %s has no positions to draw",
				 SHAPE_TEXT(&view->shape));
	if (count < 1 || (!replacement && count > length))
		return fail_null(
			LT_ERR_ARGUMENT, op,
			"`count` is %" PRId64
			", and must be at least 1, and without replacement at most %" PRId64,
			count, length);
	scope = op_scope_open(op);
	weights = lt_cast(lt_detach(weights), widest_float(device_of(weights), view->dtype));
	return lt_scope_return(
		scope, weights ? draw_positions(generator, weights, count, replacement) : NULL);
}
