/* SPDX-License-Identifier: MIT */
/* PTX's conversions of f16, from the definition of the format. */
#include <math.h>

#include "stand_in.h"

float ptx_cvt_f32_f16(uint16_t half)
{
	int exponent = half >> 10 & 31, fraction = half & 1023;
	float size = exponent == 31 ? (fraction ? NAN : INFINITY) :
		     exponent	    ? ldexpf((float)(1024 + fraction), exponent - 25) :
				      ldexpf((float)fraction, -24);

	return half >> 15 ? -size : size;
}

uint16_t ptx_cvt_rn_f16_f32(float value)
{
	int sign = signbit(value) ? 0x8000 : 0, exponent = ilogbf(fmaxf(fabsf(value), 0x1p-14f));

	if (isnan(value))
		return 0x7fff;
	if (exponent > 15)
		return sign | 0x7c00;
	return sign | (((exponent + 14) << 10) + (int)rintf(ldexpf(fabsf(value), 10 - exponent)));
}
