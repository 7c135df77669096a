/* SPDX-License-Identifier: MIT */
/* The matrix kernels of one instruction set. */
#include "cpu/kernels/gemm.h"

#include "core/util.h"
#include "cpu/kernels/vector.h"

/* A tile's sums, a row of b and an element of a fill the registers; each row of a takes a pointer.
 */
#if VECTOR_BYTES == 64 || defined(__aarch64__)
enum { TILE_ROWS = 8, TILE_VECTORS = 3, DOT_ROWS = 4, DOT_COLUMNS = 4 };
#else
enum { TILE_ROWS = 6, TILE_VECTORS = 2, DOT_ROWS = 3, DOT_COLUMNS = 4 };
#endif

/* A tile stays in registers only if its loops are unrolled, each size on its own. */
#ifdef __clang__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

/* The last two tiles share their rows evenly: a low tile has too few sums to hide their latency. */
static inline int64_t tile_height(int64_t rows_left)
{
	return rows_left >= 2 * TILE_ROWS ? TILE_ROWS :
	       rows_left > TILE_ROWS	  ? (rows_left + 1) / 2 :
					    rows_left;
}

/* Four lanes out of the eight of two vectors. */
#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a < b)){ __VA_ARGS__ })
#endif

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
#define FLOATING
#include "cpu/kernels/gemm_typed.h"

#define VECTOR vf64
#define TYPED(name) name##_f64
#define FLOATING
#include "cpu/kernels/gemm_typed.h"

#define VECTOR vu32
#define TYPED(name) name##_u32
#include "cpu/kernels/gemm_typed.h"

#define VECTOR vu64
#define TYPED(name) name##_u64
#include "cpu/kernels/gemm_typed.h"

const struct gemm_kernels KERNELS(gemm) = { {
	[LT_F32] = &kernel_f32,
	[LT_F64] = &kernel_f64,
	[LT_U32] = &kernel_u32,
	[LT_U64] = &kernel_u64,
} };
