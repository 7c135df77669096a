/* SPDX-License-Identifier: MIT */
/* The interpreter runs a register program over a walk's tiles, one instruction at a time. */
#ifndef LT_BACKENDS_CPU_MAP_INTERPRETER_H
#define LT_BACKENDS_CPU_MAP_INTERPRETER_H

#include "core/util.h"
#include "cpu/map/tile.h"
#include "cpu/runtime/walk.h"

/* The registers share this much stack, which leaves room in the L1 cache for the operands. */
#define REGISTER_BYTES (24 * 1024)

/* A tile that needs no registers is limited only so that threads can share the work. */
#define MAX_TILE_ELEMENTS (16 * 1024)

#define NOWHERE (-1)

/* Where a register's tile lives: in an operand's own memory, or else in a slot. */
struct location {
	int8_t operand, slot;
	/*
	 * The last instruction that reads the register. For a result, this is the program's length.
	 */
	uint8_t last_reader;
	/* The register has one value everywhere, so it needs a tile only if it is a result. */
	bool uniform;
	/*
	 * The register is a load that has one value in each tile, or a cast of one. One vector
	 * stands for the tile.
	 */
	bool repeats;
	bool needs_tile; /* it is a result, or casts make one from it */
	/* The register is a comparison, which the following cast to bool computes itself. */
	bool is_absorbed;
	char *hoisted; /* a load's one tile, if it is the same in all; otherwise NULL */
};

/* The walk's first operands are the inputs. The caller adds any outputs, and sets first_output. */
struct interpreter {
	const struct program *program;
	int input_count, result_count;
	/*
	 * The operand for the first result, or NOWHERE if the caller takes the result's tile
	 * itself.
	 */
	int first_output;
	int position; /* the counter that OP_POSITION reads */
	bool prefetches;
	/* If so, this has the instruction that prefetches each input's next tile, or NOWHERE. */
	int8_t prefetchers[MAX_INPUTS];

	size_t slot_bytes, register_bytes;
	struct location locations[MAX_INSTRUCTIONS];
	_Alignas(WIDEST_VECTOR) char uniforms[MAX_INSTRUCTIONS][WIDEST_VECTOR];
};

/*
 * Starts a walk over the command's inputs. If the program reads its position, the walk also gets a
 * counter, whose strides are stored in `strides`.
 */
void interpreter_start(struct interpreter *interpreter, struct walk *walk,
		       const struct command *command, int64_t *strides);

/* Returns true for an op, such as exp(), that takes far longer than loading its operands. */
bool is_long_function(enum opcode op);

/* Computes the registers that have one value everywhere. interpreter_plan() does this too. */
void interpreter_find_uniforms(struct interpreter *interpreter, const struct walk *walk);

/* Estimates the program's time for each element, in the unit of walk_run(). */
int interpreter_cost(const struct interpreter *interpreter);

/*
 * Cuts the walk into tiles and allocates the registers. Afterwards register_bytes is at most
 * REGISTER_BYTES, unless the walk's uncut axes make that impossible.
 */
void interpreter_plan(struct interpreter *interpreter, struct walk *walk, int64_t capacity);

/*
 * Runs the program on a tile, stores the results that have outputs, and returns the first result.
 */
const char *interpreter_run(const struct interpreter *interpreter, const struct tile *tile,
			    char *registers);

#endif
