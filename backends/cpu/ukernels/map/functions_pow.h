/* SPDX-License-Identifier: MIT */
/* The power of f32 numbers: in pairs of floats for usual operands, and otherwise in f64. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_POW_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_POW_H

#include "cpu/ukernels/map/functions_f32.h"
#include "cpu/ukernels/map/functions_f64.h"

/* Returns exp2(b * log2(a)) to 26 bits, for a positive `a` and results in or near f32's range. */
VECTOR_INLINE vf64 rough_pow_f64(vf64 a, vf64 b)
{
	vf64 n, f = log_parts_f64(a, &n), s = f / (2 + f);
	vf64 slope =
		POLYNOMIAL_F64(s * s, 0x1.71547652bed21p1, 0x1.ec709d13ae363p-1,
			       0x1.27777f54b0e3dp-1, 0x1.a58dc78dd320fp-2, 0x1.5ce42aa8d1c0cp-2);
	vf64 t = vmax(lit(-200), vmin(lit(200), b * vfma(s, slope, n)));
	vf64 shifted = t + ROUNDER_F64, r = t - (shifted - ROUNDER_F64);

	return POLYNOMIAL_F64(r, 1, 0x1.62e4302fc626ep-1, 0x1.ebfbe00e63baep-3,
			      0x1.c6af6cdbbdcc7p-5, 0x1.3b2a53045179ap-7, 0x1.5f0890162a90ap-10,
			      0x1.4413896e1ad27p-13) *
	       (vf64)((vu64)shifted << 52);
}

typedef float half_of_vf32 __attribute__((vector_size(VECTOR_BYTES / 2)));

union split_vf32 {
	vf32 whole;
	half_of_vf32 halves[2];
};

VECTOR_INLINE vf64 widened(half_of_vf32 half)
{
#if defined(VECTOR_AVX512)
	return _mm512_cvtps_pd(half);
#elif defined(VECTOR_AVX2)
	return _mm256_cvtps_pd(half);
#else
	return __builtin_convertvector(half, vf64);
#endif
}

/*
 * Returns the logarithm of a positive, normal `a`, which together with *rest is right to about
 * 2^-30. The series is that of long_log_f64().
 */
VECTOR_INLINE vf32 long_log_f32(vf32 a, vf32 *rest)
{
	vf32 n, f = log_parts(a, &n), below = 2 + f, inverse = 1 / below, s = f * inverse,
		z = s * s;
	vf32 s_low = vfma(-s, 2 - below + f, vfma(-s, below, f)) * inverse;
	vf32 whole = n * LN2_HIGH, sum = vfma(s, lit(2), whole);
	vf32 low = vfma(n, lit(LN2_LOW), vfma(s, lit(2), whole - sum));

	*rest = vfma(z * s, POLYNOMIAL(z, 0x1.555588p-1f, 0x1.99541ep-2f, 0x1.32d514p-2f),
		     vfma(s_low, vfma(z, lit(2), lit(2)), low));
	return sum;
}

/* The exponent multiplies the error of long_log_f32(), so it must be no larger than this. */
#define MAX_NEAR_EXPONENT 8

/* Returns a^b in the lanes that it sets in *is_near. It needs a fused multiply-add. */
VECTOR_INLINE vf32 near_pow(vf32 a, vf32 b, vi32 *is_near)
{
	vf32 rest, log = long_log_f32(a, &rest), t = b * log;
	vf32 shifted = vfma(vfma(b, rest, t), lit(LOG2_E), lit(ROUNDER)), n = shifted - ROUNDER;
	vf32 head = vfma(n, lit(-LN2_HIGH), t);
	vf32 small = vfma(b, rest, vfma(n, lit(-LN2_LOW), vfma(b, log, -t))), r = head + small;
	vf32 y = 1 + head;

	y += vfma(r * r, POLYNOMIAL(r, EXP_COEFFICIENTS), small + (1 - y + head));
	*is_near = (a >= lit(FLT_MIN)) & (a <= lit(FLT_MAX)) &
		   (abs_f32(b) <= lit(MAX_NEAR_EXPONENT)) & (abs_f32(t) < lit(86));
	return (vf32)((vu32)y + ((vu32)shifted << 23));
}

/* Gives `y`, which is |a|^b, the sign of a^b, or makes it NaN if that is not real. */
VECTOR_INLINE vf32 with_sign_of_power(vf32 y, vf32 a, vf32 b)
{
	vf32 mirrored;

	if (!vany(a < lit(0)))
		return y;
	mirrored = pick(trunc_f32(b * 0.5f) * 2 == b, y, -y);
	return pick(a < lit(0), pick(trunc_f32(b) == b, mirrored, lit(NAN)), y);
}

/* SLEEF takes only the lanes that have a zero, an infinity or a NaN. */
VECTOR_INLINE vf32 pow_of_any(vf32 a, vf32 b)
{
	union split_vf32 x = { abs_f32(a) }, power = { b }, y;
	vi32 is_usual =
		(x.whole > lit(0)) & (x.whole <= lit(FLT_MAX)) & (abs_f32(b) <= lit(FLT_MAX));

	for (int i = 0; i < 2; i++)
		y.halves[i] = __builtin_convertvector(
			rough_pow_f64(widened(x.halves[i]), widened(power.halves[i])),
			half_of_vf32);
	y.whole = with_sign_of_power(y.whole, a, b);
	return unlikely(vany(~is_usual)) ? pick(is_usual, y.whole, sleef_pow_f32(a, b)) : y.whole;
}

/* A lane's own operands decide which result it gets, so its bits do not depend on the others. */
VECTOR_INLINE vf32 pow_f32(vf32 a, vf32 b)
{
	vi32 is_done = { 0 }, is_zero;
	vf32 y = { 0 };

	if (VFMA_IS_FUSED && vany(abs_f32(b) <= lit(MAX_NEAR_EXPONENT))) {
		y = with_sign_of_power(near_pow(abs_f32(a), b, &is_done), a, b);
		if (likely(!vany(~is_done)))
			return y;
		/* Bases of +0 are too common, as after a ReLU, to be left to SLEEF. */
		is_zero = ((vi32)a == 0) & (b > lit(0));
		y = pick(is_zero, lit(0), y);
		is_done |= is_zero;
		if (!vany(~is_done))
			return y;
	}
	return pick(is_done, y, pow_of_any(a, b));
}

#endif
