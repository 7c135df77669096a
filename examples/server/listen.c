/* SPDX-License-Identifier: MIT */
/* The sockets that clients connect to. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server.h"
#include "sockets.h"

#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

int listen_on_tcp(const char *host, int port)
{
	struct addrinfo *address = tcp_address(host, port);
	int fd = socket(address->ai_family, SOCKET_TYPE, 0);
	char name[NI_MAXHOST], service[NI_MAXSERV];

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, address->ai_addr, &address->ai_addrlen) ||
	    getnameinfo(address->ai_addr, address->ai_addrlen, name, sizeof(name), service,
			sizeof(service), NI_NUMERICHOST | NI_NUMERICSERV))
		err(EXIT_FAILURE, "listen on %s port %d", host, port);
	printf("listening on %s port %s\n", name, service);
	freeaddrinfo(address);
	return fd;
}

/* Returns whether the path is a socket that nobody listens on, as a killed server leaves it. */
static bool is_abandoned(const struct sockaddr_un *address)
{
	struct stat file;
	bool is_refused;
	int fd;

	if (lstat(address->sun_path, &file) || !S_ISSOCK(file.st_mode))
		return false;
	fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (fd < 0)
		return false;
	is_refused = connect(fd, (const struct sockaddr *)address, sizeof(*address)) &&
		     errno == ECONNREFUSED;
	close(fd);
	return is_refused;
}

int listen_on_unix(const char *path)
{
	const struct sockaddr_un address = unix_address(path);
	int fd;

	if (is_abandoned(&address))
		unlink(path);
	fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) ||
	    listen(fd, SOMAXCONN))
		err(EXIT_FAILURE, "listen on %s", path);
	printf("listening on %s\n", path);
	return fd;
}
