/* SPDX-License-Identifier: MIT */
/* The float functions that come from SLEEF: the less used ones, and the hard cases of others. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_SLEEF_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_SLEEF_H

#include <sleef.h>

#include "cpu/ukernels/map/functions_exact.h"

/*
 * Only SLEEF's cinz and finz variants guarantee that a lane's result is independent of the others.
 */
#if defined(VECTOR_AVX512)
#define SLEEF_f32(name, ulps, ...) Sleef_finz_##name##f16_##ulps##avx512f(__VA_ARGS__)
#define SLEEF_f64(name, ulps, ...) Sleef_finz_##name##d8_##ulps##avx512f(__VA_ARGS__)
#elif defined(VECTOR_AVX2)
#define SLEEF_f32(name, ulps, ...) Sleef_finz_##name##f8_##ulps##avx2(__VA_ARGS__)
#define SLEEF_f64(name, ulps, ...) Sleef_finz_##name##d4_##ulps##avx2(__VA_ARGS__)
#elif defined(VECTOR_SSE2)
#define SLEEF_f32(name, ulps, ...) Sleef_cinz_##name##f4_##ulps##sse2(__VA_ARGS__)
#define SLEEF_f64(name, ulps, ...) Sleef_cinz_##name##d2_##ulps##sse2(__VA_ARGS__)
#elif defined(VECTOR_NEON)
#define SLEEF_f32(name, ulps, ...) Sleef_finz_##name##f4_##ulps##advsimd(__VA_ARGS__)
#define SLEEF_f64(name, ulps, ...) Sleef_finz_##name##d2_##ulps##advsimd(__VA_ARGS__)
#else
#define SLEEF_f32(name, ulps, ...) BY_LANES(Sleef_##name##f_##ulps, __VA_ARGS__)
#define SLEEF_f64(name, ulps, ...) BY_LANES(Sleef_##name##_##ulps, __VA_ARGS__)
#define BY_LANES(function, ...)                                         \
	({                                                              \
		__typeof__(a) lanes = a;                                \
		for (int i = 0; i < LANES(__typeof__(a)); i++)          \
			lanes[i] = function(LANE_OF_EACH(__VA_ARGS__)); \
		lanes;                                                  \
	})
#endif

/* Expands one argument to `a[i]`, and two arguments to `a[i], b[i]`. */
#define LANE_OF_EACH(...) THIRD(__VA_ARGS__, LANE_OF_TWO, LANE_OF_ONE, )(__VA_ARGS__)
#define THIRD(first, second, third, ...) third
#define LANE_OF_ONE(a) a[i]
#define LANE_OF_TWO(a, b) a[i], b[i]

/*
 * `beyond` is a test, on the operands and on SLEEF's result y, for the lanes in which SLEEF exceeds
 * its error bound. The C library's long double function computes those lanes again.
 */
#define SLEEF_BODY(suffix, name, ulps, beyond, ...)                                            \
	{                                                                                      \
		v##suffix y = SLEEF_##suffix(name, ulps, __VA_ARGS__);                         \
		__typeof__(a < a) needs_libm = beyond;                                         \
                                                                                               \
		for (int i = 0; vany(needs_libm) && i < LANES(v##suffix); i++)                 \
			if (needs_libm[i])                                                     \
				y[i] = (ELEMENT(v##suffix))name##l(LANE_OF_EACH(__VA_ARGS__)); \
		return y;                                                                      \
	}
#define SLEEF_1_AS(function, suffix, name, ulps, beyond) \
	VECTOR_CALL v##suffix function(v##suffix a) SLEEF_BODY(suffix, name, ulps, beyond, a)
#define SLEEF_2_AS(function, suffix, name, ulps, beyond)         \
	VECTOR_CALL v##suffix function(v##suffix a, v##suffix b) \
		SLEEF_BODY(suffix, name, ulps, beyond, a, b)
#define SLEEF_1(suffix, name, ...) SLEEF_1_AS(name##_##suffix, suffix, name, __VA_ARGS__)
#define SLEEF_2(suffix, name, ...) SLEEF_2_AS(name##_##suffix, suffix, name, __VA_ARGS__)

#define NO_LANE (lit(0) > lit(0))
#define MAGNITUDE(x) _Generic(a, vf32 : abs_f32, vf64 : abs_f64)(x)
#define ABOVE(x, limit) ((MAGNITUDE(x) > lit(limit)) & (MAGNITUDE(x) < lit(INFINITY)))
#define BELOW(x, limit) ((MAGNITUDE(x) < lit(limit)) & ((x) != lit(0)))

/* clang-format off */
#define DEFINE_SLEEF_FUNCTIONS(suffix, exp_limit, square_limit, tiny) \
	SLEEF_1(suffix, exp2,  u10, NO_LANE) \
	SLEEF_1(suffix, expm1, u10, NO_LANE) \
	SLEEF_1(suffix, log2,  u10, NO_LANE) \
	SLEEF_1(suffix, log10, u10, NO_LANE) \
	SLEEF_1(suffix, tan,   u10, NO_LANE) \
	SLEEF_1(suffix, asin,  u10, NO_LANE) \
	SLEEF_1(suffix, acos,  u10, NO_LANE) \
	SLEEF_1(suffix, atan,  u10, NO_LANE) \
	SLEEF_1(suffix, sinh,  u10, ABOVE(a, exp_limit)) \
	SLEEF_1(suffix, cosh,  u10, ABOVE(a, exp_limit)) \
	SLEEF_1(suffix, asinh, u10, ABOVE(a, square_limit)) \
	SLEEF_1(suffix, acosh, u10, ABOVE(a, square_limit)) \
	SLEEF_1(suffix, atanh, u10, NO_LANE) \
	SLEEF_2(suffix, atan2, u10, BELOW(a, tiny) | BELOW(b, tiny) | BELOW(y, tiny)) \
	SLEEF_2(suffix, hypot, u05, BELOW(y, tiny))

DEFINE_SLEEF_FUNCTIONS(f32, 88, 0x1p63, 0x1p-100)
DEFINE_SLEEF_FUNCTIONS(f64, 709, 0x1p511, 0x1p-960)
SLEEF_1(f64, sin, u10, NO_LANE)
SLEEF_1(f64, cos, u10, NO_LANE)
SLEEF_1(f64, erf, u10, NO_LANE)

/* Our own functions fall back on these. */
SLEEF_1_AS(sleef_sin_f32,  f32, sin,  u10, NO_LANE)
SLEEF_1_AS(sleef_cos_f32,  f32, cos,  u10, NO_LANE)
SLEEF_1_AS(sleef_exp_f64,  f64, exp,  u10, (a > lit(709)) & (a < lit(710)))
SLEEF_1_AS(sleef_log_f64,  f64, log,  u10, NO_LANE)
SLEEF_1_AS(sleef_tanh_f64, f64, tanh, u10, NO_LANE)
SLEEF_2_AS(sleef_pow_f32,  f32, pow,  u10, MAGNITUDE(y) == lit(INFINITY))
SLEEF_2_AS(sleef_pow_f64,  f64, pow,  u10, MAGNITUDE(y) == lit(INFINITY))
/* clang-format on */

#endif
