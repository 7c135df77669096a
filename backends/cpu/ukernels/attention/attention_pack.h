/* SPDX-License-Identifier: MIT */
/* Reading attention's operands into scratch space. attention.c includes it. */

typedef uint64_t unaligned64 __attribute__((aligned(1), may_alias));

/* Unlike the table of dtypes, this gives the compiler a constant. */
VECTOR_INLINE int64_t size_of(lt_dtype dtype)
{
	return dtype == LT_F32 ? 4 : dtype == LT_BOOL ? 1 : 2;
}

VECTOR_INLINE vf32 load_floats(const void *from, lt_dtype dtype)
{
	if (dtype == LT_F32)
		return vload(vf32, from);
	return dtype == LT_F16 ? load_f16(from) : (vf32)(load_extended(from) << 16);
}

VECTOR_INLINE void widen_row(float *to, const char *row, int64_t width, int64_t step, float scale,
			     lt_dtype dtype)
{
	const int64_t size = size_of(dtype);
	int64_t i = 0;

	if (unlikely(!row)) {
		memset(to, 0, round_up(width, WIDTH) * sizeof(float));
		return;
	}
	if (likely(step == size)) {
#pragma GCC unroll 2
		for (; i + WIDTH <= width; i += WIDTH)
			vstore(to + i, load_floats(row + i * size, dtype) * scale);
	}
	for (; i < width; i += WIDTH) {
		_Alignas(VECTOR_BYTES) char gathered[VECTOR_BYTES] = { 0 };
		int lanes = (int)min64(WIDTH, width - i);

#pragma GCC unroll 1
		for (int lane = 0; lane < lanes; lane++)
			memcpy(gathered + lane * size, row + (i + lane) * step, size);
		vstore(to + i, load_floats(gathered, dtype) * scale);
	}
}

VECTOR_INLINE void prefetch_upcoming(const struct row_list *list, int64_t row)
{
	if (list->upcoming && list->upcoming[row])
		prefetch_bytes(list->upcoming[row], list->width * size_of(list->dtype));
}

VECTOR_INLINE void pack_dtype(struct matrix to, struct row_list from, float scale, lt_dtype dtype)
{
	for (int64_t i = 0; i < from.count; i++) {
		prefetch_upcoming(&from, i);
		widen_row(matrix_row(to, i), from.rows[i], from.width, from.step, scale, dtype);
	}
}

static void pack(struct matrix to, const struct row_list *from, float scale)
{
	if (from->dtype == LT_F32)
		pack_dtype(to, *from, scale, LT_F32);
	else if (from->dtype == LT_F16)
		pack_dtype(to, *from, scale, LT_F16);
	else
		pack_dtype(to, *from, scale, LT_BF16);
}

/* Works like load_quads(), from a column on, and widens half types. */
VECTOR_INLINE vf32 load_float_quads(const char *const *rows, int64_t column, lt_dtype dtype)
{
	const int64_t at = column * size_of(dtype);
	uint64_t pieces __attribute__((vector_size(VECTOR_BYTES / 2)));

	if (dtype == LT_F32)
		return load_quads(rows, at);
	FOR_EACH(i, WIDTH / 4)
	pieces[i] = *(const unaligned64 *)(rows[4 * i] + at);
	return load_floats(&pieces, dtype);
}

/* Loads four columns of WIDTH rows, each into a vector. */
VECTOR_INLINE void load_columns(vf32 *columns, const char *const *rows, int64_t first,
				lt_dtype dtype)
{
	transpose_quads(columns, load_float_quads(rows, first, dtype),
			load_float_quads(rows + 1, first, dtype),
			load_float_quads(rows + 2, first, dtype),
			load_float_quads(rows + 3, first, dtype));
}

/* Rows are transposed in panels of LINE_FLOATS, whose columns take this many vectors each. */
enum { PANEL_VECTORS = LINE_FLOATS / WIDTH };

/*
 * Finds the rows of the panel that starts at `first`. `stand_in` replaces those that are missing.
 */
VECTOR_INLINE void find_panel(const char **rows, const struct row_list *list, int64_t first,
			      const void *stand_in)
{
	for (int i = 0; i < LINE_FLOATS; i++)
		rows[i] = first + i < list->count && list->rows[first + i] ? list->rows[first + i] :
									     stand_in;
}

/*
 * A panel is read in LINE_FLOATS turns. This prefetches the upcoming row for one of them, and
 * returns the column at which that turn ends. Memory is thus asked for in order, and at an even
 * pace.
 */
VECTOR_INLINE int64_t start_turn(const struct row_list *list, int64_t first, int64_t turn)
{
	if (first + turn < list->count)
		prefetch_upcoming(list, first + turn);
	return (turn + 1) * (list->width / LINE_FLOATS) & -4;
}

VECTOR_INLINE void transpose_columns(struct matrix to, const char *const *rows, int64_t first,
				     int64_t end)
{
	for (int64_t column = first; column < end; column += 4) {
		FOR_EACH(v, PANEL_VECTORS)
		{
			vf32 columns[4];

			load_columns(columns, rows + v * WIDTH, column, LT_F32);
			FOR_EACH(i, 4)
			vstore(matrix_row(to, column + i) + v * WIDTH, columns[i]);
		}
	}
}

static void transpose_dense(struct matrix to, struct row_list from, const float *zeros)
{
	const char *rows[LINE_FLOATS];

	for (int64_t first = 0; first < from.count; first += LINE_FLOATS) {
		find_panel(rows, &from, first, zeros);
		NOT_UNROLLED
		for (int64_t turn = 0, column = 0, end; turn < LINE_FLOATS; turn++, column = end) {
			end = start_turn(&from, first, turn);
			transpose_columns(submatrix(to, 0, first), rows, column, end);
		}
	}
}

static void pack_transposed(struct matrix to, const struct row_list *from, struct matrix spare)
{
	if (from->dtype == LT_F32 && has_dense_rows(from)) {
		transpose_dense(to, *from, memset(spare.data, 0, from->width * sizeof(float)));
		return;
	}
	for (int64_t first = 0; first < from->count; first += LINE_FLOATS) {
		struct row_list panel = *from;
		const char *rows[LINE_FLOATS];

		panel.rows += first;
		panel.upcoming = from->upcoming ? from->upcoming + first : NULL;
		panel.count = min64(LINE_FLOATS, from->count - first);
		pack(spare, &panel, 1);
		for (int i = 0; i < LINE_FLOATS; i++)
			rows[i] = (const char *)matrix_row(spare, i < panel.count ? i : 0);
		transpose_columns(submatrix(to, 0, first), rows, 0, from->width);
	}
}

static key_set unmasked_keys(const struct row_list *mask)
{
	const char *flags = mask->rows[0];
	uint64_t words[KEY_BLOCK / 64] = { 0 };
	float biases[KEY_BLOCK];
	char copy[KEY_BLOCK];

	if (mask->dtype != LT_BOOL) {
		vi32 hidden = { 0 };

		pack((struct matrix){ biases }, mask, 1);
		for (int64_t i = 0; i < mask->width; i += WIDTH)
			hidden |= vload(vf32, biases + i) == -INFINITY;
		if (!vany(hidden))
			return first_keys((int)mask->width);
		flags = memset(copy, 0, sizeof(copy));
		for (int64_t i = 0; i < mask->width; i++)
			copy[i] = (char)(biases[i] != -INFINITY);
	} else if (mask->step != 1 || mask->width < KEY_BLOCK) {
		flags = memset(copy, 0, sizeof(copy));
		for (int64_t i = 0; i < mask->width; i++)
			copy[i] = mask->rows[0][i * mask->step];
	} else {
		prefetch_upcoming(mask, 0);
	}
	for (int i = 0; i < KEY_BLOCK; i += VECTOR_BYTES)
		words[i / 64] |= byte_bits((vu8)(vload(vu8, flags + i) != 0)) << i % 64;
	return (key_set)words[1] << 64 | words[0];
}

VECTOR_INLINE vi32 non_finite_lanes(vf32 a)
{
	return (vi32)abs_f32(a) > (vi32)lit(FLT_MAX);
}

static bool is_finite(struct matrix matrix, int64_t rows, int64_t columns)
{
	vi32 found = { 0 };

	for (int64_t i = 0; i < rows; i++)
		for (int64_t j = 0; j < columns; j += WIDTH)
			found |= non_finite_lanes(vload(vf32, matrix_row(matrix, i) + j));
	return !vany(found);
}

static void zero_non_finite(struct matrix matrix, int64_t rows, int64_t columns)
{
	for (int64_t i = 0; i < rows; i++) {
		for (int64_t j = 0; j < columns; j += WIDTH) {
			vf32 a = vload(vf32, matrix_row(matrix, i) + j);

			vstore(matrix_row(matrix, i) + j, pick(non_finite_lanes(a), lit(0), a));
		}
	}
}
