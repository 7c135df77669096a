/* SPDX-License-Identifier: MIT */
/* Attention: checking a call, and choosing between the command and the composed form. */
#include "ops/nn/attention.h"

#include <math.h>

#include "core/options.h"
#include "core/util.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/index/index.h"
#include "ops/shape/view.h"
#include "tape/record.h"

static const lt_shape *shape_of(const lt_tensor *x)
{
	return &x->view->shape;
}

static int64_t extent(const lt_tensor *x, int axis_from_end)
{
	return extent_from_last(shape_of(x), axis_from_end);
}

static lt_status check_options(struct attention *call)
{
	lt_attention_options *options = &call->options;

	if (!(options->dropout >= 0 && options->dropout <= 1))
		return fail(LT_ERR_ARGUMENT, call->op, "`dropout` is %g, outside [0, 1]",
			    options->dropout);
	if (options->dropout != 0 && !options->generator)
		return fail(LT_ERR_ARGUMENT, call->op, "`dropout` needs a `generator`");
	if (call->offsets != LT_NONE && !options->causal)
		return fail_on("options", LT_ERR_ARGUMENT, call->op, "`offsets` needs `causal`");
	if (options->scale == 0)
		options->scale = 1 / sqrt((double)max64(extent(call->query, -1), 1));
	return LT_OK;
}

static lt_status check_operands(struct attention *call)
{
	const lt_tensor *operands[] = { call->query, call->key, call->value };
	const char *op = call->op;
	bool fit = true;

	TRY(WITH_ARG_NAMES("query key value", common_dtype(op, operands, 3, &call->dtype)));
	if (!is_float(call->dtype))
		return fail_on("query key value", LT_ERR_DTYPE, op, "not defined for %s",
			       dtypes[call->dtype].name);
	if (call->mask != LT_NONE && is_integer(call->mask->view->dtype))
		return fail(LT_ERR_DTYPE, op, "`mask` is %s, not bool or a float",
			    dtypes[call->mask->view->dtype].name);
	for (int i = 0; i < 3; i++)
		fit &= shape_of(operands[i])->ndim >= 2 + call->options.grouped;
	if (!fit || extent(call->query, -1) != extent(call->key, -1) ||
	    extent(call->key, -2) != extent(call->value, -2))
		return fail(LT_ERR_SHAPE, op,
			    "`query` %s, `key` %s and `value` %s are not [..., queries, width], "
			    "[..., keys, width] and [..., keys, out]%s",
			    SHAPE_TEXT(shape_of(call->query)), SHAPE_TEXT(shape_of(call->key)),
			    SHAPE_TEXT(shape_of(call->value)),
			    call->options.grouped ? ", with heads" : "");
	return LT_OK;
}

static lt_status check_pages(const struct attention *call)
{
	const lt_shape *query = shape_of(call->query), *key = shape_of(call->key);
	const lt_shape *value = shape_of(call->value), *table = shape_of(call->page_table);

	TRY(check_index_dtype(call->op, "page_table", call->page_table->view));
	if (table->ndim != 2 || query->ndim != 4 || table->dims[0] != query->dims[0])
		return fail(LT_ERR_SHAPE, call->op,
			    "`page_table` %s and `query` %s are not [sequences, entries] and "
			    "[sequences, heads, queries, width]",
			    SHAPE_TEXT(table), SHAPE_TEXT(query));
	if (key->ndim != 4 || value->ndim != 4 || key->dims[0] != value->dims[0] || !key->dims[0])
		return fail(LT_ERR_SHAPE, call->op,
			    "`page_table` needs `key` %s and `value` %s to be [pages, heads, page "
			    "size, width], with the same pages, and at least one",
			    SHAPE_TEXT(key), SHAPE_TEXT(value));
	return LT_OK;
}

/* Finds the shape that the keys or the values would have without pages and without shared heads. */
static lt_status plain_shape(const struct attention *call, const char *name, const lt_tensor *x,
			     lt_shape *shape)
{
	int64_t heads = extent(call->query, -3), own = extent(x, -3);

	*shape = *shape_of(x);
	if (call->page_table != LT_NONE) {
		shape->dims[0] = extent(call->page_table, -2);
		shape->dims[2] = saturating_multiply(shape->dims[2], extent(call->page_table, -1));
	}
	if (call->options.grouped && own != heads && own != 1) {
		if (!own || heads % own)
			return fail(
				LT_ERR_SHAPE, call->op,
				"the heads of `query` %s are not a multiple of those of `%s` %s",
				SHAPE_TEXT(shape_of(call->query)), name, SHAPE_TEXT(shape_of(x)));
		shape->dims[shape->ndim - 3] = heads;
	}
	return check_result_shape(call->op, shape);
}

static lt_status infer_shapes(struct attention *call)
{
	const char *op = call->op;
	lt_shape keys, values;

	if (call->page_table != LT_NONE)
		TRY(check_pages(call));
	TRY(plain_shape(call, "key", call->key, &keys));
	TRY(plain_shape(call, "value", call->value, &values));
	keys.dims[keys.ndim - 1] = keys.dims[keys.ndim - 2];
	keys.dims[keys.ndim - 2] = extent(call->key, -1);
	TRY(WITH_ARG_NAMES("query key",
			   matmul_shape(op, shape_of(call->query), &keys, &call->scores)));
	TRY(WITH_ARG_NAMES("query key value",
			   matmul_shape(op, &call->scores, &values, &call->result)));
	if (call->mask == LT_NONE)
		return LT_OK;
	return WITH_ARG_NAMES("mask query key",
			      check_broadcasts_to(op, shape_of(call->mask), &call->scores));
}

/* Replaces `*x` with a tensor that the device can use, in `dtype`. */
static lt_status convert(const char *op, const lt_tensor **x, lt_dtype dtype, struct device *device)
{
	if (device_of(*x) != device || view_is_weak((*x)->view) || (*x)->view->dtype != dtype)
		*x = as_operand(op, *x, dtype, device);
	return *x ? LT_OK : failed();
}

/* A float that the arithmetic can hold keeps its dtype, so that a cache is never widened whole. */
static lt_dtype operand_dtype(const struct attention *call, const lt_tensor *x)
{
	lt_dtype own = x->view->dtype, computed = compute_dtype(call->dtype);

	return is_float(own) && compute_dtype(own) == computed ? own : computed;
}

static lt_status prepare_mask(struct attention *call, struct device *device)
{
	bool is_bool = call->mask->view->dtype == LT_BOOL;

	TRY(convert(call->op, &call->mask, is_bool ? LT_BOOL : operand_dtype(call, call->mask),
		    device));
	if (shape_of(call->mask)->ndim < 2)
		call->mask =
			reshape(call->op, call->mask, &LT_SHAPE(1, view_numel(call->mask->view)));
	return call->mask ? LT_OK : failed();
}

/* Checks the offsets or the lengths, and gives them the scores' rank. */
static lt_status prepare_per_sequence(const struct attention *call, const char *name,
				      const lt_tensor **x, struct device *device)
{
	lt_shape shape = shape_with_rank(&LT_SHAPE_0D, call->scores.ndim);
	const lt_shape *given;

	if (*x == LT_NONE)
		return LT_OK;
	given = shape_of(*x);
	TRY(check_index_dtype(call->op, name, (*x)->view));
	if (given->ndim &&
	    (given->ndim > 1 || shape.ndim < 3 || given->dims[0] != call->scores.dims[0]))
		return fail(LT_ERR_SHAPE, call->op,
			    "`%s` %s is not 0-d, nor [sequences] for the scores %s, which are "
			    "[sequences, ..., queries, keys]",
			    name, SHAPE_TEXT(given), SHAPE_TEXT(&call->scores));
	shape.dims[0] = shape_numel(given);
	TRY(convert(call->op, x, (*x)->view->dtype, device));
	*x = reshape(call->op, *x, &shape);
	return *x ? LT_OK : failed();
}

static lt_status prepare(struct attention *call)
{
	const lt_tensor *all[] = { call->query,	  call->key,	 call->value,	  call->mask,
				   call->offsets, call->lengths, call->page_table };
	const lt_tensor **floats[] = { &call->query, &call->key, &call->value };
	struct device *device = common_device(call->op, all, ARRAY_SIZE(all));

	if (!device)
		return failed();
	for (size_t i = 0; i < ARRAY_SIZE(floats); i++)
		TRY(convert(call->op, floats[i], operand_dtype(call, *floats[i]), device));
	if (call->mask != LT_NONE)
		TRY(prepare_mask(call, device));
	TRY(prepare_per_sequence(call, "offsets", &call->offsets, device));
	return prepare_per_sequence(call, "lengths", &call->lengths, device);
}

static lt_tensor *attend(struct attention *call)
{
	int64_t key_heads = extent(call->key, -3), value_heads = extent(call->value, -3);
	lt_tensor *result = NULL;

	/* The command's backward pass takes no pages. Gathering them has a gradient of its own. */
	if (call->page_table != LT_NONE &&
	    tape_follows((const lt_tensor *[]){ call->query, call->key, call->value }, 3) &&
	    gather_pages(call))
		return NULL;
	/* The command has one number of heads for the keys and the values. */
	if (key_heads != value_heads && min64(key_heads, value_heads) > 1 && repeat_heads(call))
		return NULL;
	if (attend_by_command(call, &result) || result)
		return result;
	if (call->page_table != LT_NONE && gather_pages(call))
		return NULL;
	return attend_by_other_ops(call);
}

static lt_tensor *attention(const char *op, const lt_tensor *query, const lt_tensor *key,
			    const lt_tensor *value, const lt_tensor *mask, const lt_tensor *offsets,
			    const lt_tensor *lengths, const lt_tensor *page_table,
			    const lt_attention_options *options)
{
	struct attention call = { op, query, key, value, mask, offsets, lengths, page_table };
	const lt_tensor *floats[] = { query, key, value };
	lt_scope scope;

	if (INVALID_ARG(op, query) || INVALID_ARG(op, key) || INVALID_ARG(op, value) ||
	    INVALID_OPTIONAL(op, mask) || INVALID_OPTIONAL(op, offsets) ||
	    INVALID_OPTIONAL(op, lengths) || INVALID_OPTIONAL(op, page_table) ||
	    READ_OPTIONS(op, &call.options, options) || check_operands(&call) ||
	    check_options(&call) || infer_shapes(&call))
		return NULL;
	scope = op_scope_open(op);
	if (autocast_operands(op, floats, 3))
		return lt_scope_return(scope, NULL);
	if (floats[0] != query || floats[1] != key || floats[2] != value)
		return lt_scope_return(scope, attention(op, floats[0], floats[1], floats[2], mask,
							offsets, lengths, page_table, options));
	return lt_scope_return(scope, prepare(&call) ? NULL : attend(&call));
}

lt_tensor *lt_attention(const lt_tensor *query, const lt_tensor *key, const lt_tensor *value,
			const lt_tensor *mask, const lt_tensor *offsets, const lt_tensor *lengths,
			const lt_tensor *page_table, const lt_attention_options *options)
{
	return attention("attention", query, key, value, mask, offsets, lengths, page_table,
			 options);
}

lt_tensor *lt_scaled_dot_product_attention(const lt_tensor *query, const lt_tensor *key,
					   const lt_tensor *value, const lt_tensor *mask,
					   const lt_attention_options *options)
{
	return attention("scaled_dot_product_attention", query, key, value, mask, LT_NONE, LT_NONE,
			 LT_NONE, options);
}
