/* SPDX-License-Identifier: MIT */
/* Attention with offsets, lengths, pages and grouped heads, against plain attention in f64. */
#include "attention_cases.h"

/* The reference device gets f64 operands, repeated heads and one mask. */
static lt_tensor *expected_of(const struct attention_case *call, lt_tensor **leaves)
{
	int64_t group = lt_dim(call->operands[QUERY], 1) / lt_dim(call->operands[KEY], 1);
	lt_tensor *times = on_reference(lt_full(lt_int(group), LT_SHAPE(1), LT_I64, NULL));

	for (int i = QUERY; i <= VALUE; i++)
		leaves[i] = as_leaf(lt_cast(on_reference(lt_detach(call->operands[i])), LT_F64));
	return lt_scaled_dot_product_attention(leaves[QUERY], lt_repeat(leaves[KEY], 1, times),
					       lt_repeat(leaves[VALUE], 1, times),
					       on_reference(whole_mask(call)), NULL);
}

/* The result is rounded once. Beyond that, it is close relative to its largest element. */
static void assert_near(const lt_tensor *actual, const lt_tensor *expected)
{
	double largest = 0;

	assert_made(actual);
	assert_ok(lt_item(lt_max(lt_abs(expected), LT_ALL_AXES, false), LT_F64, &largest));
	assert_close(lt_cast(on_reference(actual), LT_F64), expected,
		     epsilon_of(lt_dtype_of(actual)), 1e-5 * fmax(largest, 1));
}

static void check_case(struct attention_case call, int64_t page_size)
{
	lt_tensor *references[3], *leaves[3], *expected = expected_of(&call, references);
	lt_tensor *table = LT_NONE, *result, *grad;
	int64_t wanted = random_int(0, 1) ? 7 : random_int(1, 7);
	struct attention_case plain;

	spoil_hidden_keys(&call, (double[]){ NAN, INFINITY, -INFINITY, 6e4 }[random_int(0, 3)]);
	for (int i = QUERY; i <= VALUE; i++) {
		if (!random_int(0, 2))
			call.operands[i] = random_layout(call.operands[i]);
		leaves[i] = wanted >> i & 1 ? as_leaf(call.operands[i]) : NULL;
	}
	if (call.mask != LT_NONE && random_int(0, 1))
		call.mask = random_layout(call.mask);
	if (page_size)
		table = move_to_pages(&call, page_size);
	plain = call;
	for (int i = QUERY; i <= VALUE; i++)
		plain.operands[i] = lt_detach(call.operands[i]);
	assert_near(attend(&plain, table), expected);

	result = attend(&call, table);
	assert_near(result, expected);
	grad = random_tensor(lt_shape_of(result), lt_dtype_of(result));
	assert_ok(lt_backward_from(result, grad, NULL));
	assert_ok(lt_backward_from(expected, grad, NULL));
	for (int i = QUERY; i <= VALUE; i++)
		if (leaves[i])
			assert_near(lt_grad(leaves[i]), lt_grad(references[i]));
}

TEST(random_calls_and_their_gradients_match_the_reference)
{
	skip_when_emulated();
	skip_on_lavapipe();
	FOR_ROUNDS(round, 48) {
		struct attention_sizes sizes = { random_int(1, 2),
						 random_int(1, 2),
						 random_int(1, 3),
						 random_int(1, round % 3 ? 4 : 60),
						 random_int(1, round % 4 ? 300 : 20),
						 random_width(round % 3 ? 70 : 9),
						 random_width(round % 3 ? 70 : 9) };

		check_case(random_case(sizes), round % 2 ? random_int(1, 150) : 0);
	}
}

TEST(small_calls_match_the_reference_on_every_device)
{
	FOR_ROUNDS(round, 6)
		check_case(random_case((struct attention_sizes){ 2, 2, 2, 3, 19, 16, 16 }),
			   round % 2 ? 4 : 0);
}

TEST(many_queries_on_one_head_match_the_reference)
{
	skip_when_emulated();
	FOR_ROUNDS(round, 2)
		check_case(random_case((struct attention_sizes){ 1, 1, 1, 450, 270, 4, 3 }), 0);
}

TEST(three_queries_follow_seven_cached_keys_with_eight_heads_on_two)
{
	struct attention_case call = { { random_tensor(LT_SHAPE(1, 8, 3, 16), LT_F32),
					 random_tensor(LT_SHAPE(1, 2, 10, 16), LT_F32),
					 random_tensor(LT_SHAPE(1, 2, 10, 16), LT_F32) },
				       LT_NONE,
				       lt_int(7),
				       LT_NONE,
				       true };

	check_case(call, 0);
	/* With equal scores, query i gives the mean of 0 to 7 + i. */
	call.operands[KEY] = lt_zeros(LT_SHAPE(1, 2, 10, 16), LT_F32, NULL);
	call.operands[VALUE] = lt_expand(lt_unsqueeze(lt_cast(counting(10), LT_F32), LT_AXES(1)),
					 LT_SHAPE(1, 2, 10, 1));
	assert_close(lt_detach(attend(&call, LT_NONE)),
		     lt_expand(TENSOR(LT_F32, LT_SHAPE(3, 1), 3.5, 4, 4.5), LT_SHAPE(1, 8, 3, 1)),
		     1e-6, 0);
}

TEST(a_query_that_sees_no_key_gives_zeros_and_zero_gradients)
{
	const lt_tensor *blind[][3] = { { lt_bool(false), LT_NONE, LT_NONE },
					{ lt_float(-INFINITY), LT_NONE, LT_NONE },
					{ LT_NONE, lt_int(-2), LT_NONE },
					{ LT_NONE, LT_NONE, lt_int(0) } };

	for (size_t i = 0; i < ARRAY_SIZE(blind); i++) {
		lt_tensor *x[3], *result;

		for (int n = QUERY; n <= VALUE; n++)
			x[n] = as_leaf(lt_full(lt_float(NAN), LT_SHAPE(2, 1), LT_F32, NULL));
		result = lt_attention(x[QUERY], x[KEY], x[VALUE], blind[i][0], blind[i][1],
				      blind[i][2], LT_NONE, LT_ATTENTION(.causal = true));
		assert_values(result, 0, 0);
		assert_ok(lt_backward(lt_sum(result, LT_ALL_AXES, false)));
		for (int n = QUERY; n <= VALUE; n++)
			assert_values(lt_grad(x[n]), 0, 0);
	}
}

/* The scores are 4 * 50 * (100 +- 1/8) / 2. docs/limits.md states the bound. */
TEST(f16_scores_near_ten_thousand_stay_within_the_bound)
{
	static const int64_t lengths[] = { 1, 63, 64, 65, 127, 128, 129, 4097 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		lt_shape shape = LT_SHAPE(1, 1, lengths[i], 4);
		lt_tensor *jitter = lt_mul(random_tensor(shape, LT_F32), lt_float(1. / 16));
		struct attention_case call = { { lt_full(lt_float(50), LT_SHAPE(1, 1, 2, 4), LT_F16,
							 NULL),
						 lt_cast(lt_add(jitter, lt_float(100)), LT_F16),
						 random_tensor(shape, LT_F16) },
					       LT_NONE,
					       LT_NONE,
					       LT_NONE };
		double largest_value = 2, largest_score = 10013;
		double bound = (4 * largest_score + (double)lengths[i] / 32 + 200) * 0x1p-22 *
			       largest_value;
		lt_tensor *leaves[3];

		assert_close(lt_cast(on_reference(attend(&call, LT_NONE)), LT_F64),
			     expected_of(&call, leaves), 0x1p-11, bound);
	}
}

TEST(a_finite_bias_is_arithmetic_however_low)
{
	lt_tensor *zeros = lt_zeros(LT_SHAPE(2, 1), LT_F32, NULL);
	lt_tensor *mask = TENSOR(LT_F32, LT_SHAPE(2, 2), -FLT_MAX, -FLT_MAX, -FLT_MAX, 0);

	assert_values(lt_scaled_dot_product_attention(
			      zeros, zeros, TENSOR(LT_F32, LT_SHAPE(2, 1), 2, 6), mask, NULL),
		      4, 6);
}

TEST(keys_and_values_may_have_different_heads)
{
	lt_tensor *query = random_tensor(LT_SHAPE(6, 2, 3), LT_F32);
	lt_tensor *key = random_tensor(LT_SHAPE(2, 5, 3), LT_F32);

	for (int64_t heads = 1; heads <= 3; heads += 2) {
		lt_tensor *value = random_tensor(LT_SHAPE(heads, 5, 2), LT_F32);

		assert_close(lt_scaled_dot_product_attention(query, key, value, LT_NONE,
							     LT_ATTENTION(.grouped = true)),
			     lt_scaled_dot_product_attention(query, lt_repeat(key, 0, lt_int(3)),
							     lt_repeat(value, 0, lt_int(6 / heads)),
							     LT_NONE, NULL),
			     0, 1e-6);
	}
}

/* Page p holds the values 2p and 2p + 1, and all scores are equal. */
static lt_tensor *mean_of_pages(const lt_tensor *offsets, const lt_tensor *lengths,
				const lt_tensor *table)
{
	lt_tensor *pages = lt_reshape(lt_cast(counting(6), LT_F32), LT_SHAPE(3, 1, 2, 1));

	return lt_attention(lt_zeros(LT_SHAPE(1, 1, 1, 1), LT_F32, NULL), pages, pages, LT_NONE,
			    offsets, lengths, table, LT_ATTENTION(.causal = true));
}

#define NUMBER(n) TENSOR(LT_I32, LT_SHAPE(1), n)
#define TABLE(a, b) TENSOR(LT_I32, LT_SHAPE(1, 2), a, b)

TEST(a_graph_reads_and_checks_the_numbers_in_each_run)
{
	static const struct {
		double offset, length, pages[2], mean;
	} runs[] = {
		{ 3, 4, { 2, 0 }, 2.5 },  { 3, 5, { 2, 0 }, NAN },  { 1, 4, { 1, -7 }, 2.5 },
		{ 2, 4, { 1, -1 }, NAN }, { 3, 1, { 2, 99 }, 4 },   { 3, 4, { 3, 0 }, NAN },
		{ -1, 4, { 9, 9 }, 0 },	  { -2, 4, { 0, 0 }, NAN }, { 5, 4, { 0, 0 }, NAN },
		{ 0, -1, { 0, 0 }, NAN }, { 4, 4, { 0, 1 }, 1.5 },
	};
	lt_tensor *inputs[3] = { NUMBER(0), NUMBER(0), TABLE(0, 0) }, *result;
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	for (int i = 0; i < 3; i++)
		inputs[i] = lt_capture_input_like(inputs[i]);
	result = mean_of_pages(inputs[0], inputs[1], inputs[2]);
	graph = lt_capture_end(&result, 1);
	assert_made(graph);
	for (size_t i = 0; i < ARRAY_SIZE(runs); i++) {
		lt_tensor *given[] = { NUMBER(runs[i].offset), NUMBER(runs[i].length),
				       TABLE(runs[i].pages[0], runs[i].pages[1]) };
		lt_status status = lt_graph_run(graph, given, 3, &result, 1);

		if (isnan(runs[i].mean)) {
			assert_fails(status, LT_ERR_INDEX, "out of range");
			assert_refused(mean_of_pages(given[0], given[1], given[2]), LT_ERR_INDEX,
				       "out of range");
		} else {
			assert_ok(status);
			assert_values(result, runs[i].mean);
		}
	}
	lt_graph_free(graph);
}

TEST(errors_name_the_operand)
{
	lt_tensor *x = lt_ones(LT_SHAPE(2, 1), LT_F32, NULL), *table = TABLE(0, 1);

	assert_refused(mean_of_pages(lt_int(INT64_MIN), LT_NONE, table), LT_ERR_INDEX, "`offsets`");
	assert_refused(mean_of_pages(lt_int(INT64_MAX), LT_NONE, table), LT_ERR_INDEX, "`offsets`");
	assert_refused(mean_of_pages(LT_NONE, lt_int(5), table), LT_ERR_INDEX, "`lengths`");
	assert_refused(mean_of_pages(LT_NONE, LT_NONE, TABLE(3, 0)), LT_ERR_INDEX, "`page_table`");
	assert_refused(mean_of_pages(lt_float(0), LT_NONE, table), LT_ERR_DTYPE, "`offsets`");
	assert_refused(mean_of_pages(LT_NONE, lt_flatten(table, 0, 1), table), LT_ERR_SHAPE,
		       "`lengths` [2]");
	assert_refused(mean_of_pages(LT_NONE, LT_NONE, lt_t(table)), LT_ERR_SHAPE,
		       "`page_table` [2, 1]");
	assert_refused(lt_attention(x, x, x, LT_NONE, lt_int(0), LT_NONE, LT_NONE, NULL),
		       LT_ERR_ARGUMENT, "`offsets` needs `causal`");
}

TEST(paged_calls_may_be_empty_or_fake)
{
	static const int64_t sizes[][3] = { { 0, 3, 2 }, { 2, 0, 2 }, { 2, 3, 0 }, { 2, 3, 2 } };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		const lt_placement *place = i == 3 ? LT_PLACE(.device = "fake") : NULL;
		lt_tensor *query = lt_ones(LT_SHAPE(sizes[i][0], 4, sizes[i][1], 5), LT_F16, place);
		lt_tensor *pages = lt_ones(LT_SHAPE(7, 2, 8, 5), LT_F16, place);
		lt_tensor *table = lt_zeros(LT_SHAPE(sizes[i][0], sizes[i][2]), LT_I32, place);
		lt_tensor *zeros = lt_zeros(LT_SHAPE(sizes[i][0]), LT_I32, place);

		assert_shape(lt_attention(query, pages, pages, LT_NONE, zeros, zeros, table,
					  LT_ATTENTION(.causal = true, .grouped = true)),
			     lt_shape_of(query));
	}
}
