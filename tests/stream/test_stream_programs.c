/* SPDX-License-Identifier: MIT */
/* Random programs give the same bits on many streams and threads as on one. */
#include <pthread.h>

#include "random_program.h"

TEST(random_programs_over_several_streams_give_the_serial_bits)
{
	lt_stream *streams[5] = { lt_current_stream() };

	for (size_t i = 1; i < ARRAY_SIZE(streams); i++)
		streams[i] = lt_stream_new(tested_device(), LT_STREAM(.capacity = i * i));
	FOR_ROUNDS(round, 15) {
		lt_generator *generators[] = { lt_generator_new(round), lt_generator_new(round) };
		lt_tensor *serial[SLOTS], *spread[SLOTS];
		struct statement program[60];

		for (int i = 0; i < SLOTS; i++)
			spread[i] =
				lt_clone(serial[i] = random_tensor(LT_SHAPE(SIDE, SIDE), LT_F32));
		for (size_t i = 0; i < ARRAY_SIZE(program); i++)
			assert_ok(execute(program[i] = random_statement(), serial, generators[0]));
		for (size_t i = 0; i < ARRAY_SIZE(program); i++) {
			assert_ok(lt_use_stream(streams[random_int(0, 4)]));
			assert_ok(execute(program[i], spread, generators[1]));
		}
		assert_ok(lt_use_stream(streams[0]));
		for (int i = 0; i < SLOTS; i++)
			assert_same_bits(spread[i], serial[i]);
		lt_generator_free(generators[0]);
		lt_generator_free(generators[1]);
	}
	for (size_t i = 1; i < ARRAY_SIZE(streams); i++)
		lt_stream_free(streams[i]);
}

#define STRETCHES 8
#define STRETCH 5
#define SHARED_STREAMS 3

/* A program in stretches, of which the odd ones are captured when it has streams to run on. */
struct runner {
	struct statement program[STRETCHES][STRETCH];
	lt_stream *streams[STRETCHES][STRETCH];
	lt_tensor *weight; /* All the runners read it. */
	/* This graph multiplies its input by the weight. It is NULL for the serial run. */
	lt_graph *product;
	lt_tensor *slots[SLOTS];
	lt_status status;
};

static lt_status run_stretch(struct runner *runner, int number, lt_generator *generator)
{
	bool captures = runner->product && number % 2;
	lt_tensor **slots = runner->slots;
	lt_status status = captures ? lt_capture_begin() : LT_OK;
	lt_graph *graph;

	for (int i = 0; !status && i < STRETCH; i++) {
		if (runner->product)
			lt_use_stream(runner->streams[number][i]);
		status = execute(runner->program[number][i], slots, generator);
	}
	if (captures) {
		graph = lt_capture_end(slots, SLOTS);
		status = status ?: lt_graph_run(graph, NULL, 0, slots, SLOTS);
		lt_graph_free(graph);
		return status ?: lt_graph_run(runner->product, slots, 1, slots, 1);
	}
	/* A graph's outputs share no memory. */
	for (int i = 0; number % 2 && i < SLOTS; i++)
		slots[i] = lt_clone(slots[i]);
	slots[0] = lt_tanh(lt_matmul(slots[0], runner->weight));
	return status;
}

static void *run_program(void *argument)
{
	struct runner *runner = argument;
	lt_generator *generator = lt_generator_new(1);
	lt_scope scope = lt_scope_open();

	for (int i = 0; i < SLOTS; i++)
		runner->slots[i] = lt_sin(lt_mul(runner->weight, lt_int(i + 1)));
	for (int i = 0; !runner->status && i < STRETCHES; i++)
		runner->status = run_stretch(runner, i, generator);
	for (int i = 0; i < SLOTS; i++)
		runner->slots[i] = lt_keep(lt_clone(runner->slots[i]));
	lt_scope_close(scope);
	lt_generator_free(generator);
	return NULL;
}

static void check_threads_on(lt_stream *const *streams, lt_tensor *weight, lt_graph *product)
{
	struct runner serial[3], spread[3];
	pthread_t threads[3];

	for (int i = 0; i < 3; i++) {
		serial[i] = (struct runner){ .weight = weight };
		for (int n = 0; n < STRETCHES * STRETCH; n++) {
			serial[i].program[n / STRETCH][n % STRETCH] = random_statement();
			serial[i].streams[n / STRETCH][n % STRETCH] =
				streams[random_int(0, SHARED_STREAMS)];
		}
		spread[i] = serial[i];
		spread[i].product = product;
		run_program(&serial[i]);
	}
	for (int i = 0; i < 3; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, run_program, &spread[i]), 0);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	/* This write must wait for all the streams that still read the weight. */
	assert_ok(lt_neg_(weight));
	for (int i = 0; i < 3; i++) {
		assert_int_equal(serial[i].status | spread[i].status, LT_OK);
		for (int n = 0; n < SLOTS; n++) {
			assert_same_bits(spread[i].slots[n], serial[i].slots[n]);
			lt_release(spread[i].slots[n]);
			lt_release(serial[i].slots[n]);
		}
	}
}

TEST(threads_that_share_streams_and_graphs_give_the_serial_bits)
{
	lt_tensor *weight = random_tensor(LT_SHAPE(SIDE, SIDE), LT_F32), *y;
	lt_stream *streams[1 + SHARED_STREAMS] = { lt_current_stream() };
	lt_graph *product;

	for (int i = 1; i <= SHARED_STREAMS; i++)
		streams[i] = lt_stream_new(tested_device(), LT_STREAM(.capacity = i * i * i));
	assert_ok(lt_capture_begin());
	y = lt_tanh(lt_matmul(lt_capture_input(LT_SHAPE(SIDE, SIDE), LT_F32, NULL), weight));
	product = lt_capture_end(&y, 1);
	assert_made(product);
	for (int round = 0; round < 3; round++)
		check_threads_on(streams, weight, product);
	lt_graph_free(product);
	for (int i = 1; i <= SHARED_STREAMS; i++)
		lt_stream_free(streams[i]);
}
