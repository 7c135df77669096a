/* SPDX-License-Identifier: MIT */
/* Conversions between dtypes, and copies between layouts. */
#include "compare.h"

static void check_casts(const lt_tensor *x)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *copy = on_reference(x);

	for (lt_dtype dtype = LT_BOOL; dtype <= LT_F64; dtype++)
		assert_same(lt_cast(x, dtype), lt_cast(copy, dtype));
	lt_scope_close(scope);
}

TEST(any_bits_convert_as_in_the_reference)
{
	for (lt_dtype dtype = LT_BOOL; dtype <= LT_F64; dtype++) {
		for (size_t i = 0; i < ARRAY_SIZE(awkward_lengths); i++) {
			lt_shape shape = LT_SHAPE(awkward_lengths[i]);

			check_casts(lt_from_data(lt_data(random_tensor(shape, LT_U64)), shape,
						 dtype, NULL));
		}
		check_casts(special_values(dtype));
	}
}

TEST(every_half_converts_as_in_the_reference)
{
	static uint16_t bits[1 << 16];

	for (size_t i = 0; i < ARRAY_SIZE(bits); i++)
		bits[i] = (uint16_t)i;
	for (lt_dtype dtype = LT_F16; dtype <= LT_BF16; dtype++) {
		lt_tensor *halves = lt_from_data(bits, LT_SHAPE(ARRAY_SIZE(bits)), dtype, NULL);

		for (lt_dtype wide = LT_F32; wide <= LT_F64; wide++) {
			assert_same(lt_cast(halves, wide), lt_cast(on_reference(halves), wide));
			assert_same(lt_cast(lt_cast(halves, wide), dtype), halves);
		}
	}
}

/* Powers of two are the integers' limits, and 2^a + 2^b is a tie for some float. */
TEST(limits_and_ties_convert_as_in_the_reference)
{
	enum { COUNT = 4000 };
	static double floats[COUNT];
	static uint64_t integers[COUNT];

	for (int i = 0; i < COUNT; i++) {
		int tie = (int[]){ 8, 11, 24, 53, 64 }[random_int(0, 4)],
		    top = (int)random_int(0, 63);
		int sign = random_int(0, 1) ? 1 : -1;
		double tied = ldexp(1 + (tie < 53) * ldexp(random_int(1, 3), -tie),
				    (int)random_int(-26, 65));

		floats[i] = sign * nextafter(tied, tied * random_int(0, 2));
		integers[i] = sign * ((1ull << top) +
				      (top >= tie ? (uint64_t)random_int(1, 3) << (top - tie) : 0) +
				      random_int(-1, 1));
	}
	for (lt_dtype dtype = LT_I32; dtype <= LT_U64; dtype++)
		check_casts(lt_cast(lt_from_data(integers, LT_SHAPE(COUNT), LT_U64, NULL), dtype));
	for (lt_dtype dtype = LT_F32; dtype <= LT_F64; dtype++)
		check_casts(lt_cast(lt_from_data(floats, LT_SHAPE(COUNT), LT_F64, NULL), dtype));
}

TEST(halves_are_rounded_once)
{
	static const int64_t integers[] = { (1ll << 62) + (1ll << 54) + 1,
					    (1ll << 62) + (1ll << 54) };

	assert_values(TENSOR(LT_F16, LT_SHAPE(4), 1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-11,
			     65520 - 0x1p-20, 65520),
		      1 + 0x1p-10, 1, 65504, INFINITY);
	assert_values(TENSOR(LT_BF16, LT_SHAPE(2), 1 + 0x1p-8 + 0x1p-40, 0x1p-134 + 0x1p-170),
		      1 + 0x1p-7, 0x1p-133);
	assert_values(lt_cast(lt_from_data(integers, LT_SHAPE(2), LT_I64, NULL), LT_BF16),
		      0x1p62 + 0x1p55, 0x1p62);
}

TEST(floats_saturate_and_nan_becomes_zero)
{
	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		lt_tensor *x =
			TENSOR(dtype, LT_SHAPE(6), NAN, INFINITY, -INFINITY, 300, -1.75, 2.75);

		assert_values(lt_cast(x, LT_U8), 0, 255, 0, 255, 0, 2);
		assert_values(lt_cast(x, LT_I32), 0, INT32_MAX, INT32_MIN, 300, -1, 2);
		assert_values(lt_cast(x, LT_BOOL), 1, 1, 1, 1, 1, 1);
	}
}

TEST(any_bool_byte_but_zero_is_one)
{
	uint8_t bytes[] = { 0, 1, 2, 255 };
	lt_tensor *x = lt_wrap(bytes, sizeof(bytes), LT_SHAPE(4), LT_BOOL, NULL);

	for (lt_dtype dtype = LT_I8; dtype <= LT_F64; dtype++)
		assert_values(lt_cast(x, dtype), 0, 1, 1, 1);
	assert_values(lt_eq(x, lt_bool(true)), 0, 1, 1, 1);
}

TEST(copies_between_layouts_match_the_reference)
{
	FOR_ROUNDS(round, 500) {
		lt_shape shape =
			round % 10 ? random_shape(0, 3, 1, 20) : random_large_shape(100000);
		lt_dtype from = random_dtype(), to = random_int(0, 2) ? from : random_dtype();
		lt_tensor *values =
			random_tensor(random_int(0, 2) ? shape : random_narrowing(shape), from);
		lt_tensor *source = random_layout(values),
			  *out = random_layout(lt_zeros(shape, to, NULL));

		assert_ok(lt_copy_(out, source));
		assert_same(out, lt_expand(lt_cast(on_reference(values), to), shape));
	}
}

/* The library's copies take part in every other comparison, so this one reads memory itself. */
TEST(transposes_put_each_element_in_its_place)
{
	FOR_ROUNDS(round, 200) {
		lt_shape shape = random_shape(2, 2, 1, round % 10 ? 40 : 300);
		lt_tensor *x = random_tensor(shape, (lt_dtype)random_int(LT_U8, LT_U64));
		const char *before = lt_data(x), *after = lt_data(lt_clone(lt_transpose(x, 0, 1)));
		int64_t size = lt_dtype_size(lt_dtype_of(x)), rows = shape.dims[0],
			columns = shape.dims[1];

		for (int64_t i = 0; i < rows * columns; i++)
			assert_memory_equal(after + (i % columns * rows + i / columns) * size,
					    before + i * size, size);
	}
}
