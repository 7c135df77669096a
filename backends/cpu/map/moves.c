/* SPDX-License-Identifier: MIT */
/* Maps that only move bits: a copy, a selection by a mask, and a change of a half type's sign. */
#include "cpu/map/moves.h"

#include <stdlib.h>

#include "cpu/runtime/commands.h"
#include "cpu/ukernels/map/select.h"

static void copy_tile(const void *context, const struct tile *tile, int worker)
{
	tile_copy(tile, 1, 0);
}

/*
 * A transpose is left to the registers, which are quicker at it, and so is a streamed copy unless
 * its source has dense rows.
 */
static bool run_copy(const struct device *device, const struct interpreter *interpreter,
		     struct walk *walk)
{
	const struct program *program = interpreter->program;
	const int64_t step = walk->axes[walk->rank - 1].strides[0];

	if (program->length > 1 || program->code[0].op != OP_LOAD || walk->operand_count > 2 ||
	    (walk->operands[1].streamed && step != 1))
		return false;
	for (int i = 0; i < walk->rank; i++)
		if (walk->axes[i].strides[0] && llabs(walk->axes[i].strides[0]) < llabs(step))
			return false;
	walk_cut(walk, REGISTER_BYTES / walk->operands[0].size);
	walk_run(walk, device, interpreter_cost(interpreter), copy_tile, NULL);
	return true;
}

/* The abs or neg of a half type changes only the sign bit, so it needs no conversion to f32. */
static bool changes_sign_of_half(const struct program *program)
{
	const struct instruction *code = program->code;

	return program->length == 4 && code[0].op == OP_LOAD &&
	       (code[0].dtype == LT_F16 || code[0].dtype == LT_BF16) && code[1].op == OP_CAST &&
	       code[1].dtype == LT_F32 && (code[2].op == OP_ABS || code[2].op == OP_NEG) &&
	       code[3].op == OP_CAST && code[3].dtype == code[0].dtype;
}

static bool run_sign_change(const struct device *device, const struct command *command)
{
	const struct instruction *code = command->program->code;
	struct command masking;
	struct program bits;
	bool clears;

	if (!changes_sign_of_half(command->program))
		return false;
	clears = code[2].op == OP_ABS;
	bits.code[0] = (struct instruction){ OP_LOAD, LT_U16, { code[0].args[0] } };
	bits.code[1] =
		(struct instruction){ OP_CONSTANT, LT_U16, .constant.u = clears ? 0x7fff : 0x8000 };
	bits.code[2] =
		(struct instruction){ clears ? OP_BITWISE_AND : OP_BITWISE_XOR, LT_U16, { 0, 1 } };
	bits.length = 3;
	bits.results[0] = 2;
	masking = *command;
	masking.program = &bits;
	return !cpu_map(device, &masking);
}

struct selection {
	const struct interpreter *interpreter;
	struct walk *walk;
	lt_dtype dtype;
	int mask, sides[2]; /* operands of the walk; a uniform side is NOWHERE */
	_Alignas(WIDEST_VECTOR) char uniforms[2][SELECT_GROUP * sizeof(double)];
};

/* Returns the input of `dtype` with dense rows that register n holds, cast or not, or NOWHERE. */
static int input_of(const struct selection *selection, int n, lt_dtype dtype)
{
	const struct instruction *code = selection->interpreter->program->code;
	const struct instruction *load = &code[code[n].op == OP_CAST ? code[n].args[0] : n];
	const struct walk *walk = selection->walk;

	if (load->op != OP_LOAD || load->dtype != dtype ||
	    walk->axes[walk->rank - 1].strides[load->args[0]] != 1)
		return NOWHERE;
	return load->args[0];
}

static bool find_side(struct selection *selection, int side, int n)
{
	const struct interpreter *interpreter = selection->interpreter;
	_Alignas(double) char value[sizeof(double)];
	const lt_dtype computed = interpreter->program->code[n].dtype;

	selection->sides[side] = input_of(selection, n, selection->dtype);
	if (selection->sides[side] != NOWHERE || !interpreter->locations[n].uniform)
		return selection->sides[side] != NOWHERE;
	if (computed != selection->dtype)
		cast_kernels()->convert(value, selection->dtype, interpreter->uniforms[n], computed,
					1);
	copy_kernels()->fill(selection->uniforms[side],
			     computed != selection->dtype ? value : interpreter->uniforms[n],
			     SELECT_GROUP, dtypes[selection->dtype].size);
	return true;
}

static bool select_row(const void *context, const int64_t *offsets, int64_t count)
{
	const struct selection *selection = context;
	const struct walk_operand *operands = selection->walk->operands;
	const int out = selection->interpreter->first_output;
	struct source sides[2];

	for (int i = 0; i < 2; i++) {
		int side = selection->sides[i];

		sides[i] = side == NOWHERE ?
				   (struct source){ selection->uniforms[i], true } :
				   (struct source){ operand_data(&operands[side], offsets[side]) };
	}
	select_kernels()->select(operand_data(&operands[out], offsets[out]),
				 operand_data(&operands[selection->mask], offsets[selection->mask]),
				 sides, count, operands[out].size);
	return true;
}

static void select_tile(const void *selection, const struct tile *tile, int worker)
{
	tile_for_each_row(tile, select_row, selection);
}

static bool run_selection(const struct device *device, struct interpreter *interpreter,
			  struct walk *walk)
{
	const struct instruction *code = interpreter->program->code;
	const struct instruction *result = &code[interpreter->program->results[0]];
	const struct instruction *select = result->op == OP_CAST ? &code[result->args[0]] : result;
	const struct walk_axis *row = &walk->axes[walk->rank - 1];
	const bool is_where = select->op == OP_WHERE;
	const int out = interpreter->first_output;
	struct selection selection;

	if ((!is_where && select->op != OP_MASKED_FILL) || result->dtype == LT_BOOL ||
	    select->dtype != compute_dtype(result->dtype) || row->extent < SELECT_GROUP ||
	    row->strides[out] != 1 || walk->operands[out].streamed)
		return false;
	selection.interpreter = interpreter;
	selection.walk = walk;
	selection.dtype = result->dtype;
	selection.mask = input_of(&selection, select->args[is_where ? 0 : 1], LT_BOOL);
	if (selection.mask == NOWHERE)
		return false;
	interpreter_find_uniforms(interpreter, walk);
	if (!find_side(&selection, 0, select->args[is_where ? 2 : 0]) ||
	    !find_side(&selection, 1, select->args[is_where ? 1 : 2]))
		return false;
	walk_cut(walk, MAX_TILE_ELEMENTS);
	walk_run(walk, device, walk->operand_count, select_tile, &selection);
	return true;
}

bool run_moves(const struct device *device, const struct command *command,
	       struct interpreter *interpreter, struct walk *walk)
{
	return command->output_count == 1 &&
	       (run_copy(device, interpreter, walk) || run_sign_change(device, command) ||
		run_selection(device, interpreter, walk));
}
