/* SPDX-License-Identifier: MIT */
/* An optimizer's step: one map for each parameter, which reads and writes its memory once. */
#include <float.h>
#include <libtensor/autograd.h>
#include <libtensor/stream.h>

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

/* A segment's `rates` has these rows. They hold the numbers that change from step to step. */
enum { RATE, CORRECTION, KEPT_VALUE, BLEND, RATE_COUNT };

/*
 * A graph takes two numbers at each run: the learning rate, and the blend, which is SGD's momentum
 * or Adam's 1 - beta1. A graph parameter's argument is its group's number above these flags.
 */
enum { TAKES_BLEND = 1, TAKES_F32 = 2, GROUP_SHIFT = 2 };

static const struct settings *settings_of(const lt_optimizer *optimizer,
					  const struct segment *segment)
{
	return &optimizer->groups[segment->group].settings;
}

/* Returns a hash of what is constant in a step's programs. */
static uint64_t stamp_of(const lt_optimizer *optimizer, size_t group)
{
	struct settings fixed = optimizer->groups[group].settings;

	fixed.options[OPTION_LEARNING_RATE] = fixed.options[OPTION_BETA1] = 0;
	fixed.options[OPTION_MOMENTUM] = fixed.options[OPTION_MOMENTUM] != 0;
	return hash_bytes(fixed.options, sizeof(fixed.options)) + optimizer->group_count;
}

static lt_tensor *retained_grad(const lt_tensor *x)
{
	return lt_has_grad(x) ? retain_grad(as_leaf(variable_of(x))) : NULL;
}

/*
 * A graph reads a gradient from before the capture at its old address. So each run must check that
 * the parameter still has that gradient.
 */
static lt_status note_old_gradients(lt_optimizer *optimizer, const struct segment *segment)
{
	for (size_t i = segment->first; i < segment->first + segment->count; i++) {
		const lt_tensor *grad = optimizer->parameters[i].grad;
		struct view unused;

		if (grad && !stream_notes(grad->view->storage)->is_captured)
			TRY(thread_recorder->parameter(
				thread_recorder, op,
				&(struct graph_parameter){ &optimizer->source, (int64_t)i, 0,
							   (uintptr_t)grad->view->storage },
				device_of(segment->steps), &unused));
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
	if (parameter->stamp == stamp_of(optimizer, parameter->argument >> GROUP_SHIFT))
		return LT_OK;
	return fail(
		LT_ERR_STATE, run_op,
		"the graph holds a step of %s whose options have since changed (capture it again)",
		algorithms[algorithm_of(optimizer)].name);
}

void take_option(struct graph_parameter_source *source, int64_t argument, union scalar *value)
{
	const lt_optimizer *optimizer = container_of(source, lt_optimizer, source);
	const struct settings *settings = &optimizer->groups[argument >> GROUP_SHIFT].settings;
	double number = settings->options[OPTION_LEARNING_RATE];

	if (argument & TAKES_BLEND)
		number = settings->algorithm == ALGORITHM_SGD ? settings->options[OPTION_MOMENTUM] :
								1 - settings->options[OPTION_BETA1];
	*value = argument & TAKES_F32 ? (union scalar){ .f32 = (float)number } :
					(union scalar){ .f = number };
}

/* Starts a map whose graph parameter is the segment's learning rate, or its blend. */
static lt_status start_with_option(struct map *map, lt_optimizer *optimizer,
				   const struct segment *segment, bool is_blend, lt_dtype dtype)
{
	int64_t argument = (int64_t)segment->group << GROUP_SHIFT | (is_blend ? TAKES_BLEND : 0) |
			   (dtype == LT_F32 ? TAKES_F32 : 0);

	map_start(map, op);
	return map_take_parameter(map,
				  &(struct graph_parameter){ &optimizer->source, argument, 1,
							     stamp_of(optimizer, segment->group) },
				  device_of(segment->steps));
}

/* Returns the view of one position along the first axis. */
/* Adam's 1 - beta^steps, from 1 - beta, in a form that does not cancel when beta is near 1. */
static struct reg bias_correction(struct reg steps, struct reg complement)
{
	return NEG(EXPM1(MUL(steps, LOG1P(NEG(complement)))));
}

/* Stores the blend in its row of the rates, and returns it unrounded, in `wide`. */
static lt_tensor *store_blend(lt_optimizer *optimizer, const struct segment *segment, lt_dtype wide)
{
	const struct view row = view_selected(*segment->rates->view, 0, BLEND);
	lt_tensor *exact = new_result_like(device_of(segment->steps), &row, wide);
	struct reg blend;
	struct map map;

	if (!exact || start_with_option(&map, optimizer, segment, true, wide))
		return NULL;
	blend = map_parameter(&map, wide);
	return unless_failed(exact, map_store_all((struct reg[]){ blend, blend },
						  (const struct view *[]){ &row, exact->view }, 2));
}

/* Works out the segment's rates and next step counts, and leaves them in the scope. */
static lt_status prepare_rates(lt_optimizer *optimizer, struct segment *segment)
{
	const struct settings *settings = settings_of(optimizer, segment);
	const double *options = settings->options;
	struct device *device = device_of(segment->steps);
	lt_dtype dtype = compute_dtype(optimizer->parameters[segment->first].value->view->dtype);
	lt_dtype wide = widest_float(device, dtype);
	struct reg results[BLEND + 1], next, rate, steps, one;
	const struct view *targets[BLEND + 1];
	struct view rows[BLEND];
	const lt_tensor *blend;
	struct map map;

	segment->rates = new_result(device, &LT_SHAPE(RATE_COUNT, segment->count), dtype, NULL);
	segment->next_steps = new_result_like(device, segment->steps->view, LT_I64);
	if (!segment->rates || !segment->next_steps)
		return failed();
	blend = store_blend(optimizer, segment, wide);
	if (!blend || start_with_option(&map, optimizer, segment, false, wide))
		return failed();
	next = ADD(map_load(&map, segment->steps->view, LT_I64),
		   map_cast(map_u64(&map, 1), LT_I64));
	rate = map_parameter(&map, wide);
	steps = map_cast(next, wide);
	one = map_real(&map, 1, wide);
	if (settings->algorithm == ALGORITHM_SGD) {
		results[RATE] = rate;
		results[CORRECTION] = WHERE(EQ(steps, one), one,
					    map_real(&map, 1 - options[OPTION_DAMPENING], wide));
	} else {
		results[RATE] =
			DIV(rate, bias_correction(steps, map_load(&map, blend->view, wide)));
		results[CORRECTION] = RSQRT(
			bias_correction(steps, map_real(&map, 1 - options[OPTION_BETA2], wide)));
	}
	results[KEPT_VALUE] =
		SUB(one, MUL(rate, map_real(&map, options[OPTION_WEIGHT_DECAY], wide)));
	for (int i = 0; i < BLEND; i++) {
		rows[i] = view_selected(*segment->rates->view, 0, i);
		targets[i] = &rows[i];
	}
	results[BLEND] = next;
	targets[BLEND] = segment->next_steps->view;
	return map_store_all(results, targets, BLEND + 1);
}

/*
 * Makes the segment's rates fail if any parameter or gradient has failed, or later fails in a
 * queue. Every write of the step reads the rates, so the step happens whole or not at all. A graph
 * does not need this, since its run is one work item.
 */
static lt_status depend_on_operands(const lt_optimizer *optimizer, const struct segment *segment)
{
	struct device *device = device_of(segment->rates);
	struct use uses[64] = { { segment->rates->view->storage, .access = WRITES },
				{ segment->next_steps->view->storage, .access = WRITES } };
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
	const struct settings *settings;
	lt_dtype dtype;
	struct view rates[RATE_COUNT];
	struct reg value, states[MAX_STATES];
};

#define LOAD(view) map_load(&update->map, view, update->dtype)
#define LOAD_RATE(row) LOAD(&update->rates[row])
#define K(number) map_real(&update->map, number, update->dtype)
#define OPTION(name) (update->settings->options[OPTION_##name])

static void start_update(struct update *update)
{
	map_start(&update->map, op);
	update->value = LOAD(update->parameter->value->view);
}

static struct reg load_gradient(struct update *update)
{
	struct reg grad = LOAD(update->parameter->grad->view);

	if (OPTION(MAXIMIZE) != 0)
		grad = NEG(grad);
	if (OPTION(WEIGHT_DECAY) != 0 && update->settings->algorithm != ALGORITHM_ADAMW)
		grad = ADD(grad, MUL(K(OPTION(WEIGHT_DECAY)), update->value));
	return grad;
}

/*
 * Updates running average n to kept * old + taken * news. Subnormal results become 0: with a zero
 * gradient the average would decay into that slow range, and rounding would keep it there.
 */
static struct reg average(struct update *update, int n, struct reg kept, struct reg news,
			  struct reg taken)
{
	struct reg old = LOAD(update->parameter->states[n]->view);

	update->states[n] = FLUSH(ADD(MUL(kept, old), MUL(taken, news)),
				  K(update->dtype == LT_F32 ? FLT_MIN : DBL_MIN));
	return update->states[n];
}

/* Stores the first `count` running averages and, with a `direction`, the parameter's next value. */
static lt_status finish_update(struct update *update, int count, const struct reg *direction)
{
	const struct view *targets[1 + MAX_STATES] = { update->parameter->value->view };
	struct reg results[1 + MAX_STATES] = { update->value };
	int stored = direction != NULL;

	if (direction && OPTION(WEIGHT_DECAY) != 0 &&
	    update->settings->algorithm == ALGORITHM_ADAMW)
		results[0] = MUL(results[0], LOAD_RATE(KEPT_VALUE));
	if (direction)
		results[0] = SUB(results[0], MUL(LOAD_RATE(RATE), *direction));
	for (int n = 0; n < count; n++, stored++) {
		results[stored] = update->states[n];
		targets[stored] = update->parameter->states[n]->view;
	}
	return map_store_all(results, targets, stored);
}

static lt_status update_by_adam(struct update *update)
{
	lt_tensor *const *states = update->parameter->states;
	struct reg grad = load_gradient(update), taken = LOAD_RATE(BLEND), direction;
	struct reg mean = average(update, 0, SUB(K(1), taken), grad, taken);
	struct reg square =
		average(update, 1, K(OPTION(BETA2)), SQUARE(grad), K(1 - OPTION(BETA2)));
	int unstored = 2;

	/* With a third average there are too many operands for one map. */
	if (OPTION(AMSGRAD) != 0) {
		update->states[2] = MAXIMUM(LOAD(states[2]->view), square);
		TRY(finish_update(update, 3, NULL));
		start_update(update);
		mean = LOAD(states[0]->view);
		square = LOAD(states[2]->view);
		unstored = 0;
	}
	direction = DIV(mean, ADD(MUL(SQRT(square), LOAD_RATE(CORRECTION)), K(OPTION(EPSILON))));
	return finish_update(update, unstored, &direction);
}

static lt_status update_by_sgd(struct update *update)
{
	struct reg direction = load_gradient(update);

	if (OPTION(MOMENTUM) != 0) {
		struct reg momentum = LOAD_RATE(BLEND);
		struct reg velocity =
			average(update, 0, momentum, direction, LOAD_RATE(CORRECTION));

		direction =
			OPTION(NESTEROV) != 0 ? ADD(direction, MUL(momentum, velocity)) : velocity;
	}
	return finish_update(update, state_count(update->settings), &direction);
}

static lt_status update_parameter(const lt_optimizer *optimizer, const struct segment *segment,
				  size_t place, struct update *update)
{
	update->parameter = &optimizer->parameters[segment->first + place];
	update->settings = settings_of(optimizer, segment);
	update->dtype = segment->rates->view->dtype;
	for (int i = 0; i < RATE_COUNT; i++)
		update->rates[i] = view_selected(view_selected(*segment->rates->view, 0, i), 0,
						 (int64_t)place);
	start_update(update);
	return (update->settings->algorithm == ALGORITHM_SGD ? update_by_sgd :
							       update_by_adam)(update);
}

static lt_status count_steps(const struct segment *segment, size_t first, size_t end)
{
	struct view steps = *segment->steps->view, next = *segment->next_steps->view;

	if (first == end)
		return LT_OK;
	view_narrow(&steps, 0, (int64_t)first, (int64_t)(end - first), 1);
	view_narrow(&next, 0, (int64_t)first, (int64_t)(end - first), 1);
	return copy_view(op, &steps, &next);
}

/*
 * Updates the segment's parameters. One command advances the step counts of each consecutive run of
 * them that has gradients.
 */
static lt_status update_segment(const lt_optimizer *optimizer, const struct segment *segment)
{
	const struct parameter *parameters = &optimizer->parameters[segment->first];
	lt_status status = LT_OK;
	struct update update;

	for (size_t first = 0, end; !status && first < segment->count; first = end + 1) {
		for (end = first; end < segment->count && parameters[end].grad; end++) {
			status = update_parameter(optimizer, segment, end, &update);
			if (status)
				break;
		}
		TRY(count_steps(segment, first, end));
	}
	return status;
}

static bool has_gradients(const lt_optimizer *optimizer, const struct segment *segment)
{
	for (size_t i = 0; i < segment->count; i++)
		if (optimizer->parameters[segment->first + i].grad)
			return true;
	return false;
}

/* Every check and every allocation comes before the first write. */
static lt_status take_step(lt_optimizer *optimizer)
{
	struct segment *end = optimizer->segments + optimizer->segment_count;

	/* A parameter may have been made read-only since the optimizer was made. */
	for (size_t i = 0; i < optimizer->count; i++)
		if (optimizer->parameters[i].grad)
			TRY(check_writable(op, optimizer->parameters[i].value->view));
	for (struct segment *segment = optimizer->segments; segment < end; segment++) {
		if (!has_gradients(optimizer, segment))
			continue;
		TRY(prepare_rates(optimizer, segment));
		if (!is_fake(device_of(segment->steps)))
			TRY(thread_recorder ? note_old_gradients(optimizer, segment) :
					      depend_on_operands(optimizer, segment));
	}
	for (const struct segment *segment = optimizer->segments; segment < end; segment++)
		if (has_gradients(optimizer, segment))
			TRY(update_segment(optimizer, segment));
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
