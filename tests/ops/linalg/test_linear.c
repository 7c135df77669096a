/* SPDX-License-Identifier: MIT */
/* Linear layers whose weights are encoded, packed, narrow or frozen, and those of integers. */
#include <string.h>

#include "encodings.h"
#include "sums.h"

static bool is_on_cpu(void)
{
	return !strncmp(tested_device(), "cpu", 3);
}

/* A few rows have kernels of their own. The counts lie on both sides of each tile's height. */
static int64_t random_rows(void)
{
	int64_t kind = random_int(0, 3);

	return kind == 0 ? 1 : kind < 3 ? random_int(2, 9) : random_int(10, 40);
}

static lt_tensor *maybe_packed(lt_tensor *weight)
{
	return random_int(0, 1) ? lt_pack(weight) : weight;
}

static lt_tensor *maybe_bias(int64_t out, lt_dtype dtype)
{
	return random_int(0, 1) ? random_layout(random_tensor(LT_SHAPE(out), dtype)) : LT_NONE;
}

static lt_tensor *maybe_strided(lt_tensor *x)
{
	return random_int(0, 2) ? x : random_layout(x);
}

static lt_tensor *widened(const lt_tensor *x)
{
	return x == LT_NONE ? LT_NONE : lt_cast(on_reference(x), LT_F64);
}

/* A sum of n terms below 4 in f32 stays far inside this, and one wrong term would not. */
static void assert_product(const lt_tensor *product, const lt_tensor *x, const lt_tensor *weight,
			   const lt_tensor *bias)
{
	lt_dtype dtype = lt_dtype_of(product);

	assert_close(product, lt_cast(lt_linear(widened(x), widened(weight), widened(bias)), dtype),
		     epsilon_of(dtype), 4 * FLT_EPSILON * (double)lt_dim(weight, 1));
}

TEST(an_encoded_weight_gives_the_bits_of_its_frozen_numbers)
{
	FOR_EACH_ENCODING(encoding)
	{
		FOR_ROUNDS(round, encoding->elements ? 6 : 14) {
			int64_t in = random_row_length(encoding, 800), out = random_int(1, 110);
			lt_tensor *weight = encoded_at_random(
				random_tensor(LT_SHAPE(out, in), LT_F32), encoding);
			lt_dtype dtype = round % 3 ? LT_F32 : round % 2 ? LT_F16 : LT_BF16;
			lt_tensor *x =
				maybe_strided(random_tensor(LT_SHAPE(random_rows(), in), dtype));
			lt_tensor *bias = maybe_bias(out, dtype);
			lt_tensor *numbers = frozen(lt_dequantize(weight));
			lt_tensor *product = lt_linear(x, maybe_packed(weight), bias);

			assert_product(product, x, numbers, bias);
			if (is_on_cpu())
				assert_same(product, lt_cast(lt_linear(x, numbers, bias), dtype));
		}
	}
}

TEST(a_weight_of_floats_is_read_as_it_is)
{
	static const lt_dtype dtypes[] = { LT_F16, LT_BF16, LT_F32 };

	FOR_ROUNDS(round, 36) {
		int64_t in = random_int(1, 600), out = random_int(1, 110);
		lt_dtype dtype = round % 2 ? dtypes[round % 3] : LT_F32;
		lt_tensor *weight = random_tensor(LT_SHAPE(out, in), dtypes[round % 3]);
		int64_t rows = round < 6 ? random_int(72, 80) : random_rows();
		lt_tensor *x = maybe_strided(random_tensor(LT_SHAPE(rows, in), dtype));
		lt_tensor *bias = maybe_bias(out, dtype);
		lt_tensor *product = lt_linear(x, maybe_packed(maybe_strided(weight)), bias);

		assert_int_equal(lt_dtype_of(product), dtype);
		assert_product(product, x, weight, bias);
	}
}

static lt_tensor *random_matrices(int64_t count, int64_t rows, int64_t columns, lt_dtype dtype)
{
	if (random_int(0, 1))
		return random_operand(LT_SHAPE(count, rows, columns), dtype);
	return lt_transpose(random_operand(LT_SHAPE(count, columns, rows), dtype), 1, 2);
}

/* Few matrices are each shared among the threads, and many are dealt out whole. */
TEST(a_matmul_of_halves_matches_the_reference_in_any_layout)
{
	FOR_ROUNDS(round, 18) {
		lt_dtype dtype = round % 2 ? LT_F16 : LT_BF16;
		int64_t count = round % 6 < 4 ? random_int(1, 2) : 17, rows = random_int(0, 19);
		int64_t depth = random_int(32, count > 2 ? 40 : 300), columns = random_int(32, 70);
		lt_tensor *a = random_matrices(count, rows, depth, dtype);
		lt_tensor *b = random_matrices(random_int(0, 3) ? count : 1, depth, columns, dtype);

		if (round % 3 == 0)
			b = lt_select(b, 0, 0);
		assert_sums_close(lt_matmul(a, b), lt_matmul(on_reference(a), on_reference(b)),
				  depth);
	}
}

TEST(a_recorded_layer_of_halves_has_the_same_bits)
{
	if (!is_on_cpu())
		SKIP("only the CPU promises this");
	for (lt_dtype dtype = LT_F16; dtype <= LT_BF16; dtype++) {
		lt_tensor *x = random_tensor(LT_SHAPE(9, 301), dtype);
		lt_tensor *weight = random_tensor(LT_SHAPE(45, 301), dtype);
		lt_tensor *bias = random_layout(random_tensor(LT_SHAPE(45), dtype));
		lt_tensor *product = lt_linear(x, weight, bias);

		assert_same_bits(lt_linear(as_leaf(x), weight, bias), product);
	}
}

/* Whole strips of bf16 are stored from registers, and a ragged layer's go through a buffer. */
TEST(an_output_of_halves_has_the_same_bits_in_a_layer_of_whole_strips)
{
	lt_tensor *x = random_tensor(LT_SHAPE(11, 301), LT_BF16),
		  *bias = random_tensor(LT_SHAPE(65), LT_BF16);
	lt_tensor *weight = random_tensor(LT_SHAPE(65, 301), LT_BF16);

	if (!is_on_cpu())
		SKIP("only the CPU promises this");
	assert_same_bits(lt_linear(x, lt_slice(weight, 0, 0, 64, 1), lt_slice(bias, 0, 0, 64, 1)),
			 lt_slice(lt_linear(x, weight, bias), 1, 0, 64, 1));
}

TEST(special_values_in_a_narrow_weight_keep_their_meaning)
{
	for (lt_dtype dtype = LT_F16; dtype <= LT_BF16; dtype++) {
		lt_tensor *weight = lt_unsqueeze(special_values(dtype), LT_AXES(1));
		lt_tensor *one = lt_ones(LT_SHAPE(1), LT_F32, NULL);

		if (!flushes_subnormals(dtype))
			assert_same(lt_linear(one, weight, LT_NONE),
				    lt_cast(special_values(dtype), LT_F32));
	}
}

/* Rounds the rows in plain C, as linalg.h defines it. */
static lt_tensor *rounded(const lt_tensor *x)
{
	lt_tensor *copy = lt_clone(lt_contiguous(lt_to_device(x, "cpu")));
	int64_t length = lt_dim(x, 1);
	float *row = lt_mutable_data(copy);

	for (int64_t i = 0; i < lt_dim(x, 0); i++, row += length) {
		for (int64_t first = 0; first < length; first += 32) {
			int64_t end = first + 32 < length ? first + 32 : length;
			float step = 0;

			for (int64_t k = first; k < end; k++)
				step = fmaxf(step, fabsf(row[k]) / 127);
			for (int64_t k = first; step && k < end; k++)
				row[k] = rintf(row[k] / step) * step;
		}
	}
	return copy;
}

TEST(rounded_rows_give_the_product_of_their_definition)
{
	FOR_EACH_ENCODING(encoding)
	{
		FOR_ROUNDS(round, encoding->elements ? 6 : 14) {
			int64_t in = random_row_length(encoding, 800), out = random_int(1, 110);
			lt_tensor *weight = encoded_at_random(
				random_tensor(LT_SHAPE(out, in), LT_F32), encoding);
			lt_tensor *x = random_tensor(LT_SHAPE(random_rows(), in), LT_F32);
			lt_tensor *bias = maybe_bias(out, LT_F32);

			/* A GPU's division may round the other way, and so pick another step. */
			if (!is_on_cpu())
				x = lt_to_device(rounded(x), tested_device());
			assert_product(lt_linear_rounded(maybe_strided(x), maybe_packed(weight),
							 bias, LT_ROUND_TO_I8),
				       rounded(x), lt_dequantize(weight), bias);
		}
	}
}

/* With the largest codes and the largest rows, a kernel's 16-bit sums would overflow first. */
TEST(rounded_rows_do_not_saturate)
{
	FOR_EACH_ENCODING(encoding)
	{
		FOR_ROUNDS(round, 4) {
			lt_tensor *ones = lt_ones(LT_SHAPE(3, 256), LT_F32, NULL);
			lt_tensor *x = round & 1 ? lt_neg(ones) : ones;
			lt_tensor *weight =
				lt_encode(round & 2 ? lt_neg(ones) : ones, encoding->name, NULL);

			/* Equal terms round the same way, so this takes the bound for any sum. */
			assert_sums_close(lt_linear_rounded(x, weight, LT_NONE, LT_ROUND_TO_I8),
					  lt_linear(on_reference(x), on_reference(weight), LT_NONE),
					  256);
		}
	}
}

TEST(rounding_keeps_zeros_and_spoils_only_the_row_that_is_not_finite)
{
	lt_tensor *weight = lt_encode(lt_ones(LT_SHAPE(1, 2), LT_F32, NULL), "affine_i8", NULL);
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(3, 2), 0, 0, 1, INFINITY, NAN, 1);

	assert_values(lt_linear_rounded(x, weight, LT_NONE, LT_ROUND_TO_I8), 0, NAN, NAN);
	assert_refused(lt_linear_rounded(x, weight, LT_NONE, 2), LT_ERR_ARGUMENT, "`rounding`");
}

TEST(gradients_pass_the_rounding)
{
	lt_tensor *weight = lt_encode(random_tensor(LT_SHAPE(1, 64), LT_F32), "Q4_0", NULL);
	lt_tensor *x = as_leaf(random_tensor(LT_SHAPE(1, 64), LT_F32));

	assert_ok(lt_backward(
		lt_sum(lt_linear_rounded(x, weight, LT_NONE, LT_ROUND_TO_I8), LT_ALL_AXES, false)));
	assert_same(lt_grad(x), lt_dequantize(weight));
}

TEST(gradients_are_those_of_the_numbers_and_the_tape_keeps_no_copy)
{
	FOR_ROUNDS(round, 4) {
		lt_tensor *numbers = lt_round(random_tensor(LT_SHAPE(96, 200), LT_F32));
		lt_tensor *weight = round % 2 ? lt_quantize(numbers, lt_float(0.5), lt_int(3), 0) :
						lt_cast(numbers, LT_BF16);
		lt_tensor *x = as_leaf(
			random_tensor(round < 2 ? LT_SHAPE(200) : LT_SHAPE(2, 1, 200), LT_F32));
		lt_tensor *bias = as_leaf(random_tensor(LT_SHAPE(96), LT_F32)), *y, *grad, *rows;
		uint64_t before;

		weight = round == 1 ? weight : lt_pack(weight);
		before = stats_of(tested_device()).used_bytes;
		y = lt_linear(x, weight, bias);
		assert_in_range(stats_of(tested_device()).used_bytes - before, 0,
				lt_nbytes(numbers) / 2);
		grad = lt_round(random_tensor(lt_shape_of(y), LT_F32));
		rows = lt_reshape(grad, LT_SHAPE(-1, 96));
		assert_ok(lt_backward_from(y, grad, NULL));
		assert_same(lt_grad(x), lt_matmul(grad, numbers));
		assert_same(lt_grad(bias), lt_sum(rows, LT_AXES(0), false));
	}
}

static void assert_rows_ignore_their_batch(const lt_tensor *weight, lt_dtype dtype,
					   lt_rounding rounding)
{
	int64_t rows = random_int(0, 1) ? random_int(2, 20) : random_int(21, 200);
	lt_tensor *x = random_tensor(LT_SHAPE(rows, lt_dim(weight, 1)), dtype);
	lt_tensor *bias = maybe_bias(lt_dim(weight, 0), dtype);
	lt_tensor *together = lt_linear_rounded(x, weight, bias, rounding);

	for (int64_t row = rows - 1; row >= 0; row -= random_int(1, rows))
		assert_same_bits(lt_linear_rounded(lt_select(x, 0, row), weight, bias, rounding),
				 lt_select(together, 0, row));
}

TEST(a_row_has_the_same_bits_alone_and_in_any_batch)
{
	if (!is_on_cpu())
		SKIP("only the CPU promises this");
	FOR_ROUNDS(round, 40) {
		lt_shape shape = LT_SHAPE(random_int(1, round % 2 ? 9 : 130), random_int(1, 1100));
		lt_dtype dtype = round % 4 ? random_float_dtype() : LT_F32;
		lt_tensor *weight = frozen(maybe_strided(random_tensor(shape, dtype)));

		assert_rows_ignore_their_batch(weight, dtype, LT_ROUND_NOTHING);
	}
	FOR_EACH_ENCODING(encoding)
	{
		FOR_ROUNDS(round, 4) {
			lt_shape shape =
				LT_SHAPE(random_int(1, 70), random_row_length(encoding, 600));
			lt_tensor *weight =
				encoded_at_random(random_tensor(shape, LT_F32), encoding);

			assert_rows_ignore_their_batch(maybe_packed(weight), LT_F32, round % 2);
		}
	}
}

/* These shapes are shared among threads, and the last has more rows than one batch holds. */
TEST(large_layers_are_cut_into_pieces)
{
	static const int64_t shapes[][3] = { { 1, 2048, 700 }, { 700, 64, 40 }, { 8400, 32, 3 } };

	skip_when_emulated();
	FOR_ROUNDS(round, 2 * (int)ARRAY_SIZE(shapes)) {
		const int64_t *shape = shapes[round / 2];
		lt_tensor *x = random_tensor(LT_SHAPE(shape[0], shape[1]), LT_F32);
		lt_tensor *weight = lt_encode(random_tensor(LT_SHAPE(shape[2], shape[1]), LT_F32),
					      "Q4_0", NULL);

		x = lt_to_device(rounded(x), tested_device());
		assert_product(lt_linear_rounded(x, maybe_packed(weight), LT_NONE, round % 2), x,
			       lt_dequantize(weight), LT_NONE);
	}
}

TEST(integer_products_are_exact)
{
	FOR_ROUNDS(round, 32) {
		int64_t in = random_int(0, 700), out = random_int(1, 110);
		int64_t rows = round < 4 ? 150 : random_rows();
		lt_tensor *x = random_tensor(LT_SHAPE(rows, in), round & 1 ? LT_U8 : LT_I8);
		lt_tensor *weight = random_tensor(LT_SHAPE(out, in), round & 2 ? LT_U8 : LT_I8);
		lt_tensor *bias = maybe_bias(out, LT_I32);

		assert_same(lt_integer_linear(maybe_strided(x), maybe_packed(weight), bias),
			    lt_linear(lt_cast(on_reference(x), LT_I32), on_reference(weight),
				      on_reference(bias)));
	}
}

static lt_tensor *product_of_constants(int64_t length, int left, int right)
{
	lt_tensor *x = lt_mul(lt_ones(LT_SHAPE(length), LT_U8, NULL), lt_int(left));
	lt_tensor *weight = lt_mul(lt_ones(LT_SHAPE(1, length), LT_I8, NULL), lt_int(right));

	return lt_integer_linear(x, weight, LT_NONE);
}

TEST(integer_products_neither_saturate_nor_trap)
{
	lt_tensor *floats = lt_ones(LT_SHAPE(1, 1), LT_F32, NULL), *bytes = lt_cast(floats, LT_I8);

	assert_values(product_of_constants(2, 255, 127), 64770);
	assert_values(product_of_constants(2, 255, -128), -65280);
	assert_values(product_of_constants(70000, 255, -128), 2010167296);
	assert_refused(lt_integer_linear(floats, bytes, LT_NONE), LT_ERR_DTYPE, "not i8 or u8");
	assert_refused(lt_integer_linear(bytes, lt_encode(floats, "affine_i8", NULL), LT_NONE),
		       LT_ERR_DTYPE, "affine_i8");
}

/* A temporary copy would stay in the cache. */
static int64_t bytes_held(void)
{
	lt_memory_stats stats = stats_of("cpu");

	return (int64_t)(stats.used_bytes + stats.cached_bytes);
}

TEST(a_packed_weight_costs_its_own_bytes_once)
{
	static const struct known_encoding halves = { "bf16", 16, 32, 64 };
	const int64_t out = 2048, in = 2048;

	if (!is_on_cpu())
		SKIP("other devices decode the weight for each call");
	skip_when_emulated();
	FOR_ROUNDS(round, 2) {
		const struct known_encoding *encoding = round ? &halves : &known_encodings[5];
		int64_t bytes = out * in / encoding->elements * encoding->bytes, before;
		lt_tensor *weight = lt_ones(LT_SHAPE(out, in), LT_BF16, NULL), *packed;
		lt_tensor *x = lt_ones(LT_SHAPE(20, in), LT_F32, NULL);

		if (!round)
			weight = lt_encode(weight, encoding->name, NULL);
		assert_ok(lt_memory_trim("cpu"));
		before = bytes_held();
		packed = lt_pack(weight);
		assert_made(lt_linear(x, packed, LT_NONE));
		assert_made(lt_linear(x, weight, LT_NONE));
		assert_in_range(bytes_held() - before, bytes, 2 * bytes - 1);
	}
}

TEST(a_narrow_frozen_weight_is_not_kept_as_whole_panels)
{
	const int64_t in = 1 << 20;
	lt_tensor *weight = frozen(lt_ones(LT_SHAPE(1, in), LT_F32, ON_HOST));
	uint64_t before = stats_of("cpu").used_bytes;

	assert_values(lt_linear(weight, weight, LT_NONE), (double)in);
	assert_in_range(stats_of("cpu").used_bytes - before, 0, in * sizeof(float));
}
