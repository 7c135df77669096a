/* SPDX-License-Identifier: MIT */
/* Stopping a job, and going on with the same bits. */
#include "support.h"

struct job {
	lt_tensor *parameters[2];
	lt_optimizer *optimizer;
	lt_generator *random;
};

static struct job new_job(int method, uint64_t seed)
{
	struct job job = { { lt_t(lt_ones(LT_SHAPE(3, 2), LT_F32, NULL)),
			     lt_ones(LT_SHAPE(3), LT_F16, NULL) },
			   .random = lt_generator_new(seed) };

	for (int i = 0; i < 2; i++)
		assert_ok(lt_set_requires_grad(job.parameters[i], true));
	job.optimizer = method ? lt_sgd(job.parameters, 2, 0.01,
					LT_SGD(.momentum = 0.9, .dampening = 0.5)) :
				 lt_adam(job.parameters, 2, 0.01, NULL);
	assert_made(job.optimizer);
	return job;
}

static void free_job(struct job *job)
{
	lt_optimizer_free(job->optimizer);
	lt_generator_free(job->random);
}

static void step(struct job *job)
{
	lt_tensor *noise = lt_randn(job->random, LT_SHAPE(2, 3), LT_F32, NULL);
	lt_tensor *error = lt_add(lt_mul(job->parameters[0], noise), job->parameters[1]);

	assert_ok(lt_backward(lt_sum(lt_square(error), LT_ALL_AXES, false)));
	assert_ok(lt_optimizer_step(job->optimizer));
	assert_ok(lt_optimizer_zero_grad(job->optimizer));
}

static lt_graph *capture_step(struct job *job)
{
	assert_ok(lt_capture_begin());
	step(job);
	return lt_capture_end(NULL, 0);
}

TEST(a_resumed_run_has_the_bits_of_an_unbroken_one)
{
	for (int method = 0; method < 2; method++) {
		struct job unbroken = new_job(method, 7), resumed = new_job(method, method ? 7 : 8);
		lt_graph *graph = method ? capture_step(&resumed) : NULL;
		lt_dict *saved = lt_dict_new();

		step(&unbroken);
		assert_ok(lt_optimizer_set_learning_rate(unbroken.optimizer, 0.02));
		step(&unbroken);
		assert_ok(lt_optimizer_get_state(unbroken.optimizer, saved, "optimizer."));
		assert_ok(lt_generator_get_state(unbroken.random, saved, "random."));
		assert_values(lt_dict_get(saved, "optimizer.steps"), 2, 2);
		assert_values(lt_dict_get(saved, "optimizer.learning_rate"), 0.02);
		assert_values(lt_dict_get(saved, "random.counter"), 12);
		for (int i = 0; i < 2; i++)
			assert_ok(lt_copy_(lt_detach(resumed.parameters[i]),
					   lt_detach(unbroken.parameters[i])));
		/* This step must leave the saved state as it is. */
		step(&unbroken);

		assert_ok(lt_optimizer_set_state(resumed.optimizer, saved, "optimizer."));
		assert_ok(lt_generator_set_state(resumed.random, saved, "random."));
		if (graph)
			assert_ok(lt_graph_run(graph, NULL, 0, NULL, 0));
		else
			step(&resumed);
		for (int i = 0; i < 2; i++)
			assert_same(lt_detach(resumed.parameters[i]),
				    lt_detach(unbroken.parameters[i]));
		lt_graph_free(graph);
		lt_dict_free(saved);
		free_job(&resumed);
		free_job(&unbroken);
	}
}

TEST(a_state_that_does_not_fit_changes_nothing)
{
	struct job job = new_job(0, 1), fresh = new_job(0, 2);
	lt_dict *saved = lt_dict_new();
	lt_graph *graph = capture_step(&fresh);

	step(&job);
	assert_ok(lt_optimizer_get_state(job.optimizer, saved, ""));
	assert_ok(lt_generator_get_state(job.random, saved, ""));
	assert_fails(lt_generator_set_state(fresh.random, saved, ""), LT_ERR_STATE, "another seed");
	assert_fails(lt_optimizer_set_state(fresh.optimizer, saved, "x."), LT_ERR_INDEX,
		     "no tensor named \"x.steps\"");
	assert_ok(lt_dict_set(saved, "1.square", lt_ones(LT_SHAPE(4), LT_F32, NULL)));
	assert_fails(lt_optimizer_set_state(fresh.optimizer, saved, ""), LT_ERR_SHAPE,
		     "\"1.square\" is f32 [4], not f32 [3]");
	assert_ok(lt_dict_set(saved, "learning_rate", lt_float(-1)));
	assert_fails(lt_optimizer_set_state(fresh.optimizer, saved, ""), LT_ERR_ARGUMENT,
		     "\"learning_rate\" is -1");
	assert_ok(lt_dict_set(saved, "steps", TENSOR(LT_I64, LT_SHAPE(2), 1, -1)));
	assert_fails(lt_optimizer_set_state(fresh.optimizer, saved, ""), LT_ERR_ARGUMENT,
		     "\"steps\" holds -1");
	assert_fails(lt_optimizer_get_state(fresh.optimizer, saved, NULL), LT_ERR_ARGUMENT,
		     "`prefix`");

	assert_ok(lt_optimizer_get_state(fresh.optimizer, saved, ""));
	assert_values(lt_dict_get(saved, "0.mean"), 0, 0, 0, 0, 0, 0);
	assert_values(lt_dict_get(saved, "steps"), 0, 0);
	lt_graph_free(graph);
	lt_dict_free(saved);
	free_job(&fresh);
	free_job(&job);
}
