/* SPDX-License-Identifier: MIT */
/* Groups of parameters, clipping and schedules, against values worked out here. */
#include <math.h>

#include "support.h"

static lt_tensor *with_gradient(lt_tensor *grad)
{
	lt_tensor *x = as_leaf(lt_zeros_like(grad, LT_NO_DTYPE, NULL));

	assert_ok(lt_set_grad(x, grad));
	return x;
}

TEST(a_graph_takes_each_groups_rate_and_momentum_at_each_run)
{
	lt_tensor *x[] = { with_gradient(TENSOR(LT_F32, LT_SHAPE(1), 1)),
			   with_gradient(TENSOR(LT_F32, LT_SHAPE(1), 1)) };
	lt_optimizer *sgd = lt_sgd(x, 1, 1, LT_SGD(.momentum = 0.5));
	lt_graph *graph;

	assert_fails(lt_optimizer_add_group(sgd, x, 2), LT_ERR_ARGUMENT, "another group");
	assert_ok(lt_optimizer_add_group(sgd, x + 1, 1) ||
		  lt_optimizer_set_group_option(sgd, 1, "maximize", 1));
	assert_ok(lt_capture_begin() || lt_optimizer_step(sgd));
	graph = lt_capture_end(NULL, 0);
	assert_ok(lt_graph_run(graph, NULL, 0, NULL, 0));
	assert_ok(lt_optimizer_set_option(sgd, "momentum", 0.25) ||
		  lt_optimizer_set_group_option(sgd, 1, "learning_rate", 4));
	assert_ok(lt_graph_run(graph, NULL, 0, NULL, 0));
	assert_values(x[0], -1 - 1.25);
	assert_values(x[1], 1 + 4 * 1.25);
	assert_true(lt_optimizer_group_option(sgd, 1, "momentum") == 0.25);
	assert_ok(lt_optimizer_set_group_option(sgd, 1, "momentum", 0));
	assert_fails(lt_graph_run(graph, NULL, 0, NULL, 0), LT_ERR_STATE, "options have since");
	lt_graph_free(graph);
	lt_optimizer_free(sgd);
}

TEST(amsgrad_divides_by_the_largest_square_and_its_state_needs_the_same_groups)
{
	const lt_adam_options forgetful = { sizeof(forgetful), .epsilon = 1e-30 };
	lt_tensor *x[3];
	lt_optimizer *adams[2];
	lt_dict *saved = lt_dict_new();

	for (int i = 0; i < 3; i++)
		x[i] = with_gradient(TENSOR(LT_F32, LT_SHAPE(1), 4));
	for (size_t i = 0; i < 2; i++) {
		adams[i] = lt_adam(x, 1 + i, 1, &forgetful);
		assert_ok(lt_optimizer_add_group(adams[i], x + 1 + i, 2 - i));
	}
	assert_ok(lt_optimizer_set_group_option(adams[0], 1, "amsgrad", 1) ||
		  lt_optimizer_step(adams[0]));
	for (int i = 0; i < 3; i++)
		assert_ok(lt_set_grad(x[i], TENSOR(LT_F32, LT_SHAPE(1), 1)));
	assert_ok(lt_optimizer_step(adams[0]) || lt_optimizer_get_state(adams[0], saved, ""));
	assert_close(lt_cat(x, 3, 0), TENSOR(LT_F32, LT_SHAPE(3), -2, -1.25, -1.25), 1e-6, 0);
	assert_values(lt_dict_get(saved, "2.max_square"), 16);
	assert_fails(lt_optimizer_set_state(adams[1], saved, ""), LT_ERR_SHAPE, "group 0 has 1");
	lt_optimizer_free(adams[0]);
	lt_optimizer_free(adams[1]);
	lt_dict_free(saved);
}

TEST(clipping_takes_all_the_gradients_together)
{
	lt_tensor *x[] = { with_gradient(TENSOR(LT_F32, LT_SHAPE(2), 3, -4)),
			   lt_ones(LT_SHAPE(1), LT_F32, NULL),
			   with_gradient(TENSOR(LT_F16, LT_SHAPE_0D, 12)) };

	assert_values(lt_clip_grad_norm(x, 3, 100, INFINITY), 12);
	assert_values(lt_clip_grad_norm(x, 3, 100, 1), 19);
	assert_close(lt_clip_grad_norm(x, 3, 6.5, 2), TENSOR(LT_F32, LT_SHAPE_0D, 13), 1e-6, 0);
	assert_ok(lt_clip_grad_value(x, 3, 1.75));
	assert_close(lt_grad(x[0]), TENSOR(LT_F32, LT_SHAPE(2), 1.5, -1.75), 1e-6, 0);
	assert_ok(lt_zero_grad(x[0]) || lt_zero_grad(x[1]));
	assert_values(lt_grad(x[0]), 0, 0);
	assert_false(lt_has_grad(x[1]));
}

TEST(a_schedule_warms_up_and_then_decays)
{
	static const double expected[][8] = {
		[LT_CURVE_LINEAR] = { 2, 6, 10, 22. / 3, 14. / 3, 2, 2, 2 },
		[LT_CURVE_COSINE] = { 2, 6, 10, 8, 4, 2, 2, 2 },
		[LT_CURVE_STEP] = { 2, 6, 10, 10, 10, 5, 5, 5 },
	};

	for (lt_curve decay = LT_CURVE_LINEAR; decay <= LT_CURVE_STEP; decay++) {
		const lt_schedule_options *schedule =
			LT_SCHEDULE(.decay = decay, .warmup_steps = 2, .decay_steps = 3, .start = 2,
				    .peak = 10, .end = 2, .gamma = 0.5);

		for (int step = 0; step < 8; step++)
			assert_true(fabs(lt_schedule_at(step, schedule) - expected[decay][step]) <
				    1e-14);
	}
}
