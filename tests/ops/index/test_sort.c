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
