/* SPDX-License-Identifier: MIT */
/* Reading and writing through NumPy's index entries, and masks. */
#include <math.h>
#include <string.h>

#include "lists.h"

#define ALL LT_WHOLE_AXIS

TEST(entries_without_tensors_give_a_view)
{
	lt_tensor *x = counting(LT_SHAPE(2, 3, 4));
	lt_tensor *y =
		lt_index(x, ENTRIES(LT_AT(-1), LT_ELLIPSIS, LT_NEW_AXIS, LT_RANGE(3, 0, -2)));

	assert_same(y, TENSOR(LT_I32, LT_SHAPE(3, 1, 2), 15, 13, 19, 17, 23, 21));
	assert_true(lt_is_alias_of(y, x));
	assert_same(lt_index(x, NULL, 0), x);
}

TEST(index_axes_stay_in_place_unless_other_entries_part_them)
{
	lt_tensor *x = counting(LT_SHAPE(2, 3, 4)), *pair = INDICES(0, -1);
	lt_tensor *column = TENSOR(LT_I32, LT_SHAPE(3, 1), 2, 0, 1);

	assert_values(lt_index(x, ENTRIES(ALL, LT_BY(pair), LT_BY(pair))), 0, 11, 12, 23);
	assert_values(lt_index(x, ENTRIES(LT_BY(pair), ALL, LT_BY(pair))), 0, 4, 8, 15, 19, 23);
	assert_values(lt_index(x, ENTRIES(LT_AT(1), ALL, LT_BY(pair))), 12, 16, 20, 15, 19, 23);
	assert_values(lt_index(x, ENTRIES(ALL, LT_BY(pair), LT_ELLIPSIS, LT_AT(1))), 1, 13, 9, 21);
	assert_shape(lt_index(x, ENTRIES(ALL, LT_BY(column), LT_BY(pair))), LT_SHAPE(2, 3, 2));
	assert_shape(lt_index(x, ENTRIES(LT_NEW_AXIS, ALL, LT_BY(column))),
		     LT_SHAPE(1, 2, 3, 1, 4));
}

TEST(a_mask_stands_for_its_positions)
{
	lt_tensor *x = counting(LT_SHAPE(2, 2, 2)),
		  *mask = TENSOR(LT_BOOL, LT_SHAPE(2, 2), 0, 1, 1, 0);

	assert_values(lt_index(x, ENTRIES(LT_BY(mask))), 2, 3, 4, 5);
	assert_values(lt_index(x, ENTRIES(LT_ELLIPSIS, LT_BY(mask))), 1, 2, 5, 6);
	assert_values(lt_index(x, ENTRIES(LT_BY(mask), LT_BY(INDICES(1, 0)))), 3, 4);
	assert_shape(lt_index(x, ENTRIES(ALL, LT_BY(lt_bool(true)))), LT_SHAPE(2, 1, 2, 2));
	assert_shape(lt_index(x, ENTRIES(LT_BY(lt_bool(false)))), LT_SHAPE(0, 2, 2, 2));
	assert_values(lt_masked_select(x, MASK(0, 1)), 1, 3, 5, 7);
	assert_same(lt_nonzero(TENSOR(LT_F32, LT_SHAPE(2, 1, 2), -0.0, NAN, 3, 0)),
		    TENSOR(LT_I64, LT_SHAPE(2, 3), 0, 0, 1, 1, 0, 0));
	assert_shape(lt_nonzero(lt_int(5)), LT_SHAPE(1, 0));
	assert_refused(lt_masked_select(x, INDICES(0, 1)), LT_ERR_DTYPE, "not bool");
}

TEST(bad_entries_are_refused)
{
	lt_tensor *x = counting(LT_SHAPE(2, 3));
	lt_entry many[LT_MAX_RANK + 1];

	assert_refused(lt_index(x, ENTRIES(ALL, LT_AT(3))), LT_ERR_INDEX,
		       "index 3 is out of range for axis 1");
	assert_refused(lt_index(x, ENTRIES(LT_BY(INDICES(0)), LT_BY(INDICES(3)))), LT_ERR_INDEX,
		       "index 3 is out of range for axis 1");
	assert_refused(lt_index(x, ENTRIES(LT_BY(INDICES(2)), LT_RANGE(0, 0, 1))), LT_ERR_INDEX,
		       "index 2");
	assert_refused(lt_index(x, ENTRIES(ALL, ALL, ALL)), LT_ERR_INDEX, "too many");
	assert_refused(lt_index(x, ENTRIES(LT_ELLIPSIS, LT_ELLIPSIS)), LT_ERR_INDEX, "ellipsis");
	assert_refused(lt_index(x, ENTRIES(LT_BY(MASK(1, 0, 1)))), LT_ERR_INDEX, "mask [3]");
	assert_refused(lt_index(x, ENTRIES(LT_BY(VECTOR(LT_F32, 0)))), LT_ERR_DTYPE, "f32");
	assert_refused(lt_index(x, ENTRIES(LT_BY(INDICES(0, 1)), LT_BY(INDICES(0, 1, 2)))),
		       LT_ERR_SHAPE, "2 != 3");
	assert_refused(lt_index(x, &(lt_entry){ (lt_entry_kind)9 }, 1), LT_ERR_ARGUMENT, "kind");
	for (size_t i = 0; i < ARRAY_SIZE(many); i++)
		many[i] = LT_NEW_AXIS;
	assert_refused(lt_index(x, many, LT_MAX_RANK - 1), LT_ERR_LIMIT, "rank 16");
}

TEST(values_broadcast_and_the_last_stays_or_all_add)
{
	lt_tensor *x = counting(LT_SHAPE(2, 3)), *twice = INDICES(2, 0, 2),
		  *value = INDICES(10, 20, 30);

	assert_values(lt_index_put(x, ENTRIES(ALL, LT_BY(twice)), value, false), 20, 1, 30, 20, 4,
		      30);
	assert_values(lt_index_put(x, ENTRIES(ALL, LT_BY(twice)), value, true), 20, 1, 42, 23, 4,
		      45);
	assert_values(lt_index_put(x, ENTRIES(LT_AT(1)), lt_float(1.9), true), 0, 1, 2, 4, 5, 6);
	assert_values(lt_index_put(x, ENTRIES(LT_AT(0)), lt_view(value, LT_SHAPE(1, 1, 3)), false),
		      10, 20, 30, 3, 4, 5);
	assert_values(lt_index_put(x, ENTRIES(LT_BY(lt_gt(x, lt_int(2)))), value, false), 0, 1, 2,
		      10, 20, 30);
	assert_values(lt_index_put(x, ENTRIES(ALL, LT_BY(MASK(1, 0, 1))), lt_int(9), false), 9, 1,
		      9, 9, 4, 9);
	assert_values(x, 0, 1, 2, 3, 4, 5);
	assert_refused(lt_index_put(x, ENTRIES(ALL, LT_AT(0)), value, false), LT_ERR_SHAPE,
		       "[3] does not broadcast to [2]");
	assert_refused(lt_index_put(x, ENTRIES(ALL), lt_int(1LL << 40), false), LT_ERR_DTYPE,
		       "does not fit i32");
}

TEST(narrow_dtypes_accumulate_without_wrapping_or_stalling)
{
	lt_tensor *zeros = lt_zeros(LT_SHAPE(4096), LT_I32, NULL);

	assert_values(lt_index_put(MASK(0, 0), ENTRIES(LT_BY(zeros)), lt_bool(true), true), 1, 0);
	assert_values(lt_index_put(VECTOR(LT_BF16, 0), ENTRIES(LT_BY(zeros)), lt_int(1), true),
		      4096);
}

TEST(an_overlapping_value_or_index_is_read_before_the_write)
{
	lt_tensor *x = lt_cast(counting(LT_SHAPE(4)), LT_I64);

	assert_ok(lt_index_put_(x, ENTRIES(LT_RANGE(1, 4, 1)), lt_slice(x, 0, 0, 3, 1), false));
	assert_values(x, 0, 0, 1, 2);
	assert_ok(lt_index_put_(x, ENTRIES(LT_BY(INDICES(3, 2, 1, 0))), x, false));
	assert_values(x, 2, 1, 0, 0);
	assert_ok(lt_index_put_(x, ENTRIES(LT_BY(x)), lt_int(99), true));
	assert_values(x, 200, 100, 99, 0);
}

TEST(a_failed_write_changes_neither_the_values_nor_the_history)
{
	lt_tensor *leaf = as_leaf(VECTOR(LT_F32, 1, 2)), *x, *bad = INDICES(0, 2);

	x = lt_mul(leaf, leaf);
	assert_fails(lt_index_put_(x, ENTRIES(LT_BY(bad)), lt_int(0), false), LT_ERR_INDEX,
		     "index 2");
	assert_fails(lt_index_put_(lt_detach(leaf), ENTRIES(LT_BY(bad)), lt_int(0), false),
		     LT_ERR_INDEX, "index 2");
	assert_fails(lt_index_put_(leaf, ENTRIES(LT_AT(0)), lt_int(0), false), LT_ERR_STATE,
		     "leaf");
	assert_fails(
		lt_index_put_(lt_expand(x, LT_SHAPE(2, 2)), ENTRIES(LT_AT(0)), lt_int(0), false),
		LT_ERR_SHAPE, "overlap");
	assert_values(x, 1, 4);
	assert_ok(lt_backward(lt_sum(x, LT_ALL_AXES, false)));
	assert_values(lt_grad(leaf), 2, 4);
}

/* A copy that brought the two indexed axes together would take a terabyte. */
TEST(a_few_elements_are_picked_without_a_copy_of_the_rest)
{
	lt_tensor *x = lt_expand(counting(LT_SHAPE(3, 1, 2, 1)), LT_SHAPE(3, 1LL << 38, 2, 2));

	assert_values(lt_index(x, ENTRIES(LT_AT(2), LT_BY(INDICES(7, -1)), ALL, LT_BY(INDICES(0)))),
		      4, 5, 4, 5);
	assert_values(lt_index(x, ENTRIES(LT_BY(INDICES(1)), LT_BY(INDICES(7)))), 2, 2, 3, 3);
}

TEST(a_few_elements_are_written_without_touching_the_rest)
{
	const int64_t side = 1 << 18;
	lt_tensor *x, *rows = INDICES(5, 1, 5 - side, 5), *fifth;

	if (strcmp(tested_device(), "cpu"))
		SKIP("it needs the reserved memory of the cpu device");
	x = lt_empty_reserved(LT_SHAPE(side, side), LT_BF16, NULL);
	if (!x && lt_error_status() == LT_ERR_MEMORY)
		SKIP("the kernel does not overcommit here");
	fifth = lt_eq(counting(LT_SHAPE(side)), lt_int(5));
	assert_ok(lt_index_put_(x, ENTRIES(LT_BY(fifth)), lt_int(256), false));
	assert_ok(lt_index_put_(x, ENTRIES(LT_BY(rows), LT_BY(INDICES(1, 1, 1, 0))), lt_int(1),
				true));
	assert_ok(lt_scatter_add_(x, 0, lt_view(rows, LT_SHAPE(4, 1)), lt_int(2)));
	assert_values(lt_index(x, ENTRIES(LT_RANGE(1, 6, 4), LT_RANGE(0, 3, 1))), 2, 1, 0, 262, 258,
		      256);
}

TEST(narrow_sums_in_place_are_those_of_a_wider_dtype)
{
	for (int round = 0; round < 100; round++) {
		lt_dtype dtype = round % 2 ? LT_BF16 : LT_BOOL;
		lt_shape shape = random_shape(1, 3, 1, 3), picked = shape;
		int axis = (int)random_int(0, shape.ndim - 1);
		lt_tensor *x, *index, *source, *expected;

		shape.dims[axis] = random_int(2, 60);
		picked.dims[axis] = random_int(0, 9);
		x = random_layout(random_tensor(shape, dtype));
		index = lt_sub(lt_remainder(random_tensor(picked, LT_I32), lt_int(4)), lt_int(2));
		if (round % 3 == 0)
			index = lt_expand(lt_slice(index, 0, 0, 1, 1), picked);
		source = random_tensor(picked, dtype);
		expected = lt_scatter_add(lt_cast(x, LT_F32), axis, index, source);
		assert_ok(lt_scatter_add_(x, axis, index, source));
		assert_same(x, lt_cast(expected, dtype));
	}
}

static lt_entry random_entry(int64_t extent, int64_t picks)
{
	lt_tensor *index = lt_remainder(random_tensor(LT_SHAPE(picks), LT_I32), lt_int(2 * extent));

	switch (random_int(0, 3)) {
	case 0:
		return LT_AT(random_int(-extent, extent - 1));
	case 1:
		return LT_RANGE(random_int(-extent, 1), INT64_MAX, random_int(1, 2));
	default:
		return LT_BY(lt_sub(index, lt_int(extent)));
	}
}

/* The positions that a read picks say where a write must go. */
TEST(reads_and_writes_agree_in_every_layout)
{
	FOR_ROUNDS(round, 300) {
		lt_shape shape = random_shape(1, 4, 1, 6);
		lt_tensor *plain = random_tensor(shape, random_dtype()), *x = random_layout(plain);
		size_t count = random_int(1, shape.ndim);
		int64_t picks = random_int(0, 4);
		lt_tensor *where, *value;
		lt_entry entries[4];

		for (size_t i = 0; i < count; i++)
			entries[i] = random_entry(shape.dims[i], picks);
		where = lt_index(counting(shape), entries, count);
		plain = lt_flatten(plain, 0, -1);
		assert_same(lt_index(x, entries, count), lt_take(plain, 0, where));
		value = random_tensor(lt_shape_of(where), lt_dtype_of(x));
		assert_ok(lt_index_put_(x, entries, count, value, round % 2));
		assert_same(lt_flatten(x, 0, -1),
			    (round % 2 ? lt_scatter_add : lt_scatter)(
				    plain, 0, lt_flatten(where, 0, -1), lt_flatten(value, 0, -1)));
	}
}

TEST(a_value_that_does_not_fit_is_refused_even_by_an_empty_tensor)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(0, 4), LT_F32, NULL);

	assert_refused(lt_index_put(x, &LT_BY(TENSOR(LT_I64, LT_SHAPE_0D, 0)), 1,
				    lt_ones(LT_SHAPE(2, 4), LT_F32, NULL), true),
		       LT_ERR_SHAPE, "does not broadcast");
}
