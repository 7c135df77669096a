/* SPDX-License-Identifier: MIT */
/* Optimizers: one map for each parameter, which reads and writes its memory once. */
#include "autograd/optimizer.h"

#include <float.h>
#include <libtensor/autograd.h>
#include <math.h>
#include <stdlib.h>

#include "autograd/tape.h"
#include "core/options.h"
#include "core/util.h"
#include "ops/map.h"

/* The numbers that change from step to step. */
enum { RATE, CORRECTION, KEPT_VALUE, RATE_COUNT };

/* One step of one parameter, as a program. */
struct update {
	struct map map;
	const struct parameter *parameter;
	struct reg value, grad, states[MAX_STATES];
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
		return fail_on("count", LT_ERR_ARGUMENT, "%s: there are no parameters", op);
	TRY(CHECK_LENGTH(op, count));
	for (size_t i = 0; i < count; i++)
		if (absent(op, "parameters", parameters[i]) ||
		    !BLAMING("parameters", leaf_of(op, parameters[i])) ||
		    BLAMING("parameters", check_writable(op, parameters[i]->view)))
			return failed();
	return check_distinct(op, parameters, count);
}

/* A step that fails marks the parameter, which the user can clear, and leaves this as it was. */
static lt_tensor *new_state(const char *op, const lt_tensor *value)
{
	lt_tensor *state =
		new_result_like(device_of(value), value->view, compute_dtype(value->view->dtype));

	if (state)
		state->view->storage->order.takes_no_marks = true;
	return lt_keep(zero_filled(op, state));
}

static void take_rates(struct late_source *source, int64_t parameter, union scalar *rates)
{
	lt_optimizer *optimizer = container_of(source, lt_optimizer, source);
	const struct method *method = &optimizer->method;
	lt_dtype dtype = compute_dtype(optimizer->parameters[parameter].value->view->dtype);

	rates[RATE].f = optimizer->learning_rate;
	rates[CORRECTION].f = 1;
	rates[KEPT_VALUE].f = 1 - optimizer->learning_rate * method->value_decay;
	method->correct(method, optimizer->parameters[parameter].steps++, rates);
	for (int i = 0; dtype == LT_F32 && i < RATE_COUNT; i++)
		rates[i] = (union scalar){ .late_f32 = (float)rates[i].f };
}

static void destroy(struct late_source *source)
{
	lt_optimizer *optimizer = container_of(source, lt_optimizer, source);

	for (size_t i = 0; i < optimizer->count; i++) {
		lt_release(optimizer->parameters[i].value);
		for (int n = 0; n < MAX_STATES; n++)
			lt_release(optimizer->parameters[i].states[n]);
	}
	free(optimizer);
}

/* All the state is made here, so that no step can run out of memory half way. */
static lt_optimizer *new_optimizer(const char *op, lt_tensor *const *parameters, size_t count,
				   double learning_rate, const struct method *method)
{
	lt_optimizer *optimizer;

	if (thread_recorder)
		return fail_null(LT_ERR_STATE, "%s: an optimizer must be made before a capture",
				 op);
	if (check_range(op, "learning_rate", learning_rate, INFINITY) ||
	    check_parameters(op, parameters, count))
		return NULL;
	optimizer = calloc(1, sizeof(*optimizer) + count * sizeof(struct parameter));
	if (!optimizer)
		return fail_null(LT_ERR_MEMORY, "%s: out of memory", op);
	*optimizer = (lt_optimizer){ { 1, take_rates, destroy }, *method, learning_rate, count };
	for (size_t i = 0; i < count; i++) {
		struct parameter *parameter = &optimizer->parameters[i];

		parameter->value = lt_retain(parameters[i]);
		for (int n = 0; n < method->state_count; n++) {
			parameter->states[n] = new_state(op, parameters[i]);
			if (!parameter->states[n]) {
				lt_optimizer_free(optimizer);
				return NULL;
			}
		}
	}
	return optimizer;
}

void lt_optimizer_free(lt_optimizer *optimizer)
{
	if (optimizer)
		late_source_release(&optimizer->source);
}

#define LATE(number) map_late(&update->map, number, reg_dtype(update->value))
#define K(number) map_real(&update->map, number, reg_dtype(update->value))

/* State n moves on. A dead unit's would decay into the subnormals, and rounding hold it there. */
static struct reg blend(struct update *update, int n, double kept, struct reg news,
			struct reg taken)
{
	lt_dtype dtype = reg_dtype(update->value);
	struct reg old = map_load(&update->map, update->parameter->states[n]->view, dtype);

	update->states[n] = FLUSH(ADD(MUL(K(kept), old), MUL(taken, news)),
				  K(dtype == LT_F32 ? FLT_MIN : DBL_MIN));
	return update->states[n];
}

static void correct_adam(const struct method *method, int64_t steps, union scalar *rates)
{
	rates[RATE].f /= 1 - pow(method->adam.beta1, (double)(steps + 1));
	rates[CORRECTION].f = 1 / sqrt(1 - pow(method->adam.beta2, (double)(steps + 1)));
}

static void express_adam(const lt_optimizer *optimizer, struct update *update)
{
	const lt_adam_options *options = &optimizer->method.adam;

	struct reg mean = blend(update, 0, options->beta1, update->grad, K(1 - options->beta1));
	struct reg square =
		blend(update, 1, options->beta2, SQUARE(update->grad), K(1 - options->beta2));
	struct reg scale = ADD(MUL(SQRT(square), LATE(CORRECTION)), K(options->epsilon));

	update->value = SUB(update->value, MUL(LATE(RATE), DIV(mean, scale)));
}

static void correct_sgd(const struct method *method, int64_t steps, union scalar *rates)
{
	rates[CORRECTION].f = steps ? 1 - method->sgd.dampening : 1;
}

static void express_sgd(const lt_optimizer *optimizer, struct update *update)
{
	const lt_sgd_options *options = &optimizer->method.sgd;
	struct reg direction = update->grad;

	if (options->momentum != 0)
		direction = blend(update, 0, options->momentum, update->grad, LATE(CORRECTION));
	if (options->nesterov)
		direction = ADD(update->grad, MUL(K(options->momentum), direction));
	update->value = SUB(update->value, MUL(LATE(RATE), direction));
}

static lt_status read_adam_options(const char *op, const lt_adam_options *given,
				   lt_adam_options *options)
{
	if (READ_OPTIONS(op, options, given) || check_range(op, "beta1", options->beta1, 1) ||
	    check_range(op, "beta2", options->beta2, 1) ||
	    check_range(op, "epsilon", options->epsilon, INFINITY) ||
	    check_range(op, "weight_decay", options->weight_decay, INFINITY))
		return failed();
	if (options->epsilon == 0)
		return fail(LT_ERR_ARGUMENT, "%s: `epsilon` is 0 (start from LT_ADAM_DEFAULTS)",
			    op);
	return LT_OK;
}

lt_optimizer *lt_adam(lt_tensor *const *parameters, size_t count, double learning_rate,
		      const lt_adam_options *options)
{
	struct method method = { express_adam, correct_adam, 2, .adam = LT_ADAM_DEFAULTS,
				 .state_names = { "mean", "square" } };

	if (read_adam_options("adam", options, &method.adam))
		return NULL;
	method.gradient_decay = method.adam.weight_decay;
	return new_optimizer("adam", parameters, count, learning_rate, &method);
}

lt_optimizer *lt_adamw(lt_tensor *const *parameters, size_t count, double learning_rate,
		       const lt_adam_options *options)
{
	struct method method = { express_adam, correct_adam, 2, .adam = LT_ADAMW_DEFAULTS,
				 .state_names = { "mean", "square" } };

	if (read_adam_options("adamw", options, &method.adam))
		return NULL;
	method.value_decay = method.adam.weight_decay;
	return new_optimizer("adamw", parameters, count, learning_rate, &method);
}

lt_optimizer *lt_sgd(lt_tensor *const *parameters, size_t count, double learning_rate,
		     const lt_sgd_options *options)
{
	const char *op = "sgd";
	lt_sgd_options known = { 0 };

	if (READ_OPTIONS(op, &known, options) ||
	    check_range(op, "momentum", known.momentum, INFINITY) ||
	    check_range(op, "dampening", known.dampening, INFINITY) ||
	    check_range(op, "weight_decay", known.weight_decay, INFINITY))
		return NULL;
	if (known.nesterov && (known.momentum == 0 || known.dampening != 0))
		return fail_null(LT_ERR_ARGUMENT, "%s: `nesterov` needs momentum, and no dampening",
				 op);
	return new_optimizer(op, parameters, count, learning_rate,
			     &(struct method){ express_sgd, correct_sgd, known.momentum != 0,
					       known.weight_decay, .sgd = known,
					       .state_names = { "velocity" } });
}

static lt_status take_step(lt_optimizer *optimizer, struct parameter *parameter,
			   const lt_tensor *grad, struct update *update)
{
	const struct method *method = &optimizer->method;
	const struct view *targets[1 + MAX_STATES] = { parameter->value->view };
	lt_dtype dtype = compute_dtype(targets[0]->dtype);
	struct reg results[1 + MAX_STATES];
	int64_t steps = parameter->steps;
	lt_status status;

	map_start(&update->map, "optimizer_step");
	TRY(map_take_late(
		&update->map,
		&(struct late){ &optimizer->source, parameter - optimizer->parameters, RATE_COUNT },
		device_of(parameter->value)));
	update->parameter = parameter;
	update->value = map_load(&update->map, targets[0], dtype);
	update->grad = map_load(&update->map, grad->view, dtype);
	if (method->gradient_decay != 0)
		update->grad = ADD(update->grad, MUL(K(method->gradient_decay), update->value));
	if (method->value_decay != 0)
		update->value = MUL(update->value, LATE(KEPT_VALUE));
	method->express(optimizer, update);

	results[0] = update->value;
	for (int n = 0; n < method->state_count; n++) {
		results[1 + n] = update->states[n];
		targets[1 + n] = parameter->states[n]->view;
	}
	status = map_store_all(results, targets, 1 + method->state_count);
	if (status)
		parameter->steps = steps;
	return status;
}

/* Or NULL. Another thread may replace the leaf's gradient at any time. */
static lt_tensor *retained_grad(const lt_tensor *x)
{
	lt_tensor *grad;

	if (!lt_has_grad(x))
		return NULL;
	pthread_mutex_lock(&node_of(x)->grad_lock);
	grad = node_of(x)->grad ? lt_retain(node_of(x)->grad) : NULL;
	pthread_mutex_unlock(&node_of(x)->grad_lock);
	return grad;
}

lt_status lt_optimizer_step(lt_optimizer *optimizer)
{
	struct update update;

	if (ABSENT("optimizer_step", optimizer))
		return failed();
	/* One may have been frozen since, and then none must move. */
	for (size_t i = 0; i < optimizer->count; i++)
		if (lt_has_grad(optimizer->parameters[i].value))
			TRY(check_writable("optimizer_step", optimizer->parameters[i].value->view));
	for (size_t i = 0; i < optimizer->count; i++) {
		struct parameter *parameter = &optimizer->parameters[i];
		lt_tensor *grad = retained_grad(parameter->value);
		lt_status status = grad ? take_step(optimizer, parameter, grad, &update) : LT_OK;

		lt_release(grad);
		TRY(status);
	}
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
