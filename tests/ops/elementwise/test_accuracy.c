/* SPDX-License-Identifier: MIT */
/* Every float row of the op table keeps its bound. `make sweep` tries all of f32. */
#include "op_checks.h"

enum { COUNT = 4096 };

static double random_fraction(void)
{
	return (double)random_int(0, (1L << 53) - 1) * 0x1p-52 - 1;
}

/*
 * Draws from four kinds of value: any magnitude, near a whole number, where functions overflow, and
 * where they bend.
 */
static double sample(lt_dtype dtype)
{
	int widest = dtype == LT_F32 ? 128 : 1024;

	switch (random_int(0, 3)) {
	case 0:
		return ldexp(random_fraction(), (int)random_int(-widest - 20, widest));
	case 1:
		return (double)random_int(-3, 3) +
		       ldexp(random_fraction(), (int)random_int(-24, 0));
	case 2:
		return random_fraction() * widest;
	default:
		return ldexp(random_fraction(), (int)random_int(-2, 4));
	}
}

static void check_bound_in(const struct op *op, lt_dtype dtype)
{
	lt_tensor *x[3] = { 0 }, *wide[3] = { 0 }, *result;
	/* For f32, the f64 reference is as good as exact, unless the dtype sets the answer. */
	bool by_f64 = dtype == LT_F32 && op->f32_ulps > 0.5;
	static double values[COUNT];

	for (int n = 0; n < op->arity && n < 3; n++) {
		for (int i = 0; i < COUNT; i++)
			values[i] = n && op->scale == PARAMETERS ? exp2(10 * random_fraction()) :
								   sample(dtype);
		x[n] = lt_cast(lt_from_data(values, LT_SHAPE(COUNT), LT_F64, NULL), dtype);
		wide[n] = on_reference(lt_cast(x[n], by_f64 ? LT_F64 : dtype));
	}
	result = op->make(x);
	assert_made(result);
	assert_int_equal(lt_dtype_of(result), dtype);
	if (by_f64)
		assert_within(op, x, result, op->make(wide), bound_of(op, dtype));
	else
		assert_result(op, x, result, op->make(wide));
}

static void check_bounds(const struct op *op)
{
	if (strcmp(op->rule, "FLOAT") != 0 && strcmp(op->rule, "NUMBER") != 0 &&
	    strcmp(op->rule, "ANY") != 0)
		return;
	check_bound_in(op, LT_F32);
	check_bound_in(op, LT_F64);
}

TEST_ROWS(floats_keep_their_error_bounds, check_bounds)

/* The row's bound is in ulp of the operand, which would let the tail be 0. */
TEST(gelu_keeps_its_digits_in_the_tail)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(4), -3, -6, -9, -12);

	if (flushes_subnormals(LT_F32))
		x = lt_slice(x, 0, 0, 3, 1);
	assert_close(lt_gelu(x), lt_gelu(on_reference(x)), 3e-5, 0);
	assert_close(lt_gelu_tanh(x), lt_gelu_tanh(on_reference(x)), 3e-5, 0x1p-140);
	assert_close(lt_softplus(x, lt_int(8)), lt_softplus(on_reference(x), lt_int(8)), 1e-6,
		     0x1p-148);
}

/* A vector of exponentials that are all normal takes a shorter way. */
TEST(exp_is_the_same_beside_an_overflow)
{
	lt_tensor *x = lt_mul(random_tensor(LT_SHAPE(500, 2), LT_F32), lt_float(25));
	lt_tensor *alone = lt_exp(lt_contiguous(lt_slice(x, 1, 0, 1, 1)));

	assert_ok(lt_copy_(lt_slice(x, 1, 1, 2, 1), lt_float(100)));
	assert_same_bits(lt_slice(lt_exp(x), 1, 0, 1, 1), alone);
}

static lt_tensor *copies_of(const lt_tensor *numbers, int index)
{
	return lt_contiguous(lt_expand(lt_select(numbers, 0, index), LT_SHAPE(16)));
}

/* The kernels choose a method by looking at all the lanes of a vector. */
TEST(powers_and_sines_do_not_depend_on_their_neighbours)
{
	lt_tensor *numbers = TENSOR(LT_F32, LT_SHAPE(16), 0, -0.0, 0.7, 1.3, -3, 2, 7.9, 8, 8.1,
				    -21, 6399, 6401, 1e-30, 1e30, INFINITY, NAN);
	lt_tensor *powers = lt_pow(lt_reshape(numbers, LT_SHAPE(16, 1)), numbers);

	if (strcmp(tested_device(), "cpu") != 0)
		SKIP("only the CPU promises this");
	for (int i = 0; i < 16; i++) {
		lt_tensor *alone = copies_of(numbers, i);

		assert_same_bits(lt_select(powers, 1, i), lt_pow(numbers, alone));
		for (int j = 0; j < 16; j++)
			assert_same_bits(lt_select(lt_select(powers, 0, i), 0, j),
					 lt_select(lt_pow(alone, copies_of(numbers, j)), 0, 0));
		assert_same_bits(lt_select(lt_sin(numbers), 0, i), lt_select(lt_sin(alone), 0, 0));
		assert_same_bits(lt_select(lt_cos(numbers), 0, i), lt_select(lt_cos(alone), 0, 0));
	}
}

/* Few of the table's random pairs have a power that is finite and not 0. */
TEST(powers_keep_their_bound_from_end_to_end)
{
	FOR_ROUNDS(round, 2) {
		lt_dtype dtype = round ? LT_F64 : LT_F32;
		lt_tensor *logarithm = random_tensor(LT_SHAPE(COUNT), dtype);
		lt_tensor *x[3] = { lt_exp(logarithm),
				    lt_div(lt_mul(random_tensor(LT_SHAPE(COUNT), dtype),
						  lt_int(round ? 60 : 40)),
					   logarithm) };

		assert_result(op_named("pow"), x, lt_pow(x[0], x[1]),
			      lt_pow(on_reference(x[0]), on_reference(x[1])));
	}
}

TEST(subnormal_numbers_are_kept)
{
	if (flushes_subnormals(LT_F32) || flushes_subnormals(LT_F64))
		SKIP(FLUSHES);
	assert_values(lt_mul(TENSOR(LT_F32, LT_SHAPE(1), 0x1p-140), lt_float(0.5)), 0x1p-141);
	assert_values(lt_mul(TENSOR(LT_F64, LT_SHAPE(1), 0x1p-1060), lt_float(0.5)), 0x1p-1061);
}
