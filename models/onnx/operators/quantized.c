/* SPDX-License-Identifier: MIT */
/* Quantizing, dequantizing, and the products and convolutions of integers. */
#include "onnx/operators/shared.h"

/* pack_integer_weight() adds the sum of each of the weight's columns, less its zero point, here. */
#define COLUMN_SUMS 12

lt_tensor *quantize_to(lt_dtype dtype, const lt_tensor *x, const lt_tensor *scale,
		       const lt_tensor *zero_point)
{
	return lt_cast(plus(widened(lt_round(lt_div(x, scale))), zero_point), dtype);
}

static lt_tensor *minus(const lt_tensor *x, const lt_tensor *zero_point)
{
	return zero_point == LT_NONE ? (lt_tensor *)x : lt_sub(x, zero_point);
}

lt_tensor *dequantized(const lt_tensor *x, const lt_tensor *scale, const lt_tensor *zero_point)
{
	return lt_mul(minus(lt_cast(x, LT_F32), zero_point), scale);
}

lt_tensor *scalar_if_single(const lt_tensor *x)
{
	return x != LT_NONE && lt_numel(x) == 1 ? lt_reshape(x, LT_SHAPE_0D) : (lt_tensor *)x;
}

/* Shapes a scale or a zero point so that it broadcasts to the first input. */
static lt_tensor *spread(const struct call *call, size_t input)
{
	int64_t block = integer_attribute(call->node, "block_size", 0), extent;
	lt_tensor *x = call->in[input];
	int axis;

	if (x == LT_NONE || lt_numel(x) == 1)
		return scalar_if_single(x);
	if (axis_attribute(call, 1, &axis) || check_extent("block_size", block, 0))
		return NULL;
	extent = lt_dim(call->in[0], axis);
	if (block)
		return lt_take(x, axis, lt_floor_divide(count_to(extent), lt_int(block)));
	return along(lt_reshape(x, LT_SHAPE(extent)), axis, lt_ndim(call->in[0]));
}

lt_tensor *quantize_input(struct call *call)
{
	lt_dtype dtype = has(call, 2) ? lt_dtype_of(call->in[2]) : LT_U8;
	lt_dtype precision = dtype_attribute(call->node, "precision", lt_dtype_of(call->in[1]));

	precision = is_float(precision) ? precision : LT_F64;
	return quantize_to(dtype_attribute(call->node, "output_dtype", dtype),
			   lt_cast(call->in[0], precision), lt_cast(spread(call, 1), precision),
			   spread(call, 2));
}

lt_tensor *dequantize_input(struct call *call)
{
	return lt_cast(dequantized(call->in[0], spread(call, 1), spread(call, 2)),
		       dtype_attribute(call->node, "output_dtype", lt_dtype_of(call->in[1])));
}

lt_tensor *quantize_dynamically(const lt_tensor *x, lt_tensor **scale, lt_tensor **zero_point)
{
	const lt_tensor *some = lt_numel(x) ? x : lt_zeros(LT_SHAPE(1), LT_F32, NULL);
	lt_tensor *low = lt_minimum(lt_min(some, LT_ALL_AXES, false), lt_int(0));
	lt_tensor *range = lt_sub(lt_maximum(lt_max(some, LT_ALL_AXES, false), lt_int(0)), low);

	*scale = lt_where(lt_eq(range, lt_int(0)), lt_int(1), lt_div(range, lt_int(UINT8_MAX)));
	*zero_point = quantize_to(LT_U8, lt_neg(low), *scale, LT_NONE);
	return quantize_to(LT_U8, x, *scale, *zero_point);
}

static lt_tensor *dynamic_quantize(struct call *call)
{
	return quantize_dynamically(call->in[0], &call->out[1], &call->out[2]);
}

/*
 * An encoding's scales are positive. Complementing the codes and the zero point of a block negates
 * its numbers, and a block whose scale is 0 gets codes and a zero point of 0.
 */
lt_tensor *encode_blocks(const lt_tensor *codes, const lt_tensor *scales,
			 const lt_tensor *zero_points, int64_t depth, int64_t block, int bits)
{
	lt_tensor *flips = lt_mul(lt_cast(lt_lt(scales, lt_int(0)), LT_U8), lt_int(UINT8_MAX));
	lt_tensor *counts = lt_ne(scales, lt_int(0));
	lt_shape shape = lt_shape_of(scales);

	if (!scales)
		return NULL;
	zero_points = lt_mul(lt_bitwise_xor(zero_points, lt_right_shift(flips, lt_int(8 - bits))),
			     counts);
	codes = lt_reshape(codes, LT_SHAPE(shape.dims[0], shape.dims[1], block * bits / 8));
	codes = lt_mul(lt_bitwise_xor(codes, lt_unsqueeze(flips, LT_AXES(2))),
		       lt_unsqueeze(counts, LT_AXES(2)));
	codes = lt_contiguous(lt_slice(lt_flatten(codes, 1, 2), 1, 0, (depth * bits + 7) / 8, 1));
	return lt_encoded_from(codes, LT_SHAPE(shape.dims[0], depth),
			       bits == 4 ? "affine_u4" : "affine_u8",
			       lt_where(counts, lt_abs(widened(scales)), lt_int(1)), zero_points,
			       LT_ENCODING(.block = block));
}

/* Returns integers of `bits` bits as u8, moved up by half their range if they are signed. */
static lt_tensor *as_unsigned(const lt_tensor *x, int bits)
{
	return lt_cast(lt_add(lt_cast(x, LT_I16), lt_int((lt_dtype_of(x) == LT_I8) << (bits - 1))),
		       LT_U8);
}

lt_tensor *encode_integers(const lt_tensor *codes, const lt_tensor *scales,
			   const lt_tensor *zero_points, int64_t block, int bits)
{
	int64_t depth = lt_dim(codes, 1);

	if (!codes || !scales)
		return NULL;
	zero_points = lt_full(zero_points == LT_NONE ? lt_int(0) : zero_points, lt_shape_of(scales),
			      lt_dtype_of(codes), NULL);
	codes = lt_pad(as_unsigned(codes, bits), LT_AXES(1), &(int64_t){ 0 },
		       &(int64_t){ lt_dim(scales, 1) * block - depth }, LT_PAD_CONSTANT, LT_NONE);
	if (bits == 4)
		codes = lt_bitwise_or(
			lt_slice(codes, 1, 0, INT64_MAX, 2),
			lt_left_shift(lt_slice(codes, 1, 1, INT64_MAX, 2), lt_int(4)));
	return encode_blocks(codes, scales, as_unsigned(zero_points, bits), depth, block, bits);
}

static bool is_byte(const lt_tensor *x)
{
	return lt_dtype_of(x) == LT_I8 || lt_dtype_of(x) == LT_U8;
}

lt_status pack_integer_weight(lt_model *model, struct node *node, size_t b, size_t b_zero)
{
	const lt_tensor *weight = constant_of(node, b);
	const lt_tensor *zero = input_of(node, b_zero) ? constant_of(node, b_zero) : LT_NONE;
	struct value *source = input_of(node, b);
	struct integers any;
	lt_tensor *sums;

	if (!model->is_on_cpu || !weight || !zero || lt_ndim(weight) != 2 || !lt_numel(weight) ||
	    !is_byte(weight) || (zero != LT_NONE && lt_ndim(zero) > 1))
		return LT_OK;
	if (!source->forms[PACKED_TRANSPOSE])
		source->forms[PACKED_TRANSPOSE] = constant_new(model, lt_pack(lt_t(weight)));
	if (!source->forms[PACKED_TRANSPOSE])
		return failed();
	sums = lt_cast(lt_integer_linear(lt_ones(LT_SHAPE(lt_dim(weight, 0)), LT_U8, NULL),
					 source->forms[PACKED_TRANSPOSE]->constant, LT_NONE),
		       LT_I64);
	if (zero != LT_NONE) {
		sums = lt_sub(sums, lt_mul(lt_cast(zero, LT_I64), lt_int(lt_dim(weight, 0))));
		any = integers_of(lt_any(zero, LT_ALL_AXES, false));
		if (!any.at)
			return failed();
		if (!*any.at)
			drop_input(node, b_zero);
	}
	TRY(set_input(model, node, COLUMN_SUMS, constant_new(model, lt_cast(sums, LT_I32))));
	return set_input(model, node, b, source->forms[PACKED_TRANSPOSE]);
}

/* A vector of the left operand's parameters has one for each of its rows. */
static lt_tensor *by_row(const lt_tensor *x)
{
	return x != LT_NONE && lt_numel(x) != 1 && lt_ndim(x) == 1 ? along(x, 0, 2) :
								     scalar_if_single(x);
}

/* With a packed weight, (a - za)(b - zb) is computed as ab - za * sum(b - zb) - sum(a) * zb. */
lt_tensor *integer_product(const struct call *call, const lt_tensor *a, const lt_tensor *a_zero,
			   size_t b, size_t b_zero)
{
	lt_tensor *offsets = LT_NONE, *y;

	a_zero = by_row(a_zero);
	if (!lt_is_packed(call->in[b]))
		return lt_matmul(minus(lt_cast(a, LT_I32), a_zero),
				 minus(lt_cast(call->in[b], LT_I32), call->in[b_zero]));
	if (a_zero != LT_NONE)
		offsets = lt_neg(lt_mul(call->in[COLUMN_SUMS], a_zero));
	if (offsets == LT_NONE || lt_ndim(offsets) == 1)
		y = lt_integer_linear(a, call->in[b], offsets);
	else
		y = lt_add(lt_integer_linear(a, call->in[b], LT_NONE), offsets);
	if (!has(call, b_zero))
		return y;
	return lt_sub(y, lt_mul(lt_cast(lt_sum(a, LT_AXES(-1), true), LT_I32), call->in[b_zero]));
}

static lt_status prepare_matmul_integer(lt_model *model, struct node *node)
{
	return pack_integer_weight(model, node, 1, 3);
}

static lt_tensor *matmul_integer(struct call *call)
{
	return integer_product(call, call->in[0], call->in[2], 1, 3);
}

static lt_status prepare_quantized_matmul(lt_model *model, struct node *node)
{
	return pack_integer_weight(model, node, 3, 5);
}

/* Gives the factor from the sums to the result, for inputs in the order of QLinearConv's. */
static lt_tensor *requantizing_scale(const struct call *call)
{
	return lt_div(lt_mul(widened(by_row(call->in[1])), scalar_if_single(call->in[4])),
		      scalar_if_single(call->in[6]));
}

static lt_tensor *quantized_matmul(struct call *call)
{
	lt_tensor *y = lt_mul(integer_product(call, call->in[0], call->in[2], 3, 5),
			      requantizing_scale(call));

	return cast_like(lt_add(lt_round(y), scalar_if_single(call->in[7])), call->in[7]);
}

/* Converts between i8 and u8 by a shift of 128, which keeps the difference of any two codes. */
static lt_tensor *shifted_to(const lt_tensor *codes, lt_dtype dtype)
{
	if (lt_dtype_of(codes) == dtype)
		return (lt_tensor *)codes;
	return lt_cast(lt_bitwise_xor(lt_cast(codes, LT_U8), lt_int(128)), dtype);
}

/*
 * Dot-product instructions multiply signed bytes by unsigned ones, so the weight is given the sign
 * that the image lacks. An image whose zero point is not a constant is usually u8.
 */
static lt_status pack_filters(lt_model *model, struct node *node, size_t input, size_t zero_input)
{
	const lt_tensor *weight = constant_of(node, input), *zero = constant_of(node, zero_input);
	bool is_signed = constant_of(node, 2) && lt_dtype_of(constant_of(node, 2)) == LT_I8;
	struct value **packed = &node->inputs[input]->forms[PACKED_FILTERS];
	lt_dtype dtype = is_signed ? LT_U8 : LT_I8;

	if (!suits_packing(model, node, input) || !is_byte(weight) || lt_dim(weight, 1) < 2 ||
	    (input_of(node, zero_input) && (!zero || lt_dtype_of(zero) != lt_dtype_of(weight))))
		return LT_OK;
	*packed = *packed ?: constant_new(model, lt_pack(shifted_to(weight, dtype)));
	if (!*packed)
		return failed();
	/* Another node may have packed the weight first, with the other sign. */
	dtype = lt_dtype_of((*packed)->constant);
	if (dtype != lt_dtype_of(weight)) {
		zero = zero ?: lt_zeros(LT_SHAPE_0D, lt_dtype_of(weight), NULL);
		TRY(set_input(model, node, zero_input,
			      constant_new(model, shifted_to(zero, dtype))));
	}
	return set_input(model, node, input, *packed);
}

static lt_status prepare_conv_integer(lt_model *model, struct node *node)
{
	return pack_filters(model, node, 1, 3);
}

static lt_tensor *conv_integer(struct call *call)
{
	lt_conv_nd_options options;
	lt_tensor **in = call->in;

	if (read_conv_options(call->node, in[0], in[1], &options))
		return NULL;
	return lt_integer_conv_nd(in[0], in[1], LT_NONE, scalar_if_single(in[2]),
				  scalar_if_single(in[3]), &options);
}

static lt_status prepare_quantized_conv(lt_model *model, struct node *node)
{
	return pack_filters(model, node, 3, 5);
}

static lt_tensor *quantized_conv(struct call *call)
{
	lt_conv_nd_options options;
	lt_tensor **in = call->in;

	if (read_conv_options(call->node, in[0], in[3], &options))
		return NULL;
	return lt_requantized_conv_nd(in[0], in[3], in[8], scalar_if_single(in[2]),
				      scalar_if_single(in[5]), requantizing_scale(call),
				      scalar_if_single(in[7]), &options);
}

const struct operator_row quantized_operators[] = {
	{ "ConvInteger", 10, conv_integer, "TTtt", WINDOW " group:i",
	  .prepare = prepare_conv_integer },
	{ "DequantizeLinear", 10, dequantize_input, "TTt", "axis:i block_size:i output_dtype:d",
	  .traits = TAKES_FOUR_BITS },
	{ "DynamicQuantizeLinear", 11, dynamic_quantize, "T", .outputs = 3 },
	{ "MatMulInteger", 10, matmul_integer, "TTtt", .prepare = prepare_matmul_integer },
	{ "QLinearConv", 10, quantized_conv, "TTTTTTTTt", WINDOW " group:i",
	  .prepare = prepare_quantized_conv },
	{ "QLinearMatMul", 10, quantized_matmul, "TTTTTTTT", .prepare = prepare_quantized_matmul },
	{ "QuantizeLinear", 10, quantize_input, "TTt",
	  "axis:i block_size:i output_dtype:d precision:d saturate:i" },
	{ NULL },
};
