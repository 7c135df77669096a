/* SPDX-License-Identifier: MIT */
/*
 * The basic micro-kernel, which gemm_typed.h includes. Every size of tile sums in the same order.
 */

/* Adds one step of depth to the sums. That step lies `offset` bytes into each row of a. */
VECTOR_INLINE void TYPED(step)(VECTOR sums[][TILE_VECTORS], const char *const *a, int64_t offset,
			       const char *b, int rows, int vectors)
{
	VECTOR right[TILE_VECTORS];

	UNROLLED
	for (int v = 0; v < vectors; v++)
		right[v] = vload(VECTOR, b + v * VECTOR_BYTES);
	UNROLLED
	for (int i = 0; i < rows; i++) {
		VECTOR left = vsplat(VECTOR, *(const SCALAR *)(a[i] + offset));

		UNROLLED
		for (int v = 0; v < vectors; v++)
			sums[i][v] = MULTIPLY_ADD(left, right[v], sums[i][v]);
	}
}

/* Stores a row of sums whose last vector reaches past the last column. */
static __attribute__((noinline)) void TYPED(store_edge)(const struct gemm_block *block, int64_t row,
							int64_t column, const VECTOR *sums)
{
	for (; column < block->columns; column += WIDTH) {
		int64_t lanes = min64(WIDTH, block->columns - column);
		char *to = row_at(&block->c, row, column * SIZE);
		VECTOR sum = *sums++;

		if (block->addend.data)
			sum += vload_part(VECTOR, row_at(&block->addend, row, column * SIZE),
					  lanes);
#ifdef FINISHES
		if (block->finish)
			sum = finished(sum, *block->finish, to, lanes);
#endif
		vstore_part(to, sum, lanes);
	}
}

VECTOR_INLINE void TYPED(store_tile)(VECTOR sums[][TILE_VECTORS], const struct gemm_block *block,
				     int64_t row, int64_t column, int rows, int vectors)
{
	struct gemm_rows c = block->c, addend = block->addend;

	if (unlikely(column + vectors * WIDTH > block->columns)) {
		VECTOR edge[TILE_ROWS][TILE_VECTORS];

		UNROLLED
		for (int i = 0; i < rows; i++) {
			UNROLLED
			for (int v = 0; v < vectors; v++)
				edge[i][v] = sums[i][v];
		}
		for (int i = 0; i < rows; i++) {
			TYPED(store_edge)(block, row + i, column, edge[i]);
		}
		return;
	}
	if (addend.data) {
		UNROLLED
		for (int i = 0; i < rows; i++) {
			const char *from = row_at(&addend, row + i, column * SIZE);

			UNROLLED
			for (int v = 0; v < vectors; v++)
				sums[i][v] += vload(VECTOR, from + v * VECTOR_BYTES);
		}
	}
#ifdef FINISHES
	if (block->finish) {
		const struct finish finish = *block->finish;

		UNROLLED
		for (int i = 0; i < rows; i++) {
			char *to = row_at(&c, row + i, column * SIZE);

			if (finish.residual) {
				UNROLLED
				for (int v = 0; v < vectors; v++)
					sums[i][v] += vload(vf32, residual_of(finish, to) +
									  v * VECTOR_BYTES);
			}
			activate(sums[i], vectors, finish);
			UNROLLED
			for (int v = 0; v < vectors; v++)
				vstore(to + v * VECTOR_BYTES, sums[i][v]);
		}
		return;
	}
#endif
	UNROLLED
	for (int i = 0; i < rows; i++) {
		char *to = row_at(&c, row + i, column * SIZE);

		UNROLLED
		for (int v = 0; v < vectors; v++)
			vstore(to + v * VECTOR_BYTES, sums[i][v]);
	}
}

/* Clears the sums, and finds the rows of a. */
VECTOR_INLINE void TYPED(start_tile)(VECTOR sums[][TILE_VECTORS], const char **a,
				     const struct gemm_block *block, int64_t row, int rows,
				     int vectors)
{
	UNROLLED
	for (int i = 0; i < rows; i++) {
		a[i] = row_at(&block->a, row + i, 0);
		UNROLLED
		for (int v = 0; v < vectors; v++)
			sums[i][v] = (VECTOR){ 0 };
	}
}

VECTOR_INLINE void TYPED(tile)(const struct gemm_block *block, const char *b, int64_t row,
			       int64_t column, int rows, int vectors)
{
	const int64_t *offset = block->a_depth, *end = offset + block->depth;
	int64_t b_step = block->b_step;
	VECTOR sums[TILE_ROWS][TILE_VECTORS];
	const char *a[TILE_ROWS];

	TYPED(start_tile)(sums, a, block, row, rows, vectors);
	for (; offset < end; offset++, b += b_step)
		TYPED(step)(sums, a, *offset, b, rows, vectors);
	TYPED(store_tile)(sums, block, row, column, rows, vectors);
}

VECTOR_INLINE void TYPED(row_of_tiles)(const struct gemm_block *block, int64_t row, int rows)
{
	const char *b = block->b;

	for (int64_t column = 0; column < block->columns; column += TILE_COLUMNS) {
		int64_t left = block->columns - column;

		if (left > TILE_COLUMNS - WIDTH)
			TYPED(tile)(block, b, row, column, rows, TILE_VECTORS);
		else if (left > WIDTH)
			TYPED(tile)(block, b, row, column, rows, 2);
		else
			TYPED(tile)(block, b, row, column, rows, 1);
		b += block->b_panel;
	}
}

/* This serves integers, short depths and narrow edges. gemm_deep.h has the kernels for the rest. */
static void TYPED(multiply_basic)(const struct gemm_block *block)
{
	for (int64_t row = 0, height; row < block->rows; row += height) {
		height = tile_height(block->rows - row);
		UNROLLED
		for (int rows = TILE_ROWS; rows > 0; rows--)
			if (rows == height)
				TYPED(row_of_tiles)(block, row, rows);
	}
}
