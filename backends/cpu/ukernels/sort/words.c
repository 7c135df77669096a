/* SPDX-License-Identifier: MIT */
/* Sorting networks for short lines, and partitioning in place, on whole vectors. */
#include "cpu/ukernels/sort/words.h"

#include "cpu/ukernels/sort/separate.h"

#define NETWORK_VECTORS 16

/*
 * A partition reads this many vectors from one end before it chooses an end again, because that
 * choice must wait for the comparisons before it.
 */
#define GROUP_VECTORS (NETWORK_VECTORS / 2)

/* These put the smaller of each pair of lanes in *low, and the larger in *high. */
VECTOR_INLINE void order_32(vi32 *low, vi32 *high)
{
	vi32 a = *low, b = *high;

#if defined(VECTOR_AVX512)
	*low = (vi32)_mm512_min_epi32((__m512i)a, (__m512i)b);
	*high = (vi32)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif defined(VECTOR_AVX2)
	*low = (vi32)_mm256_min_epi32((__m256i)a, (__m256i)b);
	*high = (vi32)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
	*low = pick(a > b, b, a);
	*high = pick(a > b, a, b);
#endif
}

VECTOR_INLINE void order_64(vi64 *low, vi64 *high)
{
	vi64 a = *low, b = *high;

#if defined(VECTOR_AVX512)
	*low = (vi64)_mm512_min_epi64((__m512i)a, (__m512i)b);
	*high = (vi64)_mm512_max_epi64((__m512i)a, (__m512i)b);
#else
	vi64 change = (a ^ b) & (a > b);

	*low = a ^ change;
	*high = b ^ change;
#endif
}

/* The free space between the small words at the front and the large ones at the back. */
struct gap {
	char *start, *end;
};

/* Writes the word at both ends of the gap and keeps one of the two, which avoids a branch. */
VECTOR_INLINE void place_word(struct gap *gap, const void *word, bool is_large, int size)
{
	memcpy(gap->start, word, size);
	memcpy(gap->end - size, word, size);
	gap->start += (size_t)!is_large * size;
	gap->end -= (size_t)is_large * size;
}

/*
 * Puts the words that are larger than the pivot at the end of the gap, and the others at its start.
 * It may write a whole vector in both places, so those must be the same or not overlap.
 */
VECTOR_INLINE void place_vector(struct gap *gap, vu8 words, vu8 pivots, int size)
{
#ifdef CAN_SEPARATE
	unsigned marks = larger_lanes(words, pivots, size);
	size_t bytes = size * (size_t)__builtin_popcount(marks);
	vu8 separated = separate(words, marks, size);

	vstore(gap->start, separated);
	vstore(gap->end - VECTOR_BYTES, separated);
	gap->start += VECTOR_BYTES - bytes;
	gap->end -= bytes;
#else
	vu8 large =
		size == 8 ? (vu8)((vi64)words > (vi64)pivots) : (vu8)((vi32)words > (vi32)pivots);

	for (int at = 0; at < VECTOR_BYTES; at += size)
		place_word(gap, (const char *)&words + at, large[at], size);
#endif
}

#define WORD int32_t
#define LARGEST INT32_MAX
#define VECTOR vi32
#define TYPED(name) name##_32
#include "cpu/ukernels/sort/words_typed.h"

#define WORD int64_t
#define LARGEST INT64_MAX
#define VECTOR vi64
#define TYPED(name) name##_64
#include "cpu/ukernels/sort/words_typed.h"

const struct words_kernels KERNELS(words) = {
	{ 4, NETWORK_VECTORS *LANES(vi32), sort_short_32, partition_32 },
	{ 8, NETWORK_VECTORS *LANES(vi64), sort_short_64, partition_64 },
};
