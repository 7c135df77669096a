/* SPDX-License-Identifier: MIT */
/* Sorting, and what builds on an order: the top k, distinct elements and searches. */
#include "lists.h"
#include "ties.h"

TEST(argsort_matches_the_reference)
{
	FOR_ROUNDS(round, 300) {
		lt_shape shape = round % 6 ? random_shape(1, 3, 0, 9) : random_large_shape(20000);
		lt_tensor *x = random_layout(random_with_ties(shape, random_dtype()));
		int axis = (int)random_int(0, shape.ndim - 1);
		bool descending = random_int(0, 1);

		assert_same(lt_argsort(x, axis, descending),
			    lt_argsort(on_reference(x), axis, descending));
	}
}

TEST(argsort_keeps_equals_in_order_and_nan_largest)
{
	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		lt_tensor *x = TENSOR(dtype, LT_SHAPE(7), NAN, 0.0, -0.0, -NAN, INFINITY, -1, 0.0);

		assert_values(lt_argsort(x, 0, false), 5, 1, 2, 6, 4, 0, 3);
		assert_values(lt_argsort(x, 0, true), 0, 3, 4, 1, 2, 6, 5);
	}
}

TEST(sort_and_topk_give_elements_and_their_positions)
{
	lt_tensor *x = VECTOR(LT_F32, 2, NAN, -1, 2), *indices;

	assert_values(lt_sort(x, 0, true, &indices), NAN, 2, 2, -1);
	assert_values(indices, 1, 0, 3, 2);
	assert_values(lt_topk(x, -1, 2, false, &indices), -1, 2);
	assert_values(indices, 2, 0);
	assert_shape(lt_topk(x, 0, 0, true, NULL), LT_SHAPE(0));
	assert_refused(lt_topk(x, 0, 5, true, &indices), LT_ERR_ARGUMENT, "`k` is 5");
	assert_null(indices);
}

/* Input that is in order already makes every element a candidate, or none. */
TEST(the_top_k_are_the_start_of_the_sort)
{
	FOR_ROUNDS(round, 150) {
		lt_shape shape = LT_SHAPE(random_int(1, 3), random_int(1, round % 5 ? 200 : 4000));
		lt_tensor *x = random_with_ties(shape, random_dtype()), *indices, *expected;
		int64_t k = random_int(1, round % 2 ? shape.dims[1] : shape.dims[1] / 16 + 1);
		bool largest = random_int(0, 1);

		x = random_layout(round % 3 ? x : lt_sort(x, 1, false, NULL));
		expected = lt_slice(lt_argsort(on_reference(x), 1, largest), 1, 0, k, 1);
		assert_same(lt_topk(x, 1, k, largest, &indices),
			    lt_gather(on_reference(x), 1, expected));
		assert_same(indices, expected);
		lt_topk(on_reference(x), 1, k, largest, &indices);
		assert_same(indices, expected);
	}
}

/* Returns the bits of a tensor on any device. */
static lt_tensor *host_bits(const lt_tensor *x)
{
	return bits_of(lt_to_device(x, "cpu"));
}

static void check_sorts(const lt_tensor *x, int axis, bool descending)
{
	lt_tensor *order = lt_argsort(on_reference(x), axis, descending), *top;
	int64_t length = lt_shape_of(x).dims[axis];
	int64_t k = random_int(1, random_int(0, 1) ? length : length / 40 + 1);

	assert_same(lt_argsort(x, axis, descending), order);
	assert_same(host_bits(lt_sort(x, axis, descending, NULL)),
		    host_bits(lt_gather(x, axis, lt_to_device(order, lt_device_of(x)))));
	lt_topk(x, axis, k, descending, &top);
	assert_same(top, lt_slice(order, axis, 0, k, 1));
}

/* The lengths pass every size of sorting network, and every remainder of a partition. */
TEST(lines_of_every_short_length_are_sorted)
{
	skip_when_emulated();
	skip_on_lavapipe();
	FOR_ROUNDS(round, 400) {
		check_sorts(random_tensor(LT_SHAPE(3, round + 1), LT_F32), 1, round % 2);
		check_sorts(random_tensor(LT_SHAPE(3, round + 1), LT_I64), 1, round % 2);
	}
}

/* Random bits make NaNs of many kinds, which count as equal, as the two zeros do. */
TEST(sorted_elements_keep_their_own_bits_and_order)
{
	FOR_ROUNDS(round, 60) {
		lt_dtype dtype = random_dtype();
		lt_shape shape = round % 10 ? random_shape(1, 3, 1, 12) : LT_SHAPE(40000);
		lt_tensor *bytes = lt_to_device(random_tensor(shape, LT_U64), "cpu");
		lt_tensor *x = is_float(dtype) ? lt_from_data(lt_data(bytes), shape, dtype, NULL) :
						 random_tensor(shape, dtype);

		if (is_float(dtype))
			x = lt_where(random_tensor(shape, LT_BOOL), x,
				     lt_mul(random_tensor(shape, dtype), lt_int(0)));
		check_sorts(random_layout(x), (int)random_int(0, shape.ndim - 1), round % 2);
	}
}

/* Such keys do not fit in a word beside their positions, so they are sorted in several rounds. */
TEST(keys_that_differ_only_in_their_low_bits_are_told_apart)
{
	FOR_ROUNDS(round, 24) {
		lt_shape shape = round % 4 ? LT_SHAPE(random_int(1, 30), random_int(2, 700)) :
					     LT_SHAPE(1, random_int(33000, 50000));
		lt_tensor *high = lt_left_shift(lt_cast(random_tensor(shape, LT_I8), LT_I64),
						lt_int(random_int(56, 62)));
		lt_tensor *low = random_tensor(shape, round % 3 ? LT_U16 : LT_BOOL);

		check_sorts(lt_add(high, lt_cast(low, LT_I64)), 1, random_int(0, 1));
	}
}

TEST(lines_of_few_values_are_sorted)
{
	FOR_ROUNDS(round, 4) {
		lt_tensor *x = lt_remainder(random_tensor(LT_SHAPE(3000), LT_I16), lt_int(60));

		x = lt_sub(lt_cast(x, round % 2 ? LT_I32 : LT_I64), lt_int(30));
		check_sorts(x, 0, round / 2);
	}
}

TEST(long_lines_with_patterns_are_sorted)
{
	skip_when_emulated();
	FOR_ROUNDS(round, 12) {
		int64_t length = random_int(33000, 40000);
		lt_tensor *rising = counting(LT_SHAPE(length));
		lt_tensor *patterns[] = {
			rising,
			lt_abs(lt_sub(rising, lt_int(length / 2))),
			lt_remainder(rising, lt_int(random_int(2, 2000))),
			lt_mul(rising, lt_int(0)),
			lt_mul(rising, lt_eq(lt_remainder(rising, lt_int(50)), lt_int(7))),
			lt_where(random_tensor(LT_SHAPE(length), LT_BOOL), lt_int(INT32_MAX),
				 lt_full(lt_int(INT32_MIN), LT_SHAPE(length), LT_I32, NULL)),
		};

		check_sorts(lt_cast(patterns[round / 2], round % 2 ? LT_I32 : LT_F64), 0,
			    random_int(0, 1));
	}
}

TEST(distinct_elements_and_their_counts_match_the_reference)
{
	FOR_ROUNDS(round, 30) {
		lt_tensor *x = random_with_ties(random_large_shape(round % 5 ? 300 : 50000),
						random_dtype());
		lt_tensor *counts, *expected;

		x = random_layout(x);
		assert_same(lt_unique(x, NULL, NULL, &counts),
			    lt_unique(on_reference(x), NULL, NULL, &expected));
		assert_same(counts, expected);
	}
}

/* The CPU counts integers that lie close together, and the reference always sorts them. */
TEST(integers_from_a_narrow_range_have_the_ranks_and_counts_of_the_reference)
{
	const struct {
		lt_dtype dtype;
		int64_t lowest, range;
	} cases[] = { { LT_I8, -128, 256 },	     { LT_U8, 0, 1 },
		      { LT_I32, -700, 2400 },	     { LT_U32, UINT32_MAX - 9, 10 },
		      { LT_I64, INT64_MIN, 50 },     { LT_I64, INT64_MAX - 49, 50 },
		      { LT_I64, INT64_MAX - 9, 50 }, { LT_U64, -20, 50 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		lt_tensor *steps = lt_cast(counting(LT_SHAPE(50, 100)), LT_I64);
		lt_tensor *offsets = lt_remainder(lt_mul(steps, steps), lt_int(cases[i].range));
		lt_tensor *x = random_layout(
			lt_cast(lt_add(offsets, lt_int(cases[i].lowest)), cases[i].dtype));
		lt_tensor *ranks, *counts, *expected_ranks, *expected_counts;

		assert_same(lt_unique(x, NULL, &ranks, &counts),
			    lt_unique(on_reference(x), NULL, &expected_ranks, &expected_counts));
		assert_same(ranks, expected_ranks);
		assert_same(counts, expected_counts);
	}
}

TEST(each_nan_is_distinct_and_the_zeros_are_one)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2, 4), 3, NAN, -0.0, 3, 0, NAN, -1, 3);
	lt_tensor *indices, *inverse, *counts;

	assert_values(lt_unique(x, &indices, &inverse, &counts), -1, 0, 3, NAN, NAN);
	assert_same(indices, INDICES(6, 2, 0, 1, 5));
	assert_same(inverse, TENSOR(LT_I64, LT_SHAPE(2, 4), 2, 3, 1, 2, 1, 4, 0, 2));
	assert_same(counts, INDICES(1, 2, 3, 1, 1));
	assert_same(lt_unique(MASK(1, 1, 0), NULL, NULL, NULL), MASK(0, 1));
	assert_same(lt_unique(lt_int(4), NULL, &inverse, NULL), INDICES(4));
	assert_shape(inverse, LT_SHAPE_0D);
	assert_shape(lt_unique(counting(LT_SHAPE(2, 0)), &indices, &inverse, &counts), LT_SHAPE(0));
	assert_shape(inverse, LT_SHAPE(2, 0));
	assert_shape(counts, LT_SHAPE(0));
}

TEST(searches_by_hand)
{
	lt_tensor *sorted = VECTOR(LT_F32, -1, 0, 0, 2, NAN),
		  *sought = VECTOR(LT_F32, -0.0, 9, NAN, -5);
	lt_tensor *top = lt_full(lt_uint(UINT64_MAX), LT_SHAPE(2), LT_U64, NULL);

	assert_values(lt_searchsorted(sorted, sought, false, LT_NONE), 1, 4, 4, 0);
	assert_values(lt_searchsorted(sorted, sought, true, LT_NONE), 3, 4, 5, 0);
	assert_values(lt_searchsorted(top, top, true, LT_NONE), 2, 2);
	assert_same(lt_searchsorted(INDICES(30, 10, 20), lt_float(20.5), false, INDICES(1, 2, 0)),
		    TENSOR(LT_I64, LT_SHAPE_0D, 2));
	assert_refused(lt_searchsorted(counting(LT_SHAPE(2, 2)), sought, false, LT_NONE),
		       LT_ERR_SHAPE, "[..., m]");
	assert_refused(lt_searchsorted(sorted, sought, false, INDICES(0)), LT_ERR_SHAPE, "sorter");
	assert_refused(lt_searchsorted(INDICES(1), sought, false, INDICES(1)), LT_ERR_INDEX,
		       "index 1");
}

TEST(searches_match_the_reference)
{
	FOR_ROUNDS(round, 200) {
		lt_shape lines = random_shape(1, 3, 1, 4), shape = lines;
		lt_dtype dtype = random_dtype();
		lt_tensor *sorted, *sought;

		lines.dims[lines.ndim - 1] = random_int(0, round % 8 ? 20 : 600);
		shape.dims[shape.ndim - 1] = random_int(0, round % 8 ? 20 : 2000);
		sorted = random_layout(lt_sort(random_with_ties(lines, dtype), -1, false, NULL));
		sought = random_layout(round % 3 ? random_with_ties(shape, dtype) : sorted);
		assert_same(lt_searchsorted(sorted, sought, round % 2, LT_NONE),
			    lt_searchsorted(on_reference(sorted), on_reference(sought), round % 2,
					    LT_NONE));
	}
}
