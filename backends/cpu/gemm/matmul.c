/* SPDX-License-Identifier: MIT */
/* Batched matrix products. */
#include "core/error.h"
#include "cpu/gemm/gemm.h"
#include "cpu/gemm/small.h"
#include "cpu/linear/half_matmul.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/temporary.h"

static bool is_dense_along(const struct view *view, int axis)
{
	return view->shape.dims[axis] == 1 || view->strides[axis] == 1;
}

lt_status cpu_matmul(const struct device *device, const struct command *command)
{
	struct view a = *command->in[0], b = *command->in[1], c = *command->out[0], addend;
	int rows = c.shape.ndim - 2, columns = rows + 1;
	struct gemm gemm = { .batch_rank = rows,
			     .row_rank = 1,
			     .a = &a,
			     .b = &b,
			     .c = &c,
			     .has_fixed_order = command->matmul.has_fixed_order };
	struct epilogue epilogue;

	if (suits_half_matmul(command))
		return half_matmul(device, command);
	/* The low bits of an integer product depend on the operands' low bits alone. */
	if (dtypes[c.dtype].size < 4)
		return run_widened(device, command, is_float(c.dtype) ? LT_F32 : LT_I32, cpu_matmul) ?:
			       epilogue_finish(device, command, NULL);
	if (multiply_if_small(device, command))
		return epilogue_finish(device, command, NULL);
	if (command->input_count > 2) {
		addend = *command->in[2];
		gemm.addend = &addend;
	}

	/*
	 * A single column would leave most of every tile idle, so compute the transposed product.
	 * That would change the order of the sums.
	 */
	if (c.shape.dims[columns] == 1 && c.shape.dims[rows] > 1 && !has_fixed_order(&gemm)) {
		a = *command->in[1];
		b = *command->in[0];
		view_swap_axes(&a, rows, columns);
		view_swap_axes(&b, rows, columns);
		view_swap_axes(&c, rows, columns);
		if (gemm.addend)
			view_swap_axes(&addend, rows, columns);
	} else {
		gemm.epilogue = epilogue_of(&epilogue, command, columns);
	}
	if (gemm.addend && !is_dense_along(&addend, columns)) {
		TRY(cpu_copy(device, &c, &addend));
		gemm.addend = &c;
	}

	/* Matrices that share one b become further rows of a single product, which packs b once. */
	while (gemm.batch_rank &&
	       (!b.strides[gemm.batch_rank - 1] || b.shape.dims[gemm.batch_rank - 1] == 1)) {
		view_remove_axis(&b, --gemm.batch_rank);
		gemm.row_rank++;
	}
	return cpu_gemm(device, &gemm) ?: epilogue_finish(device, command, gemm.epilogue);
}
