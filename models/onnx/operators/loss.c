/* SPDX-License-Identifier: MIT */
/* Losses. */
#include "onnx/operators/shared.h"

static lt_tensor *likelihood_loss(const struct call *call, const lt_tensor *logs)
{
	const char *reduction = text_attribute(call->node, "reduction", "mean");
	lt_tensor *labels = call->in[1], *weights, *losses;
	lt_tensor *counts = lt_ones(lt_shape_of(labels), LT_BOOL, NULL);

	if (find_attribute(call->node, "ignore_index"))
		counts = lt_ne(labels, lt_int(integer_attribute(call->node, "ignore_index", 0)));
	labels = lt_where(counts, labels, lt_int(0));
	losses = lt_gather(widened(logs), 1, lt_unsqueeze(labels, LT_AXES(1)));
	losses = lt_where(counts, lt_neg(lt_squeeze(losses, LT_AXES(1))), lt_int(0));
	weights = has(call, 2) ?
			  lt_where(counts, lt_take(widened(call->in[2]), 0, labels), lt_int(0)) :
			  cast_like(counts, losses);
	losses = lt_mul(losses, weights);
	if (!same_text(reduction, "none"))
		losses = lt_sum(losses, LT_ALL_AXES, false);
	if (same_text(reduction, "mean"))
		losses = lt_div(losses, lt_sum(weights, LT_ALL_AXES, false));
	return cast_like(losses, call->in[0]);
}

static lt_tensor *negative_log_likelihood(struct call *call)
{
	return likelihood_loss(call, call->in[0]);
}

static lt_tensor *softmax_cross_entropy(struct call *call)
{
	call->out[1] = log_probabilities(call->in[0], 1);
	return call->out[1] ? likelihood_loss(call, call->out[1]) : NULL;
}

#define LOSS "ignore_index:i reduction:s=none|sum|mean"

const struct operator_row loss_operators[] = {
	{ "NegativeLogLikelihoodLoss", 12, negative_log_likelihood, "TTt", LOSS },
	{ "SoftmaxCrossEntropyLoss", 12, softmax_cross_entropy, "TTt", LOSS, 2 },
	{ NULL },
};
