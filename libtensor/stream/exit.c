/* SPDX-License-Identifier: MIT */
/*
 * A GPU's driver and compiler free their state in exit handlers, and crash if another thread is
 * still using it. So exit() first waits for the work that the streams have been given. A host
 * function may never return, so exit() abandons streams that make no progress. An abandoned stream
 * goes on with its work on the host, for which a later exit handler may wait, but it can never use
 * a GPU again.
 */
#include "stream/exit.h"
#include "stream/queue.h"

#include <unistd.h>

#define PATIENCE_NS 500000000
#define POLL_MICROSECONDS 500
#define MAX_ROUNDS 3

static const struct device *gpus[2 * MAX_GPUS];
static atomic_size_t gpu_count;

/* These queues were still being given work after the last round, so later handlers skip them. */
static atomic_bool is_endless[MAX_QUEUES];

/* `ends` holds the number of work items that each queue had been given when the round began. */
static bool is_unfinished(unsigned number, const uint64_t *ends)
{
	const struct queue *queue = queues[number];

	return queue && queue != own_queue && queue->state == OPEN &&
	       !queue->exit_status.is_abandoned && !is_endless[number] &&
	       queue->done < ends[number];
}

/*
 * Returns a number that changes whenever an unfinished queue makes progress, or 0 if no queue is
 * unfinished.
 */
static uint64_t progress(const uint64_t *ends)
{
	uint64_t sum = 0;

	for (unsigned number = 1; number < MAX_QUEUES && queues[number]; number++)
		if (is_unfinished(number, ends))
			sum += 1 + queues[number]->done + queues[number]->exit_status.gpu_jobs;
	return sum;
}

static bool changes_soon(const uint64_t *ends, uint64_t seen)
{
	int64_t deadline = clock_ns() + PATIENCE_NS;

	while (progress(ends) == seen && clock_ns() < deadline)
		usleep(POLL_MICROSECONDS);
	return progress(ends) != seen;
}

/*
 * Waits for calls that are in progress on the GPUs. A compilation or a kernel may take any time, so
 * it is no sign that a stream is stuck.
 */
static void wait_for_gpus(void)
{
	for (size_t i = 0; i < gpu_count; i++)
		gpus[i]->backend->memory->try_synchronize(gpus[i], ALL_WORK);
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
				queues[number]->exit_status.is_abandoned = true;
		/* A stream may have begun a GPU call just before it was abandoned. */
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

void exit_watch_gpu(const struct device *device)
{
	gpus[gpu_count] = device;
	gpu_count++;
	exit_set_handler(EXIT_FINISH_STREAMS, finish_streams);
}
