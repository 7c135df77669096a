/* SPDX-License-Identifier: MIT */
/* Operations on vectors of 32-bit words, which the kernels of this folder share. */
#ifndef LT_BACKENDS_CPU_UKERNELS_LINEAR_WORDS_H
#define LT_BACKENDS_CPU_UKERNELS_LINEAR_WORDS_H

#include "cpu/ukernels/halves.h"
#include "cpu/ukernels/linear/strips.h"

enum { WIDTH = LANES(vu32), STRIP_VECTORS = PACKED_ROWS / WIDTH };

/*
 * A tile has up to TILE_ROWS rows, and as many of a strip's vectors as leave it TILE_SUMS sums.
 * The sums take half of the registers, which hides the latency of a multiply-add and leaves the
 * rest for decoding.
 */
enum { TILE_ROWS = VECTOR_BYTES == 64 ? 8 : 4, TILE_SUMS = 2 * TILE_ROWS };

VECTOR_INLINE int tile_vectors(int rows)
{
	int vectors = TILE_SUMS / (rows > 2 ? TILE_ROWS : rows);

	return vectors < STRIP_VECTORS ? vectors : STRIP_VECTORS;
}

/* The last two tiles share their rows evenly, because a tile of few rows does the least work. */
VECTOR_INLINE int tile_height(int64_t rows_left)
{
	if (rows_left > TILE_ROWS && rows_left < TILE_ROWS * 3 / 2)
		return (int)(rows_left + 1) / 2;
	return (int)min64(rows_left, TILE_ROWS);
}

VECTOR_INLINE int64_t count_tiles(int64_t rows)
{
	return ceil_div(rows, TILE_ROWS) *
	       (STRIP_VECTORS / tile_vectors((int)min64(rows, TILE_ROWS)));
}

/*
 * Runs `statement` for each tile of `count` rows, with `row` the tile's first, `height` a constant,
 * and `first` the first of the strip's rows that the tile takes.
 */
#define FOR_EACH_TILE(count, row, height, first, statement)                                  \
	for (int64_t row = 0, next_; (row) < (count); (row) += next_) {                      \
		next_ = tile_height((count) - (row));                                        \
		UNROLLED                                                                     \
		for (int height = TILE_ROWS; (height) > 0; (height)--) {                     \
			NOT_UNROLLED                                                         \
			for (int first = (height) == next_ ? 0 : PACKED_ROWS;                \
			     (first) < PACKED_ROWS; (first) += tile_vectors(height) * WIDTH) \
				statement;                                                   \
		}                                                                            \
	}

/* Spreads a read_ahead over the turns of a loop. */
struct prefetcher {
	const char *next, *end;
	int64_t step;
};

VECTOR_INLINE struct prefetcher prefetcher_for(struct read_ahead ahead, int64_t turns)
{
	return (struct prefetcher){ ahead.next, ahead.next + ahead.bytes,
				    (uint32_t)ahead.bytes / (uint32_t)turns + 1 };
}

VECTOR_INLINE void prefetch_turn(struct prefetcher *prefetcher)
{
	for (const char *stop = prefetcher->next + prefetcher->step;
	     prefetcher->next < stop && prefetcher->next < prefetcher->end;
	     prefetcher->next += CACHE_LINE)
		__builtin_prefetch(prefetcher->next);
}

/* One group's scales and shifts, for WIDTH of a strip's rows. */
struct group_scales {
	vf32 scale, shift;
};

VECTOR_INLINE struct group_scales scales_at(const struct slice *slice, int64_t group, int row)
{
	return (struct group_scales){ vload(vf32, &slice->scales[group][row]),
				      vload(vf32, &slice->shifts[group][row]) };
}

/* Loads WIDTH bytes, each into a lane of its own. */
VECTOR_INLINE vi32 widen_bytes(const uint8_t *from)
{
	int32_t lanes[WIDTH];

	for (int i = 0; i < WIDTH; i++)
		lanes[i] = from[i];
	return vload(vi32, lanes);
}

/* Looks each byte of `indices`, which must be below 16, up in a table of 16 bytes. */
VECTOR_INLINE vu32 look_up_bytes(const void *table, vu32 indices)
{
#if defined(VECTOR_AVX512)
	return (vu32)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)),
					 (__m512i)indices);
#elif defined(VECTOR_AVX2)
	return (vu32)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)),
					 (__m256i)indices);
#elif defined(VECTOR_NEON)
	return (vu32)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
#else
	vu8 bytes = (vu8)indices;

	for (int i = 0; i < VECTOR_BYTES; i++)
		bytes[i] = ((const uint8_t *)table)[bytes[i]];
	return (vu32)bytes;
#endif
}

/* PSHUFB picks bytes within each 128 bits. An index with its top bit set gives 0. */
#if defined(VECTOR_AVX512)
#define SHUFFLE_BYTES(words, order) (vu32) _mm512_shuffle_epi8((__m512i)(words), (__m512i)(order))
#define WORD_STARTS ((vu32){ 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12 })
#elif defined(VECTOR_AVX2)
#define SHUFFLE_BYTES(words, order) (vu32) _mm256_shuffle_epi8((__m256i)(words), (__m256i)(order))
#define WORD_STARTS ((vu32){ 0, 4, 8, 12, 0, 4, 8, 12 })
#endif

/* Returns byte `which` of each word, as a float. */
VECTOR_INLINE vf32 byte_of(vu32 words, int which)
{
	vu32 bytes = words >> 8 * which & 0xff;

#ifdef SHUFFLE_BYTES
	/* One shuffle does the work of a shift and a mask. */
	if (which == 1 || which == 2)
		bytes = SHUFFLE_BYTES(words, WORD_STARTS + (0x80808000 + which));
#endif
	return __builtin_convertvector((vi32)bytes, vf32);
}

/* Decodes code `which` of each word, in the form WORDS_OFFSET or WORDS_ZERO_POINT. */
VECTOR_INLINE vf32 decode_code(enum word_form form, vu32 words, int which,
			       struct group_scales scales)
{
	/* In every encoding with an offset the product is exact, so a fused one gives the same. */
	return form == WORDS_OFFSET ? vfma(byte_of(words, which), scales.scale, scales.shift) :
				      (byte_of(words, which) - scales.shift) * scales.scale;
}

/* Returns bytes `first` and `first` + 1 of each word, widened to its two halves. */
VECTOR_INLINE vu32 bytes_as_halves(vu32 words, unsigned first)
{
#ifdef SHUFFLE_BYTES
	return SHUFFLE_BYTES(words, (WORD_STARTS + first) * 0x10001 + 0x80018000);
#else
	words >>= 8 * first;
	return (words & 0xff) | (words & 0xff00) << 8;
#endif
}

/* Widens the f16 in the low (0) or the high (1) half of each word. */
VECTOR_INLINE vf32 half_of(vu32 words, int which)
{
	/* Both halves come from the same shuffles, which the compiler shares between two calls. */
#if defined(VECTOR_AVX512)
	const vu16 order = { 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30,
			     1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31 };
	__m512i sorted = _mm512_permutexvar_epi16((__m512i)order, (__m512i)words);

	return _mm512_cvtph_ps(which ? _mm512_extracti64x4_epi64(sorted, 1) :
				       _mm512_castsi512_si256(sorted));
#elif defined(VECTOR_AVX2)
	const vu32 order = { 0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a,
			     0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a };
	__m256i sorted =
		_mm256_permute4x64_epi64(_mm256_shuffle_epi8((__m256i)words, (__m256i)order), 0xd8);

	return _mm256_cvtph_ps(which ? _mm256_extracti128_si256(sorted, 1) :
				       _mm256_castsi256_si128(sorted));
#else
	halves narrow = __builtin_convertvector(words >> 16 * which, halves);

	return load_f16(&narrow);
#endif
}

#endif
