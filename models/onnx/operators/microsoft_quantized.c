/* SPDX-License-Identifier: MIT */
/* The operators that ONNX Runtime's quantizers write. */
#include "onnx/operators/shared.h"

static lt_status prepare_dynamic_matmul(lt_model *model, struct node *node)
{
	return pack_integer_weight(model, node, 1, 3);
}

static lt_tensor *dynamic_matmul(struct call *call)
{
	lt_tensor *scale, *zero_point, *a = quantize_dynamically(call->in[0], &scale, &zero_point);

	if (!a)
		return NULL;
	return plus(lt_mul(integer_product(call, a, zero_point, 1, 3), lt_mul(scale, call->in[2])),
		    call->in[4]);
}

static lt_status prepare_matmul_to_float(lt_model *model, struct node *node)
{
	return pack_integer_weight(model, node, 1, 5);
}

static lt_tensor *matmul_to_float(struct call *call)
{
	lt_tensor *y = integer_product(call, call->in[0], call->in[4], 1, 5);

	return cast_like(
		plus(lt_mul(y, lt_mul(widened(scalar_if_single(call->in[2])), call->in[3])),
		     call->in[6]),
		call->in[2]);
}

static lt_tensor *quantized_binary(struct call *call)
{
	lt_tensor **in = call->in;

	return quantize_to(lt_dtype_of(in[0]),
			   call->node->op->binary(dequantized(in[0], in[1], in[2]),
						  dequantized(in[3], in[4], in[5])),
			   in[6], in[7]);
}

static lt_tensor *quantized_global_average(struct call *call)
{
	int rank = lt_ndim(call->in[0]),
	    is_last = !!integer_attribute(call->node, "channels_last", 0);
	lt_tensor **in = call->in;

	return quantize_to(lt_dtype_of(in[0]),
			   lt_mean(dequantized(in[0], in[1], in[2]),
				   axes_between(2 - is_last, rank - is_last), true),
			   in[3], in[4]);
}

/* The node stands in for the standard's operator of its name without "QLinear", at an opset. */
static lt_tensor *call_on_floats(const struct call *call, int opset)
{
	lt_tensor *in[FIXED_OPERANDS], *out[FIXED_OPERANDS] = { NULL };
	struct node node = *call->node;

	for (size_t i = 0; i < FIXED_OPERANDS; i++)
		in[i] = i ? LT_NONE : dequantized(call->in[0], call->in[1], call->in[2]);
	if (!in[0])
		return NULL;
	node.op = find_operator("", node.op->name + strlen("QLinear"));
	node.opset = opset;
	return quantize_to(lt_dtype_of(call->in[0]),
			   node.op->function(&(struct call){ &node, in, out }), call->in[3],
			   call->in[4]);
}

static lt_tensor *quantized_as_float(struct call *call)
{
	return call_on_floats(call, NEWEST_OPSET);
}

static lt_tensor *quantized_softmax(struct call *call)
{
	return call_on_floats(call, integer_attribute(call->node, "opset", 0) < 13 ? 1 : 13);
}

/* The result's scale and zero point are followed by each tensor with its own two. */
static lt_tensor *quantized_concat(struct call *call)
{
	size_t count = (call->node->input_count - 2) / 3;
	lt_tensor **in = call->in;
	int axis;

	if (!count || call->node->input_count != 2 + 3 * count)
		return fail_null(LT_ERR_FORMAT,
				 "each of its tensors needs a scale and a zero point");
	if (to_axis(integer_attribute(call->node, "axis", 0), lt_ndim(in[2]), &axis))
		return NULL;
	for (size_t i = 0; i < count; i++)
		in[2 + i] = quantize_to(lt_dtype_of(in[1]),
					dequantized(in[2 + 3 * i], in[3 + 3 * i], in[4 + 3 * i]),
					in[0], in[1]);
	return lt_cat(in + 2, count, axis);
}

static const char *quantized_gemm_lacks(const struct node *node)
{
	return may_vary(node, 3) ? VARYING_WEIGHT : NULL;
}

static lt_status prepare_quantized_gemm(lt_model *model, struct node *node)
{
	if (!constant_of(node, 3))
		return fail(LT_ERR_UNAVAILABLE, "its weight must be a constant");
	if (integer_attribute(node, "transB", 0))
		TRY(set_input(model, node, 3, constant_new(model, lt_t(constant_of(node, 3)))));
	return pack_integer_weight(model, node, 3, 5);
}

static lt_tensor *quantized_gemm(struct call *call)
{
	lt_tensor **in = call->in,
		  *a = integer_attribute(call->node, "transA", 0) ? lt_t(in[0]) : in[0];
	lt_tensor *scale =
		lt_mul(lt_mul(in[1], in[4]), lt_float(real_attribute(call->node, "alpha", 1)));
	lt_tensor *y = lt_mul(plus(integer_product(call, a, in[2], 3, 5), in[6]), scale);

	return has(call, 7) ? quantize_to(lt_dtype_of(in[has(call, 8) ? 8 : 0]), y, in[7], in[8]) :
			      y;
}

/*
 * Returns the packed zero points of blocks as u8 [rows, blocks]. By default they are in the middle.
 */
static lt_tensor *block_zero_points(const lt_tensor *given, int64_t bits, lt_shape shape)
{
	lt_tensor *halves[2];

	if (!given)
		return lt_full(lt_int(1 << (bits - 1)), shape, LT_U8, NULL);
	if (lt_dtype_of(given) != LT_U8)
		return fail_null(LT_ERR_UNAVAILABLE,
				 "the library lacks zero points that are floats");
	if (bits == 8)
		return lt_reshape(given, shape);
	given = lt_reshape(given, LT_SHAPE(shape.dims[0], (shape.dims[1] + 1) / 2));
	halves[0] = lt_bitwise_and(given, lt_int(15));
	halves[1] = lt_right_shift(given, lt_int(4));
	return lt_slice(lt_flatten(lt_stack(halves, 2, 2), 1, 2), 1, 0, shape.dims[1], 1);
}

/*
 * Replaces the weight [rows, depth] at `input` with its encoding. Its scales and zero points are
 * inputs 2 and 3.
 */
static lt_status encode_input(lt_model *model, struct node *node, size_t input, int64_t rows,
			      int64_t depth)
{
	int64_t block = integer_attribute(node, "block_size", 128);
	int bits = (int)integer_attribute(node, "bits", 4);
	lt_tensor *weight = constant_of(node, input), *scales = constant_of(node, 2),
		  *zero_points = constant_of(node, 3);
	bool is_widened = node->inputs[input]->has_four_bits;
	lt_shape shape;

	if (check_extent("the number of rows", rows, 1) ||
	    check_extent("a row's length", depth, 1) || check_extent("block_size", block, 2))
		return failed();
	if (!weight || !scales || (input_of(node, 3) && !zero_points) ||
	    (!is_widened && lt_dtype_of(weight) != LT_U8))
		return fail(LT_ERR_UNAVAILABLE,
			    "its weight must be u8 or 4-bit, with constant parameters");
	shape = LT_SHAPE(rows, (depth + block - 1) / block);
	scales = lt_reshape(scales, shape);
	if (is_widened)
		weight = encode_integers(weight, scales, zero_points ?: LT_NONE, block, 4);
	else
		weight = encode_blocks(weight, scales, block_zero_points(zero_points, bits, shape),
				       depth, block, bits);
	drop_input(node, 3);
	return set_input(model, node, input,
			 constant_new(model, model->is_on_cpu && input ? lt_pack(weight) : weight));
}

static const char *blocks_lack(const struct node *node, size_t weight)
{
	if (may_vary(node, weight) || may_vary(node, 2) || may_vary(node, 3))
		return VARYING_WEIGHT;
	return input_of(node, 3) && is_float(node->inputs[3]->stored_dtype) ?
		       "zero points that are floats" :
		       NULL;
}

static const char *block_matmul_lacks(const struct node *node)
{
	return blocks_lack(node, 1);
}

static const char *gather_blocks_lacks(const struct node *node)
{
	return blocks_lack(node, 0);
}

static lt_status prepare_block_matmul(lt_model *model, struct node *node)
{
	TRY(encode_input(model, node, 1, integer_attribute(node, "N", 0),
			 integer_attribute(node, "K", 0)));
	drop_input(node, 2);
	return LT_OK;
}

static lt_status prepare_gather_blocks(lt_model *model, struct node *node)
{
	const lt_tensor *table = constant_of(node, 0);
	int64_t per_element =
		node->inputs[0]->has_four_bits ? 1 : 8 / integer_attribute(node, "bits", 4);

	if (!table || lt_ndim(table) != 2)
		return fail(LT_ERR_UNAVAILABLE, "its table must be a constant matrix");
	return encode_input(model, node, 0, lt_dim(table, 0),
			    min64(lt_dim(table, 1), INT64_MAX / 2) * per_element);
}

static lt_tensor *gather_blocks(struct call *call)
{
	return cast_like(look_up_rows(call->in[0], call->in[1]), call->in[2]);
}

/* Level 4 is the file's permission to round the rows to 8 bits. */
static lt_tensor *block_matmul(struct call *call)
{
	bool may_round = integer_attribute(call->node, "accuracy_level", 0) == 4;

	return lt_linear_rounded(call->in[0], call->in[1], call->in[5],
				 may_round ? LT_ROUND_TO_I8 : LT_ROUND_NOTHING);
}

const struct operator_row microsoft_quantized_operators[] = {
	{ "DequantizeLinear", 1, dequantize_input, "TTt", "axis:i" },
	{ "DynamicQuantizeMatMul", 1, dynamic_matmul, "TTTtt", .prepare = prepare_dynamic_matmul },
	{ "GatherBlockQuantized", 1, gather_blocks, "TTSt",
	  "bits:i=4|8 block_size:i gather_axis:i=0 quantize_axis:i=1|-1",
	  .traits = NEEDS_PREPARING | TAKES_FOUR_BITS, prepare_gather_blocks,
	  .lacks = gather_blocks_lacks },
	{ "MatMulIntegerToFloat", 1, matmul_to_float, "TTTTttt",
	  .prepare = prepare_matmul_to_float },
	{ "MatMulNBits", 1, block_matmul, "TTTt-t",
	  "K:i! N:i! accuracy_level:i bits:i=4|8 block_size:i! weight_prepacked:i=0",
	  .traits = NEEDS_PREPARING, .prepare = prepare_block_matmul, .lacks = block_matmul_lacks },
	{ "QGemm", 1, quantized_gemm, "TTTTTTttt", "alpha:f transA:i transB:i",
	  .traits = NEEDS_PREPARING, prepare_quantized_gemm, .lacks = quantized_gemm_lacks },
	{ "QLinearAdd", 1, quantized_binary, "TTtTTtTt", .binary = lt_add },
	{ "QLinearAveragePool", 1, quantized_as_float, "TTtTt",
	  WINDOW " ceil_mode:i channels_last:i=0 count_include_pad:i" },
	{ "QLinearConcat", 1, quantized_concat, "TTT*", "axis:i!" },
	{ "QLinearGlobalAveragePool", 1, quantized_global_average, "TTTTT", "channels_last:i" },
	{ "QLinearLeakyRelu", 1, quantized_as_float, "TTtTt", "alpha:f" },
	{ "QLinearMul", 1, quantized_binary, "TTtTTtTt", .binary = lt_mul },
	{ "QLinearSigmoid", 1, quantized_as_float, "TTtTt" },
	{ "QLinearSoftmax", 1, quantized_softmax, "TTtTT", "axis:i opset:i!" },
	{ "QuantizeLinear", 1, quantize_input, "TTt", "axis:i" },
	{ NULL },
};
