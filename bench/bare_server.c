/* SPDX-License-Identifier: MIT */
/*
 * libmicrohttpd alone: it reads each request, and sends a ready answer of BYTES. In between it can
 * read WEIGHT_BYTES of memory, as a model would. That lets its client fall asleep, and pushes the
 * kernel's network code out of the caches. It reports that time as tensor-server does its model's.
 */
#include <err.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char *body, *weights;
static size_t body_bytes, weight_bytes;
static struct MHD_Response *ready;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static enum MHD_Result answer_after_model(struct MHD_Connection *connection)
{
	struct MHD_Response *response;
	enum MHD_Result result;
	long start = now();
	char timing[64];

	if (memchr(weights, 0, weight_bytes))
		return MHD_NO;
	snprintf(timing, sizeof(timing), "model;dur=%.3f", (now() - start) * 1e-6);
	response = MHD_create_response_from_buffer(body_bytes, body, MHD_RESPMEM_PERSISTENT);
	MHD_add_response_header(response, "Server-Timing", timing);
	result = MHD_queue_response(connection, MHD_HTTP_OK, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result answer(void *unused, struct MHD_Connection *connection, const char *url,
			      const char *method, const char *version, const char *data,
			      size_t *bytes, void **context)
{
	if (!*context || *bytes) {
		*context = connection;
		*bytes = 0;
		return MHD_YES;
	}
	return weight_bytes ? answer_after_model(connection) :
			      MHD_queue_response(connection, MHD_HTTP_OK, ready);
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	struct MHD_Daemon *daemon;

	if (argc != 3)
		errx(EXIT_FAILURE, "usage: bare_server BYTES WEIGHT_BYTES");
	body_bytes = strtoul(argv[1], NULL, 10);
	weight_bytes = strtoul(argv[2], NULL, 10);
	body = calloc(body_bytes, 1);
	weights = malloc(weight_bytes + 1);
	if (!body || !weights)
		errx(EXIT_FAILURE, "out of memory");
	memset(weights, 1, weight_bytes);
	ready = MHD_create_response_from_buffer(body_bytes, body, MHD_RESPMEM_PERSISTENT);
	daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, NULL, MHD_OPTION_SOCK_ADDR,
				  &address, MHD_OPTION_END);
	if (!ready || !daemon)
		errx(EXIT_FAILURE, "libmicrohttpd could not start");
	printf("listening on http://127.0.0.1:%u\n",
	       MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
	fflush(stdout);
	for (;;)
		MHD_run_wait(daemon, -1);
}
