/* SPDX-License-Identifier: MIT */
/*
 * Interleaving and unpacking a slice. One loop is compiled for each row of the table of encodings.
 */
#include "cpu/ukernels/linear/words.h"

#define EACH_BYTE(byte) (0x01010101u * (byte))

/* Loads 16 bytes from every fourth row, each into its own 128 bits of the vector. */
VECTOR_INLINE vu32 load_quads(const char *from, int64_t row_stride)
{
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
#define TWO_QUADS(row)                                                            \
	_mm256_loadu2_m128i((const __m128i_u *)(from + ((row) + 4) * row_stride), \
			    (const __m128i_u *)(from + (row)*row_stride))
#endif
#if defined(VECTOR_AVX512)
	return (vu32)_mm512_inserti64x4(_mm512_castsi256_si512(TWO_QUADS(0)), TWO_QUADS(8), 1);
#elif defined(VECTOR_AVX2)
	return (vu32)TWO_QUADS(0);
#else
	vu32 quads;

	for (int i = 0; i < WIDTH; i += 4)
		memcpy((uint32_t *)&quads + i, from + i * row_stride, 16);
	return quads;
#endif
}

/* Interleaves words `at` and `at` + 1 of each 128 bits of two vectors. */
#define QUAD(first, at) \
	(first) + (at), (first) + (at) + WIDTH, (first) + (at) + 1, (first) + (at) + 1 + WIDTH
#if VECTOR_BYTES == 64
#define ZIP(a, b, at) \
	__builtin_shufflevector(a, b, QUAD(0, at), QUAD(4, at), QUAD(8, at), QUAD(12, at))
#elif VECTOR_BYTES == 32
#define ZIP(a, b, at) __builtin_shufflevector(a, b, QUAD(0, at), QUAD(4, at))
#else
#define ZIP(a, b, at) __builtin_shufflevector(a, b, QUAD(0, at))
#endif

/* Transposes four words of WIDTH rows. */
VECTOR_INLINE void transpose_words(char *to, const char *from, int64_t row_stride)
{
	vu32 a = load_quads(from, row_stride), b = load_quads(from + row_stride, row_stride);
	vu32 c = load_quads(from + 2 * row_stride, row_stride);
	vu32 d = load_quads(from + 3 * row_stride, row_stride);
	vu32 ac_low = ZIP(a, c, 0), ac_high = ZIP(a, c, 2);
	vu32 bd_low = ZIP(b, d, 0), bd_high = ZIP(b, d, 2);

	vstore(to, ZIP(ac_low, bd_low, 0));
	vstore(to + WORD_ROW, ZIP(ac_low, bd_low, 2));
	vstore(to + 2 * WORD_ROW, ZIP(ac_high, bd_high, 0));
	vstore(to + 3 * WORD_ROW, ZIP(ac_high, bd_high, 2));
}

static void interleave(const struct encoding *encoding, char *to, const char *from,
		       int64_t row_stride, int blocks, struct read_ahead ahead)
{
	const bool has_half = has_lone_half(encoding);
	const int64_t bytes = encoding->bytes, words = bytes / 4;
	const int start = words_start(encoding), half_at = encoding->scale_at;
	struct prefetcher prefetcher = prefetcher_for(ahead, (int64_t)STRIP_VECTORS * blocks);

	for (int64_t row = 0; row < PACKED_ROWS; row += WIDTH) {
		for (int64_t i = 0; i < blocks; i++) {
			const char *source = from + row * row_stride + i * bytes;
			char *target = to + i * bytes * PACKED_ROWS;

			prefetch_turn(&prefetcher);
			/* The last four words may overlap the four before them. */
			for (int64_t next = 0; next < words; next += 4) {
				int64_t word = min64(next, words - 4);

				transpose_words(target + word * WORD_ROW + 4 * row,
						source + start + 4 * word, row_stride);
			}
			if (!has_half)
				continue;
			target += words * WORD_ROW + 2 * row;
			UNROLLED
			for (int64_t j = 0; j < WIDTH; j++)
				memcpy(target + 2 * j, source + j * row_stride + half_at, 2);
		}
	}
}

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

/*
 * Unpacks the scales of SLICE_UNIT elements: from `element` of the block, and `first` of the slice.
 */
VECTOR_INLINE void unpack_scales(const struct encoding *encoding, struct slice *slice,
				 const char *block, int row, unsigned element, unsigned first,
				 vf32 d, vf32 m, int zero)
{
	UNROLLED
	for (int i = 0; i < SLICE_UNIT; i += group_length(encoding)) {
		unsigned group = (element + i) / group_length(encoding);
		vf32 scale = d, shift = m;

		if (encoding->scaling == SCALING_GROUPS_SYMMETRIC) {
			vu32 word =
				word_at(encoding, block, row, encoding->group_scales_at + group);

			scale *= to_floats((vu32)((vi32)(word << (24 - group % 4 * 8)) >> 24));
		} else if (encoding->scaling == SCALING_GROUPS_OFFSET) {
			scale *= six_bits_of(encoding, block, row, group, 0);
			shift *= -six_bits_of(encoding, block, row, group, 1);
		}
		if (encoding->zero)
			shift = scale * (float)(zero - encoding->zero);
		else if (zero)
			shift = vfma(scale, vsplat(vf32, (float)zero), shift);
		group = (first + i) / group_length(encoding);
		vstore(&slice->scales[group][row], scale);
		vstore(&slice->shifts[group][row], shift);
	}
}

VECTOR_INLINE void unpack_block(const struct encoding *encoding, struct slice *slice,
				const char *block, int row, int first)
{
	const int zero = slice->zero;
	vf32 d = { 0 }, m = { 0 };

	if (has_lone_half(encoding)) {
		d = load_f16(block + encoding->bytes / 4 * WORD_ROW + 2L * row);
	} else if (has_scales_inside(encoding)) {
		d = half_of(word_at(encoding, block, row, encoding->scale_at), 0);
		m = half_of(word_at(encoding, block, row, encoding->scale_at), 1);
	}
	UNROLLED
	for (int unit = 0; unit < encoding->elements; unit += SLICE_UNIT) {
		char *to = slice->codes + (int64_t)(first + unit) * PACKED_ROWS + 4L * row;
		vu32 codes[SLICE_UNIT / 4];

		/* All the loads come first, so that those of one word can be shared. */
		UNROLLED
		for (int i = 0; i < SLICE_UNIT / 4; i++)
			codes[i] = codes_of(encoding, block, row, unit + 4 * i);
		UNROLLED
		for (int i = 0; i < SLICE_UNIT / 4; i++)
			vstore(to + (int64_t)i * WORD_ROW, codes[i]);
		if (has_scales_inside(encoding))
			unpack_scales(encoding, slice, block, row, unit, first + unit, d, m, zero);
	}
}

VECTOR_INLINE void unpack(const struct encoding *encoding, struct slice *slice, const char *block,
			  struct read_ahead ahead)
{
	const int depth = slice->depth;
	struct prefetcher prefetcher =
		prefetcher_for(ahead, (int64_t)depth / encoding->elements * STRIP_VECTORS);

	slice->words = slice->codes;
	for (int first = 0; first < depth; first += encoding->elements) {
		NOT_UNROLLED
		for (int row = 0; row < PACKED_ROWS; row += WIDTH) {
			prefetch_turn(&prefetcher);
			unpack_block(encoding, slice, block, row, first);
		}
		block += (int64_t)encoding->bytes * PACKED_ROWS;
	}
}

/* The words of a float weight need no unpacking. */
#define DEFINE_UNPACK(name, ...)                                                   \
	static void unpack_##name(struct slice *slice, const char *blocks,         \
				  struct read_ahead ahead)                         \
	{                                                                          \
		if (code_bits(&encodings[ENCODING_##name]))                        \
			unpack(&encodings[ENCODING_##name], slice, blocks, ahead); \
		else                                                               \
			slice->words = blocks;                                     \
	}
FOR_EACH_ENCODING(DEFINE_UNPACK)

/* Copies a parameter for each of a strip's rows, with zeros for the rows that it lacks. */
VECTOR_INLINE void copy_parameters(void *to, const void *from, const struct affine_strip *affine,
				   size_t size)
{
	if (affine->row_stride && affine->rows == PACKED_ROWS) {
		/* The next strip's follow, but each block's are a stream of their own. */
		for (size_t at = 0; at < PACKED_ROWS * size; at += CACHE_LINE)
			__builtin_prefetch((const char *)from + PACKED_ROWS * size + at, 0, 2);
		memcpy(to, from, PACKED_ROWS * size);
		return;
	}
	memset(to, 0, PACKED_ROWS * size);
	for (int i = 0; i < affine->rows; i++)
		memcpy((char *)to + i * size, (const char *)from + i * size * affine->row_stride,
		       size);
}

static void unpack_affine(struct slice *slice, const struct encoding *encoding,
			  const struct affine_strip *affine, int64_t first, enum word_form form)
{
	int64_t block = first / affine->block, end = (block + 1) * affine->block;
	uint8_t flip = encoding->is_signed ? 0x80 : 0;
	int bias = encoding->zero - flip - slice->zero;

	for (int group = 0; group * slice->group < slice->depth; group++, first += slice->group) {
		float *restrict scales = slice->scales[group];
		float *restrict shifts = slice->shifts[group];
		uint8_t zero_points[PACKED_ROWS];

		/* The padding after the last block takes that block's parameters. */
		if (first >= end && block + 1 < affine->blocks) {
			block++;
			end += affine->block;
		} else if (group) {
			memcpy(scales, slice->scales[group - 1], sizeof(slice->scales[0]));
			memcpy(shifts, slice->shifts[group - 1], sizeof(slice->shifts[0]));
			continue;
		}
		copy_parameters(scales, affine->scales + block * affine->block_stride, affine,
				sizeof(*scales));
		copy_parameters(zero_points, affine->zero_points + block * affine->block_stride,
				affine, 1);
		for (int i = 0; i < PACKED_ROWS; i++)
			shifts[i] = (float)((zero_points[i] ^ flip) + bias);
		for (int i = 0; form == WORDS_OFFSET && i < PACKED_ROWS; i++)
			shifts[i] *= -scales[i];
	}
}

#define LIST_UNPACK(name, ...) unpack_##name,
const struct unpack_kernels KERNELS(unpack) = { interleave,
						{ FOR_EACH_ENCODING(LIST_UNPACK) },
						unpack_affine };
