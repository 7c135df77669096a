/* SPDX-License-Identifier: MIT */
/* Multiplying f32 rows by a slice, whose words become in registers exactly the decoded floats. */
#include "cpu/ukernels/linear/words.h"

VECTOR_INLINE int steps_per_word(enum word_form form)
{
	return form == WORDS_F32 ? 1 : form < WORDS_OFFSET ? 2 : 4;
}

/* The instruction is written out, since this file is compiled for the set without its features. */
VECTOR_INLINE vf32 add_products(enum word_form form, vf32 left, vf32 right, vf32 sums)
{
#ifdef VECTOR_AVX512
	if (form == WORDS_BF16_PAIRS) {
		__asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
		return sums;
	}
#endif
	return vfma(left, right, sums);
}

/* Decodes one of the steps in a word, for the strip's rows from `row` on. */
VECTOR_INLINE vf32 decode(enum word_form form, vu32 word, int step, const struct slice *slice,
			  int group, int row)
{
	if (form == WORDS_F32 || form == WORDS_BF16_PAIRS)
		return (vf32)word;
	if (form == WORDS_F16)
		return half_of(word, step);
	if (form == WORDS_BF16)
		return (vf32)(step ? word & 0xffff0000 : word << 16);
	return decode_code(form, word, step, scales_at(slice, group, row));
}

/* Multiplies `rows` rows by `vectors` vectors of the strip's rows, from row `first` on. */
VECTOR_INLINE void tile(enum word_form form, const struct slice *slice, struct strip_rows left,
			int first, struct prefetcher *prefetcher, int rows, int vectors)
{
	const int steps = steps_per_word(form), products = form == WORDS_BF16_PAIRS ? 1 : steps;
	const char *words = slice->words + 4L * first, *at = left.left;
	vf32 sums[TILE_ROWS][TILE_SUMS] = { 0 };

	for (int p = 0, group = 0; p < slice->depth; group++) {
		prefetch_turn(prefetcher);
		NOT_UNROLLED
		for (int end = p + slice->group; p < end; p += steps, words += WORD_ROW) {
			UNROLLED
			for (int step = 0; step < products; step++, at += 4) {
				UNROLLED
				for (int v = 0; v < vectors; v++) {
					vf32 right =
						decode(form, vload(vu32, words + v * VECTOR_BYTES),
						       step, slice, group, first + v * WIDTH);

					UNROLLED
					for (int i = 0; i < rows; i++)
						sums[i][v] = add_products(
							form,
							(vf32)vrepeat(at + i * left.left_stride, 4),
							right, sums[i][v]);
				}
			}
		}
	}
	UNROLLED
	for (int i = 0; i < rows; i++) {
		UNROLLED
		for (int v = 0; v < vectors; v++) {
			char *total = left.sums + i * WORD_ROW + 4L * first + v * VECTOR_BYTES;

			vstore(total, sums[i][v] + vload(vf32, total));
		}
	}
}

VECTOR_INLINE void multiply(enum word_form form, const struct slice *slice, struct strip_rows rows,
			    struct read_ahead ahead)
{
	struct prefetcher prefetcher = prefetcher_for(ahead, multiply_turns(slice, rows.count));

	FOR_EACH_TILE(rows, height, first,
		      tile(form, slice, rows, first, &prefetcher, height, tile_vectors(height)));
}

VECTOR_INLINE void expand(enum word_form form, const struct slice *slice, char *panels,
			  int64_t panel_stride, int panel_columns, int column,
			  struct read_ahead ahead)
{
	const int steps = steps_per_word(form);
	const int64_t panel_row = panel_columns * (int64_t)sizeof(float);
	struct prefetcher prefetcher =
		prefetcher_for(ahead, (int64_t)STRIP_VECTORS * slice->depth / slice->group);

	for (int row = 0; row < PACKED_ROWS; row += WIDTH, column += WIDTH) {
		char *to = panels + column / panel_columns * panel_stride +
			   column % panel_columns * sizeof(float);
		const char *words = slice->words + 4L * row;

		for (int p = 0, group = 0; p < slice->depth; group++) {
			prefetch_turn(&prefetcher);
			for (int end = p + slice->group; p < end; p += steps, words += WORD_ROW) {
				vf32 floats[4];

				UNROLLED
				for (int step = 0; step < steps; step++)
					floats[step] = decode(form, vload(vu32, words), step, slice,
							      group, row);
				UNROLLED
				for (int step = 0; step < steps; step++, to += panel_row)
					vstore(to, floats[step]);
			}
		}
	}
}

#define FOR_EACH_FORM(X) X(F32) X(F16) X(BF16) X(OFFSET) X(ZERO_POINT)
#define DEFINE(form)                                                                             \
	static void multiply_##form(const struct slice *slice, struct strip_rows rows,           \
				    struct read_ahead ahead)                                     \
	{                                                                                        \
		multiply(WORDS_##form, slice, rows, ahead);                                      \
	}                                                                                        \
	static void expand_##form(const struct slice *slice, char *panels, int64_t panel_stride, \
				  int panel_columns, int column, struct read_ahead ahead)        \
	{                                                                                        \
		expand(WORDS_##form, slice, panels, panel_stride, panel_columns, column, ahead); \
	}
FOR_EACH_FORM(DEFINE)

#define LIST(form) .multiply[WORDS_##form] = multiply_##form, .expand[WORDS_##form] = expand_##form,

#ifdef VECTOR_AVX512
static void multiply_pairs(const struct slice *slice, struct strip_rows rows,
			   struct read_ahead ahead)
{
	multiply(WORDS_BF16_PAIRS, slice, rows, ahead);
}
#endif

const struct float_strip_kernels KERNELS(float_strip) = {
	/* Tall tiles share each decoded word among so many rows that panels never pay. */
	.min_panel_rows = TILE_ROWS > 4 ? INT64_MAX : 2 * TILE_ROWS + 1,
#ifdef VECTOR_AVX512
	.multiply[WORDS_BF16_PAIRS] = multiply_pairs,
#endif
	FOR_EACH_FORM(LIST)
};
