/* SPDX-License-Identifier: MIT */
/* Tiles of dot products, for an operand that is not worth packing. gemm_typed.h includes it. */

VECTOR_INLINE SCALAR TYPED(sum_lanes)(VECTOR lanes)
{
	typedef SCALAR narrow __attribute__((vector_size(16)));
	union {
		VECTOR whole;
		narrow parts[VECTOR_BYTES / 16];
	} split = { lanes };
	narrow folded = split.parts[0];
	SCALAR sum;

	for (int i = 1; i < VECTOR_BYTES / 16; i++)
		folded += split.parts[i];
	sum = folded[0];
	for (int i = 1; i < LANES(narrow); i++)
		sum += folded[i];
	return sum;
}

VECTOR_INLINE VECTOR TYPED(load_lanes)(const SCALAR *from, int count)
{
	return count == WIDTH ? vload(VECTOR, from) : vload_part(VECTOR, from, count);
}

VECTOR_INLINE void TYPED(dot_step)(VECTOR sums[][DOT_COLUMNS], const SCALAR *const *a,
				   const char *const *b, int64_t p, int count, int rows)
{
	VECTOR left[DOT_ROWS];

	UNROLLED
	for (int i = 0; i < rows; i++)
		left[i] = TYPED(load_lanes)(a[i] + p, count);
	UNROLLED
	for (int j = 0; j < DOT_COLUMNS; j++) {
		VECTOR right = TYPED(load_lanes)((const SCALAR *)b[j] + p, count);

		UNROLLED
		for (int i = 0; i < rows; i++)
			sums[i][j] = MULTIPLY_ADD(left[i], right, sums[i][j]);
	}
}

/* At the edge, the tile computes the last column several times and stores it once. */
VECTOR_INLINE void TYPED(dot_tile)(const struct gemm_block *block, int64_t row, int64_t column,
				   int rows)
{
	int64_t columns = min64(DOT_COLUMNS, block->columns - column), p = 0;
	VECTOR sums[DOT_ROWS][DOT_COLUMNS] = { 0 };
	const SCALAR *a[DOT_ROWS];
	const char *b[DOT_COLUMNS];

	for (int i = 0; i < rows; i++)
		a[i] = (const SCALAR *)row_at(&block->a, row + i, block->a_depth[0]);
	UNROLLED
	for (int j = 0; j < DOT_COLUMNS; j++)
		b[j] = block->b + (column + min64(j, columns - 1)) * block->b_panel;
	for (; p + WIDTH <= block->depth; p += WIDTH)
		TYPED(dot_step)(sums, a, b, p, WIDTH, rows);
	if (p < block->depth)
		TYPED(dot_step)(sums, a, b, p, (int)(block->depth - p), rows);
	UNROLLED
	for (int i = 0; i < rows; i++) {
		SCALAR totals[DOT_COLUMNS];

		UNROLLED
		for (int j = 0; j < DOT_COLUMNS; j++)
			totals[j] = TYPED(sum_lanes)(sums[i][j]);
		TYPED(store_scalars)(block, row + i, column, totals, columns);
	}
}

static void TYPED(multiply_dots)(const struct gemm_block *block)
{
	for (int64_t column = 0; column < block->columns; column += DOT_COLUMNS) {
		for (int64_t row = 0; row < block->rows; row += DOT_ROWS) {
			int64_t height = min64(DOT_ROWS, block->rows - row);

			UNROLLED
			for (int rows = DOT_ROWS; rows > 0; rows--)
				if (rows == height)
					TYPED(dot_tile)(block, row, column, rows);
		}
	}
}
