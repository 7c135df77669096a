/* SPDX-License-Identifier: MIT */
/* Each variant of each GPU kernel once, against the reference. */
#include "compare.h"

/* Returns small whole numbers, whose sums are exact in any order. */
static lt_tensor *whole_numbers(lt_shape shape, lt_dtype dtype)
{
	return lt_cast(lt_right_shift(random_tensor(shape, LT_I8), lt_int(5)), dtype);
}

#define assert_agrees(tensor, expression)                      \
	do {                                                   \
		const lt_tensor *given = (tensor), *x = given; \
		lt_tensor *ours = (expression);                \
		x = on_reference(given);                       \
		assert_same(ours, expression);                 \
	} while (0)

TEST(maps_in_packs_with_a_tail_or_a_broadcast_and_off_alignment)
{
	lt_tensor *line = whole_numbers(LT_SHAPE(20003), LT_F16);
	lt_tensor *rows = whole_numbers(LT_SHAPE(300, 64), LT_F32);

	assert_agrees(line, lt_add(x, x));
	assert_agrees(line, lt_cast(x, LT_I64));
	assert_agrees(line, lt_neg(lt_slice(x, 0, 1, INT64_MAX, 1)));
	assert_agrees(rows, lt_mul(x, lt_slice(x, 1, 3, 4, 1)));
	assert_agrees(rows, lt_mul(x, lt_slice(x, 0, 3, 4, 1)));
}

TEST(maps_in_tiles_of_any_proportions)
{
	static const int64_t sides[][2] = { { 131, 150 }, { 3, 7001 }, { 7001, 3 }, { 17, 65 } };

	for (size_t i = 0; i < ARRAY_SIZE(sides); i++)
		assert_agrees(
			whole_numbers(LT_SHAPE(i < 3 ? 1 : 19, sides[i][0], sides[i][1]), LT_I32),
			lt_clone(lt_transpose(x, 1, 2)));
}

TEST(folds_in_one_pass_or_more_along_and_across)
{
	lt_tensor *tall = whole_numbers(LT_SHAPE(4200, 9), LT_F32);

	assert_agrees(tall, lt_sum(x, LT_AXES(0), false));
	assert_agrees(tall, lt_argmax(x, LT_AXES(0), false));
	assert_agrees(tall, lt_argmin(x, LT_ALL_AXES, false));
	assert_agrees(lt_cast(tall, LT_I8), lt_prod(x, LT_AXES(1), false));
	assert_agrees(tall, lt_cumsum(x, 0, false));
}

TEST(products_whole_and_split)
{
	const lt_conv_options *options = LT_CONV(.padding = { 1, 1 }, .stride = { 2, 1 });
	lt_tensor *image = whole_numbers(LT_SHAPE(3, 3, 20, 20), LT_F32);

	assert_agrees(whole_numbers(LT_SHAPE(5, 700), LT_I16), lt_matmul(x, lt_transpose(x, 0, 1)));
	assert_agrees(whole_numbers(LT_SHAPE(130, 3), LT_I64), lt_matmul(x, lt_transpose(x, 0, 1)));
	assert_agrees(image, lt_conv2d(x, lt_slice(lt_slice(x, 2, 0, 3, 1), 3, 0, 3, 1), LT_NONE,
				       options));
	assert_agrees(image, lt_conv2d_weight_grad(lt_slice(x, 2, 0, 10, 1), x,
						   LT_SHAPE(3, 3, 3, 3), options));
	assert_agrees(image, lt_max_pool2d_grad(x, x,
						LT_MAX_POOL(.kernel = { 3, 3 }, .stride = { 1, 1 },
							    .padding = { 1, 1 })));
}

TEST(sorting_searching_and_scattering)
{
	lt_tensor *index = whole_numbers(LT_SHAPE(2, 50), LT_I64);

	assert_agrees(whole_numbers(LT_SHAPE(3, 100), LT_BF16), lt_argsort(x, 1, true));
	assert_agrees(index, lt_gather(x, 1, x));
	assert_agrees(index, lt_scatter_add(x, 1, x, x));
	assert_agrees(index, lt_scatter(x, 0, lt_right_shift(x, lt_int(1)), x));
	assert_agrees(index, lt_searchsorted(lt_cumsum(lt_abs(x), 1, false), x, true, LT_NONE));
}

TEST(normalizing)
{
	lt_tensor *x = random_tensor(LT_SHAPE(5, 40), LT_F32);

	assert_close(lt_softmax(x, 1), lt_softmax(on_reference(x), 1), 8 * FLT_EPSILON, 0);
	assert_close(lt_layer_norm(x, LT_SHAPE(40), LT_NONE, LT_NONE, 1e-5),
		     lt_layer_norm(on_reference(x), LT_SHAPE(40), LT_NONE, LT_NONE, 1e-5), 0,
		     16 * FLT_EPSILON);
}

static lt_tensor *ones(lt_shape shape)
{
	return lt_expand(lt_ones(LT_SHAPE(1), LT_F32, NULL), shape);
}

static void assert_right_or_refused(const lt_tensor *result, double expected)
{
	if (result)
		assert_values(lt_min(result, LT_ALL_AXES, false), expected);
	else
		assert_refused(result, LT_ERR_LIMIT, "limits a loop's iterations");
}

/* lavapipe ends a thread's loops after 65,535 turns, and says nothing. */
TEST(no_long_loop_is_cut_short)
{
	lt_tensor *zero = lt_zeros(LT_SHAPE(1), LT_F32, NULL);
	lt_tensor *index = lt_zeros(LT_SHAPE(70000), LT_I32, NULL);

	assert_values(lt_scatter_add(zero, 0, index, ones(LT_SHAPE(70000))), 70000);
	for (int64_t side = 230; side <= 260; side += 30)
		assert_right_or_refused(lt_avg_pool2d(ones(LT_SHAPE(1, side, side)),
						      LT_AVG_POOL(.kernel = { side, side })),
					1);
	skip_when_emulated();
	for (int64_t length = 1 << 22; length <= 1 << 23; length *= 2)
		assert_right_or_refused(lt_softmax(ones(LT_SHAPE(length)), 0),
					1.0 / (double)length);
}

/* The elements are few, but lie far apart. */
TEST(offsets_past_two_to_the_31)
{
	int64_t gap = (int64_t)3 << 28;
	lt_tensor *vast = lt_empty(LT_SHAPE(3 * gap + 1), LT_U8, NULL);

	if (!vast && lt_error_status() == LT_ERR_MEMORY)
		SKIP(lt_error_message());
	vast = lt_slice(vast, 0, 0, INT64_MAX, gap);
	assert_ok(lt_copy_(vast, TENSOR(LT_U8, LT_SHAPE(4), 3, 1, 2, 7)));
	assert_values(lt_add(vast, vast), 6, 2, 4, 14);
	assert_values(lt_sum(vast, LT_ALL_AXES, false), 13);
	assert_values(lt_cumsum(vast, 0, false), 3, 4, 6, 13);
	assert_values(lt_argsort(vast, 0, false), 1, 2, 0, 3);
	assert_values(lt_take(vast, 0, TENSOR(LT_I32, LT_SHAPE(2), 3, 0)), 7, 3);
	assert_values(lt_matmul(vast, vast), 63);
	assert_values(
		lt_max_pool2d(lt_view(vast, LT_SHAPE(1, 2, 2)), LT_MAX_POOL(.kernel = { 2, 2 })),
		7);
}
