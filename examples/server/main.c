/* SPDX-License-Identifier: MIT */
/* Serves a model over TCP and a Unix socket. docs/server.md is the manual. */
#include <argp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../common.h"
#include "server.h"

struct options {
	const char *model, *weights, *device, *host, *socket;
	int port, batch, connections, per_peer, patience;
	bool no_tcp;
};

enum { DEVICE = 256, HOST, PORT, NO_TCP, SOCKET, BATCH, CONNECTIONS, PER_PEER, PATIENCE };

static const struct argp_option option_list[] = {
	{ "device", DEVICE, "NAME", 0, "Such as cpu:0 or cuda:0 (cpu, with a stream per node)" },
	{ "host", HOST, "ADDRESS", 0, "Where to listen for TCP (" DEFAULT_HOST ")" },
	{ "port", PORT, "N", 0, "The TCP port (7341); 0 takes a free one" },
	{ "no-tcp", NO_TCP, NULL, 0, "Listen on the Unix socket alone" },
	{ "socket", SOCKET, "PATH", 0, "Listen on a Unix socket too, for shared buffers" },
	{ "batch", BATCH, "N", 0, "The most requests in one batch (32 for minilm, or else 8)" },
	{ "connections", CONNECTIONS, "N", 0, "The most clients (256, or what the limits allow)" },
	{ "per-peer", PER_PEER, "N", 0, "The most from one address, or one local user (all)" },
	{ "patience", PATIENCE, "SECONDS", 0,
	  "How long a silent client can keep out a new one, or delay the exit (5)" },
	{ 0 },
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	/* clang-format off */
	switch (key) {
	case DEVICE:      options->device = text; return 0;
	case HOST:        options->host = text; return 0;
	case PORT:        options->port = parse_number("--port", text, 0, UINT16_MAX); return 0;
	case NO_TCP:      options->no_tcp = true; return 0;
	case SOCKET:      options->socket = text; return 0;
	case BATCH:       options->batch = parse_number("--batch", text, 1, MAX_ROWS); return 0;
	case CONNECTIONS: options->connections = parse_number("--connections", text, 1, 16384); return 0;
	case PER_PEER:    options->per_peer = parse_number("--per-peer", text, 1, 16384); return 0;
	case PATIENCE:    options->patience = parse_number("--patience", text, 0, 86400); return 0;
	/* clang-format on */
	case ARGP_KEY_ARG:
		*(state->arg_num ? &options->weights : &options->model) = text;
		return 0;
	case ARGP_KEY_END:
		if (state->arg_num != 2)
			argp_usage(state);
		if (options->no_tcp && !options->socket)
			argp_error(state, "--no-tcp needs --socket");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* A container may forbid placing memory on a node. One stream then serves all the nodes. */
static bool can_use_nodes(void)
{
	for (int i = 0; i < lt_cpu_nodes(); i++) {
		const char *device = lt_numa_device(i);
		lt_tensor *probe =
			device ? lt_empty(LT_SHAPE(1), LT_U8, LT_PLACE(.device = device)) : NULL;

		if (!probe)
			return false;
		lt_release(probe);
	}
	return lt_cpu_nodes() > 1;
}

static void open_instances(struct server *server, const struct options *options)
{
	bool by_node = !strcmp(options->device, "cpu") && can_use_nodes();
	int batch = options->batch ?: strcmp(options->model, "minilm") ? 8 : 32;

	lt_set_error_handler(exit_on_error, NULL);
	server->instance_count = by_node ? lt_cpu_nodes() : 1;
	server->instances = allocate(server->instance_count, sizeof(*server->instances));
	for (int i = 0; i < server->instance_count; i++) {
		instance_open(&server->instances[i], by_node ? lt_numa_device(i) : options->device,
			      options->model, options->weights, batch);
		printf("%s on %s: %s\n", options->model, server->instances[i].device,
		       lt_device_description(server->instances[i].device));
	}
	server->model = server->instances[0].model;
	lt_set_error_handler(NULL, NULL);
}

int main(int argc, char **argv)
{
	const struct argp parser = { option_list, parse_option, "MODEL WEIGHTS.safetensors",
				     "Serves a model: " MODEL_NAMES "." };
	struct options options = {
		.device = "cpu", .host = DEFAULT_HOST, .port = DEFAULT_PORT, .patience = 5
	};
	struct server server = { 0 };
	sigset_t signals;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	setlinebuf(stdout);
	/*
	 * Block these signals before other threads start, so that only the signalfd receives them.
	 */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_SETMASK, &signals, NULL);

	open_instances(&server, &options);
	connections_open(&server, options.connections);
	printf("up to %d connections\n", server.max_connections);
	server.max_per_peer = options.per_peer ?: server.max_connections;
	server.patience = options.patience;
	server.socket_path = options.socket;
	if (!options.no_tcp)
		server.listeners[server.listener_count++] =
			listen_on_tcp(options.host, options.port);
	if (options.socket)
		server.listeners[server.listener_count++] = listen_on_unix(options.socket);

	serve(&server, &signals);

	for (int i = 0; i < server.instance_count; i++)
		instance_close(&server.instances[i]);
	free(server.instances);
	return EXIT_SUCCESS;
}
