/* SPDX-License-Identifier: MIT */
/* How an op puts itself on the tape. */
#ifndef LT_TAPE_RECORD_H
#define LT_TAPE_RECORD_H

#include "tape/node.h"

/* A tensor for the gradient rule to read with saved_tensor(), by its place in the list. */
struct save {
	const lt_tensor *tensor; /* NULL leaves the place empty */
	uint64_t needed_by;	 /* FOR_INPUT(n) | ...; with 0, every gradient needs the tensor */
};

#define FOR_INPUT(n) (UINT64_C(1) << (n))

/* One call of an op, as the tape needs to know it. */
struct step {
	const char *op;
	const struct gradient_rule *rule; /* With NULL, a backward pass through the op fails. */
	struct {
		const lt_tensor *const *items; /* NULL and LT_NONE stand for inputs left out. */
		int count;
	} inputs;
	struct {
		const struct save *items;
		int count;
	} saves;
	/* These bytes are copied to the node's `arguments`. With NULL, the op fills them in. */
	struct {
		const void *data;
		size_t size;
	} arguments;
	uint64_t constant_inputs; /* FOR_INPUT(n) for each input that never gets a gradient */
};

/* clang-format off */
#define COUNTED(type, ...) { (type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ }) / sizeof(type) }
#define INPUTS(...) .inputs = COUNTED(const lt_tensor *const, __VA_ARGS__)
#define SAVE(...) .saves = COUNTED(const struct save, __VA_ARGS__)
#define ARGUMENTS(pointer) .arguments = { pointer, sizeof(*(pointer)) }
/* clang-format on */

/*
 * Gives the new float tensors in `results` one node, if any of the step's inputs has a history. On
 * failure the caller must release them.
 */
lt_status record_results(lt_tensor *const *results, int count, const struct step *step);

/* Records an op and returns its one result, which it releases on failure. A NULL result fails. */
lt_tensor *record(lt_tensor *result, const struct step *step);

/* For example: RECORD(y, "exp", &exp_rule, INPUTS(x), SAVE({ y })). */
#define RECORD(result, ...) record(result, &(const struct step){ __VA_ARGS__ })

/*
 * Gives the tensors a node whose inputs and saved values are still empty, which is all that a leaf
 * needs.
 */
struct node *attach_node(lt_tensor *const *results, int count, const struct step *step);

/*
 * Returns true if an op on these operands must call record(): one has a history, or fails
 * check_history().
 */
bool tape_follows(const lt_tensor *const *operands, int count);

/* Fails if `x` has been written in a way that its history, or its lack of one, does not show. */
lt_status check_history(const char *op, const lt_tensor *x);

/* Fails if the tape could not follow a write to `target`. */
lt_status check_recorded_write(const char *op, const lt_tensor *target);

/* Says that `target` has been overwritten with `source`, and so takes the history of `source`. */
void record_write(lt_tensor *target, const lt_tensor *source);

/* Returns true if the history of `x` lacks just one write, which was recorded through `view`. */
bool only_write_since(const lt_tensor *x, const lt_tensor *view);

/* Returns a twin of `x` that passes check_history(). The caller records the write that it lacks. */
lt_tensor *revalidated_twin(const lt_tensor *x);

/* Returns true if a gradient may be written in place, because nothing else can see it. */
bool is_private(const lt_tensor *grad);

/* Frees the values that the node has saved, after which no pass can go through it. */
void release_saved(struct node *node);

/* Sets this thread's mixed precision to a valid dtype, and returns the old setting. */
lt_dtype replace_autocast(lt_dtype dtype);

#endif
