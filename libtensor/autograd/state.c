/* SPDX-License-Identifier: MIT */
/* The state of optimizers and generators, as entries of a dict. */
#include <inttypes.h>
#include <libtensor/tensor.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "autograd/optimizer.h"
#include "ops/generator.h"
#include "ops/map.h"

#define WHOLE SIZE_MAX /* in place of a parameter's number */

/* One object's entries. Tensors that are made on the way are left in the scope. */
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
		return fail_null(LT_ERR_MEMORY, "%s: out of memory", entries->op);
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
		return fail(view->dtype != dtype ? LT_ERR_DTYPE : LT_ERR_SHAPE,
			    "%s: \"%s\" is %s %s, not %s %s", op, name, dtypes[view->dtype].name,
			    SHAPE_TEXT(&view->shape), dtypes[dtype].name, SHAPE_TEXT(shape));
	return check_has_values(op, view) ?: lt_synchronize(value);
}

/* Borrowed, and with good values. */
static lt_tensor *find(const struct entries *entries, size_t parameter, const char *name,
		       const lt_shape *shape, lt_dtype dtype)
{
	char *full = full_name(entries, parameter, name);
	lt_tensor *value = NULL;

	if (full && lt_dict_has(entries->dict, full))
		value = lt_dict_get(entries->dict, full);
	else if (full)
		record_error(LT_ERR_INDEX, 0, "%s: `dict` has no tensor named \"%s\"", entries->op,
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

static lt_status get_optimizer(const struct entries *entries, void *object)
{
	const lt_optimizer *optimizer = object;
	lt_tensor *steps = new_steps(optimizer);
	int64_t *counts = lt_mutable_data(steps);

	if (!counts)
		return failed();
	for (size_t i = 0; i < optimizer->count; i++) {
		counts[i] = optimizer->parameters[i].steps;
		for (int n = 0; n < optimizer->method.state_count; n++)
			TRY(put(entries, i, optimizer->method.state_names[n],
				lt_clone(optimizer->parameters[i].states[n])));
	}
	TRY(put(entries, WHOLE, "steps", steps));
	return put_number(entries, "learning_rate", LT_F64, &optimizer->learning_rate);
}

static const int64_t *find_steps(const struct entries *entries, const lt_optimizer *optimizer)
{
	const lt_tensor *given = find(entries, WHOLE, "steps", &LT_SHAPE(optimizer->count), LT_I64);
	const int64_t *counts =
		given ? lt_data(copy_into(entries->op, new_steps(optimizer), given->view)) : NULL;

	for (size_t i = 0; counts && i < optimizer->count; i++)
		if (counts[i] < 0 || counts[i] > INT64_MAX / 2)
			return fail_null(LT_ERR_ARGUMENT, "%s: \"%ssteps\" holds %" PRId64,
					 entries->op, entries->prefix, counts[i]);
	return counts;
}

/* In place, since graphs hold the tensors. */
static lt_status match_states(const struct entries *entries, lt_optimizer *optimizer, bool copies)
{
	for (size_t i = 0; i < optimizer->count; i++) {
		for (int n = 0; n < optimizer->method.state_count; n++) {
			const struct view *state = optimizer->parameters[i].states[n]->view;
			const lt_tensor *given = find(entries, i, optimizer->method.state_names[n],
						      &state->shape, state->dtype);

			if (!given || (copies && copy_view(entries->op, state, given->view)))
				return failed();
		}
	}
	return LT_OK;
}

static lt_status set_optimizer(const struct entries *entries, void *object)
{
	lt_optimizer *optimizer = object;
	const int64_t *steps = find_steps(entries, optimizer);
	double rate = 0;

	if (!steps || find_number(entries, "learning_rate", LT_F64, &rate))
		return failed();
	if (!(rate >= 0 && rate < INFINITY))
		return fail(LT_ERR_ARGUMENT, "%s: \"%slearning_rate\" is %g", entries->op,
			    entries->prefix, rate);
	TRY(match_states(entries, optimizer, false));
	TRY(match_states(entries, optimizer, true));
	for (size_t i = 0; i < optimizer->count; i++)
		optimizer->parameters[i].steps = steps[i];
	optimizer->learning_rate = rate;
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
		return fail(LT_ERR_STATE,
			    "%s: a graph holds the generator with another seed (set the state "
			    "before the capture)",
			    entries->op);
	generator->key = seed;
	generator->counter = counter;
	return LT_OK;
}

static lt_status in_scope(const char *op, lt_status (*job)(const struct entries *, void *),
			  const void *object, const lt_dict *dict, const char *prefix)
{
	lt_status status;
	lt_scope scope;

	if (ABSENT(op, dict) || ABSENT(op, prefix) || check_outside_capture(op, NULL))
		return failed();
	scope = lt_scope_open();
	status = job(&(struct entries){ op, (lt_dict *)dict, prefix }, (void *)object);
	lt_scope_close(scope);
	return status;
}

lt_status lt_optimizer_get_state(const lt_optimizer *optimizer, lt_dict *dict, const char *prefix)
{
	const char *op = "optimizer_get_state";

	return ABSENT(op, optimizer) ? failed() :
				       in_scope(op, get_optimizer, optimizer, dict, prefix);
}

lt_status lt_optimizer_set_state(lt_optimizer *optimizer, const lt_dict *dict, const char *prefix)
{
	const char *op = "optimizer_set_state";

	return ABSENT(op, optimizer) ? failed() :
				       in_scope(op, set_optimizer, optimizer, dict, prefix);
}

lt_status lt_generator_get_state(const lt_generator *generator, lt_dict *dict, const char *prefix)
{
	const char *op = "generator_get_state";

	return ABSENT(op, generator) ? failed() :
				       in_scope(op, get_generator, generator, dict, prefix);
}

lt_status lt_generator_set_state(lt_generator *generator, const lt_dict *dict, const char *prefix)
{
	const char *op = "generator_set_state";

	return ABSENT(op, generator) ? failed() :
				       in_scope(op, set_generator, generator, dict, prefix);
}
