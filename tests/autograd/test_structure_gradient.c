/* SPDX-License-Identifier: MIT */
/* The gradients of the ops that move, pick and fold elements. */
#include <math.h>

#include "differences.h"
#include "lists.h"

#define ALL LT_WHOLE_AXIS
#define S LT_SHAPE

/* The last part goes unused. */
static lt_tensor *split_product(lt_tensor **x)
{
	lt_tensor *parts[4];

	assert_ok(lt_split(x[0], 1, NUMBERS(2, 1, 2, 1), parts, 4));
	return lt_add(lt_mul(parts[0], parts[2]), parts[1]);
}

static lt_tensor *restacked(lt_tensor **x)
{
	lt_tensor *rows[3];

	assert_ok(lt_unstack(x[0], 0, rows, 3));
	return lt_stack(LIST(rows[2], x[1], rows[0], rows[2]), 1);
}

/* The sum hands one gradient to both its sides, which the slices must not add to in place. */
static lt_tensor *shared_gradient(lt_tensor **x)
{
	lt_tensor *a = lt_exp(x[0]), *b = lt_exp(x[1]),
		  *slice = lt_flip(lt_flip(a, LT_AXES(0)), LT_AXES(0));

	return lt_add(lt_add(a, b), lt_add(slice, lt_flip(b, LT_AXES(0))));
}

FUNCTION(moved, lt_moveaxis(lt_flip(x[0], LT_AXES(0, 2)), LT_AXES(0, 1), LT_AXES(-1, 0)))
FUNCTION(sliced,
	 lt_t(lt_slice_axes(x[0], LT_AXES(1, 0), NUMBERS(-1, 1), NUMBERS(0, 3), NUMBERS(-2, 1))))
FUNCTION(joined, lt_cat(LIST(x[0], lt_ones(S(2, 1), LT_F32, NULL), x[1], x[0], x[2]), 1))
FUNCTION(triangles, lt_sub(lt_tril(x[0], 1), lt_triu(x[1], 0)))
FUNCTION(filled, lt_full_like(x[0], x[1], LT_NO_DTYPE, NULL))
FUNCTION(tiled, lt_tile(x[0], S(2, 1, 2)))
FUNCTION(repeated, lt_repeat(lt_repeat(x[0], 0, lt_int(2)), 1, INDICES(2, 0, 1)))
FUNCTION(rolled, lt_roll(x[0], LT_AXES(0, 1), NUMBERS(1, -1)))

static lt_pad_mode mode;
FUNCTION(padded, lt_pad(x[0], LT_AXES(0, 1), NUMBERS(2, -1), NUMBERS(1, 2), mode,
			mode == LT_PAD_CONSTANT ? x[1] : LT_NONE))

TEST(views_and_joins)
{
	assert_gradients(split_product, S(2, 6));
	assert_gradients(restacked, S(3, 2), S(2));
	assert_gradients(shared_gradient, S(3), S(3));
	assert_gradients(moved, S(2, 3, 2));
	assert_gradients(sliced, S(3, 4));
	assert_gradients(joined, S(2, 2), S(2, 0), S(2, 3));
	assert_gradients(triangles, S(2, 2, 3), S(2, 3));
	assert_gradients(filled, S(3), S(2, 3));
	assert_gradients(tiled, S(2, 3));
	assert_gradients(repeated, S(2, 3));
	assert_gradients(rolled, S(2, 3));
	for (mode = LT_PAD_CONSTANT; mode <= LT_PAD_CIRCULAR; mode++)
		assert_gradients(padded, S(3, 4), LT_SHAPE_0D);
}

#define REPEATS TENSOR(LT_I32, S(2, 3), 0, -1, 0, 1, 1, 1)

static bool accumulate;
FUNCTION(along, lt_take_along_axis(x[0], 1, REPEATS))
FUNCTION(scattered, (accumulate ? lt_scatter_add : lt_scatter)(x[0], 1, REPEATS, x[1]))
FUNCTION(embedded, lt_embedding(INDICES(2, 0, 2), x[0], NULL))
FUNCTION(selected, lt_masked_select(x[0], MASK(1, 0, 1)))
FUNCTION(indexed,
	 lt_index(x[0], ENTRIES(LT_BY(INDICES(1, 0, 1)), LT_RANGE(1, 9, 1), LT_BY(REPEATS))))
FUNCTION(put_in_slice,
	 lt_index_put(x[0], ENTRIES(LT_RANGE(-1, 0, -1), LT_NEW_AXIS, LT_AT(1)), x[1], accumulate))
FUNCTION(put_by_indices,
	 lt_index_put(x[0], ENTRIES(LT_BY(INDICES(1, 0, 1)), ALL, LT_BY(INDICES(-1))), x[1],
		      accumulate))
FUNCTION(put_by_mask, lt_index_put(x[0], ENTRIES(ALL, LT_BY(MASK(1, 0, 1))), x[1], accumulate))

TEST(picks_and_puts)
{
	assert_gradients(along, S(1, 3));
	assert_gradients(embedded, S(3, 2));
	assert_gradients(selected, S(2, 1));
	assert_gradients(indexed, S(2, 3, 3));
	for (int round = 0; round < 2; round++) {
		accumulate = round;
		assert_gradients(scattered, S(3, 4), S(2, 4));
		assert_gradients(scattered, S(2, 2), LT_SHAPE_0D);
		assert_gradients(put_in_slice, S(3, 2, 2), S(2));
		assert_gradients(put_by_indices, S(2, 2, 3), S(3, 1));
		assert_gradients(put_by_mask, S(2, 3), S(2));
		assert_gradients(put_by_mask, S(2, 3), LT_SHAPE_0D);
	}
}

TEST(the_padding_row_gets_no_gradient)
{
	lt_tensor *weight = as_leaf(TENSOR(LT_F32, S(3, 1), 5, 6, 7)), *rows;

	rows = lt_embedding(INDICES(2, 0, 0), weight,
			    LT_EMBEDDING(.has_padding_index = true, .padding_index = -1));
	assert_values(rows, 7, 5, 5);
	assert_ok(lt_backward(lt_sum(rows, LT_ALL_AXES, false)));
	assert_values(lt_grad(weight), 2, 0, 0);
}

/* out[i] = f(w), out[1:] = out[:-1], out[index] += v, and out[i] += v as Python spells it. */
static lt_tensor *written_in_place(lt_tensor **x)
{
	lt_tensor *out = lt_zeros(S(4, 2), LT_F64, NULL), *row;

	for (int i = 0; i < 2; i++) {
		row = lt_select(out, 0, 3);
		assert_ok(lt_add_(row, x[1]));
		assert_ok(lt_index_put_(out, ENTRIES(LT_AT(3)), row, false));
		assert_ok(lt_index_put_(out, ENTRIES(LT_AT(i)), lt_exp(lt_mul(x[0], lt_int(i + 1))),
					false));
	}
	assert_ok(lt_index_put_(out, ENTRIES(LT_RANGE(1, 3, 1)), lt_slice(out, 0, 0, 2, 1), false));
	assert_ok(lt_index_put_(out, ENTRIES(LT_BY(INDICES(0, 0))), x[1], true));
	assert_ok(lt_scatter_(out, 1, TENSOR(LT_I64, S(1, 1), 1), lt_slice(out, 0, 2, 3, 1)));
	return lt_square(out);
}

TEST(writes_in_place_are_followed_on_the_base)
{
	assert_gradients(written_in_place, S(2), S(2));
}

TEST(writing_back_part_of_a_wider_write_is_refused)
{
	lt_tensor *leaf = as_leaf(VECTOR(LT_F32, 1, 2)), *out = VECTOR(LT_F32, 0, 0, 0);
	lt_tensor *both = lt_slice(out, 0, 0, 2, 1);

	assert_ok(lt_add_(both, leaf));
	assert_fails(lt_index_put_(out, ENTRIES(LT_AT(0)), lt_select(both, 0, 0), false),
		     LT_ERR_STATE, "another view");
}

/* A whole gradient for each row would come to 16 GB. */
TEST(many_slices_and_writes_cost_their_own_size)
{
	enum { ROWS = 1000, WIDTH = 1000 };
	lt_tensor *x = lt_ones(S(ROWS, WIDTH), LT_F64, NULL), *out = lt_zeros_like(x, LT_F64, NULL);
	static lt_tensor *rows[ROWS];

	assert_ok(lt_set_requires_grad(x, true));
	assert_ok(lt_unstack(x, 0, rows, ROWS));
	for (int i = 0; i < ROWS; i++)
		assert_ok(lt_index_put_(out, ENTRIES(LT_AT(i / 2)), rows[i], false));
	assert_ok(lt_backward(lt_sum(out, LT_ALL_AXES, false)));
	assert_values(lt_sum(lt_view(lt_grad(x), S(-1, 2, WIDTH)), LT_AXES(0, 2), false), 0,
		      ROWS / 2.0 * WIDTH);
}

FUNCTION(variance, lt_var(x[0], LT_AXES(0, 2), 1.5, false))
FUNCTION(deviation, lt_std(x[0], LT_AXES(1), 0, true))
FUNCTION(log_sum, lt_logsumexp(x[0], LT_AXES(-1), false))
FUNCTION(running_sum, lt_cumsum(x[0], 0, true))
FUNCTION(running_product, lt_cumprod(x[0], 1, false))
FUNCTION(second_difference, lt_diff(x[0], 1, 2, x[1], LT_NONE))
FUNCTION(sorted, lt_sort(x[0], 0, true, NULL))
FUNCTION(top_two, lt_topk(x[0], 1, 2, true, NULL))
FUNCTION(contracted, lt_tensordot(x[0], x[1], LT_AXES(2, 0), LT_AXES(0, 1)))
FUNCTION(dotted, lt_vecdot(x[0], x[1], -2))

TEST(folds_scans_and_sorts)
{
	lt_tensor *zeros = TENSOR(LT_F64, S(3, 4), 2, 0, 3, 4, 0, 2, 0, 3, 2, 3, 4, 0);

	assert_gradients(variance, S(2, 3, 2));
	assert_gradients(deviation, S(2, 3));
	assert_gradients(log_sum, S(2, 3));
	assert_gradients(running_sum, S(3, 2));
	assert_gradients(running_product, S(2, 4));
	check_gradients_at(running_product, &zeros, 1);
	assert_gradients(second_difference, S(2, 3), S(2, 1));
	assert_gradients(sorted, S(4, 2));
	assert_gradients(top_two, S(2, 4));
	assert_gradients(contracted, S(2, 2, 3), S(3, 2, 2));
	assert_gradients(dotted, S(2, 3, 1), S(3, 2));
}

TEST(equal_elements_have_a_deviation_with_no_slope)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, S(1, 2), 3, 3));

	assert_ok(lt_backward(deviation(&x)));
	assert_values(lt_grad(x), 0, 0);
}

FUNCTION(averaged, lt_avg_pool2d(x[0], LT_AVG_POOL(.kernel = { 3, 2 }, .stride = { 2, 1 },
						   .padding = { 1, 1 }, .ceil_mode = true,
						   .exclude_padding = true)))

static lt_tensor *largest(lt_tensor **x)
{
	lt_tensor *indices;

	return lt_max_pool2d_with_indices(x[0], LT_MAX_POOL(.kernel = { 2, 2 }), &indices);
}

TEST(pools)
{
	assert_gradients(averaged, S(2, 4, 3));
	assert_gradients(largest, S(1, 2, 2, 4));
}

TEST(a_lone_parts_gradient_keeps_the_sign_of_zero)
{
	lt_tensor *x = TENSOR(LT_F32, S(2), 3, 3), *parts[2];

	assert_ok(lt_set_requires_grad(x, true));
	assert_ok(lt_unstack(x, 0, parts, 2));
	assert_ok(lt_backward_from(parts[0], lt_float(-0.0), NULL));
	assert_values(lt_div(lt_float(1), lt_grad(x)), -INFINITY, INFINITY);
}
