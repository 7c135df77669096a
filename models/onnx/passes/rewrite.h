/* SPDX-License-Identifier: MIT */
/*
 * Patterns, and what replaces them. The last node of a pattern is changed in place, and the others
 * are pruned once nothing uses them. Chains of elementwise nodes need no pattern: a capture fuses
 * those.
 */
#ifndef LT_ONNX_REWRITE_H
#define LT_ONNX_REWRITE_H

#include "onnx/passes/match.h"

struct rewrite {
	const char *pattern;
	/* It may look closer and leave the nodes as they are. */
	lt_status (*apply)(lt_model *model, const struct rewrite *rewrite,
			   const struct match *match);
	const char *fused;  /* the name of the operator that replaces the pattern */
	const char *inputs; /* the letters of that operator's inputs */
};

/*
 * Each list ends in a row without a pattern. Its rows are applied in order, each to the whole
 * model.
 */
extern const struct rewrite fusing_rewrites[], qdq_rewrites[];

/* tied.c: these come before the folding of constants, and after the packing of weights. */
extern const struct rewrite early_rewrites[], late_rewrites[];

#endif
