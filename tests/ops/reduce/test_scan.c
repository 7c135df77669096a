/* SPDX-License-Identifier: MIT */
/* Running sums and products, and differences. */
#include "compare.h"
#include "lists.h"

TEST(scans_by_hand)
{
	lt_tensor *x = TENSOR(LT_I8, LT_SHAPE(2, 3), 100, 100, 2, -1, 0, 5);

	assert_same(lt_cumsum(x, 1, false),
		    TENSOR(LT_I64, LT_SHAPE(2, 3), 100, 200, 202, -1, -1, 4));
	assert_values(lt_cumsum(x, 0, true), 0, 0, 0, 100, 100, 2, 99, 100, 7);
	assert_values(lt_cumprod(x, -1, true), 1, 100, 10000, 20000, 1, -1, 0, 0);
	assert_same(lt_cumsum(MASK(1, 0, 1), 0, false), INDICES(1, 1, 2));
	assert_same(lt_cumprod(lt_zeros(LT_SHAPE(0), LT_F16, NULL), 0, true), VECTOR(LT_F16, 1));
	assert_values(lt_cumsum(VECTOR(LT_F32, 1, INFINITY, -INFINITY, 1), 0, false), 1, INFINITY,
		      NAN, NAN);
	assert_refused(lt_cumsum(x, 2, false), LT_ERR_INDEX, "cumsum: axis 2");
}

/* Small whole numbers add, and signs multiply, without rounding; odd integers never wrap to 0. */
TEST(exact_scans_match_the_reference)
{
	FOR_ROUNDS(round, 250) {
		lt_shape shape = round % 10 ? random_shape(1, 4, 0, 7) : random_large_shape(50000);
		lt_dtype dtype = random_dtype();
		lt_tensor *x = random_tensor(random_int(0, 3) ? shape : random_narrowing(shape),
					     is_float(dtype) ? LT_I8 : dtype);
		__typeof__(lt_cumsum) *scan = random_int(0, 2) ? lt_cumsum : lt_cumprod;
		int axis = (int)random_int(0, shape.ndim - 1);

		if (scan == lt_cumprod && is_float(dtype))
			x = lt_where(lt_lt(x, lt_int(0)), lt_int(-1), lt_int(1));
		else if (scan == lt_cumprod && dtype != LT_BOOL)
			x = lt_bitwise_or(x, lt_int(1));
		x = lt_expand(random_layout(lt_cast(x, dtype)), shape);
		assert_same(scan(x, axis, false), scan(on_reference(x), axis, false));
	}
}

TEST(float_scans_are_close_and_the_same_in_every_layout)
{
	FOR_ROUNDS(round, 20) {
		lt_tensor *x =
			lt_abs(random_tensor(random_large_shape(round % 2 ? 50000 : 2000), LT_F32));
		int axis = (int)random_int(0, lt_ndim(x) - 1);
		lt_tensor *sums = lt_cumsum(x, axis, false);

		assert_close(sums, lt_cumsum(on_reference(x), axis, false), 8 * FLT_EPSILON, 0);
		for (int layout = 0; layout < 3; layout++)
			assert_same_bits(lt_cumsum(random_layout(x), axis, false), sums);
	}
}

TEST(running_sum_of_two_to_the_25_ones_ends_right)
{
	lt_tensor *ones = lt_expand(VECTOR(LT_F32, 1), LT_SHAPE(1 << 25));

	skip_when_emulated();
	assert_values(lt_select(lt_cumsum(ones, 0, false), 0, -1), 1 << 25);
}

TEST(differences_by_hand)
{
	lt_tensor *x = INDICES(1, 4, 9, 16);

	assert_values(lt_diff(x, 0, 1, LT_NONE, LT_NONE), 3, 5, 7);
	assert_values(lt_diff(x, 0, 2, INDICES(0), INDICES(20)), 2, 2, 2, -3);
	assert_same(lt_diff(x, 0, 0, LT_NONE, LT_NONE), x);
	assert_same(lt_diff(MASK(1, 1, 0), 0, 1, LT_NONE, LT_NONE), MASK(0, 1));
	assert_shape(lt_diff(x, 0, INT64_MAX, LT_NONE, x), LT_SHAPE(0));
	assert_refused(lt_diff(x, 0, -1, LT_NONE, LT_NONE), LT_ERR_ARGUMENT, "order");
}

TEST(a_long_line_of_integers_is_summed_across_its_chunks)
{
	lt_tensor *x = random_tensor(LT_SHAPE(140001), LT_I64);

	skip_when_emulated();
	assert_same(lt_cumsum(x, 0, false), lt_cumsum(on_reference(x), 0, false));
}
