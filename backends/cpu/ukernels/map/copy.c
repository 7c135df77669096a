/* SPDX-License-Identifier: MIT */
/* Strided copies, with fast paths for rows that are dense, repeated, reversed or transposed. */
#include <stdlib.h>

#include "core/util.h"
#include "cpu/map/tile.h"
#include "cpu/ukernels/lanes.h"

/* Every processor can transpose squares whose rows have this many bytes. */
#define SQUARE_BYTES 16

typedef uint8_t square_row __attribute__((vector_size(SQUARE_BYTES)));
typedef uint16_t square_row16 __attribute__((vector_size(SQUARE_BYTES)));
typedef uint32_t square_row32 __attribute__((vector_size(SQUARE_BYTES)));
typedef uint64_t square_row64 __attribute__((vector_size(SQUARE_BYTES)));

/* The hardware prefetcher cannot follow rows that lie this many bytes apart. */
#define FAR_STRIDE 1024
#define PREFETCH_ROWS 8

#define SHORT_ROW_BYTES 64

#define CACHE_WAYS 8
#define BUFFER_SIDE 64

/* Returns true if rows that are `stride` bytes apart map to only a few sets of the L1 cache. */
static bool aliases_in_cache(int64_t stride)
{
	return stride && stride % FAR_STRIDE == 0;
}

VECTOR_INLINE void prefetch_row(const char *first, int64_t row, int64_t rows, int64_t stride,
				int64_t bytes)
{
	if (row >= rows || llabs(stride) < FAR_STRIDE || bytes > FAR_STRIDE)
		return;
	for (int64_t i = 0; i < bytes; i += CACHE_LINE)
		__builtin_prefetch(first + row * stride + i);
}

/* The functions below are inlined, and so compiled once for each element size. */
VECTOR_INLINE void move(char *to, const char *from, int size)
{
	if (size == 1)
		*to = *from;
	else if (size == 2)
		*(any16 *)to = *(const any16 *)from;
	else if (size == 4)
		*(any32 *)to = *(const any32 *)from;
	else
		*(any64 *)to = *(const any64 *)from;
}

/* Fills `bytes` bytes. It may write beyond them, but stays within `room` bytes of `to`. */
VECTOR_INLINE void fill_row(char *to, const char *element, size_t bytes, size_t room, int size)
{
	vu8 value = vrepeat(element, size);

	if (room < VECTOR_BYTES) {
		memcpy(to, &value, bytes);
		return;
	}
	for (size_t i = 0; i + VECTOR_BYTES < bytes; i += VECTOR_BYTES)
		vstore(to + i, value);
	vstore(to + (bytes > VECTOR_BYTES ? bytes - VECTOR_BYTES : 0), value);
}

/*
 * Copies at least SQUARE_BYTES. The last move overlaps the previous one, so there is no tail loop.
 */
VECTOR_INLINE void copy_row(char *to, const char *from, size_t bytes)
{
	if (bytes > 16 * VECTOR_BYTES) {
		memcpy(to, from, bytes);
		return;
	}
	for (size_t i = 0; i + VECTOR_BYTES <= bytes; i += VECTOR_BYTES)
		vstore(to + i, vload(vu8, from + i));
	for (size_t i = bytes - bytes % VECTOR_BYTES; i < bytes; i += SQUARE_BYTES) {
		size_t at = min64(i, bytes - SQUARE_BYTES);

		memcpy(to + at, from + at, SQUARE_BYTES);
	}
}

/* Copies rows of `width` to twice `width` bytes, each with two moves that may overlap. */
VECTOR_INLINE void copy_in_two_moves(struct plane to, struct plane from, int64_t rows, size_t bytes,
				     size_t width)
{
	for (int64_t row = 0; row < rows; row++) {
		char *out = to.data + row * to.row_stride;
		const char *in = from.data + row * from.row_stride;

		memcpy(out, in, width);
		memcpy(out + bytes - width, in + bytes - width, width);
	}
}

/* Copies dense rows of 2 to SHORT_ROW_BYTES bytes. */
static void copy_short_rows(struct plane to, struct plane from, int64_t rows, size_t bytes,
			    int size)
{
	to.row_stride *= size;
	from.row_stride *= size;
	if (bytes > 32)
		copy_in_two_moves(to, from, rows, bytes, 32);
	else if (bytes > 16)
		copy_in_two_moves(to, from, rows, bytes, 16);
	else if (bytes > 8)
		copy_in_two_moves(to, from, rows, bytes, 8);
	else if (bytes > 4)
		copy_in_two_moves(to, from, rows, bytes, 4);
	else
		copy_in_two_moves(to, from, rows, bytes, 2);
}

/*
 * Interleaves the first halves of `a` and `b` into pair[0], and their second halves into pair[1].
 */
VECTOR_INLINE void interleave(square_row *pair, square_row a, square_row b, int size)
{
#define SHUFFLE(type, ...) ((square_row)__builtin_shufflevector((type)a, (type)b, __VA_ARGS__))
	if (size == 1) {
		pair[0] =
			SHUFFLE(square_row, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
		pair[1] = SHUFFLE(square_row, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30,
				  15, 31);
	} else if (size == 2) {
		pair[0] = SHUFFLE(square_row16, 0, 8, 1, 9, 2, 10, 3, 11);
		pair[1] = SHUFFLE(square_row16, 4, 12, 5, 13, 6, 14, 7, 15);
	} else if (size == 4) {
		pair[0] = SHUFFLE(square_row32, 0, 4, 1, 5);
		pair[1] = SHUFFLE(square_row32, 2, 6, 3, 7);
	} else {
		pair[0] = SHUFFLE(square_row64, 0, 2);
		pair[1] = SHUFFLE(square_row64, 1, 3);
	}
}

/*
 * Each round of interleaving rotates the bits of an element's (row, column) index by one place.
 * After log2(side) rounds, the row and the column have changed places.
 */
VECTOR_INLINE void transpose_square(char *to, int64_t to_stride, const char *from,
				    int64_t from_stride, int size)
{
	int side = SQUARE_BYTES / size, rounds = __builtin_ctz(side);
	square_row rows[2][SQUARE_BYTES];

#pragma GCC unroll 16
	for (int i = 0; i < side; i++)
		memcpy(&rows[0][i], from + i * from_stride, SQUARE_BYTES);
#pragma GCC unroll 4
	for (int round = 0; round < rounds; round++)
#pragma GCC unroll 8
		for (int i = 0; i < side / 2; i++)
			interleave(&rows[~round & 1][2 * i], rows[round & 1][i],
				   rows[round & 1][i + side / 2], size);
#pragma GCC unroll 16
	for (int i = 0; i < side; i++)
		memcpy(to + i * to_stride, &rows[rounds & 1][i], SQUARE_BYTES);
}

#ifdef VECTOR_AVX512
#define HAS_WIDE_SQUARES true

/* This works as transpose_square() does, on whole vectors of elements of 4 or 8 bytes. */
VECTOR_INLINE void transpose_wide_square(char *to, int64_t to_stride, const char *from,
					 int64_t from_stride, int size)
{
	const int side = VECTOR_BYTES / size, rounds = __builtin_ctz(side), words = size / 4;
	const vi32 element = LANE_NUMBERS(vi32) / words;
	const vi32 zipped = (element / 2 + element % 2 * side) * words + LANE_NUMBERS(vi32) % words;
	__m512i rows[2][LANES(vi32)];

#pragma GCC unroll 16
	for (int i = 0; i < side; i++)
		rows[0][i] = vload(__m512i, from + i * from_stride);
#pragma GCC unroll 4
	for (int round = 0; round < rounds; round++)
#pragma GCC unroll 16
		for (int i = 0; i < side; i++)
			rows[~round & 1][i] = _mm512_permutex2var_epi32(
				rows[round & 1][i / 2], (__m512i)(zipped + i % 2 * 8),
				rows[round & 1][i / 2 + side / 2]);
#pragma GCC unroll 16
	for (int i = 0; i < side; i++)
		vstore(to + i * to_stride, rows[rounds & 1][i]);
}
#elif defined(VECTOR_AVX2)
#define HAS_WIDE_SQUARES true

/* Interleaving keeps to the halves of a vector, so each half takes a narrow square of its own. */
VECTOR_INLINE void transpose_wide_square(char *to, int64_t to_stride, const char *from,
					 int64_t from_stride, int size)
{
	const int side = SQUARE_BYTES / size, rounds = __builtin_ctz(side);
	__m256i rows[2][SQUARE_BYTES / 4];

#pragma GCC unroll 2
	for (int half = 0; half < 2; half++, from += SQUARE_BYTES, to += side * to_stride) {
#pragma GCC unroll 4
		for (int i = 0; i < side; i++)
			rows[0][i] =
				_mm256_loadu2_m128i((const void *)(from + (side + i) * from_stride),
						    (const void *)(from + i * from_stride));
#pragma GCC unroll 2
		for (int round = 0; round < rounds; round++) {
#pragma GCC unroll 2
			for (int i = 0; i < side / 2; i++) {
				__m256i a = rows[round][i], b = rows[round][i + side / 2];

				rows[!round][2 * i] = size == 4 ? _mm256_unpacklo_epi32(a, b) :
								  _mm256_unpacklo_epi64(a, b);
				rows[!round][2 * i + 1] = size == 4 ? _mm256_unpackhi_epi32(a, b) :
								      _mm256_unpackhi_epi64(a, b);
			}
		}
#pragma GCC unroll 4
		for (int i = 0; i < side; i++)
			vstore(to + i * to_stride, rows[rounds & 1][i]);
	}
}
#else
#define HAS_WIDE_SQUARES false
#define transpose_wide_square transpose_square
#endif

/*
 * Squares at the edges overlap their neighbours. Rows that lie far apart may all compete for one
 * set of the cache, so the side with the longer stride is finished a few rows at a time.
 */
VECTOR_INLINE void transpose(struct plane to, struct plane from, int64_t rows, int64_t columns,
			     int size, bool is_wide)
{
	int64_t side = (is_wide ? VECTOR_BYTES : SQUARE_BYTES) / size;
	int64_t to_stride = to.row_stride * size, from_stride = from.column_stride * size;
	bool by_rows = llabs(to_stride) > llabs(from_stride);
	int64_t outer = by_rows ? rows : columns, inner = by_rows ? columns : rows;
	int64_t to_outer = by_rows ? to_stride : size, to_inner = by_rows ? size : to_stride;
	int64_t from_outer = by_rows ? size : from_stride,
		from_inner = by_rows ? from_stride : size;

	for (int64_t i = 0; i < outer; i += side) {
		char *to_strip = to.data + min64(i, outer - side) * to_outer;
		const char *from_strip = from.data + min64(i, outer - side) * from_outer;

		for (int64_t k = 0;
		     k < side && llabs(by_rows ? to_outer : from_outer) >= FAR_STRIDE; k++)
			prefetch_row(by_rows ? to.data : from.data,
				     i + k + max64(side, PREFETCH_ROWS), outer,
				     by_rows ? to_outer : from_outer, inner * size);
		for (int64_t j = 0; j < inner; j += side) {
			char *out = to_strip + min64(j, inner - side) * to_inner;
			const char *in = from_strip + min64(j, inner - side) * from_inner;

			if (is_wide)
				transpose_wide_square(out, to_stride, in, from_stride, size);
			else
				transpose_square(out, to_stride, in, from_stride, size);
		}
	}
}

VECTOR_INLINE void copy_strided(char *restrict to, int64_t to_stride, const char *restrict from,
				int64_t from_stride, int64_t count, int size)
{
	for (int64_t i = 0; i < count; i++)
		move(to + i * to_stride * size, from + i * from_stride * size, size);
}

/* Elements that move one at a time go in fours, because the loop costs as much as a move. */
VECTOR_INLINE void copy_scattered(char *restrict to, int64_t to_stride, const char *restrict from,
				  int64_t from_stride, int64_t count, int size)
{
#pragma GCC unroll 4
	for (int64_t i = 0; i < count; i++)
		move(to + i * to_stride * size, from + i * from_stride * size, size);
}

/* With a small constant step, the compiler loads whole vectors and picks from their lanes. */
VECTOR_INLINE void copy_stepped(char *restrict to, const char *restrict from, int64_t step,
				int64_t count, int size)
{
	if (step == 2)
		copy_strided(to, 1, from, 2, count, size);
	else if (step == 3)
		copy_strided(to, 1, from, 3, count, size);
	else if (step == 4)
		copy_strided(to, 1, from, 4, count, size);
	else
		copy_strided(to, 1, from, -1, count, size);
}

VECTOR_INLINE bool is_small_step(int64_t step)
{
	return step == -1 || (step >= 2 && step <= 4);
}

/* Makes dense rows from a few dense columns, as when planes of colour become pixels. */
VECTOR_INLINE void zip_columns(char *restrict to, const char *restrict from, int64_t stride,
			       int64_t rows, int columns, int size)
{
	for (int64_t row = 0; row < rows; row++)
		for (int i = 0; i < columns; i++)
			move(to + (row * columns + i) * size, from + (i * stride + row) * size,
			     size);
}

VECTOR_INLINE void swap_axes(struct plane *to, struct plane *from, int64_t *rows, int64_t *columns)
{
	int64_t old_rows = *rows;

	*to = (struct plane){ to->data, to->column_stride, to->row_stride };
	*from = (struct plane){ from->data, from->column_stride, from->row_stride };
	*rows = *columns;
	*columns = old_rows;
}

/* Copies the first row of a dense plane to all the others, doubling the finished part each time. */
static void repeat_row(char *data, size_t row_bytes, size_t bytes)
{
	for (size_t done = row_bytes; done < bytes; done *= 2)
		memcpy(data + done, data, min64(done, bytes - done));
}

#define FOR_EACH_ROW(statement)                                            \
	for (int64_t row = 0; row < rows; row++) {                         \
		char *out = to.data + row * to.row_stride * size;          \
		const char *in = from.data + row * from.row_stride * size; \
		statement;                                                 \
	}

VECTOR_INLINE void copy_sized(struct plane to, struct plane from, int64_t rows, int64_t columns,
			      int size)
{
	size_t bytes = columns * size;
	bool dense = to.column_stride == 1, wide = bytes >= SQUARE_BYTES;
	bool zips = dense && to.row_stride == columns && from.row_stride == 1;

	if (dense && from.column_stride == 1 && columns > 1 && bytes <= SHORT_ROW_BYTES) {
		copy_short_rows(to, from, rows, bytes, size);
	} else if (dense && from.column_stride == 1 && wide) {
		FOR_EACH_ROW({
			prefetch_row(from.data, row + PREFETCH_ROWS, rows, from.row_stride * size,
				     bytes);
			prefetch_row(to.data, row + PREFETCH_ROWS, rows, to.row_stride * size,
				     bytes);
			copy_row(out, in, bytes);
		})
	} else if (dense && !from.column_stride) {
		FOR_EACH_ROW(fill_row(out, in, bytes,
				      to.row_stride == columns ? (rows - row) * bytes : bytes,
				      size))
	} else if (zips && columns == 2) {
		zip_columns(to.data, from.data, from.column_stride, rows, 2, size);
	} else if (zips && columns == 3) {
		zip_columns(to.data, from.data, from.column_stride, rows, 3, size);
	} else if (zips && columns == 4) {
		zip_columns(to.data, from.data, from.column_stride, rows, 4, size);
	} else if (dense && is_small_step(from.column_stride) && bytes >= 2 * VECTOR_BYTES) {
		FOR_EACH_ROW(copy_stepped(out, in, from.column_stride, columns, size))
	} else if (dense && from.row_stride == 1 && wide && rows * size >= SQUARE_BYTES) {
		if (HAS_WIDE_SQUARES && size >= 4 && min64(rows, columns) * size >= VECTOR_BYTES)
			transpose(to, from, rows, columns, size, true);
		else
			transpose(to, from, rows, columns, size, false);
	} else {
		/* The inner loop should be long, and should not keep evicting its own lines. */
		if ((columns < 8 && rows > columns) ||
		    (aliases_in_cache(from.column_stride * size) && rows > CACHE_WAYS &&
		     llabs(from.row_stride * size) < CACHE_LINE &&
		     to.row_stride * size < FAR_STRIDE))
			swap_axes(&to, &from, &rows, &columns);
		FOR_EACH_ROW(copy_scattered(out, to.column_stride, in, from.column_stride, columns,
					    size))
	}
}

static void copy_plane(const struct plane *target, const struct plane *source, int64_t rows,
		       int64_t columns, int size);

/* If the rows on both sides alias in the cache, a direct transpose would evict lines half used. */
static __attribute__((noinline)) void transpose_through_buffer(struct plane to, struct plane from,
							       int64_t rows, int64_t columns,
							       int size)
{
	_Alignas(CACHE_LINE) char buffer[BUFFER_SIDE * BUFFER_SIDE * 4];
	int64_t side = size > 4 ? BUFFER_SIDE / 2 : BUFFER_SIDE;
	struct plane between = { buffer, side, 1 };

	for (int64_t row = 0; row < rows; row += side) {
		for (int64_t column = 0; column < columns; column += side) {
			int64_t height = min64(side, rows - row),
				width = min64(side, columns - column);
			struct plane in = from, out = to;

			in.data += (row + column * from.column_stride) * size;
			out.data += (row * to.row_stride + column) * size;
			copy_plane(&between, &in, height, width, size);
			copy_plane(&out, &between, height, width, size);
		}
	}
}

static void copy_plane(const struct plane *target, const struct plane *source, int64_t rows,
		       int64_t columns, int size)
{
	struct plane to = *target, from = *source;
	int64_t all_rows;

	if (to.data == from.data)
		return;
	if (to.column_stride == -1) {
		to.data -= (columns - 1) * size;
		from.data += (columns - 1) * from.column_stride * size;
		to.column_stride = 1;
		from.column_stride = -from.column_stride;
	} else if (to.column_stride != 1 && to.row_stride == 1 && rows > 1) {
		swap_axes(&to, &from, &rows, &columns);
	}
	if (to.column_stride == 1 && from.row_stride == 1 && min64(rows, columns) > CACHE_WAYS &&
	    aliases_in_cache(to.row_stride * size) && aliases_in_cache(from.column_stride * size)) {
		transpose_through_buffer(to, from, rows, columns, size);
		return;
	}
	all_rows = rows;
	if (!from.row_stride && to.column_stride == 1 && to.row_stride == columns)
		rows = 1;

	if (size == 1)
		copy_sized(to, from, rows, columns, 1);
	else if (size == 2)
		copy_sized(to, from, rows, columns, 2);
	else if (size == 4)
		copy_sized(to, from, rows, columns, 4);
	else
		copy_sized(to, from, rows, columns, 8);
	if (rows < all_rows)
		repeat_row(to.data, columns * size, all_rows * columns * size);
}

/*
 * Only whole cache lines are streamed, because a partial line costs a memory transaction of its
 * own.
 */
static void stream_row(char *to, const char *from, size_t bytes)
{
	size_t start = min64(-(uintptr_t)to % CACHE_LINE, bytes);
	size_t end = bytes - (bytes - start) % CACHE_LINE;

	if (start)
		memcpy(to, from, start);
	for (size_t i = start; i < end; i += VECTOR_BYTES)
		vstream(to + i, vload(vu8, from + i));
	if (end < bytes)
		memcpy(to + end, from + end, bytes - end);
}

static void stream_plane(const struct plane *target, const struct plane *source, int64_t rows,
			 int64_t columns, int size)
{
	struct plane to = *target, from = *source;

	if (to.column_stride == 1 && from.column_stride == 1 && columns * size >= 2 * CACHE_LINE)
		FOR_EACH_ROW(stream_row(out, in, columns * size))
	else
		copy_plane(target, source, rows, columns, size);
}

static void fill(char *to, const char *element, int64_t count, int size)
{
	fill_row(to, element, count * size, count * size, size);
}

const struct copy_kernels KERNELS(copy) = { copy_plane, stream_plane, fill };
