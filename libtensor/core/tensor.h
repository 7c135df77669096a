/* SPDX-License-Identifier: MIT */
/* A counted view, with its place in a scope and on the tape. */
#ifndef LT_CORE_TENSOR_H
#define LT_CORE_TENSOR_H

#include <libtensor/scope.h>

#include "core/encoding.h"
#include "core/error.h"
#include "core/view.h"

/* The part of a tape's variable that a tensor needs in order to release it. */
struct history {
	atomic_long references;
	void (*destroy)(struct history *history);
};

struct lt_tensor {
	struct view *view;
	bool quantized;
};

/*
 * The parts of a quantized tensor, which are plain tensors. The tensor's own view has the storage
 * of `values` and the shape of the numbers that they stand for.
 */
struct quantization {
	enum encoding_id encoding;
	bool is_packed;
	/* The blocks, in the encoding's dtype. Each row holds one of the tensor's, or a strip. */
	lt_tensor *values;
	/*
	 * These are NULL unless the encoding is affine. The scale is f32, and the zero point is i8
	 * or u8 in the same shape. If `block` is 0, that shape broadcasts to the tensor's.
	 * Otherwise it is [..., blocks], and the last axis is the outermost in memory.
	 */
	lt_tensor *scale, *zero_point;
	int64_t block;
};

struct scope_stack;

struct tensor {
	struct view view;
	/*
	 * A tensor has two handles, so that lt_release() can tell the maker's reference from a
	 * retained one.
	 */
	lt_tensor made, retained;
	atomic_long references;

	/* The scopes of the thread whose scope owns the tensor, or NULL if no scope does. */
	struct scope_stack *_Atomic scopes;
	struct tensor *older, *newer;
	uint64_t serial;

	struct history *history;
	/* The storage's version when the tensor got its history, or was made without one. */
	uint64_t seen_version;
	/*
	 * While a leaf does not require a gradient, its history waits here. Otherwise this is NULL.
	 */
	struct history *suspended_leaf;

	struct quantization quantization; /* This is set only if the handles say `quantized`. */
};

static inline struct tensor *tensor_of(const lt_tensor *handle)
{
	return (struct tensor *)handle->view;
}

/* Returns true if nothing else refers to the tensor or to its storage, queued work aside. */
static inline bool tensor_is_unique(const lt_tensor *x)
{
	return tensor_of(x)->references == 1 &&
	       x->view->storage->references % QUEUED_REFERENCE == 1;
}

/* Makes a tensor in the current scope, and retains the view's storage. */
lt_tensor *tensor_new(const struct view *view);

/*
 * Works like tensor_new(), but takes over the caller's reference to the storage, even if it fails.
 */
lt_tensor *tensor_adopting(const struct view *view);

/* The same for a dense view of all of `storage`. A NULL `order` makes it row-major. */
lt_tensor *tensor_filling(struct storage *storage, const lt_shape *shape, lt_dtype dtype,
			  const int *order);

/* Drops a reference that no scope holds. */
void tensor_release(struct tensor *tensor);

/* Takes over the caller's reference to `history`, which may be NULL, and drops the old one. */
void set_history(lt_tensor *x, struct history *history);

/* Makes a quantized tensor of that shape, which retains the parts. A NULL `values` fails. */
lt_tensor *quantized_new(const lt_shape *shape, const struct quantization *parts);

static inline const struct quantization *quantization_of(const lt_tensor *x)
{
	return &tensor_of(x)->quantization;
}

/* Makes another tensor with the same view, history and quantization. */
lt_tensor *tensor_twin(const lt_tensor *x);

/* Gives a new tensor to the thread's innermost scope, if it has one. */
void scope_adopt(struct tensor *tensor);

/*
 * Opens a scope as lt_scope_open() does. Until it is closed, errors name `op`, which the program
 * called, and not the inner op that failed. A plain scope inside it, such as the one around a
 * gradient hook, suspends that: the calls there are the program's own again.
 */
lt_scope op_scope_open(const char *op);

/* Checks an operand that may be left out: LT_NONE passes, NULL fails. */
#define INVALID_OPTIONAL(op, operand) invalid_optional(op, #operand, operand)

static inline bool invalid_optional(const char *op, const char *name, const lt_tensor *x)
{
	if (!x && !lt_error_status())
		record_error(LT_ERR_ARGUMENT, 0, op, "`%s` is NULL (to leave it out, give LT_NONE)",
			     name);
	return x != LT_NONE && invalid_tensor(op, name, x);
}

#endif
