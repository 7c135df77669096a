/* SPDX-License-Identifier: MIT */
/* Joining, padding, tiling, repeating and rolling. */
#include "lists.h"

TEST(tensors_join_end_to_end_or_side_by_side)
{
	lt_tensor *a = counting(LT_SHAPE(2, 2)), *b = TENSOR(LT_F16, LT_SHAPE(2, 1), 0.5, 9);

	assert_same(lt_cat(LIST(a, lt_slice(a, 1, 0, 0, 1), b), -1),
		    TENSOR(LT_F16, LT_SHAPE(2, 3), 0, 1, 0.5, 2, 3, 9));
	assert_values(lt_stack(LIST(a, lt_t(a)), 0), 0, 1, 2, 3, 0, 2, 1, 3);
	assert_values(lt_stack(LIST(a, lt_t(a)), -1), 0, 0, 1, 2, 2, 1, 3, 3);
	assert_same(lt_stack(LIST(lt_int(3), TENSOR(LT_U8, LT_SHAPE_0D, 4)), 0),
		    VECTOR(LT_U8, 3, 4));
	assert_false(lt_is_alias_of(lt_cat(&a, 1, 0), a));
	assert_refused(lt_cat(LIST(a, b), 0), LT_ERR_SHAPE, "tensor 1 is [2, 1]");
	assert_refused(lt_cat(LIST(a, INDICES(1, 2)), 1), LT_ERR_SHAPE, "tensor 1 is [2]");
	assert_refused(lt_stack(LIST(a, b), 1), LT_ERR_SHAPE, "tensor 1 is [2, 1]");
	assert_refused(lt_cat(&a, 0, 0), LT_ERR_ARGUMENT, "no tensors");
	assert_refused(lt_cat(LIST(a, lt_to_device(a, "fake")), 0), LT_ERR_DEVICE, " and fake (");
}

TEST(splitting_undoes_joining_in_any_layout)
{
	for (int round = 0; round < 100; round++) {
		lt_shape shape = random_shape(1, 4, 0, 5);
		lt_tensor *x = random_layout(random_tensor(shape, random_dtype())), *parts[5];
		int axis = (int)random_int(0, shape.ndim - 1);
		size_t count = random_int(1, 5);

		assert_ok(lt_chunk(x, axis, parts, &count));
		assert_same(lt_cat(parts, count, axis), x);
		assert_ok(lt_unstack(x, axis, parts, shape.dims[axis]));
		if (shape.dims[axis])
			assert_same(lt_stack(parts, shape.dims[axis], axis), x);
	}
}

static lt_tensor *padded(lt_pad_mode mode, int64_t before, int64_t after)
{
	return lt_pad(INDICES(1, 2, 3), LT_AXES(0), &before, &after, mode, LT_NONE);
}

TEST(each_mode_pads_its_own_way)
{
	assert_values(padded(LT_PAD_CONSTANT, 1, 2), 0, 1, 2, 3, 0, 0);
	assert_values(padded(LT_PAD_REFLECT, 2, 1), 3, 2, 1, 2, 3, 2);
	assert_values(padded(LT_PAD_REPLICATE, 4, 1), 1, 1, 1, 1, 1, 2, 3, 3);
	assert_values(padded(LT_PAD_CIRCULAR, 1, 3), 3, 1, 2, 3, 1, 2, 3);
	assert_values(padded(LT_PAD_CONSTANT, -2, 1), 3, 0);
	assert_values(padded(LT_PAD_CIRCULAR, -1, 1), 2, 3, 2);
	assert_values(lt_pad(counting(LT_SHAPE(2, 2)), LT_AXES(-1, 0), NUMBERS(1, 0), NUMBERS(0, 1),
			     LT_PAD_REFLECT, LT_NONE),
		      1, 0, 1, 3, 2, 3, 1, 0, 1);
	assert_values(lt_pad(counting(LT_SHAPE(0)), LT_AXES(0), NUMBERS(1), NUMBERS(1),
			     LT_PAD_CONSTANT, lt_int(-7)),
		      -7, -7);
}

TEST(impossible_padding_is_refused)
{
	assert_refused(padded(LT_PAD_REFLECT, 3, 0), LT_ERR_SHAPE, "too few");
	assert_refused(padded(LT_PAD_CIRCULAR, 0, 4), LT_ERR_SHAPE, "too few");
	assert_refused(padded(LT_PAD_REPLICATE, -3, 1), LT_ERR_SHAPE, "too few");
	assert_refused(padded(LT_PAD_CONSTANT, -2, -2), LT_ERR_SHAPE, "cut more off");
	assert_refused(padded(LT_PAD_CONSTANT, INT64_MIN, INT64_MIN), LT_ERR_SHAPE, "cut more");
	assert_refused(padded(LT_PAD_CONSTANT, INT64_MAX, INT64_MAX), LT_ERR_LIMIT, "2^59 - 1");
	assert_refused(padded((lt_pad_mode)4, 0, 0), LT_ERR_ARGUMENT, "`mode` 4");
	assert_refused(
		lt_pad(INDICES(1), LT_ALL_AXES, NUMBERS(1), NUMBERS(1), LT_PAD_CONSTANT, LT_NONE),
		LT_ERR_ARGUMENT, "must list");
	assert_refused(lt_pad(INDICES(1), LT_AXES(0), NUMBERS(1), NUMBERS(1), LT_PAD_CONSTANT,
			      lt_select(INDICES(1), 0, 5)),
		       LT_ERR_INDEX, "select: index 5");
	assert_refused(
		lt_pad(INDICES(1), LT_AXES(0), NUMBERS(1), NUMBERS(1), LT_PAD_CIRCULAR, lt_int(1)),
		LT_ERR_ARGUMENT, "only the constant mode");
}

TEST(tiling_repeats_the_whole)
{
	lt_tensor *x = counting(LT_SHAPE(2, 2));

	assert_values(lt_tile(x, LT_SHAPE(2)), 0, 1, 0, 1, 2, 3, 2, 3);
	assert_same(lt_tile(INDICES(1, 2), LT_SHAPE(2, 1)),
		    TENSOR(LT_I64, LT_SHAPE(2, 2), 1, 2, 1, 2));
	assert_shape(lt_tile(x, LT_SHAPE(0, 1LL << 40)), LT_SHAPE(0, 1LL << 41));
	assert_false(lt_is_alias_of(lt_tile(x, LT_SHAPE_0D), x));
	assert_refused(lt_tile(x, LT_SHAPE(-1)), LT_ERR_SHAPE, "negative");
	assert_refused(lt_tile(x, LT_SHAPE(1LL << 58)), LT_ERR_LIMIT, "2^59 - 1");
}

TEST(repeating_repeats_each_slice)
{
	lt_tensor *x = counting(LT_SHAPE(2, 3));

	assert_values(lt_repeat(x, 0, lt_int(2)), 0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5);
	assert_values(lt_repeat(x, -1, VECTOR(LT_U8, 2, 0, 1)), 0, 0, 2, 3, 3, 5);
	assert_shape(lt_repeat(x, 1, INDICES(0)), LT_SHAPE(2, 0));
	assert_shape(lt_repeat(x, 0, INDICES(0, 0)), LT_SHAPE(0, 3));
	assert_refused(lt_repeat(x, 0, INDICES(3, -1)), LT_ERR_ARGUMENT, "negative");
	assert_refused(lt_repeat(x, 1, INDICES(1, 1)), LT_ERR_SHAPE, "does not broadcast");
	assert_refused(lt_repeat(x, 1, lt_float(2)), LT_ERR_DTYPE, "not an integer");
	assert_refused(lt_repeat(x, 0, VECTOR(LT_U64, 0x1p63, 0x1p63)), LT_ERR_LIMIT, "2^59 - 1");
}

TEST(rolling_wraps_round)
{
	lt_tensor *x = counting(LT_SHAPE(2, 3));

	assert_values(lt_roll(x, LT_AXES(1), NUMBERS(1)), 2, 0, 1, 5, 3, 4);
	assert_values(lt_roll(x, LT_AXES(0, -1), NUMBERS(-3, -1)), 4, 5, 3, 1, 2, 0);
	assert_values(lt_roll(x, LT_AXES(1, 1), NUMBERS(INT64_MAX, INT64_MAX)), 1, 2, 0, 4, 5, 3);
	assert_shape(lt_roll(counting(LT_SHAPE(0)), LT_AXES(0), NUMBERS(1)), LT_SHAPE(0));
	assert_false(lt_is_alias_of(lt_roll(x, LT_AXES(0), NUMBERS(2)), x));
}

TEST(joins_picks_and_folds_keep_their_operands_layout)
{
	lt_tensor *x = lt_transpose(counting(LT_SHAPE(4, 3, 2)), 0, 2);

	assert_true(lt_is_contiguous(lt_transpose(lt_cat(LIST(x, x), 1), 0, 2)));
	assert_true(lt_is_contiguous(lt_transpose(lt_take(x, 1, INDICES(2, 0)), 0, 2)));
	assert_true(lt_is_contiguous(lt_t(lt_sum(x, LT_AXES(1), false))));
}
