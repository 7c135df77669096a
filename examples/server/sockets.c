/* SPDX-License-Identifier: MIT */
/* Helpers for sockets, which the server and the load client share. */
#include "sockets.h"

#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

void set_no_delay(int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}
