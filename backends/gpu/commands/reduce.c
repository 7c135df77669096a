/* SPDX-License-Identifier: MIT */
/*
 * Reductions. A line is the set of elements that give one result. It is cut into chunks, and a
 * chunk's elements are dealt out to slots. Each slot combines its TERMS elements in order, the
 * slots are combined pairwise, and the chunks' results are then reduced as a new line. So the order
 * of the terms depends only on the line's length, whichever threads take them.
 */
#include <math.h>

#include "core/error.h"
#include "gpu/commands/commands.h"

#define TERMS 16

/* One pass of a reduction. The last operand of its grids is the target. */
struct pass {
	enum fold fold;
	const struct program *program;
	int inputs;
	const int64_t *starts;
	uint64_t positions;
	struct grid kept, folded;
};

static bool finds_position(enum fold fold)
{
	return fold == FOLD_ARGMIN || fold == FOLD_ARGMAX;
}

static union scalar identity_of(enum fold fold, lt_dtype dtype)
{
	bool is_lowest = fold == FOLD_MAX || fold == FOLD_ARGMAX;
	uint64_t highest = UINT64_MAX >> (64 - dtypes[dtype].precision);

	if (fold == FOLD_SUM || fold == FOLD_PRODUCT)
		return is_float(dtype) ? (union scalar){ .f = fold == FOLD_PRODUCT } :
					 (union scalar){ .u = fold == FOLD_PRODUCT };
	if (is_float(dtype))
		return (union scalar){ .f = is_lowest ? -INFINITY : INFINITY };
	return (union scalar){ .u = !is_lowest ? highest : dtypes[dtype].is_signed ? ~highest : 0 };
}

/*
 * Returns true if neighbouring lines lie closer in memory than the elements within a line. The
 * first input that is not broadcast decides.
 */
static bool lines_lie_side_by_side(const struct pass *pass)
{
	for (int i = 0; i < pass->inputs; i++) {
		int64_t across = grid_spacing(&pass->kept, i),
			along = grid_spacing(&pass->folded, i);

		if (across != INT64_MAX && along != INT64_MAX)
			return across < along;
	}
	return false;
}

static int slot_bits_for(int64_t length)
{
	return (int)min64(bits_for(ceil_div(length, TERMS)), THREAD_BITS);
}

static lt_status launch(struct job *job, const struct pass *pass, const struct partials *to)
{
	lt_dtype dtype = pass->program->code[pass->program->results[0]].dtype;
	int64_t lines = grid_count(&pass->kept), length = grid_count(&pass->folded), groups;
	int slot_bits = slot_bits_for(length), line_bits = THREAD_BITS - slot_bits;
	bool across = lines_lie_side_by_side(pass);
	struct kernel kernel;

	if (across)
		line_bits = (int)max64(line_bits, min64(MIN_LINE_BITS, bits_for(lines)));
	groups = ceil_div(lines, 1 << line_bits);

	kernel_start(&kernel, reduce_template, pass->kept.operands);
	kernel_set_program(&kernel, pass->program, pass->inputs, 1);
	kernel_set(&kernel, "FOLD", pass->fold);
	kernel_set(&kernel, "TERMS", TERMS);
	kernel_set(&kernel, "BATCH", lines * length < SMALL_WORK ? 1 : TERMS / 2);
	kernel_set(&kernel, "HAS_POSITIONS", pass->positions != 0);
	kernel_set(&kernel, "CELLS", THREADS << MIN_LINE_BITS);
	kernel_set_dtype(&kernel, "T", dtype);
	kernel_set_dtype(&kernel, "OUT", to->dtype);
	kernel_push(&kernel, pass->starts, pass->kept.operands - 1);
	PUSH(&kernel, to->values, pass->positions, to->positions,
	     scalar_bits(dtype, identity_of(pass->fold, dtype)), lines, length, slot_bits,
	     line_bits, across ? line_bits : 0, across ? 0 : slot_bits);
	kernel_push_divisor(&kernel, groups);
	kernel_push_grid(&kernel, "KEPT_AXES", &pass->kept, 2);
	kernel_push_grid(&kernel, "FOLDED_AXES", &pass->folded, min_rank_for(lines * length));
	return kernel_launch(job, &kernel, groups * to->chunks);
}

static lt_status run(struct job *job, const struct pass *pass, const struct view *out)
{
	int64_t length = grid_count(&pass->folded), lines = grid_count(&pass->kept);
	struct partials to = { .dtype = pass->program->code[pass->program->results[0]].dtype,
			       .chunks =
				       max64(1, ceil_div(length, TERMS << slot_bits_for(length))) };
	int target = pass->kept.operands - 1;
	struct pass first;

	if (to.chunks == 1) {
		*(finds_position(pass->fold) ? &to.positions : &to.values) = view_address(out);
		to.dtype = finds_position(pass->fold) ? to.dtype : out->dtype;
		return launch(job, pass, &to);
	}
	TRY(job_scratch_bytes(job, lines * to.chunks * dtypes[to.dtype].size, &to.values));
	if (finds_position(pass->fold))
		TRY(job_scratch_bytes(job, lines * to.chunks * sizeof(int64_t), &to.positions));
	first = *pass;
	grid_set_dense(&first.kept, target, 1);
	TRY(launch(job, &first, &to));
	return gpu_fold_partials(job, pass->fold, &to, &pass->kept, target, out);
}

lt_status gpu_fold_partials(struct job *job, enum fold fold, const struct partials *partials,
			    const struct grid *lines, int target, const struct view *out)
{
	enum { PARTIALS, POSITION, TARGET, OPERANDS };
	const struct program load = { 1, .code = { { OP_LOAD, partials->dtype } } };
	struct pass pass = { fold,
			     &load,
			     1,
			     (int64_t[]){ (int64_t)partials->values, 0 },
			     partials->positions,
			     { OPERANDS },
			     { OPERANDS } };
	int64_t step = 1;

	for (const struct grid_axis *axis = lines->axes; axis < lines->axes + lines->rank; axis++) {
		grid_add(&pass.kept,
			 &(struct grid_axis){
				 axis->extent,
				 { [PARTIALS] = step, [TARGET] = axis->strides[target] } });
		step *= axis->extent;
	}
	grid_add(&pass.folded, &(struct grid_axis){ partials->chunks, { [PARTIALS] = step } });
	return run(job, &pass, out);
}

lt_status gpu_reduce(struct job *job, const struct command *command)
{
	const lt_shape *shape = &command->in[0]->shape;
	struct operands operands;
	struct pass pass;
	int order[LT_MAX_RANK];
	axis_set folded = 0;

	for (int axis = 0; axis < shape->ndim; axis++)
		if (command->out[0]->shape.dims[axis] == 1)
			folded |= 1u << axis;
	operands_of_program(&operands, command, shape);
	operands_add(&operands, command->out[0]);
	view_axis_order(command->in[0], order);
	grid_of(&pass.kept, &operands, shape, ~folded, order);
	grid_of(&pass.folded, &operands, shape, folded, NULL);
	pass.fold = command->fold;
	pass.program = command->program;
	pass.inputs = command->input_count;
	pass.starts = operands.starts;
	pass.positions = 0;
	return run(job, &pass, command->out[0]);
}
