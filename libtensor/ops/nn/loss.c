/* SPDX-License-Identifier: MIT */
/* Losses over classes, written in terms of other ops. */
#include "ops/nn/loss.h"

#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/index.h>
#include <libtensor/loss.h>
#include <libtensor/nn.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "core/options.h"
#include "ops/data/convert.h"
#include "ops/index/index.h"
#include "ops/shape/view.h"

lt_status read_loss_options(const char *op, const lt_loss_options *given, lt_loss_options *options)
{
	TRY(READ_OPTIONS(op, options, given));
	if ((unsigned)options->reduction > LT_REDUCE_NONE)
		return fail(LT_ERR_ARGUMENT, op, "`reduction` is %d, which is not an lt_reduction",
			    (int)options->reduction);
	if (!(options->label_smoothing >= 0 && options->label_smoothing <= 1))
		return fail(LT_ERR_ARGUMENT, op, "`label_smoothing` is %g, outside [0, 1]",
			    options->label_smoothing);
	if (options->ignore_index && !options->has_ignore_index)
		return fail(LT_ERR_ARGUMENT, op, "`ignore_index` needs `has_ignore_index`");
	return LT_OK;
}

lt_tensor *reduce_losses(lt_tensor *losses, lt_reduction reduction)
{
	if (reduction == LT_REDUCE_NONE)
		return losses;
	return (reduction == LT_REDUCE_MEAN ? lt_mean : lt_sum)(losses, LT_ALL_AXES, false);
}

lt_tensor *finish_loss(const lt_tensor *loss, lt_dtype dtype)
{
	return lt_cast(loss, lt_autocast_dtype() == LT_NO_DTYPE ? dtype : compute_dtype(dtype));
}

struct entropy {
	const char *op;
	lt_loss_options options;
	int axis; /* the axis of the classes */
	int64_t classes;
	const lt_tensor *scores; /* the log probabilities */
	const lt_tensor *weight; /* [classes], or LT_NONE */
};

/* Returns minus the sum, over the classes, of each score times its share and its weight. */
static lt_tensor *over_all_classes(const struct entropy *entropy, const lt_tensor *shares)
{
	if (entropy->weight != LT_NONE) {
		lt_shape spread = entropy->scores->view->shape;

		for (int axis = 0; axis < spread.ndim; axis++)
			spread.dims[axis] = axis == entropy->axis ? entropy->classes : 1;
		shares = lt_mul(shares, reshape(entropy->op, entropy->weight, &spread));
	}
	return lt_neg(lt_sum(lt_mul(entropy->scores, shares), LT_AXES(entropy->axis), false));
}

static lt_tensor *smoothed_share(const struct entropy *entropy)
{
	return lt_float(entropy->options.label_smoothing / (double)entropy->classes);
}

static lt_tensor *against_probabilities(const struct entropy *entropy, const lt_tensor *shares)
{
	double smoothing = entropy->options.label_smoothing;

	if (smoothing != 0)
		shares = lt_add(lt_mul(shares, lt_float(1 - smoothing)), smoothed_share(entropy));
	return reduce_losses(over_all_classes(entropy, shares), entropy->options.reduction);
}

static lt_tensor *against_labels(const struct entropy *entropy, const lt_tensor *labels)
{
	const lt_loss_options *options = &entropy->options;
	const lt_shape *shape = &labels->view->shape;
	lt_tensor *ignored = LT_NONE, *weights = LT_NONE, *losses;

	if (options->has_ignore_index) {
		ignored = lt_eq(labels, lt_int(options->ignore_index));
		labels = lt_masked_fill(labels, ignored, lt_int(0));
	}
	losses = gather(entropy->op, entropy->scores, entropy->axis,
			lt_unsqueeze(labels, LT_AXES(entropy->axis)), false);
	losses = lt_neg(reshape(entropy->op, losses, shape));
	if (losses && entropy->weight != LT_NONE) {
		weights = lt_take(entropy->weight, 0, labels);
		losses = lt_mul(losses, weights);
	}
	if (options->label_smoothing != 0)
		losses = lt_add(lt_mul(losses, lt_float(1 - options->label_smoothing)),
				over_all_classes(entropy, smoothed_share(entropy)));
	if (options->has_ignore_index) {
		losses = lt_masked_fill(losses, ignored, lt_int(0));
		weights = lt_where(ignored, lt_int(0), weights == LT_NONE ? lt_int(1) : weights);
	}
	if (weights == LT_NONE || options->reduction != LT_REDUCE_MEAN)
		return reduce_losses(losses, options->reduction);
	return lt_div(lt_sum(losses, LT_ALL_AXES, false), lt_sum(weights, LT_ALL_AXES, false));
}

static lt_status check_entropy(const struct entropy *entropy, const struct view *logits,
			       const struct view *labels)
{
	const char *op = entropy->op;
	lt_shape expected =
		shape_without(&logits->shape, is_float(labels->dtype) ? 0 : 1u << entropy->axis);
	const struct view *weight = entropy->weight == LT_NONE ? NULL : entropy->weight->view;

	if (!is_float(logits->dtype) || labels->dtype == LT_BOOL ||
	    (is_float(labels->dtype) && labels->shape.ndim < logits->shape.ndim))
		return fail(LT_ERR_DTYPE, op,
			    "`logits` is %s and `labels` %s, where floats and integers are needed",
			    dtypes[logits->dtype].name, dtypes[labels->dtype].name);
	if (!logits->shape.ndim || !shape_equal(&labels->shape, &expected))
		return fail(LT_ERR_SHAPE, op, "`labels` %s does not match `logits` %s",
			    SHAPE_TEXT(&labels->shape), SHAPE_TEXT(&logits->shape));
	if (weight && !shape_equal(&weight->shape, &LT_SHAPE(logits->shape.dims[entropy->axis])))
		return fail(LT_ERR_SHAPE, op, "`weight` %s does not match `logits` %s",
			    SHAPE_TEXT(&weight->shape), SHAPE_TEXT(&logits->shape));
	return LT_OK;
}

/* With `are_scores`, the logits are log probabilities already. */
static lt_tensor *cross_entropy(const char *op, const lt_tensor *logits, bool are_scores,
				const lt_tensor *labels, const lt_tensor *weight,
				const lt_loss_options *options)
{
	struct entropy entropy = { op, .weight = weight };
	struct device *device;
	lt_tensor *loss = NULL;
	lt_dtype dtype;
	lt_scope scope;

	if (INVALID_ARG(op, logits) || INVALID_ARG(op, labels) || INVALID_OPTIONAL(op, weight) ||
	    read_loss_options(op, options, &entropy.options))
		return NULL;
	device = common_device(op, (const lt_tensor *[]){ logits, labels, weight }, 3);
	entropy.axis = logits->view->shape.ndim > 1;
	if (!device || check_entropy(&entropy, logits->view, labels->view))
		return NULL;

	scope = op_scope_open(op);
	dtype = compute_dtype(logits->view->dtype);
	entropy.classes = logits->view->shape.dims[entropy.axis];
	entropy.scores = as_operand(op, logits, dtype, device);
	if (!are_scores)
		entropy.scores = lt_log_softmax(entropy.scores, entropy.axis);
	if (weight != LT_NONE)
		entropy.weight = as_operand(op, weight, dtype, device);
	labels = as_operand(op, labels, is_float(labels->view->dtype) ? dtype : LT_I64, device);
	if (entropy.scores && entropy.weight && labels)
		loss = (is_float(labels->view->dtype) ? against_probabilities :
							against_labels)(&entropy, labels);
	return lt_scope_return(scope, finish_loss(loss, logits->view->dtype));
}

lt_tensor *lt_cross_entropy(const lt_tensor *logits, const lt_tensor *labels,
			    const lt_loss_options *options)
{
	return cross_entropy("cross_entropy", logits, false, labels, LT_NONE, options);
}

lt_tensor *lt_weighted_cross_entropy(const lt_tensor *logits, const lt_tensor *labels,
				     const lt_tensor *weight, const lt_loss_options *options)
{
	return cross_entropy("weighted_cross_entropy", logits, false, labels, weight, options);
}

lt_tensor *lt_nll_loss(const lt_tensor *logits, const lt_tensor *labels, const lt_tensor *weight,
		       const lt_loss_options *options)
{
	return cross_entropy("nll_loss", logits, true, labels, weight, options);
}

lt_tensor *lt_one_hot(const lt_tensor *labels, int64_t classes)
{
	const char *op = "one_hot";
	lt_tensor *all, *column;
	lt_scope scope;

	if (INVALID_ARG(op, labels) || check_index_dtype(op, "labels", labels->view) ||
	    WITH_ARG_NAMES("classes", check_shape(op, &LT_SHAPE(classes))))
		return NULL;
	if (labels->view->shape.ndim == LT_MAX_RANK)
		return fail_null(LT_ERR_LIMIT, op, "`labels` has the most axes that a tensor can");
	scope = op_scope_open(op);
	all = WITH_ARG_NAMES("classes", lt_arange(lt_int(0), lt_int(classes), lt_int(1), LT_I64,
						  LT_PLACE(.device = device_of(labels)->name)));
	/* Looking the labels up checks their range. */
	column = all ? lt_unsqueeze(take(op, all, 0, labels, false), LT_AXES(-1)) : NULL;
	return lt_scope_return(scope, lt_cast(lt_eq(column, all), LT_I64));
}
