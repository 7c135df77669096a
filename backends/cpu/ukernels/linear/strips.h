/* SPDX-License-Identifier: MIT */
/*
 * The micro-kernels for an encoded weight. They take a slice at a time: FIXED_DEPTH_BLOCK steps of
 * the depth for one strip, whose rows are PACKED_ROWS columns of the result. A slice passes through
 * up to three stages, all in the L1 cache:
 *
 *   interleave  puts rows of blocks in the packed order, unless the weight is packed already
 *   unpack      turns any encoding of integers into one byte for each code, and f32 scales
 *   multiply    reads those bytes, or the packed words of a float weight
 *
 * For a few rows, one kernel does the last two. Lanes run along the result's columns, so no sum
 * crosses lanes.
 */
#ifndef LT_BACKENDS_CPU_UKERNELS_LINEAR_STRIPS_H
#define LT_BACKENDS_CPU_UKERNELS_LINEAR_STRIPS_H

#include "command/command.h"
#include "cpu/ukernels/gemm/gemm.h"

enum {
	SLICE_DEPTH = FIXED_DEPTH_BLOCK,
	/*
	 * The last slice's depth is rounded up to a multiple of this, with zeros in the left
	 * operand.
	 */
	SLICE_UNIT = 32,
	/* The fewest steps that may share a scale. */
	MIN_GROUP = 16,
	/* The bytes in one word of each of a strip's rows. */
	WORD_ROW = 4 * PACKED_ROWS,
};
_Static_assert(SLICE_DEPTH % MAX_BLOCK_ELEMENTS == 0, "a slice must hold whole blocks");

/* These are the forms of the words that a multiplying kernel reads. */
enum word_form {
	WORDS_F32,
	WORDS_F16,
	WORDS_BF16,
	WORDS_BF16_PAIRS, /* the same, where the rows are bf16 too and a word is multiplied whole */
	WORDS_I8_QUADS,	  /* four i8, multiplied whole by rows of u8 into sums of i32 */
	WORDS_OFFSET,	  /* four codes q, which stand for q * scale + shift */
	WORDS_ZERO_POINT, /* four codes q, which stand for (q - shift) * scale */
	WORD_FORMS
};

static inline enum word_form form_of_codes(const struct encoding *encoding)
{
	return encoding->scaling == SCALING_AFFINE ? WORDS_ZERO_POINT : WORDS_OFFSET;
}

struct slice {
	const char *words; /* [words][PACKED_ROWS] */
	int depth, group;  /* `group` steps share a scale, and divide the depth */
	/* An integer kernel subtracts this from each code, and the shifts allow for that. */
	int zero;
	_Alignas(CACHE_LINE) float scales[SLICE_DEPTH / MIN_GROUP][PACKED_ROWS];
	float shifts[SLICE_DEPTH / MIN_GROUP][PACKED_ROWS];
	char codes[SLICE_DEPTH * PACKED_ROWS];
};

/* The memory that a later slice needs. The kernels prefetch it bit by bit as they compute. */
struct read_ahead {
	const char *next;
	int64_t bytes;
};

/* An affine weight's parameters for a strip. The strides count elements. */
struct affine_strip {
	const float *scales;
	const uint8_t *zero_points;
	int64_t block, blocks, block_stride;
	int row_stride, rows; /* `row_stride` is 1 or 0 */
};

/* Fills in the slice's codes, and its scales if those are in the packed `blocks`. */
typedef void unpack_kernel(struct slice *slice, const char *blocks, struct read_ahead ahead);

struct unpack_kernels {
	/* Packs `blocks` whole blocks from each of PACKED_ROWS rows. */
	void (*interleave)(const struct encoding *encoding, char *to, const char *from,
			   int64_t row_stride, int blocks, struct read_ahead ahead);
	/*
	 * Packs 16-bit elements from memory in which a strip's `rows` rows are adjacent at each
	 * step. Zeros pad the strip, and the depth to a multiple of SLICE_UNIT.
	 */
	void (*interleave_steps)(char *to, const char *from, int64_t step_stride, int depth,
				 int rows);
	unpack_kernel *unpack[ENCODING_COUNT];
	/* Fills in the scales of the slice that begins at step `first`. */
	void (*unpack_affine)(struct slice *slice, const struct encoding *encoding,
			      const struct affine_strip *affine, int64_t first,
			      enum word_form form);
};
DECLARE_KERNELS(unpack)

/* Rows of the left operand over one slice's depth, and their sums. The strides are in bytes. */
struct strip_rows {
	const char *left;
	int64_t left_stride, count;
	char *sums; /* [count][PACKED_ROWS], of f32 or i32 */
};

/* Stands for result = finish(product + addend), on rows of PACKED_ROWS sums. */
struct float_rows {
	const char *left, *addend;
	char *result;
	int64_t left_stride, addend_stride, result_stride, count;
	const struct finish *finish; /* optional */
	bool stores_bf16; /* The result is bf16. This is only for WORDS_BF16_PAIRS, without a
			     finish. */
};

struct float_strip_kernels {
	/* From this many rows on, decoding codes once into panels repays the stores. */
	int64_t min_panel_rows;
	/*
	 * Multiplies f32 rows by the slice, with the bits of a fixed order.
	 * WORDS_BF16_PAIRS has an order of its own, and needs FEATURE_AVX512_BF16.
	 * WORDS_I8_QUADS is exact, and needs FEATURE_AVX512_VNNI.
	 */
	void (*multiply[WORD_FORMS])(const struct slice *slice, const struct float_rows *rows,
				     struct read_ahead ahead);
	/* Decodes the slice to column `column` and up of f32 panels, for a gemm_kernel. */
	void (*expand[WORD_FORMS])(const struct slice *slice, char *panels, int64_t panel_stride,
				   int panel_columns, int column, struct read_ahead ahead);
};
DECLARE_KERNELS(float_strip)

/* One row of the left operand over one slice's depth, as an integer kernel reads it. */
struct integer_row {
	/* These have each group's scale, and the sum of its numbers. */
	float scales[SLICE_DEPTH / MIN_GROUP], sums[SLICE_DEPTH / MIN_GROUP];
	/* A group's integer sums start from this, which takes the slice's `zero` off every code. */
	uint32_t starts[SLICE_DEPTH / MIN_GROUP];
	char values[]; /* i8 or u8; or i16, where each MIN_GROUP has its even elements first */
};

/* These are the ways in which an integer kernel adds a group's products to the sums. */
enum integer_total {
	TOTAL_EXACT,  /* The sums are i32, and the slice is one group. */
	TOTAL_SCALED, /* The sums are f32. The slice is in WORDS_OFFSET, and its shifts are 0. */
	TOTAL_SHIFTED,
};

/* With rounded rows the middle code is taken off each code, which keeps the sums small. */
static inline int middle_code(const struct encoding *encoding)
{
	return 1 << code_bits(encoding) >> 1;
}

/* That leaves a symmetric encoding with no shifts. */
static inline enum integer_total rounded_total(const struct encoding *encoding)
{
	return has_scales_inside(encoding) && encoding->zero ? TOTAL_SCALED : TOTAL_SHIFTED;
}

/* These are the ways to add four products of a code and a byte to each 32-bit lane. */
enum dot {
	/*
	 * Widens the codes to 16 bits, and takes the rows as i16. Every instruction set has this.
	 */
	DOT_WIDE,
	/* x86's PMADDUBSW, with two 16-bit sums in a lane. It is twice as fast, for short codes. */
	DOT_NARROW,
	/* x86's VPDPBUSD, or Arm's SDOT. */
	DOT_DIRECT,
	/* The same for rows of u8: VPDPBUSD with its operands swapped, or UDOT. */
	DOT_DIRECT_U8,
	/* The rows are floats, and the codes are decoded. */
	DOT_NONE,
	DOT_KINDS
};

static inline int value_bytes_of(enum dot dot)
{
	return dot == DOT_WIDE ? 2 : 1;
}

static inline int64_t integer_row_bytes(enum dot dot)
{
	return (int64_t)sizeof(struct integer_row) + (int64_t)SLICE_DEPTH * value_bytes_of(dot);
}

/* A micro-kernel that multiplies rows of bytes by codes. */
struct integer_kernel {
	unsigned features; /* the features that it needs */
	/* It is exact for codes of this many bits, less their middle, in groups of this length. */
	int code_bits, longest_group;
	enum dot dot;
	void (*multiply)(const struct slice *slice, struct strip_rows rows,
			 enum integer_total total, struct read_ahead ahead);
	int own_zero;		 /* what its instruction takes off each code by itself */
	bool takes_signed_codes; /* The slice's words must hold q - 128, and not q. */
};

/* How rows are prepared: for which kernel, and for slices with which `group` and `zero`. */
struct integer_form {
	const struct integer_kernel *kernel;
	int group, zero;
	bool is_unsigned; /* The values are u8, which only an exact product has. */
};

struct integer_strip_kernels {
	/* The faster kernels come first. The last needs no feature, and takes any codes. */
	const struct integer_kernel *kernels;
	/* Rounds `depth` floats as LT_ROUND_TO_I8 says. The depth is a multiple of SLICE_UNIT. */
	void (*round)(struct integer_row *row, const float *from, int depth,
		      struct integer_form form);
	/* Takes `depth` bytes as one group. */
	void (*take)(struct integer_row *row, const void *from, int depth,
		     struct integer_form form);
};
DECLARE_KERNELS(integer_strip)

/*
 * Unpacks and multiplies in one pass, and gives the same bits. The slice's words are packed blocks,
 * and its groups have the encoding's length. It has its scales only if the encoding is affine.
 */
typedef void few_rows_kernel(const struct slice *slice, struct strip_rows rows,
			     struct read_ahead ahead);

struct few_rows_kernels {
	/* Returns NULL where two passes are as fast. There is at least one row. */
	few_rows_kernel *(*choose)(enum encoding_id encoding, enum dot dot, int64_t rows);
};
DECLARE_KERNELS(few_rows)

#endif
