/* SPDX-License-Identifier: MIT */
/* Gradients, from a tape that ops write as they run. */
#ifndef LIBTENSOR_AUTOGRAD_H
#define LIBTENSOR_AUTOGRAD_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * Makes a float tensor a leaf whose gradient is wanted, or stops that. Stopping removes its
 * gradient, so optimizers pass over it until it is a leaf again; it then has its hook back.
 */
LT_API lt_status lt_set_requires_grad(lt_tensor *x, bool required);

/* True for such a leaf, and for what was computed from one while recording. */
LT_API bool lt_requires_grad(const lt_tensor *x);

/* False only for what was computed from such a leaf while recording. */
LT_API bool lt_is_leaf(const lt_tensor *x);

/* Turns this thread's recording on or off, and returns what it was. It starts on. */
LT_API bool lt_set_grad_enabled(bool enabled);
LT_API bool lt_grad_enabled(void);

/* A view without the history. */
LT_API lt_tensor *lt_detach(const lt_tensor *x);

typedef struct lt_backward_options {
	size_t size;
	bool keep_tape; /* keep the saved values, for another pass */
} lt_backward_options;

#define LT_BACKWARD(...) LT_OPTIONS(lt_backward_options, __VA_ARGS__)

/*
 * Adds the gradient of a one-element `loss` to each leaf that it came from, and frees the values
 * saved for that. If one of them has been overwritten since, it fails before any leaf changes.
 * Where a value of a half type was used several times, its gradients are summed in f32.
 */
LT_API lt_status lt_backward(const lt_tensor *loss);

/* The same for a result of any shape, given its gradient; LT_NONE stands for a lone 1. */
LT_API lt_status lt_backward_from(const lt_tensor *result, const lt_tensor *grad,
				  const lt_backward_options *options);

LT_API bool lt_has_grad(const lt_tensor *x);
/* A view of a leaf's gradient, which later passes leave as it is; an error while it has none. */
LT_API lt_tensor *lt_grad(const lt_tensor *x);

/* Replaces a leaf's gradient with a copy of `grad`; LT_NONE removes it. */
LT_API lt_status lt_set_grad(lt_tensor *x, const lt_tensor *grad);

/*
 * The same without the copy, where `grad` has the leaf's dtype, device and layout and lies in the
 * library's own memory, as a graph's output does. A write to `grad` then changes the gradient.
 */
LT_API lt_status lt_share_grad(lt_tensor *x, const lt_tensor *grad);

LT_END_DECLS

#endif
