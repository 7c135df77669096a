/* SPDX-License-Identifier: MIT */
/* The encodings, as the tests know them from the documentation. */
#ifndef LT_TESTS_ENCODINGS_H
#define LT_TESTS_ENCODINGS_H

#include "compare.h"

static const struct known_encoding {
	const char *name;
	int bits, elements, bytes; /* An affine encoding has no blocks of its own. */
} known_encodings[] = {
	{ "affine_i8", 8 },	 { "affine_u8", 8 },	  { "affine_i4", 4 },
	{ "affine_u4", 4 },	 { "Q8_0", 8, 32, 34 },	  { "Q4_0", 4, 32, 18 },
	{ "Q4_1", 4, 32, 20 },	 { "Q5_0", 5, 32, 22 },	  { "Q5_1", 5, 32, 24 },
	{ "IQ4_NL", 4, 32, 18 }, { "Q4_K", 4, 256, 144 }, { "Q5_K", 5, 256, 176 },
	{ "Q6_K", 6, 256, 210 },
};

#define FOR_EACH_ENCODING(encoding)                                   \
	for (const struct known_encoding *encoding = known_encodings; \
	     (encoding) < known_encodings + ARRAY_SIZE(known_encodings); (encoding)++)

/* Draws the length of a row, which for GGUF's encodings must be whole blocks. */
static inline int64_t random_row_length(const struct known_encoding *encoding, int64_t most)
{
	int64_t unit = encoding->elements ?: 1;

	return random_int(1, most / unit) * unit;
}

/* An affine encoding gets its scales by tensor, by either axis, or by blocks of various lengths. */
static inline lt_tensor *encoded_at_random(const lt_tensor *x,
					   const struct known_encoding *encoding)
{
	static const lt_encoding_options forms[] = {
		{ .axis = 0 },	  { .by_tensor = true }, { .axis = 1 },	  { .block = 7 },
		{ .block = 16 },  { .block = 32 },	 { .block = 48 }, { .block = 128 },
		{ .block = 320 }, { .block = 1 << 30 },
	};
	lt_encoding_options options =
		forms[encoding->elements ? 0 : random_int(0, ARRAY_SIZE(forms) - 1)];

	options.size = sizeof(options);
	return lt_encode(x, encoding->name, &options);
}

static inline lt_tensor *frozen(lt_tensor *x)
{
	assert_ok(lt_freeze(x));
	return x;
}

#endif
