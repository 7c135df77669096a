/* SPDX-License-Identifier: MIT */
/*
 * Interleaving and unpacking a slice. One loop is compiled for each row of the table of encodings.
 */
#include "cpu/ukernels/linear/codes.h"
#include "cpu/ukernels/quads.h"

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

				transpose_words(target + word * WORD_ROW + 4 * row, WORD_ROW,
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

VECTOR_INLINE void interleave_pair(uint32_t *restrict to, const uint16_t *restrict low,
				   const uint16_t *restrict high, int rows)
{
	for (int i = 0; i < rows; i++)
		to[i] = low[i] | (uint32_t)high[i] << 16;
}

static void interleave_steps(char *to, const char *from, int64_t step_stride, int depth, int rows)
{
	static const uint16_t zeros[PACKED_ROWS];

	if (rows < PACKED_ROWS || depth % SLICE_UNIT)
		memset(to, 0, round_up(depth, SLICE_UNIT) / 2 * WORD_ROW);
	for (int p = 0; p < depth; p += 2, from += 2 * step_stride, to += WORD_ROW) {
		const void *high = p + 1 < depth ? (const void *)(from + step_stride) : zeros;

		if (rows == PACKED_ROWS)
			interleave_pair((uint32_t *)to, (const uint16_t *)from, high, PACKED_ROWS);
		else
			interleave_pair((uint32_t *)to, (const uint16_t *)from, high, rows);
	}
}

VECTOR_INLINE void store_scales(struct slice *slice, int group, int row, struct group_scales scales)
{
	vstore(&slice->scales[group][row], scales.scale);
	vstore(&slice->shifts[group][row], scales.shift);
}

/* Unpacks SLICE_UNIT elements from `unit` on, of the block that begins at step `first`. */
VECTOR_INLINE void unpack_unit(const struct encoding *encoding, struct slice *slice,
			       const char *block, int row, int first, int unit,
			       struct group_scales scales)
{
	const int zero = slice->zero, length = group_length(encoding);
	char *to = slice->codes + (int64_t)(first + unit) * PACKED_ROWS + 4L * row;
	vu32 codes[SLICE_UNIT / 4];

	/* All the loads come first, so that those of one word can be shared. */
	UNROLLED
	for (int i = 0; i < SLICE_UNIT / 4; i++)
		codes[i] = codes_of(encoding, block, row, unit + 4 * i);
	UNROLLED
	for (int i = 0; i < SLICE_UNIT / 4; i++)
		vstore(to + (int64_t)i * WORD_ROW, codes[i]);
	if (!has_scales_inside(encoding))
		return;
	UNROLLED
	for (int p = unit; p < unit + SLICE_UNIT; p += length)
		store_scales(slice, (first + p) / length, row,
			     scales_of_group(encoding, block, row, p / length, scales, zero));
}

/* A block is read in the order of its memory, which the hardware prefetcher needs. */
VECTOR_INLINE void unpack(const struct encoding *encoding, struct slice *slice, const char *block,
			  struct read_ahead ahead)
{
	const int depth = slice->depth;
	struct prefetcher prefetcher = prefetcher_for(ahead, depth / SLICE_UNIT);

	slice->words = slice->codes;
	for (int first = 0; first < depth; first += encoding->elements) {
		struct group_scales scales[STRIP_VECTORS];

		for (int v = 0; v < STRIP_VECTORS; v++)
			scales[v] = block_scales(encoding, block, v * WIDTH);
		UNROLLED
		for (int unit = 0; unit < encoding->elements; unit += SLICE_UNIT) {
			prefetch_turn(&prefetcher);
			NOT_UNROLLED
			for (int v = 0; v < STRIP_VECTORS; v++)
				unpack_unit(encoding, slice, block, v * WIDTH, first, unit,
					    scales[v]);
		}
		block += (int64_t)encoding->bytes * PACKED_ROWS;
	}
}

/* The words of a float weight need no unpacking, so its function is empty. */
#define DEFINE_UNPACK(name, ...)                                                   \
	static void unpack_##name(struct slice *slice, const char *blocks,         \
				  struct read_ahead ahead)                         \
	{                                                                          \
		if (code_bits(&encodings[ENCODING_##name]))                        \
			unpack(&encodings[ENCODING_##name], slice, blocks, ahead); \
	}
FOR_EACH_ENCODING(DEFINE_UNPACK)

/*
 * Returns a parameter for each of a strip's rows. If it must be copied, the copy is in `room`. It
 * prefetches those that lie `lead` elements further on.
 */
VECTOR_INLINE const void *parameters_of(const void *from, const struct affine_strip *affine,
					int64_t size, int64_t lead, void *room)
{
	if (affine->row_stride && affine->rows == PACKED_ROWS) {
		for (int64_t at = 0; at < PACKED_ROWS * size; at += CACHE_LINE)
			__builtin_prefetch((const char *)from + lead * size + at);
		return from;
	}
	memset(room, 0, PACKED_ROWS * size);
	for (int i = 0; i < affine->rows; i++)
		memcpy((char *)room + i * size, (const char *)from + i * size * affine->row_stride,
		       size);
	return room;
}

/* Gives groups `group` to `end` - 1 of the slice the parameters of one block. */
VECTOR_INLINE void unpack_parameters(struct slice *slice, const struct encoding *encoding,
				     const struct affine_strip *affine, int64_t block,
				     enum word_form form, int group, int end)
{
	enum { BLOCKS_AHEAD = 8 };
	const int flip = encoding->is_signed ? 0x80 : 0, bias = encoding->zero - flip - slice->zero;
	const int64_t at = block * affine->block_stride;
	/* The prefetch runs along the blocks, and then goes on to the next strip's first. */
	const int64_t later = block + min64(BLOCKS_AHEAD, affine->blocks);
	const int64_t lead =
		(later < affine->blocks ?
			 later * affine->block_stride :
			 (later - affine->blocks) * affine->block_stride + PACKED_ROWS) -
		at;
	float room[2][PACKED_ROWS];
	const float *scales =
		parameters_of(affine->scales + at, affine, sizeof(float), lead, room[0]);
	const uint8_t *zero_points =
		parameters_of(affine->zero_points + at, affine, 1, lead, room[1]);

	for (int row = 0; row < PACKED_ROWS; row += WIDTH) {
		vi32 zero_point = widen_bytes(zero_points + row);
		struct group_scales own = { vload(vf32, scales + row),
					    to_floats((vu32)((zero_point ^ flip) + bias)) };

		if (form == WORDS_OFFSET)
			own.shift *= -own.scale;
		for (int i = group; i < end; i++)
			store_scales(slice, i, row, own);
	}
}

static void unpack_affine(struct slice *slice, const struct encoding *encoding,
			  const struct affine_strip *affine, int64_t first, enum word_form form)
{
	const int groups = slice->depth / slice->group;

	for (int64_t block = first / affine->block, group = 0, end; group < groups;
	     block++, group = end) {
		/* The padding after the last block takes that block's parameters. */
		end = block + 1 < affine->blocks ?
			      min64(((block + 1) * affine->block - first) / slice->group, groups) :
			      groups;
		unpack_parameters(slice, encoding, affine, block, form, (int)group, (int)end);
	}
}

#define LIST_UNPACK(name, ...) unpack_##name,
const struct unpack_kernels KERNELS(unpack) = {
	interleave, interleave_steps, { FOR_EACH_ENCODING(LIST_UNPACK) }, unpack_affine
};
