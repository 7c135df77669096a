/* SPDX-License-Identifier: MIT */
/*
 * Sends a script of HTTP requests round and round to a port on loopback, one at a time on each
 * connection, and checks the answers. It prints the figures as JSON.
 */
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define MAX_ANSWER (1 << 20)
#define MAX_STEPS 4096
#define PATIENCE_MS 60000

/* In the script, these numbers are followed by the request, and by the end of its answer. */
struct step {
	uint32_t status; /* 0 means to close the connection without waiting for the answer */
	uint32_t request_bytes, ending_bytes;
	char *bytes;
};

struct client {
	int fd;
	const struct step *step;
	double sent_at;
	size_t length;
	char answer[MAX_ANSWER + 1];
};

static struct step steps[MAX_STEPS];
static size_t step_count, sent, most, answered, wrong, lost, waiting;
static struct sockaddr_in address = { AF_INET };
static double *latencies, *outside, deadline;
static int events;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec * 1e-9;
}

static void read_script(void)
{
	for (struct step *step = steps;
	     step_count < MAX_STEPS && fread(step, sizeof(uint32_t), 3, stdin) == 3;
	     step++, step_count++) {
		size_t bytes = step->request_bytes + step->ending_bytes;

		step->bytes = malloc(bytes);
		if (!step->bytes || fread(step->bytes, 1, bytes, stdin) != bytes)
			errx(EXIT_FAILURE, "the script is cut off");
	}
}

static void reconnect(struct client *client)
{
	if (client->fd)
		close(client->fd);
	client->fd = socket(AF_INET, SOCK_STREAM, 0);
	if (client->fd < 0 || connect(client->fd, (struct sockaddr *)&address, sizeof(address)) ||
	    setsockopt(client->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) ||
	    epoll_ctl(events, EPOLL_CTL_ADD, client->fd,
		      &(struct epoll_event){ EPOLLIN, { .ptr = client } }))
		err(EXIT_FAILURE, "connect");
}

static void send_next(struct client *client)
{
	while (sent < most && (client->sent_at = now()) < deadline) {
		client->step = &steps[sent++ % step_count];
		client->length = 0;
		/* A failure shows as a connection that closes without an answer. */
		send(client->fd, client->step->bytes, client->step->request_bytes, MSG_NOSIGNAL);
		if (client->step->status) {
			waiting++;
			return;
		}
		reconnect(client);
	}
	epoll_ctl(events, EPOLL_CTL_DEL, client->fd, NULL);
}

static bool is_whole(struct client *client)
{
	static const char field[] = "\r\nContent-Length:";
	char *end = memmem(client->answer, client->length, "\r\n\r\n", 4);
	const char *length = end ? strcasestr(client->answer, field) : NULL;

	return length && client->answer + client->length >=
				 end + 4 + strtoul(length + strlen(field), NULL, 10);
}

static bool is_right(const struct client *client)
{
	const struct step *step = client->step;

	return strtoul(client->answer + strlen("HTTP/1.1"), NULL, 10) == step->status &&
	       client->length >= step->ending_bytes &&
	       !memcmp(client->answer + client->length - step->ending_bytes,
		       step->bytes + step->request_bytes, step->ending_bytes);
}

/* Returns the seconds that the server says its model has taken, or 0. */
static double time_in_model(const struct client *client)
{
	static const char field[] = "\r\nServer-Timing: model;dur=";
	const char *found = memmem(client->answer, client->length, field, strlen(field));

	return found ? strtod(found + strlen(field), NULL) / 1000 : 0;
}

static void receive(struct client *client)
{
	ssize_t bytes =
		recv(client->fd, client->answer + client->length, MAX_ANSWER - client->length, 0);

	if (bytes > 0) {
		client->length += bytes;
		client->answer[client->length] = 0;
		if (!is_whole(client))
			return;
		latencies[answered] = now() - client->sent_at;
		outside[answered] = latencies[answered] - time_in_model(client);
		answered++;
		wrong += !is_right(client);
	} else {
		lost++;
		reconnect(client);
	}
	waiting--;
	send_next(client);
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void report(double seconds)
{
	if (!answered)
		errx(EXIT_FAILURE, "no request was answered");
	qsort(latencies, answered, sizeof(*latencies), compare);
	qsort(outside, answered, sizeof(*outside), compare);
	printf("{\"answered\": %zu, \"wrong\": %zu, \"lost\": %zu, \"rate\": %g, \"p50\": %g, "
	       "\"p99\": %g, \"median outside\": %g}\n",
	       answered, wrong, lost + waiting, answered / seconds, latencies[answered / 2],
	       latencies[answered * 99 / 100], outside[answered / 2]);
}

int main(int argc, char **argv)
{
	static struct client *clients;
	struct epoll_event ready[64];
	size_t count;
	double start;
	int found;

	if (argc != 5)
		errx(EXIT_FAILURE, "usage: http_load PORT CONNECTIONS SECONDS REQUESTS <SCRIPT");
	address.sin_port = htons(strtoul(argv[1], NULL, 10));
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	count = strtoul(argv[2], NULL, 10);
	most = strtoul(argv[4], NULL, 10);
	read_script();
	clients = calloc(count, sizeof(*clients));
	latencies = calloc(most, sizeof(*latencies));
	outside = calloc(most, sizeof(*outside));
	events = epoll_create1(0);
	if (!step_count || !clients || !latencies || !outside || events < 0)
		errx(EXIT_FAILURE, "there is no script, or no memory");
	for (size_t i = 0; i < count; i++)
		reconnect(&clients[i]);
	start = now();
	deadline = start + strtod(argv[3], NULL);
	for (size_t i = 0; i < count; i++)
		send_next(&clients[i]);
	while (waiting && (found = epoll_wait(events, ready, 64, PATIENCE_MS)))
		for (int i = 0; i < found; i++)
			receive(ready[i].data.ptr);
	report(now() - start);
	return 0;
}
