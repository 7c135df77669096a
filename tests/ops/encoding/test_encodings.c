/* SPDX-License-Identifier: MIT */
/* Encoding, decoding and packing, and what else a quantized tensor can take part in. */
#include <string.h>

#include "encodings.h"

static double largest(const lt_tensor *x)
{
	double value;

	assert_ok(lt_item(lt_cast(lt_max(lt_abs(x), LT_ALL_AXES, false), LT_F64), LT_F64, &value));
	return value;
}

/* The guide gives this bound: an error of one step, if the codes were spread over -max to max. */
static void assert_within_a_step(const lt_tensor *x, const lt_tensor *encoded, int bits)
{
	assert_close(lt_dequantize(encoded), lt_cast(x, LT_F32), 0, 2.5 * largest(x) / (1 << bits));
}

TEST(each_encoding_keeps_its_bound_and_its_size)
{
	FOR_EACH_ENCODING(encoding)
	{
		FOR_ROUNDS(round, 8) {
			int64_t in = random_row_length(encoding, 600);
			lt_tensor *x = random_layout(
				random_tensor(LT_SHAPE(2, 3, in), random_float_dtype()));
			lt_tensor *encoded = encoded_at_random(x, encoding);

			assert_string_equal(lt_encoding_of(encoded), encoding->name);
			assert_int_equal(lt_nbytes(encoded),
					 6 * (encoding->elements ?
						      in / encoding->elements * encoding->bytes :
						      (in * encoding->bits + 7) / 8));
			assert_within_a_step(x, encoded, encoding->bits);
		}
	}
}

TEST(blocks_of_zeros_of_one_large_value_and_of_one_sign)
{
	FOR_EACH_ENCODING(encoding)
	{
		FOR_ROUNDS(round, 2) {
			lt_tensor *x = lt_zeros(LT_SHAPE(1, 256), LT_F32, NULL);
			lt_tensor *sign = lt_int(round ? -1 : 1), *shifted;

			assert_same(lt_dequantize(encoded_at_random(x, encoding)), x);
			assert_ok(lt_copy_(lt_select(x, 1, 77), lt_mul(sign, lt_float(3e4))));
			assert_within_a_step(x, encoded_at_random(x, encoding), encoding->bits);
			shifted = lt_mul(lt_add(random_tensor(LT_SHAPE(1, 256), LT_F32), lt_int(9)),
					 sign);
			assert_within_a_step(shifted, encoded_at_random(shifted, encoding),
					     encoding->bits);
		}
	}
}

TEST(four_bit_values_lie_low_half_first_and_the_last_block_may_be_short)
{
	lt_tensor *values = TENSOR(LT_U8, LT_SHAPE(1, 3), 0x21, 0x8f, 0x07);
	lt_tensor *scale = TENSOR(LT_F32, LT_SHAPE(1, 2), 1, 10);

	assert_values(lt_dequantize(lt_encoded_from(values, LT_SHAPE(1, 5), "affine_i4", scale,
						    LT_NONE, LT_ENCODING(.block = 3))),
		      1, 2, -1, -80, 70);
	assert_values(lt_dequantize(lt_encoded_from(values, LT_SHAPE(1, 5), "affine_u4", scale,
						    lt_int(1), LT_ENCODING(.block = 3))),
		      0, 1, 14, 70, 60);
}

static lt_tensor *rebuilt(const lt_tensor *x, bool is_affine)
{
	int axis = lt_quantized_axis(x);

	return lt_encoded_from(
		lt_quantized_values(x), lt_shape_of(x), lt_encoding_of(x),
		is_affine ? lt_quantized_scale(x) : LT_NONE,
		is_affine ? lt_quantized_zero_point(x) : LT_NONE,
		LT_ENCODING(.block = lt_quantized_block(x), .axis = axis < 0 ? 0 : axis));
}

TEST(parts_clones_moves_and_rows_are_the_same_packed_or_not)
{
	FOR_EACH_ENCODING(encoding)
	{
		FOR_ROUNDS(round, 6) {
			int64_t out = random_int(1, 70), in = random_row_length(encoding, 600);
			lt_tensor *x = encoded_at_random(random_tensor(LT_SHAPE(out, in), LT_F32),
							 encoding);
			lt_tensor *numbers = lt_dequantize(x), *given = round % 2 ? lt_pack(x) : x;
			lt_tensor *index =
				lt_remainder(random_tensor(LT_SHAPE(2, 3), LT_I64), lt_int(out));

			assert_int_equal(lt_is_packed(given), round % 2);
			assert_same(lt_quantized_values(given), lt_quantized_values(x));
			assert_same(lt_dequantize(rebuilt(given, !encoding->elements)), numbers);
			assert_same(lt_dequantize(lt_clone(given)), numbers);
			assert_same(lt_dequantize(on_reference(given)), numbers);
			assert_same(lt_embedding(index, given, NULL),
				    lt_embedding(index, numbers, NULL));
		}
	}
}

TEST(the_padding_of_a_packed_table_has_no_rows)
{
	lt_tensor *table = random_tensor(LT_SHAPE(5, 9), LT_BF16), *packed = lt_pack(table);
	lt_tensor *index = TENSOR(LT_I64, LT_SHAPE(2), 4, 0);

	assert_same(lt_embedding(index, packed, NULL), lt_embedding(index, table, NULL));
	assert_refused(lt_data(lt_to_device(
			       lt_embedding(TENSOR(LT_I64, LT_SHAPE(1), 5), packed, NULL), "cpu")),
		       LT_ERR_INDEX, "");
}

TEST(tensors_without_elements)
{
	FOR_EACH_ENCODING(encoding)
	{
		FOR_ROUNDS(round, 2) {
			lt_shape shape = round ? LT_SHAPE(3, 0) : LT_SHAPE(0, 256);
			lt_tensor *x = lt_zeros(shape, LT_F32, NULL);
			lt_tensor *packed = lt_pack(lt_encode(x, encoding->name, NULL));

			assert_same(lt_dequantize(packed), x);
			assert_same(lt_linear(x, packed, LT_NONE), lt_linear(x, x, LT_NONE));
		}
	}
}

TEST(bad_encodings_are_named)
{
	lt_tensor *x = lt_ones(LT_SHAPE(2, 96), LT_F32, NULL), *bytes = lt_cast(x, LT_U8);

	assert_refused(lt_encode(x, "Q3_K", NULL), LT_ERR_ARGUMENT, "not one of affine_i8, ");
	assert_refused(lt_encode(x, "Q4_K", NULL), LT_ERR_SHAPE,
		       "a row of 96 is no multiple of Q4_K's block of 256");
	assert_refused(lt_encode(x, "Q4_0", LT_ENCODING(.block = 32)), LT_ERR_ARGUMENT,
		       "blocks of its own");
	assert_refused(lt_encode(lt_div(x, lt_int(0)), "Q8_0", NULL), LT_ERR_ARGUMENT, "infinity");
	assert_refused(lt_encode(lt_mul(x, lt_float(1e30)), "Q8_0", NULL), LT_ERR_ARGUMENT, "f16");
	assert_refused(lt_encode(TENSOR(LT_F32, LT_SHAPE(2), FLT_MAX, -FLT_MAX), "affine_u8", NULL),
		       LT_ERR_ARGUMENT, "so large");
	assert_refused(lt_encoded_from(bytes, LT_SHAPE(2, 96), "Q8_0", LT_NONE, LT_NONE, NULL),
		       LT_ERR_SHAPE, "needs [2, 102]");
	assert_refused(lt_quantized_scale(lt_encode(x, "Q8_0", NULL)), LT_ERR_DTYPE,
		       "not an affine encoding");
	assert_refused(lt_pack(lt_flatten(x, 0, 1)), LT_ERR_SHAPE, "[out, in]");
	assert_refused(lt_pack(lt_cast(x, LT_I32)), LT_ERR_DTYPE, "i32");
}
