/* SPDX-License-Identifier: MIT */
/* Views, and writes through them. */
#include "lists.h"

TEST(slices_follow_python)
{
	lt_tensor *x = counting(LT_SHAPE(6));

	assert_values(lt_slice(x, 0, 1, 100, 2), 1, 3, 5);
	assert_values(lt_slice(x, -1, -100, -4, 1), 0, 1);
	assert_values(lt_slice(x, 0, INT64_MAX, INT64_MIN, -1), 5, 4, 3, 2, 1, 0);
	assert_values(lt_slice(x, 0, 4, 0, -3), 4, 1);
	assert_values(lt_slice(x, 0, -1, INT64_MIN, INT64_MIN), 5);
	assert_values(lt_slice(x, 0, 2, 6, INT64_MAX), 2);
	assert_shape(lt_slice(x, 0, 4, 2, 1), LT_SHAPE(0));
	assert_shape(lt_slice(x, 0, -100, -200, -1), LT_SHAPE(0));
	assert_refused(lt_slice(x, 0, 0, 6, 0), LT_ERR_ARGUMENT, "`step` is 0");
	assert_refused(lt_slice(x, 1, 0, 6, 1), LT_ERR_INDEX, "axis 1");
}

TEST(axes_move_appear_and_go)
{
	lt_tensor *x = counting(LT_SHAPE(2, 1, 3));

	assert_values(lt_transpose(x, 0, -1), 0, 3, 1, 4, 2, 5);
	assert_shape(lt_permute(x, LT_AXES(-1, 0, 1)), LT_SHAPE(3, 2, 1));
	assert_shape(lt_squeeze(x, LT_ALL_AXES), LT_SHAPE(2, 3));
	assert_shape(lt_unsqueeze(x, LT_AXES(-1, 0)), LT_SHAPE(1, 2, 1, 3, 1));
	assert_shape(lt_flatten(x, 1, -1), LT_SHAPE(2, 3));
	assert_shape(lt_flatten(counting(LT_SHAPE_0D), 0, -1), LT_SHAPE(1));
	assert_values(lt_expand(x, LT_SHAPE(-1, 2, -1)), 0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5);
	assert_refused(lt_squeeze(x, LT_AXES(0)), LT_ERR_SHAPE, "extent 1");
	assert_refused(lt_permute(x, LT_AXES(0, 1, -3)), LT_ERR_ARGUMENT, "twice");
	assert_refused(lt_permute(x, LT_AXES(0, 1)), LT_ERR_SHAPE, "each axis");
	assert_refused(lt_expand(x, LT_SHAPE(4, 1, 3)), LT_ERR_SHAPE, "does not broadcast");
}

TEST(reshape_copies_only_if_it_must)
{
	lt_tensor *x = counting(LT_SHAPE(4, 6)), *columns = lt_transpose(x, 0, 1);

	assert_true(lt_is_alias_of(lt_reshape(x, LT_SHAPE(2, -1)), x));
	assert_true(lt_is_alias_of(lt_view(columns, LT_SHAPE(2, 3, 2, 2)), x));
	assert_true(lt_is_alias_of(lt_view(lt_slice(x, 1, 0, 6, 2), LT_SHAPE(3, 4)), x));
	assert_false(lt_is_alias_of(lt_reshape(columns, LT_SHAPE(24)), x));
	assert_refused(lt_view(columns, LT_SHAPE(24)), LT_ERR_SHAPE, "need a copy");
	assert_refused(lt_reshape(x, LT_SHAPE(5, -1)), LT_ERR_SHAPE, "[4, 6] to [5, -1]");
	assert_refused(lt_reshape(x, LT_SHAPE(-1, -1)), LT_ERR_SHAPE, "only one");
	assert_refused(lt_reshape(counting(LT_SHAPE(0)), LT_SHAPE(0, -1)), LT_ERR_SHAPE,
		       "any extent");
}

TEST(strides_are_in_elements_and_say_whether_it_is_contiguous)
{
	lt_tensor *x = counting(LT_SHAPE(4, 6)), *spaced = lt_t(lt_slice(x, 1, -1, 0, -2));

	assert_memory_equal(lt_strides(x), NUMBERS(6, 1), 2 * sizeof(int64_t));
	assert_memory_equal(lt_strides(spaced), NUMBERS(-2, 6), 2 * sizeof(int64_t));
	assert_true(lt_is_contiguous(x));
	assert_true(lt_is_contiguous(lt_t(lt_slice(x, 0, 1, 2, 1))));
	assert_true(lt_is_contiguous(lt_slice(spaced, 0, 0, 0, 1)));
	assert_false(lt_is_contiguous(spaced));
	assert_false(lt_is_contiguous(lt_t(x)));
	assert_true(lt_is_contiguous(lt_contiguous(spaced)));
	assert_same(lt_contiguous(spaced), spaced);
	assert_true(lt_is_alias_of(lt_contiguous(x), x));
}

TEST(any_reshape_of_any_layout_keeps_the_order)
{
	for (int round = 0; round < 500; round++) {
		lt_shape from = random_shape(0, 4, 1, 6), to = { .ndim = 4 };
		int64_t left = lt_shape_numel(from);

		for (int axis = 0; axis < 3; axis++) {
			do
				to.dims[axis] = random_int(1, 12);
			while (left % to.dims[axis]);
			left /= to.dims[axis];
		}
		to.dims[3] = left;
		assert_same(lt_reshape(random_layout(counting(from)), to), counting(to));
	}
}

TEST(an_overlapping_source_is_read_before_the_write)
{
	const char *const devices[] = { tested_device(), "reference" };

	for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
		lt_tensor *square, *line, *row;

		assert_ok(lt_use_device(devices[i]));
		square = counting(LT_SHAPE(2, 2));
		assert_ok(lt_add_(square, lt_transpose(square, 0, 1)));
		assert_values(square, 0, 3, 3, 6);
		assert_ok(lt_sub_(square, lt_slice(square, 0, 0, 1, 1)));
		assert_values(square, 0, 0, 3, 3);

		line = counting(LT_SHAPE(5000));
		row = lt_slice(line, 0, 1, INT64_MAX, 1);
		assert_ok(lt_copy_(row, lt_slice(line, 0, 0, -1, 1)));
		assert_same(row, counting(LT_SHAPE(4999)));
	}
}

TEST(a_write_through_an_expanded_view_is_refused)
{
	lt_tensor *x = counting(LT_SHAPE(3)), *wide = lt_expand(x, LT_SHAPE(2, 3));

	assert_fails(lt_add_(wide, lt_int(1)), LT_ERR_SHAPE, "overlap");
	assert_fails(lt_copy_(wide, lt_int(1)), LT_ERR_SHAPE, "overlap");
	assert_refused(lt_mutable_data(wide), LT_ERR_SHAPE, "overlap");
	assert_values(x, 0, 1, 2);
}

TEST(several_axes_are_sliced_flipped_and_moved)
{
	lt_tensor *x = counting(LT_SHAPE(3, 4)), *cube = counting(LT_SHAPE(2, 3, 4));

	assert_values(
		lt_slice_axes(x, LT_AXES(-1, 0), NUMBERS(9, 1), NUMBERS(0, 9), NUMBERS(-2, 1)), 7,
		5, 11, 9);
	assert_values(lt_slice_axes(x, LT_AXES(1), NUMBERS(-1), NUMBERS(4), NULL), 3, 7, 11);
	assert_values(lt_select(x, 1, -2), 2, 6, 10);
	assert_values(lt_flip(counting(LT_SHAPE(2, 2)), LT_ALL_AXES), 3, 2, 1, 0);
	assert_true(lt_is_alias_of(lt_flip(x, LT_AXES(0)), x));
	assert_same(lt_t(x), lt_transpose(x, 0, 1));
	assert_values(lt_t(INDICES(1, 2)), 1, 2);
	assert_same(lt_moveaxis(cube, LT_AXES(0, -1), LT_AXES(1, 0)),
		    lt_permute(cube, LT_AXES(2, 0, 1)));
	assert_refused(lt_t(cube), LT_ERR_SHAPE, "more than two");
	assert_refused(lt_select(x, 0, 3), LT_ERR_INDEX, "index 3");
	assert_refused(lt_moveaxis(x, LT_AXES(0, 1), LT_AXES(0)), LT_ERR_ARGUMENT, "as many");
	assert_refused(lt_slice_axes(x, LT_AXES(0, 0), NUMBERS(0, 0), NUMBERS(1, 1), NULL),
		       LT_ERR_ARGUMENT, "twice");
}

TEST(parts_are_views_and_chunks_may_be_fewer)
{
	lt_tensor *x = counting(LT_SHAPE(5)), *parts[5];
	size_t count = 4;

	assert_ok(lt_split(x, 0, NUMBERS(2, 0, 3), parts, 3));
	assert_values(parts[2], 2, 3, 4);
	assert_true(lt_is_alias_of(parts[2], x));
	assert_ok(lt_chunk(x, 0, parts, &count));
	assert_int_equal(count, 3);
	assert_values(parts[2], 4);
	assert_ok(lt_unstack(x, 0, parts, 5));
	assert_same(parts[3], TENSOR(LT_I32, LT_SHAPE_0D, 3));
	assert_fails(lt_split(x, 0, NUMBERS(2, 2), parts, 2), LT_ERR_SHAPE, "add up");
	assert_fails(lt_split(x, 0, NUMBERS(INT64_MAX, INT64_MAX, 7), parts, 3), LT_ERR_SHAPE,
		     "add up");
	assert_fails(lt_split(x, 0, NUMBERS(-1, 6), parts, 2), LT_ERR_SHAPE, "negative");
	assert_fails(lt_chunk(x, 0, parts, &(size_t){ 0 }), LT_ERR_ARGUMENT, "`count` is 0");
	assert_fails(lt_unstack(x, 0, parts, 4), LT_ERR_SHAPE, "`count` is 4");
}
