/* SPDX-License-Identifier: MIT */
/* Sockets for the server and the load client. A failure ends the program with a message. */
#ifndef SERVER_SOCKETS_H
#define SERVER_SOCKETS_H

#include <netdb.h>
#include <sys/un.h>

/* The caller frees the result of tcp_address() with freeaddrinfo(). */
struct addrinfo *tcp_address(const char *host, int port);
struct sockaddr_un unix_address(const char *path);

/* Turns Nagle's algorithm off, so that small frames go at once. A Unix socket ignores this. */
void set_no_delay(int fd);

#endif
