/* SPDX-License-Identifier: MIT */
/* For code that extends the library: its own errors, its own work in streams, gradient hooks. */
#ifndef LIBTENSOR_EXTENSION_H
#define LIBTENSOR_EXTENSION_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

#define LT_MAX_HOST_TENSORS 64	 /* inputs and outputs together */
#define LT_MAX_HOST_CONTEXT 4096 /* bytes */

/* What a host function is given. All of it lasts for the call. */
typedef struct lt_host_data {
	size_t size;
	/* The address of each tensor's first element. Its strides lead to the rest. */
	const void *const *inputs;
	void *const *outputs;
	/* LT_OK and "", unless an input has failed: see `runs_after_failure`. */
	lt_status status;
	const char *message;
} lt_host_data;

/*
 * It fails with `return lt_error_set(...)`, or with the status of a call that failed. It may run
 * ops on tensors of its own, such as lt_wrap() makes of these addresses. What stream.h says of a
 * callback's waits holds for it too.
 */
typedef lt_status lt_host_function(const lt_host_data *data, void *context);

typedef struct lt_host_options {
	size_t size;
	const char *name;    /* in errors and traces; 63 bytes of it are kept */
	size_t context_size; /* unless 0, a queue keeps a copy of so many bytes of the context */
	/* It is called even if an input is marked, to tell others. The outputs still fail. */
	bool runs_after_failure;
} lt_host_options;

#define LT_HOST(...) LT_OPTIONS(lt_host_options, __VA_ARGS__)

/*
 * Runs `function` as an op of the current stream, whatever its device: at once on a default stream,
 * and else on the stream's thread. It is ordered, and fails, as stream.h says of any op. It reads
 * the inputs and sets every element of the outputs; a tensor that it updates is listed as both.
 *
 * The tensors are in host memory. No gradient passes through, so while the thread records, one that
 * requires a gradient is an error. So is a call in a capture.
 */
LT_API lt_status lt_call_host(lt_host_function *function, void *context, lt_tensor *const *inputs,
			      size_t input_count, lt_tensor *const *outputs, size_t output_count,
			      const lt_host_options *options);

/*
 * A backward pass calls a leaf's hook once, as soon as it has that leaf's whole gradient, and then
 * goes on with the rest. The hook runs on the pass's thread, in a scope and with recording off. If
 * it fails, as a host function does, the pass ends there. In a capture it is called then, and the
 * graph holds the ops that it calls.
 *
 * `grad` is borrowed, and the hook may write it in place, on any stream. It is all of the leaf's
 * gradient that no hook has been given yet, so nothing is counted twice when several passes add up.
 * If there is an earlier part, `grad` is added to that when the pass ends.
 *
 * A leaf has one hook, and NULL removes it; no pass may be under way. A leaf with a hook takes the
 * pass of one thread at a time, and fails another's.
 */
typedef lt_status lt_grad_hook(lt_tensor *grad, void *context);
LT_API lt_status lt_set_grad_hook(lt_tensor *x, lt_grad_hook *hook, void *context);

LT_END_DECLS

#endif
