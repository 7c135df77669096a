/* SPDX-License-Identifier: MIT */
/*
 * The table of encodings. An encoding stores each element of a row as a short integer, its code,
 * and gives groups of elements a scale. A row of the table says where those lie in a block of
 * bytes. The encoder, the decoder and the CPU's micro-kernels all work from that description.
 */
#ifndef LT_CORE_ENCODING_H
#define LT_CORE_ENCODING_H

#include "core/dtype.h"
#include "core/util.h"

/*
 * How a code q becomes a number. `d` and `m` are f16 numbers that follow each other in the block.
 */
enum scaling {
	/* The block holds plain elements of the dtype. Such an encoding serves to pack them. */
	SCALING_NONE,
	/* (q - zero_point) * scale, where those two are tensors of their own. */
	SCALING_AFFINE,
	/* (q - zero) * d */
	SCALING_SYMMETRIC,
	/* q * d + m */
	SCALING_OFFSET,
	/* (q - zero) * (d * s), with an i8 s for each 16 elements. */
	SCALING_GROUPS_SYMMETRIC,
	/*
	 * q * (d * s) - m * t, with six bits of s and of t for each 32 elements, in 12 bytes. Bytes
	 * 0 to 3 have the first four s in their low bits, and bytes 4 to 7 the first four t. The
	 * two top bits of each of those bytes are the top bits of the s or t that comes four groups
	 * later. Bytes 8 to 11 have the other four bits of these: s in the low half, and t above.
	 */
	SCALING_GROUPS_OFFSET,
};

/*
 * `width` bits of every code in a block, starting at byte `at`. The bytes come in runs of `run`.
 * The lowest bits of a run's bytes belong to `run` consecutive elements, the next bits to the next
 * elements, and so on.
 */
struct bit_field {
	int at, width, run;
};

struct encoding {
	const char *name;
	lt_dtype dtype;	     /* the dtype of the tensor that holds the blocks */
	int elements, bytes; /* the size of a block */
	enum scaling scaling;
	struct bit_field low, high; /* `high` has the bits above those of `low`, or a width of 0 */
	/*
	 * The code is in two's complement. Flipping its top bit gives q, which is never negative.
	 */
	bool is_signed;
	/* If this is set, q is 128 plus the level that the code selects. */
	const int8_t *levels;
	int zero;		       /* the q that stands for 0 */
	int scale_at, group_scales_at; /* the offsets of `d`, and of the groups' `s` and `t` */
};

static const int8_t iq4_levels[16] = { -127, -104, -83, -65, -49, -35, -22, -10,
				       1,    13,   25,	38,  53,  69,  89,  113 };

/* clang-format off */
#define FOR_EACH_ENCODING(X) \
	X(f32,       LT_F32,   32, 128, SCALING_NONE) \
	X(f16,       LT_F16,   32,  64, SCALING_NONE) \
	X(bf16,      LT_BF16,  32,  64, SCALING_NONE) \
	X(i8,        LT_I8,    32,  32, SCALING_NONE,   { 0, 8, 32 }, .is_signed = true, .zero = 128) \
	X(u8,        LT_U8,    32,  32, SCALING_NONE,   { 0, 8, 32 }) \
	X(affine_i8, LT_I8,    32,  32, SCALING_AFFINE, { 0, 8, 32 }, .is_signed = true, .zero = 128) \
	X(affine_u8, LT_U8,    32,  32, SCALING_AFFINE, { 0, 8, 32 }) \
	X(affine_i4, LT_U8,    32,  16, SCALING_AFFINE, { 0, 4, 1 }, .is_signed = true, .zero = 8) \
	X(affine_u4, LT_U8,    32,  16, SCALING_AFFINE, { 0, 4, 1 }) \
	X(Q8_0,      LT_U8,    32,  34, SCALING_SYMMETRIC, { 2, 8, 32 }, .is_signed = true, .zero = 128) \
	X(Q4_0,      LT_U8,    32,  18, SCALING_SYMMETRIC, { 2, 4, 16 }, .zero = 8) \
	X(Q5_0,      LT_U8,    32,  22, SCALING_SYMMETRIC, { 6, 4, 16 }, { 2, 1, 1 }, .zero = 16) \
	X(IQ4_NL,    LT_U8,    32,  18, SCALING_SYMMETRIC, { 2, 4, 16 }, .levels = iq4_levels, .zero = 128) \
	X(Q4_1,      LT_U8,    32,  20, SCALING_OFFSET, { 4, 4, 16 }) \
	X(Q5_1,      LT_U8,    32,  24, SCALING_OFFSET, { 8, 4, 16 }, { 4, 1, 1 }) \
	X(Q4_K,      LT_U8,   256, 144, SCALING_GROUPS_OFFSET, { 16, 4, 32 }, .group_scales_at = 4) \
	X(Q5_K,      LT_U8,   256, 176, SCALING_GROUPS_OFFSET, { 48, 4, 32 }, { 16, 1, 32 }, .group_scales_at = 4) \
	X(Q6_K,      LT_U8,   256, 210, SCALING_GROUPS_SYMMETRIC, { 0, 4, 64 }, { 128, 2, 32 }, \
	  .zero = 32, .scale_at = 208, .group_scales_at = 192)
/* clang-format on */

#define ENCODING_ENUMERATOR(name, ...) ENCODING_##name,
enum encoding_id { FOR_EACH_ENCODING(ENCODING_ENUMERATOR) ENCODING_COUNT };

/* The table is in this header so that a micro-kernel can be compiled for one constant row. */
#define ENCODING_ROW(name, ...) { #name, __VA_ARGS__ },
static const struct encoding encodings[ENCODING_COUNT] = { FOR_EACH_ENCODING(ENCODING_ROW) };

#define MAX_BLOCK_ELEMENTS 256

/* Returns the encoding that holds plain elements of `dtype`, or ENCODING_COUNT if none does. */
static inline enum encoding_id plain_encoding(lt_dtype dtype)
{
	enum encoding_id id = 0;

	while (id < ENCODING_COUNT &&
	       (encodings[id].scaling != SCALING_NONE || encodings[id].dtype != dtype))
		id++;
	return id;
}

/* Returns true if the blocks hold their own scales. A row must then consist of whole blocks. */
static inline bool has_scales_inside(const struct encoding *encoding)
{
	return encoding->scaling > SCALING_AFFINE;
}

/* Returns the bits that q needs, or 0 for an encoding of floats. */
static inline int code_bits(const struct encoding *encoding)
{
	return encoding->levels ? 8 : encoding->low.width + encoding->high.width;
}

/* Returns how many consecutive elements share a scale, for an encoding with its scales inside. */
static inline int group_length(const struct encoding *encoding)
{
	return encoding->scaling == SCALING_GROUPS_SYMMETRIC ? 16 : 32;
}

static inline int64_t encoded_row_bytes(const struct encoding *encoding, int64_t length)
{
	return length / encoding->elements * encoding->bytes +
	       ceil_div(length % encoding->elements * encoding->bytes, encoding->elements);
}

/* These find an element's bits: the byte of the block, and the position in that byte. */
static inline unsigned field_byte(struct bit_field field, unsigned element)
{
	return field.at + element / (field.run * 8 / field.width) * field.run + element % field.run;
}

static inline unsigned field_shift(struct bit_field field, unsigned element)
{
	return element / field.run % (8 / field.width) * field.width;
}

/*
 * A packed matrix is cut into strips of PACKED_ROWS rows, and padded with zeros to whole strips and
 * whole blocks. A strip holds its blocks in order, each for all the rows at once: the first 32-bit
 * word of every row's block, then the second word of each, and so on. So one vector holds the same
 * word of neighbouring rows. If a block has an odd number of 16-bit halves, `d` is left out of the
 * words, and comes after them.
 */
#define PACKED_ROWS 32

static inline bool has_lone_half(const struct encoding *encoding)
{
	return encoding->bytes % 4;
}

/* Returns the offset of a block's first word. */
static inline int words_start(const struct encoding *encoding)
{
	return has_lone_half(encoding) && !encoding->scale_at ? 2 : 0;
}

static inline int64_t strip_bytes(const struct encoding *encoding, int64_t length)
{
	return ceil_div(length, encoding->elements) * encoding->bytes * PACKED_ROWS;
}

#endif
