/* SPDX-License-Identifier: MIT */
/* One pass of a reduction, which gives a result for each block of positions. */
#ifndef LT_BACKENDS_CPU_REDUCE_PASS_H
#define LT_BACKENDS_CPU_REDUCE_PASS_H

#include "cpu/map/interpreter.h"
#include "cpu/ukernels/reduce/fold.h"

/* A pass may take a dense line of up to this many elements whole. */
#define MAX_LINE_LENGTH 4096

struct reduction {
	const struct device *device;
	const struct command *command; /* supplies the inputs, the program and the fold */
	axis_set reduced;
	/* This gets a result for each block. It is NULL if only positions are wanted. */
	const struct view *values;
	const struct view *positions; /* the positions of the extremes, or NULL */
	/* In later passes, this holds each input element's position in the first pass. */
	const struct view *origins;
};

/*
 * Blocks of one shape. Each covers `step` positions along `axis`, and all later reduced axes. An
 * axis of -1 means that one block holds all that is reduced.
 */
struct blocks {
	int axis;
	int64_t step, count;
	int64_t start, first; /* the first block's position along the axis, and its number */
	/*
	 * If this is not 0, each block is a dense line. It is reduced in pieces of this many
	 * elements, and then the pieces' results are, just as two passes would do it.
	 */
	int64_t piece;
};

struct pass {
	const struct reduction *reduction;
	struct interpreter interpreter;
	struct walk walk;		/* laid out as [outer kept][a block][inner kept] */
	int values, positions, counter; /* the numbers of these operands in the walk */
	int leader;			/* the number of leading_input() */
	int64_t length, piece;		/* the elements in a block, and in a piece of it */
	bool outgrows_cache;
	fold_kernel *fold;
	char *registers; /* each worker's registers, if the stack is too small */
};

static inline bool has_axis(axis_set set, int axis)
{
	ASSUME(axis >= 0 && axis < 32);
	return set >> axis & 1;
}

static inline lt_dtype result_dtype(const struct program *program)
{
	return program->code[program->results[0]].dtype;
}

/* Returns the fold that finds the values whose positions `fold` wants, or else `fold` itself. */
static inline enum fold value_fold(enum fold fold)
{
	return fold == FOLD_ARGMIN ? FOLD_MIN : fold == FOLD_ARGMAX ? FOLD_MAX : fold;
}

/* The order in which a minimum or maximum of floats is found decides only the sign of a zero. */
static inline bool has_zero(const void *floats, int64_t count, int size)
{
	for (int64_t i = 0; i < count; i++)
		if ((size == sizeof(float) ? ((const float *)floats)[i] :
					     ((const double *)floats)[i]) == 0)
			return true;
	return false;
}

/* Returns the number of the input with the most distinct elements. A walk follows its layout. */
int leading_input(const struct command *command);

/* Returns true if the last reduced axis is dense in the leading input. */
bool reduces_lines(const struct reduction *reduction);

/* Gives the axes in `set` row-major strides, starting at `unit`. Returns the next stride. */
int64_t count_along(axis_set set, const lt_shape *shape, int64_t *strides, int64_t unit);

lt_status fold_blocks(const struct reduction *reduction, const struct blocks *blocks);

/* Runs a pass whose blocks are stacks of wide rows. For any other, it only returns false. */
bool fold_wide_rows(struct pass *pass);

/* Reduces a short, dense input to one result. If it returns false, the result is still to find. */
bool fold_short_line(const struct command *command);

#endif
