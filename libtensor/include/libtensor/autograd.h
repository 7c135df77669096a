/* SPDX-License-Identifier: MIT */
/* Gradients, from a tape that ops write as they run. */
#ifndef LIBTENSOR_AUTOGRAD_H
#define LIBTENSOR_AUTOGRAD_H

#include <libtensor/dtype.h>
#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * Makes a float tensor a leaf, whose gradient the backward pass computes. With `required` false,
 * the tensor stops being a leaf and loses its gradient, so optimizers skip it. If it becomes a leaf
 * again, it gets its gradient hook back.
 */
LT_API lt_status lt_set_requires_grad(lt_tensor *x, bool required);

/*
 * Returns true for a leaf that requires a gradient, and for a tensor that was computed from such a
 * leaf while recording was on.
 */
LT_API bool lt_requires_grad(const lt_tensor *x);

/*
 * Returns false only for a tensor that was computed, while recording was on, from a leaf that
 * requires a gradient.
 */
LT_API bool lt_is_leaf(const lt_tensor *x);

/* Turns this thread's recording on or off, and returns the old setting. Recording starts on. */
LT_API bool lt_set_grad_enabled(bool enabled);
LT_API bool lt_grad_enabled(void);

/* Returns a view of `x` that has no history, so that no gradient flows through it. */
LT_API lt_tensor *lt_detach(const lt_tensor *x);

typedef struct lt_backward_options {
	size_t size;
	bool keep_tape; /* keep the saved values, for another pass */
} lt_backward_options;

#define LT_BACKWARD(...) LT_OPTIONS(lt_backward_options, __VA_ARGS__)

/*
 * Adds the gradient of a one-element `loss` to each leaf that the loss was computed from, and frees
 * the values that the tape saved for this pass. If a saved value has been overwritten, the call
 * fails before any leaf changes. Where a value of a half type was used several times, its gradients
 * are summed in f32.
 */
LT_API lt_status lt_backward(const lt_tensor *loss);

/*
 * Works like lt_backward() for a `result` of any shape, whose gradient is `grad`. LT_NONE stands
 * for the gradient 1 of a one-element result. A hook must not write to `grad`.
 */
LT_API lt_status lt_backward_from(const lt_tensor *result, const lt_tensor *grad,
				  const lt_backward_options *options);

LT_API bool lt_has_grad(const lt_tensor *x);
/*
 * Returns a view of a leaf's gradient, which later backward passes do not change. It is an error if
 * the leaf has no gradient.
 */
LT_API lt_tensor *lt_grad(const lt_tensor *x);

/* Replaces a leaf's gradient with a copy of `grad`; LT_NONE removes it. */
LT_API lt_status lt_set_grad(lt_tensor *x, const lt_tensor *grad);

/* Replaces a leaf's gradient with zeros. A tensor that has no gradient stays as it is. */
LT_API lt_status lt_zero_grad(lt_tensor *x);

/*
 * Works like lt_set_grad(), but makes no copy if `grad` has the leaf's dtype, device and layout and
 * lies in the library's own memory, as a graph's output does. A write to `grad` then changes the
 * gradient.
 */
LT_API lt_status lt_share_grad(lt_tensor *x, const lt_tensor *grad);

/*
 * Turns mixed precision on for this thread, with LT_BF16 or LT_F16, or off, with LT_NO_DTYPE. While
 * it is on, matmul, linear, einsum, tensordot, the recurrent cells' products, convolution and
 * attention first cast their float operands, other than f64, to that dtype, which their results
 * then have. Their sums are still in f32. The losses give f32 for operands of a half type. Leaves
 * keep their dtype, and so do their gradients. The setting has no effect on a backward pass, which
 * follows the dtypes on the tape, nor on a model.
 */
LT_API lt_status lt_set_autocast(lt_dtype dtype);
LT_API lt_dtype lt_autocast_dtype(void);

LT_END_DECLS

#endif
