/* SPDX-License-Identifier: MIT */
/* Products of matrices of floats. */
#include "onnx/operators/shared.h"

static lt_tensor *packed_form(const lt_model *model, const lt_tensor *weight, bool is_transposed)
{
	if (model->options.precision && lt_dtype_of(weight) == LT_F32)
		weight = lt_cast(weight, model->options.precision);
	return lt_pack(is_transposed ? weight : lt_t(weight));
}

lt_status pack_weight(lt_model *model, struct node *node, size_t input, bool is_transposed)
{
	const lt_tensor *weight = constant_of(node, input);
	enum form form = is_transposed ? PACKED : PACKED_TRANSPOSE;
	struct value *source = input_of(node, input);

	if (!model->is_on_cpu || !weight || lt_is_packed(weight) || lt_ndim(weight) != 2 ||
	    !lt_numel(weight) || !is_float(lt_dtype_of(weight)) || lt_dtype_of(weight) == LT_F64)
		return LT_OK;
	if (!source->forms[form])
		source->forms[form] =
			constant_new(model, packed_form(model, weight, is_transposed));
	return set_input(model, node, input, source->forms[form]);
}

lt_status prepare_matmul(lt_model *model, struct node *node)
{
	return pack_weight(model, node, 1, false);
}

lt_tensor *times_weight(const lt_tensor *a, const lt_tensor *b, const lt_tensor *bias)
{
	bool is_packed = lt_is_packed(b);

	if (bias != LT_NONE && lt_ndim(b) == 2 &&
	    lt_shape_equal(lt_shape_of(bias), LT_SHAPE(lt_dim(b, !is_packed))))
		return lt_linear(a, is_packed ? b : lt_t(b), bias);
	return plus(is_packed ? lt_linear(a, b, LT_NONE) : lt_matmul(a, b), bias);
}

lt_tensor *scaled_product(const lt_tensor *a, const lt_tensor *b, double alpha)
{
	return lt_mul(times_weight(widened(a), b, LT_NONE), lt_float(alpha));
}

static lt_tensor *matmul(struct call *call)
{
	return times_weight(call->in[0], call->in[1], LT_NONE);
}

static lt_status prepare_gemm(lt_model *model, struct node *node)
{
	return pack_weight(model, node, 1, integer_attribute(node, "transB", 0));
}

static lt_tensor *gemm(struct call *call)
{
	double alpha = real_attribute(call->node, "alpha", 1),
	       beta = real_attribute(call->node, "beta", 1);
	lt_tensor *a = call->in[0], *b = call->in[1], *c = beta == 0 ? LT_NONE : call->in[2];

	if (check_rank_of(a, "A", 1, LT_MAX_RANK) || check_rank_of(b, "B", 2, 2))
		return NULL;
	if (integer_attribute(call->node, "transA", 0) && lt_ndim(a) > 1)
		a = lt_transpose(a, -1, -2);
	if (integer_attribute(call->node, "transB", 0) && !lt_is_packed(b))
		b = lt_t(b);
	if (c != LT_NONE && beta != 1)
		c = lt_mul(c, lt_float(beta));
	if (!b || !c)
		return NULL;
	return cast_like(alpha == 1 ? times_weight(a, b, c) : plus(scaled_product(a, b, alpha), c),
			 call->in[0]);
}

static lt_tensor *einsum(struct call *call)
{
	return lt_einsum(text_attribute(call->node, "equation", ""), call->in,
			 call->node->input_count);
}

/* The rows are sorted by group, so that each group's weight is read once. */
static lt_tensor *grouped_matmul(struct call *call)
{
	lt_tensor *weights = call->in[1], *groups = call->in[2], *order, *rows, *result;
	struct integers sorted;
	int64_t selections;

	if (check_rank_of(call->in[0], "the input", 2, 2) ||
	    check_rank_of(weights, "the weights", 3, 3) ||
	    check_rank_of(groups, "the indices", 2, 2))
		return NULL;
	if (integer_attribute(call->node, "transB", 0))
		weights = lt_transpose(weights, 1, 2);
	selections = lt_dim(groups, 1);
	sorted = integers_of(lt_sort(lt_flatten(groups, 0, 1), 0, false, &order));
	rows = lt_take(call->in[0], 0, lt_floor_divide(order, lt_int(selections)));
	result = weights && rows && sorted.at ? lt_empty(LT_SHAPE(sorted.count, lt_dim(weights, 2)),
							 lt_dtype_of(rows), NULL) :
						NULL;
	for (int64_t first = 0, end = 0; result && first < sorted.count; first = end) {
		int64_t group = sorted.at[first];
		lt_tensor *bias = has(call, 3) ? lt_select(call->in[3], 0, group) : LT_NONE;
		lt_tensor *weight = lt_select(weights, 0, group);

		while (end < sorted.count && sorted.at[end] == group)
			end++;
		if (!weight || !bias ||
		    lt_index_put_(result, &LT_BY(lt_slice(order, 0, first, end, 1)), 1,
				  times_weight(lt_slice(rows, 0, first, end, 1), weight, bias),
				  false))
			return NULL;
	}
	return result ? lt_reshape(result,
				   LT_SHAPE(lt_dim(groups, 0), selections, lt_dim(result, 1))) :
			NULL;
}

const struct operator_row product_operators[] = {
	{ "Einsum", 12, einsum, "T*", "equation:s!" },
	{ "Gemm", 7, gemm, "TTt", "alpha:f beta:f transA:i transB:i", .prepare = prepare_gemm },
	{ "GroupedMatMul", 29, grouped_matmul, "TTTt", "transB:i", .traits = IS_EAGER },
	{ "MatMul", 1, matmul, "TT", .prepare = prepare_matmul },
	{ NULL },
};
