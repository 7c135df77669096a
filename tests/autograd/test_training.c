/* SPDX-License-Identifier: MIT */
/* Losses and optimizers, against values worked out here. */
#include <math.h>

#include "support.h"

TEST(cross_entropy_is_minus_the_labels_log_probability)
{
	lt_tensor *logits = lt_log(TENSOR(LT_F64, LT_SHAPE(2, 3), 1, 2, 5, 3, 3, 6));
	lt_tensor *labels = TENSOR(LT_I64, LT_SHAPE(2), 1, 2);

	assert_close(lt_cross_entropy(logits, labels, LT_LOSS(.reduction = LT_REDUCE_NONE)),
		     TENSOR(LT_F64, LT_SHAPE(2), log(4), log(2)), 1e-14, 0);
	assert_close(lt_cross_entropy(logits, labels, LT_LOSS(.reduction = LT_REDUCE_SUM)),
		     TENSOR(LT_F64, LT_SHAPE_0D, log(8)), 1e-14, 0);
	assert_close(lt_cross_entropy(logits, labels, NULL),
		     TENSOR(LT_F64, LT_SHAPE_0D, log(8) / 2), 1e-14, 0);
	assert_refused(lt_cross_entropy(logits, lt_add(labels, lt_int(1)), NULL), LT_ERR_INDEX,
		       "cross_entropy: index 3");
	assert_refused(lt_cross_entropy(logits, lt_neg(labels), NULL), LT_ERR_INDEX, "index -1");
	assert_refused(lt_cross_entropy(logits, lt_int(0), NULL), LT_ERR_SHAPE, "does not match");
}

TEST(cross_entropy_ignores_weighs_and_smooths)
{
	lt_tensor *logits = lt_log(TENSOR(LT_F64, LT_SHAPE(3, 2), 1, 3, 1, 1, 1, 7));
	lt_tensor *labels = TENSOR(LT_I32, LT_SHAPE(3), 0, -100, 1),
		  *weight = TENSOR(LT_F64, LT_SHAPE(2), 2, 3);
	lt_loss_options options = { sizeof(options), .has_ignore_index = true,
				    .ignore_index = -100 };
	double first = log(4), last = log(8. / 7);

	assert_close(lt_cross_entropy(logits, labels, &options),
		     TENSOR(LT_F64, LT_SHAPE_0D, (first + last) / 2), 1e-14, 0);
	assert_close(lt_weighted_cross_entropy(logits, labels, weight, &options),
		     TENSOR(LT_F64, LT_SHAPE_0D, (2 * first + 3 * last) / 5), 1e-14, 0);
	options.reduction = LT_REDUCE_NONE;
	options.label_smoothing = 0.5;
	assert_close(lt_cross_entropy(logits, labels, &options),
		     TENSOR(LT_F64, LT_SHAPE(3), 0.75 * first + 0.25 * log(4. / 3), 0,
			    0.75 * last + 0.25 * log(8)),
		     1e-14, 0);
	assert_close(lt_cross_entropy(logits, TENSOR(LT_F64, LT_SHAPE(3, 2), 1, 0, 0.5, 0.5, 0, 1),
				      NULL),
		     TENSOR(LT_F64, LT_SHAPE_0D, (first + log(2) + last) / 3), 1e-14, 0);
	assert_refused(lt_cross_entropy(logits, labels, NULL), LT_ERR_INDEX, "index -100");
	assert_refused(lt_weighted_cross_entropy(logits, labels, labels, NULL), LT_ERR_SHAPE,
		       "`weight` [3]");
	assert_refused(lt_cross_entropy(logits, labels, LT_LOSS(.label_smoothing = 2)),
		       LT_ERR_ARGUMENT, "`label_smoothing`");
	assert_refused(lt_cross_entropy(logits, labels, LT_LOSS(.ignore_index = 1)),
		       LT_ERR_ARGUMENT, "`has_ignore_index`");
}

TEST(loss_options_from_the_first_release_still_work)
{
	lt_loss_options options = { 16, LT_REDUCE_SUM, .label_smoothing = 9,
				    .has_ignore_index = true };

	assert_int_equal(offsetof(lt_loss_options, label_smoothing), 16);
	assert_close(lt_cross_entropy(lt_zeros(LT_SHAPE(3, 2), LT_F64, NULL),
				      lt_zeros(LT_SHAPE(3), LT_I64, NULL), &options),
		     TENSOR(LT_F64, LT_SHAPE_0D, log(8)), 1e-14, 0);
}

TEST(mse_loss_of_half_types_does_not_overflow_on_the_way)
{
	lt_tensor *x = TENSOR(LT_F16, LT_SHAPE(4), 257, 1, 1, 1);

	assert_same(lt_mse_loss(x, lt_int(1), NULL), TENSOR(LT_F16, LT_SHAPE_0D, 16384));
	assert_values(
		lt_mse_loss(lt_cast(x, LT_F32), lt_int(3), LT_LOSS(.reduction = LT_REDUCE_NONE)),
		254 * 254, 4, 4, 4);
	assert_refused(lt_mse_loss(lt_int(1), lt_int(1), NULL), LT_ERR_DTYPE,
		       "mse_loss: not defined");
}

static lt_tensor *leaf(double value)
{
	return as_leaf(TENSOR(LT_F64, LT_SHAPE(1), value));
}

/* Takes one step that minimizes x * x, and checks where it leads. */
static void assert_steps_to(lt_optimizer *optimizer, lt_tensor *x, double value)
{
	assert_ok(lt_backward(lt_square(x)) || lt_optimizer_step(optimizer) ||
		  lt_optimizer_zero_grad(optimizer));
	assert_close(x, TENSOR(LT_F64, LT_SHAPE(1), value), 0, 1e-12);
}

TEST(adam_follows_its_definition)
{
	lt_adam_options options = LT_ADAM_DEFAULTS;
	lt_tensor *x = leaf(1.5), *unused = leaf(7);
	double value = 1.5, mean = 0, square = 0, rate = 0.1;
	lt_optimizer *adam;

	options.weight_decay = 0.25;
	adam = lt_adam((lt_tensor *[]){ x, unused }, 2, rate, &options);
	for (int step = 1; step <= 30; step++) {
		double grad = 2 * value + 0.25 * value;

		mean = 0.9 * mean + 0.1 * grad;
		square = 0.999 * square + 0.001 * grad * grad;
		value -= rate * mean / (1 - pow(0.9, step)) /
			 (sqrt(square / (1 - pow(0.999, step))) + 1e-8);
		assert_steps_to(adam, x, value);
		rate *= 0.95;
		assert_ok(lt_optimizer_set_learning_rate(adam, rate));
	}
	assert_values(unused, 7);
	lt_optimizer_free(adam);
}

TEST(adam_refuses_what_it_cannot_train)
{
	lt_adam_options options = LT_ADAM_DEFAULTS;
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1), 1);

	assert_refused(lt_adam(&x, 1, 0.1, NULL), LT_ERR_STATE, "does not require a gradient");
	assert_ok(lt_set_requires_grad(x, true));
	assert_refused(lt_adam((lt_tensor *[]){ x, x }, 2, 0.1, NULL), LT_ERR_ARGUMENT, "twice");
	assert_refused(lt_adam((lt_tensor *[]){ lt_exp(x) }, 1, 0.1, NULL), LT_ERR_STATE,
		       "the result of exp");
	assert_refused(lt_adam(&x, 1, NAN, NULL), LT_ERR_ARGUMENT, "`learning_rate`");
	options.beta2 = 1;
	assert_refused(lt_adam(&x, 1, 0.1, &options), LT_ERR_ARGUMENT, "`beta2`");
}

TEST(adamw_decays_the_parameter_and_not_its_gradient)
{
	double value = 1.5, mean = 0, square = 0;
	lt_tensor *x = leaf(value);
	lt_optimizer *adamw = lt_adamw(&x, 1, 0.1, NULL);

	for (int step = 1; step <= 20; step++) {
		mean = 0.9 * mean + 0.1 * 2 * value;
		square = 0.999 * square + 0.001 * 4 * value * value;
		value = value * (1 - 0.1 * 0.01) -
			0.1 * mean / (1 - pow(0.9, step)) /
				(sqrt(square / (1 - pow(0.999, step))) + 1e-8);
		assert_steps_to(adamw, x, value);
	}
	lt_optimizer_free(adamw);
}

TEST(sgd_follows_its_definition)
{
	const lt_sgd_options *all[] = {
		LT_SGD(.weight_decay = 0.5), LT_SGD(.momentum = 0.9, .dampening = 0.25),
		LT_SGD(.momentum = 0.5, .weight_decay = 0.125, .nesterov = true)
	};
	lt_tensor *x = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		const lt_sgd_options *options = all[i];
		double value = 1.5, velocity = 0;
		lt_optimizer *sgd;

		x = leaf(value);
		sgd = lt_sgd(&x, 1, 0.1, options);
		for (int step = 0; step < 10; step++) {
			double grad = (2 + options->weight_decay) * value;

			velocity = step ? options->momentum * velocity +
						   (1 - options->dampening) * grad :
					  grad;
			value -= 0.1 * (options->nesterov ? grad + options->momentum * velocity :
							    velocity);
			assert_steps_to(sgd, x, value);
		}
		lt_optimizer_free(sgd);
	}
	assert_refused(lt_sgd(&x, 1, 0.1, LT_SGD(.nesterov = true)), LT_ERR_ARGUMENT, "`nesterov`");
	assert_refused(lt_sgd(&x, 1, 0.1, LT_SGD(.momentum = -1)), LT_ERR_ARGUMENT, "`momentum`");
}

TEST(a_graph_follows_the_learning_rate_and_refuses_other_changed_options)
{
	lt_tensor *x = leaf(1);
	lt_optimizer *sgd = lt_sgd(&x, 1, 0.5, NULL);
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	assert_ok(lt_backward(x) || lt_optimizer_step(sgd) || lt_optimizer_zero_grad(sgd));
	assert_fails(lt_optimizer_set_learning_rate(sgd, 1), LT_ERR_STATE, "outside the capture");
	graph = lt_capture_end(NULL, 0);
	assert_ok(lt_optimizer_set_option(sgd, "learning_rate", 0.25));
	assert_ok(lt_graph_run(graph, NULL, 0, NULL, 0));
	assert_values(x, 0.75);

	assert_ok(lt_optimizer_set_option(sgd, "weight_decay", 0.5));
	assert_true(lt_optimizer_option(sgd, "weight_decay") == 0.5);
	assert_fails(lt_graph_run(graph, NULL, 0, NULL, 0), LT_ERR_STATE, "capture it again");
	assert_steps_to(sgd, x, 0.75 - 0.25 * 2.5 * 0.75);
	assert_ok(lt_optimizer_set_option(sgd, "weight_decay", 0));
	assert_ok(lt_graph_run(graph, NULL, 0, NULL, 0));
	assert_fails(lt_optimizer_set_option(sgd, "beta1", 0.5), LT_ERR_ARGUMENT,
		     "SGD has no option \"beta1\"");
	lt_graph_free(graph);
	lt_optimizer_free(sgd);
}

TEST(a_captured_step_never_takes_a_gradient_that_has_gone)
{
	lt_tensor *x = leaf(1);
	lt_optimizer *sgd = lt_sgd(&x, 1, 0.25, NULL);
	lt_graph *graph;

	assert_ok(lt_backward(x) || lt_capture_begin() || lt_optimizer_step(sgd));
	graph = lt_capture_end(NULL, 0);
	assert_ok(lt_mul_(lt_grad(x), lt_int(2)) || lt_graph_run(graph, NULL, 0, NULL, 0));
	assert_ok(lt_optimizer_zero_grad(sgd) || lt_backward(lt_neg(x)));
	assert_fails(lt_graph_run(graph, NULL, 0, NULL, 0), LT_ERR_STATE, "since been replaced");
	assert_values(x, 0.5);
	lt_graph_free(graph);
	lt_optimizer_free(sgd);
}

/* With a constant gradient, each of Adam's steps is the learning rate, if it is counted right. */
TEST(a_step_that_fails_is_not_counted)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1), 1), *label = TENSOR(LT_I64, LT_SHAPE(1), 0);
	lt_stream *stream = lt_stream_new(tested_device(), NULL);
	lt_dict *saved = lt_dict_new();
	lt_optimizer *adam;

	assert_ok(lt_set_requires_grad(x, true) || lt_use_stream(stream));
	adam = lt_adam(&x, 1, 0.25, NULL);
	for (int step = 0; step < 4; step++) {
		assert_ok(lt_backward(lt_take(x, 0, lt_add(label, lt_int(step % 2)))));
		assert_ok(lt_optimizer_step(adam) || lt_optimizer_zero_grad(adam));
		if (step % 2)
			assert_fails(lt_synchronize(x), LT_ERR_INDEX, "index 1");
		assert_ok(lt_clear_failure(x));
	}
	assert_close(x, TENSOR(LT_F32, LT_SHAPE(1), 0.5), 0, 1e-6);
	assert_ok(lt_optimizer_get_state(adam, saved, ""));
	assert_values(lt_dict_get(saved, "steps"), 2);
	lt_dict_free(saved);
	lt_optimizer_free(adam);
	lt_stream_free(stream);
}
