/* SPDX-License-Identifier: MIT */
/* Scaled dot-product attention, written in terms of other ops. */
#include <libtensor/attention.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/linalg.h>
#include <libtensor/nn.h>
#include <libtensor/random.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>
#include <math.h>

#include "core/options.h"
#include "core/util.h"
#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/attention_values.h"
#include "ops/shape/view.h"

/* If the tape does not need the scores, they are computed about this many at a time. */
#define BLOCK_SCORES (1 << 21)
#define MIN_BLOCK_QUERIES 64

/*
 * A batch is split into parts of about this many scores, which stay in a CPU's caches from one step
 * to the next.
 */
#define CACHED_SCORES (1 << 18)

static const char op[] = "scaled_dot_product_attention";

struct attention {
	const lt_tensor *query, *key, *value, *mask;
	lt_attention_options options;
	lt_shape scores;
};

static int64_t extent(const lt_tensor *x, int axis_from_end)
{
	return x->view->shape.dims[x->view->shape.ndim + axis_from_end];
}

/* Returns an i64 vector of `count` consecutive numbers, starting at `first`. */
static lt_tensor *positions(struct device *device, int64_t first, int64_t count)
{
	struct map map;

	map_start(&map, op);
	return map_into(new_result(device, &LT_SHAPE(count), LT_I64, NULL),
			ADD(map_position(&map), map_u64(&map, first)));
}

static bool is_bool(const lt_tensor *mask)
{
	return mask && mask->view->dtype == LT_BOOL;
}

/* Combines the caller's mask with the causal mask, for a block whose first query is `first`. */
static const lt_tensor *whole_mask(const struct attention *block, int64_t first)
{
	struct device *device = device_of(block->query);
	const lt_tensor *earlier;

	if (!block->options.causal)
		return block->mask;
	earlier =
		lt_le(positions(device, 0, extent(block->key, -2)),
		      lt_unsqueeze(positions(device, first, extent(block->query, -2)), LT_AXES(1)));
	if (block->mask == LT_NONE)
		return earlier;
	return lt_where(earlier, block->mask,
			is_bool(block->mask) ? lt_bool(false) : lt_float(-INFINITY));
}

/*
 * A masked score's gradient is zero, but zero times NaN or an infinity is NaN. So the tape is told
 * that the scores came from the finite elements alone.
 */
static lt_tensor *score(const lt_tensor *query, const lt_tensor *key, bool is_masked)
{
	lt_tensor *scores;

	if (!query || !key || !is_masked || !tape_follows((const lt_tensor *[]){ query, key }, 2))
		return lt_matmul(query, key);
	scores = lt_matmul(lt_detach(query), lt_detach(key));
	query = finite_part(op, query);
	key = finite_part(op, key);
	return record_matmul(op, query && key ? scores : NULL, query, key, LT_NONE,
			     (bool[]){ false, true });
}

/* A query that sees no key gets equal scores, which keeps NaN out of softmax and its gradient. */
static lt_tensor *attend(const struct attention *block, int64_t first)
{
	const lt_attention_options *options = &block->options;
	const lt_tensor *mask = extent(block->key, -2) ? whole_mask(block, first) : LT_NONE;
	const lt_tensor *visible = mask == LT_NONE ? LT_NONE : visible_in(mask);
	lt_tensor *scores = score(lt_mul(block->query, lt_float(options->scale)),
				  lt_transpose(block->key, -1, -2), mask != LT_NONE);
	lt_tensor *blind = LT_NONE, *hidden = lt_float(-INFINITY), *weights, *result;

	if (mask != LT_NONE && block->mask != LT_NONE) {
		blind = lt_logical_not(lt_max(visible, LT_AXES(-1), true));
		hidden = lt_where(blind, lt_int(0), hidden);
	}
	if (mask != LT_NONE)
		scores = lt_where(visible, is_bool(mask) ? scores : lt_add(scores, mask), hidden);
	weights = lt_softmax(scores, -1);
	/*
	 * A masked row of huge values would overflow its weight's gradient, and softmax's gradient
	 * would spread the overflow. Masking the weights again stops that.
	 */
	if (weights && lt_requires_grad(weights) && visible != LT_NONE &&
	    (options->causal || varies_by_query(block->mask)))
		weights = lt_where(visible, weights, lt_int(0));
	if (options->dropout != 0)
		weights = lt_dropout(options->generator, weights, options->dropout);
	result = lt_matmul(weights, block->value);
	return blind == LT_NONE ? result : lt_masked_fill(result, blind, lt_int(0));
}

/* A causal block leaves out the keys that come after its last query. */
static lt_status attend_block(const struct attention *whole, int64_t first, int64_t end,
			      lt_tensor *result)
{
	int64_t keys = whole->options.causal ? end : INT64_MAX;
	struct attention block = *whole;
	lt_scope scope = op_scope_open(op);
	lt_status status;

	block.query = lt_slice(whole->query, -2, first, end, 1);
	block.key = lt_slice(whole->key, -2, 0, keys, 1);
	block.value = lt_slice(whole->value, -2, 0, keys, 1);
	if (whole->mask != LT_NONE) {
		block.mask = lt_slice(whole->mask, -1, 0, keys, 1);
		if (extent(whole->mask, -2) > 1)
			block.mask = lt_slice(block.mask, -2, first, end, 1);
	}
	if (block.query && block.key && block.value && block.mask)
		status = lt_copy_(lt_slice(result, -2, first, end, 1), attend(&block, first));
	else
		status = failed();
	lt_scope_close(scope);
	return status;
}

static lt_status attend_by_queries(const struct attention *whole, int64_t scores, lt_tensor *result)
{
	int64_t queries = extent(whole->query, -2);
	int64_t step = max64(MIN_BLOCK_QUERIES, BLOCK_SCORES / (scores / queries));

	for (int64_t first = 0; first < queries; first += step)
		TRY(attend_block(whole, first, first + step, result));
	return LT_OK;
}

/* Slices `x` along the first of `ndim` axes, unless `x` is broadcast along that axis. */
static const lt_tensor *part_of(const lt_tensor *x, int ndim, int64_t first, int64_t end)
{
	if (x == LT_NONE || x->view->shape.ndim < ndim || x->view->shape.dims[0] == 1)
		return x;
	return lt_slice(x, 0, first, end, 1);
}

static lt_status attend_by_batch(const struct attention *whole, int64_t scores, lt_tensor *result)
{
	int ndim = whole->scores.ndim;
	int64_t batch = whole->scores.dims[0], each = scores / batch;
	int64_t step = max64(1, CACHED_SCORES / each);
	lt_status status = LT_OK;

	for (int64_t first = 0; !status && first < batch; first += step) {
		lt_scope scope = op_scope_open(op);
		lt_tensor *target = lt_slice(result, 0, first, first + step, 1);
		struct attention part = { part_of(whole->query, ndim, first, first + step),
					  part_of(whole->key, ndim, first, first + step),
					  part_of(whole->value, ndim, first, first + step),
					  part_of(whole->mask, ndim, first, first + step),
					  whole->options };

		status = target && part.query && part.key && part.value && part.mask ?
				 attend_by_queries(&part, each * step, target) :
				 failed();
		lt_scope_close(scope);
	}
	return status;
}

static lt_tensor *attend_in_blocks(const struct attention *whole, lt_dtype dtype)
{
	const lt_tensor *operands[] = { whole->query, whole->key, whole->value, whole->mask };
	struct device *device = device_of(whole->query);
	int64_t scores = shape_numel(&whole->scores);
	int ndim = whole->scores.ndim;
	bool by_batch = !device_memory_of(device) && ndim > 2 && whole->scores.dims[0] > 1 &&
			whole->value->view->shape.ndim <= ndim;
	lt_tensor *result;
	lt_shape shape;

	if (scores <= (by_batch ? CACHED_SCORES : BLOCK_SCORES) || whole->options.dropout != 0 ||
	    tape_follows(operands, 4) || is_fake(device))
		return lt_cast(attend(whole, 0), dtype);
	if (matmul_shape(op, &whole->scores, &whole->value->view->shape, &shape))
		return NULL;
	result = new_result(device, &shape, dtype, NULL);
	if (!result || (by_batch ? attend_by_batch : attend_by_queries)(whole, scores, result))
		return NULL;
	return result;
}

/*
 * With few queries, scanning the values for NaNs and infinities costs as much as the attention
 * itself. So this tries the values as they are: any that is not finite will show in the result. It
 * sets `*result` only if the result is finite.
 */
static lt_status try_plain_values(const struct attention *whole, lt_dtype dtype, lt_tensor **result)
{
	const lt_tensor *operands[] = { whole->query, whole->key, whole->value, whole->mask };
	const lt_tensor *non_finite = LT_NONE;
	lt_tensor *attempt;
	bool is_finite;

	if (whole->options.dropout != 0 || tape_follows(operands, 4) ||
	    !can_try_unsplit(whole->value, whole->mask))
		return LT_OK;
	if (whole->options.causal || varies_by_query(whole->mask))
		/* Adding 0 turns -0 into 0, as the path through split_values() does. */
		non_finite = lt_float(0);
	attempt = non_finite ? attend_in_blocks(whole, dtype) : NULL;
	if (!attempt || is_known_finite(attempt, &is_finite))
		return failed();
	if (!is_finite)
		return LT_OK;
	*result = add_non_finite(op, attempt, non_finite);
	return *result ? LT_OK : failed();
}

/* Repeats each head of the keys or the values for the query heads that share it. */
static const lt_tensor *ungrouped(const lt_tensor *x, const lt_tensor *query)
{
	int64_t heads = extent(query, -3), own = extent(x, -3);
	lt_shape shape = x->view->shape;
	const lt_tensor *runs;

	if (own == heads || own == 1)
		return x;
	if (!own || heads % own)
		return fail_null(LT_ERR_SHAPE, op,
				 "the heads of `query` %s are not a multiple of those of %s",
				 SHAPE_TEXT(&query->view->shape), SHAPE_TEXT(&shape));
	shape.dims[shape.ndim - 3] = heads;
	runs = lt_unsqueeze(lt_flatten(x, 0, -3), LT_AXES(1));
	return reshape(op, lt_expand(runs, LT_SHAPE(-1, heads / own, -1, -1)), &shape);
}

static lt_status check_options(lt_attention_options *options, int64_t width)
{
	if (!(options->dropout >= 0 && options->dropout <= 1))
		return fail(LT_ERR_ARGUMENT, op, "`dropout` is %g, outside [0, 1]",
			    options->dropout);
	if (options->dropout != 0 && !options->generator)
		return fail(LT_ERR_ARGUMENT, op, "`dropout` needs a `generator`");
	if (options->scale == 0)
		options->scale = 1 / sqrt((double)max64(width, 1));
	return LT_OK;
}

static lt_status check_operands(const struct attention *given, lt_dtype *dtype)
{
	const lt_tensor *operands[] = { given->query, given->key, given->value };
	const lt_tensor *mask = given->mask;
	bool fit = true;

	TRY(WITH_ARG_NAMES("query key value", common_dtype(op, operands, 3, dtype)));
	if (!is_float(*dtype))
		return fail_on("query key value", LT_ERR_DTYPE, op, "not defined for %s",
			       dtypes[*dtype].name);
	if (mask != LT_NONE && is_integer(mask->view->dtype))
		return fail(LT_ERR_DTYPE, op, "`mask` is %s, not bool or a float",
			    dtypes[mask->view->dtype].name);
	for (int i = 0; i < 3; i++)
		fit &= operands[i]->view->shape.ndim >= 2 + given->options.grouped;
	if (!fit || extent(given->query, -1) != extent(given->key, -1) ||
	    extent(given->key, -2) != extent(given->value, -2))
		return fail(LT_ERR_SHAPE, op,
			    "`query` %s, `key` %s and `value` %s are not [..., queries, width], "
			    "[..., keys, width] and [..., keys, out]%s",
			    SHAPE_TEXT(&given->query->view->shape),
			    SHAPE_TEXT(&given->key->view->shape),
			    SHAPE_TEXT(&given->value->view->shape),
			    given->options.grouped ? ", with heads" : "");
	return LT_OK;
}

/* Converts the operands to `dtype`, a compute dtype, and gives the mask at least two axes. */
static lt_status prepare(struct attention *attention, lt_dtype dtype, struct device *device)
{
	const lt_tensor **operands[] = { &attention->query, &attention->key, &attention->value };
	const lt_tensor *mask = attention->mask;
	lt_shape result;
	struct view keys;

	for (int i = 0; i < 3; i++) {
		*operands[i] = as_operand(op, *operands[i], dtype, device);
		if (*operands[i] && i && attention->options.grouped)
			*operands[i] = ungrouped(*operands[i], attention->query);
		if (!*operands[i])
			return failed();
	}
	keys = *attention->key->view;
	view_swap_axes(&keys, keys.shape.ndim - 2, keys.shape.ndim - 1);
	TRY(WITH_ARG_NAMES("query key", matmul_shape(op, &attention->query->view->shape,
						     &keys.shape, &attention->scores)));
	TRY(WITH_ARG_NAMES(
		"query key value",
		matmul_shape(op, &attention->scores, &attention->value->view->shape, &result)));
	if (!shape_numel(&attention->scores))
		attention->options.causal = false;
	if (mask == LT_NONE)
		return LT_OK;
	TRY(WITH_ARG_NAMES("mask query key",
			   check_broadcasts_to(op, &mask->view->shape, &attention->scores)));
	mask = as_operand(op, mask, is_bool(mask) ? LT_BOOL : dtype, device);
	if (mask && mask->view->shape.ndim < 2)
		mask = reshape(op, mask, &LT_SHAPE(1, view_numel(mask->view)));
	attention->mask = mask;
	return mask ? LT_OK : failed();
}

lt_tensor *lt_scaled_dot_product_attention(const lt_tensor *query, const lt_tensor *key,
					   const lt_tensor *value, const lt_tensor *mask,
					   const lt_attention_options *options)
{
	struct attention attention = { query, key, value, mask };
	struct attention_values values;
	lt_tensor *result = NULL;
	struct device *device;
	lt_dtype dtype;
	lt_scope scope;

	if (INVALID_ARG(op, query) || INVALID_ARG(op, key) || INVALID_ARG(op, value) ||
	    INVALID_OPTIONAL(op, mask) || READ_OPTIONS(op, &attention.options, options) ||
	    check_operands(&attention, &dtype) ||
	    check_options(&attention.options, extent(query, -1)))
		return NULL;
	device = common_device(op, (const lt_tensor *[]){ query, key, value, mask }, 4);
	scope = op_scope_open(op);
	if (prepare(&attention, compute_dtype(dtype), device))
		return lt_scope_return(scope, NULL);
	if (!shape_numel(&attention.scores))
		return lt_scope_return(scope, attend_in_blocks(&attention, dtype));
	if (try_plain_values(&attention, dtype, &result) || result)
		return lt_scope_return(scope, result);
	if (split_values(op, attention.value, attention.mask, attention.options.causal,
			 extent(query, -2), &values))
		return lt_scope_return(scope, NULL);
	attention.value = values.factor;
	return lt_scope_return(
		scope, add_non_finite(op, attend_in_blocks(&attention, dtype), values.non_finite));
}
