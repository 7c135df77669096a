/* SPDX-License-Identifier: MIT */
/* The matrix micro-kernels of one instruction set. */
#include "cpu/ukernels/gemm/gemm.h"

#include "core/util.h"
#include "cpu/ukernels/finish_vector.h"
#include "cpu/ukernels/optimizer.h"
#include "cpu/ukernels/quads.h"

/*
 * A tile is TILE_ROWS rows (BLIS's MR) by TILE_VECTORS vectors (NR). Its sums, one row of b and one
 * element of a must fit in the vector registers, and each row of a needs a register for its
 * pointer.
 */
#if VECTOR_BYTES == 64 || defined(__aarch64__)
enum { TILE_ROWS = 8, TILE_VECTORS = 3, DOT_ROWS = 4, DOT_COLUMNS = 4 };
#define FOR_EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)
#else
enum { TILE_ROWS = 6, TILE_VECTORS = 2, DOT_ROWS = 3, DOT_COLUMNS = 4 };
#define FOR_EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
#endif
_Static_assert(TILE_VECTORS <= 3, "row_of_tiles() has edge tiles of only one and two vectors");

/*
 * The last two tiles share their rows evenly, because a tile of very few rows has too few
 * independent sums to hide the latency of a multiply-add.
 */
static inline int64_t tile_height(int64_t rows_left)
{
	return rows_left >= 2 * TILE_ROWS ? TILE_ROWS :
	       rows_left > TILE_ROWS	  ? (rows_left + 1) / 2 :
					    rows_left;
}

enum { SMALL_ROWS = 4 };

/* A shorter depth does not repay the set-up of the prefetching tiles in gemm_deep.h. */
enum { MIN_DEEP_TILE = 32 };

/*
 * Memory that a later tile needs. A tile prefetches `step` bytes of it for every two steps of
 * depth.
 */
struct lookahead {
	const char *next;
	int64_t step;
};

typedef void deep_tile(const struct gemm_block *block, const char *b, int64_t row, int64_t column,
		       struct lookahead ahead);

/* The tiles in gemm_streamed.h prefetch this far along each row of b. */
enum { STREAM_LEAD = 768 };

typedef void streamed_tile(const struct gemm_block *block, int64_t row, int64_t column,
			   int64_t lead);

static inline void prefetch_to_l2(const char *address)
{
	__builtin_prefetch(address, 0, 2);
}

/*
 * Returns the offset to a row a few steps ahead. Packing prefetches that row, because the hardware
 * prefetcher cannot follow the jumps between rows.
 */
static inline int64_t distance_ahead(const struct gemm_source *source, int64_t p)
{
	enum { ROWS_AHEAD = 8 };

	return source->depth_offsets[min64(p + ROWS_AHEAD, source->depth - 1)] -
	       source->depth_offsets[p];
}

/* Picks four of the eight lanes of two vectors. */
#define SHUFFLE __builtin_shufflevector

static inline bool four_are_dense(const int64_t *offsets, int64_t size)
{
	return offsets[1] == offsets[0] + size && offsets[2] == offsets[0] + 2 * size &&
	       offsets[3] == offsets[0] + 3 * size;
}

static inline char *row_at(const struct gemm_rows *rows, int64_t row, int64_t offset)
{
	return rows->data + rows->offsets[row] + offset;
}

#define VECTOR vf32
#define TYPED(name) name##_f32
#define FINISHES
#define FLOATING
#include "cpu/ukernels/gemm/gemm_typed.h"

#define VECTOR vf64
#define TYPED(name) name##_f64
#define FLOATING
#include "cpu/ukernels/gemm/gemm_typed.h"

#define VECTOR vu32
#define TYPED(name) name##_u32
#include "cpu/ukernels/gemm/gemm_typed.h"

#define VECTOR vu64
#define TYPED(name) name##_u64
#include "cpu/ukernels/gemm/gemm_typed.h"

const struct gemm_kernels KERNELS(gemm) = {
	.of = { [LT_F32] = &kernel_f32,
		[LT_F64] = &kernel_f64,
		[LT_U32] = &kernel_u32,
		[LT_U64] = &kernel_u64 },
};
