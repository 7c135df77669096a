/* SPDX-License-Identifier: MIT */
/* Sorting networks for short lines, and partitioning in place, on whole vectors. */
#include "cpu/ukernels/sort/words.h"

#include "cpu/ukernels/lanes.h"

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

#ifdef VECTOR_AVX2
/*
 * Entry m moves the lanes whose bits are clear in m to the front and the others to the back, and
 * keeps each group in order. Its digit i, in hexadecimal, is the lane that goes to place i.
 */
#define PLACE(m, lane)                                             \
	((m) >> (lane)&1 ? 8 - __builtin_popcount((m) >> (lane)) : \
			   __builtin_popcount(~(m) & ((1 << (lane)) - 1)))
#define DIGIT(m, lane) ((uint32_t)(lane) << 4 * PLACE(m, lane))
#define ENTRY(m)                                                                             \
	(DIGIT(m, 1) | DIGIT(m, 2) | DIGIT(m, 3) | DIGIT(m, 4) | DIGIT(m, 5) | DIGIT(m, 6) | \
	 DIGIT(m, 7))
#define ENTRIES_4(m) ENTRY(m), ENTRY((m) + 1), ENTRY((m) + 2), ENTRY((m) + 3)
#define ENTRIES_16(m) ENTRIES_4(m), ENTRIES_4((m) + 4), ENTRIES_4((m) + 8), ENTRIES_4((m) + 12)
#define ENTRIES_64(m) \
	ENTRIES_16(m), ENTRIES_16((m) + 16), ENTRIES_16((m) + 32), ENTRIES_16((m) + 48)

static const uint32_t separations[256] = { ENTRIES_64(0), ENTRIES_64(64), ENTRIES_64(128),
					   ENTRIES_64(192) };
#endif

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
 * Puts the lanes that are marked in `large` at the end of the gap, and the others at its start. It
 * may write a whole vector in both places, so those must be the same or not overlap.
 */
VECTOR_INLINE void place_vector(struct gap *gap, vu8 words, vu8 large, int size)
{
#if defined(VECTOR_AVX512)
	__mmask16 marks = _mm512_movepi32_mask((__m512i)large);
	size_t bytes = 4 * (size_t)__builtin_popcount(marks);

	vstore(gap->start, _mm512_maskz_compress_epi32(~marks, (__m512i)words));
	gap->start += VECTOR_BYTES - bytes;
	gap->end -= bytes;
	vstore_part(gap->end, (vu8)_mm512_maskz_compress_epi32(marks, (__m512i)words), bytes);
#elif defined(VECTOR_AVX2)
	unsigned marks = _mm256_movemask_ps((__m256)large);
	size_t bytes = 4 * (size_t)__builtin_popcount(marks);
	vu32 lanes = vsplat(vu32, separations[marks]) >> (vu32){ 0, 4, 8, 12, 16, 20, 24, 28 };
	__m256i separated = _mm256_permutevar8x32_epi32((__m256i)words, (__m256i)lanes);

	vstore(gap->start, separated);
	vstore(gap->end - VECTOR_BYTES, separated);
	gap->start += VECTOR_BYTES - bytes;
	gap->end -= bytes;
#else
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
