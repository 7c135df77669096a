/* SPDX-License-Identifier: MIT */
/* The operands of COMMAND_ATTENTION. */
#ifndef LT_LIBTENSOR_COMMAND_ATTENTION_H
#define LT_LIBTENSOR_COMMAND_ATTENTION_H

#include "command/command.h"

/*
 * The command's `in` and `out` hold the operands that are given, in the order of this list. All
 * have one rank and the same extents in front of the heads, and none is empty. A matrix has no axis
 * of heads, and counts as one head. Each head of the keys serves heads / key heads consecutive
 * heads of the queries.
 *
 * The forward pass writes the result, and perhaps ATTENTION_SAVED. The backward pass reads
 * ATTENTION_SAVED and ATTENTION_RESULT_GRAD, takes no page table, and writes any of the three
 * gradients. Outputs are row-major.
 */
enum attention_operand {
	/* These three are floats, and their dtypes may differ. */
	ATTENTION_QUERY, /* [..., heads, queries, width] */
	ATTENTION_KEY,	 /* [..., key heads, keys, width] */
	ATTENTION_VALUE, /* [..., key heads, keys, out] */

	/*
	 * These three are optional, and have the scores' shape, [..., heads, queries, keys]. Their
	 * meaning is lt_attention()'s. The offsets and the lengths do not vary along the last two
	 * axes. A value that is out of range fails the command.
	 */
	ATTENTION_MASK,
	ATTENTION_OFFSETS,
	ATTENTION_LENGTHS,

	/*
	 * This is optional, and is a matrix [sequences, entries]. With it, the other operands have
	 * four axes, and the keys and the values are [pages, key heads, page size, width or out].
	 */
	ATTENTION_PAGE_TABLE,

	ATTENTION_RESULT, /* [..., heads, queries, out] */

	/*
	 * This is f32 [..., heads, queries, out + SAVED_STATISTICS]. A row holds the result before
	 * it is rounded, the largest score, and 1 / sum(exp(score - largest score)).
	 */
	ATTENTION_SAVED,

	ATTENTION_RESULT_GRAD,

	/* These are f32, and have the shapes of the first three operands. */
	ATTENTION_QUERY_GRAD,
	ATTENTION_KEY_GRAD,
	ATTENTION_VALUE_GRAD,

	ATTENTION_OPERANDS
};

enum { SAVED_MAXIMUM, SAVED_INVERSE_SUM, SAVED_STATISTICS };

/* Returns NULL if the operand is not given. */
static inline const struct view *attention_operand(const struct command *command,
						   enum attention_operand operand)
{
	unsigned bit = 1u << operand;

	if (command->attention.inputs & bit)
		return command->in[__builtin_popcount(command->attention.inputs & (bit - 1))];
	if (command->attention.outputs & bit)
		return command->out[__builtin_popcount(command->attention.outputs & (bit - 1))];
	return NULL;
}

#endif
