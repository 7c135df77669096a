/* SPDX-License-Identifier: MIT */
/* Attention written in terms of other ops, for the calls and the devices that have no command. */
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/index.h>
#include <libtensor/linalg.h>
#include <libtensor/nn.h>
#include <libtensor/random.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>
#include <math.h>

#include "core/util.h"
#include "lower/map.h"
#include "ops/data/range.h"
#include "ops/index/index.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/attention.h"
#include "ops/nn/attention_values.h"
#include "ops/shape/view.h"
#include "tape/record.h"

/* If the tape does not need the scores, they are computed about this many at a time. */
#define BLOCK_SCORES (1 << 21)
#define MIN_BLOCK_QUERIES 64

static int64_t extent(const lt_tensor *x, int axis_from_end)
{
	return extent_from_last(&x->view->shape, axis_from_end);
}

/* Returns an i64 vector of `count` consecutive numbers, starting at `first`. */
static lt_tensor *positions(const struct attention *call, int64_t first, int64_t count)
{
	struct map map;

	map_start(&map, call->op);
	return map_into(new_result(device_of(call->query), &LT_SHAPE(count), LT_I64, NULL),
			ADD(map_position(&map), map_u64(&map, first)));
}

static bool is_bool(const lt_tensor *mask)
{
	return mask && mask->view->dtype == LT_BOOL;
}

/* Returns the mask, which may be LT_NONE, with the keys that are not `visible` masked too. */
static const lt_tensor *narrowed(const lt_tensor *mask, const lt_tensor *visible)
{
	if (mask == LT_NONE)
		return visible;
	return lt_where(visible, mask, is_bool(mask) ? lt_bool(false) : lt_float(-INFINITY));
}

/* Combines the caller's mask with the causal mask, for a block whose first query is `first`. */
static const lt_tensor *whole_mask(const struct attention *block, int64_t first)
{
	lt_tensor *queries;

	if (!block->options.causal)
		return block->mask;
	queries = lt_unsqueeze(positions(block, first, extent(block->query, -2)), LT_AXES(1));
	return narrowed(block->mask, lt_le(positions(block, 0, extent(block->key, -2)), queries));
}

/*
 * A masked score's gradient is zero, but zero times NaN or an infinity is NaN. So the tape is told
 * that the scores came from the finite elements alone.
 */
static lt_tensor *score(const char *op, const lt_tensor *query, const lt_tensor *key,
			bool is_masked)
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
	lt_tensor *scores = score(block->op, lt_mul(block->query, lt_float(options->scale)),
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
	lt_scope scope = op_scope_open(whole->op);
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

static lt_tensor *attend_in_blocks(const struct attention *whole)
{
	const lt_tensor *operands[] = { whole->query, whole->key, whole->value, whole->mask };
	struct device *device = device_of(whole->query);
	int64_t scores = shape_numel(&whole->scores), queries = extent(whole->query, -2), step;
	lt_tensor *result;

	if (scores <= BLOCK_SCORES || whole->options.dropout != 0 || tape_follows(operands, 4) ||
	    is_fake(device))
		return lt_cast(attend(whole, 0), whole->dtype);
	step = max64(MIN_BLOCK_QUERIES, BLOCK_SCORES / (scores / queries));
	result = new_result(device, &whole->result, whole->dtype, NULL);
	for (int64_t first = 0; result && first < queries; first += step)
		if (attend_block(whole, first, first + step, result))
			return NULL;
	return result;
}

/*
 * Returns `x` as i64, or fails unless all of it is from `low` to `high`. It is a gather, since that
 * checks its indices on every device, and in every run of a graph.
 */
static lt_tensor *checked(const struct attention *call, const char *name, const lt_tensor *x,
			  int64_t low, int64_t high)
{
	lt_tensor *allowed = positions(call, low, high - low + 1);
	lt_tensor *index = flattened(call->op, lt_sub(lt_cast(x, LT_I64), lt_int(low)));
	lt_tensor *found = WITH_ARG_NAMES(name, gather(call->op, allowed, 0, index, false));

	return found ? reshape(call->op, found, &x->view->shape) : NULL;
}

/*
 * Returns how many keys the offsets and the lengths let each query see, from query `first` on. The
 * result broadcasts to [..., queries - first, 1].
 */
static lt_tensor *ends_of_keys(const struct attention *call, int64_t first)
{
	int64_t queries = extent_from_last(&call->scores, -2);
	int64_t keys = extent_from_last(&call->scores, -1);
	lt_tensor *lengths = call->lengths == LT_NONE ?
				     lt_int(keys) :
				     checked(call, "lengths", call->lengths, 0, keys);
	lt_tensor *ends;

	if (!call->options.causal)
		return lengths;
	ends = lt_unsqueeze(positions(call, first + 1, queries - first), LT_AXES(1));
	if (call->offsets != LT_NONE)
		ends = lt_add(ends, checked(call, "offsets", call->offsets, -queries, keys));
	return lt_minimum(ends, lengths);
}

/* Makes the offsets and the lengths a part of the mask. */
static lt_status mask_sequences(struct attention *call)
{
	if (call->offsets == LT_NONE && call->lengths == LT_NONE)
		return LT_OK;
	call->mask = narrowed(call->mask, lt_lt(positions(call, 0, extent(call->key, -2)),
						ends_of_keys(call, 0)));
	call->options.causal = false;
	return call->mask ? LT_OK : failed();
}

/* Returns the table with page 0 in the entries that no query uses. */
static lt_tensor *used_pages(const struct attention *call)
{
	const lt_tensor *table = call->page_table;
	lt_tensor *starts =
		iota(call->op, device_of(table), extent(table, -1), extent(call->key, -2));
	lt_tensor *ends = ends_of_keys(call, max64(extent(call->query, -2) - 1, 0));

	if (ends && !view_is_weak(ends->view))
		ends = view_numel(ends->view) ? lt_reshape(ends, LT_SHAPE(-1, 1)) : lt_int(0);
	return checked(call, "page_table", lt_where(lt_lt(starts, ends), table, lt_int(0)), 0,
		       extent(call->key, -4) - 1);
}

lt_status gather_pages(struct attention *call)
{
	lt_tensor *pages = used_pages(call);

	call->key = lt_flatten(lt_transpose(lt_take(call->key, 0, pages), 1, 2), 2, 3);
	call->value = lt_flatten(lt_transpose(lt_take(call->value, 0, pages), 1, 2), 2, 3);
	call->page_table = LT_NONE;
	return call->key && call->value ? LT_OK : failed();
}

static const lt_tensor *with_heads_repeated(const struct attention *call, const lt_tensor *x)
{
	int64_t heads = extent(call->query, -3), own = extent(x, -3);
	lt_shape shape = x->view->shape;
	const lt_tensor *runs;

	if (!call->options.grouped || own == heads || own == 1)
		return x;
	shape.dims[shape.ndim - 3] = heads;
	runs = lt_unsqueeze(lt_flatten(x, 0, -3), LT_AXES(1));
	return reshape(call->op, lt_expand(runs, LT_SHAPE(-1, heads / own, -1, -1)), &shape);
}

lt_status repeat_heads(struct attention *call)
{
	call->key = with_heads_repeated(call, call->key);
	call->value = with_heads_repeated(call, call->value);
	return call->key && call->value ? LT_OK : failed();
}

static lt_status widen(struct attention *call)
{
	const lt_tensor **operands[] = { &call->query, &call->key, &call->value, &call->mask };

	for (size_t i = 0; i < ARRAY_SIZE(operands); i++) {
		if (*operands[i] == LT_NONE || is_bool(*operands[i]))
			continue;
		*operands[i] = lt_cast(*operands[i], compute_dtype(call->dtype));
		if (!*operands[i])
			return failed();
	}
	return LT_OK;
}

lt_tensor *attend_by_other_ops(const struct attention *given)
{
	struct attention call = *given;
	struct attention_values values;

	if (widen(&call) || repeat_heads(&call))
		return NULL;
	if (!shape_numel(&call.scores)) {
		call.options.causal = false;
		return attend_in_blocks(&call);
	}
	if (mask_sequences(&call) ||
	    split_values(call.op, call.value, call.mask, call.options.causal,
			 extent(call.query, -2), &values))
		return NULL;
	call.value = values.factor;
	return add_non_finite(call.op, attend_in_blocks(&call), values.non_finite);
}
