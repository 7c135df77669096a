/* SPDX-License-Identifier: MIT */
/* The steps of an inference before and after its batch. */
#include "server.h"

/* Work on more than this takes long enough to hold up other clients, so it is a task. */
#define LONG_TEXT (16 * KIB)
#define LONG_COPY (512 * KIB)

struct version *find_version(struct request *request)
{
	const struct route *route = &request->route;
	const struct model *model = find_model(route->name);

	if (!model)
		set_failure(&request->failure, NOT_FOUND, "no model \"%s\" is loaded", route->name);
	else if (!model->serving)
		set_failure(&request->failure, NOT_FOUND, "the model \"%s\" is not loaded%s%s",
			    route->name, model->failure.status ? ": " : "", model->failure.message);
	else if (route->version >= 0 && route->version != model->serving->number)
		set_failure(&request->failure, NOT_FOUND,
			    "the model \"%s\" is at version %" PRId64 ", and not %" PRId64,
			    route->name, model->serving->number, route->version);
	else
		return model->serving;
	return NULL;
}

static void read_request(struct request *request)
{
	inference_read(&request->inference, &request->version->signature, &request->body,
		       &request->failure);
}

static void submit(struct request *request)
{
	struct inference *inference = &request->inference;
	size_t bytes = request->body.binary_length;

	text_free(&request->body.json);
	for (size_t i = 0; i < inference->input_count; i++)
		bytes += inference->inputs[i].allocation ? inference->inputs[i].bytes : 0;
	if (!request->failure.status && request_charge(request, bytes) &&
	    regions_attach(inference, &request->failure))
		queue_add(request);
	else
		request_finish(request);
}

void handle_inference(struct request *request)
{
	request->version = find_version(request);
	if (!request->version) {
		request_finish(request);
		return;
	}
	request->version->references++;
	perform(request, request->body.json.length > LONG_TEXT, read_request, submit);
}

static void write_answer(struct request *request)
{
	const struct inference *inference = &request->inference;
	const struct version *version = request->version;
	int64_t start = now();

	for (size_t i = 0; i < inference->output_count; i++) {
		const struct output *output = &inference->outputs[i];

		if (output->window.name &&
		    !window_write(&output->window, output->data, output->bytes, &request->failure))
			return;
	}
	inference_answer(inference, &version->signature, version->name, version->number,
			 &request->answer);
	if (request->encoding)
		compress_text(&request->answer.text, request->encoding);
	request->phases[WRITING_OUTPUTS] = now() - start;
}

static bool has_long_answer(const struct request *request)
{
	enum { CHARACTERS_A_BYTE = 4 };
	size_t copied = 0, written = 0;

	for (size_t i = 0; i < request->inference.output_count; i++) {
		const struct output *output = &request->inference.outputs[i];

		if (output->window.name ||
		    (output->is_binary && !request->encoding && !output->classes))
			copied += output->bytes;
		else
			written += output->bytes * CHARACTERS_A_BYTE;
	}
	return copied > LONG_COPY || written > LONG_TEXT;
}

/* A small request can have a large answer, which stays in memory until its client reads it. */
static bool charge_outputs(struct request *request)
{
	size_t bytes = 0;

	for (size_t i = 0; i < request->inference.output_count; i++)
		if (!request->inference.outputs[i].window.name)
			bytes += request->inference.outputs[i].bytes;
	return bytes <= request->charged || request_charge(request, bytes);
}

void answer_inference(struct request *request)
{
	if (request->failure.status || !charge_outputs(request))
		request_finish(request);
	else
		perform(request, has_long_answer(request), write_answer, request_finish);
}
