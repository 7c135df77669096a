/* SPDX-License-Identifier: MIT */
/* For code that extends the library: its own errors, its own work in streams, gradient hooks. */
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
	size_t context_size; /* if not 0, a queued call copies this many bytes of the context */
	/*
	 * Call the function even if an input has failed, so that it can tell other processes. The
	 * outputs still fail.
	 */
	bool runs_after_failure;
} lt_host_options;

#define LT_HOST(...) LT_OPTIONS(lt_host_options, __VA_ARGS__)

/*
 * Runs `function` as an op of the current stream, whatever its device: at once on a default stream,
 * and else on the stream's thread. The op is ordered, and fails, as stream.h describes for any op.
 * The function reads the inputs and sets every element of the outputs; list a tensor that it
 * updates as both.
 *
 * The tensors must be in host memory. No gradient passes through the function, so while the thread
 * records, a tensor that requires a gradient is an error. A call during a capture is an error too.
 */
LT_API lt_status lt_call_host(lt_host_function *function, void *context, lt_tensor *const *inputs,
			      size_t input_count, lt_tensor *const *outputs, size_t output_count,
			      const lt_host_options *options);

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

LT_END_DECLS

#endif
