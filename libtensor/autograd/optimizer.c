/* SPDX-License-Identifier: MIT */
/* Making optimizers, and their groups and options. */
#include "autograd/optimizer.h"

#include <libtensor/autograd.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "autograd/leaf.h"
#include "core/options.h"
#include "core/util.h"
#include "lower/map.h"
#include "stream/notes.h"

const char *const option_names[OPTION_COUNT] = {
	[OPTION_LEARNING_RATE] = "learning_rate",
	[OPTION_WEIGHT_DECAY] = "weight_decay",
	[OPTION_BETA1] = "beta1",
	[OPTION_BETA2] = "beta2",
	[OPTION_EPSILON] = "epsilon",
	[OPTION_MOMENTUM] = "momentum",
	[OPTION_DAMPENING] = "dampening",
	[OPTION_NESTEROV] = "nesterov",
	[OPTION_MAXIMIZE] = "maximize",
	[OPTION_AMSGRAD] = "amsgrad",
};

enum {
	COMMON_OPTIONS =
		1 << OPTION_LEARNING_RATE | 1 << OPTION_WEIGHT_DECAY | 1 << OPTION_MAXIMIZE,
	ADAM_OPTIONS =
		1 << OPTION_BETA1 | 1 << OPTION_BETA2 | 1 << OPTION_EPSILON | 1 << OPTION_AMSGRAD,
	SGD_OPTIONS = 1 << OPTION_MOMENTUM | 1 << OPTION_DAMPENING | 1 << OPTION_NESTEROV,
	FLAGS = 1 << OPTION_NESTEROV | 1 << OPTION_MAXIMIZE | 1 << OPTION_AMSGRAD,
};

const struct algorithm_info algorithms[] = {
	[ALGORITHM_SGD] = { "SGD", COMMON_OPTIONS | SGD_OPTIONS, { "velocity" } },
	[ALGORITHM_ADAM] = { "Adam",
			     COMMON_OPTIONS | ADAM_OPTIONS,
			     { "mean", "square", "max_square" } },
	[ALGORITHM_ADAMW] = { "AdamW",
			      COMMON_OPTIONS | ADAM_OPTIONS,
			      { "mean", "square", "max_square" } },
};

lt_status check_settings(const char *op, const struct settings *settings)
{
	const double *options = settings->options;

	for (enum option option = 0; option < OPTION_COUNT; option++) {
		double limit = option == OPTION_BETA1 || option == OPTION_BETA2 ? 1 : INFINITY;

		if (!(options[option] >= 0 && options[option] < limit))
			return fail(LT_ERR_ARGUMENT, op, "`%s` is %g, outside [0, %g)",
				    option_names[option], options[option], limit);
		if (FLAGS >> option & 1 && options[option] != 0 && options[option] != 1)
			return fail(LT_ERR_ARGUMENT, op, "`%s` is %g, not 0 or 1",
				    option_names[option], options[option]);
	}
	if (has_option(settings, OPTION_EPSILON) && options[OPTION_EPSILON] == 0)
		return fail(LT_ERR_ARGUMENT, op, "`epsilon` is 0, and must be above that");
	if (options[OPTION_NESTEROV] != 0 &&
	    (options[OPTION_MOMENTUM] == 0 || options[OPTION_DAMPENING] != 0))
		return fail(LT_ERR_ARGUMENT, op, "`nesterov` needs momentum, and no dampening");
	return LT_OK;
}

static int compare_addresses(const void *a, const void *b)
{
	uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;

	return (first > second) - (first < second);
}

/* An optimizer accepts a leaf that has stopped requiring a gradient, since it may start again. */
static const struct leaf *leaf_or_suspended(const char *op, const lt_tensor *x)
{
	const struct variable *suspended = (struct variable *)tensor_of(x)->suspended_leaf;

	return suspended && !variable_of(x) ? as_leaf(suspended) : leaf_of(op, x);
}

static lt_status check_distinct(const char *op, const lt_optimizer *optimizer,
				lt_tensor *const *parameters, size_t count)
{
	size_t total = count + optimizer->count;
	uintptr_t *leaves = calloc(total, sizeof(*leaves));
	bool repeats = false;

	if (!leaves)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	for (size_t i = 0; i < total; i++)
		leaves[i] = (uintptr_t)leaf_or_suspended(
			op, i < count ? parameters[i] : optimizer->parameters[i - count].value);
	qsort(leaves, total, sizeof(*leaves), compare_addresses);
	for (size_t i = 1; i < total; i++)
		repeats |= leaves[i] == leaves[i - 1];
	free(leaves);
	return repeats ? fail(LT_ERR_ARGUMENT, op, "`parameters` holds a tensor twice%s",
			      optimizer->count ? ", or one of another group" : "") :
			 LT_OK;
}

static lt_status check_parameters(const char *op, const lt_optimizer *optimizer,
				  lt_tensor *const *parameters, size_t count)
{
	if (INVALID_ARG(op, parameters))
		return failed();
	if (!count)
		return fail_on("count", LT_ERR_ARGUMENT, op, "there are no parameters");
	TRY(CHECK_LENGTH(op, count));
	for (size_t i = 0; i < count; i++)
		if (invalid_arg(op, "parameters", parameters[i]) ||
		    !WITH_ARG_NAMES("parameters", leaf_or_suspended(op, parameters[i])) ||
		    WITH_ARG_NAMES("parameters", check_writable(op, parameters[i]->view)))
			return failed();
	return check_distinct(op, optimizer, parameters, count);
}

/*
 * Zeroes a new tensor of optimizer state. A failed step leaves its failure on the parameters, where
 * the user can clear it, and leaves the state valid.
 */
static lt_tensor *as_state(const char *op, lt_tensor *new)
{
	if (new)
		stream_notes(new->view->storage)->ignores_failures = true;
	return lt_keep(zero_filled(op, new));
}

/*
 * Zeroes running average n. One that exists already keeps its memory, since a graph may hold that.
 */
static lt_status reset_state(const char *op, struct parameter *parameter, int n)
{
	const lt_tensor *value = parameter->value;
	lt_dtype dtype = compute_dtype(value->view->dtype);
	struct map map;

	if (parameter->states[n]) {
		map_start(&map, op);
		return map_store(map_real(&map, 0, dtype), parameter->states[n]->view);
	}
	parameter->states[n] = as_state(op, new_result_like(device_of(value), value->view, dtype));
	return parameter->states[n] ? LT_OK : failed();
}

lt_status change_settings(const char *op, lt_optimizer *optimizer, struct group *group,
			  const struct settings *settings)
{
	for (int n = state_count(&group->settings); n < state_count(settings); n++)
		for (size_t i = 0; i < group->count; i++)
			TRY(reset_state(op, &optimizer->parameters[group->first + i], n));
	group->settings = *settings;
	return LT_OK;
}

static bool belong_together(const lt_tensor *a, const lt_tensor *b)
{
	return devices_mix(device_of(a), device_of(b)) &&
	       compute_dtype(a->view->dtype) == compute_dtype(b->view->dtype);
}

/* Cuts the last group into segments. */
static lt_status add_segments(const char *op, lt_optimizer *optimizer)
{
	const struct parameter *parameters = optimizer->parameters;
	size_t group = optimizer->group_count - 1;

	for (size_t first = optimizer->groups[group].first, end = first; first < optimizer->count;
	     first = end) {
		const lt_tensor *value = parameters[first].value;
		lt_tensor *steps;

		while (end < optimizer->count && belong_together(value, parameters[end].value))
			end++;
		steps = as_state(
			op, new_result(device_of(value), &LT_SHAPE(end - first), LT_I64, NULL));
		if (!steps)
			return failed();
		optimizer->segments[optimizer->segment_count++] =
			(struct segment){ first, end - first, group, steps };
	}
	return LT_OK;
}

static void drop_last_group(lt_optimizer *optimizer)
{
	size_t group = --optimizer->group_count;

	while (optimizer->segment_count &&
	       optimizer->segments[optimizer->segment_count - 1].group == group)
		lt_release(optimizer->segments[--optimizer->segment_count].steps);
	while (optimizer->count > optimizer->groups[group].first) {
		struct parameter *parameter = &optimizer->parameters[--optimizer->count];

		lt_release(parameter->value);
		for (int n = 0; n < MAX_STATES; n++)
			lt_release(parameter->states[n]);
	}
}

/* Makes room for one more group, of `count` parameters. */
static lt_status reserve(const char *op, lt_optimizer *optimizer, size_t count)
{
	struct parameter *parameters =
		reallocarray(optimizer->parameters, optimizer->count + count, sizeof(*parameters));
	struct group *groups =
		reallocarray(optimizer->groups, optimizer->group_count + 1, sizeof(*groups));
	struct segment *segments = reallocarray(
		optimizer->segments, optimizer->segment_count + count, sizeof(*segments));

	optimizer->parameters = parameters ?: optimizer->parameters;
	optimizer->groups = groups ?: optimizer->groups;
	optimizer->segments = segments ?: optimizer->segments;
	return parameters && groups && segments ? LT_OK : fail(LT_ERR_MEMORY, op, "out of memory");
}

/* All the state is made here, so that no step can run out of memory half way. */
static lt_status add_group(const char *op, lt_optimizer *optimizer, lt_tensor *const *parameters,
			   size_t count, struct settings settings)
{
	struct group *group;

	if (thread_recorder)
		return fail(LT_ERR_STATE, op, "an optimizer must be made before a capture");
	if (check_settings(op, &settings) || check_parameters(op, optimizer, parameters, count) ||
	    reserve(op, optimizer, count))
		return failed();
	/*
	 * The group starts as plain SGD, which has no averages, and change_settings() then adds
	 * those that it needs.
	 */
	group = &optimizer->groups[optimizer->group_count++];
	*group = (struct group){ optimizer->count, count, { ALGORITHM_SGD } };
	for (size_t i = 0; i < count; i++)
		optimizer->parameters[optimizer->count++] =
			(struct parameter){ lt_retain(parameters[i]) };
	if (!add_segments(op, optimizer) && !change_settings(op, optimizer, group, &settings))
		return LT_OK;
	drop_last_group(optimizer);
	return failed();
}

lt_status lt_optimizer_add_group(lt_optimizer *optimizer, lt_tensor *const *parameters,
				 size_t count)
{
	const char *op = "optimizer_add_group";

	if (INVALID_ARG(op, optimizer))
		return failed();
	return add_group(op, optimizer, parameters, count, optimizer->groups[0].settings);
}

static void destroy(struct graph_parameter_source *source)
{
	lt_optimizer *optimizer = container_of(source, lt_optimizer, source);

	while (optimizer->group_count)
		drop_last_group(optimizer);
	free(optimizer->parameters);
	free(optimizer->groups);
	free(optimizer->segments);
	free(optimizer);
}

static lt_optimizer *new_optimizer(const char *op, lt_tensor *const *parameters, size_t count,
				   const struct settings *settings)
{
	lt_optimizer *optimizer = malloc(sizeof(*optimizer));

	if (!optimizer)
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	*optimizer = (lt_optimizer){ { 1, take_option, destroy, check_captured_step } };
	if (!add_group(op, optimizer, parameters, count, *settings))
		return optimizer;
	lt_optimizer_free(optimizer);
	return NULL;
}

void lt_optimizer_free(lt_optimizer *optimizer)
{
	if (optimizer)
		graph_parameter_source_release(&optimizer->source);
}

static lt_optimizer *new_adam(const char *op, enum algorithm algorithm, lt_adam_options known,
			      lt_tensor *const *parameters, size_t count, double learning_rate,
			      const lt_adam_options *options)
{
	if (READ_OPTIONS(op, &known, options))
		return NULL;
	if (known.epsilon == 0)
		return fail_null(LT_ERR_ARGUMENT, op,
				 "`epsilon` is 0 (start from LT_ADAM_DEFAULTS)");
	return new_optimizer(op, parameters, count,
			     &(struct settings){ algorithm,
						 { [OPTION_LEARNING_RATE] = learning_rate,
						   [OPTION_WEIGHT_DECAY] = known.weight_decay,
						   [OPTION_BETA1] = known.beta1,
						   [OPTION_BETA2] = known.beta2,
						   [OPTION_EPSILON] = known.epsilon } });
}

lt_optimizer *lt_adam(lt_tensor *const *parameters, size_t count, double learning_rate,
		      const lt_adam_options *options)
{
	return new_adam("adam", ALGORITHM_ADAM, (lt_adam_options)LT_ADAM_DEFAULTS, parameters,
			count, learning_rate, options);
}

lt_optimizer *lt_adamw(lt_tensor *const *parameters, size_t count, double learning_rate,
		       const lt_adam_options *options)
{
	return new_adam("adamw", ALGORITHM_ADAMW, (lt_adam_options)LT_ADAMW_DEFAULTS, parameters,
			count, learning_rate, options);
}

lt_optimizer *lt_sgd(lt_tensor *const *parameters, size_t count, double learning_rate,
		     const lt_sgd_options *options)
{
	lt_sgd_options known = { 0 };

	if (READ_OPTIONS("sgd", &known, options))
		return NULL;
	return new_optimizer("sgd", parameters, count,
			     &(struct settings){ ALGORITHM_SGD,
						 { [OPTION_LEARNING_RATE] = learning_rate,
						   [OPTION_WEIGHT_DECAY] = known.weight_decay,
						   [OPTION_MOMENTUM] = known.momentum,
						   [OPTION_DAMPENING] = known.dampening,
						   [OPTION_NESTEROV] = known.nesterov } });
}

lt_status lt_optimizer_zero_grad(lt_optimizer *optimizer)
{
	if (INVALID_ARG("optimizer_zero_grad", optimizer))
		return failed();
	for (size_t i = 0; i < optimizer->count; i++)
		if (lt_has_grad(optimizer->parameters[i].value))
			TRY(lt_set_grad(optimizer->parameters[i].value, LT_NONE));
	return LT_OK;
}

/* Returns -1 on failure. */
static int find_option(const char *op, const lt_optimizer *optimizer, size_t group,
		       const char *name)
{
	if (INVALID_ARG(op, optimizer) || INVALID_ARG(op, name))
		return -1;
	if (group >= optimizer->group_count) {
		(void)fail(LT_ERR_INDEX, op, "`group` is %zu, and the optimizer has %zu", group,
			   optimizer->group_count);
		return -1;
	}
	for (enum option option = 0; option < OPTION_COUNT; option++)
		if (has_option(&optimizer->groups[group].settings, option) &&
		    !strcmp(name, option_names[option]))
			return (int)option;
	(void)fail_on("name", LT_ERR_ARGUMENT, op, "%s has no option \"%s\"",
		      algorithms[algorithm_of(optimizer)].name, name);
	return -1;
}

static double get_option(const char *op, const lt_optimizer *optimizer, size_t group,
			 const char *name)
{
	int option = find_option(op, optimizer, group, name);

	return option < 0 ? NAN : optimizer->groups[group].settings.options[option];
}

double lt_optimizer_option(const lt_optimizer *optimizer, const char *name)
{
	return get_option("optimizer_option", optimizer, 0, name);
}

double lt_optimizer_group_option(const lt_optimizer *optimizer, size_t group, const char *name)
{
	return get_option("optimizer_group_option", optimizer, group, name);
}

static struct settings with_option(struct settings settings, int option, double value)
{
	/* This turns -0 into 0. Otherwise a graph's hash of the options would see a change. */
	settings.options[option] = value ?: 0;
	return settings;
}

/* Sets the option in the given group, or with NULL in all. It checks each before it sets any. */
static lt_status set_option(const char *op, lt_optimizer *optimizer, const size_t *group,
			    const char *name, const char *value_name, double value)
{
	int option = find_option(op, optimizer, group ? *group : 0, name);
	struct group *first, *end;
	struct settings settings;

	if (option < 0)
		return failed();
	if (thread_recorder)
		return fail(LT_ERR_STATE, op,
			    "a graph's runs would not set `%s` (set it outside the capture)", name);
	first = optimizer->groups + (group ? *group : 0);
	end = first + (group ? 1 : optimizer->group_count);
	for (const struct group *each = first; each < end; each++) {
		settings = with_option(each->settings, option, value);
		TRY(WITH_ARG_NAMES(value_name, check_settings(op, &settings)));
	}
	for (struct group *each = first; each < end; each++) {
		settings = with_option(each->settings, option, value);
		TRY(change_settings(op, optimizer, each, &settings));
	}
	return LT_OK;
}

lt_status lt_optimizer_set_option(lt_optimizer *optimizer, const char *name, double value)
{
	return set_option("optimizer_set_option", optimizer, NULL, name, "value", value);
}

lt_status lt_optimizer_set_group_option(lt_optimizer *optimizer, size_t group, const char *name,
					double value)
{
	return set_option("optimizer_set_group_option", optimizer, &group, name, "value", value);
}

lt_status lt_optimizer_set_learning_rate(lt_optimizer *optimizer, double learning_rate)
{
	return set_option("optimizer_set_learning_rate", optimizer, NULL, "learning_rate",
			  "learning_rate", learning_rate);
}
