/* SPDX-License-Identifier: MIT */
/* Holding an op's results to its bound. */
#ifndef LT_TESTS_OP_CHECKS_H
#define LT_TESTS_OP_CHECKS_H

#include "compare.h"
#include "op_table.h"

/* This is the op being checked, which a failure's report names. */
static const struct op *current;

static int name_failed_op(void **state)
{
	if (current)
		print_error("in lt_%s()\n", current->name);
	current = NULL;
	return test_teardown(state);
}

/* If such a test fails, it also prints the op that it was checking. */
#define OP_TEST(name) DEFINE_TEST(name, name, test_setup, name_failed_op, #name)

#define PARTS 4

/* Runs `check` on every fourth row, so that no one test is long. */
static inline void check_rows(void (*check)(const struct op *op), size_t part)
{
	for (size_t i = part; i < OP_COUNT; i += PARTS) {
		lt_scope scope = lt_scope_open();

		current = &ops[i];
		check(current);
		lt_scope_close(scope);
	}
	current = NULL;
}

/* clang-format off */
#define TEST_ROWS(name, check)                   \
	OP_TEST(name##_1) { check_rows(check, 0); } \
	OP_TEST(name##_2) { check_rows(check, 1); } \
	OP_TEST(name##_3) { check_rows(check, 2); } \
	OP_TEST(name##_4) { check_rows(check, 3); }
/* clang-format on */

/*
 * Returns the elements on the host, rounded to `dtype` and then widened to f64. They last as long
 * as the scope.
 */
static inline const double *reals_of(const lt_tensor *x, lt_dtype dtype, lt_shape shape)
{
	const double *reals = lt_data(lt_contiguous(
		lt_expand(lt_cast(lt_cast(lt_to_device(x, "cpu"), dtype), LT_F64), shape)));

	assert_made(reals);
	return reals;
}

/* Returns whether `x` is so small that an intermediate result may be subnormal. */
static inline bool is_tiny(double x, lt_dtype dtype)
{
	return x != 0 &&
	       fabs(x) < (dtype == LT_F64 ? DBL_MIN / DBL_EPSILON : FLT_MIN / FLT_EPSILON);
}

/* Each element is within `ulps` of `expected`, and a zero that is to be exact has its sign. */
static inline void assert_within(const struct op *op, lt_tensor *const *x, const lt_tensor *actual,
				 const lt_tensor *expected, double ulps)
{
	lt_dtype dtype = is_float(lt_dtype_of(actual)) ? lt_dtype_of(actual) : LT_F64;
	lt_shape shape = lt_shape_of(expected);
	const double *have, *want, *columns[3];
	bool flushes = flushes_subnormals(dtype);

	assert_shape(actual, shape);
	if (!lt_numel(actual))
		return;
	have = reals_of(actual, LT_F64, shape);
	want = reals_of(expected, LT_F64, shape);
	for (int n = 0; n < 3; n++)
		columns[n] = n < op->arity ? reals_of(x[n], dtype, shape) : want;
	for (int64_t i = 0, count = lt_numel(actual); i < count; i++) {
		const double operands[] = { columns[0][i], columns[1][i], columns[2][i] };
		double error = error_of(op, dtype, operands, have[i], want[i]);
		bool flipped = op->scale == RESULT && have[i] == 0 && want[i] == 0 &&
			       signbit(have[i]) != signbit(want[i]);

		if (flushes && (is_tiny(want[i], dtype) || is_tiny(operands[0], dtype) ||
				is_tiny(operands[1], dtype) || is_tiny(operands[2], dtype)))
			continue;
		if (error > ulps || flipped)
			fail_msg("%s %s(%a, %a, %a) is %a, not %a: %g ulp", lt_dtype_name(dtype),
				 op->name, operands[0], operands[1], operands[2], have[i], want[i],
				 error);
	}
}

/*
 * Returns the table's bound. The makers of GPUs allow their functions up to 4 ulp, where ours have
 * 1.
 */
static inline double bound_of(const struct op *op, lt_dtype dtype)
{
	double ulps = dtype == LT_F32 ? op->f32_ulps : op->f64_ulps;
	bool on_host = !strncmp(tested_device(), "cpu", 3) || !strcmp(tested_device(), "reference");

	return ulps > 0.5 && !on_host ? ulps + 3 : ulps;
}

/*
 * Compares a result with the reference's in the same dtype. The reference is itself half an ulp
 * out. Where the two should agree to the bit, the reference's f64 may still differ, because it was
 * rounded to long double first.
 */
static inline void assert_result(const struct op *op, lt_tensor *const *x, const lt_tensor *actual,
				 const lt_tensor *expected)
{
	lt_dtype dtype = lt_dtype_of(expected);
	double ulps = bound_of(op, dtype);

	assert_made(actual);
	assert_int_equal(lt_dtype_of(actual), dtype);
	if (!is_float(dtype) && strcmp(op->rule, "ROUNDED") != 0)
		assert_same(actual, expected);
	else if (ulps <= 0.5)
		assert_within(op, x, actual, expected, ulps > 0 && dtype == LT_F64);
	else
		assert_within(op, x, actual, expected,
			      dtype == LT_F16 || dtype == LT_BF16 ? 1 : ulps + 0.5);
}

#endif
