/* SPDX-License-Identifier: MIT */
/*
 * libmicrohttpd alone: it reads each request, and sends a ready answer of BYTES. It can first keep
 * its core busy for MICROSECONDS, as a model would, so that its client falls asleep meanwhile.
 */
#include <err.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static struct MHD_Response *response;
static long pause_ns;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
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
	for (long end = now() + pause_ns; now() < end;)
		continue;
	return MHD_queue_response(connection, MHD_HTTP_OK, response);
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	struct MHD_Daemon *daemon;
	size_t bytes;

	if (argc != 3)
		errx(EXIT_FAILURE, "usage: bare_server BYTES MICROSECONDS");
	bytes = strtoul(argv[1], NULL, 10);
	pause_ns = 1000 * strtol(argv[2], NULL, 10);
	response = MHD_create_response_from_buffer(bytes, calloc(bytes, 1), MHD_RESPMEM_MUST_FREE);
	daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, NULL, MHD_OPTION_SOCK_ADDR,
				  &address, MHD_OPTION_END);
	if (!response || !daemon)
		errx(EXIT_FAILURE, "libmicrohttpd could not start");
	printf("listening on http://127.0.0.1:%u\n",
	       MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
	fflush(stdout);
	for (;;)
		MHD_run_wait(daemon, -1);
}
