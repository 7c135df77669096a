/* SPDX-License-Identifier: MIT */
/* Losses. */
#ifndef LIBTENSOR_LOSS_H
#define LIBTENSOR_LOSS_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

typedef enum lt_reduction {
	LT_REDUCE_MEAN = 0,
	LT_REDUCE_SUM = 1,
	LT_REDUCE_NONE = 2
} lt_reduction;

typedef struct lt_loss_options {
	size_t size;
	lt_reduction reduction;

	/* The remaining fields are for cross entropy. */
	double label_smoothing; /* this much of each label, up to 1, is spread over all classes */
	bool has_ignore_index;	/* must be true if `ignore_index` is given */
	int64_t ignore_index;	/* a label that has no loss, and no part in the mean */
} lt_loss_options;

#define LT_LOSS(...) LT_OPTIONS(lt_loss_options, __VA_ARGS__)

/*
 * Computes the cross entropy of logits [classes] or [batch, classes, ...] against labels. Integer
 * labels have the logits' shape without the axis of the classes, and a label outside 0 to classes -
 * 1 is an error. Float labels are the probability of each class, and have the logits' shape.
 */
LT_API lt_tensor *lt_cross_entropy(const lt_tensor *logits, const lt_tensor *labels,
				   const lt_loss_options *options);

/*
 * Works like lt_cross_entropy(), but multiplies each class's loss by its `weight`, which is
 * [classes] or LT_NONE. The mean over integer labels divides by the sum of their weights.
 */
LT_API lt_tensor *lt_weighted_cross_entropy(const lt_tensor *logits, const lt_tensor *labels,
					    const lt_tensor *weight,
					    const lt_loss_options *options);

/* Computes the loss (x - target)^2. The operands broadcast, and must promote to a float dtype. */
LT_API lt_tensor *lt_mse_loss(const lt_tensor *x, const lt_tensor *target,
			      const lt_loss_options *options);

/*
 * Works like lt_weighted_cross_entropy() on `logits` that are log probabilities already.
 */
LT_API lt_tensor *lt_nll_loss(const lt_tensor *logits, const lt_tensor *labels,
			      const lt_tensor *weight, const lt_loss_options *options);

/* The losses below take their operands as lt_mse_loss() does. This one is |x - target|. */
LT_API lt_tensor *lt_l1_loss(const lt_tensor *x, const lt_tensor *target,
			     const lt_loss_options *options);

/* Computes (x - target)^2 / 2 up to a distance of `delta`, which is above 0, and a line beyond. */
LT_API lt_tensor *lt_huber_loss(const lt_tensor *x, const lt_tensor *target, double delta,
				const lt_loss_options *options);

/*
 * Computes -weight * (target * log(x) + (1 - target) * log(1 - x)), with each logarithm at least
 * -100. An `x` outside [0, 1] gives NaN. `weight` may be LT_NONE.
 */
LT_API lt_tensor *lt_binary_cross_entropy(const lt_tensor *x, const lt_tensor *target,
					  const lt_tensor *weight, const lt_loss_options *options);

/*
 * Works like lt_binary_cross_entropy() of sigmoid(x), but is exact for an `x` of any size.
 * `positive_weight` multiplies the first of the two terms, and may be LT_NONE.
 */
LT_API lt_tensor *lt_binary_cross_entropy_with_logits(const lt_tensor *x, const lt_tensor *target,
						      const lt_tensor *weight,
						      const lt_tensor *positive_weight,
						      const lt_loss_options *options);

/*
 * Computes target * (log(target) - x), the terms of the Kullback-Leibler divergence. `x` holds log
 * probabilities, and so does `target` if `log_target` is set. A target of 0 has no loss.
 */
LT_API lt_tensor *lt_kl_div(const lt_tensor *x, const lt_tensor *target, bool log_target,
			    const lt_loss_options *options);

/* Returns i64 [..., classes], with 1 at each label and 0 elsewhere. A label out of range fails. */
LT_API lt_tensor *lt_one_hot(const lt_tensor *labels, int64_t classes);

LT_END_DECLS

#endif
