/* SPDX-License-Identifier: MIT */
/* What an optimizer holds. */
#ifndef LT_AUTOGRAD_OPTIMIZER_H
#define LT_AUTOGRAD_OPTIMIZER_H

#include <libtensor/optim.h>

#include "stream/recorder.h"

#define MAX_STATES 3

enum option {
	OPTION_LEARNING_RATE,
	OPTION_WEIGHT_DECAY,
	OPTION_BETA1,
	OPTION_BETA2,
	OPTION_EPSILON,
	OPTION_MOMENTUM,
	OPTION_DAMPENING,
	OPTION_NESTEROV,
	OPTION_MAXIMIZE,
	OPTION_AMSGRAD,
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
	unsigned options; /* a bit for each option that the algorithm has */
	const char *state_names[MAX_STATES];
} algorithms[];

static inline bool has_option(const struct settings *settings, enum option option)
{
	return algorithms[settings->algorithm].options >> option & 1;
}

/* Returns the number of running averages that each parameter needs. */
static inline int state_count(const struct settings *settings)
{
	if (settings->algorithm == ALGORITHM_SGD)
		return settings->options[OPTION_MOMENTUM] != 0;
	return 2 + (settings->options[OPTION_AMSGRAD] != 0);
}

struct parameter {
	lt_tensor *value;
	lt_tensor *states[MAX_STATES];
	lt_tensor *grad; /* held during a step; NULL if it has none */
};

/* A group is a run of parameters that share their options. */
struct group {
	size_t first, count;
	struct settings settings;
};

/*
 * A segment is a run of one group's parameters that are on one device and computed in one dtype.
 * Their step counts are a tensor on that device, which commands advance, so a queued step that
 * fails is not counted.
 */
struct segment {
	size_t first, count, group;
	lt_tensor *steps;
	lt_tensor *next_steps, *rates; /* the temporaries of the step that is under way */
};

struct lt_optimizer {
	struct graph_parameter_source source;
	struct parameter *parameters;
	struct group *groups;
	struct segment *segments;
	size_t count, group_count, segment_count;
};

static inline enum algorithm algorithm_of(const lt_optimizer *optimizer)
{
	return optimizer->groups[0].settings.algorithm;
}

lt_status check_settings(const char *op, const struct settings *settings);

/*
 * `settings` must have passed check_settings(). A running average that they newly need starts at
 * zero.
 */
lt_status change_settings(const char *op, lt_optimizer *optimizer, struct group *group,
			  const struct settings *settings);

/* step.c defines these functions of `source`, through which a graph takes its parameters. */
void take_option(struct graph_parameter_source *source, int64_t argument, union scalar *value);
lt_status check_captured_step(const char *op, const struct graph_parameter *parameter);

#endif
