/* SPDX-License-Identifier: MIT */
/* Random calls of attention, and the same calls without offsets, lengths, pages or groups. */
#ifndef LT_TESTS_SUPPORT_ATTENTION_CASES_H
#define LT_TESTS_SUPPORT_ATTENTION_CASES_H

#include "compare.h"

enum { QUERY, KEY, VALUE };

/*
 * The operands are [sequences, heads, rows, width], and the keys and the values are not in pages.
 */
struct attention_case {
	lt_tensor *operands[3], *mask, *offsets, *lengths;
	bool causal;
};

struct attention_sizes {
	int64_t sequences, key_heads, group, queries, keys, width, out;
};

static inline lt_tensor *counting(int64_t count)
{
	return lt_arange(lt_int(0), lt_int(count), lt_int(1), LT_I64, NULL);
}

static inline lt_tensor *random_integers(int64_t count, int64_t low, int64_t high)
{
	lt_tensor *numbers = lt_empty(LT_SHAPE(count), LT_I64, ON_HOST);
	int64_t *data = lt_mutable_data(numbers);

	for (int64_t i = 0; i < count; i++)
		data[i] = random_int(low, high);
	return lt_cast(lt_to_device(numbers, tested_device()), random_int(0, 1) ? LT_I32 : LT_I64);
}

/* Half the widths are multiples of 16, which the CPU reads in place when there are few queries. */
static inline int64_t random_width(int64_t most)
{
	return most >= 16 && random_int(0, 1) ? 16 * random_int(1, most / 16) : random_int(1, most);
}

static inline lt_dtype random_narrow_float(void)
{
	return (lt_dtype[]){ LT_F32, LT_F32, LT_F16, LT_BF16 }[random_int(0, 3)];
}

/* The mask hides scattered keys, or a run of them that may hold whole blocks, or both. */
static inline lt_tensor *random_mask(lt_shape scores)
{
	lt_shape shape = random_narrowing(random_narrowing(scores));
	int64_t keys = shape.dims[3] = scores.dims[3], start = random_int(-keys, keys);
	lt_tensor *run = lt_logical_or(lt_lt(counting(keys), lt_int(start)),
				       lt_gt(counting(keys), lt_int(start + random_int(0, keys))));
	lt_tensor *visible = lt_logical_and(
		run, lt_gt(random_tensor(shape, LT_F32), lt_float((double)random_int(-4, 1))));

	if (random_int(0, 1))
		return visible;
	return lt_where(visible, random_tensor(shape, random_narrow_float()), lt_float(-INFINITY));
}

static inline struct attention_case random_case(struct attention_sizes n)
{
	int64_t heads = n.key_heads * n.group;
	lt_dtype dtype = random_narrow_float();
	struct attention_case call = {
		.mask = LT_NONE, .offsets = LT_NONE, .lengths = LT_NONE, .causal = random_int(0, 1)
	};

	call.operands[QUERY] = random_tensor(LT_SHAPE(n.sequences, heads, n.queries, n.width),
					     random_int(0, 2) ? dtype : LT_F32);
	call.operands[KEY] =
		random_tensor(LT_SHAPE(n.sequences, n.key_heads, n.keys, n.width), dtype);
	call.operands[VALUE] =
		random_tensor(LT_SHAPE(n.sequences, n.key_heads, n.keys, n.out), dtype);
	if (random_int(0, 1))
		call.mask = random_mask(LT_SHAPE(n.sequences, heads, n.queries, n.keys));
	if (call.causal && random_int(0, 3))
		call.offsets = random_integers(n.sequences, -n.queries, n.keys);
	if (random_int(0, 1))
		call.lengths = random_integers(n.sequences, 0, n.keys);
	return call;
}

static inline lt_tensor *attend(const struct attention_case *call, const lt_tensor *page_table)
{
	return lt_attention(call->operands[QUERY], call->operands[KEY], call->operands[VALUE],
			    call->mask, call->offsets, call->lengths, page_table,
			    LT_ATTENTION(.causal = call->causal, .grouped = true));
}

static inline lt_tensor *per_sequence(const lt_tensor *x)
{
	return lt_reshape(x, LT_SHAPE(-1, 1, 1, 1));
}

/* Returns the one float mask that says all that the case's mask, offsets and lengths do. */
static inline lt_tensor *whole_mask(const struct attention_case *call)
{
	lt_tensor *keys = counting(lt_dim(call->operands[KEY], 2)), *mask = call->mask;
	lt_tensor *last = lt_unsqueeze(counting(lt_dim(call->operands[QUERY], 2)), LT_AXES(1));
	lt_tensor *hidden = lt_float(-INFINITY);

	if (mask == LT_NONE)
		mask = lt_zeros(LT_SHAPE(1), LT_F32, NULL);
	else if (lt_dtype_of(mask) == LT_BOOL)
		mask = lt_where(mask, lt_float(0), hidden);
	if (call->offsets != LT_NONE)
		last = lt_add(last, per_sequence(call->offsets));
	if (call->causal)
		mask = lt_where(lt_le(keys, last), mask, hidden);
	if (call->lengths != LT_NONE)
		mask = lt_where(lt_lt(keys, per_sequence(call->lengths)), mask, hidden);
	return mask;
}

/* Puts `junk` in the keys and the values that no query sees. */
static inline void spoil_hidden_keys(struct attention_case *call, double junk)
{
	lt_shape key = lt_shape_of(call->operands[KEY]),
		 scores = lt_shape_of(call->operands[QUERY]);
	lt_tensor *seen;

	scores.dims[3] = key.dims[2];
	seen = lt_expand(lt_ne(whole_mask(call), lt_float(-INFINITY)), scores);
	seen = lt_reshape(seen, LT_SHAPE(key.dims[0], key.dims[1], -1, key.dims[2], 1));
	seen = lt_any(seen, LT_AXES(2), false);
	for (int i = KEY; i <= VALUE; i++)
		call->operands[i] = lt_where(seen, call->operands[i], lt_float(junk));
}

/*
 * Moves the keys and the values to shuffled pages, and returns the table. The last pages' tails
 * hold NaN, so the case gets lengths if it has none.
 */
static inline lt_tensor *move_to_pages(struct attention_case *call, int64_t page_size)
{
	lt_shape key = lt_shape_of(call->operands[KEY]);
	int64_t entries = (key.dims[2] + page_size - 1) / page_size;
	int64_t before = 0, after = entries * page_size - key.dims[2];
	lt_tensor *order =
		lt_argsort(random_tensor(LT_SHAPE(key.dims[0] * entries), LT_F32), 0, false);
	lt_tensor *table = lt_reshape(lt_argsort(order, 0, false), LT_SHAPE(-1, entries));
	lt_tensor *starts = lt_mul(counting(entries), lt_int(page_size));

	for (int i = KEY; i <= VALUE; i++) {
		lt_tensor *x = lt_pad(call->operands[i], LT_AXES(2), &before, &after,
				      LT_PAD_CONSTANT, lt_float(NAN));

		x = lt_reshape(x, LT_SHAPE(key.dims[0], key.dims[1], entries, page_size, -1));
		call->operands[i] = lt_take(lt_flatten(lt_transpose(x, 1, 2), 0, 1), 0, order);
	}
	if (call->mask != LT_NONE)
		call->mask = lt_pad(call->mask, LT_AXES(3), &before, &after, LT_PAD_CONSTANT,
				    lt_bool(true));
	if (call->lengths == LT_NONE)
		call->lengths = lt_int(key.dims[2]);
	return lt_where(lt_lt(starts, lt_reshape(call->lengths, LT_SHAPE(-1, 1))), table,
			lt_int(random_int(0, 1) ? -1 : INT32_MAX));
}

#endif
