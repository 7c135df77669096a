/* SPDX-License-Identifier: MIT */
/* A stream with its own copy of the model, which runs batches of requests. */
#ifndef SERVER_LANE_H
#define SERVER_LANE_H

#include <sys/queue.h>

#include "../models/model.h"
#include "protocol.h"

#define MAX_ROWS 256
#define MAX_LENGTH_CLASSES 12
#define MAX_TOKENS 512

/* One runs while the next is filled. */
#define LANE_BATCHES 2

struct request {
	TAILQ_ENTRY(request) link;
	const void *input; /* a client may be rewriting it */
	size_t input_bytes;
	void *output;
	enum status status;
	const char *reason; /* unless it is STATUS_OK */
};

TAILQ_HEAD(requests, request);

/* Inputs that are padded to the same length, with a graph for each 2^i of them up to max_rows. */
struct length_class {
	size_t bytes;
	int max_rows;
};

/* Flat, with room for the largest batch. */
struct operands {
	lt_tensor *inputs, *lengths, *outputs;
};

struct batch {
	struct requests requests;
	struct operands on_host;
	uint8_t *input_data;
	int32_t *length_data;
	const float *output_data;
	lt_event done;

	bool failed;
	double start, end; /* on the stream's thread */
};

struct lane {
	const char *device;
	lt_stream *stream;
	struct model *model;
	struct length_class classes[MAX_LENGTH_CLASSES];
	lt_graph_cache *graphs; /* It is filled at the start, so no request waits for a capture. */
	struct batch batches[LANE_BATCHES];
	struct operands on_gpu;	    /* unless the device reads the host's where they lie */
	uint64_t started, finished; /* batches */
	uint64_t requests;
	double model_seconds;
};

size_t max_input_bytes(const struct model *model);
size_t output_bytes(const struct model *model);
bool is_input_size(const struct model *model, size_t bytes);

/* Errors are left to the library's error handler. */
void lane_open(struct lane *lane, const char *device, const char *model, const char *weights,
	       int max_rows);
void lane_close(struct lane *lane);

/* Starts a batch with the first of `waiting` and others of its length, if now is the time. */
bool lane_start(struct lane *lane, struct requests *waiting);

/* Moves to `done` the requests whose output or status has been written. */
void lane_collect(struct lane *lane, struct requests *done);

#endif
