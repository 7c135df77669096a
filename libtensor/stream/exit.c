/* SPDX-License-Identifier: MIT */
/*
 * A GPU's driver and compiler free their state in exit handlers, and crash if another thread is
 * still using it. So exit() first waits for the work that the streams have been given. A host
 * function may never return, so the exit passes streams that make no progress. Those go on with
 * their work on the host, for which a later exit handler may wait, but can use no GPU again.
 */
#include "stream/exit.h"

#include <stdlib.h>
#include <unistd.h>

#include "stream/queue_parts.h"

#define PATIENCE_NS 500000000
#define POLL_MICROSECONDS 500
#define MAX_ROUNDS 3

/* glibc runs these functions when the thread ends, or calls exit(), before any exit handler. */
int __cxa_thread_atexit_impl(void (*function)(void *argument), void *argument, void *library);
extern void *__dso_handle;

static const struct device *gpus[2 * MAX_GPUS];
static atomic_size_t gpu_count;

/* These queues were still being given work after the last round, so later handlers skip them. */
static atomic_bool is_endless[MAX_QUEUES];

void exit_note_progress(void)
{
	if (own_queue)
		own_queue->gpu_jobs++;
}

bool exit_has_passed_thread(void)
{
	return own_queue && own_queue->is_passed_by_exit;
}

/* `ends` holds the number of works that each queue had been given when the round began. */
static bool is_unfinished(unsigned number, const uint64_t *ends)
{
	const struct queue *queue = queues[number];

	return queue && queue != own_queue && queue->state == OPEN && !queue->is_passed_by_exit &&
	       !is_endless[number] && queue->done < ends[number];
}

/* Returns a number that changes whenever an unfinished queue gets on, or 0 if there is none. */
static uint64_t progress(const uint64_t *ends)
{
	uint64_t sum = 0;

	for (unsigned number = 1; number < MAX_QUEUES && queues[number]; number++)
		if (is_unfinished(number, ends))
			sum += 1 + queues[number]->done + queues[number]->gpu_jobs;
	return sum;
}

static bool changes_soon(const uint64_t *ends, uint64_t seen)
{
	int64_t deadline = clock_ns() + PATIENCE_NS;

	while (progress(ends) == seen && clock_ns() < deadline)
		usleep(POLL_MICROSECONDS);
	return progress(ends) != seen;
}

/* A compilation or a kernel may take any time, and is no sign that a stream is stuck. */
static void wait_for_gpus(void)
{
	for (size_t i = 0; i < gpu_count; i++)
		gpus[i]->backend->memory->settle(gpus[i], true);
}

static void note_ends(uint64_t *ends)
{
	for (unsigned number = 1; number < MAX_QUEUES && queues[number]; number++)
		ends[number] = queues[number]->claimed;
}

static void wait_for_ends(const uint64_t *ends)
{
	for (uint64_t seen; (seen = progress(ends));) {
		if (changes_soon(ends, seen))
			continue;
		wait_for_gpus();
		if (changes_soon(ends, seen))
			continue;
		for (unsigned number = 1; number < MAX_QUEUES; number++)
			if (is_unfinished(number, ends))
				queues[number]->is_passed_by_exit = true;
		/* One of them may have just begun a call. */
		wait_for_gpus();
	}
}

/* Callbacks and other threads may add work meanwhile, so the wait is repeated a few times. */
static void finish_streams(void)
{
	uint64_t ends[MAX_QUEUES] = { 0 };

	note_ends(ends);
	for (int round = 0; round < MAX_ROUNDS; round++) {
		wait_for_ends(ends);
		note_ends(ends);
	}
	for (unsigned number = 1; number < MAX_QUEUES; number++)
		if (is_unfinished(number, ends))
			is_endless[number] = true;
}

/* The newest handler runs first. If there is no memory for it, an earlier one still runs. */
void exit_renew_handler(void)
{
	if (gpu_count)
		atexit(finish_streams);
}

void exit_watch_gpu(const struct device *device)
{
	gpus[gpu_count] = device;
	gpu_count++;
	exit_renew_handler();
}

static void renew_at_thread_end(void *unused)
{
	exit_renew_handler();
}

/* A compiler registers handlers in mid-compilation, so only the start of exit() is late enough. */
__attribute__((constructor)) static void watch_main_thread(void)
{
	__cxa_thread_atexit_impl(renew_at_thread_end, NULL, (void *)&__dso_handle);
}
