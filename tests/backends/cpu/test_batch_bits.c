/* SPDX-License-Identifier: MIT */
/* A row has the same bits alone and in any batch, under folds, softmax and the norms. */
#include <string.h>

#include "compare.h"

#define MAX_BATCH 200

static void skip_unless_on_cpu(void)
{
	if (strcmp(tested_device(), "cpu") != 0)
		SKIP("only the CPU promises the same bits in any batch");
}

/* These ops act along a list of axes, and keep them. */
typedef lt_tensor *row_op(const lt_tensor *x, lt_axes axes);

static lt_tensor *sum(const lt_tensor *x, lt_axes axes)
{
	return lt_sum(x, axes, true);
}

/* Factors near 1 keep a long product finite. */
static lt_tensor *product(const lt_tensor *x, lt_axes axes)
{
	return lt_prod(lt_add(lt_div(x, lt_int(64)), lt_int(1)), axes, true);
}

/* The largest is nearly always a zero, and the order of the fold decides its sign. */
static lt_tensor *largest_zero(const lt_tensor *x, lt_axes axes)
{
	return lt_max(lt_mul(x, lt_int(0)), axes, true);
}

static lt_tensor *variance(const lt_tensor *x, lt_axes axes)
{
	return lt_var(x, axes, 0, true);
}

static lt_tensor *logsumexp(const lt_tensor *x, lt_axes axes)
{
	return lt_logsumexp(x, axes, true);
}

static lt_tensor *running_sum(const lt_tensor *x, lt_axes axes)
{
	return lt_cumsum(x, axes.axes[0], false);
}

static lt_tensor *softmax(const lt_tensor *x, lt_axes axes)
{
	return lt_softmax(x, axes.axes[0]);
}

static lt_tensor *log_softmax(const lt_tensor *x, lt_axes axes)
{
	return lt_log_softmax(x, axes.axes[0]);
}

/* The norms take the last axes. */
static lt_shape shape_along(const lt_tensor *x, lt_axes axes)
{
	lt_shape shape = { axes.count };

	for (int i = 0; i < axes.count; i++)
		shape.dims[i] = lt_shape_of(x).dims[axes.axes[i]];
	return shape;
}

static lt_tensor *layer_norm(const lt_tensor *x, lt_axes axes)
{
	return lt_layer_norm(x, shape_along(x, axes), LT_NONE, LT_NONE, 1e-5);
}

static lt_tensor *rms_norm(const lt_tensor *x, lt_axes axes)
{
	return lt_rms_norm(x, shape_along(x, axes), LT_NONE, 1e-5);
}

/* The lengths lie around those at which a kernel or a number of passes changes. */
static lt_shape random_row(int round)
{
	static const int64_t limits[] = { 3, 20, 70, 300, 1100, 4500 };
	int64_t limit = limits[random_int(0, ARRAY_SIZE(limits) - 1)];

	if (round % 16 == 0)
		return LT_SHAPE(random_int(65537, 70000));
	if (round % 3 == 0)
		return LT_SHAPE(random_int(1, limit < 100 ? 40 : 4), random_int(1, limit));
	return LT_SHAPE(random_int(limit / 4 + 1, limit));
}

/* The batch goes along a random axis, unless it must come first. */
static void check_rows_in_batches(row_op *op, bool batch_is_first)
{
	skip_unless_on_cpu();
	FOR_ROUNDS(round, 32) {
		lt_shape row = random_row(round), shape = { row.ndim + 1 };
		int batch_axis = batch_is_first ? 0 : (int)random_int(0, row.ndim);
		int64_t most = 300000 / lt_shape_numel(row);
		int64_t batch = random_int(2, most < MAX_BATCH ? most : MAX_BATCH);
		lt_axes axes = { row.ndim };
		lt_tensor *x, *whole;

		for (int i = 0; i < row.ndim; i++) {
			axes.axes[i] = i + (i >= batch_axis);
			shape.dims[axes.axes[i]] = row.dims[i];
		}
		shape.dims[batch_axis] = batch;
		x = random_tensor(shape, round % 2 ? LT_F32 : random_float_dtype());
		whole = op(round % 4 ? x : random_layout(x), axes);
		for (int trial = 0; trial < 3; trial++) {
			int64_t count = trial < 2 ? 1 : random_int(2, batch);
			int64_t first = random_int(0, batch - count);
			lt_tensor *part = lt_slice(x, batch_axis, first, first + count, 1);

			assert_same_bits(op(trial ? random_layout(part) : lt_clone(part), axes),
					 lt_slice(whole, batch_axis, first, first + count, 1));
		}
	}
}

TEST(a_fold_of_a_row_does_not_depend_on_its_batch)
{
	row_op *ops[] = { sum, sum, product, largest_zero, variance, logsumexp, running_sum };

	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		check_rows_in_batches(ops[i], false);
}

TEST(the_softmax_of_a_row_does_not_depend_on_its_batch)
{
	check_rows_in_batches(softmax, false);
	check_rows_in_batches(log_softmax, false);
}

TEST(the_norm_of_a_row_does_not_depend_on_its_batch)
{
	check_rows_in_batches(layer_norm, true);
	check_rows_in_batches(rms_norm, true);
}

TEST(a_column_sums_as_a_vector_does_beside_any_number_of_others)
{
	lt_tensor *x, *alone;

	skip_unless_on_cpu();
	x = random_tensor(LT_SHAPE(700, MAX_BATCH), LT_F32);
	alone = lt_sum(lt_clone(lt_select(x, 1, 0)), LT_AXES(0), false);
	FOR_ROUNDS(others, MAX_BATCH) {
		lt_tensor *batch = lt_clone(lt_slice(x, 1, 0, 1 + others, 1));

		assert_same_bits(lt_select(lt_sum(batch, LT_AXES(0), false), 0, 0), alone);
	}
}
