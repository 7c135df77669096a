/* SPDX-License-Identifier: MIT */
/* Helpers for sockets, which the server and the load client share. */
#include "sockets.h"

#include <argp.h>
#include <ctype.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void *allocate(size_t count, size_t size)
{
	void *block = calloc(count, size);

	if (!block)
		err(EXIT_FAILURE, "allocate %zu times %zu bytes", count, size);
	return block;
}

int parse_number(const char *option, const char *text, int least, int most)
{
	char *end;
	long long number = strtoll(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || number < least || number > most)
		errx(argp_err_exit_status, "%s: \"%s\" is not a whole number from %d to %d", option,
		     text, least, most);
	return (int)number;
}

void exit_on_error(lt_status status, const char *message, void *context)
{
	errx(EXIT_FAILURE, "%s", message);
}

struct addrinfo *tcp_address(const char *host, int port)
{
	const struct addrinfo wanted = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	struct addrinfo *address;
	char service[NI_MAXSERV];
	int status;

	snprintf(service, sizeof(service), "%d", port);
	status = getaddrinfo(host, service, &wanted, &address);
	if (status)
		errx(EXIT_FAILURE, "%s: %s", host, gai_strerror(status));
	return address;
}

struct sockaddr_un unix_address(const char *path)
{
	struct sockaddr_un address = { AF_UNIX };

	if (!*path || strlen(path) >= sizeof(address.sun_path))
		errx(EXIT_FAILURE, "\"%s\": a socket's path has 1 to %zu bytes", path,
		     sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path));
	return address;
}

void send_at_once(int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}
