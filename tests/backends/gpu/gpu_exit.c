/* SPDX-License-Identifier: MIT */
/*
 * Exits while a stream of $LT_DEVICE still has kernels to compile, in the way that argv[1] names.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <libtensor/extension.h>
#include <libtensor/tensor.h>

#define EXIT_STATUS 7

static lt_stream *stream;
static lt_tensor *x;
static sem_t gate;

/* Each op needs a kernel of its own. Together they add 1. */
static void queue_work(void)
{
	x = lt_sqrt(lt_square(lt_abs(lt_neg(lt_floor(lt_add(x, lt_int(1)))))));
}

static void print_result(void)
{
	float value;

	if (lt_item(x, LT_F32, &value))
		puts(lt_error_message());
	else
		printf("%g\n", value);
	lt_stream_free(stream);
}

static void print_done(lt_status status, const char *message, void *unused)
{
	puts(status ? message : "done");
}

static void exit_now(lt_status status, const char *message, void *unused)
{
	exit(EXIT_STATUS);
}

static void repeat_for_ever(lt_status status, const char *message, void *unused)
{
	lt_stream_on_complete(stream, repeat_for_ever, NULL);
}

static void *exit_from_thread(void *unused)
{
	exit(EXIT_STATUS);
}

static lt_status wait_at_gate(const lt_host_data *data, void *unused)
{
	sem_wait(&gate);
	return LT_OK;
}

/* The pause gives the stream's thread time to go wrong, if it is going to. */
static void open_gate(void)
{
	sem_post(&gate);
	usleep(200000);
	print_result();
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "";
	bool is_on_host = !strcmp(way, "stuck on the host");
	bool is_stuck = is_on_host || !strcmp(way, "stuck");
	pthread_t thread;

	/* Handlers that are registered this early run after those of the driver. */
	if (!strcmp(way, "cleanup"))
		atexit(print_result);
	if (is_stuck)
		atexit(open_gate);
	sem_init(&gate, 0, 0);
	if (is_on_host && !lt_default_stream(getenv("LT_DEVICE")))
		return 1;
	stream = lt_stream_new(is_on_host ? "cpu" : getenv("LT_DEVICE"), NULL);
	if (lt_use_stream(stream) || !(x = lt_full(lt_int(2), LT_SHAPE(1), LT_F32, NULL)))
		return 1;
	if (strcmp(way, "return") != 0 && lt_stream_synchronize(stream))
		return 1;
	if (is_stuck && lt_call_host(wait_at_gate, NULL, NULL, 0, NULL, 0, NULL))
		return 1;
	queue_work();
	if (!x)
		return 1;

	if (!strcmp(way, "return") || !strcmp(way, "thread"))
		lt_stream_on_complete(stream, print_done, NULL);
	if (!strcmp(way, "thread") && !pthread_create(&thread, NULL, exit_from_thread, NULL))
		pthread_join(thread, NULL);
	if (!strcmp(way, "endless"))
		lt_stream_on_complete(stream, repeat_for_ever, NULL);
	if (!strcmp(way, "callback")) {
		lt_stream_on_complete(stream, exit_now, NULL);
		queue_work();
		pause();
	}
	/* The handler of this error runs with the GPU's lock held. */
	if (!strcmp(way, "error")) {
		lt_set_error_handler(exit_now, NULL);
		lt_empty(LT_SHAPE((int64_t)1 << 45), LT_U8, NULL);
		return 1;
	}
	return EXIT_STATUS;
}
