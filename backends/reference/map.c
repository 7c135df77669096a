/* SPDX-License-Identifier: MIT */
/* Maps, reductions and scans: a program, interpreted for one element at a time. */
#include "reference/commands.h"

static struct number constant_of(const struct instruction *step)
{
	if (is_float(step->dtype))
		return (struct number){ .real = step->constant.f };
	return from_integer(step->dtype, step->constant.u);
}

static void evaluate(const struct command *command, const lt_shape *shape, const int64_t *position,
		     struct number *registers)
{
	const struct instruction *code = command->program->code;

	for (int i = 0; i < command->program->length; i++) {
		struct number operands[MAX_ARITY] = { 0 };
		const struct instruction *step = &code[i];

		for (int j = 0; j < opcode_arity(step->op); j++)
			operands[j] = registers[step->args[j]];
		switch (step->op) {
		case OP_LOAD:
			registers[i] = load(command->in[step->args[0]], position);
			break;
		case OP_CONSTANT:
			registers[i] = constant_of(step);
			break;
		case OP_POSITION:
			registers[i].integer = 0;
			for (int axis = 0; axis < shape->ndim; axis++)
				registers[i].integer =
					registers[i].integer * shape->dims[axis] + position[axis];
			break;
		case OP_CAST:
			registers[i] =
				convert_number(step->dtype, code[step->args[0]].dtype, operands[0]);
			break;
		default:
			registers[i] = apply_rounded(step->op, step->dtype, operands[0],
						     operands[1], operands[2]);
		}
	}
}

lt_status reference_map(const struct device *device, const struct command *command)
{
	const lt_shape *shape = &command->out[0]->shape;
	struct number registers[MAX_INSTRUCTIONS] = { 0 };

	FOR_EACH_POSITION(position, shape) {
		evaluate(command, shape, position, registers);
		for (int i = 0; i < command->output_count; i++)
			store(command->out[i], position, registers[command->program->results[i]]);
	}
	return LT_OK;
}

static struct number fold_at(const struct command *command, const int64_t *start,
			     const lt_shape *folded)
{
	int result = command->program->results[0];
	lt_dtype dtype = command->program->code[result].dtype;
	enum fold fold = command->fold;
	struct number registers[MAX_INSTRUCTIONS] = { 0 },
		      total = from_integer(dtype, fold == FOLD_PRODUCT);
	int64_t count = 0, winner = 0, position[LT_MAX_RANK];

	FOR_EACH_POSITION(offset, folded) {
		for (int axis = 0; axis < folded->ndim; axis++)
			position[axis] = start[axis] + offset[axis];
		evaluate(command, &command->in[0]->shape, position, registers);
		if (fold == FOLD_SUM || fold == FOLD_PRODUCT) {
			total = apply(fold == FOLD_SUM ? OP_ADD : OP_MUL, dtype, total,
				      registers[result], total);
		} else if (!count || beats(dtype, fold == FOLD_MAX || fold == FOLD_ARGMAX,
					   registers[result], total)) {
			total = registers[result];
			winner = count;
		}
		count++;
	}
	return fold == FOLD_ARGMIN || fold == FOLD_ARGMAX ? from_integer(LT_I64, winner) : total;
}

lt_status reference_reduce(const struct device *device, const struct command *command)
{
	const struct view *out = command->out[0];
	lt_shape folded = command->in[0]->shape;

	for (int axis = 0; axis < folded.ndim; axis++)
		folded.dims[axis] /= out->shape.dims[axis];
	FOR_EACH_POSITION(position, &out->shape)
		store(out, position, fold_at(command, position, &folded));
	return LT_OK;
}

lt_status reference_scan(const struct device *device, const struct command *command)
{
	const struct view *out = command->out[0];
	enum opcode op = command->scan.fold == FOLD_SUM ? OP_ADD : OP_MUL;
	struct number registers[MAX_INSTRUCTIONS] = { 0 }, total = { 0 };
	const struct number *term = &registers[command->program->results[0]];
	int axis = command->scan.axis;
	lt_shape lines = out->shape;

	lines.dims[axis] = 1;
	FOR_EACH_POSITION(position, &lines) {
		int64_t *at = &position[axis];

		for (*at = 0; *at < out->shape.dims[axis]; ++*at) {
			evaluate(command, &out->shape, position, registers);
			total = *at ? apply(op, out->dtype, total, *term, total) : *term;
			store(out, position, total);
		}
	}
	return LT_OK;
}
