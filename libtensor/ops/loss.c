/* SPDX-License-Identifier: MIT */
/* Losses, written in terms of other ops. */
#include <libtensor/tensor.h>

#include "core/options.h"
#include "ops/index.h"
#include "ops/view.h"

static lt_status read_loss_options(const char *op, const lt_loss_options *given,
				   lt_loss_options *options)
{
	TRY(READ_OPTIONS(op, options, given));
	if ((unsigned)options->reduction > LT_REDUCE_NONE)
		return fail(LT_ERR_ARGUMENT, "%s: `reduction` is %d", op, (int)options->reduction);
	return LT_OK;
}

static lt_tensor *reduce_losses(lt_tensor *losses, lt_reduction reduction)
{
	if (reduction == LT_REDUCE_NONE)
		return losses;
	return (reduction == LT_REDUCE_MEAN ? lt_mean : lt_sum)(losses, LT_ALL_AXES, false);
}

lt_tensor *lt_cross_entropy(const lt_tensor *logits, const lt_tensor *labels,
			    const lt_loss_options *options)
{
	const char *op = "cross_entropy";
	lt_loss_options known = { 0 };
	lt_tensor *scores, *losses;
	lt_shape expected;
	lt_scope scope;
	lt_dtype dtype;
	int axis;

	if (ABSENT(op, logits) || ABSENT(op, labels) || read_loss_options(op, options, &known) ||
	    !common_device(op, (const lt_tensor *[]){ logits, labels }, 2))
		return NULL;
	dtype = logits->view->dtype;
	if (!is_float(dtype) || !is_integer(labels->view->dtype))
		return fail_null(LT_ERR_DTYPE,
				 "%s: logits are %s and labels %s, not floats and integers", op,
				 dtypes[dtype].name, dtypes[labels->view->dtype].name);
	axis = logits->view->shape.ndim > 1;
	expected = shape_without(&logits->view->shape, 1u << axis);
	if (!logits->view->shape.ndim || !shape_equal(&labels->view->shape, &expected))
		return fail_null(LT_ERR_SHAPE, "%s: labels %s do not match logits %s", op,
				 SHAPE_TEXT(&labels->view->shape),
				 SHAPE_TEXT(&logits->view->shape));

	scope = lt_scope_open();
	scores = lt_log_softmax(lt_cast(logits, compute_dtype(dtype)), axis);
	labels = lt_unsqueeze(lt_to(labels, LT_I64, LT_PLACE(.device = lt_device_of(logits))),
			      LT_AXES(axis));
	losses = lt_neg(reshape(op, gather(op, scores, axis, labels, false), &expected));
	return lt_scope_return(scope, lt_cast(reduce_losses(losses, known.reduction), dtype));
}
