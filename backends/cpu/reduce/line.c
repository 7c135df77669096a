/* SPDX-License-Identifier: MIT */
/* Reducing all of one short, dense input, which takes less time than planning a pass. */
#include <string.h>

#include "cpu/reduce/pass.h"

/* This many elements are too few to share among threads, and their positions fit 16 bits. */
#define MAX_UNPLANNED_LENGTH UINT16_MAX

/* any() and all() look at their answer so far after this many elements. */
#define TRUTH_STEP 2048

/* Every byte but 0 is true, so the extreme of the bytes tells as much as that of their truths. */
static bool fold_truths(enum fold fold, const char *data, int64_t length)
{
	char extreme = 0;

	for (int64_t at = 0; at < length; at += TRUTH_STEP) {
		fold_kernels()->fold[fold][LT_U8](
			&extreme, &(struct fold_block){ data + at, data + length, 1,
							min64(TRUTH_STEP, length - at), 1 });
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
		*result = fold_truths(fold, line->data, line->length);
	else
		return false;
	return true;
}

static bool fold_plain_line(enum fold fold, lt_dtype dtype, char *result,
			    const struct fold_block *line)
{
	const bool is_one_block = !is_float(dtype) || line->length <= MAX_FOLD_LENGTH;
	_Alignas(double) char extreme[sizeof(double)];
	uint16_t position;

	if (fold != value_fold(fold)) {
		fold_kernels()->fold[value_fold(fold)][dtype](extreme, line);
		fold_kernels()->find[dtype](&position, extreme, line);
		memcpy(result, &(int64_t){ position }, sizeof(int64_t));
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

	if (length > MAX_UNPLANNED_LENGTH || program->length > 2 ||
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
