/* SPDX-License-Identifier: MIT */
/* Reducing blocks that are stacks of wide rows, by reading along the rows. */
#include "cpu/reduce/pass.h"
#include "cpu/runtime/team.h"

/* A stack of short rows with fewer elements than this is reduced as one tile. */
#define MIN_STACK_ELEMENTS 4097
#define MIN_WIDE_ROW_BYTES 1024

/* Rows are cut into parts that are no longer than this. */
#define MAX_ROW_BYTES 4096

/* To give every thread a part, rows may be cut as short as this many elements. */
#define MIN_CUT_WIDTH 256

/* The program runs on a band of whole rows, which has up to this many elements. */
#define BAND_ELEMENTS 2048

struct stacks {
	const struct pass *pass;
	accumulate_kernel *add_rows, *add_chains;
	int size, chains;
	int64_t pitch; /* the bytes from one chain's row of totals to the next */
	/* The kernel does all of the program, and so reads the input where it lies. */
	bool is_plain;
	int centres;	   /* the operand that such a kernel subtracts, or NOWHERE */
	struct walk bands; /* its one tile has the shape of a band */
	int64_t band_rows;
};

/* Adds rows, of which the first has the number `first` in its block, each to its own chain. */
static void add_rows(const struct stacks *stacks, char *totals, int64_t first,
		     struct fold_rows rows)
{
	const int chains = stacks->chains;

	for (int64_t i = 0; i < min64(rows.count, chains); i++)
		stacks->add_rows(totals + ((first + i) & (chains - 1)) * stacks->pitch,
				 &(struct fold_rows){ rows.data + i * rows.stride,
						      (rows.count - i - 1) / chains + 1, rows.bytes,
						      chains * rows.stride, rows.centres },
				 first + i < chains);
}

/* Bands that feed the same chains follow one another, so that those totals stay in the cache. */
static void add_bands(const struct stacks *stacks, char *totals, const struct tile *stack)
{
	const struct walk *walk = &stacks->bands;
	const int down = walk->rank - 2, across = walk->rank - 1;
	const int64_t length = stacks->pass->length, bytes = stack->extents[across] * stacks->size;
	const int64_t step = max64(stacks->band_rows, stacks->chains);
	_Alignas(WIDEST_VECTOR) char registers[REGISTER_BYTES];
	struct tile band = *stack;

	band.walk = walk;
	for (int64_t start = 0; start < step; start += stacks->band_rows) {
		for (int64_t row = start; row < length; row += step) {
			band.extents[down] = min64(stacks->band_rows, length - row);
			band.count = band.extents[down] * band.extents[across];
			for (int i = 0; i < walk->operand_count; i++)
				band.offsets[i] =
					stack->offsets[i] + row * walk->axes[down].strides[i];
			add_rows(stacks, totals, row,
				 (struct fold_rows){ interpreter_run(&stacks->pass->interpreter,
								     &band, registers),
						     band.extents[down], bytes, bytes });
		}
	}
}

static void fold_stack(const void *context, const struct tile *stack, int worker)
{
	const struct stacks *stacks = context;
	const struct pass *pass = stacks->pass;
	const int down = pass->walk.rank - 2, across = down + 1;
	const int64_t pitch = stacks->pitch, bytes = stack->extents[across] * stacks->size;
	_Alignas(WIDEST_VECTOR) char totals[CHAINS(1) * MAX_ROW_BYTES];
	struct tile results = *stack;

	if (stacks->is_plain)
		add_rows(stacks, totals, 0,
			 (struct fold_rows){ tile_data(stack, pass->leader), pass->length, bytes,
					     pass->walk.axes[down].strides[pass->leader] *
						     pass->walk.operands[pass->leader].size,
					     stacks->centres == NOWHERE ?
						     NULL :
						     tile_data(stack, stacks->centres) });
	else
		add_bands(stacks, totals, stack);
	for (int64_t half = stacks->chains / 2; half; half /= 2)
		for (int64_t i = half; i < 2 * half; i++)
			stacks->add_chains(totals + (i - half) * pitch,
					   &(struct fold_rows){ totals + i * pitch, 1, bytes },
					   false);
	results.extents[down] = 1;
	results.count = stack->extents[across];
	tile_store(&results, pass->values, totals);
}

/* Returns the number of stacks, before their rows are cut. */
static int64_t count_stacks(const struct walk *walk)
{
	int64_t count = 1;

	for (int i = 0; i < walk->rank - 2; i++)
		count *= walk->axes[i].extent;
	return count;
}

static int64_t choose_width(const struct pass *pass, int size)
{
	int64_t extent = pass->walk.axes[pass->walk.rank - 1].extent;
	int64_t parts = ceil_div(extent * size, MAX_ROW_BYTES), stacks = count_stacks(&pass->walk);
	int threads = team_size(pass->reduction->device->node);

	while (parts * stacks < 4 * threads && parts * stacks % threads &&
	       extent / (parts + 1) >= MIN_CUT_WIDTH)
		parts++;
	return min64(extent, round_up(ceil_div(extent, parts), CACHE_LINE / size));
}

/*
 * Chooses the largest band whose registers fit, and returns its width. A part of a row is a band by
 * itself, because it is then dense.
 */
static int64_t plan_bands(struct stacks *stacks, struct interpreter *interpreter, int64_t width)
{
	struct walk *walk = &stacks->bands;
	struct walk_axis *down = &walk->axes[walk->rank - 2], *across = down + 1;
	int64_t rows = 1;

	while (width == across->extent && rows < down->extent && 2 * rows * width <= BAND_ELEMENTS)
		rows *= 2;
	for (struct walk_axis *axis = walk->axes; axis <= across; axis++) {
		axis->extent = 1;
		axis->whole = true;
	}
	for (;;) {
		down->extent = stacks->band_rows = rows;
		across->extent = width;
		interpreter_plan(interpreter, walk, 0);
		if (interpreter->register_bytes <= REGISTER_BYTES)
			return width;
		if (rows > 1)
			rows /= 2;
		else
			width = ceil_div(width, 2);
	}
}

/*
 * Where no chain would get two rows, the first step of joining the chains adds one row to another.
 * Half as many chains do the same additions as they read. The order of integers is free.
 */
static int count_chains(int64_t length, lt_dtype dtype)
{
	int chains = is_float(dtype) ? CHAINS(dtypes[dtype].size) : 1;

	while (chains >= length && chains > 1)
		chains /= 2;
	return chains;
}

/* Returns a kernel that does the whole program as it reads the only input, or NULL. */
static accumulate_kernel *kernel_for_input(const struct command *command, accumulate_kernel *plain)
{
	const struct program *program = command->program;
	const struct instruction *load = &program->code[0], *cast = &program->code[1];

	if (command->input_count > 1 || load->op != OP_LOAD || program->length > 2)
		return NULL;
	if (program->length == 1)
		return plain;
	return command->fold == FOLD_SUM && cast->op == OP_CAST && cast->dtype == LT_F32 ?
		       fold_kernels()->accumulate_halves[load->dtype] :
		       NULL;
}

/*
 * Returns a kernel for a sum of distances from a row of centres, or of their squares, as in a
 * variance. For any other reduction it returns NULL.
 */
static accumulate_kernel *kernel_for_distances(struct stacks *stacks, const struct command *command)
{
	const struct walk *walk = &stacks->pass->walk;
	const struct instruction *code = command->program->code, *difference = &code[2];
	const int length = command->program->length;
	int centres;

	if (command->fold != FOLD_SUM || length < 3 || length > 4 || code[0].op != OP_LOAD ||
	    code[1].op != OP_LOAD || difference->op != OP_SUB || !is_float(difference->dtype) ||
	    (length == 4 && code[3].op != OP_SQUARE) ||
	    code[difference->args[0]].args[0] != stacks->pass->leader)
		return NULL;
	centres = code[difference->args[1]].args[0];
	if (walk->axes[walk->rank - 2].strides[centres] ||
	    walk->axes[walk->rank - 1].strides[centres] != 1)
		return NULL;
	stacks->centres = centres;
	return length == 4 ? fold_kernels()->accumulate_squares[difference->dtype] :
			     fold_kernels()->accumulate_distances[difference->dtype];
}

/*
 * Returns true if the blocks are stacks of wide rows. It then moves their axis next to that of the
 * rows, past any kept axes that could not be merged with it.
 */
static bool arrange_stacks(struct pass *pass)
{
	struct walk *walk = &pass->walk;
	struct walk_axis *across = &walk->axes[walk->rank - 1], *down = walk->axes, moved;
	const int size = dtypes[result_dtype(pass->interpreter.program)].size;

	while (down < across && !down->whole)
		down++;
	if (down == across || down->extent != pass->length || across->strides[pass->leader] != 1 ||
	    (pass->length * across->extent < MIN_STACK_ELEMENTS &&
	     across->extent * size < MIN_WIDE_ROW_BYTES))
		return false;
	for (moved = *down; down + 1 < across; down++)
		down[0] = down[1];
	*down = moved;
	return true;
}

bool fold_wide_rows(struct pass *pass)
{
	const struct command *command = pass->reduction->command;
	const struct program *program = command->program;
	struct walk *walk = &pass->walk;
	struct walk_axis *across = &walk->axes[walk->rank - 1];
	lt_dtype dtype = result_dtype(program);
	struct stacks stacks;
	int64_t width;

	if (pass->reduction->positions || !arrange_stacks(pass))
		return false;
	stacks.pass = pass;
	stacks.add_chains = fold_kernels()->accumulate[command->fold][dtype];
	stacks.size = dtypes[dtype].size;
	stacks.chains = count_chains(pass->length, dtype);
	stacks.centres = NOWHERE;
	stacks.add_rows = kernel_for_input(command, stacks.add_chains) ?:
				  kernel_for_distances(&stacks, command);
	stacks.is_plain = stacks.add_rows;
	if (!stacks.is_plain)
		stacks.add_rows = stacks.add_chains;
	width = choose_width(pass, stacks.size);
	if (!stacks.is_plain) {
		stacks.bands = *walk;
		width = plan_bands(&stacks, &pass->interpreter, width);
	}
	stacks.pitch = round_up(width * stacks.size, WIDEST_VECTOR);

	for (struct walk_axis *axis = walk->axes; axis < across; axis++)
		axis->tile = axis->whole ? axis->extent : 1;
	across->tile = width;
	walk->tile_elements = pass->length * width;
	walk->tile_count = count_stacks(walk) * ceil_div(across->extent, width);
	walk_run(walk, pass->reduction->device, interpreter_cost(&pass->interpreter), fold_stack,
		 &stacks);
	return true;
}
