/* SPDX-License-Identifier: MIT */
/*
 * Whatever a client sends, the server's parsers give a printable error, or inputs that have all the
 * bytes of their shapes. An input is the size of the body's pieces; lines with the method and path,
 * the length of the JSON, and the encoding; and the body.
 */
#include "../../server/config.h"
#include "../../server/inference.h"
#include "../../server/options.h"
#include "../../server/routes.h"
#include "fuzz.h"

#define LIMIT (128 * KIB)

static lt_model_port inputs[] = {
	{ "x", LT_F32, { 2, { -1, -1 } } },
	{ "any", LT_NO_DTYPE, { -1 }, .has_default = true },
};
static lt_model_port outputs[] = { { "y" }, { "z" } };

/* The model gives back its inputs, and a careful reader must accept the answer. */
static void answer_with_inputs(struct inference *inference, const struct signature *signature)
{
	struct answer answer = { 0 };
	json_t *parsed;

	for (size_t i = 0; i < inference->output_count; i++) {
		struct output *y = &inference->outputs[i];
		const struct input *x =
			&inference->inputs[MIN(y->position, inference->input_count - 1)];

		x = x->dtype ? x : inference->inputs;
		if (!x->data)
			return;
		y->tensor = lt_from_data(x->data, x->shape, x->dtype, NULL);
		REQUIRE(y->tensor && (size_t)lt_nbytes(y->tensor) == x->bytes);
		y->shape = x->shape;
		y->bytes = x->bytes;
		y->data = x->bytes ? lt_data(y->tensor) : "";
	}
	inference_answer(inference, signature, "m", 1, &answer);
	REQUIRE(!answer.text.has_failed);
	parsed = json_loadb(answer.text.data, answer.json_length ?: answer.text.length,
			    JSON_DECODE_INT_AS_REAL, NULL);
	REQUIRE(parsed || strstr(answer.text.data, "NaN") || strstr(answer.text.data, "Infinity"));
	json_decref(parsed);
	text_free(&answer.text);
}

static bool interpret(const struct route *route, const struct body *body, struct failure *failure)
{
	const struct signature signature = { { inputs, body->json_length ? 2 : 1 },
					     { outputs, 2 },
					     4 };
	struct inference inference = { 0 };
	struct config config = DEFAULT_CONFIG;
	bool is_read;

	REQUIRE(body_length(body) <= LIMIT && !strchr(route->name, '/') && *route->name != '.');
	if (route->endpoint != INFER) {
		is_read = route->endpoint == MODEL_LOAD ?
				  read_load_request(&body->json, &config, failure) :
				  read_config_text(&body->json, &config, failure);
		REQUIRE(!is_read || (config.max_batch <= MAX_BATCH && is_valid_name(config.file)));
		return is_read;
	}
	is_read = inference_read(&inference, &signature, body, failure);
	if (is_read)
		answer_with_inputs(&inference, &signature);
	inference_free(&inference);
	return is_read;
}

static bool receive(struct body *body, const char *data, size_t size, size_t piece,
		    struct failure *failure)
{
	for (size_t at = 0; at < size; at += piece)
		if (!body_add(body, data + at, MIN(piece, size - at), failure))
			return false;
	return body_end(body, failure);
}

static const char *take_field(char **rest, const char *separator)
{
	const char *field = strsep(rest, separator);

	return field && *field ? field : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct body_headers headers = { 0 };
	struct failure failure = { 0 };
	struct text text = { 0 };
	const char *method, *path;
	struct route route;
	struct body body;
	char *rest, length[24];

	if (!size)
		return 0;
	text_append(&text, data + 1, size - 1);
	rest = text.data;
	method = take_field(&rest, " ") ?: "";
	path = take_field(&rest, "\n") ?: "";
	headers.json_length = take_field(&rest, "\n");
	headers.encoding = take_field(&rest, "\n");
	choose_encoding(headers.encoding);
	size = rest ? text.data + text.length - rest : 0;
	snprintf(length, sizeof(length), "%zu", size);
	headers.length = *data % 2 ? length : NULL;
	if (!body_begin(&body, headers, LIMIT, &failure) ||
	    !find_route(method, path, &route, &failure) ||
	    !receive(&body, rest, size, *data + 1, &failure) ||
	    !interpret(&route, &body, &failure)) {
		json_t *message = json_string(failure.message);

		REQUIRE(failure.status >= 400 && failure.status < 500 && message &&
			!strchr(failure.message, '\n'));
		json_decref(message);
	}
	body_free(&body);
	text_free(&text);
	return 0;
}
