/* SPDX-License-Identifier: MIT */
/* Reducing all of one short, dense input, which takes less time than planning a pass. */
#include <string.h>

#include "cpu/reduce/pass.h"

/* This many bytes are too few to share among threads. */
#define MAX_UNPLANNED_BYTES (256 * 1024)

/* any() and all() look at their answer so far after this many elements. */
#define TRUTH_STEP 2048

/* Cuts a line into parts of `step` elements, and returns one of them. */
static struct fold_block part_of(const struct fold_block *line, int64_t number, int64_t step,
				 int64_t size)
{
	return (struct fold_block){ line->data + number * step * size, line->end, 1,
				    min64(step, line->length - number * step), 1 };
}

/* Every byte but 0 is true, so the extreme of the bytes tells as much as that of their truths. */
static bool fold_truths(enum fold fold, const struct fold_block *line)
{
	char extreme = 0;

	for (int64_t i = 0; i < ceil_div(line->length, TRUTH_STEP); i++) {
		const struct fold_block part = part_of(line, i, TRUTH_STEP, 1);

		fold_kernels()->fold[fold][LT_U8](&extreme, &part);
		if ((extreme != 0) == (fold == FOLD_MAX))
			break;
	}
	return extreme;
}

static bool fold_cast_line(enum fold fold, lt_dtype from, lt_dtype to, char *result,
			   const struct fold_block *line)
{
	if (fold == FOLD_SUM && (to == LT_I64 || to == LT_U64) &&
	    fold_kernels()->widening_sum[from])
		fold_kernels()->widening_sum[from](result, line);
	else if ((fold == FOLD_MIN || fold == FOLD_MAX) && from == LT_BOOL && to == LT_U8)
		*result = fold_truths(fold, line);
	else
		return false;
	return true;
}

/* Finds the extreme of each part of the line, so that only the first best part is searched. */
static int64_t find_extreme(enum fold fold, lt_dtype dtype, const struct fold_block *line)
{
	const int64_t size = dtypes[dtype].size, step = MAX_LINE_LENGTH / size;
	const int64_t parts = ceil_div(line->length, step);
	_Alignas(double) char extremes[MAX_UNPLANNED_BYTES / MAX_LINE_LENGTH * sizeof(double)];
	_Alignas(double) char extreme[sizeof(double)];
	const struct fold_block summary = { extremes, extremes + parts * size, 1, parts, 1 };
	struct fold_block part = { line->data, line->end, parts - 1, step, 1 };
	uint16_t best, position;

	fold_kernels()->fold[fold][dtype](extremes, &part);
	part = part_of(line, parts - 1, step, size);
	fold_kernels()->fold[fold][dtype](extremes + (parts - 1) * size, &part);
	fold_kernels()->fold[fold][dtype](extreme, &summary);
	fold_kernels()->find[dtype](&best, extreme, &summary);
	part = part_of(line, best, step, size);
	fold_kernels()->find[dtype](&position, extreme, &part);
	return best * step + position;
}

static bool fold_plain_line(enum fold fold, lt_dtype dtype, char *result,
			    const struct fold_block *line)
{
	const bool is_one_block = !is_float(dtype) || line->length <= MAX_FOLD_LENGTH;

	if (fold != value_fold(fold)) {
		memcpy(result, &(int64_t){ find_extreme(value_fold(fold), dtype, line) },
		       sizeof(int64_t));
		return true;
	}
	if (!is_one_block && fold != FOLD_MIN && fold != FOLD_MAX)
		return false;
	fold_kernels()->fold[fold][dtype](result, line);
	return is_one_block || !has_zero(result, 1, dtypes[dtype].size);
}

bool fold_short_line(const struct command *command)
{
	const struct view *in = command->in[0], *out = command->out[0];
	const struct program *program = command->program;
	const int64_t length = view_numel(in);
	struct fold_block line;

	if (length > MAX_UNPLANNED_BYTES / dtypes[in->dtype].size || program->length > 2 ||
	    program->code[0].op != OP_LOAD || command->input_count > 1 || view_numel(out) != 1 ||
	    !view_is_contiguous(in))
		return false;
	line = (struct fold_block){ view_data(in), view_data(in) + length * dtypes[in->dtype].size,
				    1, length, 1 };
	if (program->length == 1)
		return fold_plain_line(command->fold, in->dtype, view_data(out), &line);
	return program->code[1].op == OP_CAST &&
	       fold_cast_line(command->fold, in->dtype, program->code[1].dtype, view_data(out),
			      &line);
}
