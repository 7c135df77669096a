/* SPDX-License-Identifier: MIT */
/* Softmax and the norms in one kernel, which reads a line only once unless it is very long. */
#include <stdlib.h>

#include "gpu/commands/commands.h"

/*
 * A thread should get ELEMENTS_PER_THREAD elements of a line, and keeps at most MAX_KEPT floats in
 * registers.
 */
#define ELEMENTS_PER_THREAD 16
#define MAX_KEPT 64

#define PASSES 3 /* the number of passes over a line */

lt_status gpu_normalize(struct job *job, const struct command *command)
{
	static const char *const dtype_names[] = { "X", "W", "B" };
	const struct view *source = command->in[0], *out = command->out[0];
	int axis = command->normalize.axis, order[LT_MAX_RANK], slot_bits, line_bits;
	int64_t length = out->shape.dims[axis], per_thread;
	struct operands operands;
	struct kernel kernel;
	struct grid lines;
	bool across;

	operands_of(&operands, command->in, command->input_count);
	while (operands.count < 3)
		operands_add(&operands, NULL);
	operands_add(&operands, out);
	view_axis_order(source, order);
	grid_of(&lines, &operands, &out->shape, ~(1u << axis), order);
	across = grid_spacing(&lines, 0) < llabs(source->strides[axis]);
	slot_bits = (int)min64(bits_for(ceil_div(length, ELEMENTS_PER_THREAD)),
			       THREAD_BITS - (across ? MIN_LINE_BITS : 0));
	line_bits = THREAD_BITS - slot_bits;
	per_thread = ceil_div(length, 1 << slot_bits);

	kernel_start(&kernel, normalize_template, operands.count);
	kernel.iterations = PASSES * (double)per_thread;
	kernel_set(&kernel, "NORM", command->normalize.norm);
	kernel_set(&kernel, "KEPT",
		   per_thread * dtypes[compute_dtype(out->dtype)].size >
				   MAX_KEPT * (int)sizeof(float) ?
			   0 :
			   (int)round_up(per_thread, ELEMENTS_PER_THREAD));
	for (int i = 0; i < command->input_count && i < 3; i++)
		kernel_set_dtype(&kernel, dtype_names[i], command->in[i]->dtype);
	kernel_set_dtype(&kernel, "OUT", out->dtype);
	kernel_push(&kernel, operands.starts, operands.count);
	kernel_push_steps(&kernel, &operands, axis, length);
	PUSH(&kernel, scalar_bits(out->dtype, (union scalar){ .f = command->normalize.epsilon }),
	     grid_count(&lines), length, slot_bits, across ? line_bits : 0, across ? 0 : slot_bits);
	kernel_push_grid(&kernel, "AXES", &lines, 4);

	return kernel_launch(job, &kernel, ceil_div(grid_count(&lines), 1 << line_bits));
}
