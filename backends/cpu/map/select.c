/* SPDX-License-Identifier: MIT */
/* Recognising a map that only selects by a mask, and running it a row at a time. */
#include "cpu/map/select.h"

#include "cpu/ukernels/map/select.h"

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

bool run_selection(const struct device *device, struct interpreter *interpreter, struct walk *walk)
{
	const struct instruction *code = interpreter->program->code;
	const struct instruction *result = &code[interpreter->program->results[0]];
	const struct instruction *select = result->op == OP_CAST ? &code[result->args[0]] : result;
	const struct walk_axis *row = &walk->axes[walk->rank - 1];
	const bool is_where = select->op == OP_WHERE;
	const int out = interpreter->first_output;
	struct selection selection;

	if ((!is_where && select->op != OP_MASKED_FILL) || interpreter->result_count > 1 ||
	    result->dtype == LT_BOOL || select->dtype != compute_dtype(result->dtype) ||
	    row->extent < SELECT_GROUP || row->strides[out] != 1 || walk->operands[out].streamed)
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
