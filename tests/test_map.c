/* SPDX-License-Identifier: MIT */
/* Every row of the op table, on the CPU against the reference. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compare.h"

#define OPERANDS_1(x) x[0]
#define OPERANDS_2(x) x[0], x[1]
#define OPERANDS_3(x) x[0], x[1], x[2]

#define INTERNAL_OP(...)
#define OP(name, NAME, arity, ...)                                  \
	static lt_tensor *name##_new(lt_tensor **x)                 \
	{                                                           \
		return lt_##name(OPERANDS_##arity(x));              \
	}                                                           \
	static lt_status name##_in_place(lt_tensor **x)             \
	{                                                           \
		return lt_##name##_(OPERANDS_##arity(x));           \
	}                                                           \
	static lt_status name##_into(lt_tensor *out, lt_tensor **x) \
	{                                                           \
		return lt_##name##_into(out, OPERANDS_##arity(x));  \
	}
#include "../libtensor/stream/ops.def"

static const struct op {
	const char *name, *formula;
	int arity;
	lt_tensor *(*make)(lt_tensor **x);
	lt_status (*in_place)(lt_tensor **x);
	lt_status (*into)(lt_tensor *out, lt_tensor **x);
} ops[] = {
#define INTERNAL_OP(...)
#define OP(name, NAME, arity, rule, formula, ...) \
	{ #name, #formula, arity, name##_new, name##_in_place, name##_into },
#include "../libtensor/stream/ops.def"
};

#define FOR_EACH_OP(op) for (const struct op *op = ops; op < ops + ARRAY_SIZE(ops); op++)

/* What is being tried, for a failure's report. */
static const struct op *current;

static int name_failed_op(void **state)
{
	if (current)
		print_error("in lt_%s()\n", current->name);
	current = NULL;
	return test_teardown(state);
}

#define OP_CASE(name) \
	cmocka_unit_test_prestate_setup_teardown(name, test_setup, name_failed_op, #name)

/*
 * In units of the last place. A function is within 2.5 of the truth, and the reference 0.5. An
 * operator rounds once, as the reference does unless long double rounds first.
 */
static double tolerance(const struct op *op, lt_dtype dtype)
{
	if (strstr(op->formula, "fn_"))
		return dtype >= LT_F32 ? 3 : 1;
	return dtype == LT_F64;
}

static void assert_result(const struct op *op, const lt_tensor *actual, const lt_tensor *expected)
{
	lt_dtype dtype = lt_dtype_of(expected);
	double ulps = tolerance(op, dtype);

	assert_close(actual, expected, ulps * epsilon_of(dtype), ulps * tiniest_of(dtype));
}

/* NULL if the op does not take these dtypes. */
static lt_tensor *expected_result(const struct op *op, lt_tensor **x)
{
	lt_tensor *copies[3] = { 0 }, *expected;

	current = op;
	for (int i = 0; i < op->arity && i < 3; i++)
		copies[i] = on_reference(x[i]);
	expected = op->make(copies);
	if (!expected)
		assert_refused(op->make(x), LT_ERR_DTYPE, op->name);
	return expected;
}

/* False if the op does not take the dtypes. */
static bool check_forms(const struct op *op, lt_shape shape, lt_dtype dtype)
{
	lt_tensor *x[3] = { 0 }, *expected, *result, *out;

	for (int i = 0; i < op->arity; i++)
		x[i] = random_layout(
			random_tensor(random_int(0, 1) ? shape : random_narrowing(shape),
				      random_int(0, 3) ? dtype : random_dtype()));
	expected = expected_result(op, x);
	if (!expected)
		return false;
	result = op->make(x);
	assert_result(op, result, expected);

	out = random_layout(lt_zeros(lt_shape_of(result), lt_dtype_of(result), NULL));
	assert_ok(op->into(out, x));
	assert_same(out, result);
	if (lt_dtype_of(x[0]) == lt_dtype_of(result) && lt_numel(x[0]) &&
	    lt_shape_equal(lt_shape_of(x[0]), lt_shape_of(result))) {
		assert_ok(op->in_place(x));
		assert_same(x[0], result);
	}
	return true;
}

TEST(small_operands_match_the_reference_in_every_form)
{
	FOR_EACH_OP(op)
	{
		lt_scope scope = lt_scope_open();
		int accepted = 0;

		for (int round = 0; round < 8; round++)
			for (lt_dtype dtype = LT_BOOL; dtype <= LT_F64; dtype++)
				accepted +=
					check_forms(op, random_shape(0, 4, round != 0, 5), dtype);
		assert_true(accepted);
		lt_scope_close(scope);
	}
	current = NULL;
}

TEST(large_operands_match_the_reference_in_every_form)
{
	for (int round = 0; round < 60; round++) {
		lt_scope scope = lt_scope_open();

		check_forms(&ops[random_int(0, ARRAY_SIZE(ops) - 1)], random_large_shape(80000),
			    random_dtype());
		lt_scope_close(scope);
	}
	current = NULL;
}

/* Each pair of special values meets, and each result is then asked for at every position. */
static void check_special_values(const struct op *op, lt_dtype dtype)
{
	lt_tensor *values = special_values(dtype), *x[3], *expected, *result;
	int64_t count = lt_numel(values), rows = op->arity > 1 ? count : 1, cases = rows * count;
	lt_shape pairs = LT_SHAPE(rows, count);

	x[0] = lt_reshape(lt_expand(values, pairs), LT_SHAPE(cases));
	x[1] = rows > 1 ?
		       lt_reshape(lt_transpose(lt_expand(values, pairs), 0, 1), LT_SHAPE(cases)) :
		       x[0];
	x[2] = lt_slice(x[0], 0, -1, INT64_MIN, -1);
	expected = expected_result(op, x);
	if (!expected)
		return;
	result = op->make(x);
	assert_result(op, result, expected);

	for (size_t i = 0; i < ARRAY_SIZE(awkward_lengths); i++) {
		for (int64_t n = 0; n < count; n++) {
			lt_scope scope = lt_scope_open();
			int64_t at = n + count * random_int(0, rows - 1),
				length = awkward_lengths[i];
			size_t size = lt_dtype_size(lt_dtype_of(result));
			lt_tensor *filled[3];
			const char *have, *want = (const char *)lt_data(result) + at * size;

			for (int j = 0; j < op->arity; j++)
				filled[j] = lt_clone(lt_expand(lt_slice(x[j], 0, at, at + 1, 1),
							       LT_SHAPE(length)));
			have = lt_data(op->make(filled));
			assert_made(have);
			assert_memory_equal(have, want, size);
			assert_false(memcmp(have, have + size, (length - 1) * size));
			lt_scope_close(scope);
		}
	}
}

TEST(special_values_are_right_and_the_same_at_every_position)
{
	FOR_EACH_OP(op)
	{
		lt_scope scope = lt_scope_open();

		for (lt_dtype dtype = LT_BOOL; dtype <= LT_F64; dtype++)
			check_special_values(op, dtype);
		lt_scope_close(scope);
	}
	current = NULL;
}

TEST(f32_functions_keep_their_error_bounds)
{
	static const struct {
		lt_tensor *(*function)(const lt_tensor *);
		double ulps;
	} bounds[] = { { lt_exp, 1.1 }, { lt_log, 1 }, { lt_tanh, 1.5 }, { lt_sigmoid, 2.5 } };
	enum { COUNT = 1 << 16 };
	lt_tensor *x = lt_empty(LT_SHAPE(COUNT), LT_F32, NULL);
	uint32_t *bits = lt_mutable_data(x);

	for (uint32_t i = 0; i < COUNT; i++)
		bits[i] = i << 16 | (uint32_t)random_int(0, 0xffff);
	for (size_t f = 0; f < ARRAY_SIZE(bounds); f++) {
		const float *have = lt_data(bounds[f].function(x));
		const double *want = lt_data(bounds[f].function(on_reference(lt_cast(x, LT_F64))));

		for (int i = 0; i < COUNT; i++) {
			double ulp = fmax(ldexp(FLT_EPSILON, ilogb(fmax(fabs(want[i]), FLT_MIN))),
					  0x1p-149);

			if (have[i] != (float)want[i] && !(isnan(have[i]) && isnan(want[i])) &&
			    !(fabs(have[i] - want[i]) <= bounds[f].ulps * ulp))
				fail_msg("function %zu of %#x is %a, not %a", f, bits[i], have[i],
					 want[i]);
		}
	}
}

TEST(zeros_keep_or_flip_their_sign)
{
	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		lt_tensor *zeros = TENSOR(dtype, LT_SHAPE(2), 0.0, -0.0);

		assert_values(lt_div(lt_int(1), lt_neg(zeros)), -INFINITY, INFINITY);
		assert_values(lt_div(lt_int(1), lt_abs(zeros)), INFINITY, INFINITY);
		assert_same_bits(lt_tanh(zeros), zeros);
		assert_same_bits(lt_sqrt(zeros), zeros);
		assert_same_bits(lt_add(zeros, lt_float(-0.0)), zeros);
	}
}

TEST(nan_passes_through_relu_and_the_extremes)
{
	lt_tensor *a = TENSOR(LT_F32, LT_SHAPE(3), NAN, 1, -1),
		  *b = TENSOR(LT_F32, LT_SHAPE(3), 1, NAN, 2);

	assert_values(lt_relu(a), NAN, 1, 0);
	assert_values(lt_maximum(a, b), NAN, NAN, 2);
	assert_values(lt_minimum(a, b), NAN, NAN, -1);
}

TEST(gradient_over_nine_nans_is_nine_equal_values)
{
	lt_tensor *(*activations[])(const lt_tensor *) = { lt_relu, lt_tanh, lt_sigmoid };

	for (size_t i = 0; i < ARRAY_SIZE(activations); i++) {
		lt_tensor *x = lt_full(lt_float(NAN), LT_SHAPE(9), LT_F32, NULL);

		assert_ok(lt_set_requires_grad(x, true));
		assert_ok(lt_backward(lt_sum(activations[i](x), LT_ALL_AXES, false)));
		assert_same_bits(lt_grad(x),
				 lt_expand(lt_slice(lt_grad(x), 0, 0, 1, 1), LT_SHAPE(9)));
	}
}

TEST(shifts_past_the_width_leave_zero_or_the_sign)
{
	for (lt_dtype dtype = LT_I8; dtype <= LT_I64; dtype++) {
		lt_tensor *counts =
			TENSOR(dtype, LT_SHAPE(4), 1, 8 * lt_dtype_size(dtype), 100, -1);

		assert_values(lt_left_shift(lt_int(-6), counts), -12, 0, 0, 0);
		assert_values(lt_right_shift(lt_int(-6), counts), -3, -1, -1, -1);
		assert_values(lt_right_shift(lt_int(6), counts), 3, 0, 0, 0);
	}
}

TEST(integers_divide_as_floats_without_a_signal)
{
	assert_values(lt_div(TENSOR(LT_I32, LT_SHAPE(3), 1, 0, INT32_MIN),
			     TENSOR(LT_I32, LT_SHAPE(3), 0, 0, -1)),
		      INFINITY, NAN, 0x1p31);
}

/* The threefry2x32 20 lines of Random123's tests/kat_vectors. */
TEST(threefry_gives_the_published_answers)
{
	static const uint64_t counters[] = { 0, UINT64_MAX, 0x85a308d3243f6a88 };
	static const uint64_t keys[] = { 0, UINT64_MAX, 0x0370734413198a2e };
	static const uint64_t answers[] = { 0x99ba4efe6b200159, 0xbb002be71cb996fc,
					    0x483df7a0c4923a9c };

	assert_same(lt_threefry(lt_from_data(counters, LT_SHAPE(3), LT_U64, NULL),
				lt_from_data(keys, LT_SHAPE(3), LT_U64, NULL)),
		    lt_from_data(answers, LT_SHAPE(3), LT_U64, NULL));
}

TEST(positions_count_on_across_tiles)
{
	lt_generator *ours = lt_generator_new(7), *theirs = lt_generator_new(7);

	for (int round = 0; round < 4; round++) {
		lt_shape shape = random_large_shape(40000);

		assert_same(lt_rand(ours, shape, LT_F32, NULL),
			    lt_rand(theirs, shape, LT_F32, LT_PLACE(.device = "reference")));
	}
	lt_generator_free(ours);
	lt_generator_free(theirs);
}

TEST(overlapping_operands_are_read_first)
{
	lt_tensor *a = random_tensor(LT_SHAPE(150, 150), LT_I32), *before = lt_clone(a);

	assert_ok(lt_add_(a, lt_transpose(a, 0, 1)));
	assert_same(a, lt_add(before, lt_transpose(before, 0, 1)));
	before = lt_clone(a);
	assert_ok(lt_copy_(lt_slice(a, 0, 1, 150, 1), lt_slice(a, 0, 0, 149, 1)));
	assert_same(lt_slice(a, 0, 1, 150, 1), lt_slice(before, 0, 0, 149, 1));
}

/* Adam's step is one program whose three outputs are also inputs. */
TEST(several_outputs_in_place_match_the_reference)
{
	for (int round = 0; round < 12; round++) {
		lt_dtype dtype = round % 2 ? LT_F32 : LT_F64;
		lt_shape shape = random_large_shape(round < 10 ? 3000 : 30000);
		lt_tensor *start = random_tensor(shape, dtype), *grad = random_tensor(shape, dtype);
		lt_tensor *weights[] = { random_layout(start), on_reference(start) };

		for (int i = 0; i < 2; i++) {
			lt_optimizer *adam;

			assert_ok(lt_set_requires_grad(weights[i], true));
			adam = lt_adam(&weights[i], 1, 0.25, NULL);
			for (int step = 1; step < 3; step++) {
				assert_ok(lt_set_grad(weights[i],
						      lt_to_device(step == 1 ? grad : start,
								   lt_device_of(weights[i]))));
				assert_ok(lt_optimizer_step(adam));
			}
			lt_optimizer_free(adam);
		}
		assert_close(weights[0], weights[1], 0, 16 * epsilon_of(dtype));
	}
}

TEST(tails_touch_nothing_past_the_end)
{
	size_t page = sysconf(_SC_PAGESIZE);
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_false(pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE));
	for (lt_dtype dtype = LT_I8; dtype <= LT_F64; dtype++) {
		for (int64_t length = 1; length < 70; length++) {
			size_t bytes = 3 * length * lt_dtype_size(dtype);
			lt_tensor *x = lt_wrap(pages + page - bytes, bytes, LT_SHAPE(length, 3),
					       dtype, NULL);

			assert_ok(lt_copy_(x, lt_int(3)));
			assert_ok(lt_add_(x, x));
			assert_values(lt_max(x, LT_ALL_AXES, false), 6);
			assert_values(lt_min(x, LT_AXES(0), false), 6, 6, 6);
		}
	}
	munmap(pages, 2 * page);
}

RUN_TESTS(OP_CASE(small_operands_match_the_reference_in_every_form),
	  OP_CASE(large_operands_match_the_reference_in_every_form),
	  OP_CASE(special_values_are_right_and_the_same_at_every_position),
	  CASE(f32_functions_keep_their_error_bounds), CASE(zeros_keep_or_flip_their_sign),
	  CASE(nan_passes_through_relu_and_the_extremes),
	  CASE(gradient_over_nine_nans_is_nine_equal_values),
	  CASE(shifts_past_the_width_leave_zero_or_the_sign),
	  CASE(integers_divide_as_floats_without_a_signal),
	  CASE(threefry_gives_the_published_answers), CASE(positions_count_on_across_tiles),
	  CASE(overlapping_operands_are_read_first),
	  CASE(several_outputs_in_place_match_the_reference),
	  CASE(tails_touch_nothing_past_the_end))
