/* SPDX-License-Identifier: MIT */
/*
 * The QDQ form writes a quantized operator as one on floats, between DequantizeLinear and
 * QuantizeLinear. These rewrites give the products their integers back.
 */
#include "onnx/operators/shared.h"
#include "onnx/passes/rewrite.h"

static bool is_bytes(const lt_tensor *x)
{
	return x && (lt_dtype_of(x) == LT_I8 || lt_dtype_of(x) == LT_U8);
}

/* Returns whether a node goes between bytes and f32, by constants. */
static bool is_plain_conversion(const struct node *node, const lt_tensor *sample)
{
	const lt_tensor *scale = constant_of(node, 1), *zero_point = constant_of(node, 2);

	return is_bytes(sample) && scale && lt_dtype_of(scale) == LT_F32 &&
	       (!input_of(node, 2) ||
		(zero_point && lt_dtype_of(zero_point) == lt_dtype_of(sample) &&
		 lt_numel(zero_point) == lt_numel(scale))) &&
	       !integer_attribute(node, "precision", 0) &&
	       !integer_attribute(node, "output_dtype", 0);
}

/* Only its zero point says what the dtype of an activation is. */
static bool is_by_tensor(const struct node *node)
{
	return is_plain_conversion(node, constant_of(node, 2)) &&
	       lt_numel(constant_of(node, 1)) == 1;
}

static bool has_axis(const struct node *node, int axis)
{
	int64_t given = integer_attribute(node, "axis", 1);

	return given == axis || given == axis - lt_ndim(constant_of(node, 0));
}

/* Returns whether a weight has one scale, or one for each position along `axis`. */
static bool is_by_channel(const struct node *node, int axis)
{
	const lt_tensor *weight = constant_of(node, 0), *scale = constant_of(node, 1);

	return is_plain_conversion(node, weight) && lt_ndim(weight) >= 2 && lt_ndim(scale) <= 1 &&
	       (lt_numel(scale) == 1 ||
		(has_axis(node, axis) && lt_numel(scale) == lt_dim(weight, axis)));
}

/* Returns whether every one of some constant bools is true. A failure counts as false. */
static bool are_all(const lt_tensor *flags)
{
	struct integers all = integers_of(lt_all(flags, LT_ALL_AXES, false));

	return all.at && *all.at;
}

/* Returns whether a bias is i32 in the units of the sums, as the quantizers make it. */
static bool is_integer_bias(const struct node *bias, const struct node *x,
			    const struct node *weight)
{
	const lt_tensor *values = constant_of(bias, 0), *scale = constant_of(bias, 1);
	int64_t count = lt_dim(constant_of(weight, 0), 0);

	return lt_dtype_of(values) == LT_I32 &&
	       lt_shape_equal(lt_shape_of(values), LT_SHAPE(count)) && scale &&
	       lt_ndim(scale) <= 1 && (lt_numel(scale) == 1 || lt_numel(scale) == count) &&
	       (!input_of(bias, 2) ||
		(constant_of(bias, 2) && are_all(lt_eq(constant_of(bias, 2), lt_int(0))))) &&
	       are_all(lt_isclose(scale, lt_mul(constant_of(x, 1), constant_of(weight, 1)), 1e-6, 0,
				  false));
}

static lt_status fuse_conv(lt_model *model, const struct rewrite *rewrite,
			   const struct match *match)
{
	const struct node *x = matched(match, 'a')->producer,
			  *weight = matched(match, 'w')->producer;
	const struct node *conv = matched(match, 'c')->producer;
	struct node *result = match->root;

	if (matched(match, 'c')->uses != 1 || !is_by_tensor(x) || !is_by_tensor(result) ||
	    !is_by_channel(weight, 0) ||
	    (input_of(conv, 2) &&
	     (!matched(match, 'b') || !is_integer_bias(matched(match, 'b')->producer, x, weight))))
		return LT_OK;
	result->op = find_operator("", "QLinearConv");
	result->attributes = conv->attributes;
	return set_inputs(model, result,
			  (struct value *[]){ x->inputs[0], x->inputs[1], x->inputs[2],
					      weight->inputs[0], weight->inputs[1],
					      input_of(weight, 2), result->inputs[1],
					      result->inputs[2], matched(match, 'B') },
			  9);
}

/* Gemm is a MatMul with a bias, unless it scales or transposes its first operand. */
static bool is_plain_product(const struct node *node)
{
	return real_attribute(node, "alpha", 1) == 1 && real_attribute(node, "beta", 1) == 1 &&
	       !integer_attribute(node, "transA", 0);
}

static lt_status fuse_product(lt_model *model, const struct rewrite *rewrite,
			      const struct match *match)
{
	const struct node *x = matched(match, 'a')->producer,
			  *weight = matched(match, 'w')->producer;
	bool is_transposed = integer_attribute(match->root, "transB", 0);
	struct value *codes = weight->inputs[0];
	struct node *node = match->root;

	if (!is_plain_product(node) || !is_by_tensor(x) || !is_by_channel(weight, !is_transposed) ||
	    lt_ndim(codes->constant) != 2)
		return LT_OK;
	if (is_transposed && !(codes = constant_new(model, lt_t(codes->constant))))
		return failed();
	node->op = find_operator("com.microsoft", "MatMulIntegerToFloat");
	node->attributes = (struct list){ 0 };
	return set_inputs(model, node,
			  (struct value *[]){ x->inputs[0], codes, x->inputs[1], weight->inputs[1],
					      x->inputs[2], input_of(weight, 2),
					      input_of(node, 2) },
			  7);
}

/* Returns the weight [in, out] of a DequantizeLinear in one of the library's encodings. */
static lt_tensor *encoded_weight(const struct node *node, int64_t block)
{
	const lt_tensor *codes = constant_of(node, 0), *zero_points = constant_of(node, 2);
	lt_shape shape = LT_SHAPE((lt_dim(codes, 0) + block - 1) / block, lt_dim(codes, 1));

	return encode_integers(lt_t(codes), lt_t(lt_expand(constant_of(node, 1), shape)),
			       zero_points ? lt_t(lt_expand(zero_points, shape)) : LT_NONE, block,
			       node->inputs[0]->has_four_bits ? 4 : 8);
}

/* The CPU's kernels read a weight whose scale changes no more often than this along a row. */
#define MIN_BLOCK 16

/* Only the weight is quantized, and it stays so in memory. */
static lt_status encode_weight(lt_model *model, const struct rewrite *rewrite,
			       const struct match *match)
{
	struct value *dequantized = matched(match, 'w');
	const struct node *node = dequantized->producer;
	int64_t block = integer_attribute(node, "block_size", 0), depth;
	const lt_tensor *codes = constant_of(node, 0);

	if (!model->is_on_cpu || lt_ndim(codes) != 2 || !lt_numel(codes) ||
	    !is_plain_conversion(node, codes))
		return LT_OK;
	depth = lt_dim(codes, 0);
	if (!block && is_by_channel(node, 1))
		block = (depth + MIN_BLOCK - 1) / MIN_BLOCK * MIN_BLOCK;
	else if (block <= 0 || block > MAX_EXTENT || block % MIN_BLOCK || !has_axis(node, 0) ||
		 !lt_shape_equal(lt_shape_of(constant_of(node, 1)),
				 LT_SHAPE((depth + block - 1) / block, lt_dim(codes, 1))))
		return LT_OK;
	if (!are_all(lt_isfinite(constant_of(node, 1))))
		return LT_OK;
	if (!dequantized->forms[PACKED_TRANSPOSE])
		dequantized->forms[PACKED_TRANSPOSE] =
			constant_new(model, lt_pack(encoded_weight(node, block)));
	return set_input(model, match->root, 1, dequantized->forms[PACKED_TRANSPOSE]);
}

#define OPERANDS "a=DequantizeLinear(x), w=DequantizeLinear(W)"

const struct rewrite qdq_rewrites[] = {
	{ "QuantizeLinear(c=Conv(" OPERANDS ", b=DequantizeLinear(B))|c=Conv(" OPERANDS "))",
	  fuse_conv },
	{ "MatMul(" OPERANDS ")", fuse_product },
	{ "Gemm(" OPERANDS ")", fuse_product },
	{ "MatMul(x, w=DequantizeLinear(W))", encode_weight },
	{ NULL },
};
