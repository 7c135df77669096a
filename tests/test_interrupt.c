/* SPDX-License-Identifier: MIT */
/* Waits that a thread's interrupt check ends. */
#include <semaphore.h>

#include "support.h"

static sem_t gate;
static int checks;

static void wait_at_gate(lt_status status, const char *message, void *context)
{
	sem_wait(&gate);
}

/* It becomes the current stream, and runs nothing until the gate is opened. */
static lt_stream *held_stream(size_t capacity)
{
	lt_stream *stream = lt_stream_new(tested_device(), LT_STREAM(.capacity = capacity));

	sem_init(&gate, 0, 0);
	checks = 0;
	assert_ok(lt_use_stream(stream));
	assert_ok(lt_stream_on_complete(stream, wait_at_gate, NULL));
	return stream;
}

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
	lt_stream *stream = held_stream(3);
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
	lt_stream *stream = held_stream(0);

	assert_ok(lt_add_(x, lt_float(1)));
	lt_set_interrupt_check(open_gate_at_second_check);
	assert_values(x, 2);
	lt_set_interrupt_check(NULL);
	assert_true(checks >= 2);
	lt_stream_free(stream);
}

RUN_TESTS(CASE(each_kind_of_wait_ends_and_the_work_goes_on),
	  CASE(a_check_that_returns_false_leaves_the_wait_to_go_on))
