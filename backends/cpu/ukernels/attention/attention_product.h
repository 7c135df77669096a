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

typedef vf32 tile_sums[TILE_ROWS][MAX_TILE_VECTORS];

VECTOR_INLINE void clear_tile(tile_sums sums, int rows, int vectors)
{
	UNROLLED
	for (int i = 0; i < rows; i++) {
		UNROLLED
		for (int v = 0; v < vectors; v++)
			sums[i][v] = (vf32){ 0 };
	}
}

/* Adds the outer product of a column of a, whose elements lie `a_row` apart, and a row of b. */
VECTOR_INLINE void add_step(tile_sums sums, const float *a, int64_t a_row, const char *b,
			    lt_dtype dtype, int rows, int vectors)
{
	const bool is_wide = rows < vectors;
	const int longer = is_wide ? vectors : rows, shorter = is_wide ? rows : vectors;

	/* The shorter side of the tile goes in the inner loop, and stays in registers. */
	UNROLLED
	for (int outer = 0; outer < longer; outer++) {
		UNROLLED
		for (int inner = 0; inner < shorter; inner++) {
			int i = is_wide ? inner : outer, v = is_wide ? outer : inner;

			sums[i][v] = vfma(vsplat(vf32, a[i * a_row]),
					  load_floats(b + v * WIDTH * size_of(dtype), dtype),
					  sums[i][v]);
		}
	}
}

VECTOR_INLINE void merge_vectors(float *total, const vf32 *part, int vectors,
				 struct merge_factors factors)
{
	if (unlikely(factors.part < 0))
		return;
	if (factors.total < 0) {
		FOR_EACH(v, vectors)
		vstore(total + v * WIDTH, part[v]);
		return;
	}
	FOR_EACH(v, vectors)
	vstore(total + v * WIDTH, vfma(vload(vf32, total + v * WIDTH), vsplat(vf32, factors.total),
				       part[v] * factors.part));
}

VECTOR_INLINE void store_tile(tile_sums sums, const struct matrix_product *product, int64_t row,
			      int64_t column, int rows, int vectors)
{
	const struct matrix c = submatrix(product->c, row, column);
	const struct merge_factors *factors = product->merges;

	if (factors) {
		FOR_EACH(i, rows)
		merge_vectors(matrix_row(c, i), sums[i], vectors, factors[row + i]);
		return;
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

VECTOR_INLINE void multiply_tile(const struct matrix_product *product, int64_t row, int64_t column,
				 int rows, int vectors)
{
	const int64_t a_row = product->transposes_a ? 1 : product->a.stride;
	const int64_t a_step = product->transposes_a ? product->a.stride : 1;
	const int64_t b_step = product->b.stride;
	const float *a = product->a.data + row * a_row, *b = product->b.data + column;
	tile_sums sums;

	clear_tile(sums, rows, vectors);
#pragma GCC unroll 2
	for (int64_t left = product->depth; left; left--, a += a_step, b += b_step)
		add_step(sums, a, a_row, (const char *)b, LT_F32, rows, vectors);
	store_tile(sums, product, row, column, rows, vectors);
}

/* Works like multiply_tile(), but reads the rows of b where they lie. */
VECTOR_INLINE void multiply_listed_tile(const struct matrix_product *product, int64_t row,
					int64_t column, int rows, int vectors, lt_dtype dtype)
{
	const char *const *b = product->listed_b->rows, *const *upcoming =
								product->listed_b->upcoming;
	const int64_t a_row = product->a.stride, offset = column * size_of(dtype);
	const int64_t depth = product->depth;
	const float *a = matrix_row(product->a, row);
	tile_sums sums;

	clear_tile(sums, rows, vectors);
	for (int64_t i = 0; i < depth; i++) {
		if (upcoming[i])
			prefetch_bytes(upcoming[i] + offset, vectors * WIDTH * size_of(dtype));
		if (b[i])
			add_step(sums, a + i, a_row, b[i] + offset, dtype, rows, vectors);
	}
	store_tile(sums, product, row, column, rows, vectors);
}

/*
 * Computes the rows from `first` to `end` - 1 in tiles of one height, each as wide as the columns
 * allow. `listed` is the dtype of `listed_b`, or 0 if there is none.
 */
VECTOR_INLINE void multiply_rows(const struct matrix_product *product, int64_t first, int64_t end,
				 int height, lt_dtype listed)
{
	int64_t column = 0, columns = round_up(product->columns, WIDTH);

	UNROLLED
	for (int halvings = 0; halvings < 4; halvings++) {
		int vectors = MAX_TILE_VECTORS >> halvings;

		if (height * vectors > TILE_SUMS)
			continue;
		for (; column + vectors * WIDTH <= columns; column += vectors * WIDTH) {
			for (int64_t row = first; row < end; row += height) {
				if (listed)
					multiply_listed_tile(product, row, column, height, vectors,
							     listed);
				else
					multiply_tile(product, row, column, height, vectors);
			}
		}
	}
}

/* Each height has a function of its own, which keeps the compiler from spilling registers. */
#define DEFINE_HEIGHT(height)                                                              \
	static void multiply_##height(const struct matrix_product *product, int64_t first, \
				      int64_t end)                                         \
	{                                                                                  \
		if (!product->listed_b)                                                    \
			multiply_rows(product, first, end, height, 0);                     \
		else if (product->listed_b->dtype == LT_F32)                               \
			multiply_rows(product, first, end, height, LT_F32);                \
		else if (product->listed_b->dtype == LT_F16)                               \
			multiply_rows(product, first, end, height, LT_F16);                \
		else                                                                       \
			multiply_rows(product, first, end, height, LT_BF16);               \
	}
#define HEIGHT_ENTRY(height) [height] = multiply_##height,
#define FOR_EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
FOR_EACH_HEIGHT(DEFINE_HEIGHT)

static void multiply(const struct matrix_product *product)
{
	static void (*const by_height[])(const struct matrix_product *, int64_t,
					 int64_t) = { FOR_EACH_HEIGHT(HEIGHT_ENTRY) };
	int64_t rest = product->rows % TILE_ROWS, whole = product->rows - rest;

	/* A tile of one or two rows is slow, so it takes some rows from the tile before it. */
	if (whole && rest && rest <= 2) {
		whole -= TILE_ROWS;
		rest += TILE_ROWS;
	}
	if (whole)
		by_height[TILE_ROWS](product, 0, whole);
	for (int64_t height; rest; rest -= height, whole += height) {
		height = rest > TILE_ROWS ? rest / 2 : rest;
		by_height[height](product, whole, whole + height);
	}
}
