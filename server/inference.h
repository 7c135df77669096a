/* SPDX-License-Identifier: MIT */
/* A request for inference, and its answer. Reading one and writing the other need no lock. */
#ifndef SERVER_INFERENCE_H
#define SERVER_INFERENCE_H

#include "body.h"
#include "elements.h"

struct ports {
	lt_model_port *at;
	size_t count;
};

struct signature {
	struct ports inputs, outputs;
	int64_t max_batch; /* the most rows that are merged; 0 if the first axis is no batch */
};

/* A window is the part of a shared region that holds one tensor. */
struct window {
	const char *name; /* NULL if the tensor is not in shared memory */
	int64_t offset, bytes;
	struct region *region;
};

struct input {
	lt_dtype dtype; /* LT_NO_DTYPE if the request leaves it out */
	lt_shape shape;
	size_t bytes;
	const char *data; /* NULL if it has to be read from its window */
	void *allocation;
	struct window window;
};

struct output {
	size_t position; /* among the model's */
	bool is_binary;
	int64_t classes; /* how many of the largest elements are wanted in place of all */
	struct window window;
	/* The result may be some of the rows of a batch's tensor. */
	lt_tensor *tensor;
	lt_shape shape;
	size_t bytes;
	const char *data;
};

struct inference {
	json_t *outline; /* holds the strings */
	const char *id;
	int64_t timeout;      /* microseconds in the queue; 0 for any number */
	int64_t rows;	      /* the first extent of every input, or 0 if they differ */
	struct input *inputs; /* one for each of the model's */
	struct output *outputs;
	size_t input_count, output_count;
};

/* The inputs point into the body. The caller frees the inference even after a failure. */
bool inference_read(struct inference *inference, const struct signature *signature,
		    const struct body *body, struct failure *failure);
void inference_free(struct inference *inference);

struct answer {
	struct text text;
	size_t json_length; /* 0 unless binary tensors follow the JSON */
};

/* The outputs that go to shared memory are described here, and written by the caller. */
void inference_answer(const struct inference *inference, const struct signature *signature,
		      const char *model, int64_t version, struct answer *answer);

/* Reads an optional integer that is not negative. If it is left out, `count` stays as it is. */
bool read_count_member(const json_t *object, const char *key, int64_t *count,
		       struct failure *failure);

#endif
