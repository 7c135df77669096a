/* SPDX-License-Identifier: MIT */
/*
 * Reductions within a tile. Element i of a block is added, in order, to accumulator i % CHAINS,
 * called a chain. Then the second half of the chains is added to the first, until one is left. A
 * dense block keeps its chains in the lanes of a few vectors. Otherwise each lane reduces a block
 * of its own. Both ways give the same bits.
 */
#include "core/util.h"
#include "cpu/map/tile.h"
#include "cpu/ukernels/map/formulas.h"

#define CHAIN_VECTORS (WIDEST_VECTOR / VECTOR_BYTES)

/* The number of chains affects the result only for floats. */
#define CHAINS(size) ((size) == 8 ? 8 : 16)

/* The operations of one reduction on one dtype. The code below is inlined for each reducer. */
struct reducer {
	int size;
	vu8 (*join)(vu8 a, vu8 b);
	/*
	 * Returns a chain's starting value: 0 for a sum, 1 for a product, and the block's `first`
	 * element for a minimum or maximum.
	 */
	vu8 (*start)(vu8 first);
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

VECTOR_INLINE void fold_lines(char *results, const struct fold_block *block, struct reducer reducer)
{
	static const uint8_t masks[2 * WIDEST_VECTOR] = { [0 ... WIDEST_VECTOR - 1] = 0xff };
	size_t bytes = block->length * reducer.size, whole = bytes - bytes % WIDEST_VECTOR;
	const uint8_t *tail_mask = masks + WIDEST_VECTOR - (bytes - whole);
	const char *end = block->data + block->outer * bytes;

	for (const char *row = block->data; row < end; row += bytes, results += reducer.size) {
		vu8 chains[CHAIN_VECTORS];

		for (int v = 0; v < CHAIN_VECTORS; v++)
			chains[v] = reducer.start(vrepeat(row, reducer.size));
		for (size_t i = 0; i < whole; i += WIDEST_VECTOR)
			for (int v = 0; v < CHAIN_VECTORS; v++)
				chains[v] = reducer.join(chains[v],
							 vload(vu8, row + i + v * VECTOR_BYTES));
		for (int v = 0; whole < bytes && v < CHAIN_VECTORS; v++)
			chains[v] =
				pick(vload(vu8, tail_mask + v * VECTOR_BYTES),
				     reducer.join(chains[v],
						  load_before(row, whole + v * VECTOR_BYTES, end)),
				     chains[v]);
		for (int half = CHAIN_VECTORS / 2; half; half /= 2)
			for (int v = 0; v < half; v++)
				chains[v] = reducer.join(chains[v], chains[v + half]);
#pragma GCC unroll 8
		for (int half = VECTOR_BYTES / 2; half >= reducer.size; half /= 2)
			chains[0] = reducer.join(chains[0], second_part(chains[0], half));
		memcpy(results, chains, reducer.size);
	}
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
	const char *end = block->data + block->outer * bytes;

	if (block->inner == 1) {
		fold_lines(results, block, reducer);
		return;
	}
	for (const char *data = block->data; data < end; data += bytes, results += stride)
		for (size_t i = 0; i < stride; i += VECTOR_BYTES)
			vstore(results + i,
			       fold_columns(data + i, stride, block->length, end, reducer));
}

#define ROW_VECTORS 4

/*
 * Reduces chain number `first` for the ROW_VECTORS vectors at byte `at` of each row, and combines
 * it with the first `waiting` subtrees.
 */
VECTOR_INLINE void fold_chain(char *to, const struct fold_rows *rows, size_t at, int first,
			      char (*subtrees)[MAX_FOLDED_ROW_BYTES], int waiting,
			      struct reducer reducer)
{
	size_t stride = rows->stride * reducer.size;
	const char *data = rows->data + at;
	vu8 chain[ROW_VECTORS];

	for (int v = 0; v < ROW_VECTORS; v++)
		chain[v] = reducer.start(vload(vu8, data + v * VECTOR_BYTES));
#pragma GCC unroll 1
	for (int64_t row = first; row < rows->count; row += CHAINS(reducer.size))
		for (int v = 0; v < ROW_VECTORS; v++)
			chain[v] = reducer.join(chain[v],
						vload(vu8, data + row * stride + v * VECTOR_BYTES));
#pragma GCC unroll 1
	for (int level = 0; level < waiting; level++)
		for (int v = 0; v < ROW_VECTORS; v++)
			chain[v] = reducer.join(vload(vu8, subtrees[level] + at + v * VECTOR_BYTES),
						chain[v]);
	for (int v = 0; v < ROW_VECTORS; v++)
		vstore(to + at + v * VECTOR_BYTES, chain[v]);
}

/*
 * Reads along the rows, one chain at a time. The chains are taken in bit-reversed order, so that
 * they combine in the same tree as elsewhere: finished subtrees merge like the carries of a binary
 * counter. A row's last step may overlap the previous one.
 */
VECTOR_INLINE void fold_rows(char *results, struct fold_rows rows, struct reducer reducer)
{
	_Alignas(WIDEST_VECTOR) char subtrees[4][MAX_FOLDED_ROW_BYTES];
	const int64_t bytes = rows.width * reducer.size, step = ROW_VECTORS * VECTOR_BYTES;
	const int chains = CHAINS(reducer.size);

#pragma GCC unroll 1
	for (int done = 0, chain = 0; done < chains; done++) {
		int waiting = __builtin_ctz(~done);
		char *to = done == chains - 1 ? results : subtrees[waiting];

		for (int64_t at = 0; at < bytes; at += step)
			fold_chain(to, &rows, min64(at, bytes - step), chain, subtrees, waiting,
				   reducer);
		chain ^= chains - (chains >> (waiting + 1));
	}
}

#define REDUCER(type, op)                                                      \
	(struct reducer)                                                       \
	{                                                                      \
		sizeof(ELEMENT(type)), op##_##type##_join, op##_##type##_start \
	}

#define DEFINE_FOLD(dtype, type, op, identity)                                                  \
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
		fold(results, block, REDUCER(type, op));                                        \
	}

FOR_ANY(DEFINE_FOLD, add, lit(0))
FOR_ANY(DEFINE_FOLD, mul, lit(1))
FOR_ANY(DEFINE_FOLD, minimum, a)
FOR_ANY(DEFINE_FOLD, maximum, a)

#define DEFINE_ROWS(dtype, type, op)                                                          \
	static __attribute__((flatten)) void op##_##type##_rows(char *results,                \
								const struct fold_rows *rows) \
	{                                                                                     \
		fold_rows(results, *rows, REDUCER(type, op));                                 \
	}

FOR_FLOAT(DEFINE_ROWS, add)
FOR_FLOAT(DEFINE_ROWS, mul)
FOR_FLOAT(DEFINE_ROWS, minimum)
FOR_FLOAT(DEFINE_ROWS, maximum)

/* Returns all ones in the lanes where the element equals the extreme. */
typedef vu8 matcher(vu8 elements, vu8 extremes);

/*
 * Returns, in every byte of each lane, the number of the first of `count` vectors that matches in
 * that lane, or 255 if none does.
 */
VECTOR_INLINE vu8 first_matches(const char *data, size_t stride, int count, const char *end,
				vu8 extremes, matcher *matches)
{
	vu8 first = vsplat(vu8, 255), number = vsplat(vu8, count);

	while (count--) {
		number -= 1;
		first = pick(matches(load_before(data, count * stride, end), extremes), number,
			     first);
	}
	return first;
}

VECTOR_INLINE void find(uint8_t *positions, const char *extremes, const struct fold_block *block,
			int size, matcher *matches)
{
	const int lanes = VECTOR_BYTES / size, inner = block->inner, length = block->length;
	size_t stride = inner * size, bytes = length * stride;
	const char *data = block->data, *end = data + block->outer * bytes;

	/* Reading past the end of a row is harmless, because the row's own match comes first. */
	for (; inner == 1 && data < end; data += bytes, extremes += size) {
		vu8 first = first_matches(data, VECTOR_BYTES, ceil_div(length, lanes), end,
					  vrepeat(extremes, size), matches);
		int least = length - 1;

		for (int i = 0; i < lanes; i++)
			least = min64(least, first[i * size] * lanes + i);
		*positions++ = least;
	}
	for (; data < end; data += bytes, extremes += stride, positions += inner) {
		for (int j = 0; j < inner; j += lanes) {
			vu8 first = first_matches(data + j * size, stride, length, end,
						  vload(vu8, extremes + j * size), matches);

			for (int i = 0; i < lanes; i++)
				positions[j + i] = first[i * size];
		}
	}
}

/* A NaN element always matches, because the extreme of a block that contains a NaN is NaN. */
#define DEFINE_FIND(dtype, type, ...)                                                              \
	static inline vu8 matches_##type(vu8 a, vu8 b)                                             \
	{                                                                                          \
		return (vu8)(((type)a == (type)b) | ((type)a != (type)a));                         \
	}                                                                                          \
	static __attribute__((flatten)) void find_##type(uint8_t *positions, const char *extremes, \
							 const struct fold_block *block)           \
	{                                                                                          \
		find(positions, extremes, block, sizeof(ELEMENT(type)), matches_##type);           \
	}
FOR_ANY(DEFINE_FIND, )

#define FOLD_ENTRY(dtype, type, op) [dtype] = op##_##type##_fold,
#define ROWS_ENTRY(dtype, type, op) [dtype] = op##_##type##_rows,
#define FIND_ENTRY(dtype, type, ...) [dtype] = find_##type,

const struct fold_kernels KERNELS(fold) = {
	.fold_rows = {
		[FOLD_SUM] = { FOR_FLOAT(ROWS_ENTRY, add) },
		[FOLD_PRODUCT] = { FOR_FLOAT(ROWS_ENTRY, mul) },
		[FOLD_MIN] = { FOR_FLOAT(ROWS_ENTRY, minimum) },
		[FOLD_MAX] = { FOR_FLOAT(ROWS_ENTRY, maximum) },
	},
	.fold = {
		[FOLD_SUM] = { FOR_ANY(FOLD_ENTRY, add) },
		[FOLD_PRODUCT] = { FOR_ANY(FOLD_ENTRY, mul) },
		[FOLD_MIN] = { FOR_ANY(FOLD_ENTRY, minimum) },
		[FOLD_MAX] = { FOR_ANY(FOLD_ENTRY, maximum) },
	},
	.find = { FOR_ANY(FIND_ENTRY, ) },
};
