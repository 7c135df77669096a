/* SPDX-License-Identifier: MIT */
#include "formats/fp8.h"

#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/index.h>
#include <libtensor/query.h>
#include <libtensor/scope.h>
#include <math.h>
#include <string.h>

#include "core/util.h"

enum specials {
	AS_IEEE,	/* The largest exponent has the infinities and NaN. */
	LARGEST_NAN,	/* There is no infinity, and the largest magnitude is NaN. */
	MINUS_ZERO_NAN, /* There is no infinity, and the code of minus zero is NaN. */
	POWERS_OF_TWO,	/* There is no sign and no zero, and the largest code is NaN. */
};

static const struct fp8_format {
	const char *name;
	int fraction_bits, bias;
	enum specials specials;
} formats[] = {
	{ "F8_E4M3", 3, 7, LARGEST_NAN },	 { "F8_E5M2", 2, 15, AS_IEEE },
	{ "F8_E4M3FNUZ", 3, 8, MINUS_ZERO_NAN }, { "F8_E5M2FNUZ", 2, 16, MINUS_ZERO_NAN },
	{ "F8_E8M0", 0, 127, POWERS_OF_TWO },
};

const struct fp8_format *find_fp8_format(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (!strcmp(name, formats[i].name))
			return &formats[i];
	return NULL;
}

static float value_of(const struct fp8_format *format, int code)
{
	int one = 1 << format->fraction_bits, magnitude = code & 0x7f;
	int exponent = magnitude / one, fraction = magnitude % one;
	float value = ldexpf((float)(exponent ? one + fraction : 2 * fraction),
			     exponent - format->bias - format->fraction_bits);

	if (format->specials == POWERS_OF_TWO)
		return code == 0xff ? NAN : ldexpf(1, code - format->bias);
	if (format->specials == AS_IEEE && exponent == 0x7f / one)
		value = fraction ? NAN : INFINITY;
	if ((format->specials == LARGEST_NAN && magnitude == 0x7f) ||
	    (format->specials == MINUS_ZERO_NAN && code == 0x80))
		value = NAN;
	return code & 0x80 ? -value : value;
}

lt_tensor *widen_fp8(const struct fp8_format *format, const lt_tensor *codes,
		     const lt_placement *place)
{
	lt_scope scope = lt_scope_open();
	uint16_t table[256];
	lt_tensor *numbers;

	for (size_t code = 0; code < ARRAY_SIZE(table); code++) {
		union {
			float value;
			uint32_t bits;
		} number = { value_of(format, (int)code) };

		table[code] = number.bits >> 16;
	}
	numbers = lt_from_data(table, LT_SHAPE(ARRAY_SIZE(table)), LT_BF16,
			       LT_PLACE(.device = lt_device_of(codes)));
	return lt_scope_return(scope,
			       lt_to(lt_take(numbers, 0, lt_cast(codes, LT_I32)), LT_BF16, place));
}
