/* SPDX-License-Identifier: MIT */
/* For code that extends the library: its own errors, its own work in streams, its own gradients. */
#ifndef LIBTENSOR_EXTENSION_H
#define LIBTENSOR_EXTENSION_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

#define LT_MAX_HOST_TENSORS 64	 /* inputs and outputs together */
#define LT_MAX_HOST_CONTEXT 4096 /* bytes */

/* A host function receives this struct. It and all that it points to are valid during the call. */
typedef struct lt_host_data {
	size_t size;
	/* These hold the address of each tensor's first element; its strides locate the others. */
	const void *const *inputs;
	void *const *outputs;
	/* These are LT_OK and "", unless an input has failed: see `runs_after_failure`. */
	lt_status status;
	const char *message;
} lt_host_data;

/*
 * A host function fails with `return lt_error_set(...)`, or by returning the status of a call that
 * failed. It may run ops on tensors of its own, such as those that lt_wrap() makes from the
 * addresses in `data`. It must not wait for the work that stream.h forbids a callback to wait for.
 */
typedef lt_status lt_host_function(const lt_host_data *data, void *context);

typedef struct lt_host_options {
	size_t size;
	const char *name;    /* shown in errors and traces; 63 bytes are kept */
	size_t context_size; /* if not 0, a queue or a graph copies this many bytes of the context
			      */
	/*
	 * Call the function even if an input has failed, so that it can tell other processes. The
	 * outputs still fail.
	 */
	bool runs_after_failure;

	/*
	 * The rest concern a graph, which holds the call and makes it at each run. It calls
	 * `retain` as it takes the call, and `release`, on any thread, as it is freed. Either may
	 * be NULL. Both get the graph's copy of the context, if that has a size.
	 */
	void (*retain)(void *context);
	void (*release)(void *context);
	/*
	 * This promises that the context, or what its copy points to, lasts as long as the graph.
	 * Without it, a capture refuses a call that has a context.
	 */
	bool is_capturable;
	/*
	 * The graph makes the call on another thread, and goes on until a step needs its tensors.
	 */
	bool overlaps;
} lt_host_options;

#define LT_HOST(...) LT_OPTIONS(lt_host_options, __VA_ARGS__)

/*
 * Runs `function` as an op of the current stream, whatever its device: at once on a default stream,
 * and else on the stream's thread. The op is ordered, and fails, as stream.h describes for any op.
 * The function reads the inputs and sets every element of the outputs; list a tensor that it
 * updates as both.
 *
 * The tensors must be in host memory. No gradient passes through the function, so while the thread
 * records, a tensor that requires a gradient is an error.
 *
 * A graph makes all the calls that it has captured, one at a time and in their order, even if
 * nothing reads their outputs. The tensors have the captured strides, but new addresses. A run that
 * has failed makes no more calls, in spite of `runs_after_failure`.
 */
LT_API lt_status lt_call_host(lt_host_function *function, void *context, lt_tensor *const *inputs,
			      size_t input_count, lt_tensor *const *outputs, size_t output_count,
			      const lt_host_options *options);

/*
 * Runs tasks 0 to count - 1 on the threads of cpu or cpu:N, the caller among them, and returns when
 * all are done. It is not an op, and no stream orders it. A task must not call the library.
 */
typedef void lt_task(int64_t index, void *context);
LT_API lt_status lt_parallel_for(const char *device, int64_t count, lt_task *task, void *context);

/*
 * A backward pass calls a leaf's hook once, as soon as it has that leaf's whole gradient, and then
 * goes on with the other leaves. The hook runs on the pass's thread, in a scope and with recording
 * off. It fails as a host function does, which ends the pass. During a capture the hook is called
 * at once, and the graph holds the ops that it calls.
 *
 * `grad` is borrowed, and the hook may write it in place, on any stream. It is the part of the
 * leaf's gradient that no hook has been given yet, so nothing is counted twice when several passes
 * add up. If there is an earlier part, `grad` is added to that part when the pass ends.
 *
 * A leaf has at most one hook, and NULL removes it. Do not set a hook during a backward pass. Only
 * one thread at a time may run a pass that reaches a leaf with a hook; another thread's pass fails.
 */
typedef lt_status lt_grad_hook(lt_tensor *grad, void *context);
LT_API lt_status lt_set_grad_hook(lt_tensor *x, lt_grad_hook *hook, void *context);

/*
 * A hook, a filter or a rule may ask for `function` to be called once as their backward pass ends.
 * It runs as a hook does, after those that were asked for before it. It is called even if the pass
 * has failed, and `status` says so.
 */
typedef lt_status lt_backward_end(lt_status status, void *context);
LT_API lt_status lt_at_backward_end(lt_backward_end *function, void *context);

/* The tape keeps the functions below, and their contexts, for as long as it may call them. */
typedef struct lt_tape_options {
	size_t size;
	const char *name; /* shown in errors; 63 bytes are kept */
	/*
	 * If given, this is called with the context exactly once, on any thread, when the library
	 * has no more use for it. That may be before the call returns, as it is if the call fails.
	 */
	void (*release)(void *context);
} lt_tape_options;

#define LT_TAPE(...) LT_OPTIONS(lt_tape_options, __VA_ARGS__)

/*
 * A filter gets a tensor's whole gradient of one backward pass, before that goes further or is
 * added to a leaf's. It returns the gradient to use instead, of the same shape, or `grad` itself,
 * which it may write. It runs as a hook does, and fails by returning NULL.
 */
typedef lt_tensor *lt_grad_filter(lt_tensor *grad, void *context);

/*
 * Adds a filter to `x`, which requires a gradient. Filters run in the order of their adding, and
 * last as long as the history of `x`. Do not add one while a backward pass may reach `x`.
 */
LT_API lt_status lt_add_grad_filter(lt_tensor *x, lt_grad_filter *filter, void *context,
				    const lt_tape_options *options);

/* A gradient rule receives this struct. It and all that it points to are valid during the call. */
typedef struct lt_rule_data {
	size_t size;
	size_t input_count, result_count, saved_count;
	/* The gradient of each result, or LT_NONE if the loss does not depend on that result. */
	lt_tensor *const *grads;
	lt_tensor *const *saved;
	const bool *wanted; /* whether each input needs a gradient */
	/*
	 * The rule stores each wanted gradient here, in its input's shape or one that the input
	 * broadcasts to. They start as LT_NONE, which stands for zeros.
	 */
	lt_tensor **input_grads;
} lt_rule_data;

/* A rule runs as a hook does. The pass retains what it stores, and undoes any cast or move. */
typedef lt_status lt_grad_rule(const lt_rule_data *data, void *context);

/*
 * Records an op of the program's own, which has computed `values` from `inputs`. Stores in
 * `results` a view of each value, whose gradient `rule` passes on to the inputs. Any history that
 * the values had is left behind, and one that is no float gets none. The tape keeps the `saved`
 * tensors for the rule, and the backward pass fails if they have been written since.
 */
LT_API lt_status lt_record_op(lt_grad_rule *rule, void *context, lt_tensor *const *inputs,
			      size_t input_count, lt_tensor *const *saved, size_t saved_count,
			      lt_tensor *const *values, lt_tensor **results, size_t count,
			      const lt_tape_options *options);

/*
 * A part of a model. It runs in a scope of its own, and returns its result, or NULL if it fails. It
 * may return LT_NONE, and give its results through the context, with lt_retain().
 */
typedef lt_tensor *lt_forward_function(lt_tensor *const *inputs, size_t count, void *context);

/*
 * Returns `function` of the inputs, but the tape keeps none of the values that its ops would save.
 * The backward pass calls the function again to get them, with the same random numbers and the same
 * mixed precision. So it must run the same ops on the same values; if the pass sees that it has
 * not, it fails. Whatever else the function does, such as updating a batch norm's statistics, is
 * done twice. It may use leaves that are not among its inputs.
 */
LT_API lt_tensor *lt_checkpoint(lt_forward_function *function, void *context,
				lt_tensor *const *inputs, size_t count,
				const lt_tape_options *options);

LT_END_DECLS

#endif
