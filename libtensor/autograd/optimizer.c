/* SPDX-License-Identifier: MIT */
/* Making optimizers, and their options. */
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
};

enum {
	COMMON_OPTIONS = 1 << OPTION_LEARNING_RATE | 1 << OPTION_WEIGHT_DECAY,
	ADAM_OPTIONS = 1 << OPTION_BETA1 | 1 << OPTION_BETA2 | 1 << OPTION_EPSILON,
	SGD_OPTIONS = 1 << OPTION_MOMENTUM | 1 << OPTION_DAMPENING | 1 << OPTION_NESTEROV,
};

const struct algorithm_info algorithms[] = {
	[ALGORITHM_SGD] = { "SGD", COMMON_OPTIONS | SGD_OPTIONS, { "velocity" } },
	[ALGORITHM_ADAM] = { "Adam", COMMON_OPTIONS | ADAM_OPTIONS, { "mean", "square" } },
	[ALGORITHM_ADAMW] = { "AdamW", COMMON_OPTIONS | ADAM_OPTIONS, { "mean", "square" } },
};

lt_status check_settings(const char *op, const struct settings *settings)
{
	const double *options = settings->options;

	for (enum option option = 0; option < OPTION_COUNT; option++) {
		double limit = option == OPTION_BETA1 || option == OPTION_BETA2 ? 1 : INFINITY;

		if (!(options[option] >= 0 && options[option] < limit))
			return fail(LT_ERR_ARGUMENT, op, "`%s` is %g, outside [0, %g)",
				    option_names[option], options[option], limit);
	}
	if (has_option(settings, OPTION_EPSILON) && options[OPTION_EPSILON] == 0)
		return fail(LT_ERR_ARGUMENT, op, "`epsilon` is 0, and must be above that");
	if (options[OPTION_NESTEROV] == 0)
		return LT_OK;
	if (options[OPTION_NESTEROV] != 1)
		return fail(LT_ERR_ARGUMENT, op, "`nesterov` is %g, not 0 or 1",
			    options[OPTION_NESTEROV]);
	if (options[OPTION_MOMENTUM] == 0 || options[OPTION_DAMPENING] != 0)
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

static lt_status check_distinct(const char *op, lt_tensor *const *parameters, size_t count)
{
	uintptr_t *leaves = calloc(count, sizeof(*leaves));
	bool repeats = false;

	if (!leaves)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	for (size_t i = 0; i < count; i++)
		leaves[i] = (uintptr_t)leaf_or_suspended(op, parameters[i]);
	qsort(leaves, count, sizeof(*leaves), compare_addresses);
	for (size_t i = 1; i < count; i++)
		repeats |= leaves[i] == leaves[i - 1];
	free(leaves);
	return repeats ? fail(LT_ERR_ARGUMENT, op, "`parameters` holds a tensor twice") : LT_OK;
}

static lt_status check_parameters(const char *op, lt_tensor *const *parameters, size_t count)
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
	return check_distinct(op, parameters, count);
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

lt_status change_settings(const char *op, lt_optimizer *optimizer, const struct settings *settings)
{
	for (int n = state_count(&optimizer->settings); n < state_count(settings); n++)
		for (size_t i = 0; i < optimizer->count; i++)
			TRY(reset_state(op, &optimizer->parameters[i], n));
	optimizer->settings = *settings;
	return LT_OK;
}

static bool belong_together(const lt_tensor *a, const lt_tensor *b)
{
	return devices_mix(device_of(a), device_of(b)) &&
	       compute_dtype(a->view->dtype) == compute_dtype(b->view->dtype);
}

static lt_status form_groups(const char *op, lt_optimizer *optimizer)
{
	const struct parameter *parameters = optimizer->parameters;

	optimizer->groups = calloc(optimizer->count, sizeof(struct group));
	if (!optimizer->groups)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	for (size_t first = 0, end = 0; first < optimizer->count; first = end) {
		const lt_tensor *value = parameters[first].value;
		lt_tensor *steps;

		while (end < optimizer->count && belong_together(value, parameters[end].value))
			end++;
		steps = as_state(
			op, new_result(device_of(value), &LT_SHAPE(end - first), LT_I64, NULL));
		if (!steps)
			return failed();
		optimizer->groups[optimizer->group_count++] =
			(struct group){ first, end - first, steps };
	}
	return LT_OK;
}

static void destroy(struct graph_parameter_source *source)
{
	lt_optimizer *optimizer = container_of(source, lt_optimizer, source);

	for (size_t i = 0; i < optimizer->count; i++) {
		lt_release(optimizer->parameters[i].value);
		for (int n = 0; n < MAX_STATES; n++)
			lt_release(optimizer->parameters[i].states[n]);
	}
	for (size_t i = 0; i < optimizer->group_count; i++)
		lt_release(optimizer->groups[i].steps);
	free(optimizer->groups);
	free(optimizer);
}

/* All the state is made here, so that no step can run out of memory half way. */
static lt_optimizer *new_optimizer(const char *op, lt_tensor *const *parameters, size_t count,
				   const struct settings *settings)
{
	lt_optimizer *optimizer;

	if (thread_recorder)
		return fail_null(LT_ERR_STATE, op, "an optimizer must be made before a capture");
	if (check_settings(op, settings) || check_parameters(op, parameters, count))
		return NULL;
	optimizer = calloc(1, sizeof(*optimizer) + count * sizeof(struct parameter));
	if (!optimizer)
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	/*
	 * The optimizer starts as plain SGD, which has no averages, and change_settings() then adds
	 * those that it needs.
	 */
	*optimizer = (lt_optimizer){ { 1, take_learning_rate, destroy, check_captured_step },
				     { ALGORITHM_SGD },
				     .count = count };
	for (size_t i = 0; i < count; i++)
		optimizer->parameters[i].value = lt_retain(parameters[i]);
	if (!form_groups(op, optimizer) && !change_settings(op, optimizer, settings))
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
static int find_option(const char *op, const lt_optimizer *optimizer, const char *name)
{
	if (INVALID_ARG(op, optimizer) || INVALID_ARG(op, name))
		return -1;
	for (enum option option = 0; option < OPTION_COUNT; option++)
		if (has_option(&optimizer->settings, option) && !strcmp(name, option_names[option]))
			return (int)option;
	(void)fail_on("name", LT_ERR_ARGUMENT, op, "%s has no option \"%s\"",
		      algorithms[optimizer->settings.algorithm].name, name);
	return -1;
}

double lt_optimizer_option(const lt_optimizer *optimizer, const char *name)
{
	int option = find_option("optimizer_option", optimizer, name);

	return option < 0 ? NAN : optimizer->settings.options[option];
}

static lt_status set_option(const char *op, lt_optimizer *optimizer, const char *name,
			    const char *value_name, double value)
{
	int option = find_option(op, optimizer, name);
	struct settings settings;

	if (option < 0)
		return failed();
	if (thread_recorder)
		return fail(LT_ERR_STATE, op,
			    "a graph's runs would not set `%s` (set it outside the capture)", name);
	settings = optimizer->settings;
	/* This turns -0 into 0. Otherwise a graph's hash of the options would see a change. */
	settings.options[option] = value ?: 0;
	TRY(WITH_ARG_NAMES(value_name, check_settings(op, &settings)));
	return change_settings(op, optimizer, &settings);
}

lt_status lt_optimizer_set_option(lt_optimizer *optimizer, const char *name, double value)
{
	return set_option("optimizer_set_option", optimizer, name, "value", value);
}

lt_status lt_optimizer_set_learning_rate(lt_optimizer *optimizer, double learning_rate)
{
	return set_option("optimizer_set_learning_rate", optimizer, "learning_rate",
			  "learning_rate", learning_rate);
}
