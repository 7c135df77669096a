/* SPDX-License-Identifier: MIT */
/*
 * Holding a team's job open, and seeing who works on it. Loading a file is a job whose tasks call
 * pread(), so this file stands in for that function.
 */
#ifndef LT_TESTS_OPEN_JOBS_H
#define LT_TESTS_OPEN_JOBS_H

#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lists.h"
#include "system.h"

#define JOB_SLOTS 16

/* The file is read in two tasks, after a shorter read of its header. */
#define FILE_NAME "counting.npy"
#define FILE_SHAPE LT_SHAPE(5 << 18)
#define MIN_TASK_BYTES MiB

/* Only a test that fails waits this long. */
#define DEADLINE_SECONDS 120

/* A thread that loads the file, and stops in its first task until it is resumed. */
struct loader {
	sem_t stopped, resumed, helped, finished;
	lt_tensor *result;
};

static _Thread_local struct loader *own_loader;
static struct loader *_Atomic latest_loader;

/* Waits until the semaphore has been posted, and leaves it posted. */
static void await(sem_t *event)
{
	struct timespec deadline = { time(NULL) + DEADLINE_SECONDS };

	assert_int_equal(sem_timedwait(event, &deadline), 0);
	sem_post(event);
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
	if (nbytes >= MIN_TASK_BYTES && own_loader) {
		sem_post(&own_loader->stopped);
		await(&own_loader->resumed);
	} else if (nbytes >= MIN_TASK_BYTES) {
		/* A worker that ran ahead could leave the loader no task to stop in. */
		await(&latest_loader->stopped);
		sem_post(&latest_loader->helped);
	}
	return syscall(SYS_pread64, fd, buf, nbytes, offset);
}

static void *load(void *loader)
{
	own_loader = loader;
	own_loader->result = lt_load_npy(FILE_NAME, ON_HOST);
	sem_post(&own_loader->finished);
	return NULL;
}

/* The thread is detached, because ThreadSanitizer stops a child that reuses a joinable one's id. */
static void open_job(struct loader *loader)
{
	pthread_t thread;

	sem_init(&loader->finished, 0, 0);
	sem_init(&loader->stopped, 0, 0);
	sem_init(&loader->resumed, 0, 0);
	sem_init(&loader->helped, 0, 0);
	latest_loader = loader;
	assert_int_equal(pthread_create(&thread, NULL, load, loader), 0);
	pthread_detach(thread);
	await(&loader->stopped);
}

static void finish_job(struct loader *loader, const lt_tensor *expected)
{
	sem_post(&loader->resumed);
	await(&loader->finished);
	assert_made(loader->result);
	assert_memory_equal(lt_data(loader->result), lt_data(expected),
			    lt_numel(expected) * sizeof(int32_t));
	lt_release(loader->result);
}

/* Makes the file, for a team with one thread beside the caller. Returns what the file holds. */
static lt_tensor *make_file_for_two_threads(void)
{
	lt_tensor *x;

	setenv("LT_NUM_THREADS", "2", 1);
	assert_ok(lt_use_device("cpu"));
	x = counting(FILE_SHAPE);
	assert_ok(lt_save_npy(FILE_NAME, x));
	return x;
}

static void fill_every_slot(struct loader *loaders)
{
	for (int i = 0; i < JOB_SLOTS; i++) {
		open_job(&loaders[i]);
		await(&loaders[i].helped);
	}
}

#endif
