/* SPDX-License-Identifier: MIT */
/* What an optimizer holds. */
#ifndef LT_AUTOGRAD_OPTIMIZER_H
#define LT_AUTOGRAD_OPTIMIZER_H

#include <libtensor/optim.h>

#include "stream/recorder.h"

#define MAX_STATES 2

enum option {
	OPTION_LEARNING_RATE,
	OPTION_WEIGHT_DECAY,
	OPTION_BETA1,
	OPTION_BETA2,
	OPTION_EPSILON,
	OPTION_MOMENTUM,
	OPTION_DAMPENING,
	OPTION_NESTEROV,
	OPTION_COUNT
};

enum algorithm { ALGORITHM_SGD, ALGORITHM_ADAM, ALGORITHM_ADAMW };

/* The options that the algorithm lacks are 0. */
struct settings {
	enum algorithm algorithm;
	double options[OPTION_COUNT];
};

/* Saved states use these names. */
extern const char *const option_names[OPTION_COUNT];
extern const struct algorithm_info {
	const char *name;
	unsigned options; /* a bit for each that it has */
	const char *state_names[MAX_STATES];
} algorithms[];

static inline bool has_option(const struct settings *settings, enum option option)
{
	return algorithms[settings->algorithm].options >> option & 1;
}

/* How many running averages each parameter needs. */
static inline int state_count(const struct settings *settings)
{
	return settings->algorithm == ALGORITHM_SGD ? settings->options[OPTION_MOMENTUM] != 0 : 2;
}

struct parameter {
	lt_tensor *value;
	lt_tensor *states[MAX_STATES];
	lt_tensor *grad; /* held during a step; NULL if it has none */
};

/*
 * Consecutive parameters on one device that are computed in one dtype. Their step counts are a
 * tensor there, which commands advance: a queued step that fails then leaves them as they were.
 */
struct group {
	size_t first, count;
	lt_tensor *steps;
	lt_tensor *next_steps, *rates; /* the temporaries of the step that is under way */
};

struct lt_optimizer {
	struct graph_parameter_source source;
	struct settings settings;
	struct group *groups;
	size_t group_count, count;
	struct parameter parameters[];
};

lt_status check_settings(const char *op, const struct settings *settings);

/* Takes checked settings. A running average that they newly need starts at zero. */
lt_status change_settings(const char *op, lt_optimizer *optimizer, const struct settings *settings);

/* step.c defines these functions of `source`, through which a graph takes its parameters. */
void take_learning_rate(struct graph_parameter_source *source, int64_t dtype, union scalar *rate);
lt_status check_captured_step(const char *op, const struct graph_parameter *parameter);

#endif
