/* SPDX-License-Identifier: MIT */
/*
 * Reductions within a tile. A dense block keeps its chains in the lanes of a few vectors. Otherwise
 * each lane reduces a block of its own.
 */
#include "cpu/ukernels/reduce/fold.h"

#include "core/util.h"
#include "cpu/ukernels/halves.h"
#include "cpu/ukernels/lanes.h"
#include "cpu/ukernels/map/formulas.h"

#define CHAIN_VECTORS (WIDEST_VECTOR / VECTOR_BYTES)

/* The hardware prefetcher stops at the end of a page, so a line is fetched one page ahead. */
#define PREFETCH_BYTES 4096

/*
 * How far the order of a fold's steps is free. The sums and products of floats round, and their
 * extremes keep the first of two zeros.
 */
enum order { FIXED_ORDER, ANY_GROUPING, ANY_ORDER };

/* The operations of one reduction on one dtype. The code below is inlined for each reducer. */
struct reducer {
	int size;
	vu8 (*join)(vu8 a, vu8 b);
	/*
	 * Returns a chain's starting value: 0 for a sum, 1 for a product, and the block's `first`
	 * element for a minimum or maximum.
	 */
	vu8 (*start)(vu8 first);
	/* This is NULL, or makes a vector from half as many bytes. Only accumulate() uses it. */
	vu8 (*widen)(const char *from);
	enum order order;
	/* If this is set, accumulate() uses it to make a term from an element and its centre. */
	vu8 (*term)(vu8 element, vu8 centre);
};

static __attribute__((noinline)) vu8 load_last(const char *data, const char *end)
{
	return vload_part(vu8, data, end - data);
}

/* Loads a vector. It may read past the end of a row, but never past `end`, the end of the tile. */
VECTOR_INLINE vu8 load_before(const char *data, size_t offset, const char *end)
{
	if (likely(offset + VECTOR_BYTES <= (size_t)(end - data)))
		return vload(vu8, data + offset);
	return load_last(data + min64(offset, end - data), end);
}

/* Returns the address of WIDEST_VECTOR bytes, of which the first `bytes` are all ones. */
VECTOR_INLINE const uint8_t *mask_of_first(size_t bytes)
{
	static const uint8_t masks[2 * WIDEST_VECTOR] = { [0 ... WIDEST_VECTOR - 1] = 0xff };

	return masks + WIDEST_VECTOR - bytes;
}

/* Returns a vector whose first `bytes` bytes are the second `bytes` bytes of `value`. */
VECTOR_INLINE vu8 second_part(vu8 value, int bytes)
{
	vu64 words = (vu64)value, moved;

	if (bytes < 8)
		return (vu8)(words >> 8 * bytes);
#pragma GCC unroll 8
	for (int i = 0; i < LANES(vu64); i++)
		moved[i] = words[i ^ bytes / 8];
	return (vu8)moved;
}

/* Joins a chain's next four elements with each other, which need not wait for the chain. */
VECTOR_INLINE vu8 join_four(const char *data, struct reducer reducer)
{
	vu8 joined = vload(vu8, data);

	for (int i = 1; i < 4; i++)
		joined = reducer.join(joined, vload(vu8, data + i * WIDEST_VECTOR));
	return joined;
}

/* Adds a line's elements from byte `whole` on, which are few, and joins its chains. */
VECTOR_INLINE void finish_line(char *result, vu8 *chains, const char *line, size_t whole,
			       size_t bytes, const char *end, struct reducer reducer)
{
	const uint8_t *tail_mask = mask_of_first(bytes - whole);

	for (int v = 0; whole < bytes && v < CHAIN_VECTORS; v++)
		chains[v] = pick(
			vload(vu8, tail_mask + v * VECTOR_BYTES),
			reducer.join(chains[v], load_before(line, whole + v * VECTOR_BYTES, end)),
			chains[v]);
	for (int half = CHAIN_VECTORS / 2; half; half /= 2)
		for (int v = 0; v < half; v++)
			chains[v] = reducer.join(chains[v], chains[v + half]);
#pragma GCC unroll 8
	for (int half = VECTOR_BYTES / 2; half >= reducer.size; half /= 2)
		chains[0] = reducer.join(chains[0], second_part(chains[0], half));
	memcpy(result, chains, reducer.size);
}

/* Reduces one line, or two that are `apart` lines apart. A line starts every `pitch` bytes. */
VECTOR_INLINE void fold_together(int count, char *results, const char *data, size_t pitch,
				 size_t apart, size_t bytes, const char *end,
				 struct reducer reducer)
{
	const size_t stride = apart * pitch;
	const size_t whole = bytes - bytes % WIDEST_VECTOR, four = 4 * WIDEST_VECTOR;
	vu8 chains[2][CHAIN_VECTORS];
	size_t i = 0;

	for (int line = 0; line < count; line++)
		for (int v = 0; v < CHAIN_VECTORS; v++)
			chains[line][v] =
				reducer.start(vrepeat(data + line * stride, reducer.size));
	for (; count == 1 && reducer.order != FIXED_ORDER && i + four <= whole; i += four) {
		prefetch_bytes(data + i + PREFETCH_BYTES, four);
		for (int v = 0; v < CHAIN_VECTORS; v++)
			chains[0][v] = reducer.join(
				chains[0][v], join_four(data + i + v * VECTOR_BYTES, reducer));
	}
	for (; i < whole; i += WIDEST_VECTOR) {
		for (int line = 0; line < count; line++) {
			const char *next = data + line * stride + i;

			__builtin_prefetch(next + PREFETCH_BYTES);
			for (int v = 0; v < CHAIN_VECTORS; v++)
				chains[line][v] = reducer.join(chains[line][v],
							       vload(vu8, next + v * VECTOR_BYTES));
		}
	}
#pragma GCC unroll 2
	for (int line = 0; line < count; line++)
		finish_line(results + line * apart * reducer.size, chains[line],
			    data + line * stride, whole, bytes, end, reducer);
}

/*
 * Where each addition must wait for the one before it, two lines take turns. They come from the two
 * halves of the block, because memory serves two distant streams faster than one.
 */
VECTOR_INLINE void fold_lines(char *results, struct fold_block block, struct reducer reducer)
{
	const size_t bytes = block.length * reducer.size, pitch = bytes + block.gap * reducer.size;
	const int64_t pairs = reducer.order == FIXED_ORDER ? block.outer / 2 : 0;

	for (int64_t line = 0; line < pairs; line++)
		fold_together(2, results + line * reducer.size, block.data + line * pitch, pitch,
			      pairs, bytes, block.end, reducer);
	for (int64_t line = 2 * pairs; line < block.outer; line++)
		fold_together(1, results + line * reducer.size, block.data + line * pitch, pitch, 0,
			      bytes, block.end, reducer);
}

/* A padded copy of a tile's last bytes, from which a whole vector can be loaded. */
struct tile_end {
	const char *start; /* a load from here on would pass the end of the tile */
	char copy[2 * VECTOR_BYTES];
};

static __attribute__((noinline)) void copy_tile_end(struct tile_end *end,
						    const struct fold_block *block)
{
	end->start = block->end - min64(block->end - block->data, VECTOR_BYTES - 1);
	vstore(end->copy, load_last(end->start, block->end));
	vstore(end->copy + VECTOR_BYTES, (vu8){ 0 });
}

VECTOR_INLINE vu8 load_within(const char *data, const struct tile_end *end)
{
	return vload(vu8, likely(data < end->start) ? data : end->copy + (data - end->start));
}

/* A block of up to this many elements needs only as many chains. The others would stay empty. */
#define FEW_CHAINS 4

/* Reduces one block in each lane, with `count` chains. Its elements are `stride` bytes apart. */
VECTOR_INLINE vu8 fold_columns(int count, const char *data, size_t stride, int64_t length,
			       const struct tile_end *end, struct reducer reducer)
{
	vu8 chains[CHAINS(1)];

#pragma GCC unroll 16
	for (int i = 0; i < count; i++)
		chains[i] = reducer.start(load_within(data, end));
	for (; length > 0; length -= count) {
#pragma GCC unroll 16
		for (int i = 0; i < count; i++, data += stride) {
			if (i == length)
				break;
			chains[i] = reducer.join(chains[i], load_within(data, end));
		}
	}
#pragma GCC unroll 4
	for (int round = 1; round <= __builtin_ctz(count); round++)
#pragma GCC unroll 8
		for (int i = 0, half = count >> round; i < half; i++)
			chains[i] = reducer.join(chains[i], chains[i + half]);
	return chains[0];
}

VECTOR_INLINE void fold(char *results, const struct fold_block *block, struct reducer reducer)
{
	const int64_t length = block->length;
	const size_t stride = block->inner * reducer.size, bytes = length * stride;
	const char *last = block->data + block->outer * bytes;
	const bool needs_few = reducer.order == ANY_ORDER || length <= FEW_CHAINS;
	struct tile_end end;

	if (block->inner == 1) {
		fold_lines(results, *block, reducer);
		return;
	}
	copy_tile_end(&end, block);
	for (const char *data = block->data; data < last; data += bytes, results += stride)
		for (size_t i = 0; i < stride; i += VECTOR_BYTES)
			vstore(results + i, needs_few ?
						    fold_columns(FEW_CHAINS, data + i, stride,
								 length, &end, reducer) :
						    fold_columns(CHAINS(reducer.size), data + i,
								 stride, length, &end, reducer));
}

/* A sweep along the rows reads this many of them together, a strip of vectors at a time. */
#define SWEPT_ROWS 4
#define STRIP_VECTORS 4

/* Loads the elements that belong to the chains at byte `at`. */
VECTOR_INLINE vu8 load_row(const char *row, const char *centres, size_t at, struct reducer reducer)
{
	if (reducer.term)
		return reducer.term(vload(vu8, row + at), vload(vu8, centres + at));
	return reducer.widen ? reducer.widen(row + at / 2) : vload(vu8, row + at);
}

VECTOR_INLINE void accumulate_strip(char *chains, struct fold_rows rows, size_t at, int vectors,
				    bool starts, struct reducer reducer)
{
	const char *data = rows.data;
	vu8 strip[STRIP_VECTORS];

	for (int v = 0; v < vectors; v++)
		strip[v] = starts ? reducer.start(load_row(data, rows.centres,
							   at + v * VECTOR_BYTES, reducer)) :
				    vload(vu8, chains + at + v * VECTOR_BYTES);
#pragma GCC unroll 1
	for (int64_t row = 0; row < rows.count; row++, data += rows.stride)
		for (int v = 0; v < vectors; v++)
			strip[v] = reducer.join(strip[v], load_row(data, rows.centres,
								   at + v * VECTOR_BYTES, reducer));
	for (int v = 0; v < vectors; v++)
		vstore(chains + at + v * VECTOR_BYTES, strip[v]);
}

/* Accumulates the rows' bytes from `at` on, which are less than a vector. */
VECTOR_INLINE void accumulate_tail(char *chains, struct fold_rows rows, size_t at, bool starts,
				   struct reducer reducer)
{
#pragma GCC unroll 1
	for (int64_t row = 0; row < rows.count; row++, starts = false) {
		const int shrinks = reducer.widen ? 2 : 1;
		vu8 part =
			load_some_bytes(rows.data + row * rows.stride + at / shrinks,
					(rows.bytes - at) / reducer.size, reducer.size / shrinks);

		if (reducer.widen)
			part = reducer.widen((const char *)&part);
		if (reducer.term)
			part = reducer.term(part, load_some_bytes(rows.centres + at,
								  (rows.bytes - at) / reducer.size,
								  reducer.size));
		vstore(chains + at,
		       reducer.join(starts ? reducer.start(part) : vload(vu8, chains + at), part));
	}
}

VECTOR_INLINE void accumulate(char *chains, struct fold_rows rows, bool starts,
			      struct reducer reducer)
{
	const size_t bytes = rows.bytes, strip = STRIP_VECTORS * VECTOR_BYTES;

	for (int64_t left = rows.count; left > 0; left -= SWEPT_ROWS, starts = false) {
		size_t at = 0;

		rows.count = min64(left, SWEPT_ROWS);
		for (; at + strip <= bytes; at += strip)
			accumulate_strip(chains, rows, at, STRIP_VECTORS, starts, reducer);
#pragma GCC unroll 1
		for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
			accumulate_strip(chains, rows, at, 1, starts, reducer);
		if (at < bytes)
			accumulate_tail(chains, rows, at, starts, reducer);
		rows.data += SWEPT_ROWS * rows.stride;
	}
}

#define REDUCER(type, op, order)                                                            \
	(struct reducer)                                                                    \
	{                                                                                   \
		sizeof(ELEMENT(type)), op##_##type##_join, op##_##type##_start, NULL, order \
	}

#define DEFINE_FOLD(dtype, type, op, identity, order)                                           \
	static inline vu8 op##_##type##_join(vu8 a, vu8 b)                                      \
	{                                                                                       \
		return (vu8)op##_##type((type)a, (type)b, (type)b);                             \
	}                                                                                       \
	static inline vu8 op##_##type##_start(vu8 first)                                        \
	{                                                                                       \
		__attribute__((unused)) type a = (type)first;                                   \
                                                                                                \
		return (vu8)(identity);                                                         \
	}                                                                                       \
	static __attribute__((flatten)) void op##_##type##_fold(char *results,                  \
								const struct fold_block *block) \
	{                                                                                       \
		fold(results, block, REDUCER(type, op, order));                                 \
	}                                                                                       \
	static __attribute__((flatten)) void op##_##type##_accumulate(                          \
		char *chains, const struct fold_rows *rows, bool starts)                        \
	{                                                                                       \
		accumulate(chains, *rows, starts, REDUCER(type, op, order));                    \
	}

/*
 * These take half the instructions of the op table's minimum and maximum. They keep `a` on a tie
 * or if it is NaN, and turn a NaN in `b` into the NaN whose bits are all ones.
 */
#define DEFINE_EXTREME(dtype, type, name, extreme)                    \
	VECTOR_INLINE type name##_##type(type a, type b, type unused) \
	{                                                             \
		return (type)((vu8)extreme(b, a) | (vu8)(b != b));    \
	}
FOR_FLOAT(DEFINE_EXTREME, least, vmin)
FOR_FLOAT(DEFINE_EXTREME, greatest, vmax)

FOR_FLOAT(DEFINE_FOLD, add, lit(0), FIXED_ORDER)
FOR_FLOAT(DEFINE_FOLD, mul, lit(1), FIXED_ORDER)
FOR_INTEGER(DEFINE_FOLD, add, lit(0), ANY_ORDER)
FOR_INTEGER(DEFINE_FOLD, mul, lit(1), ANY_ORDER)
FOR_INTEGER(DEFINE_FOLD, minimum, a, ANY_ORDER)
FOR_INTEGER(DEFINE_FOLD, maximum, a, ANY_ORDER)
FOR_FLOAT(DEFINE_FOLD, least, a, ANY_GROUPING)
FOR_FLOAT(DEFINE_FOLD, greatest, a, ANY_GROUPING)

#define DEFINE_CENTRED_SUM(dtype, type, name, power)                       \
	static inline vu8 name##_##type##_term(vu8 element, vu8 centre)    \
	{                                                                  \
		type distance = (type)element - (type)centre;              \
                                                                           \
		return (vu8)(power == 2 ? distance * distance : distance); \
	}                                                                  \
	static __attribute__((flatten)) void name##_##type##_accumulate(   \
		char *chains, const struct fold_rows *rows, bool starts)   \
	{                                                                  \
		struct reducer reducer = REDUCER(type, add, FIXED_ORDER);  \
                                                                           \
		reducer.term = name##_##type##_term;                       \
		accumulate(chains, *rows, starts, reducer);                \
	}
FOR_FLOAT(DEFINE_CENTRED_SUM, distances, 1)
FOR_FLOAT(DEFINE_CENTRED_SUM, squares, 2)

static inline vu8 widen_bf16(const char *from)
{
	return (vu8)(load_extended(from) << 16);
}

static __attribute__((flatten)) void accumulate_bf16(char *chains, const struct fold_rows *rows,
						     bool starts)
{
	accumulate(chains, *rows, starts,
		   (struct reducer){ sizeof(float), add_vf32_join, add_vf32_start, widen_bf16 });
}

#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
static inline vu8 widen_f16(const char *from)
{
	return (vu8)load_f16(from);
}

static __attribute__((flatten)) void accumulate_f16(char *chains, const struct fold_rows *rows,
						    bool starts)
{
	accumulate(chains, *rows, starts,
		   (struct reducer){ sizeof(float), add_vf32_join, add_vf32_start, widen_f16 });
}
#else
#define accumulate_f16 NULL
#endif

#include "cpu/ukernels/reduce/fold_find.h"
#include "cpu/ukernels/reduce/fold_widening.h"

#define ENTRY(dtype, type, op, kernel) [dtype] = op##_##type##_##kernel,
#define FIND_ENTRY(dtype, type, ...) [dtype] = find_##type,
#define WIDENING_ENTRY(dtype, ...) [dtype] = sum_##dtype,

/* clang-format off */
#define BY_FOLD(kernel) {                                                                       \
	[FOLD_SUM] = { FOR_ANY(ENTRY, add, kernel) },                                           \
	[FOLD_PRODUCT] = { FOR_ANY(ENTRY, mul, kernel) },                                       \
	[FOLD_MIN] = { FOR_INTEGER(ENTRY, minimum, kernel) FOR_FLOAT(ENTRY, least, kernel) },    \
	[FOLD_MAX] = { FOR_INTEGER(ENTRY, maximum, kernel) FOR_FLOAT(ENTRY, greatest, kernel) }, \
}
/* clang-format on */

const struct fold_kernels KERNELS(fold) = {
	.fold = BY_FOLD(fold),
	.accumulate = BY_FOLD(accumulate),
	.accumulate_halves = { [LT_F16] = accumulate_f16, [LT_BF16] = accumulate_bf16 },
	.accumulate_distances = { FOR_FLOAT(ENTRY, distances, accumulate) },
	.accumulate_squares = { FOR_FLOAT(ENTRY, squares, accumulate) },
	.find = { FOR_ANY(FIND_ENTRY, ) },
	.widening_sum = { FOR_NARROW(WIDENING_ENTRY) },
};
