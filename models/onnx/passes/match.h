/* SPDX-License-Identifier: MIT */
/*
 * Matching a pattern against the nodes that lead to a value. A pattern is one of these:
 *
 *   Add(p, q)  the first output of a node of that operator; Add and Mul match in either order
 *   x          any value, but the same one wherever the letter comes; a capital is a constant
 *   0.5        a constant of one float, which is that number to the precision of its dtype
 *   x=p        what the pattern p matches, which is then known as x
 *   p|q        the first of the two that matches
 *
 * A node may have more inputs than its pattern lists. An inner node without a letter must have no
 * other user, since it would still have to be computed.
 */
#ifndef LT_ONNX_MATCH_H
#define LT_ONNX_MATCH_H

#include "onnx/graph.h"

struct match {
	struct node *root;
	struct value *values['z' - 'A' + 1]; /* NULL for a letter that the match did not meet */
	int scalar_rank;		     /* the most axes that any number in it had */
};

static inline struct value *matched(const struct match *match, char letter)
{
	return match->values[letter - 'A'];
}

bool match_pattern(const char *pattern, struct node *root, struct match *match);

/* Returns whether `value` is a constant of one float, and if so sets `number`. */
bool is_number(const struct value *value, double *number);

#endif
