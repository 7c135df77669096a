/* SPDX-License-Identifier: MIT */
/* An instance is a stream with its own copy of the model, which runs batches of requests. */
#ifndef SERVER_INSTANCE_H
#define SERVER_INSTANCE_H

#include <sys/queue.h>

#include "../models/model.h"
#include "protocol.h"

#define MAX_ROWS 256
#define MAX_LENGTH_CLASSES 12
#define MAX_TOKENS 512

/* One batch runs while the next is filled. */
#define INSTANCE_BATCHES 2

struct request {
	TAILQ_ENTRY(request) link;
	const void *input; /* the client may be rewriting this memory */
	size_t input_bytes;
	void *output;
	enum status status;
	const char *reason; /* why it failed, unless `status` is STATUS_OK */
};

TAILQ_HEAD(requests, request);

/*
 * A class holds inputs that are padded to the same length. It has a graph for each power of two
 * rows, up to max_rows.
 */
struct length_class {
	size_t bytes;
	int max_rows;
};

/* These tensors are 1-d, with room for the largest batch. */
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
	double start, end; /* written on the stream's thread */
};

struct instance {
	const char *device;
	lt_stream *stream;
	struct model *model;
	struct length_class classes[MAX_LENGTH_CLASSES];
	/* The cache is filled at the start, so no request waits for a capture. */
	lt_graph_cache *graphs;
	struct batch batches[INSTANCE_BATCHES];
	struct operands on_gpu;	    /* all NULL if the device reads host memory in place */
	uint64_t started, finished; /* counts of batches */
	uint64_t requests;
	double model_seconds;
};

size_t max_input_bytes(const struct model *model);
size_t output_bytes(const struct model *model);
bool is_input_size(const struct model *model, size_t bytes);

/* Errors are left to the library's error handler. */
void instance_open(struct instance *instance, const char *device, const char *model,
		   const char *weights, int max_rows);
void instance_close(struct instance *instance);

/*
 * Starts a batch with the first request of `waiting` and others of its length class. Returns false
 * if there is no request, or if it is better to wait.
 */
bool instance_start(struct instance *instance, struct requests *waiting);

/* Moves to `done` the requests whose output or status has been written. */
void instance_collect(struct instance *instance, struct requests *done);

#endif
