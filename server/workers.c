/* SPDX-License-Identifier: MIT */
/*
 * The workers are all alike. Whichever holds the lock serves the sockets, and then takes a batch or
 * a task, and runs it without the lock. There is one more worker than can be busy, and it takes
 * over the sockets meanwhile. So a lone request is read, run and answered by one thread, and wakes
 * no other.
 */
#include <errno.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server.h"

#define MAX_TASKS 8

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint contenders; /* the threads that wait for the lock */
static pthread_t threads[MAX_LANES + MAX_TASKS + 1];
static size_t thread_count, free_task_slots;
static struct requests tasks = TAILQ_HEAD_INITIALIZER(tasks);
static int events, sockets, wakeup;
static bool is_stopping;

void server_enter(void)
{
	contenders++;
	pthread_mutex_lock(&lock);
	contenders--;
}

static void wake_worker(void)
{
	eventfd_write(wakeup, 1);
}

void server_leave(void)
{
	bool has_workers = thread_count;

	pthread_mutex_unlock(&lock);
	if (has_workers)
		wake_worker();
}

/* Activity on the sockets wakes one idle worker, unless another is about to serve them. */
static void watch_sockets(bool is_on)
{
	epoll_ctl(events, EPOLL_CTL_MOD, sockets,
		  &(struct epoll_event){ EPOLLONESHOT | (is_on ? EPOLLIN : 0) });
}

/* Returns whether more is left to do. The rounds are few, so that a long upload delays no batch. */
static bool serve_sockets(void)
{
	enum { ROUNDS = 4 };
	MHD_UNSIGNED_LONG_LONG timeout;

	for (int i = 0; i < ROUNDS; i++) {
		server.has_resumed = false;
		MHD_run(server.daemon);
		if (!server.has_resumed &&
		    (MHD_get_timeout(server.daemon, &timeout) == MHD_NO || timeout))
			return false;
	}
	return true;
}

void perform(struct request *request, bool is_long, request_step *work, request_step *then)
{
	if (!is_long) {
		work(request);
		then(request);
		return;
	}
	request->work = work;
	request->then = then;
	TAILQ_INSERT_TAIL(&tasks, request, link);
}

static struct lane *lane_with_work(void)
{
	for (size_t i = 0; i < server.lane_count && !queue_is_empty(); i++)
		if (!server.lanes[i].is_busy)
			return &server.lanes[i];
	return NULL;
}

static struct request *next_task(void)
{
	return free_task_slots ? TAILQ_FIRST(&tasks) : NULL;
}

/* Leaves the sockets to the other workers, and wakes one of them if work is left over. */
static void step_out(bool has_more)
{
	has_more |= server.has_resumed || lane_with_work() || next_task();
	watch_sockets(true);
	pthread_mutex_unlock(&lock);
	if (has_more)
		wake_worker();
}

static void step_in(void)
{
	watch_sockets(false);
	server_enter();
}

static void work_on_lane(struct lane *lane, bool has_more)
{
	struct requests batch = TAILQ_HEAD_INITIALIZER(batch);

	queue_take(&batch);
	if (TAILQ_EMPTY(&batch))
		return;
	lane->is_busy = true;
	step_out(has_more);
	run_batch(lane, &batch);
	step_in();
	lane->is_busy = false;
	for (struct request *request; (request = TAILQ_FIRST(&batch));) {
		TAILQ_REMOVE(&batch, request, link);
		answer_inference(request);
	}
}

static void work_on_task(struct request *request, bool has_more)
{
	TAILQ_REMOVE(&tasks, request, link);
	free_task_slots--;
	step_out(has_more);
	request->work(request);
	step_in();
	free_task_slots++;
	request->then(request);
}

static void *work(void *unused)
{
	lt_use_device("cpu");
	server_enter();
	while (!is_stopping) {
		bool has_more = serve_sockets();
		struct lane *lane = lane_with_work();

		if (lane) {
			work_on_lane(lane, has_more);
		} else if (next_task()) {
			work_on_task(next_task(), has_more);
		} else if (!has_more || contenders) {
			/* Whoever gets the lock next serves the sockets, or wakes a worker to. */
			step_out(false);
			epoll_wait(events, &(struct epoll_event){ 0 }, 1, -1);
			server_enter();
		}
	}
	server_leave();
	return NULL;
}

bool workers_start(void)
{
	size_t count;

	free_task_slots = MIN(MAX(lt_cpu_threads() / 2, 1), MAX_TASKS);
	count = server.lane_count + free_task_slots + 1;
	sockets = MHD_get_daemon_info(server.daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	events = epoll_create1(EPOLL_CLOEXEC);
	wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (events < 0 || wakeup < 0 ||
	    epoll_ctl(events, EPOLL_CTL_ADD, sockets, &(struct epoll_event){ EPOLLONESHOT }) ||
	    epoll_ctl(events, EPOLL_CTL_ADD, wakeup, &(struct epoll_event){ EPOLLIN | EPOLLET }))
		return false;
	for (; thread_count < count; thread_count++) {
		errno = pthread_create(&threads[thread_count], NULL, work, NULL);
		if (errno)
			return false;
	}
	return true;
}

void workers_stop(void)
{
	server_enter();
	is_stopping = true;
	server_leave();
	for (size_t i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
}
