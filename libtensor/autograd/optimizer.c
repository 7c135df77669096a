/* SPDX-License-Identifier: MIT */
/* Adam: one map for each parameter, which reads and writes its memory once. */
#include <float.h>
#include <libtensor/autograd.h>
#include <libtensor/optim.h>
#include <math.h>
#include <stdlib.h>

#include "autograd/tape.h"
#include "core/options.h"
#include "ops/map.h"

struct parameter {
	lt_tensor *value;
	lt_tensor *mean, *mean_square; /* running, of the gradient */
	int64_t steps;
};

struct lt_optimizer {
	lt_adam_options options;
	double learning_rate;
	size_t count;
	struct parameter parameters[];
};

static lt_status check_range(const char *op, const char *name, double value, double limit)
{
	if (!(value >= 0 && value < limit))
		return fail(LT_ERR_ARGUMENT, "%s: `%s` is %g, outside [0, %g)", op, name, value,
			    limit);
	return LT_OK;
}

static int compare_addresses(const void *a, const void *b)
{
	uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;

	return (first > second) - (first < second);
}

static lt_status check_distinct(const char *op, lt_tensor *const *parameters, size_t count)
{
	uintptr_t *leaves = calloc(count, sizeof(*leaves));
	bool repeats = false;

	if (!leaves)
		return fail(LT_ERR_MEMORY, "%s: out of memory", op);
	for (size_t i = 0; i < count; i++)
		leaves[i] = (uintptr_t)node_of(parameters[i]);
	qsort(leaves, count, sizeof(*leaves), compare_addresses);
	for (size_t i = 1; i < count; i++)
		repeats |= leaves[i] == leaves[i - 1];
	free(leaves);
	return repeats ? fail(LT_ERR_ARGUMENT, "%s: `parameters` holds a tensor twice", op) : LT_OK;
}

static lt_status check_parameters(const char *op, lt_tensor *const *parameters, size_t count)
{
	if (ABSENT(op, parameters))
		return failed();
	if (!count)
		return fail(LT_ERR_ARGUMENT, "%s: `count` is 0", op);
	for (size_t i = 0; i < count; i++)
		if (absent(op, "parameters", parameters[i]) || !leaf_of(op, parameters[i]) ||
		    check_writable(op, parameters[i]->view))
			return failed();
	return check_distinct(op, parameters, count);
}

static lt_tensor *new_state(const char *op, const lt_tensor *value)
{
	return lt_keep(zero_filled(op, new_result_like(device_of(value), value->view,
						       compute_dtype(value->view->dtype))));
}

/* All the state is made here, so that no step can run out of memory half way. */
lt_optimizer *lt_adam(lt_tensor *const *parameters, size_t count, double learning_rate,
		      const lt_adam_options *options)
{
	const char *op = "adam";
	lt_adam_options known = LT_ADAM_DEFAULTS;
	lt_optimizer *optimizer;

	if (READ_OPTIONS(op, &known, options) ||
	    check_range(op, "learning_rate", learning_rate, INFINITY) ||
	    check_range(op, "beta1", known.beta1, 1) || check_range(op, "beta2", known.beta2, 1) ||
	    check_range(op, "epsilon", known.epsilon, INFINITY) ||
	    check_range(op, "weight_decay", known.weight_decay, INFINITY) ||
	    check_parameters(op, parameters, count))
		return NULL;
	if (known.epsilon == 0)
		return fail_null(LT_ERR_ARGUMENT,
				 "%s: `epsilon` is 0 (start from LT_ADAM_DEFAULTS)", op);
	optimizer = calloc(1, sizeof(*optimizer) + count * sizeof(struct parameter));
	if (!optimizer)
		return fail_null(LT_ERR_MEMORY, "%s: out of memory", op);
	*optimizer = (lt_optimizer){ known, learning_rate, count };
	for (size_t i = 0; i < count; i++) {
		struct parameter *parameter = &optimizer->parameters[i];

		*parameter =
			(struct parameter){ lt_retain(parameters[i]), new_state(op, parameters[i]),
					    new_state(op, parameters[i]) };
		if (!parameter->mean || !parameter->mean_square) {
			lt_optimizer_free(optimizer);
			return NULL;
		}
	}
	return optimizer;
}

void lt_optimizer_free(lt_optimizer *optimizer)
{
	for (size_t i = 0; optimizer && i < optimizer->count; i++) {
		lt_release(optimizer->parameters[i].value);
		lt_release(optimizer->parameters[i].mean);
		lt_release(optimizer->parameters[i].mean_square);
	}
	free(optimizer);
}

#define K(number) map_real(&map, number, dtype)

static lt_status adam_step(const lt_optimizer *optimizer, struct parameter *parameter)
{
	const struct view *targets[] = { parameter->value->view, parameter->mean->view,
					 parameter->mean_square->view };
	const lt_adam_options *options = &optimizer->options;
	const double steps = (double)(parameter->steps + 1);
	const lt_dtype dtype = parameter->mean->view->dtype;
	struct reg value, grad, mean, square, tiny, scale;
	struct map map;

	map_start(&map, "optimizer_step");
	value = map_load(&map, targets[0], dtype);
	mean = map_load(&map, targets[1], dtype);
	square = map_load(&map, targets[2], dtype);
	grad = map_load(&map, node_of(parameter->value)->grad->view, dtype);
	if (options->weight_decay != 0)
		grad = ADD(grad, MUL(K(options->weight_decay), value));

	/* A dead unit's means decay into the subnormals, and rounding would hold them there. */
	tiny = K(dtype == LT_F32 ? FLT_MIN : DBL_MIN);
	mean = FLUSH(ADD(MUL(K(options->beta1), mean), MUL(K(1 - options->beta1), grad)), tiny);
	square =
		FLUSH(ADD(MUL(K(options->beta2), square), MUL(K(1 - options->beta2), SQUARE(grad))),
		      tiny);

	scale = ADD(MUL(SQRT(square), K(1 / sqrt(1 - pow(options->beta2, steps)))),
		    K(options->epsilon));
	value = SUB(value, MUL(K(optimizer->learning_rate / (1 - pow(options->beta1, steps))),
			       DIV(mean, scale)));
	TRY(map_store_all((struct reg[]){ value, mean, square }, targets, 3));
	parameter->steps++;
	return LT_OK;
}

lt_status lt_optimizer_step(lt_optimizer *optimizer)
{
	if (ABSENT("optimizer_step", optimizer))
		return failed();
	for (size_t i = 0; i < optimizer->count; i++)
		if (lt_has_grad(optimizer->parameters[i].value))
			TRY(adam_step(optimizer, &optimizer->parameters[i]));
	return LT_OK;
}

lt_status lt_optimizer_zero_grad(lt_optimizer *optimizer)
{
	if (ABSENT("optimizer_zero_grad", optimizer))
		return failed();
	for (size_t i = 0; i < optimizer->count; i++)
		if (lt_has_grad(optimizer->parameters[i].value))
			TRY(lt_set_grad(optimizer->parameters[i].value, LT_NONE));
	return LT_OK;
}

lt_status lt_optimizer_set_learning_rate(lt_optimizer *optimizer, double learning_rate)
{
	const char *op = "optimizer_set_learning_rate";

	if (ABSENT(op, optimizer) || check_range(op, "learning_rate", learning_rate, INFINITY))
		return failed();
	optimizer->learning_rate = learning_rate;
	return LT_OK;
}
