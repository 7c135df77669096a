/* SPDX-License-Identifier: MIT */
/*
 * Multiplying f32 rows by a slice, whose words become in registers exactly the decoded floats.
 * Where one instruction multiplies whole words of bf16 or of bytes, the same tiles serve for those.
 */
#include "cpu/ukernels/finish_vector.h"
#include "cpu/ukernels/linear/words.h"
#include "cpu/ukernels/optimizer.h"

VECTOR_INLINE int steps_per_word(enum word_form form)
{
	return form == WORDS_F32 ? 1 : form < WORDS_I8_QUADS ? 2 : 4;
}

VECTOR_INLINE bool is_multiplied_whole(enum word_form form)
{
	return form == WORDS_F32 || form == WORDS_BF16_PAIRS || form == WORDS_I8_QUADS;
}

/*
 * The instructions are written out, since this file is compiled for the set without its features.
 */
VECTOR_INLINE vf32 add_products(enum word_form form, vf32 left, vf32 right, vf32 sums)
{
#ifdef VECTOR_AVX512
	if (form == WORDS_BF16_PAIRS) {
		__asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
		return sums;
	}
	if (form == WORDS_I8_QUADS) {
		__asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
		return sums;
	}
#endif
	return vfma(left, right, sums);
}

/* Decodes one of the steps in a word, for the strip's rows from `row` on. */
VECTOR_INLINE vf32 decode(enum word_form form, vu32 word, int step, const struct slice *slice,
			  int group, int row)
{
	if (is_multiplied_whole(form))
		return (vf32)word;
	if (form == WORDS_F16)
		return half_of(word, step);
	if (form == WORDS_BF16)
		return (vf32)(step ? word & 0xffff0000 : word << 16);
	return decode_code(form, word, step, scales_at(slice, group, row));
}

/* x86 can address four rows from one pointer, given the stride and three times the stride. */
struct row_pointers {
	const char *bases[(TILE_ROWS + 3) / 4];
	int64_t stride, triple;
};

VECTOR_INLINE const char *row_of(const struct row_pointers *left, int row)
{
	return left->bases[row / 4] + (row % 4 == 3 ? left->triple : row % 4 * left->stride);
}

/* Adds the steps in one word of each of the strip's rows from `first` on. */
VECTOR_INLINE void add_word(enum word_form form, vf32 sums[][TILE_SUMS], const struct slice *slice,
			    const char *words, int group, int first, struct row_pointers *left,
			    int rows, int vectors)
{
	const int products = is_multiplied_whole(form) ? 1 : steps_per_word(form);

	UNROLLED
	for (int step = 0; step < products; step++) {
		vf32 right[TILE_SUMS];

		UNROLLED
		for (int v = 0; v < vectors; v++)
			right[v] = decode(form, vload(vu32, words + v * VECTOR_BYTES), step, slice,
					  group, first + v * WIDTH);
		UNROLLED
		for (int i = 0; i < rows * vectors; i++)
			sums[i / vectors][i % vectors] =
				add_products(form, (vf32)vrepeat(row_of(left, i / vectors), 4),
					     right[i % vectors], sums[i / vectors][i % vectors]);
		UNROLLED
		for (int i = 0; i < (rows + 3) / 4; i++) {
			left->bases[i] += 4;
			HIDE_FROM_OPTIMIZER(left->bases[i]);
		}
	}
}

VECTOR_INLINE void add_rows(enum word_form form, vf32 sums[][TILE_SUMS], const char *terms,
			    int64_t stride, int rows, int vectors)
{
	UNROLLED
	for (int i = 0; i < rows; i++, terms += stride) {
		UNROLLED
		for (int v = 0; v < vectors; v++) {
			vf32 term = vload(vf32, terms + v * VECTOR_BYTES);

			sums[i][v] = form == WORDS_I8_QUADS ?
					     (vf32)((vu32)sums[i][v] + (vu32)term) :
					     sums[i][v] + term;
		}
	}
}

VECTOR_INLINE void store_tile(enum word_form form, vf32 sums[][TILE_SUMS],
			      const struct float_rows *all, int64_t row, int first, int rows,
			      int vectors)
{
	const int64_t stride = all->result_stride;
	char *result = all->result + row * stride + 4L * first;

	add_rows(form, sums, all->addend + row * all->addend_stride + 4L * first,
		 all->addend_stride, rows, vectors);
#ifdef VECTOR_AVX512
	if (form == WORDS_BF16_PAIRS && all->stores_bf16) {
		UNROLLED
		for (int i = 0; i < rows; i++, result += stride) {
			UNROLLED
			for (int v = 0; v < vectors; v++)
				store_bf16(result - 2L * first + v * (VECTOR_BYTES / 2),
					   sums[i][v]);
		}
		return;
	}
#endif
	if (form != WORDS_I8_QUADS && all->finish) {
		const struct finish finish = *all->finish;

		if (finish.residual)
			add_rows(form, sums, residual_of(finish, result), stride, rows, vectors);
		UNROLLED
		for (int i = 0; i < rows; i++)
			activate(sums[i], vectors, finish);
	}
	UNROLLED
	for (int i = 0; i < rows; i++, result += stride) {
		UNROLLED
		for (int v = 0; v < vectors; v++)
			vstore(result + v * VECTOR_BYTES, sums[i][v]);
	}
}

/* The rows of a result lie too far apart for the hardware to prefetch. */
VECTOR_INLINE void prefetch_results(const struct float_rows *all, int64_t row, int rows)
{
	for (int i = 0; all->result_stride != WORD_ROW && i < rows; i++) {
		const char *result = all->result + (row + i) * all->result_stride;

		prefetch_bytes(result, all->stores_bf16 ? WORD_ROW / 2 : WORD_ROW);
		if (all->finish)
			prefetch_bytes(residual_of(*all->finish, result), WORD_ROW);
	}
}

/*
 * Multiplies `rows` rows from `row` on by `vectors` vectors of the strip's rows, from `first` on.
 * With each word it prefetches twice at `ahead`, which then advances by `lead`.
 */
VECTOR_INLINE void tile(enum word_form form, const struct slice *slice,
			const struct float_rows *all, int64_t row, int first, const char **ahead,
			int64_t lead, int rows, int vectors)
{
	const int64_t steps = steps_per_word(form);
	const char *words = slice->words + 4L * first,
		   *end = words + slice->depth / steps * WORD_ROW;
	struct row_pointers left = { .stride = all->left_stride, .triple = 3 * all->left_stride };
	vf32 sums[TILE_ROWS][TILE_SUMS] = { 0 };

	UNROLLED
	for (int i = 0; i < (rows + 3) / 4; i++)
		left.bases[i] = all->left + (row + 4L * i) * left.stride;
	HIDE_FROM_OPTIMIZER(left.triple);
	for (int group = 0; words < end; group++) {
		/* Words without scales are all one group. */
		const char *group_end =
			form < WORDS_OFFSET ? end : words + slice->group / steps * WORD_ROW;

		NOT_UNROLLED
		do {
			UNROLLED
			for (int i = 0; i < 2; i++, *ahead += lead)
				__builtin_prefetch(*ahead);
			add_word(form, sums, slice, words, group, first, &left, rows, vectors);
			words += WORD_ROW;
		} while (words < group_end);
	}
	store_tile(form, sums, all, row, first, rows, vectors);
}

VECTOR_INLINE void multiply(enum word_form form, const struct slice *slice,
			    const struct float_rows *rows, struct read_ahead ahead)
{
	const int64_t turns = 2 * count_tiles(rows->count) * slice->depth / steps_per_word(form);
	const int64_t lead = ((uint32_t)ahead.bytes + (uint32_t)turns - 1) / (uint32_t)turns;

	FOR_EACH_TILE(rows->count, row, height, first, {
		if (!first)
			prefetch_results(rows, row, height);
		tile(form, slice, rows, row, first, &ahead.next, lead, height,
		     tile_vectors(height));
	});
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
	static void multiply_##form(const struct slice *slice, const struct float_rows *rows,    \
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
static void multiply_pairs(const struct slice *slice, const struct float_rows *rows,
			   struct read_ahead ahead)
{
	multiply(WORDS_BF16_PAIRS, slice, rows, ahead);
}

static void multiply_quads(const struct slice *slice, const struct float_rows *rows,
			   struct read_ahead ahead)
{
	multiply(WORDS_I8_QUADS, slice, rows, ahead);
}
#endif

const struct float_strip_kernels KERNELS(float_strip) = {
	/* Tall tiles share each decoded word among so many rows that panels never pay. */
	.min_panel_rows = TILE_ROWS > 4 ? INT64_MAX : 2 * TILE_ROWS + 1,
#ifdef VECTOR_AVX512
	.multiply[WORDS_BF16_PAIRS] = multiply_pairs,
	.multiply[WORDS_I8_QUADS] = multiply_quads,
#endif
	FOR_EACH_FORM(LIST)
};
