/* SPDX-License-Identifier: MIT */
/* Every op that creates, moves or folds elements: on fake tensors, and for leaks. */
#include "lists.h"

enum { MOST_RESULTS = 96 };

struct results {
	lt_tensor *tensors[MOST_RESULTS];
	size_t count, operand_bytes;
	lt_tensor *leaves[2];
};

static struct results run_all(const char *device)
{
	lt_tensor *x, *index, *line, *image, *mask, *parts[8] = { 0 };
	struct results results;
	size_t chunks = 2;

	assert_ok(lt_use_device(device));
	x = lt_ones(LT_SHAPE(2, 3), LT_F16, NULL);
	index = lt_zeros(LT_SHAPE(2, 2), LT_I32, NULL);
	line = lt_select(index, 0, 1);
	mask = lt_ones(LT_SHAPE(2), LT_BOOL, NULL);
	image = lt_ones(LT_SHAPE(2, 5, 5), LT_F32, NULL);
	assert_ok(lt_set_requires_grad(x, true));
	assert_ok(lt_set_requires_grad(image, true));
	assert_ok(lt_split(x, 1, NUMBERS(1, 2), parts, 2));
	assert_ok(lt_chunk(x, 1, parts + 2, &chunks));
	assert_ok(lt_unstack(x, 0, parts + 4, 2));
	results = (struct results){ .operand_bytes = stats_of(tested_device()).used_bytes,
				    .leaves = { x, image } };

	lt_tensor *made[] = {
		parts[1],
		parts[3],
		parts[5],
		lt_empty_like(x, LT_NO_DTYPE, NULL),
		lt_zeros_like(x, LT_I8, NULL),
		lt_ones_like(x, LT_NO_DTYPE, NULL),
		lt_full_like(lt_int(2), x, LT_NO_DTYPE, NULL),
		lt_arange(lt_int(1), lt_int(8), lt_int(2), LT_NO_DTYPE, NULL),
		lt_linspace(lt_int(1), lt_int(8), 3, true, LT_NO_DTYPE, NULL),
		lt_eye(2, 3, 1, LT_U8, NULL),
		lt_tril(x, 0),
		lt_triu(x, 1),
		lt_t(x),
		lt_moveaxis(image, LT_AXES(0), LT_AXES(2)),
		lt_slice_axes(x, LT_AXES(1), NUMBERS(1), NUMBERS(3), NULL),
		lt_flip(x, LT_ALL_AXES),
		lt_cat(LIST(x, index), 1),
		lt_stack(LIST(x, x), 1),
		lt_pad(x, LT_AXES(1), NUMBERS(1), NUMBERS(2), LT_PAD_CONSTANT, LT_NONE),
		lt_pad(x, LT_AXES(1), NUMBERS(1), NUMBERS(2), LT_PAD_REFLECT, LT_NONE),
		lt_tile(x, LT_SHAPE(2, 1, 2)),
		lt_repeat(x, 1, lt_int(2)),
		lt_roll(x, LT_AXES(1), NUMBERS(1)),
		lt_take(x, 1, index),
		lt_gather(x, 1, index),
		lt_take_along_axis(x, 1, lt_slice(index, 0, 0, 1, 1)),
		lt_scatter(x, 1, index, x),
		lt_scatter_add(x, 1, index, lt_int(1)),
		lt_embedding(index, x, LT_EMBEDDING(.has_padding_index = true)),
		lt_index(image, ENTRIES(LT_BY(line), LT_WHOLE_AXIS, LT_BY(index))),
		lt_index(lt_detach(image), ENTRIES(LT_BY(line), LT_WHOLE_AXIS, LT_BY(lt_int(1)))),
		lt_index_put(x, ENTRIES(LT_AT(0)), parts[4], true),
		lt_index_put(x, ENTRIES(LT_BY(line), LT_BY(index)), lt_int(1), true),
		lt_index_put(x, ENTRIES(LT_BY(mask)), x, false),
		lt_var(x, LT_AXES(1), 1, false),
		lt_std(index, LT_ALL_AXES, 0, true),
		lt_logsumexp(x, LT_AXES(0), false),
		lt_all(x, LT_AXES(0), true),
		lt_any(x, LT_ALL_AXES, false),
		lt_count_nonzero(x, LT_AXES(1), false),
		lt_cumsum(index, 0, true),
		lt_cumprod(x, 1, false),
		lt_diff(x, 1, 2, x, LT_NONE),
		lt_argsort(x, 0, true),
		lt_sort(x, 0, true, NULL),
		lt_topk(x, 1, 2, true, &parts[6]),
		lt_searchsorted(line, x, true, line),
		lt_tensordot(x, image, LT_AXES(0), LT_AXES(0)),
		lt_vecdot(x, parts[4], -1),
		lt_avg_pool2d(image, LT_AVG_POOL(.kernel = { 2, 2 }, .ceil_mode = true)),
		lt_max_pool2d_with_indices(image, LT_MAX_POOL(.kernel = { 2, 3 }), &parts[7]),
	};

	for (size_t i = 0; i < ARRAY_SIZE(made); i++)
		results.tensors[results.count++] = made[i];
	results.tensors[results.count++] = parts[6];
	results.tensors[results.count++] = parts[7];
	return results;
}

static struct results with_gradients(struct results results)
{
	for (size_t i = 0; i < results.count; i++) {
		lt_tensor *y = results.tensors[i];

		assert_made(y);
		if (lt_requires_grad(y))
			assert_ok(lt_backward_from(y, y, LT_BACKWARD(.keep_tape = true)));
	}
	for (size_t i = 0; i < ARRAY_SIZE(results.leaves); i++)
		results.tensors[results.count++] = lt_grad(results.leaves[i]);
	return results;
}

/* For a caller without a scope, a temporary that stayed would be a leak. */
TEST(no_temporary_outlasts_its_op)
{
	struct results results = run_all(tested_device());
	lt_tensor *x = results.leaves[0], *mask = lt_gt(x, lt_int(0)), *more[8];

	more[0] = lt_unique(x, &more[1], &more[2], &more[3]);
	more[4] = lt_nonzero(x);
	more[5] = lt_masked_select(x, mask);
	more[6] = lt_index(x, ENTRIES(LT_BY(mask)));
	more[7] = lt_repeat(more[0], 0, more[3]);
	for (size_t i = 0; i < ARRAY_SIZE(more); i++)
		results.tensors[results.count++] = more[i];
	for (size_t i = 0; i < results.count; i++) {
		assert_made(results.tensors[i]);
		lt_release(results.tensors[i]);
	}
	lt_release(mask);
	assert_int_equal(stats_of(tested_device()).used_bytes, results.operand_bytes);
}

TEST(results_and_gradients_are_fake_and_of_the_real_shape)
{
	struct results real = with_gradients(run_all(tested_device()));
	struct results fake = with_gradients(run_all("fake"));

	for (size_t i = 0; i < real.count; i++) {
		assert_true(lt_is_fake(fake.tensors[i]));
		assert_shape(fake.tensors[i], lt_shape_of(real.tensors[i]));
		assert_int_equal(lt_dtype_of(fake.tensors[i]), lt_dtype_of(real.tensors[i]));
	}
	assert_true(lt_is_fake(lt_empty_reserved(LT_SHAPE(1LL << 55), LT_F32, NULL)));
}

TEST(a_shape_that_depends_on_values_is_refused)
{
	lt_tensor *x = lt_empty(LT_SHAPE(2), LT_I32, LT_PLACE(.device = "fake"));
	lt_tensor *mask = lt_cast(x, LT_BOOL);

	assert_refused(lt_nonzero(x), LT_ERR_DEVICE, "nonzero: a fake tensor has no values");
	assert_refused(lt_masked_select(x, mask), LT_ERR_DEVICE, "masked_select: a fake");
	assert_refused(lt_index(x, ENTRIES(LT_BY(mask))), LT_ERR_DEVICE, "index: a fake");
	assert_refused(lt_unique(x, NULL, NULL, NULL), LT_ERR_DEVICE, "unique: a fake");
	assert_refused(lt_repeat(x, 0, x), LT_ERR_DEVICE, "repeat: a fake");
	assert_fails(lt_get_element(x, LT_SHAPE(0), LT_I32, &(int32_t){ 0 }), LT_ERR_DEVICE,
		     "get_element: a fake");
}
