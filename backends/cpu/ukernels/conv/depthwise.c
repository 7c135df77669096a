/* SPDX-License-Identifier: MIT */
/* The depthwise kernels of one instruction set. */
#include "cpu/ukernels/conv/depthwise.h"

#include "cpu/ukernels/conv/byte_lanes.h"
#include "cpu/ukernels/finish_vector.h"
#include "cpu/ukernels/lanes.h"

/*
 * This many taps of a row are taken at once. With 32 registers their pixels are held beside the
 * tile's sums, and with 16 their weights are.
 */
enum {
	WINDOWS = DEPTHWISE_WINDOWS,
	HOLDS_PIXELS = VECTOR_BYTES == 64,
	HELD_TAPS = HOLDS_PIXELS ? 7 : 4,
};

/* How the image and the filters are read for one vector of channels. */
struct vector_lanes {
	int64_t offset; /* This is added to each pixel's address. */
	int count;
	vi32 order;	   /* In groups, each lane of the image takes the one that this names. */
	vu32 filter_zeros; /* These are taken off filters of bytes. */
};

VECTOR_INLINE void prefetch_stream(const struct depthwise_stream *stream, int64_t line)
{
	uintptr_t first = stream->next + (uintptr_t)line * stream->line_stride;

	for (int64_t i = 0; i < stream->step; i += 2 * CACHE_LINE) {
		__builtin_prefetch((const char *)(first + i));
		__builtin_prefetch((const char *)(first + i + CACHE_LINE));
	}
}

/* Adds products of numbers that fit in 16 bits. */
VECTOR_INLINE vu32 add_short_products(vu32 x, vu32 weights, vu32 sums)
{
	/* x86 multiplies 16-bit halves faster than whole lanes. The upper halves give 0. */
#if defined(VECTOR_AVX512)
	sums += (vu32)_mm512_madd_epi16((__m512i)x, (__m512i)(weights & 0xffff));
#elif defined(VECTOR_AVX2)
	sums += (vu32)_mm256_madd_epi16((__m256i)x, (__m256i)(weights & 0xffff));
#elif defined(VECTOR_SSE2)
	sums += (vu32)_mm_madd_epi16((__m128i)x, (__m128i)(weights & 0xffff));
#else
	sums += x * weights;
#endif
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
	/* Otherwise the compiler would add the products as a tree, and run out of registers. */
	__asm__("" : "+v"(sums));
#endif
	return sums;
}

#define VECTOR vf32
#define FINISHES
#define TYPED(name) name##_f32
#include "cpu/ukernels/conv/depthwise_typed.h"

#define VECTOR vf64
#define TYPED(name) name##_f64
#include "cpu/ukernels/conv/depthwise_typed.h"

#define VECTOR vu32
#define TYPED(name) name##_i8
#define BYTES_ARE_SIGNED true
#include "cpu/ukernels/conv/depthwise_typed.h"

#define VECTOR vu32
#define TYPED(name) name##_u8
#define BYTES_ARE_SIGNED false
#include "cpu/ukernels/conv/depthwise_typed.h"

#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
#define VECTOR vf32
#define FINISHES
#define TYPED(name) name##_groups
#ifdef VECTOR_AVX512
#define SHUFFLE(x, lanes) _mm512_permutexvar_ps((__m512i)(lanes), x)
#else
#define SHUFFLE(x, lanes) _mm256_permutevar8x32_ps(x, (__m256i)(lanes))
#endif
#include "cpu/ukernels/conv/depthwise_typed.h"
#endif

const struct depthwise_kernels KERNELS(depthwise) = {
	.of = { [LT_F32] = &kernel_f32,
		[LT_F64] = &kernel_f64,
		[LT_I8] = &kernel_i8,
		[LT_U8] = &kernel_u8 },
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
	.of_groups = &kernel_groups,
#endif
};
