/* SPDX-License-Identifier: MIT */
/* Scaled dot-product attention. */
#include "compare.h"

#define attention lt_scaled_dot_product_attention

/* With the scores 0, log 2 and log 5, the weights are in the ratio 1 : 2 : 5. */
TEST(values_are_weighted_by_the_softmax_of_the_scores)
{
	lt_tensor *query = lt_full(lt_float(0.5), LT_SHAPE(3, 4), LT_F64, NULL);
	lt_tensor *key = lt_expand(lt_log(TENSOR(LT_F64, LT_SHAPE(3, 1), 1, 2, 5)), LT_SHAPE(3, 4));
	lt_tensor *value = TENSOR(LT_F64, LT_SHAPE(3, 1), 24, 48, 0);
	const struct {
		const lt_tensor *mask;
		const lt_attention_options *options;
		double rows[3];
	} cases[] = {
		{ LT_NONE, NULL, { 15, 15, 15 } },
		{ LT_NONE, LT_ATTENTION(.causal = true), { 24, 40, 15 } },
		{ LT_NONE, LT_ATTENTION(.scale = 1), { 7.2, 7.2, 7.2 } },
		{ TENSOR(LT_BOOL, LT_SHAPE(3), 1, 0, 1), NULL, { 4, 4, 4 } },
		{ TENSOR(LT_BOOL, LT_SHAPE(3), 0, 1, 1),
		  LT_ATTENTION(.causal = true),
		  { 0, 48, 96. / 7 } },
		{ TENSOR(LT_F64, LT_SHAPE(3), -INFINITY, log(2.5), 0),
		  LT_ATTENTION(.causal = true),
		  { 0, 48, 24 } },
		{ lt_bool(false), NULL, { 0, 0, 0 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_close(attention(query, key, value, cases[i].mask, cases[i].options),
			     lt_from_data(cases[i].rows, LT_SHAPE(3, 1), LT_F64, NULL), 1e-14, 0);
}

TEST(a_fully_masked_row_gives_zeros_and_no_nan_gradient)
{
	for (size_t i = 0; i < 2 * ARRAY_SIZE(awkward_lengths); i++) {
		int64_t length = awkward_lengths[i / 2], rows = length < 1000 ? length : 3;
		lt_tensor *query = random_tensor(LT_SHAPE(rows, rows, 2), LT_F32),
			  *key = as_leaf(random_tensor(LT_SHAPE(length, 2), LT_F32));
		/* In batch n, row n sees nothing. */
		lt_tensor *blind = lt_unsqueeze(lt_eye(rows, rows, 0, LT_BOOL, NULL), LT_AXES(2));
		lt_tensor *mask = i % 2 ? lt_logical_not(blind) :
					  lt_where(blind, lt_float(-INFINITY), lt_float(0)),
			  *result;

		result = attention(query, key, key, lt_expand(mask, LT_SHAPE(rows, rows, length)),
				   NULL);
		assert_same(result, lt_masked_fill(attention(query, key, key, LT_NONE, NULL), blind,
						   lt_int(0)));
		assert_ok(lt_backward(lt_sum(result, LT_ALL_AXES, false)));
		assert_values(lt_min(lt_isfinite(lt_grad(key)), LT_ALL_AXES, false), 1);
	}
}

TEST(what_is_not_finite_reaches_only_the_queries_that_see_it)
{
	lt_tensor *query = as_leaf(lt_zeros(LT_SHAPE(4, 1), LT_F32, NULL));
	lt_tensor *key = TENSOR(LT_F32, LT_SHAPE(5, 1), 1, 1, 1, 1, NAN);
	lt_tensor *value = TENSOR(LT_F32, LT_SHAPE(5, 2), 1, 2, 3, -INFINITY, INFINITY, 4,
				  -INFINITY, NAN, NAN, INFINITY);
	const lt_tensor *masks[] = { LT_NONE, lt_tril(lt_ones(LT_SHAPE(4, 5), LT_BOOL, NULL), 0) };

	for (size_t i = 0; i < ARRAY_SIZE(masks); i++) {
		lt_tensor *result =
			attention(query, key, value, masks[i], LT_ATTENTION(.causal = !i));

		assert_values(result, 1, 2, 2, -INFINITY, INFINITY, -INFINITY, NAN, NAN);
		assert_ok(lt_backward(lt_sum(lt_slice(result, 1, 0, 1, 1), LT_ALL_AXES, false)));
		assert_values(lt_grad(query), 0, 0, NAN, NAN);
	}
}

TEST(grouped_heads_share_keys_and_values)
{
	lt_tensor *query = random_layout(random_tensor(LT_SHAPE(2, 6, 3, 4), LT_F16)),
		  *key = random_tensor(LT_SHAPE(2, 2, 5, 4), LT_F16);
	lt_tensor *repeated = lt_take(key, 1, TENSOR(LT_I32, LT_SHAPE(6), 0, 0, 0, 1, 1, 1));

	assert_same(attention(query, key, key, LT_NONE, LT_ATTENTION(.grouped = true)),
		    attention(query, repeated, repeated, LT_NONE, NULL));
	assert_refused(attention(query, key, key, LT_NONE, NULL), LT_ERR_SHAPE, "6 != 2");
}

/* f64 takes the composed form, which works in blocks unless gradients are recorded. */
TEST(long_sequences_give_the_same_in_blocks)
{
	lt_tensor *query = random_tensor(LT_SHAPE(1500, 2), LT_F64),
		  *key = random_tensor(LT_SHAPE(1400, 2), LT_F64);
	lt_tensor *mask = lt_logical_or(random_tensor(LT_SHAPE(1500, 1), LT_BOOL),
					random_tensor(LT_SHAPE(1400), LT_BOOL));
	lt_tensor *blocked = attention(query, key, key, mask, LT_ATTENTION(.causal = true));

	assert_ok(lt_set_requires_grad(query, true));
	assert_close(blocked, attention(query, key, key, mask, LT_ATTENTION(.causal = true)), 0,
		     1e-12);
}

TEST(leading_axes_broadcast_forward_and_backward)
{
	lt_tensor *ours[] = { random_tensor(LT_SHAPE(3, 1, 2, 5, 2), LT_F32),
			      random_tensor(LT_SHAPE(2, 1, 7, 2), LT_F32),
			      random_tensor(LT_SHAPE(2, 1, 1, 2, 7, 3), LT_F32) };
	lt_tensor *mask = random_tensor(LT_SHAPE(3, 1, 1, 1, 7), LT_BOOL), *theirs[3], *results[2];

	for (int i = 0; i < 3; i++) {
		theirs[i] = as_leaf(on_reference(ours[i]));
		as_leaf(ours[i]);
	}
	results[0] = attention(ours[0], ours[1], ours[2], mask, NULL);
	results[1] = attention(theirs[0], theirs[1], theirs[2], on_reference(mask), NULL);
	assert_close(results[0], results[1], 0, 1e-5);
	/* The gradients must not need the result, which a residual connection may overwrite. */
	for (int i = 0; i < 2; i++)
		assert_ok(lt_neg_(results[i]) ||
			  lt_backward(lt_sum(results[i], LT_ALL_AXES, false)));
	for (int i = 0; i < 3; i++)
		assert_close(lt_grad(ours[i]), lt_grad(theirs[i]), 1e-5, 1e-5);
}

TEST(dropout_acts_on_the_weights)
{
	lt_generator *ours = lt_generator_new(1), *theirs = lt_generator_new(1);
	lt_tensor *zeros = lt_zeros(LT_SHAPE(8, 2), LT_F32, NULL),
		  *value = lt_eye(8, 8, 0, LT_F32, NULL);

	assert_same(
		attention(zeros, zeros, value, LT_NONE,
			  LT_ATTENTION(.dropout = 0.5, .generator = ours)),
		lt_dropout(theirs, lt_full(lt_float(0.125), LT_SHAPE(8, 8), LT_F32, NULL), 0.5));
	assert_refused(attention(zeros, zeros, value, LT_NONE, LT_ATTENTION(.dropout = 0.5)),
		       LT_ERR_ARGUMENT, "`generator`");
	lt_generator_free(ours);
	lt_generator_free(theirs);
}

TEST(shapes_are_checked_and_may_be_empty)
{
	lt_tensor *x = lt_ones(LT_SHAPE(2, 1), LT_F32, NULL),
		  *none = lt_ones(LT_SHAPE(0, 1), LT_F32, NULL);
	lt_tensor *fake = lt_empty(LT_SHAPE(4, 1 << 20, 8), LT_BF16, LT_PLACE(.device = "fake"));
	lt_tensor *no_batch = lt_empty(LT_SHAPE(0, 1 << 24, 1), LT_F32, NULL);

	assert_shape(attention(no_batch, no_batch, no_batch, LT_NONE, LT_ATTENTION(.causal = true)),
		     lt_shape_of(no_batch));
	assert_values(attention(x, none, none, lt_bool(true), NULL), 0, 0);
	assert_shape(attention(none, x, x, LT_NONE, LT_ATTENTION(.causal = true)), LT_SHAPE(0, 1));
	assert_shape(attention(fake, fake, fake, LT_NONE, LT_ATTENTION(.causal = true)),
		     lt_shape_of(fake));
	assert_refused(attention(x, x, none, LT_NONE, NULL), LT_ERR_SHAPE, "`value` [0, 1]");
	assert_refused(attention(x, x, x, none, NULL), LT_ERR_SHAPE, "[0, 1]");
	assert_refused(attention(x, x, x, lt_int(1), NULL), LT_ERR_DTYPE, "`mask` is i64");
	assert_refused(attention(x, x, x, LT_NONE, LT_ATTENTION(.grouped = true)), LT_ERR_SHAPE,
		       "with heads");
}
