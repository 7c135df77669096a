/* SPDX-License-Identifier: MIT */
/* Graphs: the same bits as the calls, fewer commands, and clear errors. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "random_program.h"

static lt_graph_info info_of(const lt_graph *graph)
{
	lt_graph_info info = { .size = sizeof(info) };

	assert_ok(lt_graph_get_info(graph, &info));
	return info;
}

static lt_tensor *input_like(const lt_tensor *x)
{
	return lt_capture_input(lt_shape_of(x), lt_dtype_of(x),
				LT_PLACE(.device = lt_device_of(x)));
}

static lt_tensor *run_on(lt_graph *graph, lt_tensor *x)
{
	lt_tensor *y;

	assert_ok(lt_graph_run(graph, &x, 1, &y, 1));
	return y;
}

typedef lt_tensor *function(const lt_tensor *x);

static lt_graph *capture(function *f, const lt_tensor *like)
{
	lt_tensor *y;
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	y = f(input_like(like));
	graph = lt_capture_end(&y, 1);
	assert_made(graph);
	return graph;
}

/* A third run plays what a GPU recorded on the second. */
static lt_graph_info check_function(function *f, lt_tensor *x)
{
	lt_graph *graph = capture(f, x);
	lt_graph_info info = info_of(graph);
	lt_tensor *y = run_on(graph, x);

	for (int run = 0; run < 3; run++) {
		assert_same_bits(y, f(x));
		assert_ok(lt_mul_(x, lt_float(0.75)));
		assert_ok(lt_graph_run_into(graph, &x, 1, &y, 1));
	}
	lt_graph_free(graph);
	return info;
}

static lt_tensor *chain(const lt_tensor *a)
{
	return lt_add(lt_mul(lt_tanh(lt_add(lt_mul(a, a), a)), a), lt_int(1));
}

static lt_tensor *diamond_in_place(const lt_tensor *a)
{
	lt_tensor *shared = lt_exp(a);

	lt_relu_(shared);
	lt_sin(shared); /* This result is never used. */
	return lt_sum(
		lt_mul(lt_neg(lt_transpose(shared, 0, 1)), lt_sqrt(lt_transpose(shared, 0, 1))),
		LT_AXES(0), false);
}

static lt_tensor *long_chain(const lt_tensor *a)
{
	for (int i = 0; i < 500; i++)
		a = lt_add(a, lt_float(i));
	return (lt_tensor *)a;
}

static lt_tensor *layers(const lt_tensor *a)
{
	for (int i = 0; i < 20; i++)
		a = lt_tanh(lt_matmul(a, a));
	return (lt_tensor *)a;
}

TEST(chains_of_maps_become_one_command_that_needs_no_arena)
{
	function *functions[] = { chain, diamond_in_place };

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		lt_graph_info info =
			check_function(functions[i], random_tensor(LT_SHAPE(30, 700), LT_F32));

		assert_true(info.captured_commands >= 5);
		assert_int_equal(info.commands, 1);
		assert_int_equal(info.arena_bytes, 0);
	}
	assert_in_range(check_function(long_chain, random_tensor(LT_SHAPE(9), LT_F32)).commands, 2,
			25);
}

static lt_tensor *there_and_back(const lt_tensor *a)
{
	return lt_cast(lt_cast(a, LT_F32), lt_dtype_of(a));
}

static lt_tensor *widened_sign(const lt_tensor *a)
{
	return lt_sign(lt_cast(a, LT_I64));
}

/* A GPU's compiler sees both steps, and may be tempted. */
TEST(fused_casts_keep_their_effect)
{
	lt_tensor *x = TENSOR(LT_I32, LT_SHAPE(3), 0x1000001, -5, 0);
	lt_graph *rounding = capture(there_and_back, x), *widening = capture(widened_sign, x);

	assert_values(run_on(rounding, x), 0x1000000, -5, 0);
	assert_values(run_on(widening, x), 1, -1, 0);
	lt_graph_free(rounding);
	lt_graph_free(widening);
}

TEST(temporaries_share_the_arena)
{
	assert_int_equal(
		check_function(layers, random_tensor(LT_SHAPE(16, 16), LT_F32)).arena_bytes,
		2 * 16 * 16 * 4);
}

/* Each softmax is a command of its own, so the map between them is fused with nothing. */
static lt_tensor *negated_between(const lt_tensor *a)
{
	return lt_softmax(lt_neg(lt_softmax(a, 1)), 1);
}

TEST(a_map_writes_over_an_input_that_is_not_used_again)
{
	assert_int_equal(check_function(negated_between, random_tensor(LT_SHAPE(16, 16), LT_F32))
				 .arena_bytes,
			 16 * 16 * 4);
}

static lt_tensor *sharp_softmax(const lt_tensor *x)
{
	return lt_softmax(lt_div(x, lt_float(0.3)), 0);
}

static lt_tensor *argmax_of_exp(const lt_tensor *x)
{
	return lt_argmax(lt_exp(x), LT_ALL_AXES, false);
}

TEST(fusion_changes_no_rounding_and_no_winner)
{
	lt_tensor *large = TENSOR(LT_F32, LT_SHAPE(3), 1e10, 1e10 + 1024, 1e10 - 4096);
	lt_graph *softmax = capture(sharp_softmax, large);
	lt_tensor *falling = TENSOR(LT_F32, LT_SHAPE(4), 4, 3, 2, 1);
	lt_graph *argmax = capture(argmax_of_exp, falling);

	assert_values(run_on(softmax, large), 0, 1, 0);
	assert_same_bits(run_on(softmax, large), sharp_softmax(large));
	assert_values(run_on(argmax, falling), 0);
	lt_graph_free(softmax);
	lt_graph_free(argmax);
}

/*
 * Half of the slots start as inputs, and half as tensors from before; the program writes to both.
 */
TEST(random_programs_give_the_bits_of_the_calls)
{
	FOR_ROUNDS(round, 40) {
		lt_generator *generators[] = { lt_generator_new(round), lt_generator_new(round) };
		lt_tensor *plain[SLOTS], *given[SLOTS], *slots[SLOTS], *results[SLOTS];
		int length = (int)random_int(0, 20), outputs = (int)random_int(1, SLOTS);
		struct statement program[20];
		lt_graph *graph;

		for (int i = 0; i < SLOTS; i++) {
			plain[i] = random_tensor(LT_SHAPE(SIDE, SIDE), round % 4 ? LT_F32 : LT_F64);
			slots[i] = given[i] = lt_clone(plain[i]);
		}
		assert_ok(lt_capture_begin());
		for (int i = 0; i < SLOTS / 2; i++)
			slots[i] = input_like(given[i]);
		for (int i = 0; i < length; i++)
			assert_ok(execute(program[i] = random_statement(), slots, generators[1]));
		graph = lt_capture_end(slots, outputs);
		lt_generator_free(generators[1]);

		for (int run = 0; run < 3; run++) {
			lt_scope one_run = lt_scope_open();

			memcpy(slots, plain, sizeof(slots));
			for (int i = 0; i < length; i++)
				assert_ok(execute(program[i], slots, generators[0]));
			assert_ok(
				run ? lt_graph_run_into(graph, given, SLOTS / 2, results, outputs) :
				      lt_graph_run(graph, given, SLOTS / 2, results, outputs));
			for (int i = 0; i < SLOTS; i++) {
				assert_same_bits(given[i], plain[i]);
				if (i < outputs)
					assert_same_bits(run ? results[i] : lt_keep(results[i]),
							 slots[i]);
			}
			lt_scope_close(one_run);
		}
		for (int i = 0; i < outputs; i++)
			lt_release(results[i]);
		lt_graph_free(graph);
		lt_generator_free(generators[0]);
	}
}

struct learner {
	lt_tensor *parameters[3];
	lt_optimizer *optimizer;
	lt_generator *generator;
};

static struct learner new_learner(int method)
{
	struct learner learner = { .generator = lt_generator_new(3) };
	const lt_shape shapes[] = { LT_SHAPE(4, 1, 3, 3), LT_SHAPE(5, 36), LT_SHAPE(5) };

	for (int i = 0; i < 3; i++) {
		learner.parameters[i] = lt_randn(learner.generator, shapes[i], LT_F32, NULL);
		assert_ok(lt_set_requires_grad(learner.parameters[i], true));
	}
	learner.optimizer =
		method == 2 ?
			lt_sgd(learner.parameters, 3, 0.1,
			       LT_OPTIONS(lt_sgd_options, .momentum = 0.9, .dampening = 0.5)) :
			(method ? lt_adamw : lt_adam)(learner.parameters, 3, 0.1, NULL);
	return learner;
}

static lt_tensor *train(const struct learner *learner, const lt_tensor *images,
			const lt_tensor *labels)
{
	lt_tensor *const *p = learner->parameters, *loss;
	lt_tensor *x = lt_relu(lt_conv2d(lt_div(images, lt_float(255)), p[0], LT_NONE, NULL));

	x = lt_flatten(lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 2, 2 })), 1, -1);
	loss = lt_cross_entropy(lt_linear(lt_dropout(learner->generator, x, 0.25), p[1], p[2]),
				labels, NULL);
	assert_ok(lt_backward(loss) || lt_optimizer_step(learner->optimizer) ||
		  lt_optimizer_zero_grad(learner->optimizer));
	return loss;
}

TEST(a_captured_training_step_learns_as_the_calls_do)
{
	for (int method = 0; method < 3; method++) {
		struct learner plain = new_learner(method), captured = new_learner(method);
		lt_tensor *batch[] = { random_tensor(LT_SHAPE(3, 1, 8, 8), LT_U8),
				       TENSOR(LT_I64, LT_SHAPE(3), 4, 0, 2) };
		lt_tensor *images, *loss;
		lt_graph *graph;

		assert_ok(lt_capture_begin());
		images = input_like(batch[0]);
		loss = train(&captured, images, input_like(batch[1]));
		graph = lt_capture_end(&loss, 1);
		for (int step = 1; step < 6; step++) {
			lt_scope scope = lt_scope_open();

			assert_ok(lt_copy_(batch[0], random_tensor(lt_shape_of(batch[0]), LT_U8)));
			assert_ok(lt_graph_run(graph, batch, 2, &loss, 1));
			assert_same_bits(loss, train(&plain, batch[0], batch[1]));
			assert_ok(lt_optimizer_set_learning_rate(plain.optimizer, 0.1 / step));
			assert_ok(lt_optimizer_set_learning_rate(captured.optimizer, 0.1 / step));
			lt_scope_close(scope);
		}
		assert_ok(lt_copy_(batch[1], lt_int(5)));
		assert_fails(lt_graph_run(graph, batch, 2, &loss, 1), LT_ERR_INDEX, "index 5");
		assert_null(loss);
		for (int i = 0; i < 3; i++)
			assert_same_bits(captured.parameters[i], plain.parameters[i]);
		for (int i = 0; i < 2; i++) {
			lt_optimizer_free((i ? &plain : &captured)->optimizer);
			lt_generator_free((i ? &plain : &captured)->generator);
		}
		lt_graph_free(graph);
	}
}

static lt_tensor *with_literals(const lt_tensor *x)
{
	lt_tensor *literal = lt_from_data((float[]){ 1, 2 }, LT_SHAPE(2), LT_F32, NULL);

	lt_copy_in(lt_slice(literal, 0, 1, 2, 1), LT_F64, &(double){ 5 }, 1);
	lt_add_(literal, lt_mul(lt_float(2), lt_float(3)));
	return lt_mul(lt_to_device(lt_neg(lt_to_device(x, "cpu")), lt_device_of(x)), literal);
}

TEST(data_given_in_the_capture_is_the_same_at_each_run)
{
	check_function(with_literals, random_tensor(LT_SHAPE(2), LT_F32));
}

static lt_tensor *written_backwards(const lt_tensor *x)
{
	lt_tensor *room = lt_empty_reserved(lt_shape_of(x), LT_F32, LT_PLACE(.device = "cpu"));

	lt_copy_(lt_flip(room, LT_AXES(0)), x);
	return lt_neg(room);
}

TEST(a_write_through_a_reversed_view_stays_reversed)
{
	check_function(written_backwards, random_tensor(LT_SHAPE(5), LT_F32));
}

static lt_tensor *first_row_at(const lt_tensor *column)
{
	const lt_entry entries[] = { LT_BY(lt_zeros_like(column, LT_I64, NULL)), LT_BY(column) };

	return lt_index(TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 2, 3, 4), entries, 2);
}

TEST(the_check_of_an_index_is_not_dead_work)
{
	lt_tensor *column = TENSOR(LT_I64, LT_SHAPE(1), 2), *y;
	lt_graph *graph = capture(first_row_at, column);

	assert_fails(lt_graph_run(graph, &column, 1, &y, 1), LT_ERR_INDEX, "index 2");
	lt_graph_free(graph);
}

TEST(a_good_run_mends_what_a_failed_one_would_have_overwritten)
{
	lt_tensor *result = lt_zeros(LT_SHAPE(1), LT_F32, NULL);
	lt_tensor *column = TENSOR(LT_I64, LT_SHAPE(1), 2);
	lt_stream *stream = lt_stream_new(tested_device(), NULL);
	lt_graph *graph;

	assert_ok(lt_capture_begin() || lt_copy_(result, first_row_at(input_like(column))));
	graph = lt_capture_end(NULL, 0);
	assert_ok(lt_use_stream(stream) || lt_graph_run(graph, &column, 1, NULL, 0));
	assert_fails(lt_synchronize(result), LT_ERR_INDEX, "index 2");
	assert_ok(lt_copy_(column, lt_int(1)) || lt_graph_run(graph, &column, 1, NULL, 0));
	lt_graph_free(graph);
	assert_values(result, 2);
	lt_stream_free(stream);
}

static lt_tensor *without_low_rows(const lt_tensor *x)
{
	return lt_index_put(x, &LT_BY(lt_lt(lt_select(x, 1, 0), lt_int(0))), 1, lt_int(0), false);
}

TEST(filling_under_a_mask_reads_no_value_whatever_the_shape)
{
	check_function(without_low_rows, random_tensor(LT_SHAPE(4, 300), LT_F32));
}

TEST(a_capture_does_not_add_to_a_gradient_from_before)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1), 3);

	assert_ok(lt_set_requires_grad(x, true) || lt_backward(lt_square(x)) || lt_capture_begin());
	assert_fails(lt_backward(lt_square(x)), LT_ERR_STATE, "clear it first");
	lt_capture_cancel();
	assert_values(lt_grad(x), 6);
}

TEST(two_storages_over_one_memory_keep_their_order)
{
	float values[] = { 1, 2 };
	lt_tensor *first = lt_wrap(values, 8, LT_SHAPE(2), LT_F32, NULL), *y;
	lt_tensor *second = lt_wrap(values, 8, LT_SHAPE(2), LT_F32, NULL);
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	y = lt_neg(first);
	assert_ok(lt_copy_(second, lt_int(9)));
	y = lt_abs(y);
	graph = lt_capture_end(&y, 1);
	assert_ok(lt_graph_run(graph, NULL, 0, &y, 1));
	assert_values(y, 1, 2);
	lt_graph_free(graph);
}

struct client {
	lt_graph *graph;
	lt_tensor *x, *results[20];
};

static void *run_many(void *argument)
{
	struct client *client = argument;
	lt_stream *stream = lt_stream_new(tested_device(), LT_STREAM(.capacity = 4));

	lt_use_stream(stream);
	for (size_t i = 0; i < ARRAY_SIZE(client->results); i++)
		lt_graph_run(client->graph, &client->x, 1, &client->results[i], 1);
	lt_stream_free(stream);
	return NULL;
}

static lt_tensor *shared_weight;

static lt_tensor *dense_layers(const lt_tensor *x)
{
	return lt_matmul(lt_tanh(lt_matmul(x, shared_weight)), shared_weight);
}

TEST(several_streams_run_one_graph_at_once)
{
	struct client clients[3];
	pthread_t threads[3];
	lt_graph *graph;

	shared_weight = random_tensor(LT_SHAPE(20, 20), LT_F32);
	graph = capture(dense_layers, shared_weight);
	for (int i = 0; i < 3; i++)
		clients[i] =
			(struct client){ graph,
					 random_layout(random_tensor(LT_SHAPE(20, 20), LT_F32)) };
	for (int i = 0; i < 3; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, run_many, &clients[i]), 0);
	for (int i = 0; i < 3; i++) {
		pthread_join(threads[i], NULL);
		for (size_t j = 0; j < ARRAY_SIZE(clients[i].results); j++) {
			assert_same_bits(clients[i].results[j],
					 dense_layers(lt_contiguous(clients[i].x)));
			lt_release(clients[i].results[j]);
		}
	}
	lt_graph_free(graph);
}

TEST(values_cannot_be_read_in_a_capture_or_left_by_one)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1), 2), *kept;
	float value;

	assert_ok(lt_capture_begin());
	assert_true(lt_is_capturing());
	assert_fails(lt_capture_begin(), LT_ERR_STATE, "already");
	kept = lt_keep(lt_neg(x));
	assert_fails(lt_item(kept, LT_F32, &value), LT_ERR_STATE, "in a capture");
	assert_fails(lt_copy_out(x, LT_F32, &value, &(size_t){ 1 }), LT_ERR_STATE, "in a capture");
	assert_refused(lt_data(x), LT_ERR_STATE, "in a capture");
	assert_refused(lt_nonzero(x), LT_ERR_STATE, "in a capture");
	assert_ok(lt_neg_(x));
	lt_capture_cancel();

	assert_values(x, 2);
	assert_refused(lt_add(kept, x), LT_ERR_STATE, "has no values");
	assert_refused(lt_data(kept), LT_ERR_STATE, "has no values");
	assert_ok(lt_capture_begin());
	assert_refused(lt_capture_end((lt_tensor *[]){ lt_neg(kept) }, 1), LT_ERR_STATE,
		       "another capture");
	assert_false(lt_is_capturing());
	assert_refused(lt_capture_end(NULL, 0), LT_ERR_STATE, "not capturing");
	lt_release(kept);
}

TEST(a_run_checks_its_tensors)
{
	lt_tensor *x = lt_ones(LT_SHAPE(2, 2), LT_F32, NULL), *y = lt_clone(x);
	lt_graph *graph = capture(chain, x);

	assert_fails(lt_graph_run(graph, NULL, 0, &y, 1), LT_ERR_ARGUMENT, "1 input(s)");
	assert_fails(lt_graph_run(graph, (lt_tensor *[]){ lt_cast(x, LT_F64) }, 1, &y, 1),
		     LT_ERR_DTYPE, "input 0 is f64");
	assert_fails(lt_graph_run(graph, (lt_tensor *[]){ lt_flatten(x, 0, 1) }, 1, &y, 1),
		     LT_ERR_SHAPE, "captured as f32 [2, 2]");
	assert_fails(lt_graph_run(graph, (lt_tensor *[]){ lt_to_device(x, "fake") }, 1, &y, 1),
		     LT_ERR_DEVICE, "fake");
	assert_fails(lt_graph_run_into(graph, &x, 1, &x, 1), LT_ERR_ARGUMENT, "overlaps");
	assert_fails(lt_graph_run_into(graph, &x, 1,
				       (lt_tensor *[]){ lt_transpose(lt_clone(x), 0, 1) }, 1),
		     LT_ERR_SHAPE, "contiguous");
	assert_ok(lt_set_requires_grad(x, true));
	assert_fails(lt_graph_run(graph, &x, 1, &y, 1), LT_ERR_STATE, "detach");
	lt_graph_free(graph);
}

static lt_tensor *product_and_update(lt_tensor *a, const lt_tensor *b)
{
	lt_tensor *product = lt_matmul(a, b);

	return lt_mul_(a, lt_float(0.5)) ? NULL : product;
}

TEST(strided_inputs_are_used_where_they_lie)
{
	for (int round = 0; round < 8; round++) {
		lt_tensor *inputs[] = { random_layout(random_tensor(LT_SHAPE(7, 257), LT_F32)),
					random_layout(random_tensor(LT_SHAPE(257, 65), LT_F32)) };
		lt_tensor *before = lt_clone(inputs[0]), *a, *result;
		lt_tensor *expected = product_and_update(inputs[0], inputs[1]);
		lt_tensor *after = lt_clone(inputs[0]);
		lt_graph *graph;

		assert_ok(lt_copy_(inputs[0], before) || lt_capture_begin());
		a = lt_capture_input_like(inputs[0]);
		result = product_and_update(a, lt_capture_input_like(inputs[1]));
		graph = lt_capture_end(&result, 1);
		assert_ok(lt_graph_run(graph, inputs, 2, &result, 1));
		assert_same_bits(result, expected);
		assert_same_bits(inputs[0], after);
		lt_graph_free(graph);
	}
}

static lt_graph *negation_of(const lt_tensor *like)
{
	lt_tensor *y;

	assert_ok(lt_capture_begin());
	y = lt_neg(lt_capture_input_like(like));
	return lt_capture_end(&y, 1);
}

TEST(an_input_with_other_strides_is_copied_unless_the_captured_one_was_expanded)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 2, 3, 4), *y;
	lt_tensor *rows = lt_expand(lt_select(x, 0, 1), LT_SHAPE(2, 2));
	lt_graph *flipped = negation_of(lt_flip(x, LT_AXES(0))), *expanded = negation_of(rows);

	assert_values(run_on(flipped, x), -1, -2, -3, -4);
	assert_values(run_on(expanded, rows), -3, -4, -3, -4);
	assert_fails(lt_graph_run(expanded, &x, 1, &y, 1), LT_ERR_SHAPE, "captured strides");
	lt_graph_free(flipped);
	lt_graph_free(expanded);
}

static lt_tensor *rows_twice(const lt_tensor *x)
{
	return lt_repeat(x, 0, lt_int(2));
}

TEST(repeating_by_a_constant_reads_no_value)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2, 1), 1, 2);
	lt_graph *graph = capture(rows_twice, x);

	assert_values(run_on(graph, x), 1, 1, 2, 2);
	lt_graph_free(graph);
}

TEST(graphviz_shows_what_was_fused)
{
	lt_graph *graph = capture(chain, lt_ones(LT_SHAPE(2), LT_F32, NULL));
	char path[256], text[1000] = "";
	FILE *file;

	snprintf(path, sizeof(path), "%s/graph-%d.dot", getenv("TMPDIR") ?: "/tmp", getpid());
	assert_ok(lt_graph_save_dot(path, graph));
	file = fopen(path, "re");
	assert_true(file && fread(text, 1, sizeof(text) - 1, file));
	assert_int_equal(fclose(file) | unlink(path), 0);
	assert_true(!strncmp(text, "digraph {", 9) &&
		    strstr(text, "fused: mul add tanh mul add\""));
	assert_true(strstr(text, "input 0") && strstr(text, "output 0") && strstr(text, "f32 [2]"));
	lt_graph_free(graph);
}

static lt_tensor *frozen_weight, *frozen_filters;

static lt_tensor *residual_layer(const lt_tensor *x)
{
	lt_tensor *column = lt_slice(x, -1, 0, 1, 1);

	return lt_relu(lt_add(lt_linear(x, frozen_weight, LT_NONE), column));
}

static lt_tensor *conv_layer(const lt_tensor *x)
{
	int64_t groups = lt_dim(x, 1) / lt_dim(frozen_filters, 1);
	lt_tensor *y = lt_conv2d(x, frozen_filters, LT_NONE,
				 LT_CONV(.padding = { 1, 1 }, .groups = groups));

	return lt_permute(lt_add(lt_tanh(y), lt_slice(x, 1, 0, 1, 1)), LT_AXES(0, 2, 3, 1));
}

TEST(a_map_after_a_product_is_its_epilogue)
{
	static const int64_t sizes[][3] = {
		{ 1, 70, 50 }, { 5, 1, 1 }, { 110, 600, 37 }, { 7, 1600, 20 }
	};
	size_t commands = strcmp(tested_device(), "cpu") != 0 ? 2 : 1;

	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		const int64_t *size = sizes[i / 2];
		lt_dtype dtype = i % 2 ? LT_F32 : random_float_dtype();

		frozen_weight = random_tensor(LT_SHAPE(size[2], size[1]), dtype);
		assert_int_equal(check_function(residual_layer,
						random_tensor(LT_SHAPE(2, size[0], size[1]), dtype))
					 .commands,
				 commands);
	}
	for (int64_t group = 1; group <= 6; group = group == 1 ? 3 : 2 * group) {
		frozen_filters = random_tensor(LT_SHAPE(6, group, 3, 3), LT_F32);
		assert_int_equal(
			check_function(conv_layer, random_tensor(LT_SHAPE(2, 6, 9, 11), LT_F32))
				.commands,
			commands);
	}
}

static int activation_number;
static bool adds_residual;

static lt_tensor *activated(const lt_tensor *x, lt_tensor *y)
{
	y = adds_residual ? lt_add(x, y) : y;
	if (!activation_number)
		return y;
	return activation_number == 1 ? lt_relu(y) : lt_clamp(y, lt_float(-0.25), lt_float(0.5));
}

static lt_tensor *activated_layer(const lt_tensor *pixels)
{
	lt_tensor *x = lt_permute(pixels, LT_AXES(0, 3, 1, 2));
	int64_t groups = lt_dim(x, 1) / lt_dim(frozen_filters, 1),
		padding = lt_dim(frozen_filters, 2) / 2;
	lt_tensor *y = lt_conv2d(x, frozen_filters, LT_NONE,
				 LT_CONV(.padding = { padding, padding }, .groups = groups));

	return lt_permute(activated(x, y), LT_AXES(0, 2, 3, 1));
}

/* The CPU's kernels apply these in registers, to whole tiles and to ragged ones. */
TEST(residuals_and_activations_keep_their_bits_as_epilogues)
{
	static const int64_t filters[][3] = {
		{ 7, 7, 1 }, { 67, 67, 1 }, { 21, 1, 3 }, { 19, 19, 3 }, { 272, 272, 1 }
	};

	for (size_t i = 0; i < 6 * ARRAY_SIZE(filters); i++) {
		const int64_t *size = filters[i / 6];
		lt_tensor *x = random_tensor(LT_SHAPE(1, 7, 9, size[0]), LT_F32);

		activation_number = (int)(i % 3);
		adds_residual = i % 2;
		frozen_filters =
			random_tensor(LT_SHAPE(size[0], size[1], size[2], size[2]), LT_F32);
		assert_ok(lt_freeze(frozen_filters));
		if (i % 5 < 2)
			assert_ok(lt_add_(lt_select(lt_select(x, 1, 3), 1, 4), lt_float(NAN)));
		check_function(activated_layer, x);
	}
}

static lt_tensor *activated_linear(const lt_tensor *x)
{
	return activated(x, lt_linear(x, frozen_filters, LT_NONE));
}

/* The widths give one slice, a ragged strip, and two slices. */
TEST(a_packed_weight_keeps_the_bits_of_its_epilogue)
{
	static const int64_t widths[] = { 64, 70, 288 };

	for (size_t i = 0; i < 6 * ARRAY_SIZE(widths); i++) {
		int64_t width = widths[i / 6];

		activation_number = (int)(i % 3);
		adds_residual = i % 2;
		frozen_filters = lt_pack(random_tensor(LT_SHAPE(width, width), LT_F32));
		check_function(activated_linear,
			       random_tensor(LT_SHAPE(random_int(1, 13), width), LT_F32));
	}
}

TEST(a_frozen_weight_is_packed_once_and_gives_the_same_sums)
{
	lt_tensor *x = random_tensor(LT_SHAPE(30, 600), LT_F32),
		  *image = random_tensor(LT_SHAPE(1, 5, 8, 8), LT_F32);
	lt_memory_stats stats[3];
	lt_tensor *rows, *pixels, *part;

	/* Freezing may change the order of a sum, but whole numbers are exact in any order. */
	x = lt_round(x);
	image = lt_round(image);
	frozen_weight = lt_round(random_tensor(LT_SHAPE(70, 600), LT_F32));
	frozen_filters = lt_round(random_tensor(LT_SHAPE(19, 5, 3, 3), LT_F32));
	rows = residual_layer(x);
	pixels = conv_layer(image);
	part = lt_linear(x, rows_of(frozen_weight, 3, 40), LT_NONE);
	assert_ok(lt_freeze(frozen_weight) || lt_freeze(frozen_filters));
	assert_fails(lt_neg_(frozen_weight), LT_ERR_STATE, "read-only");
	FOR_ROUNDS(i, 3) {
		stats[i] = stats_of(tested_device());
		assert_same(residual_layer(x), rows);
		assert_same(conv_layer(image), pixels);
		assert_same(lt_linear(x, rows_of(frozen_weight, 3, 40), LT_NONE), part);
	}
	assert_true(strcmp(tested_device(), "cpu") != 0 ||
		    stats[1].used_bytes >= stats[0].used_bytes + 110 * 600 * sizeof(float));
	assert_int_equal(stats[2].used_bytes, stats[1].used_bytes);
}

TEST(a_graph_or_an_optimizer_from_before_a_freeze_cannot_write)
{
	lt_tensor *weight = lt_ones(LT_SHAPE(2), LT_F32, NULL);
	lt_optimizer *sgd;
	lt_graph *graph;

	assert_ok(lt_capture_begin() || lt_neg_(weight));
	graph = lt_capture_end(NULL, 0);
	assert_ok(lt_set_requires_grad(weight, true) || lt_backward(lt_matmul(weight, weight)));
	sgd = lt_sgd(&weight, 1, 0.1, NULL);
	assert_ok(lt_freeze(weight));
	assert_fails(lt_graph_run(graph, NULL, 0, NULL, 0), LT_ERR_STATE, "frozen");
	assert_fails(lt_optimizer_step(sgd), LT_ERR_STATE, "read-only");
	assert_values(weight, 1, 1);
	lt_optimizer_free(sgd);
	lt_graph_free(graph);
}

/* Every other product dies first, which leaves more gaps than the memory plan keeps. */
TEST(thousands_of_live_temporaries_keep_their_values)
{
	enum { COUNT = 2400 };
	static lt_tensor *products[COUNT];
	const lt_placement *host = LT_PLACE(.device = "cpu");
	lt_tensor *one = lt_ones(LT_SHAPE(1, 1), LT_F64, host), *x, *sum, *result;
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	sum = x = lt_capture_input(LT_SHAPE(1, 1), LT_F64, host);
	for (int i = 0; i < COUNT; i++)
		products[i] = lt_matmul(x, lt_add(x, lt_int(i)));
	for (int i = 0; i < COUNT; i++)
		sum = lt_add(sum, lt_matmul(products[2 * i % COUNT + (2 * i >= COUNT)], x));
	graph = lt_capture_end(&sum, 1);
	assert_ok(lt_graph_run(graph, &one, 1, &result, 1));
	assert_values(result, 1 + COUNT * (COUNT + 1) / 2.0);
	lt_graph_free(graph);
}
