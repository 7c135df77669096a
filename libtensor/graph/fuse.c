/* SPDX-License-Identifier: MIT */
/*
 * Two passes. The first drops the steps whose results nothing reads. The second fuses a map, the
 * producer, into the one map, reduction or scan that reads its result, the consumer. Every cast
 * stays in the fused program, so the bits stay the same.
 */
#include <string.h>

#include "core/error.h"
#include "graph/graph.h"
#include "stream/submit.h"

/* The consumer's program and inputs, with those of one producer put in front. */
struct fusion {
	struct program program;
	struct operand inputs[MAX_INPUTS];
	int input_count;
	int loads[MAX_INPUTS]; /* the register of each input */
};

void drop_dead_steps(lt_graph *graph)
{
	for (size_t position = graph->step_count; position--;) {
		struct graph_step *step = &graph->steps[position];
		bool is_live = step->kind != STEP_COMMAND;

		for (int i = step->command.input_count; i < operand_count(step); i++) {
			const struct value *value = value_of(&step->operands[i].view);

			is_live |= value->kind != VALUE_TEMPORARY || value->readers;
		}
		if (!is_live) {
			step_drop(step);
			continue;
		}
		for (int i = 0; i < operand_count(step); i++) {
			struct value *value = value_of(&step->operands[i].view);

			step->operands[i].next_write = value->writers ? value->writer : NO_STEP;
			value->readers += i < step->command.input_count;
		}
		for (int i = step->command.input_count; i < operand_count(step); i++) {
			value_of(&step->operands[i].view)->writers++;
			value_of(&step->operands[i].view)->writer = (int)(step - graph->steps);
		}
	}
}

static bool same_elements(const struct view *a, const struct view *b)
{
	return a->storage == b->storage && a->dtype == b->dtype && views_coincide(a, b);
}

bool view_follow(struct view *input, const struct view *written, const struct view *read)
{
	struct view distinct = *read, sorted;
	int order[LT_MAX_RANK];

	view_unbroadcast(&distinct, ALL_AXES);
	if (read->dtype != written->dtype || !view_is_dense(&distinct) ||
	    view_numel(&distinct) != view_numel(written))
		return false;
	view_axis_order(written, order);
	view_permute(input, order);
	sorted = distinct;
	view_axis_order(&distinct, order);
	view_permute(&sorted, order);
	if (!view_reshape(input, &sorted.shape))
		return false;
	sorted = *input;
	input->shape = read->shape;
	for (int i = 0; i < read->shape.ndim; i++)
		input->strides[order[i]] = read->strides[order[i]] ? sorted.strides[i] : 0;
	return true;
}

/* append() and load() return a register, or -1 if the program has no room. */
static int append(struct fusion *fusion, struct instruction step)
{
	if (fusion->program.length == MAX_INSTRUCTIONS)
		return -1;
	fusion->program.code[fusion->program.length] = step;
	return fusion->program.length++;
}

static int load(struct fusion *fusion, const struct operand *input)
{
	int number = 0;

	while (number < fusion->input_count &&
	       !same_elements(&fusion->inputs[number].view, &input->view))
		number++;
	if (number < fusion->input_count)
		return fusion->loads[number];
	if (number == MAX_INPUTS)
		return -1;
	fusion->inputs[fusion->input_count++] = *input;
	return fusion->loads[number] = append(
		       fusion, (struct instruction){ OP_LOAD, input->view.dtype, { number } });
}

/* Appends a step's program, whose inputs are in the registers `loaded`. */
static bool append_program(struct fusion *fusion, const struct graph_step *step, const int *loaded,
			   uint8_t *results)
{
	const struct program *program = step->program;
	int registers[MAX_INSTRUCTIONS];

	for (int i = 0; i < program->length; i++) {
		struct instruction moved = program->code[i];

		for (int j = 0; j < opcode_arity(moved.op); j++)
			moved.args[j] = registers[moved.args[j]];
		registers[i] = moved.op == OP_LOAD ? loaded[moved.args[0]] : append(fusion, moved);
		if (registers[i] < 0)
			return false;
	}
	for (int i = 0; i < step->command.output_count; i++)
		results[i] = registers[program->results[i]];
	return true;
}

/* Returns true if the producer's `input` still has the same values when the consumer runs. */
static bool still_holds(const lt_graph *graph, const struct graph_step *consumer,
			const struct operand *input)
{
	int now = (int)(consumer - graph->steps);

	if (graph->externals_alias && value_of(&input->view)->kind == VALUE_EXTERNAL)
		return false;
	for (int i = 0; i < consumer->command.output_count; i++)
		if (consumer->command.out[i]->storage == input->view.storage &&
		    (consumer->command.kind != COMMAND_MAP ||
		     !same_elements(consumer->command.out[i], &input->view)))
			return false;
	return input->next_write >= now;
}

/*
 * Appends the producer's program. Returns the register that holds what the consumer would have
 * loaded through `read`, or -1 if the two cannot be fused.
 */
static int append_producer(const lt_graph *graph, struct fusion *fusion,
			   const struct graph_step *producer, const struct graph_step *consumer,
			   const struct view *read)
{
	const struct view *written = producer->command.out[0];
	struct view probe = *written;
	int loaded[MAX_INPUTS];
	uint8_t result = 0;

	/*
	 * A broadcast read would repeat the producer's arithmetic, and a read in another layout
	 * would change what OP_POSITION gives.
	 */
	if (!view_follow(&probe, written, read) ||
	    (view_numel(read) > view_numel(written) &&
	     program_has(producer->program, FIRST_TABLE_OP, OPCODE_COUNT)) ||
	    (!same_elements(read, written) &&
	     program_has(producer->program, OP_POSITION, OP_POSITION)))
		return -1;
	for (int i = 0; i < producer->command.input_count; i++) {
		struct operand input = producer->operands[i];

		if (!view_follow(&input.view, written, read) ||
		    !still_holds(graph, consumer, &input))
			return -1;
		loaded[i] = load(fusion, &input);
	}
	return append_program(fusion, producer, loaded, &result) ? result : -1;
}

/*
 * Returns the map that writes all of `value`, if that is a temporary which no other step writes and
 * only the consumer reads. Otherwise it returns NULL.
 */
static struct graph_step *sole_producer(const lt_graph *graph, const struct graph_step *consumer,
					const struct value *value)
{
	struct graph_step *producer = &graph->steps[value->writer];
	int reads = 0;

	for (int i = 0; i < consumer->command.input_count; i++)
		reads += value_of(consumer->command.in[i]) == value;
	if (value->kind != VALUE_TEMPORARY || value->writers != 1 || value->readers != reads ||
	    producer >= consumer || producer->command.kind != COMMAND_MAP ||
	    producer->command.output_count != 1 || !view_is_dense(producer->command.out[0]) ||
	    !(access_of_output(&producer->command, 0) & OVERWRITES))
		return NULL;
	return producer;
}

static bool merge(const lt_graph *graph, const struct graph_step *producer,
		  const struct graph_step *consumer, struct fusion *fusion)
{
	const struct storage *made = producer->command.out[0]->storage;
	int loaded[MAX_INPUTS];

	fusion->program.length = fusion->input_count = 0;
	for (int i = 0; i < consumer->command.input_count; i++) {
		const struct view *read = consumer->command.in[i];
		int twin = 0;

		while (!same_elements(consumer->command.in[twin], read))
			twin++;
		if (twin < i)
			loaded[i] = loaded[twin];
		else if (read->storage == made)
			loaded[i] = append_producer(graph, fusion, producer, consumer, read);
		else
			loaded[i] = load(fusion, &consumer->operands[i]);
		if (loaded[i] < 0)
			return false;
	}
	return append_program(fusion, consumer, loaded, fusion->program.results) &&
	       (fusion->input_count || consumer->command.kind == COMMAND_MAP);
}

static void count_reads(const struct graph_step *step, int change)
{
	for (int i = 0; i < step->command.input_count; i++)
		value_of(step->command.in[i])->readers += change;
}

static lt_status replace(struct graph_step *producer, struct graph_step *consumer,
			 const struct fusion *fusion)
{
	struct command command = consumer->command;

	count_reads(producer, -1);
	count_reads(consumer, -1);
	command.program = &fusion->program;
	command.input_count = fusion->input_count;
	for (int i = 0; i < fusion->input_count; i++)
		command.in[i] = &fusion->inputs[i].view;
	TRY(step_set(consumer, &command));
	for (int i = 0; i < fusion->input_count; i++)
		consumer->operands[i].next_write = fusion->inputs[i].next_write;
	consumer->is_fused = true;
	count_reads(consumer, 1);
	step_drop(producer);
	return LT_OK;
}

/*
 * This goes from the last step to the first, so that a value with several readers has only one left
 * once those have been fused together.
 */
lt_status fuse_maps(lt_graph *graph)
{
	struct fusion fusion;

	for (size_t position = graph->step_count; position--;) {
		struct graph_step *step = &graph->steps[position];

		for (int i = 0; step->program && i < step->command.input_count; i++) {
			struct graph_step *producer =
				sole_producer(graph, step, value_of(step->command.in[i]));

			if (!producer || !merge(graph, producer, step, &fusion))
				continue;
			TRY(replace(producer, step, &fusion));
			i = -1;
		}
	}
	return LT_OK;
}
