/* SPDX-License-Identifier: MIT */
/* The micro-kernel for many small products, read where they lie. gemm_typed.h includes it. */

/* Multiplies `rows` rows of one matrix by `count` columns, which are one vector. */
VECTOR_INLINE void TYPED(small_tile)(const struct gemm_batch *batch, const char *a, const char *b,
				     char *c, const char *addend, int count, int rows)
{
	VECTOR sums[SMALL_ROWS] = { 0 };

	for (int64_t p = 0; p < batch->depth; p++, a += batch->a_step, b += batch->b_step) {
		VECTOR right = TYPED(load_lanes)((const SCALAR *)b, count);

		UNROLLED
		for (int i = 0; i < rows; i++)
			sums[i] = MULTIPLY_ADD(
				vsplat(VECTOR, *(const SCALAR *)(a + i * batch->a_row)), right,
				sums[i]);
	}
	UNROLLED
	for (int i = 0; i < rows; i++, c += batch->columns * SIZE) {
		if (addend)
			sums[i] += TYPED(load_lanes)(
				(const SCALAR *)(addend + i * batch->addend_row), count);
		if (count == WIDTH)
			vstore(c, sums[i]);
		else if (count == 1)
			*(SCALAR *)c = sums[i][0];
		else
			vstore_part(c, sums[i], count);
	}
}

/* Multiplies every matrix by `count` of its columns, from `column` on. */
VECTOR_INLINE void TYPED(small_columns)(const struct gemm_batch *batch, int64_t column, int count)
{
	for (int64_t matrix = 0; matrix < batch->count; matrix++) {
		const char *b = row_at(&batch->b, matrix, column * batch->b_column);

		for (int64_t row = 0, height; row < batch->rows; row += height) {
			const char *a = row_at(&batch->a, matrix, row * batch->a_row);
			char *c = row_at(&batch->c, matrix, (row * batch->columns + column) * SIZE);
			const char *addend =
				batch->addend.data ?
					row_at(&batch->addend, matrix,
					       row * batch->addend_row + column * SIZE) :
					NULL;

			height = batch->rows - row >= SMALL_ROWS ? SMALL_ROWS : 1;
			if (height == SMALL_ROWS)
				TYPED(small_tile)(batch, a, b, c, addend, count, SMALL_ROWS);
			else
				TYPED(small_tile)(batch, a, b, c, addend, count, 1);
		}
	}
}

static void TYPED(multiply_small)(const struct gemm_batch *given)
{
	/* The stores could change the original, for all that the compiler knows. */
	const struct gemm_batch batch = *given;

	for (int64_t column = 0, count; column < batch.columns; column += count) {
		count = batch.b_column == SIZE ? min64(WIDTH, batch.columns - column) : 1;
		if (count == WIDTH)
			TYPED(small_columns)(&batch, column, WIDTH);
		else
			TYPED(small_columns)(&batch, column, (int)count);
	}
}
