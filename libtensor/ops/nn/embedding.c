/* SPDX-License-Identifier: MIT */
/* Looking up the rows of a weight. */
#include <libtensor/autograd.h>
#include <libtensor/create.h>
#include <libtensor/index.h>
#include <libtensor/logic.h>
#include <libtensor/view.h>

#include "core/options.h"
#include "ops/data/convert.h"
#include "ops/encoding/parts.h"
#include "ops/index/index.h"
#include "ops/shape/view.h"
#include "tape/record.h"

static void padding_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad = lt_where(saved_tensor(node, 0), lt_int(0), grad);
}

static const struct gradient_rule padding_rule = { padding_backward };

/* Returns the same rows, recorded so that no gradient flows to the padding row. */
static lt_tensor *with_constant_padding(const char *op, lt_tensor *rows, const lt_tensor *index,
					int64_t padding)
{
	lt_tensor *is_padding;

	if (!rows || !lt_requires_grad(rows))
		return rows;
	index = as_operand(op, index, index->view->dtype, device_of(rows));
	is_padding = lt_unsqueeze(lt_eq(index, lt_int(padding)), LT_AXES(-1));
	if (!is_padding)
		return NULL;
	return RECORD(tensor_new(rows->view), op, &padding_rule, INPUTS(rows),
		      SAVE({ is_padding }));
}

/* Only the rows that are picked are decoded. It leaves its temporaries in the scope. */
static lt_tensor *decoded_rows(const char *op, const lt_tensor *weight, const lt_tensor *index)
{
	lt_shape shape = index->view->shape;

	if (check_index_dtype(op, "index", index->view) ||
	    WITH_ARG_NAMES("index", check_rank(op, shape.ndim + 1)))
		return NULL;
	shape.dims[shape.ndim++] = weight->view->shape.dims[1];
	index = flattened(op, index);
	return index ? reshape(op, decoded(op, weight, index), &shape) : NULL;
}

lt_tensor *lt_embedding(const lt_tensor *index, const lt_tensor *weight,
			const lt_embedding_options *options)
{
	const char *op = "embedding";
	lt_embedding_options known = { 0 };
	int64_t count, padding;
	lt_tensor *rows;
	lt_scope scope;

	if (INVALID_ARG(op, index) || INVALID_HANDLE(op, weight) ||
	    READ_OPTIONS(op, &known, options))
		return NULL;
	if (known.padding_index && !known.has_padding_index)
		return fail_null(LT_ERR_ARGUMENT, op, "`padding_index` needs `has_padding_index`");
	if (weight->view->shape.ndim != 2)
		return fail_null(LT_ERR_SHAPE, op, "`weight` %s is not [rows, width]",
				 SHAPE_TEXT(&weight->view->shape));
	count = weight->view->shape.dims[0];
	padding = known.padding_index;
	if (known.has_padding_index && (padding < -count || padding >= count)) {
		(void)WITH_ARG_NAMES("padding_index",
				     fail_index(&(struct command){ .op = op }, padding, count));
		return NULL;
	}
	scope = op_scope_open(op);
	rows = weight->quantized ? decoded_rows(op, weight, index) :
				   take(op, weight, 0, index, false);
	if (known.has_padding_index)
		rows = with_constant_padding(op, rows, index,
					     padding < 0 ? padding + count : padding);
	return lt_scope_return(scope, rows);
}
