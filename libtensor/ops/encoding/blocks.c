/* SPDX-License-Identifier: MIT */
/* Cutting rows into the blocks that share a scale. */
#include <libtensor/convert.h>
#include <libtensor/join.h>
#include <libtensor/view.h>

#include "ops/encoding/parts.h"
#include "ops/shape/view.h"

static int64_t row_count(const lt_shape *shape)
{
	lt_shape rows = with_row_length(shape, 1);

	return shape_numel(&rows);
}

lt_tensor *in_blocks(const char *op, const lt_tensor *x, int64_t block)
{
	int64_t rows, length, padding;

	if (!x)
		return NULL;
	rows = row_count(&x->view->shape);
	length = row_length(&x->view->shape);
	padding = round_up(length, block) - length;
	x = reshape(op, x, &LT_SHAPE(rows, length));
	if (padding)
		x = lt_pad(x, LT_AXES(1), (int64_t[]){ 0 }, &padding, LT_PAD_CONSTANT, LT_NONE);
	return reshape(op, x, &LT_SHAPE(rows, ceil_div(length, block), block));
}

lt_tensor *from_blocks(const char *op, const lt_tensor *blocks, const lt_shape *shape)
{
	lt_tensor *rows = lt_slice(lt_flatten(blocks, 1, 2), 1, 0, row_length(shape), 1);

	return reshape(op, lt_contiguous(rows), shape);
}
