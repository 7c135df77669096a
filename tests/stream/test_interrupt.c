/* SPDX-License-Identifier: MIT */
/* Waits that a thread's interrupt check ends. */
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "held_stream.h"

static int checks;

static bool interrupt(void)
{
	return true;
}

static bool open_gate_at_second_check(void)
{
	if (++checks == 2)
		sem_post(&gate);
	return false;
}

#define assert_interrupted(call) assert_fails(call, LT_ERR_INTERRUPTED, "interrupted")

TEST(each_kind_of_wait_ends_and_the_work_goes_on)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1), 1);
	lt_stream *stream = held_stream(LT_STREAM(.capacity = 3));
	lt_event event;
	float value;

	assert_ok(lt_add_(x, lt_float(1)));
	assert_ok(lt_event_record(stream, &event));
	assert_null(lt_set_interrupt_check(interrupt));
	assert_interrupted(lt_synchronize(x));
	assert_interrupted(lt_item(x, LT_F32, &value));
	assert_interrupted(lt_stream_synchronize_for(stream, 60000));
	assert_interrupted(lt_event_wait(event, -1));
	assert_interrupted(lt_add_(x, lt_float(10))); /* the queue is full */
	lt_stream_free(stream);
	assert_interrupted(lt_error_status());
	assert_interrupted(lt_add_(x, lt_float(100))); /* on the default stream */
	assert_true(lt_set_interrupt_check(NULL) == interrupt);
	sem_post(&gate);
	lt_stream_free(stream);
	assert_values(x, 2);
}

TEST(a_check_that_returns_false_leaves_the_wait_to_go_on)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1), 1);
	lt_stream *stream = held_stream(NULL);

	assert_ok(lt_add_(x, lt_float(1)));
	checks = 0;
	lt_set_interrupt_check(open_gate_at_second_check);
	assert_values(x, 2);
	lt_set_interrupt_check(NULL);
	assert_true(checks >= 2);
	lt_stream_free(stream);
}

static void *open_gate_later(void *unused)
{
	/* This is longer than a wait goes without a check. */
	usleep(200000);
	sem_post(&gate);
	return NULL;
}

static lt_status call_behind_gate(lt_status (*call)(void *), void *argument)
{
	lt_stream *stream = held_stream(LT_STREAM(.capacity = 1));
	pthread_t opener;
	lt_status status;

	assert_int_equal(pthread_create(&opener, NULL, open_gate_later, NULL), 0);
	lt_set_interrupt_check(interrupt);
	status = call(argument);
	assert_true(lt_set_interrupt_check(NULL) == interrupt);
	pthread_join(opener, NULL);
	lt_stream_free(stream);
	return status;
}

static lt_status backward(void *loss)
{
	return lt_backward(loss);
}

static lt_status step(void *optimizer)
{
	return lt_optimizer_step(optimizer);
}

TEST(a_backward_pass_and_a_step_are_taken_whole)
{
	lt_tensor *weight = as_leaf(TENSOR(LT_F32, LT_SHAPE(1), 3));
	lt_optimizer *sgd;

	sgd = lt_sgd(&weight, 1, 0.25, NULL);
	assert_ok(call_behind_gate(backward, lt_square(lt_square(weight))));
	assert_ok(call_behind_gate(step, sgd));
	assert_values(weight, -24);
	lt_optimizer_free(sgd);
}
