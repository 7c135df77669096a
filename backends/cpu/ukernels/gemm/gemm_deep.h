/* SPDX-License-Identifier: MIT */
/* The micro-kernel for long depths, which prefetches for later tiles. gemm_typed.h includes it. */

/*
 * Sums the depth two steps at a time. Returns b at the last step, which remains if the depth is
 * odd.
 */
VECTOR_INLINE const char *TYPED(step_pairs)(VECTOR sums[][TILE_VECTORS],
					    const struct gemm_block *block, const char *const *a,
					    const char *b, struct lookahead ahead, int rows,
					    bool is_dense)
{
	const int64_t *offsets = block->a_depth;
	int64_t b_step = block->b_step, unit = is_dense ? SIZE : 1;
	int64_t at = is_dense ? offsets[0] : 0, end = at + (block->depth & -2) * unit;

	for (; at < end; at += 2 * unit) {
		HIDE_FROM_OPTIMIZER(at);
		prefetch_to_l2(ahead.next);
		ahead.next += ahead.step;
		UNROLLED
		for (int p = 0; p < 2; p++, b += b_step) {
			int64_t offset = is_dense ? at + p * SIZE : offsets[at + p];

			HIDE_FROM_OPTIMIZER(b);
			TYPED(step)(sums, a, offset, b, rows, TILE_VECTORS);
		}
	}
	return b;
}

VECTOR_INLINE void TYPED(deep_tile)(const struct gemm_block *block, const char *b, int64_t row,
				    int64_t column, struct lookahead ahead, int rows)
{
	VECTOR sums[TILE_ROWS][TILE_VECTORS];
	const char *a[TILE_ROWS];

	UNROLLED
	for (int i = 0; i < rows; i++) {
		const char *c = row_at(&block->c, row + i, column * SIZE);

		HIDE_FROM_OPTIMIZER(c);
		/*
		 * Prefetch c's row from its end, since the previous tile has read any cache line
		 * that the two share.
		 */
		for (int at = PANEL_ROW - 1; at > 0; at -= CACHE_LINE)
			__builtin_prefetch(c + at);
	}
	if (block->finish && block->finish->residual) {
		UNROLLED
		for (int i = 0; i < rows; i++)
			prefetch_bytes(residual_of(*block->finish,
						   row_at(&block->c, row + i, column * SIZE)),
				       PANEL_ROW);
	}
	TYPED(start_tile)(sums, a, block, row, rows, TILE_VECTORS);
	UNROLLED
	for (int i = 0; i < rows; i++)
		HIDE_FROM_OPTIMIZER(a[i]);
	if (block->a_is_dense)
		b = TYPED(step_pairs)(sums, block, a, b, ahead, rows, true);
	else
		b = TYPED(step_pairs)(sums, block, a, b, ahead, rows, false);
	if (block->depth & 1)
		TYPED(step)
	(sums, a, block->a_depth[block->depth - 1], b, rows, TILE_VECTORS);
	/* Finding c's rows again is quicker than spilling them. */
	HIDE_FROM_OPTIMIZER(block);
	HIDE_FROM_OPTIMIZER(row);
	TYPED(store_tile)(sums, block, row, column, rows, TILE_VECTORS);
}

/*
 * Each height gets its own function, since the compiler allocates registers well only in a small
 * one.
 */
#define DEFINE(rows)                                                                             \
	static void TYPED(deep_tile_##rows)(const struct gemm_block *block, const char *b,       \
					    int64_t row, int64_t column, struct lookahead ahead) \
	{                                                                                        \
		TYPED(deep_tile)(block, b, row, column, ahead, rows);                            \
	}
#define LIST(rows) [rows] = TYPED(deep_tile_##rows),
FOR_EACH_HEIGHT(DEFINE)
static deep_tile *const TYPED(deep_tiles)[] = { FOR_EACH_HEIGHT(LIST) };
#undef DEFINE
#undef LIST

/* Returns how many of the first columns suit deep tiles. */
static int64_t TYPED(deep_columns)(const struct gemm_block *block)
{
	if (block->depth < MIN_DEEP_TILE)
		return 0;
	return min64((block->columns + WIDTH - 1) / TILE_COLUMNS * TILE_COLUMNS, block->columns);
}

/* Multiplies the columns from `first` on. They come last, when a is in the cache. */
static void TYPED(multiply_rest)(const struct gemm_block *block, int64_t first)
{
	struct gemm_block rest;

	if (first == block->columns)
		return;
	rest = *block;
	rest.columns -= first;
	rest.b += first / TILE_COLUMNS * block->b_panel;
	rest.c.data += first * SIZE;
	if (rest.addend.data)
		rest.addend.data += first * SIZE;
	TYPED(multiply_basic)(&rest);
}

/*
 * A product too narrow or too shallow for deep tiles does little with each byte. So each row of
 * tiles first asks for the rows of a and c that the next one needs.
 */
static void TYPED(multiply_thin)(const struct gemm_block *block)
{
	struct gemm_block part = *block;

	for (int64_t row = 0; row < block->rows; row += part.rows) {
		part.rows = tile_height(block->rows - row);
		for (int64_t i = row + part.rows;
		     i < min64(row + part.rows + TILE_ROWS, block->rows); i++) {
			prefetch_bytes(row_at(&block->a, i, block->a_depth[0]),
				       block->depth * SIZE);
			prefetch_bytes(row_at(&block->c, i, 0), block->columns * SIZE);
		}
		part.a.offsets = block->a.offsets + row;
		part.c.offsets = block->c.offsets + row;
		if (block->addend.data)
			part.addend.offsets = block->addend.offsets + row;
		TYPED(multiply_basic)(&part);
	}
}

/*
 * Multiplies a few rows of a by all of b, which is in L2. Each tile prefetches one of a's next
 * rows. If the rows lie end to end, it takes enough of them that a few panels fetch them all.
 */
static void TYPED(multiply)(const struct gemm_block *block)
{
	const int64_t columns = TYPED(deep_columns)(block), row_bytes = block->depth * SIZE;
	const bool is_one_run = columns && block->a_is_dense && block->rows > 1 &&
				block->a.offsets[1] - block->a.offsets[0] == row_bytes;
	const int64_t together =
		is_one_run ? ceil_div(TILE_ROWS, ceil_div(columns, TILE_COLUMNS)) : 1;

	if (!columns && block->a_is_dense && block->depth) {
		TYPED(multiply_thin)(block);
		return;
	}
	for (int64_t row = 0, height; columns && row < block->rows; row += height) {
		const char *b = block->b;
		int64_t next, end;

		height = tile_height(block->rows - row);
		next = row + height;
		end = min64(next + TILE_ROWS, block->rows);
		for (int64_t column = 0; column < columns;
		     column += TILE_COLUMNS, next += together) {
			struct lookahead ahead = { b, 0 };

			if (together > 1)
				ahead = (struct lookahead){ row_at(&block->a, row,
								   block->a_depth[0]) +
								    (next - row) * row_bytes,
							    2 * SIZE * together };
			else if (next < end)
				ahead = (struct lookahead){
					row_at(&block->a, next, block->a_depth[0]), 2 * SIZE
				};
			TYPED(deep_tiles)[height](block, b, row, column, ahead);
			b += block->b_panel;
		}
	}
	TYPED(multiply_rest)(block, columns);
}

/*
 * Multiplies all of a, which is in L2, by one panel of b. The tiles prefetch the next panel
 * together.
 */
static void TYPED(multiply_by_panels)(const struct gemm_block *block)
{
	int64_t columns = TYPED(deep_columns)(block), tiles = ceil_div(block->rows, TILE_ROWS);
	int64_t step = min64(ceil_div(2 * PANEL_ROW, tiles), CACHE_LINE);
	const char *b = block->b;

	for (int64_t column = 0; column < columns; column += TILE_COLUMNS, b += block->b_panel) {
		struct lookahead ahead = { b + block->b_panel, step };

		if (column + TILE_COLUMNS >= columns)
			ahead.next = block->b_next ?: b;
		for (int64_t row = 0, height; row < block->rows; row += height) {
			height = tile_height(block->rows - row);
			TYPED(deep_tiles)[height](block, b, row, column, ahead);
			ahead.next += block->depth / 2 * step;
		}
	}
	TYPED(multiply_rest)(block, columns);
}
