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

LT_END_DECLS

#endif
