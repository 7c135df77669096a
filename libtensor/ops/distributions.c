/* SPDX-License-Identifier: MIT */
/* From 64 random bits to a number, by steps that every back end rounds alike. */
#include "ops/distributions.h"

#include <math.h>

#include "core/util.h"

/* These add to the map that `bits` is in. */
#define U64(number) map_u64(bits.map, number)
#define F32(number) map_real(bits.map, number, LT_F32)

/* As many of the top bits as the dtype holds, so that nothing is rounded, least of all up to 1. */
struct reg uniform_from(struct reg bits, lt_dtype dtype)
{
	int precision = dtypes[dtype].precision;
	struct reg top = map_cast(RIGHT_SHIFT(bits, U64(64 - precision)), compute_dtype(dtype));

	return MUL(top, map_real(bits.map, ldexp(1, -precision), compute_dtype(dtype)));
}

/* Threefry's output is as good a counter as any. */
static struct reg more_bits(struct reg bits)
{
	return THREEFRY(bits, U64(0));
}

/* The sum of terms[n] * x^(2n + 1). */
static struct reg odd_series(struct reg x, const double *terms, int count)
{
	struct reg square = SQUARE(x), sum = map_real(x.map, terms[count - 1], LT_F32);

	for (int n = count - 2; n >= 0; n--)
		sum = ADD(MUL(sum, square), map_real(x.map, terms[n], LT_F32));
	return MUL(sum, x);
}

/*
 * -2 log(u) for u in (0, 1] from the top 40 bits. With u = m / 2^k and m in (1/2, 1], that is
 * 2k log(2) + 4 atanh((1 - m) / (1 + m)). LOG's last bit cannot change the whole number k.
 */
static struct reg squared_radius(struct reg bits)
{
	static const double four_atanh[] = { 4, 4. / 3, 4. / 5, 4. / 7, 4. / 9, 4. / 11, 4. / 13 };
	struct reg odd = BITWISE_OR(RIGHT_SHIFT(bits, U64(24)), U64(1)), one = F32(1);
	struct reg u = MUL(map_cast(odd, LT_F32), F32(0x1p-40));
	struct reg power = MUL(SUB(u, NEXTAFTER(u, F32(0))), F32(0x1p24));
	struct reg m = DIV(u, power), k = ROUND(MUL(LOG(power), F32(-M_LOG2E)));

	return ADD(MUL(k, F32(2 * M_LN2)),
		   odd_series(DIV(SUB(one, m), ADD(one, m)), four_atanh, ARRAY_SIZE(four_atanh)));
}

/* The sine of an angle in (-pi/2, pi/2) from the low 24 bits. */
static struct reg sine(struct reg bits)
{
	static const double terms[] = { 1,	    -1. / 6,	 1. / 120,
					-1. / 5040, 1. / 362880, -1. / 39916800 };
	struct reg low = map_cast(map_cast(BITWISE_AND(bits, U64(0xffffff)), LT_I32), LT_F32);

	return odd_series(MUL(SUB(low, F32(0x1p23 - 0.5)), F32(M_PI * 0x1p-24)), terms,
			  ARRAY_SIZE(terms));
}

/* Box and Muller's way. The f64 steps are exact in 64 bits, so a long double rounds them once. */
struct reg normal_from(struct reg bits, lt_dtype dtype)
{
	struct reg radius = SQRT(squared_radius(bits)), z = MUL(radius, sine(bits)), nudge;

	if (dtype != LT_F64)
		return z;
	nudge = map_cast(map_cast(more_bits(bits), LT_I16), LT_F64);
	z = map_cast(z, LT_F64);
	return ADD(z, MUL(z, MUL(nudge, map_real(bits.map, 0x1p-40, LT_F64))));
}

/* The top half of the 128-bit product. */
static struct reg high_product(struct reg bits, uint64_t factor)
{
	struct reg half = U64(32), mask = U64(UINT32_MAX), small = U64(factor & UINT32_MAX), large,
		   other;
	struct reg high = RIGHT_SHIFT(bits, half), low = BITWISE_AND(bits, mask);
	struct reg middle = ADD(MUL(high, small), RIGHT_SHIFT(MUL(low, small), half));

	if (factor <= UINT32_MAX)
		return RIGHT_SHIFT(middle, half);
	large = U64(factor >> 32);
	other = ADD(MUL(low, large), BITWISE_AND(middle, mask));
	return ADD(ADD(MUL(high, large), RIGHT_SHIFT(middle, half)), RIGHT_SHIFT(other, half));
}

/* `range` times a fraction of 64 bits, or of 128 where 64 would favour some values noticeably. */
struct reg integer_from(struct reg bits, uint64_t range)
{
	struct reg whole = high_product(bits, range), part;

	if (range <= UINT32_MAX)
		return whole;
	part = MUL(bits, U64(range));
	return ADD(whole, LT(ADD(part, high_product(more_bits(bits), range)), part));
}
