/* SPDX-License-Identifier: MIT */
/* The elementwise ops that are more than a row: lists, isclose, absent bounds, aliases. */
#include "compare.h"

enum { MOST = 20 };

static void check_list(lt_dtype dtype, size_t count)
{
	lt_shape shape = random_shape(0, 3, 1, 6);
	lt_dtype wide = dtype == LT_F16 ? LT_F32 : dtype;
	lt_tensor *terms[MOST], *sum = NULL, *product = NULL, *out;

	for (size_t n = 0; n < count; n++) {
		terms[n] = random_layout(random_tensor(n ? random_narrowing(shape) : shape, dtype));
		sum = n ? lt_add(sum, terms[n]) : lt_cast(terms[n], wide);
		product = n ? lt_mul(product, terms[n]) : sum;
	}
	sum = lt_clone(lt_cast(sum, dtype));
	assert_same(lt_add_n(terms, count), sum);
	out = random_layout(lt_zeros(shape, dtype, NULL));
	assert_ok(lt_mul_n_into(out, terms, count));
	assert_same(out, lt_cast(product, dtype));
	assert_ok(lt_add_n_(terms[0], terms + 1, count - 1));
	assert_same(terms[0], sum);
}

TEST(lists_fold_from_the_left_and_round_once)
{
	static const lt_dtype dtypes[] = { LT_BOOL, LT_I16, LT_F16, LT_F32 };
	static const size_t counts[] = { 1, 2, 8, 9, 15, MOST };

	for (size_t i = 0; i < ARRAY_SIZE(dtypes) * ARRAY_SIZE(counts); i++)
		check_list(dtypes[i / ARRAY_SIZE(counts)], counts[i % ARRAY_SIZE(counts)]);
}

TEST(a_list_may_hold_its_target_and_weak_scalars)
{
	lt_tensor *x = TENSOR(LT_I32, LT_SHAPE(2), 1, 2), *terms[MOST];

	for (int n = 0; n < MOST; n++)
		terms[n] = x;
	assert_ok(lt_add_n_(x, terms, MOST));
	assert_values(x, MOST + 1, 2 * (MOST + 1));
	assert_same(lt_mul_n((lt_tensor *[]){ lt_int(2), x, lt_float(0.25) }, 3),
		    TENSOR(LT_F32, LT_SHAPE(2), 10.5, 21));
	assert_ok(lt_mul_n_(x, NULL, 0));
	assert_refused(lt_add_n(terms, 0), LT_ERR_ARGUMENT, "`count` is 0");
	assert_refused(lt_add_n((lt_tensor *[]){ x, lt_ones(LT_SHAPE(3), LT_I32, NULL) }, 2),
		       LT_ERR_SHAPE, "add_n: cannot broadcast");
	assert_refused(lt_add_n((lt_tensor *[]){ x, lt_int(1L << 40) }, 2), LT_ERR_DTYPE,
		       "does not fit");
	assert_fails(lt_add_n_into(x, (lt_tensor *[]){ x, lt_float(1) }, 2), LT_ERR_DTYPE,
		     "the result is f32");
}

TEST(isclose_is_relative_to_its_second_operand)
{
	lt_tensor *a = TENSOR(LT_F32, LT_SHAPE(8), 9, 10, INFINITY, INFINITY, 1, NAN, NAN, 0);
	lt_tensor *b =
		TENSOR(LT_F32, LT_SHAPE(8), 10, 9, INFINITY, -INFINITY, INFINITY, NAN, 1, 0.25);
	lt_tensor *out = lt_empty(LT_SHAPE(8), LT_BOOL, NULL);

	assert_values(lt_isclose(a, b, 0.105, 0, false), 1, 0, 1, 0, 0, 0, 0, 0);
	assert_ok(lt_isclose_into(out, a, b, 0, 0.25, true));
	assert_values(out, 0, 0, 1, 0, 0, 1, 0, 1);
	assert_ok(lt_isclose_(a, lt_int(10), 0, 1, false));
	assert_values(a, 1, 1, 0, 0, 0, 0, 0, 0);
	assert_refused(lt_isclose(a, b, -1, 0, false), LT_ERR_ARGUMENT, "`rtol` is -1");
}

TEST(isclose_tells_large_integers_apart)
{
	lt_tensor *x = lt_from_data((int64_t[]){ INT64_MAX, INT64_MAX - 1, INT64_MIN }, LT_SHAPE(3),
				    LT_I64, NULL);

	assert_values(lt_isclose(x, lt_int(INT64_MAX), 0, 0, false), 1, 0, 0);
	assert_values(lt_isclose(x, lt_int(INT64_MAX), 0, 1, false), 1, 1, 0);
	assert_values(lt_isclose(TENSOR(LT_U8, LT_SHAPE(2), 44, 255), lt_int(300), 0, 50, false), 0,
		      1);
}

TEST(clamp_needs_one_bound)
{
	lt_tensor *x = TENSOR(LT_I8, LT_SHAPE(3), -5, 0, 5);

	assert_values(lt_clamp(x, lt_int(-1), LT_NONE), -1, 0, 5);
	assert_values(lt_clip(x, LT_NONE, lt_int(1)), -5, 0, 1);
	assert_values(lt_clamp(x, lt_int(3), lt_int(1)), 1, 1, 1);
	assert_refused(lt_clamp(x, LT_NONE, LT_NONE), LT_ERR_ARGUMENT, "neither");
	assert_fails(lt_clip_(x, LT_NONE, LT_NONE), LT_ERR_ARGUMENT, "clip_: neither");
	assert_ok(lt_clamp_(x, LT_NONE, lt_int(-1)));
	assert_values(x, -5, -1, -1);
}

/* Releases of PyTorch differ here. */
TEST(an_element_at_a_bound_keeps_its_gradient)
{
	lt_tensor *x = as_leaf(TENSOR(LT_F32, LT_SHAPE(4), -1, 0, 1, 2)), *low = lt_int(0),
		  *high = lt_int(1);
	lt_tensor *clamped[3];

	clamped[0] = lt_clamp(x, low, high);
	clamped[1] = lt_mul(lt_clamp_min(x, low), lt_int(10));
	clamped[2] = lt_mul(lt_clamp_max(x, high), lt_int(100));
	assert_ok(lt_backward(lt_sum(lt_add_n(clamped, 3), LT_ALL_AXES, false)));
	assert_values(lt_grad(x), 100, 111, 111, 10);
}

TEST(aliases_and_shortcuts_agree_with_their_rows)
{
	lt_tensor *x = random_tensor(LT_SHAPE(9), LT_F32);

	assert_same(lt_swish(x), lt_silu(x));
	assert_same(lt_pow(x, lt_int(2)), lt_mul(x, x));
	assert_same(lt_pow(TENSOR(LT_I8, LT_SHAPE(1), 12), lt_float(2)),
		    TENSOR(LT_F32, LT_SHAPE(1), 144));
}

TEST(pow_rounded_keeps_the_dtype_of_its_base)
{
	lt_tensor *base = TENSOR(LT_I8, LT_SHAPE(5), 2, 3, 100, -8, 2);
	lt_tensor *exponent = TENSOR(LT_F32, LT_SHAPE(5), 0.5, 0.5, 1.5, 0.5, -1);

	assert_same(lt_pow_rounded(base, exponent), TENSOR(LT_I8, LT_SHAPE(5), 1, 2, 127, 0, 0));
	assert_refused(lt_pow_rounded(exponent, base), LT_ERR_DTYPE, "not defined for f32");
}

TEST(conditions_are_cast_to_bool_and_do_not_promote)
{
	lt_tensor *tiny = TENSOR(LT_F64, LT_SHAPE(3), 1e-300, 0, NAN),
		  *x = TENSOR(LT_I8, LT_SHAPE(3), 2, 4, 0);

	assert_same(lt_masked_fill(x, tiny, lt_int(7)), TENSOR(LT_I8, LT_SHAPE(3), 7, 4, 7));
	assert_same(lt_logical_and(tiny, x), TENSOR(LT_BOOL, LT_SHAPE(3), 1, 0, 0));
	assert_values(lt_logical_xor(x, lt_int(256)), 0, 0, 1);
	assert_values(lt_bitwise_not(lt_cast(x, LT_BOOL)), 0, 0, 1);
	assert_values(lt_inverse(lt_cast(x, LT_BOOL)), 0, 0, 1);
	assert_values(lt_inverse(x), -3, -5, -1);
	assert_values(lt_inverse(tiny), -1e-300, 0, NAN);
}
