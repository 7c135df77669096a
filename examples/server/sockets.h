/* SPDX-License-Identifier: MIT */
/* Helpers for the server and the load client. A failure ends the program with a message. */
#ifndef SERVER_SOCKETS_H
#define SERVER_SOCKETS_H

#include <libtensor/error.h>
#include <netdb.h>
#include <sys/un.h>
#include <time.h>

double seconds_on(clockid_t clock);
void *allocate(size_t count, size_t size);
int parse_number(const char *option, const char *text, int least, int most);
lt_error_handler exit_on_error;

/* The caller frees the result of tcp_address() with freeaddrinfo(). */
struct addrinfo *tcp_address(const char *host, int port);
struct sockaddr_un unix_address(const char *path);

/* Turns Nagle's algorithm off, so that small frames go at once. A Unix socket ignores this. */
void send_at_once(int fd);

#endif
