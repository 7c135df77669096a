/* SPDX-License-Identifier: MIT */
/* Loads a server from many connections, and checks each answer against a local run of the model. */
#include <argp.h>
#include <err.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "../common.h"
#include "../models/model.h"
#include "protocol.h"
#include "sockets.h"

#define SENTENCES 127 /* the number of distinct inputs */
#define IMAGES 7
#define STRIDE INT64_C(1009) /* the step through the inputs, so that lengths mix */
#define EMBEDDING_TOLERANCE 1e-4F
#define LOGIT_TOLERANCE 1e-3F
#define MIN_TOKENS 4
#define MAX_TEXT 65536
#define TIMEOUT_SECONDS 120

struct options {
	const char *weights, *host, *socket;
	int port, connections, requests, tokens;
};

struct sample {
	void *input;
	size_t input_bytes;
	float *expected;
};

struct load {
	struct options options;
	struct sample samples[SENTENCES];
	int sample_count;
	size_t outputs, max_input_bytes;
	float tolerance;
	atomic_int next, wrong;
	double *latencies;
};

struct client {
	struct load *load;
	pthread_t thread;
	int fd;
	lt_buffer *buffer; /* holds an output, and then an input */
	float *output;
};

static int connect_to(const struct options *options)
{
	const struct timeval timeout = { TIMEOUT_SECONDS };
	int fd;

	if (options->socket) {
		struct sockaddr_un address = unix_address(options->socket);

		fd = socket(AF_UNIX, SOCK_STREAM, 0);
		if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)))
			err(EXIT_FAILURE, "connect to %s", options->socket);
	} else {
		struct addrinfo *address = tcp_address(options->host, options->port);

		fd = socket(address->ai_family, SOCK_STREAM, 0);
		if (fd < 0 || connect(fd, address->ai_addr, address->ai_addrlen))
			err(EXIT_FAILURE, "connect to %s port %d", options->host, options->port);
		freeaddrinfo(address);
	}
	set_no_delay(fd);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	return fd;
}

static void receive(int fd, void *data, size_t bytes)
{
	if (bytes && recv(fd, data, bytes, MSG_WAITALL) != (ssize_t)bytes)
		errx(EXIT_FAILURE, "an answer was lost: the server hung up or fell silent");
}

/* A failure to send is ignored here. It shows when the answer is read, which may say why. */
static void send_request(int fd, const struct frame *frame, void *body, int passed_fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	uint8_t bytes[FRAME_BYTES];
	struct iovec parts[] = { { bytes, sizeof(bytes) }, { body, frame->body_bytes } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };

	frame_encode(frame, bytes);
	if (passed_fd >= 0) {
		struct cmsghdr *header = (struct cmsghdr *)control;

		*header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int)),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(header), &passed_fd, sizeof(int));
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
	}
	sendmsg(fd, &message, MSG_NOSIGNAL);
}

/* Returns the length of the answer's body, which goes to `body`. */
static size_t receive_answer(int fd, const struct frame *asked, void *body, size_t room)
{
	uint8_t bytes[FRAME_BYTES];
	struct frame frame;
	const char *reason;

	receive(fd, bytes, sizeof(bytes));
	if (frame_decode(bytes, &frame, &reason))
		errx(EXIT_FAILURE, "a bad answer: %s", reason);
	if (frame.status) {
		char *text = allocate(1, MAX_TEXT + 1);

		receive(fd, text, MIN(frame.body_bytes, MAX_TEXT));
		errx(EXIT_FAILURE, "the server refused: %s", text);
	}
	if (frame.id != asked->id || frame.kind != asked->kind || frame.body_bytes > room)
		errx(EXIT_FAILURE, "the answer is not to request %" PRIu64, asked->id);
	receive(fd, body, frame.body_bytes);
	return frame.body_bytes;
}

static json_t *ask_info(int fd)
{
	const struct frame frame = { KIND_INFO };
	static char text[MAX_TEXT];
	json_t *info;

	send_request(fd, &frame, NULL, -1);
	info = json_loadb(text, receive_answer(fd, &frame, text, sizeof(text)), 0, NULL);
	if (!json_is_string(json_object_get(info, "model")))
		errx(EXIT_FAILURE, "the server does not say which model it has");
	return info;
}

static double number(const json_t *info, const char *key)
{
	return json_number_value(json_object_get(info, key));
}

static void make_sample(const struct model *model, lt_generator *random, int64_t tokens,
			struct sample *sample)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *input, *lengths = LT_NONE;
	size_t count = model->outputs;

	if (model->vocabulary) {
		input = lt_randint(random, 0, model->vocabulary, LT_SHAPE(1, tokens), LT_I32, NULL);
		lengths = lt_full(lt_int(tokens), LT_SHAPE(1), LT_I32, NULL);
	} else {
		input = lt_randint(random, 0, 256, LT_SHAPE(1, IMAGE_SIDE, IMAGE_SIDE, 3), LT_U8,
				   NULL);
	}
	sample->input_bytes = lt_nbytes(input);
	sample->input =
		memcpy(allocate(1, sample->input_bytes), lt_data(input), sample->input_bytes);
	sample->expected = allocate(count, sizeof(float));
	lt_copy_out(model->forward(model, input, lengths), LT_F32, sample->expected, &count);
	lt_scope_close(scope);
}

static void make_samples(struct load *load, const char *name)
{
	struct model *model = model_load(name, load->options.weights, "cpu", WEIGHTS_COPIED);
	lt_generator *random = lt_generator_new(1);
	int lengths = load->options.tokens - MIN_TOKENS + 1;

	if (model->vocabulary && load->options.tokens > model->max_tokens)
		errx(EXIT_FAILURE, "--tokens: %s takes at most %" PRId64, name, model->max_tokens);
	load->sample_count = MIN(model->vocabulary ? SENTENCES : IMAGES, load->options.requests);
	load->tolerance = model->vocabulary ? EMBEDDING_TOLERANCE : LOGIT_TOLERANCE;
	load->outputs = model->outputs;
	for (int i = 0; i < load->sample_count; i++) {
		make_sample(model, random, load->options.tokens - i * lengths / load->sample_count,
			    &load->samples[i]);
		load->max_input_bytes = MAX(load->max_input_bytes, load->samples[i].input_bytes);
	}
	lt_generator_free(random);
	model_free(model);
}

static void open_client(struct client *client, struct load *load)
{
	const struct frame attach = { KIND_ATTACH };
	size_t output_bytes = load->outputs * sizeof(float);

	*client = (struct client){ load, .fd = connect_to(&load->options) };
	client->buffer = lt_buffer_new(output_bytes + load->max_input_bytes,
				       LT_BUFFER(.shareable = load->options.socket));
	client->output = lt_buffer_data(client->buffer);
	if (!load->options.socket)
		return;
	send_request(client->fd, &attach, NULL, lt_buffer_fd(client->buffer));
	receive_answer(client->fd, &attach, NULL, 0);
}

static bool request_and_check(const struct client *client, int id)
{
	const struct load *load = client->load;
	const struct sample *sample = &load->samples[id * STRIDE % load->sample_count];
	size_t output_bytes = load->outputs * sizeof(float);
	struct frame frame = { KIND_RUN, id, .body_bytes = sample->input_bytes };
	bool is_right = true;

	memset(client->output, 0xff, output_bytes); /* NaN, so that no old answer can pass */
	if (load->options.socket) {
		memcpy(client->output + load->outputs, sample->input, sample->input_bytes);
		frame = (struct frame){ KIND_RUN_SHARED, id, .input_offset = output_bytes,
					.input_bytes = sample->input_bytes };
	}
	send_request(client->fd, &frame, sample->input, -1);
	receive_answer(client->fd, &frame, client->output, load->options.socket ? 0 : output_bytes);
	for (size_t i = 0; i < load->outputs; i++)
		is_right &= fabsf(client->output[i] - sample->expected[i]) <= load->tolerance;
	return is_right;
}

static void *run_client(void *context)
{
	const struct client *client = context;
	struct load *load = client->load;

	for (int id = load->next++; id < load->options.requests; id = load->next++) {
		double start = seconds_on(CLOCK_MONOTONIC);

		if (!request_and_check(client, id))
			load->wrong++;
		load->latencies[id] = seconds_on(CLOCK_MONOTONIC) - start;
	}
	return NULL;
}

static int compare_seconds(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double growth(const json_t *before, const json_t *after, const char *key)
{
	return number(after, key) - number(before, key);
}

static void report(struct load *load, double seconds, const json_t *before, const json_t *after)
{
	size_t count = load->options.requests;
	double in_model = growth(before, after, "model_seconds") / number(after, "streams");

	qsort(load->latencies, count, sizeof(double), compare_seconds);
	printf("requests: %zu\nwrong: %d\n", count, load->wrong);
	printf("requests a second: %.1f\n", (double)count / seconds);
	printf("p50 ms: %.2f\n", 1e3 * load->latencies[(count - 1) / 2]);
	printf("p99 ms: %.2f\n", 1e3 * load->latencies[(count * 99 - 1) / 100]);
	printf("mean batch: %.1f\n",
	       growth(before, after, "requests") / growth(before, after, "batches"));
	printf("%% of time outside the model: %.2f\n", 100 * (1 - in_model / seconds));
	printf("%% of the server's CPU in its event loop: %.2f\n",
	       100 * growth(before, after, "loop_cpu_seconds") /
		       growth(before, after, "cpu_seconds"));
}

static void run(struct load *load)
{
	int count = load->options.connections;
	struct client *clients = allocate(count, sizeof(*clients));
	json_t *before, *after;
	double start, seconds;

	for (int i = 0; i < count; i++)
		open_client(&clients[i], load);
	before = ask_info(clients->fd);
	start = seconds_on(CLOCK_MONOTONIC);
	for (int i = 0; i < count; i++)
		if (pthread_create(&clients[i].thread, NULL, run_client, &clients[i]))
			errx(EXIT_FAILURE, "cannot start %d threads", count);
	for (int i = 0; i < count; i++)
		pthread_join(clients[i].thread, NULL);
	seconds = seconds_on(CLOCK_MONOTONIC) - start;
	after = ask_info(clients->fd);
	report(load, seconds, before, after);
	json_decref(before);
	json_decref(after);
	for (int i = 0; i < count; i++) {
		close(clients[i].fd);
		lt_buffer_release(clients[i].buffer);
	}
	free(clients);
}

enum { HOST = 256, PORT, SOCKET, CONNECTIONS, REQUESTS, TOKENS };

static const struct argp_option option_list[] = {
	{ "host", HOST, "ADDRESS", 0, "The server's (" DEFAULT_HOST ")" },
	{ "port", PORT, "N", 0, "Its TCP port (7341)" },
	{ "socket", SOCKET, "PATH", 0, "Use its Unix socket and shared buffers instead" },
	{ "connections", CONNECTIONS, "N", 0, "Each has one request at a time (32)" },
	{ "requests", REQUESTS, "N", 0, "From all of them together (1000)" },
	{ "tokens", TOKENS, "N", 0, "Sentences have from 4 to this many random tokens (16)" },
	{ 0 },
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	/* clang-format off */
	switch (key) {
	case HOST:         options->host = text; return 0;
	case PORT:         options->port = parse_number("--port", text, 1, UINT16_MAX); return 0;
	case SOCKET:       options->socket = text; return 0;
	case CONNECTIONS:  options->connections = parse_number("--connections", text, 1, 16384); return 0;
	case REQUESTS:     options->requests = parse_number("--requests", text, 1, INT_MAX / 2); return 0;
	case TOKENS:       options->tokens = parse_number("--tokens", text, MIN_TOKENS, 512); return 0;
	case ARGP_KEY_ARG: options->weights = text; return 0;
	/* clang-format on */
	case ARGP_KEY_END:
		if (state->arg_num != 1)
			argp_usage(state);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int main(int argc, char **argv)
{
	const struct argp parser = { option_list, parse_option, "WEIGHTS.safetensors",
				     "Loads tensor_server, and checks every answer." };
	static struct load load = { { .host = DEFAULT_HOST,
				      .port = DEFAULT_PORT,
				      .connections = 32,
				      .requests = 1000,
				      .tokens = 16 } };
	json_t *info;
	int fd;

	argp_parse(&parser, argc, argv, 0, NULL, &load.options);
	lt_set_error_handler(exit_on_error, NULL);
	lt_use_device("cpu");
	fd = connect_to(&load.options);
	info = ask_info(fd);
	close(fd);
	make_samples(&load, json_string_value(json_object_get(info, "model")));
	json_decref(info);
	load.latencies = allocate(load.options.requests, sizeof(double));
	run(&load);
	return load.wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
