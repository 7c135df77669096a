/* SPDX-License-Identifier: MIT */
#include "config.h"

#include <ctype.h>

#include "inference.h"
#include "options.h"

static const char *skip_blanks(const char *at)
{
	while (isspace((unsigned char)*at) || *at == '#')
		at += *at == '#' ? strcspn(at, "\n") : 1;
	return at;
}

/* A token of protocol buffers' text format is a word, a string in quotes, or one character. */
static const char *skip_token(const char *at)
{
	const char *start = at;

	if (*at == '"' || *at == '\'') {
		for (at++; *at && *at != *start; at++)
			at += *at == '\\' && at[1];
		return at + !!*at;
	}
	while (isalnum((unsigned char)*at) || *at == '_')
		at++;
	return at + (at == start && *at);
}

static bool is_token(const char *at, const char *word)
{
	return (size_t)(skip_token(at) - at) == strlen(word) && !strncmp(at, word, strlen(word));
}

static bool check_batch_size(int64_t rows, struct failure *failure)
{
	return (rows >= 0 && rows <= MAX_BATCH) ||
	       invalid(failure, "`max_batch_size` must be from 0 to %d", MAX_BATCH);
}

static bool refuse_sequences(struct failure *failure)
{
	return invalid(failure, "the server keeps no sequences, so takes no `sequence_batching`");
}

bool read_config_text(const char *text, int64_t *max_batch, struct failure *failure)
{
	int64_t depth = 0;

	for (const char *at = text; *(at = skip_blanks(at)); at = skip_token(at)) {
		const char *value;
		char *end;

		depth += !!strchr("{[<", *at) - !!strchr("}]>", *at);
		if (!depth && is_token(at, "sequence_batching"))
			return refuse_sequences(failure);
		/* To serve the newest version in spite of a policy could serve the wrong one. */
		if (depth == 1 && is_token(at, "specific"))
			return invalid(failure, "the server serves the newest version, so takes no "
						"`specific` ones in `version_policy`");
		if (depth || !is_token(at, "max_batch_size"))
			continue;
		value = skip_blanks(skip_token(at));
		value = skip_blanks(value + (*value == ':'));
		*max_batch = strtoll(value, &end, 0);
		if (!check_batch_size(end > value && end == skip_token(value) ? *max_batch : -1,
				      failure))
			return false;
	}
	return !depth || invalid(failure, "the configuration's brackets do not match");
}

static bool read_config_json(const json_t *string, int64_t *max_batch, struct failure *failure)
{
	struct text text = { (char *)json_string_value(string), json_string_length(string) };
	json_t *config;
	bool is_read;

	if (!text.data)
		return invalid(failure, "`config` must be a string of JSON");
	config = parse_outline(&text, failure);
	is_read = config && read_count_member(config, "max_batch_size", max_batch, failure) &&
		  check_batch_size(MAX(*max_batch, 0), failure) &&
		  (!json_object_get(config, "sequence_batching") || refuse_sequences(failure));
	json_decref(config);
	return is_read;
}

bool read_load_request(const struct text *json, int64_t *max_batch, struct failure *failure)
{
	json_t *request = parse_outline(json, failure), *value;
	json_t *parameters = json_object_get(request, "parameters");
	bool is_read = request;
	const char *key;

	json_object_foreach(parameters, key, value)
		if (is_read && same_text(key, "config"))
			is_read = read_config_json(value, max_batch, failure);
		else if (is_read)
			is_read = invalid(failure, "a load takes `config`, and not \"%s\"", key);
	json_decref(request);
	return is_read;
}
