/* SPDX-License-Identifier: MIT */
/* The part of fold.c that sums narrow integers in 64 bits. */

/* Adds each pair of unsigned fields of `size` bytes, into one field of twice that size. */
VECTOR_INLINE vu64 add_pairs(vu64 fields, int size)
{
	const uint64_t evens = UINT64_MAX / (((uint64_t)1 << 8 * size) + 1);

	return (fields & evens) + (fields >> 8 * size & evens);
}

/* This many sums of two bytes fit in 16 bits. */
#define MAX_PAIR_SUMS 128

/* A signed element is made unsigned by adding `bias`, which is the value of its sign bit. */
VECTOR_INLINE vu64 unsigned_fields(vu8 elements, int size, uint64_t bias, bool is_bool)
{
	if (is_bool)
		return (vu64)((elements != 0) & 1);
	return (vu64)elements ^ bias * (UINT64_MAX / (((uint64_t)1 << 8 * size) - 1));
}

VECTOR_INLINE void widening_sum(char *results, const struct fold_block *block, int size,
				uint64_t bias, bool is_bool)
{
	const size_t bytes = block->length * size, whole = bytes - bytes % VECTOR_BYTES;
	const vu64 tail_mask = vload(vu64, mask_of_first(bytes - whole));

	for (int64_t line = 0; line < block->outer; line++) {
		const char *data = block->data + line * bytes;
		vu64 total = { 0 }, sums = { 0 };
		uint64_t sum = -bias * block->length;
		size_t at = 0;

		if (whole < bytes)
			sums = add_pairs(unsigned_fields(load_before(data, whole, block->end), size,
							 bias, is_bool) &
						 tail_mask,
					 size);
		do {
			size_t stop = min64(whole, at + (MAX_PAIR_SUMS - 1) * VECTOR_BYTES);

#pragma GCC unroll 2
			for (; at < stop; at += VECTOR_BYTES)
				sums += add_pairs(
					unsigned_fields(vload(vu8, data + at), size, bias, is_bool),
					size);
			for (int field = 2 * size; field < 8; field *= 2)
				sums = add_pairs(sums, field);
			total += sums;
			sums = (vu64){ 0 };
		} while (at < whole);
		for (int i = 0; i < LANES(vu64); i++)
			sum += total[i];
		memcpy(results + line * sizeof(sum), &sum, sizeof(sum));
	}
}

/* clang-format off */
#define FOR_NARROW(X)                                  \
	X(LT_BOOL, 1, 0)                               \
	X(LT_I8, 1, 0x80)         X(LT_U8, 1, 0)       \
	X(LT_I16, 2, 0x8000)      X(LT_U16, 2, 0)      \
	X(LT_I32, 4, 0x80000000u) X(LT_U32, 4, 0)
/* clang-format on */

#define DEFINE_WIDENING_SUM(dtype, size, bias)                                 \
	static void sum_##dtype(char *results, const struct fold_block *block) \
	{                                                                      \
		widening_sum(results, block, size, bias, dtype == LT_BOOL);    \
	}
FOR_NARROW(DEFINE_WIDENING_SUM)
