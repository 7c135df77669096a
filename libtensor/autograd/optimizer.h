/* SPDX-License-Identifier: MIT */
/* What an optimizer holds. */
#ifndef LT_AUTOGRAD_OPTIMIZER_H
#define LT_AUTOGRAD_OPTIMIZER_H

#include <libtensor/optim.h>

#include "stream/recorder.h"

#define MAX_STATES 2

struct parameter {
	lt_tensor *value;
	lt_tensor *states[MAX_STATES];
	int64_t steps;
};

struct update;

struct method {
	/* Replaces the value, and sets the new states. */
	void (*express)(const lt_optimizer *optimizer, struct update *update);
	/* Corrects RATE and sets CORRECTION, after `steps` steps. */
	void (*correct)(const struct method *method, int64_t steps, union scalar *rates);
	int state_count;
	double gradient_decay; /* this much of the value is added to the gradient */
	double value_decay;    /* this much of it, times the learning rate, is taken from it */
	union {
		lt_adam_options adam;
		lt_sgd_options sgd;
	};
	const char *state_names[MAX_STATES]; /* as saved files have them */
};

struct lt_optimizer {
	struct late_source source;
	struct method method;
	double learning_rate;
	size_t count;
	struct parameter parameters[];
};

#endif
