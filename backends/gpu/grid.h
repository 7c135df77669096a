/* SPDX-License-Identifier: MIT */
/* The items that a kernel walks over, and where each of its operands has them. */
#ifndef LT_BACKENDS_GPU_GRID_H
#define LT_BACKENDS_GPU_GRID_H

#include "gpu/kernel.h"

/* A map's inputs, position and outputs, and two more to find the edges of tiles. */
#define MAX_OPERANDS (MAX_INPUTS + 1 + MAX_OUTPUTS + 2)

/* An operand need not be memory: with the right strides it is a coordinate. */
struct grid_axis {
	int64_t extent, strides[MAX_OPERANDS];
};

struct grid {
	int operands, rank;
	struct grid_axis axes[LT_MAX_RANK]; /* innermost first; none has extent 1 */
};

/* Operands over one shape, before they are put in order. */
struct operands {
	int count;
	int64_t starts[MAX_OPERANDS];
	int64_t strides[MAX_OPERANDS][LT_MAX_RANK];
};

/* A NULL view has no strides, and starts at 0. Returns the strides, for the caller to edit. */
int64_t *operands_add(struct operands *operands, const struct view *view);

/* Starts with the inputs of a command's program, and then its row-major position in `shape`. */
void operands_of_program(struct operands *operands, const struct command *command,
			 const lt_shape *shape);

/* Pushes each one's stride along an axis, where the kernel takes up to `steps` steps. */
void kernel_push_steps(struct kernel *kernel, const struct operands *operands, int axis,
		       int64_t steps);

/* Adds an axis outside the others, or lengthens the outermost if all the strides allow. */
void grid_add(struct grid *grid, const struct grid_axis *axis);

/* Over the given axes of `shape`, with order[0] outermost; NULL is row-major. */
void grid_of(struct grid *grid, const struct operands *operands, const lt_shape *shape,
	     axis_set axes, const int *order);

int64_t grid_count(const struct grid *grid);

/* Has the operand count through the items in order, `step` at a time. */
void grid_set_dense(struct grid *grid, int operand, int64_t step);

/* The operand's innermost stride, as a measure of how well neighbouring threads would read it. */
int64_t grid_spacing(const struct grid *grid, int operand);

/* Pushes exactly `rank` axes. */
void kernel_push_axes(struct kernel *kernel, const struct grid *grid, int rank);

/* The same, for a rank that is rounded up so that there are few variants, and named by `setting`.
 */
void kernel_push_grid(struct kernel *kernel, const char *setting, const struct grid *grid,
		      int least_rank);

/* Where lines lie side by side, a block takes at least enough to use all that it reads. */
#define LEAST_LINE_BITS 3

/* Below this many elements a launch costs more than its work, so one general variant serves. */
#define SMALL_WORK 16384

static inline int least_rank_for(int64_t work)
{
	return work < SMALL_WORK ? 4 : 1;
}

#endif
