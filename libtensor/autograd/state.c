/* SPDX-License-Identifier: MIT */
/* The state of optimizers and generators, as entries of a dict. */
#include <inttypes.h>
#include <libtensor/access.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/dict.h>
#include <libtensor/index.h>
#include <libtensor/state.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "autograd/optimizer.h"
#include "core/util.h"
#include "lower/copy.h"
#include "ops/random/generator.h"

/* This stands in for a parameter's number in an entry that belongs to the whole object. */
#define WHOLE SIZE_MAX

/*
 * The dict entries of one optimizer or generator. Functions that take this leave their temporaries
 * in the scope.
 */
struct entries {
	const char *op;
	lt_dict *dict;
	const char *prefix;
};

static char *full_name(const struct entries *entries, size_t parameter, const char *name)
{
	char *full;

	if ((parameter == WHOLE ?
		     asprintf(&full, "%s%s", entries->prefix, name) :
		     asprintf(&full, "%s%zu.%s", entries->prefix, parameter, name)) < 0)
		return fail_null(LT_ERR_MEMORY, entries->op, "out of memory");
	return full;
}

static lt_status put(const struct entries *entries, size_t parameter, const char *name,
		     const lt_tensor *value)
{
	char *full = value ? full_name(entries, parameter, name) : NULL;
	lt_status status = full ? lt_dict_set(entries->dict, full, value) : failed();

	free(full);
	return status;
}

static lt_status put_number(const struct entries *entries, const char *name, lt_dtype dtype,
			    const void *number)
{
	return put(entries, WHOLE, name,
		   lt_from_data(number, LT_SHAPE_0D, dtype, LT_PLACE(.device = "cpu")));
}

static lt_status check_entry(const char *op, const char *name, const lt_tensor *value,
			     const lt_shape *shape, lt_dtype dtype)
{
	const struct view *view = value->view;

	if (view->dtype != dtype || !shape_equal(&view->shape, shape))
		return fail(view->dtype != dtype ? LT_ERR_DTYPE : LT_ERR_SHAPE, op,
			    "\"%s\" is %s %s, not %s %s", name, dtypes[view->dtype].name,
			    SHAPE_TEXT(&view->shape), dtypes[dtype].name, SHAPE_TEXT(shape));
	return check_has_values(op, view) ?: lt_synchronize(value);
}

/* Sets `*value` to the borrowed entry, or to NULL if there is none. */
static lt_status look_up(const struct entries *entries, size_t parameter, const char *name,
			 const lt_tensor **value)
{
	char *full = full_name(entries, parameter, name);

	if (!full)
		return failed();
	*value = lt_dict_has(entries->dict, full) ? lt_dict_get(entries->dict, full) : NULL;
	free(full);
	return LT_OK;
}

/* Returns the borrowed entry once its values are known to be good. */
static lt_tensor *find(const struct entries *entries, size_t parameter, const char *name,
		       const lt_shape *shape, lt_dtype dtype)
{
	char *full = full_name(entries, parameter, name);
	lt_tensor *value = NULL;

	if (full && lt_dict_has(entries->dict, full))
		value = lt_dict_get(entries->dict, full);
	else if (full)
		record_error(LT_ERR_INDEX, 0, entries->op, "`dict` has no tensor named \"%s\"",
			     full);
	if (value && check_entry(entries->op, full, value, shape, dtype))
		value = NULL;
	free(full);
	return value;
}

static lt_status find_number(const struct entries *entries, const char *name, lt_dtype dtype,
			     void *number)
{
	const lt_tensor *value = find(entries, WHOLE, name, &LT_SHAPE_0D, dtype);

	return value ? lt_item(value, dtype, number) : failed();
}

static lt_tensor *new_steps(const lt_optimizer *optimizer)
{
	return lt_empty(LT_SHAPE(optimizer->count), LT_I64, LT_PLACE(.device = "cpu"));
}

/* Returns the segment's part of `steps`, which has a count for every parameter. */
static struct view steps_of(const struct segment *segment, const lt_tensor *steps)
{
	struct view part = *steps->view;

	view_narrow(&part, 0, (int64_t)segment->first, (int64_t)segment->count, 1);
	return part;
}

struct option_key {
	char text[64];
};

/*
 * Returns the dict key of an option. The prefix keeps options apart from a program's own entries.
 * The learning rate has none, since release 0.1.0 saved it that way.
 */
static struct option_key key_of(size_t group, enum option option)
{
	struct option_key key;
	int start = group ? snprintf(key.text, sizeof(key.text), "groups.%zu.", group) : 0;

	snprintf(key.text + start, sizeof(key.text) - start, "%s%s",
		 option == OPTION_LEARNING_RATE ? "" : "options.", option_names[option]);
	return key;
}

/* These options have an entry only if they are set, so a state from before them still loads. */
static bool is_optional(enum option option)
{
	return option == OPTION_MAXIMIZE || option == OPTION_AMSGRAD;
}

static lt_tensor *group_sizes(const lt_optimizer *optimizer)
{
	lt_tensor *sizes =
		lt_empty(LT_SHAPE(optimizer->group_count), LT_I64, LT_PLACE(.device = "cpu"));
	int64_t *counts = sizes ? lt_mutable_data(sizes) : NULL;

	for (size_t i = 0; counts && i < optimizer->group_count; i++)
		counts[i] = (int64_t)optimizer->groups[i].count;
	return counts ? sizes : NULL;
}

static lt_status put_group(const struct entries *entries, const lt_optimizer *optimizer,
			   size_t number)
{
	const struct group *group = &optimizer->groups[number];
	const struct settings *settings = &group->settings;

	for (size_t i = group->first; i < group->first + group->count; i++)
		for (int n = 0; n < state_count(settings); n++)
			TRY(put(entries, i, algorithms[settings->algorithm].state_names[n],
				lt_clone(optimizer->parameters[i].states[n])));
	for (enum option option = 0; option < OPTION_COUNT; option++)
		if (has_option(settings, option) &&
		    (!is_optional(option) || settings->options[option] != 0))
			TRY(put_number(entries, key_of(number, option).text, LT_F64,
				       &settings->options[option]));
	return LT_OK;
}

static lt_status get_optimizer(const struct entries *entries, void *object)
{
	const lt_optimizer *optimizer = object;
	const struct algorithm_info *algorithm = &algorithms[algorithm_of(optimizer)];
	lt_tensor *steps = new_steps(optimizer);

	if (!steps)
		return failed();
	for (size_t i = 0; i < optimizer->group_count; i++)
		TRY(put_group(entries, optimizer, i));
	if (optimizer->group_count > 1)
		TRY(put(entries, WHOLE, "groups", group_sizes(optimizer)));
	for (size_t i = 0; i < optimizer->segment_count; i++) {
		struct view part = steps_of(&optimizer->segments[i], steps);

		TRY(copy_view(entries->op, &part, optimizer->segments[i].steps->view));
	}
	TRY(put(entries, WHOLE, "steps", steps));
	return put(entries, WHOLE, "algorithm",
		   lt_from_data(algorithm->name, LT_SHAPE(strlen(algorithm->name)), LT_U8,
				LT_PLACE(.device = "cpu")));
}

static lt_status fail_algorithm(const struct entries *entries, const char *saved,
				enum algorithm own)
{
	return fail(LT_ERR_ARGUMENT, entries->op,
		    "the state is that of %s, and this optimizer is %s", saved,
		    algorithms[own].name);
}

static lt_status check_algorithm(const struct entries *entries, const lt_tensor *saved,
				 enum algorithm own)
{
	char name[32] = "";
	int64_t length = min64(view_numel(saved->view), sizeof(name) - 1);

	if (!find(entries, WHOLE, "algorithm", &LT_SHAPE(length), LT_U8))
		return failed();
	TRY(lt_copy_out(saved, LT_U8, name, &(size_t){ length }));
	if (!strcmp(name, algorithms[own].name))
		return LT_OK;
	for (char *letter = name; *letter; letter++)
		*letter = *letter >= ' ' && *letter <= '~' ? *letter : '?';
	return fail_algorithm(entries, name, own);
}

/* A state from release 0.1.0 names no algorithm, but its averages tell SGD from the others. */
static lt_status check_averages(const struct entries *entries, enum algorithm own)
{
	bool is_sgd = own == ALGORITHM_SGD;
	const lt_tensor *foreign = NULL;

	TRY(look_up(entries, 0, algorithms[is_sgd ? ALGORITHM_ADAM : ALGORITHM_SGD].state_names[0],
		    &foreign));
	return foreign ? fail_algorithm(entries, is_sgd ? "Adam or AdamW" : "SGD", own) : LT_OK;
}

/* A state of a single group has no "groups". */
static lt_status check_groups(const struct entries *entries, const lt_optimizer *optimizer)
{
	const lt_tensor *sizes = NULL;

	TRY(look_up(entries, WHOLE, "groups", &sizes));
	if (!sizes && optimizer->group_count == 1)
		return LT_OK;
	if (!sizes || view_numel(sizes->view) != (int64_t)optimizer->group_count)
		return fail(LT_ERR_SHAPE, entries->op,
			    "the state has %" PRId64 " group(s), and the optimizer %zu",
			    sizes ? view_numel(sizes->view) : 1, optimizer->group_count);
	if (!find(entries, WHOLE, "groups", &LT_SHAPE(optimizer->group_count), LT_I64))
		return failed();
	for (size_t i = 0; i < optimizer->group_count; i++) {
		int64_t size = 0;

		TRY(lt_get_element(sizes, LT_SHAPE(i), LT_I64, &size));
		if (size != (int64_t)optimizer->groups[i].count)
			return fail(LT_ERR_SHAPE, entries->op,
				    "group %zu has %" PRId64
				    " parameter(s) in the state, and %zu in the optimizer",
				    i, size, optimizer->groups[i].count);
	}
	return LT_OK;
}

/* Replaces all a group's options with the state's, or else only the learning rate. */
static lt_status find_options(const struct entries *entries, size_t group, bool all,
			      struct settings *settings)
{
	for (enum option option = 0; option < OPTION_COUNT; option++) {
		const struct option_key key = key_of(group, option);
		double *value = &settings->options[option];
		const lt_tensor *entry = NULL;

		if (all ? !has_option(settings, option) : option != OPTION_LEARNING_RATE)
			continue;
		*value = 0;
		TRY(look_up(entries, WHOLE, key.text, &entry));
		if (entry || !is_optional(option))
			TRY(find_number(entries, key.text, LT_F64, value));
		if (!(*value >= 0))
			return fail(LT_ERR_ARGUMENT, entries->op,
				    "\"%s%s\" is %g, and must be at least 0", entries->prefix,
				    key.text, *value);
	}
	return check_settings(entries->op, settings);
}

/* Returns a copy of the saved step counts, on the host. */
static const lt_tensor *find_steps(const struct entries *entries, const lt_optimizer *optimizer)
{
	const lt_tensor *given = find(entries, WHOLE, "steps", &LT_SHAPE(optimizer->count), LT_I64);
	const lt_tensor *steps =
		given ? copy_into(entries->op, new_steps(optimizer), given->view) : NULL;
	const int64_t *counts = steps ? lt_data(steps) : NULL;

	for (size_t i = 0; counts && i < optimizer->count; i++)
		if (counts[i] < 0 || counts[i] > INT64_MAX / 2)
			return fail_null(LT_ERR_ARGUMENT, entries->op, "\"%ssteps\" holds %" PRId64,
					 entries->prefix, counts[i]);
	return counts ? steps : NULL;
}

/*
 * Checks a group's saved options and averages and, with `loads`, loads them. The averages are
 * copied into the existing tensors, since graphs may hold those.
 */
static lt_status match_group(const struct entries *entries, lt_optimizer *optimizer, size_t number,
			     bool has_options, bool loads)
{
	struct group *group = &optimizer->groups[number];
	struct settings settings = group->settings;

	TRY(find_options(entries, number, has_options, &settings));
	if (loads)
		TRY(change_settings(entries->op, optimizer, group, &settings));
	for (size_t i = group->first; i < group->first + group->count; i++) {
		const struct parameter *parameter = &optimizer->parameters[i];
		const struct view *value = parameter->value->view;

		for (int n = 0; n < state_count(&settings); n++) {
			const lt_tensor *given =
				find(entries, i, algorithms[settings.algorithm].state_names[n],
				     &value->shape, compute_dtype(value->dtype));

			if (!given || (loads && copy_view(entries->op, parameter->states[n]->view,
							  given->view)))
				return failed();
		}
	}
	return LT_OK;
}

static lt_status set_optimizer(const struct entries *entries, void *object)
{
	lt_optimizer *optimizer = object;
	const lt_tensor *algorithm = NULL, *steps;

	TRY(look_up(entries, WHOLE, "algorithm", &algorithm));
	TRY(algorithm ? check_algorithm(entries, algorithm, algorithm_of(optimizer)) :
			check_averages(entries, algorithm_of(optimizer)));
	steps = find_steps(entries, optimizer);
	if (!steps || check_groups(entries, optimizer))
		return failed();
	for (int loads = 0; loads < 2; loads++)
		for (size_t i = 0; i < optimizer->group_count; i++)
			TRY(match_group(entries, optimizer, i, algorithm, loads));
	for (size_t i = 0; i < optimizer->segment_count; i++) {
		struct view part = steps_of(&optimizer->segments[i], steps);

		TRY(copy_view(entries->op, optimizer->segments[i].steps->view, &part));
	}
	return LT_OK;
}

static lt_status get_generator(const struct entries *entries, void *object)
{
	const lt_generator *generator = object;

	TRY(put_number(entries, "seed", LT_U64, &generator->key));
	return put_number(entries, "counter", LT_U64, &(uint64_t){ generator->counter });
}

static lt_status set_generator(const struct entries *entries, void *object)
{
	lt_generator *generator = object;
	uint64_t seed = 0, counter = 0;

	TRY(find_number(entries, "seed", LT_U64, &seed));
	TRY(find_number(entries, "counter", LT_U64, &counter));
	if (seed != generator->key && generator->source.references > 1)
		return fail(LT_ERR_STATE, entries->op,
			    "a graph holds the generator with another seed (set the state before "
			    "the capture)");
	generator->key = seed;
	generator->counter = counter;
	return LT_OK;
}

static lt_status in_scope(const char *op, lt_status (*job)(const struct entries *, void *),
			  const char *name, const void *object, const lt_dict *dict,
			  const char *prefix)
{
	lt_status status;
	lt_scope scope;

	if (invalid_pointer(op, name, object) || INVALID_ARG(op, dict) || INVALID_ARG(op, prefix) ||
	    check_outside_capture(op, NULL))
		return failed();
	scope = op_scope_open(op);
	status = job(&(struct entries){ op, (lt_dict *)dict, prefix }, (void *)object);
	lt_scope_close(scope);
	return status;
}

lt_status lt_optimizer_get_state(const lt_optimizer *optimizer, lt_dict *dict, const char *prefix)
{
	return in_scope("optimizer_get_state", get_optimizer, "optimizer", optimizer, dict, prefix);
}

lt_status lt_optimizer_set_state(lt_optimizer *optimizer, const lt_dict *dict, const char *prefix)
{
	return in_scope("optimizer_set_state", set_optimizer, "optimizer", optimizer, dict, prefix);
}

lt_status lt_generator_get_state(const lt_generator *generator, lt_dict *dict, const char *prefix)
{
	return in_scope("generator_get_state", get_generator, "generator", generator, dict, prefix);
}

lt_status lt_generator_set_state(lt_generator *generator, const lt_dict *dict, const char *prefix)
{
	return in_scope("generator_set_state", set_generator, "generator", generator, dict, prefix);
}
