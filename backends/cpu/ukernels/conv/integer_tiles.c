/* SPDX-License-Identifier: MIT */
/* Multiplying windows of bytes by strips of filters, with x86's VNNI. */
#include "cpu/ukernels/conv/integer_tiles.h"

#include "cpu/ukernels/conv/byte_lanes.h"
#include "cpu/ukernels/linear/dots.h"

#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)

/* A tile's sums fill three quarters of the registers. The last windows take short tiles. */
enum { TALL = 6, SHORT = 2, MAX_VECTORS = VECTOR_BYTES / 16 };

typedef vi32 window_sums[TALL][MAX_VECTORS];

/* The outputs that a column of tiles takes. Its last vector has `lanes` lanes. */
struct panel {
	int64_t channel;
	int lanes;
	const char *words;
	/* The tiles prefetch the next panel together, a part of each row of words at each step. */
	const char *ahead;
	int64_t lead;
};

VECTOR_INLINE int lanes_of(struct panel panel, int vector, int vectors)
{
	return vector + 1 < vectors ? WIDTH : panel.lanes;
}

VECTOR_INLINE void start_sums(window_sums sums, const struct integer_block *block,
			      struct panel panel, const int64_t *windows, int rows, int vectors)
{
	const struct pixel_sums *result = &block->result;

	UNROLLED
	for (int v = 0; v < vectors; v++) {
		int64_t channel = panel.channel + v * WIDTH;
		vi32 bias = (vi32)load_lanes((const float *)block->bias + channel,
					     lanes_of(panel, v, vectors));

		UNROLLED
		for (int i = 0; i < rows; i++)
			sums[i][v] = bias;
	}
	if (!result->filter_zeros)
		return;
	UNROLLED
	for (int v = 0; v < vectors; v++) {
		vi32 zeros = (vi32)load_lanes((const float *)result->filter_zeros + panel.channel +
						      v * WIDTH,
					      lanes_of(panel, v, vectors));

		UNROLLED
		for (int i = 0; i < rows; i++)
			sums[i][v] -= zeros * result->window_totals[windows[i]];
	}
}

VECTOR_INLINE void add_word(window_sums sums, const char *const *pixels, int64_t at,
			    const char *words, int64_t strip_bytes, int rows, int vectors,
			    bool is_unsigned)
{
	vu32 filters[MAX_VECTORS];

	UNROLLED
	for (int v = 0; v < vectors; v++)
		filters[v] = vload(vu32, words + v / STRIP_VECTORS * strip_bytes +
						 v % STRIP_VECTORS * VECTOR_BYTES);
	UNROLLED
	for (int i = 0; i < rows; i++) {
		uint32_t word;

		memcpy(&word, pixels[i] + at, sizeof(word));
		UNROLLED
		for (int v = 0; v < vectors; v++)
			sums[i][v] =
				dot_direct(sums[i][v], filters[v], vsplat(vu32, word), is_unsigned);
	}
}

VECTOR_INLINE void store_tile(window_sums sums, const struct pixel_sums *result, struct panel panel,
			      const int64_t *windows, struct requantization by, int rows,
			      int vectors)
{
	UNROLLED
	for (int i = 0; i < rows; i++) {
		char *pixel = result->result + result->offsets[windows[i]];

		UNROLLED
		for (int v = 0; v < vectors; v++) {
			vi32 sum = sums[i][v];

			KEEP_IN_REGISTER(sum);
			store_sums(pixel, panel.channel + v * WIDTH, (vu32)sum,
				   lanes_of(panel, v, vectors), by);
		}
	}
}

/* A tile that lacks some windows repeats its last one. */
VECTOR_INLINE void tile(const struct integer_block *block, struct panel *panel, int64_t first,
			int rows, int vectors, bool is_unsigned)
{
	const struct window_runs *runs = &block->windows;
	const struct requantization by = block->result.requantization;
	const char *words = panel->words, *pixels[TALL];
	int64_t windows[TALL];
	window_sums sums;

	UNROLLED
	for (int i = 0; i < rows; i++) {
		windows[i] = i + 1 < rows ? first + i : min64(first + i, runs->windows - 1);
		pixels[i] = runs->data + runs->window_offsets[windows[i]];
	}
	start_sums(sums, block, *panel, windows, rows, vectors);
	ASSUME(runs->runs > 0);
	for (int64_t run = 0; run < runs->runs; run++) {
		int64_t at = runs->run_offsets[run], end = at + runs->run_bytes;

		NOT_UNROLLED
		do {
			__builtin_prefetch(panel->ahead, 0, 2);
			panel->ahead += panel->lead;
			add_word(sums, pixels, at, words, block->strip_bytes, rows, vectors,
				 is_unsigned);
			words += WORD_ROW;
			at += DOT_WORD;
		} while (at < end);
	}
	if (by.scales)
		store_tile(sums, &block->result, *panel, windows, by, rows, vectors);
	else
		store_tile(sums, &block->result, *panel, windows, (struct requantization){ 0 },
			   rows, vectors);
}

VECTOR_INLINE void multiply_panel(const struct integer_block *block, int64_t channel, int lanes,
				  int vectors, bool is_unsigned)
{
	const int64_t strips = ceil_div(vectors, STRIP_VECTORS), count = block->windows.windows;
	const char *strip = block->strips + channel / PACKED_ROWS * block->strip_bytes;
	struct panel panel = { channel, lanes, strip + channel % PACKED_ROWS * DOT_WORD,
			       strip + strips * block->strip_bytes,
			       min64(strips * WORD_ROW / ceil_div(count, TALL), CACHE_LINE) };
	int64_t first = 0;

	for (; first + TALL - 1 <= count; first += TALL)
		tile(block, &panel, first, TALL, vectors, is_unsigned);
	for (; first < count; first += SHORT)
		tile(block, &panel, first, SHORT, vectors, is_unsigned);
}

VECTOR_INLINE void multiply(const struct integer_block *given, bool is_unsigned)
{
	/* The compiler knows that no store changes a copy. */
	const struct integer_block block = *given;
	int64_t channel = 0, channels = block.result.channels;

	for (; channel + MAX_VECTORS * WIDTH <= channels; channel += MAX_VECTORS * WIDTH)
		multiply_panel(&block, channel, WIDTH, MAX_VECTORS, is_unsigned);
	for (; channel + WIDTH < channels; channel += 2 * WIDTH)
		multiply_panel(&block, channel, (int)min64(channels - channel - WIDTH, WIDTH), 2,
			       is_unsigned);
	if (channel < channels)
		multiply_panel(&block, channel, (int)(channels - channel), 1, is_unsigned);
}

static void multiply_i8(const struct integer_block *block)
{
	multiply(block, false);
}

static void multiply_u8(const struct integer_block *block)
{
	multiply(block, true);
}

const struct integer_tile_kernels KERNELS(integer_tile) = {
	VECTOR_BYTES == 64 ? FEATURE_AVX512_VNNI : FEATURE_AVX_VNNI,
	{ [LT_I8] = multiply_i8, [LT_U8] = multiply_u8 },
};

#else

const struct integer_tile_kernels KERNELS(integer_tile) = { 0 };

#endif
