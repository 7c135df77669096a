/* SPDX-License-Identifier: MIT */
/*
 * The matrix micro-kernels for one type. gemm.c defines VECTOR and TYPED, FLOATING for floats, and
 * FINISHES for f32.
 */
#define SCALAR ELEMENT(VECTOR)
#define SIZE ((int64_t)sizeof(SCALAR))
#define WIDTH LANES(VECTOR)
#define TILE_COLUMNS (TILE_VECTORS * WIDTH)
#define PANEL_ROW (TILE_COLUMNS * SIZE)

#ifdef FLOATING
#define MULTIPLY_ADD vfma
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

/* Adds the addend to a few sums, and stores them in a row of c. */
static __attribute__((noinline)) void TYPED(store_scalars)(const struct gemm_block *block,
							   int64_t row, int64_t column,
							   const SCALAR *sums, int64_t count)
{
	SCALAR *c = (SCALAR *)row_at(&block->c, row, column * SIZE);
	const SCALAR *addend =
		block->addend.data ? (SCALAR *)row_at(&block->addend, row, column * SIZE) : NULL;

	for (int64_t j = 0; j < count; j++)
		c[j] = addend ? sums[j] + addend[j] : sums[j];
}

#include "cpu/ukernels/gemm/gemm_dots.h"
#include "cpu/ukernels/gemm/gemm_pack.h"
#include "cpu/ukernels/gemm/gemm_small.h"
#include "cpu/ukernels/gemm/gemm_tiles.h"
#ifdef FLOATING
#include "cpu/ukernels/gemm/gemm_deep.h"
#include "cpu/ukernels/gemm/gemm_streamed.h"
#endif

static void TYPED(add)(char *sums, const char *terms, int64_t count)
{
	for (int64_t i = 0; i < count; i++)
		((SCALAR *)sums)[i] += ((const SCALAR *)terms)[i];
}

static const struct gemm_kernel TYPED(kernel) = {
	.tile_rows = TILE_ROWS,
	.tile_columns = TILE_COLUMNS,
	.lanes = WIDTH,
	.pack = TYPED(pack),
	.pack_strips = TYPED(pack_strips),
#ifdef FLOATING
	.multiply = TYPED(multiply),
	.multiply_by_panels = TYPED(multiply_by_panels),
	.multiply_streamed = TYPED(multiply_streamed),
#else
	.multiply = TYPED(multiply_basic),
	.multiply_by_panels = TYPED(multiply_basic),
	.multiply_streamed = TYPED(multiply_basic),
#endif
	.multiply_dots = TYPED(multiply_dots),
	.multiply_small = TYPED(multiply_small),
	.add = TYPED(add),
};

#undef FINISHES
#undef FLOATING
#undef MULTIPLY_ADD
#undef PANEL_ROW
#undef SCALAR
#undef SIZE
#undef TILE_COLUMNS
#undef TYPED
#undef VECTOR
#undef WIDTH
