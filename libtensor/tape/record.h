/* SPDX-License-Identifier: MIT */
/* What ops tell the tape. */
#ifndef LT_TAPE_RECORD_H
#define LT_TAPE_RECORD_H

#include <libtensor/nn.h>

#include "command/command.h"
#include "core/tensor.h"

/* Which gradient an op has; autograd/rules.c has a row for each. */
enum rule {
	RULE_LEAF,
	RULE_NONE,     /* backward through it is an error */
	RULE_IDENTITY, /* the tape itself undoes broadcasts, casts and moves */
	RULE_ELEMENTWISE,
	RULE_NORM,
	RULE_RESHAPE,
	RULE_PERMUTE,
	RULE_SLICE,
	RULE_JOIN, /* a part, and the whole that it is added to or fills a gap in */
	RULE_PUT,  /* a part, and the whole that it overwrites a region of */
	RULE_SUM,
	RULE_PRODUCT,
	RULE_EXTREME,
	RULE_VAR,
	RULE_STD,
	RULE_LOGSUMEXP,
	RULE_CUMSUM,
	RULE_CUMPROD,
	RULE_GATHER,
	RULE_SCATTER,
	RULE_SCATTER_ADD,
	RULE_DOT,
	RULE_MATMUL,
	RULE_CONV,
	RULE_MAX_POOL,
	RULE_SUM_POOL,
	RULE_SOFTMAX,
	RULE_LOG_SOFTMAX,
	RULE_ADD_NON_FINITE, /* a result, and the zeros, NaNs and infinities that attention adds to
				it */
	RULE_COUNT
};

/* The arguments that are not tensors. */
union step_arguments {
	enum opcode opcode;
	struct {
		axis_set axes;
		bool centered;
		double epsilon;
	} norm;
	int axis;
	lt_axes axes; /* the order of a permutation; the axes of a fold */
	struct region region;
	struct window window;
	double divisor;
	bool transposed[2]; /* a matmul operand that is stored by columns */
	struct {
		enum conv_pass pass;
		lt_conv_options options;
	} conv;
	lt_max_pool_options pool;
};

struct step {
	const char *op;
	enum rule rule;
	const lt_tensor *inputs[MAX_ARITY]; /* NULL or LT_NONE where there is none */
	union step_arguments arguments;
};

/* Gives `result` its history, if it needs one. Returns it, or releases it and fails; NULL fails. */
lt_tensor *record(lt_tensor *result, const struct step *step);

#define RECORD(result, ...) record(result, &(const struct step){ __VA_ARGS__ })

/* Whether record() has anything to do or say about an op on these. */
bool tape_follows(const lt_tensor *const *operands, int count);

/* Fails if the tape could not follow a write to `target`. */
lt_status check_recorded_write(const char *op, const lt_tensor *target);

/* `target` now holds the values of `source`, of the same shape and dtype, and takes its history. */
void record_write(lt_tensor *target, const lt_tensor *source);

/* Whether all that the history of `x` has missed is one write to `view` that the tape followed. */
bool only_write_since(const lt_tensor *x, const lt_tensor *view);

/* A twin whose history counts as right, for a caller that is about to record what it missed. */
lt_tensor *excused_twin(const lt_tensor *x);

#endif
