/* SPDX-License-Identifier: MIT */
/* Reductions, and sums of products. */
#include <string.h>

#include "lists.h"
#include "ties.h"

typedef lt_tensor *reducer(const lt_tensor *x, lt_axes axes, bool keepdim);

static lt_axes random_axes(int ndim)
{
	lt_axes axes = { 0 };

	for (int axis = 0; axis < ndim; axis++)
		if (random_int(0, 2))
			axes.axes[axes.count++] = axis;
	return axes.count ? axes : LT_ALL_AXES;
}

static lt_shape shape_for_round(int round, int64_t min_extent)
{
	return round % 8 ? random_shape(0, 4, min_extent, 7) : random_large_shape(100000);
}

TEST(extremes_and_their_positions_match_the_reference)
{
	reducer *reducers[] = { lt_min, lt_max, lt_argmin, lt_argmax };

	FOR_ROUNDS(round, 600) {
		lt_shape shape = shape_for_round(round, 1);
		lt_tensor *x = lt_expand(random_layout(random_with_ties(
						 random_int(0, 3) ? shape : random_narrowing(shape),
						 random_dtype())),
					 shape);
		reducer *reduce = reducers[random_int(0, 3)];
		lt_axes axes = random_axes(shape.ndim);

		assert_same(reduce(x, axes, round % 2), reduce(on_reference(x), axes, round % 2));
	}
}

/* Small whole numbers add, and signs multiply, without rounding; odd integers never wrap to 0. */
TEST(exact_sums_and_products_match_the_reference)
{
	FOR_ROUNDS(round, 500) {
		lt_shape shape = shape_for_round(round, 0);
		lt_dtype dtype = random_dtype();
		lt_tensor *x = random_tensor(shape, is_float(dtype) ? LT_I8 : dtype);
		reducer *reduce = random_int(0, 2) ? lt_sum : lt_prod;
		lt_axes axes = random_axes(shape.ndim);

		if (reduce == lt_prod && is_float(dtype))
			x = lt_where(lt_lt(x, lt_int(0)), lt_int(-1), lt_int(1));
		else if (reduce == lt_prod && dtype != LT_BOOL)
			x = lt_bitwise_or(x, lt_int(1));
		x = random_layout(lt_cast(x, dtype));
		assert_same(reduce(x, axes, round % 2), reduce(on_reference(x), axes, round % 2));
	}
}

TEST(float_sums_are_close_and_the_same_in_every_layout)
{
	FOR_ROUNDS(round, 60) {
		lt_dtype dtype = round % 3 ? LT_F32 : LT_F64;
		lt_tensor *x =
			lt_abs(random_tensor(random_large_shape(round % 2 ? 100000 : 2000), dtype));
		lt_axes axes = random_axes(lt_ndim(x));
		lt_tensor *sum = lt_sum(x, axes, false);

		assert_close(sum, lt_sum(on_reference(x), axes, false), 8 * epsilon_of(dtype), 0);
		for (int layout = 0; layout < 3; layout++)
			assert_same_bits(lt_sum(random_layout(x), axes, false), sum);
	}
}

/* Rows this wide are reduced where they lie, and the last columns are a tile of their own. */
TEST(wide_rows_fold_as_their_transpose_does)
{
	for (int round = 0; round < 6; round++) {
		lt_dtype dtype = round % 2 ? LT_F64 : LT_F32;
		int64_t width = (int64_t[]){ 64, 301, 1027 }[round / 2];
		lt_tensor *x = random_tensor(LT_SHAPE(2, random_int(16, 90), width + 1), dtype);
		lt_tensor *rows = lt_slice(x, 2, 1, width + 1, 1);
		lt_tensor *turned = lt_transpose(lt_contiguous(lt_transpose(rows, 1, 2)), 1, 2);

		assert_same(lt_max(rows, LT_AXES(1), false),
			    lt_max(on_reference(rows), LT_AXES(1), false));
		assert_close(lt_sum(rows, LT_AXES(1), false),
			     lt_sum(on_reference(rows), LT_AXES(1), false), 0,
			     1000 * epsilon_of(dtype));
		if (!strcmp(tested_device(), "cpu"))
			assert_same_bits(lt_sum(rows, LT_AXES(1), false),
					 lt_sum(turned, LT_AXES(1), false));
	}
}

TEST(a_variance_of_wide_rows_is_that_of_their_transpose)
{
	FOR_ROUNDS(round, 4) {
		lt_dtype dtype = round % 2 ? LT_F64 : LT_F32;
		lt_tensor *x = random_tensor(LT_SHAPE(random_int(20, 70), 2, 270), dtype);
		lt_tensor *rows = lt_slice(x, 2, 0, round < 2 ? 270 : 261, 1);
		lt_tensor *turned = lt_transpose(lt_contiguous(lt_transpose(rows, 0, 2)), 0, 2);
		lt_tensor *variance = lt_var(rows, LT_AXES(0), 1, false);

		assert_close(variance, lt_var(on_reference(rows), LT_AXES(0), 1, false),
			     16 * epsilon_of(dtype), 0);
		if (!strcmp(tested_device(), "cpu"))
			assert_same_bits(variance, lt_var(turned, LT_AXES(0), 1, false));
	}
}

/* The largest elements would overflow any partial sum that is kept in too few bits. */
TEST(narrow_integers_sum_without_overflow)
{
	for (lt_dtype dtype = LT_BOOL; dtype < LT_F16; dtype++) {
		lt_tensor *special = special_values(dtype);
		lt_tensor *x = lt_clone(lt_expand(lt_unsqueeze(special, LT_AXES(1)),
						  LT_SHAPE(lt_numel(special), 4099)));

		assert_same(lt_sum(x, LT_AXES(1), false),
			    lt_sum(on_reference(x), LT_AXES(1), false));
	}
}

TEST(stacks_of_wide_rows_fold_in_any_dtype)
{
	reducer *reducers[] = { lt_sum, lt_min, lt_max, lt_count_nonzero };

	FOR_ROUNDS(round, 52) {
		int64_t rows = random_int(2, round % 2 ? 20 : 300);
		lt_shape shape = LT_SHAPE(rows, random_int(5000, 40000) / rows);
		lt_tensor *x =
			lt_cast(random_tensor(shape, LT_I8), (lt_dtype)(LT_BOOL + round / 4));
		reducer *reduce = reducers[round % 4];

		assert_same(reduce(x, LT_AXES(0), false),
			    reduce(on_reference(x), LT_AXES(0), false));
	}
}

/* The whole tensor is shared among threads, and a single row is too small for that. */
TEST(a_row_sums_the_same_alone_and_among_others)
{
	for (int64_t length = 1; length < 9000; length = length * 2 + 1) {
		lt_tensor *x = random_tensor(LT_SHAPE(40, length), LT_F32),
			  *sums = lt_sum(x, LT_AXES(1), false);

		for (int64_t row = 0; row < 40; row += 13)
			assert_same_bits(lt_sum(lt_slice(x, 0, row, row + 1, 1), LT_AXES(1), false),
					 lt_slice(sums, 0, row, row + 1, 1));
	}
}

/* Lines that outgrow the cache are read in another order. A repeated matrix counts as large. */
TEST(rows_sum_the_same_from_memory_as_from_the_cache)
{
	lt_tensor *x = random_tensor(LT_SHAPE(21, 700), LT_F64);
	lt_tensor *sums;

	if (strcmp(tested_device(), "cpu") != 0)
		SKIP("only the CPU promises the same bits");
	skip_when_emulated();
	sums = lt_sum(lt_expand(x, LT_SHAPE(300, 21, 700)), LT_AXES(2), false);
	assert_same_bits(sums, lt_expand(lt_sum(x, LT_AXES(1), false), LT_SHAPE(300, 21)));
}

TEST(sum_of_two_to_the_25_ones_is_exact)
{
	lt_tensor *ones;

	skip_when_emulated();
	ones = lt_ones(LT_SHAPE(1 << 25, 2), LT_F32, NULL);
	assert_values(lt_sum(lt_view(ones, LT_SHAPE(2, -1)), LT_AXES(1), false), 1 << 25, 1 << 25);
	assert_values(lt_sum(ones, LT_AXES(0), false), 1 << 25, 1 << 25);
}

TEST(positions_count_past_two_to_the_31)
{
	enum { SIDE = 46400 };
	lt_tensor *rows = lt_zeros(LT_SHAPE(SIDE, 1), LT_U8, NULL);

	skip_when_emulated();
	skip_on_lavapipe();
	assert_ok(lt_copy_(lt_slice(rows, 0, -1, SIDE, 1), lt_int(1)));
	assert_values(lt_argmax(lt_expand(rows, LT_SHAPE(SIDE, SIDE)), LT_ALL_AXES, false),
		      (double)SIDE * (SIDE - 1));
}

TEST(nan_or_an_extreme_is_found_at_every_position)
{
	for (size_t i = 0; i < ARRAY_SIZE(awkward_lengths); i++) {
		int64_t length = awkward_lengths[i];
		lt_tensor *x = lt_zeros(LT_SHAPE(length), LT_F32, NULL);
		float *values = lt_mutable_data(x);

		/*
		 * The positions already tried keep their infinity, so there are ties after this
		 * one.
		 */
		for (int64_t at = length - 1; at >= 0; at--) {
			values[at] = NAN;
			assert_values(lt_max(x, LT_ALL_AXES, false), NAN);
			assert_values(lt_min(x, LT_ALL_AXES, false), NAN);
			assert_values(lt_argmin(x, LT_ALL_AXES, false), at);
			values[at] = INFINITY;
			assert_values(lt_argmax(x, LT_ALL_AXES, false), at);
		}
	}
}

TEST(argmax_takes_the_first_tie_or_the_first_nan_at_every_position)
{
	for (size_t i = 0; i < ARRAY_SIZE(awkward_lengths); i++) {
		int64_t length = awkward_lengths[i];
		lt_tensor *ones = lt_ones(LT_SHAPE(length, length), LT_F32, NULL);
		lt_tensor *ties = lt_triu(ones, 0), *nans = lt_where(ties, lt_float(NAN), ones);
		lt_tensor *diagonal = lt_cast(counting(LT_SHAPE(length)), LT_I64);

		assert_same(lt_argmax(ties, LT_AXES(1), false), diagonal);
		assert_same(lt_argmax(lt_clone(lt_t(nans)), LT_AXES(0), false), diagonal);
		assert_values(lt_all(lt_isnan(lt_max(nans, LT_AXES(0), false)), LT_ALL_AXES, false),
			      1);
	}
}

TEST(no_elements_have_a_sum_and_a_product_but_no_maximum)
{
	lt_tensor *none = lt_zeros(LT_SHAPE(2, 0), LT_F32, NULL);

	assert_values(lt_sum(none, LT_AXES(1), false), 0, 0);
	assert_values(lt_prod(none, LT_AXES(1), false), 1, 1);
	assert_refused(lt_max(none, LT_AXES(1), false), LT_ERR_SHAPE, "has no elements");
}

TEST(sixteen_axes_fold)
{
	lt_tensor *x =
		random_tensor(LT_SHAPE(2, 2, 2, 2, 2, 2, 2, 2, 5, 2, 2, 2, 2, 2, 2, 2), LT_I8);
	lt_axes order = { .count = LT_MAX_RANK };

	for (int i = 0; i < LT_MAX_RANK; i++)
		order.axes[i] = LT_MAX_RANK - 1 - i;
	x = lt_permute(lt_clone(lt_permute(x, order)), order);
	assert_same(lt_sum(x, LT_ALL_AXES, false), lt_sum(on_reference(x), LT_ALL_AXES, false));
}

TEST(variance_takes_any_correction)
{
	lt_tensor *x = TENSOR(LT_F64, LT_SHAPE(2, 2), 1, 5, 3, 3);

	assert_values(lt_var(x, LT_AXES(1), 0, false), 4, 0);
	assert_values(lt_var(x, LT_ALL_AXES, 1.5, false), 3.2);
	assert_values(lt_std(x, LT_AXES(0), 0, true), 1, 1);
	assert_values(lt_var(x, LT_AXES(1), 3, false), INFINITY, NAN);
	assert_values(lt_std(lt_slice(x, 0, 0, 0, 1), LT_ALL_AXES, 0, false), NAN);
	assert_refused(lt_var(x, LT_ALL_AXES, NAN, false), LT_ERR_ARGUMENT, "correction");
}

TEST(variance_survives_a_large_mean)
{
	assert_values(lt_var(VECTOR(LT_F32, 1e6, 1e6 + 2), LT_ALL_AXES, 0, false), 1);
	assert_same(lt_std(INDICES(1e12, 1e12 + 2), LT_ALL_AXES, 0, true), VECTOR(LT_F32, 1));
	assert_values(lt_std(VECTOR(LT_F16, 60000, -60000), LT_ALL_AXES, 0, false), 60000);
	for (int64_t length = 1; length < 40; length++)
		assert_values(lt_var(lt_full(lt_float(0.1), LT_SHAPE(length), LT_F32, NULL),
				     LT_ALL_AXES, 0, false),
			      0);
}

TEST(logsumexp_keeps_to_the_limits)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(5, 2), 1000, -1000, -INFINITY, -INFINITY, INFINITY,
			      1, NAN, INFINITY, -1000, -INFINITY);

	assert_values(lt_logsumexp(x, LT_AXES(1), false), 1000, -INFINITY, INFINITY, NAN, -1000);
	assert_values(lt_logsumexp(lt_slice(x, 0, 0, 0, 1), LT_ALL_AXES, false), -INFINITY);
	assert_close(lt_logsumexp(INDICES(500, 500), LT_ALL_AXES, true),
		     VECTOR(LT_F32, 500 + M_LN2), FLT_EPSILON, 0);
}

TEST(anything_but_zero_is_true)
{
	lt_tensor *x = TENSOR(LT_F64, LT_SHAPE(3, 2), NAN, 1e-300, -0.0, 256, 0, 0);
	lt_tensor *none = lt_slice(x, 0, 0, 0, 1);

	assert_same(lt_all(x, LT_AXES(1), false), MASK(1, 0, 0));
	assert_same(lt_any(x, LT_AXES(1), false), MASK(1, 1, 0));
	assert_same(lt_count_nonzero(x, LT_AXES(0), false), INDICES(1, 2));
	assert_values(lt_all(none, LT_AXES(0), false), 1, 1);
	assert_values(lt_any(none, LT_ALL_AXES, false), 0);
	assert_values(lt_count_nonzero(lt_ones(LT_SHAPE(1000), LT_BOOL, NULL), LT_ALL_AXES, false),
		      1000);
}

TEST(one_element_anywhere_decides_any_and_all)
{
	FOR_ROUNDS(round, 8) {
		lt_tensor *x = random_layout(lt_zeros(LT_SHAPE(300, 301), LT_BOOL, NULL));
		lt_shape position =
			round < 2 ? LT_SHAPE(-round, -round) : random_shape(2, 2, 0, 299);

		assert_values(lt_any(x, LT_ALL_AXES, false), 0);
		assert_values(lt_all(lt_logical_not(x), LT_ALL_AXES, false), 1);
		assert_ok(lt_set_element(x, position, LT_BOOL, &(bool){ true }));
		assert_values(lt_any(x, LT_ALL_AXES, false), 1);
		assert_values(lt_all(lt_logical_not(x), LT_ALL_AXES, false), 0);
	}
}

TEST(products_sum_over_the_chosen_axes)
{
	lt_tensor *a = counting(LT_SHAPE(2, 3)), *b = counting(LT_SHAPE(3, 2));

	assert_values(lt_tensordot(a, b, LT_AXES(0, 1), LT_AXES(-1, 0)), 50);
	assert_values(lt_tensordot(a, b, LT_AXES(0), LT_AXES(1)), 3, 9, 15, 4, 14, 24, 5, 19, 33);
	assert_shape(lt_tensordot(a, b, (lt_axes){ 0 }, (lt_axes){ 0 }), LT_SHAPE(2, 3, 3, 2));
	assert_same(lt_vecdot(a, VECTOR(LT_I8, 1, 0, -2), -1), VECTOR(LT_I32, -4, -7));
	assert_refused(lt_tensordot(a, b, LT_AXES(0), LT_AXES(0)), LT_ERR_SHAPE, "do not match");
	assert_refused(lt_vecdot(a, INDICES(1), -1), LT_ERR_SHAPE, "differ along axis 1");
	assert_refused(lt_vecdot(MASK(1), MASK(1), 0), LT_ERR_DTYPE, "bool");
}
