/* SPDX-License-Identifier: MIT */
/* The fused and quantized operators that ONNX Runtime's optimizer and its quantizer write. */
#include "onnx/operators/shared.h"

static lt_tensor *biased_activation(struct call *call)
{
	return call->node->op->unary(plus(call->in[0], call->in[1]));
}

static lt_tensor *quick_gelu(struct call *call)
{
	return swish_by(call->in[0], real_attribute(call->node, "alpha", 1.702F));
}

static double epsilon_of(const struct call *call)
{
	return real_attribute(call->node, "epsilon", 1e-12F);
}

/* The statistics are for training, and the operators' own implementation leaves them unset. */
static lt_status refuse_statistics(lt_model *model, struct node *node)
{
	for (size_t i = 1; i < 3 && i < node->output_count; i++)
		if (node->outputs[i])
			return fail(LT_ERR_UNAVAILABLE, "the library lacks its output %zu", i);
	return LT_OK;
}

static lt_tensor *skip_layer_norm(struct call *call)
{
	call->out[3] = plus(lt_add(call->in[0], call->in[1]), call->in[4]);
	return normalize_layer(call->out[3], (int)max64(lt_ndim(call->out[3]) - 1, 0), call->in[2],
			       call->in[3], epsilon_of(call));
}

static lt_tensor *skip_rms_norm(struct call *call)
{
	call->out[3] = plus(lt_add(call->in[0], call->in[1]), call->in[3]);
	return normalize_rms(call->out[3], (int)max64(lt_ndim(call->out[3]) - 1, 0), call->in[2],
			     epsilon_of(call));
}

static lt_tensor *embed_layer_norm(struct call *call)
{
	lt_tensor *tokens = call->in[0], *sum;

	if (check_rank_of(tokens, "the tokens", 2, 2))
		return NULL;
	sum = lt_add(lt_embedding(tokens, call->in[2], NULL),
		     lt_embedding(has(call, 8) ? call->in[8] : count_to(lt_dim(tokens, 1)),
				  call->in[3], NULL));
	if (has(call, 1) && has(call, 4))
		sum = lt_add(sum, lt_embedding(call->in[1], call->in[4], NULL));
	call->out[1] = has(call, 7) ?
			       lt_cast(lt_count_nonzero(call->in[7], LT_AXES(1), false), LT_I32) :
			       lt_zeros(LT_SHAPE(lt_dim(tokens, 0)), LT_I32, NULL);
	call->out[2] = sum;
	return normalize_layer(sum, 2, call->in[5], call->in[6], epsilon_of(call));
}

static lt_status prepare_fused_matmul(lt_model *model, struct node *node)
{
	return pack_weight(model, node, 1, integer_attribute(node, "transB", 0));
}

static lt_tensor *transposed_if(const struct call *call, size_t input, const char *name)
{
	lt_tensor *x = call->in[input];

	return integer_attribute(call->node, name, 0) && lt_ndim(x) > 1 && !lt_is_packed(x) ?
		       lt_transpose(x, -1, -2) :
		       x;
}

static lt_tensor *fused_matmul(struct call *call)
{
	lt_tensor *y = times_weight(transposed_if(call, 0, "transA"),
				    transposed_if(call, 1, "transB"), LT_NONE);
	double alpha = real_attribute(call->node, "alpha", 1);

	return alpha == 1 ? y : lt_mul(y, lt_float(alpha));
}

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

	return cast_like(plus(lt_mul(y, lt_mul(widened(call->in[2]), call->in[3])), call->in[6]),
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

/* Returns MatMulNBits's zero points as u8 [rows, blocks]. By default they are in the middle. */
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
 * An encoding's scales are positive. Complementing the codes and the zero point of a block negates
 * its numbers, and a block whose scale is 0 gets codes and a zero point of 0.
 */
static lt_tensor *encoded_blocks(const struct node *node, int64_t rows, int64_t depth,
				 int64_t block)
{
	int64_t bits = integer_attribute(node, "bits", 4), blocks = (depth + block - 1) / block;
	lt_tensor *scale = lt_reshape(constant_of(node, 2), LT_SHAPE(rows, blocks));
	lt_tensor *zero = block_zero_points(constant_of(node, 3), bits, LT_SHAPE(rows, blocks));
	lt_tensor *codes =
		lt_reshape(constant_of(node, 1), LT_SHAPE(rows, blocks, block * bits / 8));
	lt_tensor *flips = lt_mul(lt_cast(lt_lt(scale, lt_int(0)), LT_U8), lt_int(UINT8_MAX));
	lt_tensor *counts = lt_ne(scale, lt_int(0));

	zero = lt_mul(lt_bitwise_xor(zero, lt_right_shift(flips, lt_int(8 - bits))), counts);
	codes = lt_mul(lt_bitwise_xor(codes, lt_unsqueeze(flips, LT_AXES(2))),
		       lt_unsqueeze(counts, LT_AXES(2)));
	codes = lt_contiguous(lt_slice(lt_flatten(codes, 1, 2), 1, 0, (depth * bits + 7) / 8, 1));
	return lt_encoded_from(codes, LT_SHAPE(rows, depth), bits == 4 ? "affine_u4" : "affine_u8",
			       lt_where(counts, lt_abs(widened(scale)), lt_int(1)), zero,
			       LT_ENCODING(.block = block));
}

static lt_status prepare_block_matmul(lt_model *model, struct node *node)
{
	int64_t rows = integer_attribute(node, "N", 0), depth = integer_attribute(node, "K", 0);
	int64_t block = integer_attribute(node, "block_size", 0);
	lt_tensor *weight;

	if (check_extent("N", rows, 1) || check_extent("K", depth, 1) ||
	    check_extent("block_size", block, 2))
		return failed();
	if (!constant_of(node, 1) || !constant_of(node, 2) ||
	    (input_of(node, 3) && !constant_of(node, 3)))
		return fail(LT_ERR_UNAVAILABLE,
			    "its weight, scales and zero points must be constants");
	weight = encoded_blocks(node, rows, depth, block);
	TRY(set_input(model, node, 1,
		      constant_new(model, model->is_on_cpu ? lt_pack(weight) : weight)));
	drop_input(node, 2);
	drop_input(node, 3);
	return LT_OK;
}

/* Level 4 is the file's permission to round the rows to 8 bits. */
static lt_tensor *block_matmul(struct call *call)
{
	bool may_round = integer_attribute(call->node, "accuracy_level", 0) == 4;

	return lt_linear_rounded(call->in[0], call->in[1], call->in[5],
				 may_round ? LT_ROUND_TO_I8 : LT_ROUND_NOTHING);
}

const struct operator_row microsoft_operators[] = {
	{ "BiasGelu", 1, biased_activation, "TT", .unary = lt_gelu },
	{ "DynamicQuantizeMatMul", 1, dynamic_matmul, "TTTtt", .prepare = prepare_dynamic_matmul },
	{ "EmbedLayerNormalization", 1, embed_layer_norm, "TtTTtTTtt",
	  "epsilon:f mask_index_type:i", 3 },
	{ "FastGelu", 1, biased_activation, "Tt", .unary = lt_gelu_tanh },
	{ "FusedMatMul", 1, fused_matmul, "TT",
	  "alpha:f transA:i transB:i transBatchA:i=0 transBatchB:i=0",
	  .prepare = prepare_fused_matmul },
	{ "Gelu", 1, apply_unary, "T", .unary = lt_gelu },
	{ "MatMulIntegerToFloat", 1, matmul_to_float, "TTTTttt",
	  .prepare = prepare_matmul_to_float },
	{ "MatMulNBits", 1, block_matmul, "TTTt-t",
	  "K:i! N:i! accuracy_level:i bits:i=4|8 block_size:i! weight_prepacked:i=0",
	  .traits = NEEDS_PREPARING, .prepare = prepare_block_matmul },
	{ "QLinearAdd", 1, quantized_binary, "TTtTTtTt", .binary = lt_add },
	{ "QLinearGlobalAveragePool", 1, quantized_global_average, "TTTTT", "channels_last:i" },
	{ "QLinearMul", 1, quantized_binary, "TTtTTtTt", .binary = lt_mul },
	{ "QuickGelu", 1, quick_gelu, "T", "alpha:f" },
	{ "SkipLayerNormalization", 1, skip_layer_norm, "TTTtt", "epsilon:f", 4, NEEDS_PREPARING,
	  refuse_statistics },
	{ "SkipSimplifiedLayerNormalization", 1, skip_rms_norm, "TTTt", "epsilon:f", 4,
	  NEEDS_PREPARING, refuse_statistics },
	{ NULL },
};
