/* SPDX-License-Identifier: MIT */
/* A stream whose work stays queued until the test lets it run. */
#ifndef LT_TESTS_HELD_STREAM_H
#define LT_TESTS_HELD_STREAM_H

#include <semaphore.h>

#include "support.h"

static sem_t gate;

static inline void wait_at_gate(lt_status status, const char *message, void *context)
{
	sem_wait(&gate);
}

/* The new stream becomes the current one, and runs nothing until `gate` is posted. */
static inline lt_stream *held_stream(const lt_stream_options *options)
{
	lt_stream *stream = lt_stream_new(tested_device(), options);

	sem_init(&gate, 0, 0);
	assert_ok(lt_use_stream(stream));
	assert_ok(lt_stream_on_complete(stream, wait_at_gate, NULL));
	return stream;
}

#endif
