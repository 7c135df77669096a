/* SPDX-License-Identifier: MIT */
/* Vectors as wide as the instruction set's registers. C's operators work on them lane by lane. */
#ifndef LT_BACKENDS_CPU_UKERNELS_VECTOR_H
#define LT_BACKENDS_CPU_UKERNELS_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "core/util.h"

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* The width follows ISA, not the compiler's flags, so that any machine can test any width. */
#define VECTOR_BYTES_generic 16
#define VECTOR_BYTES_neon 16
#define VECTOR_BYTES_avx2 32
#define VECTOR_BYTES_avx512 64
#define VECTOR_BYTES_PASTED(isa) VECTOR_BYTES_##isa
#define VECTOR_BYTES_OF(isa) VECTOR_BYTES_PASTED(isa)
#define VECTOR_BYTES VECTOR_BYTES_OF(ISA)

/* At most one of these is defined. It names the intrinsics that work on a whole vector. */
#if VECTOR_BYTES == 64 && defined(__AVX512BW__)
#define VECTOR_AVX512
#elif VECTOR_BYTES == 32 && defined(__AVX2__)
#define VECTOR_AVX2
#elif VECTOR_BYTES == 16 && defined(__x86_64__)
#define VECTOR_SSE2
#elif defined(ISA_IS_neon)
#define VECTOR_NEON
#endif

#define VECTOR_INLINE static inline __attribute__((always_inline))

/* A tile stays in registers only if its loops are unrolled, so each size is compiled separately. */
#ifdef __clang__
#define UNROLLED _Pragma("unroll")
#define NOT_UNROLLED _Pragma("nounroll")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#define NOT_UNROLLED _Pragma("GCC unroll 1")
#endif

/* Marks a function that is compiled once, and called once however often a formula repeats it. */
#define VECTOR_CALL static __attribute__((noinline, const, unused))

typedef float vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vf64 __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t vi8 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));

#define ELEMENT(type) __typeof__(((type){ 0 })[0])
#define LANES(type) ((int)(sizeof(type) / sizeof(ELEMENT(type))))

/* Puts a scalar in every lane. Subtracting zero, unlike adding it, keeps the sign of -0. */
#define vsplat(type, scalar) ((ELEMENT(type))(scalar) - (type){ 0 })

/* Selects `yes` in the lanes where the comparison holds, and `no` in the rest. */
#define pick(comparison, yes, no) \
	((__typeof__(yes))blend_bits((vu32)(comparison), (vu32)(yes), (vu32)(no)))

/* Returns true if the comparison holds in any lane. */
#define vany(comparison) any_bits((vu64)(comparison))

/* These take their type from a variable named `a`, which in a formula is the first operand. */
#define lit(n) vsplat(__typeof__(a), n)
#define truth(comparison) pick(comparison, lit(1), lit(0))

/* Pointers need no alignment. */
#define vload(type, pointer) ((type)load_bytes(pointer))
#define vstore(pointer, value) store_bytes(pointer, (vu8)(value))

/* Stores to an aligned pointer, bypassing the caches where possible. See finish_streaming(). */
#define vstream(pointer, value) stream_bytes(pointer, (vu8)(value))

/*
 * These access only the first `count` lanes, which may be none or all. The other lanes load as
 * zero.
 */
#define vload_part(type, pointer, count) \
	((type)load_some_bytes(pointer, count, sizeof(ELEMENT(type))))
#define vstore_part(pointer, value, count) \
	store_some_bytes(pointer, (vu8)(value), count, sizeof((value)[0]))

/*
 * vfma() computes a * b + c, and rounds only once if the instruction set has a fused multiply-add.
 */
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2) || defined(VECTOR_NEON)
#define VFMA_IS_FUSED true
#else
#define VFMA_IS_FUSED false
#endif
#define vfma(a, b, c) _Generic((a), vf32 : fma_f32, vf64 : fma_f64)(a, b, c)

/*
 * These return `a` if it is strictly larger or smaller, and otherwise `b`. So a NaN in either gives
 * `b`.
 */
#define vmax(a, b) _Generic((a), vf32 : larger_f32, vf64 : larger_f64)(a, b)
#define vmin(a, b) _Generic((a), vf32 : smaller_f32, vf64 : smaller_f64)(a, b)

VECTOR_INLINE vu32 blend_bits(vu32 mask, vu32 yes, vu32 no)
{
	return (mask & yes) | (~mask & no);
}

VECTOR_INLINE bool any_bits(vu64 mask)
{
#if defined(VECTOR_AVX512)
	return _mm512_test_epi64_mask((__m512i)mask, (__m512i)mask);
#elif defined(VECTOR_AVX2)
	return !_mm256_testz_si256((__m256i)mask, (__m256i)mask);
#elif defined(VECTOR_NEON)
	return vmaxvq_u32((uint32x4_t)mask);
#else
	uint64_t bits = 0;

	for (int i = 0; i < LANES(vu64); i++)
		bits |= mask[i];
	return bits;
#endif
}

#if defined(VECTOR_AVX512)
#define EXTREME(name, comparison) _mm512_##name(a, b)
#elif defined(VECTOR_AVX2)
#define EXTREME(name, comparison) _mm256_##name(a, b)
#elif defined(VECTOR_SSE2)
#define EXTREME(name, comparison) _mm_##name(a, b)
#else
#define EXTREME(name, comparison) pick(comparison, a, b)
#endif

/* clang-format off */
VECTOR_INLINE vf32 larger_f32(vf32 a, vf32 b) { return EXTREME(max_ps, a > b); }
VECTOR_INLINE vf64 larger_f64(vf64 a, vf64 b) { return EXTREME(max_pd, a > b); }
VECTOR_INLINE vf32 smaller_f32(vf32 a, vf32 b) { return EXTREME(min_ps, a < b); }
VECTOR_INLINE vf64 smaller_f64(vf64 a, vf64 b) { return EXTREME(min_pd, a < b); }
/* clang-format on */

/* A prefetch cannot fault, so the memory need not exist. */
VECTOR_INLINE void prefetch_bytes(const void *first, size_t bytes)
{
	for (size_t i = 0; i < bytes; i += CACHE_LINE)
		__builtin_prefetch((const char *)first + i);
}

typedef vu8 unaligned_bytes __attribute__((aligned(1), may_alias));

VECTOR_INLINE vu8 load_bytes(const void *pointer)
{
	return *(const unaligned_bytes *)pointer;
}

VECTOR_INLINE void store_bytes(void *pointer, vu8 value)
{
	*(unaligned_bytes *)pointer = value;
}

VECTOR_INLINE void stream_bytes(void *pointer, vu8 value)
{
#if defined(VECTOR_AVX512)
	_mm512_stream_si512(pointer, (__m512i)value);
#elif defined(VECTOR_AVX2)
	_mm256_stream_si256(pointer, (__m256i)value);
#elif defined(VECTOR_SSE2)
	_mm_stream_si128(pointer, (__m128i)value);
#else
	store_bytes(pointer, value);
#endif
}

/* These types may alias anything, so they can copy the elements of any dtype. */
typedef uint16_t any16 __attribute__((may_alias));
typedef uint32_t any32 __attribute__((may_alias));
typedef uint64_t any64 __attribute__((may_alias));

/* Returns a vector that has one element of `size` bytes in every lane. */
VECTOR_INLINE vu8 vrepeat(const char *element, int size)
{
	if (size == 1)
		return vsplat(vu8, *element);
	if (size == 2)
		return (vu8)vsplat(vu16, *(const any16 *)element);
	if (size == 4)
		return (vu8)vsplat(vu32, *(const any32 *)element);
	return (vu8)vsplat(vu64, *(const any64 *)element);
}

#if defined(VECTOR_AVX512)
VECTOR_INLINE __mmask64 first_bytes(size_t bytes)
{
	return bytes < 64 ? ((uint64_t)1 << bytes) - 1 : UINT64_MAX;
}
#elif defined(VECTOR_AVX2)
VECTOR_INLINE __m256i first_words(size_t bytes)
{
	return (__m256i)((vi32){ 0, 4, 8, 12, 16, 20, 24, 28 } < (int32_t)bytes);
}
#endif

VECTOR_INLINE vu8 load_some_bytes(const void *pointer, size_t count, size_t size)
{
#ifdef VECTOR_AVX512
	return (vu8)_mm512_maskz_loadu_epi8(first_bytes(count * size), pointer);
#else
	vu8 value = { 0 };

#ifdef VECTOR_AVX2
	if (size >= 4)
		return (vu8)_mm256_maskload_epi32(pointer, first_words(count * size));
#endif
	memcpy(&value, pointer, count * size);
	return value;
#endif
}

VECTOR_INLINE void store_some_bytes(void *pointer, vu8 value, size_t count, size_t size)
{
#ifdef VECTOR_AVX512
	_mm512_mask_storeu_epi8(pointer, first_bytes(count * size), (__m512i)value);
#else
#ifdef VECTOR_AVX2
	if (size >= 4) {
		_mm256_maskstore_epi32(pointer, first_words(count * size), (__m256i)value);
		return;
	}
#endif
	memcpy(pointer, &value, count * size);
#endif
}

VECTOR_INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c)
{
#if defined(VECTOR_AVX512)
	return _mm512_fmadd_ps(a, b, c);
#elif defined(VECTOR_AVX2)
	return _mm256_fmadd_ps(a, b, c);
#elif defined(VECTOR_NEON)
	return vfmaq_f32(c, a, b);
#else
	return a * b + c;
#endif
}

VECTOR_INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c)
{
#if defined(VECTOR_AVX512)
	return _mm512_fmadd_pd(a, b, c);
#elif defined(VECTOR_AVX2)
	return _mm256_fmadd_pd(a, b, c);
#elif defined(VECTOR_NEON)
	return vfmaq_f64(c, a, b);
#else
	return a * b + c;
#endif
}

#endif
