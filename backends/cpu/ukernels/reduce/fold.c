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
	bool is_associative; /* this is false for floats' sums and products, which round */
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
	for (; count == 1 && reducer.is_associative && i + four <= whole; i += four)
		for (int v = 0; v < CHAIN_VECTORS; v++)
			chains[0][v] = reducer.join(
				chains[0][v], join_four(data + i + v * VECTOR_BYTES, reducer));
	for (; i < whole; i += WIDEST_VECTOR) {
		for (int line = 0; line < count; line++) {
			const char *next = data + line * stride + i;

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
	const int64_t pairs = reducer.is_associative ? 0 : block.outer / 2;

	for (int64_t line = 0; line < pairs; line++)
		fold_together(2, results + line * reducer.size, block.data + line * pitch, pitch,
			      pairs, bytes, block.end, reducer);
	for (int64_t line = 2 * pairs; line < block.outer; line++)
		fold_together(1, results + line * reducer.size, block.data + line * pitch, pitch, 0,
			      bytes, block.end, reducer);
}

/*
 * Reduces one block in each lane. A block's elements are `stride` bytes apart. Chains that would
 * get no element are skipped, which does not change the result.
 */
VECTOR_INLINE vu8 fold_columns(const char *data, size_t stride, size_t length, const char *end,
			       struct reducer reducer)
{
	size_t count = min64(CHAINS(reducer.size), length), step = CHAINS(reducer.size) * stride;
	vu8 chains[CHAINS(1)], start = reducer.start(load_before(data, 0, end));
	size_t room = end - data, limit = length * stride;
	size_t safe = room < VECTOR_BYTES ? 0 : min64(limit, room - VECTOR_BYTES + 1);

	chains[0] = start;
#pragma GCC unroll 1
	for (size_t i = 0; i < count; i++) {
		size_t offset = i * stride;
		vu8 chain = start;

		for (; offset < safe; offset += step)
			chain = reducer.join(chain, vload(vu8, data + offset));
		for (; unlikely(offset < limit); offset += step)
			chain = reducer.join(chain, load_last(data + offset, end));
		chains[i] = chain;
	}
#pragma GCC unroll 1
	for (size_t half = CHAINS(reducer.size) / 2; half; count = min64(count, half), half /= 2)
#pragma GCC unroll 1
		for (size_t i = half; i < count; i++)
			chains[i - half] = reducer.join(chains[i - half], chains[i]);
	return chains[0];
}

VECTOR_INLINE void fold(char *results, const struct fold_block *block, struct reducer reducer)
{
	size_t stride = block->inner * reducer.size, bytes = block->length * stride;
	const char *last = block->data + block->outer * bytes, *end = block->end;

	if (block->inner == 1) {
		fold_lines(results, *block, reducer);
		return;
	}
	for (const char *data = block->data; data < last; data += bytes, results += stride)
		for (size_t i = 0; i < stride; i += VECTOR_BYTES)
			vstore(results + i,
			       fold_columns(data + i, stride, block->length, end, reducer));
}

/* A sweep along the rows reads this many of them together, a strip of vectors at a time. */
#define SWEPT_ROWS 4
#define STRIP_VECTORS 4

/* Loads the elements that belong to the chains at byte `at`. */
VECTOR_INLINE vu8 load_row(const char *row, size_t at, struct reducer reducer)
{
	return reducer.widen ? reducer.widen(row + at / 2) : vload(vu8, row + at);
}

VECTOR_INLINE void accumulate_strip(char *chains, struct fold_rows rows, size_t at, int vectors,
				    bool starts, struct reducer reducer)
{
	const char *data = rows.data;
	vu8 strip[STRIP_VECTORS];

	for (int v = 0; v < vectors; v++)
		strip[v] = starts ? reducer.start(load_row(data, at + v * VECTOR_BYTES, reducer)) :
				    vload(vu8, chains + at + v * VECTOR_BYTES);
#pragma GCC unroll 1
	for (int64_t row = 0; row < rows.count; row++, data += rows.stride)
		for (int v = 0; v < vectors; v++)
			strip[v] = reducer.join(strip[v],
						load_row(data, at + v * VECTOR_BYTES, reducer));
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

#define REDUCER(type, op, associative)                                                            \
	(struct reducer)                                                                          \
	{                                                                                         \
		sizeof(ELEMENT(type)), op##_##type##_join, op##_##type##_start, NULL, associative \
	}

#define DEFINE_FOLD(dtype, type, op, identity, associative)                                     \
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
		fold(results, block, REDUCER(type, op, associative));                           \
	}                                                                                       \
	static __attribute__((flatten)) void op##_##type##_accumulate(                          \
		char *chains, const struct fold_rows *rows, bool starts)                        \
	{                                                                                       \
		accumulate(chains, *rows, starts, REDUCER(type, op, associative));              \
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

FOR_FLOAT(DEFINE_FOLD, add, lit(0), false)
FOR_FLOAT(DEFINE_FOLD, mul, lit(1), false)
FOR_INTEGER(DEFINE_FOLD, add, lit(0), true)
FOR_INTEGER(DEFINE_FOLD, mul, lit(1), true)
FOR_INTEGER(DEFINE_FOLD, minimum, a, true)
FOR_INTEGER(DEFINE_FOLD, maximum, a, true)
FOR_FLOAT(DEFINE_FOLD, least, a, true)
FOR_FLOAT(DEFINE_FOLD, greatest, a, true)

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

/* Adds each pair of unsigned fields of `size` bytes, into one field of twice that size. */
VECTOR_INLINE vu64 add_pairs(vu64 fields, int size)
{
	const uint64_t evens = UINT64_MAX / (((uint64_t)1 << 8 * size) + 1);

	return (fields & evens) + (fields >> 8 * size & evens);
}

/* This many sums of two bytes fit in 16 bits. */
#define MAX_PAIR_SUMS 128

/* A signed element is made unsigned by adding `bias`, which is the value of its sign bit. */
VECTOR_INLINE vu64 unsigned_fields(vu8 elements, int size, uint64_t bias, bool is_bool)
{
	if (is_bool)
		return (vu64)((elements != 0) & 1);
	return (vu64)elements ^ bias * (UINT64_MAX / (((uint64_t)1 << 8 * size) - 1));
}

VECTOR_INLINE void widening_sum(char *results, const struct fold_block *block, int size,
				uint64_t bias, bool is_bool)
{
	const size_t bytes = block->length * size, whole = bytes - bytes % VECTOR_BYTES;
	const vu64 tail_mask = vload(vu64, mask_of_first(bytes - whole));

	for (int64_t line = 0; line < block->outer; line++) {
		const char *data = block->data + line * bytes;
		vu64 total = { 0 }, sums = { 0 };
		uint64_t sum = -bias * block->length;
		size_t at = 0;

		if (whole < bytes)
			sums = add_pairs(unsigned_fields(load_before(data, whole, block->end), size,
							 bias, is_bool) &
						 tail_mask,
					 size);
		do {
			size_t stop = min64(whole, at + (MAX_PAIR_SUMS - 1) * VECTOR_BYTES);

#pragma GCC unroll 2
			for (; at < stop; at += VECTOR_BYTES)
				sums += add_pairs(
					unsigned_fields(vload(vu8, data + at), size, bias, is_bool),
					size);
			for (int field = 2 * size; field < 8; field *= 2)
				sums = add_pairs(sums, field);
			total += sums;
			sums = (vu64){ 0 };
		} while (at < whole);
		for (int i = 0; i < LANES(vu64); i++)
			sum += total[i];
		memcpy(results + line * sizeof(sum), &sum, sizeof(sum));
	}
}

/* clang-format off */
#define FOR_NARROW(X)                                  \
	X(LT_BOOL, 1, 0)                               \
	X(LT_I8, 1, 0x80)         X(LT_U8, 1, 0)       \
	X(LT_I16, 2, 0x8000)      X(LT_U16, 2, 0)      \
	X(LT_I32, 4, 0x80000000u) X(LT_U32, 4, 0)
/* clang-format on */

#define DEFINE_WIDENING_SUM(dtype, size, bias)                                 \
	static void sum_##dtype(char *results, const struct fold_block *block) \
	{                                                                      \
		widening_sum(results, block, size, bias, dtype == LT_BOOL);    \
	}
FOR_NARROW(DEFINE_WIDENING_SUM)

#include "cpu/ukernels/reduce/fold_find.h"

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
	.find = { FOR_ANY(FIND_ENTRY, ) },
	.widening_sum = { FOR_NARROW(WIDENING_ENTRY) },
};
