/* SPDX-License-Identifier: MIT */
/* Optimizers, clipping and schedules. One thread at a time may use an optimizer. */
#ifndef LIBTENSOR_OPTIM_H
#define LIBTENSOR_OPTIM_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

typedef struct lt_optimizer lt_optimizer;

/*
 * Unlike in other options, zero does not ask for the default here, since a beta may be 0. Start
 * from LT_ADAM_DEFAULTS.
 */
typedef struct lt_adam_options {
	size_t size;
	double beta1, beta2, epsilon;
	double weight_decay; /* this much of the parameter is added to its gradient */
} lt_adam_options;

/* clang-format off */
#define LT_ADAM_DEFAULTS { sizeof(lt_adam_options), 0.9, 0.999, 1e-8, 0 }
#define LT_ADAMW_DEFAULTS { sizeof(lt_adam_options), 0.9, 0.999, 1e-8, 0.01 }
/* clang-format on */

/*
 * Makes an Adam optimizer, which retains the parameters. They must be distinct leaves that require
 * a gradient, or that once did.
 */
LT_API lt_optimizer *lt_adam(lt_tensor *const *parameters, size_t count, double learning_rate,
			     const lt_adam_options *options);

/*
 * Works like lt_adam(), but each step multiplies the parameter by 1 - learning_rate * weight_decay
 * instead of adding the decay to the gradient. NULL options stand for LT_ADAMW_DEFAULTS.
 */
LT_API lt_optimizer *lt_adamw(lt_tensor *const *parameters, size_t count, double learning_rate,
			      const lt_adam_options *options);

typedef struct lt_sgd_options {
	size_t size;
	/*
	 * Each step sets velocity = momentum * velocity + (1 - dampening) * gradient. The first
	 * step sets the velocity to the gradient.
	 */
	double momentum, dampening;
	double weight_decay; /* this much of the parameter is added to its gradient */
	/* This steps along gradient + momentum * velocity. It needs momentum, and no dampening. */
	bool nesterov;
} lt_sgd_options;

#define LT_SGD(...) LT_OPTIONS(lt_sgd_options, __VA_ARGS__)

LT_API lt_optimizer *lt_sgd(lt_tensor *const *parameters, size_t count, double learning_rate,
			    const lt_sgd_options *options);

LT_API void lt_optimizer_free(lt_optimizer *optimizer);

/*
 * Adds a group of parameters, which has options of its own. They start as the first group's are
 * now. Groups are numbered from 0, which has the parameters that the optimizer was made with. No
 * parameter may be in two. A graph that holds an earlier step then fails with LT_ERR_STATE.
 */
LT_API lt_status lt_optimizer_add_group(lt_optimizer *optimizer, lt_tensor *const *parameters,
					size_t count);

/*
 * Updates, in place, each parameter that has a gradient. If queued work on any such parameter or
 * its gradient has failed, no parameter is updated, and the optimizer's state stays as it was.
 */
LT_API lt_status lt_optimizer_step(lt_optimizer *optimizer);

/* Removes the parameters' gradients, so that the next backward pass starts afresh. */
LT_API lt_status lt_optimizer_zero_grad(lt_optimizer *optimizer);

/*
 * These get and set an option by its name: "learning_rate", a field of the optimizer's options,
 * "maximize" (step up the gradient), or for Adam and AdamW "amsgrad" (divide by the largest average
 * of squares so far). A bool is 0 or 1. A getter returns NaN on failure. Without a `group`, the
 * getter reads the first group and the setters set all. A change applies from the next step that is
 * called, and is an error during a capture. When "momentum" or "amsgrad" changes from 0, its
 * average starts at zero.
 *
 * A captured step uses the current learning rate, "beta1" and "momentum" at each run. While any
 * other option differs from its value at the capture, or the momentum has changed to or from 0, the
 * graph's runs fail with LT_ERR_STATE.
 */
LT_API double lt_optimizer_option(const lt_optimizer *optimizer, const char *name);
LT_API lt_status lt_optimizer_set_option(lt_optimizer *optimizer, const char *name, double value);
LT_API lt_status lt_optimizer_set_learning_rate(lt_optimizer *optimizer, double learning_rate);
LT_API double lt_optimizer_group_option(const lt_optimizer *optimizer, size_t group,
					const char *name);
LT_API lt_status lt_optimizer_set_group_option(lt_optimizer *optimizer, size_t group,
					       const char *name, double value);

/*
 * Scales the leaves' gradients in place, so that the norm of all their elements together is at most
 * `max_norm`. Returns that norm as it was before, 0-d. `order` is above 0: 2 gives the Euclidean
 * norm, and INFINITY the largest magnitude. Tensors without a gradient are passed over. No value is
 * read on the host, so a graph can hold the call.
 */
LT_API lt_tensor *lt_clip_grad_norm(lt_tensor *const *parameters, size_t count, double max_norm,
				    double order);

/* Clamps each element of the leaves' gradients to [-limit, limit], in place. */
LT_API lt_status lt_clip_grad_value(lt_tensor *const *parameters, size_t count, double limit);

/* The way in which a schedule goes from one value to the next. */
typedef enum lt_curve {
	LT_CURVE_LINEAR = 0,
	LT_CURVE_COSINE = 1, /* half a period, which is level at both ends */
	LT_CURVE_STEP = 2 /* for a decay only: it multiplies by `gamma` after each `decay_steps` */
} lt_curve;

/*
 * A schedule goes from `start` to `peak` in `warmup_steps`, then to `end` in `decay_steps`, and
 * stays there. With no `decay_steps` it stays at the peak. Two cosines make a one-cycle schedule.
 */
typedef struct lt_schedule_options {
	size_t size;
	lt_curve warmup, decay;
	double warmup_steps, decay_steps;
	double start, peak, end, gamma;
} lt_schedule_options;

#define LT_SCHEDULE(...) LT_OPTIONS(lt_schedule_options, __VA_ARGS__)

/*
 * Returns the schedule's value at a step, counted from 0, or NaN on failure. Give it to
 * lt_optimizer_set_learning_rate() before each step, or before each run of a graph that holds one.
 */
LT_API double lt_schedule_at(int64_t step, const lt_schedule_options *options);

LT_END_DECLS

#endif
