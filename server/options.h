/* SPDX-License-Identifier: MIT */
/* The command line. */
#ifndef SERVER_OPTIONS_H
#define SERVER_OPTIONS_H

#include "base.h"

#define MAX_BATCH 1024
#define MAX_LANES 64

struct options {
	const char **models; /* each is "NAME=FILE"; the list ends in NULL */
	const char *repository, *devices, *precision, *host;
	const char *token_file, *certificate_file, *key_file, *shared_memory_user;
	int64_t port, batch, queue, connections, max_body, max_memory;
	int64_t timeout, drain, poll; /* seconds */
	bool allows_control, allows_anyone;
};

/* Ends the program after --help, --version or a mistake. */
struct options parse_options(int argc, char **argv);

#endif
