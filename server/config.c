/* SPDX-License-Identifier: MIT */
#include "config.h"

#include <ctype.h>

#include "inference.h"
#include "options.h"
#include "routes.h"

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

/* Returns the token at `at` as a number that is not negative, or -1. */
static int64_t number_at(const char *at)
{
	char *end;
	int64_t number = strtoll(at, &end, 0);

	return end > at && end == skip_token(at) ? number : -1;
}

static const char *value_after(const char *key)
{
	const char *at = skip_blanks(skip_token(key));

	return skip_blanks(at + (*at == ':'));
}

/* A request of more rows than a batch holds runs alone, so a larger size can be lowered. */
static bool set_batch_size(struct config *config, int64_t rows, struct failure *failure)
{
	config->max_batch = MIN(rows, MAX_BATCH);
	return rows >= 0 || invalid(failure, "`max_batch_size` must be a number of rows");
}

static bool set_file(struct config *config, const char *name, size_t length,
		     struct failure *failure)
{
	if (length && length <= NAME_MAX)
		*(char *)mempcpy(config->file, name, length) = 0;
	return (length <= NAME_MAX && is_valid_name(config->file)) ||
	       invalid(failure, "`default_model_filename` must name a file in a version's folder");
}

static bool refuse_sequences(struct failure *failure)
{
	return invalid(failure, "the server keeps no sequences, so takes no `sequence_batching`");
}

static bool check_specific(const struct config *config, struct failure *failure)
{
	return config->version >= 0 || invalid(failure, "`specific` has no `versions`");
}

/* Reads a field of the outermost message, if `key` is at the name of one that matters. */
static bool read_field(const char *key, struct config *config, struct failure *failure)
{
	const char *value = value_after(key);
	size_t length = skip_token(value) - value;

	if (is_token(key, "sequence_batching"))
		return refuse_sequences(failure);
	if (is_token(key, "max_batch_size"))
		return set_batch_size(config, number_at(value), failure);
	if (!is_token(key, "default_model_filename"))
		return true;
	if (length < 2 || (*value != '"' && *value != '\''))
		return invalid(failure, "`default_model_filename` must be in quotes");
	return set_file(config, value + 1, length - 2, failure);
}

bool read_config_text(const struct text *text, struct config *config, struct failure *failure)
{
	bool is_specific = false;
	int64_t depth = 0;

	config->is_given = true;
	/* PowerShell writes UTF-16, whose null bytes would hide every setting. */
	if (strlen(text->data) != text->length)
		return invalid(failure, "config.pbtxt must be saved as UTF-8");
	for (const char *at = text->data; *(at = skip_blanks(at)); at = skip_token(at)) {
		depth += !!strchr("{[<", *at) - !!strchr("}]>", *at);
		if (is_specific && !depth && !check_specific(config, failure))
			return false;
		is_specific = depth && (is_specific || (depth == 1 && is_token(at, "specific")));
		if (is_specific)
			config->version = MAX(config->version, number_at(at));
		if (!depth && !read_field(at, config, failure))
			return false;
	}
	return !depth || invalid(failure, "the brackets in config.pbtxt do not match");
}

/* Protocol buffers write a 64-bit integer in JSON as a string, and read it either way. */
static bool read_specific(const json_t *specific, struct config *config, struct failure *failure)
{
	const json_t *versions = json_object_get(specific, "versions");

	for (size_t i = 0; i < json_array_size(versions); i++) {
		const json_t *version = json_array_get(versions, i);
		int64_t number = json_is_integer(version) ?
					 json_integer_value(version) :
					 number_at(json_string_value(version) ?: "");

		config->version = MAX(config->version, number);
	}
	return !specific || check_specific(config, failure);
}

static bool read_members(const json_t *object, struct config *config, struct failure *failure)
{
	const json_t *file = json_object_get(object, "default_model_filename");
	const json_t *policy = json_object_get(object, "version_policy");
	int64_t rows = -1;

	if (json_object_get(object, "sequence_batching"))
		return refuse_sequences(failure);
	return read_count_member(object, "max_batch_size", &rows, failure) &&
	       (rows < 0 || set_batch_size(config, rows, failure)) &&
	       set_file(config, json_string_value(file), json_string_length(file), failure) &&
	       read_specific(json_object_get(policy, "specific"), config, failure);
}

static bool read_config_json(const json_t *string, struct config *config, struct failure *failure)
{
	struct text text = { (char *)json_string_value(string), json_string_length(string) };
	json_t *object;
	bool is_read;

	if (!text.data)
		return invalid(failure, "`config` must be a string of JSON");
	config->is_given = true;
	object = parse_outline(&text, failure);
	is_read = object && read_members(object, config, failure);
	json_decref(object);
	return is_read;
}

bool read_load_request(const struct text *json, struct config *config, struct failure *failure)
{
	json_t *request = parse_outline(json, failure), *value;
	json_t *parameters = json_object_get(request, "parameters");
	bool is_read = request;
	const char *key;

	json_object_foreach(parameters, key, value)
		if (is_read && same_text(key, "config"))
			is_read = read_config_json(value, config, failure);
		else if (is_read)
			is_read = invalid(failure, "a load takes `config`, and not \"%s\"", key);
	json_decref(request);
	return is_read;
}
