/* SPDX-License-Identifier: MIT */
/* The most used f64 functions. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_F64_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_F64_H

#include "cpu/ukernels/map/functions_sleef.h"

/* Each polynomial interpolates its function at the Chebyshev points of its interval. */
#define POLYNOMIAL_F64(x, ...)                             \
	polynomial_f64(x, (const double[]){ __VA_ARGS__ }, \
		       sizeof((double[]){ __VA_ARGS__ }) / sizeof(double))

/* The terms after the first are summed in two chains, even and odd, which halves the wait. */
VECTOR_INLINE vf64 polynomial_f64(vf64 a, const double *lowest_first, int count)
{
	vf64 square = a * a, sums[2];

#pragma GCC unroll 32
	for (int i = count - 1; i > 0; i--)
		sums[i % 2] = i >= count - 2 ? lit(lowest_first[i]) :
					       vfma(sums[i % 2], square, lit(lowest_first[i]));
	return vfma(vfma(sums[0], a, sums[1]), a, lit(lowest_first[0]));
}

/* The high part has 40 bits, so that its product with an exponent is exact. */
#define LN2_HIGH_F64 0x1.62e42fefa2p-1
#define LN2_LOW_F64 0x1.9ef35793c7673p-41

/* Adding this rounds a double to a whole number, whose biased exponent is then in the low bits. */
#define ROUNDER_F64 (0x1.8p52 + 1023)

/* This stands for power * (1 + head + tail), where the power is one of two. */
struct exponential {
	vf64 power, head, tail;
};

/* Returns exp(a + small), which must be a normal number. */
VECTOR_INLINE struct exponential exponential_of(vf64 a, vf64 small)
{
	vf64 shifted = vfma(a, lit(M_LOG2E), lit(ROUNDER_F64)), n = shifted - ROUNDER_F64;
	vf64 head = vfma(n, lit(-LN2_HIGH_F64), a), low = vfma(n, lit(-LN2_LOW_F64), small);
	vf64 r = head + low;
	vf64 curve =
		POLYNOMIAL_F64(r, 0.5, 0x1.5555555555557p-3, 0x1.5555555555556p-5,
			       0x1.11111111100dcp-7, 0x1.6c16c16c162d4p-10, 0x1.a01a01abe7fe1p-13,
			       0x1.a01a01a6d889cp-16, 0x1.71de0231960ebp-19, 0x1.27e4db646b17ep-22,
			       0x1.af4de97ca4194p-26, 0x1.1f730349868cep-29);

	return (struct exponential){ (vf64)((vu64)shifted << 52), head, vfma(r * r, curve, low) };
}

VECTOR_INLINE vf64 exp_f64(vf64 a)
{
	struct exponential e = exponential_of(a, lit(0));
	vf64 y = (1 + (e.head + e.tail)) * e.power;
	vi64 is_extreme = abs_f64(a) > lit(700);

	return unlikely(vany(is_extreme)) ? pick(is_extreme, sleef_exp_f64(a), y) : y;
}

/*
 * Writes a positive, normal `a` as (1 + f) * 2^n, with 1 + f between the square roots of 1/2 and of
 * 2. It returns f.
 */
VECTOR_INLINE vf64 log_parts_f64(vf64 a, vf64 *n)
{
	vu64 biased = ((vu64)a + ((vu64)lit(1) - (vu64)lit(M_SQRT1_2))) >> 52;

	*n = (vf64)(biased | (vu64)lit(0x1p52)) - (0x1p52 + 1023);
	return (vf64)((vu64)a + (vu64)lit(1) - (biased << 52)) - 1;
}

/*
 * Returns n * log(2) + log(1 + a) + small. That logarithm is 2 atanh(s) for s = a / (2 + a), and is
 * arranged so that s, which was rounded, is only in a term of the third order.
 */
VECTOR_INLINE vf64 log_of_parts_f64(vf64 a, vf64 n, vf64 small)
{
	vf64 s = a / (2 + a), z = s * s, half_square = 0.5 * a * a;
	vf64 curve =
		POLYNOMIAL_F64(z, 0x1.5555555555555p-1, 0x1.9999999999a38p-2, 0x1.2492492476c87p-2,
			       0x1.c71c720160b47p-3, 0x1.745cf901605f7p-3, 0x1.3b1c360763b8ap-3,
			       0x1.0fbe83c2cbcf3p-3, 0x1.0c04595972ab8p-3);
	vf64 rest = vfma(s, vfma(z, curve, half_square), vfma(n, lit(LN2_LOW_F64), small));

	return vfma(n, lit(LN2_HIGH_F64), a + (rest - half_square));
}

VECTOR_INLINE vf64 log_f64(vf64 a)
{
	vf64 n, f = log_parts_f64(a, &n), y = log_of_parts_f64(f, n, lit(0));
	vi64 is_usual = (a >= lit(DBL_MIN)) & (a <= lit(DBL_MAX));

	return unlikely(vany(~is_usual)) ? pick(is_usual, y, sleef_log_f64(a)) : y;
}

/* This adds back what rounding 1 + a has lost. Where n is 0, `a` itself serves as f. */
VECTOR_INLINE vf64 log1p_f64(vf64 a)
{
	vf64 sum = 1 + a, n, f = log_parts_f64(sum, &n), lost = (a - (sum - 1)) / sum;
	vf64 y = log_of_parts_f64(pick(n == lit(0), a, f), n, pick(n == lit(0), lit(0), lost));
	vi64 is_usual = (a > lit(-1)) & (a <= lit(DBL_MAX));

	y = copysign_f64(y, a);
	return unlikely(vany(~is_usual)) ? pick(is_usual, y, sleef_log_f64(sum)) : y;
}

/*
 * This is e / (e + 2) for e = exp(2 |a|) - 1. Both are held as a sum of two doubles, and the
 * quotient is corrected by its exact remainder, which takes a fused multiply-add.
 */
VECTOR_INLINE vf64 tanh_f64(vf64 a)
{
	struct exponential e = exponential_of(2 * vmin(lit(20), abs_f64(a)), lit(0));
	vf64 part = e.head + e.tail, part_low = e.head - part + e.tail;
	vf64 above = vfma(e.power, part, e.power - 1), below = above + 2;
	vf64 above_low = vfma(e.power, part_low, vfma(e.power, part, e.power - 1 - above));
	vf64 below_low = vmax(above, lit(2)) - below + vmin(above, lit(2)) + above_low;
	vf64 inverse = 1 / below, q = above * inverse;
	vf64 remainder = vfma(-q, below_low, vfma(-q, below, above) + above_low);

	if (!VFMA_IS_FUSED)
		return sleef_tanh_f64(a);
	return copysign_f64(vfma(remainder, inverse, q), a);
}

/* At this argument, normal_tail_f64() has become 0. */
#define NORMAL_TAIL_END_F64 39

/*
 * Returns the probability that a standard normal variable exceeds `a`, for `a` from 0 to
 * NORMAL_TAIL_END_F64. Below 1, that is 1/2 less an odd polynomial. From there on, it is
 * exp(-a^2 / 2) / (a + 5) times a polynomial in (a - 5) / (a + 5).
 */
VECTOR_CALL vf64 normal_tail_f64(vf64 a)
{
	vf64 square = a * a, decay = exp_f64(-0.5 * square), inverse = 1 / (a + 5);
	vf64 near = POLYNOMIAL_F64(
		square, 0x1.9884533d43651p-2, -0x1.1058377e2cedfp-4, 0x1.46d0429769010p-7,
		-0x1.37403f6b93143p-10, 0x1.e42b0d4b14d39p-14, -0x1.3ce8f9bacee1ep-17,
		0x1.6589f17ce2693p-21, -0x1.621cc567a99f7p-25, 0x1.380b151d37375p-29,
		-0x1.e69d43072e1f8p-34, 0x1.1eb48cc19cdecp-38);
	vf64 far = inverse *
		   POLYNOMIAL_F64(
			   (a - 5) * inverse, 0x1.89d3abe1f95aep-1, -0x1.54ad03f27ca1dp-1,
			   0x1.fb31653876f98p-2, -0x1.410ed5f8753cdp-2, 0x1.51f6329f012a9p-3,
			   -0x1.1b1c254cd82b2p-4, 0x1.54b4d4f51d4bap-6, -0x1.88590e275b40ep-9,
			   -0x1.a25038af858dcp-11, 0x1.1daf0a3af18a0p-11, -0x1.f213d526ffc0ap-15,
			   -0x1.a16a4619ccb64p-15, 0x1.17d659bbb38c1p-16, 0x1.0a76d5cd146a0p-18,
			   -0x1.72e4c5240e31ep-19, -0x1.52f14c7c56c47p-22, 0x1.c35764f8c2236p-22,
			   0x1.35a7b4fbac912p-26, -0x1.b4103043dc95ep-25, 0x1.11f90a840cc4fp-28);

	far = vfma(far, -0.5 * vfma(a, a, -square), far);
	return pick(a < lit(1), vfma(-a, near, lit(0.5)), far * decay);
}

VECTOR_INLINE vf64 gelu_gate_f64(vf64 a)
{
	vf64 tail = normal_tail_f64(vmin(lit(NORMAL_TAIL_END_F64), abs_f64(a)));

	return pick(a < lit(0), tail, 1 - tail);
}

VECTOR_INLINE vf64 gelu_f64(vf64 a)
{
	vf64 x = vmin(lit(NORMAL_TAIL_END_F64), abs_f64(a));

	return vfma(-x, normal_tail_f64(x), vmax(-lit(0), a));
}

/* The exponential is at most 1, so nothing overflows and tiny results keep their digits. */
VECTOR_INLINE vf64 sigmoid_f64(vf64 a)
{
	vf64 e = exp_f64(-abs_f64(a));

	return pick(a < lit(0), e, lit(1)) / (1 + e);
}

/* Returns a + b, and adds what its rounding loses to *low. Unless 0, `a` must be the larger. */
VECTOR_INLINE vf64 add_exactly(vf64 a, vf64 b, vf64 *low)
{
	vf64 sum = a + b;

	*low += a - sum + b;
	return sum;
}

/*
 * Returns the logarithm of a positive, normal `a`, to about 63 bits together with *low. It is
 * n * log(2) + 2 s + 2/3 s^3 and so on, for the s of log_of_parts_f64().
 */
VECTOR_INLINE vf64 long_log_f64(vf64 a, vf64 *low)
{
	vf64 n, f = log_parts_f64(a, &n), below = 2 + f, inverse = 1 / below, s = f * inverse;
	vf64 s_low = vfma(-s, 2 - below + f, vfma(-s, below, f)) * inverse;
	vf64 z = s * s, cube = z * s, cube_low = vfma(vfma(s, s, -z), s, vfma(z, s, -cube));
	vf64 curve =
		POLYNOMIAL_F64(z, 0x1.5555555555555p-55, 0x1.999999999999ap-2, 0x1.2492492492521p-2,
			       0x1.c71c71c6eaa10p-3, 0x1.745d177a96056p-3, 0x1.3b1395d2190c1p-3,
			       0x1.1118c7e4b0917p-3, 0x1.df7cc8e5fa539p-4, 0x1.e02e6fff27908p-4);
	vf64 third = cube * (2.0 / 3), rest = vfma(cube, lit(2.0 / 3), -third), sum;

	rest = vfma(n, lit(LN2_LOW_F64), vfma(cube_low, lit(2.0 / 3), rest));
	rest = vfma(cube, curve, vfma(s_low, vfma(z, lit(2), lit(2)), rest));
	sum = add_exactly(n * LN2_HIGH_F64, add_exactly(2 * s, third, &rest), &rest);
	*low = lit(0);
	return add_exactly(sum, rest, low);
}

/* SLEEF takes the lanes whose base is not positive, or whose result is very large or small. */
VECTOR_INLINE vf64 pow_f64(vf64 a, vf64 b)
{
	vf64 low, log = long_log_f64(a, &low), t = b * log, y;
	struct exponential e = exponential_of(t, vfma(b, low, vfma(b, log, -t)));
	vi64 is_usual = (a >= lit(DBL_MIN)) & (a <= lit(DBL_MAX)) & (abs_f64(t) < lit(100));

	if (!VFMA_IS_FUSED)
		return sleef_pow_f64(a, b);
	y = add_exactly(lit(1), e.head, &e.tail);
	y = (y + e.tail) * e.power;
	return unlikely(vany(~is_usual)) ? pick(is_usual, y, sleef_pow_f64(a, b)) : y;
}

#endif
