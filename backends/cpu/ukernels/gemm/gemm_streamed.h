/* SPDX-License-Identifier: MIT */
/*
 * The micro-kernel for a few rows of a by a few long rows of b, which it reads where they lie.
 * gemm_typed.h includes it.
 */

/* Prefetches what lies `lead` bytes beyond each part of b that it reads. */
VECTOR_INLINE void TYPED(streamed_tile)(const struct gemm_block *block, int64_t row, int64_t column,
					int64_t lead, int rows)
{
	const int64_t *offset = block->a_depth, *end = offset + block->depth;
	const int64_t b_step = block->b_step;
	const char *a[TILE_ROWS], *b = block->b + column * SIZE;
	VECTOR sums[TILE_ROWS][TILE_VECTORS];

	TYPED(start_tile)(sums, a, block, row, rows, TILE_VECTORS);
	for (; offset < end; offset++, b += b_step) {
		UNROLLED
		for (int at = 0; at < PANEL_ROW; at += CACHE_LINE)
			prefetch_to_l2(b + lead + at);
		TYPED(step)(sums, a, *offset, b, rows, TILE_VECTORS);
	}
	TYPED(store_tile)(sums, block, row, column, rows, TILE_VECTORS);
}

#define DEFINE(rows)                                                                         \
	static void TYPED(streamed_tile_##rows)(const struct gemm_block *block, int64_t row, \
						int64_t column, int64_t lead)                \
	{                                                                                    \
		TYPED(streamed_tile)(block, row, column, lead, rows);                        \
	}
#define LIST(rows) [rows] = TYPED(streamed_tile_##rows),
FOR_EACH_HEIGHT(DEFINE)
static streamed_tile *const TYPED(streamed_tiles)[] = { FOR_EACH_HEIGHT(LIST) };
#undef DEFINE
#undef LIST

/* One row of a stays in registers. Its loads of b are so frequent that they need no prefetch. */
static void TYPED(stream_one_row)(const struct gemm_block *block, int64_t columns)
{
	const char *a = row_at(&block->a, 0, 0), *b = block->b;
	const char *addend = block->addend.data ? row_at(&block->addend, 0, 0) : NULL;
	const int64_t b_step = block->b_step;
	char *c = row_at(&block->c, 0, 0);
	VECTOR left[STREAMS_PER_ROW];

	UNROLLED
	for (int p = 0; p < STREAMS_PER_ROW; p++)
		left[p] = vsplat(VECTOR, *(const SCALAR *)(a + block->a_depth[p]));
	for (int64_t at = 0; at < columns * SIZE; at += VECTOR_BYTES) {
		VECTOR sum = { 0 };

		UNROLLED
		for (int p = 0; p < STREAMS_PER_ROW; p++)
			sum = vfma(left[p], vload(VECTOR, b + p * b_step + at), sum);
		vstore(c + at, addend ? sum + vload(VECTOR, addend + at) : sum);
	}
}

/* All the rows of a use a part of b before the next is read, so b is read once and in order. */
static void TYPED(stream_rows)(const struct gemm_block *block, int64_t columns)
{
	const int64_t row_bytes = block->columns * SIZE, lead = min64(STREAM_LEAD, row_bytes);

	for (int64_t column = 0; column < columns; column += TILE_COLUMNS) {
		/* Near the ends of these rows of b, prefetch the starts of the next block's. */
		int64_t wrap = column * SIZE + lead < row_bytes ?
				       0 :
				       block->depth * block->b_step - row_bytes;

		for (int64_t row = 0, height; row < block->rows; row += height) {
			height = tile_height(block->rows - row);
			TYPED(streamed_tiles)[height](block, row, column, lead + wrap);
		}
	}
}

static void TYPED(multiply_streamed)(const struct gemm_block *block)
{
	const int64_t columns = block->columns - block->columns % TILE_COLUMNS;

	if (block->rows == 1 && block->depth == STREAMS_PER_ROW && !block->finish)
		TYPED(stream_one_row)(block, columns);
	else
		TYPED(stream_rows)(block, columns);
	TYPED(multiply_rest)(block, columns);
}
