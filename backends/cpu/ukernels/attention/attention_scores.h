/* SPDX-License-Identifier: MIT */
/*
 * The scores of a few queries, for which packing the keys would cost more than the product. The
 * keys are transposed in registers, so that each sum has the order that multiply() gives it.
 * attention.c includes this file.
 */

enum { MAX_SCORE_ROWS = 4 };

VECTOR_INLINE void score_panel(const struct matrix_product *product, const char *const *keys,
			       int64_t row, int64_t first, int rows, lt_dtype dtype)
{
	const struct matrix queries = submatrix(product->a, row, 0);
	struct row_list list = *product->listed_b;
	int64_t column = 0;
	tile_sums sums;

	list.dtype = dtype; /* The compiler then knows the size of an element. */
	clear_tile(sums, rows, PANEL_VECTORS);
	NOT_UNROLLED
	for (int turn = 0; turn < LINE_FLOATS; turn++) {
		NOT_UNROLLED
		for (int64_t end = start_turn(&list, first, turn); column < end; column += 4) {
			FOR_EACH(v, PANEL_VECTORS)
			{
				vf32 columns[4];

				load_columns(columns, keys + v * WIDTH, column, dtype);
				FOR_EACH(step, 4)
				FOR_EACH(i, rows)
				sums[i][v] =
					vfma(vsplat(vf32, matrix_row(queries, i)[column + step]),
					     columns[step], sums[i][v]);
			}
		}
	}
	store_tile(sums, product, row, first, rows, PANEL_VECTORS);
}

VECTOR_INLINE void score_keys(const struct matrix_product *product, lt_dtype dtype)
{
	const struct row_list *list = product->listed_b;
	const char *keys[LINE_FLOATS], *stand_in = list->rows[list->count - 1];

	for (int64_t first = 0; first < list->count; first += LINE_FLOATS) {
		find_panel(keys, list, first, stand_in);
		for (int64_t row = 0; row < product->rows; row += MAX_SCORE_ROWS)
			FOR_EACH(i, MAX_SCORE_ROWS)
		if (i + 1 == min64(product->rows - row, MAX_SCORE_ROWS))
			score_panel(product, keys, row, first, i + 1, dtype);
	}
}

static void multiply_transposed(const struct matrix_product *product)
{
	if (product->listed_b->dtype == LT_F32)
		score_keys(product, LT_F32);
	else if (product->listed_b->dtype == LT_F16)
		score_keys(product, LT_F16);
	else
		score_keys(product, LT_BF16);
}
