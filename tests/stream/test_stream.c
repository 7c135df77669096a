/* SPDX-License-Identifier: MIT */
/* Asynchronous streams: order, completion and failure. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "held_stream.h"

static lt_tensor *failing_take(const lt_tensor *x)
{
	return lt_take(x, 0, TENSOR(LT_I64, LT_SHAPE(2), 0, 77));
}

TEST(an_op_returns_before_it_runs_and_a_read_waits_for_it)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2), *y;
	lt_stream *stream = held_stream(NULL);

	y = lt_add(x, x);
	assert_ptr_equal(lt_stream_of(y), stream);
	assert_int_equal(lt_numel(y), 2);
	assert_int_equal(lt_progress_of(y), LT_PENDING);
	assert_fails(lt_synchronize_for(y, 5), LT_ERR_TIMEOUT, "not done");
	assert_fails(lt_stream_synchronize_for(stream, 0), LT_ERR_TIMEOUT, "not done");
	assert_values(x, 1, 2);
	sem_post(&gate);
	assert_values(y, 2, 4);
	assert_ok(lt_synchronize_for(y, 60000));
	assert_int_equal(lt_progress_of(y), LT_READY);
	lt_stream_free(stream);
	assert_ptr_equal(lt_current_stream(), lt_default_stream(tested_device()));
}

TEST(a_tensor_involves_a_stream_that_is_current_or_has_used_it)
{
	lt_tensor *used = TENSOR(LT_F32, LT_SHAPE(2), 1, 2);
	lt_tensor *unused = TENSOR(LT_F32, LT_SHAPE(2), 3, 4);
	lt_stream *stream;

	assert_false(lt_involves_stream(used));
	stream = held_stream(NULL);
	assert_true(lt_involves_stream(unused));
	assert_ok(lt_neg_(used));
	assert_ok(lt_use_device(tested_device()));
	assert_true(lt_involves_stream(used));
	assert_false(lt_involves_stream(unused));
	sem_post(&gate);
	lt_stream_free(stream);
}

TEST(polling_alone_sees_a_default_streams_work_end)
{
	lt_tensor *x = lt_ones(LT_SHAPE(100), LT_F32, NULL);
	lt_event event;

	while (lt_progress_of(x) == LT_PENDING)
		sched_yield();
	assert_int_equal(lt_progress_of(x), LT_READY);
	assert_ok(lt_neg_(x));
	assert_ok(lt_event_record(lt_current_stream(), &event));
	assert_ok(lt_event_wait(event, 60000));
	assert_int_equal(lt_progress_of(x), LT_READY);
}

TEST(a_placement_names_the_stream_that_fills_the_tensor)
{
	lt_stream *stream = held_stream(NULL);
	lt_tensor *x;

	assert_ok(lt_use_device(tested_device()));
	x = lt_ones(LT_SHAPE(2), LT_F32, LT_PLACE(.stream = stream));
	assert_int_equal(lt_progress_of(x), LT_PENDING);
	sem_post(&gate);
	assert_values(lt_neg(x), -1, -1);
	lt_stream_free(stream);
}

/* More streams read the tensor than its storage can list one by one. */
TEST(a_write_waits_for_every_stream_that_still_reads)
{
	lt_tensor *x = TENSOR(LT_I32, LT_SHAPE(1), 5), *copies[20];
	lt_stream *held = held_stream(NULL), *streams[21];
	lt_event opened;

	assert_ok(lt_event_record(held, &opened));
	for (int i = 0; i < 21; i++) {
		streams[i] = lt_stream_new(tested_device(), LT_STREAM(.capacity = 4));
		assert_ok(lt_use_stream(streams[i]));
		if (i == 20)
			break;
		if (i <= 2 || i == 19)
			assert_ok(lt_stream_wait_event(streams[i], opened));
		copies[i] = lt_clone(x);
		if (i > 2 && i < 19)
			assert_ok(lt_synchronize(copies[i]));
	}
	assert_ok(lt_neg_(x));
	assert_fails(lt_synchronize_for(x, 20), LT_ERR_TIMEOUT, "not done");
	assert_false(lt_event_is_done(opened));
	sem_post(&gate);
	assert_values(x, -5);
	for (int i = 0; i < 20; i++)
		assert_values(copies[i], 5);
	for (int i = 0; i < 21; i++)
		lt_stream_free(streams[i]);
	lt_stream_free(held);
	assert_true(lt_event_is_done(opened));
}

TEST(a_failure_marks_its_dependants_and_nothing_else)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2), *weights = lt_clone(x), *bad, *worse,
		  *good;
	lt_stream *other = lt_stream_new(tested_device(), NULL), *stream = held_stream(NULL);
	char text[256];

	bad = failing_take(x);
	assert_made(bad);
	good = lt_neg(x);
	assert_ok(lt_use_stream(other));
	worse = lt_exp(bad);
	assert_ok(lt_sub_(weights, worse));
	sem_post(&gate);

	assert_fails(lt_synchronize(worse), LT_ERR_INDEX, "take: index 77");
	assert_int_equal(lt_progress_of(worse), LT_FAILED);
	assert_refused(lt_data(bad), LT_ERR_INDEX, "77");
	assert_memory_equal(lt_to_string(bad, text, sizeof(text)), "failed (", 8);
	assert_non_null(strstr(text, "take: index 77"));
	lt_error_clear();
	assert_values(good, -1, -2);
	assert_fails(lt_stream_synchronize(stream), LT_ERR_INDEX, "77");
	assert_ok(lt_stream_synchronize(stream));
	lt_stream_free(stream);
	lt_stream_free(other);

	assert_refused(lt_neg(weights), LT_ERR_INDEX, "77");
	assert_ok(lt_clear_failure(weights));
	assert_values(weights, 1, 2);
	assert_ok(lt_copy_(lt_slice(bad, 0, 0, 1, 1), lt_int(3)));
	assert_int_equal(lt_progress_of(bad), LT_FAILED);
	assert_ok(lt_copy_(bad, lt_int(3)));
	assert_values(bad, 3, 3);
}

/* Row 0, column 2 would be an element, if the two indices were merged unchecked. */
TEST(a_bad_index_among_several_stops_the_op)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 2, 3, 4);
	const lt_entry entries[] = { LT_BY(TENSOR(LT_I64, LT_SHAPE(1), 0)),
				     LT_BY(TENSOR(LT_I32, LT_SHAPE(1), 2)) };
	lt_stream *stream = lt_stream_new(tested_device(), NULL);

	assert_ok(lt_use_stream(stream));
	assert_fails(lt_synchronize(lt_index(x, entries, 2)), LT_ERR_INDEX, "index 2");
	assert_ok(lt_index_put_(x, entries, 2, lt_int(9), false));
	assert_fails(lt_synchronize(x), LT_ERR_INDEX, "index 2");
	assert_ok(lt_clear_failure(x));
	assert_values(x, 1, 2, 3, 4);
	lt_stream_free(stream);
}

static void step_towards(lt_optimizer *optimizer, const lt_tensor *weights, int label)
{
	assert_ok(lt_backward(lt_cross_entropy(weights, TENSOR(LT_I64, LT_SHAPE(1), label), NULL)));
	assert_ok(lt_optimizer_step(optimizer) || lt_optimizer_zero_grad(optimizer));
}

TEST(training_goes_on_once_a_failed_steps_weights_are_cleared)
{
	lt_tensor *weights = lt_zeros(LT_SHAPE(1, 2), LT_F32, NULL);
	lt_stream *stream = lt_stream_new(tested_device(), NULL);
	lt_optimizer *optimizer;

	assert_ok(lt_use_stream(stream) || lt_set_requires_grad(weights, true));
	optimizer = lt_sgd(&weights, 1, 1, LT_OPTIONS(lt_sgd_options, .momentum = 0.5));
	step_towards(optimizer, weights, 77);
	assert_fails(lt_synchronize(weights), LT_ERR_INDEX, "77");
	assert_ok(lt_clear_failure(weights));
	step_towards(optimizer, weights, 1);
	assert_values(weights, -0.5, 0.5);
	lt_optimizer_free(optimizer);
	lt_stream_free(stream);
}

/* The backward pass chooses its way by this, and its bits must not depend on timing. */
TEST(queued_work_leaves_a_tensor_unique)
{
	lt_stream *stream = held_stream(NULL);

	assert_true(lt_is_unique(lt_ones(LT_SHAPE(2), LT_F32, NULL)));
	sem_post(&gate);
	lt_stream_free(stream);
}

struct report {
	atomic_int calls;
	lt_status status, own_wait;
	bool names_index;
	lt_stream *stream;
	sem_t called;
};

static void take_note(lt_status status, const char *message, void *context)
{
	struct report *report = context;

	report->status = status;
	report->names_index = strstr(message, "77");
	if (report->stream)
		report->own_wait = lt_stream_synchronize(report->stream);
	report->calls++;
	sem_post(&report->called);
}

TEST(a_callback_comes_exactly_once_on_success_and_on_failure)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2);
	lt_stream *stream = held_stream(NULL);
	struct report reports[4] = { [2] = { .stream = stream } };

	for (int i = 0; i < 4; i++)
		sem_init(&reports[i].called, 0, 0);
	assert_ok(lt_on_complete(lt_neg(x), take_note, &reports[0]));
	assert_ok(lt_on_complete(lt_neg(failing_take(x)), take_note, &reports[1]));
	assert_ok(lt_stream_on_complete(stream, take_note, &reports[2]));
	assert_ok(lt_on_complete(lt_int(1), take_note, &reports[3]));
	assert_true(!reports[0].calls && reports[3].calls);
	sem_post(&gate);
	for (int i = 0; i < 4; i++)
		sem_wait(&reports[i].called);
	lt_stream_free(stream);
	for (int i = 0; i < 4; i++) {
		assert_int_equal(reports[i].calls, 1);
		assert_int_equal(reports[i].status, i == 1 ? LT_ERR_INDEX : LT_OK);
		assert_int_equal(reports[i].names_index, i == 1);
	}
	assert_int_equal(reports[2].own_wait, LT_ERR_STATE);
}

static void negate_and_release(lt_status status, const char *message, void *x)
{
	lt_neg_(x);
	lt_release(x);
}

TEST(a_callback_may_write_to_its_tensor_and_release_it)
{
	lt_stream *stream = held_stream(NULL);
	lt_tensor *x = lt_ones(LT_SHAPE(2), LT_F32, NULL);

	assert_ok(lt_on_complete(x, negate_and_release, lt_retain(x)));
	sem_post(&gate);
	lt_stream_free(stream);
	/* This waits for all the work that reads `x`. */
	assert_ok(lt_clear_failure(x));
	assert_values(x, -1, -1);
}

struct chain {
	lt_stream *stream;
	int calls;
};

static void call_again(lt_status status, const char *message, void *context)
{
	struct chain *chain = context;

	usleep(1000);
	if (++chain->calls < 10)
		lt_stream_on_complete(chain->stream, call_again, chain);
}

TEST(freeing_a_stream_finishes_the_work_that_its_callbacks_add)
{
	struct chain chain = { lt_stream_new(tested_device(), NULL) };

	assert_ok(lt_stream_on_complete(chain.stream, call_again, &chain));
	lt_stream_free(chain.stream);
	assert_int_equal(chain.calls, 10);
}

TEST(a_freed_streams_tensors_do_not_pass_to_the_next_stream)
{
	lt_stream *stream = lt_stream_new(tested_device(), NULL);
	lt_tensor *x = lt_ones(LT_SHAPE(2), LT_F32, LT_PLACE(.stream = stream));

	lt_stream_free(stream);
	stream = lt_stream_new("reference", NULL);
	assert_ptr_equal(lt_stream_of(x), lt_default_stream(tested_device()));
	lt_stream_free(stream);
}

static void open_gate_soon(lt_status status, const char *message, void *context)
{
	usleep(10000);
	sem_post(&gate);
}

TEST(lending_a_tensor_for_writing_waits_for_those_that_read_it)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2);
	lt_stream *other, *stream;
	lt_tensor *copy;

	skip_without_dlpack();
	other = lt_stream_new(tested_device(), NULL);
	stream = held_stream(NULL);
	copy = lt_clone(x);
	assert_ok(lt_stream_on_complete(other, open_gate_soon, NULL));
	assert_ok(lt_use_device(tested_device()));
	assert_ok(lt_neg_(lt_from_dlpack(lt_to_dlpack(x))));
	assert_values(copy, 1, 2);
	lt_stream_free(stream);
	lt_stream_free(other);
}

TEST(deleter_runs_once_after_pending_work)
{
	float values[] = { 1, 2 };
	atomic_int calls = 0;
	lt_stream *stream = held_stream(NULL);
	lt_tensor *x = lt_wrap(values, sizeof(values), LT_SHAPE(2), LT_F32,
			       LT_WRAP(.deleter = count_deletion, .context = &calls));
	lt_tensor *copy = lt_empty(LT_SHAPE(2), LT_F32, NULL);

	assert_ok(lt_copy_(copy, x));
	lt_release(x);
	assert_int_equal(calls, 0);
	sem_post(&gate);
	assert_values(copy, 1, 2);
	assert_int_equal(calls, 1);
	lt_stream_free(stream);
}

TEST(a_pinned_tensor_is_released_while_a_queued_copy_still_reads_it)
{
	const lt_placement *pinned = LT_PLACE(.pinned_for = tested_device());
	lt_tensor *source = lt_full(lt_int(7), LT_SHAPE(3), LT_U8, pinned), *copy, *back;
	lt_stream *stream = held_stream(NULL);

	copy = lt_to(source, LT_I32, NULL);
	lt_release(source);
	back = lt_to(copy, LT_I16, pinned);
	assert_int_equal(lt_progress_of(back), LT_PENDING);
	sem_post(&gate);
	assert_values(back, 7, 7, 7);
	lt_stream_free(stream);
}

TEST(the_descriptor_is_signalled_when_work_ends)
{
	lt_stream *stream = held_stream(NULL);
	struct pollfd watch = { lt_stream_completion_fd(stream), POLLIN };
	lt_tensor *x = lt_ones(LT_SHAPE(2), LT_F32, NULL);
	eventfd_t count;

	eventfd_read(watch.fd, &count);
	assert_int_equal(poll(&watch, 1, 5), 0);
	sem_post(&gate);
	assert_int_equal(poll(&watch, 1, 60000), 1);
	assert_int_equal(lt_progress_of(x), LT_READY);
	lt_stream_free(stream);
	assert_int_equal(lt_stream_completion_fd(lt_current_stream()), -1);
}

struct feeder {
	lt_stream *stream;
	lt_tensor *total;
	atomic_int fed;
};

static void *feed(void *argument)
{
	struct feeder *feeder = argument;
	lt_scope scope = lt_scope_open();
	lt_tensor *one = lt_int(1);

	lt_use_stream(feeder->stream);
	while (feeder->fed < 300 && !lt_add_(feeder->total, one))
		feeder->fed++;
	lt_scope_close(scope);
	return NULL;
}

TEST(a_full_queue_holds_its_callers_back_and_loses_nothing)
{
	struct feeder feeders[3] = { 0 };
	pthread_t threads[3];
	lt_stream *stream;

	for (int i = 0; i < 3; i++)
		feeders[i].total = lt_zeros(LT_SHAPE_0D, LT_I32, NULL);
	stream = held_stream(LT_STREAM(.capacity = 8));
	for (int i = 0; i < 3; i++) {
		feeders[i].stream = stream;
		assert_int_equal(pthread_create(&threads[i], NULL, feed, &feeders[i]), 0);
	}
	while (feeders[0].fed + feeders[1].fed + feeders[2].fed < 7)
		sched_yield();
	usleep(10000);
	assert_int_equal(feeders[0].fed + feeders[1].fed + feeders[2].fed, 7);
	sem_post(&gate);
	for (int i = 0; i < 3; i++) {
		pthread_join(threads[i], NULL);
		assert_values(feeders[i].total, 300);
	}
	lt_stream_free(stream);
}

static void note_affinity(lt_status status, const char *message, void *cores)
{
	sched_getaffinity(0, sizeof(cpu_set_t), cores);
}

TEST(a_stream_keeps_to_its_cores)
{
	lt_stream *stream = lt_stream_new(
		"cpu", LT_STREAM(.cores = (int[]){ sched_getcpu() }, .core_count = 1));
	cpu_set_t cores;

	assert_ok(lt_use_stream(stream));
	assert_values(lt_sum(lt_ones(LT_SHAPE(1 << 20), LT_F32, NULL), LT_ALL_AXES, false),
		      1 << 20);
	assert_ok(lt_stream_on_complete(stream, note_affinity, &cores));
	lt_stream_free(stream);
	assert_int_equal(CPU_COUNT(&cores), 1);
	assert_refused(lt_stream_new("cpu", LT_STREAM(.cores = (int[]){ 1023 }, .core_count = 1)),
		       LT_ERR_ARGUMENT, "core 1023");
	assert_refused(lt_stream_new("cpu", LT_STREAM(.capacity = 1 << 20)), LT_ERR_LIMIT,
		       "capacity");
}

TEST(a_forked_child_gets_errors_for_work_that_stayed_behind)
{
	lt_stream *stream = held_stream(NULL);
	lt_tensor *pending = lt_ones(LT_SHAPE(2), LT_F32, NULL);
	pid_t child = fork();
	int status;

	if (!child) {
		bool is_refused = !lt_data(pending) && strstr(lt_error_message(), "parent");

		lt_stream_free(stream);
		lt_use_stream(lt_stream_new("cpu", NULL));
		is_refused &= lt_copy_(lt_empty(LT_SHAPE(2), LT_F32, NULL), pending) != LT_OK;
		lt_use_device("cpu");
		_exit(!is_refused ||
		      !lt_data(lt_ones(LT_SHAPE(2), LT_F32, LT_PLACE(.device = "cpu"))));
	}
	sem_post(&gate);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_values(pending, 1, 1);
	lt_stream_free(stream);
}
