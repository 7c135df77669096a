/* SPDX-License-Identifier: MIT */
/* Optimizers. One thread at a time may use each. */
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
 * Updates, in place, each parameter that has a gradient. If queued work on any such parameter or
 * its gradient has failed, no parameter is updated, and the optimizer's state stays as it was.
 */
LT_API lt_status lt_optimizer_step(lt_optimizer *optimizer);

/* Removes the parameters' gradients, so that the next backward pass starts afresh. */
LT_API lt_status lt_optimizer_zero_grad(lt_optimizer *optimizer);

/*
 * These get and set an option by its name, which is "learning_rate" or a field of the optimizer's
 * options; a bool is 0 or 1. lt_optimizer_option() returns NaN on failure. A change applies from
 * the next step that is called, and is an error during a capture. When `momentum` changes from 0,
 * the velocity starts at zero.
 *
 * A captured step uses the current learning rate at each run. While any other option differs from
 * its value at the capture, the graph's runs fail with LT_ERR_STATE.
 */
LT_API double lt_optimizer_option(const lt_optimizer *optimizer, const char *name);
LT_API lt_status lt_optimizer_set_option(lt_optimizer *optimizer, const char *name, double value);
LT_API lt_status lt_optimizer_set_learning_rate(lt_optimizer *optimizer, double learning_rate);

LT_END_DECLS

#endif
