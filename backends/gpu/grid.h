/* SPDX-License-Identifier: MIT */
/*
 * A grid describes the work items that a kernel runs over, and each operand's offset for each item.
 */
#ifndef LT_BACKENDS_GPU_GRID_H
#define LT_BACKENDS_GPU_GRID_H

#include "gpu/kernel.h"

/*
 * A map needs the most: its inputs, position and outputs, and two more to find the edges of tiles.
 */
#define MAX_OPERANDS (MAX_INPUTS + 1 + MAX_OUTPUTS + 2)

/* An operand need not be memory. With suitable strides, its offset serves as a coordinate. */
struct grid_axis {
	int64_t extent, strides[MAX_OPERANDS];
};

struct grid {
	int operands, rank;
	struct grid_axis axes[LT_MAX_RANK]; /* innermost first; none has extent 1 */
};

/* Operands of one shape, before their axes are ordered and merged into a grid. */
struct operands {
	int count;
	int64_t starts[MAX_OPERANDS];
	int64_t strides[MAX_OPERANDS][LT_MAX_RANK];
};

/*
 * Adds an operand, and returns its strides for the caller to edit. With a NULL view, the start and
 * the strides are 0.
 */
int64_t *operands_add(struct operands *operands, const struct view *view);

/* Starts `operands` with some views, any of which may be NULL. */
void operands_of(struct operands *operands, const struct view *const *views, int count);

/* Starts `operands` with the command's inputs, followed by the row-major position in `shape`. */
void operands_of_program(struct operands *operands, const struct command *command,
			 const lt_shape *shape);

/* Pushes each operand's stride along an axis, on which the kernel takes up to `steps` steps. */
void kernel_push_steps(struct kernel *kernel, const struct operands *operands, int axis,
		       int64_t steps);

/* Adds an axis outside the others, or lengthens the outermost if all the strides allow. */
void grid_add(struct grid *grid, const struct grid_axis *axis);

/*
 * Makes a grid of the given axes of `shape`, with axis order[0] outermost. A NULL order is
 * row-major.
 */
void grid_of(struct grid *grid, const struct operands *operands, const lt_shape *shape,
	     axis_set axes, const int *order);

int64_t grid_count(const struct grid *grid);

/* Gives the operand dense strides, so that its offset grows by `step` from one item to the next. */
void grid_set_dense(struct grid *grid, int operand, int64_t step);

/*
 * Returns the size of the operand's innermost nonzero stride, or INT64_MAX if it has none. The
 * smaller it is, the better neighbouring threads' loads coalesce.
 */
int64_t grid_spacing(const struct grid *grid, int operand);

/* Pushes exactly `rank` axes, padding the grid with axes of extent 1. */
void kernel_push_axes(struct kernel *kernel, const struct grid *grid, int rank);

/*
 * Pushes the grid's axes, and defines `setting` as their number. That number is rounded up to a
 * power of two, so that few variants are compiled.
 */
void kernel_push_grid(struct kernel *kernel, const char *setting, const struct grid *grid,
		      int min_rank);

/*
 * Launches a thread for each work item. The template's arguments must end with `count` and
 * `axes[AXES]`, which this pushes.
 */
lt_status kernel_launch_grid(struct job *job, struct kernel *kernel, const struct grid *grid,
			     int min_rank);

/*
 * Where neighbouring lines are adjacent in memory, a block takes at least 2^MIN_LINE_BITS of them,
 * so that it uses all the bytes of each memory transaction.
 */
#define MIN_LINE_BITS 3

/* Below this many elements a launch costs more than its work, so one general variant serves. */
#define SMALL_WORK 16384

static inline int min_rank_for(int64_t work)
{
	return work < SMALL_WORK ? 4 : 1;
}

#endif
