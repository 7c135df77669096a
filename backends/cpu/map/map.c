/* SPDX-License-Identifier: MIT */
/* The map command, and the copy that other commands use. */
#include "cpu/map/interpreter.h"
#include "cpu/map/loads.h"
#include "cpu/map/moves.h"
#include "cpu/runtime/commands.h"

#define MAX_UNPLANNED_ELEMENTS 2048 /* elements, which are too few to share among threads */

/*
 * A tile of this size leaves room in L1. Operands that outgrow the cache need that room for the
 * next tile's inputs, and short rows need it for their dense copies.
 */
#define MEDIUM_TILE_ELEMENTS 2048

/*
 * Operands this large come from beyond L2. A program of several steps then takes short tiles, so
 * that it reads and writes all of them at about the same time. Narrower elements would make
 * those tiles too brief to pay for their start.
 */
#define MIN_FAR_ELEMENTS (384 * 1024)
#define SHORT_TILE_ELEMENTS 1024

/* A tile of a costly program is smaller, so that threads can share fewer elements. */
#define MAX_TILE_COST (64 * 1024)

/* Inputs that are the same in this many tiles are loaded once, into this much stack. */
#define MIN_HOISTING_TILES 3
#define HOISTED_BYTES (32 * 1024)

static void map_tile(const void *interpreter, const struct tile *tile, int worker)
{
	_Alignas(WIDEST_VECTOR) char registers[REGISTER_BYTES];

	interpreter_run(interpreter, tile, registers);
}

/*
 * A single op or cast on short, contiguous operands takes less time to run than to plan.
 * This runs such a map directly, and returns false for any other.
 */
static bool run_unplanned(const struct command *command)
{
	const struct program *program = command->program;
	const struct instruction *last = &program->code[program->length - 1];
	const struct view *out = command->out[0];
	struct source sources[MAX_ARITY] = { 0 };
	int64_t count = view_numel(out);

	if (last->op < OP_CAST || command->output_count != 1 || count > MAX_UNPLANNED_ELEMENTS ||
	    !view_is_contiguous(out))
		return false;
	for (int i = 0; i < opcode_arity(last->op); i++) {
		const struct instruction *load = &program->code[last->args[i]];

		if (load->op != OP_LOAD || !view_is_contiguous(command->in[load->args[0]]))
			return false;
		sources[i].data = view_data(command->in[load->args[0]]);
	}
	if (last->op != OP_CAST)
		elementwise_kernels()->apply(last->op, last->dtype, view_data(out), sources, count);
	else if (sources[0].data != view_data(out))
		cast_kernels()->convert(view_data(out), last->dtype, sources[0].data,
					program->code[last->args[0]].dtype, count);
	else
		return false; /* a cast cannot work in place */
	return true;
}

static bool is_also_input(const struct interpreter *interpreter, const struct walk *walk,
			  int output)
{
	for (int i = 0; i < interpreter->input_count; i++)
		if (walk->operands[i].data == walk->operands[output].data)
			return true;
	return false;
}

/* Returns the bytes that the map reads or writes. Each operand's are capped, so the sum fits. */
static int64_t footprint_of(const struct interpreter *interpreter, const struct walk *walk)
{
	int64_t total = 0;

	for (int i = 0; i < walk->operand_count; i++) {
		int64_t bytes = walk->operands[i].size;

		if (i >= interpreter->first_output && is_also_input(interpreter, walk, i))
			continue;
		for (int axis = 0; axis < walk->rank; axis++)
			bytes *= walk->axes[axis].strides[i] ? walk->axes[axis].extent : 1;
		total += min64(bytes, 2 * MAX_CACHED_BYTES);
	}
	return total;
}

/* An output that is also an input is already cached when it is written, so it is not streamed. */
static void stream_outputs(const struct interpreter *interpreter, struct walk *walk)
{
	for (int i = interpreter->first_output; i < walk->operand_count; i++)
		walk->operands[i].streamed = CAN_STREAM && !is_also_input(interpreter, walk, i);
}

/* Counts the instructions from `first_op` on that compute from something other than a constant. */
static int count_steps(const struct program *program, enum opcode first_op)
{
	int steps = 0;

	for (int n = 0; n < program->length; n++) {
		const struct instruction *step = &program->code[n];

		steps += step->op >= first_op &&
			 (step->op != OP_CAST || program->code[step->args[0]].op != OP_CONSTANT);
	}
	return steps;
}

/* Returns true if a tile would hold several rows, which are dense or repeat one element. */
static bool has_short_rows(const struct walk *walk)
{
	const struct walk_axis *row = &walk->axes[walk->rank - 1];

	for (int i = 0; i < walk->operand_count; i++)
		if (row->strides[i] != 0 && row->strides[i] != 1)
			return false;
	return walk->rank > 1 && row->extent <= SHORT_TILE_ELEMENTS;
}

/* Returns the most elements that a tile should have. */
static int64_t tile_capacity(const struct command *command, const struct walk *walk, int cost)
{
	const struct view *out = command->out[0];

	if (dtypes[out->dtype].size >= sizeof(float)) {
		const bool is_far = walk->rank == 1 && view_numel(out) >= MIN_FAR_ELEMENTS;

		if ((is_far || has_short_rows(walk)) && count_steps(command->program, OP_CAST) > 1)
			return SHORT_TILE_ELEMENTS;
		if (has_short_rows(walk))
			return MEDIUM_TILE_ELEMENTS;
	}
	if (walk->rank == 1 && outgrows_cache(out))
		return MEDIUM_TILE_ELEMENTS;
	return min64(MAX_TILE_ELEMENTS, max64(MAX_TILE_COST / cost, MEDIUM_TILE_ELEMENTS));
}

/* This is not inlined, so that other maps do without its room on the stack. */
__attribute__((noinline)) static void run_hoisted(const struct device *device,
						  struct interpreter *interpreter,
						  const struct walk *walk, int cost)
{
	_Alignas(WIDEST_VECTOR) char room[HOISTED_BYTES];

	hoist_loads(interpreter, walk, room, sizeof(room));
	walk_run(walk, device, cost, map_tile, interpreter);
}

lt_status cpu_map(const struct device *device, const struct command *command)
{
	int64_t position_strides[LT_MAX_RANK];
	struct interpreter interpreter;
	struct walk walk;
	int64_t footprint;
	int cost;

	if (run_unplanned(command))
		return LT_OK;
	interpreter_start(&interpreter, &walk, command, position_strides);
	interpreter.first_output = walk.operand_count;
	for (int i = 0; i < command->output_count; i++)
		walk_add_view(&walk, command->out[i]);
	walk_add_axes_of(&walk, command->out[0]);
	walk_merge_axes(&walk);
	footprint = footprint_of(&interpreter, &walk);
	if (outgrows_cache(command->out[0]) && footprint >= 2 * half_cache_bytes())
		stream_outputs(&interpreter, &walk);
	if (run_moves(device, command, &interpreter, &walk))
		return LT_OK;
	cost = interpreter_cost(&interpreter);
	interpreter_plan(&interpreter, &walk, tile_capacity(command, &walk, cost));
	/* A chain of ops leaves the memory idle for longer, so its prefetching pays sooner. */
	if (footprint >= 2 * half_cache_bytes() ||
	    (footprint >= half_cache_bytes() && count_steps(command->program, FIRST_TABLE_OP) > 1))
		plan_prefetches(&interpreter, &walk);
	if (walk.rank > 1 && walk.tile_count >= MIN_HOISTING_TILES)
		run_hoisted(device, &interpreter, &walk, cost);
	else
		walk_run(&walk, device, cost, map_tile, &interpreter);
	return LT_OK;
}

lt_status cpu_copy(const struct device *device, const struct view *to, const struct view *from)
{
	struct program program;
	struct command command = {
		.kind = COMMAND_MAP,
		.input_count = 1,
		.output_count = 1,
		.in = { from },
		.out = { to },
		.program = &program,
	};

	if (!view_numel(to))
		return LT_OK;
	program.code[0] = (struct instruction){ .op = OP_LOAD, .dtype = from->dtype };
	program.code[1] = (struct instruction){ .op = OP_CAST, .dtype = to->dtype };
	program.length = to->dtype == from->dtype ? 1 : 2;
	program.results[0] = program.length - 1;
	return cpu_map(device, &command);
}
