/* SPDX-License-Identifier: MIT */
/* The float functions whose results are exact, or rounded once. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_EXACT_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_EXACT_H

#include <float.h>
#include <math.h>

#include "cpu/ukernels/vector.h"

#define EACH_LANE(function, x)                                 \
	({                                                     \
		__typeof__(x) lanes = (x);                     \
		for (int i = 0; i < LANES(__typeof__(x)); i++) \
			lanes[i] = function(lanes[i]);         \
		lanes;                                         \
	})

/* `type` is ps or pd, and `scalar` is the C library's function that does the same. */
#if defined(VECTOR_AVX512)
#define SQUARE_ROOT(type, scalar, x) _mm512_sqrt_##type(x)
#define ROUNDED(type, scalar, mode, x) _mm512_roundscale_##type(x, _MM_FROUND_##mode)
#elif defined(VECTOR_AVX2)
#define SQUARE_ROOT(type, scalar, x) _mm256_sqrt_##type(x)
#define ROUNDED(type, scalar, mode, x) _mm256_round_##type(x, _MM_FROUND_##mode)
#elif defined(VECTOR_SSE2)
#define SQUARE_ROOT(type, scalar, x) _mm_sqrt_##type(x)
#define ROUNDED(type, scalar, mode, x) EACH_LANE(scalar, x)
#elif defined(VECTOR_NEON)
#define NEON_ps(name) name##q_f32
#define NEON_pd(name) name##q_f64
#define NEON_TRUNC(type) NEON_##type(vrnd)
#define NEON_FLOOR(type) NEON_##type(vrndm)
#define NEON_CEIL(type) NEON_##type(vrndp)
#define NEON_RINT(type) NEON_##type(vrndx)
#define SQUARE_ROOT(type, scalar, x) NEON_##type(vsqrt)(x)
#define ROUNDED(type, scalar, mode, x) NEON_##mode(type)(x)
#else
#define SQUARE_ROOT(type, scalar, x) EACH_LANE(scalar, x)
#define ROUNDED(type, scalar, mode, x) EACH_LANE(scalar, x)
#endif

/* Unlike vfma(), FUSED() rounds once on every instruction set. */
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2) || defined(VECTOR_NEON)
#define FUSED(scalar, x, y, z) vfma(x, y, z)
#else
#define FUSED(scalar, x, y, z)                                   \
	({                                                       \
		for (int i = 0; i < LANES(__typeof__(z)); i++)   \
			(z)[i] = scalar((x)[i], (y)[i], (z)[i]); \
		z;                                               \
	})
#endif

/* clang-format off */
#define DEFINE_UNARY(name, suffix, value) \
	VECTOR_INLINE v##suffix name##_##suffix(v##suffix a) { return value; }
/* clang-format on */

/*
 * `f` is the suffix of the C library's functions for this type.
 *
 * In fmod, a small quotient that has been rounded is either right or one too large, and both cases
 * leave an exact remainder. The C library handles large quotients, on which SLEEF's fmod gives up.
 */
#define DEFINE_EXACT_FUNCTIONS(suffix, bits, type, f, epsilon)                                 \
	DEFINE_UNARY(abs, suffix, (v##suffix)((bits)a & ~(bits)-lit(0)))                       \
	DEFINE_UNARY(sqrt, suffix, SQUARE_ROOT(type, sqrt##f, a))                              \
	DEFINE_UNARY(trunc, suffix, ROUNDED(type, trunc##f, TRUNC, a))                         \
	DEFINE_UNARY(floor, suffix, ROUNDED(type, floor##f, FLOOR, a))                         \
	DEFINE_UNARY(ceil, suffix, ROUNDED(type, ceil##f, CEIL, a))                            \
	DEFINE_UNARY(rint, suffix, ROUNDED(type, rint##f, RINT, a))                            \
                                                                                               \
	VECTOR_INLINE v##suffix copysign_##suffix(v##suffix a, v##suffix b)                    \
	{                                                                                      \
		return pick(-lit(0), b, a);                                                    \
	}                                                                                      \
                                                                                               \
	VECTOR_INLINE v##suffix fused_##suffix(v##suffix a, v##suffix b, v##suffix c)          \
	{                                                                                      \
		return FUSED(fma##f, a, b, c);                                                 \
	}                                                                                      \
                                                                                               \
	VECTOR_INLINE v##suffix nextafter_##suffix(v##suffix a, v##suffix b)                   \
	{                                                                                      \
		v##suffix from = pick(a == lit(0), copysign_##suffix(a, b), a);                \
		bits inwards = ((a > lit(0)) & (b < a)) | ((a < lit(0)) & (b > a));            \
		v##suffix next = (v##suffix)((bits)from + (inwards | 1));                      \
                                                                                               \
		return pick((a < b) | (a > b), next, pick(a != a, a, b));                      \
	}                                                                                      \
                                                                                               \
	VECTOR_CALL v##suffix fmod_##suffix(v##suffix a, v##suffix b)                          \
	{                                                                                      \
		v##suffix x = abs_##suffix(a), y = abs_##suffix(b), q = trunc_##suffix(x / y); \
		v##suffix residue = fused_##suffix(-q, y, x);                                  \
		bits hard = ~((q < lit(1 / epsilon)) & (y < lit(INFINITY)));                   \
                                                                                               \
		residue = copysign_##suffix(pick(residue < lit(0), residue + y, residue), a);  \
		for (int i = 0; vany(hard) && i < LANES(v##suffix); i++)                       \
			if (hard[i])                                                           \
				residue[i] = fmod##f(a[i], b[i]);                              \
		return residue;                                                                \
	}

DEFINE_EXACT_FUNCTIONS(f32, vi32, ps, f, FLT_EPSILON)
DEFINE_EXACT_FUNCTIONS(f64, vi64, pd, , DBL_EPSILON)

#endif
