/* SPDX-License-Identifier: MIT */
/* Runs a register program over a walk's tiles, one instruction at a time. */
#ifndef LT_BACKENDS_CPU_MAP_INTERPRETER_H
#define LT_BACKENDS_CPU_MAP_INTERPRETER_H

#include "core/util.h"
#include "cpu/map/tile.h"
#include "cpu/runtime/walk.h"

/* Registers share this much stack, which leaves room in the L1 cache for operands passing through.
 */
#define REGISTER_BYTES (24 * 1024)

/* Tiles that need no registers are only as small as sharing them among threads asks. */
#define MAX_TILE_ELEMENTS (16 * 1024)

#define NOWHERE (-1)

/* Where a register's tile lives: in an operand's own memory, or else in a slot. */
struct place {
	int8_t operand, slot;
	uint8_t last_reader; /* the program's length for a result */
	bool uniform;	     /* one value everywhere, so only a result needs a tile */
};

/* The walk's first operands are the inputs. The caller adds any outputs, and sets first_output. */
struct interpreter {
	const struct program *program;
	int input_count, result_count;
	int first_output; /* the operand for the first result, or NOWHERE if the caller takes them
			   */
	int position;	  /* the counter that OP_POSITION reads */
	int fetcher; /* the instruction during which the next tile's inputs come in, or NOWHERE */

	size_t slot_bytes, register_bytes;
	struct place places[MAX_INSTRUCTIONS];
	_Alignas(WIDEST_VECTOR) char uniforms[MAX_INSTRUCTIONS][WIDEST_VECTOR];
};

/* Starts a walk over the command's inputs and, if it is read, its position, using `strides`. */
void interpreter_start(struct interpreter *interpreter, struct walk *walk,
		       const struct command *command, int64_t *strides);

/* For operands that outgrow the cache: has memory work while the program computes. */
void interpreter_fetch_ahead(struct interpreter *interpreter);

/* Cuts the walk so that register_bytes is at most REGISTER_BYTES, if its whole axes allow. */
void interpreter_plan(struct interpreter *interpreter, struct walk *walk, int64_t capacity);

/* Stores the results, if they have outputs, and gives the first one's tile. */
const char *interpreter_run(const struct interpreter *interpreter, const struct tile *tile,
			    char *registers);

#endif
