/* SPDX-License-Identifier: MIT */
/* A counted view, with its place in a scope and on the tape. */
#ifndef LT_CORE_TENSOR_H
#define LT_CORE_TENSOR_H

#include <libtensor/scope.h>

#include "core/view.h"

/* The part of an autograd node that a tensor needs in order to let go of it. */
struct history {
	atomic_long references;
	void (*destroy)(struct history *history);
};

struct lt_tensor {
	struct view *view;
};

struct scope_stack;

struct tensor {
	struct view view;
	/* Two handles, so that lt_release() can tell the maker's reference from a retained one. */
	lt_tensor made, retained;
	atomic_long references;

	struct scope_stack *_Atomic scopes; /* of the thread whose scope owns it, or NULL */
	struct tensor *older, *newer;
	uint64_t serial;

	struct history *history;
	uint64_t recorded_writes; /* the storage's count when `history` was right */
};

static inline struct tensor *tensor_of(const lt_tensor *handle)
{
	return (struct tensor *)handle->view;
}

/* A tensor in the current scope, with its own reference to the view's storage. */
lt_tensor *tensor_new(const struct view *view);

/* The same, but it takes over the caller's reference, even if it fails. */
lt_tensor *tensor_adopting(const struct view *view);

/* Drops a reference that no scope holds. */
void tensor_release(struct tensor *tensor);

void history_release(struct history *history);

/* Gives a new tensor to the thread's innermost scope, if it has one. */
void scope_adopt(struct tensor *tensor);

/* Checks an operand that may be left out: LT_NONE passes, NULL fails. */
#define FAILED_OPTIONAL(op, operand) ((operand) != LT_NONE && ABSENT(op, operand))

#endif
