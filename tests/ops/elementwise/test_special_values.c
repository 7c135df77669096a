/* SPDX-License-Identifier: MIT */
/* Elementwise ops where they tend to go wrong, against values worked out here. */
#include "compare.h"
#include "op_table.h"

/* The op of these operands is `answer` at each position of rows of each awkward length. */
#define assert_everywhere(name, dtype, answer, ...) \
	check_everywhere(name, dtype, answer, (double[3]){ __VA_ARGS__ }, __LINE__)

/* A row that is all this case shows a faulty lane, and one that is half ones a faulty neighbour. */
static void check_everywhere(const char *name, lt_dtype dtype, double answer,
			     const double *operands, int line)
{
	const struct op *op = op_named(name);
	static double row[1000];

	assert_made(op);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(awkward_lengths); i++) {
		int64_t length = awkward_lengths[i / 2], step = 1 + (int64_t)i % 2;
		lt_scope scope = lt_scope_open();
		lt_tensor *x[3], *result;

		for (int n = 0; n < op->arity && n < 3; n++) {
			for (int64_t at = 0; at < length; at++)
				row[at] = at % step ? 1 : operands[n];
			x[n] = lt_cast(lt_from_data(row, LT_SHAPE(length), LT_F64, NULL), dtype);
		}
		result = lt_slice(op->make(x), 0, 0, length, step);
		for (int64_t at = 0; at < length; at++)
			row[at] = answer;
		check_values(result, row, lt_numel(result), __FILE__, line);
		lt_scope_close(scope);
	}
}

TEST(gated_activations_reach_their_limits)
{
	static const char *const names[] = { "gelu", "gelu_tanh", "quick_gelu",
					     "silu", "mish",	  "hardswish" };

	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			assert_everywhere(names[i], dtype, INFINITY, INFINITY);
			assert_everywhere(names[i], dtype, 0, -INFINITY);
			assert_everywhere(names[i], dtype, NAN, NAN);
		}
	}
}

TEST(nan_is_never_clamped_away)
{
	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		assert_everywhere("softplus", dtype, NAN, NAN, 1);
		assert_everywhere("relu", dtype, NAN, NAN);
		assert_everywhere("relu6", dtype, NAN, NAN);
		assert_everywhere("clamp", dtype, NAN, NAN, 0, 1);
		assert_everywhere("clamp", dtype, NAN, 2, NAN, 1);
		assert_everywhere("clamp", dtype, NAN, -2, 0, NAN);
		assert_everywhere("maximum", dtype, NAN, NAN, 1);
		assert_everywhere("maximum", dtype, NAN, 1, NAN);
	}
}

TEST(logarithms_of_exponentials_do_not_overflow)
{
	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		assert_everywhere("softplus", dtype, 1000, 1000, 1);
		assert_everywhere("logsigmoid", dtype, -1000, -1000);
		assert_everywhere("logaddexp", dtype, -INFINITY, -INFINITY, -INFINITY);
		assert_everywhere("logaddexp", dtype, INFINITY, INFINITY, INFINITY);
	}
}

TEST(remainders_are_exact_whatever_the_quotient)
{
	assert_everywhere("fmod", LT_F64, 0, 1e308, 0.5);
	assert_everywhere("remainder", LT_F32, 2, 1e20, 3);
	for (lt_dtype dtype = LT_F16; dtype <= LT_F64; dtype++) {
		assert_everywhere("remainder", dtype, 5.5, 5.5, INFINITY);
		assert_everywhere("remainder", dtype, -INFINITY, 5.5, -INFINITY);
		assert_everywhere("remainder", dtype, 0.5, -5.5, 2);
		assert_everywhere("fmod", dtype, -1.5, -5.5, 2);
	}
}

/* The f32 and the f64 nearest to a tenth are both a little more. */
TEST(floor_divide_rounds_the_exact_quotient)
{
	for (lt_dtype dtype = LT_F32; dtype <= LT_F64; dtype++) {
		assert_everywhere("floor_divide", dtype, 9, 1, 0.1);
		assert_everywhere("floor_divide", dtype, -10, -1, 0.1);
		assert_everywhere("floor_divide", dtype, INFINITY, INFINITY, 2);
		assert_everywhere("floor_divide", dtype, 0, 1, -INFINITY);
	}
}

TEST(integer_division_has_a_value_for_every_operand)
{
	for (lt_dtype dtype = LT_I8; dtype <= LT_U64; dtype++) {
		assert_everywhere("floor_divide", dtype, 0, 7, 0);
		assert_everywhere("trunc_divide", dtype, 0, 7, 0);
		assert_everywhere("remainder", dtype, 0, 7, 0);
		assert_everywhere("fmod", dtype, 0, 7, 0);
	}
	for (lt_dtype dtype = LT_I8; dtype <= LT_I64; dtype++) {
		double least = -ldexp(1, 8 * (int)lt_dtype_size(dtype) - 1);

		assert_everywhere("floor_divide", dtype, least, least, -1);
		assert_everywhere("trunc_divide", dtype, least, least, -1);
		assert_everywhere("remainder", dtype, 0, least, -1);
		assert_everywhere("fmod", dtype, 0, least, -1);
		assert_everywhere("floor_divide", dtype, -4, -7, 2);
		assert_everywhere("remainder", dtype, -1, 7, -2);
		assert_everywhere("pow", dtype, -1, -1, -3);
		assert_everywhere("pow", dtype, 0, 2, -1);
		assert_everywhere("pow", dtype, 1, 0, 0);
	}
}

TEST(shifts_past_the_width_leave_zero_or_the_sign)
{
	for (lt_dtype dtype = LT_I8; dtype <= LT_I64; dtype++) {
		const double counts[] = { 8. * (double)lt_dtype_size(dtype), 64, 100, -1 };

		assert_everywhere("left_shift", dtype, -12, -6, 1);
		assert_everywhere("right_shift", dtype, -3, -6, 1);
		for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
			assert_everywhere("left_shift", dtype, 0, -6, counts[i]);
			assert_everywhere("right_shift", dtype, -1, -6, counts[i]);
			assert_everywhere("right_shift", dtype, 0, 6, counts[i]);
		}
	}
}

TEST(nan_casts_to_the_integer_zero)
{
	for (size_t i = 0; i < ARRAY_SIZE(awkward_lengths); i++)
		for (lt_dtype dtype = LT_I8; dtype <= LT_U64; dtype++)
			assert_same(lt_cast(lt_full(lt_float(NAN), LT_SHAPE(awkward_lengths[i]),
						    LT_F32, NULL),
					    dtype),
				    lt_zeros(LT_SHAPE(awkward_lengths[i]), dtype, NULL));
}

TEST(an_activations_gradient_over_nans_is_the_same_at_every_position)
{
	for (const struct op *op = op_named("relu"); op < ops + OP_COUNT; op++) {
		for (size_t i = 0; i < ARRAY_SIZE(awkward_lengths); i++) {
			lt_shape shape = LT_SHAPE(awkward_lengths[i]);
			lt_tensor *x[] = { lt_full(lt_float(NAN), shape, LT_F32, NULL),
					   lt_float(0.5), lt_float(2) };

			assert_ok(lt_set_requires_grad(x[0], true));
			assert_ok(lt_backward(lt_sum(op->make(x), LT_ALL_AXES, false)));
			assert_same_bits(lt_grad(x[0]),
					 lt_expand(lt_slice(lt_grad(x[0]), 0, 0, 1, 1), shape));
		}
	}
}

TEST(the_slope_of_atan2_is_finite_at_and_near_the_origin)
{
	lt_tensor *y = as_leaf(TENSOR(LT_F32, LT_SHAPE(3), 0, 0, 0));

	assert_ok(lt_backward(lt_sum(lt_atan2(y, TENSOR(LT_F32, LT_SHAPE(3), 0, 0x1p-100, 0x1p100)),
				     LT_ALL_AXES, false)));
	assert_close(lt_grad(y), TENSOR(LT_F32, LT_SHAPE(3), 0, 0x1p100, 0x1p-100), 1e-6, 0);
}

TEST(nextafter_steps_in_the_precision_of_half_types)
{
	static uint16_t bits[1 << 15];

	for (size_t i = 0; i < ARRAY_SIZE(bits); i++)
		bits[i] = i;
	for (lt_dtype dtype = LT_F16; dtype <= LT_BF16; dtype++) {
		int64_t infinity = dtype == LT_F16 ? 0x7c00 : 0x7f80;
		lt_tensor *below = lt_from_data(bits, LT_SHAPE(infinity), dtype, NULL);
		lt_tensor *above = lt_from_data(bits + 1, LT_SHAPE(infinity), dtype, NULL);

		if (flushes_subnormals(dtype))
			SKIP(FLUSHES);
		assert_same_bits(lt_nextafter(below, lt_float(INFINITY)), above);
		assert_same_bits(lt_nextafter(above, lt_float(-1)), below);
		assert_same_bits(lt_nextafter(lt_neg(above), lt_float(0)), lt_neg(below));
		assert_same_bits(lt_nextafter(lt_neg(below), lt_neg(above)), lt_neg(above));
		assert_same_bits(lt_nextafter(above, above), above);
		assert_everywhere("nextafter", dtype, NAN, 0, NAN);
	}
}

TEST(round_takes_ties_to_even)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(6), 0.5, 1.5, 2.5, -0.5, 0x1.fffffep-2, 0x1p23 + 1);

	assert_same_bits(lt_round(x), TENSOR(LT_F32, LT_SHAPE(6), 0, 2, 2, -0.0, 0, 0x1p23 + 1));
}

/* Row n has `first` at position n, and `rest` elsewhere. */
static lt_tensor *rotations_of(int64_t length, double first, double rest, lt_dtype dtype)
{
	return lt_cast(lt_where(lt_eye(length, length, 0, LT_BOOL, NULL), lt_float(first),
				lt_full(lt_float(rest), LT_SHAPE(1), LT_F64, NULL)),
		       dtype);
}

TEST(softmax_is_finite_for_large_small_and_masked_scores)
{
	if (!flushes_subnormals(LT_F32))
		assert_close(lt_softmax(TENSOR(LT_F32, LT_SHAPE(3), 90, 2, -2), 0),
			     TENSOR(LT_F32, LT_SHAPE(3), 1, exp(-88), exp(-92)), 1e-6, 0x1p-148);
	assert_close(lt_softmax(TENSOR(LT_F32, LT_SHAPE(2), -200, -201), 0),
		     TENSOR(LT_F32, LT_SHAPE(2), 0.7311, 0.2689), 0, 5e-5);
	for (size_t i = 0; i < ARRAY_SIZE(awkward_lengths); i++) {
		int64_t length = awkward_lengths[i];
		lt_tensor *chosen = rotations_of(length, 1, 0, LT_F32);
		double share = 1 / (1 + (double)(length - 1) / M_E);

		assert_close(lt_softmax(rotations_of(length, 90, 2, LT_F32), 1), chosen, 0, 1e-37);
		assert_close(lt_softmax(rotations_of(length, -200, -201, LT_F32), 1),
			     rotations_of(length, share, share / M_E, LT_F32), 2e-6, 0);
		assert_same(lt_softmax(rotations_of(length, 0, -INFINITY, LT_F32), 1), chosen);
		assert_same(lt_softmax(lt_div(rotations_of(length, 1e10 + 4096, 1e10, LT_F32),
					      lt_float(0.3)),
				       1),
			    chosen);
	}
}

TEST(a_write_through_an_expanded_view_is_an_error_in_every_form)
{
	lt_tensor *x = lt_expand(lt_ones(LT_SHAPE(1), LT_U64, NULL), LT_SHAPE(4)),
		  *three[] = { x, x, x };

	for (const struct op *op = ops; op < ops + OP_COUNT; op++) {
		assert_fails(op->in_place(three), LT_ERR_SHAPE, "overlap");
		assert_fails(op->into(x, three), LT_ERR_SHAPE, "overlap");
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

TEST(integers_divide_as_floats_without_a_signal)
{
	assert_values(lt_div(TENSOR(LT_I32, LT_SHAPE(3), 1, 0, INT32_MIN),
			     TENSOR(LT_I32, LT_SHAPE(3), 0, 0, -1)),
		      INFINITY, NAN, 0x1p31);
}
