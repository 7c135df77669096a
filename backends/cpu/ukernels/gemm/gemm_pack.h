/* SPDX-License-Identifier: MIT */
/* Packing an operand into panels. gemm_typed.h includes it. */

typedef SCALAR TYPED(quad) __attribute__((vector_size(4 * SIZE), aligned(SIZE), may_alias));

/* Transposes four steps of four columns that are dense along the depth. */
VECTOR_INLINE void TYPED(transpose_square)(SCALAR *to, const char *from, int64_t column_stride)
{
	typedef TYPED(quad) quad;
	quad a = *(const quad *)from, b = *(const quad *)(from + column_stride);
	quad c = *(const quad *)(from + 2 * column_stride);
	quad d = *(const quad *)(from + 3 * column_stride);
	quad ac_low = SHUFFLE(a, c, 0, 4, 1, 5), ac_high = SHUFFLE(a, c, 2, 6, 3, 7);
	quad bd_low = SHUFFLE(b, d, 0, 4, 1, 5), bd_high = SHUFFLE(b, d, 2, 6, 3, 7);

	*(quad *)to = SHUFFLE(ac_low, bd_low, 0, 4, 1, 5);
	*(quad *)(to + TILE_COLUMNS) = SHUFFLE(ac_low, bd_low, 2, 6, 3, 7);
	*(quad *)(to + 2 * TILE_COLUMNS) = SHUFFLE(ac_high, bd_high, 0, 4, 1, 5);
	*(quad *)(to + 3 * TILE_COLUMNS) = SHUFFLE(ac_high, bd_high, 2, 6, 3, 7);
}

/* Copies columns `first` to `end` - 1 of a panel at one step of depth. */
VECTOR_INLINE void TYPED(gather)(SCALAR *to, const char *from, int64_t column_stride, int first,
				 int end)
{
	for (int j = first; j < end; j++)
		to[j] = *(const SCALAR *)(from + j * column_stride);
}

VECTOR_INLINE void TYPED(pack_panel)(SCALAR *to, const struct gemm_source *source, int64_t column,
				     int columns)
{
	int64_t stride = source->column_stride, depth = source->depth;
	const int64_t *offsets = source->depth_offsets;
	const char *data = source->data + column * stride;

	if (columns < TILE_COLUMNS)
		memset(to, 0, depth * TILE_COLUMNS * SIZE);
	for (int64_t p = 0, steps; p < depth; p += steps, to += steps * TILE_COLUMNS) {
		const char *from = data + offsets[p];
		int j = 0;

		steps = p + 4 <= depth && four_are_dense(offsets + p, SIZE) ? 4 : 1;
		for (; SIZE == 4 && steps == 4 && j + WIDTH <= columns; j += WIDTH)
			transpose_words((char *)(to + j), PANEL_ROW, from + j * stride, stride);
		for (; steps == 4 && j + 4 <= columns; j += 4)
			TYPED(transpose_square)(to + j, from + j * stride, stride);
		for (int step = 0; step < steps; step++)
			TYPED(gather)
		(to + step * TILE_COLUMNS, from + step * SIZE, stride, j, columns);
	}
}

/* Packs dense rows, reading them in the order of their memory. */
static void TYPED(pack_rows)(char *panels, int64_t panel_stride, const struct gemm_source *source)
{
	const int64_t whole = source->columns / TILE_COLUMNS, rest = source->columns % TILE_COLUMNS;

	for (int64_t p = 0; p < source->depth; p++) {
		const char *from = source->data + source->depth_offsets[p];
		int64_t ahead = distance_ahead(source, p);
		char *to = panels + p * PANEL_ROW;

		for (int64_t i = 0; i < whole; i++, from += PANEL_ROW, to += panel_stride) {
			for (int at = 0; at < PANEL_ROW; at += CACHE_LINE)
				prefetch_to_l2(from + ahead + at);
			for (int v = 0; v < PANEL_ROW; v += VECTOR_BYTES)
				vstore(to + v, vload(VECTOR, from + v));
		}
		for (int64_t j = 0; rest && j < TILE_COLUMNS; j += WIDTH)
			vstore(to + j * SIZE,
			       j < rest ? TYPED(load_lanes)((const SCALAR *)from + j,
							    (int)min64(rest - j, WIDTH)) :
					  (VECTOR){ 0 });
	}
}

static void TYPED(pack)(char *panels, int64_t panel_stride, const struct gemm_source *source)
{
	if (source->column_stride == SIZE) {
		TYPED(pack_rows)(panels, panel_stride, source);
		return;
	}
	for (int64_t column = 0; column < source->columns; column += TILE_COLUMNS) {
		SCALAR *to = (SCALAR *)(panels + column / TILE_COLUMNS * panel_stride);
		int rest = (int)min64(source->columns - column, TILE_COLUMNS);

		if (rest == TILE_COLUMNS)
			TYPED(pack_panel)(to, source, column, TILE_COLUMNS);
		else
			TYPED(pack_panel)(to, source, column, rest);
	}
}

static void TYPED(pack_strips)(char *strips, int64_t strip_stride, const struct gemm_source *source)
{
	enum { STRIP_ROW = TILE_ROWS * SIZE };
	int64_t stride = source->column_stride, columns = source->columns;
	int64_t dense = stride == SIZE ? columns - columns % TILE_ROWS : 0;

	for (int64_t p = 0; p < source->depth; p++) {
		const char *from = source->data + source->depth_offsets[p];
		int64_t ahead = distance_ahead(source, p), j;
		char *to = strips + p * STRIP_ROW;

		for (j = 0; j < dense; j += TILE_ROWS, to += strip_stride) {
			prefetch_to_l2(from + j * SIZE + ahead);
			memcpy(to, from + j * SIZE, STRIP_ROW);
		}
		for (; j < columns; j += TILE_ROWS, to += strip_stride)
			TYPED(gather)
		((SCALAR *)to, from + j * stride, stride, 0, (int)min64(TILE_ROWS, columns - j));
	}
}
