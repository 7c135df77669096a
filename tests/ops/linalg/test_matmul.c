/* SPDX-License-Identifier: MIT */
/* Matrix products on the CPU, against hand-computed values and the reference device. */
#include <math.h>
#include <string.h>

#include "sums.h"

static lt_dtype random_number_dtype(void)
{
	return random_int(0, 1) ? (lt_dtype)PICK(LT_F32, LT_F64) :
				  (lt_dtype)random_int(LT_I8, LT_F64);
}

static lt_tensor *random_matrix(int64_t rows, int64_t columns, lt_dtype dtype)
{
	if (random_int(0, 1))
		return random_operand(LT_SHAPE(rows, columns), dtype);
	return lt_transpose(random_operand(LT_SHAPE(columns, rows), dtype), 0, 1);
}

static void check_product(const lt_tensor *a, const lt_tensor *b)
{
	assert_sums_close(lt_matmul(a, b), lt_matmul(on_reference(a), on_reference(b)),
			  lt_dim(a, -1));
}

/* Each extent is drawn between half of its limit and the limit. */
static void check_random_products(int count, int64_t rows, int64_t depth, int64_t columns)
{
	while (count--) {
		lt_scope scope = lt_scope_open();
		lt_dtype dtype = random_number_dtype();
		int64_t m = random_int((rows + 1) / 2, rows),
			k = random_int((depth + 1) / 2, depth);
		int64_t n = random_int((columns + 1) / 2, columns);
		lt_tensor *a = random_matrix(m, k, dtype), *b = random_matrix(k, n, dtype);
		lt_tensor *weight = lt_transpose(b, 0, 1);
		lt_tensor *bias = random_int(0, 1) ? random_operand(LT_SHAPE(n), dtype) : LT_NONE;

		assert_sums_close(
			lt_linear(a, weight, bias),
			lt_linear(on_reference(a), on_reference(weight), on_reference(bias)), k);
		lt_scope_close(scope);
	}
}

TEST(multiplies_by_hand)
{
	lt_tensor *a = TENSOR(LT_F32, LT_SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
	lt_tensor *b = TENSOR(LT_F32, LT_SHAPE(3, 2), 7, 8, 9, 10, 11, 12);
	lt_tensor *v = TENSOR(LT_F32, LT_SHAPE(3), 1, 0, -1);

	assert_values(lt_matmul(a, b), 58, 64, 139, 154);
	assert_values(lt_matmul(a, v), -2, -2);
	assert_values(lt_matmul(v, b), -4, -4);
	assert_values(lt_matmul(v, v), 2);
	assert_values(lt_linear(a, a, TENSOR(LT_F32, LT_SHAPE(2), 100, 200)), 114, 232, 132, 277);
}

TEST(integers_wrap)
{
	lt_tensor *small = TENSOR(LT_I8, LT_SHAPE(2), 100, -11),
		  *large = TENSOR(LT_I32, LT_SHAPE(2), 65536, 3);

	assert_values(lt_matmul(small, small), 10121 - 40 * 256);
	assert_values(lt_matmul(large, large), 9);
}

TEST(halves_are_summed_in_f32)
{
	lt_tensor *f16 = lt_ones(LT_SHAPE(4096), LT_F16, NULL),
		  *bf16 = lt_ones(LT_SHAPE(4096), LT_BF16, NULL);

	assert_values(lt_matmul(f16, f16), 4096);
	assert_values(lt_matmul(bf16, bf16), 4096);
}

TEST(a_long_sum_of_ones_is_exact)
{
	lt_tensor *ones = lt_expand(lt_ones(LT_SHAPE(1), LT_F32, NULL), LT_SHAPE(17 << 20));

	skip_when_emulated();
	assert_values(lt_matmul(ones, ones), 17 << 20);
}

TEST(no_depth_leaves_the_bias)
{
	lt_tensor *x = lt_empty(LT_SHAPE(2, 0), LT_F32, NULL);

	assert_values(lt_linear(x, x, LT_NONE), 0, 0, 0, 0);
	assert_values(lt_linear(x, x, TENSOR(LT_F32, LT_SHAPE(2), 1, 2)), 1, 2, 1, 2);
	assert_shape(lt_matmul(lt_transpose(x, 0, 1), x), LT_SHAPE(0, 0));
}

TEST(nan_and_infinity_stay_in_their_rows)
{
	lt_tensor *a = TENSOR(LT_F32, LT_SHAPE(3, 2), INFINITY, 1, NAN, 1, 2, 1);

	assert_values(lt_matmul(a, TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 0, 1, 1)), INFINITY, NAN, NAN,
		      NAN, 3, 1);
}

TEST(every_tile_size_matches_the_reference)
{
	for (int64_t m = 1; m <= 17; m++) {
		for (int64_t n = 1; n <= 50; n++) {
			lt_scope scope = lt_scope_open();
			lt_dtype dtype = random_number_dtype();
			int64_t k = random_int(0, 9);

			check_product(random_matrix(m, k, dtype), random_matrix(k, n, dtype));
			lt_scope_close(scope);
		}
	}
}

/* This tries each height, with an odd and an even depth, in both orders of walking the tiles. */
TEST(deep_tiles_match_the_reference_frozen_or_not)
{
	for (int64_t m = 1; m <= 26; m++) {
		lt_scope scope = lt_scope_open();
		lt_dtype dtype = (lt_dtype)PICK(LT_F32, LT_F32, LT_F64);
		int64_t k = m % 13 ? random_int(32, 63) : 700, n = random_int(40, 110);
		lt_tensor *a = random_matrix(m, k, dtype);
		lt_tensor *b = lt_transpose(random_tensor(LT_SHAPE(n, k), dtype), 0, 1);

		check_product(a, b);
		assert_ok(lt_freeze(b));
		check_product(a, b);
		lt_scope_close(scope);
	}
}

/* The rows of b are too far apart to count as a panel. This tries each height, and then a few. */
TEST(a_streamed_operand_matches_the_reference)
{
	for (int i = 0; i < 14; i++) {
		lt_scope scope = lt_scope_open();
		lt_dtype dtype = (lt_dtype)PICK(LT_F32, LT_F32, LT_F64);
		int64_t m = i < 2 ? 1 : i < 12 ? i : random_int(17, 48);
		int64_t k = random_int(100, 130), n = random_int(97, 160) + (i ? 0 : 200);

		check_product(random_matrix(m, k, dtype), random_tensor(LT_SHAPE(k, n), dtype));
		lt_scope_close(scope);
	}
}

/*
 * Only an operand that outgrows the cache is prefetched. This one repeats a few columns, which are
 * all that the reference need multiply.
 */
TEST(a_prefetched_operand_matches_the_reference)
{
	const int64_t depth = 130, columns = 101, repeats = 161;

	if (strcmp(tested_device(), "cpu") != 0)
		SKIP("only the CPU has this kernel");
	skip_when_emulated();
	for (int i = 0; i < 2; i++) {
		lt_dtype dtype = i ? LT_F64 : LT_F32;
		lt_tensor *part = random_tensor(LT_SHAPE(depth, columns), dtype);
		lt_tensor *b = lt_tile(part, LT_SHAPE(1, repeats));

		for (int64_t rows = 2; rows <= 13; rows += 1 + 4 * i) {
			lt_scope scope = lt_scope_open();
			lt_tensor *a = random_matrix(rows, depth, dtype);
			lt_tensor *expected = lt_matmul(on_reference(a), on_reference(part));

			assert_sums_close(lt_matmul(a, b), lt_tile(expected, LT_SHAPE(1, repeats)),
					  depth);
			lt_scope_close(scope);
		}
	}
}

TEST(a_tall_transposed_operand_matches_the_reference)
{
	for (int i = 0; i < 4; i++) {
		int64_t m = random_int(100, 140), k = random_int(30, 50);
		lt_dtype dtype = i % 2 ? LT_F32 : LT_F64;
		lt_tensor *a = lt_transpose(random_tensor(LT_SHAPE(k, 2 * m), dtype), 0, 1);

		check_product(lt_slice(a, 0, 0, m * (1 + i / 2), 1 + i / 2),
			      random_matrix(k, 70, dtype));
	}
}

TEST(large_products_match_the_reference)
{
	check_random_products(8, 200, 60, 100);
	check_random_products(4, 28, 1100, 50);
	check_random_products(2, 26, 520, 400);
	check_random_products(3, 4000, 8, 20);
}

TEST(thin_products_match_the_reference)
{
	check_random_products(20, 1, 200, 300);
	check_random_products(20, 300, 200, 1);
	check_random_products(30, 12, 150, 150);
	check_random_products(20, 200, 150, 4);
	check_random_products(4, 2, 20, 9000);
}

TEST(deep_products_match_the_reference)
{
	check_random_products(6, 1, 110000, 1);
	check_random_products(5, 10, 6000, 20);
	check_random_products(2, 110, 3200, 6);
}

TEST(batches_broadcast)
{
	FOR_ROUNDS(i, 150) {
		lt_dtype dtype = random_number_dtype();
		lt_shape a = random_shape(3, 5, 1, 3), b = a;
		int rows = a.ndim - 2;

		for (int axis = 0; axis < rows; axis++)
			if (random_int(0, 1))
				(random_int(0, 1) ? &a : &b)->dims[axis] = 1;
		a.dims[rows] = random_int(1, i % 15 ? 20 : 4);
		a.dims[rows + 1] = b.dims[rows] = i % 15 ? random_int(1, 80) : 1600;
		b.dims[rows + 1] = random_int(1, 20);
		check_product(random_operand(a, dtype), random_operand(b, dtype));
	}
}

TEST(equal_rows_and_columns_give_equal_bits)
{
	FOR_ROUNDS(i, 40) {
		int64_t m = PICK(2, 7, 23, 101), k = random_int(1, 700), n = PICK(3, 9, 17, 75);
		lt_tensor *a =
			lt_clone(lt_expand(random_tensor(LT_SHAPE(1, k), LT_F32), LT_SHAPE(m, k)));
		lt_tensor *b = lt_expand(random_tensor(LT_SHAPE(k, 1), LT_F32), LT_SHAPE(k, n));
		lt_tensor *c = i % 2 ? lt_matmul(a, lt_clone(b)) :
				       lt_linear(a, lt_clone(lt_transpose(b, 0, 1)), LT_NONE);

		assert_same(c, lt_expand(lt_slice(lt_slice(c, 0, 0, 1, 1), 1, 0, 1, 1),
					 LT_SHAPE(m, n)));
	}
}

TEST(bad_operands_are_refused)
{
	lt_tensor *a = lt_ones(LT_SHAPE(2, 3), LT_F32, NULL),
		  *truth = lt_ones(LT_SHAPE(2), LT_BOOL, NULL);

	assert_refused(lt_matmul(a, a), LT_ERR_SHAPE, "3 != 2");
	assert_refused(lt_matmul(a, lt_ones(LT_SHAPE_0D, LT_F32, NULL)), LT_ERR_SHAPE,
		       "an operand is 0-d");
	assert_refused(lt_matmul(lt_ones(LT_SHAPE(2, 1, 1), LT_F32, NULL),
				 lt_ones(LT_SHAPE(3, 1, 1), LT_F32, NULL)),
		       LT_ERR_SHAPE, "2 != 3");
	assert_refused(lt_matmul(truth, truth), LT_ERR_DTYPE, "bool");
	assert_refused(lt_linear(a, a, lt_ones(LT_SHAPE(3), LT_F32, NULL)), LT_ERR_SHAPE,
		       "`bias` [3]");
}
