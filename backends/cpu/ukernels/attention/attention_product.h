/* SPDX-License-Identifier: MIT */
/* Products of matrices in scratch space. attention.c includes it. */

/*
 * A tile's sums take at most TILE_SUMS registers. A tile with fewer rows is wider, so that even one
 * query has enough independent sums to hide the latency of a multiply-add.
 */
#if VECTOR_BYTES == 64 || defined(__aarch64__)
enum { TILE_SUMS = 24 };
#else
enum { TILE_SUMS = 12 };
#endif
enum { TILE_ROWS = 6, MAX_TILE_VECTORS = 8 };

VECTOR_INLINE void multiply_tile(const struct matrix_product *product, int64_t row, int64_t column,
				 int rows, int vectors)
{
	const int64_t a_row = product->transposes_a ? 1 : product->a.stride;
	const int64_t a_step = product->transposes_a ? product->a.stride : 1;
	const int64_t b_step = product->b.stride;
	const float *a = product->a.data + row * a_row, *b = product->b.data + column;
	const struct matrix c = submatrix(product->c, row, column);
	vf32 sums[TILE_ROWS][MAX_TILE_VECTORS];

	UNROLLED
	for (int i = 0; i < rows; i++) {
		UNROLLED
		for (int v = 0; v < vectors; v++)
			sums[i][v] = (vf32){ 0 };
	}
#pragma GCC unroll 2
	for (int64_t left = product->depth; left; left--, a += a_step, b += b_step) {
		/* The shorter side of the tile goes in the inner loop, and stays in registers. */
		UNROLLED
		for (int outer = 0; outer < (rows < vectors ? vectors : rows); outer++) {
			UNROLLED
			for (int inner = 0; inner < (rows < vectors ? rows : vectors); inner++) {
				int i = rows < vectors ? inner : outer;
				int v = rows < vectors ? outer : inner;

				sums[i][v] = vfma(vsplat(vf32, a[i * a_row]),
						  vload(vf32, b + v * WIDTH), sums[i][v]);
			}
		}
	}
	if (product->accumulates) {
		UNROLLED
		for (int i = 0; i < rows; i++) {
			UNROLLED
			for (int v = 0; v < vectors; v++)
				sums[i][v] += vload(vf32, matrix_row(c, i) + v * WIDTH);
		}
	}
	UNROLLED
	for (int i = 0; i < rows; i++) {
		UNROLLED
		for (int v = 0; v < vectors; v++)
			vstore(matrix_row(c, i) + v * WIDTH, sums[i][v]);
	}
}

/* Computes rows `first` to `end` - 1 in tiles of one height, each as wide as the columns allow. */
VECTOR_INLINE void multiply_rows(const struct matrix_product *product, int64_t first, int64_t end,
				 int height)
{
	int64_t column = 0, columns = round_up(product->columns, WIDTH);

	UNROLLED
	for (int halvings = 0; halvings < 4; halvings++) {
		int vectors = MAX_TILE_VECTORS >> halvings;

		if (height * vectors > TILE_SUMS)
			continue;
		for (; column + vectors * WIDTH <= columns; column += vectors * WIDTH)
			for (int64_t row = first; row < end; row += height)
				multiply_tile(product, row, column, height, vectors);
	}
}

static void multiply(const struct matrix_product *given)
{
	/* The compiler can tell that no store changes this copy. */
	const struct matrix_product product = *given;
	int64_t whole = product.rows - product.rows % TILE_ROWS;

	if (whole)
		multiply_rows(&product, 0, whole, TILE_ROWS);
	UNROLLED
	for (int height = 1; height < TILE_ROWS; height++)
		if (height == product.rows - whole)
			multiply_rows(&product, whole, product.rows, height);
}
