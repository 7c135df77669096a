/* SPDX-License-Identifier: MIT */
/* The engine for places that forbid io_uring: a few threads make blocking calls. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#include "disk/engine/engine.h"

#define THREADS 8
#define STACK_BYTES \
	(2 * MiB) /* most is for the program's thread-local data, and is never touched */

struct thread_engine {
	struct engine engine;
	pthread_mutex_t lock;
	pthread_cond_t has_queued, has_ended;
	struct requests queued, ended;
	bool is_stopping;
	int thread_count;
	pthread_t threads[THREADS];
	char *stacks; /* They are ours, because the C library would keep its own after the join. */
};

static void *serve(void *context)
{
	struct thread_engine *pool = context;

	pthread_mutex_lock(&pool->lock);
	while (!pool->is_stopping) {
		struct request *request = requests_pop(&pool->queued);

		if (!request) {
			pthread_cond_wait(&pool->has_queued, &pool->lock);
			continue;
		}
		pthread_mutex_unlock(&pool->lock);
		request_perform(request);
		pthread_mutex_lock(&pool->lock);
		STAILQ_INSERT_TAIL(&pool->ended, request, link);
		pthread_cond_signal(&pool->has_ended);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

static void submit(struct engine *engine, struct request *request)
{
	struct thread_engine *pool = (struct thread_engine *)engine;

	pthread_mutex_lock(&pool->lock);
	STAILQ_INSERT_TAIL(&pool->queued, request, link);
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_signal(&pool->has_queued);
}

static void wait_briefly(struct thread_engine *pool)
{
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_nsec += WAIT_MS * 1000000L;
	deadline.tv_sec += deadline.tv_nsec / 1000000000;
	deadline.tv_nsec %= 1000000000;
	pthread_cond_clockwait(&pool->has_ended, &pool->lock, CLOCK_MONOTONIC, &deadline);
}

static lt_status reap(struct engine *engine, bool waits, struct request **request)
{
	struct thread_engine *pool = (struct thread_engine *)engine;

	pthread_mutex_lock(&pool->lock);
	if (waits && STAILQ_EMPTY(&pool->ended))
		wait_briefly(pool);
	*request = requests_pop(&pool->ended);
	pthread_mutex_unlock(&pool->lock);
	return LT_OK;
}

/* A forked child has none of the threads, and one of them may have held the lock. */
static void free_engine(struct engine *engine)
{
	struct thread_engine *pool = (struct thread_engine *)engine;

	if (!engine_is_inherited(engine)) {
		pthread_mutex_lock(&pool->lock);
		pool->is_stopping = true;
		pthread_cond_broadcast(&pool->has_queued);
		pthread_mutex_unlock(&pool->lock);
		for (int i = 0; i < pool->thread_count; i++)
			pthread_join(pool->threads[i], NULL);
	}
	if (pool->stacks != MAP_FAILED)
		munmap(pool->stacks, THREADS * STACK_BYTES);
	free(pool);
}

static const struct engine_kind kind = { "threads", NULL, submit, reap, free_engine };

/* The threads take no signals, which are the program's. Returns the error that ended the loop. */
static int start_threads(struct thread_engine *pool)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	int error = 0;

	pool->stacks = mmap(NULL, THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (pool->stacks == MAP_FAILED)
		return errno;
	pthread_attr_init(&attributes);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	while (!error && pool->thread_count < THREADS) {
		pthread_attr_setstack(&attributes, pool->stacks + pool->thread_count * STACK_BYTES,
				      STACK_BYTES);
		error = pthread_create(&pool->threads[pool->thread_count], &attributes, serve,
				       pool);
		pool->thread_count += !error;
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return error;
}

struct engine *thread_engine_new(const char *op)
{
	struct thread_engine *pool = disk_allocate(op, 1, sizeof(*pool));
	int error;

	if (!pool)
		return NULL;
	*pool = (struct thread_engine){
		.engine = { &kind, MAX_DEPTH, MAX_REQUEST_BYTES, .fork_depth = disk_fork_depth() },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_queued = PTHREAD_COND_INITIALIZER,
		.has_ended = PTHREAD_COND_INITIALIZER,
		.queued = STAILQ_HEAD_INITIALIZER(pool->queued),
		.ended = STAILQ_HEAD_INITIALIZER(pool->ended),
	};
	error = start_threads(pool);
	if (pool->thread_count)
		return &pool->engine;
	free_engine(&pool->engine);
	disk_fail_errno(error, op, "start a thread to read with");
	return NULL;
}
