/* SPDX-License-Identifier: MIT */
/* After warm-up, work takes nothing from the heap or the kernel. */
#include <libtensor/extension.h>
#include <unistd.h>

#include "counted_heap.h"
#include "onnx_bytes.h"
#include "support.h"

/* The pool maps its large blocks, and counts those itself. */
static uint64_t allocations(void)
{
	return *heap_calls + stats_of("cpu").system_allocations;
}

static void await_others(int64_t index, void *context)
{
	_Atomic int *absent = context;

	--*absent;
	for (int waits = 0; *absent && waits < 10000; waits++)
		usleep(1000);
}

/* A sanitizer allocates when a new thread first runs, which can be long after the warm-up. */
static void await_workers(void)
{
	_Atomic int absent = lt_cpu_threads();

	assert_ok(lt_parallel_for("cpu", absent, await_others, &absent));
}

static void assert_no_allocation(lt_status (*round)(void *context), void *context, int rounds)
{
	uint64_t before;

	await_workers();
	assert_ok(round(context));
	before = allocations();
	for (int i = 0; i < rounds; i++)
		assert_ok(round(context));
	assert_int_equal(allocations() - before, 0);
}

TEST(the_count_sees_the_librarys_allocations)
{
	uint64_t before = allocations();

	lt_generator_free(lt_generator_new(0));
	assert_int_equal(allocations() - before, 1);
	assert_made(lt_empty(LT_SHAPE(123456789), LT_U8, NULL));
	assert_true(allocations() - before >= 2);
}

static lt_status create_and_release(void *unused)
{
	lt_tensor *small = lt_zeros(LT_SHAPE(16), LT_F32, NULL),
		  *large = lt_empty(LT_SHAPE(1024, 1024), LT_F32, NULL);

	lt_release(small);
	lt_release(large);
	return lt_error_status();
}

TEST(ten_thousand_create_and_release_rounds)
{
	assert_no_allocation(create_and_release, NULL, 10000);
}

static lt_status add_in_place(void *x)
{
	lt_tensor *one = lt_float(1);
	lt_status status = lt_add_(x, one);

	lt_release(one);
	return status;
}

TEST(ten_thousand_ops_in_place)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(1000), LT_F32, NULL);

	assert_no_allocation(add_in_place, x, 10000);
	assert_values(lt_mean(x, LT_ALL_AXES, false), 10001);
}

struct model {
	lt_tensor *images, *labels, *weights[2];
	lt_optimizer *adam;
};

static lt_status train_step(void *context)
{
	struct model *model = context;
	lt_scope scope = lt_scope_open();
	lt_tensor *x = lt_relu(lt_conv2d(model->images, model->weights[0], LT_NONE, NULL));

	x = lt_flatten(lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 2, 2 })), 1, -1);
	lt_backward(
		lt_cross_entropy(lt_linear(x, model->weights[1], LT_NONE), model->labels, NULL));
	lt_optimizer_step(model->adam);
	lt_optimizer_zero_grad(model->adam);
	lt_scope_close(scope);
	return lt_error_status();
}

TEST(training_steps)
{
	struct model model = {
		.images = random_tensor(LT_SHAPE(16, 2, 18, 18), LT_F32),
		.labels = lt_zeros(LT_SHAPE(16), LT_I64, NULL),
		.weights = { as_leaf(random_tensor(LT_SHAPE(8, 2, 3, 3), LT_F32)),
			     as_leaf(random_tensor(LT_SHAPE(10, 512), LT_F32)) },
	};

	model.adam = lt_adam(model.weights, 2, 1e-3, NULL);
	assert_no_allocation(train_step, &model, 20);
	lt_optimizer_free(model.adam);
}

struct layers {
	lt_tensor *image, *filters, *weight, *heads;
};

/* Runs Winograd's method, i8 weights, a norm, and attention. */
static lt_status run_layers(void *context)
{
	const struct layers *layers = context;
	lt_scope scope = lt_scope_open();
	lt_tensor *x = lt_conv2d(layers->image, layers->filters, LT_NONE, NULL);

	x = lt_linear(lt_flatten(x, 2, 3), layers->weight, LT_NONE);
	lt_layer_norm(lt_cast(x, LT_F16), LT_SHAPE(8), LT_NONE, LT_NONE, 1e-5);
	lt_scaled_dot_product_attention(layers->heads, layers->heads, layers->heads, LT_NONE, NULL);
	lt_scope_close(scope);
	return lt_error_status();
}

TEST(layers_with_scratch_space)
{
	struct layers layers = {
		.image = random_tensor(LT_SHAPE(1, 32, 10, 10), LT_F32),
		.filters = random_tensor(LT_SHAPE(32, 32, 3, 3), LT_F32),
		.weight = lt_quantized_from(random_tensor(LT_SHAPE(8, 64), LT_I8), lt_float(0.01),
					    LT_NONE, 0),
		.heads = random_tensor(LT_SHAPE(3, 300, 2), LT_F32),
	};

	assert_no_allocation(run_layers, &layers, 2);
	assert_ok(lt_freeze(layers.filters));
	assert_no_allocation(run_layers, &layers, 2);
}

struct replay {
	lt_graph_cache *cache;
	lt_tensor *images;
};

static lt_status replay_and_wait(void *context)
{
	struct replay *replay = context;
	lt_tensor *result;
	lt_graph *graph;

	lt_graph_cache_find(replay->cache, &replay->images, 1, "key", 3, &graph, NULL);
	lt_graph_run(graph, &replay->images, 1, &result, 1);
	lt_graph_free(graph);
	lt_stream_synchronize(lt_current_stream());
	lt_release(result);
	return lt_error_status();
}

static void assert_replays_allocate_nothing(void)
{
	lt_tensor *filters = random_tensor(LT_SHAPE(8, 2, 3, 3), LT_F32),
		  *weight = random_tensor(LT_SHAPE(10, 512), LT_F32), *x;
	struct replay replay = { lt_graph_cache_new(NULL),
				 random_tensor(LT_SHAPE(4, 2, 18, 18), LT_F32) };
	lt_generator *generator = lt_generator_new(1);
	lt_graph *graph;

	assert_ok(lt_freeze(weight) || lt_capture_begin());
	x = lt_capture_input(lt_shape_of(replay.images), LT_F32, NULL);
	x = lt_relu(lt_conv2d(x, filters, LT_NONE, NULL));
	x = lt_flatten(lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 2, 2 })), 1, -1);
	x = lt_softmax(lt_linear(lt_dropout(generator, x, 0.5), weight, LT_NONE), -1);
	graph = lt_capture_end(&x, 1);
	assert_ok(lt_graph_cache_put(replay.cache, &replay.images, 1, "key", 3, graph, 0));
	/* What a stream's thread frees takes a few rounds to find its way back to the caller. */
	for (int i = 0; i < 4; i++)
		assert_ok(replay_and_wait(&replay));
	assert_no_allocation(replay_and_wait, &replay, 100);
	lt_graph_free(graph);
	lt_graph_cache_free(replay.cache);
	lt_generator_free(generator);
}

TEST(replays_on_the_default_stream)
{
	assert_replays_allocate_nothing();
}

TEST(replays_on_an_asynchronous_stream)
{
	lt_stream *stream = lt_stream_new("cpu", NULL);

	assert_ok(lt_use_stream(stream));
	assert_replays_allocate_nothing();
	lt_stream_free(stream);
}

static lt_status run_model(void *model)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *x = lt_ones(LT_SHAPE(3, 2), LT_F32, NULL), *inputs[] = { x, x }, *outputs[2];
	lt_status status = lt_model_run(model, inputs, 2, outputs, 2) ?:
				   lt_model_run_into(model, inputs, 2, outputs, 2);

	lt_scope_close(scope);
	return status;
}

TEST(runs_of_a_model_on_a_shape_seen_before)
{
	struct message bytes = layer_model();
	lt_model *model = lt_model_load_memory(bytes.data, bytes.size, NULL);

	assert_ok(run_model(model));
	assert_no_allocation(run_model, model, 20);
	lt_model_free(model);
}
