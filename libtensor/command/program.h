/* SPDX-License-Identifier: MIT */
/* The register programs that map and reduce commands run on each element. */
#ifndef LT_COMMAND_PROGRAM_H
#define LT_COMMAND_PROGRAM_H

#include "core/dtype.h"
#include "core/storage.h"

#define MAX_INSTRUCTIONS 96
#define MAX_ARITY 3
#define MAX_INPUTS 8
#define MAX_OUTPUTS 4

enum opcode {
	/* Loads the element of input number args[0], in that input's dtype. */
	OP_LOAD,
	/*
	 * Gives `constant`, which is held in the member for the dtype's kind and is exact in its
	 * compute dtype.
	 */
	OP_CONSTANT,
	/* Gives the element's row-major position in the command's shape, as u64. */
	OP_POSITION,
	/* Converts register args[0] to another dtype, by the rules of <libtensor/convert.h>. */
	OP_CAST,
#define OP(name, NAME, ...) OP_##NAME,
#include "command/ops.def"
	OPCODE_COUNT
};

#define FIRST_TABLE_OP (OP_CAST + 1)

/* Returns the number of registers that an opcode reads. */
static inline int opcode_arity(enum opcode op)
{
	static const uint8_t arities[OPCODE_COUNT] = {
		[OP_CAST] = 1,
#define OP(name, NAME, arity, ...) [OP_##NAME] = (arity),
#include "command/ops.def"
	};

	return arities[op];
}

/*
 * Instruction n writes register n, and reads earlier ones. An op from the table has operands of its
 * own dtype, which is a compute dtype that its rule allows. Integers wrap.
 */
struct instruction {
	uint8_t op;
	uint8_t dtype;
	uint8_t args[MAX_ARITY];
	union scalar constant;
};

/* Every instruction is needed for some result. */
struct program {
	int length;
	/* The register that holds each output. It has the output's dtype. */
	uint8_t results[MAX_OUTPUTS];
	struct instruction code[MAX_INSTRUCTIONS];
};

static inline size_t program_bytes(const struct program *program)
{
	return offsetof(struct program, code) + program->length * sizeof(*program->code);
}

/* Returns true if the program has any opcode from `first` to `last`. */
static inline bool program_has(const struct program *program, int first, int last)
{
	for (int i = 0; i < program->length; i++)
		if (program->code[i].op >= first && program->code[i].op <= last)
			return true;
	return false;
}

#endif
