/* SPDX-License-Identifier: MIT */
/* Dividing many integers by one divisor, which the CPU does by multiplying. */
#include "compare.h"
#include "lists.h"

static void check_divisions(const lt_tensor *x, const lt_tensor *divisor)
{
	lt_tensor *(*const ops[])(const lt_tensor *a,
				  const lt_tensor *b) = { lt_floor_divide, lt_remainder,
							  lt_trunc_divide, lt_fmod };

	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		assert_same(ops[i](x, divisor), ops[i](on_reference(x), on_reference(divisor)));
}

TEST(every_byte_is_divided_by_every_byte)
{
	skip_when_emulated();
	FOR_ROUNDS(round, 512) {
		lt_tensor *all = lt_cast(counting(LT_SHAPE(256)), round % 2 ? LT_U8 : LT_I8);

		check_divisions(all, lt_select(all, 0, round / 2));
	}
}

/* A wrong multiplier shows first beside the largest multiples of the divisor. */
TEST(wide_integers_are_divided_by_divisors_of_every_size)
{
	static const lt_dtype dtypes[] = { LT_I16, LT_U16, LT_I32, LT_U32, LT_I64, LT_U64 };

	FOR_ROUNDS(round, 240) {
		lt_dtype dtype = dtypes[round % ARRAY_SIZE(dtypes)];
		lt_tensor *special = special_values(dtype), *divisor, *x, *multiples;

		divisor =
			round < 6 * lt_numel(special) ?
				lt_select(special, 0, round / 6) :
				lt_right_shift(random_tensor(LT_SHAPE_0D, dtype),
					       lt_int(random_int(0, 8 * lt_dtype_size(dtype) - 2)));
		x = lt_cat(LIST(special, random_tensor(LT_SHAPE(random_int(1, 40)), dtype)), 0);
		multiples = lt_sub(x, lt_fmod(x, divisor));
		check_divisions(lt_cat(LIST(x, multiples, lt_sub(multiples, lt_int(1))), 0),
				divisor);
	}
}
