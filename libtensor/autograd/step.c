/* SPDX-License-Identifier: MIT */
/* An optimizer's step: one map for each parameter, which reads and writes its memory once. */
#include <float.h>
#include <libtensor/autograd.h>
#include <libtensor/stream.h>
#include <math.h>

#include "autograd/leaf.h"
#include "autograd/optimizer.h"
#include "core/hash.h"
#include "core/util.h"
#include "lower/copy.h"
#include "lower/map.h"
#include "stream/notes.h"
#include "stream/order.h"
#include "stream/stream.h"
#include "stream/work.h"

static const char op[] = "optimizer_step";

/* A group's `rates` has these rows. They hold the numbers that change from step to step. */
enum { RATE, CORRECTION, KEPT_VALUE, RATE_COUNT };

/* Returns a hash of the options that are constants in a step's programs. */
static uint64_t stamp_of(const struct settings *settings)
{
	const int first = OPTION_LEARNING_RATE + 1;

	return hash_bytes(&settings->options[first], (OPTION_COUNT - first) * sizeof(double));
}

static lt_tensor *retained_grad(const lt_tensor *x)
{
	return lt_has_grad(x) ? retain_grad(as_leaf(variable_of(x))) : NULL;
}

/*
 * A graph reads a gradient from before the capture at its old address. So each run must check that
 * the parameter still has that gradient.
 */
static lt_status note_old_gradients(lt_optimizer *optimizer, const struct group *group)
{
	for (size_t i = group->first; i < group->first + group->count; i++) {
		const lt_tensor *grad = optimizer->parameters[i].grad;
		struct view unused;

		if (grad && !stream_notes(grad->view->storage)->is_captured)
			TRY(thread_recorder->parameter(
				thread_recorder, op,
				&(struct graph_parameter){ &optimizer->source, (int64_t)i, 0,
							   (uintptr_t)grad->view->storage },
				device_of(group->steps), &unused));
	}
	return LT_OK;
}

static lt_status check_old_gradient(const char *run_op, const lt_tensor *parameter, uint64_t stamp)
{
	lt_tensor *grad = retained_grad(parameter);
	bool is_same = grad && (uintptr_t)grad->view->storage == stamp;

	lt_release(grad);
	if (is_same)
		return LT_OK;
	return fail(LT_ERR_STATE, run_op,
		    "the graph holds an optimizer's step on a gradient that has since been "
		    "replaced or removed (capture the backward pass too)");
}

lt_status check_captured_step(const char *run_op, const struct graph_parameter *parameter)
{
	const lt_optimizer *optimizer = container_of(parameter->source, lt_optimizer, source);

	if (!parameter->count)
		return check_old_gradient(run_op, optimizer->parameters[parameter->argument].value,
					  parameter->stamp);
	if (parameter->stamp == stamp_of(&optimizer->settings))
		return LT_OK;
	return fail(
		LT_ERR_STATE, run_op,
		"the graph holds a step of %s whose options have since changed (capture it again)",
		algorithms[optimizer->settings.algorithm].name);
}

void take_learning_rate(struct graph_parameter_source *source, int64_t dtype, union scalar *rate)
{
	double value =
		container_of(source, lt_optimizer, source)->settings.options[OPTION_LEARNING_RATE];

	*rate = dtype == LT_F32 ? (union scalar){ .f32 = (float)value } :
				  (union scalar){ .f = value };
}

/* Returns the view of one position along the first axis. */
static struct view selected(struct view view, int64_t position)
{
	view_narrow(&view, 0, position, 1, 1);
	view_remove_axis(&view, 0);
	return view;
}

/* Adam's 1 - beta^steps, in a form that does not cancel when beta is near 1. */
static struct reg bias_correction(struct reg steps, double beta)
{
	double logarithm = beta ? log(beta) : -INFINITY;

	return NEG(EXPM1(MUL(steps, map_real(steps.map, logarithm, reg_dtype(steps)))));
}

/* Works out the group's rates and next step counts, and leaves them in the scope. */
static lt_status prepare_rates(lt_optimizer *optimizer, struct group *group)
{
	const struct settings *settings = &optimizer->settings;
	const double *options = settings->options;
	struct device *device = device_of(group->steps);
	lt_dtype dtype = compute_dtype(optimizer->parameters[group->first].value->view->dtype);
	lt_dtype wide = widest_float(device, dtype);
	struct reg results[RATE_COUNT + 1], next, rate, steps, one;
	const struct view *targets[RATE_COUNT + 1];
	struct view rows[RATE_COUNT];
	struct map map;

	group->rates = new_result(device, &LT_SHAPE(RATE_COUNT, group->count), dtype, NULL);
	group->next_steps = new_result_like(device, group->steps->view, LT_I64);
	if (!group->rates || !group->next_steps)
		return failed();
	map_start(&map, op);
	TRY(map_take_parameter(
		&map, &(struct graph_parameter){ &optimizer->source, wide, 1, stamp_of(settings) },
		device));
	next = ADD(map_load(&map, group->steps->view, LT_I64), map_cast(map_u64(&map, 1), LT_I64));
	rate = map_parameter(&map, wide);
	steps = map_cast(next, wide);
	one = map_real(&map, 1, wide);
	if (settings->algorithm == ALGORITHM_SGD) {
		results[RATE] = rate;
		results[CORRECTION] = WHERE(EQ(steps, one), one,
					    map_real(&map, 1 - options[OPTION_DAMPENING], wide));
	} else {
		results[RATE] = DIV(rate, bias_correction(steps, options[OPTION_BETA1]));
		results[CORRECTION] = RSQRT(bias_correction(steps, options[OPTION_BETA2]));
	}
	results[KEPT_VALUE] =
		SUB(one, MUL(rate, map_real(&map, options[OPTION_WEIGHT_DECAY], wide)));
	for (int i = 0; i < RATE_COUNT; i++) {
		rows[i] = selected(*group->rates->view, i);
		targets[i] = &rows[i];
	}
	results[RATE_COUNT] = next;
	targets[RATE_COUNT] = group->next_steps->view;
	return map_store_all(results, targets, RATE_COUNT + 1);
}

/*
 * Makes the group's rates fail if any parameter or gradient has failed, or later fails in a queue.
 * Every write of the step reads the rates, so the step happens whole or not at all. A graph does
 * not need this, since its run is one work item.
 */
static lt_status depend_on_operands(const lt_optimizer *optimizer, const struct group *group)
{
	struct device *device = device_of(group->rates);
	struct use uses[64] = { { group->rates->view->storage, .access = WRITES },
				{ group->next_steps->view->storage, .access = WRITES } };
	size_t count = 2;

	for (size_t i = 0; i < optimizer->count; i++) {
		const struct parameter *parameter = &optimizer->parameters[i];
		const lt_tensor *operands[] = { parameter->value, parameter->grad };

		for (size_t n = 0; parameter->grad && n < ARRAY_SIZE(operands); n++)
			if (stream_notes(operands[n]->view->storage)->is_tracked)
				uses[count++] =
					(struct use){ operands[n]->view->storage, 0, READS };
		if (count == 2 || (i + 1 < optimizer->count && count + 2 <= ARRAY_SIZE(uses)))
			continue;
		TRY(work_submit(queued_stream_for(device) ?: &device->default_stream,
				&(struct work){ &ordering_only, op, NULL, { uses, count } }, NULL));
		count = 2;
	}
	return LT_OK;
}

/* One step of one parameter, as a program. */
struct update {
	struct map map;
	const struct parameter *parameter;
	const double *options;
	struct view rates[RATE_COUNT];
	struct reg value, grad, states[MAX_STATES];
};

#define LOAD_RATE(row) map_load(&update->map, &update->rates[row], reg_dtype(update->value))
#define K(number) map_real(&update->map, number, reg_dtype(update->value))

/*
 * Updates running average n to kept * old + taken * news. Subnormal results become 0: with a zero
 * gradient the average would decay into that slow range, and rounding would keep it there.
 */
static struct reg blend(struct update *update, int n, double kept, struct reg news,
			struct reg taken)
{
	lt_dtype dtype = reg_dtype(update->value);
	struct reg old = map_load(&update->map, update->parameter->states[n]->view, dtype);

	update->states[n] = FLUSH(ADD(MUL(K(kept), old), MUL(taken, news)),
				  K(dtype == LT_F32 ? FLT_MIN : DBL_MIN));
	return update->states[n];
}

static struct reg adam_direction(struct update *update)
{
	double beta1 = update->options[OPTION_BETA1], beta2 = update->options[OPTION_BETA2];
	struct reg mean = blend(update, 0, beta1, update->grad, K(1 - beta1));
	struct reg square = blend(update, 1, beta2, SQUARE(update->grad), K(1 - beta2));

	return DIV(mean, ADD(MUL(SQRT(square), LOAD_RATE(CORRECTION)),
			     K(update->options[OPTION_EPSILON])));
}

static struct reg sgd_direction(struct update *update)
{
	double momentum = update->options[OPTION_MOMENTUM];
	struct reg velocity;

	if (momentum == 0)
		return update->grad;
	velocity = blend(update, 0, momentum, update->grad, LOAD_RATE(CORRECTION));
	return update->options[OPTION_NESTEROV] != 0 ?
		       ADD(update->grad, MUL(K(momentum), velocity)) :
		       velocity;
}

static lt_status update_parameter(const lt_optimizer *optimizer, const struct group *group,
				  size_t place, struct update *update)
{
	const struct settings *settings = &optimizer->settings;
	const struct parameter *parameter = &optimizer->parameters[group->first + place];
	const struct view *targets[1 + MAX_STATES] = { parameter->value->view };
	double decay = settings->options[OPTION_WEIGHT_DECAY];
	lt_dtype dtype = compute_dtype(targets[0]->dtype);
	struct reg results[1 + MAX_STATES], direction;
	int states = state_count(settings);

	map_start(&update->map, op);
	update->parameter = parameter;
	update->options = settings->options;
	for (int i = 0; i < RATE_COUNT; i++)
		update->rates[i] = selected(selected(*group->rates->view, i), (int64_t)place);
	update->value = map_load(&update->map, targets[0], dtype);
	update->grad = map_load(&update->map, parameter->grad->view, dtype);
	if (decay != 0 && settings->algorithm == ALGORITHM_ADAMW)
		update->value = MUL(update->value, LOAD_RATE(KEPT_VALUE));
	else if (decay != 0)
		update->grad = ADD(update->grad, MUL(K(decay), update->value));
	direction = (settings->algorithm == ALGORITHM_SGD ? sgd_direction : adam_direction)(update);

	results[0] = SUB(update->value, MUL(LOAD_RATE(RATE), direction));
	for (int n = 0; n < states; n++) {
		results[1 + n] = update->states[n];
		targets[1 + n] = parameter->states[n]->view;
	}
	return map_store_all(results, targets, 1 + states);
}

static lt_status count_steps(const struct group *group, size_t first, size_t end)
{
	struct view steps = *group->steps->view, next = *group->next_steps->view;

	if (first == end)
		return LT_OK;
	view_narrow(&steps, 0, (int64_t)first, (int64_t)(end - first), 1);
	view_narrow(&next, 0, (int64_t)first, (int64_t)(end - first), 1);
	return copy_view(op, &steps, &next);
}

/*
 * Updates the group's parameters. One command advances the step counts of each consecutive run of
 * them that has gradients.
 */
static lt_status update_group(const lt_optimizer *optimizer, const struct group *group)
{
	const struct parameter *parameters = &optimizer->parameters[group->first];
	lt_status status = LT_OK;
	struct update update;

	for (size_t first = 0, end; !status && first < group->count; first = end + 1) {
		for (end = first; end < group->count && parameters[end].grad; end++) {
			status = update_parameter(optimizer, group, end, &update);
			if (status)
				break;
		}
		TRY(count_steps(group, first, end));
	}
	return status;
}

static bool has_gradients(const lt_optimizer *optimizer, const struct group *group)
{
	for (size_t i = 0; i < group->count; i++)
		if (optimizer->parameters[group->first + i].grad)
			return true;
	return false;
}

/* Every check and every allocation comes before the first write. */
static lt_status take_step(lt_optimizer *optimizer)
{
	struct group *end = optimizer->groups + optimizer->group_count;

	/* A parameter may have been made read-only since the optimizer was made. */
	for (size_t i = 0; i < optimizer->count; i++)
		if (optimizer->parameters[i].grad)
			TRY(check_writable(op, optimizer->parameters[i].value->view));
	for (struct group *group = optimizer->groups; group < end; group++) {
		if (!has_gradients(optimizer, group))
			continue;
		TRY(prepare_rates(optimizer, group));
		if (!is_fake(device_of(group->steps)))
			TRY(thread_recorder ? note_old_gradients(optimizer, group) :
					      depend_on_operands(optimizer, group));
	}
	for (const struct group *group = optimizer->groups; group < end; group++)
		if (has_gradients(optimizer, group))
			TRY(update_group(optimizer, group));
	return LT_OK;
}

lt_status lt_optimizer_step(lt_optimizer *optimizer)
{
	lt_interrupt_check *check;
	lt_status status;
	lt_scope scope;

	if (INVALID_ARG(op, optimizer))
		return failed();
	for (size_t i = 0; i < optimizer->count; i++)
		optimizer->parameters[i].grad = retained_grad(optimizer->parameters[i].value);
	scope = op_scope_open(op);
	/* The step cannot be interrupted, since half a step could not be undone. */
	check = lt_set_interrupt_check(NULL);
	status = take_step(optimizer);
	lt_set_interrupt_check(check);
	lt_scope_close(scope);
	for (size_t i = 0; i < optimizer->count; i++)
		lt_release(optimizer->parameters[i].grad);
	return status;
}
