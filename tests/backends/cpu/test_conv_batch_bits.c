/* SPDX-License-Identifier: MIT */
/* With frozen or packed filters, an image has the same bits alone and in any batch. */
#include "convolutions.h"

#define MAX_BATCH 200
#define MAX_ELEMENTS (1 << 22) /* in a batch */

static void assert_same_bits(const lt_tensor *a, const lt_tensor *b)
{
	assert_shape(a, lt_shape_of(b));
	assert_memory_equal(lt_data(lt_contiguous(a)), lt_data(lt_contiguous(b)), lt_nbytes(a));
}

static void check_batches(struct layer layer)
{
	lt_dtype dtype = random_int(0, 2) ? LT_F32 : random_float_dtype();
	lt_tensor *weight = random_tensor(layer.weight, dtype), *x, *alone;
	int64_t most, row;

	assert_ok(lt_freeze(weight));
	if (dtype == LT_F32 && random_int(0, 1))
		weight = lt_pack(weight);
	layer.x.dims[0] = 1;
	most = PICK(MAX_BATCH, random_int(2, MAX_BATCH), random_int(2, 20));
	while (most > 2 && most * lt_shape_numel(layer.x) > MAX_ELEMENTS)
		most--;
	layer.x.dims[0] = most;
	x = random_tensor(layer.x, dtype);
	if (random_int(0, 1))
		x = channels_last(x);
	row = random_int(0, most - 1);
	alone = layer.run(lt_slice(x, 0, row, row + 1, 1), weight, LT_NONE, &layer.options);
	assert_made(alone);
	for (int i = 0; i < 3; i++) {
		int64_t count = i ? random_int(2, most < 16 ? most : 16) : most;
		int64_t first = random_int(row < count ? 0 : row - count + 1,
					   row < most - count ? row : most - count);
		lt_tensor *y = layer.run(lt_slice(x, 0, first, first + count, 1), weight, LT_NONE,
					 &layer.options);

		assert_same_bits(lt_slice(y, 0, row - first, row - first + 1, 1), alone);
	}
}

static convolution *either_way(void)
{
	return random_int(0, 2) ? lt_conv_nd : lt_conv_transpose_nd;
}

TEST(depthwise_layers)
{
	FOR_ROUNDS(round, 12)
		check_batches(random_layer(either_way(), 1 + round % 3, PICK(3, 8, 21), 1,
					   PICK(1, 1, 2), round % 3 ? 9 : 150));
}

TEST(winograd_layers)
{
	FOR_ROUNDS(round, 2) {
		check_batches((struct layer){
			lt_conv_nd, LT_SHAPE(1, 29, 7, 9), LT_SHAPE(32, 29, 3, 3),
			*LT_CONV_ND(.padding_before = { 1, 1 }, .padding_after = { 1, 1 }) });
		check_batches((struct layer){ lt_conv_nd, LT_SHAPE(1, 45, 50), LT_SHAPE(48, 45, 3),
					      *LT_CONV_ND(.dilation = { 1 + round }) });
	}
}

TEST(dense_and_grouped_layers)
{
	FOR_ROUNDS(round, 30)
		check_batches(random_layer(either_way(), 1 + round % 3, PICK(1, 1, 1, 2),
					   PICK(1, 3, 16, 37), PICK(1, 3, 16, 21), 4));
}

/*
 * These are the products whose depth is worth splitting, or summing as dot products, for few rows.
 */
TEST(deep_filters_on_small_images)
{
	FOR_ROUNDS(round, 10) {
		int64_t channels = PICK(70, 600, 2100), taps = PICK(1, 1, 3);

		check_batches(
			(struct layer){ lt_conv_nd, LT_SHAPE(1, channels, taps + random_int(0, 2)),
					LT_SHAPE(PICK(1, 4, 19), channels, taps), *LT_CONV_ND() });
	}
}

/* The CPU takes several of the smaller images at a time, and each larger one in parts. */
TEST(batches_that_are_taken_in_chunks)
{
	skip_when_emulated();
	FOR_ROUNDS(round, 4)
		check_batches((struct layer){ lt_conv_nd, LT_SHAPE(1, 45, round % 2 ? 24001 : 3001),
					      LT_SHAPE(round < 2 ? 48 : 2, 45, 3),
					      *LT_CONV_ND(.padding_before = { 2 }) });
}
