/* SPDX-License-Identifier: MIT */
/*
 * Keeping masked values out of attention's products. A masked key's weight is zero, but zero times
 * NaN or an infinity is NaN. A row that no query sees is simply cleared. Where some queries see a
 * row and others do not, the product takes only its finite elements, and the rest are then added
 * to the results of the queries that see them.
 */
#include "ops/nn/attention_values.h"

#include <libtensor/access.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/index.h>
#include <libtensor/linalg.h>
#include <libtensor/logic.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>
#include <math.h>

#include "core/util.h"
#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/data/range.h"
#include "stream/stream.h"
#include "tape/record.h"

/*
 * One product counts the positive and the negative infinities, as two digits in this base. With
 * fewer keys than the base, no digit overflows, and the codes and their sums are exact even in
 * TF32.
 */
#define BASE 1024

const lt_tensor *visible_in(const lt_tensor *mask)
{
	if (!mask || mask->view->dtype == LT_BOOL)
		return mask;
	return lt_ne(mask, lt_float(-INFINITY));
}

bool varies_by_query(const lt_tensor *mask)
{
	return mask != LT_NONE && mask->view->shape.dims[mask->view->shape.ndim - 2] > 1;
}

/* Returns `x` with either its finite elements or its other elements kept, and zeros elsewhere. */
static lt_tensor *part_by_finiteness(const char *op, const lt_tensor *x, bool keeps_finite)
{
	struct reg element, zero;
	struct map map;

	if (!x)
		return NULL;
	map_start(&map, op);
	element = map_load(&map, x->view, x->view->dtype);
	zero = map_real(&map, 0, x->view->dtype);
	return map_into(new_result_like(device_of(x), x->view, x->view->dtype),
			WHERE(ISFINITE(element), keeps_finite ? element : zero,
			      keeps_finite ? zero : element));
}

lt_tensor *finite_part(const char *op, const lt_tensor *x)
{
	return record_identity(op, part_by_finiteness(op, x, true), x);
}

/*
 * Under a causal mask query i sees keys 0 to i, so its share of the values that are not finite is a
 * running sum.
 */
static lt_tensor *causal_non_finite(const char *op, const lt_tensor *value, int64_t queries)
{
	int64_t keys = value->view->shape.dims[value->view->shape.ndim - 2];
	lt_tensor *sums = lt_cumsum(
		part_by_finiteness(op, lt_slice(value, -2, 0, queries, 1), false), -2, false);

	if (queries <= keys)
		return sums;
	return lt_take(sums, -2,
		       lt_clamp_max(iota(op, device_of(value), queries, 1), lt_int(keys - 1)));
}

/*
 * Encodes each value as two digits: the low one is 1 for +infinity, and the high one is 1 for
 * -infinity. NaN has both, as their sum is NaN.
 */
static lt_tensor *encode(const char *op, const lt_tensor *value)
{
	struct reg element, top, code;
	struct map map;
	lt_dtype dtype;

	if (!value)
		return NULL;
	dtype = value->view->dtype;
	map_start(&map, op);
	element = map_load(&map, value->view, dtype);
	top = map_real(&map, INFINITY, dtype);
	code = SUB(map_real(&map, 1 + BASE, dtype), LT(element, top));
	code = SUB(code, MUL(GT(element, NEG(top)), map_real(&map, BASE, dtype)));
	return map_into(new_result_like(device_of(value), value->view, LT_F32), code);
}

/* Returns the sum of the infinities that `counts` counts, plus `sum` unless that is LT_NONE. */
static lt_tensor *add_decoded(const char *op, const lt_tensor *sum, const lt_tensor *counts)
{
	struct reg low, high, zero, top, total;
	struct map map;

	if (!counts)
		return NULL;
	map_start(&map, op);
	low = map_load(&map, counts->view, LT_F32);
	high = FLOOR(MUL(low, map_real(&map, 1. / BASE, LT_F32)));
	low = SUB(low, MUL(high, map_real(&map, BASE, LT_F32)));
	zero = map_real(&map, 0, LT_F32);
	top = map_real(&map, INFINITY, LT_F32);
	total = SUB(WHERE(low, top, zero), WHERE(high, top, zero));
	if (sum != LT_NONE)
		total = ADD(total, map_load(&map, sum->view, LT_F32));
	return map_into(new_result_like(device_of(counts), counts->view, LT_F32), total);
}

/* Returns the mask for keys `first` to `end` - 1, as ones and zeros. */
static lt_tensor *visible_block(const lt_tensor *mask, bool causal, int64_t first, int64_t end)
{
	lt_shape shape = mask->view->shape;
	const lt_tensor *visible;

	if (shape.dims[shape.ndim - 1] > 1)
		mask = lt_slice(mask, -1, first, end, 1);
	shape.dims[shape.ndim - 1] = end - first;
	visible = lt_expand(visible_in(mask), shape);
	return lt_cast(causal ? lt_tril(visible, -first) : visible, LT_F32);
}

static lt_tensor *masked_non_finite(const char *op, const lt_tensor *value, const lt_tensor *mask,
				    bool causal)
{
	int64_t keys = value->view->shape.dims[value->view->shape.ndim - 2];
	lt_tensor *sum = LT_NONE;

	for (int64_t first = 0; sum && first < keys; first += BASE - 1) {
		int64_t end = min64(first + BASE - 1, keys);
		lt_scope scope = op_scope_open(op);
		lt_tensor *earlier = sum;
		lt_tensor *counts = lt_matmul(visible_block(mask, causal, first, end),
					      encode(op, lt_slice(value, -2, first, end, 1)));

		sum = lt_scope_return(scope, add_decoded(op, earlier, counts));
		if (earlier != LT_NONE)
			lt_release(earlier);
	}
	return sum;
}

/*
 * Sets `*is_finite` if all of `x` is finite. It stays false if finding out would mean waiting for a
 * stream.
 */
static lt_status is_known_finite(const lt_tensor *x, bool *is_finite)
{
	*is_finite = false;
	if (thread_recorder || queued_stream_for(NULL) || device_memory_of(device_of(x)) ||
	    is_fake(device_of(x)))
		return LT_OK;
	return lt_item(lt_all(lt_isfinite(x), LT_ALL_AXES, false), LT_BOOL, is_finite);
}

lt_status split_values(const char *op, const lt_tensor *value, const lt_tensor *mask, bool causal,
		       int64_t queries, struct attention_values *values)
{
	bool is_finite;

	if (mask != LT_NONE && !varies_by_query(mask))
		value = lt_where(lt_transpose(visible_in(mask), -1, -2), value, lt_int(0));
	*values = (struct attention_values){ value, LT_NONE };
	if (!value || (!causal && !varies_by_query(mask)))
		return value ? LT_OK : failed();

	/*
	 * The product always reads this copy, even if all the values are finite, so that its layout
	 * and its bits never depend on the values.
	 */
	values->factor = finite_part(op, value);
	value = lt_detach(value);
	if (!values->factor || !value || is_known_finite(value, &is_finite))
		return failed();
	if (is_finite)
		values->non_finite = lt_float(0);
	else if (varies_by_query(mask))
		values->non_finite = masked_non_finite(op, value, mask, causal);
	else
		values->non_finite = causal_non_finite(op, value, queries);
	return values->non_finite ? LT_OK : failed();
}

/* An element that is not finite spoils the gradient, but only if the loss depends on it. */
static void add_non_finite_backward(struct node *node, const lt_tensor *grad)
{
	lt_dtype dtype = compute_dtype(grad->view->dtype);
	struct reg incoming, added;
	struct map map;

	map_start(&map, "backward");
	incoming = map_load(&map, grad->view, dtype);
	added = map_load(&map, saved_tensor(node, 0)->view, dtype);
	node->inputs[0].grad =
		map_into(new_result(device_of(grad), &grad->view->shape, dtype, NULL),
			 WHERE(incoming, ADD(incoming, added), incoming));
}

static const struct gradient_rule add_non_finite_rule = { add_non_finite_backward };

lt_tensor *add_non_finite(const char *op, lt_tensor *result, const lt_tensor *non_finite)
{
	lt_dtype dtype;
	struct map map;
	struct reg sum;

	if (!result || non_finite == LT_NONE)
		return result;
	dtype = compute_dtype(result->view->dtype);
	map_start(&map, op);
	sum = ADD(map_load(&map, result->view, dtype), map_load(&map, non_finite->view, dtype));
	return RECORD(
		map_into(new_result_like(device_of(result), result->view, result->view->dtype),
			 sum),
		op, &add_non_finite_rule, INPUTS(result), SAVE({ non_finite }));
}
