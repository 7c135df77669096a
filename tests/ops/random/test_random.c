/* SPDX-License-Identifier: MIT */
/* Random tensors: their distributions, and their bits on every back end. */
#include "compare.h"

static lt_tensor *first_draw(uint64_t seed, int64_t count, lt_dtype dtype, const char *device)
{
	lt_generator *generator = lt_generator_new(seed);
	const lt_placement *place = LT_PLACE(.device = device);
	lt_tensor *x = is_float(dtype) ? lt_rand(generator, LT_SHAPE(count), dtype, place) :
					 lt_randperm(generator, count, place);

	lt_generator_free(generator);
	return x;
}

TEST(rand_is_the_top_bits_of_threefry)
{
	/* Threefry-2x32-20 of counter 0 and key 0 is 6b200159 99ba4efe, by Random123's known
	 * answers. */
	assert_values(first_draw(0, 1, LT_F32, tested_device()), 0x99ba4e * 0x1p-24);
	assert_values(first_draw(0, 1, LT_F64, tested_device()),
		      (double)(0x99ba4efe6b200159 >> 11) * 0x1p-53);
}

TEST(a_seed_gives_the_same_bits_everywhere)
{
	static const lt_dtype dtypes[] = { LT_F16, LT_BF16, LT_F32, LT_F64, LT_I64 };
	lt_generator *generator = lt_generator_new(5);

	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++)
		assert_same(first_draw(5, 20001, dtypes[i], tested_device()),
			    first_draw(5, 20001, dtypes[i], "reference"));
	assert_made(lt_rand(generator, LT_SHAPE(2, 3), LT_F32, NULL));
	assert_same(lt_rand(generator, LT_SHAPE(4), LT_F32, NULL),
		    lt_slice(first_draw(5, 10, LT_F32, tested_device()), 0, 6, 10, 1));
	lt_generator_free(generator);
}

TEST(rand_is_uniform_below_one)
{
	lt_tensor *x = first_draw(1, 100000, LT_BF16, tested_device());

	assert_values(lt_min(x, LT_ALL_AXES, false), 0);
	assert_values(lt_max(x, LT_ALL_AXES, false), 255.0 / 256);
	/* The tolerance is five standard errors. */
	assert_close(lt_mean(lt_cast(x, LT_F64), LT_ALL_AXES, false),
		     TENSOR(LT_F64, LT_SHAPE_0D, 255.0 / 512), 0, 5 / sqrt(12e5));
}

TEST(randperm_has_each_number_once)
{
	const int64_t *order = lt_data(first_draw(1, 1000, LT_I64, tested_device()));
	int seen[1000] = { 0 }, unmoved = 0;

	for (int i = 0; i < 1000; i++) {
		assert_in_range(order[i], 0, 999);
		assert_int_equal(seen[order[i]]++, 0);
		unmoved += order[i] == i;
	}
	assert_in_range(unmoved, 0, 10);
}

static double mean_of(const lt_tensor *x)
{
	double mean = NAN;

	assert_ok(lt_item(lt_mean(lt_cast(x, LT_F64), LT_ALL_AXES, false), LT_F64, &mean));
	return mean;
}

/* Asserts that the share of true events is within five standard errors of `probability`. */
static void assert_share(const lt_tensor *events, double probability)
{
	double error = sqrt(probability * (1 - probability) / (double)lt_numel(events));

	assert_true(fabs(mean_of(events) - probability) <= 5 * error);
}

TEST(every_draw_has_the_references_bits)
{
	lt_generator *ours = lt_generator_new(11), *theirs = lt_generator_new(11);
	const lt_placement *reference = LT_PLACE(.device = "reference");
	const lt_shape shape = LT_SHAPE(3, 667);

	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		lt_tensor *x = random_tensor(shape, dtype);

		assert_same_bits(lt_randn(ours, shape, dtype, NULL),
				 lt_randn(theirs, shape, dtype, reference));
		assert_same_bits(lt_dropout(ours, random_layout(x), 0.5),
				 lt_dropout(theirs, on_reference(x), 0.5));
	}
	for (int bits = 3; bits < 64; bits += 15)
		assert_same(
			lt_randint(ours, -5, INT64_MAX >> (63 - bits), shape, LT_I64, NULL),
			lt_randint(theirs, -5, INT64_MAX >> (63 - bits), shape, LT_I64, reference));
	lt_generator_free(ours);
	lt_generator_free(theirs);
}

TEST(randn_is_box_and_mullers_transform_of_threefry)
{
	enum { COUNT = 4000 };
	lt_generator *generator = lt_generator_new(9);
	const float *have = lt_data(lt_randn(generator, LT_SHAPE(COUNT), LT_F32, NULL));
	static uint64_t counters[COUNT];
	const uint64_t *bits;

	for (int i = 0; i < COUNT; i++)
		counters[i] = i;
	bits = lt_data(
		lt_threefry(lt_from_data(counters, LT_SHAPE(COUNT), LT_U64, NULL), lt_int(9)));
	for (int i = 0; i < COUNT; i++) {
		double u = (float)(bits[i] >> 24 | 1) * 0x1p-40,
		       turn = ((double)(bits[i] & 0xffffff) + 0.5) * 0x1p-24;
		double want = sqrt(-2 * log(u)) * sin(M_PI * (turn - 0.5));

		assert_true(fabs(have[i] - want) <= 5e-7 * fabs(want));
	}
	lt_generator_free(generator);
}

TEST(randn_in_f64_is_that_transform_to_53_bits)
{
	enum { COUNT = 4000 };
	lt_generator *generator = lt_generator_new(9);
	const double *have = lt_data(lt_randn(generator, LT_SHAPE(COUNT), LT_F64, NULL));
	lt_tensor *drawn = lt_threefry(lt_arange(lt_int(0), lt_int(COUNT), lt_int(1), LT_U64, NULL),
				       lt_int(9));
	const uint64_t *bits = lt_data(drawn), *more = lt_data(lt_threefry(drawn, lt_int(0)));

	for (int i = 0; i < COUNT; i++) {
		long double u = (double)(bits[i] | 1) * 0x1p-64,
			    turn = ((long double)(more[i] >> 11) + 0.5) * 0x1p-53;
		long double want = sqrtl(-2 * logl(u)) * sinl(M_PIl * (turn - 0.5));

		assert_true(fabsl(have[i] - want) <= 1e-15 * fabsl(want));
	}
	lt_generator_free(generator);
}

TEST(randn_is_normal)
{
	lt_generator *generator = lt_generator_new(2);
	lt_tensor *x = lt_randn(generator, LT_SHAPE(100000), LT_F64, NULL);

	for (int half = -7; half <= 7; half++)
		assert_share(lt_lt(x, lt_float(half / 2.)), erfc(-half / 2. / M_SQRT2) / 2);
	assert_true(mean_of(lt_ne(x, lt_cast(x, LT_F32))) > 0.99);
	assert_refused(lt_randn(generator, LT_SHAPE(1), LT_I32, NULL), LT_ERR_DTYPE,
		       "randn: not defined");
	lt_generator_free(generator);
}

TEST(randint_is_even_over_small_and_huge_ranges)
{
	lt_generator *generator = lt_generator_new(4);
	lt_tensor *small = lt_randint(generator, -2, 3, LT_SHAPE(20000), LT_I8, NULL);
	/* Three quarters of 2^64: from 64 bits alone, a third of the values would come twice as
	 * often. */
	lt_tensor *huge = lt_randint(generator, INT64_MIN, 1L << 62, LT_SHAPE(20000), LT_I64, NULL);

	for (int value = -3; value <= 3; value++)
		assert_share(lt_eq(small, lt_int(value)), abs(value) < 3 ? 0.2 : 0);
	for (int rest = 0; rest < 3; rest++) {
		assert_share(lt_eq(lt_remainder(huge, lt_int(3)), lt_int(rest)), 1. / 3);
		assert_share(lt_eq(lt_right_shift(huge, lt_int(62)), lt_int(-rest)), 1. / 3);
	}
	assert_share(lt_randint(generator, 0, 2, LT_SHAPE(20000), LT_BOOL, NULL), 0.5);
	assert_values(lt_randint(generator, 255, 256, LT_SHAPE(1), LT_U8, NULL), 255);
	assert_refused(lt_randint(generator, 0, 257, LT_SHAPE(1), LT_U8, NULL), LT_ERR_DTYPE,
		       "u8 does not hold");
	assert_refused(lt_randint(generator, -1, 1, LT_SHAPE(1), LT_U64, NULL), LT_ERR_DTYPE,
		       "u64 does not hold");
	assert_refused(lt_randint(generator, 0, 258, LT_SHAPE(1), LT_BF16, NULL), LT_ERR_DTYPE,
		       "bf16 does not hold");
	assert_refused(lt_randint(generator, 3, 3, LT_SHAPE(1), LT_I8, NULL), LT_ERR_ARGUMENT,
		       "`low` is 3");
	lt_generator_free(generator);
}

TEST(filling_in_place_draws_the_same_whatever_the_layout)
{
	lt_generator *making = lt_generator_new(6), *filling = lt_generator_new(6);
	const lt_shape shape = LT_SHAPE(5, 7, 3);
	lt_tensor *x = random_layout(lt_zeros(shape, LT_F32, NULL));

	assert_ok(lt_rand_(filling, x));
	assert_same(x, lt_rand(making, shape, LT_F32, NULL));
	assert_ok(lt_randn_(filling, x));
	assert_same(x, lt_randn(making, shape, LT_F32, NULL));
	assert_ok(lt_randint_(filling, 1, 9, x));
	assert_same(x, lt_randint(making, 1, 9, shape, LT_F32, NULL));
	assert_ok(lt_set_requires_grad(x, true));
	assert_fails(lt_randn_(filling, x), LT_ERR_STATE, "leaf");
	lt_generator_free(making);
	lt_generator_free(filling);
}

TEST(dropout_keeps_the_mean)
{
	lt_generator *generator = lt_generator_new(8);
	lt_tensor *x = lt_full(lt_int(3), LT_SHAPE(20000), LT_F32, NULL),
		  *y = lt_dropout(generator, x, 0.25);

	assert_share(lt_eq(y, lt_int(4)), 0.75);
	assert_share(lt_eq(y, lt_int(0)), 0.25);
	assert_ok(lt_dropout_into(y, generator, x, 0));
	assert_same(y, x);
	assert_values(lt_dropout(generator, TENSOR(LT_F32, LT_SHAPE(2), 1, INFINITY), 1), 0, 0);
	assert_refused(lt_dropout(generator, x, 1.5), LT_ERR_ARGUMENT, "`probability` is 1.5");
	assert_refused(lt_dropout(generator, lt_int(1), 0.5), LT_ERR_DTYPE, "dropout: not defined");
	lt_generator_free(generator);
}
