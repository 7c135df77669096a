/* SPDX-License-Identifier: MIT */
/* On the CPU, a query's bits depend only on the keys that it sees, and memory is linear. */
#include <string.h>

#include "attention_cases.h"

static void skip_off_the_cpu(void)
{
	if (strncmp(tested_device(), "cpu", 3) != 0)
		SKIP("only the CPU promises a query the same bits in every call");
}

/* The scores alone would take 64 MiB. This test comes first, while the peak is still low. */
TEST(both_passes_take_memory_in_proportion_to_the_length)
{
	lt_tensor *x, *result;
	lt_memory_stats before;

	skip_off_the_cpu();
	skip_when_emulated();
	x = as_leaf(random_tensor(LT_SHAPE(4096, 4), LT_F32));
	before = stats_of("cpu");
	result = lt_scaled_dot_product_attention(x, x, x, LT_NONE, LT_ATTENTION(.causal = true));
	assert_ok(lt_backward(lt_sum(result, LT_ALL_AXES, false)));
	assert_in_range(stats_of("cpu").peak_used_bytes - before.peak_used_bytes, 0,
			(4 + lt_cpu_threads() / 4) << 20);
}

static struct attention_sizes random_sizes(int64_t sequences, int64_t queries, int64_t keys)
{
	return (struct attention_sizes){ sequences, random_int(1, 2), random_int(1, 4), queries,
					 keys,	    random_width(80), random_width(80) };
}

/* An axis along which `x` is broadcast stays as it is. */
static lt_tensor *part_of(lt_tensor *x, int axis, int64_t first, int64_t end)
{
	return x == LT_NONE || lt_dim(x, axis) == 1 ? x : lt_slice(x, axis, first, end, 1);
}

static struct attention_case one_sequence(struct attention_case call, int64_t i)
{
	lt_tensor **parts[] = { &call.operands[QUERY], &call.operands[KEY],
				&call.operands[VALUE], &call.mask,
				&call.offsets,	       &call.lengths };

	for (size_t n = 0; n < ARRAY_SIZE(parts); n++)
		*parts[n] = part_of(*parts[n], 0, i, i + 1);
	return call;
}

TEST(a_sequence_has_the_same_bits_alone_and_in_batches_of_2_to_200)
{
	skip_off_the_cpu();
	FOR_ROUNDS(round, 24) {
		int64_t count = round < 2 ? 2 + 198 * round : random_int(2, round % 4 ? 12 : 200);
		int64_t queries = random_int(1, count > 12 ? 3 : 40);
		struct attention_case call = random_case(
			random_sizes(count, queries, random_int(1, count > 12 ? 140 : 500)));
		lt_tensor *together = attend(&call, LT_NONE);

		for (int64_t i = random_int(0, count / 8); i < count; i += 1 + count / 8) {
			struct attention_case alone = one_sequence(call, i);

			assert_same_bits(attend(&alone, LT_NONE),
					 lt_slice(together, 0, i, i + 1, 1));
		}
	}
}

/* Each piece gets only the keys so far, as a growing cache would give it. */
TEST(a_prompt_has_the_same_bits_whole_in_pieces_and_token_by_token)
{
	skip_off_the_cpu();
	FOR_ROUNDS(round, 30) {
		int64_t tokens = random_int(100, 450), most = (int64_t[]){ 1, 9, 200 }[round % 3];
		struct attention_case call = random_case(random_sizes(1, tokens, tokens));
		lt_tensor *whole;

		call.causal = true;
		call.offsets = call.lengths = LT_NONE;
		whole = attend(&call, LT_NONE);
		for (int64_t first = 0, end; first < tokens; first = end) {
			struct attention_case piece = call;

			end = first + random_int(1, most);
			piece.operands[QUERY] = lt_slice(call.operands[QUERY], 2, first, end, 1);
			piece.operands[KEY] = lt_slice(call.operands[KEY], 2, 0, end, 1);
			piece.operands[VALUE] = lt_slice(call.operands[VALUE], 2, 0, end, 1);
			piece.mask = part_of(part_of(call.mask, 2, first, end), 3, 0, end);
			piece.offsets = lt_int(first);
			assert_same_bits(attend(&piece, LT_NONE),
					 lt_slice(whole, 2, first, end, 1));
		}
	}
}

TEST(pages_padding_layouts_groups_and_the_form_of_the_mask_change_no_bit)
{
	skip_off_the_cpu();
	FOR_ROUNDS(round, 40) {
		struct attention_sizes sizes = random_sizes(
			random_int(1, 3), random_int(1, round % 3 ? 3 : 30), random_int(1, 600));
		struct attention_case call = random_case(sizes), other = call;
		lt_tensor *expected = attend(&call, LT_NONE), *table;

		for (int i = KEY; i <= VALUE; i++)
			other.operands[i] = lt_repeat(call.operands[i], 1, lt_int(sizes.group));
		assert_same_bits(lt_scaled_dot_product_attention(
					 other.operands[QUERY], other.operands[KEY],
					 other.operands[VALUE], whole_mask(&call), NULL),
				 expected);
		spoil_hidden_keys(&call, NAN);
		table = move_to_pages(&call, random_int(1, round % 2 ? 20 : 300));
		assert_same_bits(attend(&call, table), expected);
		for (int i = QUERY; i <= VALUE; i++)
			call.operands[i] = random_layout(call.operands[i]);
		assert_same_bits(attend(&call, random_layout(table)), expected);
	}
}

TEST(a_later_value_that_is_not_finite_changes_no_bit_of_an_earlier_query)
{
	skip_off_the_cpu();
	FOR_ROUNDS(round, 10) {
		int64_t tokens = random_int(2, 300), spoilt = random_int(1, tokens - 1);
		struct attention_case call = random_case(random_sizes(1, tokens, tokens));
		lt_tensor *expected;

		call.causal = true;
		call.offsets = LT_NONE;
		expected = lt_slice(attend(&call, LT_NONE), 2, 0, spoilt, 1);
		assert_ok(lt_copy_(lt_select(call.operands[VALUE], 2, spoilt), lt_float(INFINITY)));
		assert_same_bits(lt_slice(attend(&call, LT_NONE), 2, 0, spoilt, 1), expected);
	}
}

/*
 * A server gives each token as a sequence of one query, with its own sequence's row of the table.
 */
TEST(a_list_of_tokens_has_the_bits_of_its_prompts)
{
	skip_off_the_cpu();
	FOR_ROUNDS(round, 8) {
		int64_t tokens = random_int(1, 200);
		struct attention_case call = random_case(random_sizes(3, tokens, tokens));
		lt_tensor *list = counting(3 * tokens), *expected, *table;

		call.causal = true;
		call.mask = call.offsets = call.lengths = LT_NONE;
		expected = lt_transpose(attend(&call, LT_NONE), 1, 2);
		table = lt_take(move_to_pages(&call, 16), 0, lt_floor_divide(list, lt_int(tokens)));
		call.operands[QUERY] = lt_unsqueeze(
			lt_flatten(lt_transpose(call.operands[QUERY], 1, 2), 0, 1), LT_AXES(2));
		call.offsets = lt_remainder(list, lt_int(tokens));
		assert_same_bits(lt_reshape(attend(&call, table), lt_shape_of(expected)), expected);
	}
}
