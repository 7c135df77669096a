/* SPDX-License-Identifier: MIT */
/* The event loop: one epoll set for the clients, the streams and the signal to stop. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <unistd.h>

#include "../common.h"
#include "server.h"

#define MAX_EVENTS 256
#define TICK_MICROSECONDS 1000

static void on_tick(int number)
{
}

/*
 * A local client can pass a descriptor that is slow to close, such as a lingering socket, and the
 * kernel may close it within any recv() or close() of ours. A signal ends that wait, so a timer
 * ticks while the loop is awake. The timer's signals go to the main thread, which runs the loop.
 */
static void set_ticking(const struct server *server, bool is_on)
{
	const struct timeval tick = { .tv_usec = is_on ? TICK_MICROSECONDS : 0 };

	if (server->socket_path)
		setitimer(ITIMER_REAL, &(struct itimerval){ tick, tick }, NULL);
}

static void watch(const struct server *server, int fd, uint32_t flags, uint64_t source)
{
	struct epoll_event event = { EPOLLIN | flags, { .u64 = source } };

	if (epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd, &event))
		err(EXIT_FAILURE, "epoll_ctl");
}

static void begin_stopping(struct server *server)
{
	server->is_stopping = true;
	if (server->socket_path)
		unlink(server->socket_path);
	for (int i = 0; i < server->listener_count; i++)
		close(server->listeners[i]);
	for (int i = 0; i < server->max_connections; i++) {
		struct connection *connection = &server->connections[i];

		if (connection->phase == READING_FRAME || connection->phase == READING_BODY)
			connection_close(server, connection);
	}
}

static void handle_event(struct server *server, uint64_t source)
{
	size_t index = source >> 2;
	eventfd_t count;

	if (source == SOURCE(FROM_CONNECTION, index))
		connection_advance(server, &server->connections[index]);
	else if (source == SOURCE(FROM_INSTANCE, index))
		eventfd_read(lt_stream_completion_fd(server->instances[index].stream), &count);
	else if (source == SOURCE(FROM_SIGNAL, index))
		begin_stopping(server);
	else if (!server->is_stopping)
		connection_accept(server, server->listeners[index]);
}

/*
 * Gives the streams their next batches, and then answers the finished requests. Returns whether any
 * stream has work.
 */
static bool run_batches(struct server *server)
{
	struct requests done = TAILQ_HEAD_INITIALIZER(done);
	bool has_started, is_busy = false;

	do {
		has_started = false;
		for (int i = 0; i < server->instance_count; i++)
			instance_collect(&server->instances[i], &done);
		/* Idle instances get work first. */
		for (uint64_t running = 0; running < INSTANCE_BATCHES; running++)
			for (struct instance *instance = server->instances;
			     instance < server->instances + server->instance_count; instance++)
				if (instance->started - instance->finished == running)
					has_started |= instance_start(instance, &server->waiting);
	} while (has_started);

	for (struct request *request = TAILQ_FIRST(&done), *next; request; request = next) {
		next = TAILQ_NEXT(request, link);
		handle_result(server, (struct connection *)request);
		connection_advance(server, (struct connection *)request);
	}
	for (int i = 0; i < server->instance_count; i++)
		is_busy |= server->instances[i].started != server->instances[i].finished;
	return is_busy;
}

static void handle_events(struct server *server, int timeout_ms)
{
	struct epoll_event events[MAX_EVENTS];
	int count;

	set_ticking(server, false);
	count = epoll_wait(server->epoll, events, MAX_EVENTS, timeout_ms);
	if (count < 0 && errno != EINTR)
		err(EXIT_FAILURE, "epoll_wait");
	set_ticking(server, true);
	for (int i = 0; i < count; i++)
		handle_event(server, events[i].data.u64);
}

static void finish_writing(struct server *server)
{
	double deadline = seconds_on(CLOCK_MONOTONIC) + server->patience, left = server->patience;

	while (server->connection_count && left > 0) {
		handle_events(server, (int)(left * 1e3) + 1);
		left = deadline - seconds_on(CLOCK_MONOTONIC);
	}
}

void serve(struct server *server, const sigset_t *signals)
{
	int signal_fd = signalfd(-1, signals, SFD_CLOEXEC);

	server->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (signal_fd < 0 || server->epoll < 0)
		err(EXIT_FAILURE, "start the event loop");
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_RESTART },
		  NULL);
	TAILQ_INIT(&server->waiting);
	watch(server, signal_fd, EPOLLONESHOT, SOURCE(FROM_SIGNAL, 0));
	for (int i = 0; i < server->listener_count; i++)
		watch(server, server->listeners[i], 0, SOURCE(FROM_LISTENER, i));
	for (int i = 0; i < server->instance_count; i++)
		watch(server, lt_stream_completion_fd(server->instances[i].stream), 0,
		      SOURCE(FROM_INSTANCE, i));
	puts("ready");

	while (run_batches(server) || !server->is_stopping)
		handle_events(server, -1);
	finish_writing(server);
	connections_close(server);
	set_ticking(server, false);
	close(server->epoll);
	close(signal_fd);
}
