/* SPDX-License-Identifier: MIT */
/* Losses, Adam and random numbers, against values worked out here. */
#include <math.h>

#include "support.h"

TEST(cross_entropy_is_minus_the_labels_log_probability)
{
	lt_tensor *logits = lt_log(TENSOR(LT_F64, LT_SHAPE(2, 3), 1, 2, 5, 3, 3, 6));
	lt_tensor *labels = TENSOR(LT_I64, LT_SHAPE(2), 1, 2);

	assert_close(lt_cross_entropy(logits, labels, LT_LOSS(.reduction = LT_REDUCE_NONE)),
		     TENSOR(LT_F64, LT_SHAPE(2), log(4), log(2)), 1e-14, 0);
	assert_close(lt_cross_entropy(logits, labels, LT_LOSS(.reduction = LT_REDUCE_SUM)),
		     TENSOR(LT_F64, LT_SHAPE_0D, log(8)), 1e-14, 0);
	assert_close(lt_cross_entropy(logits, labels, NULL),
		     TENSOR(LT_F64, LT_SHAPE_0D, log(8) / 2), 1e-14, 0);
	assert_refused(lt_cross_entropy(logits, lt_add(labels, lt_int(1)), NULL), LT_ERR_INDEX,
		       "cross_entropy: index 3");
	assert_refused(lt_cross_entropy(logits, lt_neg(labels), NULL), LT_ERR_INDEX, "index -1");
	assert_refused(lt_cross_entropy(logits, lt_int(0), NULL), LT_ERR_SHAPE, "do not match");
}

TEST(adam_follows_its_definition)
{
	lt_adam_options options = LT_ADAM_DEFAULTS;
	lt_tensor *x = TENSOR(LT_F64, LT_SHAPE(1), 1.5), *unused = TENSOR(LT_F64, LT_SHAPE(1), 7);
	double value = 1.5, mean = 0, square = 0, rate = 0.1;
	lt_optimizer *adam;

	options.weight_decay = 0.25;
	assert_ok(lt_set_requires_grad(x, true) || lt_set_requires_grad(unused, true));
	adam = lt_adam((lt_tensor *[]){ x, unused }, 2, rate, &options);
	for (int step = 1; step <= 30; step++) {
		double grad = 2 * value + 0.25 * value;

		mean = 0.9 * mean + 0.1 * grad;
		square = 0.999 * square + 0.001 * grad * grad;
		value -= rate * mean / (1 - pow(0.9, step)) /
			 (sqrt(square / (1 - pow(0.999, step))) + 1e-8);
		assert_ok(lt_backward(lt_square(x)) || lt_optimizer_step(adam) ||
			  lt_optimizer_zero_grad(adam));
		assert_close(x, TENSOR(LT_F64, LT_SHAPE(1), value), 0, 1e-12);
		rate *= 0.95;
		assert_ok(lt_optimizer_set_learning_rate(adam, rate));
	}
	assert_values(unused, 7);
	lt_optimizer_free(adam);
}

TEST(adam_refuses_what_it_cannot_train)
{
	lt_adam_options options = LT_ADAM_DEFAULTS;
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1), 1);

	assert_refused(lt_adam(&x, 1, 0.1, NULL), LT_ERR_STATE, "does not require a gradient");
	assert_ok(lt_set_requires_grad(x, true));
	assert_refused(lt_adam((lt_tensor *[]){ x, x }, 2, 0.1, NULL), LT_ERR_ARGUMENT, "twice");
	assert_refused(lt_adam((lt_tensor *[]){ lt_exp(x) }, 1, 0.1, NULL), LT_ERR_STATE,
		       "the result of exp");
	assert_refused(lt_adam(&x, 1, NAN, NULL), LT_ERR_ARGUMENT, "`learning_rate`");
	options.beta2 = 1;
	assert_refused(lt_adam(&x, 1, 0.1, &options), LT_ERR_ARGUMENT, "`beta2`");
}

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
	assert_values(first_draw(0, 1, LT_F32, "cpu"), 0x99ba4e * 0x1p-24);
	assert_values(first_draw(0, 1, LT_F64, "cpu"),
		      (double)(0x99ba4efe6b200159 >> 11) * 0x1p-53);
}

TEST(a_seed_gives_the_same_bits_everywhere)
{
	static const lt_dtype dtypes[] = { LT_F16, LT_BF16, LT_F32, LT_F64, LT_I64 };
	lt_generator *generator = lt_generator_new(5);

	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++)
		assert_same(first_draw(5, 20001, dtypes[i], "cpu"),
			    first_draw(5, 20001, dtypes[i], "reference"));
	assert_made(lt_rand(generator, LT_SHAPE(2, 3), LT_F32, NULL));
	assert_same(lt_rand(generator, LT_SHAPE(4), LT_F32, NULL),
		    lt_slice(first_draw(5, 10, LT_F32, "cpu"), 0, 6, 10, 1));
	lt_generator_free(generator);
}

TEST(rand_is_uniform_below_one)
{
	lt_tensor *x = first_draw(1, 100000, LT_BF16, "cpu");

	assert_values(lt_min(x, LT_ALL_AXES, false), 0);
	assert_values(lt_max(x, LT_ALL_AXES, false), 255.0 / 256);
	/* Five standard errors. */
	assert_close(lt_mean(lt_cast(x, LT_F64), LT_ALL_AXES, false),
		     TENSOR(LT_F64, LT_SHAPE_0D, 255.0 / 512), 0, 5 / sqrt(12e5));
}

TEST(randperm_has_each_number_once)
{
	const int64_t *order = lt_data(first_draw(1, 1000, LT_I64, "cpu"));
	int seen[1000] = { 0 }, unmoved = 0;

	for (int i = 0; i < 1000; i++) {
		assert_in_range(order[i], 0, 999);
		assert_int_equal(seen[order[i]]++, 0);
		unmoved += order[i] == i;
	}
	assert_in_range(unmoved, 0, 10);
}

RUN_TESTS(CASE(cross_entropy_is_minus_the_labels_log_probability),
	  CASE(adam_follows_its_definition), CASE(adam_refuses_what_it_cannot_train),
	  CASE(rand_is_the_top_bits_of_threefry), CASE(a_seed_gives_the_same_bits_everywhere),
	  CASE(rand_is_uniform_below_one), CASE(randperm_has_each_number_once))
