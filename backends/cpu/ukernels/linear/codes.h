/* SPDX-License-Identifier: MIT */
/* Reading the codes and the scales of packed blocks, whose encoding is a constant. */
#ifndef LT_BACKENDS_CPU_UKERNELS_LINEAR_CODES_H
#define LT_BACKENDS_CPU_UKERNELS_LINEAR_CODES_H

#include "cpu/ukernels/linear/words.h"

#define EACH_BYTE(byte) (0x01010101u * (byte))

/* Loads, for the rows from `row` on, the word that holds byte `at` of each one's block. */
VECTOR_INLINE vu32 word_at(const struct encoding *encoding, const char *block, int row, unsigned at)
{
	return vload(vu32, block + (at - words_start(encoding)) / 4 * WORD_ROW + 4L * row);
}

/* Returns the field's bits of four consecutive elements, one in each byte of a word. */
VECTOR_INLINE vu32 field_of(const struct encoding *encoding, struct bit_field field,
			    const char *block, int row, unsigned element)
{
	unsigned at = field_byte(field, element), mask = (1 << field.width) - 1;
	unsigned byte = (at - words_start(encoding)) % 4;
	vu32 word = word_at(encoding, block, row, at);

	/* In a run of one byte, the four elements' bits are neighbours, and must be spread out. */
	if (field.run == 1 && field.width == 4) {
		word = bytes_as_halves(word, byte);
		return (word | word << 4) & EACH_BYTE(mask);
	}
	word >>= 8 * byte + field_shift(field, element);
	return (field.run == 1 ? (word & 15) * 0x00204081 : word) & EACH_BYTE(mask);
}

VECTOR_INLINE vu32 codes_of(const struct encoding *encoding, const char *block, int row,
			    unsigned element)
{
	vu32 codes = field_of(encoding, encoding->low, block, row, element);

	if (encoding->high.width)
		codes |= field_of(encoding, encoding->high, block, row, element)
			 << encoding->low.width;
	if (encoding->levels)
		codes = look_up_bytes(encoding->levels, codes);
	return encoding->is_signed || encoding->levels ? codes ^ EACH_BYTE(encoding->zero) : codes;
}

VECTOR_INLINE vf32 to_floats(vu32 integers)
{
	return __builtin_convertvector((vi32)integers, vf32);
}

/* Returns a group's six-bit `s` (0) or `t` (1). */
VECTOR_INLINE vf32 six_bits_of(const struct encoding *encoding, const char *block, int row,
			       unsigned group, unsigned which)
{
	unsigned at = encoding->group_scales_at, shift = group % 4 * 8;
	vu32 first = word_at(encoding, block, row, at + 4 * which) >> shift;

	if (group < 4)
		return to_floats(first & 63);
	return to_floats((word_at(encoding, block, row, at + 8) >> (shift + 4 * which) & 15) |
			 (first >> 2 & 48));
}

/* Returns the block's `d` as the scale, and its `m` as the shift. */
VECTOR_INLINE struct group_scales block_scales(const struct encoding *encoding, const char *block,
					       int row)
{
	struct group_scales scales = { 0 };

	if (has_lone_half(encoding)) {
		scales.scale = load_f16(block + encoding->bytes / 4 * WORD_ROW + 2L * row);
	} else if (has_scales_inside(encoding)) {
		scales.scale = half_of(word_at(encoding, block, row, encoding->scale_at), 0);
		scales.shift = half_of(word_at(encoding, block, row, encoding->scale_at), 1);
	}
	return scales;
}

/* Turns the block's scales into those of one of its groups, for codes less `zero`. */
VECTOR_INLINE struct group_scales scales_of_group(const struct encoding *encoding,
						  const char *block, int row, unsigned group,
						  struct group_scales scales, int zero)
{
	if (encoding->scaling == SCALING_GROUPS_SYMMETRIC) {
		vu32 word = word_at(encoding, block, row, encoding->group_scales_at + group);

		scales.scale *= to_floats((vu32)((vi32)(word << (24 - group % 4 * 8)) >> 24));
	} else if (encoding->scaling == SCALING_GROUPS_OFFSET) {
		scales.scale *= six_bits_of(encoding, block, row, group, 0);
		scales.shift *= -six_bits_of(encoding, block, row, group, 1);
	}
	if (encoding->zero)
		scales.shift = scales.scale * (float)(zero - encoding->zero);
	else if (zero)
		scales.shift = vfma(scales.scale, vsplat(vf32, (float)zero), scales.shift);
	return scales;
}

#endif
